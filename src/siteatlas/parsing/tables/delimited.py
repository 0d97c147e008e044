"""CSV and TSV, distinguished from a plain list whose URLs contain commas."""

import _csv
import csv
import io
import re
from itertools import islice, pairwise
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.parsing.encoding import normalize_newlines
from siteatlas.parsing.tables.table import (
    SAMPLE_ROW_COUNT,
    KeyColumn,
    Table,
    TableHeader,
    check_cell_count,
    find_header,
)

_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 17
_MAX_COLUMNS = 16_384  # As in Excel.


def detect_dialect(data: bytes, key: KeyColumn) -> tuple[str, TableHeader] | None:
    """Return the separator and the header, if `data` starts with a table."""
    sample = normalize_newlines(data[:_SAMPLE_BYTES]).decode(errors="replace")
    dialects = []
    for separator in filter(sample.__contains__, "\t;,|"):
        rows = _read_sample_rows(sample, separator)
        if (header := find_header(rows, key)) and _separates_cells(rows, header, separator, key):
            dialects.append((separator, header))
    if dialects:
        return max(dialects, key=lambda dialect: (bool(dialect[1].names), dialect[1].width))
    header = find_header(_read_sample_rows(sample, _NO_SEPARATOR), key)
    if header and (key.is_named_in(header.names) or re.search(r'(?m)^"https?://', sample)):
        return _NO_SEPARATOR, header
    return None


def _separates_cells(rows: list[list[str]], header: TableHeader, separator: str, key: KeyColumn) -> bool:
    """Whether `separator` divides cells, and is not only a character inside values."""
    body = list(filter(key.has_value_in, rows[header.first_row :]))
    divided = [row for row in body if len(row) > 1]
    if key.is_named_in(header.names):
        return len(header.names) > 1 and 2 * len(divided) >= len(body)
    if 2 * len(divided) <= len(body):
        return False
    if separator == "\t" or (len(header.names) > 1 and len(divided) == len(body)):
        return True
    return header.width > 1 and not any(_is_split_row(row, key) for row in divided if len(row) <= header.width)


def _is_split_row(row: list[str] | tuple[str, ...], key: KeyColumn) -> bool:
    return bool(row[0] and key.is_value(row[0]) and key.is_split_value(row[0], row[1] or ""))


def read_delimited(data: bytes, separator: str, header: TableHeader, key: KeyColumn) -> Table:
    """Parse `data`, which is UTF-8 with LF line endings."""
    if header.width > _MAX_COLUMNS:  # Each column costs several Polars calls, even if it is empty.
        raise SitemapError(
            Code.LIMIT_EXCEEDED, f"the table has {header.width:,} columns; the limit is {_MAX_COLUMNS:,}"
        )
    reader = _create_reader(data[:_SAMPLE_BYTES].decode(errors="replace"), separator)
    try:
        preamble = list(islice(reader, header.first_row))
    except csv.Error:
        raise _create_quote_error(1) from None
    # The header was detected before the encoding was repaired.
    is_header_last = header.names and preamble and len(preamble[-1]) == header.width
    names = [cell.strip() for cell in preamble[-1]] if is_header_last else header.names
    body = b"".join(data.split(b"\n", reader.line_num)[reader.line_num :])
    # Spreadsheets append rows of separators. The extra column shows which rows are wider than the header.
    cells = _parse_cells(body.rstrip(b"\n " + separator.encode()), separator, header.width + 1)
    for index in (cells.to_series(-1).str.strip_chars() != "").arg_true().head(SAMPLE_ROW_COUNT):
        row = cells.row(index)
        is_split = separator != "\t" and any(_is_split_row(pair, key) for pair in pairwise(row))
        if key.has_value_in(row) and (names or is_split):
            reason = (
                f"row {reader.line_num + index + 1} has more cells than the {'header' if names else 'others'}, "
                f"so a URL may be split; put quotes around any cell that contains {separator!r}"
            )
            raise SitemapError(Code.INVALID_INPUT, reason)
    return Table.from_frame(cells[:, :-1], reader.line_num + 1, names)


def _parse_cells(body: bytes, separator: str, width: int) -> pl.DataFrame:
    check_cell_count((body.count(b"\n") + 1) * (width - 1), len(body) // 4)
    if b' "' in body:
        body = re.sub(rb'(?<=%b) +(?=")' % re.escape(separator.encode()), b"", body)
    schema = {str(index): pl.String for index in range(width)}
    full_width_row = separator.encode() * (width - 1) + b"\n"
    try:
        return pl.read_csv(
            full_width_row + body, separator=separator, schema=schema, has_header=False, truncate_ragged_lines=True
        ).slice(1)
    except pl.exceptions.PolarsError:  # Polars rejects a quote inside a cell, which spreadsheets and `csv` accept.
        # Excel quotes a TSV file correctly, and other tools do not quote it at all.
        quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
        reader = _create_reader(body.decode(), separator, strict=True, quoting=quoting)
    try:
        return pl.DataFrame([(row + [""] * width)[:width] for row in reader], schema, orient="row")
    except csv.Error:
        raise _create_quote_error(reader.line_num) from None


def _create_reader(text: str, separator: str, **settings: Any) -> _csv.Reader:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **settings)


def _read_sample_rows(text: str, separator: str) -> list[list[str]]:
    try:
        return list(islice(_create_reader(text, separator), SAMPLE_ROW_COUNT))
    except csv.Error:
        return []


def _create_quote_error(row_number: int) -> SitemapError:
    reason = f"a quote is left open or is inside a cell, near data row {row_number}; double it or remove it"
    return SitemapError(Code.INVALID_INPUT, reason)
