"""Build the baseline of the next pass: what this pass read, plus the earlier entries of what it did not read."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from siteatlas.comparison.compare import compare_scans
from siteatlas.comparison.options import ComparisonOptions
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentStatus
from siteatlas.scanning.filters import select_sitemaps
from siteatlas.storage.history.parts import PartReference, PartStore, PartWriter
from siteatlas.storage.history.snapshots import SnapshotDocument, StoredSnapshot

_LIMIT_KINDS = (ProblemKind.SCAN_STOPPED, ProblemKind.TOO_DEEP)


def carry_over_skipped(before: StoredSnapshot, after: StoredSnapshot, patterns: list[str]) -> None:
    """Keep the entries of the sitemaps that `patterns` excluded, even if they have been renamed since `before`."""
    if skipped := [document.info for document in after.documents if document.info.status == DocumentStatus.SKIPPED]:
        parents, previous, current = {info.parent for info in skipped}, before.index_by_url(), after.index_by_url()
        delisted = [url for url, document in previous.items() if document.info.parent in parents and url not in current]
        choices = select_sitemaps(delisted, patterns, 2, False)
        excluded = [url for url, selected in zip(delisted, choices, strict=True) if not selected]
        urls = before.find_descendants([*(info.url for info in skipped), *excluded]) - _find_read_urls(after)
        _insert_parts(before, after, {url: document.parts for url, document in previous.items() if url in urls})


def carry_over_unknown(
    before: StoredSnapshot, after: StoredSnapshot, parts: PartStore, comparison: ComparisonOptions
) -> pl.DataFrame | None:
    """Keep and return the entries that may be in documents that `after` failed to read, by the rules of a diff."""
    references = before.list_references()
    if after.metadata.complete or references == after.list_references():
        return None
    columns, previous = ("loc", "sitemap"), before.index_by_url()
    statuses = (DocumentStatus.FAILED, DocumentStatus.PARTIAL)
    failed = {document.info.url: document.info for document in after.documents if document.info.status in statuses}
    scan = after.to_baseline_scan(parts.read_entries(after.list_references(), columns))
    infos = tuple(failed.get(info.url, info) for info in scan.documents)
    diff = compare_scans(
        before.to_baseline_scan(parts.read_entries(references, columns)),
        replace(scan, documents=infos, problems=after.metadata.problems, truncated=not _find_read_urls(after)),
        replace(comparison, include=(), exclude=(), moves=False),
    )
    unknown, removed = diff.unknown.select(columns), diff.removed.select(columns)
    if removed.height and _find_lost_urls(before) <= _find_lost_urls(after):
        # While an outage lasts, the entries that it made unknown stay unknown.
        kept = [PartReference(url, part_id) for url, document in previous.items() for part_id in document.kept]
        is_still_unknown = pl.col("loc").is_in(parts.read_entries(kept, ["loc"])["loc"].implode())
        unknown, removed = pl.concat([unknown, removed.filter(is_still_unknown)]), removed.filter(~is_still_unknown)

    affected = set(unknown["sitemap"].unique())
    entries = parts.read_entries([reference for reference in references if reference.sitemap in affected])
    entries = entries.join(unknown, columns, "semi", maintain_order="left")
    # A document keeps all its parts unless some of its entries were read again or removed.
    partly_known = _find_read_urls(after) | set(removed["sitemap"].unique())
    writer = PartWriter(parts, "")
    writer.add_batch(entries.filter(pl.col("sitemap").is_in(list(partly_known))))
    writer.flush_buffer()
    whole = (affected | failed.keys()) - partly_known
    _insert_parts(before, after, {url: previous[url].parts for url in previous.keys() & whole} | writer.part_ids)
    entries = entries.unique(columns, keep="first", maintain_order=True)
    return entries.with_columns(side=pl.lit("before")).select(diff.unknown.columns)


def mark_unseen(before: StoredSnapshot | None, after: StoredSnapshot) -> set[str]:
    """Set `unseen` on the documents that no pass has read completely, and return those first seen in `after`."""
    previous, current = before.index_by_url() if before else {}, after.index_by_url()
    unseen = {url for url, document in previous.items() if document.unseen}
    if before is None or before.discovery_incomplete:
        was_stopped = before is None or any(problem.kind in _LIMIT_KINDS for problem in before.metadata.problems)
        unseen |= {url for url in current.keys() - previous if was_stopped or not current[url].info.parent}
        after.discovery_incomplete = any(
            problem.lost and (problem.kind in _LIMIT_KINDS or problem.document not in current)
            for problem in after.metadata.problems
        )
    unseen |= after.find_descendants(unseen) - previous.keys()
    first_seen = set()
    for url, document in current.items():
        status, earlier = document.info.status, previous.get(url)
        is_complete = status == DocumentStatus.READ and document.listed
        document.unseen = (url in unseen and not is_complete) or (status == DocumentStatus.SKIPPED and not earlier)
        if url in unseen and (is_complete or not (earlier and earlier.parts)):
            first_seen.add(url)
    return first_seen


def _find_read_urls(snapshot: StoredSnapshot) -> set[str]:
    return {document.info.url for document in snapshot.documents if document.was_read}


def _find_lost_urls(snapshot: StoredSnapshot) -> set[str | None]:
    return {problem.document for problem in snapshot.metadata.problems if problem.lost}


def _insert_parts(before: StoredSnapshot, after: StoredSnapshot, part_ids: dict[str, list[str]]) -> None:
    """Add parts to `after`. A document that it lacks keeps its position, because a diff uses the first duplicate."""
    previous, current = before.index_by_url(), after.index_by_url()
    for url, document in reversed(previous.items()):
        if url in part_ids and document.info.parent:
            part_ids.setdefault(document.info.parent, [])
    successors: defaultdict[str | None, list[SnapshotDocument]] = defaultdict(list)
    anchor = None
    for url, old in previous.items():
        if new := current.get(url):
            anchor = url
            if added := [part_id for part_id in part_ids.get(url, ()) if part_id not in new.parts]:
                new.parts, new.kept = new.parts + added, new.kept + added
                new.info.kind, new.info.has_news = old.info.kind, old.info.has_news
        elif url in part_ids:
            successors[anchor].append(SnapshotDocument(old.info, part_ids[url], part_ids[url], listed=False))
    documents, after.documents = after.documents, successors[None]
    for document in documents:
        after.documents += [document, *(() if document.is_repeat else successors.pop(document.info.url, ()))]
