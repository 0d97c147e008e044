"""Evaluate the `redirects`, `cleanUrls` and `trailingSlash` of `vercel.json`."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import (
    RedirectRule,
    RequestUrl,
    RuleCondition,
    RuleResponse,
    RuleTable,
    expand_groups,
    forward_query,
)
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.text_patterns import (
    LiteralPattern,
    RegexPattern,
    TextPattern,
    UnsupportedPattern,
    UnsupportedRuleError,
)

# A source has the syntax of path-to-regexp 6.
_GROUP = r"\((?:\\.|[^\\()]|\((?:\\.|[^\\()]|\((?:\\.|[^\\()])*+\))*+\))++\)"
_TEXT = r"(?:\\.|[^\\{}():*+?])*+"
_SOURCE_TOKEN = re.compile(
    rf"(?:(?P<brace>\{{)(?P<text>{_TEXT})|(?P<delimiter>[/.]?)(?=[:(]))(?::(?P<name>\w+))?(?P<group>{_GROUP})?"
    rf"(?(brace)(?P<suffix>{_TEXT})\}}|(?(name)|(?(group)|(?!))))(?P<modifier>[*+?]?)|(?P<character>\\.|[^{{}}(:*+?])",
    re.S | re.ASCII,
)
_URL_CONDITION_TYPES = ("host", "query")
_OPERATOR_PATTERNS = {
    "eq": "(?=(?:{})$)",
    "inc": "(?=(?:{})$)",
    "re": "(?=(?:{})$)",
    "neq": "(?!(?:{})$)",
    "ninc": "(?!(?:{})$)",
    "pre": "(?={})",
    "suf": "(?=.*{}$)",
}


def load_config(text: str) -> dict[str, Any]:
    try:
        config = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise SitemapError(Code.INVALID_INPUT, f"not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise SitemapError(Code.INVALID_INPUT, "vercel.json must hold an object")
    return config


def parse_rules(source: RuleSource) -> RuleSet:
    config, log = load_config(source.text), ProblemLog()
    try:
        entries = enumerate(config.get("redirects", []), 1)
        rules = [*_iter_normalization_rules(config), *filter(None, (_parse_entry(*entry, log) for entry in entries))]
    except AttributeError, KeyError, TypeError:
        reason = 'in vercel.json, "redirects" must be a list of objects, each with a source and a destination'
        raise SitemapError(Code.INVALID_INPUT, reason) from None
    for key in sorted(config.keys() & {"routes", "bulkRedirectsPath"}):
        log.add_problem(
            Code.INVALID_INPUT, RedirectProblemKind.UNREAD, f"redirects in {key!r} are not read, and do not count"
        )
    table = RuleTable(rules)

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        for rule, captures in table.iter_matches(url):
            values = {name.removeprefix("?"): value for name, value in captures.items()}
            values.setdefault("host", url.hostname)
            location = expand_groups(rule.target, values)
            return RuleResponse(rule.status, rule.line, forward_query(location, url.query))
        return None

    return RuleSet(
        route_request,
        log.list_problems(),
        table.list_sources,
        serves_several_hosts="hostname" in table.subjects,
        ignores_trailing_slash=True,
        omits_html_extension=config.get("cleanUrls") is True,
    )


def _iter_normalization_rules(config: dict[str, Any]) -> Iterator[RedirectRule]:
    """Yield the rules for `cleanUrls` and `trailingSlash`, which Vercel applies before any redirect."""
    trailing_slash = config.get("trailingSlash")
    if config.get("cleanUrls"):
        target = "/$1/" if trailing_slash else "/$1"
        yield RedirectRule(0, RegexPattern(r"^/index(?:\.html)?/?$"), "/", 308)
        yield RedirectRule(0, RegexPattern(r"^/(.+)/index(?:\.html)?/?$"), target, 308)
        yield RedirectRule(0, RegexPattern(r"^/(.*)\.html/?$"), target, 308)
    if trailing_slash:
        yield RedirectRule(0, RegexPattern(r"^/\.well-known(?:/|$)"), "", 200)
        yield RedirectRule(0, RegexPattern(r"^/((?:[^/]+/)*[^/.]+)$"), "/$1/", 308)
        yield RedirectRule(0, RegexPattern(r"^/((?:[^/]+/)*[^/]+\.\w+)/$"), "/$1", 308)
    elif trailing_slash is not None:
        yield RedirectRule(0, RegexPattern("^/(.*)/$"), "/$1", 308)


def _parse_entry(position: int, entry: dict[str, Any], log: ProblemLog) -> RedirectRule | None:
    required, absent = entry.get("has", []), entry.get("missing", [])
    if any(condition["type"] not in _URL_CONDITION_TYPES for condition in required):
        return None  # A rule for a cookie or a header does not apply to every visitor.
    try:
        source, names = _compile_source(entry["source"])
        conditions = tuple(
            RuleCondition("hostname" if item["type"] == "host" else f"?{item['key']}", _compile_value(item), negated)
            for negated, items in ((False, required), (True, absent))
            for item in items
            if item["type"] in _URL_CONDITION_TYPES
        )
    except UnsupportedRuleError as error:
        raise SitemapError(Code.INVALID_INPUT, f"redirect {position} ({entry['source']!r}): {error}") from None
    references: dict[str, str] = {}
    for subject, pattern, _ in conditions:
        references |= {name: name for name in (subject.lstrip("?"), "host", *re.findall(r"\?<(\w+)>", pattern.text))}
        if isinstance(pattern, UnsupportedPattern):
            log.add_problem(
                Code.INVALID_INPUT, RedirectProblemKind.UNREAD, f"cannot evaluate rule {position}: {pattern.text}"
            )
    references |= names
    target = re.sub(
        r":(\w+)(?:[*+]|\?(?=/|$))?",
        lambda name: f"${{{references[name[1]]}}}" if name[1] in references else name[0],
        entry["destination"],
    )
    permanent = entry.get("permanent")
    status = entry.get("statusCode", 308) if permanent is None else 308 if permanent else 307
    return RedirectRule(position, source, target, status, conditions)


def _compile_source(source: str) -> tuple[TextPattern, dict[str, str]]:
    """Return the pattern, and the number of the group of each named parameter."""
    if re.fullmatch(_TEXT, source, re.S):
        return LiteralPattern(_unescape_text(source)), {}
    pattern, names, group_numbers, offset = "", {}, count(1), 0
    while offset < len(source):
        if not (token := _SOURCE_TOKEN.match(source, offset)):
            raise UnsupportedRuleError(f"its source is invalid at character {offset + 1}")
        offset = token.end()
        literals = (token["character"] or token["text"] or token["delimiter"], token["suffix"])
        prefix, suffix = (re.escape(_unescape_text(text or "")) for text in literals)
        modifier = token["modifier"]
        if token["character"]:
            pattern += prefix
        elif not (token["name"] or token["group"]):
            pattern += f"(?:{prefix}{suffix}){modifier}"
        else:
            names[token["name"]] = str(next(group_numbers))
            value = f"(?:{token['group'][1:-1]})" if token["group"] else "[^/]+?"
            if modifier in ("*", "+") and (prefix or suffix):
                value, modifier = f"{value}(?:{suffix}{prefix}{value})*", "?" * (modifier == "*")
            pattern += f"(?:{prefix}({value}){suffix}){modifier}" if modifier else f"{prefix}({value}){suffix}"
    return _compile_anchored(pattern), names


def _unescape_text(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _compile_value(condition: dict[str, Any]) -> TextPattern:
    value = condition.get("value", ".*")
    if isinstance(value, str):
        if re.fullmatch(r"(?:[\w=&%,:/ -]|\\\W)*+", value):
            return LiteralPattern(_unescape_text(value))
        return _compile_anchored(f"(?:{value})")
    if unsupported := value.keys() - _OPERATOR_PATTERNS.keys():
        return UnsupportedPattern(f"the operator {min(unsupported)!r} is not supported")
    if value.keys() == {"eq"}:
        return LiteralPattern(str(value["eq"]))
    pattern = ""
    for operator, operand in value.items():
        literals = (re.escape(str(item)) for item in (operand if isinstance(operand, list) else [operand]))
        pattern += _OPERATOR_PATTERNS[operator].format(operand if operator == "re" else "|".join(literals))
    return _compile_anchored(f"{pattern}.*")


def _compile_anchored(text: str) -> RegexPattern:
    pattern = RegexPattern(f"^{text}$")
    pattern.compile_regex()
    return pattern
