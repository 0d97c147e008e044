"""What a crawl keeps of each page, and the tables that are built from it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import batched
from math import inf

import polars as pl
from xxhash import xxh3_128_hexdigest

from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.crawling.analysis import PageAnalysis
from siteatlas.crawling.link_graph import LinkGraph, StringColumnBuilder
from siteatlas.crawling.responses import OTHER_SCHEME_REDIRECT, PageResponse, SkipReason
from siteatlas.crawling.soft_404 import is_soft_404
from siteatlas.model.crawl import PAGE_SCHEMA

_MAX_TEXT_LENGTH = 4000
_MAX_LONG_TEXT_LENGTH, _MAX_LONG_TEXT_PAGES = 50_000, 2000
_MAX_FIELD_LENGTH = 1000
_BLOCK_ROWS = 2000
_ADDRESS_VARIANT = re.compile(r"^https?://(?:www\.)?|(?:/index(?:\.(?:html?|php))?|\.html?|/)$")
_INCONCLUSIVE_STATUSES = (401, 403, 407, 408, 429)


class PageSkip(StrEnum):
    """The values of the `skip_reason` column."""

    ROBOTS = "robots"
    EXCLUDED = "excluded"
    LIMIT = "limit"


@dataclass(slots=True)
class PageRecord:
    response: PageResponse
    """Without its headers, body and HTML."""
    redirect: int | None = None
    canonicals: tuple[int, ...] = ()
    alternates: tuple[tuple[str, int], ...] = ()
    title: str | None = None
    description: str | None = None
    h1: str | None = None
    language: str | None = None
    word_count: int | None = None
    content_hash: str | None = None
    fingerprint: int | None = None
    """A hash of the title, the main text, and the link paths. None unless the page is HTML."""
    is_app_shell: bool = False


class PageStore:
    """Pages are identified by their index in `graph`."""

    def __init__(self, graph: LinkGraph, max_redirects: int) -> None:
        self.graph, self._max_redirects = graph, max_redirects
        self.records: dict[int, PageRecord] = {}
        self.skips: dict[int, tuple[PageSkip, str | None]] = {}
        """For each URL that the crawler chose not to request: the category, and a description of a limit."""
        self.listed: dict[int, str | None] = {}
        """The `lastmod` of each URL in the sitemaps."""
        self._text_pages: list[int] = []
        self._headings, self._texts = StringColumnBuilder(), StringColumnBuilder()
        self._long_texts: list[str] = []
        """Replaces `_texts` in a small crawl, where move detection can afford to compare whole pages."""

    def add_response(self, index: int, response: PageResponse, html: PageAnalysis | None, *, with_links: bool) -> str:
        """Record `response` and the analysis of its HTML, and return its main text."""
        graph, text = self.graph, ""
        record = self.records[index] = PageRecord(response)
        if response.redirect_url:
            record.redirect = graph.add_url(response.redirect_url, index)
        record.canonicals = tuple(graph.add_url(url, index) for url in response.canonical_urls)
        alternates = dict.fromkeys((*response.alternates, *(html.alternates if html else ())))
        record.alternates = tuple((language, graph.add_url(url, index)) for language, url in alternates)
        if html:
            record.title, record.description = _truncate_field(html.title), _truncate_field(html.description)
            record.language, links = _truncate_field(html.language), html.links
            if with_links:
                if response.nofollow:
                    links = links._replace(nofollow=[True] * len(links.hrefs))
                graph.add_links(index, html.base_url, links)
            h1, headings, text, record.word_count, record.is_app_shell = html.content
            record.h1, record.content_hash = _truncate_field(h1), xxh3_128_hexdigest(text.encode()) if text else None
            hrefs = "\n".join(links.hrefs)
            link_paths = re.sub(r"[?;][^\n]*", "", hrefs) if "=" in hrefs else hrefs
            record.fingerprint = hash((record.title, record.content_hash, link_paths))
            self._text_pages.append(index)
            self._headings.append_strings([headings[:_MAX_TEXT_LENGTH]])
            self._texts.append_strings([text[:_MAX_TEXT_LENGTH]])
            if len(self._text_pages) <= _MAX_LONG_TEXT_PAGES:
                self._long_texts.append(text[:_MAX_LONG_TEXT_LENGTH])
            else:
                self._long_texts.clear()
        return text

    def resolve_redirects(self, index: int) -> tuple[int, int, bool]:
        """Return the last URL of the redirects from `index`, their number, and whether they loop or are too many."""
        chain = [index]
        while (record := self.records.get(chain[-1])) and record.redirect is not None:
            if record.redirect in chain or len(chain) > self._max_redirects:
                return record.redirect, len(chain), True
            chain.append(record.redirect)
        return chain[-1], len(chain) - 1, False

    def build_tables(self, start: int | None) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Return the tables of pages, links and texts. Depths are measured from `start`."""
        graph, duplicates = self.graph, self._find_duplicates()
        depths = {} if start is None else self._compute_depths(start, duplicates)
        # The order of discovery depends on the timing of responses, so it is not used.
        indices = sorted({*self.records, *self.skips}, key=lambda index: (depths.get(index, inf), graph.urls[index]))
        urls, links = pl.Series(graph.urls, dtype=pl.String), graph.build_link_table(indices)
        inlink_counts = _count_inlinks(graph, duplicates)
        rows = (self._build_row(index, duplicates, depths.get(index), inlink_counts.get(index, 0)) for index in indices)
        blocks = (pl.DataFrame(block, PAGE_SCHEMA, orient="row") for block in batched(rows, _BLOCK_ROWS, strict=False))
        pages = pl.concat([PAGE_SCHEMA.to_frame(), *blocks], rechunk=True)
        texts = pl.DataFrame(
            {
                "url": urls.gather(pl.Series(self._text_pages, dtype=pl.UInt32)),
                "headings": self._headings.build_series(),
                "text": self._long_texts or self._texts.build_series(),
            }
        )
        pages = pages.join(texts, "url", "left", maintain_order="left").with_columns(soft_404=is_soft_404())
        # The detection is a heuristic, so a page that the site lists stays indexable.
        pages = pages.with_columns(indexable=pl.col("indexable") & (pl.col("in_sitemap") | ~pl.col("soft_404")))
        texts = pages.select("url", "title", "h1", "headings", "text").drop_nulls("text")
        return pages.drop("headings", "text"), links, texts

    def count_unreached_listed_urls(self, start: int) -> int:
        depths = self._compute_depths(start, self._find_duplicates())
        return sum(self.graph.internal[index] and index not in depths for index in self.listed)

    def _compute_depths(self, start: int, duplicates: dict[int, int]) -> dict[int, int]:
        redirects = {index: record.redirect for index, record in self.records.items() if record.redirect is not None}
        urls = self.graph.urls
        # A link to `/a/?ref=x` leads to its canonical URL `/a/`, even if parts of the page vary.
        canonicals = {
            index: record.canonicals[0]
            for index, record in self.records.items()
            if record.canonicals not in ((), (index,))
            and _strip_variant(urls[index]) == _strip_variant(urls[record.canonicals[0]])
        }
        return self.graph.compute_depths(start, canonicals | duplicates | redirects)

    def _build_row(
        self, index: int, duplicates: Mapping[int, int], depth: int | None, inlink_count: int
    ) -> tuple[object, ...]:
        """Return the values of `PAGE_SCHEMA`."""
        urls = self.graph.urls
        record = self.records.get(index) or PageRecord(PageResponse(urls[index]))
        response = record.response
        skip, error = self.skips.get(index, (None, None))
        if response.skip_reason in (SkipReason.ROBOTS, SkipReason.ROBOTS_UNAVAILABLE):
            skip = PageSkip.ROBOTS
        elif response.skip_reason:
            skip = PageSkip.LIMIT if response.skip_reason.is_loss else PageSkip.EXCLUDED
        last_index, redirect_count, is_loop = self.resolve_redirects(index)
        last = None if is_loop or last_index not in self.records else self.records[last_index].response
        error_kind: str | None = None
        if is_loop:
            error, error_kind = "it redirects in a loop, or too often", ProblemKind.REDIRECT_LOOP
        elif last and last.error and last.skip_reason != SkipReason.ROBOTS:
            error, error_kind = last.error.reason, last.error.kind or None
        canonicals = [urls[canonical] for canonical in record.canonicals]
        alternates = [{"hreflang": language, "href": urls[target]} for language, target in record.alternates]
        is_indexable = self._is_indexable(index, record) and index not in duplicates
        return (
            *(urls[index], response.status, response.content_type, response.redirect_url, skip and skip.value),
            *(next(iter(canonicals), None), bool(response.noindex_source), is_indexable, alternates),
            *(record.title, record.description, record.h1, record.language, record.word_count, record.content_hash),
            *(depth, inlink_count, index in self.listed, self.listed.get(index), error, error_kind and str(error_kind)),
            self.graph.internal[index],
            *(urls[last_index] if redirect_count else None, last and last.status, redirect_count, is_loop),
            *(response.noindex_source, canonicals, bool(last and last.is_challenge)),
            *(urls[duplicates[index]] if index in duplicates else None, is_loop or bool(last and _is_broken(last))),
            False,  # `soft_404` is computed from the whole table.
        )

    def _is_indexable(self, index: int, record: PageRecord) -> bool:
        """Google ignores canonical links that conflict, so one that names the page itself is enough."""
        response = record.response
        is_page = index in self.listed or (self.graph.internal[index] and record.fingerprint is not None)
        is_canonical = not record.canonicals or index in record.canonicals
        is_blocked = response.noindex_source or response.is_disallowed_for_crawler or index in self.skips
        return is_page and is_canonical and response.ok and response.status == 200 and not is_blocked

    def _find_duplicates(self) -> dict[int, int]:
        """Map each unlisted spelling of a page (`/a/index.html`, `/a`, `/a/?ref=x`) to the preferred one (`/a/`)."""
        urls = self.graph.urls
        groups: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        for index, record in self.records.items():
            if record.fingerprint is not None and record.response.ok:
                groups[_strip_variant(urls[index]), record.fingerprint].append(index)

        def rank_spelling(index: int) -> tuple[bool | str, ...]:
            url, record = urls[index], self.records[index]
            is_directory_path = record.response.document_url is not None
            is_indexable = self._is_indexable(index, record)
            return (
                not is_indexable,
                index not in self.listed,
                "?" in url,
                "/index" in url[-11:],
                is_directory_path,
                url,
            )

        duplicates = {}
        for group in (group for group in groups.values() if len(group) > 1):
            preferred, *others = sorted(group, key=rank_spelling)
            query = urls[preferred].partition("?")[2]
            for index in others:
                if index not in self.listed and query in ("", urls[index].partition("?")[2]):
                    duplicates[index] = preferred
        return duplicates


def _strip_variant(url: str) -> str:
    return _ADDRESS_VARIANT.sub("", url.partition("?")[0])


def _count_inlinks(graph: LinkGraph, duplicates: Mapping[int, int]) -> Counter[int]:
    """Count the other pages that link to each URL. A page and its duplicates are one page."""
    counts: Counter[int] = Counter()
    for source, links in graph.targets.items():
        if source not in duplicates:
            targets = set(links)
            targets.update([duplicates[target] for target in targets if target in duplicates])
            counts.update(targets - {source})
    return counts


def _is_broken(response: PageResponse) -> bool:
    """A refusal of this tool, or a URL that was not requested, is not known to be broken."""
    if response.skip_reason or response.is_challenge or response.status in _INCONCLUSIVE_STATUSES:
        return False
    if response.error:
        return response.error.kind != OTHER_SCHEME_REDIRECT
    return 300 <= (response.status or 0) < 600  # A 3xx response here has no `Location`.


def _truncate_field(text: str | None) -> str | None:
    return text and text[:_MAX_FIELD_LENGTH]
