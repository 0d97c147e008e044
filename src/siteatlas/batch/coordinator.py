"""Distribute the sites among workers, and commit their results."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Protocol

from siteatlas.batch.dataset import BatchDataset, SavedSite
from siteatlas.batch.job import WorkerJob, WorkerLostError
from siteatlas.batch.layout import RETRYABLE_OUTCOMES, SiteOutcome
from siteatlas.batch.result import Batch
from siteatlas.batch.sites import SiteInput, group_by_host
from siteatlas.core.errors import Code, Option, Problem, SitemapError
lazy from siteatlas.batch.partition_writer import PartitionWriter
lazy from siteatlas.batch.site_rows import build_site_row

_POLL_INTERVAL, _COMMIT_INTERVAL = 0.02, 0.25
_MAX_CONSECUTIVE_FAILURES = 30
"""With no site saved in between. Bisecting a million sites down to the one that kills its worker takes twenty."""


class WorkerTask(Protocol):
    def is_done(self) -> bool: ...
    def raise_for_status(self) -> None: ...
    def cancel_task(self) -> None: ...


class WorkerPool(Protocol):
    def choose_shard_count(self, host_count: int) -> int: ...
    def start_job(self, job: WorkerJob) -> WorkerTask: ...


@dataclass
class _Shard:
    """Hosts that no other shard has. It runs one job at a time, so that their limits hold."""

    queue: list[list[SiteInput]]
    current: list[SiteInput] = field(default_factory=list)
    task: WorkerTask | None = None
    failure_count: int = 0


class BatchCoordinator:
    def __init__(self, dataset: BatchDataset, sites: Sequence[SiteInput], retry_failed: bool) -> None:
        self._dataset, self._total, self._outcomes = dataset, len(sites), Counter[str]()
        self._url_count = self._failure_count = 0
        retried = RETRYABLE_OUTCOMES if retry_failed else ()
        self.pending_sites = [s for s in sites if s.key not in dataset.saved or dataset.saved[s.key].outcome in retried]
        dataset.pending = {site.key for site in self.pending_sites}
        self._count_sites(dataset.saved[site.key] for site in sites if site.key not in dataset.pending)

    def build_result(self) -> Batch:
        counts = {f"{outcome}_count": self._outcomes[outcome] for outcome in SiteOutcome}
        resumed = self._total - len(self.pending_sites)
        return Batch(self._dataset.storage, self._total, **counts, urls=self._url_count, resumed=resumed)

    def scan_sites(
        self, pool: WorkerPool, template: WorkerJob, stop: threading.Event, on_commit: Callable[[Batch], object]
    ) -> None:
        """Return when every site has its row, or when `stop` is set."""
        hosts = group_by_host(self.pending_sites)
        count = min(len(hosts), pool.choose_shard_count(len(hosts)))
        # Round-robin balances a list that is sorted by size.
        shards = [_Shard([list(chain.from_iterable(hosts[index::count]))]) for index in range(count)]
        next_commit = time.monotonic() + _COMMIT_INTERVAL
        try:
            # A worker may outlive its last site, while it waits for a DNS lookup that has timed out.
            while shards and self._dataset.pending and not stop.is_set():
                for shard in shards:
                    if not shard.task:
                        shard.current = shard.queue.pop()
                        shard.task = pool.start_job(replace(template, hosts=group_by_host(shard.current)))
                stop.wait(_POLL_INTERVAL)
                ended = [shard for shard in shards if shard.task and shard.task.is_done()]
                if ended or time.monotonic() > next_commit:
                    self._commit_results(template)
                    for shard in ended:
                        self._requeue_unfinished(shard, template)
                    shards = [shard for shard in shards if shard.task or shard.queue]
                    on_commit(self.build_result())
                    next_commit = time.monotonic() + _COMMIT_INTERVAL
        finally:
            for shard in shards:
                if shard.task:
                    shard.task.cancel_task()

    def _commit_results(self, job: WorkerJob) -> None:
        if job.storage is not self._dataset.storage:
            self._dataset.import_partitions(job.storage)
        if finished := self._dataset.commit_ready_partitions():
            self._failure_count = 0
            self._count_sites(finished)

    def _count_sites(self, sites: Iterable[SavedSite]) -> None:
        for site in sites:
            self._outcomes[site.outcome] += 1
            self._url_count += site.url_count

    def _requeue_unfinished(self, shard: _Shard, job: WorkerJob) -> None:
        """Queue the sites that the ended job did not finish. From the second failure on, bisect them."""
        assert shard.task
        task, shard.task = shard.task, None
        with suppress(WorkerLostError):
            task.raise_for_status()
        if not (sites := [site for site in shard.current if site.key in self._dataset.pending]):
            return
        shard.failure_count += 1
        self._failure_count += shard.failure_count > 1
        if self._failure_count > _MAX_CONSECUTIVE_FAILURES:
            raise SitemapError(
                Code.LIMIT_EXCEEDED,
                t"worker processes exited {self._failure_count} times without saving a result, possibly out of "
                t"memory; reduce {Option('in_flight')} (currently {job.in_flight}) and rerun to resume",
            )
        if shard.failure_count == 1 or len(sites) == 1 < len(shard.current):
            shard.queue.append(sites)
        elif len(sites) > 1:
            shard.queue += [sites[len(sites) // 2 :], sites[: len(sites) // 2]]
        else:
            reason = f"each worker that read it died, possibly out of memory; reduce {Option('max_document_bytes')}"
            failure = Problem(Code.LIMIT_EXCEEDED, reason, sites[0].name, lost=True, kind="worker-died")
            writer = PartitionWriter(self._dataset.storage, job.staging_directory)
            writer.write_partition([build_site_row(sites[0], failure=failure)])
            self._count_sites(self._dataset.commit_ready_partitions())
