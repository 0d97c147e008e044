"""The result of `write`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

lazy import polars as pl

from siteatlas.core.results import Result
from siteatlas.core.text import format_count
lazy from siteatlas.core.notebook import render_result_html

type Frame = pl.DataFrame

ROOT_FILE_NAME = "sitemap.xml"
NOTHING_REPLACED = "Nothing was replaced"


class WriteProblemKind(StrEnum):
    INCOMPLETE = "incomplete"
    """A source could be read only in part."""
    EXTENSION_INVALID = "extension-invalid"
    EXTENSION_UNSUPPORTED = "extension-unsupported"
    SITEMAP_EMPTY = "sitemap-empty"
    URL_DUPLICATE = "url-duplicate"


class WrittenFile(NamedTuple):
    name: str
    entries: int
    """The number of URLs or, for the index, of sitemaps."""
    lastmod: str | None
    """The latest `lastmod` of its entries."""
    changed: bool = True
    """False if the existing file had the same bytes, and was not replaced."""


@dataclass(frozen=True, eq=False, repr=False)
class Written(Result):
    """`problems` has the defects of the sources, and the values that were truncated or omitted."""

    folder: Path
    url: str
    """The URL of the root file."""
    files: tuple[WrittenFile, ...]
    """The root file, then the parts that it lists."""
    removed: tuple[str, ...]
    """The stale parts that were deleted."""
    urls: int
    duplicates: int
    skipped: Frame
    """The invalid rows that `skip_invalid` omitted: `sitemap` (their document), `line`, `loc` and `reason`."""

    @property
    def robots_line(self) -> str:
        return f"Sitemap: {self.url}"

    @property
    def summary(self) -> str:
        changed_count = sum(file.changed for file in self.files)
        parts = (
            f"{format_count(self.urls, 'URL')} in {format_count(len(self.files), 'file')} in {self.folder}",
            changed_count < len(self.files) and (f"{changed_count:,} changed" if changed_count else "nothing changed"),
            self.duplicates and f"{format_count(self.duplicates, 'duplicate')} dropped",
            self.skipped.height and f"{format_count(self.skipped.height, 'invalid row')} skipped",
            self.removed and f"{format_count(len(self.removed), 'stale part')} removed",
        )
        return "; ".join(str(part) for part in parts if part)

    def __repr__(self) -> str:
        return f"<Written {self.summary}>"

    def _repr_html_(self) -> str:
        files = pl.DataFrame(self.files, WrittenFile._fields, orient="row", infer_schema_length=None)
        return render_result_html(self.summary, self.problems, files)
