"""Combine the rows of parsed documents into the entry table."""

from collections.abc import Collection, Sequence
from itertools import groupby

import polars as pl

from siteatlas.model.schema import conform_to_schema
from siteatlas.parsing.result import EntryRows, PendingRows
from siteatlas.parsing.xml.extract import extract_entries, extract_line_numbers


def build_frame(documents: Sequence[EntryRows], columns: Collection[str]) -> pl.DataFrame:
    """Return one table of `columns` for `documents`. Adjacent small documents are extracted together."""
    frames = []
    for is_pending, group in groupby(documents, lambda rows: isinstance(rows, PendingRows)):
        chunks = []
        for rows in group:
            if isinstance(rows, PendingRows):
                chunks += rows.chunks
            else:
                frames.append(rows)
        if is_pending:
            frames.append(extract_entries(chunks, columns))
    return pl.concat([conform_to_schema(frame, columns) for frame in frames])


def get_line_numbers(rows: EntryRows) -> pl.Series:
    """Return the line of each entry's URL. A line may be null if the URL is valid and `line` was not requested."""
    if isinstance(rows, PendingRows):
        return extract_line_numbers(rows.chunks)
    return conform_to_schema(rows, ["line"]).to_series()


def find_suspect_locs(locs: pl.Series) -> pl.Series:
    """Return a mask of the values that are not clearly absolute URLs, and need `validate_loc`."""
    return (~locs.str.contains(r"^https?://[^/\s<]") | locs.str.contains(r"[<\r\n]")).fill_null(True)
