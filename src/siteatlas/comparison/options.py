"""The options of a comparison."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from siteatlas.comparison.url_mapping import PrefixRule, parse_prefix_rules
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import ReadOptions, Strings, to_list
from siteatlas.urls.normalization import NormalizationOptions

TEXT_FIELDS = ("lastmod", "changefreq", "priority")
COMPARED_FIELDS = (*TEXT_FIELDS, "alternates", "images", "videos", "news")
_FIELD_ALIASES = {"hreflang": "alternates", "alternate": "alternates", "image": "images", "video": "videos"}


@dataclass(frozen=True)
class ComparisonOptions(NormalizationOptions):
    """The keywords of `diff` that define a difference. They are validated on construction, before any read."""

    keep_hash: bool = False
    lexical: bool = False
    ignore: Strings = ()
    exact_origin: bool = False
    map: Strings | Mapping[str, str] = ()
    preview: bool = False
    domain_move: bool = False
    moves: bool = True
    no_moves: bool = False
    pages: bool = False
    include: Strings = ()
    exclude: Strings = ()

    def __post_init__(self) -> None:
        if self.preview and not self.merges_origins:
            other = Option("domain_move" if self.domain_move else "exact_origin")
            reason = t"{Option('preview')} counts two origins as one and {other} does not: give only one of them"
            raise SitemapError(Code.INVALID_INPUT, reason)
        _ = self.fields, self.prefixes

    @cached_property
    def identity(self) -> NormalizationOptions:
        return replace(self, strip_hash=False) if self.keep_hash else self

    @property
    def merges_origins(self) -> bool:
        return not (self.exact_origin or self.domain_move)

    @cached_property
    def fields(self) -> tuple[str, ...]:
        ignored = [_FIELD_ALIASES.get(name, name) for name in split_names(self.ignore)]
        if unknown := [name for name in ignored if name not in COMPARED_FIELDS]:
            reason = t"{Option('ignore')} has no field {unknown[0]!r}: choose from {', '.join(COMPARED_FIELDS)}"
            raise SitemapError(Code.INVALID_INPUT, reason)
        return tuple(name for name in (TEXT_FIELDS if self.lexical else COMPARED_FIELDS) if name not in ignored)

    @cached_property
    def prefixes(self) -> tuple[PrefixRule, ...]:
        return parse_prefix_rules(self.map)


class ComparisonKeywords(ReadOptions, total=False):
    """The keywords of `ComparisonOptions` and of a scan, for type checkers."""

    keep_hash: bool
    strip_hash: bool
    sort_query: bool
    strip_trailing_slash: bool
    lowercase_path: bool
    remove_query_params: Strings
    lexical: bool
    ignore: Strings
    exact_origin: bool
    map: Strings | Mapping[str, str]
    preview: bool
    domain_move: bool
    moves: bool
    no_moves: bool


class DiffKeywords(ComparisonKeywords, total=False):
    """Adds the keywords of `DiffGate`, and `pages`."""

    fail_on: Strings
    max_removed: int | str | None
    allow: Strings | os.PathLike[str] | None
    redirects: str | os.PathLike[str] | None
    platform: str | None
    pages: bool


def pop_options[T](options_type: type[T], keywords: dict[str, Any]) -> T:
    """Remove the fields of the dataclass `options_type` from `keywords`, and construct it from them."""
    names = [field.name for field in fields(options_type)]  # type: ignore[arg-type]
    return options_type(**{name: keywords.pop(name) for name in names if name in keywords})


def split_names(value: Strings) -> list[str]:
    """Like `split_values`, in lower case. An empty name is kept, so that an unset CI variable is an error."""
    return [name.strip().lower() for item in to_list(value) for name in item.split(",")]
