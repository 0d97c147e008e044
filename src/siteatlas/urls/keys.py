"""Normalize a column of URLs. Only those that column expressions cannot handle go to the URL parser."""

import string
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import quote

import polars as pl

from siteatlas.core.errors import SitemapError
from siteatlas.urls.columns import update_where
from siteatlas.urls.normalization import ENCODED_CHARACTER, NormalizationOptions, lowercase_encoded, uppercase_escapes
from siteatlas.urls.origins import canonicalize_origins, strip_origins
from siteatlas.urls.parse import parse_url

MAX_SCALAR_URLS = 300
"""Up to this many URLs, calling the parser is faster than compiling the expressions."""

_SAFE = r"A-Za-z0-9_~!$&()*+,;=:@\[\]\-"
_NON_DOT_ESCAPE = r"%(?:[013-9A-F][0-9A-F]|2[0-9A-DF])"
# A path and query that the parser would not change: no dot segment, nothing to encode, and escapes in upper case.
_CANONICAL_TARGET = (
    rf"(?:/(?:\.*(?:[{_SAFE}']|{_NON_DOT_ESCAPE})(?:[{_SAFE}'.]|%[0-9A-F]{{2}})*)?)+"
    rf"(?:\?(?:[{_SAFE}./?|]|%[0-9A-F]{{2}})*)?$"
)
_ESCAPES = [f"%{first}{second}" for first in string.hexdigits for second in string.hexdigits]
# RFC 3986's unreserved characters, and those that it forbids but browsers send unencoded. Encoding either kind does
# not change a URL's meaning.
_DECODED_ESCAPES = {f"%{ord(text):02X}": text for text in string.ascii_letters + string.digits + "-._~[]|^`{}\\"}


def normalize_urls(
    urls: pl.Series, options: NormalizationOptions, rewrite: Callable[[pl.Series], pl.Series] = lambda urls: urls
) -> pl.Series:
    """Return `normalize_url` of each URL with escapes in upper case, or null where that raises.

    `rewrite` is applied to the canonical form, before `options`.
    """
    return _apply_options(rewrite(_canonicalize_urls(urls.cast(pl.String), options.strip_hash)), options).alias(
        urls.name
    )


def unify_escapes(urls: pl.Series, has_fragments: bool) -> pl.Series:
    """Give canonical URLs one spelling for each character that has an equivalent percent-encoded form."""
    has_percent = urls.str.contains("%", literal=True)
    urls = update_where(
        urls, has_percent, lambda rows: encode_literal_percents(rows).str.replace_many(_DECODED_ESCAPES)
    )
    return encode_later_hashes(urls) if has_fragments else urls


def encode_literal_percents(urls: pl.Series) -> pl.Series:
    """Encode each percent sign that starts no escape."""
    return update_where(
        urls,
        urls.str.contains("%[[:xdigit:]]?(?:[[:^xdigit:]]|$)"),
        lambda rows: rows.str.replace_all("%", "%25").str.replace_all("%25([[:xdigit:]]{2})", "%$1"),
    )


def encode_later_hashes(urls: pl.Series) -> pl.Series:
    """Encode each `#` inside a fragment."""
    return update_where(
        urls,
        urls.str.contains("#.*#"),
        lambda rows: rows.str.extract("^[^#]*#", 0) + rows.str.replace("^[^#]*#", "").str.replace_all("#", "%23"),
    )


