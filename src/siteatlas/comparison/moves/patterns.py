"""Summarize moves as readable patterns."""

import polars as pl

from siteatlas.comparison.moves.exact import MIN_RULE_SUPPORT
from siteatlas.comparison.moves.name_edits import add_name_edits
from siteatlas.comparison.moves.result import MovePattern
from siteatlas.comparison.moves.rewrites import add_directory_rewrites
from siteatlas.comparison.moves.url_parts import attach_columns

_MIN_PATTERN_SUPPORT = 2


def find_patterns(
    matches: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame
) -> tuple[pl.DataFrame, list[MovePattern]]:
    """Return the `rule` of each page (`old`) that moved as others did, and the list of patterns."""
    pairs = attach_columns(matches.select("old", "new").drop_nulls(), old, new, "slug")
    if pairs.height < _MIN_PATTERN_SUPPORT:
        return pl.DataFrame(schema={"old": pl.UInt32, "rule": pl.String}), []
    same_slug = pl.col("old_slug") == pl.col("new_slug")
    edited = pairs.filter(~same_slug)
    pairs = pairs.filter(same_slug).with_columns(edit_from=pl.lit("*"), edit_to=pl.lit(None, pl.String))
    if edited.height >= MIN_RULE_SUPPORT:
        edited = add_name_edits(edited).drop_nulls("edit_from")
        pairs = pl.concat([pairs, edited.filter(pl.len().over("edit_from", "edit_to") >= MIN_RULE_SUPPORT)])
    pairs = attach_columns(pairs, old, new, "origin", "raw_directory", "raw_slug", "ending")
    old_slug, new_slug = pl.col("old_raw_slug"), pl.col("new_raw_slug")
    old_directory, new_directory = pl.col("old_raw_directory"), pl.col("new_raw_directory")
    is_lowercased = (old_directory != new_directory) & (old_directory.str.to_lowercase() == new_directory)
    pairs = pairs.with_columns(
        *_blank_if_unchanged("origin"),
        *_blank_if_unchanged("ending"),
        old_raw_directory=pl.when(is_lowercased).then(new_directory).otherwise(old_directory),
        wildcard=pl.when(pl.col("edit_to").is_not_null())
        .then("edit_to")
        .when((old_slug == new_slug) & ~is_lowercased)
        .then(pl.lit("*"))
        .when(old_slug.str.to_lowercase() == new_slug)
        .then(pl.lit("{* in lower case}"))
        .otherwise(pl.lit("{* respelt}")),
    )
    pairs = _generalize_sections(add_directory_rewrites(pairs, "raw_directory"))
    key = [
        "old_origin",
        "new_origin",
        "old_ending",
        "new_ending",
        "template_from",
        "template_to",
        "edit_from",
        "wildcard",
    ]
    # A placeholder that stands for one value only is shown as that value.
    directories = [pl.when("varies").then(f"template_{end}").otherwise(f"prefix_{end}") for end in ("from", "to")]
    patterns = (
        pairs.group_by(key)
        .agg(
            pl.col("prefix_from", "prefix_to").first(),
            count=pl.len(),
            varies=(pl.col("prefix_from").n_unique() > 1) | (pl.col("prefix_to").n_unique() > 1),
        )
        .filter(pl.col("count") >= _MIN_PATTERN_SUPPORT)
        .with_columns(
            pattern_from=pl.concat_str("old_origin", directories[0], "edit_from", "old_ending"),
            pattern_to=pl.concat_str("new_origin", directories[1], "wildcard", "new_ending"),
        )
        .with_columns(rule=pl.format("{} → {}", "pattern_from", "pattern_to"))
        .sort("count", "rule", descending=[True, False])
    )
    rows = patterns.select("pattern_from", "pattern_to", "count").iter_rows()
    return pairs.join(patterns, on=key).select("old", "rule"), [MovePattern(*row) for row in rows]


def _generalize_sections(pairs: pl.DataFrame) -> pl.DataFrame:
    """Merge the templates of one change within several sections: /{section}/ → /{section}/archive/."""
    key, first_segment = ["template_from", "template_to"], r"^(/\{locale\})?/([^/{]+)/"
    old_section, new_section = (pl.col(name).str.extract(first_segment, 2) for name in key)
    general = {f"general_{name}": pl.col(name).str.replace(first_segment, "${1}/{section}/") for name in key}
    templates = pairs.select(key).unique().filter(old_section == new_section).with_columns(**general)
    return (
        pairs.join(templates.filter(pl.len().over(list(general)) > 1), on=key, how="left")
        .with_columns(pl.coalesce(f"general_{name}", name).alias(name) for name in key)
        .drop(list(general))
    )


def _blank_if_unchanged(column: str) -> list[pl.Expr]:
    sides = pl.col(f"old_{column}"), pl.col(f"new_{column}")
    return [pl.when(sides[0] != sides[1]).then(side).otherwise(pl.lit("")) for side in sides]
