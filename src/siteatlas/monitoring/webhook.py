"""Post plain text to a Slack, Discord or Google Chat webhook."""

import json
import re
from collections.abc import Callable
from html import escape
from typing import Any

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.text import percent_encode
from siteatlas.net.client import HttpClient, HttpRequest
from siteatlas.urls.parse import to_request_url

MAX_MESSAGE_LENGTH = 1900
"""Discord has the lowest limit: 2,000 characters."""
_MAX_TIMEOUT = 30
_SUPPRESS_EMBEDS = 1 << 2
_DISCORD_URL = r"(?:(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/[^/]+|[^/]+/api(?:/v\d+)?/webhooks/\d+)/[^/]+"


def _build_slack_payload(text: str) -> dict[str, Any]:
    # Slack reads <...> as a link or a mention even without `mrkdwn`, and requires these three escapes.
    return {"text": escape(text, quote=False), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _build_discord_payload(text: str) -> dict[str, Any]:
    return {"content": _format_code_block(text), "allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}


def _build_discord_slack_payload(text: str) -> dict[str, Any]:
    return {"text": _format_code_block(text.replace("@", "%40"))}  # This endpoint cannot turn mentions off.


def _build_google_chat_payload(text: str) -> dict[str, Any]:
    return {"text": _format_code_block(text)}  # It answers 400 to any unknown key.


def _format_code_block(text: str) -> str:
    """These services cannot turn markup off. Percent-encoding leaves a URL equivalent."""
    text = re.sub("[`<>]", lambda match: percent_encode(match[0]), text)
    return f"```\n{text if len(text) <= MAX_MESSAGE_LENGTH else text[:MAX_MESSAGE_LENGTH] + '…'}\n```"


_PAYLOAD_BUILDERS: dict[str, Callable[[str], dict[str, Any]]] = {
    rf"{_DISCORD_URL}/slack": _build_discord_slack_payload,
    _DISCORD_URL: _build_discord_payload,
    r"chat\.googleapis\.com/.*|[^/]+/v1/spaces/[^/]+/messages": _build_google_chat_payload,
    ".*": _build_slack_payload,
}
"""By a pattern for the host and path. The path alone identifies a service behind a relay."""


class Webhook:
    """Its URL is a secret, which no message includes."""

    def __init__(self, url: str, options: Options) -> None:
        try:
            self._url = to_request_url(url.strip())
        except SitemapError:
            reason = t"{Option('webhook')} must be an http:// or https:// URL without a user name or password"
            raise SitemapError(Code.INVALID_URL, reason) from None
        location = self._url.partition("://")[2].partition("?")[0].rstrip("/")
        self.build_payload = next(build for key, build in _PAYLOAD_BUILDERS.items() if re.fullmatch(key, location))
        # The site's headers and credentials must not be sent to the webhook, even on the same origin.
        self._options = options.replace_keywords(header=(), auth=(), timeout=min(options.http.timeout, _MAX_TIMEOUT))

    async def post_text(self, text: str) -> str | None:
        """Return the reason if the webhook did not accept `text`."""
        headers, body = {"Content-Type": "application/json"}, json.dumps(self.build_payload(text)).encode()
        request = HttpRequest(
            self._url, "POST", headers, body, follow_redirects=False, should_stop_reading=lambda _: True
        )
        try:
            async with HttpClient(self._options) as client:
                response = await client.send_request(request)
        except SitemapError as error:
            return error.reason
        return None if response.ok else f"the webhook answered {response.status}"
