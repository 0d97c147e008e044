"""The column types of the entry table, and conversion of a partial table to them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from siteatlas.model.dates import TIMESTAMP_DTYPE, parse_timestamps
from siteatlas.model.extensions import EXTENSIONS, get_field_specs


def build_list_dtype(item: type, rename: Callable[[str], str] = str) -> pl.List:
    if item is str:
        return pl.List(pl.String)
    return pl.List(
        pl.Struct(
            {
                rename(spec.name): build_list_dtype(spec.item, rename) if spec.item else pl.String
                for spec in get_field_specs(item)
            }
        )
    )


def to_camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


LIST_DTYPES: dict[str, pl.DataType] = {spec.name: build_list_dtype(spec.item) for spec in EXTENSIONS if spec.item}
JSON_LIST_DTYPES: dict[str, pl.DataType] = {
    spec.name: build_list_dtype(spec.item, to_camel_case) for spec in EXTENSIONS if spec.item
}
SCHEMA: dict[str, pl.DataType] = {
    **dict.fromkeys(("loc", "lastmod", "changefreq", "priority"), pl.String()),
    "modified": TIMESTAMP_DTYPE,
    "sitemap": pl.String(),
    **LIST_DTYPES,
    # These are not public. The audit and the writer request them.
    "line": pl.UInt32(),
    "exclusion_reason": pl.String(),
}


def conform_to_schema(frame: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """Return exactly `columns`. `modified` is derived; any other missing column is null, or an empty list."""
    names, present = list(columns), frame.columns
    if "modified" in names and "modified" not in present and "lastmod" in present:
        frame, present = frame.with_columns(modified=parse_timestamps(frame["lastmod"])), [*present, "modified"]
    # A literal column takes no memory, and most sitemaps have no extensions.
    if defaults := {
        name: pl.lit([] if name in LIST_DTYPES else None, SCHEMA[name]) for name in names if name not in present
    }:
        frame = frame.with_columns(**defaults)
    return frame if frame.columns == names else frame[names]


def find_nonempty_list_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the list columns that have at least one item."""
    names = [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.List)]
    max_lengths = frame.select(pl.col(names).list.len().max()).row(0) if names else ()
    return [name for name, length in zip(names, max_lengths, strict=True) if length]


def repeat_indices(counts: Sequence[int]) -> pl.Series:
    """Return each index `counts[index]` times. Strings gathered by these share one copy; repeated ones do not."""
    table = pl.DataFrame({"count": counts}, {"count": pl.UInt32}).with_row_index()
    return table.select(pl.col("index").repeat_by("count").explode()).to_series()


def create_empty_table(columns: Iterable[str]) -> pl.DataFrame:
    return pl.DataFrame(schema={name: SCHEMA[name] for name in columns})


def rename_fields(column: pl.Expr, source: Any, target: Any) -> pl.Expr:
    """Rename the fields of `column`, a list of structs, from those of the type `source` to those of `target`."""
    if source == target:
        return column
    pairs = zip(source.inner.fields, target.inner.fields, strict=True)
    members = [
        rename_fields(pl.element().struct.field(old.name), old.dtype, new.dtype).alias(new.name) for old, new in pairs
    ]
    return column.list.eval(pl.struct(members))
