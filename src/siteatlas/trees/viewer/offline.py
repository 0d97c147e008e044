"""A view as one self-contained page: the front end, with the data embedded by column."""

import json

import polars as pl

from siteatlas.model.schema import find_nonempty_list_columns
from siteatlas.output.tables import capture_bytes, prepare_for_json
from siteatlas.trees.layout import LayoutName
from siteatlas.trees.viewer.outline import Outline
from siteatlas.trees.viewer.pages import render_offline_page
from siteatlas.trees.viewer.view import JsonObject, ScanView

# Above these limits, a browser is slow to open the file.
MAX_PAGES = 250_000
MAX_FOLDERS = 50_000
MAX_ROWS = 20_000
_MAX_PAGE_TABLE_BYTES = 64 << 20
_KEY_BYTES_PER_PAGE = 120
_FOLDER_COLUMNS = ("folder", "parent", "id", "name", "url", "status", "reason", "count", "own", "failures")


def render_offline_report(view: ScanView, *, by: LayoutName | None = None, depth: int | None = None) -> str:
    """Return the page, which initially has the layout `by` with `depth` levels open."""
    layouts = sorted(view.layouts, key=lambda name: name != by)
    indexes, omissions = _select_pages(view.outline, layouts, MAX_PAGES), []
    if len(indexes) < len(view.scan):
        omissions.append(
            f"It lists and searches {len(indexes):,} of the {len(view.scan):,} pages, spread over the folders. "
            "Counts and charts cover them all; siteatlas serve lists every page."
        )
    data = _encode_outline(view.outline, layouts, indexes, omissions)
    if occurrences := view.occurrence_outline:
        occurrence_indexes, total = _select_pages(occurrences, layouts, MAX_ROWS), len(occurrences.scan)
        if len(occurrence_indexes) < total:
            omissions.append(
                f"It lists {len(occurrence_indexes):,} of the {total:,} occurrences, with some of every finding."
            )
        data["occurrences"] = _encode_object(_encode_outline(occurrences, layouts, occurrence_indexes, []))
    lists = view.build_offline_lists(MAX_ROWS)
    for name, response in lists.items():
        if response.get("total", 0) > MAX_ROWS:
            omissions.append(f"It lists the first {MAX_ROWS:,} of the {response['total']:,} {name.partition(':')[0]}.")
    omissions = list(dict.fromkeys(omissions))
    status = {**view.status, "layouts": layouts, "depth": depth, "listed": len(indexes), "omitted": omissions}
    data |= {"months": view.outline.count_months(), **lists, "status": status}
    return render_offline_page(f"{' → '.join(view.sources)} · siteatlas", _encode_object(data))


def _select_pages(outline: Outline, layouts: list[LayoutName], max_pages: int) -> pl.Series:
    """Return the indexes of all pages if they fit; else of the first few of each topic, finding and folder."""
    entries = outline.scan.entries
    sample = prepare_for_json(entries.gather_every(max(1, entries.height // 500)))
    bytes_per_page = len(capture_bytes(sample.write_ndjson)) / max(1, sample.height) - _KEY_BYTES_PER_PAGE
    capacity = min(max_pages, int(_MAX_PAGE_TABLE_BYTES / max(1.0, bytes_per_page)))
    if entries.height <= capacity:
        return pl.int_range(entries.height, dtype=pl.UInt32, eager=True)
    table = outline.page_marks.with_columns(outline.get_layout(by).page_folders.alias(by) for by in layouts)
    rank = pl.min_horizontal(pl.int_range(pl.len()).over(by, *outline.marks) for by in layouts)
    if "finding" in entries.columns:
        topic_ranks = entries.select(rank=pl.int_range(pl.len()).over("finding"))
    else:
        ranks = outline.notes.select(loc="url", rank=pl.int_range(pl.len()).over("topic", "mark")).group_by("loc").min()
        topic_ranks = entries.select("loc").join(ranks, "loc", "left", maintain_order="left")
    # Marked pages precede all others, except for the first page of each folder.
    topic_rank = pl.lit(topic_ranks["rank"])
    rank = pl.min_horizontal(rank, topic_rank)
    keys = (topic_rank.ne_missing(0), topic_rank.is_null() & (rank > 0), rank)
    order = table.select(pl.arg_sort_by(*keys, maintain_order=True)).to_series()
    return order.head(capacity).sort()


def _encode_outline(
    outline: Outline, layouts: list[LayoutName], indexes: pl.Series, omissions: list[str]
) -> JsonObject:
    """Return the pages at `indexes`, with their notes and layouts."""
    pages = outline.scan.entries[indexes]
    nonempty = find_nonempty_list_columns(pages)
    columns = (name for name, dtype in pages.schema.items() if name in nonempty or not isinstance(dtype, pl.List))
    pages = pages.select(name for name in columns if name == "loc" or pages[name].count())
    urls = pl.concat([pages["loc"], pl.Series([document.url for document in outline.scan.documents], dtype=pl.String)])
    return {
        "layouts": _encode_object({by: _encode_layout(outline, by, indexes, omissions) for by in layouts}),
        "pages": _encode_columns(prepare_for_json(pages)),
        "notes": _encode_columns(outline.notes.filter(pl.col("url").is_in(urls.implode()))),
    }


def _encode_layout(outline: Outline, by: LayoutName, indexes: pl.Series, omissions: list[str]) -> bytes:
    """Return the folders, and the pages at `indexes` in display order, each with its folder."""
    folders, positions = outline.get_folders(by), indexes.to_frame("entry").with_row_index("number")
    order = outline.get_page_order(by).join(positions, "entry", maintain_order="left")
    page_folders = order["folder"]
    if folders.height > MAX_FOLDERS:
        omissions.append(
            f"By {by}, it keeps the {MAX_FOLDERS:,} largest of {folders.height:,} folders; "
            "the pages of the others are listed one level up or more."
        )
        ranks = pl.arg_sort_by("failures", "count", "depth", descending=[True, True, False], maintain_order=True)
        is_kept = folders.select(ranks.arg_sort() < MAX_FOLDERS).to_series()
        while not (has_folder := is_kept.gather(page_folders).fill_null(True)).all():
            page_folders = page_folders.zip_with(has_folder, folders["parent"].gather(page_folders))
        folders = folders.filter(is_kept)
    table = folders.select(*_FOLDER_COLUMNS, *outline.marks, lastmod=pl.col("newest").dt.to_string("%Y-%m-%d"))
    pages = order.select("number", folder=page_folders)
    return _encode_object({"folders": _encode_columns(table), "pages": _encode_columns(pages)})


def _encode_columns(table: pl.DataFrame) -> bytes:
    return capture_bytes(table.select(pl.all().implode()).write_ndjson)


def _encode_object(members: JsonObject) -> bytes:
    """Return `members` as JSON. A `bytes` value is JSON from Polars, which is several times faster than `json`."""
    values = (value if isinstance(value, bytes) else json.dumps(value).encode() for value in members.values())
    return b"{%s}" % b",".join(b'"%s":%s' % (name.encode(), value) for name, value in zip(members, values, strict=True))
