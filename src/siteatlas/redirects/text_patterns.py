"""The patterns of redirect rules, and an index that finds the few patterns that can match a text."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

lazy import regex

from siteatlas.urls.regex_literals import list_regex_literals

type Captures = dict[str, str]
"""The groups of a match, by number and by name."""
type TextPattern = LiteralPattern | RegexPattern | UnsupportedPattern

_MATCH_TIMEOUT_SECONDS = 1
_MAX_PATTERN_LENGTH = 40_000  # An escaped URL of the maximum length fits. Compiling is slow for longer ones.
_MAX_REPEAT_PRODUCT = 100_000  # The compiler unrolls counted repeats, so nested counts multiply its memory.
_KEY_PREFIX_LENGTH, _MAX_KEY_LENGTH = 3, 200
_EXACT_PATTERN = re.compile(
    r"(?:\^|\(\^\|&\))(?:/\?)?((?:\\x[0-9A-F]{2}|\\\W|[^\\()\[\]{}*+?|^$])*?)(?:/\?)?(?:\$|\\z|\\n.*|\(&\|\$\)|\(\?<suffix>.*)"
)


class UnsupportedRuleError(Exception):
    """A rule cannot be evaluated. The argument is the cause."""


@dataclass(slots=True)
class LiteralPattern:
    text: str
    ignore_trailing_slash: bool = False

    def match_text(self, subject: str) -> Captures | None:
        return {} if subject == self.text or (self.ignore_trailing_slash and subject == f"{self.text}/") else None

    def list_required_literals(self) -> list[str]:
        return [f"\n{self.text}" if self.ignore_trailing_slash else f"\n{self.text}\n"]

    def find_exact_text(self) -> str | None:
        return self.text


@dataclass(slots=True)
class RegexPattern:
    """An unanchored regular expression in the syntax of PCRE or JavaScript. It is compiled at its first use."""

    text: str
    ignore_case: bool = False
    _compiled: regex.Pattern[str] | None = field(default=None, init=False)
    _timed_out: bool = field(default=False, init=False)

    def compile_regex(self) -> regex.Pattern[str]:
        if self._compiled is None:
            if len(self.text) > _MAX_PATTERN_LENGTH:
                raise UnsupportedRuleError(f"its pattern has over {_MAX_PATTERN_LENGTH:,} characters")
            counts = re.findall(r"\{(\d{1,9})", self.text)
            if prod(max(int(count), 1) for count in counts) > _MAX_REPEAT_PRODUCT:
                raise UnsupportedRuleError("the repeat counts of its pattern are too large")
            try:
                flags = regex.ASCII | (regex.IGNORECASE if self.ignore_case else 0)
                self._compiled = regex.compile(self.text, flags, cache_pattern=False)
            except (regex.error, RecursionError, ValueError, KeyError) as error:
                raise UnsupportedRuleError(f"its pattern is invalid: {error}") from None
        return self._compiled

    def match_text(self, subject: str) -> Captures | None:
        try:
            if self._timed_out:
                raise TimeoutError
            match = self.compile_regex().search(subject, timeout=_MATCH_TIMEOUT_SECONDS)
        except TimeoutError, MemoryError:
            self._timed_out = True
            raise UnsupportedRuleError(f"its pattern took over {_MATCH_TIMEOUT_SECONDS} s to match") from None
        if match is None:
            return None
        return {str(index): group for index, group in enumerate((match[0], *match.groups("")))} | match.groupdict("")

    def list_required_literals(self) -> list[str]:
        return list_regex_literals(self.text) if len(self.text) <= _MAX_PATTERN_LENGTH else []

    def find_exact_text(self) -> str | None:
        """Return the one text that the pattern is written for, such as `old.html` for `^/?old\\.html$`."""
        if not (match := _EXACT_PATTERN.fullmatch(self.text)):
            return None
        return re.sub(r"\\(?:x(..)|(.))", lambda escape: escape[2] or chr(int(escape[1], 16)), match[1])


@dataclass(slots=True)
class UnsupportedPattern:
    """Stands for a test that cannot be evaluated. `text` is the cause. A subject outside `scope` does not match."""

    text: str
    scope: TextPattern | None = None

    def match_text(self, subject: str) -> Captures | None:
        if self.scope is None or self.scope.match_text(subject) is not None:
            raise UnsupportedRuleError(self.text)
        return None

    def list_required_literals(self) -> list[str]:
        return self.scope.list_required_literals() if self.scope else []

    def find_exact_text(self) -> str | None:
        return None


class LiteralIndex:
    """Stores each item under the least frequent literal that it requires. A lookup does not scan the items."""

    def __init__(self, literals_by_item: Sequence[Sequence[str]]) -> None:
        keys_by_item = [
            [text.casefold()[-_MAX_KEY_LENGTH:] for text in literals if len(text) >= _KEY_PREFIX_LENGTH]
            for literals in literals_by_item
        ]
        key_counts = Counter(key for keys in keys_by_item for key in keys)
        self._unindexed_items = [index for index, keys in enumerate(keys_by_item) if not keys]
        self._items_by_key: dict[str, list[int]] = defaultdict(list)
        self._lengths_by_prefix: dict[str, set[int]] = defaultdict(set)
        for index, keys in enumerate(keys_by_item):
            if keys:
                key = min(keys, key=key_counts.__getitem__)
                self._items_by_key[key].append(index)
                self._lengths_by_prefix[key[:_KEY_PREFIX_LENGTH]].add(len(key))

    def find_candidates(self, *subjects: str) -> list[int]:
        """Return the ascending indexes of the items that may match one of `subjects`."""
        if not self._items_by_key:
            return self._unindexed_items
        text = "\n".join(("", *dict.fromkeys(subjects), "")).casefold()
        candidates = set(self._unindexed_items)
        for start in range(len(text)):
            for length in self._lengths_by_prefix.get(text[start : start + _KEY_PREFIX_LENGTH], ()):
                candidates.update(self._items_by_key.get(text[start : start + length], ()))
        return sorted(candidates)
