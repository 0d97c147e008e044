"""A part holds the entries of one sitemap.

Its ID is `DIGEST` if it is a whole Parquet file, or `DIGEST:OFFSET:LENGTH` if it is a row range of a pack: a file that
many small sitemaps share, because writing a file costs more than downloading and parsing one of them.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

lazy import polars as pl

from siteatlas.core.options import COLUMNS
from siteatlas.storage.history.files import ContentAddressedStore, decode_metadata, decode_table, encode_table
lazy from siteatlas.model.schema import (
    LIST_DTYPES,
    conform_to_schema,
    create_empty_table,
    find_nonempty_list_columns,
    repeat_indices,
)

STORED_COLUMNS = tuple(name for name in COLUMNS if name != "sitemap")
"""A part does not name its sitemap, so a renamed sitemap can keep its part."""
MAX_UNPACKED_PARTS = 16
"""Up to this many small parts get a file each, which can be deduplicated and pruned on its own."""
_MAX_SMALL_PART_ROWS = 2_500
_MAX_PACK_ROWS = 50_000


class PartReference(NamedTuple):
    """One use of a part in a snapshot."""

    sitemap: str
    part_id: str


def get_file_digest(part_id: str) -> str:
    return part_id.partition(":")[0]


class PartStore(ContentAddressedStore):
    def save_entries(self, entries: pl.DataFrame) -> str:
        """Empty list columns are omitted: their schema alone is larger than a small sitemap."""
        nonempty = find_nonempty_list_columns(entries)
        table = conform_to_schema(entries, [n for n in STORED_COLUMNS if n not in LIST_DTYPES or n in nonempty])
        return self.add_file(encode_table(table, rows=table.height, columns=table.columns))

    def read_files(self, references: Sequence[PartReference]) -> dict[str, bytes]:
        digests = dict.fromkeys(get_file_digest(reference.part_id) for reference in references)
        return {digest: self.read_file(digest) for digest in digests}

    def read_entries(self, references: Sequence[PartReference], columns: Collection[str] = COLUMNS) -> pl.DataFrame:
        """`columns` may include `reference_index`, the index of each row's part in `references`."""
        return self.decode_entries(references, self.read_files(references), columns)

    def decode_entries(
        self, references: Sequence[PartReference], files: Mapping[str, bytes], columns: Collection[str]
    ) -> pl.DataFrame:
        digests = dict.fromkeys(get_file_digest(reference.part_id) for reference in references)
        metadata = {digest: decode_metadata(files[digest], self.get_path(digest)) for digest in digests}
        names, tables = [name for name in columns if name in STORED_COLUMNS], []
        for present, group in groupby(digests, lambda digest: metadata[digest]["columns"]):
            table = decode_table(
                list(map(files.__getitem__, group)), self.directory, [n for n in names if n in present]
            )
            tables.append(conform_to_schema(table, names))
        table = pl.concat(tables) if tables else create_empty_table(names)

        file_starts = dict(zip(digests, accumulate((m["rows"] for m in metadata.values()), initial=0), strict=False))
        starts, lengths = [], []
        for reference in references:
            digest, *row_range = reference.part_id.split(":")
            offset, length = map(int, row_range or (0, metadata[digest]["rows"]))
            starts.append(file_starts[digest] + offset)
            lengths.append(length)
        if [*starts, table.height] != list(accumulate(lengths, initial=0)):
            start = pl.Series(starts)
            table = table[pl.int_ranges(start, start + pl.Series(lengths), eager=True).explode()]
        if "sitemap" in columns or "reference_index" in columns:
            indices = repeat_indices(lengths)
            sitemaps = pl.Series([reference.sitemap for reference in references], dtype=pl.String)
            table = table.with_columns(reference_index=indices, sitemap=sitemaps.gather(indices))
        return conform_to_schema(table, columns)


class PartWriter:
    """Splits the batches of a scan into parts. The packs depend on the entries alone, not on batch boundaries."""

    def __init__(self, store: PartStore, default_sitemap: str) -> None:
        self._store, self._default_sitemap = store, default_sitemap
        self._buffered_parts: list[tuple[str, int]] = []
        """The sitemap and the length of each small part. `_buffered_tables` has their rows."""
        self._buffered_tables: list[pl.DataFrame] = []
        self._buffered_row_count = 0
        self.part_ids: dict[str, list[str]] = {}
        """By sitemap. It is complete after `flush_buffer`."""

    def add_batch(self, batch: pl.DataFrame) -> None:
        start = end = 0  # Consecutive small parts are buffered as one slice, since each slice has a fixed cost.
        for length, name in batch["sitemap"].rle().struct.unnest().iter_rows():
            sitemap, end = name or self._default_sitemap, end + length
            is_continuation, part_ids = sitemap in self.part_ids, self.part_ids.setdefault(sitemap, [])
            if length > _MAX_SMALL_PART_ROWS:
                self._buffered_tables.append(batch[start : end - length])
                if is_continuation:  # The parts of one sitemap must stay in order.
                    self.flush_buffer()
                part_ids.append(self._store.save_entries(batch[end - length : end]))
                start = end
                continue
            self._buffered_parts.append((sitemap, length))
            self._buffered_row_count += length
            if self._buffered_row_count >= _MAX_PACK_ROWS:
                self._buffered_tables.append(batch[start:end])
                self.flush_buffer()
                start = end
        self._buffered_tables.append(batch[start:end])

    def flush_buffer(self) -> None:
        parts, tables = self._buffered_parts, self._buffered_tables
        self._buffered_parts, self._buffered_tables, self._buffered_row_count = [], [], 0
        if not parts:
            return
        entries, offset = pl.concat(tables, rechunk=True), 0
        pack = self._store.save_entries(entries) if len(parts) > MAX_UNPACKED_PARTS else None
        for sitemap, length in parts:
            part_id = f"{pack}:{offset}:{length}" if pack else self._store.save_entries(entries.slice(offset, length))
            self.part_ids[sitemap].append(part_id)
            offset += length
