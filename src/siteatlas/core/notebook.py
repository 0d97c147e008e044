"""The HTML representation of results in a notebook."""

from collections.abc import Sequence
from html import escape

lazy import polars as pl

from siteatlas.core.errors import Problem
from siteatlas.core.text import escape_unprintable, format_count

_MAX_ROWS, _MAX_PROBLEMS, _MAX_LINES = 10, 5, 60


def render_result_html(title: str, problems: Sequence[Problem], table: pl.DataFrame) -> str:
    """Render `title`, whether the result is complete, the first problems and the first rows."""
    state = '<b style="color:#c62828">incomplete</b>' if any(problem.lost for problem in problems) else "complete"
    messages = [problem.message for problem in sorted(problems, key=lambda problem: not problem.lost)[:_MAX_PROBLEMS]]
    messages += [f"and {len(problems) - _MAX_PROBLEMS:,} more, in .problems"] * (len(problems) > _MAX_PROBLEMS)
    rows = [_render_elements("th", table.columns)]
    rows += [_render_elements("td", row, ' style="text-align:left"') for row in table.head(_MAX_ROWS).rows()]
    footer = f"<p>{format_count(table.height - _MAX_ROWS, 'more row')}</p>" if table.height > _MAX_ROWS else ""
    header = f"<p>{_escape_value(title)}, {state}</p><ul>{_render_elements('li', messages)}</ul>"
    return f"<div>{header}<table><tr>{'</tr><tr>'.join(rows)}</tr></table>{footer}</div>"


def render_lines_html(lines: Sequence[str]) -> str:
    """Render the start of a text report."""
    footer = [format_count(len(lines) - _MAX_LINES, "more line")] if len(lines) > _MAX_LINES else []
    return "<pre>" + "\n".join(map(_escape_value, [*lines[:_MAX_LINES], *footer])) + "</pre>"


def _render_elements(tag: str, values: Sequence[object], attributes: str = "") -> str:
    return "".join(f"<{tag}{attributes}>{_escape_value(value)}</{tag}>" for value in values)


def _escape_value(value: object) -> str:
    return "" if value is None else escape(escape_unprintable(str(value)))
