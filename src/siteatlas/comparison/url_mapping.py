"""Origins and prefixes that a comparison treats as equal: production and its preview, and the `map` option."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

lazy import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Strings, to_list
from siteatlas.model.scan import Scan
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import ORIGIN_PATTERN, extract_origin, extract_origins, strip_origin
from siteatlas.urls.parse import get_origin, redact_url, to_request_url
lazy from siteatlas.urls.columns import update_where


class PrefixRule(NamedTuple):
    """Two origins with an optional path, or two paths on any origin. Neither ends in a slash."""

    source: str
    target: str

    def rewrite_url(self, url: str) -> str | None:
        """Replace `source` with `target`, or return None if `url` is not under `source`."""
        origin = "" if "://" in self.source else extract_origin(url) or ""
        remainder = url[len(origin + self.source) :]
        is_match = url.startswith(origin + self.source) and remainder[:1] in ("", "/", "?")
        return origin + self.target + remainder if is_match else None


@dataclass(frozen=True)
class UrlMapping:
    """The rewrite that a comparison applies to both sides: first `merged[1]` to `merged[0]`, then `prefixes`."""

    merged: tuple[str, str] | None = None
    """The origins of BEFORE and AFTER, if they count as one."""
    prefixes: tuple[PrefixRule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.merged or self.prefixes)

    def map_urls(self, urls: pl.Series) -> pl.Series:
        if not self.merged:
            return _apply_rules(urls, self.prefixes)
        merge = PrefixRule(self.merged[1], self.merged[0])
        rules = [PrefixRule(*(merge.rewrite_url(prefix) or prefix for prefix in rule)) for rule in self.prefixes]
        return _apply_rules(_apply_rules(urls, [merge]), rules)


def parse_prefix_rules(value: Strings | Mapping[str, str]) -> tuple[PrefixRule, ...]:
    pairs = value.items() if isinstance(value, Mapping) else (text.partition("=")[::2] for text in to_list(value))
    return tuple(_parse_prefix_rule(source.strip(), target.strip()) for source, target in pairs)


def is_under_prefix(url: str, prefix: str) -> bool:
    return PrefixRule(prefix, "").rewrite_url(url) is not None


def get_effective_origin(scan: Scan) -> str | None:
    """Return the origin of `scan`, or the HTTPS or `www.` variant of it that served the sitemaps."""
    if not scan.origin:
        return None
    origins = (get_origin(document.address) for document in scan.documents if document.address and document.kind)
    return next((origin for origin in origins if get_site_key(origin) == get_site_key(scan.origin)), scan.origin)


def build_url_mapping(before: Scan, after: Scan, merge_origins: bool, prefixes: tuple[PrefixRule, ...]) -> UrlMapping:
    old, new = get_effective_origin(before), get_effective_origin(after)
    should_merge = merge_origins and before.origin != after.origin and old != new
    return UrlMapping((old, new) if should_merge and old and new else None, prefixes)


def _parse_prefix_rule(source: str, target: str) -> PrefixRule:
    if (
        not (source and target)
        or source.startswith("/") != target.startswith("/")
        or re.search("[?#]", source + target)
    ):
        forms = "two URLs (https://old.example.com=https://example.com/v2) or two paths (/v1=/v2)"
        raise SitemapError(Code.INVALID_INPUT, t"{Option('map')} takes FROM=TO: {forms}")
    base = "https://localhost" if source.startswith("/") else ""
    try:
        urls = [to_request_url(base + end if base or "://" in end else f"https://{end}") for end in (source, target)]
    except SitemapError as error:
        reason = t"{Option('map')} {redact_url(source)}={redact_url(target)}: {error.reason}"
        raise SitemapError(Code.INVALID_INPUT, reason) from None
    return PrefixRule(*(key.removeprefix(base).rstrip("/") for key in compute_url_keys(pl.Series(urls))))


def _apply_rules(urls: pl.Series, rules: Sequence[PrefixRule]) -> pl.Series:
    """The longest prefix wins. A target maps to itself, so that /docs=/docs/v2 does not rewrite /docs/v2 again."""
    rewrites = {source: target for source, target in rules if source != target}
    targets = {rule.target: rule.target for rule in rules if any(is_under_prefix(rule.target, p) for p in rewrites)}
    is_unclaimed = None
    for source, target in sorted((targets | rewrites).items(), key=lambda rule: -len(rule[0])):
        start = "^" if "://" in source else ORIGIN_PATTERN
        is_match = urls.str.contains(f"{start}{pl.escape_regex(source)}(?:$|[/?#])").fill_null(False)
        is_match = is_match if is_unclaimed is None else is_match & is_unclaimed
        is_unclaimed = ~is_match if is_unclaimed is None else is_unclaimed & ~is_match
        if source != target:
            urls = update_where(urls, is_match, partial(_replace_prefixes, source=source, target=target))
    return urls


def _replace_prefixes(urls: pl.Series, source: str, target: str) -> pl.Series:
    url = pl.col("url")
    origin = pl.lit("") if "://" in source else extract_origins(url)
    remainder = url.str.strip_prefix(origin + source)
    if not strip_origin(target) and source != extract_origin(source):  # The result must keep a path.
        remainder = pl.when(remainder.str.starts_with("/")).then(remainder).otherwise("/" + remainder)
    return urls.to_frame("url").select(pl.concat_str(origin + target, remainder).alias(urls.name)).to_series()
