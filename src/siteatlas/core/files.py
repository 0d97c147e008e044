"""Safe output files: atomic, synced to disk, and never written over an input."""

import io
import os
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import IO, Any, cast

lazy import polars as pl

from siteatlas.core.errors import Code, SitemapError

if sys.platform != "win32":
    import fcntl

_input_files: ContextVar[set[tuple[int, int]]] = ContextVar("input_files")
_MIN_WRITE_BACK_BYTES = 1 << 20


class _WriteBackFile(io.BufferedWriter):
    """Starts writing each large block to disk without waiting, so that the final sync has little left to do."""

    def write(self, data: Buffer, /) -> int:
        size = super().write(data)
        if sys.platform == "linux" and size >= _MIN_WRITE_BACK_BYTES:
            os.posix_fadvise(self.fileno(), self.tell() - size, size, os.POSIX_FADV_DONTNEED)
        return size


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once the block has succeeded and the data is on disk."""
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced by a rename.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    temporary_path, file = _create_temporary_file(path)
    try:
        with suppress(FileNotFoundError):
            temporary_path.chmod(path.stat().st_mode & 0o7777)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # It cannot rename an open file.
            file.close()
        temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            file.close()
        _remove_if_abandoned(temporary_path)
        raise
    file.close()
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Write the renames in `directory` to disk, where the file system supports that."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create_temporary_file(path: Path) -> tuple[Path, IO[bytes]]:
    """The name is deterministic, so the next writer finds the file of a killed one without listing the directory."""
    for index in count():
        temporary_path = path.with_name(f".{path.name[:50]}.siteatlas-{index}.tmp")
        _remove_if_abandoned(temporary_path)
        with suppress(FileExistsError):
            file = _WriteBackFile(io.FileIO(temporary_path, "x"))
            if _acquire_lock(file.fileno(), temporary_path):
                return temporary_path, file
            file.close()
    raise AssertionError("unreachable")


def _remove_if_abandoned(temporary_path: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32":  # It refuses to delete a file that is open.
            temporary_path.unlink()
        elif temporary_path.is_file():
            with temporary_path.open("rb") as file:
                if _acquire_lock(file.fileno(), temporary_path):
                    temporary_path.unlink()


def _acquire_lock(descriptor: int, path: Path) -> bool:
    """Return False if another writer holds the file, or has removed it from `path`."""
    try:
        if sys.platform != "win32":
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError as error:  # Any other error means that the file system has no locks.
        return not isinstance(error, BlockingIOError | FileNotFoundError)


@contextmanager
def track_inputs() -> Iterator[None]:
    """Enable `record_input` and `reject_input_overwrite` for one job."""
    with _input_files.set(set()):
        yield


def record_input(file: str | os.PathLike[str] | int) -> None:
    """Record that the current job reads `file`, a path or a descriptor."""
    if (inputs := _input_files.get(None)) is not None and (file_id := _get_file_id(file)):
        inputs.add(file_id)


def reject_input_overwrite(output: str | os.PathLike[str]) -> None:
    """Raise if `output` is a recorded input, under any name or link."""
    if _get_file_id(output) in _input_files.get(()):
        raise SitemapError(Code.INVALID_INPUT, "the output file is also an input; choose another path", str(output))


def _get_file_id(file: str | os.PathLike[str] | int) -> tuple[int, int] | None:
    """Return the device and inode of a regular file."""
    if not os.path.isfile(file):  # noqa: PTH113 - Path does not take a descriptor.
        return None
    status = os.stat(file)  # noqa: PTH116
    return status.st_dev, status.st_ino


def write_parquet(rows: pl.LazyFrame, file: IO[bytes], **settings: Any) -> None:
    """Write `rows` to `file`. Polars reports an OSError as a malformed file, so the original error is kept."""
    errors: list[OSError] = []

    class ErrorRecordingSink(io.RawIOBase):
        def write(self, data: Any) -> int:
            try:
                return file.write(data)
            except OSError as error:
                errors.append(error)
                raise

    try:
        rows.sink_parquet(cast("IO[bytes]", ErrorRecordingSink()), **settings)
    finally:
        if errors:
            raise errors[0]
