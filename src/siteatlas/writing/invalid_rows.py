"""Find the rows whose URL is not valid in a sitemap."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from siteatlas.core.errors import Code, Problem
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.protocol import MAX_LOC_LENGTH
from siteatlas.urls.columns import update_where
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import canonicalize_origins
from siteatlas.urls.parse import redact_url
from siteatlas.writing.url_encoding import encode_urls, find_plain_urls

INVALID_ROW_SCHEMA = pl.Schema(
    {"sitemap": pl.String(), "line": pl.UInt32(), "loc": pl.String(), "reason": pl.String(), "is_foreign": pl.Boolean()}
)
MAX_LISTED_ROWS = 10
_MIN_URL_LENGTH = 12


def split_invalid_rows(
    rows: pl.DataFrame, base_url: str | None, origins: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the valid rows, with `loc` encoded and its `key`, and the invalid ones. No `origins` allows any."""
    # One pass over all URLs finds the few that encoding and normalization have to examine.
    is_special = ~find_plain_urls(rows["loc"], origins[0]) if origins else rows["loc"].is_not_null()
    urls = update_where(rows["loc"], is_special, lambda special: encode_urls(special, base_url))
    encoded = rows.with_columns(loc=urls, key=update_where(urls, is_special & urls.is_not_null(), compute_url_keys))
    is_valid = urls.str.len_bytes().is_between(_MIN_URL_LENGTH, MAX_LOC_LENGTH)
    is_valid &= urls.str.starts_with(f"{origins[0]}/" if origins else "http")
    if not len(indices := (~is_valid.fill_null(False)).arg_true()):
        return encoded, INVALID_ROW_SCHEMA.to_frame()
    suspect = rows[indices].with_columns(index=indices, url=urls[indices], origin=canonicalize_origins(urls[indices]))
    is_foreign = pl.lit(bool(origins)) & ~pl.col("origin").is_in(list(origins)).fill_null(True)
    loc, length = pl.col("loc"), pl.col("url").str.len_bytes()
    has_other_scheme = loc.str.contains("^[A-Za-z][A-Za-z0-9+.-]*:") & ~loc.str.contains("(?i)^https?:")
    checks = {
        "the URL is not http:// or https://": has_other_scheme,
        "the URL has credentials in it": loc.str.contains("^[^/]*//[^/?#]*@"),
        "this is not one valid absolute URL": pl.col("origin").is_null(),
        f"the URL is not on {' or '.join(origins)}": is_foreign,
        f"the URL has {MAX_LOC_LENGTH + 1:,} characters or more, once encoded": length > MAX_LOC_LENGTH,
        f"the URL is shorter than the {_MIN_URL_LENGTH} characters that the schema requires": length < _MIN_URL_LENGTH,
    }
    reason = pl.coalesce(pl.when(fails).then(pl.lit(text)) for text, fails in checks.items())
    invalid = suspect.with_columns(reason=reason, is_foreign=is_foreign & ~has_other_scheme).drop_nulls("reason")
    is_kept = pl.repeat(True, rows.height, eager=True).scatter(invalid["index"], False)
    return encoded.filter(is_kept), invalid.select(INVALID_ROW_SCHEMA.names())


def convert_to_problems(invalid_rows: pl.DataFrame) -> list[Problem]:
    return [
        Problem(Code.INVALID_URL, reason, document, None, line, False, ProblemKind.LOC_INVALID, loc and redact_url(loc))
        for document, line, loc, reason, *_ in invalid_rows.iter_rows()
    ]


def add_occurrence_count(problem: Problem, count: int) -> Problem:
    """Count `count` further rows in `problem`, without their lines and values: there may be millions."""
    return replace(problem, others=((None, None),) * count)
