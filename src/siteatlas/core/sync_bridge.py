"""Run the async core from synchronous code.

The event loop runs on the calling thread, so the caller's generators and callbacks run there too. If that thread
already runs a loop, as in a notebook or in one of our own callbacks, a helper thread runs the new one.
"""

import asyncio
import concurrent.futures
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

_CLOSE_TIMEOUT = 5


def make_sync[**P, R](function: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, R]:
    """Return the synchronous form of `function`, to be exported from `siteatlas` under the same name."""

    @wraps(function)
    def call_function(*arguments: P.args, **keywords: P.kwargs) -> R:
        return run_sync(function(*arguments, **keywords))

    call_function.__module__ = "siteatlas"  # pickle looks a function up by its module and name.
    return call_function


def run_sync[R](awaitable: Awaitable[R]) -> R:
    """Return the result of `awaitable`. KeyboardInterrupt cancels it, and waits for its cleanup."""
    with _open_runner() as runner:
        return _run_awaitable(runner, awaitable)


def iterate_sync[T](items: AsyncGenerator[T]) -> Generator[T]:
    """Iterate over `items`. Closing or abandoning the iterator closes `items`.

    While the caller processes an item, a background thread runs the loop. Otherwise the downloads that are in
    progress would stall, and a slow caller would make them time out.
    """
    runner = _create_runner()
    loop, is_abandoned = runner.get_loop(), threading.Event()

    def run_background_loop() -> None:
        loop.run_forever()
        if is_abandoned.is_set():
            close_items()

    def close_items() -> None:
        with runner:
            runner.run(items.aclose())

    try:
        while True:
            item = _run_awaitable(runner, anext(items))
            background = threading.Thread(target=run_background_loop, name="siteatlas-loop", daemon=True)
            background.start()
            try:
                yield item
            except GeneratorExit:
                is_abandoned.set()
                raise
            finally:
                loop.call_soon_threadsafe(loop.stop)
                # The garbage collector can close this generator on the background thread itself, or at exit.
                if background is not threading.current_thread() and not sys.is_finalizing():
                    background.join(_CLOSE_TIMEOUT if is_abandoned.is_set() else None)
    except StopAsyncIteration:
        return
    finally:
        if not is_abandoned.is_set():
            _call_outside_loop(close_items)


def _create_runner() -> asyncio.Runner:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # A factory does not replace the current loop.
    runner.get_loop()  # Copies the caller's context variables.
    return runner


@contextmanager
def _open_runner() -> Iterator[asyncio.Runner]:
    runner = _create_runner()
    try:
        yield runner
    finally:
        _call_outside_loop(runner.close)


def _run_awaitable[R](runner: asyncio.Runner, awaitable: Awaitable[R]) -> R:
    loop = runner.get_loop()

    def cancel_tasks() -> None:
        for task in asyncio.all_tasks(loop):
            task.cancel()

    async def await_result() -> R:
        return await awaitable

    return _call_outside_loop(lambda: runner.run(await_result()), lambda: loop.call_soon_threadsafe(cancel_tasks))


def _call_outside_loop[R](function: Callable[[], R], on_interrupt: Callable[[], object] = lambda: None) -> R:
    """Call `function` on this thread or, if this thread runs an event loop, on a helper thread."""
    if not _is_loop_running():
        return function()
    with concurrent.futures.ThreadPoolExecutor(1, "siteatlas-loop") as executor:
        future = executor.submit(function)
        try:
            while not concurrent.futures.wait([future], 0.2).done:
                pass  # On Windows, Ctrl-C does not interrupt a wait that has no timeout.
        except BaseException:
            on_interrupt()
            raise
        return future.result()


def _is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
