"""Decide how exactly each exported rule must match a request, so that none matches a target or a live page.

A rule matches `decoded_path` on any origin and with any query, unless one of these columns restricts it:

- `exact_query`: queries distinguish pages at this path, so a request may add only tracking parameters.
- `match_raw`: decoding the path or dropping those parameters would confuse it with another URL.
- `only_host`, `only_scheme`: it applies only to the host, or the scheme, of its source.
- `excluded_hosts`: it must not apply to these hosts, which the same server may serve. `by_port` if only ports differ.

`shadows_page` says that a target or a live page has this path and a query, and `shadows_other_host` that another host
has a target at this path. `location` is the target, as a path if it stays on the source's origin.

The columns of `WILDCARD_SCHEMA` are null, except in a wildcard rule.
"""

from collections.abc import Callable

import polars as pl

from siteatlas.core.errors import Option
from siteatlas.redirects.chains import find_destination_hosts
from siteatlas.redirects.url_parts import build_origin, decode_path, split_urls
from siteatlas.urls.classification import TRACKING_PARAMETER_NAMES

TRACKING_PARAMETER = f"(?:{TRACKING_PARAMETER_NAMES})=[^&]*"
PORT_PATTERN = r":\d+$"
MAX_SKIPPED_SEGMENTS = 4
WILDCARD_SCHEMA = {"prefix": str, "skipped_count": int, "suffix": str, "target_prefix": str, "target_suffix": str}


def add_match_conditions(pairs: pl.DataFrame, live_urls: pl.Series) -> pl.DataFrame:
    """Turn collapsed `pairs` into rules that match none of `live_urls`."""
    keeps_origin = (build_origin() == build_origin("to_")) & ~pl.col("to_path").str.starts_with("//")
    rules = pairs.with_columns(
        decoded_path=decode_path(pl.col("path")),
        to_decoded_path=decode_path(pl.col("to_path")),
        location=pl.col("target").str.slice(pl.when(keeps_origin).then(build_origin().str.len_chars()).otherwise(0)),
        forwards_query=pl.col("query").is_null() & pl.col("to_query").is_null(),
    )
    rules = rules.hstack(pl.DataFrame(schema=WILDCARD_SCHEMA).clear(rules.height))
    rules = _add_scheme_conditions(_add_host_conditions(_add_spelling_conditions(rules, live_urls)))
    return rules.filter(pl.struct("host", "path", "query", pl.when("only_scheme").then("scheme")).is_first_distinct())


def _add_spelling_conditions(rules: pl.DataFrame, live_urls: pl.Series) -> pl.DataFrame:
    targets = rules.select(decoded_path="to_decoded_path", path="to_path", query="to_query")
    live = split_urls(live_urls).select(decoded_path=decode_path(pl.col("path")), path="path", query="query")
    served = pl.concat([targets, live])
    shadows_page = pl.col("decoded_path").is_in(served.drop_nulls("query")["decoded_path"].implode())
    # If every query of a path has the same target as the path itself, one rule for any query replaces them.
    has_one_route = (pl.struct("scheme", "host", "path", "target").n_unique() == 1) & pl.col("query").has_nulls()
    rules = rules.filter(pl.col("query").is_null() | shadows_page | ~has_one_route.over("decoded_path"))
    known = pl.concat([served, rules.select(served.columns)]).unique()
    query, tracking = pl.col("query").fill_null(""), f"(?:^|&){TRACKING_PARAMETER}"
    loose_key = pl.col("decoded_path") + "?" + query.str.replace_all(tracking, "").str.strip_prefix("&")
    ambiguous_keys = known.select(loose_key.filter(loose_key.is_duplicated())).to_series()
    return rules.with_columns(
        exact_query=pl.col("decoded_path").is_in(known.drop_nulls("query")["decoded_path"].implode()),
        shadows_page=shadows_page,
        match_raw=loose_key.is_in(ambiguous_keys.implode())
        | pl.col("path").str.contains("//|%(?:[01][0-9A-F]|2F|3F|7F)")
        | query.str.contains(tracking),
    )


