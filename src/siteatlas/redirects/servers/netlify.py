"""Netlify's `_redirects`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import polars as pl

from siteatlas.core.errors import Code, Problem, ProblemLog
from siteatlas.redirects.match_conditions import (
    find_hostless_rules,
    has_wildcard_syntax,
    is_simple_query,
    is_wildcard,
    needs_host,
)
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import RedirectRule, RequestUrl, RuleCondition, RuleResponse, RuleTable, forward_query
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers.redirects_file import (
    build_source_field,
    build_target_field,
    insert_lines,
    iter_rule_lines,
    substitute_placeholders,
)
from siteatlas.redirects.text_patterns import LiteralPattern, RegexPattern, TextPattern, UnsupportedPattern
from siteatlas.urls.columns import map_distinct
from siteatlas.urls.origins import extract_origin
lazy from siteatlas.redirects.servers.netlify_toml import parse_tables

_QUERY_FIELD = re.compile(r"[\w.\[\]-]+=[^:\s=\ufffd][^\s=\ufffd]*")
_SOURCE = re.compile(r"(?:(https?)://([^/]*))?/?(.*)", re.S)
_WILDCARD = re.compile(r"((?:/\*|(?<!\*)\*)(?=/|$)|(?<=/):[^/]+)")
_VISITOR_CONDITION = RuleCondition("visitor", UnsupportedPattern("it applies to some visitors only"))
"""Represents a country, a language, a role or a cookie. No request has this subject, so it never holds."""
_STOP_STATUS = 0


def parse_rules(source: RuleSource) -> RuleSet:
    rules = _parse_lines(source.text, log := ProblemLog())
    problems = log.list_problems()
    if toml := source.netlify_toml:
        rules += parse_tables(toml, log := ProblemLog())
        problems += (problem.with_document(toml.name) for problem in log.list_problems())
    return build_rule_set(rules, problems)


def _parse_lines(text: str, log: ProblemLog) -> list[RedirectRule]:
    rules = []
    for line_number, (path, *fields) in iter_rule_lines(text):
        is_target = [field.startswith(("/", "http://", "https://")) for field in fields]
        target_index = is_target.index(True) if any(is_target) else len(fields)
        target, status, *conditions = [*fields[target_index:], "301"] if any(is_target) else ("", "")
        try:
            if not (code := re.match(r"\d{1,3}", status)):
                raise ValueError("it is not SOURCE [NAME=VALUE…] TARGET [STATUS]")
            is_conditional = any("=" in field and not field.lower().startswith("sign") for field in conditions)
            query = {field.split("=")[0]: field.split("=")[1] for field in fields[:target_index] if "=" in field}
            keywords = {"forced": status.endswith("!"), "is_conditional": is_conditional}
            rules.append(build_rule(line_number, path, query, target, int(code[0]), **keywords))
        except ValueError as error:
            log.add_problem(
                Code.INVALID_INPUT, RedirectProblemKind.INVALID, f"Netlify ignores this line: {error}", line_number
            )
    return rules


def build_rule(
    line: int, source: str, query: Mapping[str, str], target: str, status: int, *, forced: bool, is_conditional: bool
) -> RedirectRule:
    """Raise `ValueError` for a rule that never matches. `is_conditional` says that it is for some visitors only."""
    match = _SOURCE.fullmatch(source)
    assert match
    scheme, host, path = match.groups()
    if "?" in path and not host:
        raise ValueError("a source with a ? never matches; write the query as NAME=VALUE fields")
    conditions = [
        RuleCondition(f"?{name}", _compile_placeholder(value) if value.startswith(":") else LiteralPattern(value))
        for name, value in query.items()
    ] + [_VISITOR_CONDITION] * is_conditional
    if host:
        conditions += (
            RuleCondition("scheme", LiteralPattern(scheme)),
            RuleCondition("host", LiteralPattern(host.lower())),
        )
    return RedirectRule(line, _compile_source(f"/{path.partition('?')[0]}"), target, status, tuple(conditions), forced)


def _compile_source(path: str) -> TextPattern:
    """Return the pattern for decoded paths. `*` must end a segment, and `:name` must be a whole segment."""
    parts = _WILDCARD.split(path.removesuffix("/"))
    if len(parts) == 1:
        return LiteralPattern(unquote(parts[0]), ignore_trailing_slash=True)
    pattern = ""
    for index, part in enumerate(parts):
        if index % 2 == 0:
            pattern += re.escape(unquote(part))
        elif part.startswith(":"):
            pattern += "[^/]+" if part in parts[:index] else f"(?<{_encode_name(part[1:])}>[^/]+)"
        else:
            splat = f"(?<{_encode_name('splat')}>.*)"
            pattern += f"/?{splat}" if part == "*" else f"/{splat}" if any(parts[index + 1 :]) else f"(?:/{splat})?"
    return RegexPattern(f"^{pattern}/?$")


def _encode_name(name: str, prefix: str = "path_") -> str:
    """A placeholder's name may hold characters that the name of a group may not."""
    return prefix + name.encode(errors="replace").hex()


def _compile_placeholder(value: str) -> RegexPattern:
    return RegexPattern(f"(?s)(?<{_encode_name(value[1:], 'query_')}>.*)")


