"""Annotations and step summaries for GitHub Actions."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from siteatlas.core.text import escape_unprintable, format_count

MAX_ANNOTATIONS = 10
"""The number of annotations of each level that GitHub shows for one step."""
MAX_SUMMARY_BYTES = 1 << 20
MAX_MESSAGE_LENGTH = 4096
"""The runner truncates a longer message. It counts UTF-16 code units."""
_MAX_TITLE_LENGTH = 255

type AnnotationLevel = Literal["error", "warning", "notice"]


def format_annotation(
    level: AnnotationLevel,
    message: str | Iterable[str],
    title: str = "",
    file: str | None = None,
    line: int | None = None,
) -> str:
    """Return one workflow command, without a newline. `message` is one line or several."""
    values = {"file": file, "line": line, "title": title[:_MAX_TITLE_LENGTH]}
    properties = ",".join(
        f"{name}={_escape_data(escape_unprintable(str(value))).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in values.items()
        if value
    )
    lines = list(map(escape_unprintable, [message] if isinstance(message, str) else message))
    return f"::{level}{' ' if properties else ''}{properties}::{_escape_data(_join_within_limit(lines))}"


def write_step_summary(render: Callable[[int], str]) -> None:
    """Append to the step summary, if there is one. `render` receives the bytes left: GitHub drops a larger summary."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("ab") as file:
            available = MAX_SUMMARY_BYTES - file.tell() - 1
            if len(data := render(available).encode()) <= available:
                file.write(data + b"\n")


def _join_within_limit(lines: list[str]) -> str:
    """Join `lines`. Those that exceed `MAX_MESSAGE_LENGTH` are replaced by their count."""
    units = (text := "\n".join(lines)).encode("utf-16-le")
    if len(units) <= 2 * MAX_MESSAGE_LENGTH:
        return text
    head = units[: 2 * (MAX_MESSAGE_LENGTH - 40)].decode("utf-16-le", "ignore")
    head = head.rpartition("\n")[0] or f"{head}…"
    omitted_count = len(lines) - head.count("\n") - 1
    return f"{head}\n… and {format_count(omitted_count, 'more line')}" if omitted_count else head


def _escape_data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
