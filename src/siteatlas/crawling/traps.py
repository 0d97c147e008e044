"""Detect URL spaces that have no end.

No single URL proves a trap, so each kind has a budget, and only the URLs beyond it are skipped. A long archive or
catalogue has the same URLs as a trap, so a probe for a distant date or number decides whether such a sequence ends.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from siteatlas.urls.origins import split_origin

_MAX_URL_LENGTH = 2048
_MAX_TEMPLATE_LENGTH = 500
_MAX_REPEATING_URLS = 50
_MIN_CALENDAR_STEPS, _MAX_CALENDAR_URLS, _MAX_IMPLAUSIBLE_DATES = 3, 400, 10
_MIN_PLAUSIBLE_YEAR, _MAX_YEARS_AHEAD = 1990, 2
_MIN_FACET_VALUES, _BASE_FACET_BUDGET, _FACET_BUDGET_PER_VALUE = 3, 200, 10
_MAX_ORDINARY_ORDERINGS, _MAX_REORDERED_URLS = 2, 200
_MAX_IDENTICAL_PAGES = 10
_MAX_SEQUENCE_STEPS = 1000
_EARLY_PROBE_YEAR = 1904  # Probe years are leap years, so that every day exists.

# A name such as `sid` can also identify a story, so it counts only with a value that looks random.
_SESSION = (
    r"(?:(?:phpsessid|jsessionid|aspsessionid\w*|oscsid|zenid|cfid|cftoken)=[^&;?/]*"
    r"|(?:sid|sess(?:ion)?(?:[_-]?(?:id|key|token))?)=(?:[0-9a-f-]{16,}|(?=[a-z]*\d)[a-z0-9]{20,}))"
)
_SESSION_PARAMETER = re.compile(rf"(?i);{_SESSION}(?=[;?/]|$)|(?<=[?&]){_SESSION}(?:&|$)")
_RANDOM_TOKEN = re.compile(r"(?i)\b(?=[a-z]{0,64}\d)[a-z0-9]{8,}")
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"(?i)(?<!\d)(?P<year>(?:19|2[01])\d\d)"
    rf"(?:[-/_](?:1[0-2]|0?[1-9]|w\d\d?|{_MONTH_NAME}\b)(?:[-/_][0-3]?\d)?|(?:0[1-9]|1[0-2])[0-3]\d)(?!\d)"
    r"|(?:year|[?&]y)=(?P<parameter>\d{4})"
)
_CALENDAR_WORD = re.compile(r"(?i)[ck]alend|agenda|(?<![a-z])(?:year|month|week|day|date)[=/]")
_CALENDAR_VALUE = re.compile(rf"(?i)-?\d+|\b{_MONTH_NAME}\b")
_NUMBER = re.compile(r"(-?\d+)")
_POSITION_PARAMETER = re.compile(r"(?i)(?:p|pg|page|paged|pagenum|start|offset|limitstart|from|year|month|day)=\d+")
_VALUE_SEPARATOR = re.compile(r"(?i)[&,|]|%2C|%7C")


class TrapKind(StrEnum):
    """Each value completes the phrase "a crawler trap, …"."""

    CALENDAR = "an endless calendar"
    FACETS = "combinations of faceted query parameters"
    IDENTICAL_PAGES = "identical pages under new URLs, as with a session parameter"
    LONG_URL = "URLs that grow without limit"
    REORDERED_SEGMENTS = "the same path segments in every order"
    REPEATING_SEGMENTS = "repeating path segments"
    SEQUENCE = "an endless sequence of numbered pages"


@dataclass(slots=True)
class _PageState:
    url: str
    discoverer: _PageState | None
    calendar_steps: int | None = None
    """The consecutive links between dated URLs that led here. None if the URL has no date."""
    sequence_steps: int = 0
    fingerprint: int | None = None
    text_template: int = 0
    links_only_to_sequence: bool = False


class TrapProbe(NamedTuple):
    url: str
    key: str
    """Equal for the probes of one sequence."""


class TrapDetector:
    """`is_static` is for a build directory, whose only traps are paths that grow."""

    def __init__(self, *, is_static: bool) -> None:
        self._is_static = is_static
        self._states: dict[int, _PageState] = {}
        self._budgets_used: Counter[object] = Counter()
        self._fingerprint_counts: Counter[int | None] = Counter()
        self._paths: set[str] = set()
        self._date_templates: set[str] = set()
        self._ordering_counts: Counter[int] = Counter()
        self._facet_values: defaultdict[str, set[str]] = defaultdict(set)
        self._facet_queries: set[str] = set()
        self._max_year = datetime.now(UTC).year + _MAX_YEARS_AHEAD

    def check_url(self, index: int, url: str, discoverer: int | None) -> TrapKind | None:
        """Return the trap that `url` belongs to, if it must be skipped. A URL with no `discoverer` never is."""
        source = None if discoverer is None else self._states.get(discoverer)
        state = self._states[index] = _PageState(url, source)
        path, _, query = url.partition("?")
        is_new_path = path not in self._paths
        self._paths.add(path)
        if not self._is_static and self._exceeds_calendar_budget(state):
            return TrapKind.CALENDAR
        if not source:
            return None
        if len(url) > _MAX_URL_LENGTH:
            return TrapKind.LONG_URL
        if (repeat_count := _count_repeats(path)) and repeat_count > _count_repeats(source.url.partition("?")[0]) > 0:
            return TrapKind.REPEATING_SEGMENTS if self._use_budget("repeats", _MAX_REPEATING_URLS) else None
        if self._is_static:
            return None
        if is_new_path and self._exceeds_ordering_budget(path):
            return TrapKind.REORDERED_SEGMENTS
        if query and self._exceeds_facet_budget(path, query):
            return TrapKind.FACETS
        if self._is_repeated(source) and self._is_repeated(source.discoverer) and not (query and is_new_path):
            return TrapKind.IDENTICAL_PAGES
        if _continues_sequence(source):
            state.sequence_steps = source.sequence_steps + 1
        return TrapKind.SEQUENCE if state.sequence_steps > _MAX_SEQUENCE_STEPS else None

    def build_probe(self, index: int, trap: TrapKind) -> TrapProbe | None:
        """Return a URL far beyond that of `index` in its sequence, or None if `trap` is not a sequence."""
        state = self._states[index]
        if not state.discoverer or trap not in (TrapKind.CALENDAR, TrapKind.IDENTICAL_PAGES, TrapKind.SEQUENCE):
            return None
        origin, path = split_origin(state.url)
        if trap == TrapKind.CALENDAR and (date := _DATE.search(path)):
            start, end = date.span("year" if date["year"] else "parameter")
            is_early = int(path[start:end]) < _MIN_PLAUSIBLE_YEAR
            year = _EARLY_PROBE_YEAR if is_early else self._max_year // 4 * 4 + 4
            return TrapProbe(f"{origin}{path[:start]}{year}{path[end:]}", f"{year} {_CALENDAR_VALUE.sub('', path)}")
        parts, source_parts = _NUMBER.split(state.url), _NUMBER.split(state.discoverer.url)
        if parts[::2] != source_parts[::2]:
            return None
        parts[max(position for position, part in enumerate(parts) if part != source_parts[position])] += "000"
        return TrapProbe("".join(parts), "".join(parts[::2]))

    def record_page(self, index: int, fingerprint: int, text: str, new_urls: list[str]) -> None:
        """Record the content of a fetched page, and the URLs that were first found on it."""
        if state := self._states.get(index):
            tokenless_path, token_count = _RANDOM_TOKEN.subn("", split_origin(state.url)[1])
            if text and token_count:  # A page with a session token has it in its links too, and often shows the time.
                fingerprint = hash((tokenless_path, _NUMBER.sub("", text[:_MAX_TEMPLATE_LENGTH])))
            state.fingerprint = fingerprint
            if new_urls:
                state.text_template, url_template = (
                    hash(_NUMBER.sub("", text[:_MAX_TEMPLATE_LENGTH])),
                    _NUMBER.sub("", state.url),
                )
                state.links_only_to_sequence = all(_NUMBER.sub("", url) == url_template for url in new_urls)
        self._fingerprint_counts[fingerprint] += 1

    def _use_budget(self, key: object, budget: int) -> bool:
        """Count one URL against the budget of `key`, and return whether that is exceeded."""
        self._budgets_used[key] += 1
        return self._budgets_used[key] > budget

    def _is_repeated(self, page: _PageState | None) -> bool:
        return page is not None and self._fingerprint_counts[page.fingerprint] > _MAX_IDENTICAL_PAGES

    def _exceeds_calendar_budget(self, state: _PageState) -> bool:
        """In a calendar, dated pages link to URLs that differ from known ones only in the date. Dated posts do not."""
        path = split_origin(state.url)[1]
        date = _DATE.search(path)
        template = _CALENDAR_VALUE.sub("", path) if _CALENDAR_WORD.search(path) else date and _DATE.sub("", path)
        if template is None or template == path:
            return False
        source_steps = state.discoverer.calendar_steps if state.discoverer else None
        state.calendar_steps = source_steps + 1 if source_steps is not None and template in self._date_templates else 0
        self._date_templates.add(template)
        if state.calendar_steps < _MIN_CALENDAR_STEPS:
            return False
        if date and not _MIN_PLAUSIBLE_YEAR <= int(date["year"] or date["parameter"]) <= self._max_year:
            return self._use_budget(("implausible date", template), _MAX_IMPLAUSIBLE_DATES)
        return self._use_budget(("date", template), _MAX_CALENDAR_URLS)

    def _exceeds_ordering_budget(self, path: str) -> bool:
        """Two orderings are ordinary, as in `/usd/eur` and `/eur/usd`. Numbers, such as dates, occur in any order."""
        segments = path.removesuffix("/").split("/")[3:]
        if len(segments) <= _MAX_ORDINARY_ORDERINGS or any(map(str.isdecimal, segments)):
            return False
        self._ordering_counts[key := hash((split_origin(path)[0], path[-1] == "/", frozenset(segments)))] += 1
        is_reordered = self._ordering_counts[key] > _MAX_ORDINARY_ORDERINGS
        return is_reordered and self._use_budget("orderings", _MAX_REORDERED_URLS)

    def _exceeds_facet_budget(self, path: str, query: str) -> bool:
        """Facets recombine a few values into many URLs, whereas the URL of a new item brings a new value."""
        values = [value for value in _VALUE_SEPARATOR.split(query) if not _POSITION_PARAMETER.fullmatch(value)]
        known_values, combination = self._facet_values[path], f"{path}?{'&'.join(values)}"
        if len(values) < _MIN_FACET_VALUES or not known_values.issuperset(values):
            known_values.update(values)
        elif combination not in self._facet_queries:
            if self._use_budget(("facets", path), _BASE_FACET_BUDGET + _FACET_BUDGET_PER_VALUE * len(known_values)):
                return True
            self._facet_queries.add(combination)
        return False


def strip_session_id(url: str) -> str:
    stripped, count = _SESSION_PARAMETER.subn("", url) if "=" in url else (url, 0)
    return stripped.rstrip("?&") if count else url


def _count_repeats(url: str) -> int:
    """Return how many path segments repeat an earlier one, or 0 if that is common: once, or thrice for numbers."""
    segments = url.removesuffix("/").split("/")[3:]
    if (repeat_count := len(segments) - len(set(segments))) < 2:
        return 0
    words = [segment for segment in segments if not segment.isdecimal()]
    return repeat_count if repeat_count > 3 or len(words) - len(set(words)) > 1 else 0


def _continues_sequence(source: _PageState) -> bool:
    """Whether `source` repeats the page before it, apart from numbers, and only leads to more such pages."""
    is_repetition = source.discoverer is not None and source.text_template == source.discoverer.text_template
    return is_repetition and source.links_only_to_sequence
