"""The public functions that read: `scan`, `stream`, `discover`, `fetch` and `parse`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

lazy import polars as pl

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, ReadOptions
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressCallback
from siteatlas.core.results import Result
from siteatlas.model.scan import Document, DocumentInfo, Scan
from siteatlas.model.sources import Source, get_source_origins
from siteatlas.net.client import HttpClient, HttpRequest
from siteatlas.net.errors import get_response_error
from siteatlas.parsing.compression import decompress_gzip
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
from siteatlas.scanning.stream import Stream
from siteatlas.urls.parse import get_origin, redact_url
lazy from siteatlas.core.notebook import render_result_html
lazy from siteatlas.parsing.api import parse_document


@dataclass(frozen=True)
class Discovery(Result, Sequence[DocumentInfo]):
    """The root sitemaps of a site. `found_by` says how each was found."""

    sitemaps: tuple[DocumentInfo, ...]

    def __len__(self) -> int:
        return len(self.sitemaps)

    def __getitem__(self, index: int) -> DocumentInfo:  # type: ignore[override]
        return self.sitemaps[index]

    def _repr_html_(self) -> str:
        names = ("url", "found_by", "status", "kind", "entries", "children")
        table = pl.DataFrame({name: [getattr(sitemap, name) for sitemap in self.sitemaps] for name in names})
        return render_result_html(f"{len(self):,} found", self.problems, table)


def create_loader(sources: Sequence[Source], options: Options, on_progress: ProgressCallback | None = None) -> Loader:
    """Return a loader that sends the user's headers to the origins of `sources`."""
    return Loader(options, get_source_origins(sources, options), on_progress=on_progress)


async def scan(
    source: Source, *more: Source, on_progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Scan:
    """Read every URL of the sources. Raises only if nothing could be read, or with `strict=True`."""
    scanner = stream(source, *more, on_progress=on_progress, **options).scanner
    async with scanner.loader:
        return await scanner.collect_scan()


def stream(
    source: Source, *more: Source, on_progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Stream:
    """As `scan`, but one batch at a time, in bounded memory."""
    loader = create_loader((source, *more), Options.from_keywords(**options), on_progress)
    return Stream(Scanner((source, *more), loader, drop_missing_columns=not options.get("columns")))


async def discover(
    site: Source, *, on_progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Discovery:
    """List the root sitemaps of a site, without reading their children."""
    if options.get("follow_links"):
        raise SitemapError(Code.INVALID_INPUT, t"discover lists sitemaps, so it does not take {Option('follow_links')}")
    async with create_loader([site], Options.from_keywords(**{**options, "columns": "loc"}), on_progress) as loader:
        result = await Scanner([site], loader, descend=False).collect_scan()
    return Discovery(result.documents, problems=result.problems, notes=result.notes)


async def fetch(url: str, **options: Unpack[ReadOptions]) -> bytes:
    """Return the decompressed bytes of one document. Raises unless the whole document was received."""
    async with HttpClient(Options.from_keywords(**options), [get_origin(url)]) as client:
        try:
            response = await client.send_request(HttpRequest(url))
            if response_error := get_response_error(response, body := response.body):
                raise response_error
            content = await run_in_worker(decompress_gzip, body, client.options)
            if content.damage:
                raise SitemapError(Code.NOT_A_SITEMAP, content.damage, kind=ProblemKind.GZIP_INVALID)
        except SitemapError as error:
            raise error.with_document(redact_url(url)) from None
    return content.data


def parse(data: bytes | str, **options: Unpack[ReadOptions]) -> Document:
    """Read one document, gzipped or not, with no I/O. Every `loc` stays as written."""
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise SitemapError(Code.INVALID_INPUT, "parse takes bytes or text; scan reads a path or a URL")
    return parse_document(data, Options.from_keywords(**options))
