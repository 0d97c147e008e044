"""Convert features to probabilities with a conditional logit model, in which "deleted" has a score of 0."""

from collections.abc import Mapping

import polars as pl

from siteatlas.comparison.moves.exact import MIN_RULE_SUPPORT

_coverage = pl.max_horizontal("old_coverage", "new_coverage")
_has_metadata = pl.col("shared_metadata").is_not_null()
_similarity, _best_other = pl.col("word_similarity"), pl.col("best_other")
# The two pages have nearly the same distinctive text, and no other candidate comes close.
same_content = (_similarity >= 0.9) & (_similarity - _best_other >= 0.1) & ~pl.col("other_title_number")
has_source_text = pl.col("is_contained") & (pl.col("word_containment") >= 0.6)
_is_mutual_best = (_similarity > _best_other) & (_similarity > pl.col("best_claim"))
has_similar_text = ((_similarity >= 0.3) & (_similarity > _best_other)) | ((_similarity >= 0.15) & _is_mutual_best)
_is_content_match = has_source_text | has_similar_text
_has_identifier = pl.col("same_id") | _has_metadata | same_content
_is_identified = pl.col("same_name") | _has_identifier

URL_FEATURES = {
    "intercept": pl.lit(1.0),
    "path_overlap": pl.col("path_overlap"),
    "same_name": pl.col("same_name"),
    "name_contained": _coverage == 1,
    "same_directory": pl.col("same_directory"),
    "spelling_in_directory": pl.col("same_directory") * pl.col("spelling"),
    "to_ancestor": pl.col("to_ancestor"),
    "rewrite_supported": pl.col("rewrite_support") > 0,
    "competitor_margin": pl.col("competitor_margin"),
    "margin": pl.col("margin"),
    "section_mismatch": pl.col("section_mismatch"),
    "is_kept": pl.col("is_kept"),
    "to_kept_ancestor": pl.col("is_kept") & pl.col("to_ancestor"),
}
_UNRELATED_URL_SCORE, _CHANCE_SIMILARITY = -4.0, 0.05
# If both pages have content, the score is a function of these. `url_score` is the weighted sum of `URL_FEATURES`.
CONTENT_FEATURES = {
    "content_intercept": pl.lit(1.0),
    # Unrelated URLs are no evidence against a move if the whole site changed its URLs.
    "url_score": pl.col("url_score").clip(_UNRELATED_URL_SCORE),
    "title_similarity": pl.col("title_similarity"),
    # A slug usually repeats the title. This weight is negative, so that the two do not count twice.
    "slug_coverage": pl.col("old_coverage"),
    "other_title_number": pl.col("other_title_number"),
    "word_containment": pl.col("word_containment"),
    "similarity_ratio": ((_similarity + _CHANCE_SIMILARITY) / (_best_other + _CHANCE_SIMILARITY)).log(),
    "is_mutual_best": _is_mutual_best,
    "content_to_ancestor": pl.col("to_ancestor"),
    "content_is_kept": pl.col("is_kept"),
    "kept_containment": pl.col("is_kept") * pl.col("shingle_containment").sqrt(),
}
# The labelled sites have few or no ids, extensions and section pages, so these log-odds are estimates, not fitted.
FIXED_SCORE = 6.0 * pl.col("same_id") + 8.0 * _has_metadata + 4.0 * pl.col("section_moved")

# Numbers that the titles do not show are ids. But /item/1 and /item/2 are often two variants with one description.
_has_new_id = _is_content_match & ~pl.col("other_title_number") & ~pl.col("same_format")
_may_differ_in_number = _has_identifier | _has_new_id
_is_renumbering_rule = (pl.col("rewrite_support") > 0) & (pl.col("rewrite_share") > 0.5)
# Why a pair is never proposed, whatever its similarity. It can still be an alternative.
VETO = (
    pl.when("other_locale")
    .then(pl.lit("is in another locale"))
    .when(pl.col("other_number") & ~_may_differ_in_number)
    .then(pl.lit("has a different number"))
    .when((pl.col("renumbered") | pl.col("ids_differ")) & ~_may_differ_in_number & ~_is_renumbering_rule)
    .then(pl.lit("is under a different number"))
    .when(pl.col("to_home") & ~pl.col("section_moved"))
    .then(pl.lit("is the home page"))
)
_VETO_PENALTY, _MAX_VETOED_SCORE = 2.0, -2.0

