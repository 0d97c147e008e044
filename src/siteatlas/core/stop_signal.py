"""Stop a job early so that it returns an incomplete result, which a cancelled task cannot do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type StopCallback = Callable[[str], None]


class StopSignal:
    """Not thread-safe: use it only on the job's event loop."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.callbacks: list[StopCallback] = []

    def request_stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        while self.callbacks:
            self.callbacks.pop()(self.reason)


_current_signal: ContextVar[StopSignal | None] = ContextVar("stop_signal", default=None)


@contextmanager
def use_stop_signal(signal: StopSignal) -> Iterator[None]:
    """Apply `signal` to the jobs that run in the current context."""
    try:
        with _current_signal.set(signal):
            yield
    finally:
        signal.callbacks.clear()  # They reference the job's data.


def add_stop_callback(callback: StopCallback) -> None:
    """Call `callback` with the reason when the current job must stop; immediately, if that was already requested."""
    if signal := _current_signal.get():
        signal.callbacks.append(callback)
        if signal.reason:
            signal.request_stop(signal.reason)