def _add_host_conditions(rules: pl.DataFrame) -> pl.DataFrame:
    host, other_host = pl.col("host"), pl.col("other_host")
    hostnames = pl.concat([rules["host"], rules["to_host"]]).unique().str.replace(PORT_PATTERN, "")
    only_host = pl.lit(rules.filter(host != "")["host"].n_unique() > 1) & (host != "")
    targets = rules.filter(pl.col("to_host") != "").select(decoded_path="to_decoded_path", other_host="to_host")
    rules = rules.with_row_index("row")
    # For a bare path, only a host that the site is known to have moved to can be excluded.
    is_destination = other_host.is_in(find_destination_hosts(rules).implode())
    is_foreign = pl.when(host == "").then(is_destination).otherwise(other_host != host)
    shadowed = rules.select("row", "host", "decoded_path").join(targets.unique(), on="decoded_path")
    shadowed = shadowed.filter(is_foreign).select("row", other_host)
    outbound = rules.select("row", "host", other_host="to_host").filter(is_foreign).select("row", other_host)
    excluded = pl.concat([outbound, shadowed]).unique().sort(other_host).group_by("row").agg(excluded_hosts=other_host)
    return rules.join(excluded, on="row", how="left", maintain_order="left").with_columns(
        pl.when(~only_host).then("excluded_hosts").fill_null([]),
        only_host=only_host,
        shadows_other_host=pl.col("row").is_in(shadowed["row"].implode()),
        by_port=host.str.replace(PORT_PATTERN, "").is_in(hostnames.filter(hostnames.is_duplicated()).implode()),
    )


def _add_scheme_conditions(rules: pl.DataFrame) -> pl.DataFrame:
    if len({*rules["scheme"].unique(), *rules["to_scheme"].unique()} - {""}) < 2:
        return rules.with_columns(only_scheme=False)
    other_scheme = pl.col("scheme").replace({"http": "https", "https": "http"})
    targets = rules.select(pl.format("{}://{}{}", "to_scheme", "to_host", "to_decoded_path")).to_series()
    is_target = pl.format("{}://{}{}", other_scheme, "host", "decoded_path").is_in(targets.implode())
    has_other_target = pl.col("location").n_unique().over("host", "path", "query") > 1
    return rules.with_columns(only_scheme=(pl.col("host") != "") & (is_target | has_other_target))


def is_wildcard() -> pl.Expr:
    return pl.col("prefix").is_not_null()


def is_written() -> pl.Expr:
    """False for a rule that a wildcard replaces."""
    return is_wildcard() | pl.col("wildcard_index").is_null()


def build_wildcard_source(format_segment: Callable[[int], str], capture: str) -> pl.Expr:
    """Return the source of a wildcard rule, in the syntax that `format_segment` and `capture` give."""
    segments = {
        count: "".join(f"{format_segment(index)}/" for index in range(count))
        for count in range(MAX_SKIPPED_SEGMENTS + 1)
    }
    return (
        pl.col("prefix") + pl.col("skipped_count").replace_strict(segments, default=None) + capture + pl.col("suffix")
    )


def build_wildcard_target(reference: str) -> pl.Expr:
    return pl.col("target_prefix") + reference + pl.col("target_suffix")


def needs_host() -> pl.Expr:
    return pl.col("only_host") | (pl.col("excluded_hosts").list.len() > 0)


def find_hostless_rules(is_host_required: pl.Expr) -> dict[str, pl.Expr]:
    reason = f"the rule needs the old host; name the site of the paths with {Option('base_url')}"
    return {reason: is_host_required & (pl.col("host") == "")}


def has_wildcard_syntax() -> pl.Expr:
    """Whether a `_redirects` file would read the source as a pattern."""
    return pl.col("path").str.contains(r"\*|:[A-Za-z]")


def is_simple_query() -> pl.Expr:
    """True for no query, or for name=value pairs that repeat no name."""
    names = pl.col("query").str.extract_all("(?:^|&)[^=&]+=").list.eval(pl.element().str.strip_prefix("&"))
    has_only_pairs = pl.col("query").str.contains("^[^=&]+=[^=&]+(?:&[^=&]+=[^=&]+)*$")
    return (has_only_pairs & (names.list.n_unique() == names.list.len())).fill_null(True)
