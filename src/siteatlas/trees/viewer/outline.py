"""A browsable tree: pages are its leaves, notes mark pages and sitemaps, and filters select subtrees."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import polars as pl

from siteatlas.model.scan import Scan
from siteatlas.output.tables import prepare_for_json
from siteatlas.trees.layout import MAX_DEPTH, LayoutName, TreeLayout, build_layout, find_depth_limit, get_layout_urls
from siteatlas.trees.viewer.search import match_words

NOTE_SCHEMA = dict.fromkeys(("url", "mark", "topic", "text"), pl.String)
"""A note puts a mark (`error`, `added`) on a page or a sitemap. Its topic is a rule, or a changed field."""
_MAX_TRANSIENT_TABLES, _MAX_SECTIONS, _MAX_SECTION_PARTS, _MAX_NOTES = 12, 60, 16, 200


@dataclass(frozen=True)
class OutlineFilter:
    q: str = ""
    """Words that a URL must all contain, in any letter case, plain or percent-encoded."""
    mark: str = ""
    """A note's mark or topic."""
    month: str = ""
    """YYYY-MM, or YYYY."""
    folder: str = ""
    """The URL of a folder by path, whose pages and descendants pass."""
    part: Literal["", "own", "rest"] = ""
    """Restricts `folder` to its own pages, or to the subfolders that `list_sections` does not list."""
    finding: int | None = None
    """The index of an audit's finding. It applies to an outline of occurrences, which has such a column."""

    @property
    def matches_only_pages(self) -> bool:
        return bool(self.month or self.folder or self.part) or self.finding is not None

    def __bool__(self) -> bool:
        return bool(self.q.strip() or self.mark) or self.matches_only_pages


