"""Sources in memory: documents, data frames, and iterables of URLs, entries or dicts."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from dataclasses import asdict, is_dataclass
from datetime import date
from itertools import batched
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import Options
from siteatlas.model.scan import Document, DocumentKind, Entry
from siteatlas.model.schema import LIST_DTYPES
from siteatlas.parsing.result import ParseResult
from siteatlas.parsing.tables.entries import read_data_frame
from siteatlas.parsing.tables.values import build_list_column

_BLOCK_ROWS = 100_000


async def iter_memory_blocks(source: Any, options: Options) -> AsyncGenerator[ParseResult]:
    """Yield `source` in blocks, so that a generator is never held whole."""
    if isinstance(source, Document):
        problems = [problem for problem in source.problems if problem.code != Code.INVALID_URL]
        yield ParseResult(DocumentKind.TABLE, source.entries, problems)
        return
    if type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        source = source.astype(object).where(source.notna(), None).to_dict("records")
    blocks: Iterable[pl.DataFrame | tuple[Any, ...]]
    if isinstance(source, pl.LazyFrame):
        blocks = source.collect_batches()
    elif isinstance(source, pl.DataFrame | pl.Series):
        blocks = [source.to_frame("loc") if isinstance(source, pl.Series) else source]
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        blocks = batched(source, _BLOCK_ROWS, strict=False)
    else:
        raise SitemapError(Code.INVALID_INPUT, f"a {type(source).__name__} is not a source")
    first_row = 1
    for block in blocks:  # A caller's iterator must advance on the caller's thread, which runs the event loop.
        try:
            table = block if isinstance(block, pl.DataFrame) else await asyncio.to_thread(_build_table, block)
        except UnicodeEncodeError as error:
            raise SitemapError(Code.INVALID_INPUT, f"{error.object[:200]!a} contains an unpaired surrogate") from None
        yield await asyncio.to_thread(read_data_frame, table, options, first_row)
        first_row += table.height


def _build_table(items: tuple[Any, ...]) -> pl.DataFrame:
    if set(map(type, items)) == {str}:
        return pl.DataFrame({"loc": items})
    records = list(map(_to_record, items))
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record.get(name) for record in records]
        if name in LIST_DTYPES:
            columns[name] = build_list_column(name, list(map(_to_list_cell, values)))
        else:
            columns[str(name)] = pl.Series(list(map(_to_text_cell, values)), dtype=pl.String)
    return pl.DataFrame(columns)


def _to_record(item: Any) -> Mapping[str, Any]:
    if isinstance(item, str):
        return {"loc": item}
    if isinstance(item, Entry):
        return {**item._asdict(), "lastmod": item.lastmod or item.modified}
    if isinstance(item, Mapping):
        return item
    raise SitemapError(Code.INVALID_INPUT, f"a list may hold URLs, entries or dicts, but not a {type(item).__name__}")


def _to_list_cell(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value] if value else []
    return [asdict(item) if is_dataclass(item) and not isinstance(item, type) else item for item in items]


def _to_text_cell(value: Any) -> str | None:
    return None if value is None else value.isoformat() if isinstance(value, date) else str(value)
