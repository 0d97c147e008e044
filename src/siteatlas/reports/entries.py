"""The entry table in each output format, written a batch at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import IO, Any

import polars as pl

from siteatlas.core.text import percent_encode
from siteatlas.model.scan import DocumentInfo, Scan
from siteatlas.model.schema import LIST_DTYPES, find_nonempty_list_columns, to_camel_case
from siteatlas.output.tables import capture_bytes, flatten_columns, prepare_for_json, write_csv
from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.storage.snapshot import stream_snapshot

type MetadataGetter = Callable[[], Scan]
"""Returns the scan, with or without entries. Its documents and problems are final after the last batch."""

_CONTROL_CHARACTERS = [chr(code) for code in (*range(0x20), *range(0x7F, 0xA0))]
_NON_CONTROL_BYTES = bytes(set(range(0x20, 0x100)) - {0x7F, 0xC2})  # U+0080 to U+009F start with 0xC2.


def write_entries(batches: Iterable[pl.DataFrame], get_scan: MetadataGetter, format: str, file: IO[bytes]) -> None:
    """Nothing is written before the first batch has been read, so a failed scan leaves no header."""
    first_batch = next(batches := iter(batches), None)
    batches = chain([get_scan().entries.clear() if first_batch is None else first_batch], batches)
    match format:
        case "text":
            _write_text(batches, file)
        case "csv":
            write_csv(batches, file)
        case "jsonl":
            file.writelines(map(_render_json_lines, batches))
        case "json":
            _write_json(batches, get_scan, file)
        case "xlsx":
            write_xlsx({"URLs": batches, "Problems": _iter_problem_tables(get_scan)}, file)
        case _:
            stream_snapshot(batches, get_scan, file)


def serialize_document(document: DocumentInfo) -> dict[str, Any]:
    return {to_camel_case(name): value for name, value in asdict(document).items()}


def _write_text(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write one line per entry, with tabs between the columns. A control character would split a line."""
    for batch in filter(len, batches):
        cells = flatten_columns(batch)
        data = _render_lines(cells)
        # One pass over the bytes is faster than a regular expression per cell. Each cell ends with one separator.
        if len(data.translate(None, _NON_CONTROL_BYTES)) != cells.height * cells.width:
            escapes = {character: percent_encode(character) for character in _CONTROL_CHARACTERS}
            data = _render_lines(cells.select(pl.all().str.replace_many(escapes)))
        file.write(data)
        file.flush()


def _render_lines(cells: pl.DataFrame) -> bytes:
    return capture_bytes(cells.write_csv, include_header=False, separator="\t", quote_style="never", batch_size=8192)


def _render_json_lines(batch: pl.DataFrame) -> bytes:
    """A list column with no items loses its record type, which Polars would spend half of the time on."""
    empty_names = (LIST_DTYPES.keys() & batch.columns).difference(find_nonempty_list_columns(batch))
    batch = batch.with_columns(**dict.fromkeys(empty_names, pl.lit([], pl.List(pl.Null))))
    return capture_bytes(prepare_for_json(batch).write_ndjson)


def _write_json(batches: Iterable[pl.DataFrame], get_scan: MetadataGetter, file: IO[bytes]) -> None:
    """The array is joined from JSON Lines, because no serializer writes one in batches."""
    file.write(b'{"entries": [')
    entry_count = 0
    for batch in filter(len, batches):
        file.write((b",\n" if entry_count else b"\n") + _render_json_lines(batch)[:-1].replace(b"\n", b",\n"))
        entry_count += batch.height
    scan = get_scan()
    metadata = {"count": entry_count, "complete": scan.complete, "truncated": scan.truncated}
    documents, problems = list(map(serialize_document, scan.documents)), [item.to_dict() for item in scan.problems]
    file.write(b"\n],\n" + json.dumps({**metadata, "documents": documents, "problems": problems})[1:].encode() + b"\n")


def _iter_problem_tables(get_scan: MetadataGetter) -> Iterator[pl.DataFrame]:
    if problems := get_scan().problems:
        yield pl.DataFrame([problem.to_dict() for problem in problems], infer_schema_length=None)