class Outline:
    """Thread-safe. Each table is computed on first use, and cached."""

    def __init__(self, scan: Scan, notes: pl.DataFrame | None = None) -> None:
        self.scan = scan
        self.notes = pl.DataFrame(schema=NOTE_SCHEMA) if notes is None else notes
        self.marks: list[str] = self.notes["mark"].unique(maintain_order=True).to_list()
        self._lock = threading.RLock()
        self._tables: dict[Hashable, object] = {}
        self._transient_tables: dict[Hashable, object] = {}

    def get_cached[T](self, key: Hashable, compute: Callable[[], T], *, transient: object = False) -> T:
        """A `transient` table depends on a filter or on the open folders, so only the most recent ones are kept."""
        with self._lock:
            cache = self._transient_tables if transient else self._tables
            cache[key] = cache.pop(key) if key in cache else compute()
            if len(self._transient_tables) > _MAX_TRANSIENT_TABLES:
                del self._transient_tables[next(iter(self._transient_tables))]
            return cast("T", cache[key])

    @cached_property
    def page_marks(self) -> pl.DataFrame:
        """For each page, `modified` and a boolean column for each mark."""
        return self.scan.entries.select("modified", **{mark: self._has_note("loc", mark) for mark in self.marks})

    def get_layout(self, by: LayoutName) -> TreeLayout:
        """The depth is limited, because a million URLs of 64 segments would have 64 million folders."""

        def build_limited_layout() -> TreeLayout:
            max_depth = find_depth_limit(get_layout_urls(self.scan)) if by == "path" else MAX_DEPTH
            return build_layout(self.scan, by, max_depth)

        return self.get_cached(("layout", by), build_limited_layout)

    def get_folders(self, by: LayoutName, filter: OutlineFilter | None = None) -> pl.DataFrame:
        """Return the folders that pass `filter`, with totals and an `id` that is stable while a scan grows."""
        return self.get_cached(("folders", by, filter or None), lambda: self._sum_folders(by, filter), transient=filter)

    def get_page_order(self, by: LayoutName, filter: OutlineFilter | None = None) -> pl.DataFrame:
        """Return `entry` and `folder` sorted by folder: within a sitemap as listed, within a path alphabetically."""
        return self.get_cached(("order", by, filter or None), lambda: self._sort_pages(by, filter), transient=filter)

    def get_mask(self, filter: OutlineFilter) -> pl.Series:
        """Return whether each page passes `filter`."""
        return self.get_cached(("mask", filter), lambda: self._match_pages(filter), transient=True)

    def list_entries(self, filter: OutlineFilter, offset: int, limit: int) -> dict[str, Any]:
        indexes = self.get_mask(filter).arg_true()
        entries = prepare_for_json(self.scan.entries[indexes.slice(offset, limit)]).to_dicts()
        return {"total": len(indexes), "entries": entries}

    def get_entry(self, index: int) -> dict[str, Any]:
        entry = prepare_for_json(self.scan.entries.slice(index, 1)).row(0, named=True)
        return {"entry": entry, "notes": self.list_notes(entry["loc"])}

    def list_notes(self, url: str) -> list[dict[str, Any]]:
        return self.notes.filter(pl.col("url") == url).drop("url").head(_MAX_NOTES).to_dicts()

    def list_sections(self, url: str | None) -> dict[str, Any]:
        """Return the ancestors and the largest subfolders of the folder `url`, or of the first one that branches."""
        folders = self.get_folders("path")
        current = requested = next(folders.filter(pl.col("url") == (url or "")).iter_rows(named=True), None)
        children = _list_largest(folders, [current and current["folder"]])
        while not requested and children.height == 1 and not (current and current["own"]):
            current = children.row(0, named=True)
            children = _list_largest(folders, [current["folder"]])
        trail = []
        while current:
            trail.append({name: current[name] for name in ("name", "url", "count", "own")})
            current = None if current["parent"] is None else folders.row(current["parent"], named=True)
        sections, rest = children.head(_MAX_SECTIONS), children.slice(_MAX_SECTIONS)
        parts = _list_largest(folders, sections["folder"].to_list()).group_by(folder="parent")
        largest_parts = parts.agg(parts=pl.struct("name", "count").head(_MAX_SECTION_PARTS))
        sections = sections.join(largest_parts, "folder", "left", maintain_order="left")
        rows = sections.select("name", "url", "count", "own", pl.col("parts").fill_null([])).to_dicts()
        return {"trail": trail[::-1], "sections": rows, "rest": {"folders": rest.height, "count": rest["count"].sum()}}

    def count_months(self) -> dict[str, Any]:
        modified = self.scan.entries["modified"]
        counts = modified.drop_nulls().dt.truncate("1mo").value_counts().sort("modified")
        months = counts.select("count", month=pl.col("modified").dt.to_string("%Y-%m"))
        return {"months": months.to_dicts(), "undated": modified.null_count()}

    def _has_note(self, url_column: str, mark: str) -> pl.Expr:
        notes = self.notes.filter((pl.col("mark") == mark) | (pl.col("topic") == mark))
        return pl.col(url_column).is_in(notes["url"].implode()).fill_null(False)

    def _match_pages(self, filter: OutlineFilter) -> pl.Series:
        url_columns = [name for name in ("loc", "mappedLoc", "beforeLoc") if name in self.scan.entries.columns]
        conditions = [pl.col("loc").is_not_null(), *match_words(url_columns, filter.q)]
        if filter.finding is not None:
            conditions.append(pl.col("finding") == filter.finding)
        if filter.folder or filter.part:
            conditions.append(pl.lit(self._match_section(filter)))
        if filter.mark:
            conditions.append(self._has_note("loc", filter.mark))
        date_parts = (pl.col("modified").dt.year(), pl.col("modified").dt.month())
        conditions += [
            part == int(text) for part, text in zip(date_parts, filter.month.split("-"), strict=False) if text
        ]
        return self.scan.entries.lazy().select(pl.all_horizontal(conditions).fill_null(False)).collect().to_series()

    def _match_section(self, filter: OutlineFilter) -> pl.Series:
        """Return whether each page is among those that a treemap tile counts."""
        folders = self.get_folders("path")
        level = folders.filter(pl.col("url") == filter.folder)["folder"]
        if filter.part == "rest":
            level = _list_largest(folders, level.to_list() if filter.folder else [None])["folder"].slice(_MAX_SECTIONS)
        levels = [level]
        while filter.part != "own" and len(levels[-1]):
            levels.append(folders["folder"].filter(folders["parent"].is_in(levels[-1].implode())))
        return self.get_layout("path").page_folders.is_in(pl.concat(levels).implode())

    def _sum_folders(self, by: LayoutName, filter: OutlineFilter | None) -> pl.DataFrame:
        layout = self.get_layout(by)
        pages = self.page_marks.with_columns(folder=layout.page_folders)
        repeat_index = pl.int_range(pl.len()).over("url") if by == "sitemap" else 0
        folders = layout.folders.with_columns(id=(pl.col("url").hash() // (1 << 16)).cast(pl.Int64) + repeat_index)
        if by == "sitemap":  # A sitemap can itself pass a filter, by its name or by a note.
            conditions = [pl.lit(not (filter and filter.matches_only_pages))]
            conditions += match_words(["url"], filter.q) if filter else []
            conditions += [self._has_note("url", filter.mark)] if filter and filter.mark else []
            passes = pl.all_horizontal(conditions)
            marks = {mark: (self._has_note("url", mark) & passes).cast(pl.UInt32) for mark in self.marks}
            folders = folders.with_columns(**marks, matches=passes.cast(pl.UInt32))
        if not filter:
            return layout.sum_subtrees(pages, folders)
        pages = pages.filter(self.get_mask(filter)).with_columns(matches=pl.lit(1, pl.UInt32))
        return layout.sum_subtrees(pages, folders).filter(pl.col("matches") > 0)

    def _sort_pages(self, by: LayoutName, filter: OutlineFilter | None) -> pl.DataFrame:
        if filter:
            order = self.get_page_order(by)
            return order.filter(self.get_mask(filter).gather(order["entry"]))
        pages = pl.DataFrame({"loc": get_layout_urls(self.scan), "folder": self.get_layout(by).page_folders})
        keys = ["folder", "loc"] if by == "path" else ["folder"]
        return pages.with_row_index("entry").sort(keys, maintain_order=True).drop("loc").rechunk()


def _list_largest(folders: pl.DataFrame, parents: list[Any]) -> pl.DataFrame:
    """Return the children of the folder indexes `parents`, largest first. None stands for the roots' parent."""
    is_child = pl.col("parent").is_in(pl.Series(parents, dtype=pl.UInt32).implode(), nulls_equal=True)
    return folders.filter(is_child).sort("count", descending=True, maintain_order=True)
