"""The requests of one site among hundreds: within robots.txt, its timeout, and the memory budget of the process."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from siteatlas.batch.memory_budget import DownloadReservation, MemoryBudget
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import FoundBy
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.robots_cache import RobotsCache, RobotsTransport
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import LoadResult
from siteatlas.urls.origins import extract_origin
from siteatlas.urls.parse import redact_url

MAX_KEEP_ALIVE_ORIGINS = 2
"""The client of a host keeps idle connections to its own origin, and to one more: its www subdomain or its CDN."""
_PROBES = (FoundBy.GUESS, FoundBy.FEED, FoundBy.DISCOVERY, FoundBy.PARENT_DIRECTORY)


class KeepAliveLimiter:
    """A `Transport` that closes the connections to all but the first `MAX_KEEP_ALIVE_ORIGINS` origins."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._origins: set[str | None] = set()

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        origin = extract_origin(request.url)
        if len(self._origins) < MAX_KEEP_ALIVE_ORIGINS:
            self._origins.add(origin)
        elif origin not in self._origins:
            request = replace(request, headers={**request.headers, "Connection": "close"})
        return await self._transport.send_request(request)


class SiteTransport(ScanObserver):
    """After the timeout each request fails immediately, so the scan ends normally with the documents received."""

    def __init__(
        self, transport: Transport, robots: RobotsCache, budget: MemoryBudget, options: Options, timeout: float
    ) -> None:
        self._transport = RobotsTransport(transport, robots, self._check_crawl_delay)
        self._robots, self._budget, self._options, self._timeout = robots, budget, options, timeout
        self._deadline, self._last_wait_end = time.monotonic() + timeout, 0.0
        self._reservations: dict[str, DownloadReservation] = {}
        self.disallowed_urls: dict[str, None] = {}
        """The sitemaps that robots.txt disallowed, in order and without the probes of discovery."""

    async def check_robots(self, url: str) -> None:
        """Raise if the rules for `url` are unknown, which disallows everything, or if a crawl may not start there."""
        file = await self._run_before_deadline(lambda: self._robots.load_file(url))
        if file.error or self._options.crawl.follow_links:
            await self._transport.wait_for_permission(url)

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        while self._reservations and self._budget.is_exhausted:  # One request is always allowed, so no site starves.
            await asyncio.sleep(0.05)
        reservation = self._reservations.setdefault(request.url, DownloadReservation(self._budget, self._options))
        request = replace(
            request, should_skip_body=reservation.should_abort, should_stop_reading=reservation.should_abort
        )
        response = await self._run_before_deadline(lambda: self._transport.send_request(request))
        if not reservation.is_deferred:
            return response
        response.chunks.clear()
        wait_start = time.monotonic()
        await reservation.wait_for_capacity()
        # This wait does not count against the timeout. Overlapping waits extend the deadline once.
        self._deadline += time.monotonic() - max(wait_start, self._last_wait_end)
        self._last_wait_end = time.monotonic()
        return await self._run_before_deadline(lambda: self._transport.send_request(request))

    def on_loaded(self, result: LoadResult) -> None:
        url = result.target.url or ""
        if reservation := self._reservations.pop(url, None):
            reservation.release()
        if (
            result.error
            and result.error.kind == ProblemKind.ROBOTS_DISALLOWED
            and result.target.found_by not in _PROBES
        ):
            self.disallowed_urls[redact_url(url)] = None

    def close(self) -> None:
        for reservation in self._reservations.values():
            reservation.release()

    def _check_crawl_delay(self, delay: float, start_time: float) -> None:
        if start_time > self._deadline:
            reason = (
                t"robots.txt asks for {delay:g} s between requests; raise {Option('site_timeout')} to wait for that"
            )
            raise SitemapError(Code.TIMEOUT, reason, kind=ProblemKind.SITE_TIMEOUT)

    async def _run_before_deadline[T](self, start: Callable[[], Awaitable[T]]) -> T:
        if (remaining := self._deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    return await start()
        reason = t"the site exceeded its {self._timeout:g} s; raise {Option('site_timeout')} to read the rest"
        raise SitemapError(Code.TIMEOUT, reason, kind=ProblemKind.SITE_TIMEOUT)
