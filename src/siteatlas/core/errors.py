"""Error codes, problems as data, and the library's exception."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self
lazy from string.templatelib import Template, convert

_MAX_VALUE_LENGTH = 120


class Code(StrEnum):
    INVALID_INPUT = "INVALID_INPUT"
    INVALID_URL = "INVALID_URL"
    NOT_FOUND = "NOT_FOUND"
    NOT_A_SITEMAP = "NOT_A_SITEMAP"
    XML_PARSE_ERROR = "XML_PARSE_ERROR"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    FETCH_FAILED = "FETCH_FAILED"
    ACCESS_DENIED = "ACCESS_DENIED"
    UNSAFE_ADDRESS = "UNSAFE_ADDRESS"
    TIMEOUT = "TIMEOUT"
    CIRCULAR_REFERENCE = "CIRCULAR_REFERENCE"


@dataclass(frozen=True, slots=True)
class Option:
    """A library keyword inside a message, with an optional value. The active interface spells it."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return get_option_style()(self)


def format_keyword(option: Option) -> str:
    return option.name if option.value is None else f"{option.name}={option.value!r}"


def format_flag(option: Option) -> str:
    flag = f"--{option.name.replace('_', '-')}"
    return flag if option.value is None or option.value is True else f"{flag} {option.value}"


_option_style: ContextVar[Callable[[Option], str]] = ContextVar("option_style", default=format_keyword)


def get_option_style() -> Callable[[Option], str]:
    return _option_style.get()


@contextmanager
def use_option_style(format_option: Callable[[Option], str]) -> Iterator[None]:
    """Spell each `Option` with `format_option` in the current context, and in the tasks that it starts."""
    with _option_style.set(format_option):
        yield


def render_reason(reason: str | Template) -> tuple[str, tuple[str, ...]]:
    """Return the text of `reason`, and the name of each `Option` in it."""
    if isinstance(reason, str):
        return reason, ()
    parts = (
        part if isinstance(part, str) else format(convert(part.value, part.conversion), part.format_spec)
        for part in reason
    )
    return "".join(parts), tuple(value.name for value in reason.values if isinstance(value, Option))


@dataclass(frozen=True, slots=True)
class Problem:
    """A defect of one document. A result is complete when none of its problems is `lost`."""

    code: Code
    reason: str
    document: str | None = None
    parent: str | None = None
    line: int | None = None
    lost: bool = False
    kind: str = ""
    """More specific than `code`: a `ProblemKind`, or a member of one package's own enum."""
    value: str | None = None
    """The invalid text, as written."""
    others: tuple[tuple[int | None, str | None], ...] = ()
    """The line and value of each further occurrence, when there are too many to list as separate problems."""
    options: tuple[str, ...] = ()
    """The keywords that `reason` names."""

    @property
    def count(self) -> int:
        return 1 + len(self.others)

    @property
    def message(self) -> str:
        """The document, the line and the reason, in one sentence."""
        location = ", ".join(part for part in (self.document, self.line and f"line {self.line}") if part)
        value = f" ({_truncate_value(self.value)})" if self.value else ""
        other_count = f" [and {len(self.others):,} more]" if self.others else ""
        return f"{location}{': ' if location else ''}{self.reason}{value}{other_count}"

    def __str__(self) -> str:
        return self.message

    def with_document(self, document: str | None, parent: str | None = None) -> Self:
        return replace(self, document=document, parent=parent)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild a problem from the JSON form of `dataclasses.asdict`."""
        others, options = tuple(map(tuple, record["others"])), tuple(record.get("options", ()))
        return cls(**{**record, "code": Code(record["code"]), "others": others, "options": options})

    def to_dict(self) -> dict[str, Any]:
        names = ("code", "message", "document", "parent", "line", "lost", "kind", "count")
        return {name: getattr(self, name) for name in names}


class SitemapError(Exception):
    """Nothing could be read, or an argument is invalid."""

    def __init__(self, code: Code, reason: str | Template, document: str | None = None, kind: str = "") -> None:
        self.code, self.document, self.kind = code, document, kind
        self.reason, self.options = render_reason(reason)
        self.problems: tuple[Problem, ...] = ()
        """Every problem that the scan recorded before it raised this error."""
        super().__init__(code, self.reason, document, kind)

    @classmethod
    def from_problems(cls, cause: Problem, problems: list[Problem]) -> Self:
        error = cls(cause.code, cause.reason, cause.document, cause.kind)
        error.problems, error.options = tuple(problems), cause.options
        return error

    @property
    def message(self) -> str:
        return self.to_problem().message

    def __str__(self) -> str:
        return self.message

    def with_document(self, document: str) -> SitemapError:
        return SitemapError.from_problems(self.to_problem().with_document(document), [])

    def to_problem(self, *, lost: bool = True) -> Problem:
        return Problem(self.code, self.reason, self.document, lost=lost, kind=self.kind, options=self.options)


class ProblemLog:
    """Collects the problems of one document. Occurrences after the first `MAX_LISTED` are folded into `others`."""

    MAX_LISTED = 10
    MAX_REPAIRS = 1_000_000

    def __init__(self) -> None:
        self._count = 0
        self._occurrences: dict[tuple[Code, str, str, tuple[str, ...], bool], list[tuple[int | None, str | None]]] = {}

    def add_problem(
        self,
        code: Code,
        kind: str,
        reason: str | Template,
        line: int | None = None,
        value: str | None = None,
        lost: bool = False,
    ) -> None:
        self._count += 1
        if self._count > self.MAX_REPAIRS and code == Code.XML_PARSE_ERROR:
            raise SitemapError(
                Code.LIMIT_EXCEEDED, f"XML repair stopped: the document has more than {self.MAX_REPAIRS:,} errors"
            )
        self._occurrences.setdefault((code, kind, *render_reason(reason), lost), []).append((line, value))

    def __len__(self) -> int:
        return self._count

    def list_problems(self) -> list[Problem]:
        problems = []
        for (code, kind, reason, options, lost), occurrences in self._occurrences.items():
            for position, (line, value) in enumerate(occurrences[: self.MAX_LISTED], 1):
                others = tuple(occurrences[position:]) if position == self.MAX_LISTED else ()
                problems.append(Problem(code, reason, None, None, line, lost, kind, value, others, options))
        return sorted(problems, key=lambda problem: problem.line or 0)


def _truncate_value(value: str) -> str:
    return value if len(value) <= _MAX_VALUE_LENGTH else f"{value[: _MAX_VALUE_LENGTH - 1]}…"
