"""Parse `lastmod` text to UTC timestamps. A time with no zone is UTC, so no result depends on the machine."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import polars as pl

TIMESTAMP_DTYPE = pl.Datetime("us", "UTC")
_ZONED_FORMAT = "%Y-%m-%dT%H:%M:%S%.f%#z"
_W3C = (
    r"^(?<year>[0-9]{4})(?:-(?<month>[0-9]{2})(?:-(?<day>[0-9]{2})"
    r"(?:[Tt ](?<minute>[0-9]{2}:[0-9]{2})(?<second>:[0-9]{2}(?:\.[0-9]+)?)?)?"
    r" ?(?:[Zz]|UTC|GMT|(?<zone>[+-][0-9]{2}(?::?[0-9]{2})?))?)?)?$"
)
_RFC_822 = (
    r"^(?:[A-Za-z]{3,9}, *)?[0-9]{1,2} [A-Za-z]{3,9} [0-9]{2,4} [0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?"
    r"(?: (?:[+-][0-9]{4}|Z|UTC?|GMT|[ECMP][SD]T))?$"
)
# Outside this range a date is a placeholder (0001-01-01), or overflows a datetime in some zones.
_MIN_TIMESTAMP, _MAX_TIMESTAMP = datetime(1000, 1, 1, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC)


def parse_timestamps(texts: pl.Series) -> pl.Series:
    """Parse W3C and RFC 822 dates. Invalid or ambiguous text gives null."""
    timestamps = pl.Series(texts.name, [None], TIMESTAMP_DTYPE).new_from_index(0, len(texts))
    for parse in (_parse_utc, _parse_date, _parse_zoned, _parse_w3c, _parse_rfc_822):
        if timestamps.null_count() == texts.null_count():
            break
        if timestamps.null_count() == len(texts):
            timestamps = parse(texts)
        else:
            rows = (timestamps.is_null() & texts.is_not_null()).arg_true()
            timestamps = timestamps.scatter(rows, parse(texts.gather(rows)))
    is_out_of_range = ~timestamps.is_between(_MIN_TIMESTAMP, _MAX_TIMESTAMP)
    if is_out_of_range.any():
        timestamps = timestamps.set(is_out_of_range.fill_null(False), None)
    return timestamps.alias(texts.name)


def parse_period(text: str) -> tuple[datetime, datetime] | None:
    """Return the start of the period and the first instant after it: `2026-05` is all of May. None if it is invalid."""
    if (start := parse_timestamps(pl.Series([text]))).has_nulls():
        return None
    is_date = re.fullmatch(r"\d{4}(-\d\d){0,2}", text)
    length = ("1y", "1mo", "1d")[text.count("-")] if is_date else "1us" if "." in text else "1s"
    return start[0], start.dt.offset_by(length).clip(upper_bound=_MAX_TIMESTAMP)[0]


def _parse_utc(texts: pl.Series) -> pl.Series:
    """Polars parses a fixed-width format six times faster than one with a zone."""
    local = texts.str.strip_suffix("+00:00").str.strip_suffix("Z")
    return local.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False).cast(TIMESTAMP_DTYPE)


def _parse_zoned(texts: pl.Series) -> pl.Series:
    return texts.str.to_datetime(_ZONED_FORMAT, time_unit="us", time_zone="UTC", strict=False, cache=False)


def _parse_date(texts: pl.Series) -> pl.Series:
    return texts.str.to_date("%Y-%m-%d", strict=False, cache=False).cast(TIMESTAMP_DTYPE)


def _parse_w3c(texts: pl.Series) -> pl.Series:
    defaults = (("-", "month", "01"), ("-", "day", "01"), ("T", "minute", "00:00"), ("", "second", ":00"))
    components = [
        separator + pl.col(name).fill_null(default) for separator, name, default in (*defaults, ("", "zone", "Z"))
    ]
    return _parse_zoned(
        texts.str.extract_groups(_W3C).struct.unnest().select(pl.concat_str("year", *components)).to_series()
    )


def _parse_rfc_822(texts: pl.Series) -> pl.Series:
    parsed = {}
    for text in texts.filter(texts.str.contains(_RFC_822)).unique():
        try:
            timestamp = parsedate_to_datetime(text)
            parsed[text] = timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
        except ValueError, OverflowError:
            continue
    return texts.replace_strict(
        list(parsed), pl.Series(list(parsed.values()), dtype=TIMESTAMP_DTYPE), default=None
    ).cast(TIMESTAMP_DTYPE)
