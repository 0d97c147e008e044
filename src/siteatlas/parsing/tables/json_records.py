"""JSON and JSON Lines as a table."""

import json
import re
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.parsing.tables.table import Table, check_cell_count, log_incomplete_source

JSON_START = re.compile(rb'(?:\s*+(?:```|//|#)[^\r\n]*+){0,9}\s*+(?:\{\s*"|\[\s*[\]{"])')
_FENCE_OR_COMMENT = re.compile(r"(?m)^(?:```|//|#).*")
_LIST_KEYS = ("entries", "urls", "pages", "items", "rows", "results", "data")
_NONBLANK_LINE = re.compile(r"\S.*")


def read_json_records(text: str, log: ProblemLog, is_user_file: bool) -> Table:
    """Return a table with one row for each record or string, and each value as text."""
    proportional_count = len(text) if is_user_file else len(text) // 16
    check_cell_count(text.count(",") + 4 * (text.count("{") + text.count("[")), proportional_count)
    records = _decode_json(_FENCE_OR_COMMENT.sub("", text))
    if isinstance(records, dict):
        if records.get("complete") is False:
            log_incomplete_source(log)
        records = next((records[key] for key in _LIST_KEYS if isinstance(records.get(key), list)), [records])
    records = [record if isinstance(record, dict) else {"loc": record} for record in records]
    names = dict.fromkeys(name for record in records for name in record) or {"loc": None}
    check_cell_count(max(len(records), 1000) * len(names), proportional_count)
    try:
        columns = [pl.Series(name, [_format_cell(record.get(name)) for record in records], pl.String) for name in names]
    except UnicodeEncodeError:
        raise SitemapError(Code.INVALID_INPUT, "the JSON contains an unpaired surrogate escape") from None
    return Table.from_frame(pl.DataFrame({column.name: column for column in columns}))


def _decode_json(text: str) -> Any:
    """Return the one JSON value in `text`, or a list with the value on each line."""
    offset = 0
    try:
        first, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
        if not _NONBLANK_LINE.search(text, end):
            return first
        values = []
        for line in _NONBLANK_LINE.finditer(text):
            offset = line.start()
            values.append(json.loads(line[0]))
    except json.JSONDecodeError as error:
        line_number = text.count("\n", 0, offset) + error.lineno
        raise SitemapError(Code.INVALID_INPUT, f"line {line_number} is not valid JSON: {error.msg}") from None
    except ValueError, RecursionError:
        raise SitemapError(Code.INVALID_INPUT, "the JSON is nested too deep, or contains a huge number") from None
    return values


def _format_cell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value) if value != [] else None
