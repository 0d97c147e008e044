"""Compare two scans. This module does no I/O.

Rows are joined on a 64-bit hash of their keys. A pair is unchanged if a second, independent 64-bit hash of the key
and the fields is equal too; every other pair is confirmed on its text. The seeds are random, so no input collides
repeatably. With ten million rows a side, the chance of missing a given change is below 2^-63.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from siteatlas.comparison.fields import describe_bulk_lastmod_change, find_differing_rows
from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.provenance import (
    check_preview_origin,
    find_shared_documents,
    find_unread_documents,
    list_foreign_origins,
    list_recorded_columns,
)
from siteatlas.comparison.result import Diff
from siteatlas.comparison.side import ComparedSide
from siteatlas.comparison.unknown_urls import find_unknown_rows
from siteatlas.comparison.url_mapping import UrlMapping, build_url_mapping
from siteatlas.model.scan import Scan
lazy from siteatlas.comparison.move_tracing import trace_moves

_PAIR_BATCH_SIZE = 100_000
_JOIN_PARTITION_SIZE = 2_000_000


def compare_scans(
    before: Scan,
    after: Scan,
    comparison: ComparisonOptions | None = None,
    *,
    read_concurrently: bool = False,
    unchanged_count: int = 0,
    old_pages: pl.DataFrame | None = None,
    new_pages: pl.DataFrame | None = None,
) -> Diff:
    """`read_concurrently` means that both scans were just read, so a document that they share cannot show a change.

    `unchanged_count` is the number of unchanged pages that the caller has removed from both scans. `old_pages` and
    `new_pages` are page tables for move detection.
    """
    comparison = comparison or ComparisonOptions()
    url_mapping = build_url_mapping(before, after, comparison.merges_origins, comparison.prefixes)
    old, new = (ComparedSide(*side, comparison, url_mapping) for side in (("before", before), ("after", after)))
    fields, notes = _select_fields(old, new, comparison)
    used_fields = [name for name in fields if name in old.store.nonempty_columns | new.store.nonempty_columns]
    seed = random.SystemRandom().getrandbits(63)
    with ThreadPoolExecutor(2) as pool:  # Polars uses one core for a string operation on one column.
        list(pool.map(lambda side: side.index_entries(used_fields, seed), (old, new)))
    pairs = _pair_rows(old, new)

    *shared, problems = find_shared_documents(before, after, read_concurrently)
    unread = []
    for side, other, documents in ((old, new, shared[0]), (new, old, shared[1])):
        unread_names, side_problems = find_unread_documents(side.name.upper(), side.scan, other.scan)
        preview_problems = check_preview_origin(side.scan, other.scan) if comparison.merges_origins else []
        unread.append(documents | unread_names)
        problems += [*side.problems, *side_problems, *preview_problems]
        notes += [f"{side.name.upper()}: {note}" for note in side.scan.notes]
        if not (documents or preview_problems) and before.origin != after.origin:
            notes += _describe_foreign_origins(side)
    removed, unknown_old = _split_unmatched_rows(old, new, pairs["old"], pairs["new"], unread[1])
    added, unknown_new = _split_unmatched_rows(new, old, pairs["new"], pairs["old"], unread[0])
    if shared[0] or shared[1]:
        is_shared = old.mark_documents(shared[0]).gather(pairs["old"]) | new.mark_documents(shared[1]).gather(
            pairs["new"]
        )
        unknown_old, pairs = pl.concat([unknown_old, pairs["old"].filter(is_shared)]).sort(), pairs.filter(~is_shared)
        old.load_rows(unknown_old, removed, pairs.filter("differs")["old"])

    changed = _build_changed_table(old, new, pairs.filter("differs"), used_fields, comparison, url_mapping)
    unknown = [
        side.get_entries(rows).with_columns(side=pl.lit(side.name))
        for side, rows in ((old, unknown_old), (new, unknown_new))
    ]
    diff = Diff(
        before=old.scan,
        after=new.scan,
        unfiltered_after=None if new.scan is after else after,
        added=new.get_entries(added),
        removed=old.get_entries(removed).with_columns(rolled_out=old.mark_rolled_out(removed)),
        changed=changed,
        unchanged=unchanged_count + pairs.height - changed.height,
        unknown=pl.concat(unknown),
        duplicates_before=old.build_duplicate_table(),
        duplicates_after=new.build_duplicate_table(),
        url_mapping=url_mapping,
        comparison=comparison,
        fields=fields,
        bulk_lastmod_note=describe_bulk_lastmod_change(changed, unchanged_count + int(pairs["has_lastmod"].sum())),
        comparison_problems=tuple(problems),
        notes=tuple(dict.fromkeys(notes)),
    )
    if comparison.no_moves or not comparison.moves:
        return diff
    kept = new.iter_locs(pairs["new"])
    moves = trace_moves(diff.removed, diff.added, kept, url_mapping, old_pages=old_pages, new_pages=new_pages)
    return replace(diff, moves=moves, old_pages=old_pages, new_pages=new_pages)


def _select_fields(
    old: ComparedSide, new: ComparedSide, options: ComparisonOptions
) -> tuple[tuple[str, ...], list[str]]:
    """Return the fields that both sides record, and notes on those that one side has values for."""
    fields, notes = options.fields, []
    for side, other in ((old, new), (new, old)):
        recorded = {*side.store.nonempty_columns, *list_recorded_columns(side.scan, side.store.columns)}
        if skipped := [name for name in options.fields if name in other.store.nonempty_columns - recorded]:
            notes.append(f"not compared, because {side.name.upper()} does not record them: {', '.join(skipped)}")
        fields = tuple(name for name in fields if name in recorded)
    return fields, notes


def _pair_rows(old: ComparedSide, new: ComparedSide) -> pl.DataFrame:
    """Return the rows (`old`, `new`) of the pages on both sides, in BEFORE's order, and load all but unchanged rows."""
    partition_count = new.index.height // _JOIN_PARTITION_SIZE + 1  # This bounds the size of the hash table.
    masks, partitions = [old.mark_distinct_rows(), new.mark_distinct_rows()], []
    for partition in range(partition_count):
        left, right = (
            side.index.with_row_index(name).filter(mask & (side.index["key_hash"] % partition_count == partition))
            for side, name, mask in zip((old, new), ("old", "new"), masks, strict=True)
        )
        partitions.append(
            left.join(right, on="key_hash").select(
                "old",
                "new",
                has_lastmod=pl.col("has_lastmod") | pl.col("has_lastmod_right"),
                differs=pl.col("row_hash") != pl.col("row_hash_right"),
            )
        )
    pairs = pl.concat(partitions).sort("old")
    unchanged, suspects = pairs.filter(~pl.col("differs")), pairs.filter("differs")
    for side, mask in zip((old, new), masks, strict=True):
        name = "old" if side is old else "new"
        side.load_rows(mask.scatter(unchanged[name], False).arg_true(), suspects[name])
    old_locs, new_locs = (
        old.get_entries(suspects["old"], ["loc"])["loc"],
        new.get_entries(suspects["new"], ["loc"])["loc"],
    )
    unequal = old_locs.ne_missing(new_locs).arg_true()
    collisions = unequal.filter(
        old.compute_keys(old_locs.gather(unequal)) != new.compute_keys(new_locs.gather(unequal))
    )
    return (
        pairs.join(suspects[collisions], on=["old", "new"], how="anti", maintain_order="left")
        if len(collisions)
        else pairs
    )


