"""Read which pages a source lists, and decide which absences prove that a page was removed."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, Problem
from siteatlas.core.options import Options, to_list
from siteatlas.mirroring.response_spool import ResponseSpool
from siteatlas.mirroring.state import SyncState
from siteatlas.model.scan import DocumentInfo, DocumentStatus, Scan
from siteatlas.model.sources import Source
from siteatlas.scanning.filters import EntryFilter
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.outages import OutageDetector
from siteatlas.scanning.scanner import Scanner
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import extract_origin, extract_origins
lazy from siteatlas.scanning.crawl_source import CrawlOperation

_COLUMNS = ("loc", "lastmod", "modified")


class ListingScope(NamedTuple):
    """What a scan covered. Another scan can prove that a page was removed only if it covers at least as much."""

    remote_source: str | None
    follows_links: bool
    restriction: str
    """The options that kept the scan itself from listing every page, as JSON. Empty if there were none."""


@dataclass
class PageListing:
    scan: Scan
    """Without the filters on URLs, with a `key` column, and with each page once."""
    scope: ListingScope
    listed_keys: set[str]

    @cached_property
    def _origins(self) -> set[str | None]:
        return set(extract_origins(self.scan.entries["key"]).unique())

    def select_entries(self, options: Options) -> pl.DataFrame:
        entries = EntryFilter(options).filter_batch(self.scan.entries)
        return entries if options.filters.limit is None else entries.head(options.filters.limit)

    def find_crawled_keys(self, condition: pl.Expr) -> set[str]:
        """Return the keys of the pages that a crawl reached, and whose row meets `condition`."""
        crawl = self.scan.crawl
        return set(compute_url_keys(crawl.pages.filter("internal", condition)["url"])) if crawl is not None else set()

    def covers_page(self, key: str, page_scope: str) -> bool:
        """Return whether the page would be in this listing, had its sitemap or its links not dropped it."""
        scope = ListingScope(*json.loads(page_scope))
        if self.scope.restriction not in ("", scope.restriction) or scope.follows_links != self.scope.follows_links:
            return False
        if scope.remote_source and self.scope.remote_source:
            return scope.remote_source == self.scope.remote_source
        # Local sources have no stable name: each build may be another directory.
        return extract_origin(key) in self._origins or (not self._origins and scope == self.scope)


def build_listing_options(options: Options) -> Options:
    """A page that a filter excludes is still listed. Only a crawl needs its patterns, which bound its requests."""
    filters = options.filters
    patterns = {"include": filters.include, "exclude": filters.exclude} if options.crawl.follow_links else {}
    return options.without_row_filters().replace_keywords(columns=_COLUMNS, **patterns)


async def read_listing(
    source: Source, loader: Loader, detector: OutageDetector, state: SyncState, spool: ResponseSpool
) -> PageListing:
    """`loader` has the options from `build_listing_options`, and `detector` as its observer."""
    scanner, options = Scanner([source], loader), loader.options
    remote_source = scanner.names[0] if scanner.origins[0] else None
    if remote_source and options.crawl.follow_links:
        scanner = Scanner([await CrawlOperation(source, loader, on_response=spool.add_response).crawl_site()], loader)
    scan = await scanner.collect_scan()
    if remote_source and not options.crawl.follow_links:
        outages = detector.find_unreported_outages(map(DocumentInfo.from_record, state.read_roots(remote_source)), scan)
        if (scan := replace(scan, problems=(*scan.problems, *outages))).complete and not options.filters.sitemaps:
            state.save_roots(remote_source, [asdict(info) for info in scan.documents if info.parent is None])
    if scan.truncated:
        reason = f"it was saved with {Option('limit')}, so it lists only some of the pages"
        scan = replace(scan, problems=(*scan.problems, Problem(Code.LIMIT_EXCEEDED, reason, scan.source, lost=True)))

    keys = await run_in_worker(compute_url_keys, scan.entries["loc"])
    scan = replace(scan, entries=scan.entries.with_columns(key=keys).filter(keys.is_first_distinct()))
    filters, skipped = options.filters, [info.url for info in scan.documents if info.status == DocumentStatus.SKIPPED]
    restrictions = {
        "sitemaps": to_list(filters.sitemaps) or skipped,
        "include": to_list(filters.include),
        "exclude": to_list(filters.exclude),
        "max_link_depth": options.crawl.max_link_depth,
    }
    restrictions = {name: value for name, value in restrictions.items() if value not in (None, [])}
    scope = ListingScope(remote_source, scan.crawl is not None, json.dumps(restrictions) if restrictions else "")
    return PageListing(scan, scope, set(keys.to_list()))
