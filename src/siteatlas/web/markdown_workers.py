"""Convert pages to Markdown in worker processes, because a site can make one conversion take minutes."""

import asyncio

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.process_pool import ProcessPool, WorkerError
from siteatlas.core.subprocesses import CORE_COUNT
from siteatlas.crawling.responses import PageResponse
from siteatlas.mirroring.extraction import extract_page
from siteatlas.urls.parse import redact_url

_WORKER_COUNT = max(4, min(8, CORE_COUNT))
"""More than the cores of a small machine, so that slow pages leave a worker for other clients."""


class MarkdownWorkers:
    """Each worker is a pool of one process, which is killed if its call times out or is cancelled."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._slots = asyncio.Semaphore(_WORKER_COUNT)
        self._idle_workers: list[ProcessPool] = []

    async def convert_page(self, page: PageResponse) -> str:
        async with self._slots:
            worker = self._idle_workers.pop() if self._idle_workers else ProcessPool(1)
            try:
                async with asyncio.timeout(self.timeout):
                    url = page.document_url or page.url
                    markdown = (await worker.call_function(extract_page, page.body, url, page.charset)).markdown
            except BaseException as error:
                await asyncio.to_thread(worker.close)
                if not isinstance(error, TimeoutError | WorkerError):
                    raise
                cause = error if isinstance(error, WorkerError) else f"it took more than {self.timeout:g} s"
                reason = f"it could not be converted to Markdown: {cause}"
                raise SitemapError(Code.LIMIT_EXCEEDED, reason, redact_url(page.url)) from None
            self._idle_workers.append(worker)
            return markdown

    def close(self) -> None:
        while self._idle_workers:
            self._idle_workers.pop().close()
