"""Crawl a source: read its sitemaps, choose its start page, and follow its links."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Unpack

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import COLUMNS, Options, ReadOptions
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.process import release_memory
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.core.stop_signal import add_stop_callback
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.responses import PageResponse, SkipReason
from siteatlas.model.scan import FoundBy, Scan
from siteatlas.model.sources import Source, Target, get_source_origins, resolve_source
from siteatlas.scanning.discovery import is_login_redirect
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner, open_saved_scan
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.origins import canonicalize_origins, split_origin
from siteatlas.urls.parse import redact_url, to_request_url
lazy from siteatlas.crawling.completeness import CrawlAssessment
lazy from siteatlas.crawling.crawler import Crawler
lazy from siteatlas.model.crawl import Crawl
lazy from siteatlas.model.schema import conform_to_schema
lazy from siteatlas.scanning.page_loading import (
    DEFAULT_DIRECTORY_URL,
    create_directory_fetcher,
    create_page_fetcher,
    find_main_origin,
    locate_directory,
)


class _OpenedSite(NamedTuple):
    fetcher: PageFetcher
    is_internal: Callable[[str], bool]
    start_pages: list[PageResponse]
    """The response for the start URL, and those of its redirects."""


class CrawlOperation:
    """One crawl, with the options, client, robots.txt cache and progress callback of the open `loader`.

    `sitemap` is the scan of the source's sitemaps, if the caller has read them. Robots directives are read as
    `crawler` reads them, and `rate` limits the requests per second. `on_response` gets each response of the
    site, with its headers and body.
    """

    def __init__(
        self,
        source: Source,
        loader: Loader,
        sitemap: Scan | None = None,
        crawler: str = "googlebot",
        rate: float | None = None,
        on_response: Callable[[PageResponse], object] | None = None,
    ) -> None:
        self._source, self._loader, self._options, self._sitemap = source, loader, loader.options, sitemap
        self._crawler_name, self._rate, self._on_response = crawler, rate, on_response
        self._target = resolve_source(source, self._options) or Target()
        self._directory = self._target.path if self._target.is_directory else None
        self._crawler: Crawler | None = None
        self._task: asyncio.Task[None] | None = None
        self._stop_reason: str | None = None
        self._origin: str | None = None
        self._problems: list[Problem] = []
        self._notes: list[str] = []
        add_stop_callback(self.stop_crawl)

    @property
    def has_pages(self) -> bool:
        """Whether a stopped crawl would have a result."""
        return self._crawler is not None

    async def crawl_site(self) -> Crawl:
        """Return the crawl, or replay a saved one. Raise if no server responded."""
        saved = None if self._target.remote_url else await run_in_worker(open_saved_scan, self._source, self._options)
        if saved and (crawl := saved[0].crawl):
            if self._options.filters.include or self._options.filters.exclude:
                reason = t"{Option('include')} and {Option('exclude')} bound a crawl, but this one is already finished"
                raise SitemapError(Code.INVALID_INPUT, reason, self._target.name)
            return crawl
        self._task = asyncio.create_task(self._fetch_pages())
        if self._stop_reason:
            self._task.cancel()
        try:
            await self._task
        except asyncio.CancelledError:
            if not self._stop_reason or ((caller := asyncio.current_task()) and caller.cancelling()):
                raise
        crawl = await run_in_worker(self._build_result)
        self._crawler = None
        release_memory()
        return crawl

    def stop_crawl(self, reason: str) -> None:
        """Abandon the requests in progress. `crawl_site` then returns the pages that were read."""
        if self._task is None or self._task.cancel() or self._task.cancelled():
            self._stop_reason = self._stop_reason or reason

    def _build_result(self) -> Crawl:
        crawler, name = self._crawler, self._target.name or "<memory>"
        stop_reason = f"the crawl was stopped: {self._stop_reason}"
        if not crawler or crawler.start is None:
            raise SitemapError(
                Code.FETCH_FAILED, f"{stop_reason}, before the first page", name, ProblemKind.SCAN_STOPPED
            )
        crawler.skip_remaining_urls(stop_reason)
        assessment = CrawlAssessment(crawler.store, crawler.start, self._options.crawl.max_page_bytes)
        problems = [*self._problems, *assessment.list_problems()]
        if self._stop_reason and not any(stop_reason in problem.reason for problem in problems):
            problems.append(Problem(Code.FETCH_FAILED, stop_reason, name, lost=True, kind=ProblemKind.SCAN_STOPPED))
        if self._options.source.strict and problems:
            raise SitemapError.from_problems(problems[0], problems)
        start_url = crawler.store.graph.urls[crawler.start]
        is_filtered = self._options.filters.sitemaps or (self._sitemap is not None and self._sitemap.truncated)
        return Crawl(
            *crawler.store.build_tables(crawler.start),
            sitemap=self._sitemap,
            source=name,
            start_url=start_url,
            origin=self._origin,
            links_complete=assessment.links_complete and not self._stop_reason,
            sitemap_complete=not (is_filtered or any(problem.lost for problem in self._problems)),
            directory=self._directory,
            problems=tuple(problems),
            notes=(*self._notes, *assessment.notes),
        )

    async def _fetch_pages(self) -> None:
        scan, loader, options = await self._read_sitemaps(), self._loader, self._options
        external_fetcher = None
        if not self._directory or options.crawl.check_external:
            external_fetcher = PageFetcher(HttpPageTransport(loader.client, self._rate), options, loader.robots_cache)
        site = await (self._open_directory(self._directory, scan) if self._directory else self._open_server(scan))
        crawler = Crawler(
            site.fetcher,
            external_fetcher,
            site.is_internal,
            options,
            loader.on_progress,
            on_response=self._on_response,
            is_static=bool(self._directory),
        )
        crawler.add_start_pages(site.start_pages)
        entries = conform_to_schema(scan.entries, ("loc", "lastmod"))
        crawler.add_listed_urls(entries.iter_rows(), site.start_pages[-1].url)
        self._crawler = crawler
        await crawler.follow_links()

    async def _open_directory(self, directory: Path, scan: Scan) -> _OpenedSite:
        files = locate_directory(directory, scan, self._options)
        if files.root_url == DEFAULT_DIRECTORY_URL and not self._options.source.base_url:
            self._notes.append(f"the directory is taken to be {files.root_url}; {Option('base_url')} sets its URL")
        fetcher = create_directory_fetcher(files, self._options, self._crawler_name)
        return _OpenedSite(fetcher, files.is_site_url, [await fetcher.fetch_page(files.root_url)])

    async def _open_server(self, scan: Scan) -> _OpenedSite:
        """A preview server, whose sitemaps or canonical link name the production site, is crawled as that site."""
        loader = self._loader
        fetcher = create_page_fetcher(replace(scan, directory=None), loader, self._crawler_name, self._rate)
        responses = await self._fetch_start_page(fetcher, self._choose_start_url(scan))
        robots = await loader.robots_cache.load_file(responses[-1].url)
        if (delay := robots.policy.get_crawl_delay(self._options.http.user_agent)) and loader.on_progress:
            detail = f"robots.txt sets Crawl-delay, so one page is requested every {delay:g} s"
            loader.on_progress(ProgressEvent(Stage.WAITING, detail=detail))
        self._origin, path = split_origin(responses[-1].url)
        site_keys = {_get_url_site_key(response.url) for response in responses}
        claimed = canonicalize_origins(scan.entries["loc"]).drop_nulls().unique().to_list()
        claimed = claimed or [
            origin for origin, rest in map(split_origin, responses[-1].canonical_urls) if rest == path
        ]
        if not claimed or not site_keys.isdisjoint(map(get_site_key, claimed)):
            return _OpenedSite(fetcher, lambda url: _get_url_site_key(url) in site_keys, responses)
        origins = (site_origin := find_main_origin(scan) or claimed[0], self._origin)
        self._notes.append(f"{self._origin} names the URLs of {site_origin}, so it was crawled as that site")
        transport = HttpPageTransport(loader.client, self._rate, self._origin, origins)
        fetcher = PageFetcher(transport, self._options, robots, self._crawler_name, keep_body=True)
        start_page = await fetcher.fetch_page(site_origin + path)
        return _OpenedSite(fetcher, lambda url: split_origin(url)[0] in origins, [start_page])

    async def _fetch_start_page(self, fetcher: PageFetcher, url: str) -> list[PageResponse]:
        """Return the responses that belong to the site. It may have moved, but a login provider is another site."""
        chain = await fetcher.follow_redirects(url)
        error, skip_reason = chain.first.error, chain.first.skip_reason
        if error and (skip_reason == SkipReason.UNSAFE_ADDRESS or error.kind == ProblemKind.UNREACHABLE):
            raise error.with_document(redact_url(url))
        if is_login_redirect(url, chain.last.url):
            return list(takewhile(lambda page: _get_url_site_key(page.url) == _get_url_site_key(url), chain.responses))
        return [response for response in chain.responses if response.skip_reason != SkipReason.INSECURE_REDIRECT]

    async def _read_sitemaps(self) -> Scan:
        """A site with no sitemap is still crawled. A feed is not a sitemap: it lists only the newest pages."""
        scan = self._sitemap
        if scan is None:
            scan = await self._scan_source(self._source)
            kinds = {problem.kind for problem in scan.problems}
            if self._target.remote_url and not scan.entries.height and ProblemKind.HTML_INSTEAD_OF_SITEMAP in kinds:
                root_url = to_request_url("/", self._target.remote_url)  # The source may be any page of the site.
                scan = scan if root_url == self._target.remote_url else await self._scan_source(root_url)
        if any(document.found_by == FoundBy.FEED for document in scan.documents):
            scan = replace(scan, entries=scan.entries.clear(), documents=())
        lost = [problem for problem in scan.problems if problem.lost]
        if scan.entries.height or any(problem.code not in (Code.NOT_FOUND, Code.NOT_A_SITEMAP) for problem in lost):
            self._sitemap, self._problems = scan, lost
        else:
            self._sitemap = None
            self._problems = [replace(item, lost=False) for item in lost if item.kind != ProblemKind.SITEMAP_NOT_FOUND]
        return scan

    async def _scan_source(self, source: Source) -> Scan:
        """Read the sitemaps without the filters on URLs, which the crawler applies itself."""
        options = self._options.without_row_filters().replace_keywords(follow_links=False, strict=False)
        loader = Loader(options, columns=COLUMNS, client=self._loader.client, on_progress=self._loader.on_progress)
        loader.robots_cache = self._loader.robots_cache
        scanner = Scanner([source], loader)
        try:
            return await scanner.collect_scan()
        except SitemapError:
            if not (self._target.remote_url or self._directory) or not scanner.problems:
                raise
            return scanner.to_scan()

    def _choose_start_url(self, scan: Scan) -> str:
        """If the source is a sitemap or a list, start at the root of the site that it lists, which can be a path."""
        is_document = any(document.found_by == FoundBy.GIVEN and document.kind for document in scan.documents)
        if self._target.remote_url and not is_document:
            return self._target.remote_url
        if origin := find_main_origin(scan) or scan.origin:
            locs = scan.entries["loc"]
            first_loc = str(locs.min())
            is_root = first_loc.startswith(f"{origin}/") and first_loc.endswith("/")
            return to_request_url(first_loc) if is_root and locs.str.starts_with(first_loc).all() else f"{origin}/"
        raise SitemapError(Code.INVALID_INPUT, t"it has no absolute URL to start from; use {Option('base_url')}")


def _get_url_site_key(url: str) -> str:
    return get_site_key(split_origin(url)[0])


async def crawl(
    source: Source, *, on_progress: ProgressCallback | None = None, **options: Unpack[ReadOptions]
) -> Crawl:
    """Fetch the start page of a site or a build directory, every URL in its sitemaps, and every same-site link.

    A limit or a page that fails makes the result incomplete. Raises only if the site does not respond.
    """
    settings = Options.from_keywords(**options)
    async with Loader(settings, get_source_origins([source], settings), on_progress=on_progress) as loader:
        return await CrawlOperation(source, loader).crawl_site()
