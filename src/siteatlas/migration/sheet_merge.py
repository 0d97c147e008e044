"""Write a new proposal into an existing sheet, and keep everything that its reviewer entered."""

import csv
import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import polars as pl
lazy import openpyxl

from siteatlas.core.decoding import decode_text
from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.text import FORMULA_START, format_count
from siteatlas.migration.plan import SHEET_COLUMNS, RedirectPlan
from siteatlas.migration.review import NO_TARGET_RECORD, apply_review
from siteatlas.migration.sheet import SheetTable, add_origins, load_file, read_sheet_tables
from siteatlas.parsing.tables.binary import is_binary_table
from siteatlas.urls.normalization import compute_url_keys

_MAX_HEADER_ROW = 100
_DECISION_COLUMNS = ("from", "to", "status")
_LIVE_ROW = {"to": None, "status": "none", "reason": "the page is live again", "proposed": NO_TARGET_RECORD}


@dataclass
class SheetChanges:
    """Rows are addressed by their line, and cells by their name in `SHEET_COLUMNS`."""

    sheet: SheetTable
    updates: dict[int, dict[str, Any]] = field(default_factory=dict)
    deletions: set[int] = field(default_factory=set)
    additions: list[dict[str, Any]] = field(default_factory=list)


def merge_sheet(plan: RedirectPlan, path: Path, format: str) -> tuple[bytes | None, list[str]]:
    """Return the new content of `path`, or None if it holds nothing to keep, and notes."""
    if not path.is_file() or not (data := path.read_bytes()).strip():
        return None, []
    try:
        if format == "json":
            _reject_edited_json(data)
            return None, []
        if is_binary_table(data) != (format == "xlsx"):
            raise SitemapError(Code.INVALID_INPUT, f"it is not a sheet in the format {format}")
        sheets = read_sheet_tables(load_file(path, Options())[1], Options(), ProblemLog())
        # Deleting a row of a workbook would leave its formulas and hyperlinks pointing at other rows.
        changes, notes = _compute_changes(plan, sheets, deletes_rows=format == "csv")
        return _update_workbook(data, changes) if format == "xlsx" else _update_csv(data, changes[0]), notes
    except SitemapError as error:
        raise SitemapError(error.code, f"not changed: {error.reason}", str(path), error.kind) from None


def _reject_edited_json(data: bytes) -> None:
    try:
        records = json.loads(data)["redirects"]
        rows = pl.DataFrame(records, dict.fromkeys(("to", "status", "proposed"), pl.String))
        is_edited = apply_review(rows)["is_edited"].any() or any(row.keys() - SHEET_COLUMNS for row in records)
    except ValueError, KeyError, TypeError, AttributeError, RecursionError, pl.exceptions.PolarsError:
        is_edited = True
    if is_edited:
        raise SitemapError(Code.INVALID_INPUT, "it is not a plan as it was proposed, and only CSV and Excel are merged")


def _compute_changes(
    plan: RedirectPlan, sheets: list[SheetTable], *, deletes_rows: bool
) -> tuple[list[SheetChanges], list[str]]:
    keys = compute_url_keys(plan.table["from"])
    proposals = dict(zip(keys, plan.to_sheet().iter_rows(named=True), strict=True))
    live_keys = compute_url_keys(plan.live_urls if plan.live_urls is not None else keys.clear())
    unlisted, changes = dict(proposals), [SheetChanges(sheet) for sheet in sheets]
    reviewed_count = live_count = 0
    for change in changes:
        table, indexes, rows = change.sheet
        # A row with no record is the user's own, unless it is an earlier release's row with no target.
        is_blank = pl.col("to").is_null() & pl.col("status").eq_missing("none")
        extra_cells = [
            table.get_text(index).is_not_null() for index in range(table.cells.width) if index not in indexes.values()
        ]
        rows = apply_review(rows.with_columns(is_blank=is_blank, has_extra_cell=pl.any_horizontal(False, *extra_cells)))
        rows = add_origins(rows.drop_nulls("from"), plan.site_origin)
        row_keys = compute_url_keys(rows["from"])
        is_reviewed = pl.col("is_edited").fill_null(~pl.col("is_blank"))
        rows = rows.select(
            "line", row_keys, is_reviewed, "has_extra_cell", "to", is_live=row_keys.is_in(live_keys.implode())
        )
        for line, key, is_edited, has_extra_cell, target, is_live in rows.iter_rows():
            unlisted.pop(key, None)
            proposal = proposals.get(key)
            reviewed_count += is_edited
            live_count += bool(is_edited and is_live and target and not proposal)
            if proposal:
                names = ["traffic"] * (proposal["traffic"] is not None) if is_edited else SHEET_COLUMNS[1:]
                change.updates[line] = {name: proposal[name] for name in names}
            elif is_live and not is_edited and (has_extra_cell or not deletes_rows):
                change.updates[line] = _LIVE_ROW
            elif is_live and not is_edited:
                change.deletions.add(line)
    changes[0].additions = list(unlisted.values())
    notes = [f"kept {format_count(reviewed_count, 'reviewed row')} of the existing sheet"] if reviewed_count else []
    if live_count:
        notes.append(f"{format_count(live_count, 'reviewed row')} would redirect a page that AFTER lists")
    return changes, notes


