"""Merge exported rules into a file that already has rules."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.text import format_count
from siteatlas.redirects.match_conditions import is_wildcard, is_written
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import EmptySite, ResolutionOutcome, RuleSet
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.url_parts import build_origin, prefix_query, split_urls

_MAX_LISTED_SOURCES = 5


def merge_rules(rules: pl.DataFrame, server_format: ServerFormat, existing: RuleSource) -> tuple[str, tuple[str, ...]]:
    """Return the merged text and notes. Raise if the host would not serve it as `rules` say, or it would loop."""
    old_rule_set = server_format.parse_rules(existing)
    # A rule of netlify.toml has no line in this file, and is tried after all of its rules.
    own_rule_set = (
        server_format.parse_rules(replace(existing, netlify_toml=None)) if existing.netlify_toml else old_rule_set
    )
    rules = rules.hstack(find_current_routes(rules, own_rule_set))
    if rules["is_served"].all():
        return existing.text, (f"{existing.name} already has these redirects",) if rules.height else ()
    # A wildcard stands for all the rules that it replaces.
    aggregates = {"is_served": pl.col("is_served").all(), "blocking_line": pl.min("blocking_line")}
    columns = {
        name: pl.when(is_wildcard()).then(value.over("wildcard_index")).otherwise(name)
        for name, value in aggregates.items()
    }
    text = server_format.insert_rules(existing, rules.with_columns(**columns).filter(is_written()))
    rules = rules.filter(~is_wildcard())
    _validate_merge(rules, old_rule_set, server_format.parse_rules(replace(existing, text=text)))
    overridden = rules.filter(~pl.col("is_served")).drop_nulls("current_target")
    if overridden.is_empty():
        return text, ()
    examples = overridden.select(pl.format("{} (was {})", "raw_path", "current_target"))
    note = f"{format_count(overridden.height, 'URL')} had another redirect in {existing.name}"
    return text, (f"{note}: {_join_examples(examples.to_series().to_list())}",)


def describe_stale_rules(rejected_urls: pl.Series, server_format: ServerFormat, existing: RuleSource) -> list[str]:
    """A merge deletes no rule, so return a note if `existing` still redirects one of `rejected_urls`."""
    rule_set = server_format.parse_rules(existing)
    urls = map(RequestUrl.from_text, split_urls(rejected_urls)["key"].drop_nulls())
    stale = [url.target for url in urls if (response := rule_set.find_response(url)) and response.resolve_location(url)]
    note = f"{existing.name} still redirects {format_count(len(stale), 'rejected URL')}, as a merge deletes no rule"
    return [f"{note}: {_join_examples(stale)}"] if stale else []


def _join_examples(examples: list[str]) -> str:
    return ", ".join(examples[:_MAX_LISTED_SOURCES]) + ", …" * (len(examples) > _MAX_LISTED_SOURCES)


def find_current_routes(rules: pl.DataFrame, rule_set: RuleSet) -> pl.DataFrame:
    """Return what `rule_set` does with the source of each rule.

    `is_served` says that it redirects permanently to the rule's target, `blocking_line` is the line that matches
    first, and `current_target` is where that line redirects.
    """
    routes = []
    for source, target in _iter_pairs(rules):
        response = rule_set.find_response(source)
        actual = response.resolve_location(source) if response else None
        is_served = bool(response and actual and response.is_permanent and _is_same_target(actual, target, source))
        routes.append((is_served, response.line if response else None, actual.target if actual else None))
    schema = {"is_served": pl.Boolean, "blocking_line": pl.UInt32, "current_target": pl.String}
    return pl.DataFrame(routes, schema, orient="row")


def _iter_pairs(rules: pl.DataFrame) -> Iterator[tuple[RequestUrl, RequestUrl]]:
    source = build_origin() + pl.col("raw_path") + prefix_query(pl.col("raw_query"))
    for source_url, target_url in rules.select(source.alias("source"), "target").iter_rows():
        yield RequestUrl.from_text(source_url), RequestUrl.from_text(target_url)


def _is_same_target(actual: RequestUrl, target: RequestUrl, source: RequestUrl) -> bool:
    """A host may forward the query of `source` to a target that has none."""
    candidates = (target, target._replace(query=target.query or source.query))
    return any(unquote(str(actual), "latin-1") == unquote(str(url), "latin-1") for url in candidates)


def _validate_merge(rules: pl.DataFrame, old_rule_set: RuleSet, rule_set: RuleSet) -> None:
    old_count, count = (sum(problem.count for problem in side.problems) for side in (old_rule_set, rule_set))
    if count > old_count:
        old_reasons = {problem.reason for problem in old_rule_set.problems}
        problem = min(rule_set.problems, key=lambda problem: problem.reason in old_reasons)
        raise SitemapError(Code.LIMIT_EXCEEDED, f"with the new rules, {problem.reason}")
    pairs = list(_iter_pairs(rules))
    site, sources = EmptySite({source.site_key for source, _ in pairs}), {source.path for source, _ in pairs}
    for source, target in pairs:
        resolution = rule_set.resolve(source, site)
        urls = resolution.urls
        cycle = urls[urls.index(urls[-1]) : -1] if resolution.outcome is ResolutionOutcome.LOOP else []
        if any(url.path in sources for url in cycle):
            reason = f"with its own rules, the new ones form a {resolution.reason}"
            raise SitemapError(Code.CIRCULAR_REFERENCE, reason, kind=RedirectProblemKind.LOOP)
        if len(urls) < 2 or not _is_same_target(urls[1], target, source):
            cause = (
                resolution.reason if resolution.outcome is ResolutionOutcome.UNKNOWN else "export to a separate file"
            )
            reason = f"the server would not reach the new rule for {source}; {cause}"
            raise SitemapError(Code.INVALID_INPUT, reason, kind=RedirectProblemKind.CONFLICT)
