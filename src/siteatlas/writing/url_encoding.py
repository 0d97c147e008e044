"""Encode URLs as a sitemap requires: absolute, and percent-encoded once. An existing escape is never changed."""

import polars as pl

from siteatlas.core.errors import ProblemLog
from siteatlas.core.text import percent_encode
from siteatlas.parsing.locs import validate_loc
from siteatlas.urls.columns import map_distinct, update_where
from siteatlas.urls.keys import encode_later_hashes, encode_literal_percents
from siteatlas.urls.origins import ORIGIN_PATTERN, canonicalize_origins, strip_origins
from siteatlas.urls.parse import get_origin

# RFC 3986's characters for a path, a query or a fragment. Browsers accept more, but the schema does not.
_SAFE_CHARACTERS = r"A-Za-z0-9\-._~!$&'()*+,;=:@/?"
_ENCODED_URL = rf"^https?://[a-z0-9.\-]+(?::[0-9]{{1,5}})?(?:/(?:[{_SAFE_CHARACTERS}]|%[0-9A-Fa-f]{{2}})*)?$"
_PLAIN = r"A-Za-z0-9\-_~&=+,"
# A control character, a second URL, or a backslash after the host, which parsers read differently.
_AMBIGUOUS_URL = rf"[\x00-\x1f]|\shttps?://|{ORIGIN_PATTERN}\\"


def find_plain_urls(urls: pl.Series, origin: str) -> pl.Series:
    """Mark the URLs on `origin` that need no encoding, and that are their own key in `compute_url_keys`."""
    pattern = rf"^{pl.escape_regex(origin)}(?:/(?:[{_PLAIN}][{_PLAIN}.]*)?)+(?:\?[{_PLAIN}./]+)?$"
    return urls.str.contains(pattern).fill_null(False)


def encode_urls(urls: pl.Series, base_url: str | None) -> pl.Series:
    """Resolve `urls` against `base_url` and encode them. Null marks credentials, or text that is not one URL."""
    return update_where(urls, ~urls.str.contains(_ENCODED_URL), lambda rows: _encode_rows(rows, base_url))


def _encode_rows(urls: pl.Series, base_url: str | None) -> pl.Series:
    urls = update_where(urls, ~urls.str.contains(ORIGIN_PATTERN), lambda rows: _resolve_urls(rows, base_url))
    paths = strip_origins(urls)
    paths = update_where(paths, paths.str.contains("\\", literal=True), _convert_backslashes)
    paths = encode_later_hashes(encode_literal_percents(paths))
    if unsafe := sorted(set(paths.str.replace_all(rf"[{_SAFE_CHARACTERS}%#]+", "").str.join("").item())):
        paths = paths.str.replace_many(unsafe, list(map(percent_encode, unsafe)))
    return (canonicalize_origins(urls) + paths).set(urls.str.contains(_AMBIGUOUS_URL).fill_null(False), None)


def _resolve_urls(urls: pl.Series, base_url: str | None) -> pl.Series:
    if base_url:
        urls = update_where(urls, urls.str.contains("^/[^/]"), lambda paths: get_origin(base_url) + paths)
    log = ProblemLog()
    is_relative = ~urls.str.contains(ORIGIN_PATTERN)
    return update_where(
        urls, is_relative, lambda rows: map_distinct(rows, lambda url: validate_loc(url, None, base_url, log))
    )


def _convert_backslashes(paths: pl.Series) -> pl.Series:
    """Browsers read a backslash before the query as a slash."""
    return paths.str.extract("^[^?#]*", 0).str.replace_all("\\", "/", literal=True) + paths.str.replace("^[^?#]*", "")
