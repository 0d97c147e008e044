"""One pass of `sync`: check the listed pages, remove the others, and deliver the events."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.process_pool import ProcessPool
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.core.subprocesses import CORE_COUNT
from siteatlas.core.text import format_count
from siteatlas.mirroring.directory import OutputDirectory, PageUpdate
from siteatlas.mirroring.listing import PageListing, build_listing_options, read_listing
from siteatlas.mirroring.response_spool import ResponseSpool
from siteatlas.mirroring.result import Sync, SyncEvent
from siteatlas.mirroring.state import SyncedPage, SyncState
from siteatlas.mirroring.synchronizer import PageSynchronizer
from siteatlas.model.sources import Source, get_source_origins
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.outages import OutageDetector
from siteatlas.scanning.page_loading import create_page_fetcher
from siteatlas.storage.locking import run_uncancellable
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import redact_url

_COMMIT_BATCH_SIZE, _COMMIT_INTERVAL = 200, 0.25
_IS_FAILED = (
    pl.col("status").is_in([302, 303, 307])
    | ((pl.col("status") >= 400) & ~pl.col("status").is_in([404, 410]))
    | ((pl.col("word_count") == 0) & pl.col("title").is_null())
)
"""For a row of a crawl's pages."""


@dataclass
class SyncOperation:
    output: Path
    state: SyncState
    directory: OutputDirectory
    options: Options
    trust_lastmod: bool
    on_event: Callable[[SyncEvent], object] | None
    on_progress: ProgressCallback | None
    _events: list[SyncEvent] = field(default_factory=list)
    _unacknowledged_count: int = 0
    _updates: list[PageUpdate] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _last_commit_time: float = field(default_factory=time.monotonic)
    _commit_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def sync_source(self, source: Source, pool: ProcessPool, spool: ResponseSpool) -> Sync:
        returns_events = self.on_event is None
        self._deliver_events()
        detector, options = OutageDetector(), build_listing_options(self.options)
        origins = get_source_origins([source], options)
        async with Loader(options, origins, observer=detector, on_progress=self.on_progress) as loader:
            listing = await read_listing(source, loader, detector, self.state, spool)
            keys = compute_url_keys(pl.Series([page.url for page in self.directory.pages], dtype=pl.String))
            pages = dict(zip(keys.to_list(), self.directory.pages, strict=True))
            listed_urls = set(listing.scan.entries["loc"].to_list())
            synchronizer = PageSynchronizer(create_page_fetcher(listing.scan, loader), spool, pool, listed_urls)
            crawl_problems = self._remove_delisted_pages(listing, pages)
            await self._commit_updates()  # First, so that a new page can take the path of a removed one.
            await self._check_pages(listing, pages, synchronizer)
        await self._commit_updates()
        problems = (*listing.scan.problems, *crawl_problems, *synchronizer.problems)
        if problems and self.options.source.strict:
            raise SitemapError.from_problems(problems[0], list(problems))
        self._notes += [f"{format_count(n, 'listed URL')} {text}" for text, n in synchronizer.skip_counts.items()]
        self._notes += [f"{path} has been edited, so it was left as it is" for path in self.directory.edited_paths]
        if returns_events and self._events:
            self.state.acknowledge_events(len(self._events))
        notes = (*listing.scan.notes, *self._notes)
        return Sync(self.output, tuple(self._events), self.directory.page_count, problems=problems, notes=notes)

    def _remove_delisted_pages(self, listing: PageListing, pages: dict[str, SyncedPage]) -> list[Problem]:
        """Return a problem for each page that a crawl could not read, unless the crawl reports one itself."""
        delisted = {key: page for key, page in pages.items() if key not in listing.listed_keys}
        # A crawl lists only indexable pages, and does not reach those that only an unread page links to.
        failed_keys = listing.find_crawled_keys(_IS_FAILED) & pages.keys()
        is_partial = failed_keys or listing.find_crawled_keys(pl.col("skip_reason") == "robots") & pages.keys()
        removed_keys = listing.find_crawled_keys(pl.col("status").is_in([404, 410])) & delisted.keys()
        if listing.scan.complete and not is_partial:
            removed_keys |= {key for key, page in delisted.items() if listing.covers_page(key, page.scope)}
            cause = "another source or filter listed them"
        else:
            cause = "part of the source was not read"
        self._updates += [PageUpdate(page, None) for key, page in delisted.items() if key in removed_keys]
        if kept_count := len(delisted) - len(removed_keys):
            self._notes.append(f"kept {format_count(kept_count, 'unlisted page')}, because {cause}")
        reason = "it answered with an error, a temporary redirect or an empty page"
        urls = sorted(redact_url(pages[key].url) for key in failed_keys) if listing.scan.complete else ()
        return [Problem(Code.FETCH_FAILED, reason, url, lost=True) for url in urls]

    async def _check_pages(
        self, listing: PageListing, pages: dict[str, SyncedPage], synchronizer: PageSynchronizer
    ) -> None:
        entries, scope, checked_count = listing.select_entries(self.options), json.dumps(listing.scope), 0

        async def check_entry(row: tuple[str, str, str | None]) -> None:
            nonlocal checked_count
            key, url, lastmod = row
            old = pages.get(key)
            new = replace(old or SyncedPage("", url), lastmod=lastmod, scope=scope)
            has_file = old is not None and self.directory.has_file(old)
            if old and has_file and self.trust_lastmod and lastmod and lastmod == old.lastmod:
                update = PageUpdate(old, new)
            else:
                update = await synchronizer.check_page(old, new, revalidate=has_file)
            if update.new != old or update.markdown is not None:
                self._updates.append(update)
            checked_count += 1
            if self.on_progress:
                self.on_progress(ProgressEvent(Stage.PAGES, checked_count, entries.height))
            is_due = time.monotonic() > self._last_commit_time + _COMMIT_INTERVAL and not self._commit_lock.locked()
            if is_due or len(self._updates) >= _COMMIT_BATCH_SIZE:
                await self._commit_updates()

        # Downloads continue while other pages wait for a worker process.
        concurrency = self.options.http.concurrency + 2 * CORE_COUNT
        await map_concurrently(check_entry, entries.select("key", "loc", "lastmod").iter_rows(), concurrency)

    async def _commit_updates(self) -> None:
        async with self._commit_lock:
            updates, self._updates, self._last_commit_time = self._updates, [], time.monotonic()
            if updates:
                await run_uncancellable(self.directory.apply_updates, updates)
                self._deliver_events()

    def _deliver_events(self) -> None:
        """An event leaves the state only after `on_event` has returned for it or, without one, when the pass ends."""
        events, delivered_count = self.state.list_events(self._unacknowledged_count), 0
        self._events += events
        try:
            for event in events if self.on_event else ():
                assert self.on_event
                self.on_event(event)
                delivered_count += 1
        except BrokenPipeError:
            self.on_event = None
            self._notes.append("the reader of the events has exited; the next pass delivers the remaining events")
        finally:
            self._unacknowledged_count += len(events) - delivered_count
            if delivered_count:
                self.state.acknowledge_events(delivered_count)
