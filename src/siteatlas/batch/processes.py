"""Run jobs in local processes."""

import json
import os
import pickle
import threading
from contextlib import suppress

from siteatlas.batch.job import WorkerJob, WorkerLostError
from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.subprocesses import CORE_COUNT, read_messages, start_subprocess
lazy from siteatlas.batch.worker import run_job

_ERROR_STATUS = 2


class LocalWorkerPool:
    def __init__(self, process_count: int) -> None:
        self._process_count = process_count

    def choose_shard_count(self, host_count: int) -> int:
        self._process_count = min(self._process_count, host_count)
        return self._process_count

    def start_job(self, job: WorkerJob) -> _ProcessTask:
        return _ProcessTask(job, thread_count=max(1, CORE_COUNT // self._process_count))


class _ProcessTask:
    def __init__(self, job: WorkerJob, thread_count: int) -> None:
        self._process = start_subprocess(serve_job, {"POLARS_MAX_THREADS": str(thread_count)})
        # A thread sends the job, so that the next process can start before this one reads.
        self._sender = threading.Thread(target=self._send_job, args=(pickle.dumps(job),), daemon=True)
        self._sender.start()

    def is_done(self) -> bool:
        return self._process.poll() is not None

    def raise_for_status(self) -> None:
        assert self._process.stdout
        status, lines = self._process.wait(), self._process.stdout.read().splitlines()
        self.cancel_task()
        if status == _ERROR_STATUS and lines:
            code, *details = json.loads(lines[-1])
            raise SitemapError(Code(code), *details)
        if status:
            raise WorkerLostError

    def cancel_task(self) -> None:
        self._process.kill()
        self._sender.join()
        with suppress(OSError), self._process:  # Closes the pipes and waits.
            pass

    def _send_job(self, data: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(data)
            self._process.stdin.flush()


def serve_job() -> None:
    """The main function of a worker process. It skips the interpreter's shutdown, which waits for DNS lookups."""
    try:
        run_job(next(read_messages()))
    except MemoryError:
        os._exit(1)
    except Exception as error:  # Another worker would fail in the same way, so the run must end.
        cause = (
            error if isinstance(error, SitemapError) else SitemapError(Code.FETCH_FAILED, f"a worker failed: {error!r}")
        )
        print(f"\n{json.dumps([cause.code, cause.reason[:1000], cause.document])}", flush=True)
        os._exit(_ERROR_STATUS)
    os._exit(0)
