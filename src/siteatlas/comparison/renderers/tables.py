"""The report as rows, for CSV and Excel."""

from collections.abc import Iterable, Iterator

import polars as pl

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.renderers import outline
from siteatlas.core.text import escape_unprintable
from siteatlas.output.tables import flatten_columns

_COLUMNS = ("change", "url", "field", "before", "after", "moved_to", "confidence", "note", "sitemap")
_SCHEMA = pl.Schema({name: pl.Float64() if name == "confidence" else pl.String() for name in _COLUMNS})
_SHEET_BY_CHANGE = {
    "removed": ("Removed", ["url", "moved_to", "confidence", "note", "sitemap"]),
    "added": ("Added", ["url", "sitemap"]),
    "changed": ("Changed", ["url", "field", "before", "after", "sitemap"]),
    "unknown": ("Unknown", ["url", "note", "sitemap"]),
    "duplicate": ("Duplicates", ["url", "note", "sitemap"]),
}
_BATCH_SIZE = 100_000
_CONTROL_CHARACTER = r"[\p{Cc}\p{Cf}\u2028\u2029]"


def build_change_table(diff: DiffData) -> pl.DataFrame:
    """Return one row per removed, added or unknown page, per changed field, and per duplicate entry."""
    return pl.concat(iter_change_batches(diff))


def iter_change_batches(diff: DiffData) -> Iterator[pl.DataFrame]:
    """Yield the rows of `build_change_table` in batches. The first is empty, and defines the columns."""
    yield (empty_table := _SCHEMA.to_frame())
    for table in _iter_change_tables(diff):
        for batch in table.iter_slices(_BATCH_SIZE):
            yield pl.concat([empty_table, _escape_cells(batch)], how="diagonal")


def _iter_change_tables(diff: DiffData) -> Iterator[pl.DataFrame]:
    def select_rows(change: str, entries: pl.DataFrame, **columns: pl.Expr | pl.Series) -> pl.DataFrame:
        return entries.select("sitemap", url="loc").with_columns(change=pl.lit(change), **columns)

    removed, has_target = select_rows("removed", diff.removed), pl.col("to").is_not_null()
    if diff.moves:
        note = pl.when(has_target | diff.removed["rolled_out"]).then("reason")
        removed = removed.hstack(
            diff.moves.table.select(moved_to="to", confidence=pl.when(has_target).then("confidence"), note=note)
        )
    yield removed
    yield select_rows("added", diff.added)
    yield from (_unpivot_changes(batch, diff.fields) for batch in diff.changed.iter_slices(_BATCH_SIZE))
    yield select_rows("unknown", diff.unknown, note="listed in " + diff.unknown["side"].str.to_uppercase())
    yield select_rows("duplicate", diff.duplicates_before, note=pl.lit("in BEFORE"))
    yield select_rows("duplicate", diff.duplicates_after, note=pl.lit("in AFTER"))


def build_sheets(diff: DiffData) -> dict[str, pl.DataFrame]:
    """Return the tables of a workbook: the summary, and each other one that has rows."""
    summary = [
        ("compared", outline.format_headline(diff)),
        *((name, str(count)) for name, count in diff.summary.items()),
        ("complete", "yes" if diff.complete else "NO: see the Problems sheet"),
        *(("gate", line) for line in outline.format_gate_lines(diff)),
        *(("note", note) for note in outline.list_notes(diff)),
    ]
    rules = [(rule.pattern_from, rule.pattern_to, rule.count) for rule in diff.rules]
    rows = build_change_table(diff)
    tables = {
        "Summary": _escape_cells(pl.DataFrame(summary, ["item", "value"], orient="row")),
        **{name: rows.filter(change=change).select(columns) for change, (name, columns) in _SHEET_BY_CHANGE.items()},
        "Rules": _escape_cells(pl.DataFrame(rules, ["from", "to", "pages"], orient="row")),
        "Problems": _escape_cells(pl.DataFrame([item.to_dict() for item in diff.problems], infer_schema_length=None)),
    }
    return {name: table for name, table in tables.items() if table.height}


def _unpivot_changes(changed: pl.DataFrame, fields: Iterable[str]) -> pl.DataFrame:
    old, new = (changed[side].struct.unnest() for side in ("before", "after"))
    tables = [_SCHEMA.to_frame().with_row_index()]
    for name in fields:
        if len(rows := changed["fields"].list.contains(name).arg_true()):
            before, after = (flatten_columns(side.select(name)[rows]).to_series() for side in (old, new))
            pages = new.select("sitemap", url="loc", change=pl.lit("changed"), field=pl.lit(name))[rows]
            tables.append(pages.with_columns(index=rows, before=before, after=after))
    return pl.concat(tables, how="diagonal").sort("index", maintain_order=True).drop("index")


def _escape_cells(table: pl.DataFrame) -> pl.DataFrame:
    for column in table.select(pl.col(pl.String)):
        if len(suspects := column.filter(column.str.contains(_CONTROL_CHARACTER))):
            characters = suspects.str.extract_all(_CONTROL_CHARACTER).explode().unique()
            table = table.with_columns(column.str.replace_many({text: escape_unprintable(text) for text in characters}))
    return table
