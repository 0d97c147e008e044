"""What a side's documents imply about its entries: which are unverified, which roll out, and which fields they have."""

import os
import re
from enum import StrEnum

import polars as pl

from siteatlas.comparison.entry_store import EntryStore, get_store
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import FEED_KINDS, LISTING_KINDS, DocumentInfo, DocumentKind, DocumentStatus, FoundBy, Scan
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.origins import extract_origins, strip_origin
from siteatlas.urls.parse import get_origin

_READ_STATUSES = (DocumentStatus.READ, DocumentStatus.PARTIAL)
_MAX_LABEL_SEGMENTS = 8


class ComparisonProblemKind(StrEnum):
    NOT_NORMALIZED = "not-normalised"
    SAME_DOCUMENT = "same-document"
    SKIPPED = "skipped"
    TRUNCATED = "truncated"


def label_documents(*scans: Scan) -> list[dict[str, str]]:
    """Map each scan's document names to the shortest path suffixes that are unique, which match across origins."""
    paths = [{item.url: re.split(r"[/\\]", strip_origin(item.url)) for item in scan.documents} for scan in scans]
    for length in range(1, _MAX_LABEL_SEGMENTS + 1):
        labels = [{name: "/".join(segments[-length:]) for name, segments in side.items()} for side in paths]
        if all(len(set(side.values())) == len(side) for side in labels):
            return labels
    return [{name: name for name in side} for side in paths]


def find_shared_documents(
    before: Scan, after: Scan, read_concurrently: bool
) -> tuple[set[str], set[str], list[Problem]]:
    """Return the documents of each side that were really the other side's, and one problem for each."""
    scans = before, after
    sites = [get_site_key(scan.origin) if scan.origin else None for scan in scans]
    sites_differ = all(sites) and sites[0] != sites[1]
    roots = [{_locate_document(item, item.url) for item in scan.documents if item.parent is None} for scan in scans]
    is_in_memory = any(root.startswith("<") for root in roots[0] | roots[1])
    roots_differ = is_in_memory or not (roots[0] <= roots[1] or roots[1] <= roots[0])
    names: tuple[set[str], set[str]] = (set(), set())
    if before is after or not (sites_differ or (read_concurrently and roots_differ)):
        return *names, []
    old_locations, new_locations = (
        {_locate_document(item, item.address) for item in list_page_documents(scan) if not item.url.startswith("<")}
        for scan in scans
    )
    problems: dict[str, Problem] = {}
    for index, scan in enumerate(scans):
        for document in (item for item in scan.documents if item.status in _READ_STATUSES):
            location = _locate_document(document, document.address)
            is_foreign = sites_differ and "://" in location and get_site_key(get_origin(location)) == sites[1 - index]
            if is_foreign or (location in old_locations and location in new_locations):
                names[index].add(document.url)
                if is_foreign or location not in problems:
                    problems[location] = _describe_shared_document(document)
    return *names, list(problems.values())


def _describe_shared_document(document: DocumentInfo) -> Problem:
    redirect = f" (it redirects to {document.address})" if document.redirects else ""
    reason = (
        t"both sides lead to the very same document{redirect}, so it cannot show a change; give each side its own "
        t"copy, locate that copy with {Option('map')}, or exclude it with {Option('sitemaps')}"
    )
    error = SitemapError(Code.INVALID_INPUT, reason, kind=ComparisonProblemKind.SAME_DOCUMENT)
    return error.to_problem().with_document(document.url, document.parent)


def check_preview_origin(scan: Scan, other: Scan) -> list[Problem]:
    """Return a problem for each origin that served sitemaps of `scan` and is in the URLs of the local source `other`.

    This detects a preview whose index points at production.
    """
    if other.origin or not (foreign_origins := list_foreign_origins(scan)):
        return []
    listed_sites = set(map(get_site_key, extract_origins(read_first_locs(other, 100)).drop_nulls()))
    reasons = (
        t"its sitemaps came from {origin}, so they do not describe it; {Option('map', f'{origin}={scan.origin}')} "
        t"fetches its own, and {Option('exact_origin')} accepts these"
        for origin in foreign_origins
        if get_site_key(origin) in listed_sites and get_site_key(scan.origin or "") not in listed_sites
    )
    kind = ComparisonProblemKind.SAME_DOCUMENT
    return [SitemapError(Code.INVALID_INPUT, reason, scan.source, kind).to_problem() for reason in reasons]


