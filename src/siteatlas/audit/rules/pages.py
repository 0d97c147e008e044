"""Rules for the responses of the listed pages."""

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.rule import CheckResults, RuleGroup, SiteCheck, SkippedCheck, select_occurrences
from siteatlas.core.errors import Option
from siteatlas.core.text import format_count

status, is_loop, has_error, is_undecodable = map(pl.col, ("final_status", "is_loop", "has_error", "is_undecodable"))
_is_refused = status.is_in([401, 403, 429]) | status.is_between(300, 399) | pl.col("is_challenge")
_is_inconclusive = _is_refused.fill_null(False) & ~is_loop
_is_redirected = (pl.col("redirects") > 0) & ~is_loop
_outcome = pl.concat_str(
    pl.coalesce("problem", status.cast(pl.String)),
    pl.when(_is_redirected).then(" at " + pl.col("final_url")),
    ignore_nulls=True,
)
group = RuleGroup("pages", "Live pages")


def _create_check(condition: pl.Expr, detail: pl.Expr, *, requires_content: bool = False) -> SiteCheck:
    def check_pages(context: AuditContext) -> CheckResults:
        if context.pages is None:
            yield SkippedCheck(f"requires {Option('pages')} or {Option('follow_links')}")
            return
        is_unknown = ~pl.col("checked") | ((_is_inconclusive | is_undecodable) & requires_content)
        if unknown_count := context.pages.select(is_unknown.sum()).item():
            yield SkippedCheck(f"{format_count(unknown_count, 'page')} could not be checked")
        yield select_occurrences(context.pages, pl.col("checked") & condition, detail)

    return check_pages


group.declare_rule(
    "page-client-error",
    "error",
    "A listed page does not exist",
    why="It returns 404, 410 or another 4xx, so it cannot be indexed. In a build directory, it has no file.",
    fix="Remove it from the sitemap, or restore the page.",
    source="sitebulb ahrefs",
).add_site_check(_create_check(status.is_between(400, 499) & ~_is_inconclusive, _outcome))
group.declare_rule(
    "page-server-error",
    "error",
    "A listed page fails with a server or network error",
    why="After a 5xx, a timeout, or a DNS or TLS failure, search engines crawl less and eventually deindex the page.",
    fix=t"Check the server's log. If the audit overloads the server, reduce {Option('rate')}.",
    source="sitebulb ahrefs",
).add_site_check(_create_check(((status >= 500) | has_error) & ~_is_inconclusive & ~is_undecodable, _outcome))
group.declare_rule(
    "page-undecodable",
    "error",
    "The body of a listed page cannot be decoded",
    why="Its Content-Encoding is unknown or does not match its bytes, so its content and directives are unreadable.",
    fix="Compress the body once, with the coding that Content-Encoding names. Check proxies and the CDN too.",
    source="heuristic",
).add_site_check(_create_check(is_undecodable, _outcome))
group.declare_rule(
    "page-inconclusive",
    "warning",
    "The server refused the request for a listed page",
    why="It returns 401, 403, 429 or a bot challenge. A search engine may be allowed, so the page's state is unknown.",
    fix=t"Set {Option('auth')}, {Option('header')} or {Option('user_agent')}, reduce {Option('rate')}, "
    t"or inspect the URL in Search Console.",
    source="sitebulb",
).add_site_check(_create_check(_is_inconclusive, _outcome))
group.declare_rule(
    "page-redirect",
    "warning",
    "A listed page redirects",
    why="A sitemap should list final URLs. Redirects are expected in a sitemap of old URLs for a site move.",
    fix="List the final URL.",
    source="sitebulb ahrefs",
).add_site_check(_create_check(_is_redirected, pl.col("chain")))
group.declare_rule(
    "page-redirect-loop",
    "error",
    "A listed page has a redirect loop or too many redirects",
    why="Googlebot follows at most 10 redirects, and never fetches the page.",
    fix="Redirect directly to the final URL, and list that URL.",
    source="moves search-console",
).add_site_check(_create_check(is_loop, pl.col("chain")))
group.declare_rule(
    "page-noindex",
    "error",
    "A listed page is marked noindex",
    why="The sitemap submits it for indexing, and its robots meta tag or X-Robots-Tag header forbids indexing.",
    fix="Remove it from the sitemap, or remove the noindex.",
    source="noindex sitebulb",
).add_site_check(_create_check(pl.col("noindex").is_not_null(), "by its " + pl.col("noindex"), requires_content=True))
group.declare_rule(
    "page-canonical-mismatch",
    "warning",
    "A listed page declares another URL as canonical",
    why="The sitemap and the page specify different URLs for indexing.",
    fix="List the canonical URL, or correct the page's tag or Link header.",
    source="canonical sitebulb",
).add_site_check(
    _create_check(pl.col("other_canonical").is_not_null(), "canonical is " + pl.col("canonical"), requires_content=True)
)
