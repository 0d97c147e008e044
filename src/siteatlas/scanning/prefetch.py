"""Load documents ahead of the traversal, in tree order and within a memory budget."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from siteatlas.core.concurrency import WORKER_COUNT
from siteatlas.core.options import MIB
from siteatlas.model.sources import Target
from siteatlas.scanning.loader import Loader, LoadResult

MEMORY_BUDGET = 64 * MIB
"""For downloads in progress and results not yet consumed. A few documents may always be in progress."""

type _LoadCallback = Callable[[LoadResult], Awaitable[object]]
type TreePath = tuple[int, ...]
"""The index of a document among its siblings, at each level from the roots down."""


@dataclass(order=True, slots=True)
class _PrefetchJob:
    tree_path: TreePath
    target: Target = field(compare=False)
    on_loaded: _LoadCallback | None = field(default=None, compare=False)
    task: asyncio.Task[LoadResult] | None = field(default=None, compare=False)
    is_started: bool = field(default=False, compare=False)
    size: int = field(default=0, compare=False)
    row_count: int = field(default=0, compare=False)


class Prefetcher:
    def __init__(self, loader: Loader, preloaded: Mapping[str, LoadResult]) -> None:
        self._loader, self._preloaded = loader, preloaded
        self._jobs: dict[str, _PrefetchJob] = {}
        self._queue: list[_PrefetchJob] = []
        self._running_count = self._buffered_bytes = self._buffered_rows = self._max_raw_size = 0

    @property
    def is_full(self) -> bool:
        return len(self._jobs) >= self._loader.options.limits.max_documents

    def enqueue_target(self, target: Target, tree_path: TreePath, on_loaded: _LoadCallback) -> None:
        """Queue a document, unless it is known. `on_loaded` can queue its children as soon as it has been parsed."""
        if (key := target.key) not in self._jobs and not self.is_full:
            self._jobs[key] = _PrefetchJob(tree_path, target, on_loaded)
            heapq.heappush(self._queue, self._jobs[key])

    def has_started(self, target: Target) -> bool:
        return target.key in self._preloaded or (target.key in self._jobs and self._jobs[target.key].is_started)

    def require_target(self, target: Target, tree_path: TreePath) -> asyncio.Task[LoadResult]:
        """Return the task for the document that the traversal needs next. It starts regardless of the budget."""
        job = self._jobs.get(key := target.key) or self._jobs.setdefault(key, _PrefetchJob(tree_path, target))
        task = job.task or self._start_job(job)
        self._start_queued_jobs()
        return task

    def release_target(self, target: Target) -> None:
        """Remove a consumed result from the budget."""
        job = self._jobs[target.key]
        self._buffered_bytes -= job.size
        self._buffered_rows -= job.row_count
        job.task = None

    async def aclose(self) -> None:
        tasks = [job.task for job in self._jobs.values() if job.task]
        self._queue.clear()
        self._jobs.clear()  # The callbacks refer to this object, and the cycle would keep documents in memory.
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in tasks:
            # Until its error is retrieved, a cancelled task is in a cycle with the frames that hold its download.
            with suppress(asyncio.CancelledError):
                task.exception()

    def _start_queued_jobs(self) -> None:
        while self._queue and self._has_capacity() and not self._loader.transport.stop_reason:
            if not (job := heapq.heappop(self._queue)).is_started:
                self._start_job(job)

    def _has_capacity(self) -> bool:
        limit, concurrency = self._loader.options.filters.limit, self._loader.options.http.concurrency
        if self._buffered_bytes > MEMORY_BUDGET or (limit is not None and self._buffered_rows >= limit):
            return False
        if not self._max_raw_size or limit is not None:
            return self._running_count < concurrency
        # Twice the host's limit, so that downloads continue while other documents wait for a worker.
        is_within_budget = self._running_count * self._max_raw_size + self._buffered_bytes < MEMORY_BUDGET
        return self._running_count < (2 * concurrency if is_within_budget else WORKER_COUNT + 1)

    def _start_job(self, job: _PrefetchJob) -> asyncio.Task[LoadResult]:
        self._running_count += 1
        job.is_started, job.task = True, asyncio.create_task(self._run_job(job))
        return job.task

    async def _run_job(self, job: _PrefetchJob) -> LoadResult:
        try:
            result = self._preloaded.get(job.target.key) or await self._loader.load_target(job.target)
        finally:
            self._running_count -= 1
        if parsed := result.parsed:
            job.size = parsed.memory_size
            self._buffered_bytes += job.size
            if parsed.lists_pages:
                job.row_count = parsed.entry_count
                self._buffered_rows += job.row_count
                self._max_raw_size = max(self._max_raw_size, result.raw_size, 1)
            if parsed.children and job.on_loaded and not self.is_full:
                await job.on_loaded(result)
        job.on_loaded = None
        self._start_queued_jobs()
        return result
