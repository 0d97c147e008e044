"""The folder of each page, and the hierarchy of folders. Both are tables, because a site may have a million folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from siteatlas.model.scan import Scan
from siteatlas.model.schema import repeat_indices

LayoutName = Literal["sitemap", "path"]
MAX_DEPTH = 64
_BASE_SEGMENT_BUDGET, _SEGMENT_BUDGET_PER_PAGE = 1_000_000, 6
_FOLDER_SCHEMA = {
    "parent": pl.UInt32,
    "depth": pl.UInt32,
    **dict.fromkeys(("name", "url", "status", "reason"), pl.String),
    "failures": pl.UInt32,
}


@dataclass(frozen=True)
class TreeLayout:
    folders: pl.DataFrame
    """`folder` is the row index, and `parent` is null for a root. Parents precede children; siblings are in order."""
    page_folders: pl.Series
    """The folder index of each page."""

    def sum_subtrees(self, pages: pl.DataFrame, folders: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return the folders with their `own` page count, and with `count`, `failures` and `newest` of their subtrees.

        `pages` has `folder` and `modified`. Its other columns are summed, with those of `folders` of the same names.
        """
        folders = self.folders if folders is None else folders
        counters = [name for name in pages.columns if name not in ("folder", "modified")]
        own = pages.group_by("folder").agg(pl.col(counters).sum(), count=pl.len(), newest=pl.col("modified").max())
        initial = folders.select("folder", "parent", "depth", "failures", *set(counters) & set(folders.columns))
        rows = pl.concat([initial, own.with_columns(initial["parent", "depth"][own["folder"]])], how="diagonal_relaxed")
        totals = (pl.col("parent", "newest").max(), pl.col("count", "failures", *counters).sum())
        levels = [rows.clear().drop("depth")]
        for _, level in sorted(rows.partition_by("depth", as_dict=True).items(), reverse=True):
            children = levels[-1].drop("folder").rename({"parent": "folder"})
            levels.append(pl.concat([level, children], how="diagonal_relaxed").group_by("folder").agg(*totals))
        sums = pl.concat(levels, how="diagonal_relaxed").sort("folder").drop("folder", "parent")
        own_counts = pl.zeros(folders.height, pl.UInt32, eager=True).scatter(own["folder"], own["count"])
        return folders.with_columns(sums).with_columns(own=own_counts)


def build_layout(scan: Scan, by: LayoutName, max_depth: int = MAX_DEPTH) -> TreeLayout:
    """By path, a page below `max_depth` levels belongs to its ancestor at that depth."""
    return _build_sitemap_layout(scan) if by == "sitemap" else _build_path_layout(get_layout_urls(scan), max_depth)


def get_layout_urls(scan: Scan) -> pl.Series:
    """Return the URLs that determine the pages' folders: the column `mappedLoc` if there is one, else `loc`."""
    return scan.entries["mappedLoc" if "mappedLoc" in scan.entries.columns else "loc"]


def _build_sitemap_layout(scan: Scan) -> TreeLayout:
    errors = {problem.document: problem.reason for problem in reversed(scan.problems) if problem.lost}
    rows: list[Sequence[object]] = []
    index_and_depth: dict[str | None, tuple[int, int]] = {}
    read_indexes: dict[str, int] = {}
    for index, document in enumerate(scan.documents):
        parent, parent_depth = index_and_depth.get(document.parent, (None, -1))
        failed = document.status in ("failed", "partial")
        error = errors.get(document.url) if failed else None
        rows.append((parent, parent_depth + 1, document.url, document.url, str(document.status), error, int(failed)))
        if document.status not in ("repeated", "cycle"):
            index_and_depth[document.url] = index, parent_depth + 1
        if document.status in ("read", "partial"):
            read_indexes.setdefault(document.url, index)
    runs = scan.entries["sitemap"].cast(pl.String).rle().struct.unnest()
    run_folders = runs["value"].replace_strict(read_indexes, default=None, return_dtype=pl.UInt32)
    if run_folders.has_nulls():  # A table of URLs may name sitemaps that were never read.
        rows = rows or [(None, 0, scan.source, scan.source, "read", None, 0)]
        run_folders = run_folders.fill_null(next(iter(read_indexes.values()), 0))
    page_folders = run_folders.cast(pl.UInt32).gather(repeat_indices(runs["len"].to_list()))
    return TreeLayout(pl.DataFrame(rows, _FOLDER_SCHEMA, orient="row").with_row_index("folder"), page_folders)


