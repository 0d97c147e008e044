"""Split a result into replies of bounded size, and keep it for the calls that pass a cursor."""

import json
import secrets
import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from mcp.types import CallToolResult, TextContent

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.options import MIB
from siteatlas.mcp.schemas import ToolReply

MAX_REPLY_LENGTH = 25_000
"""Characters of the whole message, which holds the reply twice: as text, and as structured content."""
_ENVELOPE_LENGTH = 500
_MAX_MESSAGES, _MAX_MESSAGE_LENGTH = 5, 400
_MAX_ROWS = 512
_MAX_RESULTS, _MAX_STORED_BYTES, _MAX_IDLE_SECONDS = 32, 512 * MIB, 3600
_TRUNCATION_NOTE = "a value is too long for a reply, and ends in …[truncated]"


@dataclass
class PagedResult:
    reply_type: type[ToolReply]
    rows: pl.DataFrame
    totals: Mapping[str, int]
    problems: Sequence[Problem]
    notes: Sequence[str]
    fields: dict[str, Any] = field(default_factory=dict)
    """Further fields of `reply_type`, which each reply repeats."""

    def render_reply(self, result_id: str, offset: int) -> CallToolResult:
        """Return as many rows from `offset` as fit. If not even one does, its longest strings are truncated."""
        rows, header = self.rows.slice(offset, _MAX_ROWS).to_dicts(), self._build_header()

        def build_message(header: dict[str, Any], page_rows: list[dict[str, Any]]) -> CallToolResult:
            end = offset + len(page_rows)
            cursor = f"{result_id}.{end}" if end < self.rows.height else None
            reply = self.reply_type.from_rows({**header, "next_cursor": cursor}, page_rows)
            data = reply.model_dump(mode="json", by_alias=True, exclude_none=True)
            text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
            return CallToolResult(content=[TextContent(text=text)], structured_content=data)

        def is_too_long(message: CallToolResult) -> bool:
            return len(message.model_dump_json(by_alias=True)) > MAX_REPLY_LENGTH - _ENVELOPE_LENGTH

        counts = range(1, len(rows) + 1)
        row_count = bisect_right(counts, False, key=lambda count: is_too_long(build_message(header, rows[:count])))
        message, max_length = build_message(header, rows[: row_count or 1]), MAX_REPLY_LENGTH
        while is_too_long(message):
            max_length //= 2
            short_header = truncate_strings(header, max_length)
            short_header["notes"].append(_TRUNCATION_NOTE)
            message = build_message(short_header, truncate_strings(rows[:1], max_length))
        return message

    def _build_header(self) -> dict[str, Any]:
        first_problems = sorted(self.problems, key=lambda problem: not problem.lost)[:_MAX_MESSAGES]
        texts = {"problems": [problem.to_dict() for problem in first_problems], "notes": self.notes[:_MAX_MESSAGES]}
        return {
            "complete": not any(problem.lost for problem in first_problems),
            "totals": dict(self.totals),
            "problem_count": len(self.problems),
            **truncate_strings({**texts, **self.fields}, _MAX_MESSAGE_LENGTH),
        }


class ResultStore:
    """The results that have more replies, least recently used first. The newest is kept whatever its size."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[float, PagedResult]] = {}

    def render_first_reply(self, result: PagedResult) -> CallToolResult:
        message = result.render_reply(result_id := secrets.token_hex(6), 0)
        if "nextCursor" in message.structured_content:
            self._results[result_id] = time.monotonic(), result
        self._evict_results()
        return message

    def render_next_reply(self, cursor: str, reply_type: type[ToolReply]) -> CallToolResult:
        self._evict_results()
        result_id, _, offset = cursor.partition(".")
        _, result = self._results.get(result_id, (0, None))
        is_valid_offset = result and offset.isdecimal() and len(offset) < 12 and int(offset) < result.rows.height
        if not (result and is_valid_offset and result.reply_type is reply_type):
            reason = "the cursor has expired, or is not from this tool; call the tool again without it"
            raise SitemapError(Code.INVALID_INPUT, reason)
        del self._results[result_id]
        self._results[result_id] = time.monotonic(), result
        return result.render_reply(result_id, int(offset))

    def _evict_results(self) -> None:
        for result_id, (last_use_time, _) in list(self._results.items()):
            size = sum(result.rows.estimated_size() for _, result in self._results.values())
            is_full = len(self._results) > _MAX_RESULTS or (size > _MAX_STORED_BYTES and len(self._results) > 1)
            if not is_full and time.monotonic() - last_use_time < _MAX_IDLE_SECONDS:
                return
            del self._results[result_id]


def truncate_strings(value: Any, max_length: int) -> Any:
    """Return a copy of the JSON `value` in which each string has at most `max_length` characters and a marker."""
    match value:
        case str():
            return value if len(value) <= max_length else f"{value[:max_length]}…[truncated]"
        case dict():
            return {key: truncate_strings(item, max_length) for key, item in value.items()}
        case list() | tuple():
            return [truncate_strings(item, max_length) for item in value]
    return value
