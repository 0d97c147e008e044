"""What all tools share: the operator's restrictions, progress, errors and cursors."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

from siteatlas.core.errors import Code, Option, SitemapError, format_flag, format_keyword, use_option_style
from siteatlas.core.options import OPTION_FIELDS
from siteatlas.core.progress import ProgressEvent, Stage
from siteatlas.mcp.pagination import PagedResult, ResultStore, truncate_strings
from siteatlas.mcp.schemas import ToolReply
from siteatlas.model.sources import is_url_or_domain

_MAX_CONCURRENT_CALLS = 4
_MAX_ERROR_LENGTH = 2000
_PROGRESS_INTERVAL = 0.5


class ToolRunner:
    """`options` are the operator's keywords for every call. Only files under `allowed_paths` can be read."""

    def __init__(self, options: Mapping[str, Any], allowed_paths: Sequence[Path]) -> None:
        self._options, self._allowed_paths = options, [path.resolve() for path in allowed_paths]
        self._store, self._slots = ResultStore(), asyncio.Semaphore(_MAX_CONCURRENT_CALLS)

    async def run_tool[R](
        self,
        context: Context[Any, Any],
        cursor: str | None,
        reply_type: type[ToolReply],
        function: Callable[..., Awaitable[R]],
        convert: Callable[[R], PagedResult],
        sources: Mapping[str, str],
        **keywords: Any,
    ) -> CallToolResult:
        """Reply from the stored result of `cursor`, or else from `function(*sources, **keywords)`."""
        reporter = _ProgressReporter(context)
        try:
            with use_option_style(_format_option):
                if cursor:
                    return self._store.render_next_reply(cursor, reply_type)
                arguments = [self._resolve_argument(name, value) for name, value in sources.items()]
                async with reporter, self._slots:
                    result = await function(*arguments, on_progress=reporter.record_event, **self._options, **keywords)
                    return self._store.render_first_reply(await asyncio.to_thread(convert, result))
        except SitemapError as error:
            text = truncate_strings(f"{error.code}: {error.message}", _MAX_ERROR_LENGTH)
            return CallToolResult(content=[TextContent(text=text)], is_error=True)

    def _resolve_argument(self, name: str, value: str) -> str | Path:
        """A refusal is the same whether or not the path exists. A relative path starts at the first allowed one."""
        if not (value := value.strip()):
            raise SitemapError(Code.INVALID_INPUT, f"{name} is required, unless cursor is given")
        if name == "url" or is_url_or_domain(value):
            return value
        if self._allowed_paths and "\0" not in value:
            path = Path(os.path.realpath(self._allowed_paths[0] / value))
            if any(map(path.is_relative_to, self._allowed_paths)):
                return path
        reason = t"not a URL or a domain, and local paths are refused except under {Option('allow_path')}"
        raise SitemapError(Code.ACCESS_DENIED, reason, value)


class _ProgressReporter:
    """Sends the latest event at a fixed interval, which also shows a client that a stalled call is alive."""

    def __init__(self, context: Context[Any, Any]) -> None:
        self._context, self._message = context, "starting"

    async def __aenter__(self) -> None:
        self._task = asyncio.create_task(self._send_notifications())

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()

    def record_event(self, event: ProgressEvent) -> None:
        total = f" of {event.total:,}" if event.total else ""
        self._message = event.detail if event.stage is Stage.WAITING else f"{event.completed:,}{total} {event.stage}"

    async def _send_notifications(self) -> None:
        for index in count():  # The protocol requires a value that increases, while a job's stages each start at 0.
            await self._context.report_progress(index, message=self._message)
            await asyncio.sleep(_PROGRESS_INTERVAL)


def _format_option(option: Option) -> str:
    """A caller can set a tool's arguments, but only the operator can set the server's options."""
    group = OPTION_FIELDS[option.name].metadata["group"] if option.name in OPTION_FIELDS else None
    is_server_option = group in ("network", "limit") or option.name in ("allow_path", "max_pages")
    return f"{format_flag(option)} (an option of the server)" if is_server_option else format_keyword(option)
