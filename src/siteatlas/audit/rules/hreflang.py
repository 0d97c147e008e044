"""Rules for the hreflang links in sitemaps."""

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import ABSOLUTE_URL, EntryBatch, compute_http_origins
from siteatlas.audit.iso_codes import get_hreflang_error
from siteatlas.audit.rule import CheckResults, RuleGroup, SkippedCheck, select_occurrences
from siteatlas.model.scan import FoundBy

_MIN_SINGLE_LANGUAGE_PAGES = 10
href, code, rel, entry, page, target = map(pl.col, ("href", "hreflang", "rel", "entry", "page", "target"))
group = RuleGroup("hreflang", "hreflang", extension="alternates")


def _is_single_language_file(context: AuditContext, links: pl.DataFrame) -> bool:
    """Whether the source is one file of a per-language set, and so lists none of its pages' alternates."""
    is_single_file = [info.found_by for info in context.scan.documents] == [FoundBy.GIVEN]
    if not is_single_file or links["page"].n_unique() < _MIN_SINGLE_LANGUAGE_PAGES:
        return False
    return not links.filter(page != target)["target"].is_in(context.entries["key"].hash().implode()).any()


def _find_entries_without(batch: EntryBatch, condition: pl.Expr) -> pl.DataFrame:
    """Return one row per entry that has links, none of which satisfies `condition`."""
    satisfied = batch.alternates.select(entry.filter(condition)).to_series()
    return batch.alternates.filter(entry.is_first_distinct() & ~entry.is_in(satisfied.implode()))


@group.declare_rule(
    "hreflang-link-invalid",
    "error",
    'An hreflang link lacks rel="alternate" or an absolute href',
    why="Google ignores the link.",
    fix='Write <xhtml:link rel="alternate" hreflang="de" href="https://example.com/de/"/>.',
    source="hreflang",
).add_batch_check
def _check_link_syntax(batch: EntryBatch) -> CheckResults:
    has_rel = rel.str.contains(r"(?i)(?:^|\s)alternate(?:\s|$)").fill_null(False)
    href_detail, rel_detail = "href is " + href.fill_null("missing"), "rel is " + rel.fill_null("missing")
    detail = pl.when(has_rel).then(href_detail).otherwise(rel_detail)
    yield select_occurrences(batch.alternates, ~has_rel | ~href.str.contains(ABSOLUTE_URL).fill_null(False), detail)


@group.declare_rule(
    "hreflang-code-invalid",
    "error",
    "An hreflang code is not supported by Google",
    why="Google ignores en_US, en-UK, es-419 and jp, so users may get the wrong language version.",
    fix="Use an ISO 639-1 language, then optionally an ISO 15924 script and an ISO 3166-1 region, or x-default.",
    source="hreflang",
).add_batch_check
def _check_code(batch: EntryBatch) -> CheckResults:
    codes = batch.alternates["hreflang"].drop_nulls().unique()
    if errors := {value: f"{value}: {error}" for value in codes if (error := get_hreflang_error(value))}:
        yield select_occurrences(batch.alternates, code.is_in(list(errors)), code.replace(errors))
    yield select_occurrences(batch.alternates, code.is_null(), "no code for " + href)


@group.declare_rule(
    "hreflang-self-missing",
    "warning",
    "An entry's alternates omit its own URL",
    why="Google requires each language version to list itself as well as the others.",
    fix="Add a link to the entry's own URL, exactly as in its <loc>.",
    source="hreflang",
).add_batch_check
def _check_self_link(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(_find_entries_without(batch, page == target))


@group.declare_rule(
    "hreflang-return-missing",
    "error",
    "An alternate has no return link",
    why="Google ignores a pair of pages unless each links to the other.",
    fix="Give every language version the same set of links.",
    source="hreflang",
).add_site_check
def _check_return_link(context: AuditContext) -> CheckResults:
    if (links := context.alternates) is not None:
        one_way = links.join(links.select(page=target, target=page), ["page", "target"], "anti", maintain_order="left")
        one_way = one_way.filter(target.is_in(links["page"].unique().implode()))
        detail = href + " has no return link in the sitemaps"
        yield select_occurrences(one_way, pl.struct(page, target).is_first_distinct(), detail)


@group.declare_rule(
    "hreflang-conflict",
    "warning",
    "One hreflang code points to two URLs",
    why="The page for that language is ambiguous.",
    fix="Keep one URL per code. One URL may have several codes.",
    source="hreflang heuristic",
).add_batch_check
def _check_conflict(batch: EntryBatch) -> CheckResults:
    entry_code = pl.struct(entry, code.str.to_lowercase()).hash()
    repeated = batch.alternates.filter(entry_code.is_duplicated() & code.is_not_null() & href.is_not_null())
    repeated = repeated.filter(pl.struct(entry_code, target).is_first_distinct())
    yield select_occurrences(repeated, ~entry_code.is_first_distinct(), pl.format("{} also points to {}", code, href))


@group.declare_rule(
    "hreflang-target-unlisted",
    "warning",
    "An alternate has no entry with its own alternates",
    why="Its return link is not in the sitemaps. Unless the page itself has one, Google ignores the pair.",
    fix="Give each language version its own <url>, with the full set of links.",
    source="hreflang",
).add_site_check
def _check_target_listed(context: AuditContext) -> CheckResults:
    if (links := context.alternates) is None:
        return
    if context.partial_scan_reason:
        yield SkippedCheck(context.partial_scan_reason)
    elif _is_single_language_file(context, links):
        yield SkippedCheck("all alternates of this file are in other files; audit the index or the site")
    elif (rows := links.filter(~target.is_in(links["page"].unique().implode()))).height:
        rows = rows.filter(pl.struct(page, target).is_first_distinct())
        is_listed = target.is_in(context.entries["key"].hash().implode())
        detail = pl.when(is_listed).then(href + " is listed without alternates").otherwise(href + " is not listed")
        is_internal = compute_http_origins(rows["href"]).is_in(context.listed_origins["origin"].implode())
        yield select_occurrences(rows, is_internal, detail)


@group.declare_rule(
    "hreflang-x-default-missing",
    "info",
    "A set of alternates has no x-default",
    why="Google recommends one, for users whose language matches no version.",
    fix='Add a link with hreflang="x-default" to the fallback page.',
    source="hreflang",
).add_batch_check
def _check_x_default(batch: EntryBatch) -> CheckResults:
    yield select_occurrences(_find_entries_without(batch, code.str.to_lowercase() == "x-default"))
