"""The concurrency limit of one host, which adapts to 429 and 503 responses."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
lazy from datetime import UTC
lazy from email.utils import parsedate_to_datetime

_SUCCESSES_PER_INCREMENT = 100


class HostThrottle:
    def __init__(self, concurrency: int) -> None:
        self.limit = self._max_limit = concurrency
        self.active_count = 0
        self._slots = asyncio.Semaphore(concurrency)
        self._excess_slots = 0  # Slots to withdraw as they are released, after the limit was reduced.
        self._resume_time = 0.0
        self._success_count = 0

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        while True:
            await self._slots.acquire()
            try:
                while (delay := self._resume_time - time.monotonic()) > 0:
                    await asyncio.sleep(delay)
            except BaseException:
                self._slots.release()
                raise
            if not self._excess_slots:
                break
            self._excess_slots -= 1
        self.active_count += 1
        try:
            yield
        finally:
            self.active_count -= 1
            self._slots.release()

    def reduce_limit(self, limit_at_request: int, delay: float) -> None:
        """Pause for `delay` seconds. Requests that were sent under the same limit halve it only once."""
        self._resume_time = max(self._resume_time, time.monotonic() + delay)
        self._success_count = 0
        if limit_at_request == self.limit:
            self._excess_slots += self.limit // 2
            self.limit -= self.limit // 2

    def record_success(self) -> None:
        self._success_count += 1
        if self.limit < self._max_limit and self._success_count >= _SUCCESSES_PER_INCREMENT:
            self._success_count, self.limit = 0, self.limit + 1
            if self._excess_slots:
                self._excess_slots -= 1
            else:
                self._slots.release()


def parse_retry_after(header: str | None) -> float | None:
    """Return the delay in seconds, from either form that RFC 9110 allows."""
    if not header:
        return None
    try:
        if header.strip().isdecimal():
            return float(header)
        date = parsedate_to_datetime(header)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    except ValueError, OverflowError:
        return None
