"""The result of a crawl."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from siteatlas.core.results import Result
from siteatlas.core.text import format_count
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, Scan
from siteatlas.model.schema import LIST_DTYPES, conform_to_schema
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import redact_url
lazy from siteatlas.core.notebook import render_result_html

PAGE_SCHEMA = pl.Schema(
    {
        "url": pl.String(),
        "status": pl.UInt16(),
        **dict.fromkeys(("content_type", "redirect_url", "skip_reason", "canonical_url"), pl.String()),
        **dict.fromkeys(("noindex", "indexable"), pl.Boolean()),
        "alternates": pl.List(pl.Struct({"hreflang": pl.String, "href": pl.String})),
        **dict.fromkeys(("title", "description", "h1", "language"), pl.String()),
        "word_count": pl.UInt32(),
        "content_hash": pl.String(),
        **dict.fromkeys(("depth", "inlink_count"), pl.UInt32()),
        "in_sitemap": pl.Boolean(),
        **dict.fromkeys(("lastmod", "error", "error_kind"), pl.String()),
        "internal": pl.Boolean(),
        "final_url": pl.String(),
        **dict.fromkeys(("final_status", "redirect_count"), pl.UInt16()),
        "redirect_loop": pl.Boolean(),
        "noindex_source": pl.String(),
        "canonical_urls": pl.List(pl.String),
        "challenge": pl.Boolean(),
        "duplicate_of": pl.String(),
        **dict.fromkeys(("broken", "soft_404"), pl.Boolean()),
    }
)
LINK_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("source_url", "target_url", "text"), pl.String()),
        **dict.fromkeys(("nofollow", "internal"), pl.Boolean()),
    }
)
_SITEMAP_COLUMNS = ("loc", "lastmod", "changefreq", "priority", "alternates", "images", "videos", "news")


@dataclass(frozen=True, eq=False, repr=False)
class Crawl(Result):
    """The pages of a site and the links between them. As a source, it stands for its indexable pages."""

    pages: pl.DataFrame
    links: pl.DataFrame
    texts: pl.DataFrame
    """For each HTML page: `url`, `title`, `h1`, `headings`, and `text`, the start of its main content."""
    sitemap: Scan | None
    """The site's sitemaps. None if it has none."""
    source: str
    start_url: str
    origin: str | None
    """The origin that the pages were fetched from. None for a build directory."""
    links_complete: bool
    """Whether the links of every page are known, so that a page with no depth is an orphan."""
    sitemap_complete: bool
    """Whether every sitemap was read, so that `in_sitemap` is true for every listed page."""
    directory: Path | None = None

    @property
    def indexable_pages(self) -> pl.DataFrame:
        return self.pages.filter("indexable")

    @property
    def orphans(self) -> pl.DataFrame:
        """The listed pages that no path of links from the start page reaches. Empty unless `links_complete`."""
        return self.pages.filter("in_sitemap", "internal", pl.col("depth").is_null() & self.links_complete)

    @property
    def unlisted(self) -> pl.DataFrame:
        """The indexable pages that are in no sitemap. Empty unless `sitemap_complete`."""
        return self.pages.filter("indexable", ~pl.col("in_sitemap") & self.sitemap_complete)

    @cached_property
    def broken_links(self) -> pl.DataFrame:
        """One row for each link to a broken URL. `status` is that at the end of its redirects."""
        targets = self.pages.filter("broken").select(target_url="url", status="final_status", error="error")
        links = self.links.filter(pl.col("target_url").is_in(targets["target_url"].implode()))
        return targets.join(links.drop("nofollow"), "target_url", maintain_order="left_right")

    def to_scan(self) -> Scan:
        """Return the indexable pages as entries. Every field comes from the sitemaps, except a page's own hreflang."""
        pages = self.indexable_pages
        entries = pl.DataFrame({"key": compute_url_keys(pages["url"]), "url": pages["url"]})
        if self.sitemap is not None:
            listed = conform_to_schema(self.sitemap.entries, _SITEMAP_COLUMNS)
            listed = listed.with_columns(key=compute_url_keys(listed["loc"])).unique("key", keep="first")
            entries = entries.join(listed, "key", "left", maintain_order="left")
        entries = conform_to_schema(entries, _SITEMAP_COLUMNS).with_columns(
            pl.col(LIST_DTYPES).fill_null([]), loc=pl.coalesce("loc", pages["url"]), sitemap=pl.lit(self.source)
        )
        if (has_alternates := pages["alternates"].list.len() > 0).any():
            alternates = self._convert_alternates(pages["alternates"])
            entries = entries.with_columns(alternates=pl.when(has_alternates).then(alternates).otherwise("alternates"))
        notes = self.notes
        if (error_pages := self.pages.filter("soft_404", "internal", ~pl.col("in_sitemap"))).height:
            count, url = format_count(error_pages.height, "page"), redact_url(error_pages["url"][0])
            notes += (f"left out {count} with a not-found message and status 200, such as {url}",)
        status = DocumentStatus.READ if self.complete else DocumentStatus.PARTIAL
        document = DocumentInfo(self.source, status=status, kind=DocumentKind.TABLE, entries=entries.height)
        return Scan(
            conform_to_schema(entries, (*_SITEMAP_COLUMNS[:4], "modified", "sitemap", *_SITEMAP_COLUMNS[4:])),
            (document,),
            self.problems,
            self.source,
            self.origin,
            notes=notes,
            directory=self.directory,
            crawl=self,
        )

    def _convert_alternates(self, alternates: pl.Series) -> pl.Series:
        """Convert to the entry table's type. A duplicate becomes its page, and a non-indexable target is omitted."""
        is_rejected = pl.col("internal") & pl.col("status").is_not_null() & ~pl.col("indexable")
        rejected = self.pages.filter(is_rejected, pl.col("duplicate_of").is_null())["url"].implode()
        hreflang, href = pl.element().struct.field("hreflang"), pl.element().struct.field("href")
        href = href.replace(dict(self.pages.select("url", "duplicate_of").drop_nulls().rows()))
        record = pl.struct(rel=pl.lit("alternate"), hreflang=hreflang, href=href, media=pl.lit(None, pl.String))
        return alternates.list.eval(record.filter(~href.is_in(rejected))).cast(LIST_DTYPES["alternates"])

    @property
    def summary(self) -> str:
        return f"{format_count(self.pages.height, 'URL')}, {format_count(self.links.height, 'link')}"

    def __repr__(self) -> str:
        return f"<Crawl {self.source}: {self.summary}, {'complete' if self.complete else 'INCOMPLETE'}>"

    def _repr_html_(self) -> str:
        pages = self.pages.select("url", "status", "indexable", "depth", "in_sitemap", "title")
        return render_result_html(f"{self.source}: {self.summary}", self.problems, pages)
