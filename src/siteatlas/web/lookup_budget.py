"""Keep concurrent lookups within the server's memory limit, and from occupying its worker threads."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import override

from siteatlas.core.errors import Code
from siteatlas.core.options import MIB, Options
from siteatlas.crawling.responses import PageResponse
from siteatlas.model.sources import Target
from siteatlas.net.client import HttpClient, HttpRequest, HttpResponse, Transport
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import Loader, LoadResult
from siteatlas.web.errors import ApiError
from siteatlas.web.store import ItemStore, StoredItem

_POLL_INTERVAL = 0.02
_STALL_TIMEOUT = 2.0
_SITEMAP_RESERVATION_BYTES = 64 * MIB
_MIN_GROWTH_BYTES = 256 * 1024
_MAX_SMALL_DOCUMENT_BYTES = 32 * 1024
_MAX_MARKDOWN_TAGS = 200_000
_MARKDOWN_BYTES_PER_TAG = 1000


async def run_lookup[T](
    store: ItemStore, options: Options, lookup: Callable[[Loader, LookupBudget], Awaitable[T]], *, reads_sitemaps: bool
) -> T:
    """Return the result of `lookup`, which is called again if it runs out of memory."""
    budget = LookupBudget(store, client := HttpClient(options))

    async def run_attempt() -> T:
        async with Loader(
            options, columns=["loc"], client=client, transport=budget, cache=budget, observer=budget
        ) as loader:
            return await lookup(loader, budget)

    with store.lookups.hold_slot():
        try:
            async with client:
                return await budget.run_attempts(run_attempt, reads_sitemaps=reads_sitemaps)
        finally:
            store.remove_item(budget)


class LookupBudget(StoredItem, ScanObserver):
    """Accounts the bytes that one call downloads and decompresses to the store, until it is removed from there.

    A call that reads sitemaps first waits for a reservation, which it loses if it stalls. One that outgrows the free
    memory is aborted, and restarts with a larger reservation: waiting with open connections would let them time out.
    """

    is_running = True

    def __init__(self, store: ItemStore, transport: Transport) -> None:
        super().__init__()
        self._store, self._transport = store, transport
        self._used_bytes = 0
        self._attempt = asyncio.timeout(None)
        self._is_accounting = False
        self._parse_turn, self._held_locks = asyncio.Lock(), ExitStack()
        self._parsed_target: Target | None = None

    async def run_attempts[T](self, start_lookup: Callable[[], Awaitable[T]], *, reads_sitemaps: bool) -> T:
        """Return the result of `start_lookup`, which must use this object as its transport, cache and observer."""
        self._store.add_item(self)
        settings = self._store.settings
        reservation = min(_SITEMAP_RESERVATION_BYTES, settings.max_memory_bytes // 4) if reads_sitemaps else 0
        while True:
            if reservation:
                await self._reserve_memory(reservation)
            try:
                async with asyncio.timeout(None) as self._attempt:
                    self._used_bytes, self._is_accounting, self.last_used = 0, True, time.monotonic()
                    return await start_lookup()
            except TimeoutError:
                if not self._attempt.expired():
                    raise
            finally:
                self._is_accounting = False
                self._held_locks.close()
            self.size = 0
            reservation = max(
                self._used_bytes + _MIN_GROWTH_BYTES, min(4 * self._used_bytes, settings.max_memory_bytes // 2)
            )

    @override
    def cancel_if_abandoned(self) -> None:
        """Release the unused part of a stalled call's reservation."""
        if self._is_accounting and not self._parse_turn.locked() and time.monotonic() - self.last_used > _STALL_TIMEOUT:
            self.size = min(self.size, self._used_bytes)

    def add_bytes(self, byte_count: int) -> None:
        self._used_bytes, self.last_used = self._used_bytes + byte_count, time.monotonic()
        if self._is_accounting and self._used_bytes > self.size:
            try:
                self._store.resize_item(self, self._used_bytes + _MIN_GROWTH_BYTES)
            except ApiError:
                self._is_accounting = False
                self._attempt.reschedule(0)

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        def should_stop_reading(response: HttpResponse) -> bool:
            self.add_bytes(len(response.chunks[-1]))
            return bool(request.should_stop_reading and request.should_stop_reading(response))

        return await self._transport.send_request(replace(request, should_stop_reading=should_stop_reading))

    async def find_result(self, target: Target, response: HttpResponse | None) -> None:
        """Caches nothing, but delays the parse of a large document until no other call is parsing one.

        A call queues one document at a time, so it usually reaches `max_links` without parsing those it prefetched.
        """
        if response and sum(map(len, response.chunks)) > _MAX_SMALL_DOCUMENT_BYTES:
            with ExitStack() as locks:
                for lock in (self._parse_turn, self._store.parse_queue):
                    await lock.acquire()
                    locks.callback(lock.release)
                self._parsed_target = target
                self._held_locks.enter_context(locks.pop_all())

    async def store_result(self, result: LoadResult) -> LoadResult:
        return result

    async def convert_page(self, page: PageResponse) -> str:
        if (tag_count := page.body.count(b"<")) > _MAX_MARKDOWN_TAGS:
            reason = f"the page has {tag_count:,} tags; include_markdown allows {_MAX_MARKDOWN_TAGS:,}"
            raise ApiError(413, Code.LIMIT_EXCEEDED, reason)
        self.add_bytes(_MARKDOWN_BYTES_PER_TAG * tag_count)
        await asyncio.sleep(0.001)  # If that does not fit, the attempt is aborted here, before it uses a worker.
        return await self._store.markdown_workers.convert_page(page)

    @override
    def on_loaded(self, result: LoadResult) -> None:
        if result.target is self._parsed_target:
            self._held_locks.close()
        self.add_bytes(result.size)  # The parsed rows take about as much as the decompressed document.

    async def _reserve_memory(self, size: int) -> None:
        """Calls wait in order, so that a large reservation is not starved by small ones."""
        store, start_time = self._store, time.monotonic()
        async with store.memory_queue:
            deadline = max(start_time, store.last_reservation_time) + store.settings.memory_wait_timeout
            while True:
                try:
                    store.resize_item(self, size)
                    break
                except ApiError as error:
                    if error.status != 429 or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(_POLL_INTERVAL)
            store.last_reservation_time = time.monotonic()
