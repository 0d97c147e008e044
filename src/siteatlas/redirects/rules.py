"""A redirect rule, the request that it is matched against, and an ordered table of rules."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlencode

from siteatlas.core.errors import SitemapError
from siteatlas.model.protocol import REDIRECT_STATUSES
from siteatlas.redirects.text_patterns import Captures, LiteralIndex, TextPattern, UnsupportedRuleError
from siteatlas.urls.parse import parse_url

UNNAMED_ORIGIN = "https://path.invalid"
"""The origin under which a bare path is parsed."""
_CANONICAL_URL = re.compile(r"(\w+)://([^/]*)([^?#]*)\??([^#]*)")


class RequestUrl(NamedTuple):
    """A URL as a client sends it: percent-encoded, with no fragment."""

    scheme: str
    host: str
    path: str
    query: str

    @classmethod
    def from_text(cls, url: str, base: str = UNNAMED_ORIGIN) -> Self:
        """Raise `SitemapError` unless `url` resolves to an HTTP(S) URL."""
        match = _CANONICAL_URL.match(parse_url(url, base).href)
        assert match
        return cls(*match.groups())

    @property
    def hostname(self) -> str:
        return re.sub(r":\d+$", "", self.host)

    @property
    def port(self) -> str:
        return self.host[len(self.hostname) + 1 :] or ("443" if self.scheme == "https" else "80")

    @property
    def site_key(self) -> str:
        """The same for the HTTP, HTTPS and `www.` forms of an origin."""
        return self.host.removeprefix("www.")

    @property
    def target(self) -> str:
        """The path and the query, as in a request line."""
        return f"{self.path}?{self.query}" if self.query else self.path

    def __str__(self) -> str:
        origin = f"{self.scheme}://{self.host}"
        return self.target if origin == UNNAMED_ORIGIN else origin + self.target


class RuleCondition(NamedTuple):
    subject: str
    """In a `RuleTable`: `scheme`, `host`, `hostname`, `path`, `query`, or `?` and the name of a query parameter."""
    pattern: TextPattern
    negated: bool = False


@dataclass(frozen=True, slots=True)
class RedirectRule:
    line: int
    """The line of the rule or, in JSON and TOML, its position. It starts at 1."""
    source: TextPattern
    target: str
    """A template in the server's own syntax."""
    status: int = 301
    conditions: tuple[RuleCondition, ...] = ()
    forced: bool = False
    """Whether it applies although the site has a file at that path. Only Netlify distinguishes this."""

    def list_required_literals(self) -> list[str]:
        patterns = [self.source, *(condition.pattern for condition in self.conditions if not condition.negated)]
        return [literal for pattern in patterns for literal in pattern.list_required_literals()]


class RuleResponse(NamedTuple):
    """What the rules answer to one request. A rewrite has the status 200."""

    status: int
    line: int
    """0 for a redirect that is not a rule, such as a setting or a meta refresh."""
    location: str = ""
    detail: str = ""
    """For a response that is no redirect, a sentence that gives the cause."""

    @property
    def is_permanent(self) -> bool:
        return self.status in (301, 308)

    def resolve_location(self, url: RequestUrl) -> RequestUrl | None:
        """Return where a request for `url` is redirected, or None if that is no HTTP(S) URL."""
        if self.status in REDIRECT_STATUSES:
            with suppress(SitemapError):
                return RequestUrl.from_text(self.location, f"{url.scheme}://{url.host}{url.path}")
        return None


class RuleTable:
    """Rules that a server tries in order. `decode_path` says whether it percent-decodes a path first."""

    def __init__(self, rules: Sequence[RedirectRule], *, decode_path: bool = False) -> None:
        self.rules, self._decode_path = rules, decode_path
        self._index = LiteralIndex([rule.list_required_literals() for rule in rules])
        self.subjects = {condition.subject for rule in rules for condition in rule.conditions}

    def list_sources(self) -> Iterator[str]:
        for rule in self.rules:
            values = {item.subject: item.pattern.find_exact_text() for item in rule.conditions if not item.negated}
            path = rule.source.find_exact_text()
            if path is not None and None not in values.values() and rule.line and rule.status in REDIRECT_STATUSES:
                host = values.get("host") or values.get("hostname")
                origin = f"{values.get('scheme', 'https')}://{host}" if host else ""
                query = urlencode({name[1:]: value for name, value in values.items() if name.startswith("?")})
                yield append_query(origin + (path or "/"), query)

    def iter_matches(self, url: RequestUrl) -> Iterator[tuple[RedirectRule, Captures]]:
        path = unquote(url.path) if self._decode_path else url.path
        fields = {}
        if self.subjects:
            fields = {f"?{name}": value for name, value in parse_qsl(url.query, keep_blank_values=True)}
            fields |= {name: getattr(url, name) for name in ("scheme", "host", "hostname", "query")} | {"path": path}
        subjects = [value for name, value in fields.items() if name in self.subjects]
        for index in self._index.find_candidates(path, *subjects):
            rule = self.rules[index]
            try:
                if (captures := _match_rule(rule, path, fields)) is not None:
                    yield rule, captures
            except UnsupportedRuleError as error:
                raise UnsupportedRuleError(f"rule {rule.line}: {error}") from None


def expand_groups(target: str, captures: Captures) -> str:
    """Replace each `$1` and `${name}`. A backslash escapes a dollar sign."""
    return re.sub(
        r"\\(\$)|\$(\d)|\$\{(\w+)\}", lambda token: token[1] or captures.get(token[2] or token[3], ""), target
    )


def append_query(location: str, query: str) -> str:
    """Add `query` to the query of `location`, before any fragment."""
    address, separator, fragment = location.partition("#")
    return f"{address}{'&' if '?' in address else '?'}{query}{separator}{fragment}" if query else location


def forward_query(location: str, query: str) -> str:
    """Pass the request's `query` on to a `location` that has none."""
    return location if "?" in location else append_query(location, query)


def _match_rule(rule: RedirectRule, path: str, fields: dict[str, str]) -> Captures | None:
    if (captures := rule.source.match_text(path)) is None:
        return None
    for subject, pattern, negated in rule.conditions:
        match = pattern.match_text(fields[subject]) if subject in fields else None
        if (match is None) != negated:
            return None
        if match is not None:
            captures = match | {subject: fields[subject]} | captures
    return captures
