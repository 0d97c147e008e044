"""Write XLSX workbooks that keep every row and never contain a formula.

XlsxWriter creates the workbook and each sheet's header. The rows are built as column expressions and inserted below
it: for 100,000 entries, that takes about a seventh of the CPU time of XlsxWriter's `write_row`.
"""

import io
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import polars as pl
from isal import isal_zlib
lazy import xlsxwriter
lazy from xlsxwriter.utility import xl_col_to_name

from siteatlas.output.tables import capture_bytes, flatten_columns

MAX_SHEET_ROWS = 1_048_576
_MAX_CELL_LENGTH = 32_767
_ROW_BATCH_SIZE = 25_000
_MIN_SHARED_COUNT = 100
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_FORBIDDEN_CHARACTER = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"
# Excel encodes those characters as _x001B_, so text of that form is escaped too.
_ESCAPE_SUFFIX = "x[0-9A-Fa-f]{4}_"


class _SharedStrings:
    """Text that is constant in a batch of rows. It is stored once, before the template's own shared strings."""

    def __init__(self) -> None:
        self._indices: dict[str, int] = {}

    def add_text(self, escaped_text: str) -> int:
        return self._indices.setdefault(escaped_text, len(self._indices))

    def shift_references(self, sheet: bytes) -> bytes:
        return re.sub(rb'(?<=t="s"><v>)\d+', lambda match: b"%d" % (int(match[0]) + len(self._indices)), sheet)

    def extend_table(self, table: bytes) -> bytes:
        """The `count` and `uniqueCount` attributes are optional, and are removed."""
        items = "".join(f'<si><t xml:space="preserve">{text}</t></si>' for text in self._indices).encode()
        return re.sub(rb' count="\d+" uniqueCount="\d+">', lambda _: b">" + items, table, count=1)


class _SheetBuffer:
    """One sheet. Its rows are buffered in `body` until all sheets are known."""

    def __init__(self, name: str, sample: pl.DataFrame, body: IO[bytes], shared: _SharedStrings) -> None:
        self.name, self.body, self._shared = name, body, shared
        self.height, self.width = 1, sample.width
        max_lengths = sample.head(200).select(pl.all().cast(pl.String).str.len_chars().max())
        self.column_widths = {column.name: min(80, 2 + max(column[0] or 0, len(column.name))) for column in max_lengths}

    def append_rows(self, rows: pl.DataFrame) -> None:
        columns = list(_split_long_cells(rows))
        row_numbers = pl.int_range(self.height + 1, self.height + 1 + rows.height, eager=True).cast(pl.String)
        cells = (_format_cells(column, index, self._shared) for index, column in enumerate(columns))
        markup = pl.concat_str(
            pl.lit('<row r="'), "row", pl.lit('">'), *chain(*cells), pl.lit("</row>"), ignore_nulls=True
        )
        table = row_numbers.to_frame("row").select(markup)
        self.body.write(capture_bytes(table.write_csv, include_header=False, quote_style="never"))
        self.height, self.width = self.height + rows.height, max(self.width, len(columns))

    def write_member(self, template: bytes, archive: zipfile.ZipFile, path: str) -> None:
        extent = f'<dimension ref="A1:{xl_col_to_name(self.width - 1)}{self.height}"/>'
        template = re.sub(rb"<dimension [^>]*>", extent.encode(), self._shared.shift_references(template))
        head, *tail = template.partition(b"</sheetData>")
        with archive.open(path, "w", force_zip64=self.body.tell() > 2_000_000_000) as member:
            # ISA-L deflates several times as fast as zlib, and zipfile has no public way to select it.
            vars(member)["_compressor"] = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -isal_zlib.MAX_WBITS)
            member.write(head)
            self.body.seek(0)
            shutil.copyfileobj(self.body, member, 1 << 20)
            member.write(b"".join(tail))


