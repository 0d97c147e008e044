"""The HTTP client: address checks, throttling, redirects, retries, timeouts and content decoding.

Redirects are followed here, because aiohttp would forward custom headers to other origins and normalize URLs.
"""

import asyncio
import os
import re
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, Self
from urllib.parse import quote

from ada_url import URL
lazy import aiohttp
lazy import yarl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB, Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.model.protocol import REDIRECT_STATUSES
from siteatlas.net.address_guard import check_proxied_host, create_guarded_socket
from siteatlas.net.content_encoding import ContentDecoder
from siteatlas.net.credentials import group_headers_by_origin
from siteatlas.net.errors import build_network_error, is_transient_status
from siteatlas.net.proxy import ProxySelector
from siteatlas.net.throttle import HostThrottle, parse_retry_after
from siteatlas.parsing.compression import check_document_size
from siteatlas.urls.parse import parse_url, redact_url, to_request_url

_INITIAL_BACKOFF = 0.25
_MAX_HEADER_BYTES = 64 * 1024
_MAX_REDIRECT_BODY_BYTES = 64 * 1024
_RETRYABLE_KINDS = (ProblemKind.BROKEN, ProblemKind.TOO_MANY_OPEN_FILES)


class HttpRedirect(NamedTuple):
    url: str
    status: int


@dataclass(slots=True)
class HttpResponse:
    url: str
    """The last URL requested."""
    status: int
    headers: Mapping[str, str]
    """A case-insensitive multidict: `items()` includes repeated names."""
    chunks: list[bytes] = field(default_factory=list)
    redirects: tuple[HttpRedirect, ...] = ()
    body_error: SitemapError | None = None
    """Set if the body is incomplete or could not be decoded."""
    sent_cookies: bool = False
    required_cookie: bool = False
    """Whether a client without cookies is known not to get this response."""

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def location(self) -> str | None:
        """The redirect target, as sent."""
        target = self.headers.get("Location") if self.status in REDIRECT_STATUSES else None
        # aiohttp decodes bytes that are not UTF-8 as surrogates.
        return target and re.sub("[\udc80-\udcff]", lambda byte: quote(byte[0], errors="surrogateescape"), target)


@dataclass(frozen=True, slots=True)
class HttpRequest:
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    """Sent only to the origin of `url`."""
    body: bytes | None = None
    follow_redirects: bool = True
    before_request: Callable[[str], Awaitable[None]] | None = None
    """Awaited with the URL of the request and of each redirect. It may raise."""
    should_skip_body: Callable[[HttpResponse], bool] | None = None
    """Called once the headers have arrived. True closes the connection."""
    should_stop_reading: Callable[[HttpResponse], bool] | None = None
    """Called after each decoded chunk is appended. True ends the download."""
    defer_gzip: bool = False
    """Leave a gzip Content-Encoding in the body, for a caller that decompresses on a worker thread."""
    use_cookies: bool = True


class Transport(Protocol):
    """Implemented by `HttpClient`, and by wrappers that add a policy to another transport."""

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        """Return the final response, whatever its status. Raise `SitemapError` if there is none."""


