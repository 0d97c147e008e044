"""A pool of worker processes, for Python code and parsers that hold the GIL."""

import asyncio
import faulthandler
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from siteatlas.core.subprocesses import read_messages, start_subprocess

_CALL_TIMEOUT = 120


class WorkerError(Exception):
    """A call raised an exception, or its process exited."""


class ProcessPool:
    """Each process starts when it is first needed. A call that kills its process fails alone."""

    def __init__(self, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, "siteatlas-process")
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: LifoQueue[subprocess.Popen[bytes] | None] = LifoQueue()
        for _ in range(size):
            self._idle.put(None)

    def start_processes(self, count: int, initializer: Callable[[], None]) -> None:
        """Start `count` processes now, and call `initializer` in each, so that their imports overlap other work."""
        for _ in range(count):
            self._executor.submit(self._call_process, initializer, ())

    async def call_function[*A, R](self, function: Callable[[*A], R], *arguments: *A) -> R:
        """`function` is a module-level function. Its arguments and its result are pickled."""
        loop = asyncio.get_running_loop()
        result: R = await loop.run_in_executor(self._executor, self._call_process, function, arguments)
        return result

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.kill()
        self._executor.shutdown()
        for process in self._processes:
            with suppress(OSError), process:  # Closes the pipes and waits.
                process.kill()

    def _call_process(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        process = self._idle.get()
        try:
            if process is None:
                self._processes.append(process := start_subprocess(serve_calls))
            assert process.stdin and process.stdout
            process.stdin.write(pickle.dumps((function, arguments)))
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            process, result = None, WorkerError(f"its worker process ran out of memory, or of its {_CALL_TIMEOUT} s")
        finally:
            self._idle.put(process)
        if isinstance(result, WorkerError):
            raise result
        return result


def serve_calls() -> None:
    """The main function of a worker process."""
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    null_device = os.open(os.devnull, os.O_WRONLY)
    for function, arguments in read_messages():
        faulthandler.dump_traceback_later(_CALL_TIMEOUT, file=null_device, exit=True)  # It also interrupts C code.
        try:
            result = function(*arguments)
        except Exception as error:
            result = WorkerError(f"unexpected {type(error).__name__}")
        faulthandler.cancel_dump_traceback_later()
        output.write(pickle.dumps(result))
        output.flush()
