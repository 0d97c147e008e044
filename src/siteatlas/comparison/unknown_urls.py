"""Find the pages of one side that can be in a document that the other side failed to read."""

import re
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from siteatlas.comparison.provenance import label_documents
from siteatlas.comparison.side import ComparedSide
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentInfo, DocumentStatus

_FAILED_STATUSES = (DocumentStatus.FAILED, DocumentStatus.PARTIAL)
_SERIAL_NUMBER = re.compile(r"[-_./=]?(?:(?=[a-f]*\d)[0-9a-f]{6,}|\d+)|\.gz$|\?page")


def find_unknown_rows(side: ComparedSide, other: ComparedSide, unread: set[str], partners: pl.Series) -> pl.Series:
    """Return a mask of the rows of `side` that `other` can have in a document that it did not read.

    `unread` names documents of `other` that count as failed. `partners` has each row's index in `other`, or null.
    """
    documents, other_documents, sitemaps = side.scan.documents, other.scan.documents, side.read_sitemaps()
    all_rows = pl.repeat(True, len(partners), eager=True)
    was_stopped = other.scan.truncated or any(item.kind == ProblemKind.SCAN_STOPPED for item in other.scan.problems)
    if was_stopped or sitemaps is None or sitemaps.null_count() or not documents:
        return all_rows
    labels, other_labels = label_documents(side.scan, other.scan)
    read_labels = {
        other_labels[item.url]
        for item in other_documents
        if item.status == DocumentStatus.READ and item.url not in unread
    }
    failed = (item.url for item in other_documents if item.status in _FAILED_STATUSES or item.url in unread)
    failed_labels = {other_labels[name] for name in failed} - read_labels
    name_by_label = {label: name for name, label in labels.items()}

    missing = _add_descendants(documents, (name_by_label[label] for label in failed_labels & name_by_label.keys()))
    if ({problem.document for problem in other.scan.problems if problem.lost} | unread) - other_labels.keys():
        missing |= labels.keys()  # A robots.txt failed, and can name any sitemap that was not found without it.
    missing = {name for name in missing if labels[name] not in read_labels}
    # A failed document that only `other` has belongs to a known series, or else can list any page.
    series: defaultdict[str, list[str]] = defaultdict(list)
    for name, label in labels.items():
        series[_get_series_key(label)].append(name)
    new_series = set(map(_get_series_key, failed_labels - name_by_label.keys()))
    if new_series - series.keys():
        return all_rows
    missing |= _add_descendants(documents, (name for key in new_series for name in series[key]))

    is_unknown = sitemaps.is_in(list(missing))
    if not (
        incomplete_series := [names for names in series.values() if len(names) > 1 and missing.intersection(names)]
    ):
        return is_unknown
    if (other_sitemaps := other.read_sitemaps()) is None:
        return is_unknown | sitemaps.is_in([name for names in incomplete_series for name in names])
    partner_labels = other_sitemaps.replace_strict(other_labels, default=None, return_dtype=pl.String).gather(partners)
    return is_unknown | _find_repaginated_rows(sitemaps, partner_labels, incomplete_series, missing, labels)


def _get_series_key(label: str) -> str:
    """Return one key for `posts-1.xml`, `posts-2.xml` and `posts.xml`, or names that differ in a hash or a date."""
    return _SERIAL_NUMBER.sub("", label)


def _add_descendants(documents: Iterable[DocumentInfo], names: Iterable[str]) -> set[str]:
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for document in documents:
        children[document.parent].append(document.url)
    result, pending = set(), list(names)
    while pending:
        result.add(name := pending.pop())
        pending += children.pop(name, ())
    return result


def _find_repaginated_rows(
    sitemaps: pl.Series, partner_labels: pl.Series, series: list[list[str]], missing: set[str], labels: dict[str, str]
) -> pl.Series:
    """Return a mask of the rows that pagination can have shifted into a `missing` document of their series.

    A row cannot have shifted if no page of the series changed document, and an unmoved page lies between it and
    each missing document.
    """
    records = []
    for series_index, names in enumerate(series):
        gaps = [index for index, name in enumerate(names) if name in missing]
        records += [(name, labels[name], series_index, gaps[0] < i, gaps[-1] > i) for i, name in enumerate(names)]
    documents = pl.DataFrame(records, ["sitemap", "label", "series", "gap_before", "gap_after"], orient="row")
    row, is_unmoved = pl.col("index"), pl.col("partner_label") == pl.col("label")
    first, last = (
        pl.when(is_unmoved).then(row).min().over("sitemap"),
        pl.when(is_unmoved).then(row).max().over("sitemap"),
    )
    borders_gap = (pl.col("gap_before") & (row < first)) | (pl.col("gap_after") & (row > last))
    rows = pl.DataFrame({"sitemap": sitemaps, "partner_label": partner_labels}).with_row_index()
    rows = rows.join(documents, on="sitemap").filter((~is_unmoved).any().over("series") | first.is_null() | borders_gap)
    return pl.repeat(False, len(sitemaps), eager=True).scatter(rows["index"], True)
