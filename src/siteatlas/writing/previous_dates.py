"""The dates of a previous sitemap, for entries that have none."""

import asyncio
from contextlib import aclosing

import polars as pl

from siteatlas.core.errors import Option
from siteatlas.model.dates import parse_timestamps
from siteatlas.scanning.scanner import Scanner
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.writing.problem_policy import require_complete_scan
from siteatlas.writing.url_encoding import encode_urls
from siteatlas.writing.validators import normalize_dates


class PreviousDates:
    """Dates sorted by a hash of their URL, so that the URLs are not stored and a lookup is a binary search."""

    def __init__(self, frames: list[pl.DataFrame]) -> None:
        table = pl.concat(frames).sort("hash", maintain_order=True)
        self._hashes, self._dates = table["hash"].rechunk(), table["lastmod"].rechunk()

    def fill_dates(self, rows: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
        hashes = keys.hash()
        indices = self._hashes.search_sorted(hashes, side="left").clip(upper_bound=len(self._hashes) - 1)
        dates = self._dates.gather(indices).set(self._hashes.gather(indices) != hashes, None)
        if "lastmod" in rows.columns:
            dates = rows["lastmod"].fill_null(dates)
        return rows.with_columns(lastmod=dates, modified=parse_timestamps(dates))


async def read_previous_dates(scanner: Scanner, base_url: str) -> PreviousDates | None:
    """Return None if the source has no dates. An incomplete scan raises, because it would lose some."""
    async with aclosing(scanner.iter_batches()) as batches:
        frames = [await asyncio.to_thread(_extract_dates, batch, base_url) async for batch in batches]
    require_complete_scan(scanner, scanner.problems, f"the source of {Option('previous')}")
    return await asyncio.to_thread(PreviousDates, frames) if any(map(len, frames)) else None


def _extract_dates(batch: pl.DataFrame, base_url: str) -> pl.DataFrame:
    rows = batch.drop_nulls("lastmod")
    rows = rows.select(loc=encode_urls(rows["loc"], base_url), lastmod=normalize_dates(rows["lastmod"])).drop_nulls()
    return rows.select(hash=compute_url_keys(rows["loc"]).hash(), lastmod="lastmod")