def _describe_foreign_origins(side: ComparedSide) -> list[str]:
    origins = ", ".join(list_foreign_origins(side.scan)[:3])
    return (
        [f"{side.name.upper()} is {side.scan.origin}, but some of its sitemaps came from {origins}"] if origins else []
    )


def _split_unmatched_rows(
    side: ComparedSide, other: ComparedSide, paired: pl.Series, other_paired: pl.Series, other_unread: set[str]
) -> tuple[pl.Series, pl.Series]:
    """Return the unpaired rows that `other` certainly lacks, and those that can be in a document it did not read."""
    rows = side.mark_distinct_rows().scatter(paired, False).arg_true()
    if rows.is_empty() or (other.scan.complete and not other.scan.truncated and not other_unread):
        return rows, rows.clear()
    partners = paired.clear(side.index.height).scatter(paired, other_paired)
    is_unknown = side.mark_pages(find_unknown_rows(side, other, other_unread, partners), rows)
    return rows.filter(~is_unknown), rows.filter(is_unknown)


def _build_changed_table(
    old: ComparedSide,
    new: ComparedSide,
    pairs: pl.DataFrame,
    fields: list[str],
    options: ComparisonOptions,
    url_mapping: UrlMapping,
) -> pl.DataFrame:
    """Compare the fields of `pairs` by meaning, and return the `changed` table."""
    bitmasks = pl.zeros(pairs.height, pl.UInt32, eager=True)
    for start in range(0, pairs.height, _PAIR_BATCH_SIZE):
        batch = pairs.slice(start, _PAIR_BATCH_SIZE)
        old_entries, new_entries = old.get_entries(batch["old"], fields), new.get_entries(batch["new"], fields)
        for bit, name in enumerate(fields):
            rows = find_differing_rows(old_entries[name], new_entries[name], options, url_mapping) + start
            bitmasks.scatter(rows, bitmasks.gather(rows) + (1 << bit))
    pairs, bitmasks = pairs.filter(bitmasks > 0), bitmasks.filter(bitmasks > 0)
    names = [[name for bit, name in enumerate(fields) if bitmask >> bit & 1] for bitmask in range(1 << len(fields))]
    rolled_out = pl.repeat(False, pairs.height, eager=True)
    if old.rolling is not None:
        rolled_out = old.rolling.gather(pairs["old"]) & ~old.mark_rolled_out(pairs["old"])
        rolled_out &= True if new.rolling is None else ~new.rolling.gather(pairs["new"])
    old_entries = old.get_entries(pairs["old"])
    return (
        old.normalize_locs(old_entries["loc"])
        .to_frame()
        .with_columns(
            before=old_entries.to_struct(),
            after=new.get_entries(pairs["new"]).to_struct(),
            fields=pl.Series(names, dtype=pl.List(pl.String)).gather(bitmasks),
            rolled_out=rolled_out,
        )
    )
