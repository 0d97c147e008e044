"""Bound the bytes that a process has downloaded and not yet parsed. Small documents never wait."""

import asyncio

from siteatlas.core.options import MIB, Options
from siteatlas.net.client import HttpResponse
from siteatlas.parsing.compression import check_document_size

MAX_SMALL_DOCUMENT_BYTES, MAX_BUFFERED_BYTES = MIB // 2, 128 * MIB
_DEFAULT_RESERVATION_BYTES = 8 * MIB
_RESERVATION_TIMEOUT = 2.0


class MemoryBudget:
    def __init__(self) -> None:
        self.used_bytes = 0
        self._waiters = asyncio.Lock()

    @property
    def is_exhausted(self) -> bool:
        return self.used_bytes > MAX_BUFFERED_BYTES or self._waiters.locked()

    async def wait_for_capacity(self) -> None:
        async with self._waiters:
            while self.used_bytes > MAX_BUFFERED_BYTES:
                await asyncio.sleep(0.02)


class DownloadReservation:
    """The share of one document. A large one that does not fit is aborted, since an idle connection would time out."""

    def __init__(self, budget: MemoryBudget, options: Options) -> None:
        self._budget, self._options = budget, options
        self._received = self._reserved = self._content_length = 0
        self._expiry: asyncio.TimerHandle | None = None
        self.is_deferred = False

    def should_abort(self, response: HttpResponse) -> bool:
        """Called after the headers, and after each chunk."""
        if response.chunks:
            self._update_usage(self._received + len(response.chunks[-1]), self._reserved)
        else:
            length = response.headers.get("Content-Length", "")
            self._content_length = int(length) if length.isdecimal() and not response.location else 0
            check_document_size(self._content_length, b"", self._options)
            self._update_usage(0, self._reserved)
        if not self._expiry and response.ok and max(self._content_length, self._received) > MAX_SMALL_DOCUMENT_BYTES:
            self.is_deferred = self._budget.is_exhausted
            if not self.is_deferred:
                self._reserve_bytes()
        return self.is_deferred

    async def wait_for_capacity(self) -> None:
        self._update_usage(0, 0)
        await self._budget.wait_for_capacity()
        self.is_deferred = False
        self._reserve_bytes()

    def release(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._update_usage(0, 0)

    def _reserve_bytes(self) -> None:
        """The reservation expires, so that a slow server with a large Content-Length does not block other sites."""
        self._update_usage(self._received, self._content_length or _DEFAULT_RESERVATION_BYTES)
        loop = asyncio.get_running_loop()
        self._expiry = loop.call_later(_RESERVATION_TIMEOUT, lambda: self._update_usage(self._received, 0))

    def _update_usage(self, received: int, reserved: int) -> None:
        self._budget.used_bytes += max(received, reserved) - max(self._received, self._reserved)
        self._received, self._reserved = received, reserved
