"""The output of a worker. Small sites share a partition; a large site has its own, written while it is read."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from siteatlas.batch.filesystems import Storage
from siteatlas.batch.layout import Partition, build_sites_schema, encode_parquet
from siteatlas.batch.site_rows import SiteRow
from siteatlas.model.schema import repeat_indices

_MAX_SITE_BUFFER_ROWS = 50_000
_MAX_SHARED_BUFFER_ROWS = 200_000
_MIN_FLUSH_INTERVAL, _MAX_FLUSH_INTERVAL = 0.5, 4.0
type _SiteBatch = tuple[str, pl.DataFrame]


@dataclass
class SiteBuffer:
    """The entries of one site that have not been written."""

    site: str
    batches: list[_SiteBatch] = field(default_factory=list)
    row_count: int = 0
    partition: Partition | None = None


class PartitionWriter:
    def __init__(self, storage: Storage, staging_directory: str) -> None:
        self._storage, self._directory = storage, staging_directory
        self._site_rows: list[SiteRow] = []
        self._batches: list[_SiteBatch] = []
        self._row_count = 0
        self._flush_lock = asyncio.Lock()

    async def add_batch(self, buffer: SiteBuffer, batch: pl.DataFrame) -> None:
        buffer.batches.append((buffer.site, batch))
        buffer.row_count += batch.height
        if buffer.row_count >= _MAX_SITE_BUFFER_ROWS:
            partition = buffer.partition or Partition.create_empty()
            buffer.partition = await asyncio.to_thread(self._write_entries, partition, buffer.batches)
            buffer.batches, buffer.row_count = [], 0

    async def finish_site(self, buffer: SiteBuffer, row: SiteRow) -> None:
        if buffer.partition:
            await asyncio.to_thread(self.write_partition, [row], buffer.batches, buffer.partition)
            return
        self._site_rows.append(row)
        self._batches += buffer.batches
        self._row_count += buffer.row_count
        if self._row_count >= _MAX_SHARED_BUFFER_ROWS:
            await self._flush_buffer(_MAX_SHARED_BUFFER_ROWS)

    async def flush_periodically(self, until: asyncio.Future[list[None]]) -> None:
        """The interval grows, so that a run of hours does not write a tiny file every second."""
        start = time.monotonic()
        while not until.done():
            interval = min(_MIN_FLUSH_INTERVAL + (time.monotonic() - start) / 20, _MAX_FLUSH_INTERVAL)
            await asyncio.wait([until], timeout=interval)
            await self._flush_buffer()
        await self._flush_buffer()

    def write_partition(
        self, site_rows: list[SiteRow], batches: Sequence[_SiteBatch] = (), partition: Partition | None = None
    ) -> None:
        partition = self._write_entries(partition or Partition.create_empty(), batches)
        data = encode_parquet(pl.DataFrame(site_rows, build_sites_schema()))
        self._storage.write_file(f"{self._directory}/{partition.ready_file_name}", data)

    async def _flush_buffer(self, min_row_count: int = 0) -> None:
        async with self._flush_lock:
            if self._site_rows and self._row_count >= min_row_count:
                site_rows, batches = self._site_rows, self._batches
                self._site_rows, self._batches, self._row_count = [], [], 0
                await asyncio.to_thread(self.write_partition, site_rows, batches)

    def _write_entries(self, partition: Partition, batches: Sequence[_SiteBatch]) -> Partition:
        if not batches:
            return partition
        names, tables = zip(*batches, strict=True)
        sites = pl.DataFrame({"site": names})[repeat_indices([table.height for table in tables])]
        data = encode_parquet(sites.hstack(pl.concat(tables, rechunk=len(tables) > 8)))
        partition = partition._replace(entry_file_count=partition.entry_file_count + 1)
        self._storage.write_file(f"{self._directory}/{partition.entry_file_names[-1]}", data)
        return partition
