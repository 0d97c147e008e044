"""Rules for the links and the content of crawled pages."""

from collections.abc import Callable

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.rule import CheckResults, Occurrences, RuleGroup, SiteCheck, SkippedCheck, select_occurrences
from siteatlas.audit.rules.crawl import INCOMPLETE_CRAWL
from siteatlas.core.errors import Option
lazy from siteatlas.audit.crawl_data import CrawlData
lazy from siteatlas.crawling.completeness import CrawlProblemKind

_MAX_DEPTH = 3
_MIN_CONTENT_WORDS = 10
page, target, is_internal, is_listed = map(pl.col, ("page", "target", "internal", "is_listed"))
group = RuleGroup("links", "Links and content")


def _require_crawl(check: Callable[[CrawlData], CheckResults]) -> SiteCheck:
    """Findings of an incomplete crawl are valid, but the absence of findings is not."""

    def check_crawl(context: AuditContext) -> CheckResults:
        if context.crawl is None:
            yield SkippedCheck(f"requires {Option('follow_links')}")
            return
        if not context.crawl.crawl.links_complete:
            yield SkippedCheck(INCOMPLETE_CRAWL)
        yield from check(context.crawl)

    return check_crawl


@group.declare_rule(
    "link-broken",
    "error",
    "A link leads to a broken URL",
    why="The URL returns an error or no response. For a link to another site, the severity is warning.",
    fix="Correct or remove the link on the pages that the finding names, or redirect the URL.",
    source="semrush ahrefs",
).add_site_check
@_require_crawl
def _check_broken_links(data: CrawlData) -> CheckResults:
    broken = data.join_referrers(data.pages.filter("broken"))
    detail = pl.format("{}; {}", pl.coalesce("error", pl.col("final_status").cast(pl.String)), "referrers")
    yield select_occurrences(broken, is_internal, detail)
    message = "A link leads to a broken URL on another site"
    yield select_occurrences(broken, ~is_internal, detail, severity="warning", message=message)


@group.declare_rule(
    "link-redirect",
    "warning",
    "An internal link redirects permanently",
    why="Each visit takes an extra request. For a temporary redirect, or one to another site, the severity is info.",
    fix="Link to the final URL.",
    source="ahrefs semrush",
).add_site_check
@_require_crawl
def _check_redirected_links(data: CrawlData) -> CheckResults:
    status, final_url = pl.col("status"), pl.col("final_url")
    redirected = data.join_referrers(data.pages.filter(is_internal, final_url.is_not_null(), ~pl.col("broken")))
    method = pl.when(status < 300).then(pl.lit("meta refresh")).otherwise(status.cast(pl.String))
    detail = pl.format("{} → {}; {}", method, final_url, "referrers")
    is_moved = status.is_in([301, 308]) & final_url.is_in(data.pages.filter(is_internal)["url"].implode())
    yield select_occurrences(redirected, is_moved, detail)
    yield select_occurrences(redirected, ~is_moved, detail, severity="info", message="An internal link redirects")


@group.declare_rule(
    "crawl-page-too-deep",
    "info",
    f"A listed page is more than {_MAX_DEPTH} links from the start page",
    why="Search engines crawl deep pages less often, and users rarely reach them.",
    fix="If the page is important, link to it from a page closer to the start page.",
    source="semrush",
).add_site_check
@_require_crawl
def _check_depth(data: CrawlData) -> CheckResults:
    if data.crawl.links_complete:  # Otherwise an unread page can have a shorter path.
        yield select_occurrences(data.pages, is_listed & (pl.col("depth") > _MAX_DEPTH), pl.format("depth {}", "depth"))


@group.declare_rule(
    "crawl-hreflang-return-missing",
    "error",
    "An alternate in a page's HTML has no return link",
    why="Google ignores a pair of pages unless each links to the other, in its HTML, its headers or a sitemap.",
    fix="Give every language version the same set of links.",
    source="hreflang",
).add_site_check
@_require_crawl
def _check_return_links(data: CrawlData) -> CheckResults:
    # A link to a redirect or to a duplicate URL counts as a link to the page behind it.
    by_url = data.pages.select("url", hash=pl.col("key").hash(), resolved=pl.coalesce("final_url", "duplicate_of"))
    aliases = by_url.join(by_url.select(resolved="url", resolved_hash="hash"), "resolved")
    resolve_target = target.replace(aliases["hash"], aliases["resolved_hash"])
    links = data.page_alternates.filter("indexable").with_columns(resolve_target).filter(page != target)
    return_links = data.all_alternates.select(page=resolve_target, target=page)
    one_way = links.join(return_links, ["page", "target"], "anti", maintain_order="left")
    is_read = pl.col("word_count").is_not_null() & pl.col("redirect_url").is_null() & pl.col("error").is_null()
    known = data.pages.filter(is_read | pl.col("broken")).select("broken", target=pl.col("key").hash())
    one_way = one_way.join(known, "target", maintain_order="left")
    cause = pl.when("broken").then(pl.lit("is broken")).otherwise(pl.lit("has no return link"))
    detail = pl.format("{}: {} {}", "hreflang", "href", cause)
    yield select_occurrences(one_way, pl.struct(page, target).is_first_distinct(), detail)


