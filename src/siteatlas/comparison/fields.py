"""Compare the values of a field by meaning, regardless of their spelling."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import polars as pl

from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.url_mapping import UrlMapping
from siteatlas.model.dates import parse_timestamps
from siteatlas.urls.normalization import compute_url_keys

_MIN_BULK_SHARE = 0.9
_MIN_BULK_COUNT = 20
_NUMBER_FIELDS = ("duration", "rating", "view_count", "amount", "tvshow_season_number", "tvshow_episode_number")
_KEYWORD_FIELDS = (
    *("changefreq", "rel", "hreflang", "publication_language", "currency", "resolution", "restriction", "platform"),
    *("family_friendly", "requires_subscription", "live", "player_allow_embed"),
)


def find_differing_rows(old: pl.Series, new: pl.Series, options: ComparisonOptions, mapping: UrlMapping) -> pl.Series:
    """Return the indices at which two aligned columns differ. Only values whose text differs are parsed."""
    is_list = isinstance(old.dtype, pl.List)
    rows = (_hash_lists(old) != _hash_lists(new) if is_list else old.ne_missing(new)).arg_true()
    if options.lexical or rows.is_empty():
        return rows
    old_hashes, new_hashes = (hash_field_values(values.gather(rows), options, mapping) for values in (old, new))
    return rows.filter(old_hashes.ne_missing(new_hashes))


def hash_field_values(values: pl.Series, options: ComparisonOptions, mapping: UrlMapping) -> pl.Series:
    """Return equal hashes for equivalent values of the field that `values` is named after."""
    hash_values = partial(_hash_by_meaning, options=options, mapping=mapping)
    return _hash_lists(values, hash_values) if isinstance(values.dtype, pl.List) else hash_values(values)


def describe_bulk_lastmod_change(changed: pl.DataFrame, dated_count: int) -> str | None:
    """Return a note if `lastmod` changed on nearly all of the `dated_count` pages that have one on either side."""
    lastmods = changed["after"].struct.field("lastmod").filter(changed["fields"].list.contains("lastmod"))
    if len(lastmods) < max(2, _MIN_BULK_SHARE * dated_count):
        return None
    share = f"all {dated_count:,}" if len(lastmods) == dated_count else f"{len(lastmods):,} of {dated_count:,}"
    if lastmods.null_count() == len(lastmods):
        return f"lastmod was dropped from {share} pages"
    if len(sample := parse_timestamps(lastmods.gather_every(len(lastmods) // 10_000 + 1)).drop_nulls().sort()):
        median = sample[len(sample) // 2]
        if ((sample - median).abs() <= timedelta(days=1)).sum() >= _MIN_BULK_SHARE * len(sample):
            return f"lastmod moved together on {share} pages, to {median:%Y-%m-%d}: probably the date of the build"
    return f"lastmod moved together on {share} pages" if len(lastmods) >= _MIN_BULK_COUNT else None


def _hash_by_meaning(values: pl.Series, options: ComparisonOptions, mapping: UrlMapping) -> pl.Series:
    """Return equal hashes for equivalent values. A value that cannot be parsed is hashed as text."""
    name = values.name
    if name == "priority":
        values = values.fill_null("0.5")
    if values.null_count() == len(values):
        return values.hash()
    if name in ("href", "loc", "license", "uploader_info") or name.endswith("_loc"):
        # The normalization options apply to pages only. The case or the query of an image's URL can be significant.
        return compute_url_keys(values, options.identity if name == "href" else None, mapping.map_urls).hash()
    if name == "lastmod" or name.endswith("_date"):
        parsed = parse_timestamps(values)
    elif name == "priority" or name in _NUMBER_FIELDS:
        parsed = values.cast(pl.Float64, strict=False)
    else:
        return (values.str.to_lowercase() if name in _KEYWORD_FIELDS else values).hash()
    return parsed.hash().zip_with(parsed.is_not_null(), values.hash()) if parsed.null_count() else parsed.hash()


def _hash_lists(lists: pl.Series, hash_values: Callable[[pl.Series], pl.Series] = pl.Series.hash) -> pl.Series:
    """Hash each list as a set: the order and repetition of its items do not matter."""
    result = pl.zeros(len(lists), pl.UInt64, eager=True)
    if (rows := (lists.list.len() > 0).arg_true()).is_empty():
        return result
    items = pl.DataFrame({"row": rows, "item": lists.gather(rows)}).explode("item")
    members = items["item"].struct.unnest() if isinstance(items["item"].dtype, pl.Struct) else items.select("item")
    member_hashes = {
        member.name: _hash_lists(member, hash_values) if isinstance(member.dtype, pl.List) else hash_values(member)
        for member in members
    }
    item_hashes = items.select("row", hash=pl.DataFrame(member_hashes).hash_rows()).unique()
    totals = item_hashes.group_by("row").agg(pl.col("hash").bitwise_xor())
    return result.scatter(totals["row"], totals["hash"])
