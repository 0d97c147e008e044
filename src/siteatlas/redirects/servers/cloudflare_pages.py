"""Cloudflare Pages' `_redirects`."""

import re

import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.model.protocol import REDIRECT_STATUSES
from siteatlas.redirects.match_conditions import has_wildcard_syntax, is_wildcard, needs_host
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import (
    UNNAMED_ORIGIN,
    RedirectRule,
    RequestUrl,
    RuleResponse,
    RuleTable,
    forward_query,
)
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers.redirects_file import (
    build_source_field,
    build_target_field,
    insert_lines,
    iter_rule_lines,
    substitute_placeholders,
)
from siteatlas.redirects.text_patterns import LiteralPattern, RegexPattern, TextPattern

MAX_STATIC_RULES, MAX_DYNAMIC_RULES = 2000, 100
_MAX_DOCUMENTED_LINE_LENGTH, _MAX_PARSED_LINE_LENGTH = 1000, 2000
_WILDCARD = re.compile(r"(\*|:[A-Za-z]\w*)", re.ASCII)
_STATUSES = tuple(map(str, (200, *REDIRECT_STATUSES)))


def parse_rules(source: RuleSource) -> RuleSet:
    rules: dict[str, RedirectRule] = {}
    log, static_count, dynamic_count = ProblemLog(), 0, 0
    for line_number, fields in iter_rule_lines(source.text):
        try:
            path = _parse_source(fields)
            if dynamic_count or _WILDCARD.search(path):
                if (dynamic_count := dynamic_count + 1) > MAX_DYNAMIC_RULES:
                    raise ValueError(f"it reads only {MAX_DYNAMIC_RULES} rules from the first * or :name on")
            elif (static_count := static_count + 1) > MAX_STATIC_RULES:
                raise ValueError(f"it reads only {MAX_STATIC_RULES:,} static rules")
            rules.setdefault(path, _parse_rule(line_number, path, *fields[1:]))
        except (ValueError, SitemapError) as error:
            reason = f"Cloudflare Pages ignores this line: {error}"
            log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.INVALID, reason, line_number)
    table = RuleTable(list(rules.values()))

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        for rule, captures in table.iter_matches(url):
            values = {name: value for name, value in captures.items() if not name.isdigit()}
            location = substitute_placeholders(rule.target, values)
            if isinstance(rule.source, RegexPattern) and not re.match("https://|//", rule.target):
                location = re.sub("^[^?#]*", lambda path: re.sub("//+", "/", path[0]), location)
            detail = f"line {rule.line} is a rewrite, not a redirect"
            return RuleResponse(rule.status, rule.line, forward_query(location, url.query), detail)
        return None

    problems = log.list_problems()
    return RuleSet(route_request, problems, table.list_sources, ignores_trailing_slash=True, omits_html_extension=True)


def _parse_source(fields: list[str]) -> str:
    if len(" ".join(fields)) > _MAX_PARSED_LINE_LENGTH:
        raise ValueError(f"it has over {_MAX_PARSED_LINE_LENGTH:,} characters")
    if not 2 <= len(fields) <= 3:
        raise ValueError("it is not SOURCE TARGET [STATUS]")
    if fields[0].startswith("https://"):
        raise ValueError("a source cannot name a host")
    return RequestUrl.from_text(f"{UNNAMED_ORIGIN}/{fields[0].removeprefix('/')}").path


def _parse_rule(line_number: int, path: str, target: str, status: str = "302") -> RedirectRule:
    if not target.startswith(("/", "https://")):
        raise ValueError("a target must start with / or https://")
    if status not in _STATUSES or (status == "200" and not target.startswith("/")):
        raise ValueError(f"it does not accept the status {status} here")
    if path.endswith(("/", "/*")) and re.fullmatch(r"(?:/.*)?/index(?:.html)?", target):
        raise ValueError("a rule from a directory to an index page would loop")
    return RedirectRule(line_number, _compile_source(path), target, int(status))


def _compile_source(path: str) -> TextPattern:
    parts = _WILDCARD.split(path)
    if len(parts) == 1:
        return LiteralPattern(path)
    if len(set(parts[1::2])) < len(parts[1::2]):
        return RegexPattern("(?!)")  # The host cannot compile a pattern that repeats a group name.
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = ["(?<splat>.*)" if part == "*" else f"(?<{part[1:]}>[^/]+)" for part in parts[1::2]]
    return RegexPattern(f"^{''.join(parts)}$")


def find_unsupported_rules() -> dict[str, pl.Expr]:
    location, is_too_long = pl.col("location"), _build_line().str.len_chars() > _MAX_DOCUMENTED_LINE_LENGTH
    return {
        "Cloudflare Pages cannot match a query": pl.col("query").is_not_null() | pl.col("shadows_page"),
        "Cloudflare Pages cannot match a host or a scheme; try the format cloudflare-bulk": (
            pl.col("only_host") | pl.col("only_scheme") | (needs_host() & pl.col("shadows_other_host"))
        ),
        "Cloudflare Pages reads * and :name in a source as a pattern": has_wildcard_syntax(),
        "Cloudflare Pages ignores a rule with an http:// target": location.str.starts_with("http://"),
        "Cloudflare Pages ignores a rule from a directory to an index page": (
            pl.col("path").str.ends_with("/") & location.str.contains(r"^/(?:[^?#]*/)?index(?:.html)?(?:[?#]|$)")
        ),
        f"Cloudflare Pages allows {_MAX_DOCUMENTED_LINE_LENGTH:,} characters a rule": is_too_long,
    }


def format_rules(rules: pl.DataFrame) -> str:
    return str(rules.select((_build_line() + "\n").str.join("")).item())


def insert_rules(existing: RuleSource, rules: pl.DataFrame) -> str:
    """A static rule goes above the first dynamic rule, below which only `MAX_DYNAMIC_RULES` are read."""
    dynamic_lines = (line for line, fields in iter_rule_lines(existing.text) if _WILDCARD.search(fields[0]))
    blocking_line = pl.min_horizontal(
        "blocking_line", pl.when(~is_wildcard()).then(pl.lit(next(dynamic_lines, None), pl.UInt32))
    )
    return insert_lines(format_rules, existing, rules.with_columns(blocking_line))


def _build_line() -> pl.Expr:
    return pl.format("{} {} 301", build_source_field(), build_target_field())


CLOUDFLARE_PAGES = ServerFormat(
    parse_rules=parse_rules,
    format_rules=format_rules,
    insert_rules=insert_rules,
    find_unsupported_rules=find_unsupported_rules,
    max_rule_count=MAX_STATIC_RULES,
)
