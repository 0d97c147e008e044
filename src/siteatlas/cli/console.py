"""Standard error (problems, summaries and progress), and the exit status."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import IntEnum

import click
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from siteatlas.core.errors import Problem
from siteatlas.core.text import escape_unprintable, format_count
lazy from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
lazy from siteatlas.model.scan import Scan

_MAX_LISTED_PROBLEMS = 20


class ExitStatus(IntEnum):
    DONE = 0
    GATE = 1
    FAILED = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def get_exit_status(complete: bool, gate_failed: bool = False) -> ExitStatus:
    return ExitStatus.INCOMPLETE if not complete else ExitStatus.GATE if gate_failed else ExitStatus.DONE


def is_terminal_output(output: str | None) -> bool:
    return output in (None, "-") and sys.stdout.isatty()


def should_use_color(output: str | None) -> bool:
    return is_terminal_output(output) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_error(message: str) -> None:
    _print_message("error", "red", message)


def print_note(message: str) -> None:
    _print_message("note", "cyan", message)


def print_problems(problems: Sequence[Problem], overflow_hint: str = "-f json lists them all") -> None:
    """Print the first problems, those that are `lost` before the others."""
    for problem in sorted(problems, key=lambda problem: not problem.lost)[:_MAX_LISTED_PROBLEMS]:
        parent = f" (listed in {problem.parent})" if problem.parent and problem.lost else ""
        label, color = ("missing", "red") if problem.lost else ("warning", "yellow")
        _print_message(label, color, f"{problem}{parent} [{problem.code}]")
    if len(problems) > _MAX_LISTED_PROBLEMS:
        print_note(f"{format_count(len(problems) - _MAX_LISTED_PROBLEMS, 'more problem')}; {overflow_hint}")


def report_scan(scan: Scan, url_count: int) -> ExitStatus:
    """Print the problems, notes and summary of `scan`. With no problems, only a terminal gets the summary."""
    print_problems(scan.problems)
    for note in scan.notes:
        print_note(note)
    if scan.problems or sys.stderr.isatty():
        document_count = sum(document.status in ("read", "partial") for document in scan.documents)
        summary = f"{format_count(url_count, 'URL')} from {format_count(document_count, 'document')}"
        if scan.problems:
            summary += f", {format_count(sum(problem.count for problem in scan.problems), 'problem')}"
        state = click.style("complete", "green") if scan.complete else click.style("INCOMPLETE", "red", bold=True)
        state = "stopped at the limit" if scan.truncated and scan.complete else state
        click.echo(f"{summary}: {state}", err=True)
    return get_exit_status(scan.complete)


@contextmanager
def show_progress(*, enabled: bool = True) -> Iterator[ProgressCallback]:
    """Yield an `on_progress` callback. It always prints waits, and draws a bar if standard error is a terminal."""
    latest_event: ProgressEvent | None = None

    def handle_event(event: ProgressEvent) -> None:
        nonlocal latest_event
        if event.stage is Stage.WAITING:
            print_note(event.detail)
        else:
            latest_event = event

    with ExitStack() as stack:
        if enabled and sys.stderr.isatty():
            bar = Live(
                console=Console(stderr=True),
                get_renderable=lambda: _render_progress_bar(latest_event),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=10,
            )
            stack.enter_context(bar)
        yield handle_event


def _render_progress_bar(event: ProgressEvent | None) -> Table:
    row = Table.grid(padding=(0, 1))
    if event is None:
        row.add_row(ProgressBar(None, width=30), "Starting…")
        return row
    total = f" of {event.total:,}" if event.total else ""
    url_count = "" if event.url_count is None else format_count(event.url_count, "URL")
    text = ", ".join(filter(None, (f"{event.completed:,}{total} {event.stage}", url_count, event.detail)))
    row.add_row(ProgressBar(event.total or None, event.completed, width=30), Text(escape_unprintable(text)))
    return row


def _print_message(label: str, color: str, message: str) -> None:
    click.echo(f"{click.style(f'{label}:', color, bold=True)} {escape_unprintable(message)}", err=True)
