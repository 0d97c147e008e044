"""The public function `fetch_content`: a page's metadata and Markdown, and the links in its site's sitemaps."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Unpack

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB, Options, ReadOptions, validate_minimum
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressCallback
from siteatlas.core.results import Result
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.responses import PageResponse
from siteatlas.model.scan import Scan
from siteatlas.model.sources import is_url_or_domain
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.errors import build_status_error
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
from siteatlas.urls.parse import get_origin, redact_url, to_request_url
lazy from siteatlas.parsing.main_content import extract_markdown

type PageConverter = Callable[[PageResponse], Awaitable[str]]
_MAX_HEAD_BYTES = 2 * MIB
# Comments and raw text elements are matched whole, because they often contain the tags that end a head.
_HEAD_TOKEN = re.compile(rb"(?is)<(?:!--.*?(?:-->|\Z)|(script|style|title)[\s>].*?(?:</\1|\Z)|(/head[\s>]|body[\s>]))")


@dataclass(frozen=True, eq=False)
class PageSummary(Result):
    """The metadata is what the page declares. `problems` are those of its sitemaps."""

    title: str | None = None
    description: str | None = None
    favicon: str | None = None
    og_image: str | None = None
    markdown: str | None = None
    """With `include_markdown`, the main content as `sync` writes it. It is empty if the page is not HTML."""
    sitemap: Scan | None = None
    """With `include_sitemap`, each URL once. None if no sitemap could be read, and then `sitemap_error` says why."""
    sitemap_error: SitemapError | None = None

    def to_dict(self) -> dict[str, Any]:
        metadata = {"title": self.title, "description": self.description, "favicon": self.favicon}
        data: dict[str, Any] = {"metadata": {**metadata, "ogImage": self.og_image}}
        if self.markdown is not None:
            data["markdown"] = self.markdown
        if error := self.sitemap_error:
            data |= {"sitemap": None, "sitemapError": {"code": error.code, "message": error.message}}
        elif (scan := self.sitemap) is not None:
            source = next((info.url for info in scan.documents if info.kind not in (None, "robots")), scan.source)
            links = {"source": source, "totalLinks": len(scan), "links": scan.entries["loc"].to_list()}
            problems = [problem.to_dict() for problem in scan.problems]
            data["sitemap"] = {**links, "truncated": scan.truncated, "complete": scan.complete, "problems": problems}
        return data


async def fetch_content(
    url: str,
    *,
    include_sitemap: bool = False,
    include_markdown: bool = False,
    max_links: int = 10_000,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> PageSummary:
    """Fetch the page at `url`, or raise. With `include_sitemap`, also list up to `max_links` URLs of its site."""
    validate_minimum("max_links", max_links, 0)
    url = to_request_url(f"https://{url}" if "://" not in url and is_url_or_domain(url) else url)
    read_options = build_content_options(max_links, options)
    convert_page = (lambda page: run_in_worker(_convert_to_markdown, page)) if include_markdown else None
    async with Loader(read_options, [get_origin(url)], columns=["loc"], on_progress=on_progress) as loader:
        return await read_content(url, loader, loader.client, include_sitemap, convert_page)


def build_content_options(max_links: int, keywords: Any) -> Options:
    """The limit is `max_links + 1`, because only a further distinct URL proves that the list is truncated."""
    return Options.from_keywords(**{**keywords, "limit": max_links + 1, "unique": True})


async def read_content(
    url: str, loader: Loader, transport: Transport, include_sitemap: bool, convert_page: PageConverter | None
) -> PageSummary:
    """`loader` has the options from `build_content_options`. The page is fetched concurrently, by `transport`."""
    sitemap_task = asyncio.create_task(_scan_site(url, loader)) if include_sitemap else None
    try:
        page = await _fetch_page(url, transport if convert_page else _HeadTransport(transport), loader.options)
        html = page.html
        summary = PageSummary(html.title, html.description, html.favicon_url, html.image_url) if html else PageSummary()
        if convert_page:
            if page.truncated:
                reason = t"the page is larger than {Option('max_page_bytes')}, so its Markdown would be incomplete"
                raise SitemapError(Code.LIMIT_EXCEEDED, reason, redact_url(page.url))
            summary = replace(summary, markdown=await convert_page(page) if html else "")
            if not summary.markdown:
                cause = "has no main content without JavaScript" if html else f"is {page.content_type}, not HTML"
                summary = replace(summary, notes=(f"the Markdown is empty, because the page {cause}",))
        try:
            scan = await sitemap_task if sitemap_task else None
        except SitemapError as error:
            return replace(summary, sitemap_error=error, problems=(error.to_problem(),))
        return summary if scan is None else replace(summary, sitemap=scan, problems=scan.problems)
    finally:
        if sitemap_task:
            sitemap_task.cancel()
            await asyncio.gather(sitemap_task, return_exceptions=True)


async def _fetch_page(url: str, transport: Transport, options: Options) -> PageResponse:
    chain = await PageFetcher(HttpPageTransport(transport), options, keep_body=True).follow_redirects(url)
    # A page with a delayed refresh is displayed first, so it is the result.
    page = next((response for response in chain.responses if response.refresh_delay), chain.last)
    error = page.error or (None if page.is_success else build_status_error(page.status or 0))
    if chain.is_loop and not page.refresh_delay:
        error = SitemapError(Code.FETCH_FAILED, f"still redirecting after {len(chain.responses)} requests")
    if error:
        raise error.with_document(redact_url(url))
    return page


def _convert_to_markdown(page: PageResponse) -> str:
    return extract_markdown(page.html) if page.html else ""


async def _scan_site(url: str, loader: Loader) -> Scan:
    """`url` may be a sitemap, a section that has its own sitemap, or any other page of the site."""
    site_url = to_request_url(get_origin(url))
    try:
        scan = await Scanner([url], loader).collect_scan()
    except SitemapError as error:
        if error.kind == ProblemKind.SITEMAP_NOT_FOUND or url == site_url:
            raise
        scan = await Scanner([site_url], loader).collect_scan()
    max_links = (loader.options.filters.limit or 1) - 1
    return replace(scan, entries=scan.entries.head(max_links), truncated=len(scan) > max_links, notes=())


def _has_complete_metadata(html: bytes) -> bool:
    """A head without a title is not enough: Next.js streams the metadata after it."""
    has_title = False
    for match in _HEAD_TOKEN.finditer(html):
        if match[2]:
            return has_title
        has_title |= (match[1] or b"").lower() == b"title"
    return False


@dataclass
class _HeadTransport:
    """Stops each download after the HTML head, so that a slow or endless body does not delay the metadata."""

    transport: Transport

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        def should_stop_reading(response: HttpResponse) -> bool:
            if request.should_stop_reading and request.should_stop_reading(response):
                return True
            if len(response.chunks).bit_count() > 1:  # Searching at powers of two keeps the total work linear.
                return False
            return len(body := response.body) > _MAX_HEAD_BYTES or _has_complete_metadata(body)

        return await self.transport.send_request(replace(request, should_stop_reading=should_stop_reading))
