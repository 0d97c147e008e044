"""The result of parsing one document."""

from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple, Self

lazy import polars as pl

from siteatlas.core.errors import Problem
from siteatlas.model.scan import LISTING_KINDS, DocumentKind


class NormalizedChunk(NamedTuple):
    """A run of `<url>` elements in the normal form that `parsing.xml.grammar` describes."""

    data: bytes
    is_rewritten: bool = False
    """If so, lines are in optional `<line>` elements. Otherwise, they are counted from `first_line`."""
    first_line: int = 1


@dataclass(slots=True)
class PendingRows:
    """The entries of a small document, not yet extracted. A Polars call costs as much for ten entries as for 1,000."""

    chunks: list[NormalizedChunk] = field(default_factory=list)
    count: int = 0


type EntryRows = PendingRows | pl.DataFrame


@dataclass(slots=True)
class ParseResult:
    kind: DocumentKind
    rows: EntryRows = field(default_factory=PendingRows)
    """The argument of `build_frame` and `get_line_numbers`."""
    problems: list[Problem] = field(default_factory=list)
    children: list[tuple[str, int | None]] = field(default_factory=list)
    """The URL of each sitemap that the document lists, as written, with its line."""
    encoding: str = "utf-8"
    has_news: bool = False
    next_line: int = 1
    """For a URL list, the number of the line that follows it."""

    @classmethod
    def from_links(cls, kind: DocumentKind, links: list[tuple[str, int | None]], problems: list[Problem]) -> Self:
        """Return a result whose entries and children are both `links`."""
        markup = "".join(f"<url><loc>{escape(loc)}</loc><line>{line or ''}</line></url>" for loc, line in links)
        return cls(
            kind, PendingRows([NormalizedChunk(markup.encode(), is_rewritten=True)], len(links)), problems, links
        )

    @property
    def lists_pages(self) -> bool:
        return self.kind not in LISTING_KINDS

    @property
    def entry_count(self) -> int:
        return self.rows.count if isinstance(self.rows, PendingRows) else self.rows.height

    @property
    def memory_size(self) -> int:
        if isinstance(self.rows, PendingRows):
            return sum(len(chunk.data) for chunk in self.rows.chunks)
        return int(self.rows.estimated_size())
