"""URL normalization: `normalize_url` for one URL, and `compute_url_keys` for a column."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import quote, unquote, unquote_plus

lazy import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import Strings, split_values
from siteatlas.urls.origins import ORIGIN_PATTERN
from siteatlas.urls.parse import parse_url
lazy from siteatlas.urls.keys import normalize_urls, unify_escapes

ENCODED_CHARACTER = r"%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f])+"
_ESCAPE = r"%[0-9A-Fa-f]{2}"


@dataclass(frozen=True)
class NormalizationOptions:
    """The differences to ignore in addition to those that the WHATWG URL standard removes."""

    strip_hash: bool = True
    sort_query: bool = False
    strip_trailing_slash: bool = False
    lowercase_path: bool = False
    remove_query_params: Strings = ()

    @cached_property
    def removed_parameter_globs(self) -> list[str]:
        """Brackets are escaped, so that they are literal in a name such as `filter[size]`."""
        return [name.replace("[", "[[]") for name in split_values(self.remove_query_params)]

    def keeps_parameter(self, parameter: str) -> bool:
        name = unquote_plus(parameter.partition("=")[0])
        return not any(fnmatchcase(name, glob) for glob in self.removed_parameter_globs)


def normalize_url(
    url: str,
    *,
    strip_hash: bool = True,
    sort_query: bool = False,
    strip_trailing_slash: bool = False,
    lowercase_path: bool = False,
    remove_query_params: Strings = (),
) -> str:
    """Return the WHATWG canonical form of an absolute HTTP(S) URL with no credentials, or raise INVALID_URL."""
    if not isinstance(url, str):
        raise SitemapError(Code.INVALID_URL, f"url must be a str, got {type(url).__name__}")
    href = parse_url(url).href
    if not (sort_query or strip_trailing_slash or lowercase_path or remove_query_params):
        return href.partition("#")[0] if strip_hash else href
    origin, path, query, fragment = re.findall(rf"({ORIGIN_PATTERN})([^?#]*)(\?[^#]*)?(#.*)?", href)[0]
    if lowercase_path:
        path = re.sub(rf"{ENCODED_CHARACTER}|{_ESCAPE}|[A-Z]+", _lowercase_match, path)
    if strip_trailing_slash:
        path = path.rstrip("/") or "/"
    if sort_query or remove_query_params:
        options = NormalizationOptions(remove_query_params=remove_query_params)
        parameters = list(filter(options.keeps_parameter, filter(None, query[1:].split("&"))))
        if sort_query:
            parameters.sort(key=lambda parameter: parameter.partition("=")[0])
        query = f"?{'&'.join(parameters)}" if parameters else ""
    return f"{origin}{path}{query}{'' if strip_hash else fragment}"


def _lowercase_match(match: re.Match[str]) -> str:
    return lowercase_encoded(match[0]) if match[0].startswith("%") else match[0].lower()


def uppercase_escapes(url: str) -> str:
    return re.sub(_ESCAPE, lambda match: match[0].upper(), url) if "%" in url else url


def lowercase_encoded(escapes: str) -> str:
    """Return one percent-encoded character in lower case, still encoded."""
    character = unquote(escapes)
    if character.isascii() or character.lower() == character or "\ufffd" in character:
        return escapes
    return quote(character.lower())


def compute_url_keys(
    urls: pl.Series,
    options: NormalizationOptions | None = None,
    rewrite: Callable[[pl.Series], pl.Series] = lambda urls: urls,
    *,
    keep_invalid: bool = True,
) -> pl.Series:
    """Return keys that are equal for the spellings of one page: `normalize_urls`, with `unify_escapes`.

    A URL that cannot be normalized is its own key if `keep_invalid` is true, and null otherwise.
    """
    options = options or NormalizationOptions()
    keys = normalize_urls(urls, options, lambda canonical: rewrite(unify_escapes(canonical, not options.strip_hash)))
    return keys.fill_null(urls) if keep_invalid and keys.null_count() else keys