def _build_path_layout(urls: pl.Series, max_depth: int) -> TreeLayout:
    """A page is in the folder above it, unless it is a folder itself: `/blog` is in `/blog/` if other pages are."""
    path = pl.col("url").str.replace(r"[?#\x00](?s).*", "").str.strip_chars_end("/")
    parent_path = pl.col("path").str.replace(r"/*[^/]*$", "")
    is_origin = pl.col("directory").str.contains(r"^[^/]*:$")
    pages = urls.to_frame("url").lazy().select(path=path).with_columns(directory=parent_path)
    pages = pages.with_columns(directory=pl.when(is_origin).then("path").otherwise("directory")).collect().lazy()
    path_lengths = pages.select(pl.col("path").str.len_bytes().unique()).collect().to_series()
    directories = pages.select(pl.col("directory").unique()).collect()
    # With the separator sorted first, the directories of each subtree are adjacent.
    directories = directories.sort(pl.col("directory").str.replace_all("/", "\0", literal=True))
    segments = _index_segments(directories, max_depth)
    directories = directories.with_columns(segments.filter(pl.col("depth").shift(-1, fill_value=0) == 0)["folder"])
    folders = segments.filter("is_new")
    folders = folders.with_columns(url=(directories["directory"] + "/").rechunk().gather(folders["row"]))
    url = pl.col("url").str.head(pl.col("end") + 1)
    folders = folders.with_columns(
        **dict.fromkeys(("status", "reason"), pl.lit(None, pl.String)),
        name=pl.col("segment").str.strip_prefix("/") + "/",
        url=pl.when(pl.col("end") > 0).then(url).otherwise(pl.lit("/")),
        failures=pl.lit(0, pl.UInt32),
    )
    folder_paths = folders.select(path=pl.col("url").str.strip_suffix("/"), own_folder="folder")
    folder_paths = folder_paths.filter(
        pl.col("path").str.len_bytes().is_in(path_lengths.implode())
    )  # A cheap prefilter.
    pages = pages.join(folder_paths.lazy(), "path", "left", maintain_order="left")
    pages = pages.join(directories.lazy(), "directory", "left", maintain_order="left")
    page_folders = pages.select(pl.coalesce("own_folder", "folder")).collect().to_series()
    return TreeLayout(folders.select("folder", *_FOLDER_SCHEMA), page_folders)


def _index_segments(directories: pl.DataFrame, max_depth: int) -> pl.DataFrame:
    """Return a row for each path segment of the sorted `directories`, with the index of its `folder` and `parent`.

    A segment starts a new folder if it or an earlier one differs from that of the previous directory.
    """
    directory, segment, depth = pl.col("directory"), pl.col("segment"), pl.col("depth")
    origin = directory.str.extract(r"^([^/]*:/+[^/]*|)")  # It is empty for a relative URL.
    lists = pl.concat_list(origin, directory.str.strip_prefix(origin).str.extract_all(r"/*[^/]+")).list.head(
        max_depth + 1
    )
    table = directories.select(segment=lists).with_row_index("row")
    table = table.with_columns(
        depth=pl.int_ranges(segment.list.len(), dtype=pl.UInt32), step=segment.list.len().shift()
    )
    table = table.explode("segment", "depth")
    previous = segment.gather(pl.when(depth < pl.col("step")).then(pl.int_range(pl.len()) - pl.col("step")))
    is_first = depth == 0
    table = table.with_columns(
        is_new=accumulate_runs(segment.ne_missing(previous), is_first) > 0,
        end=accumulate_runs(segment.str.len_chars(), is_first),
    )
    new_index = pl.when("is_new").then(pl.col("is_new").cum_sum() - 1)
    table = table.with_columns(folder=new_index).with_columns(pl.col("folder").forward_fill().over("depth"))
    return table.with_columns(parent=pl.when(~is_first).then(pl.col("folder").shift()))


def find_depth_limit(urls: pl.Series) -> int:
    """Return the greatest depth, up to `MAX_DEPTH`, at which the path layout of `urls` has a bounded size per page."""
    max_segments = _BASE_SEGMENT_BUDGET + _SEGMENT_BUDGET_PER_PAGE * len(urls)
    if len(urls) * MAX_DEPTH <= max_segments:
        return MAX_DEPTH
    # The slashes of the scheme and of the last segment do not start a folder.
    counts = (urls.str.count_matches("/", literal=True).cast(pl.Int64) - 3).alias("levels").value_counts()
    depths = range(MAX_DEPTH, 0, -1)
    return next(depth for depth in depths if (counts["levels"].clip(0, depth) * counts["count"]).sum() <= max_segments)


def accumulate_runs(value: pl.Expr, is_first: pl.Expr) -> pl.Expr:
    """Return a cumulative sum that restarts where `is_first`. `over` is equivalent, but slow with many groups."""
    total = value.cast(pl.Int64).cum_sum()
    return total - pl.when(is_first).then(total - value.cast(pl.Int64)).forward_fill()
