"""The JSON report. Polars serializes its lists, one batch at a time."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import polars as pl

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.entry_store import find_nonempty_columns
from siteatlas.comparison.options import COMPARED_FIELDS
from siteatlas.comparison.renderers.outline import list_notes
from siteatlas.output.tables import prepare_for_json

BATCH_SIZE = 50_000


def write_diff_json(diff: DiffData, file: IO[bytes], lead: Mapping[str, Any] | None = None) -> None:
    """Write the report, with one list item per line. `lead` holds keys to write first."""
    file.write(_dump_object({**(lead or {}), "summary": diff.summary, "complete": diff.complete})[:-1])
    sections: tuple[tuple[bytes, Iterator[pl.DataFrame]], ...] = (
        (b',\n"added": ', _map_batches(diff.added, _select_entry_fields)),
        (b',\n"removed": ', _map_batches(diff.removed, _select_entry_fields)),
        (b',\n"changed": ', _map_batches(diff.changed, _nest_changes)),
        (b',\n"duplicates": {"before": ', _group_duplicates(diff.duplicates_before)),
        (b',\n"after": ', _group_duplicates(diff.duplicates_after)),
        (b'},\n"moved": ', diff.moved.drop("rule").iter_slices(BATCH_SIZE)),
        (b',\n"unknown": ', _map_batches(diff.unknown, _select_entry_fields)),
    )
    for prefix, batches in sections:
        file.write(prefix + b"[")
        separator = b"\n"
        for batch in batches:
            file.writelines((separator, _serialize_rows(batch)))
            separator = b",\n"
        file.write(b"]" if separator == b"\n" else b"\n]")
    file.write(b",\n" + _dump_object(_build_metadata(diff))[1:] + b"\n")


def _map_batches(table: pl.DataFrame, convert: Callable[[pl.DataFrame], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    return map(convert, table.iter_slices(BATCH_SIZE))


def _serialize_rows(batch: pl.DataFrame) -> bytes:
    """Serialize `batch` as comma-separated objects, without the entry fields that have no value.

    Polars cannot omit a null member. A quote inside a JSON string is escaped, so these replacements match only syntax.
    """
    empty_members = [f'"{name}":{value}' for name in COMPARED_FIELDS for value in ("null", "[]")]
    replacements = {f",{member}": "" for member in (*empty_members, '"rolledOut":false')}
    text = batch.to_struct().struct.json_encode().str.replace_many(replacements)
    if "fields" in batch:  # Only there can an empty member come first.
        text = text.str.replace_many({f"{{{member},": "{" for member in empty_members})
    return bytes(text.str.join(",\n").cast(pl.Binary).item())


def _select_entry_fields(entries: pl.DataFrame) -> pl.DataFrame:
    names = [name for name in find_nonempty_columns(entries) if name in (*COMPARED_FIELDS, "side", "rolled_out")]
    return prepare_for_json(entries.select("loc", *names)).rename({"rolled_out": "rolledOut"}, strict=False)


def _nest_changes(changed: pl.DataFrame) -> pl.DataFrame:
    old, new = (changed[side].struct.unnest() for side in ("before", "after"))
    fields = []
    for name in COMPARED_FIELDS:
        if (differs := changed["fields"].list.contains(name)).any():
            before, after = (prepare_for_json(side.select(name)).to_series() for side in (old, new))
            values = pl.DataFrame({"before": before, "after": after}).to_struct(name)
            fields.append(pl.when(differs).then(values))
    entries = {"before": _select_entry_fields(old).to_struct(), "after": _select_entry_fields(new).to_struct()}
    return changed.select("url", **entries, fields=pl.struct(fields))


def _group_duplicates(duplicates: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if duplicates.height:
        entries = duplicates.select("url", entries=_select_entry_fields(duplicates).to_struct())
        yield from entries.group_by("url", maintain_order=True).agg("entries").iter_slices(BATCH_SIZE)


def _build_metadata(diff: DiffData) -> dict[str, Any]:
    sides, gate = {"before": diff.before, "after": diff.after}, None
    side_by_problem = {id(problem): name for name, scan in sides.items() for problem in scan.problems}
    if verdict := diff.verdict:
        failures = [
            {"gate": failure.gate, "message": failure.message, "examples": failure.urls}
            | ({"reasons": failure.reasons} if failure.reasons else {})
            for failure in verdict.failures
        ]
        gate = {"passed": diff.passed, "failures": failures, "linesToAdd": verdict.lines_to_add.splitlines()}
    return {
        "problems": [{**problem.to_dict(), "side": side_by_problem.get(id(problem))} for problem in diff.problems],
        "rules": [{"from": rule.pattern_from, "to": rule.pattern_to, "count": rule.count} for rule in diff.rules],
        "sides": {
            name: {"source": scan.source, "origin": scan.origin, "urls": diff.count_pages(name)}
            for name, scan in sides.items()
        },
        "mergedOrigins": diff.url_mapping.merged,
        "mappings": [{"from": rule.source, "to": rule.target} for rule in diff.url_mapping.prefixes],
        "notes": list_notes(diff),
        "gate": gate,
    }


def _dump_object(value: dict[str, Any]) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
