"""Match pages by their sitemap extensions: translations, images, videos and titles."""

import polars as pl

from siteatlas.model.schema import find_nonempty_list_columns
from siteatlas.urls.origins import strip_origins

# The list column, its field, and the label that a reason uses.
_MEDIA_FIELDS = (
    ("news", "title", "title"),
    ("videos", "title", "video title"),
    ("videos", "content_loc", "video"),
    ("videos", "player_loc", "video"),
    ("images", "loc", "image"),
    ("images", "title", "image title"),
)


def match_metadata(
    removed: pl.DataFrame, added: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, matches: pl.DataFrame
) -> pl.DataFrame:
    """Return the pairs, `old` and `new`, that share a value unique in their locale, and its `shared_metadata` label."""
    if not (find_nonempty_list_columns(removed) and find_nonempty_list_columns(added)):
        return pl.DataFrame(schema={"old": pl.UInt32, "new": pl.UInt32, "shared_metadata": pl.String})
    moved = pl.DataFrame({"href": old["loc"].gather(matches["old"]), "moved": new["loc"].gather(matches["new"])})
    old_values = _extract_unique_values(removed, old, moved).rename({"page": "old"})
    new_values = _extract_unique_values(added, new, moved.clear()).rename({"page": "new"})
    pairs = old_values.join(new_values, on=["locale", "label", "value"])
    return pairs.group_by("old", "new").agg(shared_metadata=pl.col("label").max())


def _extract_unique_values(entries: pl.DataFrame, pages: pl.DataFrame, moved: pl.DataFrame) -> pl.DataFrame:
    """Return `page`, `locale`, `label` and `value`, without the values that several pages have, such as a logo."""
    tables = [pl.DataFrame(schema={"page": pl.UInt32, "label": pl.String, "value": pl.String})]
    if (links := _explode_items(entries, "alternates", "hreflang", "href")) is not None:
        tables.append(_extract_translations(links, moved))
    for column, field, label in _MEDIA_FIELDS:
        if (items := _explode_items(entries, column, field)) is not None:
            # Media often changes host together with the site.
            value = strip_origins(pl.col(field)).str.strip_chars().str.to_lowercase()
            tables.append(items.select("page", label=pl.lit(label), value=value).filter(pl.col("value") != ""))
    values = pl.concat(tables)
    values = values.with_columns(pl.col("value").hash(), locale=pages["locale"].gather(values["page"])).unique()
    return values.unique(["locale", "label", "value"], keep="none")


def _explode_items(entries: pl.DataFrame, column: str, *fields: str) -> pl.DataFrame | None:
    """Return one row per item of a list column, or None if the column or one of `fields` is absent."""
    dtype = entries.schema.get(column)
    item_dtype = dtype.inner if isinstance(dtype, pl.List) else None
    if not (isinstance(item_dtype, pl.Struct) and set(fields) <= set(item_dtype.to_schema())):
        return None
    items = entries.select(column, url="loc").with_row_index("page").filter(pl.col(column).list.len() > 0)
    values = (pl.col(column).struct.field(field).cast(pl.String) for field in fields)
    return items.explode(column).select("page", "url", *values).drop_nulls()


def _extract_translations(links: pl.DataFrame, moved: pl.DataFrame) -> pl.DataFrame:
    """Return one value per translation: the page's own language, and the translation's URL after `moved`."""
    is_self = pl.col("href") == pl.col("url")
    own_links = links.filter(is_self, pl.col("hreflang") != "x-default")
    languages = own_links.group_by("page").agg(language=pl.col("hreflang").str.to_lowercase().min())
    value = pl.col("language").fill_null("") + " " + pl.coalesce("moved", "href")
    return (
        links.filter(~is_self)
        .join(languages, on="page", how="left")
        .join(moved, on="href", how="left")
        .select("page", label=pl.lit("hreflang translation"), value=value)
    )
