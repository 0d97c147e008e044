"""Fetch a page, read its indexing directives, and follow its redirects."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from siteatlas.core.concurrency import map_concurrently, run_in_worker
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB, Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.crawling.analysis import read_html
from siteatlas.crawling.responses import NO_HEADERS, PageResponse, RedirectChain, SkipReason
from siteatlas.net.robots_cache import RobotsCache, RobotsFile
from siteatlas.parsing.html_page import parse_refresh_header, parse_robots_directives, trim_to_metadata
from siteatlas.urls.origins import split_origin
from siteatlas.urls.parse import to_request_url

_MAX_INDEXED_BYTES = 2 * MIB  # Googlebot reads no further into a page.
_MAX_INLINE_PARSE_BYTES = 256 << 10
MAX_CONCURRENT_HOSTS = 8
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,"<])*)')
_REL_PARAMETER = re.compile(r"""(?i);\s*rel\s*=\s*["']?([^"';]*)""")
_HREFLANG_PARAMETER = re.compile(r"""(?i);\s*hreflang\s*=\s*["']?([\w-]+)""")
_CRAWLER_PREFIX = re.compile(r"(?:^|,)\s*(?!max-|unavailable_after)([a-z][\w-]*)\s*:")


class PageTransport(Protocol):
    async def request_page(self, url: str, headers: Mapping[str, str], max_bytes: int) -> PageResponse:
        """Make one request, and read at most `max_bytes` of HTML. A failure is returned in `error`."""


class PageFetcher:
    """URLs are absolute and canonical, with no fragment. Robots directives are read as `crawler` reads them.

    With `keep_body`, a response has its `headers`, `body` and `html`, and Crawl-delay is obeyed. Without it, they are
    dropped, and responses are cached so that no URL is requested twice.
    """

    def __init__(
        self,
        transport: PageTransport,
        options: Options,
        robots: RobotsCache | RobotsFile | None = None,
        crawler: str = "googlebot",
        keep_body: bool = False,
    ) -> None:
        self._transport, self._http, self._robots = transport, options.http, robots or RobotsFile("")
        self.crawler, self._keep_body = crawler.lower(), keep_body
        self._max_bytes = options.crawl.max_page_bytes if keep_body else _MAX_INDEXED_BYTES
        self._cache: dict[str, PageResponse | asyncio.Event] = {}

    async def fetch_page(self, url: str, headers: Mapping[str, str] = NO_HEADERS) -> PageResponse:
        """Request `url` once, without following a redirect. A failure is returned in `error`."""
        if self._keep_body:
            return read_html(await self.download_page(url, headers), self.crawler)
        while isinstance(cached := self._cache.get(url), asyncio.Event):
            await cached.wait()
        if cached:
            return cached
        finished = self._cache[url] = asyncio.Event()
        try:
            page = read_html(await self.download_page(url, headers), self.crawler)
        finally:
            del self._cache[url]
            finished.set()
        page.headers, page.body, page.html = NO_HEADERS, b"", None
        self._cache[url] = page
        return page

    async def follow_redirects(self, url: str, headers: Mapping[str, str] = NO_HEADERS) -> RedirectChain:
        """Follow `Location` headers and refreshes. `headers` are sent only to the origin of `url`."""
        responses = [await self.fetch_page(url, headers)]
        while redirect_url := responses[-1].redirect_url:
            target = redirect_url.partition("#")[0]
            visit_count = sum(response.url == target for response in responses)
            # An uncached URL gets a second request, because a cookie from the first may change its response.
            if visit_count > self._keep_body or len(responses) > self._http.max_redirects:
                return RedirectChain(tuple(responses), is_loop=True, exceeds_limit=not visit_count)
            target_headers = headers if split_origin(target)[0] == split_origin(url)[0] else NO_HEADERS
            refusal = self.refuse_redirect(responses[-1].url, target)
            responses.append(refusal or await self.fetch_page(target, target_headers))
        return RedirectChain(tuple(responses))

    async def follow_all(self, urls: Sequence[str], on_chain: Callable[[int, RedirectChain], object]) -> None:
        """Call `on_chain` with the index and the redirect chain of each URL, in the order of completion."""

        async def follow_url(index: int) -> None:
            on_chain(index, await self.follow_redirects(urls[index]))

        # One more than the hosts of `urls`, since their redirects often lead to another.
        host_count = min(len({split_origin(url)[0] for url in urls}) + 1, MAX_CONCURRENT_HOSTS)
        await map_concurrently(follow_url, range(len(urls)), self._http.concurrency * host_count)

    def refuse_redirect(self, url: str, target: str) -> PageResponse | None:
        """Return the response that stands for `target`, if the redirect from `url` must not be followed."""
        if url.startswith("https:") and target.startswith("http:") and not self._http.allow_insecure_redirects:
            reason = t"a redirect from HTTPS to HTTP is followed only with {Option('allow_insecure_redirects')}"
            error = SitemapError(Code.UNSAFE_ADDRESS, reason)
            return PageResponse(target, error=error, skip_reason=SkipReason.INSECURE_REDIRECT)
        return None

    async def check_robots(self, url: str) -> PageResponse | None:
        """Return the response that stands for `url`, if robots.txt forbids requesting it."""
        return self._refuse_url(url, await self._get_robots_file(url))

    async def download_page(self, url: str, headers: Mapping[str, str] = NO_HEADERS) -> PageResponse:
        """The first half of an uncached `fetch_page`. Pass the result to `read_html`."""
        robots = await self._get_robots_file(url)
        if refusal := self._refuse_url(url, robots):
            return refusal
        if self._keep_body and isinstance(self._robots, RobotsCache):
            await robots.wait_for_crawl_delay(self._http.user_agent)
        page = await self._transport.request_page(url, headers, self._max_bytes)
        if page.is_success and not page.is_challenge:
            page.is_disallowed_for_crawler = not robots.policy.is_allowed(url, self.crawler)
            self._read_headers(page)
            if not self._keep_body:
                page.body = trim_to_metadata(page.body)
            if len(page.body) > _MAX_INLINE_PARSE_BYTES:
                await run_in_worker(read_html, page, self.crawler)
        return page

    async def _get_robots_file(self, url: str) -> RobotsFile:
        return await self._robots.load_file(url) if isinstance(self._robots, RobotsCache) else self._robots

    def _refuse_url(self, url: str, robots: RobotsFile) -> PageResponse | None:
        error = robots.error
        # If the host cannot be connected to, the page is requested, so that it reports the same failure.
        if error and error.kind != ProblemKind.UNREACHABLE and error.code != Code.UNSAFE_ADDRESS:
            error = SitemapError(error.code, f"robots.txt is unavailable: {error.reason}")
            return PageResponse(url, error=error, skip_reason=SkipReason.ROBOTS_UNAVAILABLE)
        if not robots.policy.is_allowed(url, self._http.user_agent):
            error = SitemapError(Code.ACCESS_DENIED, "robots.txt disallows it")
            return PageResponse(url, error=error, skip_reason=SkipReason.ROBOTS)
        return None

    def _read_headers(self, page: PageResponse) -> None:
        if "X-Robots-Tag" in page.headers:
            values = (self._select_directives(value) for value in _list_header_values(page, "x-robots-tag"))
            directives = parse_robots_directives(",".join(values))
            page.noindex_source, page.nofollow = "header" if "noindex" in directives else None, "nofollow" in directives
        if "Link" in page.headers:
            for target, parameters in _LINK.findall(",".join(_list_header_values(page, "link"))):
                relations = match[1].lower().split() if (match := _REL_PARAMETER.search(parameters)) else []
                with suppress(SitemapError):
                    if "canonical" in relations:
                        page.canonical_urls += (to_request_url(target, page.url),)
                    if "alternate" in relations and (language := _HREFLANG_PARAMETER.search(parameters)):
                        page.alternates += ((language[1], to_request_url(target, page.url)),)
        if "Refresh" in page.headers and (refresh := parse_refresh_header(page.headers["Refresh"], page.url)):
            page.refresh_delay, page.redirect_url = refresh

    def _select_directives(self, header: str) -> str:
        """Directives apply to every crawler until one is named, as in `nofollow, otherbot: noindex`."""
        general, *scoped = _CRAWLER_PREFIX.split(header.lower())
        selected = (text for name, text in zip(scoped[::2], scoped[1::2], strict=True) if name == self.crawler)
        return ",".join((general, *selected))


def _list_header_values(page: PageResponse, name: str) -> list[str]:
    """aiohttp passes bytes that are not UTF-8 as surrogates, which are replaced here."""
    return [value.encode(errors="replace").decode() for key, value in page.headers.items() if key.lower() == name]
