"""The passes of a site, and the events of one of its pages."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, chain
from typing import Any, Literal, NamedTuple

import polars as pl

from siteatlas.comparison.compare import compare_scans
from siteatlas.comparison.options import TEXT_FIELDS, ComparisonOptions
from siteatlas.comparison.side import ENTRY_COLUMNS
from siteatlas.core.notebook import render_result_html
from siteatlas.core.results import Result
from siteatlas.core.text import format_count
from siteatlas.model.scan import Scan
from siteatlas.storage.history.parts import PartReference, get_file_digest
from siteatlas.storage.history.store import SiteStore, WatchRun, build_run_table
from siteatlas.urls.normalization import compute_url_keys

_FILE_BATCH_SIZE = 20
type FieldChanges = dict[str, dict[str, Any]]


class PageEvent(NamedTuple):
    time: datetime
    event: Literal["appeared", "changed", "removed"]
    detail: str
    sitemap: str
    fields: FieldChanges
    """For a change, each field's value `before` and `after`."""


@dataclass(frozen=True, eq=False, repr=False)
class History(Result):
    source: str
    passes: pl.DataFrame
    """A row for each pass, oldest first: its time, its number of URLs, and the changes that it reported."""
    url: str | None = None
    events: tuple[PageEvent, ...] = ()
    """The events of `url`."""

    def __len__(self) -> int:
        return self.passes.height

    def __repr__(self) -> str:
        return f"<History {self.source}: {format_count(len(self), 'pass', 'passes')}>"

    def _repr_html_(self) -> str:
        table = self.passes.reverse() if self.url is None else self.to_event_table()
        return render_result_html(f"{self.url or self.source}: {format_count(len(self), 'pass', 'passes')}", (), table)

    def to_event_table(self) -> pl.DataFrame:
        schema = {"time": self.passes.schema["time"], **dict.fromkeys(PageEvent._fields[1:4], pl.String())}
        return pl.DataFrame([event[:4] for event in self.events], schema, orient="row")


def query_history(site: SiteStore, url: str | None, comparison: ComparisonOptions) -> History:
    def build_history(runs: list[WatchRun]) -> History:
        table = build_run_table(runs).with_columns(alertUnsent=pl.col("alert").is_not_null())
        events = _list_events(site, runs, url, comparison) if url is not None else ()
        return History(site.name, table.drop("source", "snapshot", "alert"), url, events)

    return site.read_consistently(build_history)


def _list_events(
    site: SiteStore, runs: list[WatchRun], url: str, comparison: ComparisonOptions
) -> tuple[PageEvent, ...]:
    digests = {run.snapshot for run in runs}
    references = {digest: site.snapshots.read_snapshot(digest).list_references() for digest in digests}
    entries = _find_entries(site, {reference.part_id for reference in chain(*references.values())}, url, comparison)
    locations = {digest: next((r for r in references[digest] if r.part_id in entries), None) for digest in digests}
    events, old = [], None
    for run in runs:
        new = locations[run.snapshot]
        if new and not old:
            suffix = " (already there at the first pass)" if run is runs[0] else ""
            events.append(PageEvent(run.time, "appeared", f"in {new.sitemap}{suffix}", new.sitemap, {}))
        elif old and not new:
            events.append(PageEvent(run.time, "removed", f"from {old.sitemap}", old.sitemap, {}))
        elif old and new and (fields := _compare_entries(entries[old.part_id], entries[new.part_id], comparison)):
            events.append(PageEvent(run.time, "changed", _describe_changes(fields), new.sitemap, fields))
        old = new
    return tuple(events)


def _find_entries(
    site: SiteStore, part_ids: set[str], url: str, comparison: ComparisonOptions
) -> dict[str, pl.DataFrame]:
    """Return the first entry of `url` in each part that has one."""
    by_file: defaultdict[str, list[PartReference]] = defaultdict(list)
    for part_id in part_ids:
        by_file[get_file_digest(part_id)].append(PartReference("", part_id))
    key, entries = compute_url_keys(pl.Series([url]), comparison.identity)[0], {}
    for groups in batched(by_file.values(), _FILE_BATCH_SIZE, strict=False):
        references = list(chain(*groups))
        table = site.parts.read_entries(references, ("loc", "reference_index"))
        table = table.with_columns(row=pl.int_range(pl.len()).over("reference_index"))
        matches = table.filter(compute_url_keys(table["loc"], comparison.identity) == key)
        for _, index, row in matches.unique("reference_index", keep="first").rows():
            entries[references[index].part_id] = site.parts.read_entries([references[index]], ENTRY_COLUMNS)[[row]]
    return entries


def _compare_entries(old: pl.DataFrame, new: pl.DataFrame, comparison: ComparisonOptions) -> FieldChanges:
    rows = [] if old.equals(new) else compare_scans(Scan(old), Scan(new), comparison).changed.to_dicts()
    return {name: {side: row[side][name] for side in ("before", "after")} for row in rows for name in row["fields"]}


def _describe_changes(fields: FieldChanges) -> str:
    return "; ".join(
        f"{name} {values['before'] or 'none'} → {values['after'] or 'none'}" if name in TEXT_FIELDS else name
        for name, values in fields.items()
    )
