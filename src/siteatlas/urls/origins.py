"""Split a URL into its origin and the rest."""

import re

lazy import polars as pl
lazy from ada_url import URL

lazy from siteatlas.urls.columns import map_distinct

SCHEME_PATTERN = r"[A-Za-z][A-Za-z0-9+.-]*"
ORIGIN_PATTERN = rf"^{SCHEME_PATTERN}://[^/?#\\]*"
"""The scheme and authority, for Polars and `re`. As in a browser, a backslash ends the authority."""


def extract_origins[T: (pl.Series, pl.Expr)](urls: T) -> T:
    """Return the scheme and authority of each URL as written, or null for a relative URL."""
    return urls.str.extract(ORIGIN_PATTERN, 0)


def strip_origins[T: (pl.Series, pl.Expr)](urls: T) -> T:
    """Return the path, query and fragment of each URL."""
    return urls.str.replace(ORIGIN_PATTERN, "")


def extract_origin(url: str) -> str | None:
    return match[0] if (match := re.match(ORIGIN_PATTERN, url)) else None


def strip_origin(url: str) -> str:
    return url.removeprefix(extract_origin(url) or "")


def split_origin(url: str) -> tuple[str, str]:
    """Split a canonical HTTP(S) URL into its origin and the rest. A crawl calls this per link, so it has no regex."""
    index = url.index("/", 8)
    return url[:index], url[index:]


def canonicalize_origins(urls: pl.Series) -> pl.Series:
    """Return the WHATWG origin of each HTTP(S) or FTP URL, or null if it is invalid or has credentials."""
    return map_distinct(extract_origins(urls), _canonicalize_origin)


def _canonicalize_origin(origin: str) -> str | None:
    try:
        parsed = URL(f"{origin}/")
    except ValueError:
        return None
    is_valid = parsed.protocol in ("http:", "https:", "ftp:") and not (parsed.username or parsed.password)
    return parsed.origin if is_valid else None
