"""Suggest targets for pages whose slug is only a number, such as /node/686 or /?p=686."""

import polars as pl

from siteatlas.comparison.moves.rewrites import YEAR

# The number can be a coincidence, so the target is only an alternative.
_ALIAS_CONFIDENCE = 0.4
_NUMERIC_SLUG = r"^(?:[^=]*=)?([0-9]{3,})$"


def add_alias_targets(matches: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """If another removed URL with the same number moved, make its target the first alternative."""
    if not old["slug"].str.contains(_NUMERIC_SLUG).any():
        return matches
    moved = matches.select("old", "new").drop_nulls()
    numbered = (
        old.select("locale", old="page", id=pl.col("slug").str.extract(_NUMERIC_SLUG))
        .filter(~pl.col("id").str.contains(f"^{YEAR}$"))
        .join(moved, on="old", how="anti")
    )
    targets = (
        moved.join(old.select("locale", "path", old="page"), on="old")
        .select("locale", "new", id=pl.col("path").str.extract_all(r"\b\d{3,}\b"))
        .explode("id")
        .unique()
        .unique(["locale", "id"], keep="none")
    )
    aliases = numbered.join(targets, on=["locale", "id"])
    aliases = aliases.select("old", target=new["url"].gather(aliases["new"]))
    updated = aliases.join(matches, on="old", how="left").select(
        "old",
        "new",
        confidence=pl.lit(_ALIAS_CONFIDENCE),
        reason=pl.lit("another removed URL with the same number moved to the first alternative"),
        alternatives=pl.concat_list("target", pl.col("alternatives").fill_null([])).list.unique(maintain_order=True),
    )
    return pl.concat([matches.join(aliases, on="old", how="anti"), updated])
