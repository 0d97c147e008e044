"""A crawl's tables, joined with the audited sitemaps."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from siteatlas.audit.entry_batch import LOCATION_COLUMNS
from siteatlas.model.crawl import Crawl
from siteatlas.urls.columns import map_distinct
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import redact_url

_MAX_NAMED_REFERRERS = 3


@dataclass(frozen=True)
class CrawlData:
    crawl: Crawl
    entries: pl.DataFrame
    sitemap_alternates: pl.DataFrame | None
    has_same_sitemaps: bool
    """False for a separate crawl, whose `in_sitemap` describes other sitemaps."""

    @cached_property
    def pages(self) -> pl.DataFrame:
        """The crawl's pages with `LOCATION_COLUMNS`, `key` and `is_listed`."""
        pages = self.crawl.pages.with_columns(key=compute_url_keys(self.crawl.pages["url"]))
        listed = self.entries.select(*LOCATION_COLUMNS, "key").unique("key", keep="first")
        pages = pages.join(listed, "key", "left", maintain_order="left")
        return pages.with_columns(
            loc=pl.coalesce("loc", "url"),
            is_listed=pl.col("loc").is_not_null() | (pl.col("in_sitemap") & self.has_same_sitemaps),
        )

    @cached_property
    def page_alternates(self) -> pl.DataFrame:
        """One row per hreflang link of a page. `page` and `target` are hashes of keys, as in `sitemap_alternates`."""
        pages = self.pages.filter(pl.col("alternates").list.len() > 0)
        links = pages.select(*LOCATION_COLUMNS, "indexable", "alternates", page=pl.col("key").hash())
        links = links.explode("alternates").unnest("alternates")
        return links.with_columns(target=compute_url_keys(links["href"]).hash())

    @cached_property
    def all_alternates(self) -> pl.DataFrame:
        """`page` and `target` of the hreflang links in both pages and sitemaps."""
        tables = (self.page_alternates, self.sitemap_alternates)
        return pl.concat(table.select("page", "target") for table in tables if table is not None)

    def join_referrers(self, pages: pl.DataFrame) -> pl.DataFrame:
        """Return the `pages` that another page links to, with a description of those pages in `referrers`."""
        source, target = pl.col("source_url"), pl.col("target_url")
        links = self.crawl.links.select(source, target).filter(target.is_in(pages["url"].implode()))
        # A duplicate URL of a page has the same links as the page.
        duplicates = self.pages.filter(pl.col("duplicate_of").is_not_null())["url"].implode()
        links = links.filter(~source.is_in(duplicates)).unique(maintain_order=True)
        links = links.with_columns(map_distinct(links["source_url"], redact_url))
        remainder = pl.len().cast(pl.Int64) - _MAX_NAMED_REFERRERS
        names = source.head(_MAX_NAMED_REFERRERS).str.join(", ")
        referrers = links.group_by(url=target).agg(names=names, remainder=remainder)
        suffix = pl.when(pl.col("remainder") > 0).then(pl.format(" and {} more", "remainder"))
        description = pl.concat_str(pl.lit("linked from "), "names", suffix, ignore_nulls=True)
        return pages.join(referrers.select("url", referrers=description), "url", maintain_order="left")
