"""A transport whose requests can all be aborted, without cancelling the tasks that made them."""

import asyncio

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.stop_signal import add_stop_callback
from siteatlas.net.client import HttpRequest, HttpResponse, Transport


class StoppableTransport:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._timeouts: set[asyncio.Timeout] = set()
        self.stop_reason: str | None = None
        add_stop_callback(self.stop_requests)

    def stop_requests(self, reason: str) -> None:
        """Fail the requests in progress, and all later ones."""
        if not self.stop_reason:
            self.stop_reason = reason
            for timeout in self._timeouts:
                timeout.reschedule(0)

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        if not self.stop_reason:
            self._timeouts.add(timeout := asyncio.timeout(None))
            try:
                async with timeout:
                    return await self._transport.send_request(request)
            except TimeoutError:
                if not timeout.expired():
                    raise
            finally:
                self._timeouts.remove(timeout)
        reason = f"its download had not finished: {self.stop_reason}"
        raise SitemapError(Code.FETCH_FAILED, reason, kind=ProblemKind.SCAN_STOPPED)
