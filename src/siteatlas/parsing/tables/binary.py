"""Excel workbooks, zip archives of CSV files, and Parquet files."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
lazy import fastexcel

from siteatlas.core.errors import Code, Option, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.parsing.compression import DecompressedData, check_document_size
from siteatlas.parsing.tables.table import (
    SAMPLE_ROW_COUNT,
    KeyColumn,
    Table,
    check_cell_count,
    find_header,
    log_incomplete_source,
)
lazy from siteatlas.parsing.tables.isolation import decode_in_subprocess
lazy from siteatlas.parsing.tables.sparse_sheets import compact_workbook

PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC, _XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_CSV_MEMBERS = 20
_PROBLEM_COLUMNS = ("code", "message", "document", "parent", "line", "lost")  # In the workbooks that siteatlas writes.
_DAMAGED_WORKBOOK = "the workbook is damaged or has a password; save it again"


def is_binary_table(data: bytes) -> bool:
    """Whether `data` is a Parquet file, a workbook or an archive of CSV files."""
    return _is_zipped_workbook(data) or is_csv_archive(data) or data.startswith((PARQUET_MAGIC, _XLS_MAGIC))


def is_csv_archive(data: bytes) -> bool:
    return data.startswith(_ZIP_MAGIC) and b".csv" in data and not _is_zipped_workbook(data)


def _is_zipped_workbook(data: bytes) -> bool:
    return data.startswith(_ZIP_MAGIC) and (b"xl/workbook" in data or b"content.xml" in data)


def read_csv_members(source: DecompressedData, options: Options) -> dict[str, bytes]:
    """Return each CSV file of an archive, by name. Search Console saves its reports in this form."""
    with _open_archive(source, options, "the zip archive is damaged or has a password") as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv") and not name.startswith("__MACOSX/")]
        if len(names) > _MAX_CSV_MEMBERS:
            raise SitemapError(Code.LIMIT_EXCEEDED, f"the zip archive has over {_MAX_CSV_MEMBERS} CSV files; unpack it")
        return {name: archive.read(name) for name in names}


@contextmanager
def _open_archive(source: DecompressedData, options: Options, error_reason: str) -> Iterator[zipfile.ZipFile]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(source.data))
        size = sum(member.file_size for member in archive.infolist())
        check_document_size(size, b"", options, is_user_file=source.is_user_file)
        yield archive
    except zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError:
        raise SitemapError(Code.INVALID_INPUT, error_reason) from None


def read_parquet(source: DecompressedData, options: Options) -> Table:
    if not source.is_user_file:
        frame = decode_in_subprocess(_decode_parquet, source.data)
        check_cell_count(frame.height * frame.width, 4 * len(source.data))
        return Table.from_frame(frame)
    frame = _decode_parquet(source.data, (limit := options.limits.max_entries) + 1)
    if frame.height > limit:
        raise SitemapError(Code.LIMIT_EXCEEDED, t"over {limit:,} rows; raise {Option('max_entries')}")
    return Table.from_frame(frame)


def _decode_parquet(data: bytes, max_rows: int | None = None) -> pl.DataFrame:
    try:
        return pl.read_parquet(data, n_rows=max_rows)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise SitemapError(Code.INVALID_INPUT, "the Parquet file is damaged or cut short") from None


def read_workbook(source: DecompressedData, options: Options, log: ProblemLog, key: KeyColumn) -> list[Table]:
    """Return a table for each visible sheet that has a name or a value of `key`."""
    data, row_numbers, is_xlsx, tables = source.data, None, False, []
    if data.startswith(_ZIP_MAGIC):
        with _open_archive(source, options, _DAMAGED_WORKBOOK) as archive:
            if is_xlsx := "xl/workbook.xml" in archive.namelist():
                data, row_numbers = compact_workbook(archive) or (data, None)
    sheets = _decode_sheets(data) if is_xlsx and source.is_user_file else decode_in_subprocess(_decode_sheets, data)
    for name, cells in sheets.items():
        if name == "Problems" and cells.height and cells.row(0)[: len(_PROBLEM_COLUMNS)] == _PROBLEM_COLUMNS:
            if "true" in cells.to_series(_PROBLEM_COLUMNS.index("lost")):
                log_incomplete_source(log)
        elif header := find_header(cells.head(SAMPLE_ROW_COUNT).rows(), key):
            # A date cell is read as "2026-01-31 00:00:00".
            body = cells[header.first_row :].select(pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
            lines = Table.from_frame(body, header.first_row + 1).line_numbers
            if row_numbers:
                lines = lines.replace(range(1, len(row_numbers) + 1), row_numbers)
            tables.append(Table(body, header.names, lines, name))
    return tables


def _decode_sheets(data: bytes) -> dict[str, pl.DataFrame]:
    try:
        workbook = fastexcel.read_excel(data)
        sheets = (
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in workbook.sheet_names
        )
        return {sheet.name: sheet.to_polars() for sheet in sheets if sheet.visible == "visible"}
    except fastexcel.FastExcelError:
        raise SitemapError(Code.INVALID_INPUT, _DAMAGED_WORKBOOK) from None