@group.declare_rule(
    "crawl-hreflang-conflict",
    "warning",
    "A page's hreflang links contradict the sitemap",
    why="The page and the sitemap give different URLs for one language, or different languages for one URL.",
    fix="Generate both from the same data, or declare hreflang in only one of them.",
    source="hreflang heuristic",
).add_site_check
@_require_crawl
def _check_hreflang_conflict(data: CrawlData) -> CheckResults:
    if data.sitemap_alternates is None:
        return
    code = pl.col("hreflang").str.to_lowercase()
    listed = data.sitemap_alternates.select(page, target, "href", code=code).drop_nulls()
    links = data.page_alternates.with_columns(code=code).with_row_index()
    unmatched = links.join(listed, ["page", "code", "target"], "anti")
    other_url = unmatched.join(listed, ["page", "code"]).with_columns(code_right="code")
    # One URL can have several codes, so only a language that the sitemap does not give for it is a contradiction.
    language = pl.col("code").str.extract(r"^([a-z]{2,3})(?:[-_]|$)")
    unmatched, listed = (rows.with_columns(language=language).drop_nulls("language") for rows in (unmatched, listed))
    other_code = unmatched.join(listed, ["page", "target", "language"], "anti").join(listed, ["page", "target"])
    conflicts = pl.concat([other_url, other_code], how="diagonal").sort("index")
    detail = pl.format("{} is {} in the page, and {} is {} in the sitemap", "code", "href", "code_right", "href_right")
    yield select_occurrences(conflicts, pl.col("index").is_first_distinct(), detail)


@group.declare_rule(
    "crawl-title-duplicate",
    "warning",
    "Listed pages have the same title",
    why="Their search results are indistinguishable. Language versions of one page are exempt.",
    fix="Give each page its own title, or list only the canonical page.",
    source="semrush screaming-frog",
).add_site_check
@_require_crawl
def _check_duplicate_titles(data: CrawlData) -> CheckResults:
    value = pl.when(pl.col("title") != "").then(pl.struct("title", "language").hash())
    yield _select_duplicates(data, value, pl.format('"{}", as on {}', "title", "first"))


@group.declare_rule(
    "crawl-content-duplicate",
    "warning",
    "Listed pages have the same main content",
    why="Search engines index only one of them. Language versions of one page are exempt.",
    fix="Declare one as canonical and list only that, or redirect the others to it.",
    source="canonical semrush",
).add_site_check
@_require_crawl
def _check_duplicate_content(data: CrawlData) -> CheckResults:
    # Pages with very little text, such as those of a gallery, are duplicates only if their titles are equal too.
    title = pl.when(pl.col("word_count") < _MIN_CONTENT_WORDS).then("title")
    value = pl.when(pl.col("content_hash").is_not_null()).then(pl.struct("content_hash", title).hash())
    yield _select_duplicates(data, value, "same as " + pl.col("first"))


@group.declare_rule(
    "crawl-soft-404",
    "warning",
    "A page returns 200 with an error message",
    why="Search engines treat it as missing, and link checkers do not report the links to it.",
    fix="Return 404 or 410 for missing pages, and remove the URL from sitemaps and links.",
    source="search-console heuristic",
).add_site_check
@_require_crawl
def _check_soft_404(data: CrawlData) -> CheckResults:
    pages = data.pages.filter("soft_404", is_internal, pl.col("duplicate_of").is_null())
    referrers = data.join_referrers(pages).select("url", "referrers")
    heading = pl.format('"{}"', pl.coalesce("h1", "title"))
    detail = pl.concat_str(heading, "referrers", separator="; ", ignore_nulls=True)
    yield select_occurrences(pages.join(referrers, "url", "left", maintain_order="left"), None, detail)


def _select_duplicates(data: CrawlData, value: pl.Expr, detail: pl.Expr) -> Occurrences:
    """Return each listed, indexable page whose `value` is that of an earlier page, which is in the column `first`."""
    # JavaScript sets the title and the content of an application shell.
    is_static = not any(problem.lost and problem.kind == CrawlProblemKind.APP_SHELL for problem in data.crawl.problems)
    pages = data.pages.filter(is_listed & is_static, "indexable", ~pl.col("soft_404")).sort("sitemap", "line", "loc")
    pages = pages.with_columns(value=value, page=pl.col("key").hash()).drop_nulls("value")
    # The language versions of a page have the same set of alternates, and so the same smallest member.
    clusters = data.all_alternates.group_by(page).agg(cluster=target.min())
    pages = pages.join(clusters, "page", "left", maintain_order="left")
    pages = pages.filter(pl.struct("value", pl.min_horizontal("cluster", page)).is_first_distinct())
    pages = pages.with_columns(first=pl.col("loc").first().over("value"))
    return select_occurrences(pages, ~pl.col("value").is_first_distinct(), detail)
