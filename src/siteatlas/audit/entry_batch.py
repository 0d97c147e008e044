"""One batch of entries, with the derived tables that rules use. Each is computed on first use."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from siteatlas.model.protocol import MAX_LOC_LENGTH, PORTABLE_DATE_PATTERN
from siteatlas.model.schema import find_nonempty_list_columns
from siteatlas.urls.columns import update_where
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import canonicalize_origins, extract_origin

LOCATION_COLUMNS = ("loc", "sitemap", "line")
ABSOLUTE_URL = r"^(?i:https?)://[^/\s?#]"

_SIMPLE_LOC = r"^https?://[A-Za-z0-9/._~:@+,()!*'=-]+$"
_PLAIN_PATH = r"(?:/[a-z0-9_~-][a-z0-9._~-]*)*/?$"


class EntryBatch:
    """`non_w3c_documents` names the feeds and tables, whose dates need not be W3C Datetime."""

    def __init__(self, entries: pl.DataFrame, non_w3c_documents: Collection[str] = ()) -> None:
        self.entries, self._non_w3c_documents = entries, list(non_w3c_documents)
        self.now = datetime.now(UTC)

    @cached_property
    def _plain_origin(self) -> str:
        """The canonical origin of the first entry."""
        return next(iter(compute_http_origins(self.entries["loc"].head(1))), None) or "https://localhost"

    @cached_property
    def _is_irregular(self) -> pl.Series:
        """False for a lower-case path on `_plain_origin`, which is its own key and needs no further pattern."""
        locs, origin = self.entries["loc"], self._plain_origin
        is_plain = locs.str.contains(f"^{pl.escape_regex(origin)}{_PLAIN_PATH}")
        return ~(is_plain & locs.str.len_bytes().is_between(len(origin) + 1, MAX_LOC_LENGTH))

    @cached_property
    def keys(self) -> pl.Series:
        return update_where(self.entries["loc"], self._is_irregular, compute_url_keys).alias("key")

    @cached_property
    def origins(self) -> pl.Series:
        origins = pl.repeat(self._plain_origin, self.entries.height, eager=True).alias("origin")
        irregular_origins = compute_http_origins(self._irregular_entries["loc"])
        if irregular_origins.eq_missing(self._plain_origin).all():
            return origins
        return origins.scatter(self._is_irregular.arg_true(), irregular_origins)

    @cached_property
    def variant_hashes(self) -> pl.Series:
        """Equal for URLs that differ only by scheme, `www.`, case or a trailing slash."""

        def fold_variants(keys: pl.Series) -> pl.Series:
            keys = keys.str.to_lowercase().str.strip_prefix("https://").str.strip_prefix("http://")
            return keys.str.strip_prefix("www.").str.replace("/?", "?", literal=True)

        prefix_length = len(self._plain_origin) - len(get_site_key(self._plain_origin))
        urls = self.keys.str.slice(prefix_length)
        urls = urls.scatter(indices := self._is_irregular.arg_true(), fold_variants(self.keys[indices]))
        return (
            update_where(urls, urls.str.ends_with("/"), lambda rows: rows.str.strip_suffix("/"))
            .hash()
            .alias("variant_hash")
        )

    @cached_property
    def _irregular_entries(self) -> pl.DataFrame:
        return self.entries.select(LOCATION_COLUMNS).filter(self._is_irregular)

    @cached_property
    def suspect_locs(self) -> pl.DataFrame:
        """The entries whose `loc` can violate a rule. Usually there are few."""
        rows, loc = self._irregular_entries.with_columns(self.origins.filter(self._is_irregular)), pl.col("loc")
        is_simple = loc.str.contains(_SIMPLE_LOC) & (loc.str.len_bytes() <= MAX_LOC_LENGTH)
        return rows.filter(~is_simple | pl.col("origin").is_null())

    @cached_property
    def suspect_dates(self) -> pl.DataFrame:
        """The entries whose `lastmod` is unparsable or does not match `PORTABLE_DATE_PATTERN`."""
        lastmod, is_unparsed = pl.col("lastmod"), pl.col("modified").is_null()
        rows = self.entries.select(*LOCATION_COLUMNS, "lastmod", "modified")
        rows = rows.filter(lastmod.is_not_null() & (is_unparsed | ~lastmod.str.contains(PORTABLE_DATE_PATTERN)))
        if self._non_w3c_documents:
            return rows.filter(is_unparsed | ~pl.col("sitemap").is_in(self._non_w3c_documents))
        return rows

    @cached_property
    def alternates(self) -> pl.DataFrame:
        """One row per hreflang link. `page` and `target` are hashes of the keys of `loc` and `href`."""
        links = self._explode_items("alternates", page=self.keys.hash())
        if links["hreflang"].has_nulls():
            # A link to a mobile page or a feed has no hreflang. Beside hreflang links, any other link is missing it.
            has_hreflang = pl.col("hreflang").is_not_null()
            links = links.filter(has_hreflang | (has_hreflang.any().over("entry") & pl.col("media").is_null()))
        return links.with_columns(target=compute_url_keys(links["href"].fill_null("")).hash())

    @cached_property
    def images(self) -> pl.DataFrame:
        return self._explode_items("images")

    @cached_property
    def videos(self) -> pl.DataFrame:
        return self._explode_items("videos")

    @cached_property
    def news(self) -> pl.DataFrame:
        return self._explode_items("news")

    @cached_property
    def extensions(self) -> list[str]:
        """The list columns that have items in this batch."""
        return find_nonempty_list_columns(self.entries)

    def _explode_items(self, column: str, **entry_columns: pl.Series) -> pl.DataFrame:
        """Return one row per item of `column`, with its entry's location and index. Its `loc` becomes `item_loc`."""
        entries = self.entries.select(*LOCATION_COLUMNS, item=column, **entry_columns).with_row_index("entry")
        rows = entries.filter(pl.col("item").list.len() > 0).explode("item")
        return rows.drop("item").hstack(rows["item"].struct.unnest().rename({"loc": "item_loc"}, strict=False))


def compute_http_origins(urls: pl.Series) -> pl.Series:
    """Return the canonical origin of each URL, or null if it cannot be requested over HTTP(S)."""
    first_origin = extract_origin(urls[0]) if len(urls) and not urls.has_nulls() else None
    has_one_origin = bool(first_origin) and urls.str.starts_with(f"{first_origin}/").all()
    origins = canonicalize_origins(urls.head(1) if has_one_origin else urls).alias("origin")
    origins = origins.set(origins.str.starts_with("ftp:"), None)
    return origins.new_from_index(0, len(urls)) if has_one_origin else origins


def find_origin_runs(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Run-length encode `sitemap` and `origin`: return one row per run, and the run index of each of `rows`.

    Joining a few runs is much faster than joining or grouping a million rows by two strings.
    """
    run_indices = (rows["sitemap"].rle_id() + rows["origin"].rle_id()).rle_id()
    starts = run_indices.search_sorted(run_indices.unique(maintain_order=True))
    return rows.select("sitemap", "origin")[starts], run_indices
