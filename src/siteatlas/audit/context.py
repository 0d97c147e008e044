"""The input of the site checks: everything that is known after the scan."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

from siteatlas.audit.entry_batch import LOCATION_COLUMNS, EntryBatch, find_origin_runs
from siteatlas.audit.observer import AuditObserver
from siteatlas.audit.options import AuditOptions
from siteatlas.core.errors import Problem, ProblemLog, SitemapError
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, FoundBy, Scan
from siteatlas.model.schema import create_empty_table
from siteatlas.model.sources import Target
from siteatlas.parsing.frames import build_frame
from siteatlas.parsing.locs import validate_loc
from siteatlas.parsing.robots_policy import RobotsPolicy
from siteatlas.scanning.loader import Loader
from siteatlas.urls.hosts import get_hostname, get_site_key
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import get_origin, redact_url, to_request_url
lazy from siteatlas.audit.crawl_data import CrawlData

type OptionalCrawlData = CrawlData | None
type Occurrence = tuple[str | None, str | None, int | None, str | None]
"""The URL, sitemap, line and detail."""
_NON_SITEMAP_KINDS = (DocumentKind.ROBOTS, DocumentKind.TABLE, DocumentKind.PAGE)
RETAINED_COLUMNS = ("loc", "lastmod", "modified", "sitemap", "line")


class BatchAccumulator:
    """Retains the columns of each batch that the site checks need."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.entries: list[pl.DataFrame] = []
        self.alternates: list[pl.DataFrame] = []
        self.media: list[pl.DataFrame] = []
        self.add_batch(EntryBatch(create_empty_table(columns)))

    def add_batch(self, batch: EntryBatch) -> None:
        def has_items(*names: str) -> pl.Expr:
            return pl.any_horizontal(
                False, *(pl.col(name).list.len() > 0 for name in names if name in batch.extensions)
            )

        flags = {"has_news": has_items("news"), "has_media": has_items("images", "videos")}
        self.entries.append(
            batch.entries.select(*RETAINED_COLUMNS, batch.keys, batch.origins, batch.variant_hashes, **flags)
        )
        if "alternates" in batch.extensions:
            self.alternates.append(batch.alternates.select(*LOCATION_COLUMNS, "hreflang", "href", "page", "target"))
        if "images" in batch.extensions:
            self.media.append(batch.images.select(*LOCATION_COLUMNS, url="item_loc", kind=pl.lit("Image")))
        for name in ("thumbnail_loc", "content_loc", "player_loc") if "videos" in batch.extensions else ():
            self.media.append(batch.videos.select(*LOCATION_COLUMNS, url=name, kind=pl.lit("Video")))


@dataclass(frozen=True, eq=False)
class AuditedRobots:
    name: str
    size: int
    policy: RobotsPolicy
    error: SitemapError | None
    """Why its rules are unknown. An absent file has no error, and allows everything."""
    sitemap_lines: list[tuple[str, int | None]]
    """Each `Sitemap:` value as written, with its line number."""
    declared_urls: set[str]
    problems: list[Problem]


