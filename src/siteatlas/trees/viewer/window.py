"""The rows of an outline as they appear on screen: an open folder is followed by its subfolders, then its pages."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import polars as pl

from siteatlas.trees.layout import LayoutName, accumulate_runs
from siteatlas.trees.viewer.outline import Outline, OutlineFilter

_FOLDER_FIELDS = ("index", "id", "name", "url", "count", "failures", "status", "reason", "open", "position", "siblings")


@dataclass(frozen=True)
class TreeState:
    """The rows of `outline` that are visible when `depth` levels are open, except for the `toggled` folder IDs."""

    outline: Outline
    by: LayoutName
    filter: OutlineFilter = OutlineFilter()
    depth: int | None = None
    toggled: frozenset[int] = frozenset()

    @property
    def folders(self) -> pl.DataFrame:
        return self.outline.get_cached(
            ("visible", self.by, self.filter, self.depth, self.toggled),
            lambda: _position_folders(self.outline.get_folders(self.by, self.filter), self.depth, self.toggled),
            transient=True,
        )

    def get_window(self, offset: int, limit: int) -> dict[str, Any]:
        folders, end, first_page = self.folders, offset + limit, pl.col("first_page")
        in_window = folders.filter(pl.col("index").is_between(offset, end - 1))
        rows = [self._build_folder_row(folder) for folder in in_window.to_dicts()]
        has_pages_in_window = (pl.col("own") > 0) & (first_page < end) & (first_page + pl.col("own") > offset)
        for folder in folders.filter("open", has_pages_in_window).to_dicts():
            start, stop = max(0, offset - folder["first_page"]), min(folder["own"], end - folder["first_page"])
            rows += self._build_page_rows(folder, start, stop)
        roots = folders.filter(pl.col("parent").is_null())
        total, count = roots.height + roots["span"].sum(), roots["count"].sum()
        return {"total": total, "count": count, "rows": sorted(rows, key=lambda row: row["index"])}

    def locate_page(self, url: str, preferred_entry: int | None = None) -> int | None:
        """Return the index of a visible row of the page `url`: that of `preferred_entry`, or else the first."""
        order = self.outline.get_page_order(self.by, self.filter)
        entries = (self.outline.scan.entries["loc"] == url).arg_true()
        pages = order.with_row_index("offset").filter(pl.col("entry").is_in(entries.implode()))
        pages = pages.with_columns(pages["offset"] - order["folder"].search_sorted(pages["folder"], "left"))
        pages = pages.join(self.folders.filter("open").select("folder", "first_page"), "folder")
        rows = pages.select(pl.col("entry").ne_missing(preferred_entry), index=pl.col("first_page") + pl.col("offset"))
        return next(iter(rows.sort("entry", "index")["index"]), None)

    def _build_folder_row(self, folder: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "folder",
            **{name: folder[name] for name in (*_FOLDER_FIELDS, "children", "parentIndex", "parentUrl")},
            "level": folder["depth"] + 1,
            "lastmod": folder["newest"] and folder["newest"].date().isoformat(),
            "marks": {mark: folder[mark] for mark in self.outline.marks if folder[mark]},
        }

    def _build_page_rows(self, folder: dict[str, Any], start: int, stop: int) -> list[dict[str, Any]]:
        order = self.outline.get_page_order(self.by, self.filter)
        indexes = order["entry"].slice(order["folder"].search_sorted(folder["folder"], "left") + start, stop - start)
        pages = self.outline.page_marks[indexes].with_columns(
            pl.col("modified").dt.to_string("%Y-%m-%d"),
            entry=indexes,
            url=self.outline.scan.entries["loc"].gather(indexes),
        )
        shared = {"type": "page", "level": folder["depth"] + 2, "siblings": folder["children"]}
        shared |= {"parentIndex": folder["index"], "parentUrl": folder["url"]}
        return [
            {
                **shared,
                "index": folder["first_page"] + index,
                "position": folder["children"] - folder["own"] + index + 1,
                "entry": page["entry"],
                "url": page["url"],
                "lastmod": page["modified"],
                "marks": {mark: 1 for mark in self.outline.marks if page[mark]},
            }
            for index, page in enumerate(pages.to_dicts(), start)
        ]


def _position_folders(folders: pl.DataFrame, depth: int | None, toggled: Collection[int]) -> pl.DataFrame:
    """Return the visible folders, each with its row `index` and its `span`, the number of visible rows below it."""
    level, own, span, parent = pl.col("depth"), pl.col("own"), pl.col("span"), pl.col("parent")
    # By default a root is open, unless its pages would push the other roots off the screen.
    is_open_root = (level == 0) & ((own == 0) | (folders["parent"].null_count() == 1))
    is_toggled = pl.col("id").is_in(pl.Series(list(toggled), dtype=pl.Int64).implode())
    is_open = (is_open_root if depth is None else level < depth) != is_toggled
    levels = [folders.filter(parent.is_null()).with_columns(open=is_open)]
    while (open_folders := levels[-1].filter("open")["folder"]).len():
        levels.append(folders.filter(parent.is_in(open_folders.implode())).with_columns(open=is_open))
    child_spans = pl.DataFrame(schema={"folder": pl.UInt32, "span": pl.Int64})
    for index in reversed(range(len(levels))):
        joined = levels[index].join(child_spans, "folder", "left", maintain_order="left")
        levels[index] = joined.with_columns(span=(span.fill_null(0) + own) * pl.col("open"))
        child_spans = levels[index].group_by(folder="parent").agg((span + 1).sum())
    subfolder_counts = folders.group_by(folder="parent").len("subfolders")
    parents = pl.DataFrame(
        {"parent": [None], "parentIndex": [None], "parentUrl": [None], "siblings": [levels[0].height]},
        {"parent": pl.UInt32, "parentIndex": pl.Int64, "parentUrl": pl.String, "siblings": pl.UInt32},
    )
    for index, rows in enumerate(levels):
        rows = rows.join(parents, "parent", "left", nulls_equal=True, maintain_order="left")
        rows = rows.join(subfolder_counts, "folder", "left", maintain_order="left").sort("parent", maintain_order=True)
        levels[index] = rows.with_columns(
            index=pl.col("parentIndex").fill_null(-1) + accumulate_runs(span + 1, parent.is_first_distinct()) - span,
            position=accumulate_runs(pl.col("folder").is_not_null(), parent.is_first_distinct()),
            children=pl.col("subfolders").fill_null(0) + own,
        )
        parents = levels[index].select(parent="folder", parentIndex="index", parentUrl="url", siblings="children")
    return pl.concat(levels).with_columns(first_page=pl.col("index") + 1 + span - own)
