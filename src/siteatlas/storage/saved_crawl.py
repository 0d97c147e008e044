"""A crawl as one Parquet file.

The rows are the page table, with each page's `headings`, `text` and `links`. The metadata is JSON, and holds the
site's sitemaps as an embedded snapshot.
"""

import io
import json
import os
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO

import polars as pl

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.files import open_atomic, write_parquet
from siteatlas.model.crawl import LINK_SCHEMA, PAGE_SCHEMA, Crawl
from siteatlas.storage.snapshot import open_snapshot, write_snapshot

_FORMAT_VERSION = 1
_ROW_GROUP_SIZE = 1000
_METADATA_KEY = "siteatlas.crawl"
_SCALAR_FIELDS = ("source", "start_url", "origin", "links_complete", "sitemap_complete")


def save_crawl(crawl: Crawl, path: str | os.PathLike[str]) -> None:
    """Write `crawl` as a Parquet file, which every function accepts as a source."""
    with open_atomic(Path(path)) as file:
        write_crawl(crawl, file)


def write_crawl(crawl: Crawl, file: IO[bytes]) -> None:
    snapshot = io.BytesIO()
    if crawl.sitemap is not None:
        write_snapshot(crawl.sitemap.entries.lazy(), crawl.sitemap, snapshot)
    metadata = {
        "format": _FORMAT_VERSION,
        **{name: getattr(crawl, name) for name in _SCALAR_FIELDS},
        "problems": [asdict(problem) for problem in crawl.problems],
        "notes": crawl.notes,
        "sitemap": b64encode(snapshot.getvalue()).decode(),
    }
    pages = crawl.pages.join(crawl.texts.select("url", "headings", "text"), "url", "left", maintain_order="left")
    settings = {"compression_level": 1, "statistics": False, "row_group_size": _ROW_GROUP_SIZE}
    rows = pl.concat(_nest_links(pages, crawl.links), rechunk=False).lazy()
    write_parquet(rows, file, metadata={_METADATA_KEY: json.dumps(metadata)}, **settings)


def _nest_links(pages: pl.DataFrame, links: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Add `links` to one group of pages at a time, which bounds memory. Links are in the order of their pages."""
    counts = links["source_url"].rle().struct.unnest()
    for group in pages.iter_slices(_ROW_GROUP_SIZE):
        count = int(counts.filter(pl.col("value").is_in(group["url"].implode()))["len"].sum())
        lists = links.head(count).group_by(url="source_url").agg(links=pl.struct(LINK_SCHEMA.names()[1:]))
        links = links.slice(count)
        yield group.join(lists, "url", "left", maintain_order="left")


def read_crawl(source: Path | bytes) -> Crawl | None:
    """Return None for a Parquet file that is not a saved crawl."""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            if (text := pl.read_parquet_metadata(file).get(_METADATA_KEY)) is None:
                return None
            if (metadata := json.loads(text))["format"] > _FORMAT_VERSION:
                reason = f"a saved crawl of format {metadata['format']}, which needs a newer siteatlas"
                raise SitemapError(Code.INVALID_INPUT, reason)
            file.seek(0)
            rows = pl.read_parquet(file)
        links = rows.select("links", source_url="url").filter(pl.col("links").list.len() > 0).explode("links")
        sitemap = None
        if snapshot := metadata["sitemap"] and open_snapshot(b64decode(metadata["sitemap"])):
            sitemap = replace(snapshot[0], entries=pl.concat([snapshot[0].entries, *snapshot[1]]))
        return Crawl(
            rows.select(PAGE_SCHEMA.names()),
            links.unnest("links").select(LINK_SCHEMA.names()),
            rows.select("url", "title", "h1", "headings", "text").drop_nulls("text"),
            sitemap,
            **{name: metadata[name] for name in _SCALAR_FIELDS},
            problems=tuple(map(Problem.from_record, metadata["problems"])),
            notes=tuple(metadata["notes"]),
        )
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, KeyError, TypeError:
        raise SitemapError(Code.INVALID_INPUT, "the Parquet file is damaged or truncated") from None
