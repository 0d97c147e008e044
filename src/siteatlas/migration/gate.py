"""The `unredirected` gate: find the removed pages that no redirect takes to a live page."""

import asyncio
import os
from dataclasses import dataclass, replace

import polars as pl

from siteatlas.comparison.result import Diff
from siteatlas.comparison.url_mapping import get_effective_origin
from siteatlas.core.errors import Code, Option, Problem, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.results import Result
from siteatlas.core.text import escape_unprintable
from siteatlas.migration.deployed_site import DeployedSite
from siteatlas.migration.plan import RedirectPlan
from siteatlas.migration.proposal import propose_redirects
from siteatlas.migration.review import RedirectStatus
from siteatlas.migration.rule_files import RuleFile, read_rule_file
from siteatlas.migration.rule_syntax import RuleSyntax
from siteatlas.redirects.rule_set import RuleSet
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.url_parts import build_origin, split_urls
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.parse import redact_url
lazy from siteatlas.crawling.fetcher import PageFetcher
lazy from siteatlas.crawling.http_pages import HttpPageTransport
lazy from siteatlas.crawling.responses import RedirectChain, SkipReason
lazy from siteatlas.net.client import HttpClient
lazy from siteatlas.redirects.servers.netlify_toml import convert_to_tables

_INVALID_URL_REASON = "it is not an HTTP(S) URL"
_NO_RULES = RuleFile(RuleSyntax.SHEET, {"": RuleSet(lambda url, site: None, omits_html_extension=True)})


@dataclass(frozen=True, eq=False)
class UnredirectedPages(Result):
    urls: pl.Series
    reasons: pl.Series
    """Why each of `urls` does not count as redirected."""
    lines: str
    """The rules to add, in the syntax of the file that was checked. They are safe to print."""


async def find_unredirected(
    diff: Diff,
    removed: pl.Series,
    options: Options,
    *,
    redirects: str | os.PathLike[str] | None = None,
    platform: str | None = None,
    preview: bool = False,
    domain_move: bool = False,
) -> UnredirectedPages:
    """Resolve the `removed` URLs through the file `redirects`, the build directory, or else the server."""
    plan = await asyncio.to_thread(propose_redirects, diff, preview=preview, domain_move=domain_move)
    rows = plan.table.filter(pl.col("from").is_in(removed.implode()))
    directory, rule_file = diff.after.directory, _NO_RULES
    if redirects:
        rule_file = await asyncio.to_thread(read_rule_file, redirects, options, platform, directory)
    if redirects or (directory and not domain_move):
        site = DeployedSite(diff, rows["from"], options.source.base_url, preview=preview, domain_move=domain_move)
        reasons = await asyncio.to_thread(_resolve_offline, rows["from"], rule_file, site)
        # A rule that cannot be read hides no page: that page fails the gate.
        problems = [replace(problem, lost=False) for problem in rule_file.problems]
    else:
        reasons, problems = await _request_urls(diff, rows["from"], options, domain_move)
    reason_column = pl.Series("reason", reasons, pl.String)
    missing = RedirectPlan(rows.filter(reason_column.is_not_null()), plan.live_urls)
    lines = await asyncio.to_thread(_format_missing_rules, missing, rule_file)
    return UnredirectedPages(missing.table["from"], reason_column.drop_nulls(), lines, problems=tuple(problems))


def _resolve_offline(urls: pl.Series, rule_file: RuleFile, site: DeployedSite) -> list[str | None]:
    """Return, for each URL, why it is not redirected, or None."""
    reasons: list[str | None] = []
    has_stub = False
    for url in urls:
        try:
            request = RequestUrl.from_text(url)
        except SitemapError:
            reasons.append(_INVALID_URL_REASON)
            continue
        resolution = rule_file.resolve_url(request, site)
        reasons.append(None if resolution.is_covered else resolution.reason)
        has_stub = has_stub or bool(resolution.hops) or site.find_file(request) is not None
    if rule_file is _NO_RULES and len(urls) and not has_stub:
        raise _build_no_server_error()
    return reasons


