"""Worker processes that receive pickled messages on standard input, and exit when their parent does.

`multiprocessing` would import the caller's script again, and is not available in daemonic processes such as Dask's
workers. A plain subprocess has neither restriction.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue
from typing import Any

from siteatlas.core.process import tune_process

CORE_COUNT = os.process_cpu_count() or 1


def start_subprocess(main: Callable[[], None], default_environment: Mapping[str, str] = {}) -> subprocess.Popen[bytes]:
    """Call the module-level function `main` in a new interpreter, with pipes for standard input and output."""
    code = f"import signal; signal.signal({signal.SIGINT}, signal.SIG_IGN); import {main.__module__} as module"
    path = os.pathsep.join(filter(None, map(str, sys.path)))
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"{code}; module.{main.__name__}()"],  # Ctrl-C is left to the parent.
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**default_environment, **os.environ, "PYTHONPATH": path},
    )


def read_messages() -> Iterator[Any]:
    """In a subprocess, yield the parent's messages. When the pipe closes, exit immediately, even during other work."""
    messages: SimpleQueue[Any] = SimpleQueue()

    def receive_messages() -> None:
        try:
            while True:
                messages.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    tune_process()
    threading.Thread(target=receive_messages, daemon=True).start()
    while True:
        yield messages.get()
