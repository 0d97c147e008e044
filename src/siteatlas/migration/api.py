"""The public functions: `plan_redirects` and `verify_redirects`."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, ReadOptions, Strings
from siteatlas.core.progress import ProgressCallback
from siteatlas.migration.origin_mode import require_origin_mode
from siteatlas.model.sources import Source, is_url_or_domain
from siteatlas.urls.parse import parse_url
lazy from siteatlas.comparison.api import compare_sources
lazy from siteatlas.comparison.options import ComparisonOptions
lazy from siteatlas.migration.deployed_site import DeployedSite
lazy from siteatlas.migration.existing_rules import apply_existing_rules
lazy from siteatlas.migration.old_urls import read_old_urls
lazy from siteatlas.migration.plan import RedirectPlan
lazy from siteatlas.migration.proposal import check_mapped_targets, propose_redirects
lazy from siteatlas.migration.review import build_proposal_record
lazy from siteatlas.migration.rule_files import read_rule_file
lazy from siteatlas.migration.sheet import Sheet, SheetFile, read_sheet
lazy from siteatlas.migration.verification import Verification, verify_plan
lazy from siteatlas.scanning.api import scan

_MOVE_COLUMNS = "loc,sitemap,alternates,images,videos,news"  # Dates and priorities say nothing about moves.


async def plan_redirects(
    before: Source | None = None,
    after: Source | None = None,
    *,
    from_sheet: Sheet | None = None,
    preview: bool = False,
    domain_move: bool = False,
    pages: bool = False,
    also: Source | list[Source] | tuple[Source, ...] = (),
    redirects: SheetFile | None = None,
    platform: str | None = None,
    map: Strings | Mapping[str, str] = (),
    on_progress: ProgressCallback | None = None,
    **keywords: Unpack[ReadOptions],
) -> RedirectPlan:
    """Propose a target for each page that `after` lacks, or read a reviewed sheet: a file, its bytes or a table.

    `also` is one or several sources of further old URLs and their traffic. `redirects` is the site's existing rules.
    With `from_sheet`, `after` only provides the live pages for an export.
    """
    defaults: dict[str, Any] = {"columns": _MOVE_COLUMNS}
    options = Options.from_keywords(**defaults | keywords)
    extra_sources = list(also) if isinstance(also, list | tuple) else [also]
    if from_sheet is not None:
        proposal_options = {"preview": preview, "domain_move": domain_move, "pages": pages, "also": extra_sources}
        for name, value in (proposal_options | {"redirects": redirects, "platform": platform, "map": map}).items():
            if value:
                raise SitemapError(Code.INVALID_INPUT, t"{Option(name)} cannot be combined with {Option('from_sheet')}")
        if before is not None:
            raise SitemapError(Code.INVALID_INPUT, t"{Option('from_sheet')} replaces BEFORE")
        plan = await asyncio.to_thread(read_sheet, from_sheet, options)
        return plan if after is None else await _add_live_pages(plan, after, options, on_progress)
    if before is None or after is None:
        reason = t"give two sources, BEFORE and AFTER, or a sheet with {Option('from_sheet')}"
        raise SitemapError(Code.INVALID_INPUT, reason)
    if platform and redirects is None:
        raise SitemapError(Code.INVALID_INPUT, t"{Option('platform')} describes the file of {Option('redirects')}")
    modes = {"preview": preview, "domain_move": domain_move}
    include, exclude = options.filters.include, options.filters.exclude
    comparison = ComparisonOptions(
        map=map, pages=pages, preview=preview, domain_move=domain_move, include=include, exclude=exclude
    )
    directory = Path(after) if isinstance(after, os.PathLike) and Path(after).is_dir() else None
    rule_file = (
        None if redirects is None else await asyncio.to_thread(read_rule_file, redirects, options, platform, directory)
    )
    is_export = isinstance(before, os.PathLike) and Path(before).suffix.lower() in (".csv", ".tsv", ".xlsx")
    traffic_source = before if is_export and before not in extra_sources else None
    old_urls = (
        await read_old_urls(extra_sources, traffic_source, options, on_progress) if extra_sources or is_export else None
    )
    diff = await compare_sources(
        before,
        after,
        comparison,
        options.replace_keywords(include=(), exclude=()),
        on_progress=on_progress,
        check_origins=partial(require_origin_mode, preview=preview, domain_move=domain_move),
        extend_before=old_urls.extend_scan if old_urls else None,
    )

    proposal = await asyncio.to_thread(propose_redirects, diff, **modes)
    proposal = await check_mapped_targets(proposal, diff, options, on_progress)

    def reconcile_plan(plan: RedirectPlan) -> RedirectPlan:
        site = DeployedSite(diff, plan.table["from"], options.source.base_url, **modes)
        plan = apply_existing_rules(plan, rule_file, site) if rule_file else plan
        plan = old_urls.annotate_plan(plan, site) if old_urls else plan
        return replace(plan, table=plan.table.with_columns(proposed=build_proposal_record()))

    return await asyncio.to_thread(reconcile_plan, proposal) if rule_file or old_urls else proposal


async def _add_live_pages(
    plan: RedirectPlan, after: Source, options: Options, on_progress: ProgressCallback | None
) -> RedirectPlan:
    keywords = options.replace_keywords(include=(), exclude=(), sitemaps=(), columns="loc").to_keywords()
    live = await scan(after, on_progress=on_progress, **keywords)
    problems, notes = (*plan.problems, *live.problems), (*plan.notes, *live.notes)
    return replace(plan, live_urls=live.entries["loc"], build_directory=live.directory, problems=problems, notes=notes)


async def verify_redirects(
    plan: RedirectPlan | Sheet,
    *,
    against: str | None = None,
    include_review: bool = False,
    on_progress: ProgressCallback | None = None,
    **keywords: Unpack[ReadOptions],
) -> Verification:
    """Request each old URL of a plan or a sheet, from its own server or else from `against`."""
    server_origin = parse_server_origin(against) if against else None
    if not isinstance(plan, RedirectPlan):
        plan = await plan_redirects(from_sheet=plan, **keywords)
    return await verify_plan(plan, Options.from_keywords(**keywords), server_origin, include_review, on_progress)


def parse_server_origin(against: str) -> str:
    url = parse_url(f"https://{against}" if "://" not in against and is_url_or_domain(against) else against)
    if url.pathname != "/" or url.search:
        raise SitemapError(Code.INVALID_INPUT, t"{Option('against')} takes a server with no path, such as {url.origin}")
    return url.origin
