"""Select the listed pages to check, and fetch them."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from string.templatelib import Template

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import LOCATION_COLUMNS
from siteatlas.audit.page_table import build_page_table, is_undecodable, replay_chains
from siteatlas.audit.robots_lookup import fetch_robots, infer_local_origins
from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.progress import ProgressEvent, Stage
from siteatlas.core.stop_signal import add_stop_callback
from siteatlas.core.text import format_count
from siteatlas.crawling.directory_pages import DirectoryPageTransport
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.responses import RedirectChain
from siteatlas.model.sources import Target
from siteatlas.urls.normalization import normalize_url
lazy from siteatlas.scanning.page_loading import create_directory_transport

_MAX_SECTION_DEPTH = 4
_PAGES_UNCHECKED = "pages-unchecked"


class PageChecker:
    def __init__(self, context: AuditContext, source: Target | None) -> None:
        self._context = context
        self._directory = source if source and source.is_directory else None
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    async def check_pages(self) -> pl.DataFrame:
        """Return the page table. After a crawl of the same sitemaps, it is built from that crawl with no request."""
        pages = await run_in_worker(self._select_pages)
        if (data := self._context.crawl) and data.has_same_sitemaps:
            return await run_in_worker(lambda: build_page_table(pages, replay_chains(data.pages, pages["key"])))
        if (limit := self._context.options.max_pages) and pages.height > limit:
            self._add_problem(
                Code.LIMIT_EXCEEDED, pages.height - limit, t"the audit reached {Option('max_pages', limit)}"
            )
            pages = pages.head(limit)
        urls = await run_in_worker(list, map(normalize_url, pages["loc"]))
        if not self._directory:
            await fetch_robots(self._context, pages["origin"].unique())
        chains = await self._fetch_chains(urls)
        indices = sorted(chains)
        ordered = [chains[index] for index in indices]
        self._report_unchecked(ordered)
        return await run_in_worker(build_page_table, pages[indices], ordered)

    async def _fetch_chains(self, urls: Sequence[str]) -> dict[int, RedirectChain]:
        """Return the chains by their index in `urls`. After a stop signal, some are missing."""
        chains: dict[int, RedirectChain] = {}

        def record_chain(index: int, chain: RedirectChain) -> None:
            chains[index] = chain
            if on_progress := self._context.loader.on_progress:
                on_progress(ProgressEvent(Stage.PAGES, len(chains), len(urls)))

        def stop_fetching(reason: str) -> None:
            if task.cancel():
                self._add_problem(Code.FETCH_FAILED, len(urls) - len(chains), t"{reason}")

        task = asyncio.create_task(self._create_fetcher().follow_all(urls, record_chain))
        add_stop_callback(stop_fetching)
        (outcome,) = await asyncio.gather(task, return_exceptions=True)  # Only the caller's cancellation is raised.
        if isinstance(outcome, Exception):
            raise outcome
        return chains

    def _create_fetcher(self) -> PageFetcher:
        context, loader, source = self._context, self._context.loader, self._directory
        if not (source and source.path):
            transport = HttpPageTransport(loader.client, context.options.rate)
            return PageFetcher(transport, loader.options, loader.robots_cache, context.options.crawler)
        origins = infer_local_origins(context, source)
        keys = context.entries["key"].filter(context.entries["origin"].is_in(origins)).to_list()
        files = DirectoryPageTransport(source.path, origins, source.url, keys)
        return PageFetcher(create_directory_transport(files), loader.options, crawler=context.options.crawler)

    def _select_pages(self) -> pl.DataFrame:
        context, sample_size = self._context, self._context.options.sample
        entries = context.entries.select(*LOCATION_COLUMNS, "key", "origin")
        pages = entries.drop_nulls("origin").unique("key", keep="first", maintain_order=True)
        if invalid_count := entries["origin"].null_count():
            self.notes.append(f"{format_count(invalid_count, 'page was', 'pages were')} not checked: invalid URL")
        if sample_size and sample_size < (page_count := pages.height):
            if not self._directory:
                user_agent = context.loader.options.http.user_agent
                pages = pages.filter(~context.find_disallowed(pages["loc"], pages["origin"], user_agent))
            pages = _sample_pages(pages, sample_size)
            self.notes.append(f"{Option('sample')} selected {pages.height:,} of {format_count(page_count, 'page')}")
        return pages

    def _report_unchecked(self, chains: Sequence[RedirectChain]) -> None:
        """Add a problem for the pages whose state is unknown, and a note for those that were skipped deliberately."""
        # A run in which every page was skipped or refused has verified nothing.
        is_unverified = all(chain.first.skip_reason or chain.last.status in (401, 403) for chain in chains)
        counts: Counter[tuple[bool, str]] = Counter()
        for chain in chains:
            page, error = chain.last, chain.last.inconclusive_error
            is_unknown = page.is_challenge or page.status == 429 or is_undecodable(page)
            is_lost = is_unverified or is_unknown or bool(page.skip_reason and page.skip_reason.is_loss)
            if error and (is_lost or chain.first.skip_reason):
                counts[is_lost, error.reason] += 1
        for (is_lost, cause), count in counts.items():
            if is_lost:
                self._add_problem(Code.FETCH_FAILED, count, t"{cause}")
            else:
                self.notes.append(f"{format_count(count, 'page was', 'pages were')} not checked: {cause}")

    def _add_problem(self, code: Code, page_count: int, cause: Template) -> None:
        reason = t"{format_count(page_count, 'page was', 'pages were')} not checked: " + cause
        self.problems.append(SitemapError(code, reason, kind=_PAGES_UNCHECKED).to_problem())


def _sample_pages(pages: pl.DataFrame, size: int) -> pl.DataFrame:
    """Return a stratified sample: one page per section, and the remainder by the square root of the section's size.

    A section is the first directory level at which the URLs differ. Within a section, pages are ranked by the hash of
    their key, so the sample does not depend on their order.
    """
    key, section = pl.col("key"), pl.col("section")
    for depth in range(1, _MAX_SECTION_DEPTH + 1):
        pages = pages.with_columns(section=key.str.extract(rf"^([^/]*//[^/]*/(?:[^/?]*/){{0,{depth}}})"))
        if pages["section"].n_unique() > 1:
            break
    ranked = pages.with_row_index().with_columns(hash=key.hash(), section_size=pl.len().over(section))
    priority = (pl.col("hash").rank("ordinal").over(section) - 1) / pl.col("section_size").sqrt()
    sample = ranked.bottom_k(size, by=[priority, "section_size", "hash"], reverse=[False, True, False])
    return sample.sort("index").drop("index", "hash", "section_size", "section")
