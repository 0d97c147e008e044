"""A diff as the viewer displays it."""

import threading
from collections.abc import Iterator
from typing import get_args, override

import polars as pl

from siteatlas.core.errors import SitemapError
from siteatlas.model.scan import Scan
from siteatlas.model.schema import conform_to_schema
from siteatlas.reports.redirect_review import OriginMode, RedirectReview
from siteatlas.trees.viewer.outline import NOTE_SCHEMA
from siteatlas.trees.viewer.view import JsonObject, ScanView
lazy from siteatlas.comparison.fields import hash_field_values
lazy from siteatlas.comparison.options import TEXT_FIELDS
lazy from siteatlas.comparison.renderers.outline import format_headline, list_notes
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.migration.proposal import propose_redirects
lazy from siteatlas.redirects.problem_kinds import RedirectProblemKind

_MAX_DUPLICATE_ENTRIES = 10


class DiffView(ScanView):
    """Its tree contains only the pages that differ."""

    kind = "diff"
    layouts = ("path",)

    def __init__(self, diff: Diff) -> None:
        before, after = diff.before, diff.after
        documents = (*before.documents, *after.documents)
        scan = Scan(_build_page_table(diff), documents, truncated=before.truncated or after.truncated)
        super().__init__(scan, pl.concat(_iter_note_tables(diff), how="diagonal"))
        self.diff, self.problems, self.summary = diff, diff.problems, dict(diff.summary)
        self.sources, self._sides = [before.source, after.source], {"before": before, "after": after}
        self.problem_sides = {id(problem): name for name, side in self._sides.items() for problem in side.problems}
        mapping_note = format_headline(diff).removeprefix(" → ".join(self.sources))[2:-1]
        self.notes = (*filter(None, [mapping_note]), *list_notes(diff))
        self.status_details = {"incompleteSides": [name for name, side in self._sides.items() if not side.complete]}
        if diff.verdict:
            causes = [failure.message for failure in diff.verdict.failures]
            causes += [] if diff.complete and diff.verdict.complete else ["the result is incomplete"]
            self.status_details["gate"] = {"passed": diff.passed, "causes": causes}
        self._reviews: dict[OriginMode | None, RedirectReview] = {}
        self._lock = threading.Lock()

    @override
    def estimate_size(self) -> int:
        return super().estimate_size() + sum(int(side.entries.estimated_size()) for side in self._sides.values())

    def get_review(self, origin_mode: OriginMode | None) -> RedirectReview:
        """`origin_mode` says what a second origin is. By default, it is the one that the diff was given."""
        options = self.diff.comparison
        mode = origin_mode or ("preview" if options.preview else "domain-move" if options.domain_move else None)
        with self._lock:
            if mode not in self._reviews:
                plan = propose_redirects(self.diff, preview=mode == "preview", domain_move=mode == "domain-move")
                self._reviews[mode] = RedirectReview(plan, lambda: self.diff.all_after_locs, mode)
            return self._reviews[mode]

    def list_redirects(
        self, origin_mode: OriginMode | None, status: str | None, offset: int, limit: int, *, sure_first: bool = False
    ) -> JsonObject:
        try:
            return self.get_review(origin_mode).list_rows(status, offset, limit, sure_first=sure_first)
        except SitemapError as error:
            if error.kind != RedirectProblemKind.ORIGIN_CHOICE:
                raise
            return {"needsHosts": True, "counts": {}, "total": 0, "rows": []}

    def list_duplicates(self, offset: int, limit: int) -> JsonObject:
        """Return a page of the URLs that a side lists more than once, each with its first entries."""
        tables = {"before": self.diff.duplicates_before, "after": self.diff.duplicates_after}
        rows = pl.concat(
            conform_to_schema(table, ("url", "loc", "sitemap")).with_columns(side=pl.lit(side))
            for side, table in tables.items()
        )
        entries = pl.struct("loc", "sitemap").head(_MAX_DUPLICATE_ENTRIES)
        groups = rows.group_by("side", "url", maintain_order=True).agg(count=pl.len(), entries=entries)
        page = groups.slice(offset, limit).with_columns(url=pl.col("entries").list.first().struct.field("loc"))
        return {"total": groups.height, "rows": page.to_dicts()}

    @override
    def build_offline_lists(self, max_rows: int) -> dict[str, JsonObject]:
        """If the origin mode is open, the redirects of each mode are embedded as `redirects:MODE`."""
        lists = {**super().build_offline_lists(max_rows), "duplicates": self.list_duplicates(0, max_rows)}
        lists["redirects"] = self.list_redirects(None, None, 0, max_rows, sure_first=True)
        for mode in get_args(OriginMode) if lists["redirects"].get("needsHosts") else ():
            lists[f"redirects:{mode}"] = self.list_redirects(mode, None, 0, max_rows, sure_first=True)
        return lists