def build_rule_set(rules: Sequence[RedirectRule], problems: Sequence[Problem]) -> RuleSet:
    table = RuleTable(list(_add_stop_rules(rules)), decode_path=True)

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        for rule, captures in table.iter_matches(url):
            if _would_redirect_again(rule, url):
                detail = f"the path is under the target of rule {rule.line}, so Netlify tries no later rule"
                return RuleResponse(200, rule.line, detail=detail)
            if rule.status == _STOP_STATUS:
                continue
            # A rule that names a host is deployed with the new site's files, whichever host was requested.
            variants = rule_set.list_variants(url._replace(host="") if "host" in captures else url)
            if not rule.forced and any(map(site.has_file, variants)):
                detail = (
                    f"the site still has a file at this path, so Netlify skips rule {rule.line}; add ! to its status"
                )
                return RuleResponse(200, rule.line, detail=detail if rule.status // 100 == 3 else "")
            values = {
                bytes.fromhex(name.partition("_")[2]).decode(): quote(value) if name[0] == "p" else quote_plus(value)
                for name, value in sorted(captures.items(), key=lambda item: not item[0].startswith("path_"))
                if name.startswith(("path_", "query_"))
            }
            location = substitute_placeholders(rule.target, values)
            if not any(condition.subject.startswith("?") for condition in rule.conditions):
                location = forward_query(location, url.query)
            return RuleResponse(rule.status, rule.line, location, f"rule {rule.line} answers {rule.status}")
        return None

    rule_set = RuleSet(
        route_request,
        problems,
        table.list_sources,
        "host" in table.subjects,
        ignores_trailing_slash=True,
        omits_html_extension=True,
    )
    return rule_set


def _add_stop_rules(rules: Sequence[RedirectRule]) -> Iterator[RedirectRule]:
    """Netlify applies `_would_redirect_again` before it tests a query or a visitor, so add a rule without those."""
    for rule in rules:
        origin_conditions = [condition for condition in rule.conditions if condition.subject in ("scheme", "host")]
        if len(origin_conditions) < len(rule.conditions) and _is_splat_redirect(rule):
            prefix = rule.target.removeprefix(extract_origin(rule.target) or "").partition("/:splat")[0]
            is_under_target = RuleCondition("path", RegexPattern(f"^{re.escape(prefix)}"))
            if prefix:
                yield replace(rule, status=_STOP_STATUS, conditions=(is_under_target, *origin_conditions))
        yield rule


def _is_splat_redirect(rule: RedirectRule) -> bool:
    return rule.status != 200 and rule.source.text.endswith((".*)/?$", ".*))?/?$"))


def _would_redirect_again(rule: RedirectRule, url: RequestUrl) -> bool:
    """Netlify stops at a rule that ends in `*` if the path is under its target, as with `/* /v2/:splat` and `/v2/a`."""
    target_path = rule.target.removeprefix(f"{url.scheme}://{url.host}")
    target_prefix = target_path.partition("/:splat")[0]
    return (
        _is_splat_redirect(rule)
        and (rule.target.startswith("/") or ("/:splat" in rule.target and not rule.target.endswith("/")))
        and bool(target_prefix)
        and unquote(url.path).startswith(target_prefix)
        and rule.source.match_text(target_path) is not None
    )


def find_unsupported_rules() -> dict[str, pl.Expr]:
    source, target = _build_page_key(""), _build_page_key("to_")
    has_other_target = pl.col("target").n_unique().over(source, pl.when("only_scheme").then("scheme")) > 1
    return {
        "Netlify ignores a trailing slash, so the rule would match a target": (
            source.is_in(target.implode()) & ~pl.col("only_scheme")
        ),
        "Netlify ignores a trailing slash, and the other spelling has another target": (
            pl.col("path").str.ends_with("/") & has_other_target
        ),
        "Netlify reads * and :name in a source as a pattern": has_wildcard_syntax(),
        "Netlify matches only queries of distinct name=value pairs, with no space": (
            ~is_simple_query() | (pl.col("query").is_not_null() & _build_query_fields().is_null())
        ),
        "Netlify cannot match a path with two slashes in a row": pl.col("path").str.contains("//"),
        "the rule would match a page at the same path with a query": pl.col("shadows_page") & pl.col("query").is_null(),
        **find_hostless_rules(needs_host()),
    }


def format_rules(rules: pl.DataFrame) -> str:
    names_origin, source = needs_host() | pl.col("only_scheme"), build_source_field()
    line = pl.concat_str(
        pl.when(names_origin).then(pl.format("{}://{}{}", "scheme", "host", source)).otherwise(source),
        _build_query_fields(),
        build_target_field(),
        # Both domains may serve the same files, and a file takes precedence over a rule that is not forced.
        pl.when(names_origin | pl.col("query").is_not_null()).then(pl.lit("301!")).otherwise(pl.lit("301")),
        separator="  ",
        ignore_nulls=True,
    )
    rules = rules.sort(is_wildcard(), pl.col("query").is_null(), ~(names_origin | is_wildcard()), maintain_order=True)
    return str(rules.select((line + "\n").str.join("")).item())


def _build_query_fields() -> pl.Expr:
    """Return the query as the decoded fields that Netlify matches. It is null if no field can hold it."""

    def decode_query(query: str) -> str | None:
        fields = [unquote_plus(field) for field in query.split("&")]
        return " ".join(fields) if all(_QUERY_FIELD.fullmatch(text) and text.isprintable() for text in fields) else None

    return pl.col("query").map_batches(lambda queries: map_distinct(queries, decode_query), pl.String)


def _build_page_key(column_prefix: str) -> pl.Expr:
    host, path, query = (pl.col(column_prefix + name) for name in ("host", "path", "query"))
    return pl.concat_str(host, path.str.strip_suffix("/"), "?" + query, ignore_nulls=True)


NETLIFY = ServerFormat(
    insert_rules=partial(insert_lines, format_rules),
    parse_rules=parse_rules,
    format_rules=format_rules,
    find_unsupported_rules=find_unsupported_rules,
)
