"""Fetch or read one document, and parse it."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Self

from isal.isal_zlib import crc32

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, Problem, ProblemLog, SitemapError
from siteatlas.core.files import record_input
from siteatlas.core.options import MIB, Limits, Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressCallback
from siteatlas.model.scan import DocumentKind, FoundBy
from siteatlas.model.sources import Target
from siteatlas.net.client import HttpClient, HttpRequest, HttpResponse, Transport
from siteatlas.net.errors import get_response_error
from siteatlas.net.robots_cache import RobotsCache, get_robots_url
from siteatlas.net.stoppable import StoppableTransport
from siteatlas.parsing.compression import GZIP_MAGIC, check_document_size, decompress_gzip, decompress_head
from siteatlas.parsing.locs import validate_loc
from siteatlas.parsing.result import ParseResult
from siteatlas.scanning.hooks import DocumentCache, ScanObserver
from siteatlas.scanning.misplaced_entries import may_list_sitemaps, promote_listed_sitemaps
from siteatlas.urls.parse import redact_url, to_request_url
lazy from siteatlas.parsing.document import is_plain_url_list, read_document
lazy from siteatlas.parsing.text import read_url_list
lazy from siteatlas.parsing.xml.reader import ChunkInspector
lazy from siteatlas.scanning.local_files import resolve_local_children

_LIST_BLOCK_BYTES = 8 * MIB
_MAX_RETAINED_BYTES = 2 * MIB
_MAX_INLINE_BYTES = 64 * 1024
_INLINE_OPTIONS = Options(limits=Limits(max_document_bytes=_MAX_INLINE_BYTES))


@dataclass(slots=True)
class LoadResult:
    """A parsed document, or the error that prevented it."""

    target: Target
    parsed: ParseResult | None = None
    error: SitemapError | None = None
    response: HttpResponse | None = None
    """The status, headers and redirects, without the body."""
    size: int = 0
    raw_size: int = 0
    gzip_layers: int = 0
    checksum: int = 0
    data: bytes | None = None
    """The decompressed bytes, kept only for a robots.txt or a web page."""
    remaining_blocks: Iterator[ParseResult] | None = None
    """The rest of a URL list that is too long to hold in memory."""
    cached_entry_count: int | None = None
    """Set by a `DocumentCache` that holds the rows itself. The scan counts them, but yields none."""
    may_list_sitemaps: bool = False

    @property
    def address(self) -> str | None:
        """The URL after redirects."""
        return self.response.url if self.response else self.target.url

    @property
    def is_html_page(self) -> bool:
        return self.error is not None and self.error.kind == ProblemKind.HTML_INSTEAD_OF_SITEMAP


class Loader:
    """The user's headers are sent to `origins`. `columns` may include internal ones, such as `line`.

    A `client` that is passed in stays open. `rewrite_child_url` maps the URL of a child to the URL to fetch.
    """

    def __init__(
        self,
        options: Options,
        origins: Collection[str] = (),
        *,
        columns: Collection[str] | None = None,
        inspector: ChunkInspector | None = None,
        client: HttpClient | None = None,
        transport: Transport | None = None,
        cache: DocumentCache | None = None,
        observer: ScanObserver | None = None,
        rewrite_child_url: Callable[[str], str] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self.options, self.origins, self.on_progress = options, origins, on_progress
        self.columns = tuple(columns or options.filters.selected_columns)
        filter_columns = ["modified"] if options.filters.since or options.filters.until else []
        self.parsed_columns = tuple(dict.fromkeys(("loc", *self.columns, *filter_columns)))
        self.client = client or HttpClient(options, origins, on_progress=on_progress)
        self.transport = StoppableTransport(transport or self.client)
        self.robots_cache = RobotsCache(self.transport, options)
        self.observer = observer or ScanObserver()
        self._inspector, self._cache, self._rewrite_child_url = inspector, cache, rewrite_child_url
        self._owns_client = client is None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.robots_cache.close()
        if self._owns_client:
            await self.client.aclose()

    async def load_target(self, target: Target) -> LoadResult:
        """An error of the document or its server is returned in the result, not raised."""
        result = LoadResult(target, error=target.error)
        try:
            if url := target.remote_url:
                result.response = await self._fetch_document(url)
            if not target.error:
                cached = self._cache and await self._cache.find_result(target, result.response)
                result = cached or await self._parse_target(result)
        except SitemapError as error:
            result.error = error.with_traceback(None)  # Its frames would keep the document's bytes alive.
            error.__context__ = None
        self.observer.on_loaded(result)
        return result

    async def load_robots(self, url: str) -> LoadResult:
        """Load the robots.txt that applies to `url`. It is fetched only once."""
        return await self.load_target(Target(to_request_url("/robots.txt", url), found_by=FoundBy.DISCOVERY))

    def resolve_children(
        self, parent: LoadResult, ancestor_keys: Collection[str] = ()
    ) -> tuple[list[Target], list[Problem]]:
        """Return the documents that `parent` lists, and the problems of their URLs."""
        if not parent.parsed or not parent.parsed.children:
            return [], []
        found_by = FoundBy.ROBOTS if parent.parsed.kind == DocumentKind.ROBOTS else FoundBy.INDEX
        return self.resolve_links(parent, parent.parsed.children, found_by, ancestor_keys)

    def resolve_links(
        self,
        parent: LoadResult,
        links: Iterable[tuple[str, int | None]],
        found_by: FoundBy,
        ancestor_keys: Collection[str] = (),
    ) -> tuple[list[Target], list[Problem]]:
        """`links` are URLs as `parent` writes them, with their line numbers."""
        log = ProblemLog()
        urls = [(loc, url) for loc, line in links if (url := validate_loc(loc, line, parent.address, log, redact_url))]
        if parent.target.directory and parent.target.path:
            targets = resolve_local_children(parent.target, [loc for loc, _ in urls], found_by, ancestor_keys)
        else:
            targets = [self._create_target(url, found_by) for _, url in urls]
        return targets, log.list_problems()

    def _create_target(self, url: str, found_by: FoundBy) -> Target:
        try:
            url = to_request_url(url)
            url = to_request_url(self._rewrite_child_url(url)) if self._rewrite_child_url else url
        except SitemapError as error:
            return Target(url, error=error, found_by=found_by)
        return Target(url, found_by=found_by)

    async def _fetch_document(self, url: str) -> HttpResponse:
        asyncio.get_running_loop().call_later(0.003, _preload_modules)
        if url == get_robots_url(url):
            return (await self.robots_cache.load_file(url)).copy_response()
        return await self.transport.send_request(HttpRequest(url, defer_gzip=True))

    async def _parse_target(self, result: LoadResult) -> LoadResult:
        target = result.target
        if result.response and _is_small_body(result.response):  # Parsing it costs less than a thread switch.
            self._parse_response(result, result.response)
        elif result.response:
            await run_in_worker(self._parse_response, result, result.response)
        elif target.upload:
            await run_in_worker(self._parse_bytes, result, target.upload.data, target.upload.is_user_file)
        elif target.path:
            await run_in_worker(self._parse_file, result, target.path)
        if result.may_list_sitemaps and result.parsed:
            await promote_listed_sitemaps(self, result, result.parsed)
        return await self._cache.store_result(result) if self._cache else result

    def _parse_response(self, result: LoadResult, response: HttpResponse) -> None:
        body, response.chunks = response.body, []
        try:
            self._parse_bytes(result, body, body_error=response.body_error)
        except SitemapError as error:
            head = decompress_head(body, _MAX_INLINE_BYTES)
            raise get_response_error(response, head) or _find_encoding_error(response, head, error) or error from None
        is_listing = result.parsed and result.parsed.kind in (DocumentKind.TEXT, DocumentKind.ROBOTS)
        response_error = get_response_error(response, decompress_head(body, _MAX_INLINE_BYTES) if is_listing else b"")
        if response_error and response_error is not response.body_error:
            parsed, result.parsed, result.data = result.parsed, None, None
            if not parsed or is_listing:
                raise response_error
            if not self.options.source.read_error_pages:
                reason = t"{response_error.reason}, though the body is a valid sitemap; "
                reason += t"{Option('read_error_pages')} uses it anyway"
                raise SitemapError(response_error.code, reason, kind=ProblemKind.SITEMAP_WITH_ERROR_STATUS)
            parsed.problems.append(response_error.to_problem(lost=False))
            result.parsed = parsed

    def _parse_file(self, result: LoadResult, path: Path) -> None:
        is_user_file = result.target.found_by == FoundBy.GIVEN
        try:
            with path.open("rb") as file:
                record_input(file.fileno())
                size, head = os.fstat(file.fileno()).st_size, file.read(1 << 17)
                check_document_size(size, head, self.options, is_user_file=is_user_file)
                if size > 2 * _LIST_BLOCK_BYTES and is_user_file and is_plain_url_list(head, self.options):
                    blocks = _iter_list_blocks(path)
                    result.parsed, result.remaining_blocks, result.size = next(blocks), blocks, size
                    return
                data = head + file.read()
        except FileNotFoundError:
            raise SitemapError(Code.NOT_FOUND, "no such file") from None
        except OSError as error:
            raise SitemapError(Code.INVALID_INPUT, f"cannot be read: {error.strerror}") from None
        self._parse_bytes(result, data, is_user_file)

    def _parse_bytes(
        self, result: LoadResult, data: bytes, is_user_file: bool = False, body_error: SitemapError | None = None
    ) -> None:
        content, found_by = decompress_gzip(data, self.options, is_user_file=is_user_file), result.target.found_by
        if content.damage and not body_error:
            body_error = SitemapError(Code.NOT_A_SITEMAP, content.damage, kind=ProblemKind.GZIP_INVALID)
        result.raw_size, result.size, result.gzip_layers = len(data), len(content.data), content.layers
        result.checksum = crc32(content.data)
        if found_by in (FoundBy.GIVEN, FoundBy.DISCOVERY):
            result.data = content.data[:_MAX_RETAINED_BYTES]
        content = content._replace(damage=body_error.reason if body_error else None)
        tables = found_by == FoundBy.GIVEN and not result.response
        is_robots_txt = result.target.name.endswith("robots.txt")
        try:
            parsed = read_document(
                content,
                self.parsed_columns,
                self.options,
                tables=tables,
                is_robots_txt=is_robots_txt,
                inspector=self._inspector,
            )
        except SitemapError as error:
            if error.kind == ProblemKind.HTML_INSTEAD_OF_SITEMAP and found_by == FoundBy.INDEX:
                result.data = content.data[:_MAX_INLINE_BYTES]
            raise body_error or error from None
        if parsed.kind == DocumentKind.URLSET or (parsed.kind == DocumentKind.TEXT and result.response):
            result.may_list_sitemaps = may_list_sitemaps(parsed.rows)
        if body_error:
            parsed.problems.insert(0, body_error.to_problem())
        result.parsed = parsed


@cache
def _preload_modules() -> None:
    """Import the parser and Polars on a thread, while the first request is in progress."""

    def import_modules() -> None:
        with suppress(OSError, ImportError):  # The import is repeated, and reported, where the module is used.
            import_module("siteatlas.parsing.document")
            import_module("siteatlas.parsing.frames")

    threading.Thread(target=import_modules, name="siteatlas-import").start()


def _is_small_body(response: HttpResponse) -> bool:
    """Whether the body has at most `_MAX_INLINE_BYTES`, both as sent and decompressed."""
    if sum(map(len, response.chunks)) > _MAX_INLINE_BYTES:
        return False
    body = response.body
    if body.startswith(GZIP_MAGIC) and int.from_bytes(body[-4:], "little") > _MAX_INLINE_BYTES:
        return False
    with suppress(SitemapError):  # The gzip trailer states the size, but only decompression confirms it.
        return bool(decompress_gzip(body, _INLINE_OPTIONS).data)
    return False


def _find_encoding_error(response: HttpResponse, head: bytes, error: SitemapError) -> SitemapError | None:
    """A binary body with a text type is in an unknown or undeclared encoding, and so may well be a sitemap."""
    has_text_type = re.search("xml|^text/plain", response.headers.get("Content-Type", ""))
    if error.kind != ProblemKind.UNSUPPORTED_FORMAT or not has_text_type or not re.search(rb"[\1-\10]", head[:1024]):
        return None
    reason = f"the body cannot be decoded (Content-Encoding: {response.headers.get('Content-Encoding', 'none')[:40]})"
    return SitemapError(Code.FETCH_FAILED, reason, kind=ProblemKind.CONTENT_ENCODING_INVALID)


def _iter_list_blocks(path: Path) -> Iterator[ParseResult]:
    line = 1
    with path.open("rb") as file:
        while block := file.read(_LIST_BLOCK_BYTES) + file.readline():
            result = read_url_list(block, first_line=line)
            line = result.next_line
            yield result
