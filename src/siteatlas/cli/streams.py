"""Standard streams that keep the exit status true: a closed pipe is ignored, and a failed write raises."""

import io
import os
import sys
from collections.abc import Buffer
from contextlib import suppress


class _OutputStream(io.BufferedWriter):
    """Discards all output after one of `ignored_errors`, so that the command still runs to its own exit status."""

    def __init__(self, descriptor: int, ignored_errors: type[OSError]) -> None:
        super().__init__(io.FileIO(descriptor, "w", closefd=False))
        self._ignored_errors = ignored_errors

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except self._ignored_errors:
            _redirect_to_null_device(self.fileno(), os.O_WRONLY)
            return super().write(data)

    def flush(self) -> None:
        try:
            super().flush()
        except self._ignored_errors:
            _redirect_to_null_device(self.fileno(), os.O_WRONLY)


def open_standard_streams() -> None:
    """Replace the standard streams with UTF-8 ones. They are always buffered, since a raw write can be short."""
    # A closed descriptor must not be reused by a file. The opposite access mode makes input and output fail.
    for descriptor, flags in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            _redirect_to_null_device(descriptor, flags)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)), "utf-8")
    sys.stdout = _wrap_stream(_OutputStream(1, BrokenPipeError))
    sys.stderr = _wrap_stream(_OutputStream(2, OSError))


def flush_standard_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _wrap_stream(stream: _OutputStream) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, "utf-8", "backslashreplace", line_buffering=True)


def _redirect_to_null_device(descriptor: int, flags: int) -> None:
    if (null_device := os.open(os.devnull, flags)) != descriptor:
        os.dup2(null_device, descriptor)
        os.close(null_device)
