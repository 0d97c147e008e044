"""Bounded concurrency: tasks for I/O, and threads for CPU work."""

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

WORKER_COUNT = min(8, os.process_cpu_count() or 1)
_private_executor: ContextVar[ThreadPoolExecutor] = ContextVar("private_executor")


async def map_concurrently[T, R](
    function: Callable[[T], Awaitable[R]], items: Iterable[T], concurrency: int
) -> list[R]:
    """Await `function` for each item, at most `concurrency` at a time, and return the results in input order.

    `items` is consumed lazily. The first exception cancels the other calls and is raised unwrapped.
    """
    results: dict[int, R] = {}
    pending = enumerate(items)

    async def run_worker(index: int, item: T) -> None:
        results[index] = await function(item)
        for index, item in pending:
            results[index] = await function(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _, first in zip(range(concurrency), pending, strict=False):
                group.create_task(run_worker(*first))
    except BaseExceptionGroup as errors:
        error = errors.exceptions[0]
    else:
        return [results[index] for index in range(len(results))]
    raise error


async def run_in_worker[*A, R](function: Callable[[*A], R], *arguments: *A) -> R:
    """Run CPU work off the event loop. One thread per core bounds the decompressed bytes that are in memory."""
    context, executor = copy_context(), _private_executor.get(None) or _get_shared_executor()
    return await asyncio.get_running_loop().run_in_executor(executor, lambda: context.run(function, *arguments))


@contextmanager
def use_private_workers() -> Iterator[None]:
    """Give `run_in_worker` its own threads in the current context, so that one job of a server cannot block others."""
    executor = ThreadPoolExecutor(WORKER_COUNT, "siteatlas-worker")
    try:
        with _private_executor.set(executor):
            yield
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@cache
def _get_shared_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(WORKER_COUNT, "siteatlas-worker")
