"""Request pages over HTTP."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.crawling.responses import HTML_TYPES, OTHER_SCHEME_REDIRECT, PageResponse, SkipReason
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.errors import is_bot_challenge
from siteatlas.urls.origins import SCHEME_PATTERN, split_origin
from siteatlas.urls.parse import parse_url, redact_url

_MAX_CONSECUTIVE_FAILURES = 25
# A body of up to this size is read even if it is not needed, because that keeps the connection alive.
_MAX_DRAIN_BYTES = 64 << 10
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.ASCII)
_MAX_CHALLENGE_BYTES = 2048
_OTHER_SCHEME = re.compile(f"(?i)(?!https?:){SCHEME_PATTERN}:")


class HttpPageTransport:
    """`rate` limits the requests per second.

    With `server_origin`, that server is requested instead of `site_origins`, and no other origin is requested.
    `send_host` passes the site's host to it in the `Host` header.
    """

    def __init__(
        self,
        client: Transport,
        rate: float | None = None,
        server_origin: str | None = None,
        site_origins: Collection[str] = (),
        send_host: bool = False,
    ) -> None:
        self._client, self._rate, self._send_host = client, rate, send_host
        self._server_origin, self._site_origins = server_origin, frozenset(site_origins)
        self._next_start = 0.0
        self._failure_counts: Counter[str] = Counter()
        """Consecutive timeouts, connection failures and 429s. It has a key for each origin that was requested."""
        self._failed_origins: dict[str, PageResponse] = {}

    async def request_page(self, url: str, headers: Mapping[str, str], max_bytes: int) -> PageResponse:
        site_origin, path = split_origin(url)
        origin = self._server_origin or site_origin
        if self._server_origin and site_origin not in self._site_origins:
            error = SitemapError(Code.INVALID_URL, f"it is not served by {origin}")
            return PageResponse(url, error=error, skip_reason=SkipReason.EXTERNAL)
        if self._rate and origin not in self._failed_origins:
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + 1 / self._rate
            await asyncio.sleep(start - now)
        if failure := self._failed_origins.get(origin):
            return replace(failure, url=url)
        if self._send_host:
            headers = {**headers, "Host": site_origin.partition("://")[2]}
        limiter = _BodyLimiter(max_bytes)
        request = HttpRequest(
            origin + path,
            headers=headers,
            follow_redirects=False,
            should_skip_body=limiter.should_skip_body,
            should_stop_reading=limiter.should_stop_reading,
        )
        try:
            response = await self._client.send_request(request)
        except SitemapError as error:
            skip_reason = SkipReason.UNSAFE_ADDRESS if error.code == Code.UNSAFE_ADDRESS else None
            page = PageResponse(url, error=error.with_traceback(None), skip_reason=skip_reason)
        else:
            page = self._convert_response(url, response, max_bytes)
        self._record_outcome(origin, page)
        return page

    def _convert_response(self, url: str, response: HttpResponse, max_bytes: int) -> PageResponse:
        page = PageResponse(url, response.status, _get_content_type(response), headers=response.headers)
        if location := response.location:
            try:
                page.redirect_url = self._resolve_location(location, url)
            except SitemapError:
                reason = f"{page.status} to {redact_url(location)}, which is not an HTTP(S) URL"
                kind = OTHER_SCHEME_REDIRECT if _OTHER_SCHEME.match(location) else ""
                page.error = SitemapError(Code.INVALID_URL, reason, kind=kind)
            return page
        body = response.body if page.is_html else b""
        if is_bot_challenge(response, _slice_title(body) if page.status == 200 else body):
            page.is_challenge = True
            page.error = SitemapError(
                Code.ACCESS_DENIED, f"{page.status} with a bot challenge", kind=ProblemKind.BOT_CHALLENGE
            )
        elif page.is_html and page.is_success:
            charset = _CHARSET.search(response.headers.get("Content-Type", "").lower())
            page.body, page.truncated, page.charset = body[:max_bytes], len(body) > max_bytes, charset and charset[1]
            if (error := response.body_error) and not body[-64:].rstrip().lower().endswith(b"</html>"):
                page.error = SitemapError(error.code, f"{page.status}, but {error.reason}", kind=error.kind)
        return page

    def _resolve_location(self, location: str, url: str) -> str:
        """Return the absolute target. If it names the substitute server, it gets the site's origin."""
        target, site_origin = parse_url(location, url), split_origin(url)[0]
        is_server = target.origin == self._server_origin or (
            self._send_host
            and target.hostname == parse_url(site_origin).hostname
            and target.origin not in self._site_origins
        )
        return site_origin + split_origin(target.href)[1] if is_server else target.href

    def _record_outcome(self, origin: str, page: PageResponse) -> None:
        error = page.error
        is_unreachable = error is not None and error.kind == ProblemKind.UNREACHABLE
        if page.skip_reason or (is_unreachable and origin not in self._failure_counts):
            self._failed_origins[origin] = page
        elif is_unreachable or page.status == 429 or (error and error.code == Code.TIMEOUT):
            self._failure_counts[origin] += 1
            if self._failure_counts[origin] >= _MAX_CONSECUTIVE_FAILURES:
                error = SitemapError(
                    Code.FETCH_FAILED,
                    t"{origin} timed out, refused the connection or answered 429 {_MAX_CONSECUTIVE_FAILURES} times "
                    t"in a row; reduce {Option('concurrency')}",
                )
                self._failed_origins[origin] = PageResponse("", error=error, skip_reason=SkipReason.HOST_OVERLOADED)
        else:
            self._failure_counts[origin] = 0


class _BodyLimiter:
    """Limits the download of one request. Each retry calls `should_skip_body` again."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = self._remaining_bytes = max_bytes

    def should_skip_body(self, response: HttpResponse) -> bool:
        is_html = _get_content_type(response) in (*HTML_TYPES, None)
        self._remaining_bytes = self._max_bytes if is_html and response.ok else _MAX_DRAIN_BYTES
        length = response.headers.get("Content-Length", "")
        return not (is_html or (length.isdecimal() and float(length) <= _MAX_DRAIN_BYTES))

    def should_stop_reading(self, response: HttpResponse) -> bool:
        self._remaining_bytes -= len(response.chunks[-1])
        return self._remaining_bytes < 0


def _slice_title(body: bytes) -> bytes:
    """Return the part of a normal page that can show it to be a challenge. A search of the whole page is slow."""
    start = body.find(b"<title") if len(body) > _MAX_CHALLENGE_BYTES else -1
    return body[:_MAX_CHALLENGE_BYTES] if start < 0 else body[start : start + 150]


def _get_content_type(response: HttpResponse) -> str | None:
    content_type = response.headers.get("Content-Type", "").partition(";")[0].partition(",")[0]
    return content_type.strip().lower().encode(errors="replace").decode() or None
