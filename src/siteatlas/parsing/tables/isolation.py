"""Run a native decoder in a child process with a memory limit.

A few bytes of a binary table can describe gigabytes of cells, and Rust aborts the process if an allocation fails.
"""

import os
import pickle
import sys
from collections.abc import Callable
lazy import resource

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import MIB
from siteatlas.core.subprocesses import start_subprocess

_BASE_MEMORY_BYTES = 1024 * MIB
_MEMORY_PER_INPUT_BYTE = 50


def decode_in_subprocess[T](decode: Callable[[bytes], T], data: bytes) -> T:
    """Return `decode(data)`. `decode` must be a module-level function."""
    with start_subprocess(_run_decoder) as process:
        output, _ = process.communicate(pickle.dumps((decode, data)))
    if process.returncode:
        reason = "the table is damaged, or needs too much memory for its file size; save it as CSV"
        raise SitemapError(Code.LIMIT_EXCEEDED, reason)
    result: T | SitemapError = pickle.loads(output)
    if isinstance(result, SitemapError):
        raise result
    return result


def _run_decoder() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Rust prints a message when it aborts.
    os.environ["POLARS_MAX_THREADS"] = "1"  # Thread stacks count against the limit. Unpickling imports Polars.
    decode, data = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        limit = _BASE_MEMORY_BYTES + _MEMORY_PER_INPUT_BYTE * len(data)
        if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] < limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        result = decode(data)
    except SitemapError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
