"""Analyze the responses of a crawl in batches, on other cores if the crawl is large."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from siteatlas.core.process_pool import ProcessPool, WorkerError
from siteatlas.core.subprocesses import CORE_COUNT
from siteatlas.crawling.analysis import AnalyzedResponse, analyze_responses
from siteatlas.crawling.responses import PageResponse

_BATCH_SIZE = 32
_MIN_OFFLOADED_PAGES = 256  # For fewer, starting a process costs more than it saves.
_PROCESS_COUNT = min(CORE_COUNT - 1, 2)  # The event loop cannot supply more.

type _Batch = dict[int, PageResponse]


class AnalysisQueue:
    """`on_result` is called on the event loop's thread, with the key of each response."""

    def __init__(self, crawler: str, on_result: Callable[[int, AnalyzedResponse], None]) -> None:
        self._crawler, self._on_result = crawler, on_result
        self._pool = ProcessPool(max(1, _PROCESS_COUNT))
        self._batch: _Batch = {}
        self._offloaded: dict[asyncio.Task[list[AnalyzedResponse]], _Batch] = {}
        self.response_count = 0

    def add_response(self, key: int, response: PageResponse) -> None:
        self.response_count += 1
        if response.html:  # A large page has been parsed already, and its tree cannot be pickled.
            self._record_batch({key: response})
            return
        response.headers, self._batch[key] = {}, response
        if len(self._batch) < _BATCH_SIZE:
            return
        batch, self._batch = self._batch, {}
        for task in [task for task in self._offloaded if task.done()]:
            self._record_batch(self._offloaded.pop(task), task)
        if self.response_count >= _MIN_OFFLOADED_PAGES and len(self._offloaded) < 3 * _PROCESS_COUNT:
            call = self._pool.call_function(analyze_responses, list(batch.values()), self._crawler)
            self._offloaded[asyncio.create_task(call)] = batch
        else:
            self._record_batch(batch)

    async def wait_for_results(self) -> None:
        batch, self._batch = self._batch, {}
        self._record_batch(batch)
        for task in list(self._offloaded):
            await asyncio.wait([task])
            self._record_batch(self._offloaded.pop(task), task)

    def stop_workers(self) -> None:
        """Analyze the remaining responses in this process, so that a cancelled crawl keeps them."""
        for task, batch in self._offloaded.items():
            task.cancel()
            self._batch |= batch
        self._pool.close()
        batch, self._batch, self._offloaded = self._batch, {}, {}
        self._record_batch(batch)

    def _record_batch(self, batch: _Batch, task: asyncio.Task[list[AnalyzedResponse]] | None = None) -> None:
        """Use the result of the finished `task`. If there is none, or its process failed, analyze `batch` here."""
        results = None
        with suppress(WorkerError):
            results = task and task.result()
        for key, result in zip(batch, results or analyze_responses(list(batch.values()), self._crawler), strict=True):
            self._on_result(key, result)