def _update_csv(data: bytes, changes: SheetChanges) -> bytes:
    table, indexes, _ = changes.sheet
    names_by_index = {index: name for name, index in indexes.items()}
    header = [*table.names, *(names_by_index.get(index, "") for index in range(len(table.names), table.cells.width))]
    missing = [name for name in SHEET_COLUMNS if name not in indexes]
    indexes = indexes | {name: index for index, name in enumerate(missing, len(header))}
    header += missing

    def build_row(cells: tuple[Any, ...], values: dict[str, Any]) -> list[Any]:
        row = [*cells, *[None] * (len(header) - len(cells))]
        for name, value in values.items():
            row[indexes[name]] = f"'{value}" if isinstance(value, str) and re.match(FORMULA_START, value) else value
        return row

    text, output = decode_text(data), io.StringIO()
    title_line_count = max(table.line_numbers[0] - 1 - bool(table.names), 0) if table.cells.height else 0
    *title_lines, first_line = re.split("\r\n?|\n", text, maxsplit=title_line_count + 1)[: title_line_count + 1]
    newline = "\r\n" if "\r\n" in text else "\n"
    output.writelines(line + newline for line in title_lines)
    separator = max(",;\t|", key=first_line.count)
    writer = csv.writer(output, delimiter=separator, lineterminator=newline)
    writer.writerow(header)
    for line, cells in zip(table.line_numbers, table.cells.iter_rows(), strict=True):
        if line not in changes.deletions:
            writer.writerow(build_row(cells, changes.updates.get(line, {})))
    writer.writerows(build_row((), values) for values in changes.additions)
    return output.getvalue().encode("utf-8" if data.startswith(text[:9].encode()) else "utf-8-sig")


def _update_workbook(data: bytes, all_changes: list[SheetChanges]) -> bytes:
    """The cells are changed in the workbook itself, so its other worksheets, comments and styles stay."""
    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), rich_text=True)
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise SitemapError(Code.INVALID_INPUT, f"it cannot be edited as an .xlsx file: {error}") from None
    for changes in all_changes:
        worksheet = workbook[changes.sheet.table.sheet or ""]
        columns = _locate_columns(worksheet, changes.sheet)
        # openpyxl saves a formula without its result, and fills an empty cell from its hyperlink.
        for line, *values in changes.sheet.rows.select("line", *_DECISION_COLUMNS).iter_rows():
            for name, value in zip(_DECISION_COLUMNS, values, strict=True):
                if (cell := worksheet.cell(line, columns[name])).hyperlink or (cell.data_type == "f" and value):
                    _set_cell_value(cell, value)
        additions = dict(enumerate(changes.additions, worksheet.max_row + 1))
        for line, row in (changes.updates | additions).items():
            for name, value in row.items():
                _set_cell_value(worksheet.cell(line, columns[name]), value)
    workbook.save(output := io.BytesIO())
    return output.getvalue()


def _set_cell_value(cell: Any, value: Any) -> None:
    if cell.value != value:
        cell.hyperlink = None
        cell.value = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\ufffd", value) if isinstance(value, str) else value
        cell.data_type = "s" if isinstance(value, str) else cell.data_type  # Text is never a formula.


def _locate_columns(worksheet: Any, sheet: SheetTable) -> dict[str, int]:
    """Return the 1-based column of each of `SHEET_COLUMNS`, after adding the missing ones to the header."""
    labels = {name: sheet.table.names[index] for name, index in sheet.indexes.items() if any(sheet.table.names)}
    for line, row in enumerate(worksheet.iter_rows(max_row=_MAX_HEADER_ROW, values_only=True), 1):
        cells = [str(value).strip() for value in row]
        if labels and set(labels.values()) <= set(cells):
            columns = {name: cells.index(label) + 1 for name, label in labels.items()}
            for column, name in enumerate((name for name in SHEET_COLUMNS if name not in labels), len(cells) + 1):
                columns[name] = worksheet.cell(line, column, name).column
            return columns
    raise SitemapError(Code.INVALID_INPUT, "add a header row with the columns from and to")