class HttpClient:
    """The connections and cookies of one job. Nothing is imported or opened before the first request.

    The user's headers are sent to `origins`. Clients that share `throttles` share each host's concurrency limit.
    """

    def __init__(
        self,
        options: Options,
        origins: Collection[str] = (),
        throttles: Mapping[str, HostThrottle] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self.options, self._http, self._origins, self._on_progress = options, options.http, origins, on_progress
        own_throttles = defaultdict[str, HostThrottle](lambda: HostThrottle(options.http.concurrency))
        self._throttles = own_throttles if throttles is None else throttles
        self._sessions: dict[tuple[bool, bool], aiohttp.ClientSession] = {}
        self._reported_waits: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        self.validate_options()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def validate_options(self) -> None:
        """Raise for an invalid header, credential, proxy or CA bundle, which would otherwise fail each request."""
        _ = self._headers_by_origin, self._proxy_selector, _create_tls_context(os.fspath(self._http.ca_bundle or ""))

    @cached_property
    def _headers_by_origin(self) -> dict[str, dict[str, str]]:
        return group_headers_by_origin(self.options, self._origins)

    @cached_property
    def _proxy_selector(self) -> ProxySelector:
        return ProxySelector(self._http)

    @cached_property
    def _cookie_jar(self) -> aiohttp.CookieJar:
        return aiohttp.CookieJar(unsafe=True, quote_cookie=False)  # `unsafe` accepts hosts that are IP addresses.

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        retry_count = 0
        while True:
            delay = None
            try:
                response, was_throttled = await self._follow_redirects(request)
            except SitemapError as error:
                if error.kind not in _RETRYABLE_KINDS or retry_count >= self._http.retries:
                    raise
            else:
                is_broken = response.body_error is not None and response.body_error.kind == ProblemKind.BROKEN
                if not (is_broken or is_transient_status(response.status)):
                    return response
                delay = parse_retry_after(response.headers.get("Retry-After"))
                if (delay or 0) > self._http.max_retry_after:
                    return response
                if was_throttled and self._http.retries:
                    continue  # Concurrency caused the 429 or 503, and the limit is now lower. This is not a retry.
                if retry_count >= self._http.retries:
                    return response
            await asyncio.sleep(_INITIAL_BACKOFF * 2 ** min(retry_count, 6) if delay is None else delay)
            retry_count += 1

    async def _follow_redirects(self, request: HttpRequest) -> tuple[HttpResponse, bool]:
        """Make one attempt. Also return whether the host refused it while many requests were concurrent."""
        first_url = url = parse_url(to_request_url(request.url))
        redirects: list[HttpRedirect] = []
        remaining_time = self._http.timeout
        while True:
            if request.before_request:
                await request.before_request(url.href)
            throttle = self._throttles[url.host]
            async with throttle.acquire_slot():  # The wait for a slot does not count against the timeout.
                start_time, limit, concurrent_count = time.monotonic(), throttle.limit, throttle.active_count
                is_same_origin = url is first_url or url.origin == first_url.origin
                scoped_request = request if is_same_origin else replace(request, headers={})
                response = await self._exchange_messages(scoped_request, url, remaining_time)
                delay = self._report_retry_after(response, url.host) if is_transient_status(response.status) else 0
                if is_refused := response.status in (429, 503):
                    throttle.reduce_limit(limit, delay)
                else:
                    throttle.record_success()
                was_throttled = is_refused and limit > 2 and max(concurrent_count, throttle.active_count) > 2
            remaining_time -= time.monotonic() - start_time
            response.redirects = tuple(redirects)
            if not (request.follow_redirects and response.location):
                response.required_cookie = response.sent_cookies and any(hop.url == response.url for hop in redirects)
                return response, was_throttled
            redirects.append(HttpRedirect(response.url, response.status))
            url = self._resolve_redirect(url, response.location, redirects)

    def _report_retry_after(self, response: HttpResponse, host: str) -> float:
        """Return the delay to wait for, or 0. Concurrent responses that ask for the same wait are reported once."""
        delay = parse_retry_after(response.headers.get("Retry-After")) or 0
        if not 0 < delay <= self._http.max_retry_after:
            return 0
        if self._on_progress and time.monotonic() + delay / 2 > self._reported_waits.get(host, 0):
            self._reported_waits[host] = time.monotonic() + delay
            detail = f"{host} answered {response.status} with Retry-After; waiting {delay:.3g} s to request it again"
            self._on_progress(ProgressEvent(Stage.WAITING, detail=detail))
        return delay

    def _resolve_redirect(self, url: URL, location: str, redirects: list[HttpRedirect]) -> URL:
        try:
            target = parse_url(to_request_url(location, url.href))
        except SitemapError as error:
            raise SitemapError(error.code, f"it redirects to {error.document}: {error.reason}") from None
        if len(redirects) > self._http.max_redirects:  # One repeated URL is no loop: a cookie can change the response.
            if any(redirect.url == target.href for redirect in redirects):
                raise SitemapError(Code.CIRCULAR_REFERENCE, "it redirects in a loop", kind=ProblemKind.REDIRECT_LOOP)
            reason = t"more than {self._http.max_redirects} redirects; raise {Option('max_redirects')} to follow them"
            raise SitemapError(Code.LIMIT_EXCEEDED, reason, kind=ProblemKind.REDIRECT_LOOP)
        if (url.protocol, target.protocol) == ("https:", "http:") and not self._http.allow_insecure_redirects:
            reason = t"it redirects from HTTPS to {redact_url(target.href)}; "
            raise SitemapError(Code.UNSAFE_ADDRESS, reason + t"{Option('allow_insecure_redirects')} allows that")
        return target

    async def _exchange_messages(self, request: HttpRequest, url: URL, timeout: float) -> HttpResponse:
        """Send one request, and read its response."""
        proxy, response = self._proxy_selector.select_proxy(url), None
        session = self._get_session(bool(proxy), request.use_cookies)
        try:
            async with asyncio.timeout(timeout):
                if proxy and not self._http.allow_private_networks:
                    await check_proxied_host(url.hostname)
                async with session.request(
                    request.method,
                    yarl.URL(url.href, encoded=True),
                    headers={**self._headers_by_origin.get(url.origin, {}), **request.headers},
                    data=request.body,
                    allow_redirects=False,
                    proxy=proxy,
                ) as raw:
                    sent_cookies = bool(session.cookie_jar) and "Cookie" in raw.request_info.headers
                    response = HttpResponse(url.href, raw.status, raw.headers, sent_cookies=sent_cookies)
                    if not (request.should_skip_body and request.should_skip_body(response)):
                        await self._read_body(raw, response, request)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            network_error = build_network_error(error, self._http)
            if network_error.kind == ProblemKind.TOO_MANY_OPEN_FILES:
                self._throttles[url.host].reduce_limit(self._throttles[url.host].limit, 0)
            if response is None:
                raise network_error from None
            response.body_error = network_error
        assert response
        return response

    async def _read_body(self, raw: aiohttp.ClientResponse, response: HttpResponse, request: HttpRequest) -> None:
        is_redirect, should_stop = bool(response.location), request.should_stop_reading
        if request.method != "HEAD" and not should_stop and not is_redirect:
            check_document_size(raw.content_length or 0, b"", self.options)
        decoder = ContentDecoder(",".join(raw.headers.getall("Content-Encoding", ())), defer_gzip=request.defer_gzip)
        size = 0
        while not decoder.is_finished:
            for index, chunk in enumerate(decoder.decode_chunk(await raw.content.readany())):
                response.chunks.append(chunk)
                size += len(chunk)
                if (is_redirect and size > _MAX_REDIRECT_BODY_BYTES) or (should_stop and should_stop(response)):
                    return
                check_document_size(size, b"", self.options)
                if index:
                    await asyncio.sleep(0)  # A highly compressed chunk must not block the event loop.
        response.body_error = decoder.error
        if decoder.is_corrupt:  # Corrupt data can decode to plausible text.
            response.chunks.clear()

    def _get_session(self, is_proxied: bool, use_cookies: bool) -> aiohttp.ClientSession:
        """The user's proxy may have a private address, so connections to it are not guarded."""
        if (is_proxied, use_cookies) not in self._sessions:
            http = self._http
            tls_context = _create_tls_context(os.fspath(http.ca_bundle or ""))
            factory = None if is_proxied or http.allow_private_networks else create_guarded_socket
            self._sessions[is_proxied, use_cookies] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=tls_context, socket_factory=factory, ttl_dns_cache=300),
                timeout=aiohttp.ClientTimeout(sock_connect=http.connect_timeout, sock_read=http.read_timeout),
                headers={"User-Agent": http.user_agent, "Accept-Encoding": "gzip"},
                cookie_jar=self._cookie_jar if use_cookies else aiohttp.DummyCookieJar(),
                auto_decompress=False,  # aiohttp accepts truncated data silently.
                read_bufsize=MIB,
                max_line_size=_MAX_HEADER_BYTES,
                max_field_size=_MAX_HEADER_BYTES,
                max_headers=1024,
            )
        return self._sessions[is_proxied, use_cookies]


@lru_cache(8)
def _create_tls_context(ca_bundle: str) -> ssl.SSLContext | bool:
    if not ca_bundle:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_bundle)
    except OSError:
        reason = t"{Option('ca_bundle')}: {ca_bundle} is not a readable PEM file"
        raise SitemapError(Code.INVALID_INPUT, reason) from None
    return context
