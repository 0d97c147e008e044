"""The URLs that a crawl knows, each with an integer index, and the links between them."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate, batched, chain, compress

import polars as pl

from siteatlas.core.errors import SitemapError
from siteatlas.crawling.traps import strip_session_id
from siteatlas.model.crawl import LINK_SCHEMA
from siteatlas.parsing.page_content import PageLinks
from siteatlas.urls.columns import update_where
from siteatlas.urls.origins import split_origin
from siteatlas.urls.parse import parse_url

NO_URL = -1
_MAX_CACHED_HREFS = 200_000
_MAX_ANCHOR_TEXT_LENGTH = 200
_BLOCK_PAGES = 1000
_BUFFER_CHARACTERS = 2_000_000
# Cloudflare replaces each mailto: link with this path, which returns 404, and restores it with JavaScript.
_EMAIL_PROTECTION_PATH = "/cdn-cgi/l/email-protection"
# An escape of a reserved character differs from the character, so only its case is normalized.
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_RESERVED = "%/?#:@!$&'()*+,;="


class StringColumnBuilder:
    """Moves strings into Polars in blocks, where they take a fraction of the memory of Python objects."""

    def __init__(self) -> None:
        self._blocks: list[pl.Series] = []
        self._buffer: list[str] = []
        self._buffered_size = 0

    def append_strings(self, strings: list[str]) -> None:
        self._buffer += strings
        self._buffered_size += sum(map(len, strings)) + 50 * len(strings)
        if self._buffered_size > _BUFFER_CHARACTERS:
            self._blocks.append(pl.Series(self._buffer, dtype=pl.String))
            self._buffer, self._buffered_size = [], 0

    def build_series(self) -> pl.Series:
        return pl.concat([*self._blocks, pl.Series(self._buffer, dtype=pl.String)])


class LinkGraph:
    """Spellings of a URL that differ only in percent-encoding, or in a session ID, have one index."""

    def __init__(self, is_internal: Callable[[str], bool]) -> None:
        self._is_internal = is_internal
        self.urls: list[str] = []
        self.internal: list[bool] = []
        self.discoverers: list[int | None] = []
        """For each URL, the page on which it was first found."""
        self.targets: dict[int, array[int]] = {}
        """For each page, the target of each link. Pages are in the order of `_texts` and `_nofollow`."""
        self.session_url: str | None = None
        """An example, if session IDs were removed."""
        self._indices: dict[str, int] = {}
        self._href_caches: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._cached_count = 0
        self._texts, self._nofollow = StringColumnBuilder(), bytearray()

    def add_url(self, url: str, discoverer: int | None = None) -> int:
        """Return the index of the canonical `url`. A URL with no `discoverer` keeps its session ID."""
        url = url.partition("#")[0]
        if discoverer is not None and (stripped := strip_session_id(url)) != url and self._is_internal(url):
            url, self.session_url = stripped, url
        if (index := self._indices.setdefault(_get_url_key(url), len(self.urls))) == len(self.urls):
            self.urls.append(url)
            self.internal.append(self._is_internal(url))
            self.discoverers.append(discoverer)
        return index

    def is_new_internal_url(self, url: str) -> bool:
        return _get_url_key(strip_session_id(url)) not in self._indices and self._is_internal(url)

    def add_reference(self, href: str, base_url: str, discoverer: int | None = None) -> int:
        """Resolve `href` and return its index, or `NO_URL` unless it is a valid HTTP(S) URL."""
        url = href.partition("#")[0]
        url = split_origin(base_url)[0] + url if url[:1] == "/" and base_url.startswith("http") else url
        if (index := self._indices.get(url)) is not None and self.urls[index] == url and not href.startswith("//"):
            return index  # A known URL in its canonical form needs no parsing.
        try:
            return self.add_url(parse_url(href, base_url).href, discoverer)
        except SitemapError:
            return NO_URL

    def add_links(self, page: int, base_url: str, links: PageLinks) -> None:
        """Resolve and record the links of `page`, except those to another scheme or to a fragment of itself."""
        hrefs, texts, nofollow = links
        if self._cached_count > _MAX_CACHED_HREFS:
            self._href_caches, self._cached_count = defaultdict(dict), 0
        origin = split_origin(base_url)[0] if base_url.startswith("http") else base_url
        cached = map(self._href_caches[origin].get, hrefs)
        targets = [
            self._resolve_href(href, page, base_url, origin) if index is None else index
            for href, index in zip(hrefs, cached, strict=True)
        ]
        if NO_URL in targets:
            is_link = [index != NO_URL for index in targets]
            targets, texts = list(compress(targets, is_link)), list(compress(texts, is_link))
            nofollow = list(compress(nofollow, is_link))
        self.targets[page] = array("I", targets)
        self._texts.append_strings(texts)
        self._nofollow.extend(nofollow)

    def _resolve_href(self, href: str, page: int, base_url: str, origin: str) -> int:
        """The result is cached under the part of `base_url` that it depends on: the origin, or the directory."""
        if href.startswith(_EMAIL_PROTECTION_PATH):
            return NO_URL
        if href.startswith(("/", "https://", "http://")):
            cache = self._href_caches[origin]
        elif href[:1].isalnum() or href.startswith("."):
            cache = self._href_caches[base_url.partition("?")[0].rpartition("/")[0] + "/"]
        elif href.startswith("#") and base_url == self.urls[page]:
            return NO_URL
        else:
            cache = {}
        if (index := cache.get(href)) is None:
            index = self.add_reference(href, base_url, page)
            if not href[:6].lower().startswith(("http:", "https:")) or "://" in href:  # `http:?q` is relative.
                cache[href] = index
                self._cached_count += 1
        return index

    def list_targets(self, pages: Iterable[int]) -> list[int]:
        """Return the distinct link targets of `pages`, in order."""
        return list(dict.fromkeys(chain.from_iterable(self.targets.get(page, ()) for page in pages)))

    def compute_depths(self, start: int, forwards: Mapping[int, int]) -> dict[int, int]:
        """Return the fewest links from `start`. `forwards` maps a redirect or a duplicate to its target, at no cost."""
        depths: dict[int, int] = {}
        candidates, depth = [start], 0
        while candidates:
            level = []
            for index in candidates:
                while index not in depths:
                    depths[index] = depth
                    level.append(index)
                    index = forwards.get(index, index)
            candidates, depth = self.list_targets(level), depth + 1
        return depths

    def build_link_table(self, pages: Iterable[int]) -> pl.DataFrame:
        """Return the links of `pages`, in that order. Working in blocks bounds the memory of intermediate columns."""
        urls, internal = pl.Series(self.urls, dtype=pl.String), pl.Series(self.internal, dtype=pl.Boolean)
        texts, nofollow = (
            self._texts.build_series().rechunk(),
            pl.Series(list(map(bool, self._nofollow)), dtype=pl.Boolean),
        )
        offsets = dict(zip(self.targets, accumulate(map(len, self.targets.values()), initial=0), strict=False))
        blocks = [LINK_SCHEMA.to_frame()]
        for block in batched((page for page in pages if self.targets.get(page)), _BLOCK_PAGES, strict=False):
            spans = [(page, offsets[page], offsets[page] + len(self.targets[page])) for page in block]
            ranges = pl.DataFrame(spans, dict.fromkeys(("page", "start", "end"), pl.UInt32), orient="row")
            sources, rows = ranges.select("page", row=pl.int_ranges("start", "end", dtype=pl.UInt32)).explode("row")
            targets = pl.Series(list(chain.from_iterable(self.targets[page] for page in block)), dtype=pl.UInt32)
            text = texts[rows]
            is_irregular = text.str.contains(r"\s\s|[^\S ]") | (text.str.len_bytes() > _MAX_ANCHOR_TEXT_LENGTH)
            text = update_where(text, is_irregular, _shorten_texts)
            columns = urls[sources], urls[targets], text, nofollow[rows], internal[targets]
            blocks.append(pl.DataFrame(dict(zip(LINK_SCHEMA, columns, strict=True))))
        return pl.concat(blocks, rechunk=False)


def _shorten_texts(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(r"\s+", " ").str.head(_MAX_ANCHOR_TEXT_LENGTH)


def _get_url_key(url: str) -> str:
    return _ESCAPE.sub(_normalize_escape, url) if "%" in url else url


def _normalize_escape(match: re.Match[str]) -> str:
    character = chr(int(match[0][1:], 16))
    return match[0].upper() if character in _RESERVED else character
