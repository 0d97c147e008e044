"""Translate aiohttp's exceptions and HTTP responses into `SitemapError`s."""

import errno
import re
from http import HTTPStatus
from string.templatelib import Template

lazy import aiohttp

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import HttpOptions
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.net.address_guard import UnsafeAddressError
from siteatlas.net.throttle import parse_retry_after
lazy from siteatlas.net.client import HttpResponse

_ACCESS_HINT = t"try {Option('auth')}, {Option('header')} or {Option('user_agent')}, or ask the site to allow it"
_CHALLENGE_SEARCH_BYTES = 32 * 1024
# Challenge pages that can have the status 200, and the scripts of those that never do.
_CHALLENGE_TITLE = (
    rb"(?i)<title[^<>]*>\s*(?:Just a moment\.\.\.|One moment, please\.\.\.|Attention Required! \| Cloudflare"
    rb"|Vercel Security Checkpoint|Pardon Our Interruption|Making sure you(?:'|&#39;)re not a bot!|DDoS-Guard"
    rb"|Sucuri WebSite Firewall[^<]*|Radware (?:Bot Manager )?Captcha[^<]*)\s*</title>"
    rb"|Request unsuccessful\. Incapsula incident ID: \d"
)
_CHALLENGE_SCRIPT = rb"_cf_chl_opt|awsWafCookieDomainList|captcha-delivery\.com|/\.well-known/sgcaptcha/|px-captcha"


def is_transient_status(status: int) -> bool:
    return status in (408, 429) or status >= 500


def is_bot_challenge(response: HttpResponse, body: bytes = b"") -> bool:
    """Whether a web application firewall sent `response` instead of the resource. `body` is decoded."""
    headers, start = response.headers, body[:_CHALLENGE_SEARCH_BYTES]
    if "x-amzn-waf-action" in headers or "cf-mitigated" in headers or "x-vercel-mitigated" in headers:
        return True
    if not start or "html" not in headers.get("Content-Type", "html").lower() or re.search(rb"<rss|<feed", start[:512]):
        return False
    may_have_script = response.status not in (200, 404, 410)
    return bool(re.search(_CHALLENGE_TITLE, start) or (may_have_script and re.search(_CHALLENGE_SCRIPT, start)))


def get_response_error(response: HttpResponse, body: bytes = b"") -> SitemapError | None:
    """Return why `response` is not the complete resource: a bot challenge, its status or its `body_error`."""
    if is_bot_challenge(response, body):
        reason = t"the server answered {response.status} with a bot challenge; " + _ACCESS_HINT
        return SitemapError(Code.ACCESS_DENIED, reason, kind=ProblemKind.BOT_CHALLENGE)
    if response.ok:
        return response.body_error
    error = build_status_error(response.status)
    if error.kind == ProblemKind.OUTAGE and (delay := parse_retry_after(response.headers.get("Retry-After"))):
        reason = t"{error.reason}, with a Retry-After of {delay:,.0f} s; "
        reason += t"{Option('retries')} and {Option('max_retry_after')} limit the wait"
        return SitemapError(error.code, reason, kind=error.kind)
    return error


def build_status_error(status: int) -> SitemapError:
    reason = f"the server answered {status} {HTTPStatus(status).phrase if status in HTTPStatus else ''}".strip()
    kind = ProblemKind.OUTAGE if is_transient_status(status) else ProblemKind.REJECTED
    if status in (401, 403, 406, 407, 418, 451):  # Requests accept any type, so a 406 comes from a firewall.
        return SitemapError(Code.ACCESS_DENIED, t"{reason}: it refused this tool; " + _ACCESS_HINT, kind=kind)
    return SitemapError(Code.NOT_FOUND if status in (404, 410) else Code.FETCH_FAILED, reason, kind=kind)


def build_network_error(error: Exception, options: HttpOptions) -> SitemapError:
    """aiohttp's messages are never repeated: they can hold URLs with secrets, and proxy passwords."""
    cause = error if isinstance(error, aiohttp.ClientSSLError) else getattr(error, "os_error", error)
    if isinstance(cause, UnsafeAddressError):
        reason = t"the address is private, loopback or special-use; pass {Option('allow_private_networks')} to allow it"
        return SitemapError(Code.UNSAFE_ADDRESS, reason)
    if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
        reason = t"too many open files; raise the limit (ulimit -n) or lower {Option('concurrency')}"
        return SitemapError(Code.LIMIT_EXCEEDED, reason, kind=ProblemKind.TOO_MANY_OPEN_FILES)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        reason = t"the host cannot be reached: no connection within {options.connect_timeout:g} s"
        return SitemapError(Code.TIMEOUT, reason + t" ({Option('connect_timeout')})", kind=ProblemKind.UNREACHABLE)
    if isinstance(error, aiohttp.SocketTimeoutError):
        reason = t"the server sent nothing for {options.read_timeout:g} s ({Option('read_timeout')})"
        return SitemapError(Code.TIMEOUT, reason)
    if isinstance(error, TimeoutError):
        reason = t"the download did not finish within {options.timeout:g} s ({Option('timeout')})"
        return SitemapError(Code.TIMEOUT, reason)
    if detail := _describe_connection_error(error):
        return SitemapError(Code.FETCH_FAILED, t"the host cannot be reached: " + detail, kind=ProblemKind.UNREACHABLE)
    if isinstance(error, aiohttp.ClientResponseError):
        return SitemapError(Code.FETCH_FAILED, "the response is not valid HTTP")
    if isinstance(error, ValueError):
        return SitemapError(Code.INVALID_URL, "the URL or a header cannot be sent")
    message = "the connection broke before the response was complete"
    return SitemapError(Code.FETCH_FAILED, message, kind=ProblemKind.BROKEN)


def _describe_connection_error(error: Exception) -> Template | None:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            detail = getattr(error.certificate_error, "verify_message", None) or "it is not trusted"
            return t"its TLS certificate was rejected ({detail}); {Option('ca_bundle')} trusts a private authority"
        case aiohttp.ClientSSLError():
            return t"the TLS handshake failed; if the site has no HTTPS, use its http:// URL"
        case aiohttp.ClientHttpProxyError():
            return t"the proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return t"the proxy does not accept connections"
        case aiohttp.ClientConnectorDNSError():
            return t"its name was not found in DNS; check the spelling"
        case aiohttp.ClientConnectorError():
            return t"it does not accept connections"
    return None
