"""Extract a URL's locale, and learn which changes of locale the site made."""

import polars as pl

# A subset of ISO 639: `my`, `to` and `so`, for example, are more often ordinary directories.
_LANGUAGES = (
    "af|ar|az|bg|bn|bs|ca|cn|cs|cy|da|de|el|en|es|et|eu|fa|fi|fr|ga|gl|he|hi|hr|hu|hy|id|is|it|ja|jp|ka|kk|km|ko|kr|"
    "lt|lv|mk|mn|ms|nb|nl|nn|no|pl|pt|ro|ru|sk|sl|sq|sr|sv|sw|ta|te|th|tr|tw|ua|uk|ur|uz|vi|zh"
)
LOCALE = rf"(?:{_LANGUAGES})(?:-(?:[a-z]{{2}}|hans|hant|419))?"
_MIN_CHANGE_SUPPORT = 3
_MIN_SITE_PAGES = 10


def extract_locales(origin: pl.Expr, path: pl.Expr) -> pl.Expr:
    """Return the locale in the first two segments or in the subdomain, or an empty string."""
    in_path = path.str.extract(rf"^(?:/[^/]+)??/({LOCALE})(?:/|$)")
    return pl.coalesce(in_path, origin.str.extract(rf"//({LOCALE})\.[^.]+\."), pl.lit(""))


def learn_locale_scopes(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Pair each `locale` of the removed pages with each locale (`scope`) that its pages may move to."""
    unchanged = old.select("locale").unique().with_columns(scope="locale")
    if pl.concat([unchanged["locale"], new["locale"].unique()]).n_unique() <= 1:
        return unchanged
    old_slugs, new_slugs = (pages.select("locale", pl.col("slug").hash()).unique() for pages in (old, new))
    key, moved_count = ["locale", "slug"], pl.col("moved_count")
    unmoved = old_slugs.join(new_slugs, on=key, how="semi").group_by("locale").len("unmoved_count")
    # An added page that has a source in its own locale is no evidence about a dropped translation.
    arrivals = new_slugs.join(old_slugs, on=key, how="anti").rename({"locale": "scope"})
    # If every added page has a locale, one page is enough evidence that the site gained locales.
    gained_locales = (pl.col("locale") == "") & pl.lit(not (new["locale"] == "").any())
    changed = (
        old_slugs.join(new_slugs, on=key, how="anti")
        .join(arrivals, on="slug")
        .with_columns(is_unambiguous=pl.len().over(key) == 1)
        .group_by("locale", "scope")
        .agg(unambiguous_count=pl.col("is_unambiguous").sum(), moved_count=pl.len())
        .join(unmoved, on="locale", how="left")
        .filter(moved_count > pl.col("unmoved_count").fill_null(0))
        .filter((moved_count >= _MIN_CHANGE_SUPPORT) | gained_locales)
        # Scopes tie when a site gains translations. All are kept, so that none of their candidates is sure.
        .filter(
            (moved_count == moved_count.max().over("locale")) | (pl.col("unambiguous_count") >= _MIN_CHANGE_SUPPORT)
        )
    )
    # A whole site can gain or lose its only locale while every slug changes too.
    whole_site = unchanged.select("locale").join(new.select(scope=pl.col("locale").unique()), how="cross")
    if whole_site.height == 1 and "" in whole_site.row(0) and min(old.height, new.height) >= _MIN_SITE_PAGES:
        changed = whole_site
    return pl.concat([unchanged, changed.select("locale", "scope")])
