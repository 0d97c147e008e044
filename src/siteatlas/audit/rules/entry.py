"""Rules for one entry of a sitemap or an index."""

from datetime import UTC, datetime, timedelta

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import ABSOLUTE_URL, EntryBatch
from siteatlas.audit.rule import CheckResults, RuleGroup, select_occurrences, select_violations
from siteatlas.audit.rules.document import require_markup
from siteatlas.audit.scope import find_outside_directory, require_addresses
from siteatlas.core.errors import Option
from siteatlas.model.protocol import (
    DAY_PATTERN,
    FREQUENCIES,
    MAX_LOC_LENGTH,
    MINUTE_PATTERN,
    PORTABLE_DATE_PATTERN,
    ZONE_PATTERN,
)
from siteatlas.model.scan import FEED_KINDS, DocumentKind
from siteatlas.urls.classification import TRACKING_PARAMETER_NAMES
from siteatlas.urls.hosts import get_hostname, is_public_host
from siteatlas.urls.parse import get_origin

_PRIORITY = r"^\+?(?:0*1(?:\.0*)?|0+\.?|0*\.[0-9]+)$"
_TRACKING_PARAMETER = (
    rf"(?i)[?&;]({TRACKING_PARAMETER_NAMES}"
    r"|phpsessid|jsessionid|aspsessionid[a-z]*|cftoken|oscsid|zenid|session_?id)=|[?&;](sid)=[0-9a-z]{20}"
)
_MAX_ORIGIN_FINDINGS = 50
loc, lastmod, origin = pl.col("loc"), pl.col("lastmod"), pl.col("origin")
_REDUCED_DATE = rf"^(?:[0-9]{{4}}(?:-[0-9]{{2}})?|{DAY_PATTERN}{MINUTE_PATTERN}{ZONE_PATTERN})$"
_has_reduced_precision = lastmod.str.contains(_REDUCED_DATE) & pl.col("modified").is_not_null()
# Go and .NET write 0001-01-01 for a missing date. It is a W3C date, but has no timestamp.
_is_zero_date = lastmod.str.starts_with("0001-01-01") & lastmod.str.contains(PORTABLE_DATE_PATTERN)
group = RuleGroup("entry", "Entry")

group.declare_rule(
    "loc-missing",
    "error",
    "An entry has no URL",
    why="<loc> is required, and Search Console reports its absence as an error.",
    fix="Add the URL or remove the entry. If many are empty, check the generator's base-URL setting.",
    source="protocol",
)
group.declare_rule(
    "tag-repeated",
    "error",
    "A non-repeatable element occurs twice in an entry",
    why='Search Console rejects it as "too many tags".',
    fix="Keep one. Each page needs its own <url>.",
    source="schema search-console",
).add_site_check(require_markup)
group.declare_rule(
    "loc-not-absolute",
    "error",
    "A URL is not absolute",
    why="Search engines use a URL as written, and do not resolve it against the sitemap's URL.",
    fix="Include the scheme and the host. Most generators have a base-URL setting for this.",
    source="protocol",
)


@group.declare_rule(
    "loc-invalid",
    "error",
    "A URL is not a valid HTTP(S) URL",
    why="Search engines skip it, or request a page that does not exist.",
    fix="Percent-encode spaces and quotes, remove invisible characters, and check the generator's base-URL setting.",
    source="protocol search-console",
).add_batch_check
def _check_loc_syntax(batch: EntryBatch) -> CheckResults:
    is_http = loc.str.contains(ABSOLUTE_URL)
    conditions = {
        "not http or https": loc.str.contains(r"^[A-Za-z][A-Za-z0-9+.-]*://") & ~is_http,
        "an invalid host or port, or credentials": is_http & origin.is_null(),
        "whitespace": loc.str.contains(r"\s"),
        "a quote, an angle bracket or a backslash": loc.str.contains(r'["<>\\]'),
        # U+200C and U+200D are part of Persian and Indic orthography.
        "an invisible character": loc.str.contains(r"[\p{Cc}\p{Cf}--\s\u200c\u200d]"),
    }
    yield select_violations(batch.suspect_locs, conditions)


