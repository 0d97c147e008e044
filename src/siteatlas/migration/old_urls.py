"""Old URLs that BEFORE does not list, and the traffic of each URL: from crawls, exports and access logs."""

import asyncio
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import polars as pl

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.files import record_input
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback
from siteatlas.core.text import format_count
from siteatlas.migration.deployed_site import DeployedSite
from siteatlas.migration.plan import RedirectPlan
from siteatlas.migration.review import RedirectStatus
from siteatlas.migration.site_origins import rank_origins
from siteatlas.model.scan import Scan
from siteatlas.model.schema import conform_to_schema
from siteatlas.model.sources import Source, Upload
from siteatlas.parsing.traffic import TrafficResult, read_traffic
from siteatlas.redirects.rules import RequestUrl
from siteatlas.scanning.api import scan
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import canonicalize_origins, strip_origins

_SCHEMA = {"url": pl.String, "traffic": pl.Int64, "is_extra": pl.Boolean}


@dataclass
class OldUrls:
    """`table` has `url`, which may be a path, `traffic`, and `is_extra`: whether it may be added to BEFORE."""

    table: pl.DataFrame
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _unlisted_urls: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))

    def add_rows(self, table: pl.DataFrame, *, is_extra: bool) -> None:
        self.table = pl.concat([self.table, table.select("url", "traffic", is_extra=is_extra).cast(pl.Schema(_SCHEMA))])

    def extend_scan(self, before: Scan) -> Scan:
        """Return `before` with the URLs that it lacks. Spellings of one URL are merged, and their traffic is summed."""
        listed_origins = rank_origins(before.entries["loc"]) or [before.origin or ""]
        origins_by_site = {get_site_key(origin): origin for origin in reversed(listed_origins)}
        origins = canonicalize_origins(self.table["url"]).fill_null("")
        site_origins = {
            origin: listed_origins[0]
            if not origin or listed_origins == [""]
            else origins_by_site.get(get_site_key(origin))
            for origin in origins.unique()
        } | {origin: origin for origin in listed_origins if origin}
        urls = origins.replace_strict(site_origins, return_dtype=pl.String) + strip_origins(self.table["url"])
        if urls.null_count():
            example = origins.filter(urls.is_null())[0]
            self.notes.append(f"ignored {format_count(urls.null_count(), 'URL')} of other sites, such as {example}")
        table = self.table.with_columns(url=urls).drop_nulls("url")
        traffic = pl.when(pl.col("traffic").count() > 0).then(pl.sum("traffic"))
        self.table = table.group_by(key=compute_url_keys(table["url"]), maintain_order=True).agg(
            pl.first("url"), traffic, pl.any("is_extra")
        )
        is_listed = pl.col("key").is_in(compute_url_keys(before.entries["loc"]).implode())
        self._unlisted_urls = self.table.filter(~is_listed, "is_extra")["url"]
        entries = conform_to_schema(self._unlisted_urls.to_frame("loc"), before.entries.columns)
        return replace(before, entries=pl.concat([before.entries, entries], how="vertical_relaxed"))

    def annotate_plan(self, plan: RedirectPlan, site: DeployedSite) -> RedirectPlan:
        """Add `traffic`. A sitemap omits many live URLs, so the unlisted ones are also checked against `site`."""
        served, variants = [], []
        for text in plan.table["from"].filter(plan.table["from"].is_in(self._unlisted_urls.implode())):
            try:
                url = RequestUrl.from_text(text)
            except SitemapError:
                continue
            if url.query and site.has_file(url._replace(query="")):
                variants.append(text)
            elif site.find_file(url) and not site.find_refresh_target(url):
                served.append(text)
        needs_review = pl.col("from").is_in(variants) & pl.col("to").is_not_null()
        traffic = compute_url_keys(plan.table["from"]).replace_strict(
            self.table["key"], self.table["traffic"], default=None
        )
        table = plan.table.with_columns(
            traffic=traffic.cast(pl.Int64),
            status=pl.when(needs_review).then(RedirectStatus.REVIEW.literal).otherwise("status"),
            reason=pl.when(needs_review)
            .then(pl.col("reason") + "; its path is live, so it may be too")
            .otherwise("reason"),
        ).filter(~pl.col("from").is_in(served))
        if table["traffic"].count():
            status_rank = pl.col("status").cast(pl.Enum(RedirectStatus))
            table = table.sort(status_rank, "traffic", descending=[False, True], nulls_last=True, maintain_order=True)
        return replace(plan, table=table, problems=(*plan.problems, *self.problems), notes=(*plan.notes, *self.notes))


async def read_old_urls(
    sources: Sequence[Source], traffic_source: Source | None, options: Options, on_progress: ProgressCallback | None
) -> OldUrls:
    """`traffic_source` is BEFORE, if it may be an analytics export. It adds traffic, but no URL."""
    old_urls = OldUrls(pl.DataFrame(schema=_SCHEMA))
    # The options that select pages are applied by the comparison, and those that select documents are BEFORE's.
    options = options.replace_keywords(include=(), exclude=(), sitemaps=(), columns="loc")
    for source in sources:
        result: Scan | TrafficResult | None = await asyncio.to_thread(_read_traffic_file, source, options)
        if result is None:
            result = await scan(source, on_progress=on_progress, **options.to_keywords())
        table = result.entries.select(url="loc", traffic=None) if isinstance(result, Scan) else result.table
        old_urls.add_rows(table, is_extra=True)
        old_urls.problems += result.problems
        old_urls.notes += result.notes if isinstance(result, Scan) else ()
    if traffic_source and (traffic := await asyncio.to_thread(_read_traffic_file, traffic_source, options)):
        old_urls.add_rows(traffic.table, is_extra=False)
    return old_urls


def _read_traffic_file(source: Source, options: Options) -> TrafficResult | None:
    file: BinaryIO
    if isinstance(source, bytes | Upload):
        upload = source if isinstance(source, Upload) else Upload(source)
        name, file = upload.name, io.BytesIO(upload.data)
    elif isinstance(source, os.PathLike) and Path(source).is_file():
        record_input(source)
        try:
            name, file = str(source), Path(source).open("rb")  # noqa: SIM115 - It is closed below.
        except OSError as error:
            raise SitemapError(Code.INVALID_INPUT, error.strerror or "cannot be read", str(source)) from None
    else:
        return None
    try:
        with file:
            result = read_traffic(file, options)
    except SitemapError as error:
        raise error.with_document(name) from None
    return result and replace(result, problems=tuple(problem.with_document(name) for problem in result.problems))
