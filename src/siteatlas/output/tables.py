"""Convert tables to flat cells, and write CSV that never contains a formula."""

import io
from collections.abc import Iterable
from typing import IO, Any

import polars as pl

from siteatlas.core.text import FORMULA_CHARACTERS, FORMULA_START
from siteatlas.model.schema import JSON_LIST_DTYPES, LIST_DTYPES, find_nonempty_list_columns, rename_fields


def write_csv(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """`batches` must have at least one frame, possibly empty, for the header."""
    for index, batch in enumerate(batches):
        batch = flatten_columns(batch)
        first_bytes = pl.col(pl.String).cast(pl.Binary).bin.get(0, null_on_oob=True)
        has_formula = batch.select(first_bytes.is_in(list(FORMULA_CHARACTERS.encode())).any())
        if formula_columns := [column.name for column in has_formula if column[0]]:
            batch = batch.with_columns(pl.col(formula_columns).str.replace(FORMULA_START, "'$0"))
        file.write(capture_bytes(batch.write_csv, include_header=index == 0))


def prepare_for_json(batch: pl.DataFrame) -> pl.DataFrame:
    """Format timestamps as text, and rename the fields of extensions to camelCase."""
    timestamps = [name for name, dtype in batch.schema.items() if isinstance(dtype, pl.Datetime)]
    columns = [pl.col(name).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ") for name in timestamps]
    extensions = [name for name in find_nonempty_list_columns(batch) if batch.schema[name] == LIST_DTYPES.get(name)]
    columns += [rename_fields(pl.col(name), LIST_DTYPES[name], JSON_LIST_DTYPES[name]) for name in extensions]
    return batch.with_columns(columns) if columns else batch


def flatten_columns(batch: pl.DataFrame) -> pl.DataFrame:
    """As `prepare_for_json`, but a list becomes JSON text, or null if it is empty."""
    batch = prepare_for_json(batch)
    columns = {name: pl.lit(None, pl.String) for name, dtype in batch.schema.items() if isinstance(dtype, pl.List)}
    for name in find_nonempty_list_columns(batch):
        text = pl.struct(v=name).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        columns[name] = pl.when(pl.col(name).list.len() > 0).then(text)
    return batch.with_columns(**columns) if columns else batch


def capture_bytes(write: Any, **keywords: Any) -> bytes:
    """Return what `write` outputs. On a file, Polars bypasses Python's buffer and raises no typed `OSError`."""
    buffer = io.BytesIO()
    write(buffer, **keywords)
    return buffer.getvalue()
