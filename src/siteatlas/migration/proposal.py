"""Turn the moves of a diff into a plan whose targets are on the real site."""

from dataclasses import replace

import polars as pl

from siteatlas.comparison.compare import compare_scans
from siteatlas.comparison.result import Diff
from siteatlas.core.errors import Option
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback
from siteatlas.migration.plan import SHEET_COLUMNS, RedirectPlan
from siteatlas.migration.review import RedirectStatus, build_proposal_record
from siteatlas.migration.site_origins import SiteOrigins, find_site_origins
from siteatlas.urls.columns import update_where
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import canonicalize_origins, strip_origins
lazy from siteatlas.comparison.moves.pages import demote_non_indexable_targets, index_pages
lazy from siteatlas.scanning.page_loading import load_pages

_MAPPED_REASON = "your prefix rule maps it to this page"


def propose_redirects(diff: Diff, *, preview: bool = False, domain_move: bool = False) -> RedirectPlan:
    """Across origins, this raises unless `preview` or `domain_move` is set."""
    origins = find_site_origins(diff, preview=preview, domain_move=domain_move)
    listed = pl.Series([origins.primary, *(origin for origin in origins.previews if origin in origins.after)])
    has_unmapped_preview = bool(origins.primary) and diff.url_mapping.map_urls(listed).n_unique() > 1
    compared = diff
    if has_unmapped_preview or diff.moves is None or (domain_move and diff.url_mapping.merged):
        origin_map = dict.fromkeys(origins.previews if has_unmapped_preview else (), origins.primary)
        compared = _recompare_scans(diff, origin_map, exact_origins=domain_move or has_unmapped_preview)
    assert compared.moves
    table, live_urls = compared.moves.table.select(SHEET_COLUMNS[:-2]), diff.all_after_locs
    if origins.previews:
        table, live_urls = _rebase_targets(table, origins), _rebase_urls(live_urls, origins)
    if not domain_move:
        table = _flag_unknown_hosts(table, origins.trusted | set(canonicalize_origins(table["from"]).unique()))
    if diff.comparison.prefixes:
        mapped_rows = _list_mapped_pages(diff, live_urls)
        table = pl.concat(
            [table.join(mapped_rows, on="from", how="anti", maintain_order="left"), mapped_rows], how="vertical_relaxed"
        )
    table = table.with_columns(traffic=pl.lit(None, pl.Int64), proposed=build_proposal_record())
    notes = _collect_notes(compared)
    return RedirectPlan(
        table, live_urls, origins.primary or None, diff.after.directory, problems=diff.problems, notes=notes
    )


async def check_mapped_targets(
    plan: RedirectPlan, diff: Diff, options: Options, on_progress: ProgressCallback | None
) -> RedirectPlan:
    """Set to `review` each row of a prefix rule whose target is noindex, redirects or is broken."""
    rows = plan.table.filter(reason=_MAPPED_REASON)
    if rows.is_empty() or plan.live_urls is None:
        return plan
    # The plan has the targets on the real site, and the pages are read from AFTER, which may be a preview.
    listed = pl.DataFrame({"to": plan.live_urls, "listed": diff.all_after_locs}).unique("to")
    urls = rows.join(listed, on="to", maintain_order="left")["listed"]
    urls = diff.after.origin + strip_origins(urls) if diff.after.origin and diff.url_mapping.merged else urls
    requested_urls = urls.unique(maintain_order=True).head(options.crawl.max_pages)
    pages = await load_pages(diff.after, requested_urls, options, fetch=diff.comparison.pages, on_progress=on_progress)
    if pages is None or (diff.after.directory and not (pages["status"] == 200).any()):
        return plan  # A directory can hold the sitemaps without the pages.
    rows = rows.with_columns(to=urls)
    rows = demote_non_indexable_targets(rows, index_pages(pages, pl.Series.clone), pl.Series.clone)
    demoted = rows.filter(pl.col("reason") != _MAPPED_REASON)
    demoted = demoted.select("from", "confidence", "reason", status=RedirectStatus.REVIEW.literal)
    table = plan.table.update(demoted, on="from").with_columns(proposed=build_proposal_record())
    if diff.after.crawl or len(requested_urls) == urls.n_unique():
        return replace(plan, table=table)
    note = f"only {len(requested_urls):,} targets of the prefix rules were read, because of {Option('max_pages')}"
    return replace(plan, table=table, notes=(*plan.notes, note))