def _build_no_server_error() -> SitemapError:
    reason = t"AFTER is not a server that can be asked; name the site's redirects with {Option('redirects')}"
    return SitemapError(Code.INVALID_INPUT, reason)


async def _request_urls(
    diff: Diff, urls: pl.Series, options: Options, domain_move: bool
) -> tuple[list[str | None], list[Problem]]:
    """After a change of domain, it is the old server that must redirect."""
    server_origin = get_effective_origin(diff.before if domain_move else diff.after)
    if not server_origin and not domain_move:
        raise _build_no_server_error()
    origin = build_origin().replace("", server_origin or "")
    requests = split_urls(urls).with_row_index().filter(origin != "")
    requests = requests.select("index", origin=origin, url=origin + pl.col("key").str.strip_prefix(build_origin()))
    site_origins, indexes = requests["origin"].unique().to_list(), requests["index"].to_list()
    is_site_itself = server_origin and get_site_key(server_origin) in map(get_site_key, site_origins)
    if is_site_itself and (domain_move or not diff.url_mapping.merged):
        server_origin = None
    reasons: list[str | None] = [_INVALID_URL_REASON] * len(urls)
    log = ProblemLog()

    def record_chain(index: int, chain: RedirectChain) -> None:
        reason = reasons[indexes[index]] = _explain_chain(chain)
        error = chain.last.inconclusive_error
        if error and not reason and chain.last.skip_reason != SkipReason.EXTERNAL:
            cause = f"no answer about {'the target of ' * bool(chain.redirects)}a redirect: {error.reason}"
            log.add_problem(error.code, error.kind, cause, value=redact_url(chain.first.url), lost=True)

    trusted_origins = list(filter(None, (diff.before.origin, diff.after.origin))) or site_origins
    async with HttpClient(options, trusted_origins) as client:
        transport = HttpPageTransport(client, None, server_origin, site_origins)
        await PageFetcher(transport, options).follow_all(requests["url"].to_list(), record_chain)
    return reasons, log.list_problems()


def _explain_chain(chain: RedirectChain) -> str | None:
    """Return why `chain` is not a redirect to a live page. It is None too if the server gave no usable answer."""
    if chain.first.refresh_delay:
        return f"its meta refresh waits {chain.first.refresh_delay:g} s; only an instant one counts"
    if chain.is_loop:
        return f"redirect loop at {redact_url(chain.final_url)}"
    if chain.last.inconclusive_error:
        return None
    if not chain.redirects:
        return f"it answers {chain.last.status}, with no redirect"
    return None if chain.last.is_success else f"dead target: {redact_url(chain.final_url)} answers {chain.last.status}"


def _format_missing_rules(plan: RedirectPlan, rule_file: RuleFile) -> str:
    """Only a sure target becomes a rule. The other pages become comments, with any guess."""
    is_sure = pl.col("status") == RedirectStatus.SURE.value
    if not len(plan):
        return ""
    # nginx maps cannot be pasted beside those of an earlier export, so the rows are offered for the sheet.
    if rule_file.syntax in (RuleSyntax.SHEET, RuleSyntax.NGINX):
        lines = plan.table.select("from", pl.when(is_sure).then("to")).write_csv(include_header=False).split("\n")[:-1]
    else:
        export = plan.export(next(iter(rule_file.rule_sets)))
        lines, marker = export.text.splitlines() if export.count else [], "#"
        if rule_file.syntax is RuleSyntax.NETLIFY_TOML:
            lines = convert_to_tables(export.text)
        elif rule_file.syntax is RuleSyntax.VERCEL:
            lines, marker = [f"{line.strip().removesuffix(',')}," for line in lines[2:-2]], "//"
        lines += [f"{marker} {source}: {reason}" for source, _, reason in export.left_out.iter_rows()]
        for source, target in plan.table.filter(~is_sure).select("from", "to").iter_rows():
            lines.append(f"{marker} {source}: {f'perhaps {target}' if target else 'no target was found'}")
    return "".join(f"{escape_unprintable(line)}\n" for line in lines)