@group.declare_rule(
    "loc-too-long",
    "error",
    f"A URL has {MAX_LOC_LENGTH + 1:,} characters or more",
    why="It exceeds the protocol's limit, and search engines may ignore it.",
    fix="Shorten it, or remove the entry.",
    source="protocol",
).add_batch_check
def _check_loc_length(batch: EntryBatch) -> CheckResults:
    length = loc.str.len_chars()
    yield select_occurrences(batch.suspect_locs, length > MAX_LOC_LENGTH, pl.format("{} characters", length))


@group.declare_rule(
    "loc-unencoded",
    "warning",
    "A URL is not percent-encoded",
    why="The protocol requires ASCII. Clients that encode it differently request different URLs.",
    fix="Percent-encode the UTF-8 bytes (ü is %C3%BC), and write a literal % as %25.",
    source="protocol urls",
).add_batch_check
def _check_loc_encoding(batch: EntryBatch) -> CheckResults:
    conditions = {
        "non-ASCII characters": loc.str.contains(r"[^\x00-\x7f]"),
        "an unescaped %": loc.str.contains(r"%(?:[0-9A-Fa-f]?(?:[^0-9A-Fa-f]|$))"),
    }
    yield select_violations(batch.suspect_locs, conditions)


@group.declare_rule(
    "loc-double-escaped",
    "warning",
    "A URL was escaped twice",
    why="It differs from the intended URL, and usually returns 404.",
    fix="Percent-encode once, and then escape for XML once.",
    source="heuristic",
).add_batch_check
def _check_double_escape(batch: EntryBatch) -> CheckResults:
    pattern = r"(&(?:amp|quot|apos|#0*3[89]);|%25[0-9A-Fa-f]{2})"
    yield select_occurrences(batch.suspect_locs, loc.str.contains(pattern), "contains " + loc.str.extract(pattern))


@group.declare_rule(
    "loc-fragment",
    "warning",
    "A URL has a fragment",
    why="Search engines remove the fragment, so it is the same page as the URL without it.",
    fix="List the URL without the fragment. Give each view that should be indexed its own path.",
    source="urls",
).add_batch_check
def _check_fragment(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.suspect_locs, loc.str.contains(r"(?:^|[^&])#"))


@group.declare_rule(
    "loc-tracking-parameter",
    "warning",
    "A URL has a session or campaign parameter",
    why="It is a duplicate of the page, and a sitemap should list only the canonical URL.",
    fix="Remove the parameter.",
    source="build heuristic",
).add_batch_check
def _check_tracking_parameter(batch: EntryBatch) -> CheckResults:
    name = pl.coalesce(loc.str.extract(_TRACKING_PARAMETER, 1), loc.str.extract(_TRACKING_PARAMETER, 2))
    yield select_occurrences(batch.suspect_locs, loc.str.contains(_TRACKING_PARAMETER), name)


@group.declare_rule(
    "loc-non-public-host",
    "warning",
    "A URL has a host that is not public",
    why="Search engines cannot reach it. The sitemap was probably built with development settings.",
    fix="Build it with the production base URL.",
    source="heuristic",
).add_site_check
def _check_public_host(context: AuditContext) -> CheckResults:
    addresses = [info.address for info in context.sitemaps.values() if info.http_status and info.address]
    source_hosts = set(map(get_hostname, (*context.loader.origins, *map(get_origin, addresses))))
    listed = context.listed_origins["origin"].unique()
    if private := [name for name in listed if not is_public_host(name) and get_hostname(name) not in source_hosts]:
        yield select_occurrences(context.entries, origin.is_in(private))


@group.declare_rule(
    "loc-other-origin",
    "error",
    "A URL has another scheme, host or port than its sitemap",
    why="Search engines ignore it, unless that origin's robots.txt declares the sitemap or both sites are verified.",
    fix=t"Correct the URL, or declare the sitemap in that origin's robots.txt. {Option('verified_host')} exempts it.",
    source="protocol build",
).add_site_check
def _check_origin(context: AuditContext) -> CheckResults:
    yield from require_addresses(context, indexes=False)
    disallowed = [
        (name, listed)
        for name, listed in context.listed_origins.iter_rows()
        if (info := context.sitemaps.get(name)) and info.address and not context.is_origin_allowed(info, listed)
    ]
    if not disallowed:
        return
    pairs = pl.DataFrame(disallowed, ["sitemap", "origin"], orient="row")
    rows = context.entries.join(pairs, ["sitemap", "origin"], "semi", maintain_order="left")
    counts = rows["origin"].value_counts().sort("count", "origin", descending=[True, False])
    most_common = counts["origin"].head(_MAX_ORIGIN_FINDINGS).to_list()
    for name in most_common:
        yield select_occurrences(rows, origin == name, message=f"A URL is on {name}, which is not its sitemap's origin")
    yield select_occurrences(rows, ~origin.is_in(most_common))


