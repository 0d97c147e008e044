"""Match the pages that equality joins can resolve, so that only the remainder needs scoring."""

import polars as pl

from siteatlas.comparison.moves.rewrites import add_directory_rewrites
from siteatlas.comparison.moves.url_parts import attach_columns, drop_matched

EXACT_CONFIDENCE = 0.995
MIN_EXACT_CONFIDENCE = 0.992
"""Scoring never reaches this confidence."""
MIN_RULE_SUPPORT = 5
MIN_RULE_SHARE = 0.3
_MAX_SUFFIX_SEGMENTS = 3


def match_paths(old: pl.DataFrame, new: pl.DataFrame, scopes: pl.DataFrame) -> pl.DataFrame:
    """Return `old`, `new`, `confidence` and `reason` for the pages whose folded paths are equal."""
    path, raw_path = pl.col("path"), pl.concat_str("raw_directory", "raw_slug", "ending", separator="/")
    host = pl.col("origin").str.replace(r"^.*//(?:www\.)?", "")
    # The stricter keys break ties between added pages that differ only in host or spelling.
    pairs = _pair_by_unique_key(old, new, scopes, [path, host + path, raw_path, host + raw_path])
    return attach_columns(pairs, old, new, "origin").select(
        "old",
        "new",
        confidence=pl.lit(EXACT_CONFIDENCE),
        reason=pl.when(pl.col("old_origin") == pl.col("new_origin"))
        .then(pl.lit("the same path apart from its slash, case, extension or spelling"))
        .otherwise(pl.lit("the same path on another host or scheme")),
    )


def match_directory_rules(
    sources: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, scopes: pl.DataFrame
) -> pl.DataFrame:
    """Return the same columns for the pages that kept their slug, and share a directory rewrite with many others."""
    segments, support = pl.col("path").str.split("/"), pl.col("support")
    suffixes = [segments.list.tail(length).list.join("/") for length in range(2, _MAX_SUFFIX_SEGMENTS + 1)]
    pairs = _pair_by_unique_key(sources, new, scopes, [pl.col("slug"), *suffixes])
    # Coincidental slugs spread over many rewrites, whereas a real rule dominates one of its two directories.
    smaller_total = pl.min_horizontal(pl.len().over("template_from"), pl.len().over("template_to"))
    return (
        add_directory_rewrites(attach_columns(pairs, old, new, "directory"))
        .with_columns(support=pl.col("new").n_unique().over("template_from", "template_to"))
        .filter(support >= MIN_RULE_SUPPORT, support >= MIN_RULE_SHARE * smaller_total)
        # At most one of /2019/report and /2020/report became /report, so scoring must decide.
        .filter(pl.len().over("new", "template_from") == 1)
        .select(
            "old",
            "new",
            confidence=EXACT_CONFIDENCE - 0.1 / support,
            reason=pl.format("the same name, and {} pages changed directory in the same way", support),
        )
    )


def match_separator_changes(
    sources: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, scopes: pl.DataFrame
) -> pl.DataFrame:
    """Return the same columns for the pages whose paths differ only in separators: /2020/05/a and /2020/05a."""
    pairs = _pair_by_unique_key(sources, new, scopes, [pl.col("path").str.replace_all(r"[-/.,:;?=&~']", "")])
    pairs = attach_columns(pairs, old, new, "path")
    # /1/23 and /12/3 are different pages, unless the site as a whole changed its separators.
    same_numbers = pl.col("old_path").str.extract_all(r"\d+") == pl.col("new_path").str.extract_all(r"\d+")
    is_site_wide = pl.len() >= max(MIN_RULE_SUPPORT, sources.height / 2)
    return pairs.filter(same_numbers | is_site_wide | (same_numbers.sum() >= MIN_RULE_SUPPORT)).select(
        "old",
        "new",
        confidence=EXACT_CONFIDENCE - 0.1 / pl.len(),
        reason=pl.lit("the same path apart from its separators"),
    )


def _pair_by_unique_key(
    sources: pl.DataFrame, new: pl.DataFrame, scopes: pl.DataFrame, keys: list[pl.Expr]
) -> pl.DataFrame:
    """Pair each source with the only added page that has its first key. Later keys resolve ties."""
    pairs = []
    for key in keys:
        targets = (
            new.select("page", scope="locale", key=key)
            .group_by("scope", "key")
            .agg(new=pl.col("page").first(), target_count=pl.len())
        )
        matches = (
            sources.select("locale", old="page", key=key)
            .join(scopes, on="locale")
            .join(targets, on=["scope", "key"])
            .group_by("old")
            .agg(pl.col("new").first(), pl.col("target_count").sum())
        )
        pairs.append(matches.filter(target_count=1).select("old", "new"))
        if key is keys[0]:
            sources = sources.join(matches.select(page="old"), on="page", how="semi")
        if (sources := drop_matched(sources, pairs[-1])).is_empty():
            break
    return pl.concat(pairs)
