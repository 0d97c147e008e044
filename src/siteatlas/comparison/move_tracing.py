"""Run move detection on the result of a comparison."""

from collections.abc import Iterable

import polars as pl

from siteatlas.comparison.moves import Moves, find_moves
from siteatlas.comparison.moves.result import MOVE_SCHEMA
from siteatlas.comparison.url_mapping import UrlMapping


def trace_moves(
    removed: pl.DataFrame,
    added: pl.DataFrame,
    kept: pl.Series | Iterable[pl.Series],
    url_mapping: UrlMapping,
    *,
    old_pages: pl.DataFrame | None = None,
    new_pages: pl.DataFrame | None = None,
) -> Moves:
    """Return one row per row of `removed`. A page that rolled out of a feed gets no target."""
    sources = removed.filter(~pl.col("rolled_out"))
    map_urls = url_mapping.map_urls if url_mapping else None
    moves = Moves(MOVE_SCHEMA.to_frame(), [])
    if sources.height:
        moves = find_moves(sources, added, kept, old_pages=old_pages, new_pages=new_pages, map_urls=map_urls)
    if sources.height == removed.height:
        return moves
    table = removed.select(pl.col("loc").alias("from")).join(moves.table, on="from", how="left", maintain_order="left")
    defaults = {"status": "none", "confidence": 0.0, "reason": "it rolled out of a feed or a news sitemap"}
    filled = (pl.col(name).fill_null(pl.lit(value)) for name, value in defaults.items())
    return Moves(table.with_columns(*filled, pl.col("alternatives").fill_null([])), moves.rules)
