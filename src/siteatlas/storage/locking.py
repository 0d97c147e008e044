"""Exclusive access to a directory of stored data."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import AsyncFileLock, Timeout

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage

LOCK_TIMEOUT = 900


@asynccontextmanager
async def lock_directory(
    directory: Path, label: str, on_progress: ProgressCallback | None = None
) -> AsyncIterator[None]:
    """Create `directory`, and wait for any other writer. The system releases the lock when its holder exits."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = AsyncFileLock(directory / "lock", run_in_executor=False)
    try:
        try:
            await lock.acquire(blocking=False)
        except Timeout:
            if on_progress:
                on_progress(ProgressEvent(Stage.WAITING, detail=f"{label}: waiting for another pass to end"))
            await lock.acquire(LOCK_TIMEOUT)
    except Timeout:
        reason = f"another pass has held the lock for over {LOCK_TIMEOUT // 60} minutes; retry when it has ended"
        raise SitemapError(Code.TIMEOUT, reason, label) from None
    try:
        yield
    finally:
        await lock.release()


async def run_uncancellable[*A, R](function: Callable[[*A], R], *arguments: *A) -> R:
    """Run `function` in a thread. A cancellation waits for it, so that a lock is held until its writes have ended."""
    task = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