@group.declare_rule(
    "loc-outside-directory",
    "warning",
    "A URL is outside its sitemap's directory",
    why="A sitemap's scope is its directory, unless it is submitted. If robots.txt declares it, the severity is info.",
    fix="Move the sitemap to the site's root, or declare it in robots.txt.",
    source="protocol build",
).add_site_check
def _check_directory(context: AuditContext) -> CheckResults:
    yield from require_addresses(context, indexes=False)
    # Feeds are exempt, because they are commonly served at /feed/.
    sitemaps = [info for info in context.sitemaps.values() if info.kind not in (DocumentKind.INDEX, *FEED_KINDS)]
    for is_declared in (False, True):
        selected = [info for info in sitemaps if bool(context.declaring_origins[info.url]) == is_declared]
        rows = find_outside_directory(context, context.entries, selected)
        yield select_occurrences(rows, None, pl.col("detail"), severity="info" if is_declared else None)


@group.declare_rule(
    "lastmod-invalid",
    "error",
    "A lastmod is not a W3C date",
    why="Search engines ignore it, and cannot use it to schedule recrawls.",
    fix="Write 2026-05-31, or 2026-05-31T12:00:00+02:00 with a time zone.",
    source="datetime search-console",
).add_batch_check
def _check_lastmod_syntax(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.suspect_dates, ~_has_reduced_precision & ~_is_zero_date, lastmod)


@group.declare_rule(
    "lastmod-not-portable",
    "info",
    "A lastmod has a format that the schema rejects",
    why="A year, a month, or a time without seconds is a W3C date, but a schema validator rejects the file.",
    fix="Write a complete date, or a time with seconds.",
    source="datetime schema",
).add_batch_check
def _check_lastmod_precision(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.suspect_dates, _has_reduced_precision, lastmod)


@group.declare_rule(
    "lastmod-future",
    "warning",
    "A lastmod is more than a day in the future",
    why="Google ignores the lastmod values of a site if they are inaccurate.",
    fix="Use the time of the last significant change. Check the clock, and the order of day and month.",
    source="lastmod heuristic",
).add_batch_check
def _check_lastmod_future(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.entries, batch.entries["modified"] > batch.now + timedelta(hours=24), lastmod)


@group.declare_rule(
    "lastmod-before-1970",
    "warning",
    "A lastmod is before 1970",
    why="Search Console rejects it as an invalid date. It is usually a zero value, or the date of the page's subject.",
    fix="Use the time of the page's last significant change, or omit lastmod.",
    source="search-console heuristic",
).add_batch_check
def _check_lastmod_epoch(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.entries, batch.entries["modified"] < datetime(1970, 1, 1, tzinfo=UTC), lastmod)
    yield select_occurrences(batch.suspect_dates, _is_zero_date, lastmod)


@group.declare_rule(
    "changefreq-invalid",
    "warning",
    "A changefreq is not one of the seven values",
    why="Search Console reports it, although Google and Bing do not use the element.",
    fix=f"Write one of {', '.join(FREQUENCIES)} in lower case, or omit the element.",
    source="protocol search-console",
).add_batch_check
def _check_changefreq(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.entries, ~batch.entries["changefreq"].is_in(FREQUENCIES), pl.col("changefreq"))


@group.declare_rule(
    "priority-invalid",
    "warning",
    "A priority is not a decimal from 0.0 to 1.0",
    why="Search Console reports it, although Google and Bing do not use the element.",
    fix="Write it with a decimal point, such as 0.8, or omit the element.",
    source="protocol search-console",
).add_batch_check
def _check_priority(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(batch.entries, ~batch.entries["priority"].str.contains(_PRIORITY), pl.col("priority"))
