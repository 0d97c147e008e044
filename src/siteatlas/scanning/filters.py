"""The filters: which sitemaps to read, and which entries to keep."""

from dataclasses import replace
from datetime import date, datetime

import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, to_list
from siteatlas.model.dates import parse_period
from siteatlas.model.scan import LISTING_KINDS, DocumentStatus, Scan
from siteatlas.urls.patterns import match_patterns


def select_sitemaps(urls: list[str], patterns: list[str], depth: int, is_parent_selected: bool) -> list[bool | None]:
    """For each child of an index, return True to read it, False to skip it, or None to read only its children.

    Whether a child is an index is unknown until it is fetched. One that does not match is still fetched if it is a
    root, if its name contains "index", or if no child of the top index matches.
    """
    includes = [pattern for pattern in patterns if not pattern.startswith("!")]
    excludes = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    table = pl.DataFrame({"url": urls}, {"url": pl.String}).with_columns(
        included=match_patterns(pl.col("url"), includes), excluded=match_patterns(pl.col("url"), excludes)
    )
    search_all = depth == 0 or (depth == 1 and not table["included"].any())

    def select_sitemap(url: str, is_included: bool, is_excluded: bool) -> bool | None:
        if is_excluded or is_included or not includes or is_parent_selected:
            return not is_excluded
        return None if search_all or "index" in url.rpartition("/")[2] else False

    return [select_sitemap(*row) for row in table.iter_rows()]


def apply_sitemap_filter(scan: Scan, patterns: list[str]) -> tuple[Scan, pl.Expr]:
    """Select the sitemaps of a saved scan as a traversal would. Return its new metadata, and a filter for its rows."""
    if "sitemap" not in scan.entries.columns:
        raise SitemapError(Code.INVALID_INPUT, t"it has no sitemap column, which {Option('sitemaps')} needs")
    documents = list(scan.documents)
    indexes_by_parent: dict[str | None, list[int]] = {}
    for index, document in enumerate(documents):
        indexes_by_parent.setdefault(document.parent, []).append(index)
    selections: dict[str | None, bool | None] = {}
    for parent, indexes in indexes_by_parent.items():
        siblings, parent_selection = [documents[index] for index in indexes], selections.get(parent)
        urls = [sibling.url if "://" in sibling.url else sibling.address or sibling.url for sibling in siblings]
        results = select_sitemaps(urls, patterns, siblings[0].depth, bool(parent_selection))
        for index, sibling, result in zip(indexes, siblings, results, strict=True):
            selection = selections[sibling.url] = parent_selection is not False and result
            if selection is False or (selection is None and sibling.kind not in (None, *LISTING_KINDS)):
                documents[index] = replace(sibling, status=DocumentStatus.SKIPPED)
    skipped = {document.url for document in documents} - {
        document.url for document in documents if document.status != DocumentStatus.SKIPPED
    }
    problems = tuple(problem for problem in scan.problems if problem.document not in skipped)
    row_filter = ~pl.col("sitemap").is_in(pl.Series(list(skipped), dtype=pl.String).implode()).fill_null(False)
    return replace(scan, documents=tuple(documents), problems=problems), row_filter


class EntryFilter:
    """Applies `include`, `exclude`, `since`, `until` and `unique` to successive batches."""

    def __init__(self, options: Options) -> None:
        filters, loc, modified = options.filters, pl.col("loc"), pl.col("modified")
        self._url_conditions = [match_patterns(loc, to_list(filters.include))] if filters.include else []
        if filters.exclude:
            self._url_conditions.append(~match_patterns(loc, to_list(filters.exclude)))
        self._date_conditions = [modified >= _parse_period(filters.since, "since")[0]] if filters.since else []
        if filters.until:
            self._date_conditions.append(modified < _parse_period(filters.until, "until")[1])
        self._seen_urls = UrlHashSet() if filters.unique else None
        self.undated_count = 0
        """The entries that a date filter dropped because they have no valid date."""

    def filter_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._url_conditions:
            batch = batch.filter(*self._url_conditions)
        if self._date_conditions:
            self.undated_count += batch["modified"].null_count()
            batch = batch.filter(*self._date_conditions)
        return batch.filter(self._seen_urls.add_new(batch["loc"])) if self._seen_urls else batch


class UrlHashSet:
    """A set of URLs, stored as sorted runs of 126-bit hashes: 16 bytes each, searched by bisection."""

    def __init__(self) -> None:
        self._runs: list[pl.Series] = []

    def add_new(self, locs: pl.Series) -> pl.Series:
        """Add `locs`, and return True for the first occurrence of each one that was not in the set."""
        keys = locs.hash(1).cast(pl.Int128) * pl.Series([1 << 62], dtype=pl.Int128) + locs.hash(2).cast(pl.Int128)
        sorted_keys = keys.sort()
        is_known = pl.repeat(False, len(keys), eager=True)
        for run in self._runs:
            is_known |= run.gather(run.search_sorted(sorted_keys).clip(upper_bound=len(run) - 1)) == sorted_keys
        run = sorted_keys.filter(~is_known)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = self._runs.pop().to_frame().merge_sorted(run.to_frame(), locs.name).to_series()
        self._runs += [run.rechunk()] if len(run) else []
        if not is_known.any() and not (sorted_keys == sorted_keys.shift()).any():
            return ~is_known
        return keys.is_first_distinct() & ~keys.is_in(sorted_keys.filter(is_known).implode())


def _parse_period(value: str | date, option_name: str) -> tuple[datetime, datetime]:
    if not (period := parse_period(text := str(value).strip())):
        reason = t"{Option(option_name)} takes a date such as 2026-05-31 or 2026-05-31T12:00:00Z, got {text!r}"
        raise SitemapError(Code.INVALID_INPUT, reason)
    return period