def write_xlsx(tables: Mapping[str, Iterable[pl.DataFrame]], file: IO[bytes]) -> None:
    """Write each table to a sheet of its name, and to further sheets past `MAX_SHEET_ROWS`."""
    shared = _SharedStrings()
    with ExitStack() as stack:
        sheets = [
            sheet
            for name, batches in tables.items()
            for sheet in _buffer_sheets(name, map(flatten_columns, batches), stack, shared)
        ]
        paths = {f"xl/worksheets/sheet{number}.xml": sheet for number, sheet in enumerate(sheets, 1)}
        with (
            _create_template(sheets) as template,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for path in template.namelist():
                if path in paths:
                    paths[path].write_member(template.read(path), archive, path)
                elif path == "xl/sharedStrings.xml":
                    archive.writestr(path, shared.extend_table(template.read(path)))
                else:
                    archive.writestr(path, template.read(path))


def _buffer_sheets(
    name: str, batches: Iterable[pl.DataFrame], stack: ExitStack, shared: _SharedStrings
) -> list[_SheetBuffer]:
    sheets: list[_SheetBuffer] = []
    for batch in batches:
        while not sheets or batch.height:
            if not sheets or sheets[-1].height == MAX_SHEET_ROWS:
                title = f"{name} {len(sheets) + 1}" if sheets else name
                sheets.append(_SheetBuffer(title, batch, stack.enter_context(TemporaryFile()), shared))  # noqa: SIM115
            row_count = min(MAX_SHEET_ROWS - sheets[-1].height, _ROW_BATCH_SIZE)
            sheets[-1].append_rows(batch.head(row_count))
            batch = batch.slice(row_count)
    return sheets


def _create_template(sheets: list[_SheetBuffer]) -> zipfile.ZipFile:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True})
        for sheet in sheets:
            worksheet = workbook.add_worksheet(sheet.name)
            worksheet.freeze_panes(1, 0)
            for column, (name, width) in enumerate(sheet.column_widths.items()):
                worksheet.set_column(column, column, width)
                worksheet.write_string(0, column, name, bold)
    return zipfile.ZipFile(buffer)


def _split_long_cells(rows: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield numeric, Boolean or string columns. Text too long for a cell continues in extra columns at the end."""
    overflow: list[pl.Series] = []
    for column in rows:
        if column.dtype.is_float():  # Excel rejects a file that has NaN or infinity in a numeric cell.
            column = column.set(~column.is_finite().fill_null(True), None)
        elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = column.cast(pl.String)
            if (column.str.len_bytes() > _MAX_CELL_LENGTH).any():
                segments = pl.Series([_split_text(text or "") for text in column], dtype=pl.List(pl.String))
                column = segments.list.first()
                overflow.append(segments.list.slice(1))
        yield column
    if overflow:
        rest = pl.select(pl.concat_list(overflow)).to_series()
        yield from (rest.list.get(index, null_on_oob=True) for index in range(max(rest.list.len())))


def _split_text(text: str) -> list[str]:
    # Excel counts UTF-16 code units, up to two per character.
    step = _MAX_CELL_LENGTH if text.isascii() else _MAX_CELL_LENGTH // 2
    return [text[start : start + step] for start in range(0, len(text), step)]


def _format_cells(column: pl.Series, index: int, shared: _SharedStrings) -> list[pl.Expr]:
    """Return the parts of each cell's markup. Its reference is optional in the standard, but Gnumeric requires it."""
    if column.dtype == pl.Boolean:
        opening, values, closing = ' t="b"><v>', pl.lit(column.cast(pl.UInt8)), "</v>"
    elif column.dtype.is_numeric():
        opening, values, closing = "><v>", pl.lit(column), "</v>"
    elif len(column) >= _MIN_SHARED_COUNT and not column.has_nulls() and (column == column[0]).all():
        opening, values, closing = ' t="s"><v>', pl.lit(str(shared.add_text(_escape_texts(column.head(1))[0]))), "</v>"
    else:
        space_attribute = ' xml:space="preserve"' if column.str.contains_any(list(" \t\n")).any() else ""
        opening, values, closing = (
            f' t="inlineStr"><is><t{space_attribute}>',
            pl.lit(_escape_texts(column)),
            "</t></is>",
        )
    parts = [
        pl.lit(f'<c r="{xl_col_to_name(index)}'),
        pl.col("row"),
        pl.lit(f'"{opening}'),
        values,
        pl.lit(f"{closing}</c>"),
    ]
    return [pl.concat_str(parts)] if column.has_nulls() else parts


def _escape_texts(texts: pl.Series) -> pl.Series:
    if texts.str.contains(f"{_FORBIDDEN_CHARACTER}|_{_ESCAPE_SUFFIX}").any():
        pattern = re.compile(f"{_FORBIDDEN_CHARACTER}|_(?={_ESCAPE_SUFFIX})")
        texts = pl.Series([text and pattern.sub(lambda match: f"_x{ord(match[0]):04X}_", text) for text in texts])
    return texts.str.replace_many(_ENTITIES) if texts.str.contains("[&<>]").any() else texts
