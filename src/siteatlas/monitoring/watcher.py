"""One pass over one source: scan, compare, store, alert and prune."""

import asyncio
import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from siteatlas.comparison.compare import compare_scans
from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.result import Diff
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import COLUMNS, Options, to_list
from siteatlas.core.progress import ProgressCallback
from siteatlas.gates.diff_gate import DiffGate
from siteatlas.model.scan import DocumentStatus, Scan
from siteatlas.model.schema import create_empty_table
from siteatlas.model.sources import Source, is_url_or_domain
from siteatlas.monitoring.alerts import AlertQueue, format_change_alert
from siteatlas.monitoring.baseline import carry_over_skipped, carry_over_unknown, mark_unseen
from siteatlas.monitoring.capture import PARSING_OPTIONS, SnapshotRecorder, get_parsing_settings
from siteatlas.monitoring.changes import compare_snapshots, filter_entries
from siteatlas.monitoring.document_cache import StoredDocumentCache
from siteatlas.monitoring.result import WatchedSite
from siteatlas.monitoring.webhook import Webhook
from siteatlas.net.client import HttpClient
from siteatlas.storage.history.snapshots import StoredSnapshot
from siteatlas.storage.history.store import TIME_FORMAT, SiteStore, WatchRun
from siteatlas.storage.locking import run_uncancellable
from siteatlas.urls.parse import redact_url


