"""Scan a source into the store, and describe the result as a snapshot."""

import asyncio
from collections import defaultdict
from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Any

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import COLUMNS, Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentInfo, DocumentStatus, Scan
from siteatlas.model.sources import Source
from siteatlas.monitoring.document_cache import CacheEntry, StoredDocumentCache, compute_cache_key
from siteatlas.net.client import HttpClient
from siteatlas.scanning.loader import Loader, LoadResult
from siteatlas.scanning.outages import OutageDetector
from siteatlas.scanning.scanner import Scanner
from siteatlas.storage.history.parts import PartStore, PartWriter
from siteatlas.storage.history.snapshots import SnapshotDocument, StoredSnapshot
from siteatlas.storage.locking import run_uncancellable
from siteatlas.urls.parse import redact_url

PARSING_OPTIONS = ("base_url", "column", "date_order", "follow_links", "max_link_depth")
"""The options under which the same site gives other entries."""


def get_parsing_settings(options: Options) -> dict[str, Any]:
    values = {name: options.to_keywords()[name] for name in PARSING_OPTIONS}
    return {name: redact_url(str(value)) for name, value in values.items() if value is not None and value is not False}


class SnapshotRecorder(OutageDetector):
    def __init__(self, parts: PartStore, cache: StoredDocumentCache) -> None:
        super().__init__()
        self._parts, self._cache = parts, cache
        self._cached_part_ids: dict[str, list[str]] = {}
        self._new_entries: dict[str, tuple[str, CacheEntry]] = {}

    def on_document(self, info: DocumentInfo, result: LoadResult) -> None:
        if result.parsed and result.parsed.lists_pages and info.status != DocumentStatus.SKIPPED:
            key = compute_cache_key(result.target.key)
            if result.cached_entry_count is not None:
                self._cached_part_ids[info.url] = self._cache.entries[key].part_ids
            elif entry := self._cache.build_entry(result):
                self._new_entries[info.url] = key, entry

    async def record_snapshot(self, source: Source, options: Options, client: HttpClient) -> StoredSnapshot:
        """A source that cannot be read gives a snapshot of its problems, unless `strict` is set."""
        loader = Loader(
            options, columns=COLUMNS, client=client, transport=self._cache, cache=self._cache, observer=self
        )
        scanner = Scanner([source], loader)
        writer = PartWriter(self._parts, scanner.names[0])
        try:
            async with loader, aclosing(scanner.iter_batches()) as batches:
                async for batch in batches:
                    await run_uncancellable(writer.add_batch, batch)
        except SitemapError as error:
            if options.source.strict or not error.problems:
                raise
        await run_uncancellable(writer.flush_buffer)
        scan = await asyncio.to_thread(scanner.to_scan)
        self._cache_page_lists(scan, writer.part_ids)
        part_ids = self._cached_part_ids | writer.part_ids
        documents = [SnapshotDocument(info) for info in scan.documents]
        for document in documents:
            document.parts = [] if document.is_repeat else part_ids.pop(document.info.url, [])
        documents += [SnapshotDocument(DocumentInfo(url), parts) for url, parts in part_ids.items()]
        problems = scan.problems
        if scan.truncated:
            reason = f"it was saved with {Option('limit')}, so it holds only some of the URLs"
            problems += (Problem(Code.LIMIT_EXCEEDED, reason, scan.source, lost=True, kind=ProblemKind.SCAN_STOPPED),)
        metadata = replace(scan, documents=(), problems=problems, truncated=False)
        return StoredSnapshot(metadata, documents, get_parsing_settings(options))

    def _cache_page_lists(self, scan: Scan, part_ids: dict[str, list[str]]) -> None:
        problems: defaultdict[str | None, list[dict[str, Any]]] = defaultdict(list)
        for problem in scan.problems:
            if problem.kind == ProblemKind.SCAN_STOPPED:  # The limit may have cut off some of a document's entries.
                return
            problems[problem.document].append(asdict(problem))
        for info in scan.documents:
            if info.status in (DocumentStatus.READ, DocumentStatus.PARTIAL) and info.url in self._new_entries:
                key, entry = self._new_entries[info.url]
                entry.part_ids, entry.entry_count = part_ids.get(info.url, []), info.entries
                entry.problems, self._cache.entries[key] = problems.get(info.url, []), entry