# A slug has many subsets of words, and words are correlated, so this much surprisal occurs by chance.
_CHANCE_SURPRISAL = 4.0
# The two pages are each other's best match, on words that are too rare to be shared by chance.
_is_significant = (
    (pl.col("surprisal") >= _CHANCE_SURPRISAL)
    & ((pl.min_horizontal("old_coverage", "new_coverage") >= 0.6) | (_coverage == 1))
    & (pl.col("margin") > 0)
    & (pl.col("competitor_margin") == 0)
)
# On a large site with formulaic slugs, equal slugs occur by chance, spread over all pairs of directories.
_is_coincidence = pl.col("is_scattered") & (_coverage == 1) & ~_has_identifier & ~_is_significant
_is_bulk_rename = _is_significant & pl.col("is_restructured") & (pl.col("rewrite_support") >= MIN_RULE_SUPPORT)
# A red kettle is discontinued, and the blue one has the same description.
_is_sibling_variant = (
    pl.col("same_directory")
    & (_similarity >= 0.6)
    & (pl.col("title_similarity") >= 0.3)
    & (pl.col("title_containment") < 0.99)
    & ~(pl.col("same_name") | pl.col("same_id") | _has_metadata)
    & (pl.col("is_kept") | ~pl.col("is_restructured"))
)
_MAX_CONFIDENCE = (
    pl.when(_is_sibling_variant)
    .then(0.75)
    .when(_is_content_match)
    .then(0.99)
    # The target was another page, kept or moved, and shows no trace of this one.
    .when((pl.col("is_kept") | (pl.col("best_claim") >= 0.9)) & (_similarity < 0.1))
    .then(0.45)
    .when(_is_coincidence | (pl.col("is_truncated") & ~_is_identified))
    .then(0.75)
    .when(_is_identified | _is_bulk_rename | pl.col("section_moved") | (_coverage == 1) | (pl.col("spelling") >= 0.9))
    .then(0.99)
    .when(pl.col("to_ancestor") | (_coverage >= 0.5) | (pl.col("spelling") >= 0.75))
    .then(0.75)
    # A plausible directory alone is not enough: one article leaves a blog as an unrelated one is published.
    .otherwise(0.4)
)
# On the labelled sites, at least this share of the removed pages has an evident move. A lower share suggests routine
# churn, so the odds of a merely similar candidate are scaled down.
_RESTRUCTURED_SHARE = 0.3


def score_pairs(pairs: pl.DataFrame, exact_match_count: int, weights: Mapping[str, float]) -> pl.DataFrame:
    """Add each pair's `odds`, `confidence` and `veto`, and sort each page's candidates by descending odds."""
    url_score, content_score = (
        pl.sum_horizontal(weights[name] * feature.cast(pl.Float64) for name, feature in features.items())
        for features in (URL_FEATURES, CONTENT_FEATURES)
    )
    score, odds, is_allowed = pl.col("score"), pl.col("odds"), pl.col("veto").is_null()

    def compute_share(has_evidence: pl.Expr) -> pl.Expr:
        move_count = exact_match_count + pl.col("old").filter(has_evidence & is_allowed & ~pl.col("is_kept")).n_unique()
        return (move_count + _RESTRUCTURED_SHARE) / (exact_match_count + pl.col("old").n_unique() + 1)

    evident_share = compute_share(_is_identified | _is_significant)
    # A high surprisal compensates for a low share.
    boost = ((pl.col("surprisal") - _CHANCE_SURPRISAL) * _is_significant).exp()
    prior = (
        pl.when(_is_identified | _is_content_match)
        .then(1.0)
        .otherwise((boost * evident_share / _RESTRUCTURED_SHARE).clip(0, 1))
    )
    vetoed_score = (score - _VETO_PENALTY).clip(upper_bound=_MAX_VETOED_SCORE)
    return (
        pairs.with_columns(url_score=url_score, veto=VETO)
        .with_columns(score=FIXED_SCORE + pl.when("has_content").then(content_score).otherwise("url_score"))
        .with_columns(
            is_restructured=compute_share(_is_identified | _is_significant | _is_content_match) >= _RESTRUCTURED_SHARE
        )
        .with_columns(odds=pl.when(is_allowed).then(score.exp() * prior).otherwise(vetoed_score.exp()))
        .with_columns(confidence=pl.min_horizontal(odds / (1 + odds.sum().over("old")), _MAX_CONFIDENCE).round(6))
        .sort("old", "odds", "score", "new", descending=[False, True, True, False])
    )