def get_current_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Watcher:
    options: Options
    client: HttpClient
    """Shared by all sites, so that those on one host share its concurrency limit."""
    comparison: ComparisonOptions
    gate: DiffGate
    webhook: Webhook | None
    keep: int | None
    on_progress: ProgressCallback | None

    async def watch_source(self, source: Source, site: SiteStore) -> WatchedSite:
        """An error of `source` or of its directory in the store is returned as a problem, and not raised."""
        label = site.name
        if isinstance(source, os.PathLike):
            label, source = os.fspath(source), Path(site.name)  # Documents get the same names in any working directory.
        elif isinstance(source, str) and is_url_or_domain(source):
            label = redact_url(source)
        try:
            async with site.lock_for_writing(self.on_progress):
                return await self._run_pass(source, site, label)
        except (SitemapError, OSError) as error:
            return _build_failed_result(label, error)

    async def _run_pass(self, source: Source, site: SiteStore, label: str) -> WatchedSite:
        runs = await asyncio.to_thread(site.read_runs)
        before = await asyncio.to_thread(site.snapshots.read_snapshot, runs[-1].snapshot) if runs else None
        cache = await asyncio.to_thread(StoredDocumentCache, site, get_parsing_settings(self.options), self.client)
        try:
            after = await self._scan_source(source, before, SnapshotRecorder(site.parts, cache))
        except SitemapError as error:
            result = _build_failed_result(label, error)
            return await self._send_alerts(site, result, result.problems[0], has_read_urls=False)

        diff, is_baseline = await asyncio.to_thread(self._compare_snapshots, site, before, after)
        time, since = get_current_time(), None if is_baseline else runs[-1].time
        result = WatchedSite(label, diff, time, since, diff.count_pages("after") + diff.unknown.height)
        diff = replace(
            diff,
            before=replace(diff.before, source=f"{label}@{since:{TIME_FORMAT}}" if since else label),
            after=replace(diff.after, source=label),
            notes=(result.headline, *diff.notes) if is_baseline else diff.notes,
        )
        result = replace(result, diff=replace(diff, verdict=await self.gate.evaluate_diff(diff, self.options)))
        await run_uncancellable(self._store_pass, site, runs, after, cache, result)
        loss = next((problem for problem in after.metadata.problems if problem.lost), None)
        has_read_urls = any(doc.was_read and len(doc.parts) > len(doc.kept) for doc in after.documents)
        result = await self._send_alerts(site, result, loss, has_read_urls)
        if self.keep:
            try:
                cached_part_ids = chain.from_iterable(entry.part_ids for entry in cache.entries.values())
                await run_uncancellable(site.prune_runs, self.keep, cached_part_ids)
            except (SitemapError, OSError) as error:
                warning = f"the pass is stored, but pruning failed: {_to_sitemap_error(error)}"
                result = replace(result, warnings=(*result.warnings, warning))
        return result

    async def _scan_source(
        self, source: Source, before: StoredSnapshot | None, recorder: SnapshotRecorder
    ) -> StoredSnapshot:
        after = await recorder.record_snapshot(source, self.options, self.client)
        lost = [problem for problem in after.metadata.problems if problem.lost]
        if lost and all(document.info.status == DocumentStatus.FAILED for document in after.documents):
            if before is None:
                raise SitemapError.from_problems(lost[0], lost)
            after.settings = before.settings
        if before:
            earlier_documents = (document.info for document in before.documents)
            outages = recorder.find_unreported_outages(earlier_documents, after.to_scan(after.metadata.entries))
            after.metadata = replace(after.metadata, problems=(*after.metadata.problems, *outages))
        return after

    def _compare_snapshots(
        self, site: SiteStore, before: StoredSnapshot | None, after: StoredSnapshot
    ) -> tuple[Diff, bool]:
        """Make `after` the new baseline. Return the diff, and whether there was nothing to compare with."""
        notes, unknown = after.metadata.notes, None
        if before and before.settings != after.settings and before.list_references() != after.list_references():
            names = (str(Option(n)) for n in PARSING_OPTIONS if before.settings.get(n) != after.settings.get(n))
            before, notes = None, (f"the last pass had another {', '.join(names)}, so this is a new baseline", *notes)
        if before:
            carry_over_skipped(before, after, to_list(self.options.filters.sitemaps))
            unknown = carry_over_unknown(before, after, site.parts, self.comparison)
        diff = compare_snapshots(site, before or after, after, self.comparison, mark_unseen(before, after))
        if unknown is not None:
            unknown = filter_entries(unknown, self.comparison)
            diff = replace(diff, unknown=unknown, unchanged=diff.unchanged - unknown.height)
        if diff.removed.height and "unredirected" in self.gate.gates:  # A redirect may lead to an unchanged page.
            locs = site.parts.read_entries(after.list_references(), ["loc"])
            diff = replace(diff, unfiltered_after=after.to_scan(locs))
        return replace(diff, after=after.to_scan(diff.after.entries), notes=(*notes, *diff.notes)), before is None

    def _store_pass(
        self,
        site: SiteStore,
        runs: list[WatchRun],
        after: StoredSnapshot,
        cache: StoredDocumentCache,
        result: WatchedSite,
    ) -> None:
        assert result.time
        complete = after.metadata.complete
        cache.save_entries(drop_unvisited=complete and not any(document.kept for document in after.documents))
        counts = (result.diff.summary[name] for name in ("added", "removed", "changed", "moved", "unknown"))
        number, digest = runs[-1].number + 1 if runs else 1, site.snapshots.save_snapshot(after)
        run = WatchRun._make(
            (number, result.time, site.name, digest, complete, result.baseline, result.urls, *counts, None)
        )
        alert = format_change_alert(run, result.diff) if self.webhook and result.changed else None
        site.commit_runs([*runs, run._replace(alert=alert)])

    async def _send_alerts(
        self, site: SiteStore, result: WatchedSite, loss: Problem | None, has_read_urls: bool
    ) -> WatchedSite:
        try:
            queue = await asyncio.to_thread(AlertQueue, site)
            if self.webhook:
                time = result.time or get_current_time()
                await run_uncancellable(queue.record_availability, loss, has_read_urls, time)
            if not queue.list_alerts():
                return result
            failure = await queue.send_alerts(self.webhook)
        except (SitemapError, OSError) as error:
            failure = str(_to_sitemap_error(error))
        if failure:
            warning = f"an alert for {result.source} is kept for the next pass: {failure}"
            return replace(result, alert="unsent", warnings=(warning,))
        return replace(result, alert="sent")


def _build_failed_result(label: str, error: SitemapError | OSError) -> WatchedSite:
    cause = _to_sitemap_error(error)
    problems = tuple(replace(problem, lost=True) for problem in cause.problems) or (cause.to_problem(),)
    empty_scan = Scan(create_empty_table(COLUMNS), source=label)
    result = WatchedSite(label, compare_scans(empty_scan, replace(empty_scan, problems=problems)))
    return replace(result, diff=replace(result.diff, notes=(result.headline,)))


def _to_sitemap_error(error: SitemapError | OSError) -> SitemapError:
    if isinstance(error, SitemapError):
        return error
    return SitemapError(Code.INVALID_INPUT, error.strerror or str(error), error.filename and str(error.filename))
