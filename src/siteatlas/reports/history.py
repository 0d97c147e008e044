"""The passes of a site, or the events of one page, as text, JSON, CSV or an HTML page with charts."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count
from typing import IO, Any

from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.monitoring.history_query import History
from siteatlas.storage.history.store import TIME_FORMAT
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.reports.templating import render_template

_COUNT_HEADINGS = ("URLs", "Added", "Removed", "Changed", "Moved", "Unknown")


def write_history(history: History, format: str, file: IO[bytes]) -> None:
    if format == "csv":
        table = history.passes if history.url is None else history.to_event_table()
        write_csv([table.with_columns(table["time"].dt.strftime(TIME_FORMAT))], file)
    else:
        text = {"text": _render_text, "json": _render_json, "html": _render_html}[format](history)
        file.write(f"{text}\n".encode(errors="backslashreplace"))


def _render_json(history: History) -> str:
    report: dict[str, Any] = {"source": history.source, "passes": history.passes.to_dicts()}
    if history.url is not None:
        report |= {"url": history.url, "events": [event._asdict() for event in history.events]}
    return json.dumps(report, ensure_ascii=False, default=lambda time: time.strftime(TIME_FORMAT))


def _render_text(history: History) -> str:
    if history.url is not None and not history.events:
        return escape_unprintable(f"{history.url} is in none of the {format_count(len(history), 'pass', 'passes')}.")
    rows = _build_event_rows(history) if history.url is not None else _build_run_rows(history)
    specs = [
        f"{'>' if cells[0] in _COUNT_HEADINGS else '<'}{max(map(len, cells))}" for cells in zip(*rows, strict=True)
    ]
    lines = ["  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows]
    return "\n".join(map(escape_unprintable, (history.url or history.source, *lines)))


def _render_html(history: History) -> str:
    """The page has no script, and makes no request."""
    runs = history.passes.to_dicts()
    times, url_counts = [run["time"] for run in runs], [run["urls"] for run in runs]
    low, high = -max(run["removed"] for run in runs), max(run["added"] + run["changed"] for run in runs)
    return render_template(
        "history.html",
        history=history,
        runs=runs,
        run_rows=_build_run_rows(history),
        event_rows=_build_event_rows(history),
        size_chart=_ChartScale(times, max(0, min(url_counts) - 1), max(url_counts) + 1, 250),
        change_chart=_ChartScale(times, low, high, 230) if low < high else None,
        count_headings=_COUNT_HEADINGS,
        time_format=TIME_FORMAT,
    )


def _build_run_rows(history: History) -> list[list[str]]:
    rows = [["Time", *_COUNT_HEADINGS, "Notes"]]
    for run in history.passes.to_dicts():
        notes = {"baseline": run["baseline"], "incomplete": not run["complete"], "alert unsent": run["alertUnsent"]}
        counts = (f"{run[heading.lower()]:,}" for heading in _COUNT_HEADINGS)
        rows.append([run["time"].strftime(TIME_FORMAT), *counts, ", ".join(filter(notes.get, notes))])
    return rows


def _build_event_rows(history: History) -> list[list[str]]:
    rows = ([event.time.strftime(TIME_FORMAT), event.event, event.detail] for event in history.events)
    return [["Time", "Event", "Detail"], *rows]


class _ChartScale:
    """Maps `times` to x, and the counts from `low` to `high` to y, in the pixels of an SVG."""

    width, left, right, top_margin, bottom_margin = 920, 76, 904, 14, 28

    def __init__(self, times: Sequence[datetime], low: int, high: int, height: int) -> None:
        steps = (factor * 10**exponent for exponent in count() for factor in (1, 2, 5))
        step = next(step for step in steps if step * 5 >= high - low)
        self.ticks = range(low // step * step, high + step, step)
        self.times, self.duration, self.height = times, times[-1] - times[0], height
        self.slot_width = min(40.0, (self.right - self.left) / len(times))

    def get_x(self, time: datetime) -> float:
        fraction = (time - self.times[0]) / self.duration if self.duration else 0.5
        return round(self.left + self.slot_width / 2 + fraction * (self.right - self.left - self.slot_width), 1)

    def get_y(self, value: int) -> float:
        fraction, bottom = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), self.height - self.bottom_margin
        return round(bottom - fraction * (bottom - self.top_margin), 1)

    def iter_time_labels(self) -> Iterator[tuple[float, str]]:
        """Yield the x and the text of as many labels as fit without overlapping."""
        min_x = 0.0
        for time in self.times:
            if min_x <= (x := self.get_x(time)) <= self.width - 34:
                yield x, time.strftime("%Y-%m-%d" if self.duration.days >= 2 else "%H:%M:%S")
                min_x = x + 125
