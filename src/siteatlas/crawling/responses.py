"""The outcome of requesting one page, and of following its redirects."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType
from typing import Literal, NamedTuple

from siteatlas.core.errors import SitemapError
from siteatlas.net.errors import build_status_error, is_transient_status
from siteatlas.parsing.html_page import HtmlPage

HTML_TYPES = ("text/html", "application/xhtml+xml")
NO_HEADERS: Mapping[str, str] = MappingProxyType({})
OTHER_SCHEME_REDIRECT = "redirect-other-scheme"
"""The `kind` of the error for a redirect to `mailto:` or to an app, which a browser can follow."""


class SkipReason(StrEnum):
    """Why a URL was not requested."""

    ROBOTS = "robots"
    EXTERNAL = "external"
    INSECURE_REDIRECT = "insecure-redirect"
    ROBOTS_UNAVAILABLE = "robots-unavailable"
    UNSAFE_ADDRESS = "unsafe-address"
    HOST_OVERLOADED = "host-overloaded"
    UNREADABLE_FILE = "unreadable-file"

    @property
    def is_loss(self) -> bool:
        """Whether skipping for this reason makes a result incomplete."""
        return self not in (SkipReason.ROBOTS, SkipReason.EXTERNAL, SkipReason.INSECURE_REDIRECT)


@dataclass(slots=True)
class PageResponse:
    url: str
    status: int | None = None
    content_type: str | None = None
    """The MIME type in lower case, without parameters."""
    redirect_url: str | None = None
    """The absolute target of `Location` or of a refresh, with its fragment."""
    refresh_delay: float | None = None
    """Seconds, if `redirect_url` comes from a meta refresh or a `Refresh` header."""
    noindex_source: Literal["header", "meta tag"] | None = None
    nofollow: bool = False
    is_disallowed_for_crawler: bool = False
    """Whether robots.txt lets this tool fetch the URL, but not the search engine's crawler."""
    canonical_urls: tuple[str, ...] = ()
    """Those of `Link` headers come first."""
    alternates: tuple[tuple[str, str], ...] = ()
    """The language and URL of each hreflang `Link` header. Those of the HTML are in `html`."""
    is_challenge: bool = False
    error: SitemapError | None = None
    """Why there is no usable response. An error status alone does not set it."""
    skip_reason: SkipReason | None = None
    truncated: bool = False
    """Whether the HTML is longer than the size limit."""
    headers: Mapping[str, str] = NO_HEADERS
    body: bytes = b""
    """The HTML, after content decoding. Other content types are not downloaded."""
    charset: str | None = None
    document_url: str | None = None
    """The URL that relative references resolve against, if it is not `url`: a static host adds a trailing slash."""
    html: HtmlPage | None = None

    @property
    def is_success(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_html(self) -> bool:
        return self.content_type is None or self.content_type in HTML_TYPES

    @property
    def ok(self) -> bool:
        return self.is_success and not self.error and not self.redirect_url

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)

    @property
    def is_permanent_redirect(self) -> bool:
        """Google treats an instant refresh as permanent, and a delayed one as temporary."""
        return self.redirect_url is not None and (self.status in (301, 308) or self.refresh_delay == 0)

    @property
    def inconclusive_error(self) -> SitemapError | None:
        """Why this response says nothing about the URL: a failed request, an outage or a refusal."""
        if not self.error and self.status and (is_transient_status(self.status) or self.status in (401, 403, 407)):
            return build_status_error(self.status)
        return self.error


class RedirectChain(NamedTuple):
    """The responses from a URL onwards. The last one is not a redirect, unless `is_loop`."""

    responses: tuple[PageResponse, ...]
    is_loop: bool = False
    exceeds_limit: bool = False
    """Whether `is_loop` is due to `max_redirects`, with no URL repeated."""

    @property
    def first(self) -> PageResponse:
        return self.responses[0]

    @property
    def last(self) -> PageResponse:
        return self.responses[-1]

    @property
    def redirects(self) -> tuple[PageResponse, ...]:
        return self.responses if self.is_loop else self.responses[:-1]

    @property
    def final_url(self) -> str:
        """The last redirect's target or, without a redirect, the requested URL."""
        return self.redirects[-1].redirect_url or "" if self.redirects else self.first.url
