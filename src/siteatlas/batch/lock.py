"""Allow one run at a time on a dataset."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from siteatlas.batch.filesystems import LocalStorage, Storage, StorageError

RENEWAL_INTERVAL = 2.0
LEASE_TIMEOUT = 12.0
"""Seconds without a renewal after which the holder of a lease is assumed to have exited."""
_LEASES = ".leases"
type LockCheck = Callable[[], None]


def lock_dataset(storage: Storage) -> AbstractContextManager[LockCheck]:
    """The context yields a function to call before each change. It raises if another run has taken over."""
    return _hold_file_lock(storage) if isinstance(storage, LocalStorage) else _hold_lease(storage)


@contextmanager
def _hold_file_lock(storage: LocalStorage) -> Iterator[LockCheck]:
    storage.make_directory("")
    try:
        lock = FileLock(storage.path / ".lock").acquire(timeout=0)
    except Timeout:
        raise _build_busy_error(storage) from None
    except OSError as error:
        raise storage.build_error(f"cannot be locked: {error.strerror}") from None
    with lock:
        yield lambda: None


@contextmanager
def _hold_lease(storage: Storage) -> Iterator[LockCheck]:
    """Object stores have no locks. Each run keeps rewriting its own file, and yields to any other run that does."""
    holder, released = os.urandom(8).hex(), threading.Event()

    def check_lease() -> None:
        if storage.read_file(f"{_LEASES}/{holder}.held") is None:
            raise _build_busy_error(storage)

    def renew_lease() -> None:
        while not released.wait(RENEWAL_INTERVAL):
            with suppress(StorageError):
                storage.write_file(f"{_LEASES}/{holder}.pulse", os.urandom(8))

    storage.make_directory(_LEASES)
    storage.write_file(f"{_LEASES}/{holder}.held", b"held")
    renewer = threading.Thread(target=renew_lease, daemon=True)
    renewer.start()
    try:
        _wait_for_lease_expiry(storage, {name.partition(".")[0] for name in storage.list_directory(_LEASES)} - {holder})
        yield check_lease
    finally:
        released.set()
        renewer.join()
        with suppress(StorageError):
            _revoke_leases(storage, {holder})


def _wait_for_lease_expiry(storage: Storage, holders: set[str]) -> None:
    heartbeats = {name: storage.read_file(name) for name in (f"{_LEASES}/{holder}.pulse" for holder in holders)}
    deadline = time.monotonic() + LEASE_TIMEOUT
    while holders and time.monotonic() < deadline:
        time.sleep(RENEWAL_INTERVAL / 4)
        if any(storage.read_file(name) not in (None, first) for name, first in heartbeats.items()):
            raise _build_busy_error(storage)
    _revoke_leases(storage, holders)


def _revoke_leases(storage: Storage, holders: set[str]) -> None:
    for name in storage.list_directory(_LEASES) if holders else ():
        if name.partition(".")[0] in holders:
            storage.remove_path(f"{_LEASES}/{name}")


def _build_busy_error(storage: Storage) -> StorageError:
    return storage.build_error("another batch is writing to this directory; wait for it, or choose another", "busy")
