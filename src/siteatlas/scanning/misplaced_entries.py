"""Entries in the wrong kind of document: a sitemap that is listed as a page, and a page that is listed in an index."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

lazy import polars as pl

from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import Code, Problem, ProblemLog, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind, FoundBy
from siteatlas.model.sources import Target
from siteatlas.net.client import HttpRequest
from siteatlas.net.errors import get_response_error
from siteatlas.parsing.compression import decompress_head
from siteatlas.parsing.locs import validate_loc
from siteatlas.parsing.result import EntryRows, ParseResult, PendingRows
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.parse import get_origin, redact_url
lazy from siteatlas.parsing.frames import build_frame, get_line_numbers
lazy from siteatlas.scanning.loader import Loader, LoadResult

_SAMPLE_BYTES = 64 * 1024
_MAX_FAILED_PROBES = 20
_XML_URL = r"\.xml(?:\.gz)?(?:\?|$)"
_XML_URL_IN_MARKUP = re.compile(rb"\.xml(?:\.gz)?[?\]<\s]")
_SITEMAP_URL = r"(?i)sitemap|\bfeed|\brss|\batom|\.(?:xml|gz|txt)\b|\.(?:php|ashx|aspx|cfm|axd)\?"
_NUMBER = re.compile(r"\d+")
_SITEMAP_ROOT = rb"<(?:\w+:)?(?:urlset|sitemapindex)[\s>]"
_ERROR_TITLE = rb"(?i)<title[^<>]*>[^<]*\b(?:404|not found|error|maintenance|unavailable|log ?in|sign ?in)\b"


def may_list_sitemaps(rows: EntryRows) -> bool:
    """Return False if no URL of `rows` names an XML file. This is faster than the exact test."""
    if isinstance(rows, PendingRows):
        return any(_XML_URL_IN_MARKUP.search(chunk.data) for chunk in rows.chunks)
    return bool(rows["loc"].str.contains(".xml", literal=True).any())


async def promote_listed_sitemaps(loader: Loader, result: LoadResult, parsed: ParseResult) -> None:
    """Move each entry of the document's own site that proves to be another sitemap from its rows to its children."""
    rows = await asyncio.to_thread(build_frame, [parsed.rows], loader.parsed_columns)
    rows = rows.with_columns(line=get_line_numbers(parsed.rows)).with_row_index()
    candidates = rows.filter(pl.col("loc").str.contains(_XML_URL))
    # The likeliest are requested first, so that a site's other XML files do not use up `_MAX_FAILED_PROBES`.
    candidates = candidates.sort(~pl.col("loc").str.contains("(?i)sitemap"), maintain_order=True)
    failed_count = 0

    async def check_entry(entry: tuple[str, int | None]) -> bool:
        nonlocal failed_count
        targets, _ = loader.resolve_links(result, [entry], FoundBy.INDEX)
        if failed_count >= _MAX_FAILED_PROBES or not (targets and _is_sibling(targets[0], result)):
            return False
        try:
            is_sitemap = bool(re.search(_SITEMAP_ROOT, await _read_start(loader, targets[0])))
        except SitemapError as error:
            is_sitemap = False
            if "sitemap" in entry[0].lower() and error.code not in (Code.NOT_FOUND, Code.ACCESS_DENIED):
                reason = f"an entry seems to be a sitemap, but {error.reason}"
                parsed.problems.append(
                    Problem(error.code, reason, line=entry[1], lost=True, value=redact_url(entry[0]))
                )
        failed_count += not is_sitemap
        return is_sitemap

    entries = candidates.select("loc", "line").rows()
    flags = await map_concurrently(check_entry, entries, loader.options.http.concurrency)
    if any(flags):
        promoted, log = candidates.filter(pl.Series(flags)).sort("index"), ProblemLog()
        parsed.rows = rows.filter(~pl.col("index").is_in(promoted["index"].implode())).drop("index")
        for loc, line in promoted.select("loc", "line").iter_rows():
            parsed.children.append((loc, line))
            reason = "a sitemap is listed as a page, and was read as a sitemap; list it in an index"
            log.add_problem(Code.INVALID_URL, ProblemKind.ENTRY_MISPLACED, reason, line, redact_url(loc))
        parsed.problems += log.list_problems()


def _is_sibling(target: Target, parent: LoadResult) -> bool:
    """Whether `target` is another file in the parent's directory, or another URL on its site."""
    if target.error or target.key in (parent.target.key, parent.address):
        return False
    if target.path or not parent.response:
        return bool(target.path)
    return get_site_key(get_origin(target.key)) == get_site_key(get_origin(parent.response.url))


async def _read_start(loader: Loader, target: Target) -> bytes:
    data = b""
    if target.path:
        with suppress(OSError), target.path.open("rb") as file:
            data = file.read(_SAMPLE_BYTES)
    else:
        request = HttpRequest(target.key, should_stop_reading=lambda response: len(response.body) >= _SAMPLE_BYTES)
        response = await loader.transport.send_request(request)
        if error := get_response_error(response, data := response.body):
            raise error
    return decompress_head(data, 4096)


class IndexRows:
    """The entries of an index as rows of the entry table, for the children that prove to be pages."""

    def __init__(self, index: LoadResult, loader: Loader) -> None:
        self._index, self._loader = index, loader
        self._sitemap_patterns: set[str] = set()

    def check_child(self, child: LoadResult) -> bool:
        """Return whether `child` is a web page, as opposed to a sitemap or a sitemap's URL that returns HTML."""
        url = child.target.url or ""
        pattern = _NUMBER.sub("0", url)
        if child.parsed:
            self._sitemap_patterns.add(pattern)
        if not child.is_html_page or child.target.found_by != FoundBy.INDEX or not url:
            return False
        was_redirected = (child.address or "").rstrip("/") != url.rstrip("/")
        names_sitemap = pattern in self._sitemap_patterns or re.search(_SITEMAP_URL, url.split("/", 3)[-1])
        return not (was_redirected or names_sitemap or re.search(_ERROR_TITLE, child.data or b""))

    @cached_property
    def _rows_by_key(self) -> tuple[pl.DataFrame, dict[str, int]]:
        assert self._index.parsed
        table, positions = build_frame([self._index.parsed.rows], self._loader.parsed_columns), {}
        locs = [validate_loc(loc, None, self._index.address, ProblemLog()) for loc in table["loc"]]
        for position, loc in enumerate(locs):
            targets, _ = self._loader.resolve_links(self._index, [(loc, None)], FoundBy.INDEX) if loc else ([], [])
            positions.update({target.url: position for target in targets if target.url})
        return table.with_columns(loc=pl.Series(locs, dtype=pl.String)), positions

    def convert_page(self, page: LoadResult) -> LoadResult:
        """Return `page` as a document whose only entry is its own."""
        table, positions = self._rows_by_key
        url = page.target.url or ""
        rows = table.slice(positions[url], 1) if url in positions else pl.DataFrame({"loc": [url]})
        reason = "a page is listed in an index, and was read as a page; list it in a sitemap"
        problem = Problem(Code.NOT_A_SITEMAP, reason, kind=ProblemKind.ENTRY_MISPLACED)
        return replace(page, parsed=ParseResult(DocumentKind.PAGE, rows, [problem]), error=None, checksum=0, data=None)
