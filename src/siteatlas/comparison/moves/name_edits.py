"""Detect character-level edits that many pages' slugs share, such as `*` → `*-guide` or `sku-*` → `item-*`."""

import polars as pl
from rapidfuzz.distance import Postfix, Prefix

from siteatlas.comparison.moves.exact import MIN_RULE_SUPPORT

_MIN_UNCHANGED_LENGTH = 3
_MAX_LEARNED_EDITS = 20
# An edit must explain this share of the removed slugs that it can apply to, or of the added slugs that it can produce.
_MIN_EDIT_SHARE = 0.5
_EDIT_COLUMNS = ["edit_from", "edit_to"]


def add_name_edits(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add templates of `old_slug` and `new_slug`, with `*` for their common text: `edit_from` and `edit_to`.

    A number that only one template has becomes `{n}`. Both are null if the slugs have too little in common.
    """
    old, new, head, tail = pl.col("old_slug"), pl.col("new_slug"), pl.col("head"), pl.col("tail")
    slugs = pairs["old_slug"].to_list(), pairs["new_slug"].to_list()
    lengths = {
        name: pl.Series(list(map(metric.similarity, *slugs, strict=True)), dtype=pl.Int64)
        for name, metric in (("head", Prefix), ("tail", Postfix))
    }
    shorter_length = pl.min_horizontal(old.str.len_chars(), new.str.len_chars())
    old_rest, new_rest = (slug.str.strip_prefix(head).str.strip_suffix(tail) for slug in (old, new))
    head_wildcard, tail_wildcard = (
        pl.when(text != "").then(pl.lit("*")).otherwise(pl.lit("")) for text in (head, tail)
    )
    contains_old, contains_new = new.str.contains(old, literal=True), old.str.contains(new, literal=True)
    edit_from, edit_to = map(pl.col, _EDIT_COLUMNS)
    replaces_number = edit_from.str.contains(r"\d") & edit_to.str.contains(r"\d")
    edits = (
        pairs.select(old, new, **lengths)
        .with_columns(head=old.str.head(head), tail=old.str.tail(pl.min_horizontal(tail, shorter_length - head)))
        # The common text ends at a token boundary: 2024 → 2025 is not an edit of one digit.
        .with_columns(head.str.replace(r"(?:\d+|\p{L}+)$", ""), tail.str.replace(r"^(?:\d+|\p{L}+)", ""))
        .select(
            unchanged_length=pl.when(contains_old | contains_new)
            .then(shorter_length)
            .otherwise(head.str.len_chars() + tail.str.len_chars()),
            edit_from=pl.when(contains_old | contains_new)
            .then(old.str.split(pl.when(contains_old).then(old).otherwise(new)).list.join("*"))
            .otherwise(head_wildcard + _restore_separators(head, old_rest, tail) + tail_wildcard),
            edit_to=pl.when(contains_old | contains_new)
            .then(new.str.split(pl.when(contains_old).then(old).otherwise(new)).list.join("*"))
            .otherwise(head_wildcard + _restore_separators(head, new_rest, tail) + tail_wildcard),
        )
        .select(
            pl.when(pl.col("unchanged_length") >= _MIN_UNCHANGED_LENGTH)
            .then(pl.when(replaces_number).then(edit).otherwise(edit.str.replace_all(r"\d+", "{n}")))
            .alias(name)
            for name, edit in zip(_EDIT_COLUMNS, (edit_from, edit_to), strict=True)
        )
    )
    return pairs.hstack(edits)


def _restore_separators(head: pl.Expr, middle: pl.Expr, tail: pl.Expr) -> pl.Expr:
    return head.str.tail(1) + middle + tail.str.head(1)


def find_edit_matches(pairs: pl.DataFrame, sources: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """Return the `pairs` (`old`, `new`, `old_slug`, `new_slug`, `other_number`) whose edit holds across the site."""
    pairs = add_name_edits(pairs).drop_nulls(_EDIT_COLUMNS)
    # item-1 → item-12 looks like an appended number, but is another page.
    pairs = pairs.filter(~pl.col("other_number") | ((pl.col("edit_from") != "*") & (pl.col("edit_to") != "*")))
    edits = (
        pairs.group_by(_EDIT_COLUMNS)
        .agg(support=pl.min_horizontal(pl.col("old").n_unique(), pl.col("new").n_unique()))
        .filter(pl.col("support") >= MIN_RULE_SUPPORT)
        .sort("support", *_EDIT_COLUMNS, descending=True)
        .head(_MAX_LEARNED_EDITS)
    )
    is_rule = [
        support >= _MIN_EDIT_SHARE * min(_count_matches(sources, edit_from), _count_matches(added, edit_to))
        for edit_from, edit_to, support in edits.iter_rows()
    ]
    return pairs.join(edits.filter(pl.Series(is_rule, dtype=pl.Boolean)), on=_EDIT_COLUMNS).select("old", "new")


def _count_matches(pages: pl.DataFrame, template: str) -> int:
    regex = pl.escape_regex(template).replace(r"\*", ".+").replace(r"\{n\}", r"\d+")
    return int(pages["slug"].str.contains(f"^{regex}$").sum())
