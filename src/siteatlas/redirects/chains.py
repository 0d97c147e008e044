"""Reduce the pairs of a plan to pairs that a server can hold: one hop each, and no loop."""

import polars as pl

from siteatlas.core.errors import Code, Option, Problem, ProblemLog, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.url_parts import build_origin, extract_fragments, prefix_query, restore_escape_case, split_urls
from siteatlas.urls.origins import ORIGIN_PATTERN
from siteatlas.urls.parse import redact_url

_TARGET_COLUMNS = ("to", "to_scheme", "to_host", "to_path", "to_query", "to_key")
_PATH_PATTERN, _QUERY_PATTERN = f"(?:{ORIGIN_PATTERN}|^)(/[^?#]*)", r"^[^?#]*\?([^#]+)"
_MAX_LISTED_HOPS = 6


def collapse_chains(pairs: pl.DataFrame) -> tuple[pl.DataFrame, list[Problem]]:
    """Give each `from` its last `to`, and add the parts of both. Raise for a loop, or two targets for one URL.

    `raw_path` and `raw_query` are the source as a client sends it, and `target` is `to` in that form.
    """
    log = ProblemLog()
    target_parts = split_urls(pairs["to"]).select(pl.all().name.prefix("to_"))
    rows = pairs.select("from", "to").hstack(split_urls(pairs["from"])).hstack(target_parts)
    is_invalid = pl.col("key").is_null() | pl.col("to_key").is_null()
    for source, target in rows.filter(is_invalid).select("from", "to").iter_rows():
        reason = "left out: each end must be an HTTP(S) URL or a path, with no credentials or control characters"
        log.add_problem(
            Code.INVALID_URL, RedirectProblemKind.INVALID, reason, value=join_urls(source, target), lost=True
        )
    for source in rows.filter(pl.col("key") == pl.col("to_key"))["from"]:
        reason = "a redirect to itself is left out"
        log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.TO_ITSELF, reason, value=redact_url(source))
    rows = rows.filter(pl.col("key") != pl.col("to_key"))
    has_fragment = pl.col("from").str.contains("#.")
    for source in rows.filter(has_fragment)["from"]:
        reason = "left out: a request has no #fragment, so the rule would redirect the whole page"
        log.add_problem(Code.INVALID_URL, RedirectProblemKind.INVALID, reason, value=redact_url(source), lost=True)
    rows = rows.filter(~has_fragment).unique(["key", "to_key"], keep="first", maintain_order=True)
    _reject_conflicts(rows)
    rows = _assign_final_targets(rows)
    _reject_ambiguous_chains(rows)
    return rows.with_columns(
        raw_path=restore_escape_case(pl.col("from"), pl.col("path"), _PATH_PATTERN),
        raw_query=restore_escape_case(pl.col("from"), pl.col("query"), _QUERY_PATTERN),
        target=build_origin("to_")
        + restore_escape_case(pl.col("to"), pl.col("to_path"), _PATH_PATTERN)
        + prefix_query(restore_escape_case(pl.col("to"), pl.col("to_query"), _QUERY_PATTERN))
        + extract_fragments(rows["to"]),
    ), log.list_problems()


def join_urls(*urls: str) -> str:
    return " → ".join(map(redact_url, urls))


def find_destination_hosts(rows: pl.DataFrame) -> pl.Series:
    """Return the hosts that cannot be the site of the bare paths, since one of those redirects to itself there."""
    keeps_path = (pl.col("path") == pl.col("to_path")) & pl.col("query").eq_missing(pl.col("to_query"))
    return rows.filter(keeps_path, pl.col("host") == "")["to_host"].unique()


def _reject_conflicts(rows: pl.DataFrame) -> None:
    if (conflicts := rows.filter(pl.col("key").is_duplicated())).height:
        first, second = map(redact_url, conflicts.filter(pl.col("key") == conflicts["key"][0])["to"][:2])
        reason = f"{redact_url(conflicts['from'][0])} has two targets, {first} and {second}; keep one"
        raise SitemapError(Code.INVALID_INPUT, reason, kind=RedirectProblemKind.CONFLICT)


def _assign_final_targets(rows: pl.DataFrame) -> pl.DataFrame:
    """Follow the chains by pointer doubling, which takes log2(row count) rounds."""
    sources = rows.select(to_key="key").with_row_index("next")
    next_index = rows.select("to_key").join(sources, on="to_key", how="left", maintain_order="left")["next"]
    if not next_index.count():
        return rows
    last_index = next_index.fill_null(sources["next"])
    for _ in range(rows.height.bit_length()):
        last_index = last_index.gather(last_index)
    if len(loop_indexes := last_index.filter(next_index.gather(last_index).is_not_null())):
        loop = [loop_indexes[0]]
        while len(loop) <= _MAX_LISTED_HOPS and (len(loop) == 1 or loop[-1] != loop[0]):
            loop.append(next_index[loop[-1]])
        chain = join_urls(*rows["from"].gather(loop)) + ("" if loop[-1] == loop[0] else " → …")
        reason = f"the redirects form a loop: {chain}; remove or change one of them"
        raise SitemapError(Code.CIRCULAR_REFERENCE, reason, kind=RedirectProblemKind.LOOP)
    return rows.with_columns(pl.col(_TARGET_COLUMNS).gather(last_index))


def _reject_ambiguous_chains(rows: pl.DataFrame) -> None:
    """/a → https://example.com/b and /b → /c form a chain only if the bare paths are on example.com."""
    bare = rows.filter(pl.col("host") == "")
    outbound = bare.filter(pl.col("to_host") != "", ~pl.col("to_host").is_in(find_destination_hosts(rows).implode()))
    ambiguous = outbound.join(bare, left_on=["to_path", "to_query"], right_on=["path", "query"], nulls_equal=True)
    if ambiguous.height:
        source, target, next_source, host = ambiguous.select("from", "to", "from_right", "to_host").row(0)
        raise SitemapError(
            Code.INVALID_INPUT,
            t"{join_urls(source, target)} starts a chain if {redact_url(next_source)} is on {host}; "
            t"name the site of the paths with {Option('base_url')}",
        )
