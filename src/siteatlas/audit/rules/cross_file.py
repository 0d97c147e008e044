"""Rules that compare entries and files with each other."""

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import EntryBatch
from siteatlas.audit.rule import CheckResults, RuleGroup, SkippedCheck, build_occurrences, select_occurrences
from siteatlas.audit.scope import find_outside_directory, require_addresses
from siteatlas.core.errors import Option
from siteatlas.model.scan import FEED_KINDS, DocumentKind, DocumentStatus
from siteatlas.urls.normalization import compute_url_keys

_UNIFORM_MIN_COUNT, _UNIFORM_MIN_RATIO = 20, 0.9
key, sitemap, modified, first = map(pl.col, ("key", "sitemap", "modified", "first"))
group = RuleGroup("cross-file", "Cross-file")


@group.declare_rule(
    "index-nested",
    "warning",
    "An index lists another index",
    why="The protocol does not define nested indexes, and users report that Search Console rejects them.",
    fix="List the sitemaps in the top-level index, or declare each index in robots.txt.",
    source="search-console",
).add_site_check
def _check_nested_index(context: AuditContext) -> CheckResults:
    yield build_occurrences(
        context.locate_reference(info.url, info.parent)
        for info in context.scan.documents
        if info.url in context.indexes and info.parent in context.indexes and info.status != DocumentStatus.CYCLE
    )


group.declare_rule(
    "index-cycle",
    "error",
    "An index references itself",
    why="Search Console rejects an index that lists itself. A child URL that returns the index provides no pages.",
    fix="Remove the index's own entry. If a child URL returns the index, check that the server or CDN keeps its query.",
    source="search-console",
)
group.declare_rule(
    "entry-misplaced",
    "error",
    "An index lists a page, or a sitemap lists another sitemap as a page",
    why="Search engines read each entry of an index as a sitemap, and each entry of a urlset as a page.",
    fix="List pages in a <urlset>, and sitemaps in a <sitemapindex>.",
    source="protocol",
)


@group.declare_rule(
    "index-child-out-of-scope",
    "warning",
    "An index lists a sitemap on another site or outside its directory",
    why="Google reads only the children that are on the index's site, in or below its directory.",
    fix="Serve the child from the index's directory, or declare the child in robots.txt.",
    source="protocol index",
).add_site_check
def _check_child_scope(context: AuditContext) -> CheckResults:
    yield from require_addresses(context, indexes=True)
    if context.index_entries.is_empty():
        return
    batch = EntryBatch(context.index_entries)
    rows = batch.entries.with_columns(batch.keys, batch.origins)
    for name, origin in rows.select("sitemap", "origin").drop_nulls().unique(maintain_order=True).iter_rows():
        if context.indexes[name].address and not context.is_origin_allowed(context.indexes[name], origin):
            yield select_occurrences(rows, (sitemap == name) & (pl.col("origin") == origin), "on another origin")
    yield select_occurrences(find_outside_directory(context, rows, context.indexes.values()), None, pl.col("detail"))


@group.declare_rule(
    "url-duplicate",
    "warning",
    "A URL is listed twice in one file",
    why="It counts twice against the file's limits, and the two entries may conflict.",
    fix="List it once, with all of its images, videos and alternates in that entry.",
    source="heuristic",
).add_site_check
def _check_duplicate(context: AuditContext) -> CheckResults:
    for rows in (context.index_entries, context.similar_entries):
        if rows.height:
            rows = rows.with_columns(first=pl.col("line").first().over(sitemap, key))
            is_duplicate = ~pl.struct(sitemap, key).is_first_distinct()
            yield select_occurrences(rows, is_duplicate, pl.format("first on line {}", first))


@group.declare_rule(
    "url-in-multiple-sitemaps",
    "info",
    "A page is in several sitemaps",
    why="It is harmless, but distorts Search Console's counts. News, image, video and feed entries are exempt.",
    fix="List each page in one file.",
    source="screaming-frog ahrefs",
).add_site_check
def _check_multiple_sitemaps(context: AuditContext) -> CheckResults:
    exempt = [name for name, info in context.sitemaps.items() if info.kind in FEED_KINDS or info.has_news]
    rows = context.similar_entries.filter(~pl.col("has_media"), ~sitemap.is_in(exempt))
    rows = rows.filter(pl.struct(sitemap, key).is_first_distinct()).with_columns(first=sitemap.first().over(key))
    yield select_occurrences(rows, ~key.is_first_distinct(), "also in " + first)


