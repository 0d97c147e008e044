"""Read the HTML of a response. Worker processes import this module, so it must not import aiohttp or Polars."""

from typing import NamedTuple

from siteatlas.crawling.responses import PageResponse
from siteatlas.parsing.html_page import HtmlPage
from siteatlas.parsing.page_content import PageContent, PageLinks, extract_content, extract_links


class PageAnalysis(NamedTuple):
    base_url: str
    title: str | None
    description: str | None
    language: str | None
    alternates: tuple[tuple[str, str], ...]
    links: PageLinks
    content: PageContent


type AnalyzedResponse = tuple[PageResponse, PageAnalysis | None]


def read_html(page: PageResponse, crawler: str) -> PageResponse:
    """Parse the HTML of `page`, unless that is done or it has none, and add its directives for `crawler`."""
    if page.html or page.is_challenge or not (page.is_success and page.is_html):
        return page
    html = page.html = HtmlPage(page.body, page.document_url or page.url, page.charset)
    directives = html.get_robots_directives(crawler)
    page.noindex_source = page.noindex_source or ("meta tag" if "noindex" in directives else None)
    page.nofollow |= "nofollow" in directives
    page.canonical_urls = tuple(dict.fromkeys((*page.canonical_urls, *html.canonical_urls)))
    if not page.redirect_url and (refresh := html.refresh):
        page.refresh_delay, page.redirect_url = refresh
    return page


def analyze_response(page: PageResponse) -> AnalyzedResponse:
    """Return `page` without its headers, body and parsed HTML, and what a crawl keeps of them."""
    html = page.html
    page.headers, page.body, page.html = {}, b"", None
    if not html:
        return page, None
    metadata = html.base_url, html.title, html.description, html.language, html.alternates
    return page, PageAnalysis(*metadata, extract_links(html), extract_content(html))


def analyze_responses(pages: list[PageResponse], crawler: str) -> list[AnalyzedResponse]:
    """Running one stage for many pages keeps its code in the CPU's caches, which saves about a third."""
    return list(map(analyze_response, [read_html(page, crawler) for page in pages]))