def find_unread_documents(side_name: str, scan: Scan, other: Scan) -> tuple[set[str], list[Problem]]:
    """Return the documents that `scan` did not read although it has no lost problem for them, and those problems."""
    errors = []
    refusals = [problem for problem in scan.problems if problem.kind == ProblemKind.ROBOTS_REFUSED and not problem.lost]
    skipped = [item for item in scan.documents if item.status == DocumentStatus.SKIPPED]
    if refusals or skipped:
        labels, other_labels = label_documents(scan, other)
        missed = {other_labels[item.url]: item for item in other.documents if item.status in _READ_STATUSES}
        for item in scan.documents:
            missed.pop(labels[item.url] if item.status in _READ_STATUSES else "", None)
        reason = t"only {side_name} was read without it; give both sides the same {Option('sitemaps')}"
        kind = ComparisonProblemKind.SKIPPED
        errors += [
            SitemapError(Code.INVALID_INPUT, reason, item.url, kind) for item in skipped if labels[item.url] in missed
        ]
        if declared := next((item for item in missed.values() if item.found_by == FoundBy.ROBOTS), None):
            reason = t"{side_name} was refused this file, through which the other side found {declared.url}"
            errors += [SitemapError(Code.ACCESS_DENIED, reason, problem.document, problem.kind) for problem in refusals]
    names = {error.document or "" for error in errors}
    if scan.truncated:
        reason = t"{side_name} stopped at a {Option('limit')}, so it is only a part of the site"
        errors.append(SitemapError(Code.LIMIT_EXCEEDED, reason, scan.source, ComparisonProblemKind.TRUNCATED))
    return names, [error.to_problem() for error in errors]


def find_rolling_rows(scan: Scan, store: EntryStore) -> pl.Series | None:
    """Return a mask of the entries of feeds and news sitemaps, which are expected to expire. None if there are none."""
    documents = list_page_documents(scan)
    feeds = [document.url for document in documents if document.kind in FEED_KINDS]
    news = [document.url for document in documents if document.has_news]
    if not (feeds or news):
        return None
    if "sitemap" not in store.columns:
        return pl.repeat(len({*feeds, *news}) == len(documents), store.row_count, eager=True)
    is_news, columns = pl.col("sitemap").is_in(news), ["sitemap"]
    if news and "news" in store.columns:
        # An ordinary sitemap can tag its latest articles as news. Those do not expire.
        is_tagged, columns = pl.col("news").list.len() > 0, ["sitemap", "news"]
        is_news &= is_tagged & (is_tagged.mean().over("sitemap") > 0.5)
    return store.read_columns(columns).select((pl.col("sitemap").is_in(feeds) | is_news).fill_null(False)).to_series()


def list_recorded_columns(scan: Scan, columns: list[str]) -> list[str]:
    """Return the `columns` in which an empty value means "none". A list, a table or a feed cannot state most fields."""
    documents = list_page_documents(scan)
    if not documents or any(
        item.kind == DocumentKind.URLSET or (item.url, item.kind) == ("<memory>", DocumentKind.TABLE)
        for item in documents
    ):
        return columns
    return ["lastmod"] if "lastmod" in columns and any(item.kind in FEED_KINDS for item in documents) else []


def list_foreign_origins(scan: Scan) -> list[str]:
    """Return the origins of other sites that served sitemaps of `scan`."""
    origins = {get_origin(item.address) for item in list_page_documents(scan) if item.address and scan.origin}
    return sorted(origin for origin in origins if get_site_key(origin) != get_site_key(scan.origin or ""))


def list_page_documents(scan: Scan) -> list[DocumentInfo]:
    return [item for item in scan.documents if item.status in _READ_STATUSES and item.kind not in LISTING_KINDS]


def read_first_locs(scan: Scan, count: int) -> pl.Series:
    return next(get_store(scan).iter_batches(["loc"]))[1]["loc"].head(count)


def _locate_document(document: DocumentInfo, address: str | None) -> str:
    """Return where the bytes came from. A local file can have an address too, but was not read from there."""
    if "://" in document.url:
        return address or document.url
    return document.url if document.url.startswith("<") else os.path.realpath(document.url)
