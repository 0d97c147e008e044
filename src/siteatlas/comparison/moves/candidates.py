"""Select a few candidates for each removed page from an inverted index, without comparing all pairs."""

import polars as pl

# Each removed page may read its share of this many index entries, within the bounds below.
_POSTING_BUDGET = 100_000
_MIN_POSTINGS, _MAX_POSTINGS = 8, 400
MIN_CANDIDATES, _MAX_CANDIDATES = 3, 25
_WORD_AFFIX_LENGTH, _SLUG_PREFIX_LENGTH = 4, 8


def find_url_candidates(
    sources: pl.DataFrame,
    new: pl.DataFrame,
    old_words: pl.DataFrame,
    new_words: pl.DataFrame,
    scopes: pl.DataFrame,
    destinations: pl.DataFrame,
) -> pl.DataFrame:
    """Return the pairs, `old` and `new`, whose URLs share a rare key."""
    directory, path = pl.col("directory"), pl.col("path")
    # A page with an unrelated new name most likely moved with its siblings.
    siblings = sources.join(destinations, left_on="directory", right_on="old_directory")
    old_keys = [
        sources.select("page", key=directory.hash()),
        siblings.select("page", key=pl.col("new_directory").hash(11)),
    ]
    new_keys = [new.select("page", key=path.hash()), new.select("page", key=directory.hash(11))]
    source_scopes = sources.select("page", "locale").join(scopes, on="locale").select("page", "scope")
    return select_candidates(
        _scope_keys(sources, pl.concat([*_build_keys(sources, old_words), *old_keys]), source_scopes),
        _scope_keys(new, pl.concat([*_build_keys(new, new_words), *new_keys]), new.select("page", scope="locale")),
        sources.height,
    )


def select_candidates(old_keys: pl.DataFrame, new_keys: pl.DataFrame, source_count: int) -> pl.DataFrame:
    """Join two tables of `page` and `key`, and return the best pairs, `old` and `new`, for each old page.

    A page spends its budget on its rarest keys first, so the number of pairs is linear in `source_count`.
    """
    max_postings = min(max(_POSTING_BUDGET // source_count, _MIN_POSTINGS), _MAX_POSTINGS)
    max_candidates = min(max(max_postings // 4, MIN_CANDIDATES), _MAX_CANDIDATES)
    frequency = pl.col("frequency")
    return (
        old_keys.join(new_keys.group_by("key").len("frequency").filter(frequency <= max_postings), on="key")
        .unique()
        .sort("page", "frequency", "key")
        .filter(accumulate_within(frequency, "page") <= max_postings)
        .rename({"page": "old"})
        .join(new_keys.rename({"page": "new"}), on="key")
        .group_by("old", "new")
        # Integer sums do not depend on their order, which keeps ties deterministic.
        .agg(rarity=(1000 / frequency.sqrt()).cast(pl.Int64).sum())
        .sort("old", "rarity", "new", descending=[False, True, False])
        .filter(accumulate_within(pl.col("new").is_not_null(), "old") <= max_candidates)
        .select("old", "new")
    )


def accumulate_within(values: pl.Expr, sorted_column: str) -> pl.Expr:
    """Return `values.cum_sum().over(sorted_column)` in one pass, with no work per group."""
    total = values.cast(pl.Int64).cum_sum()
    return total - pl.when(pl.col(sorted_column).is_first_distinct()).then(total - values).forward_fill()


def _build_keys(pages: pl.DataFrame, words: pl.DataFrame) -> list[pl.DataFrame]:
    """Return tables of `page` and `key`. Each kind of key has its own hash seed."""
    word, page, letters = pl.col("word"), pl.col("page"), pl.col("letters")
    words = words.join(pages.select("page", slug_hash=pl.col("slug").hash()), on="page", maintain_order="left")
    slug_words = words.filter("in_slug")
    alphabetic_words = slug_words.filter(~word.str.contains(r"\d"))
    return [
        words.select("page", key=word.hash(1)),
        # A compound or a spelling variant usually keeps one end of a word.
        alphabetic_words.select("page", key=word.str.head(_WORD_AFFIX_LENGTH).hash(2)),
        alphabetic_words.select("page", key=word.str.tail(_WORD_AFFIX_LENGTH).hash(3)),
        # If every word is common, a combination can still be rare.
        slug_words.select("page", key=pl.when(page == page.shift()).then(word.hash(4) ^ word.shift().hash(5))),
        pages.select("page", key="keyword_set"),
        words.filter(~pl.col("in_slug")).select("page", key=word.hash(7) ^ pl.col("slug_hash")),
        pages.select("page", key=letters.hash(8)),
        pages.select("page", key=letters.str.head(_SLUG_PREFIX_LENGTH).hash(10)),
    ]


def _scope_keys(pages: pl.DataFrame, keys: pl.DataFrame, scopes: pl.DataFrame) -> pl.DataFrame:
    """Combine `keys` with a locale, so that translations do not make them common. Only a whole slug crosses locales."""
    scopes = scopes.with_columns(pl.col("scope").hash())
    scoped = keys.drop_nulls().join(scopes, on="page").select("page", key=pl.col("key") ^ pl.col("scope"))
    return pl.concat([scoped, pages.select("page", key=pl.col("slug").hash(9))])