def _list_mapped_pages(diff: Diff, live_urls: pl.Series) -> pl.DataFrame:
    """A diff counts a page that a prefix rule explains as unchanged, but it needs a redirect."""
    old_urls = diff.before.entries["loc"]
    merge_origins = replace(diff.url_mapping, prefixes=()).map_urls
    live = pl.DataFrame({"key": compute_url_keys(live_urls, rewrite=merge_origins), "to": live_urls}).unique("key")
    old = pl.DataFrame({"from": old_urls, "old_key": compute_url_keys(old_urls, rewrite=merge_origins)})
    old = old.with_columns(key=compute_url_keys(old_urls, rewrite=diff.url_mapping.map_urls))
    old = old.filter(pl.col("old_key").is_first_distinct(), ~pl.col("old_key").is_in(live["key"].implode()))
    return old.join(live, on="key", maintain_order="left").select(
        "from",
        "to",
        status=RedirectStatus.SURE.literal,
        confidence=1.0,
        reason=pl.lit(_MAPPED_REASON),
        alternatives=pl.lit([], pl.List(pl.String)),
    )


def _recompare_scans(diff: Diff, origin_map: dict[str, str], *, exact_origins: bool) -> Diff:
    """`diff` treated the origins differently from what the user now asks, or did not detect moves."""
    prefixes = {prefix.source or "/": prefix.target or "/" for prefix in diff.comparison.prefixes} | origin_map
    options = replace(
        diff.comparison, map=prefixes, moves=True, no_moves=False, preview=False, domain_move=exact_origins
    )
    return compare_scans(diff.before, diff.after, options, old_pages=diff.old_pages, new_pages=diff.new_pages)


def _rebase_targets(table: pl.DataFrame, origins: SiteOrigins) -> pl.DataFrame:
    targets = pl.concat([table["to"], table["alternatives"].explode()]).drop_nulls().unique()
    rebased = _rebase_urls(targets, origins)
    alternatives = pl.col("alternatives").list.eval(pl.element().replace(targets, rebased))
    return table.with_columns(pl.col("to").replace(targets, rebased), alternatives)


def _rebase_urls(urls: pl.Series, origins: SiteOrigins) -> pl.Series:
    is_preview = canonicalize_origins(urls).is_in(origins.previews).fill_null(False)
    return update_where(urls, is_preview, lambda preview_urls: origins.primary + strip_origins(preview_urls))


def _flag_unknown_hosts(table: pl.DataFrame, trusted_origins: set[str]) -> pl.DataFrame:
    """A few URLs on a host that is new to the site may be a section that moved, or a leaked development host."""
    is_unknown = pl.lit(~canonicalize_origins(table["to"]).is_in(list(trusted_origins)).fill_null(True))
    warning = "; its host is new to the site, so make sure that it is not a preview"
    return table.with_columns(
        status=pl.when(is_unknown).then(RedirectStatus.REVIEW.literal).otherwise("status"),
        reason=pl.when(is_unknown).then(pl.col("reason") + warning).otherwise("reason"),
    )


def _collect_notes(diff: Diff) -> tuple[str, ...]:
    unknown_count = diff.unknown.filter(pl.col("side") == "before").height
    note = f"{unknown_count:,} of the old URLs may be in a sitemap that was not read, and got no redirect"
    return (*diff.before.notes, *diff.after.notes, *([note] if unknown_count else []))
