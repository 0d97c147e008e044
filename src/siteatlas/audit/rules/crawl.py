"""Rules that compare the sitemaps with a crawl."""

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import EntryBatch, compute_http_origins
from siteatlas.audit.rule import CheckResults, RuleGroup, SkippedCheck, select_occurrences
from siteatlas.core.errors import Option
from siteatlas.urls.classification import ASSET_PATTERN
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.normalization import compute_url_keys

_PAGINATED_URL = r"(?i)/page/[0-9]+(?:/|/index\.html|\.html)?$|/page[0-9]+/?$|[?&]paged?=[0-9]+(?:&|$)"
INCOMPLETE_CRAWL = "the crawl did not read every page"
key = pl.col("key")
group = RuleGroup("crawl", "Crawl comparison")


@group.declare_rule(
    "crawl-page-unlisted",
    "warning",
    "A crawled page is in no sitemap",
    why="Search engines discover it only by links, and detect its changes later. For pagination, the severity is info.",
    fix="Add it to a sitemap if it should be indexed.",
    source="screaming-frog ahrefs",
).add_site_check
def _check_unlisted(context: AuditContext) -> CheckResults:
    export, data = context.crawl_export, context.crawl
    if export is None and data is None:
        yield _skip_without_crawl()
    elif context.partial_scan_reason:
        yield SkippedCheck(context.partial_scan_reason)
    elif data:
        if not data.crawl.links_complete:
            yield SkippedCheck(INCOMPLETE_CRAWL)
        pages = data.pages.filter("indexable", "internal", ~pl.col("is_listed"), ~pl.col("soft_404"))
        is_paginated = key.str.contains(_PAGINATED_URL)
        yield select_occurrences(pages, ~is_paginated)
        yield select_occurrences(
            pages, is_paginated, severity="info", message="A page of a paginated list is in no sitemap"
        )
    elif export is not None:
        # An export also has assets, broken links and the pages of other sites.
        batch = EntryBatch(export.entries.filter(pl.col("exclusion_reason").is_null()))
        is_same_site = _match_sites(batch.origins, context.listed_origins["origin"])
        pages = batch.entries.with_columns(batch.keys).filter(is_same_site, ~key.str.contains(ASSET_PATTERN))
        yield select_occurrences(pages, key.is_first_distinct() & ~key.is_in(context.entries["key"].implode()))


@group.declare_rule(
    "crawl-page-orphaned",
    "warning",
    "A listed page is not reachable through links",
    why="Users cannot navigate to it, and search engines rank it lower.",
    fix="Link to it, or remove it from the sitemap.",
    source="screaming-frog ahrefs",
).add_site_check
def _check_orphaned(context: AuditContext) -> CheckResults:
    export, data, entries = context.crawl_export, context.crawl, context.entries
    if export is None and data is None:
        yield _skip_without_crawl()
    elif data and data.crawl.links_complete:
        internal = data.pages.filter("internal")
        reached = data.pages.filter(pl.col("depth").is_not_null() | ~pl.col("internal"))["key"]
        entries = entries.filter(_match_sites(entries["origin"], compute_http_origins(internal["url"])))
        if entries.is_empty() and context.entries.height:
            yield SkippedCheck("no listed URL is on the crawled site")
        yield select_occurrences(entries, key.is_first_distinct() & ~key.is_in(reached.implode()))
    elif not data and export is not None and export.complete:
        reached = compute_url_keys(export.entries["loc"])
        yield select_occurrences(entries, key.is_first_distinct() & ~key.is_in(reached.implode()))
    else:
        yield SkippedCheck(INCOMPLETE_CRAWL)


def _skip_without_crawl() -> SkippedCheck:
    return SkippedCheck(f"requires {Option('follow_links')} or {Option('crawl')}")


def _match_sites(origins: pl.Series, site_origins: pl.Series) -> pl.Series:
    """Return a mask of the `origins` that are on one of the sites of `site_origins`, or on any if it is empty."""
    sites = set(map(get_site_key, site_origins.drop_nulls().unique()))
    return origins.is_in([name for name in origins.drop_nulls().unique() if not sites or get_site_key(name) in sites])
