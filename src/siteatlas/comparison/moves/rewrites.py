"""Reduce a pair of directories to the rewrite between them."""

import polars as pl

from siteatlas.comparison.moves.locales import LOCALE

YEAR = r"(?:19|20)\d\d"
_MAX_SHARED_SEGMENTS = 12
# Applied in this order to a directory that ends in a slash.
_PLACEHOLDERS = {
    rf"/{YEAR}/\d\d?/\d\d?/": "/{year}/{month}/{day}/",
    rf"/{YEAR}/\d\d?/": "/{year}/{month}/",
    rf"/{YEAR}/": "/{year}/",
    r"/\d+/": "/{id}/",
}


def add_directory_rewrites(pairs: pl.DataFrame, column: str = "directory") -> pl.DataFrame:
    """Add the two directories without their common suffix (`prefix_from`, `prefix_to`), and `template_*` of those.

    /blog/2020/tips and /articles/tips have the prefixes /blog/2020/ and /articles/; the first has the template
    /blog/{year}/. `renumbered` is true where one number became another.
    """
    key = [f"old_{column}", f"new_{column}"]
    before, after, shared_count = pl.col("before"), pl.col("after"), pl.col("shared_count")
    rewrites = pairs.select(key).unique()
    rewrites = rewrites.with_columns(
        before=pl.col(key[0]).str.split("/"), after=pl.col(key[1]).str.split("/"), shared_count=0
    )
    for depth in range(1, _MAX_SHARED_SEGMENTS + 1):
        old_segment, new_segment = (side.list.get(-depth, null_on_oob=True) for side in (before, after))
        is_shared = (shared_count == depth - 1) & (old_segment == new_segment) & (old_segment != "")
        rewrites = rewrites.with_columns(shared_count + is_shared.fill_null(False))
        if not (rewrites["shared_count"] == depth).any():
            break
    prefixes = {"from": pl.col("prefix_from"), "to": pl.col("prefix_to")}
    rewrites = (
        rewrites.with_columns(
            (side.list.head(side.list.len() - shared_count).list.join("/") + "/").alias(f"prefix_{end}")
            for end, side in (("from", before), ("to", after))
        )
        .with_columns(renumbered=_detect_renumbering(*prefixes.values()))
        # /item/1/ → /item/2/ and /item/3/ → /item/4/ are two coincidences, so their numbers stay literal.
        .with_columns(
            pl.when("renumbered").then(prefix).otherwise(insert_placeholders(prefix)).alias(f"template_{end}")
            for end, prefix in prefixes.items()
        )
        .with_columns(_generalize_shared_locale())
        .drop("before", "after", "shared_count")
    )
    return pairs.join(rewrites, on=key, how="left", maintain_order="left")


def insert_placeholders(prefix: pl.Expr) -> pl.Expr:
    for pattern, placeholder in _PLACEHOLDERS.items():
        prefix = prefix.str.replace_all(pattern, placeholder)
    return prefix


def _generalize_shared_locale() -> list[pl.Expr]:
    pattern, templates = rf"(?i)^/{LOCALE}/", (pl.col("template_from"), pl.col("template_to"))
    is_shared = templates[0].str.extract(pattern, 0) == templates[1].str.extract(pattern, 0)
    return [pl.when(is_shared).then(side.str.replace(pattern, "/{locale}/")).otherwise(side) for side in templates]


def detect_number_conflicts(before: pl.Expr, after: pl.Expr) -> pl.Expr:
    """Return whether each text has a number that the other lacks. Gaining or losing a number is not a conflict."""
    before, after = (text.str.extract_all(r"[1-9][0-9]*|\b0\b") for text in (before, after))
    return (before.list.set_difference(after).list.len() > 0) & (after.list.set_difference(before).list.len() > 0)


def _detect_renumbering(before: pl.Expr, after: pl.Expr) -> pl.Expr:
    """Detect number conflicts between directories. A date that only one of them has is not a conflict."""
    date = rf"/{YEAR}(?:/\d\d?){{0,2}}/"
    return detect_number_conflicts(before, after) & (before.str.contains(date) == after.str.contains(date))
