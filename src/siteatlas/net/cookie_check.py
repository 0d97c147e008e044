"""Detect documents that are served only to a client with cookies. Search engines' crawlers keep none."""

from collections import Counter
from dataclasses import replace

from siteatlas.core.errors import SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.errors import get_response_error
from siteatlas.urls.parse import get_origin

_SAMPLE_SIZE = 3


class CookieCheckTransport:
    """Repeats a request that carried cookies without them, and sets `required_cookie` if that fails.

    Only the headers are read. An origin is not checked again once `_SAMPLE_SIZE` checks have passed.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._pass_counts = Counter[str]()

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        response, origin = await self._transport.send_request(request), get_origin(request.url)
        is_unchecked = response.ok and response.sent_cookies and not response.required_cookie
        if is_unchecked and self._pass_counts[origin] < _SAMPLE_SIZE:
            response.required_cookie = await self._check_without_cookies(request, response)
            self._pass_counts[origin] += not response.required_cookie
        return response

    async def _check_without_cookies(self, request: HttpRequest, expected: HttpResponse) -> bool:
        """Return True if the request is refused. An outage is not evidence either way."""
        try:
            response = await self._transport.send_request(
                replace(request, use_cookies=False, should_skip_body=lambda _: True)
            )
        except SitemapError as error:
            return error.kind == ProblemKind.REDIRECT_LOOP
        if response_error := get_response_error(response):
            return response_error.kind != ProblemKind.OUTAGE
        is_html, was_html = ("html" in item.headers.get("Content-Type", "") for item in (response, expected))
        return is_html and not was_html
