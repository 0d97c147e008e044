"""Reconcile a plan with the redirects that the site already has."""

from dataclasses import replace
from typing import Any

import polars as pl

from siteatlas.core.errors import SitemapError
from siteatlas.core.text import format_count
from siteatlas.migration.deployed_site import DeployedSite
from siteatlas.migration.plan import RedirectPlan
from siteatlas.migration.review import RedirectStatus
from siteatlas.migration.rule_files import RuleFile
from siteatlas.redirects.rule_set import Resolution, ResolutionOutcome
from siteatlas.redirects.rules import UNNAMED_ORIGIN, RequestUrl
from siteatlas.urls.normalization import uppercase_escapes

type PlanRow = dict[str, Any]

_STATUS_RANKS = {RedirectStatus.NONE: 0, RedirectStatus.REVIEW: 1, RedirectStatus.SURE: 2, RedirectStatus.EXISTING: 2}


def apply_existing_rules(plan: RedirectPlan, rule_file: RuleFile, site: DeployedSite) -> RedirectPlan:
    """Mark the rows that the rules cover, and add a row for each rule whose target has moved."""
    rows = plan.table.to_dicts()
    resolutions = [(row, rule_file.resolve_url(url, site)) for row in rows if (url := _parse_url(row["from"], plan))]
    rows_by_page = {_get_page_key(resolution.urls[0]): row for row, resolution in resolutions}
    for row, resolution in resolutions:
        if resolution.is_covered:
            line = resolution.hops[0].line
            reason = f"already redirected{f' by rule {line}' if line else ''}"
            row |= _build_row(str(resolution.urls[-1]), RedirectStatus.EXISTING, 1.0, reason)
    for row, resolution in resolutions:
        if resolution.outcome is ResolutionOutcome.UNKNOWN:
            row["reason"] += f"; {resolution.reason}"
        elif not resolution.is_covered:
            moved = _follow_moved_target(resolution, rows_by_page)
            if moved and moved["to"] and _STATUS_RANKS[moved["status"]] >= _STATUS_RANKS[row["status"]]:
                row |= moved
    dead_sources = []
    for url in dict.fromkeys(_parse_url(source, plan) for source in rule_file.list_sources()):
        if url and _get_page_key(url) not in rows_by_page and not site.is_listed(url):
            resolution = rule_file.resolve_url(url, site)
            if moved := _follow_moved_target(resolution, rows_by_page):
                rows.append({"from": str(url), **moved})
            elif resolution.outcome in (ResolutionOutcome.DEAD_TARGET, ResolutionOutcome.LOOP):
                dead_sources.append(url.target)
    notes = [
        f"{format_count(len(dead_sources), 'existing rule')} led to no listed page before, such as the one for {source}"
        for source in dead_sources[:1]
    ]
    return replace(
        plan,
        table=pl.DataFrame(rows, plan.table.schema),
        problems=(*plan.problems, *(replace(problem, lost=False) for problem in rule_file.problems)),
        notes=(*plan.notes, *notes),
    )


def _follow_moved_target(resolution: Resolution, rows_by_page: dict[str, PlanRow]) -> PlanRow | None:
    """If the chain passes through a removed page, return a row with that page's target."""
    for url in reversed(resolution.urls[1:]):
        row = rows_by_page.get(_get_page_key(url)) or rows_by_page.get(_get_page_key(url._replace(query="")))
        if row and url != resolution.urls[0]:
            status = RedirectStatus.SURE if row["status"] == RedirectStatus.EXISTING else RedirectStatus(row["status"])
            reason = f"an existing rule leads to {url.target}, which {'moved' if row['to'] else 'was removed'}"
            return _build_row(row["to"], status, row["confidence"], reason) | {"alternatives": row["alternatives"]}
    return None


def _build_row(target: str | None, status: RedirectStatus, confidence: float | None, reason: str) -> PlanRow:
    return {"to": target, "status": status.value, "confidence": confidence, "reason": reason, "alternatives": []}


def _get_page_key(url: RequestUrl) -> str:
    return url.site_key + uppercase_escapes(url.target)


def _parse_url(text: str, plan: RedirectPlan) -> RequestUrl | None:
    try:
        return RequestUrl.from_text(text, plan.site_origin or UNNAMED_ORIGIN)
    except SitemapError:
        return None
