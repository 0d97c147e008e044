"""Read a redirect sheet, as people edit and save it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import Options, to_list
from siteatlas.core.text import format_count
from siteatlas.migration.plan import SHEET_COLUMNS, RedirectPlan
from siteatlas.migration.plugin_columns import PluginRowKind, classify_plugin_rows
from siteatlas.migration.review import RedirectStatus, apply_review, build_proposal_record
from siteatlas.model.sources import Upload, resolve_base_url
from siteatlas.parsing.compression import DecompressedData, decompress_gzip
from siteatlas.parsing.locs import is_schemeless_url
from siteatlas.parsing.tables.reader import read_tables
from siteatlas.parsing.tables.table import SAMPLE_ROW_COUNT, URL_COLUMN, Table, is_url_cell, normalize_column_name
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.urls.origins import canonicalize_origins
from siteatlas.urls.parse import get_origin, redact_url
from siteatlas.urls.patterns import match_patterns

type SheetFile = str | os.PathLike[str] | bytes | Upload
type Sheet = SheetFile | pl.DataFrame

_NAME_PATTERNS = {
    column: re.compile(f"(?:redirects?|url)?(?:{words})(?:urls?|path|address|page|link|uri)?")
    for column, words in {
        "from": "from|source|old|origin|original|before",
        "to": "to|target|destination|new|after",
    }.items()
}
_SOURCE_COLUMN = replace(URL_COLUMN, name_pattern=_NAME_PATTERNS["from"])
_PADDING = " \t\r\n\u00a0\u200b\u202f\u3000\ufeff"
_EMPTY_TARGETS = ("", "-", "--", "–", "—", "?", "n/a", "na", "#n/a", "none", "null", "nan")


class SheetTable(NamedTuple):
    table: Table
    indexes: dict[str, int]
    """The index in `table` of each of `SHEET_COLUMNS` that it has."""
    rows: pl.DataFrame
    """`line` and `SHEET_COLUMNS`, as stripped strings."""


def read_sheet(sheet: Sheet, options: Options) -> RedirectPlan:
    name, content = ("<table>", sheet) if isinstance(sheet, pl.DataFrame) else load_file(sheet, options)
    return parse_sheet(name, content, options)[0]


def load_file(file: SheetFile, options: Options) -> tuple[str, DecompressedData]:
    """Return the name and the decompressed content of `file`."""
    if isinstance(file, str | os.PathLike):
        try:
            file = Upload(Path(file).read_bytes(), str(file), is_user_file=True)
        except OSError as error:
            code = Code.NOT_FOUND if isinstance(error, FileNotFoundError) else Code.INVALID_INPUT
            raise SitemapError(code, error.strerror or "cannot be read", redact_url(str(file))) from None
    upload = file if isinstance(file, Upload) else Upload(file)
    content = decompress_gzip(upload.data, options, is_user_file=upload.is_user_file)
    if content.damage:
        raise SitemapError(Code.INVALID_INPUT, content.damage, upload.name)
    return upload.name, content


def parse_sheet(
    name: str, content: DecompressedData | pl.DataFrame, options: Options, *, for_export: bool = True
) -> tuple[RedirectPlan, pl.DataFrame]:
    """Return the plan, and the `line`, `from` and `to` of each row that is a regular expression.

    With `for_export`, those rows and temporary redirects are reported as left out, since every export is a literal 301.
    """
    log = ProblemLog()
    try:
        sheets = read_sheet_tables(content, options, log)
    except SitemapError as error:
        raise error.with_document(name) from None
    rows = pl.concat(classify_plugin_rows(table, rows, indexes["to"]) for table, indexes, rows in sheets)
    rows, kind = _drop_repeated_headers(rows, sheets), pl.col("kind")
    notes = [f"{len(sheets)} sheets of the workbook hold redirects, and all were read"] * (len(sheets) > 1)
    if disabled_count := rows.filter(kind == PluginRowKind.DISABLED.value).height:
        notes.append(f"skipped {format_count(disabled_count, 'disabled row')}")
    unexportable = rows.filter(kind != PluginRowKind.DISABLED.value).drop_nulls(["from", "to"])
    for line, source, row_kind in unexportable.select("line", "from", kind).iter_rows() if for_export else ():
        reason = f"left out: a {row_kind} is not exported; keep this rule where it is"
        log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.INVALID, reason, line, redact_url(source), lost=True)
    rows = rows.filter(kind.is_null() | ((kind == PluginRowKind.TEMPORARY.value) & (not for_export)))
    unrecorded = rows.filter(pl.col("proposed").is_null(), pl.col("status") == "review", pl.col("to").is_not_null())
    if unrecorded.height:
        notes.append(
            f"using {format_count(unrecorded.height, 'row')} marked review: the sheet has no record of the proposals"
        )
    table = _build_table(rows, options, log)
    problems = [problem.with_document(name) for problem in log.list_problems()]
    if options.source.strict and problems:
        raise SitemapError.from_problems(problems[0], problems)
    regex_rows = unexportable.filter(kind == PluginRowKind.REGEX.value).select("line", "from", "to")
    return RedirectPlan(table, problems=tuple(problems), notes=tuple(notes)), regex_rows


def read_sheet_tables(content: DecompressedData | pl.DataFrame, options: Options, log: ProblemLog) -> list[SheetTable]:
    """Return the tables that have `from` and `to`. Raise if there is none."""
    tables = (
        [Table.from_frame(content)]
        if isinstance(content, pl.DataFrame)
        else read_tables(content, options, log, _SOURCE_COLUMN)
    )
    tables = [table for table in tables if any(table.names)] or tables
    sheets = [
        SheetTable(table, indexes, _select_columns(table, indexes))
        for table in tables
        if (indexes := _find_columns(table))
    ]
    if not sheets:
        labels = ", ".join(repr(label[:40]) for table in tables[:1] for label in table.names[:10] if label)
        reason = "a redirect sheet needs two columns, headed from and to"
        raise SitemapError(Code.INVALID_INPUT, reason + (f"; this one has {labels}" if labels else ""))
    return sheets


def _drop_repeated_headers(rows: pl.DataFrame, sheets: list[SheetTable]) -> pl.DataFrame:
    """Sheets that were pasted together repeat the header."""
    labels = [table.names[indexes["from"]] for table, indexes, _ in sheets if any(table.names)]
    return rows.filter(~pl.col("from").is_in(labels).fill_null(False))


def _build_table(rows: pl.DataFrame, options: Options, log: ProblemLog) -> pl.DataFrame:
    base_url = resolve_base_url("", options)
    rows = add_origins(_validate_urls(apply_review(rows), log), get_origin(base_url) if base_url else None)
    if options.filters.include:
        rows = rows.filter(match_patterns(pl.col("from"), to_list(options.filters.include)))
    rows = rows.filter(~match_patterns(pl.col("from"), to_list(options.filters.exclude))).with_columns(
        pl.col("confidence").str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None),
        pl.col("alternatives").str.extract_all(r"\S+").fill_null([]),
        pl.col("traffic").str.replace(r"\.0$", "").str.replace_all(r"[\s,.']", "").cast(pl.Int64, strict=False),
        status=pl.when(pl.col("to").is_null()).then(RedirectStatus.NONE.literal).otherwise("status"),
    )
    # `add_origins` can have changed the target of a row that is still as proposed.
    record = pl.when(~pl.col("is_edited")).then(build_proposal_record()).otherwise("proposed")
    return (rows.with_columns(proposed=record) if rows["proposed"].count() else rows).select(SHEET_COLUMNS)


def _find_columns(table: Table) -> dict[str, int]:
    """Return the index of each of `SHEET_COLUMNS` that `table` has, or nothing if it lacks `from` or `to`."""
    names = [normalize_column_name(name) for name in table.names[: table.cells.width]]
    indexes = {column: names.index(column) for column in SHEET_COLUMNS if column in names}
    for column, pattern in _NAME_PATTERNS.items():
        aliases = [index for index, name in enumerate(names) if pattern.fullmatch(name)]
        if names.count(column) > 1 or (column not in indexes and len(aliases) > 1):
            labels = " and ".join(repr(table.names[index]) for index in aliases)
            raise SitemapError(Code.INVALID_INPUT, f"the columns {labels} could each be {column!r}; rename all but one")
        if aliases:
            indexes.setdefault(column, aliases[0])
    if not any(names):
        sample = enumerate(table.cells.head(SAMPLE_ROW_COUNT))
        url_indexes = [index for index, cells in sample if any(cell and is_url_cell(cell) for cell in cells)]
        indexes = dict(zip(_NAME_PATTERNS, url_indexes, strict=True)) if len(url_indexes) == 2 else {}
        if indexes and table.sheet is None:
            _reject_split_targets(table, indexes["to"])
    return indexes if indexes.keys() >= _NAME_PATTERNS.keys() else {}


def _reject_split_targets(table: Table, target_index: int) -> None:
    """With no header, the first row says how many cells a row has. A further cell may be the rest of a target."""
    if target_index + 1 < table.cells.width and (cells := table.get_text(target_index + 1))[0] is None:
        for line in table.line_numbers.filter(~cells.str.contains(r"^3\d\d$")).head(1):
            reason = f"line {line} has more cells than the first; put a URL that contains the separator in quotes"
            raise SitemapError(Code.INVALID_INPUT, reason)


def _select_columns(table: Table, indexes: dict[str, int]) -> pl.DataFrame:
    cells = table.cells.select(pl.nth(index).alias(name) for name, index in indexes.items())
    cells = cells.with_columns(pl.selectors.list().cast(pl.List(pl.String)).list.join(" "))
    # Unlike `Table.get_text`, this keeps control characters, so that a URL with one is reported.
    cells = cells.select(pl.all().cast(pl.String).str.strip_chars(_PADDING).replace("", None), line=table.line_numbers)
    return cells.select(
        "line", *(name if name in indexes else pl.lit(None, pl.String).alias(name) for name in SHEET_COLUMNS)
    )


def _validate_urls(rows: pl.DataFrame, log: ProblemLog) -> pl.DataFrame:
    """Drop blank rows, add the scheme to a URL that lacks one, and report any other cell that is no URL or path."""
    rows = rows.with_columns(pl.when(~pl.col("to").str.to_lowercase().is_in(_EMPTY_TARGETS)).then("to"))
    rows = rows.filter(pl.col("from").is_not_null() | pl.col("to").is_not_null())
    for column in _NAME_PATTERNS:
        cell = pl.col(column)
        is_valid = cell.str.contains(r"(?i)^(?:https?://|/(?:[^/]|$))") & ~cell.str.contains(r"\s(?:https?://|/)")
        suspect = {text: text.removeprefix("//") for text in rows.filter(~is_valid)[column].unique()}
        repaired = {text: f"https://{address}" for text, address in suspect.items() if is_schemeless_url(address)}
        rows = rows.with_columns(cell.replace(repaired)) if repaired else rows
        is_invalid = ~is_valid.fill_null(column == "to")
        for line, value, target in rows.filter(is_invalid).select("line", cell.alias("value"), "to").iter_rows():
            reason, value = f"{column!r} must be one URL, or a path that starts with /", value and redact_url(value)
            log.add_problem(Code.INVALID_URL, RedirectProblemKind.INVALID, reason, line, value, lost=bool(target))
        rows = rows.filter(~is_invalid) if column == "from" else rows.with_columns(pl.when(~is_invalid).then(cell))
    return rows


def add_origins(rows: pl.DataFrame, site_origin: str | None) -> pl.DataFrame:
    """A bare source is on `site_origin`, or else on the one origin of the others. A bare target is on its source's."""
    source, target = pl.col("from"), pl.col("to")
    origins = canonicalize_origins(rows["from"]).drop_nulls().unique().to_list()
    if origin := site_origin or (origins[0] if len(origins) == 1 else None):
        rows = rows.with_columns(pl.when(~source.str.starts_with("/")).then(source).otherwise(origin + source))
    source_origin = pl.lit(canonicalize_origins(rows["from"]).fill_null(""))
    return rows.with_columns(to=pl.when(target.str.starts_with("/")).then(source_origin + target).otherwise(target))
