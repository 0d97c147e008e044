"""The result of `sync`."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from siteatlas.core.results import Result
from siteatlas.core.text import format_count


class SyncEventKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class SyncEvent:
    event: SyncEventKind
    url: str
    title: str | None
    path: str
    """Relative to the output directory, with forward slashes."""
    content_hash: str
    """Of the title and the main content. For a removed page, the last one that it had."""

    def to_dict(self) -> dict[str, Any]:
        fields = {"event": self.event.value, "url": self.url, "title": self.title, "path": self.path}
        return fields | {"contentHash": self.content_hash}


@dataclass(frozen=True, eq=False, repr=False)
class Sync(Result):
    output: Path
    events: tuple[SyncEvent, ...]
    """Those of this pass, after any that an interrupted pass did not deliver."""
    page_count: int
    """The number of pages that `output` now holds."""

    @property
    def summary(self) -> str:
        counts = Counter(event.event for event in self.events)
        changes = ", ".join(f"{counts[kind]:,} {kind}" for kind in SyncEventKind)
        return f"{format_count(self.page_count, 'page')}: {changes}"

    def __repr__(self) -> str:
        return f"<Sync {self.output}: {self.summary}, {'complete' if self.complete else 'INCOMPLETE'}>"
