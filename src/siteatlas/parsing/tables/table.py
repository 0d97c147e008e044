"""A table's cells, and detection of its header and its key column."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import polars as pl

from siteatlas.core.errors import Code, Option, ProblemLog, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.parsing.locs import is_schemeless_url
from siteatlas.parsing.text import PADDING

SAMPLE_ROW_COUNT = 200
MAX_SPARSE_CELLS = 10_000_000
_URL_START = re.compile(r"\s*(?:https?://|www\.|/(?:\S|$))", re.I)
_SEPARATE_CELL = re.compile(r"\s*$|https?://|/|\d{4}-\d\d-\d\d|.*\s|[1-5]\d\d$")
type Row = Sequence[str | None]


def normalize_column_name(name: str | None) -> str:
    return re.sub(r"[\W_]", "", (name or "").casefold())


def is_url_cell(cell: str) -> bool:
    return bool(_URL_START.match(cell)) or ("/" in cell and is_schemeless_url(cell.lstrip()[:300]))


@dataclass(frozen=True)
class KeyColumn:
    """The column that a caller needs. The header row and the separator are detected by it."""

    name_pattern: re.Pattern[str]
    """Matches the whole of its normalized name."""
    is_value: Callable[[str], object]
    is_split_value: Callable[[str, str], object]
    """Whether two adjacent cells are one value that contains the separator."""
    plural_noun: str

    def with_name(self, name: str | None) -> Self:
        """Return a copy that also accepts `name`."""
        if not (name := normalize_column_name(name)):
            return self
        return replace(self, name_pattern=re.compile(f"{self.name_pattern.pattern}|{name}"))

    def is_named_in(self, row: Row) -> bool:
        return any(self.name_pattern.fullmatch(normalize_column_name(cell)) for cell in row)

    def has_value_in(self, row: Row) -> bool:
        return any(cell and self.is_value(cell) for cell in row)


URL_COLUMN = KeyColumn(
    re.compile(
        r"loc|urls?|address|(?:top)?pages?|(?:full)?(?:page)?url|link|(?:page)?location|permalink|adresse|seite|pagina"
        r"|uri|metadataurl|(?:(?:page)?path|landingpage)(?:querystring)?(?:andscreenclass)?"
    ),
    is_url_cell,
    lambda _, second: not _SEPARATE_CELL.match(second),
    "URLs",
)


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame
    """The data rows. Columns are addressed by index, and are strings unless the format has types."""
    names: list[str]
    """Empty if the table has no header."""
    line_numbers: pl.Series
    """The line or row of the file for each row of `cells`."""
    sheet: str | None = None

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, first_line: int = 1, names: list[str] | None = None) -> Self:
        line_numbers = pl.int_range(first_line, first_line + frame.height, dtype=pl.UInt32, eager=True)
        return cls(frame, frame.columns if names is None else names, line_numbers.alias("line"))

    def find_column(self, *aliases: str) -> int | None:
        """Return the index of the column whose normalized name is the earliest of `aliases`."""
        names = list(map(normalize_column_name, self.names[: self.cells.width]))
        return next((names.index(alias) for alias in aliases if alias in names), None)

    def get_text(self, index: int) -> pl.Series:
        """Return a column as stripped strings, with null for a blank cell. A nested column is returned unchanged."""
        column = self.cells.to_series(index)
        if column.dtype.is_nested():
            return column
        if isinstance(column.dtype, pl.Datetime):
            return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))
        try:
            return column.cast(pl.String).str.strip_chars(PADDING).replace("", None)
        except pl.exceptions.PolarsError:
            raise SitemapError(
                Code.INVALID_INPUT, f"column {column.name!r} has type {column.dtype}, not text"
            ) from None

    def select_key_column(self, key: KeyColumn, column: str | None) -> int:
        """Return the index of `column`, a name or a 1-based number, or else of the one column that matches `key`."""
        width = self.cells.width
        labels = [*self.names[:width], *(str(index + 1) for index in range(len(self.names), width))]
        names = list(map(normalize_column_name, labels))
        if column:
            if (name := normalize_column_name(column)) in names:
                return labels.index(column) if column in labels else names.index(name)
            if column.isdecimal() and 0 < int(column) <= width:
                return int(column) - 1
            reason = f"no column {column!r}; there are {_format_labels(labels)}"
            raise SitemapError(Code.INVALID_INPUT, reason, kind=ProblemKind.NO_URLS)
        sample = self.cells.head(SAMPLE_ROW_COUNT)
        by_values = [index for index, cells in enumerate(sample) if _has_mostly_values(cells, key)]
        by_name = [index for index in by_values or range(width) if key.name_pattern.fullmatch(names[index])]
        # A path column beside a URL column describes the same page.
        preferred = [index for index in by_name if "path" not in names[index] and "landing" not in names[index]]
        choices = [index for index in by_name if names[index] == "loc"] or preferred or by_name or by_values
        if len(choices) > 1:
            listed = _format_labels([labels[index] for index in choices])
            raise SitemapError(
                Code.INVALID_INPUT,
                t"several columns hold {key.plural_noun} ({listed}); choose one with {Option('column')}",
            )
        if not choices:
            reason = f"no column of this table holds {key.plural_noun}"
            raise SitemapError(Code.NOT_A_SITEMAP, reason, kind=ProblemKind.NO_URLS)
        return choices[0]


class TableHeader(NamedTuple):
    names: list[str]
    """Empty if the table has no header."""
    first_row: int
    """The index of the first data row."""
    width: int


def find_header(rows: Sequence[Row], key: KeyColumn) -> TableHeader | None:
    """Find the header below any titles and export details. Return None if no row has a name or a value of `key`."""
    has_value = list(map(key.has_value_in, rows))
    for index, row in enumerate(rows[:30]):
        if not has_value[index] and key.is_named_in(row) and sum(has_value[:index]) <= 3:
            first_value = next((below for below in range(index + 1, len(rows)) if has_value[below]), None)
            # A title such as "Pages" is followed by the real header, which has more text cells.
            if not any(_count_labels(other) > _count_filled(row) for other in rows[index + 1 : first_value]):
                return TableHeader(_strip_cells(row), index + 1, len(row))
    widths = Counter(len(row) for row, found in zip(rows, has_value, strict=True) if found)
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    first = next(index for index, row in enumerate(rows) if has_value[index] and len(row) == width)
    preceding_row = max(reversed(rows[:first]), key=_count_filled, default=())
    is_wide_enough = (
        _count_filled(preceding_row) >= min(2, _count_filled(rows[first])) and len(preceding_row) >= width - 1
    )
    if is_wide_enough and not key.has_value_in(preceding_row):
        return TableHeader(_strip_cells(preceding_row), first, len(preceding_row))
    return TableHeader([], has_value.index(True), width)


def check_cell_count(cell_count: int, proportional_count: int) -> None:
    """Refuse a table of `cell_count` cells, empty ones included, that is out of proportion to its file."""
    if cell_count > max(MAX_SPARSE_CELLS, proportional_count):
        reason = f"the table spans {cell_count:,} cells, too many for its file size; remove empty rows and columns"
        raise SitemapError(Code.LIMIT_EXCEEDED, reason, kind=ProblemKind.TOO_LARGE)


def log_incomplete_source(log: ProblemLog) -> None:
    log.add_problem(Code.INVALID_INPUT, "", "it was saved from an incomplete scan", lost=True)


def _strip_cells(row: Row) -> list[str]:
    return [(cell or "").strip() for cell in row]


def _count_filled(row: Row) -> int:
    return sum(map(bool, _strip_cells(row)))


def _count_labels(row: Row) -> int:
    return sum(any(map(str.isalpha, cell)) for cell in _strip_cells(row))


def _has_mostly_values(cells: pl.Series, key: KeyColumn) -> bool:
    if cells.dtype not in (pl.String, pl.Categorical):
        return False
    filled = [cell for cell in cells if cell and cell.strip()]
    return bool(filled) and 2 * sum(bool(key.is_value(cell)) for cell in filled) >= len(filled)


def _format_labels(labels: Sequence[str]) -> str:
    return ", ".join(repr(label) for label in labels[:20] if label)
