"""Follow links breadth first, one depth at a time, so that a limit always selects the same pages."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import polars as pl

from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import Option
from siteatlas.core.options import Options, to_list
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.crawling.analysis import AnalyzedResponse, analyze_response
from siteatlas.crawling.analysis_queue import AnalysisQueue
from siteatlas.crawling.fetcher import MAX_CONCURRENT_HOSTS, PageFetcher
from siteatlas.crawling.link_graph import NO_URL, LinkGraph
from siteatlas.crawling.page_records import PageSkip, PageStore
from siteatlas.crawling.responses import PageResponse
from siteatlas.crawling.traps import TrapDetector, TrapKind, strip_session_id
from siteatlas.parsing.page_content import extract_links
from siteatlas.urls.patterns import match_patterns

_MAX_KNOWN_URLS_PER_PAGE, _MIN_KNOWN_URL_LIMIT = 20, 200_000


class Crawler:
    """`fetcher` keeps bodies. `external_fetcher` requests the URLs for which `is_internal` is false."""

    def __init__(
        self,
        fetcher: PageFetcher,
        external_fetcher: PageFetcher | None,
        is_internal: Callable[[str], bool],
        options: Options,
        on_progress: ProgressCallback | None,
        *,
        is_static: bool,
        on_response: Callable[[PageResponse], object] | None = None,
    ) -> None:
        self._fetcher, self._external_fetcher = fetcher, external_fetcher
        self._options, self._on_progress, self._on_response = options, on_progress, on_response
        self._graph = LinkGraph(is_internal)
        self.store = PageStore(self._graph, options.http.max_redirects)
        self._traps = TrapDetector(is_static=is_static)
        self._probe_results: dict[str, bool] = {}
        self._probe_lock = asyncio.Lock()
        self._redirect_counts: dict[int, int] = {}
        self._analysis = AnalysisQueue(fetcher.crawler, self._record_response)
        self._visited: set[int] = set()
        self._request_count = self._scheduled_count = self._start_page_count = 0
        self.start: int | None = None

    def add_start_pages(self, responses: Iterable[PageResponse]) -> None:
        """Record the start URL and its redirects, which have been fetched."""
        for response in responses:
            index = self._graph.add_url(response.url)
            self.start = index if self.start is None else self.start
            self._traps.check_url(index, response.url, None)
            self._request_count = self._scheduled_count = self._start_page_count = self._request_count + 1
            if self._on_response:
                self._on_response(response)
            self._record_response(index, analyze_response(response))

    def add_listed_urls(self, entries: Iterable[tuple[str, str | None]], base_url: str) -> None:
        """Record the `loc` and `lastmod` of the sitemaps' entries."""
        for loc, lastmod in entries:
            if (index := self._graph.add_reference(loc, base_url)) != NO_URL:
                self.store.listed.setdefault(index, lastmod)

    async def follow_links(self) -> None:
        """Fetch what links lead to from the start page, and then every other URL of the site that is known."""
        try:
            await self._visit_levels()
        finally:
            self._analysis.stop_workers()

    async def _visit_levels(self) -> None:
        assert self.start is not None
        store, graph, max_depth = self.store, self._graph, self._options.crawl.max_link_depth
        prefetch_indices = (index for index in list(store.listed) if graph.internal[index] and self._is_pending(index))
        level, depth = [self.start], 0
        while level and (max_depth is None or depth <= max_depth):
            targets = graph.list_targets(await self._visit_level(level, prefetch_indices))
            level, depth = (
                [index for index in targets if index not in self._visited and graph.internal[index]],
                depth + 1,
            )
        await self._visit_level([index for index in store.listed if graph.internal[index] or self._external_fetcher])
        # These include canonical and hreflang targets, and the targets of links on pages that have no depth.
        checked_count = 0
        while checked_count < len(graph.urls):
            new_urls, checked_count = range(checked_count, len(graph.urls)), len(graph.urls)
            level = [index for index in new_urls if graph.internal[index] and self._is_pending(index)]
            if max_depth is None:
                await self._visit_level(sorted(level, key=graph.urls.__getitem__))
            else:
                for index in self._apply_filters(level):
                    await self._skip_url(index, f"the crawl reached {Option('max_link_depth', max_depth)}")
            if self._options.crawl.check_external and checked_count == len(graph.urls):
                redirects = (record.redirect for record in store.records.values() if record.redirect is not None)
                targets = list(dict.fromkeys([*graph.list_targets(store.records), *redirects]))
                await self._visit_level([index for index in targets if not graph.internal[index]])

    def skip_remaining_urls(self, reason: str) -> None:
        """Give every internal or listed URL that has no outcome a row. `reason` says why the crawl was stopped."""
        internal = self._graph.internal
        indices = (index for index in range(len(internal)) if internal[index] or index in self.store.listed)
        for index in self._apply_filters(list(filter(self._is_pending, indices))):
            self.store.skips[index] = (PageSkip.LIMIT, reason) if internal[index] else (PageSkip.EXCLUDED, None)

    async def _visit_level(self, level: list[int], prefetch_indices: Iterator[int] | None = None) -> list[int]:
        """Fetch `level` and the targets of its redirects, and return both. `prefetch_indices` fill idle connections."""
        pages: list[int] = []
        concurrency, internal = self._options.http.concurrency, self._graph.internal
        while level:
            self._visited.update(level)
            pages += level
            pending = list(filter(self._is_pending, level))
            prefetched = islice(prefetch_indices or (), -len(pending) % concurrency)
            pending = self._apply_filters(list(dict.fromkeys([*pending, *prefetched])))
            self._scheduled_count += len(pending)
            host_count = 1 if any(internal[index] for index in pending) else MAX_CONCURRENT_HOSTS
            await map_concurrently(self._fetch_url, pending, concurrency * host_count)
            await self._analysis.wait_for_results()
            redirects = ((index, record.redirect) for index in level if (record := self.store.records.get(index)))
            targets = (to for index, to in redirects if to is not None and (internal[to] or not internal[index]))
            level = [index for index in dict.fromkeys(targets) if index not in self._visited]
        return pages

    async def _fetch_url(self, index: int) -> None:
        graph, limits = self._graph, self._options.crawl
        url, is_internal = graph.urls[index], graph.internal[index]
        discoverer = None if index in self.store.listed else graph.discoverers[index]
        trap = is_internal and not self._is_at_limit() and self._traps.check_url(index, url, discoverer)
        if trap and not await self._is_finite_sequence(index, trap):
            return await self._skip_url(index, f"a crawler trap, {trap}; {Option('exclude')} leaves it out")
        if self._is_at_limit():
            return await self._skip_url(index, f"the crawl reached {Option('max_pages', limits.max_pages)}")
        fetcher = self._fetcher if is_internal else self._external_fetcher
        assert fetcher
        self._request_count += 1
        await asyncio.sleep(0)  # The requests that are ready then run consecutively, with warm CPU caches.
        response = await fetcher.download_page(url)
        if response.redirect_url and is_internal and graph.add_url(response.redirect_url, index) == index:
            # The redirect only sets a cookie, adds a session ID or changes the percent-encoding.
            target = response.redirect_url.partition("#")[0]
            response, graph.urls[index] = await fetcher.download_page(target), strip_session_id(target)
        self._request_count -= response.skip_reason is not None
        if self._on_response and is_internal:
            self._on_response(response)
        self._analysis.add_response(index, response)
        if self._on_progress:
            count = self._start_page_count + self._analysis.response_count
            total = min(max(self._scheduled_count, len(self.store.listed)), limits.max_pages)
            self._on_progress(ProgressEvent(Stage.PAGES, count, max(total, count)))
        return None

    def _is_at_limit(self) -> bool:
        max_pages = self._options.crawl.max_pages
        max_known_urls = _MIN_KNOWN_URL_LIMIT + _MAX_KNOWN_URLS_PER_PAGE * max_pages + len(self.store.listed)
        return self._request_count >= max_pages or len(self._graph.urls) > max_known_urls

    async def _is_finite_sequence(self, index: int, trap: TrapKind) -> bool:
        """Whether a distant URL of the sequence is missing, or leads to no new URL. Each sequence is probed once."""
        if not (probe := self._traps.build_probe(index, trap)):
            return False
        async with self._probe_lock:
            if probe.key not in self._probe_results:
                if not self._graph.is_new_internal_url(probe.url):
                    return False  # Links lead that far, so the URLs around it are not new either.
                page = await self._fetcher.fetch_page(probe.url)
                links = map(page.html.resolve_url, extract_links(page.html).hrefs) if page.html else ()
                targets = {url.partition("#")[0] for url in (page.redirect_url, *links) if url} - {probe.url}
                has_new_url = any(map(self._graph.is_new_internal_url, targets))
                self._probe_results[probe.key] = not (has_new_url or page.inconclusive_error)
        return self._probe_results[probe.key]

    def _record_response(self, index: int, result: AnalyzedResponse) -> None:
        known_count = len(self._graph.urls)
        text = self.store.add_response(index, *result, with_links=self._graph.internal[index])
        if (
            (target := self.store.records[index].redirect) is not None
            and self._is_pending(target)
            and target not in self._visited
        ):
            self._check_redirect(index, target)
        if (fingerprint := self.store.records[index].fingerprint) is not None:
            self._traps.record_page(index, fingerprint, text, self._graph.urls[known_count:])

    def _check_redirect(self, index: int, target: int) -> None:
        """Give `target` an outcome if the redirect to it must not be followed. A listed URL is fetched anyway."""
        redirect_count = self._redirect_counts.setdefault(target, self._redirect_counts.get(index, 0) + 1)
        if target in self.store.listed:
            return
        if refusal := self._fetcher.refuse_redirect(self._graph.urls[index], self._graph.urls[target]):
            self.store.add_response(target, refusal, None, with_links=False)
        elif redirect_count > self._options.http.max_redirects:
            self.store.skips[target] = PageSkip.EXCLUDED, "it is at the end of too many redirects"

    async def _skip_url(self, index: int, reason: str) -> None:
        """A URL that robots.txt disallows would not have been requested anyway, so it does not reach a limit."""
        if self._graph.internal[index] and (refusal := await self._fetcher.check_robots(self._graph.urls[index])):
            self.store.add_response(index, refusal, None, with_links=False)
        else:
            self.store.skips[index] = PageSkip.LIMIT, reason

    def _apply_filters(self, indices: list[int]) -> list[int]:
        """Mark the URLs that `include` and `exclude` reject, and return the others."""
        filters = self._options.filters
        if not (indices and (filters.include or filters.exclude)):
            return indices
        is_kept = ~match_patterns(pl.col("url"), to_list(filters.exclude))
        if filters.include:
            is_kept &= match_patterns(pl.col("url"), to_list(filters.include)) | ~pl.col("internal")
        rows = [(index, self._graph.urls[index], self._graph.internal[index]) for index in indices]
        table = pl.DataFrame(rows, ["index", "url", "internal"], orient="row")
        self.store.skips.update(dict.fromkeys(table.filter(~is_kept)["index"], (PageSkip.EXCLUDED, None)))
        return table.filter(is_kept)["index"].to_list()

    def _is_pending(self, index: int) -> bool:
        return index not in self.store.records and index not in self.store.skips
