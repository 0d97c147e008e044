"""Convert cells, as people and spreadsheets write them, to sitemap values."""

import json
import re
import unicodedata
from datetime import date, timedelta
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, Option, ProblemLog, SitemapError
from siteatlas.core.options import DateOrder
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.dates import parse_timestamps
from siteatlas.model.extensions import EXTENSIONS, get_field_specs
from siteatlas.model.schema import LIST_DTYPES, to_camel_case

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(?:,?[ T]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?P<second>:\d\d)? ?(?P<meridiem>[ap]m)?)?"
_DATE_PATTERNS = [
    re.compile(pattern + _TIME, re.I)
    for pattern in (
        r"(?P<year>\d{4})[/.](?P<month>\d{1,2})[/.](?P<day>\d{1,2})",
        r"(?P<day>\d{1,2})\. ?(?P<month>\d{1,2})\. ?(?P<year>\d{4}|\d\d)",
        r"(?P<left>\d{1,2})[/-](?P<right>\d{1,2})[/-](?P<year>\d{4}|\d\d)",
        r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?[ -](?P<month>[a-z]{3,9})\.?,?[ -](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d{1,2})(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<serial>[2-6]\d{4})(?:[.,]\d+)?",
    )
]
_SERIAL_EPOCH = date(1899, 12, 30)


def normalize_dates(texts: pl.Series, lines: pl.Series, order: DateOrder | None, log: ProblemLog) -> pl.Series:
    """Rewrite dates in W3C form. Without `order`, the whole column must show whether the day or the month is first."""
    unparsed = texts.filter(parse_timestamps(texts).is_null()).drop_nulls().unique(maintain_order=True)
    matches = (next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None) for text in unparsed)
    dates = {match[0]: match.groupdict() for match in matches if match}
    pairs = {text: (int(parts["left"]), int(parts["right"])) for text, parts in dates.items() if "left" in parts}
    day_first, month_first = (any(pair[side] > 12 for pair in pairs.values()) for side in (0, 1))
    if not order and day_first != month_first:
        order = "day-first" if day_first else "month-first"
    for text, (left, right) in pairs.items():
        if not order and left != right:
            reason = t"a date could be day-first or month-first; say which with {Option('date_order')}"
            log.add_problem(
                Code.INVALID_INPUT, ProblemKind.DATE_AMBIGUOUS, reason, lines.filter(texts == text)[0], text
            )
            dates = {text: parts for text, parts in dates.items() if text not in pairs}
            break
        day, month = (right, left) if order == "month-first" else (left, right)
        dates[text] |= {"day": str(day), "month": str(month)}
    return texts.replace({text: _format_date(parts) or text for text, parts in dates.items()}) if dates else texts


def _format_date(parts: dict[str, Any]) -> str | None:
    if "serial" in parts:
        return (_SERIAL_EPOCH + timedelta(int(parts["serial"]))).isoformat()
    try:
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"][:3].lower()) + 1
        year = int(parts["year"])
        day = date(year + (0 if year > 99 else 1900 if year > 68 else 2000), month, int(parts["day"])).isoformat()
    except ValueError:
        return None
    if not parts["hour"]:
        return day
    hour = int(parts["hour"])
    if parts["meridiem"]:
        hour = hour % 12 + 12 * (parts["meridiem"].lower() == "pm")
    return f"{day}T{hour:02}:{parts['minute']}{parts['second'] or ':00'}"


def normalize_priorities(texts: pl.Series) -> pl.Series:
    """Rewrite a decimal comma, an exponent or full-width digits as a plain decimal."""
    replacements = {}
    for text in texts.drop_nulls().unique():
        number = unicodedata.normalize("NFKC", text).replace(",", ".")
        if re.fullmatch(r"\d{0,9}\.?\d{1,20}(?:[eE][+-]?\d\d?)?", number) and not re.fullmatch(r"[0-9.]+", text):
            replacements[text] = str(float(number))
    return texts.replace(replacements) if replacements else texts


def parse_list_cells(cells: pl.Series, log: ProblemLog) -> pl.Series:
    """Return an extension column from lists, from JSON text or, for images, from plain URLs."""
    dtype = LIST_DTYPES[cells.name]
    if cells.dtype == dtype:
        return cells.fill_null([])
    if not (cells.list.len().sum() if isinstance(cells.dtype, pl.List) else cells.count()):
        return pl.Series(cells.name, [[]], dtype).new_from_index(0, len(cells))

    def parse_cell(cell: Any) -> list[Any]:
        try:
            if isinstance(cell, str) and cell.startswith(("[", "{")):
                cell = json.loads(cell)
            elif isinstance(cell, str):  # In a crawler's export, a column of this name may be a count.
                cell = [url for url in re.split(r"[\s|]+", cell) if "://" in url] if cells.name == "images" else []
            return [cell] if isinstance(cell, dict) else list(cell or ())
        except ValueError, TypeError, RecursionError:
            reason = f"a cell of {cells.name} cannot be read"
            log.add_problem(Code.INVALID_INPUT, ProblemKind.TABLE_CELL_INVALID, reason, value=str(cell))
            return []

    return build_list_column(cells.name, list(map(parse_cell, cells.to_list())))


def build_list_column(name: str, cells: list[list[Any]]) -> pl.Series:
    """Return the extension column `name` from lists of dicts whose keys are in snake_case or camelCase."""
    item_type = next(spec.item for spec in EXTENSIONS if spec.name == name and spec.item)
    try:
        return pl.Series(name, [[_build_record(item_type, item) for item in cell] for cell in cells], LIST_DTYPES[name])
    except TypeError, AttributeError, UnicodeEncodeError:
        fields = ", ".join(spec.name for spec in get_field_specs(item_type)[:4])
        reason = f"{name} must be a list of records, with fields such as {fields}"
        raise SitemapError(Code.INVALID_INPUT, reason) from None


def _build_record(item_type: type, value: Any) -> Any:
    if item_type is str:
        return None if value is None else value.isoformat() if isinstance(value, date) else str(value)
    mapping = {"loc": value} if isinstance(value, str) else value
    record = {}
    for spec in get_field_specs(item_type):
        field = mapping.get(spec.name, mapping.get(to_camel_case(spec.name)))
        record[spec.name] = (
            [_build_record(spec.item, item) for item in field or ()] if spec.item else _build_record(str, field)
        )
    return record
