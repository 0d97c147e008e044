"""Markdown primitives: escaping of untrusted text, and documents with a size limit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from siteatlas.core.text import escape_unprintable, format_count

MAX_COMMENT_BYTES = 65_000
"""GitHub rejects a comment of over 65,536 characters. The difference is for a bot's own marker."""

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+-]|(?<=\d)[.)](?= )")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub turns mentions and references into links even when they are escaped. A word joiner prevents that.
_REFERENCE = re.compile(r"(?<![A-Za-z0-9])([@#])(?=\w)")
_MAX_CELL_LENGTH = 500


def escape_markdown(text: object) -> str:
    """Escape `text` for a paragraph or a table cell."""
    escaped = _MARKUP.sub(r"\\\g<0>", escape_unprintable(str(text)))
    return _REFERENCE.sub(r"\1&#8288;", escaped.translate(_ENTITIES))


def format_code_span(text: str) -> str:
    """Format a URL or a value for a table cell, so that it can be copied and is never a link."""
    text = escape_unprintable(truncate_text(text))
    if not text.strip() or re.search(r"[`<>]|\\\||\]\(", text):  # Some renderers end a code span at these.
        return escape_markdown(text)
    return "`" + text.replace("|", "\\|") + "`"


def truncate_text(text: str, limit: int = _MAX_CELL_LENGTH) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


@dataclass(frozen=True)
class MarkdownTable:
    """A heading and rows of cells, all already escaped. `rows` can be lazy, and can have fewer items than `total`."""

    heading: str
    columns: Sequence[str]
    rows: Iterable[Sequence[str]]
    total: int


def render_within_limit(
    blocks: Sequence[str | MarkdownTable], limit: int = MAX_COMMENT_BYTES, hint: str = "the JSON report has them all"
) -> str:
    """Join `blocks` in at most `limit` bytes. Tables take rows round-robin, and state how many they omit."""
    tables = {index: block for index, block in enumerate(blocks) if isinstance(block, MarkdownTable) and block.total}
    table_lines: dict[int, list[str]] = {index: [] for index in tables}

    def render_block(index: int, block: str | MarkdownTable) -> str:
        if isinstance(block, str) or not block.total:
            return block if isinstance(block, str) else ""
        omitted_count = block.total - len(table_lines[index])
        header = [block.heading, "", _format_row(block.columns), _format_row(["---"] * len(block.columns))]
        footer = ["", f"_{format_count(omitted_count, 'more row')} left out; {hint}._"] if omitted_count else []
        return "\n".join([*header, *table_lines[index], *footer]).lstrip("\n")

    def render_document() -> bytes:
        return ("\n\n".join(filter(None, (render_block(*item) for item in enumerate(blocks)))) + "\n").encode()

    available = limit - len(render_document())
    pending = {index: iter(table.rows) for index, table in tables.items()}
    while pending:
        for index, rows in list(pending.items()):
            line = _format_row(cells) if (cells := next(rows, None)) else ""
            if line and (size := len(line.encode()) + 1) <= available:
                table_lines[index].append(line)
                available -= size
            else:
                del pending[index]
    if len(data := render_document()) > limit:  # The paragraphs alone exceed the limit.
        notice = f"\n\n_The rest was left out; {hint}._\n".encode()
        data = data[: max(0, limit - len(notice))].rpartition(b"\n")[0] + notice
    return data.decode()


def _format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
