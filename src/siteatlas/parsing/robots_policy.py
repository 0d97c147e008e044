"""The Allow, Disallow and Crawl-delay rules of a robots.txt, evaluated as Google's parser evaluates them.

Only an Allow or Disallow line ends a group's list of user agents. The longest matching pattern decides, and Allow wins
a tie. Percent escapes are compared without being decoded.
"""

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

lazy import polars as pl

from siteatlas.urls.origins import SCHEME_PATTERN

MAX_ROBOTS_BYTES = 512_000
_MAX_LINE_BYTES = 16_663
_MAX_REGEX_LENGTH = 20_000  # Keeps each compiled alternation within the size limit of Polars' regex engine.

# Keys are matched by prefix, with the misspellings that Google accepts.
_USER_AGENT_KEYS = (b"user-agent", b"useragent", b"user agent")
_DISALLOW_KEYS = (b"disallow", b"dissallow", b"dissalow", b"disalow", b"diasllow", b"disallaw")
_PRODUCT_TOKEN = re.compile(r"\*(?!\S)|[A-Za-z_-]*", re.ASCII)
_OUTSIDE_PATH = rf"^(?:{SCHEME_PATTERN}:)?//[^/?;#]*|#(?s:.*)"
_NOT_NORMALIZED = r"[^!-~]|%[a-f][0-9A-Fa-f]|%[0-9A-F][a-f]"


class PathRule(NamedTuple):
    priority: int
    is_allow: bool
    literals: tuple[str, ...]
    """The pattern split at each `*`. The last is empty unless the pattern ends with `$`."""

    @classmethod
    def from_pattern(cls, pattern: str, is_allow: bool) -> PathRule:
        anchored = pattern[:-1] if pattern.endswith("$") else f"{pattern}*"
        return cls(len(pattern), is_allow, tuple(re.split(r"\*+", anchored)))

    def match_path(self, path: str) -> bool:
        """Match without backtracking, so that a pattern with many wildcards takes linear time."""
        literals = self.literals
        if len(literals) == 1 or not path.startswith(literals[0]):
            return literals == (path,)
        position = len(literals[0])
        for literal in literals[1:-1]:
            if (position := path.find(literal, position)) < 0:
                return False
            position += len(literal)
        return path.endswith(literals[-1], position)

    def to_regex(self) -> str:
        return f"{'.*'.join(map(pl.escape_regex, self.literals))}$".removesuffix(".*$")


@dataclass(slots=True)
class AgentGroup:
    agents: set[str] = field(default_factory=set)
    patterns: list[tuple[bytes, bool]] = field(default_factory=list)
    """Each pattern as written, and whether it is an Allow."""


