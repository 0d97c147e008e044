"""Select each page's proposal from its scored candidates, and describe the evidence."""

import polars as pl

from siteatlas.comparison.moves.scoring import has_similar_text, has_source_text, same_content

MIN_SURE_CONFIDENCE = 0.8
_MIN_REVIEW_CONFIDENCE = 0.5
_MIN_ALTERNATIVE_CONFIDENCE = 0.003
_MAX_ALTERNATIVES = 3


def select_proposals(scored: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return `old`, `new` (null if there is no proposal), `confidence`, `reason` and `alternatives`."""
    confidence, is_proposed = pl.col("confidence"), pl.col("is_proposed")
    pairs = scored.filter(confidence >= _MIN_ALTERNATIVE_CONFIDENCE)
    pairs = pairs.with_columns(url=new["url"].gather(pairs["new"]), is_best=pl.col("old").is_first_distinct())
    pairs = pairs.with_columns(is_proposed=pl.col("is_best") & (confidence >= _MIN_REVIEW_CONFIDENCE))
    alternatives = pairs.filter(~is_proposed).group_by("old").agg(alternatives=pl.col("url").head(_MAX_ALTERNATIVES))
    rejection = pl.coalesce("the nearest added page " + pl.col("veto"), pl.lit("no added page is a clear match"))
    reason = pl.when(is_proposed).then(_describe_evidence()).otherwise(rejection)
    best = pairs.filter("is_best").select("old", pl.when(is_proposed).then("new"), confidence, reason=reason)
    return best.join(alternatives, on="old", how="left")


def _describe_evidence() -> pl.Expr:
    name_evidence = (
        pl.when("shares_edit")
        .then(pl.lit("the name changed as those of other pages did"))
        .when("same_name")
        .then(pl.lit("the same name"))
        .when(pl.max_horizontal("old_coverage", "new_coverage") >= 0.5)
        .then(pl.lit("words of the name in common"))
        .when(pl.col("spelling") >= 0.6)
        .then(pl.lit("a similarly spelled name"))
    )
    content_evidence = (
        pl.when(same_content)
        .then(pl.lit("the same content"))
        .when(has_source_text)
        .then(pl.lit("it contains the page's text"))
        .when(has_similar_text)
        .then(pl.lit("similar text"))
    )
    clauses = pl.concat_str(
        content_evidence,
        pl.when(~same_content & (pl.col("title_similarity") >= 0.6)).then(pl.lit("a similar title")),
        "the same " + pl.col("shared_metadata"),
        pl.when("same_id").then(pl.lit("the same id")),
        name_evidence,
        pl.when("to_ancestor").then(pl.lit("it is the section that contained the page")),
        pl.when("section_moved").then(pl.lit("the pages under it moved there")),
        pl.when("same_directory")
        .then(pl.lit("the same directory"))
        .when(pl.col("rewrite_support") > 1)
        .then(pl.lit("other pages changed directory in the same way")),
        pl.when("is_kept").then(pl.lit("the target existed before")),
        separator="; ",
        ignore_nulls=True,
    )
    return clauses.replace("", "the nearest path among the added pages")
