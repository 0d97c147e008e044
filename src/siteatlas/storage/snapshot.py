"""A scan as one Parquet file: the entries are its rows, and everything else is JSON in its metadata."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from queue import Queue, ShutDown
from typing import IO, Any

lazy import polars as pl

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.files import write_parquet
from siteatlas.model.scan import DocumentInfo, Scan
from siteatlas.model.sources import format_path

FORMAT_VERSION = 1
_METADATA_KEY = "siteatlas"
_CORRUPT_FILE = "the Parquet file is damaged or truncated"


def serialize_metadata(scan: Scan) -> dict[str, Any]:
    """Return everything in `scan` except its entries, as JSON values."""
    return {
        "format": FORMAT_VERSION,
        "source": scan.source,
        "origin": scan.origin,
        "truncated": scan.truncated,
        "notes": scan.notes,
        "documents": [asdict(document) for document in scan.documents],
        "problems": [asdict(problem) for problem in scan.problems],
    }


def deserialize_scan(metadata: dict[str, Any], entries: pl.DataFrame) -> Scan:
    if metadata["format"] > FORMAT_VERSION:
        reason = f"a snapshot of format {metadata['format']}, which needs a newer siteatlas"
        raise SitemapError(Code.INVALID_INPUT, reason)
    documents = tuple(map(DocumentInfo.from_record, metadata["documents"]))
    problems = tuple(map(Problem.from_record, metadata["problems"]))
    source, origin, truncated = metadata["source"], metadata["origin"], metadata["truncated"]
    return Scan(entries, documents, problems, source, origin, truncated, tuple(metadata["notes"]))


def write_snapshot(entries: pl.LazyFrame, scan: Scan, file: IO[bytes]) -> None:
    stream_snapshot([entries.collect()], lambda: scan, file)


def stream_snapshot(batches: Iterable[pl.DataFrame], get_scan: Callable[[], Scan], file: IO[bytes]) -> None:
    """Write each of `batches`, of which there is at least one, as it arrives. `get_scan` is called after the last.

    Polars pulls its input on its own threads, so a queue keeps the iteration of `batches` on the caller's.
    """
    first_batch, queue = next(batches := iter(batches)), Queue[pl.DataFrame](maxsize=2)
    metadata: list[str] = []  # Empty if the scan fails, and then Polars fails too, and writes no footer.

    def iter_queue(*_: object) -> Iterator[pl.DataFrame]:
        with suppress(ShutDown):
            while True:
                yield queue.get()

    rows = pl.io.plugins.register_io_source(iter_queue, schema=first_batch.schema)
    settings: dict[str, Any] = {"compression_level": 1, "statistics": False}
    with ThreadPoolExecutor(1, "siteatlas-parquet") as executor:
        sink = executor.submit(write_parquet, rows, file, metadata=lambda _: {_METADATA_KEY: metadata[0]}, **settings)
        sink.add_done_callback(lambda _: queue.shutdown(immediate=True))
        try:
            with suppress(ShutDown):
                for batch in chain([first_batch], batches):
                    queue.put(batch)
                metadata.append(json.dumps(serialize_metadata(get_scan())))
        finally:
            queue.shutdown()
        sink.result()


def open_snapshot(source: Path | bytes) -> tuple[Scan, Iterator[pl.DataFrame]] | None:
    """Return the scan with no rows, and its rows in batches. None for a Parquet file that is not a snapshot."""
    try:
        if isinstance(source, Path) and format_path(source) != str(source):  # Polars takes only UTF-8 paths.
            source = source.read_bytes()
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            metadata = pl.read_parquet_metadata(file).get(_METADATA_KEY)
        if metadata is None:
            return None
        rows = pl.scan_parquet(source, glob=False)
        return deserialize_scan(json.loads(metadata), rows.clear().collect()), _iter_batches(rows)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, KeyError, TypeError:
        raise SitemapError(Code.INVALID_INPUT, _CORRUPT_FILE) from None


def _iter_batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    try:
        yield from rows.collect_batches(chunk_size=250_000)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise SitemapError(Code.INVALID_INPUT, _CORRUPT_FILE) from None
