"""The public iterator over the batches of a scan."""

import warnings
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing

lazy import polars as pl

from siteatlas.core.errors import Problem
from siteatlas.core.sync_bridge import iterate_sync
from siteatlas.model.scan import DocumentInfo
lazy from siteatlas.scanning.scanner import Scanner


class IncompleteWarning(UserWarning):
    """A stream ended without having read everything."""


class Stream:
    """Batches of the entry table, for one `for` or `async for` loop. The properties are final after the last batch."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner

    async def __aiter__(self) -> AsyncGenerator[pl.DataFrame]:
        async with self.scanner.loader, aclosing(self.scanner.iter_batches()) as batches:
            async for batch in batches:
                try:
                    yield batch
                except GeneratorExit:  # The caller left the loop, so there may be more entries.
                    self.scanner.truncated = True
                    raise
        # A plain loop over the batches never reads `complete`.
        if cause := next((problem for problem in self.problems if problem.lost), None):
            warnings.warn(f"the stream is incomplete: {cause}", IncompleteWarning, stacklevel=2)

    def __iter__(self) -> Generator[pl.DataFrame]:
        return iterate_sync(self.__aiter__())

    @property
    def complete(self) -> bool:
        return self.scanner.complete

    @property
    def truncated(self) -> bool:
        return self.scanner.truncated

    @property
    def count(self) -> int:
        return self.scanner.count

    @property
    def documents(self) -> list[DocumentInfo]:
        return self.scanner.documents

    @property
    def problems(self) -> list[Problem]:
        return self.scanner.problems

    @property
    def notes(self) -> list[str]:
        return self.scanner.notes
