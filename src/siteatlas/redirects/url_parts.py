"""Split the two ends of redirects into columns. Each end is a URL, or a bare path on an unnamed site."""

import polars as pl

from siteatlas.redirects.rules import UNNAMED_ORIGIN
from siteatlas.urls.keys import normalize_urls
from siteatlas.urls.normalization import NormalizationOptions
from siteatlas.urls.parse import parse_url

_URL_PARTS = (
    r"^(?P<scheme>https?)://(?P<host>[a-z0-9_\[][a-z0-9_.:\[\]-]*)"
    r'(?P<path>/[!-~&&[^"<>?]]*)(?:\?(?P<query>[!-~&&[^"<>]]+)?)?$'
)
_BYTE_BY_ESCAPE = {f"%{byte:02X}": chr(byte) for byte in range(256)}


def split_urls(urls: pl.Series) -> pl.DataFrame:
    """Return the canonical `scheme`, `host`, `path` and `query` of each URL, and `key`, which joins them.

    A bare path has an empty scheme and host. Every column is null for text that no redirect can hold.
    """
    text = pl.col("text")
    is_bare = text.str.starts_with("/")
    frame = urls.cast(pl.String).to_frame("text")
    absolute_urls = frame.select(pl.when(is_bare).then(UNNAMED_ORIGIN + text).otherwise(text)).to_series()
    parts = normalize_urls(absolute_urls, NormalizationOptions()).str.extract_groups(_URL_PARTS).struct.unnest()
    is_valid = pl.col("path").is_not_null() & ~text.str.contains(r"[\x00-\x1f\x7f]")
    is_valid &= ~(is_bare & pl.col("path").str.starts_with("//"))  # As a target, it would name a host.
    frame = frame.hstack(parts).with_columns(
        pl.when(is_bare).then(pl.lit("")).otherwise(name).alias(name) for name in ("scheme", "host")
    )
    frame = frame.select(pl.when(is_valid).then(name) for name in parts.columns)
    return frame.with_columns(key=build_origin() + pl.col("path") + prefix_query(pl.col("query")))


def build_origin(column_prefix: str = "") -> pl.Expr:
    """Join the `scheme` and `host` columns. The result is empty for a bare path."""
    host = pl.col(f"{column_prefix}host")
    return pl.when(host == "").then(host).otherwise(pl.col(f"{column_prefix}scheme") + "://" + host)


def prefix_query(query: pl.Expr) -> pl.Expr:
    return ("?" + query).fill_null("")


def restore_escape_case(url: pl.Expr, canonical_part: pl.Expr, part_pattern: str) -> pl.Expr:
    """Return `canonical_part` with its escapes in the letter case of `url`, for servers that do not decode."""
    part = url.str.extract(part_pattern)
    differs_only_in_case = (part.str.to_lowercase() == canonical_part.str.to_lowercase()) & ~part.str.contains("[^ -~]")
    return pl.when(differs_only_in_case).then(part).otherwise(canonical_part)


def extract_fragments(urls: pl.Series) -> pl.Series:
    """Return each URL's encoded fragment with its `#`, or an empty string."""
    fragments = urls.str.extract("(#.+)").fill_null("")
    unencoded = fragments.filter(fragments.str.contains(r"[^#0-9A-Za-z_.-]")).unique()
    encoded = {fragment: parse_url(fragment, UNNAMED_ORIGIN).hash for fragment in unencoded}
    return fragments.replace(encoded) if encoded else fragments


def decode_path(path: pl.Expr) -> pl.Expr:
    """Return a canonical path as nginx and Apache match it: one character per byte, with slashes merged."""
    return decode_escapes(path).str.replace_all("//+", "/")


def decode_escapes(path: pl.Expr) -> pl.Expr:
    """Replace each escape of a canonical path by the Latin-1 character of its byte."""
    return path.str.replace_many(_BYTE_BY_ESCAPE)
