"""Holds the entries of one side of a comparison in batches, which are compressed if the side is large."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Self

import polars as pl

from siteatlas.model.scan import Scan
from siteatlas.model.schema import SCHEMA, conform_to_schema, create_empty_table, find_nonempty_list_columns

BATCH_SIZE = 250_000
MAX_UNCOMPRESSED_ROWS = 1_500_000
"""An entry takes about 200 bytes in a table and 30 as Parquet, but compression adds a third to the time of a read."""


class EntryStore:
    """Call `append_batch` for each batch, then `flush_batches`. A column that is empty in a batch is not stored."""

    def __init__(self, columns: Iterable[str], *, compress: bool = True) -> None:
        self.columns = [name for name in columns if name in SCHEMA]
        self.nonempty_columns: set[str] = set()
        self.row_count = 0
        self._compress = compress
        self._batches: list[tuple[pl.DataFrame | bytes, range, list[str]]] = []
        self._pending: list[pl.DataFrame] = []

    @classmethod
    def from_batches(cls, batches: Iterable[pl.DataFrame], columns: Iterable[str], *, compress: bool) -> Self:
        store = cls(columns, compress=compress)
        for batch in batches:
            store.append_batch(batch)
        store.flush_batches()
        return store

    def append_batch(self, batch: pl.DataFrame) -> None:
        self._pending.append(batch)
        self.row_count += batch.height
        if self.row_count - self._count_flushed_rows() >= BATCH_SIZE:
            self.flush_batches()

    def flush_batches(self) -> None:
        for batch in pl.concat(self._pending).iter_slices(2 * BATCH_SIZE) if self._pending else ():
            names = [name for name in find_nonempty_columns(batch) if name in self.columns and name != "loc"]
            self.nonempty_columns.update(names := ["loc", *names])
            start = self._count_flushed_rows()
            self._batches.append((batch[names], range(start, start + batch.height), names))
        self._pending = []
        if self._compress and self.row_count > MAX_UNCOMPRESSED_ROWS:
            for index, (data, rows, names) in enumerate(self._batches):
                if isinstance(data, pl.DataFrame):
                    self._batches[index] = _compress_table(data), rows, names

    def iter_batches(self, columns: Sequence[str]) -> Iterator[tuple[range, pl.DataFrame]]:
        """Yield the row indices and `columns` of each batch. An empty store yields one empty batch."""
        for data, rows, names in self._batches or [(create_empty_table(["loc"]), range(0), ["loc"])]:
            yield rows, conform_to_schema(_read_table(data, [name for name in names if name in columns]), columns)

    def read_columns(self, columns: Sequence[str]) -> pl.DataFrame:
        stored = [name for name in columns if name in self.nonempty_columns] or ["loc"]
        return conform_to_schema(pl.concat(batch for _, batch in self.iter_batches(stored)), columns)

    def gather_rows(self, indices: pl.Series) -> pl.DataFrame:
        """Return the nonempty columns of the rows at `indices`, which must be sorted."""
        columns = [name for name in self.columns if name in {"loc", *self.nonempty_columns}]
        tables = [create_empty_table(columns)]
        for data, rows, names in self._batches:
            start, stop = indices.search_sorted(pl.Series([rows.start, rows.stop], dtype=indices.dtype), "left")
            if start < stop:
                table = _read_table(data, [name for name in names if name in columns])[indices[start:stop] - rows.start]
                if isinstance(data, bytes):  # Gathered strings would keep the buffers of the whole batch alive.
                    table = pl.read_parquet(_compress_table(table))
                tables.append(conform_to_schema(table, columns))
        return pl.concat(tables, rechunk=True)

    def _count_flushed_rows(self) -> int:
        return self._batches[-1][1].stop if self._batches else 0


class StoredScan(Scan):
    """A scan whose `entries` are built from an `EntryStore` on first use."""

    store: EntryStore

    @cached_property
    def entries(self) -> pl.DataFrame:  # type: ignore[override]
        return self.store.read_columns(self.store.columns)

    def __len__(self) -> int:
        return self.entries.height if "entries" in vars(self) else self.store.row_count


def attach_store(scan: Scan, store: EntryStore) -> Scan:
    """Return a copy of `scan` that has the entries of `store`."""
    metadata = {field.name: getattr(scan, field.name) for field in fields(Scan) if field.name != "entries"}
    stored = StoredScan(pl.DataFrame(), **metadata)
    stored.store = store
    del stored.entries  # The placeholder would hide the cached property.
    return stored


def get_store(scan: Scan) -> EntryStore:
    if isinstance(scan, StoredScan) and "entries" not in vars(scan):
        return scan.store
    return EntryStore.from_batches([scan.entries], scan.entries.columns, compress=False)


def find_nonempty_columns(entries: pl.DataFrame) -> list[str]:
    lists = find_nonempty_list_columns(entries)
    return [
        name
        for name, dtype in entries.schema.items()
        if (name in lists if isinstance(dtype, pl.List) else entries[name].null_count() < entries.height)
    ]


def _compress_table(table: pl.DataFrame) -> bytes:
    table.write_parquet(buffer := io.BytesIO(), compression="snappy", statistics=False)
    return buffer.getvalue()


def _read_table(data: pl.DataFrame | bytes, columns: list[str]) -> pl.DataFrame:
    columns = columns or ["loc"]  # A table needs one column to have a height.
    return pl.read_parquet(data, columns=columns) if isinstance(data, bytes) else data[columns]