def _canonicalize_urls(urls: pl.Series, strip_hash: bool) -> pl.Series:
    """Pass the URLs that are already canonical with one regular expression, for the origins of a sample."""
    if len(urls) <= MAX_SCALAR_URLS:
        return _parse_urls(urls, strip_hash)
    origins = _canonicalize_http_origins(urls.gather_every(len(urls) // 32)).drop_nulls().unique().sort()
    alternatives = "|".join(map(pl.escape_regex, origins)) or "https://localhost"
    is_canonical = urls.str.contains(f"^(?:{alternatives}){_CANONICAL_TARGET}")
    return update_where(urls, ~is_canonical, partial(_canonicalize_rows, strip_hash=strip_hash))


def _canonicalize_rows(urls: pl.Series, strip_hash: bool) -> pl.Series:
    """Handle other origins, fragments, non-ASCII text and escapes in lower case."""
    if len(urls) <= MAX_SCALAR_URLS:
        return _parse_urls(urls, strip_hash)
    targets = strip_origins(urls)
    if strip_hash:
        has_fragment = targets.str.contains("#", literal=True)
        targets = update_where(targets, has_fragment, lambda rows: rows.str.replace(r"(?s)#.*", ""))
    targets = _uppercase_escapes(targets)
    for sample_size in (2_000, len(targets)):  # A sample has nearly all of an alphabet, and is faster to search.
        is_non_ascii = targets.str.len_bytes() != targets.str.len_chars()
        targets = update_where(targets, is_non_ascii, partial(_encode_non_ascii, sample_size=sample_size))
    keys = _canonicalize_http_origins(urls) + targets
    indices = (keys.is_null() | ~targets.str.contains(f"^{_CANONICAL_TARGET}")).arg_true()
    return keys.scatter(indices, _parse_urls(urls.gather(indices), strip_hash)) if len(indices) else keys


def _canonicalize_http_origins(urls: pl.Series) -> pl.Series:
    origins = canonicalize_origins(urls)
    return origins.set(origins.str.starts_with("ftp:").fill_null(False), None)


def _encode_non_ascii(texts: pl.Series, sample_size: int) -> pl.Series:
    characters = set(texts.head(sample_size).str.replace_all(r"[\x00-\x7f]+", "").str.join("").item())
    return _replace_substrings(texts, characters, quote)


def _replace_substrings(texts: pl.Series, substrings: Iterable[str], convert: Callable[[str], str]) -> pl.Series:
    replacements = {text: converted for text in substrings if (converted := convert(text)) != text}
    return texts.str.replace_many(replacements) if replacements else texts


def _uppercase_escapes(texts: pl.Series) -> pl.Series:
    has_lowercase = texts.str.contains(r"%(?:[a-f][0-9A-Fa-f]|[0-9A-F][a-f])")
    return update_where(texts, has_lowercase, lambda rows: _replace_substrings(rows, _ESCAPES, str.upper))


def _parse_urls(urls: pl.Series, strip_hash: bool) -> pl.Series:
    def parse_href(url: str | None) -> str | None:
        try:
            href = parse_url(url or "").href
        except SitemapError:
            return None
        return uppercase_escapes(href.partition("#")[0] if strip_hash else href)

    return pl.Series(urls.name, list(map(parse_href, urls.to_list())), pl.String)


def _apply_options(urls: pl.Series, options: NormalizationOptions) -> pl.Series:
    """Rebuild only the URLs that `options` can change."""
    triggers = {
        "[A-Z%]": options.lowercase_path,
        "/(?:$|[?#])": options.strip_trailing_slash,
        r"\?": options.sort_query or options.removed_parameter_globs,
    }
    pattern = "|".join(trigger for trigger, is_enabled in triggers.items() if is_enabled)
    return update_where(urls, urls.str.contains(pattern), partial(_rebuild_urls, options=options)) if pattern else urls


def _rebuild_urls(urls: pl.Series, options: NormalizationOptions) -> pl.Series:
    address, fragment = urls.str.splitn("#", 2).struct.unnest()
    page, query = address.str.splitn("?", 2).struct.unnest()
    if options.lowercase_path:
        page = _uppercase_escapes(page.str.to_lowercase())
        encoded = page.filter(page.str.contains("%", literal=True)).str.extract_all(ENCODED_CHARACTER)
        page = _replace_substrings(page, encoded.explode().drop_nulls().unique(), lowercase_encoded)
    if options.strip_trailing_slash:
        page = page.str.strip_chars_end("/")
        page = update_where(page, page.str.count_matches("/", literal=True) == 2, lambda origins: origins + "/")
    if options.sort_query or options.removed_parameter_globs:
        query = update_where(query, query.is_not_null(), partial(_normalize_queries, options=options))
    return page + ("?" + query).fill_null("") + ("#" + fragment).fill_null("")


def _normalize_queries(queries: pl.Series, options: NormalizationOptions) -> pl.Series:
    text = pl.col("text")
    parameters = queries.str.split("&").to_frame("text").with_row_index().explode("text").filter(text != "")
    parameters = parameters.with_columns(name=text.str.splitn("=", 2).struct[0])
    if options.removed_parameter_globs:
        kept_names = pl.Series(list(filter(options.keeps_parameter, parameters["name"].unique())), dtype=pl.String)
        parameters = parameters.filter(pl.col("name").is_in(kept_names.implode()))
    if options.sort_query:
        parameters = parameters.sort("index", "name", maintain_order=True)
    joined = parameters.group_by("index").agg("text").with_columns(text.list.join("&"))
    return queries.clear(len(queries)).scatter(joined["index"], joined["text"])
