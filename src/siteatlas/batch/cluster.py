"""Run jobs as tasks of Dask distributed."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy import distributed

from siteatlas.batch.job import WorkerJob, WorkerLostError
from siteatlas.batch.layout import MANIFEST
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.version import __version__
from siteatlas.urls.parse import redact_url
lazy from siteatlas.batch.worker import run_job

_HOSTS_PER_TASK = 2_000
_WORKER_JOIN_TIMEOUT = 60


@contextmanager
def connect_cluster(scheduler: Any, timeout: float) -> Iterator[DaskPool]:
    """`scheduler` is an address, or a `distributed.Client`, which is left open."""
    try:
        client_type: Any = distributed.Client
    except ImportError:
        reason = t"{Option('scheduler')} needs Dask: pip install 'siteatlas[dask]'"
        raise SitemapError(Code.INVALID_INPUT, reason) from None
    if isinstance(scheduler, client_type):
        yield DaskPool(scheduler)
        return
    try:
        client = client_type(scheduler, timeout=timeout, set_as_default=False)
    except OSError, ValueError, TypeError:
        advice = "start one with `dask scheduler`, and use the address that it prints"
        label = redact_url(str(scheduler))
        raise SitemapError(Code.FETCH_FAILED, f"no Dask scheduler answers there; {advice}", label) from None
    try:
        yield DaskPool(client)
    finally:
        logger = logging.getLogger("distributed.client")  # It logs a traceback if it is closed while reconnecting.
        was_disabled, logger.disabled = logger.disabled, True
        try:
            client.close()
        finally:
            logger.disabled = was_disabled


class DaskPool:
    def __init__(self, client: Any) -> None:
        self._client = client

    def choose_shard_count(self, host_count: int) -> int:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_JOIN_TIMEOUT)
        except TimeoutError:
            reason = f"no worker joined the Dask scheduler in {_WORKER_JOIN_TIMEOUT} s; start one with `dask worker`"
            raise SitemapError(Code.TIMEOUT, reason) from None
        return max(int(sum(self._client.nthreads().values())), -(-host_count // _HOSTS_PER_TASK))

    def start_job(self, job: WorkerJob) -> _DaskTask:
        key, version = f"siteatlas-{os.urandom(8).hex()}", __version__
        # Dask would search every field of a dataclass argument for futures, but only pickles a closure.
        return _DaskTask(self._client.submit(lambda: run_dask_task(job, key, version), key=key))


class _DaskTask:
    def __init__(self, future: Any) -> None:
        self._future = future

    def is_done(self) -> bool:
        return bool(self._future.done())

    def raise_for_status(self) -> None:
        try:
            self._future.result()
        except SitemapError, WorkerLostError:
            raise
        except distributed.KilledWorker:
            raise WorkerLostError from None
        except Exception as error:
            reason = (
                f"a Dask task failed ({type(error).__name__}); check that the scheduler is running, and that it and "
                f"every worker have siteatlas {__version__}, then rerun to resume"
            )
            raise SitemapError(Code.FETCH_FAILED, reason) from None
        finally:
            self._future.release()

    def cancel_task(self) -> None:
        with suppress(Exception):
            self._future.release()


def run_dask_task(job: WorkerJob, key: str, version: str) -> None:
    if version != __version__:
        raise SitemapError(Code.INVALID_INPUT, f"a Dask worker has siteatlas {__version__}; install {version} there")
    if job.storage.read_file(MANIFEST) is None:
        reason = "a Dask worker cannot see this directory; use a shared file system, or a URL such as s3://bucket/path"
        raise job.storage.build_error(reason)
    # Dask restarts the task of a dead worker, but only the coordinator knows which of its sites are still pending.
    if job.storage.read_file(start_marker := f"{job.staging_directory}/{key}") is not None:
        raise WorkerLostError
    job.storage.write_file(start_marker, b"started")
    worker, has_seceded = distributed.get_worker(), False

    def supervise_task(remaining_host_count: int) -> None:
        nonlocal has_seceded
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled":  # Dask cannot stop a running task, so it must stop itself.
            raise WorkerLostError
        if not has_seceded and remaining_host_count <= min(job.in_flight, len(job.hosts)) // 8:
            has_seceded = True
            # The last slow sites must not block the next task on this thread.
            distributed.secede()  # type: ignore[no-untyped-call]

    run_job(job, supervise_task, concurrent_job_count=worker.state.nthreads)
