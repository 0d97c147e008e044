"""Select the URLs to submit to IndexNow."""

import asyncio
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, Option, Problem
from siteatlas.model.schema import conform_to_schema
from siteatlas.model.sources import Source
from siteatlas.urls.origins import canonicalize_origins
from siteatlas.writing.invalid_rows import (
    MAX_LISTED_ROWS,
    add_occurrence_count,
    convert_to_problems,
    split_invalid_rows,
)
from siteatlas.writing.result import WriteProblemKind
lazy from siteatlas.gates.api import diff
lazy from siteatlas.scanning.api import scan


async def select_urls(
    source: Source, since: Source | None, options: dict[str, Any]
) -> tuple[pl.DataFrame, list[Problem], list[str]]:
    """Return the table of `url`, `host` and `change`, sorted by host, with the problems and notes."""
    if since is None:
        scans = [await scan(source, **dict[str, Any](options, columns=("loc", "sitemap")))]
        problems, notes, changes = [*scans[0].problems], [*scans[0].notes], {"listed": scans[0].entries}
    else:
        result = await diff(since, source, moves=False, exact_origin=True, **options)
        scans, problems, notes = [result.before, result.after], [*result.problems], [*result.notes]
        is_change = ~pl.col("rolled_out")  # A page that only left a feed or a news sitemap is unchanged.
        changed = result.changed.filter(is_change)["after"].struct.unnest()
        changes = {"added": result.added, "changed": changed, "removed": result.removed.filter(is_change)}
        if note := result.bulk_lastmod_note:
            notes.append(f"{note}; engines ask not to be sent unchanged pages, so keep build times out of lastmod")
    rows = pl.concat(
        conform_to_schema(entries, ("sitemap", "line", "loc")).with_columns(change=pl.lit(change))
        for change, entries in changes.items()
    )
    reason, kind = f"the scan was truncated by {Option('limit')}", WriteProblemKind.INCOMPLETE
    problems += [
        Problem(Code.LIMIT_EXCEEDED, reason, side.source, lost=True, kind=kind) for side in scans if side.truncated
    ]
    if since is not None and any(problem.lost for problem in problems):
        rows = rows.clear()
        notes.append("the comparison is incomplete, so nothing was sent")
    urls, invalid_rows = await asyncio.to_thread(_split_sendable_urls, rows)
    if (examples := invalid_rows.head(MAX_LISTED_ROWS)).height:
        *first, last = convert_to_problems(examples.with_columns(pl.col("reason") + ", so it is not sent"))
        problems += [*first, add_occurrence_count(last, invalid_rows.height - examples.height)]
    return urls, problems, notes


def _split_sendable_urls(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, invalid_rows = split_invalid_rows(rows, None, ())
    rows = rows.filter(pl.col("key").is_first_distinct())
    hosts = canonicalize_origins(rows["loc"]).str.replace("^[a-z]+://", "")
    return rows.select(url="loc", host=hosts, change="change").sort("host", maintain_order=True), invalid_rows