@dataclass
class AuditContext:
    scan: Scan
    loader: Loader
    observer: AuditObserver
    options: AuditOptions
    entries: pl.DataFrame
    alternates: pl.DataFrame | None
    media: pl.DataFrame | None
    robots: dict[str, AuditedRobots] = field(default_factory=dict)
    """By the origin that each applies to."""
    pages: pl.DataFrame | None = None
    baseline: Scan | None = None
    crawl_export: Scan | None = None
    crawl: OptionalCrawlData = None

    @cached_property
    def sitemaps(self) -> dict[str, DocumentInfo]:
        """The sitemaps, indexes and feeds that were read, by name."""
        read = (info for info in self.scan.documents if info.status in (DocumentStatus.READ, DocumentStatus.PARTIAL))
        return {info.url: info for info in read if info.kind not in _NON_SITEMAP_KINDS}

    @cached_property
    def indexes(self) -> dict[str, DocumentInfo]:
        return {name: info for name, info in self.sitemaps.items() if info.kind == DocumentKind.INDEX}

    @property
    def targets(self) -> dict[str, Target]:
        return self.observer.targets

    @property
    def robots_files(self) -> list[AuditedRobots]:
        return list(dict.fromkeys(self.robots.values()))

    def add_robots(self, origin: str, file: AuditedRobots) -> None:
        self.robots[origin] = file
        vars(self).pop("declaring_origins", None)

    @property
    def partial_scan_reason(self) -> str | None:
        """Why a URL that is not in `entries` can still be listed, or None if the scan has every URL."""
        filters = self.loader.options.filters
        if not self.scan.complete or self.scan.truncated:
            return "some sitemaps were not read"
        is_filtered = filters.include or filters.exclude or filters.sitemaps or filters.since or filters.until
        return "a filter excludes URLs" if is_filtered else None

    @cached_property
    def origin_runs(self) -> tuple[pl.DataFrame, pl.Series]:
        return find_origin_runs(self.entries)

    @cached_property
    def listed_origins(self) -> pl.DataFrame:
        """Each distinct pair of `sitemap` and `origin`."""
        return self.origin_runs[0].drop_nulls("origin").unique().sort("sitemap", "origin")

    @cached_property
    def similar_entries(self) -> pl.DataFrame:
        """The entries that have the same `variant_hash` as another. Usually there are few."""
        hashes = self.entries["variant_hash"]
        return self.entries.clear() if hashes.n_unique() == len(hashes) else self.entries.filter(hashes.is_duplicated())

    def find_disallowed(self, urls: pl.Series, origins: pl.Series, *agents: str) -> pl.Series:
        """Return a mask of the `urls` that their origin's robots.txt, if it is known, disallows for `agents`."""
        mask = pl.repeat(False, len(urls), eager=True)
        for origin, file in self.robots.items():
            if file.policy.has_disallow_rules(*agents) and len(indices := (origins == origin).arg_true()):
                mask = mask.scatter(indices, file.policy.find_disallowed(urls.gather(indices), *agents))
        return mask

    @cached_property
    def index_entries(self) -> pl.DataFrame:
        """The entries of all indexes. `loc` is resolved and redacted, and `key` is computed before redaction."""
        results = ((name, result) for name, result in self.observer.indexes.items() if name in self.indexes)
        indexes = [(name, result.address, result.parsed) for name, result in results if result.parsed]
        if not indexes:
            return create_empty_table(self.loader.columns)
        children = [
            (name, url := validate_loc(loc, None, base_url, ProblemLog()), url and redact_url(url))
            for name, base_url, parsed in indexes
            for loc, _ in parsed.children[: parsed.entry_count]
        ]
        resolved = pl.DataFrame(children, dict.fromkeys(("sitemap", "key", "loc"), pl.String), orient="row")
        rows = build_frame([parsed.rows for *_, parsed in indexes], self.loader.columns)
        rows = rows.with_columns(resolved).drop_nulls("loc")
        return rows.with_columns(key=compute_url_keys(rows["key"]))

    def locate_document(self, info: DocumentInfo, detail: str | None = None) -> Occurrence:
        """Return an occurrence for the whole document."""
        return info.address or info.url, info.url, None, detail

    def locate_violations(
        self, describe: Callable[[DocumentInfo], str | Literal[False] | None]
    ) -> Iterator[Occurrence]:
        """Yield an occurrence for each sitemap for which `describe` returns a detail."""
        return (self.locate_document(info, detail) for info in self.sitemaps.values() if (detail := describe(info)))

    def locate_reference(self, name: str, parent: str | None, detail: str | None = None) -> Occurrence:
        """Return an occurrence at the line of the index `parent` that lists the document `name`."""
        target = self.targets.get(name)
        url = redact_url(target.url) if target and target.url else name
        return url, parent or name, self._reference_lines.get((parent, url)), detail

    @cached_property
    def _reference_lines(self) -> dict[tuple[str | None, str], int]:
        lines = {}
        for loc, index_name, line in self.index_entries.select(LOCATION_COLUMNS).reverse().iter_rows():
            lines[index_name, loc] = line
            with suppress(SitemapError):
                lines[index_name, to_request_url(loc)] = line
        return lines

    def get_addresses(self, info: DocumentInfo) -> list[str]:
        """Return the document's final URL, and its requested URL unless a redirect only changed scheme or `www.`."""
        addresses = []
        target = self.targets.get(info.url)
        with suppress(SitemapError):
            addresses.append(to_request_url(info.address or ""))
            if info.redirects and target and target.url:
                final, requested = get_origin(addresses[0]), get_origin(target.url)
                if final == requested or get_site_key(final) != get_site_key(requested):
                    addresses.append(target.url)
        return addresses

    @cached_property
    def declaring_origins(self) -> dict[str, set[str]]:
        """For each document, the origins whose robots.txt declares it or one of its ancestors."""
        direct = defaultdict(set)
        for origin, file in self.robots.items():
            for url in file.declared_urls:
                direct[redact_url(url)].add(origin)
        origins: dict[str, set[str]] = defaultdict(set)
        for info in self.scan.documents:
            origins[info.url] |= direct[info.url] | direct[info.address or ""] | origins[info.parent or ""]
            if info.found_by == FoundBy.ROBOTS and not origins[info.url]:  # A relative URL, or a snapshot.
                origins[info.url] |= {self.scan.origin or next(iter(self.robots), "")}
        return origins

    def is_origin_allowed(self, info: DocumentInfo, origin: str) -> bool:
        """Whether a sitemap with a known address may list URLs of `origin`."""
        if origin in map(get_origin, self.get_addresses(info)) or origin in self.declaring_origins[info.url]:
            return True
        hosts = (host.lower().rstrip("/") for host in self.options.verified_hosts)
        return not {origin, origin.partition("://")[2], get_hostname(origin)}.isdisjoint(hosts)