def _build_page_table(diff: Diff) -> pl.DataFrame:
    """Return the entries that differ. A changed page has its AFTER entry, and its other spelling in `beforeLoc`."""
    changed = diff.changed["after"].struct.unnest().with_columns(beforeLoc=diff.changed["before"].struct["loc"])
    tables = (diff.removed, diff.added, changed, diff.unknown)
    pages = pl.concat((table.drop("rolled_out", "side", strict=False) for table in tables), how="diagonal_relaxed")
    pages = conform_to_schema(pages, dict.fromkeys((*pages.columns, "modified")))
    # With `mappedLoc`, a preview's pages share their folders with production's.
    return pages.with_columns(mappedLoc=diff.url_mapping.map_urls(pages["loc"])) if diff.url_mapping else pages


def _iter_note_tables(diff: Diff) -> Iterator[pl.DataFrame]:
    def build_notes(table: pl.DataFrame, mark: str, url: pl.Expr, text: pl.Expr, topic: str = "") -> pl.DataFrame:
        return table.with_columns(url=url, mark=pl.lit(mark), topic=pl.lit(topic or mark), text=text)[[*NOTE_SCHEMA]]

    loc, moved = pl.col("loc"), diff.moved
    move_sources = moved.unique("to", keep="first").select(loc="to", text="Moved here from " + pl.col("from"))
    yield build_notes(diff.added.select(loc).join(move_sources, "loc", "left"), "added", loc, pl.col("text"))
    rolled_out = pl.when("rolled_out").then(pl.lit("It rolled out of a feed or a news sitemap."))
    yield build_notes(diff.removed, "removed", loc, rolled_out)
    for field in diff.fields:
        rows = diff.changed.filter(pl.col("fields").list.contains(field))
        if rows.is_empty():
            continue
        url = pl.col("after").struct.field("loc")
        values = {side: rows[side].struct[field] for side in ("before", "after")}
        if field in TEXT_FIELDS:
            text = pl.format("{} → {}", *(pl.lit(series).fill_null("none") for series in values.values()))
            yield build_notes(rows, "changed", url, text, field)
        else:
            notes = build_notes(rows, "changed", url, pl.lit(None, pl.String), field)
            yield notes.with_columns(_compare_items(values["before"], values["after"], diff))
    percent = (100 * pl.col("confidence")).round().clip(0, 99).cast(pl.Int32)
    yield build_notes(moved, "moved", pl.col("from"), pl.format("To {} ({}% sure: {})", "to", percent, "reason"))
    unknown_text = pl.lit("The other side may list it in a sitemap that could not be read.")
    yield build_notes(diff.unknown, "unknown", loc, unknown_text)


def _compare_items(before: pl.Series, after: pl.Series, diff: Diff) -> pl.DataFrame:
    """Return two aligned list columns with each item as `text`, and whether it `differs` from all of the other side."""
    tables = {}
    for side, lists in (("before", before), ("after", after)):
        items = lists.to_frame("item").with_row_index().filter(pl.col("item").list.len() > 0).explode("item")
        single_items = items.select(pl.concat_list("item").alias(lists.name)).to_series()
        hashes = hash_field_values(single_items, diff.comparison, diff.url_mapping)
        tables[side] = items.select("index", text=_format_item(items["item"]), hash=hashes)
    result = pl.select(index=pl.int_range(len(before), dtype=pl.UInt32))
    for side, other_side in (("before", "after"), ("after", "before")):
        shared = tables[other_side].select("index", "hash", differs=False).unique()
        items = tables[side].join(shared, ["index", "hash"], "left", maintain_order="left")
        groups = items.group_by("index").agg(pl.struct("text", pl.col("differs").fill_null(True)).alias(side))
        result = result.join(groups, "index", "left", maintain_order="left")
    return result.select(pl.col("before", "after").fill_null([]))


def _format_item(items: pl.Series) -> pl.Expr:
    """Return each record of `items` as text, with the name and value of each field that is set."""
    parts = []
    for field in items.struct.unnest():
        value = pl.lit(field)
        if isinstance(field.dtype, pl.List):
            encoded = pl.struct(v=value).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
            value = pl.when(value.list.len() > 0).then(encoded)
        parts.append(f"{field.name}: " + value)
    return pl.concat_str(parts, separator=" · ", ignore_nulls=True)
