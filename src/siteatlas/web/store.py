"""The results and uploads that the server keeps, within its limits on memory, age and concurrency."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from siteatlas.core.errors import Code
from siteatlas.core.options import MIB
from siteatlas.model.sources import Upload
from siteatlas.web.errors import ApiError
from siteatlas.web.markdown_workers import MarkdownWorkers
from siteatlas.web.settings import ServerSettings

_ITEM_OVERHEAD_BYTES = 64 * 1024  # This bounds the number of small items.


class StoredItem:
    is_running = False

    def __init__(self) -> None:
        self.id = secrets.token_urlsafe(12)
        self.last_used = time.monotonic()
        self.size = 0

    def cancel_if_abandoned(self) -> None:
        """Called several times a second."""

    def cancel_work(self) -> None:
        """Called when the item is removed."""


class StoredUpload(StoredItem):
    upload = Upload(b"")


@dataclass
class ConcurrencyLimit:
    """A caller over the limit gets status 429 immediately, and is not queued."""

    limit: int
    name: str
    active_count: int = 0
    total_count: int = 0

    def acquire_slot(self) -> None:
        if self.active_count >= self.limit:
            reason = f"the server is at its limit of {self.limit} concurrent {self.name}; try again in a moment"
            raise ApiError(429, "TOO_MANY_REQUESTS", reason)
        self.active_count, self.total_count = self.active_count + 1, self.total_count + 1

    def release_slot(self) -> None:
        self.active_count -= 1

    @contextmanager
    def hold_slot(self) -> Iterator[None]:
        self.acquire_slot()
        try:
            yield
        finally:
            self.release_slot()


class ItemStore:
    """Not thread-safe: use it only on the event loop."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.scans = ConcurrencyLimit(settings.max_scans, "scans")
        self.exports = ConcurrencyLimit(settings.max_scans, "exports")
        self.lookups = ConcurrencyLimit(settings.max_lookups, "lookups")
        self.items: dict[str, StoredItem] = {}
        self.memory_queue, self.parse_queue = asyncio.Lock(), asyncio.Lock()
        """Lookups wait in these for memory, and for their turn to parse a large document."""
        self.last_reservation_time = 0.0
        """When a lookup last got its memory, which shows that `memory_queue` is advancing."""
        self.markdown_workers = MarkdownWorkers(settings.markdown_timeout)

    def add_item[T: StoredItem](self, item: T) -> T:
        self.resize_item(item, item.size)
        self.items[item.id] = item
        return item

    def get_item[T: StoredItem](self, item_id: str, item_type: type[T]) -> T:
        item = self.items.get(item_id)
        if not isinstance(item, item_type):
            hint = "upload; upload the file again" if item_type is StoredUpload else "result; run it again"
            raise ApiError(404, "EXPIRED", f"the server no longer has that {hint}")
        item.last_used = time.monotonic()
        return item

    def remove_item(self, item: StoredItem) -> None:
        item.cancel_work()
        self.items.pop(item.id, None)

    def resize_item(self, item: StoredItem, size: int) -> None:
        """Account `size` bytes to `item`, evicting the least recently used items if necessary, or raise."""
        limit = self.settings.max_memory_bytes
        limit_text = f"{limit / MIB:,.0f} MiB that the operator's --max-memory-mib allows"
        if size + _ITEM_OVERHEAD_BYTES > limit:
            raise ApiError(413, Code.LIMIT_EXCEEDED, f"this needs more than the {limit_text}")
        others = [other for other in self.items.values() if other is not item]
        excess = size + sum(other.size for other in others) + _ITEM_OVERHEAD_BYTES * (len(others) + 1) - limit
        for other in sorted(others, key=lambda other: other.last_used) if excess > 0 else ():
            is_evictable = not other.is_running and time.monotonic() - other.last_used >= self.settings.min_eviction_age
            if excess > 0 and is_evictable:
                excess -= other.size + _ITEM_OVERHEAD_BYTES
                self.remove_item(other)
        if excess > 0:
            raise ApiError(429, "TOO_MANY_REQUESTS", f"results in use fill the {limit_text}; try again in a minute")
        item.size = size

    def remove_expired_items(self) -> None:
        for item in list(self.items.values()):
            item.cancel_if_abandoned()
            if not item.is_running and time.monotonic() - item.last_used > self.settings.max_age:
                self.remove_item(item)

    def get_idle_state(self) -> tuple[int, ...] | None:
        """Return None while work is running; otherwise a value that changes after any work or removal."""
        limits = (self.scans, self.exports, self.lookups)
        if any(limit.active_count for limit in limits):
            return None
        return *(limit.total_count for limit in limits), *map(hash, self.items)
