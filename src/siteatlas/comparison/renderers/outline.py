"""The content of the readable reports, independent of their markup."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.options import TEXT_FIELDS
from siteatlas.core.text import format_count
from siteatlas.urls.origins import strip_origins

SECTION_COLUMNS = ("added", "removed", "moved", "changed")
_MAX_UNGROUPED_MOVES = 10
_ITEM_LABEL_FIELDS = {"alternates": "href", "images": "loc", "videos": "title", "news": "title"}


@dataclass(frozen=True)
class ChangeListing:
    """Rows of one `kind`. Each has a URL or a pattern, its target (for a move), and a remark."""

    kind: str
    title: str
    total: int
    rows: Iterator[tuple[str, str | None, str | None]]


def format_headline(diff: DiffData) -> str:
    remarks = [f"{rule.source or '/'} read as {rule.target or '/'}" for rule in diff.url_mapping.prefixes]
    if merged := diff.url_mapping.merged:
        remarks.insert(0, f"{merged[0]} and {merged[1]} count as one origin")
    return f"{diff.before.source} → {diff.after.source}" + (f" ({'; '.join(remarks)})" if remarks else "")


def format_counts(diff: DiffData) -> str:
    summary = diff.summary
    moved = f" ({summary.moved:,} of them moved)" if summary.moved else ""
    unknown = f", {summary.unknown:,} unknown" if summary.unknown else ""
    return (
        f"{summary.added:,} added, {summary.removed:,} removed{moved}, {summary.changed:,} changed, "
        f"{summary.unchanged:,} unchanged{unknown}"
    )


def list_notes(diff: DiffData) -> list[str]:
    return [*filter(None, [diff.bulk_lastmod_note]), *diff.notes, *(diff.verdict.notes if diff.verdict else ())]


def format_gate_lines(diff: DiffData) -> list[str]:
    """Return the verdict, or an empty list if there is no gate."""
    if not diff.verdict:
        return []
    lines = [f"Gate failed: {failure.message}" for failure in diff.verdict.failures]
    return lines or ["Gate passed" if diff.passed else "Gate not passed: the result is incomplete"]


def list_failing_urls(diff: DiffData) -> dict[str, str]:
    """Map the first few removed pages that failed a gate to their reasons, unless every removal failed for none."""
    if not (verdict := diff.verdict):
        return {}
    gates = ("unredirected", "removed") if verdict.notes or diff.removed["rolled_out"].any() else ("unredirected",)
    failures = (failure for failure in verdict.failures if failure.gate in gates)
    return {url: reason for failure in failures for url, reason in failure.list_examples()}


def count_by_section(diff: DiffData) -> pl.DataFrame:
    """Count the changes in each top-level directory, descending. If there is only one, count its subdirectories."""
    url_columns = (diff.added["loc"], diff.removed["loc"], diff.moved["from"], _drop_bulk_changes(diff)["url"])
    rows = pl.concat(
        strip_origins(diff.url_mapping.map_urls(urls)).to_frame("path").with_columns(kind=pl.lit(kind))
        for kind, urls in zip(SECTION_COLUMNS, url_columns, strict=True)
    )
    counts = [(pl.col("kind") == kind).sum().alias(kind) for kind in SECTION_COLUMNS]
    for depth in (1, 2):
        section = pl.col("path").str.extract(rf"^/(?:[^/?#]+/){{0,{depth}}}", 0).fill_null("/")
        if (table := rows.group_by(section=section).agg(*counts, total=pl.len())).height != 1:
            break
    return table.sort("total", "section", descending=[True, False]).drop("total")


def build_listings(diff: DiffData) -> list[ChangeListing]:
    """A page that moved is listed once: under its rule if it has one, and not as removed and added."""
    moved, rules, changed = diff.moved, diff.rules, _drop_bulk_changes(diff)
    removed = diff.removed.select("loc", "rolled_out").filter(~pl.col("loc").is_in(moved["from"].implode()))
    ungrouped = moved if moved.height <= _MAX_UNGROUPED_MOVES else moved.filter(pl.col("rule").is_null())
    rule_rows = ((rule.pattern_from, rule.pattern_to, format_count(rule.count, "page")) for rule in rules)
    move_rows = ((old, new, f"{min(confidence, 0.99):.0%} sure") for old, new, confidence, *_ in ungrouped.iter_rows())
    changes = changed.iter_rows(named=True, buffer_size=64)
    change_rows = ((row["after"]["loc"], None, _describe_change(row, diff)) for row in changes)
    move_title = "Moved" if ungrouped is moved or not rules else "Moved by no rule"
    change_title = "Changed in more than lastmod" if diff.bulk_lastmod_note else "Changed"
    listings = [
        _list_urls("removed", "Removed", removed["loc"].filter(~removed["rolled_out"])),
        ChangeListing("moved", "Rules", len(rules), rule_rows),
        ChangeListing("moved", move_title, ungrouped.height, move_rows),
        _list_urls("added", "Added", diff.added["loc"].filter(~diff.added["loc"].is_in(moved["to"].implode()))),
        ChangeListing("changed", change_title, changed.height, change_rows),
        _list_urls("unknown", "Unknown: they may be in a sitemap that was not read", diff.unknown["loc"]),
        _list_urls("removed", "Rolled out of a feed or a news sitemap", removed["loc"].filter(removed["rolled_out"])),
        _list_duplicates("BEFORE", diff.duplicates_before),
        _list_duplicates("AFTER", diff.duplicates_after),
    ]
    return [listing for listing in listings if listing.total]


def _drop_bulk_changes(diff: DiffData) -> pl.DataFrame:
    has_other_field = (pl.col("fields").list.len() > 1) | (pl.col("fields").list.first() != "lastmod")
    return diff.changed.filter(has_other_field) if diff.bulk_lastmod_note else diff.changed


def _list_urls(kind: str, title: str, urls: pl.Series) -> ChangeListing:
    return ChangeListing(kind, title, len(urls), ((url, None, None) for url in urls))


def _list_duplicates(side_name: str, entries: pl.DataFrame) -> ChangeListing:
    groups = entries.group_by("url", maintain_order=True).agg(pl.col("loc").first(), pl.len())
    rows = ((loc, None, f"listed {count:,} times") for _, loc, count in groups.iter_rows())
    return ChangeListing("duplicate", f"Duplicates in {side_name}", groups.height, rows)


def _describe_change(row: dict[str, Any], diff: DiffData) -> str:
    names = (name for name in row["fields"] if not (diff.bulk_lastmod_note and name == "lastmod"))
    return "; ".join(
        f"{name} {describe_field_change(name, row['before'][name], row['after'][name], diff)}" for name in names
    )


def describe_field_change(name: str, old: Any, new: Any, diff: DiffData) -> str:
    """Show both values of a text field. For a list, show the items that differ, or else the fields that differ."""
    if name in TEXT_FIELDS:
        return f"{old or '(none)'} → {new or '(none)'}"

    def get_label(item: dict[str, Any]) -> str:
        return str(item.get("hreflang") or item[_ITEM_LABEL_FIELDS[name]] or "?")

    old_labels, new_labels = (list(map(get_label, items or ())) for items in (old, new))
    if diff.url_mapping and name == "images":
        old_labels, new_labels = (
            list(diff.url_mapping.map_urls(pl.Series(urls, dtype=pl.String))) for urls in (old_labels, new_labels)
        )
    sides = (("-", old_labels, set(new_labels)), ("+", new_labels, set(old_labels)))
    if edits := [sign + label for sign, labels, other_labels in sides for label in labels if label not in other_labels]:
        return " ".join(edits[:3]) + (f" and {len(edits) - 3:,} more" if len(edits) > 3 else "")
    pairs = zip(sorted(old, key=get_label), sorted(new, key=get_label), strict=False)
    return f"({', '.join(dict.fromkeys(key for first, second in pairs for key in first if first[key] != second[key]))})"
