"""The collaborators that a job passes to a `Loader`, besides its `Transport`."""

from collections.abc import Sequence
from typing import Protocol

lazy from siteatlas.model.scan import DocumentInfo
lazy from siteatlas.model.sources import Target
lazy from siteatlas.net.client import HttpResponse
lazy from siteatlas.scanning.loader import LoadResult


class DocumentCache(Protocol):
    async def find_result(self, target: Target, response: HttpResponse | None) -> LoadResult | None:
        """Return a result to skip the parse. Called after the download or, with no `response`, before a local read."""

    async def store_result(self, result: LoadResult) -> LoadResult:
        """Return `result` or its replacement. Called after a successful parse."""


class ScanObserver:
    """Receives the events of a scan, on the event loop's thread. Each method does nothing unless it is overridden."""

    def on_loaded(self, result: LoadResult) -> None:
        """Called after each load, in any order, including failures and the probes of discovery."""

    def on_documents_listed(self, parent: str | None, children: Sequence[Target]) -> None:
        """Called as soon as an index is parsed. For the root documents, `parent` is None."""

    def on_document(self, info: DocumentInfo, result: LoadResult) -> None:
        """Called in index order for each document that the scan uses."""
