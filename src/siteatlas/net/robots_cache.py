"""Fetch each origin's robots.txt once, and enforce it on requests as RFC 9309 specifies."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.errors import get_response_error
from siteatlas.parsing.compression import decompress_gzip
lazy from siteatlas.parsing.robots_policy import RobotsPolicy

_MAX_CACHED_ORIGINS = 1000


@dataclass
class RobotsFile:
    url: str
    response: HttpResponse | None = None
    request_error: SitemapError | None = None
    """Why there is no `response`."""
    error: SitemapError | None = None
    """Set if the rules are unknown. Most 4xx statuses and a redirect loop mean that there are none."""
    data: bytes = b""
    next_request_time: float = 0.0

    @cached_property
    def policy(self) -> RobotsPolicy:
        return RobotsPolicy(self.data)

    async def wait_for_crawl_delay(self, agent: str, check_wait: Callable[[float, float], None] | None = None) -> None:
        """Return when the Crawl-delay for `agent` allows the next request."""
        if delay := self.policy.get_crawl_delay(agent):
            start_time = max(self.next_request_time, time.monotonic())
            if check_wait:
                check_wait(delay, start_time)
            self.next_request_time = start_time + delay
            await asyncio.sleep(start_time - time.monotonic())

    def copy_response(self) -> HttpResponse:
        """Return the response or raise the error, as `Transport.send_request` did."""
        if self.request_error:
            raise self.request_error.with_document(self.request_error.document or "")
        assert self.response
        return replace(self.response, chunks=list(self.response.chunks))


class RobotsCache:
    """`transport` must not be a `RobotsTransport` of this cache."""

    def __init__(self, transport: Transport, options: Options) -> None:
        self._transport, self.options = transport, options
        self._tasks: dict[str, asyncio.Task[RobotsFile]] = {}

    async def load_file(self, url: str) -> RobotsFile:
        """Return the robots.txt that applies to `url`, which is in the form of `to_request_url`."""
        robots_url = get_robots_url(url)
        if robots_url not in self._tasks:
            if len(self._tasks) >= _MAX_CACHED_ORIGINS:
                self._tasks = {key: task for key, task in self._tasks.items() if not task.done()}
            self._tasks[robots_url] = asyncio.create_task(self._fetch_file(robots_url))
        task = self._tasks[robots_url]
        return task.result() if task.done() else await asyncio.shield(task)

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _fetch_file(self, url: str) -> RobotsFile:
        try:
            response = await self._transport.send_request(HttpRequest(url))
        except SitemapError as error:
            return RobotsFile(url, None, error, None if error.kind == ProblemKind.REDIRECT_LOOP else error)
        body = response.body
        response.chunks = [body]
        if response_error := get_response_error(response, body):
            is_absent = response_error.kind == ProblemKind.REJECTED
            return RobotsFile(url, response, error=None if is_absent else response_error)
        try:  # Some servers send gzip data without a Content-Encoding.
            decompressed = decompress_gzip(body, self.options)
        except SitemapError as error:
            return RobotsFile(url, response, error=error)
        if decompressed.damage:
            return RobotsFile(url, response, error=SitemapError(Code.FETCH_FAILED, decompressed.damage))
        return RobotsFile(url, response, data=decompressed.data)


class RobotsTransport:
    """Applies the rules and the Crawl-delay to each request and redirect, and serves robots.txt from `cache`.

    `check_wait` receives the delay and the monotonic time of the next request. It may raise to refuse the wait.
    """

    def __init__(
        self, transport: Transport, cache: RobotsCache, check_wait: Callable[[float, float], None] | None = None
    ) -> None:
        self._transport, self._cache, self._check_wait = transport, cache, check_wait

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        if request.url == get_robots_url(request.url):
            return (await self._cache.load_file(request.url)).copy_response()

        async def check_hop(url: str) -> None:
            await self.wait_for_permission(url)
            if request.before_request:
                await request.before_request(url)

        return await self._transport.send_request(replace(request, before_request=check_hop))

    async def wait_for_permission(self, url: str) -> None:
        """Return when `url` may be requested. Raise if it is disallowed, or if the rules are unknown."""
        file, agent = await self._cache.load_file(url), self._cache.options.http.user_agent
        if error := file.error:
            is_host_error = error.kind == ProblemKind.UNREACHABLE or error.code == Code.UNSAFE_ADDRESS
            prefix = "" if is_host_error else "nothing may be fetched while robots.txt fails: "
            raise SitemapError.from_problems(replace(error.to_problem(), reason=prefix + error.reason), [])
        if not file.policy.is_allowed(url, agent):
            reason = "robots.txt disallows it, so it was skipped"
            raise SitemapError(Code.ACCESS_DENIED, reason, kind=ProblemKind.ROBOTS_DISALLOWED)
        await file.wait_for_crawl_delay(agent, self._check_wait)


def get_robots_url(url: str) -> str:
    return "/".join([*url.split("/", 3)[:3], "robots.txt"])
