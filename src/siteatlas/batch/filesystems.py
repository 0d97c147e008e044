"""The output location: a local directory, which needs no further package, or any fsspec URL."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

lazy import fsspec
lazy import polars as pl
lazy from polars.io.plugins import register_io_source

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.files import open_atomic
from siteatlas.urls.parse import redact_url

_URL = re.compile(r"[A-Za-z][\w+.-]+(?:://|::)")
_FILE_URL = re.compile(r"^(?:file|local)://(?:localhost(?=/))?(?:/(?=[A-Za-z]:))?")


class StorageError(SitemapError):
    """The output cannot be used. This affects every site, so it ends the run."""


class Storage(ABC):
    """Names are relative, with forward slashes. Files are written atomically."""

    label: str

    @abstractmethod
    def make_directory(self, name: str) -> None: ...

    @abstractmethod
    def list_directory(self, name: str) -> list[str]:
        """Return an empty list if it does not exist."""

    @abstractmethod
    def read_file(self, name: str) -> bytes | None:
        """Return None if it does not exist."""

    @abstractmethod
    def write_file(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def move_file(self, source: str, target: str) -> None:
        """Do nothing if `source` does not exist, so that a move can be repeated."""

    @abstractmethod
    def remove_path(self, name: str) -> None:
        """Remove a file or a whole directory, if it exists."""

    @abstractmethod
    def scan_parquet(self, names: list[str]) -> pl.LazyFrame: ...

    def build_error(self, reason: str, kind: str = "") -> StorageError:
        return StorageError(Code.INVALID_INPUT, reason, self.label, kind)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each storage library has its own exception types.
            cause = _redact_credentials(getattr(error, "strerror", None) or str(error)) or type(error).__name__
            raise self.build_error(f"cannot be used as the output directory: {cause}") from None


class LocalStorage(Storage):
    def __init__(self, path: Path) -> None:
        self.label, self.path = str(path), path.expanduser().absolute()

    def make_directory(self, name: str) -> None:
        with self._convert_errors():
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def list_directory(self, name: str) -> list[str]:
        with self._convert_errors(), suppress(FileNotFoundError):
            return sorted(path.name for path in (self.path / name).iterdir())
        return []

    def read_file(self, name: str) -> bytes | None:
        with self._convert_errors(), suppress(FileNotFoundError):
            return (self.path / name).read_bytes()
        return None

    def write_file(self, name: str, data: bytes) -> None:
        with self._convert_errors(), open_atomic(self.path / name) as file:
            file.write(data)

    def move_file(self, source: str, target: str) -> None:
        with self._convert_errors():
            if (self.path / source).exists():
                (self.path / source).replace(self.path / target)

    def remove_path(self, name: str) -> None:
        with self._convert_errors():
            if (self.path / name).is_dir():
                shutil.rmtree(self.path / name, ignore_errors=True)  # A worker may be writing its last file there.
            else:
                (self.path / name).unlink(missing_ok=True)

    def scan_parquet(self, names: list[str]) -> pl.LazyFrame:
        return pl.scan_parquet([self.path / name for name in names], glob=False)


class RemoteStorage(Storage):
    """Uses the single-file methods of fsspec, because `mv`, `copy` and `rm` expand `*` and `[` in a path."""

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self.label = _redact_credentials(url)
        try:
            open_url = fsspec.url_to_fs
        except ImportError:
            raise self.build_error(
                "an output URL needs fsspec, and the package for that storage, such as s3fs"
            ) from None
        with self._convert_errors():
            self._filesystem, root = open_url(url, **storage_options)
        # The path of an object store starts with its bucket, and that of a file system with a slash.
        self._root, self._is_object_store = root.rstrip("/"), not root.startswith("/")

    def make_directory(self, name: str) -> None:
        if not self._is_object_store:  # It has no directories, and `makedirs` would create a mistyped bucket.
            with self._convert_errors():
                self._filesystem.makedirs(self._resolve_path(name), exist_ok=True)

    def list_directory(self, name: str) -> list[str]:
        with self._convert_errors(), suppress(FileNotFoundError):
            path = self._resolve_path(name)
            entries = (entry.rstrip("/") for entry in self._filesystem.ls(path, detail=False))
            return sorted(entry.rpartition("/")[2] for entry in entries if entry != path)
        return []

    def read_file(self, name: str) -> bytes | None:
        with self._convert_errors(), suppress(FileNotFoundError):
            path = self._resolve_path(name)
            if self._is_object_store or self._filesystem.exists(path):  # FTP has another error for a missing file.
                return bytes(self._filesystem.cat_file(path))
        return None

    def write_file(self, name: str, data: bytes) -> None:
        """An object becomes visible only when it is complete, but a file on FTP does not."""
        temporary_name = name if self._is_object_store else f"{name}.{os.urandom(4).hex()}.tmp"
        with self._convert_errors():
            self._filesystem.pipe_file(self._resolve_path(temporary_name), data)
        if temporary_name != name:
            self.move_file(temporary_name, name)

    def move_file(self, source: str, target: str) -> None:
        with self._convert_errors():
            source, target = self._resolve_path(source), self._resolve_path(target)
            if self._filesystem.exists(source):
                try:
                    self._filesystem.cp_file(source, target)
                except NotImplementedError:  # FTP and SFTP cannot copy, and their `mv` is a plain rename.
                    self._filesystem.mv(source, target)
                else:
                    self._filesystem.rm_file(source)

    def remove_path(self, name: str) -> None:
        with self._convert_errors(), suppress(FileNotFoundError):
            for path in self._filesystem.find(self._resolve_path(name)):
                with suppress(FileNotFoundError):
                    self._filesystem.rm_file(path)
            if not self._is_object_store:
                for path in sorted(self._filesystem.find(self._resolve_path(name), withdirs=True), reverse=True):
                    with suppress(Exception):  # A worker may be writing its last file there.
                        self._filesystem.rmdir(path)

    def scan_parquet(self, names: list[str]) -> pl.LazyFrame:
        """Download one file at a time. Polars reads file objects eagerly, and a URL without `storage_options`."""

        def open_file(name: str) -> pl.LazyFrame:
            if (data := self.read_file(name)) is None:
                raise self.build_error(f"{name} was removed while it was being read")
            return pl.scan_parquet(data)

        def iter_tables(
            columns: list[str] | None, predicate: pl.Expr | None, row_limit: int | None, _batch_size: int | None
        ) -> Iterator[pl.DataFrame]:
            for name in names:
                rows = open_file(name) if row_limit is None else open_file(name).head(row_limit)
                if row_limit is not None:
                    row_limit -= rows.select(pl.len()).collect().item()
                yield (rows if predicate is None else rows.filter(predicate)).select(columns or pl.all()).collect()
                if row_limit == 0:
                    return

        return register_io_source(iter_tables, schema=open_file(names[0]).collect_schema())

    def _resolve_path(self, name: str) -> str:
        self._filesystem.invalidate_cache()  # Other processes write here too.
        return f"{self._root}/{name}".rstrip("/")


def open_storage(location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Storage:
    if not isinstance(location, str):
        return LocalStorage(Path(location))
    if location in ("", "-"):
        raise SitemapError(Code.INVALID_INPUT, f"the output must be a directory or an fsspec URL, got {location!r}")
    if _FILE_URL.match(location):
        return LocalStorage(Path(unquote(_FILE_URL.sub("", location))))
    return RemoteStorage(location, storage_options or {}) if _URL.match(location) else LocalStorage(Path(location))


def _redact_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "REDACTED@", redact_url(text))
