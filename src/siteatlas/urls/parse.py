"""Parse the URLs that are requested, and redact their secrets for messages and files."""

import re
from functools import lru_cache
from urllib.parse import unquote

from ada_url import URL

from siteatlas.core.errors import Code, Option, SitemapError

_SECRET_NAME = re.compile(
    r"token|secret|passw|signature|credential|(?:^|[^a-z])(?:(?:api|access|auth|private|license|subscription)?key"
    r"|sig|auth|authorization|pass|pwd|jwt|hmac|session|sessionid|sid|policy|bypass)(?:$|[^a-z])"
)
_PARAMETER = re.compile(r"(?<=[?&;])([^=&;?#]+)=([^&#]*)")
_CREDENTIALS = re.compile(r"^((?:[a-z][a-z0-9+.-]*:)?[/\\]{2})[^/?#]*@", re.IGNORECASE)


def parse_url(url: str, base: str | None = None) -> URL:
    """Parse `url` by the WHATWG standard. Raise unless it is HTTP(S) with no credentials."""
    try:
        parsed = URL(url, base) if base else URL(url)
    except ValueError:
        raise SitemapError(Code.INVALID_URL, "not a valid absolute URL", redact_url(url)) from None
    if parsed.protocol not in ("http:", "https:"):
        raise SitemapError(Code.INVALID_URL, "not an http:// or https:// URL", redact_url(url))
    if parsed.username or parsed.password:
        reason = t"a URL with credentials is refused; use {Option('auth')}"
        raise SitemapError(Code.INVALID_URL, reason, redact_url(parsed.href))
    return parsed


@lru_cache(4096)
def to_request_url(url: str, base: str | None = None) -> str:
    """Return the canonical form of `url` without its fragment, which identifies a document in requests."""
    return parse_url(url, base).href.partition("#")[0]


def get_origin(url: str) -> str:
    return parse_url(url).origin


def redact_url(url: str) -> str:
    """Replace credentials, and the values of query parameters whose names indicate a secret."""

    def redact_parameter(match: re.Match[str]) -> str:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote(match[1])).lower()
        return f"{match[1]}=REDACTED" if _SECRET_NAME.search(name) else match[0]

    path, separator, query = _CREDENTIALS.sub(r"\1REDACTED@", url).partition("?")
    return path + _PARAMETER.sub(redact_parameter, separator + query)
