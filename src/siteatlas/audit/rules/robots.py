"""Rules for robots.txt."""

import os
import re
from pathlib import Path
from urllib.parse import quote

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import ABSOLUTE_URL, compute_http_origins
from siteatlas.audit.rule import CheckResults, RuleGroup, SkippedCheck, build_occurrences, select_occurrences
from siteatlas.core.errors import Code, Option
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import FEED_KINDS, DocumentInfo, FoundBy
from siteatlas.parsing.robots_policy import MAX_ROBOTS_BYTES
from siteatlas.urls.parse import get_origin, redact_url

group = RuleGroup("robots", "Robots")


def _require_robots(context: AuditContext, *, readable: bool = True) -> list[SkippedCheck]:
    if not context.robots:
        return [SkippedCheck("requires a robots.txt; audit the site or its build directory")]
    return [SkippedCheck(f"{file.name} could not be read") for file in context.robots_files if readable and file.error]


@group.declare_rule(
    "robots-unreachable",
    "warning",
    "robots.txt cannot be fetched",
    why="After a 5xx, a 429 or a network error, crawlers treat the whole site as disallowed. A 404 allows everything.",
    fix="Return 200, or 404 if there is no robots.txt.",
    source="rfc9309 robots",
).add_site_check
def _check_reachable(context: AuditContext) -> CheckResults:
    yield from _require_robots(context, readable=False)
    yield build_occurrences(
        (file.name, file.name, None, file.error.reason)
        for file in context.robots_files
        if file.error and file.error.code != Code.UNSAFE_ADDRESS  # The address guard's refusal is not a site defect.
    )


@group.declare_rule(
    "robots-too-large",
    "warning",
    f"robots.txt is larger than {MAX_ROBOTS_BYTES:,} bytes",
    why="Google ignores the remainder, including its rules and Sitemap: lines.",
    fix="Replace long lists of paths with wildcards.",
    source="robots",
).add_site_check
def _check_size(context: AuditContext) -> CheckResults:
    yield from _require_robots(context)
    oversized = (file for file in context.robots_files if file.size > MAX_ROBOTS_BYTES)
    yield build_occurrences((file.name, file.name, None, f"{file.size:,} bytes") for file in oversized)


@group.declare_rule(
    "robots-sitemap-undeclared",
    "info",
    "robots.txt does not declare the sitemap",
    why="A search engine to which it was not submitted may never discover it.",
    fix="Add a line such as Sitemap: https://example.com/sitemap.xml.",
    source="build semrush",
).add_site_check
def _check_declared(context: AuditContext) -> CheckResults:
    skips = _require_robots(context)
    if any(info.found_by == FoundBy.GIVEN and not info.address for info in context.sitemaps.values()):
        skips.append(SkippedCheck(f"the URL of a local file requires {Option('base_url')}"))
    yield from skips
    declares_others = any(file.sitemap_lines for file in context.robots_files)
    detail = "it declares other sitemaps; ignore this if one of them lists it" if declares_others else None
    for info in () if skips else context.sitemaps.values():
        is_given = info.found_by == FoundBy.GIVEN
        if not (info.parent or context.declaring_origins[info.url] or (is_given and info.kind in FEED_KINDS)):
            yield build_occurrences([context.locate_document(info, detail if is_given else None)])


@group.declare_rule(
    "robots-sitemap-invalid",
    "error",
    "A Sitemap: line has no absolute URL",
    why="Search engines skip the line.",
    fix="Write the complete URL, with scheme and host, on the same line.",
    source="robots",
).add_site_check
def _check_sitemap_lines(context: AuditContext) -> CheckResults:
    yield from _require_robots(context)
    for file in context.robots_files:
        invalid = ((url, line) for url, line in file.sitemap_lines if not re.fullmatch(rf"{ABSOLUTE_URL}\S*", url))
        yield build_occurrences((redact_url(url), file.name, line, None) for url, line in invalid)
        problems = (problem for problem in file.problems if problem.kind == ProblemKind.ROBOTS_SITEMAP_INVALID)
        yield build_occurrences((None, file.name, problem.line, problem.reason) for problem in problems)


@group.declare_rule(
    "robots-blocks-sitemap",
    "error",
    "robots.txt disallows a sitemap",
    why="Google does not fetch a disallowed sitemap, even if robots.txt declares it.",
    fix="Restrict the Disallow rule, or add an Allow rule for the sitemap.",
    source="robots search-console",
).add_site_check
def _check_sitemap_allowed(context: AuditContext) -> CheckResults:
    yield from _require_robots(context)
    crawler = context.options.crawler

    def is_disallowed(info: DocumentInfo) -> bool:
        target = context.targets.get(info.url)
        if not info.address and target and target.path and target.directory:
            path = "/" + quote(os.fsencode(Path(os.path.relpath(target.path, target.directory)).as_posix()))
            return not all(file.policy.is_allowed(path, crawler) for file in context.robots_files)
        files = ((context.robots.get(get_origin(address)), address) for address in context.get_addresses(info))
        return any(file and not file.policy.is_allowed(address, crawler) for file, address in files)

    yield build_occurrences(context.locate_violations(lambda info: is_disallowed(info) and f"for {crawler}"))


@group.declare_rule(
    "robots-blocks-url",
    "error",
    "robots.txt disallows a listed URL",
    why="The sitemap submits a page, image or video for crawling, and robots.txt disallows crawling it.",
    fix=t"Remove it from the sitemap, or allow it. {Option('crawler')} selects the user agent group.",
    source="search-console image video",
).add_site_check
def _check_urls_allowed(context: AuditContext) -> CheckResults:
    yield from _require_robots(context)
    if not context.robots:
        return
    crawler, entries = context.options.crawler, context.entries
    if unread := sorted(set(context.listed_origins["origin"]) - context.robots.keys()):
        yield SkippedCheck(f"the robots.txt of {unread[0]}{' and other origins' * (len(unread) > 1)} was not read")
    is_disallowed = context.find_disallowed(entries["loc"], entries["origin"], crawler)
    yield select_occurrences(entries, is_disallowed, f"for {crawler}")
    for (kind,), media in context.media.group_by("kind", maintain_order=True) if context.media is not None else ():
        agents = (f"{crawler}-{kind}", crawler)
        is_disallowed = context.find_disallowed(media["url"], compute_http_origins(media["url"]), *agents)
        yield select_occurrences(media, is_disallowed, f"its {kind.lower()} " + pl.col("url"))
