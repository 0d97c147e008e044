"""Remove the empty rows and columns of a sparse XLSX workbook before fastexcel loads it.

fastexcel allocates the whole rectangle from A1 to a sheet's last cell, so one stray cell can cost gigabytes.
"""

import io
import re
import zipfile
from functools import reduce
from typing import NamedTuple

import polars as pl
lazy from xlsxwriter.utility import xl_col_to_name

from siteatlas.parsing.tables.table import check_cell_count

_CELL_TAG, _ROW_TAG = r"<(?:[\w.-]+:)?c[\s/>]", r"<(?:[\w.-]+:)?row[\s/>]"
_REFERENCE = re.compile(rb"""(<(?:[\w.-]+:)?(?:c|row)(?=\s)[^<>]*?\sr\s*=\s*["'])([A-Za-z]*)([0-9]{1,12})""")
_MAX_UNCOMPACTED_CELLS = 1_000_000
_MAX_AREA_PER_CELL = 4


class _SheetExtent(NamedTuple):
    row_numbers: pl.Series
    column_names: list[str]
    """The distinct column letters, from left to right."""
    area: int
    """An upper bound on the cells of the rectangle."""
    cell_count: int


def compact_workbook(archive: zipfile.ZipFile) -> tuple[bytes, list[int]] | None:
    """If a sheet is sparse, return the workbook without empty rows and columns, and each row's original number."""
    members = {member.filename: archive.read(member) for member in archive.infolist()}
    extents = {name: _measure_sheet(data) for name, data in members.items() if b"sheetData" in data}
    if all(
        max(_MAX_UNCOMPACTED_CELLS, _MAX_AREA_PER_CELL * extent.cell_count) >= extent.area
        for extent in extents.values()
    ):
        return None
    row_numbers = pl.concat(extent.row_numbers for extent in extents.values()).unique().sort().to_list()
    row_ranks = {number: rank for rank, number in enumerate(row_numbers, 1)}
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as compacted:
        for name, data in members.items():
            if name in extents:
                data = _renumber_cells(data, row_ranks, extents[name].column_names)
                extent = _measure_sheet(data)
                check_cell_count(extent.area, _MAX_AREA_PER_CELL * extent.cell_count)
            compacted.writestr(name, data)
    return output.getvalue(), row_numbers


def _renumber_cells(data: bytes, row_ranks: dict[int, int], column_names: list[str]) -> bytes:
    columns = {name.encode(): xl_col_to_name(index).encode() for index, name in enumerate(column_names)}
    return _REFERENCE.sub(
        lambda match: b"%b%b%d" % (match[1], columns.get(match[2].upper(), b""), row_ranks.get(int(match[3]), 1)), data
    )


def _measure_sheet(data: bytes) -> _SheetExtent:
    sheet = pl.Series([data.decode(errors="replace")])
    references = sheet.str.extract_all(r"""\br\s*=\s*["'][A-Za-z]*[0-9]+""").explode().drop_nulls()
    prefixes = references.str.strip_chars_end("0123456789")
    digits = references.str.slice(prefixes.str.len_chars())
    row_numbers = digits.cast(pl.Int64, strict=False).fill_null(1 << 62).unique()
    letters = {re.split(r"[\"']", prefix)[-1].upper()[:12] for prefix in prefixes.unique()} - {""}
    column_names = sorted(letters, key=lambda name: (len(name), name))
    height = max(row_numbers, default=0)
    width = reduce(lambda total, letter: 26 * total + ord(letter) - 64, "".join(column_names[-1:]), 0)
    cell_count, row_count = (sheet.str.count_matches(tag).item() for tag in (_CELL_TAG, _ROW_TAG))
    if cell_count + row_count > len(references):  # A row or a cell without a reference follows the previous one.
        rows = sheet.str.replace_all(_ROW_TAG, "\0").str.split("\0").explode()
        height, width = height + row_count, width + max(rows.str.count_matches(_CELL_TAG))
    return _SheetExtent(row_numbers, column_names, height * width, cell_count)
