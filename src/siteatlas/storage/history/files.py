"""The Parquet files of the history store. Each carries the format version, and is written atomically."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

lazy import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.files import open_atomic

FORMAT_VERSION = 2
"""Version 2 added packed parts. Every file of version 1 is also a valid file of version 2."""
DAMAGED_KIND = "store-damaged"
_METADATA_KEY = "siteatlas-store"


def compute_digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def encode_table(table: pl.DataFrame, **metadata: Any) -> bytes:
    buffer, text = io.BytesIO(), json.dumps({"format": FORMAT_VERSION, **metadata})
    table.write_parquet(buffer, compression_level=1, statistics=False, metadata={_METADATA_KEY: text})
    return buffer.getvalue()


def decode_table(data: bytes | list[bytes], path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    with report_damage(path):
        return pl.read_parquet(data, columns=columns)


def decode_metadata(data: bytes, path: Path) -> dict[str, Any]:
    """Return the `metadata` that was passed to `encode_table`."""
    with report_damage(path):
        return parse_versioned_json(pl.read_parquet_metadata(io.BytesIO(data))[_METADATA_KEY], path)


def parse_versioned_json(text: str | bytes, path: Path) -> dict[str, Any]:
    with report_damage(path):
        record: dict[str, Any] = json.loads(text)
        if (version := record["format"]) > FORMAT_VERSION:
            reason = f"store format {version} is newer than format {FORMAT_VERSION}; upgrade siteatlas"
            raise SitemapError(Code.INVALID_INPUT, reason, str(path))
    return record


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Convert an error in reading or decoding `path` to a `SitemapError` of `DAMAGED_KIND`."""
    try:
        yield
    except (
        *(FileNotFoundError, ValueError, KeyError, TypeError),
        *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    ):
        reason = "this file of the store is missing or damaged; restore it from a backup, or start a new store"
        raise SitemapError(Code.INVALID_INPUT, reason, str(path), DAMAGED_KIND) from None


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(path) as file:
            file.write(data)
    except OSError as error:
        raise OSError(error.errno, f"cannot be written: {error.strerror or error}", str(path)) from None


def write_versioned_json(path: Path, **fields: Any) -> None:
    write_file(path, json.dumps({"format": FORMAT_VERSION, **fields}).encode() + b"\n")


class ContentAddressedStore:
    """A directory of immutable files. Each is named by the digest of its content, so none is stored twice."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get_path(self, digest: str) -> Path:
        return self.directory / f"{digest}.parquet"

    def add_file(self, data: bytes) -> str:
        digest = compute_digest(data)
        try:
            self.read_file(digest)
        except SitemapError:
            write_file(self.get_path(digest), data)
        return digest

    def read_file(self, digest: str) -> bytes:
        with report_damage(path := self.get_path(digest)):
            if not digest.isalnum():
                raise ValueError(digest)
            if compute_digest(data := path.read_bytes()) != digest:
                decode_metadata(data, path)  # A newer format may name its files differently.
                raise ValueError(digest)
        return data

    def list_digests(self) -> set[str]:
        return {path.stem for path in self.directory.glob("*.parquet")}

    def delete_unused(self, used_digests: set[str]) -> None:
        for digest in self.list_digests() - used_digests:
            with suppress(PermissionError):  # On Windows, a reader has it open. The next pruning deletes it.
                self.get_path(digest).unlink()
