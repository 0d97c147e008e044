"""Map the columns of a table to entry fields."""

import polars as pl

from siteatlas.core.errors import Code, Option, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind
from siteatlas.model.schema import LIST_DTYPES
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.result import ParseResult
from siteatlas.parsing.tables.binary import is_binary_table
from siteatlas.parsing.tables.crawler_export import find_exclusion_reasons
from siteatlas.parsing.tables.reader import read_tables
from siteatlas.parsing.tables.table import URL_COLUMN, Table
from siteatlas.parsing.tables.values import normalize_dates, normalize_priorities, parse_list_cells
from siteatlas.parsing.text import drop_invalid_urls

_FIELD_ALIASES = {
    "lastmod": (
        *("lastmod", "lastmodified", "modified", "datemodified", "modifieddate", "modifiedat", "lastmodifieddate"),
        *("updated", "lastupdated", "updatedat", "lastupdate", "date"),
    ),
    "changefreq": ("changefreq", "changefrequency", "frequency"),
    "priority": ("priority",),
    **{name: (name, name.removesuffix("s")) for name in LIST_DTYPES},
}


def read_entry_tables(source: DecompressedData, options: Options) -> ParseResult | None:
    """Return the entries of `source`, or None if it is not a table."""
    log = ProblemLog()
    tables = read_tables(source, options, log)
    if not tables and not is_binary_table(source.data):
        return None
    frames = [convert_table(table, options, log) for table in select_url_tables(tables, options.source.column)]
    return ParseResult(DocumentKind.TABLE, pl.concat(frames), log.list_problems())


def read_data_frame(frame: pl.DataFrame, options: Options, first_line: int = 1) -> ParseResult:
    """Return the entries of a data frame."""
    log = ProblemLog()
    return ParseResult(
        DocumentKind.TABLE, convert_table(Table.from_frame(frame, first_line), options, log), log.list_problems()
    )


def select_url_tables(tables: list[Table], column: str | None) -> list[Table]:
    """Return the sheets that have URLs. Sheets with the same header are one table, and others are ambiguous."""
    candidates = {}
    last_error = SitemapError(Code.NOT_A_SITEMAP, "no sheet of this workbook or archive has a column of URLs")
    for position, table in enumerate(tables):
        try:
            candidates[position] = table.cells.to_series(table.select_key_column(URL_COLUMN, column)).count()
        except SitemapError as error:
            if error.kind != ProblemKind.NO_URLS or not table.sheet:
                raise
            last_error = error if column else last_error
    if not candidates:
        raise last_error
    selected = [tables[position] for position, count in candidates.items() if count] or [tables[min(candidates)]]
    if len({tuple(table.names) for table in selected}) > 1:
        sheets = ", ".join(repr(table.sheet) for table in selected)
        reason = t"several sheets hold URLs ({sheets}); name the one column to read with {Option('column')}"
        raise SitemapError(Code.INVALID_INPUT, reason)
    return selected


def get_urls(table: Table, column: str | None) -> pl.Series:
    """Return the URL column. A path is joined to the hostname column of an analytics report, if there is one."""
    urls = table.get_text(table.select_key_column(URL_COLUMN, column)).alias("loc")
    if urls.dtype != pl.String:
        raise SitemapError(Code.INVALID_INPUT, f"the URL column has type {urls.dtype}, not text")
    if (index := table.find_column("hostname")) is None or (hosts := table.get_text(index)).dtype != pl.String:
        return urls
    is_joinable = urls.str.contains(r"^/(?:[^/]|$)") & hosts.str.contains(r"^(?:[\w-]+\.)+[A-Za-z][\w-]+$")
    return (hosts + urls).zip_with(is_joinable.fill_null(False), urls).alias("loc")


def convert_table(table: Table, options: Options, log: ProblemLog) -> pl.DataFrame:
    """Return the valid rows of `table`, with a `line` column and each entry field that it has."""
    fields = {"line": table.line_numbers, "loc": get_urls(table, options.source.column)}
    for name, aliases in _FIELD_ALIASES.items():
        index = table.find_column(*aliases)
        if index is not None and (name in LIST_DTYPES or not table.cells.dtypes[index].is_nested()):
            fields[name] = table.get_text(index)
    if (reasons := find_exclusion_reasons(table, fields["loc"])) is not None:
        fields["exclusion_reason"] = reasons
    rows = pl.DataFrame(fields)
    if "lastmod" in fields and rows["loc"].has_nulls():  # An empty row is skipped, but a dated one has lost its URL.
        for line in rows.filter(pl.col("loc").is_null(), pl.col("lastmod").str.contains(r"\d"))["line"]:
            log.add_problem(Code.INVALID_URL, ProblemKind.LOC_MISSING, "a row has no URL", line)
    rows = drop_invalid_urls(rows.drop_nulls("loc"), log, "row")
    if "lastmod" in fields:
        rows = rows.with_columns(normalize_dates(rows["lastmod"], rows["line"], options.source.date_order, log))
    if "priority" in fields:
        rows = rows.with_columns(normalize_priorities(rows["priority"]))
    return rows.with_columns(parse_list_cells(rows[name], log) for name in LIST_DTYPES if name in fields)
