"""The report for a terminal."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.renderers import outline
from siteatlas.core.text import escape_unprintable

_MAX_ROWS = 25
_MAX_SECTIONS = 15
_MAX_PROBLEMS = 5
_SIGNS = {"added": "+", "removed": "-", "moved": ">", "changed": "~", "unknown": "?", "duplicate": "="}
_COLORS = dict(zip(_SIGNS, ("green", "red", "cyan", "yellow", "magenta", "blue"), strict=True))


def render_diff_text(diff: DiffData, color: bool = False) -> str:
    listings = map(_render_listing, outline.build_listings(diff))
    blocks = (_render_header(diff), _render_sections(diff), *listings, render_gate_lines(diff))
    text = "\n\n".join(filter(None, map("\n".join, blocks))) + "\n"
    return text if color else click.unstyle(text)


def render_gate_lines(diff: DiffData) -> Iterator[str]:
    """Yield the verdict in color, the failing pages, and the redirects to add."""
    for line in outline.format_gate_lines(diff):
        yield _style_text(line, fg="green" if diff.passed else "red", bold=True)
    for url, reason in outline.list_failing_urls(diff).items():
        yield escape_unprintable(f"  ! {url}{reason and f'  {reason}'}")
    if diff.verdict and diff.verdict.lines_to_add:
        yield "Redirects to add:"
        yield from map(escape_unprintable, diff.verdict.lines_to_add.splitlines())


def _render_header(diff: DiffData) -> Iterator[str]:
    yield escape_unprintable(outline.format_headline(diff))
    yield _style_text(outline.format_counts(diff), bold=True)
    if lost := [problem for problem in diff.problems if problem.lost]:
        yield _style_text("INCOMPLETE: there may be changes that this report does not show", fg="red", bold=True)
        yield from (f"  ! {escape_unprintable(problem.message)}" for problem in lost[:_MAX_PROBLEMS])
        yield from _render_overflow(len(lost) - _MAX_PROBLEMS, "JSON")
    yield from (f"{_style_text('note:', fg='cyan')} {escape_unprintable(note)}" for note in outline.list_notes(diff))


def _render_sections(diff: DiffData) -> Iterator[str]:
    table, kinds = outline.count_by_section(diff), outline.SECTION_COLUMNS
    if not (rows := [(escape_unprintable(name), *counts) for name, *counts in table.head(_MAX_SECTIONS).iter_rows()]):
        return
    if others := table.height - len(rows):
        rows.append((f"{others:,} others", *table.tail(others).drop("section").sum().row(0)))
    width = min(60, max(len("Section"), *(len(row[0]) for row in rows)))
    yield _style_text("Section".ljust(width) + "".join(f"{kind.title():>11}" for kind in kinds), bold=True)
    for name, *counts in rows:
        yield name.ljust(width) + "".join(
            _style_text(f"{count:>11,}", fg=_COLORS[kind]) if count else _style_text(f"{0:>11}", dim=True)
            for kind, count in zip(kinds, counts, strict=True)
        )


def _render_listing(listing: outline.ChangeListing) -> Iterator[str]:
    yield _style_text(f"{listing.title} ({listing.total:,})", bold=True)
    for url, target, remark in islice(listing.rows, _MAX_ROWS):
        line = _style_text(
            f"  {_SIGNS[listing.kind]} {url}" + (f" → {target}" if target else ""), fg=_COLORS[listing.kind]
        )
        yield line + escape_unprintable(f"{', ' if target else '  '}{remark}" if remark else "")
    yield from _render_overflow(listing.total - _MAX_ROWS, "JSON" if listing.title == "Rules" else "CSV")


def _render_overflow(count: int, format_name: str) -> list[str]:
    return (
        [_style_text(f"  … and {count:,} more; the {format_name} report lists them all", dim=True)] if count > 0 else []
    )


def _style_text(text: str, **style: Any) -> str:
    return click.style(escape_unprintable(text), **style)
