"""Transform a string column while touching as few values as possible."""

from collections.abc import Callable

import polars as pl


def update_where(values: pl.Series, mask: pl.Series, transform: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `transform` to the rows where `mask` is true. The other strings are not copied."""
    indices = mask.arg_true()
    if len(indices) == len(values):
        return transform(values)
    return values.clone().scatter(indices, transform(values.gather(indices))) if len(indices) else values


def map_distinct(values: pl.Series, function: Callable[[str], str | None]) -> pl.Series:
    """Map `values` with one call of `function` for each distinct string. Nulls stay null."""
    distinct = values.drop_nulls().unique()
    results = pl.Series(list(map(function, distinct)), dtype=pl.String)
    return values.replace_strict(distinct, results, default=None, return_dtype=pl.String)
