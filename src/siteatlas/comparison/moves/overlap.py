"""Measure the weighted word overlap of two URLs."""

import polars as pl

# A longer word also matches by its prefix, which finds `install` in `installation` and in `quickinstall`.
_MAX_STEM_LENGTH = 6


def add_word_overlap(pairs: pl.DataFrame, old_words: pl.DataFrame, new_words: pl.DataFrame) -> pl.DataFrame:
    """Add the shared fraction of word weight: `old_coverage` and `new_coverage` of the slugs, and `path_overlap`.

    Also add the slugs' `shared_weight`, and flags that compare their numbers.
    """

    def divide_rounded(part: pl.Expr, total: pl.Expr) -> pl.Expr:
        # Floating-point sums depend on their order; rounding keeps ties deterministic.
        return (part / total).fill_nan(0).fill_null(0).round(6)

    def sum_sides(name: str) -> pl.Expr:
        return pl.col(f"old_{name}") + pl.col(f"new_{name}")

    def require_both(name: str) -> pl.Expr:
        return (pl.col(f"old_{name}") & pl.col(f"new_{name}")).fill_null(False)

    indexed = pairs.with_row_index("pair")
    return (
        indexed.join(_sum_shared_weights(indexed, old_words, new_words, "old", "new"), on="pair", how="left")
        .join(_sum_shared_weights(indexed, new_words, old_words, "new", "old"), on="pair", how="left")
        .select(
            *pairs.columns,
            same_id=require_both("has_id"),
            same_number=require_both("has_number"),
            ids_differ=require_both("has_any_id") & ~require_both("has_shared_id"),
            shared_weight=pl.min_horizontal("old_slug_shared", "new_slug_shared").fill_null(0).round(6),
            old_coverage=divide_rounded(pl.col("old_slug_shared"), pl.col("old_slug_total")),
            new_coverage=divide_rounded(pl.col("new_slug_shared"), pl.col("new_slug_total")),
            path_overlap=divide_rounded(sum_sides("shared"), sum_sides("total")),
        )
    )


def _sum_shared_weights(
    pairs: pl.DataFrame, words: pl.DataFrame, other_words: pl.DataFrame, side: str, other: str
) -> pl.DataFrame:
    """For each pair, sum the weights of the words of `side`, and of those that `other` has too."""
    word, weight, in_slug, is_shared = pl.col("word"), pl.col("weight"), pl.col("in_slug"), pl.col("is_shared")
    words = (
        words.rename({"page": side})
        .join(pairs, on=side, how="semi")
        .with_columns(word.hash(), stem=pl.when("has_stem", in_slug).then(word.str.head(_MAX_STEM_LENGTH)))
    )
    other_words = other_words.rename({"page": other}).join(pairs, on=other, how="semi")
    contains_stem = pl.col(f"{other}_letters").str.contains(pl.col("stem"), literal=True)
    return (
        pairs.select("pair", "old", "new", f"{other}_letters")
        .join(words, on=side)
        .join(other_words.select(other, word.hash(), is_shared=True), on=[other, "word"], how="left")
        .with_columns(is_shared=pl.coalesce(is_shared, contains_stem, False))
        .select(
            "pair",
            total=weight,
            shared=weight * is_shared,
            slug_total=weight * in_slug,
            slug_shared=weight * (in_slug & is_shared),
            # A number identifies a page only if no other page of its side has it.
            has_id=is_shared & pl.col("is_unique") & pl.col("has_long_number"),
            has_number=is_shared & pl.col("is_unique") & pl.col("is_number"),
            has_any_id="is_id",
            has_shared_id=is_shared & pl.col("is_id"),
        )
        .group_by("pair")
        .agg(pl.exclude("^has_.*$").sum().name.prefix(f"{side}_"), pl.col("^has_.*$").any().name.prefix(f"{side}_"))
    )
