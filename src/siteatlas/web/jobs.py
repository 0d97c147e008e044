"""A scan, diff or check that runs in the background and can be inspected meanwhile."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any, ClassVar, override

import polars as pl

from siteatlas import aio
from siteatlas.core.concurrency import use_private_workers
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import COLUMNS, Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressEvent, Stage
from siteatlas.core.stop_signal import StopSignal, use_stop_signal
from siteatlas.model.scan import DocumentInfo, DocumentStatus, Scan
from siteatlas.model.schema import create_empty_table
from siteatlas.model.sources import Target, Upload, resolve_source
from siteatlas.reports.audit_view import AuditView
from siteatlas.reports.diff_view import DiffView
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import Loader, LoadResult
from siteatlas.scanning.scanner import Scanner
from siteatlas.trees.viewer.view import JsonObject, ScanView, count_documents
from siteatlas.web.errors import ApiError
from siteatlas.web.store import ItemStore, StoredItem

_logger = logging.getLogger("uvicorn.error")
_WORKING_BYTES_PER_ENTRY = 200
_MAX_PENDING_DOCUMENTS = 100_000
_FILTER_OPTIONS = ("include", "exclude", "sitemaps", "since", "until", "limit", "max_link_depth")


class BackgroundJob(StoredItem):
    view_type: ClassVar[type[ScanView]] = ScanView
    cancelled_reason: ClassVar[str] = "the scan was cancelled"

    def __init__(self, store: ItemStore, sources: Sequence[str | Upload], options: dict[str, Any]) -> None:
        """`options` are the request's keywords, which are added to the operator's."""
        super().__init__()
        self.store, self.sources, self.options = store, sources, store.settings.read_options | options
        self.names = [target.name for source in sources if (target := resolve_source(source, Options()))]
        self.state, self.is_running, self.is_abandoned = "running", True, False
        self.error: ApiError | None = None
        self.result: ScanView | None = None
        self._placeholder = _build_empty_view(())
        self._progress = {Stage.SITEMAPS: ProgressEvent(Stage.SITEMAPS)}
        self._stop_signal = StopSignal()
        filters = {name: options[name] for name in _FILTER_OPTIONS if name in options}
        self._request_status = {
            "readAt": self._placeholder.status["readAt"],
            "filters": [
                str(Option(name, ", ".join(value) if isinstance(value, list) else value))
                for name, value in filters.items()
            ],
            "crawled": self.view_type is ScanView and "follow_links" in options,
        }
        self._listener_count, self._disconnect_time = 0, 0.0

    def start_task(self) -> None:
        with self.store.scans.hold_slot():  # A job that is over the concurrency limit must not evict other items.
            self.store.add_item(self)
        self.store.scans.acquire_slot()
        self.task = asyncio.create_task(self._run_job())
        self.task.add_done_callback(self._record_outcome)

    def stop_reading(self) -> None:
        """Stop the job at its user's request. Its result has what was downloaded."""
        if self.is_running:
            self._stop_signal.request_stop(self.cancelled_reason)

    @property
    def _is_stopping(self) -> bool:
        return self._stop_signal.reason is not None

    @override
    def cancel_work(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()

    @override
    def cancel_if_abandoned(self) -> None:
        settings = self.store.settings
        timeout = settings.reconnect_timeout if self.last_used == self._disconnect_time else settings.idle_timeout
        if self.is_running and not self._listener_count and time.monotonic() - self.last_used > timeout:
            self.is_abandoned = True
            self.cancel_work()

    @contextmanager
    def add_listener(self) -> Iterator[None]:
        """A job that has a listener is never abandoned."""
        self._listener_count += 1
        try:
            yield
        finally:
            self._listener_count -= 1
            self.last_used = self._disconnect_time = time.monotonic()

    def get_view(self) -> ScanView:
        """Return the result or, before there is one, what has been read."""
        return self.result or self._placeholder

    def get_status(self) -> JsonObject:
        status = self.result.status if self.result else {**self._placeholder.status, **self._get_progress()}
        error = self.error and self.error.to_dict()
        return {
            **self._request_status,
            **status,
            "id": self.id,
            "state": self.state,
            "sources": self.names,
            "abandoned": self.is_abandoned,
            "error": error,
        }

    def _get_progress(self) -> JsonObject:
        event, view_type = self._progress[Stage.SITEMAPS], self.view_type
        documents = {"read": event.completed, "failed": 0, "expected": event.total or event.completed}
        counts = {"count": event.url_count or 0, "documents": documents, "readAt": self._request_status["readAt"]}
        if pages := self._progress.get(Stage.PAGES):
            counts["pages"] = {"checked": pages.completed, "expected": pages.total or 0}
        return {"kind": view_type.kind, "layouts": list(view_type.layouts), "complete": False, **counts}

    def _record_progress(self, event: ProgressEvent) -> None:
        self._progress[event.stage] = event
        if event.stage is Stage.SITEMAPS and self.view_type is not ScanView:  # Its entries cannot be measured yet.
            self.store.resize_item(self, _WORKING_BYTES_PER_ENTRY * (event.url_count or 0))

    async def _build_result(self) -> ScanView:
        raise NotImplementedError

    async def _run_job(self) -> None:
        with use_private_workers(), use_stop_signal(self._stop_signal):
            view = await self._build_result()
        view.status_details = self._request_status | view.status_details
        await asyncio.to_thread(lambda: view.status)
        if self.view_type is not ScanView:  # A scan's size is accounted batch by batch.
            self.store.resize_item(self, await asyncio.to_thread(view.estimate_size))
        self.result = view

    def _record_outcome(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if self._is_stopping and isinstance(error, SitemapError):  # Nothing had been read yet.
            error = None
        if not self.result:
            self.size = 0
        # A request to stop has no effect once everything has been read.
        is_stopped = self._is_stopping and not (self.result and self.result.status["complete"])
        self.state = "cancelled" if task.cancelled() or is_stopped else "failed" if error else "done"
        if error:
            self.error = ApiError.from_exception(error)
            self._placeholder = _build_empty_view(error.problems if isinstance(error, SitemapError) else ())
            if self.error.status == 500:
                _logger.error("a %s failed", self.view_type.kind, exc_info=error)
            error.__traceback__ = None  # Its frames reference the entries.
        self.sources, self.options, self.is_running = (), {}, False
        self.store.scans.release_slot()


class ScanJob(BackgroundJob, ScanObserver):
    """Its view grows while it runs. Sitemaps that are listed but not yet read have the status `pending`."""

    def __init__(self, store: ItemStore, sources: Sequence[str | Upload], options: dict[str, Any]) -> None:
        super().__init__(store, sources, options)
        self._loaded_documents: set[str] = set()
        self._scanner: Scanner | None = None
        self._parent_by_document: dict[str, str | None] = {}
        self._batches: list[pl.DataFrame] = []
        self._partial_view: tuple[object, ScanView] | None = None

    @override
    def on_documents_listed(self, parent: str | None, children: Sequence[Target]) -> None:
        if parent:
            self._parent_by_document.setdefault(parent, None)
            self._loaded_documents.add(parent)
        for child in children[: max(0, _MAX_PENDING_DOCUMENTS - len(self._parent_by_document))]:
            self._parent_by_document.setdefault(child.name, parent)

    @override
    def on_loaded(self, result: LoadResult) -> None:
        if not result.error and result.target.name in self._parent_by_document:
            self._loaded_documents.add(result.target.name)

    @override
    def get_view(self) -> ScanView:
        if self.result or not self._scanner:
            return super().get_view()
        version = (len(self._batches), len(self._scanner.documents), len(self._parent_by_document))
        if not self._partial_view or self._partial_view[0] != version:
            self._partial_view = version, self._build_view(self._scanner, DocumentStatus.PENDING)
        return self._partial_view[1]

    @override
    def _get_progress(self) -> JsonObject:
        progress = super()._get_progress()
        if scanner := self._scanner:
            expected = max(scanner.expected_documents, len(self._parent_by_document))
            documents = count_documents(scanner.documents)
            # The scanner reports documents in index order, so a stalled one would hide the progress of later ones.
            documents |= {"read": max(documents["read"], len(self._loaded_documents)), "expected": expected}
            progress |= {"count": scanner.count, "documents": documents}
        return progress

    def _build_view(self, scanner: Scanner, unread_status: DocumentStatus | None, *problems: Problem) -> ScanView:
        """Sitemaps that are listed but not read get `unread_status`. If it is None, they are omitted."""
        scan = scanner.to_scan(pl.concat(self._batches) if self._batches else None)
        read_urls = {document.url for document in scan.documents}
        listed = self._parent_by_document.items()
        unread = [
            DocumentInfo(url, parent, status=unread_status)
            for url, parent in listed
            if unread_status and url not in read_urls
        ]
        # A request that was aborted by cancelling is not a failure of its sitemap.
        stop_problems = scan.problems if self._is_stopping else ()
        aborted_urls = {problem.document for problem in stop_problems if problem.kind == ProblemKind.SCAN_STOPPED}
        documents = [
            replace(info, status=DocumentStatus.SKIPPED)
            if info.status == "failed" and info.url in aborted_urls
            else info
            for info in scan.documents
        ]
        return ScanView(replace(scan, documents=(*documents, *unread), problems=(*scan.problems, *problems)))

    def _build_stopped_view(self, scanner: Scanner, code: Code, reason: str) -> ScanView:
        problem = Problem(code, reason, self.names[0], lost=True, kind=ProblemKind.SCAN_STOPPED)
        return self._build_view(scanner, DocumentStatus.SKIPPED, problem)

    @override
    async def _build_result(self) -> ScanView:
        async with Loader(
            Options.from_keywords(**self.options), observer=self, on_progress=self._record_progress
        ) as loader:
            scanner = self._scanner = Scanner(self.sources, loader)
            async with aclosing(scanner.iter_batches()) as batches:
                async for batch in batches:
                    try:
                        self.store.resize_item(self, self.size + ScanView(Scan(batch)).estimate_size())
                    except ApiError as error:
                        if not self._batches:
                            raise
                        return self._build_stopped_view(
                            scanner, Code.LIMIT_EXCEEDED, f"the scan stopped early: {error}"
                        )
                    self._batches.append(batch)
        return await asyncio.to_thread(self._build_view, scanner, None)

    @override
    def _record_outcome(self, task: asyncio.Task[None]) -> None:
        if self._scanner and not self.result and (task.cancelled() or self._is_stopping):
            self.result = self._build_stopped_view(self._scanner, Code.FETCH_FAILED, self.cancelled_reason)
        self._scanner, self._partial_view, self._batches = None, None, []
        super()._record_outcome(task)


class CheckJob(BackgroundJob):
    view_type = AuditView
    cancelled_reason = "the audit was cancelled"

    @override
    def stop_reading(self) -> None:
        """Before pages are fetched there is no result, because an aborted download would become a finding."""
        if Stage.PAGES in self._progress:
            super().stop_reading()
        else:
            self.cancel_work()

    @override
    async def _build_result(self) -> ScanView:
        audit = await aio.check(self.sources[0], on_progress=self._record_progress, **self.options)
        cause = next((problem for problem in audit.problems if problem.lost), None)
        # A missing or broken sitemap is a finding about the site. An address that the server refuses is not.
        if cause and audit.nothing_read and (cause.code == Code.UNSAFE_ADDRESS or not audit.findings):
            raise SitemapError.from_problems(cause, list(audit.problems))
        return await asyncio.to_thread(AuditView, audit)


class DiffJob(BackgroundJob):
    view_type = DiffView
    cancelled_reason = "the comparison was cancelled"

    @override
    async def _build_result(self) -> ScanView:
        before, after = self.sources
        diff = await aio.diff(before, after, on_progress=self._record_progress, **self.options)
        return await asyncio.to_thread(DiffView, diff)


def _build_empty_view(problems: tuple[Problem, ...]) -> ScanView:
    return ScanView(Scan(create_empty_table(COLUMNS), problems=problems))
