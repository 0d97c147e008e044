"""Reporting of XML problems with their line numbers."""

from enum import StrEnum

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.core.problem_kinds import ProblemKind


class XmlProblemKind(StrEnum):
    LEADING_WHITESPACE = "leading-whitespace"
    TAG_REPEATED = "tag-repeated"
    UNKNOWN_ELEMENT = "unknown-element"


class LineCounter:
    """Line numbers for positions in `data` that never decrease."""

    def __init__(self, data: bytes, first_line: int = 1) -> None:
        self._data, self._line, self._position = data, first_line, 0

    def get_line(self, position: int) -> int:
        self._line += self._data.count(b"\n", self._position, position)
        self._position = max(position, self._position)
        return self._line

    def skip_to(self, position: int, line: int) -> None:
        """Record that `position` is on `line`, so that the text before it is not counted."""
        self._position, self._line = position, line


def find_line(data: bytes, position: int) -> int:
    return LineCounter(data).get_line(position)


def log_malformed(log: ProblemLog, reason: str, line: int | None, value: str | None = None, lost: bool = False) -> None:
    log.add_problem(Code.XML_PARSE_ERROR, ProblemKind.XML_MALFORMED, reason, line, value, lost)


def keep_newlines(text: bytes) -> bytes:
    """Return only the newlines of `text`. A repair that removes text keeps them, so later line numbers stay true."""
    return b"\n" * text.count(b"\n")
