"""One side of a comparison: its entries, their hashes, its duplicates, and what it failed to read."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from siteatlas.comparison.entry_store import EntryStore, attach_store, get_store
from siteatlas.comparison.options import COMPARED_FIELDS, ComparisonOptions
from siteatlas.comparison.provenance import ComparisonProblemKind, find_rolling_rows
from siteatlas.comparison.url_mapping import UrlMapping
from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.options import to_list
from siteatlas.model.scan import Scan
from siteatlas.model.schema import conform_to_schema, create_empty_table
from siteatlas.urls.keys import normalize_urls
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import redact_url
from siteatlas.urls.patterns import match_patterns

ENTRY_COLUMNS = ("loc", *COMPARED_FIELDS, "sitemap")
_EMPTY_ENTRIES = create_empty_table(ENTRY_COLUMNS)


class ComparedSide:
    """Call `index_entries`, then `load_rows`. Row indices refer to `scan.entries`, which is filtered."""

    def __init__(self, name: str, scan: Scan, options: ComparisonOptions, url_mapping: UrlMapping) -> None:
        self.name, self._options, self._url_mapping = name, options, url_mapping
        self.scan, self.store = scan, get_store(scan)
        if "loc" not in self.store.columns:
            raise SitemapError(Code.INVALID_INPUT, f"{name.upper()} was read without the loc column, so it has no URLs")
        if options.include or options.exclude:
            self.store = self._filter_store()
            self.scan = attach_store(scan, self.store)
        self.problems: list[Problem] = []
        self.rolling = find_rolling_rows(self.scan, self.store)
        self.index = pl.DataFrame()
        """For each row: `key_hash`, `row_hash` (of the key and the compared fields) and `has_lastmod`."""
        self._duplicates = pl.DataFrame(schema={"row": pl.UInt32, "first_row": pl.UInt32})
        self._loaded_rows, self._loaded_entries = pl.Series(dtype=pl.UInt32), pl.DataFrame()

    def index_entries(self, fields: Sequence[str], seed: int) -> None:
        tables, invalid_count, example = [], 0, ""
        for _, batch in self.store.iter_batches(["loc", *fields]):
            keys = compute_url_keys(
                batch["loc"], self._options.identity, self._url_mapping.map_urls, keep_invalid=False
            )
            if keys.null_count():
                invalid_count += keys.null_count()
                example = example or redact_url(batch["loc"].filter(keys.is_null())[0] or "")
                keys = keys.fill_null(batch["loc"])
            has_lastmod = batch["lastmod"].is_not_null() if "lastmod" in fields else False
            hashes = {"key_hash": hash_keys(keys, seed), "row_hash": batch.with_columns(keys).hash_rows(seed + 1)}
            tables.append(pl.DataFrame(hashes).with_columns(has_lastmod=has_lastmod))
        self.index = pl.concat(tables)
        if invalid_count:
            subject = "a loc" if invalid_count == 1 else f"each of {invalid_count:,} locs"
            reason = f"{subject} is not an absolute HTTP(S) URL, and was compared as written"
            kind = ComparisonProblemKind.NOT_NORMALIZED
            self.problems.append(Problem(Code.INVALID_URL, reason, self.scan.source, kind=kind, value=example))
        if self.index["key_hash"].n_unique() < self.index.height:
            self._find_duplicates()

    def mark_distinct_rows(self) -> pl.Series:
        """Return a mask of the first row of each page."""
        rows, first_rows = self._duplicates
        return pl.repeat(True, self.index.height, eager=True).scatter(rows.filter(rows != first_rows), False)

    def mark_pages(self, mask: pl.Series, rows: pl.Series) -> pl.Series:
        """For each of `rows`, return whether `mask` is true for that row or for any of its duplicates."""
        marked = self._duplicates["first_row"].filter(mask.gather(self._duplicates["row"]))
        return mask.gather(rows) | rows.is_in(marked.implode())

    def mark_rolled_out(self, rows: pl.Series) -> pl.Series:
        """For each of `rows`, return whether only feeds and news sitemaps list the page."""
        if self.rolling is None:
            return pl.repeat(False, len(rows), eager=True)
        return ~self.mark_pages(~self.rolling, rows)

    def mark_documents(self, documents: Collection[str]) -> pl.Series:
        """Return a mask of the rows that `documents` list."""
        if (sitemaps := self.read_sitemaps()) is None:
            return pl.repeat(bool(documents), self.index.height, eager=True)
        return sitemaps.is_in(list(documents)).fill_null(False)

    def read_sitemaps(self) -> pl.Series | None:
        return self.store.read_columns(["sitemap"]).to_series() if "sitemap" in self.store.columns else None

    def iter_locs(self, rows: pl.Series) -> Iterator[pl.Series]:
        mask = pl.repeat(False, self.index.height, eager=True).scatter(rows, True)
        for indices, batch in self.store.iter_batches(["loc"]):
            yield batch["loc"].filter(mask[indices.start : indices.stop])

    def load_rows(self, *rows: pl.Series) -> None:
        """Read `rows` and the duplicates in one pass over the store, for `get_entries`."""
        self._loaded_rows = pl.concat([*rows, self._duplicates["row"]]).unique().sort()
        self._loaded_entries = self.store.gather_rows(self._loaded_rows)

    def get_entries(self, rows: pl.Series, columns: Sequence[str] = ENTRY_COLUMNS) -> pl.DataFrame:
        if rows.is_empty():
            return _EMPTY_ENTRIES[list(columns)]
        entries = self._loaded_entries[[name for name in self._loaded_entries.columns if name in ("loc", *columns)]]
        return conform_to_schema(entries[self._loaded_rows.search_sorted(rows)], columns)

    def compute_keys(self, locs: pl.Series) -> pl.Series:
        return compute_url_keys(locs, self._options.identity, self._url_mapping.map_urls)

    def normalize_locs(self, locs: pl.Series) -> pl.Series:
        return normalize_urls(locs, self._options.identity, self._url_mapping.map_urls).fill_null(locs).alias("url")

    def build_duplicate_table(self) -> pl.DataFrame:
        rows, first_rows = self._duplicates.sort("first_row", "row")
        urls = self.normalize_locs(self.get_entries(first_rows, ["loc"]).to_series())
        return self.get_entries(rows).insert_column(0, urls)

    def _find_duplicates(self) -> None:
        """Group the rows that share a hash by the text of their keys."""
        rows = self.index["key_hash"].is_duplicated().arg_true()
        table = pl.DataFrame({"row": rows, "key": self.compute_keys(self.store.gather_rows(rows)["loc"])})
        table = table.filter(pl.col("key").is_duplicated())
        self._duplicates = table.select("row", first_row=pl.col("row").min().over("key"))

    def _filter_store(self) -> EntryStore:
        """Patterns are matched against mapped URLs, so that one that names an origin applies to both sides."""
        url, include, exclude = pl.col("loc"), to_list(self._options.include), to_list(self._options.exclude)
        is_selected = (match_patterns(url, include) if include else pl.lit(True)) & ~match_patterns(url, exclude)
        batches = (
            batch.filter(self._url_mapping.map_urls(batch["loc"]).to_frame("loc").select(is_selected).to_series())
            for _, batch in self.store.iter_batches(self.store.columns)
        )
        return EntryStore.from_batches(batches, self.store.columns, compress=True)


def hash_keys(keys: pl.Series, seed: int) -> pl.Series:
    return keys.hash(seed)
