"""One HTML page: its metadata as search engines read it, its links and its main content."""

import re
from contextlib import suppress
from functools import cached_property
from html import escape
from typing import NamedTuple

import turbohtml

from siteatlas.core.errors import SitemapError
from siteatlas.urls.parse import parse_url

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/rdf+xml")
_MAX_TAG_BYTES = 4096  # A longer tag is kept too, unless an attribute value has a `<` after this many bytes.
_VALUED_DIRECTIVE = re.compile(r"(?:max-[\w-]+|unavailable_after)\s*:\s*[^,\s]*")
_DIRECTIVE_SEPARATOR = re.compile(r"[\s,;]+")
# Google does not use a rel="canonical" link that has one of these attributes.
_CANONICAL_SELECTOR = "link[rel~=canonical i][href]:not([hreflang], [lang], [media], [type])"
_ALTERNATE_SELECTOR = "link[rel~=alternate i][hreflang][href]"


class MetaRefresh(NamedTuple):
    delay: float
    url: str


class HtmlPage:
    """`charset` is the Content-Type parameter. Every URL property is an absolute HTTP(S) URL, or None."""

    def __init__(self, data: bytes, url: str = "", charset: str | None = None) -> None:
        self._data, self._charset, self.url = data, charset, url
        self.document = self._parse_document(scripting=False)
        self.base_url = self.document.base_url(url)
        self._meta_contents: dict[str, list[str]] = {}
        for meta in self.document.iter_elements("meta"):
            name = meta.attr("name") or meta.attr("property") or ""
            self._meta_contents.setdefault(name.strip().lower(), []).append(meta.attr("content") or "")

    @property
    def title(self) -> str | None:
        titles = (title for title in self.document.iter_elements("title") if title.namespace.value == "html")
        return next((_collapse_whitespace(title.text) for title in titles), None) or self._get_meta("og:title")

    @property
    def description(self) -> str | None:
        return self._get_meta("description") or self._get_meta("og:description")

    @property
    def language(self) -> str | None:
        root = self.document.root
        return _collapse_whitespace(root.attr("lang") or root.attr("xml:lang") or "") or None if root else None

    @property
    def favicon_url(self) -> str | None:
        hrefs = (*self._list_hrefs("link[rel~=icon i]"), *self._list_hrefs("link[rel~=apple-touch-icon i]"))
        return next(filter(None, map(self.resolve_url, hrefs)), None)

    @property
    def image_url(self) -> str | None:
        return self.resolve_url(self._get_meta("og:image"))

    @property
    def canonical_urls(self) -> tuple[str, ...]:
        urls = (self.resolve_url(link.attr("href")) for link in self._head.select(_CANONICAL_SELECTOR))
        return tuple(dict.fromkeys(url.partition("#")[0] for url in urls if url))

    @property
    def alternates(self) -> tuple[tuple[str, str], ...]:
        """The language and the URL of each hreflang link."""
        links = self._head.select(_ALTERNATE_SELECTOR)
        pairs = (((link.attr("hreflang") or "").strip(), self.resolve_url(link.attr("href"))) for link in links)
        return tuple(dict.fromkeys((language, url) for language, url in pairs if language and url))

    @property
    def refresh(self) -> MetaRefresh | None:
        """The `<meta http-equiv="refresh">`, if it leads to another URL."""
        delay, target = self.document.meta_refresh(self.url) or (0, "")
        url = self.resolve_url(target)
        return MetaRefresh(delay, url) if url and url.partition("#")[0] != self.url else None

    def get_robots_directives(self, crawler: str = "googlebot") -> frozenset[str]:
        """Return the directives that apply to `crawler`. Google obeys the tag in `<body>` too."""
        contents = (*self._meta_contents.get("robots", ()), *self._meta_contents.get(crawler.lower(), ()))
        return parse_robots_directives(",".join(contents))

    def find_sitemap_links(self) -> list[str]:
        """Return the `href` of each link to a sitemap, as written."""
        return self._list_hrefs("link[rel~=sitemap i]")

    def find_feed_links(self) -> list[str]:
        """Return the `href` of each link to a feed, as written."""
        return self._list_hrefs(", ".join(f'link[rel~=alternate i][type="{name}" i]' for name in _FEED_TYPES))

    @cached_property
    def _head(self) -> turbohtml.Node:
        """Google accepts canonical and hreflang links only in `<head>`, which ends at the first body element.

        It renders with scripting enabled, so an `<img>` inside `<noscript>` does not end the head.
        """
        document = self.document
        if document.select_one("head > noscript") and document.select_one("body link"):
            document = self._parse_document(scripting=True)
        return document.select_one("head") or document

    def _parse_document(self, *, scripting: bool) -> turbohtml.Document:
        try:
            document = turbohtml.parse(
                self._data,
                encoding=self._charset,
                positions=False,
                scripting=scripting,
                allow_declarative_shadow_roots=False,
            )
        except LookupError:  # Browsers ignore a charset that is not in the Encoding Standard.
            self._charset = None
            return self._parse_document(scripting=scripting)
        return document.remove("template:not([shadowrootmode])")

    def _get_meta(self, name: str) -> str | None:
        return next(filter(None, map(_collapse_whitespace, self._meta_contents.get(name, ()))), None)

    def _list_hrefs(self, selector: str) -> list[str]:
        return [href for link in self.document.select(selector) if (href := (link.attr("href") or "").strip())]

    def resolve_url(self, href: str | None) -> str | None:
        """Return the absolute URL of a reference in this page, or None unless it is HTTP(S)."""
        if href and href == self.url == self.base_url:  # Most canonical links.
            return href
        with suppress(SitemapError):
            return parse_url(href, self.base_url).href if href and not href.isspace() else None
        return None


def trim_to_metadata(data: bytes) -> bytes:
    """Return a prefix with every `<meta>`, `<link>` and `<base>` tag. Parsing the rest would take most of the time."""
    last_tag = max(map(data.lower().rfind, (b"<meta", b"<link", b"<base")))
    end = data.find(b"<", last_tag + _MAX_TAG_BYTES)
    return data[:end] if last_tag >= 0 and end >= 0 else data  # UTF-16 has no such bytes.


def parse_robots_directives(text: str) -> frozenset[str]:
    """Return the valueless directives in lower case. `none` is expanded, except in `max-image-preview:none`."""
    directives = frozenset(_DIRECTIVE_SEPARATOR.split(_VALUED_DIRECTIVE.sub("", text.lower())) if text else ())
    return directives | {"noindex", "nofollow"} if "none" in directives else directives


def parse_refresh_header(value: str, url: str) -> MetaRefresh | None:
    """Parse the `Refresh` header of the response for `url`. It has the syntax of the meta tag."""
    return HtmlPage(f'<meta http-equiv=refresh content="{escape(value)}">'.encode(errors="replace"), url).refresh


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
