"""Convert the small documents of concurrent scans together, since Polars' cost per call would dominate each."""

import asyncio
from collections.abc import Sequence

lazy import polars as pl

from siteatlas.scanning.batches import DocumentResult, build_batch

_MAX_SHARED_ROWS = 5_000


class BatchConverter:
    def __init__(self, batch_delay: float = 0) -> None:
        """Wait `batch_delay` seconds before each conversion, so that concurrent requests share one Polars call."""
        self._batch_delay = batch_delay
        self._requests: list[tuple[list[DocumentResult], asyncio.Future[pl.DataFrame | None]]] = []
        self._task: asyncio.Task[None] | None = None

    async def convert_results(self, results: list[DocumentResult], columns: Sequence[str]) -> pl.DataFrame:
        """As `build_batch`. All callers must pass the same `columns`."""
        batch = None
        if sum(result.row_count for result in results) <= _MAX_SHARED_ROWS:
            future: asyncio.Future[pl.DataFrame | None] = asyncio.get_running_loop().create_future()
            self._requests.append((results, future))
            if not self._task or self._task.done():
                self._task = asyncio.create_task(self._serve_requests(columns))
            batch = await future
        return await asyncio.to_thread(build_batch, results, columns) if batch is None else batch

    async def _serve_requests(self, columns: Sequence[str]) -> None:
        while self._requests:
            await asyncio.sleep(self._batch_delay)
            requests, self._requests = self._requests, []
            initial_counts = [_count_entries(results) for results, _ in requests]
            try:
                all_results = [result for results, _ in requests for result in results]
                batch = await asyncio.to_thread(build_batch, all_results, columns)
            except Exception, pl.exceptions.PanicException:
                batch = None  # Each caller converts separately, so that only the one with the bad document fails.
            offset = 0
            for (results, future), initial_count in zip(requests, initial_counts, strict=True):
                row_count = _count_entries(results) - initial_count
                if not future.done():
                    future.set_result(None if batch is None else batch.slice(offset, row_count))
                offset += row_count


def _count_entries(results: list[DocumentResult]) -> int:
    return sum(result.info.entries for result in results)