@group.declare_rule(
    "url-variant-duplicate",
    "warning",
    "URLs differ only by scheme, www., case or a trailing slash",
    why="They are probably one page, and a search engine may choose any variant as canonical.",
    fix="List only the canonical URL, and redirect the variants to it.",
    source="canonical heuristic",
).add_site_check
def _check_variants(context: AuditContext) -> CheckResults:
    # The query is compared case-sensitively, because it often has identifiers.
    page = pl.struct("variant_hash", query=key.str.extract(r"\?(.*)"))
    rows = context.similar_entries.filter(key.is_first_distinct()).with_columns(page=page)
    rows = rows.with_columns(first=pl.col("loc").first().over("page"))
    yield select_occurrences(rows, ~pl.col("page").is_first_distinct(), "also listed as " + first)


@group.declare_rule(
    "lastmod-uniform",
    "warning",
    "Nearly every URL has the same lastmod",
    why=f"If {_UNIFORM_MIN_RATIO:.0%} of {_UNIFORM_MIN_COUNT} or more URLs have one value, it is probably the build "
    "time. Google ignores the lastmod values of a site if they are inaccurate.",
    fix="Use the time of each page's last significant change, or omit lastmod.",
    source="lastmod protocol",
).add_site_check
def _check_lastmod_uniform(context: AuditContext) -> CheckResults:
    dated = context.entries.select(sitemap, "lastmod", modified.to_physical(), "has_news")
    if dated["has_news"].any() or dated["modified"].has_nulls():
        dated = dated.filter(~pl.col("has_news"), modified.is_not_null())
    # Where most rows have one value, most rows also equal their predecessor. This test is cheaper than grouping.
    repeats = dated["sitemap"].filter(dated["modified"] == dated["modified"].shift()).value_counts()
    if repeats["count"].sum() < _UNIFORM_MIN_COUNT / 2:
        return
    # A majority value is also the median, which is faster to compute than the mode.
    is_median = modified == modified.cast(pl.Float64).median()
    statistics = {"total": pl.len(), "count": is_median.sum(), "value": pl.col("lastmod").get(is_median.arg_max())}
    is_uniform = (pl.col("total") >= _UNIFORM_MIN_COUNT) & (pl.col("count") >= _UNIFORM_MIN_RATIO * pl.col("total"))
    uniform = dated.select(sitemap.first(), **statistics).filter(is_uniform)
    if uniform.is_empty():
        # Within one file, a shared date is plausible but a shared time of day is not.
        candidates = repeats.filter(pl.col("count") >= _UNIFORM_MIN_COUNT / 2)["sitemap"].implode()
        by_sitemap = dated.filter(sitemap.is_in(candidates)).group_by(sitemap, maintain_order=True).agg(**statistics)
        uniform = by_sitemap.filter(is_uniform, pl.col("value").str.contains(":"))
    yield build_occurrences(
        (None, name, None, f"{count:,} of {total:,} URLs have {value}") for name, total, count, value in uniform.rows()
    )


@group.declare_rule(
    "lastmod-absent",
    "info",
    "No URL has a lastmod",
    why="Google and Bing use it to schedule recrawls.",
    fix="Add it wherever the time of the last significant change is known.",
    source="bing",
).add_site_check
def _check_lastmod_absent(context: AuditContext) -> CheckResults:
    urlsets = (info for info in context.sitemaps.values() if info.kind == DocumentKind.URLSET)
    names = [info.url for info in urlsets if info.entries and not info.has_news]
    if names and context.entries["lastmod"].null_count() == context.entries.height > 0:
        yield build_occurrences([(None, names[0], None, None)])


@group.declare_rule(
    "url-count-dropped",
    "warning",
    "The number of URLs decreased since the baseline",
    why=t"A decrease of more than {Option('max_drop')} percent often means that part of the generator failed.",
    fix="List the removed URLs with `siteatlas diff`. If the removal is intended, save a new baseline.",
    source="ahrefs",
).add_site_check
def _check_url_count(context: AuditContext) -> CheckResults:
    if context.baseline is None:
        yield SkippedCheck(f"requires {Option('baseline')}")
    elif any(not scan.complete or scan.truncated for scan in (context.baseline, context.scan)):
        yield SkippedCheck("the counts are comparable only if both scans are complete")
    else:
        before, after = compute_url_keys(context.baseline.entries["loc"]).n_unique(), context.entries["key"].n_unique()
        if (before - after) * 100 > before * context.options.max_drop:
            detail = f"from {before:,} to {after:,} ({1 - after / before:.0%} fewer)"
            yield build_occurrences([(None, context.scan.source, None, detail)])
