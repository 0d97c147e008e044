"""Compare two snapshots. The parts that they share are not compared, and if they share all parts, none is opened."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from typing import NamedTuple

import polars as pl

from siteatlas.comparison.compare import compare_scans
from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.result import Diff
from siteatlas.comparison.side import ENTRY_COLUMNS
from siteatlas.core.errors import SitemapError
from siteatlas.core.options import Options
from siteatlas.core.version import __version__
from siteatlas.scanning.filters import EntryFilter
from siteatlas.storage.history import files
from siteatlas.storage.history.parts import PartReference, PartStore
from siteatlas.storage.history.snapshots import StoredSnapshot
from siteatlas.storage.history.store import SiteStore
from siteatlas.urls.normalization import compute_url_keys
lazy from siteatlas.comparison.move_tracing import trace_moves

_INDEX = "reference_index"


class _RowsToCompare(NamedTuple):
    before: pl.DataFrame
    after: pl.DataFrame
    unchanged_count: int
    """The number of URLs that were omitted because their only entry is in a shared part."""
    unchanged_locs: pl.Series
    """Those URLs. Empty if the snapshots share all parts."""


def filter_entries(entries: pl.DataFrame, comparison: ComparisonOptions) -> pl.DataFrame:
    return EntryFilter(Options.from_keywords(include=comparison.include, exclude=comparison.exclude)).filter_batch(
        entries
    )


def compare_snapshots(
    site: SiteStore, before: StoredSnapshot, after: StoredSnapshot, comparison: ComparisonOptions, first_seen: set[str]
) -> Diff:
    """A new URL in one of the sitemaps `first_seen` joins the baseline, and does not count as added."""
    old, new = before.list_references(), after.list_references()
    cache = _DuplicateCache(site, new, comparison)
    cached_rows = cache.load_rows() if old == new else None
    rows = cached_rows or _select_rows(site.parts, old, new, comparison)
    scans = before.to_baseline_scan(rows.before), after.to_baseline_scan(rows.after)
    diff = compare_scans(*scans, replace(comparison, moves=False), unchanged_count=rows.unchanged_count)
    # The fields that a table records cannot be inferred from so few of its rows.
    diff = replace(diff, comparison=comparison, fields=diff.fields or comparison.fields)
    if not cached_rows:
        cache.save_rows(diff)
    if first_seen and (count := int((joins := diff.added["sitemap"].is_in(list(first_seen))).sum())):
        note = f"URLs that join the baseline, from sitemaps not read before: {count:,}"
        diff = replace(
            diff, added=diff.added.filter(~joins), unchanged=diff.unchanged + count, notes=(*diff.notes, note)
        )
    if comparison.moves and not comparison.no_moves:
        locs = diff.after.entries["loc"]
        kept = pl.concat([rows.unchanged_locs, locs.filter(~locs.is_in(diff.added["loc"].implode()))])
        diff = replace(diff, moves=trace_moves(diff.removed, diff.added, kept, diff.url_mapping))
    return diff


def _select_rows(
    parts: PartStore, old: list[PartReference], new: list[PartReference], comparison: ComparisonOptions
) -> _RowsToCompare:
    """Return each side's unshared parts, plus the rows of shared parts whose URL occurs more than once."""
    old_counts, new_counts, columns = Counter(old), Counter(new), (*ENTRY_COLUMNS, _INDEX)
    shared = [reference for reference in new if old_counts[reference] == new_counts[reference] == 1]
    shared_set = set(shared)
    old_rows, new_rows = (
        parts.read_entries([reference for reference in side if reference not in shared_set], columns)
        for side in (old, new)
    )
    if not shared:
        return _RowsToCompare(old_rows.drop(_INDEX), new_rows.drop(_INDEX), 0, old_rows["loc"].clear())
    shared_locs = parts.read_entries(shared, ("loc", _INDEX))
    # A hash collision only causes two more rows to be compared.
    hashes, *unshared_hashes = (
        compute_url_keys(table["loc"], comparison.identity).hash() for table in (shared_locs, old_rows, new_rows)
    )
    is_repeated = hashes.is_in(pl.concat(unshared_hashes).implode())
    if hashes.n_unique() < len(hashes):
        is_repeated |= hashes.is_duplicated()
    indices = shared_locs[_INDEX].filter(is_repeated).unique().sort()
    repeated_rows = parts.read_entries([shared[index] for index in indices], columns)
    repeated_rows = repeated_rows.filter(is_repeated.filter(shared_locs[_INDEX].is_in(indices.implode())))
    unchanged_locs = filter_entries(shared_locs.filter(~is_repeated), comparison)["loc"]

    def merge_rows(side: list[PartReference], rows: pl.DataFrame) -> pl.DataFrame:
        if repeated_rows.is_empty():
            return rows.drop(_INDEX)
        positions = {reference: index for index, reference in enumerate(side)}
        unshared_order = [index for index, reference in enumerate(side) if reference not in shared_set]
        tables = (
            table.with_columns(pl.Series(_INDEX, order, pl.UInt32).gather(table[_INDEX]))
            for table, order in ((rows, unshared_order), (repeated_rows, [positions[shared[i]] for i in indices]))
        )
        return pl.concat(tables).sort(_INDEX, maintain_order=True).drop(_INDEX)

    return _RowsToCompare(merge_rows(old, old_rows), merge_rows(new, new_rows), len(unchanged_locs), unchanged_locs)


class _DuplicateCache:
    """What the report of an unchanged pass needs: the duplicate entries, and the number of other URLs."""

    def __init__(self, site: SiteStore, references: list[PartReference], comparison: ComparisonOptions) -> None:
        self._path = site.cache_directory / "duplicates.parquet"
        inputs = [__version__, references, asdict(comparison.identity), comparison.include, comparison.exclude]
        self._key = files.compute_digest(json.dumps(inputs, default=list).encode())

    def load_rows(self) -> _RowsToCompare | None:
        with suppress(OSError, SitemapError):
            metadata = files.decode_metadata(data := self._path.read_bytes(), self._path)
            if metadata.get("key") == self._key:
                rows = files.decode_table(data, self._path)
                return _RowsToCompare(rows, rows, metadata["other_count"], rows["loc"].clear())
        return None

    def save_rows(self, diff: Diff) -> None:
        other_count = diff.count_pages("after") - diff.summary.duplicates_after
        data = files.encode_table(diff.duplicates_after.drop("url"), key=self._key, other_count=other_count)
        files.write_file(self._path, data)
