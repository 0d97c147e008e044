"""The public functions `watch`, `read_history` and `prune_history`."""

import asyncio
import os
from typing import Any, Unpack

from siteatlas.comparison.options import ComparisonKeywords, ComparisonOptions, DiffKeywords, pop_options
from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.gates.diff_gate import DiffGate
from siteatlas.model.sources import Source, get_source_origins, resolve_source
from siteatlas.monitoring.result import Watch, WatchedSite
from siteatlas.monitoring.webhook import Webhook
from siteatlas.net.client import HttpClient
from siteatlas.storage.history.references import find_site, get_site_name
from siteatlas.storage.history.store import HistoryStore
from siteatlas.storage.locking import run_uncancellable
from siteatlas.urls.normalization import normalize_url
lazy from siteatlas.monitoring.history_query import History, query_history
lazy from siteatlas.monitoring.watcher import Watcher

_SITE_CONCURRENCY = 8
_UNSUPPORTED_KEYWORDS = ("since", "until", "limit", "unique", "columns", "map", "preview", "domain_move")


async def watch(
    source: Source,
    *more: Source,
    webhook: str | None = None,
    keep: int | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[DiffKeywords],
) -> Watch:
    """Store one pass over each source in `store`, and compare it with the last.

    A source that fails does not raise: see its `complete` and `problems`. As each source finishes, `on_progress` gets
    an event whose `result` is its `WatchedSite`.
    """
    keywords: dict[str, Any] = dict(options)
    for name in _UNSUPPORTED_KEYWORDS:
        if keywords.get(name) not in (None, (), "") and keywords[name] is not False:
            reason = t"watch compares a whole site with itself, so it takes no {Option(name)}"
            raise SitemapError(Code.INVALID_INPUT, reason)
    _validate_keep(keep)
    comparison, gate = pop_options(ComparisonOptions, keywords), pop_options(DiffGate, keywords)
    settings = Options.from_keywords(**keywords)
    sources = _index_by_site_name((source, *more), settings)
    parsed_webhook = Webhook(webhook, settings) if webhook else None
    finished_count = 0

    async def watch_site(name: str) -> WatchedSite:
        nonlocal finished_count
        result = await watcher.watch_source(sources[name], store.get_site(name))
        finished_count += 1
        if on_progress:
            on_progress(ProgressEvent(Stage.SITES, finished_count, len(sources), result=result))
        return result

    # Entering the client validates its options, whose errors must not be stored as an outage.
    async with HttpClient(settings, get_source_origins(sources.values(), settings), on_progress=on_progress) as client:
        store = HistoryStore(settings.source.store, writable=True)
        watcher = Watcher(settings, client, comparison, gate, parsed_webhook, keep, on_progress)
        return Watch(tuple(await map_concurrently(watch_site, sources, _SITE_CONCURRENCY)))


async def read_history(
    source: str | os.PathLike[str], *, url: str | None = None, **options: Unpack[ComparisonKeywords]
) -> History:
    """Return the passes of `source` in `store` and, for `url`, when that page appeared, changed and was removed."""
    keywords: dict[str, Any] = dict(options)
    comparison = pop_options(ComparisonOptions, keywords)
    if url is not None:
        normalize_url(url := url.strip())
    site = await asyncio.to_thread(find_site, HistoryStore(Options.from_keywords(**keywords).source.store), source)
    return await asyncio.to_thread(query_history, site, url, comparison)


async def prune_history(source: str | os.PathLike[str], *, store: str | os.PathLike[str], keep: int) -> int:
    """Delete all but the last `keep` passes and those with an unsent alert, and return the number deleted."""
    _validate_keep(keep)
    site = await asyncio.to_thread(find_site, HistoryStore(store), source)
    async with site.lock_for_writing():
        return await run_uncancellable(site.prune_runs, keep)


def _validate_keep(keep: int | None) -> None:
    if keep is not None and not (type(keep) is int and keep >= 1):
        raise SitemapError(Code.INVALID_INPUT, t"{Option('keep')} must be an integer >= 1, got {keep!r}")


def _index_by_site_name(sources: tuple[Source, ...], options: Options) -> dict[str, Source]:
    """A source that is given twice is watched once."""
    by_name: dict[str, Source] = {}
    keys: dict[str, object] = {}
    for source in sources:
        target = resolve_source(source, options)
        name, key = get_site_name(source), target.key if target else id(source)
        if keys.setdefault(name, key) != key:
            reason = t"two sources have this name once secrets are redacted; give each its own {Option('store')}"
            raise SitemapError(Code.INVALID_INPUT, reason, name)
        by_name.setdefault(name, source)
    return by_name
