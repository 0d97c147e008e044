"""Process-wide state: allocator and interpreter settings, and the check for use after a fork."""

import gc
import os
import sys
from functools import cache
lazy import ctypes

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.lazy_libraries import defer_library_imports

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def tune_process() -> None:
    """Apply settings that suit parsing. Only our own processes call this: a library must not impose them."""
    defer_library_imports()
    gc.set_threshold(50_000)  # Imports allocate many objects and no garbage.
    sys.setswitchinterval(0.0005)  # Parser threads need the GIL briefly but often.
    # By default glibc returns each document's memory to the system, and the next document faults it in again.
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 64 << 20)
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 32 << 20)
    _call_glibc("mallopt", _M_MXFAST, 0)
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000")  # The same for Polars, which reads it on import.


def release_memory() -> None:
    """Return freed memory to the system. This changes no setting, so the library may call it."""
    _call_glibc("malloc_trim", 0)


def reject_forked_process() -> None:
    """Raise if this process was forked from one that had run a job: the thread pools of Polars would deadlock."""
    if _get_first_job_pid() != os.getpid():
        raise SitemapError(
            Code.INVALID_INPUT,
            "this process was forked after its parent used siteatlas, and thread pools do not survive a fork; "
            'use the multiprocessing start method "spawn" or "forkserver"',
        )


@cache
def _get_first_job_pid() -> int:
    return os.getpid()


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