class RobotsPolicy:
    """In each method, the first of `agents` that has a group decides; if none has, the `*` group does."""

    def __init__(self, data: bytes = b"") -> None:
        self._groups = [AgentGroup()]
        self._crawl_delays: dict[str, float] = {}
        self._rules: dict[tuple[str, ...], list[PathRule]] = {}
        agents_without_delay: list[str] = []
        for key, value in _iter_records(data):
            if key.startswith(_USER_AGENT_KEYS):
                if self._groups[-1].patterns:
                    self._groups.append(AgentGroup())
                    agents_without_delay.clear()
                agents_without_delay.append(_get_product_token(value.decode("latin-1")))
                self._groups[-1].agents.add(agents_without_delay[-1])
            elif key.startswith((b"allow", *_DISALLOW_KEYS)):
                self._groups[-1].patterns.append((value, key.startswith(b"allow")))
            elif key == b"crawl-delay":
                with suppress(ValueError):
                    if 0 <= (delay := float(value)) < math.inf:
                        self._crawl_delays.update(dict.fromkeys(agents_without_delay, delay))
                        agents_without_delay.clear()
        self._agents = {agent for group in self._groups for agent in group.agents if agent}

    def is_allowed(self, url: str, *agents: str) -> bool:
        """`url` is absolute, or a path."""
        if not (rules := self._get_rules(agents)):
            return True
        path = re.sub(_NOT_NORMALIZED, lambda match: _normalize_escape(match[0]), re.sub(_OUTSIDE_PATH, "", url))
        path = f"/{path.removeprefix('/')}"
        return next((rule.is_allow for rule in rules if rule.match_path(path)), True)

    def find_disallowed(self, urls: pl.Series, *agents: str) -> pl.Series:
        """The negation of `is_allowed` for a column. A null URL gives False."""
        disallowed = pl.repeat(False, len(urls), eager=True)
        if not (rules := self._get_rules(agents)):
            return disallowed
        paths = _normalize_paths(urls)
        rows = _match_any(paths, (rule for rule in rules if not rule.is_allow)).arg_true()
        for is_allow, run in groupby(rules, lambda rule: rule.is_allow):
            if rows.is_empty():
                break
            matched = _match_any(paths.gather(rows), run)
            if not is_allow:
                disallowed.scatter(rows.filter(matched), True)
            rows = rows.filter(~matched)
        return disallowed

    def has_disallow_rules(self, *agents: str) -> bool:
        return bool(self._get_rules(agents))

    def get_crawl_delay(self, *agents: str) -> float | None:
        """Seconds between requests. Google ignores this record; siteatlas obeys it where it crawls."""
        return self._crawl_delays.get(self._select_agent(agents))

    def _select_agent(self, agents: Iterable[str]) -> str:
        return next((token for token in map(_get_product_token, agents) if token in self._agents), "*")

    def _get_rules(self, agents: tuple[str, ...]) -> list[PathRule]:
        """The rules in order of precedence, down to the last Disallow: later ones cannot change a result."""
        if agents not in self._rules:
            agent = self._select_agent(agents)
            patterns = (pattern for group in self._groups if agent in group.agents for pattern in group.patterns)
            rules = sorted({rule for pattern in patterns for rule in _build_rules(*pattern)}, reverse=True)
            while rules and rules[-1].is_allow:
                rules.pop()
            self._rules[agents] = rules
        return self._rules[agents]


def _iter_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each lower-case key with its value. Whitespace may replace the colon in a line of exactly two words."""
    for raw_line in data[:MAX_ROBOTS_BYTES].removeprefix(codecs.BOM_UTF8).splitlines():
        line = raw_line[:_MAX_LINE_BYTES].partition(b"#")[0]
        if len(record := line.split(b":", 1) if b":" in line else line.split()) == 2:
            yield record[0].strip().lower(), record[1].strip()


def _get_product_token(user_agent: str) -> str:
    match = _PRODUCT_TOKEN.match(user_agent)
    return match[0].lower() if match else ""


def _build_rules(value: bytes, is_allow: bool) -> Iterator[PathRule]:
    escaped = re.sub(rb"[\x80-\xff]", lambda match: b"%%%02X" % match[0][0], value)
    pattern = re.sub(rb"%[0-9A-Fa-f]{2}", lambda match: match[0].upper(), escaped).decode("ascii")
    if pattern:
        yield PathRule.from_pattern(pattern, is_allow)
    directory, separator, name = pattern.rpartition("/")
    if is_allow and separator and name.startswith("index.htm"):
        yield PathRule.from_pattern(f"{directory}/$", is_allow)


def _normalize_escape(text: str) -> str:
    return text.upper() if text.startswith("%") else quote(text, errors="replace")


def _normalize_paths(urls: pl.Series) -> pl.Series:
    """The path and query of each URL, as sent in a request and with upper-case escapes."""
    paths = "/" + urls.str.replace_all(_OUTSIDE_PATH, "").str.strip_prefix("/")
    if (affected := paths.filter(paths.str.contains(_NOT_NORMALIZED))).is_empty():
        return paths
    spellings = affected.str.extract_all(_NOT_NORMALIZED).explode().unique().to_list()
    return paths.str.replace_many(spellings, list(map(_normalize_escape, spellings)))


def _match_any(paths: pl.Series, rules: Iterable[PathRule]) -> pl.Series:
    alternations = [""]
    for regex in map(PathRule.to_regex, rules):
        if len(alternations[-1]) > _MAX_REGEX_LENGTH:
            alternations.append("")
        alternations[-1] += f"|{regex}"
    tests = (pl.first().str.contains(f"^(?:{alternation[1:]})") for alternation in alternations)
    return paths.to_frame().select(pl.any_horizontal(tests).fill_null(False)).to_series()
