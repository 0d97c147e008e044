"""Scan the two sources of a comparison concurrently, each from its own environment."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from os import PathLike

lazy import polars as pl

from siteatlas.comparison.options import COMPARED_FIELDS, ComparisonOptions
from siteatlas.comparison.url_mapping import PrefixRule, is_under_prefix
from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import SitemapError
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.model.scan import LISTING_KINDS, Document, Scan
from siteatlas.model.sources import Source, get_source_origins, resolve_source
from siteatlas.net.client import HttpClient
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner, open_saved_scan
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.parse import get_origin
lazy from siteatlas.comparison.entry_store import EntryStore, attach_store


class PairScanner:
    """Call `resolve_origins`, then `scan_sources`. The two scans share one client, and so each host's limit."""

    def __init__(
        self,
        sources: tuple[Source, Source],
        comparison: ComparisonOptions,
        options: Options,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self._sources, self._comparison, self._options, self._on_progress = sources, comparison, options, on_progress
        targets = [resolve_source(source, options) for source in sources]
        self._urls = [target.remote_url if target else None for target in targets]
        self._origins: list[str | None] = []
        self._scanners: list[Scanner] = []
        before, after = sources
        self.is_same_source = (
            isinstance(before, str | bytes | PathLike) and type(before) is type(after) and before == after
        )
        self.read_concurrently = not self.is_same_source
        """Whether both sides show their current state: neither is a snapshot or a past pass."""

    async def resolve_origins(self) -> list[str | None]:
        """Return the origin of each source, without a request."""
        for source, url in zip(self._sources, self._urls, strict=True):
            saved = None if url else await asyncio.to_thread(_read_saved_metadata, source, self._options)
            self._origins.append(url and get_origin(url) if saved is None else saved.origin)
            self.read_concurrently &= saved is None or isinstance(source, Scan)
        return self._origins

    async def scan_sources(self) -> list[Scan]:
        options = self._options
        columns = ["loc", *(name for name in COMPARED_FIELDS if name in options.filters.selected_columns), "sitemap"]
        async with HttpClient(
            options, get_source_origins(self._sources, options), on_progress=self._on_progress
        ) as client:
            for source, url, other_origin in zip(self._sources, self._urls, reversed(self._origins), strict=True):
                rewrite = _build_child_rewriter(url, other_origin, self._comparison) if url else None
                loader = Loader(
                    options,
                    columns=columns,
                    client=client,
                    rewrite_child_url=rewrite,
                    on_progress=self._report_progress,
                )
                self._scanners.append(Scanner([source], loader, drop_missing_columns=True))
            return await map_concurrently(self._scan_side, (0, 1), 2)

    async def _scan_side(self, index: int) -> Scan:
        source, scanner, store = self._sources[index], self._scanners[index], None
        async with scanner.loader, aclosing(scanner.iter_batches()) as batches:
            async for batch in batches:
                store = store or EntryStore(batch.columns)
                await asyncio.to_thread(store.append_batch, batch)
        store = store or EntryStore(scanner.columns)
        await asyncio.to_thread(store.flush_batches)
        return attach_store(_restore_source_details(scanner.to_scan(), store, source), store)

    def _report_progress(self, event: ProgressEvent) -> None:
        """Replace the event of one scan with the totals of both."""
        if event.stage is Stage.SITEMAPS:
            counts = ((len(scanner.documents), scanner.expected_documents, scanner.count) for scanner in self._scanners)
            completed, total, url_count = map(sum, zip(*counts, strict=True))
            event = ProgressEvent(Stage.SITEMAPS, completed, total, url_count)
        if self._on_progress:
            self._on_progress(event)


def _build_child_rewriter(
    source_url: str, other_origin: str | None, comparison: ComparisonOptions
) -> Callable[[str], str]:
    """Return a function that maps a child sitemap in the other side's environment to that of `source_url`."""
    own_origin = get_origin(source_url)
    oriented = filter(None, (_orient_prefix(source_url, rule) for rule in comparison.prefixes))
    rules = sorted(oriented, key=lambda rule: -len(rule.source))
    other_site = get_site_key(other_origin) if other_origin and comparison.merges_origins else None

    def rewrite_url(url: str) -> str:
        for rule in rules:
            # With /docs=/docs/v2, a URL under /docs/v2 is under /docs too, but needs no rewrite.
            if len(rule.target) > len(rule.source) and is_under_prefix(url, rule.target):
                break
            if rewritten := rule.rewrite_url(url):
                url = rewritten
                break
        origin = get_origin(url)
        is_other_site = get_site_key(origin) == other_site != get_site_key(own_origin)
        return own_origin + url.removeprefix(origin) if is_other_site else url

    return rewrite_url


def _orient_prefix(source_url: str, rule: PrefixRule) -> PrefixRule | None:
    """Return `rule` or its reverse, whichever leads to the environment of `source_url`, or None."""
    directions = sorted((rule, PrefixRule(rule.target, rule.source)), key=lambda direction: -len(direction.target))
    matching = [direction for direction in directions if is_under_prefix(source_url, direction.target)]
    if "://" in rule.source and get_origin(rule.source) != get_origin(rule.target):
        matching += [direction for direction in directions if get_origin(direction.target) == get_origin(source_url)]
    return next(iter(matching), None)


def _read_saved_metadata(source: Source, options: Options) -> Scan | None:
    with suppress(SitemapError):  # The scan itself reports a damaged file, with its name.
        if saved := open_saved_scan(source, options):
            return saved[0]
    return None


def _restore_source_details(scan: Scan, store: EntryStore, source: Source) -> Scan:
    """Restore what scanning an in-memory source loses: a parsed document's kind, and which fields a table lacks."""
    if isinstance(source, Document) and source.kind not in LISTING_KINDS:
        has_news = "news" in store.nonempty_columns
        return replace(
            scan, documents=tuple(replace(item, kind=source.kind, has_news=has_news) for item in scan.documents)
        )
    columns = source.collect_schema().names() if isinstance(source, pl.LazyFrame) else getattr(source, "columns", None)
    if isinstance(source, Sequence | set | frozenset) and not isinstance(source, str | bytes):
        columns = () if isinstance(next(iter(source), None), str) else None
    if columns is not None:
        absent = set(COMPARED_FIELDS) - {*columns, *store.nonempty_columns}
        store.columns = [name for name in store.columns if name not in absent]
    return scan
