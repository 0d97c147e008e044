"""The results of reading: entries, documents and scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

lazy import polars as pl

from siteatlas.core.errors import Problem
from siteatlas.core.results import ProblemReport
from siteatlas.core.text import format_count
from siteatlas.model.extensions import EXTENSIONS, Alternate, Image, News, Video, get_field_specs
lazy from siteatlas.core.notebook import render_result_html
lazy from siteatlas.model.crawl import Crawl

type EntryTable = pl.DataFrame
type OptionalCrawl = Crawl | None


class DocumentKind(StrEnum):
    URLSET = "urlset"
    INDEX = "index"
    TEXT = "text"
    RSS = "rss"
    ATOM = "atom"
    ROBOTS = "robots"
    TABLE = "table"
    PAGE = "page"  # A web page that an index lists. Its only entry is itself.


class DocumentStatus(StrEnum):
    READ = "read"
    PARTIAL = "partial"
    FAILED = "failed"
    REPEATED = "repeated"
    CYCLE = "cycle"
    SKIPPED = "skipped"
    PENDING = "pending"  # Only in the view of a scan that is still running.


class FoundBy(StrEnum):
    GIVEN = "given"
    INDEX = "index"
    ROBOTS = "robots.txt"
    DEFAULT_LOCATION = "default location"
    SUB_PATH = "sub-path"
    PARENT_DIRECTORY = "parent folder"
    GUESS = "guess"
    LINK = "link"
    FEED = "feed"
    DISCOVERY = "discovery"  # The robots.txt or start page that discovery reads.


FEED_KINDS = (DocumentKind.RSS, DocumentKind.ATOM)
LISTING_KINDS = (DocumentKind.INDEX, DocumentKind.ROBOTS)
"""The kinds whose entries are sitemaps, not pages."""


class Entry(NamedTuple):
    """One row of the entry table. Text is as written."""

    loc: str
    lastmod: str | None = None
    changefreq: str | None = None
    priority: str | None = None
    modified: datetime | None = None
    sitemap: str | None = None
    alternates: tuple[Alternate, ...] = ()
    images: tuple[Image, ...] = ()
    videos: tuple[Video, ...] = ()
    news: tuple[News, ...] = ()


@dataclass(slots=True)
class DocumentInfo:
    """One node of the sitemap tree. A sitemap that is listed twice has two, and the second is `repeated`."""

    url: str
    """The document's name: its URL with secrets redacted, or its path. Entries and problems refer to it."""
    parent: str | None = None
    depth: int = 0
    found_by: FoundBy = FoundBy.GIVEN
    status: DocumentStatus = DocumentStatus.READ
    kind: DocumentKind | None = None
    entries: int = 0
    """The number of pages that it lists, before filters."""
    children: int = 0
    address: str | None = None
    """Its URL after redirects. None for a local file, unless `base_url` or its index gives one."""
    redirects: int = 0
    http_status: int | None = None
    content_type: str | None = None
    content_encoding: str | None = None
    gzip_layers: int = 0
    size: int = 0
    """Its decompressed length in bytes."""
    encoding: str | None = None
    has_news: bool = False
    """Whether it uses the news extension, whose entries expire after two days."""

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild an instance from the JSON form of `dataclasses.asdict`."""
        info = cls(**record)
        info.found_by, info.status = FoundBy(info.found_by), DocumentStatus(info.status)
        info.kind = DocumentKind(info.kind) if info.kind else None
        return info


class _EntryContainer(ProblemReport):
    entries: EntryTable

    def __len__(self) -> int:
        return self.entries.height

    def __iter__(self) -> Iterator[Entry]:
        return iter_entries(self.entries)

    def _render_html(self, title: str) -> str:
        columns = [name for name in ("loc", "lastmod", "changefreq", "priority", "sitemap") if name in self.entries]
        return render_result_html(title, self.problems, self.entries.select(columns))


@dataclass(eq=False, repr=False)
class Document(_EntryContainer):
    """One parsed document. The entries of an index or a robots.txt are the sitemaps that it lists."""

    kind: DocumentKind
    entries: EntryTable
    problems: tuple[Problem, ...] = ()

    def __repr__(self) -> str:
        return f"<Document {self.kind}: {len(self):,} entries, {len(self.problems):,} problems>"

    def _repr_html_(self) -> str:
        return self._render_html(f"{self.kind}: {len(self):,} entries")


@dataclass(eq=False, repr=False)
class Scan(_EntryContainer):
    """Everything read from a source."""

    entries: EntryTable
    documents: tuple[DocumentInfo, ...] = ()
    problems: tuple[Problem, ...] = ()
    source: str = ""
    origin: str | None = None
    """The origin that the source was fetched from. None for a local source."""
    truncated: bool = False
    """Whether `limit` ended the scan early. That was requested, so the scan is still complete."""
    notes: tuple[str, ...] = ()
    """Information that is not a defect, such as the number of URLs that a filter excluded."""
    directory: Path | None = None
    """The build directory that was the only source. It is not saved in a snapshot."""
    crawl: OptionalCrawl = None
    """The crawl that was the only source. It is not saved in a snapshot."""

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        return f"<Scan {self.source}: {len(self):,} URLs, {len(self.documents):,} documents, {state}>"

    def _repr_html_(self) -> str:
        counts = f"{format_count(len(self), 'URL')} in {format_count(len(self.documents), 'document')}"
        return self._render_html(f"{self.source}: {counts}")


def iter_entries(table: pl.DataFrame) -> Iterator[Entry]:
    """Yield the rows of an entry table. Missing columns take their defaults."""
    item_types = {spec.name: spec.item for spec in EXTENSIONS}

    def get_values(block: pl.DataFrame, name: str) -> Iterable[Any]:
        item_type = item_types.get(name)
        if name not in block.columns:
            return repeat(() if item_type else None, block.height)
        return _convert_column(block[name], item_type)

    for block in table.iter_slices(20_000):
        yield from map(Entry._make, zip(*(get_values(block, name) for name in Entry._fields), strict=True))


def _convert_column(column: pl.Series, item_type: type | None) -> Iterable[Any]:
    """Return scalars or, for a list column, tuples of `item_type`. Records are built column by column."""
    if not item_type:
        return column.to_list()
    lengths = column.list.len().fill_null(0)
    if not lengths.sum():
        return repeat((), len(column))
    items = column.filter(lengths > 0).explode()
    if item_type is str:
        records: Iterator[Any] = iter(items.to_list())
    else:
        specs = get_field_specs(item_type)
        records = map(
            item_type, *(_convert_column(items.struct.field(spec.name), spec.item) for spec in specs), strict=True
        )
    return (tuple(islice(records, length)) for length in lengths.to_list())
