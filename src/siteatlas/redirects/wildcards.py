"""Replace many rules by one wildcard rule, where it explains them all and matches no live page."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from siteatlas.redirects.match_conditions import MAX_SKIPPED_SEGMENTS, WILDCARD_SCHEMA, needs_host
from siteatlas.redirects.merging import find_current_routes
from siteatlas.redirects.rule_set import RuleSet
from siteatlas.redirects.rules import UNNAMED_ORIGIN, RequestUrl
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.url_parts import build_origin, split_urls

MIN_RULES_PER_WILDCARD = 5
_MAX_WILDCARDS, _MAX_CAPTURED_SEGMENTS, _MAX_PREFIX_LENGTH = 100, 8, 200
_SUFFIX = re.compile(r"(?:/index)?\.[A-Za-z]\w{1,4}$|/$|$", re.ASCII)
_PLAIN_PREFIX = re.compile(r"(?:https?://[\w.:-]+)?/[\w/.~-]*", re.ASCII)


class WildcardShape(NamedTuple):
    """A source is `prefix`, `skipped_count` numeric segments, any text and `suffix`. The target keeps that text."""

    prefix: str
    skipped_count: int
    suffix: str
    target_prefix: str
    target_suffix: str


class WildcardContext(NamedTuple):
    protected_urls: pl.Series
    """Live pages and files, and URLs that other rules redirect. No wildcard may match one."""
    undecided_urls: pl.Series
    """Old URLs with no accepted target. No wildcard may send one to a live page."""


class WildcardSelection(NamedTuple):
    rules: pl.DataFrame
    """The rules, then the wildcards. A wildcard has the same `wildcard_index` as the rules that it replaces."""
    undecided_count: int = 0
    """The number of undecided URLs that a wildcard redirects to a missing page."""


class _SortedUrls:
    def __init__(self, urls: pl.Series) -> None:
        self.table = split_urls(urls).drop_nulls("path").sort("path")
        self._paths = self.table["path"].to_list()

    def has_path(self, path: str) -> bool:
        return self._paths[(index := bisect_left(self._paths, path)) : index + 1] == [path]

    def find_matches(self, shape: WildcardShape, rule: dict[str, object]) -> Iterator[RequestUrl]:
        """Yield every URL that the wildcard may match on any server. One URL stands for a host that it excludes."""
        stem = shape.prefix.removesuffix("/")
        start = bisect_left(self._paths, stem)
        rows = self.table.slice(start, bisect_left(self._paths, f"{stem}0") - start)
        pattern = f"^{re.escape(stem)}(?:/[^/]+){{{shape.skipped_count}}}(?:/.*)?{re.escape(shape.suffix)}/?$"
        rows = rows.filter(pl.col("path").str.contains(pattern))
        if rule["needs_host"]:
            rows = rows.filter(pl.col("host").is_in([rule["host"], ""]) | pl.col("host").is_first_distinct())
        origin = build_origin().replace("", rule["origin"] or UNNAMED_ORIGIN)
        return map(RequestUrl.from_text, rows.select(origin + pl.col("path")).to_series())


def select_wildcards(rules: pl.DataFrame, server_format: ServerFormat, context: WildcardContext) -> WildcardSelection:
    """Every candidate is checked by evaluating its own text, as `server_format` reads it."""
    columns = [*rules.columns, "wildcard_index"]
    rules = rules.with_columns(needs_host=needs_host(), origin=build_origin())
    protected = _SortedUrls(pl.concat([context.protected_urls, rules["target"]]))
    undecided = _SortedUrls(context.undecided_urls)
    indexes_by_shape = _group_by_shape(rules)
    selected: list[pl.DataFrame] = []
    covered: dict[int, int] = {}
    undecided_urls: set[RequestUrl] = set()

    def parse_wildcards(wildcards: pl.DataFrame) -> RuleSet:
        return server_format.parse_rules(RuleSource(server_format.format_rules(wildcards), ".conf"))

    for (_, shape), indexes in indexes_by_shape:
        indexes = [index for index in indexes if index not in covered]
        if len(indexes) < MIN_RULES_PER_WILDCARD or len(selected) == _MAX_WILDCARDS:
            continue
        wildcard = rules[indexes[0]].with_columns(pl.DataFrame([shape], WILDCARD_SCHEMA, orient="row"))
        rule_set, rule = parse_wildcards(wildcard), wildcard.row(0, named=True)
        protected_responses = filter(None, map(rule_set.find_response, protected.find_matches(shape, rule)))
        if any(response.location for response in protected_responses) or _is_open_redirect(rule_set, rule):
            continue
        responses = ((url, rule_set.find_response(url)) for url in undecided.find_matches(shape, rule))
        targets = {
            url: target for url, response in responses if response and (target := response.resolve_location(url))
        }
        is_guess = any(protected.has_path(target.path) for target in targets.values())
        if not is_guess and find_current_routes(rules[indexes[0]], rule_set)["is_served"].item():
            covered |= dict.fromkeys(indexes, len(selected))
            selected.append(wildcard.with_columns(wildcard_index=pl.lit(len(selected), pl.Int32)))
            undecided_urls.update(targets)
    wildcard_indexes = pl.Series("wildcard_index", map(covered.get, range(rules.height)), pl.Int32)
    if not selected:
        return WildcardSelection(rules.with_columns(wildcard_indexes).select(columns))
    wildcards = pl.concat(selected).sort(pl.col("prefix").str.len_bytes(), "skipped_count", "suffix", descending=True)
    # A rule stays if a more specific wildcard matches it first.
    is_served = find_current_routes(rules, parse_wildcards(wildcards))["is_served"]
    table = pl.concat([rules.with_columns(wildcard_indexes.set(~is_served, None)), wildcards]).select(columns)
    return WildcardSelection(table, len(undecided_urls))


def _group_by_shape(rules: pl.DataFrame) -> list[tuple[tuple[str, WildcardShape], list[int]]]:
    """Return the rules that each origin and shape explains: the most rules first, then the most specific shape."""
    is_plain = pl.col("forwards_query") & ~(pl.col("only_scheme") | pl.col("match_raw") | pl.col("exact_query"))
    plain = rules.with_row_index("index").filter(is_plain, ~pl.col("location").str.contains("#", literal=True))
    groups = defaultdict(list)
    for index, origin, path, location in plain.select("index", "origin", "raw_path", "location").iter_rows():
        for shape in _iter_shapes(path, location):
            groups[origin, shape].append(index)
    frequent = [group for group in groups.items() if len(group[1]) >= MIN_RULES_PER_WILDCARD]
    return sorted(frequent, key=lambda group: (-len(group[1]), -len(group[0][1].prefix), group[0][1].skipped_count))


def _iter_shapes(path: str, location: str) -> Iterator[WildcardShape]:
    suffix, target_suffix = (match[0] if (match := _SUFFIX.search(text)) else "" for text in (path, location))
    if suffix == target_suffix:
        suffix = target_suffix = ""
    source, target = path.removesuffix(suffix).split("/"), location.removesuffix(target_suffix).split("/")
    for captured_count in range(1, min(len(source), _MAX_CAPTURED_SEGMENTS + 1)):
        head, target_prefix = source[:-captured_count], "/".join(target[:-captured_count]) + "/"
        if source[-captured_count:] != target[-captured_count:]:
            return
        if not source[-captured_count]:  # A shared trailing slash is part of the captured text.
            continue
        numeric_count = next(index for index, segment in enumerate(reversed(head)) if not segment.isdecimal())
        for skipped_count in {0, min(numeric_count, MAX_SKIPPED_SEGMENTS)}:
            prefix = "/".join(head[: len(head) - skipped_count]) + "/"
            if all(
                len(text) <= _MAX_PREFIX_LENGTH and _PLAIN_PREFIX.fullmatch(text) for text in (prefix, target_prefix)
            ):
                yield WildcardShape(prefix, skipped_count, suffix, target_prefix, target_suffix)


def _is_open_redirect(rule_set: RuleSet, rule: dict[str, object]) -> bool:
    """Whether a request can make the target start with two slashes, and so choose its host."""
    path = f"{rule['prefix']}{'1/' * int(str(rule['skipped_count']))}/other.invalid/a{rule['suffix']}"
    response = rule_set.find_response(RequestUrl.from_text(f"{rule['origin'] or UNNAMED_ORIGIN}{path}"))
    return bool(response and response.location.startswith("//"))
