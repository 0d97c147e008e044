"""One scan of one or more sources: batches of entries, with the documents and problems behind them."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

lazy import polars as pl

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.files import record_input
from siteatlas.core.options import Options, to_list
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressEvent, Stage
from siteatlas.core.results import ProblemReport
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, Scan
from siteatlas.model.sources import Source, Target, is_history_reference, resolve_base_url, resolve_source
from siteatlas.scanning.batches import DocumentResult, build_batch
from siteatlas.scanning.discovery import find_roots
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.traversal import Traversal
from siteatlas.urls.parse import get_origin
lazy from siteatlas.model.crawl import Crawl
lazy from siteatlas.model.schema import conform_to_schema, create_empty_table
lazy from siteatlas.scanning.conversion import BatchConverter
lazy from siteatlas.scanning.crawl_source import CrawlOperation
lazy from siteatlas.scanning.filters import EntryFilter, apply_sitemap_filter
lazy from siteatlas.scanning.in_memory import iter_memory_blocks
lazy from siteatlas.scanning.stream import Stream
lazy from siteatlas.storage.history.references import open_pass
lazy from siteatlas.storage.saved_crawl import read_crawl
lazy from siteatlas.storage.snapshot import open_snapshot

_MEMORY_NAME = "<memory>"


class Scanner(ProblemReport):
    """Its attributes are current at each batch, and final after the last. It can be iterated only once.

    With `drop_missing_columns`, a single saved scan or stream yields only the columns that it has. Otherwise the
    others are filled with nulls, which a caller could mistake for facts about the site.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        loader: Loader,
        *,
        descend: bool = True,
        converter: BatchConverter | None = None,
        drop_missing_columns: bool = False,
    ) -> None:
        self.loader, self.options, self.columns = loader, loader.options, loader.columns
        self._sources, self._targets = sources, [resolve_source(source, self.options) for source in sources]
        self._traversal, self._converter = Traversal(loader, descend=descend), converter
        self._drop_missing_columns = drop_missing_columns and len(sources) == 1
        self._entry_filter: EntryFilter | None = None
        self._unfiltered_count, self._is_started = 0, False
        self.documents: list[DocumentInfo] = []
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.count = 0
        """The number of entries yielded so far."""
        self.truncated = False
        self._crawl: Crawl | None = None
        self._crawl_operation: CrawlOperation | None = None
        self.names = [target.name if target else _MEMORY_NAME for target in self._targets]
        self.origins = [get_origin(target.key) if target and target.remote_url else None for target in self._targets]
        directories = [target.path if target and target.is_directory else None for target in self._targets]
        self._directory = directories[0] if len(directories) == 1 else None

    @property
    def expected_documents(self) -> int:
        """The number of documents known so far. It grows as indexes are read."""
        return max(self._traversal.expected_count, len(self.documents))

    def stop_scan(self, reason: str) -> None:
        """End the scan early, as incomplete. Requests in progress fail; downloaded documents are still yielded."""
        self.loader.transport.stop_requests(reason)
        if self._crawl_operation:
            self._crawl_operation.stop_crawl(reason)

    async def collect_scan(self) -> Scan:
        async with aclosing(self.iter_batches()) as batches:
            tables = [batch async for batch in batches]
        return self.to_scan(pl.concat(tables) if tables else None)

    def to_scan(self, entries: pl.DataFrame | None = None) -> Scan:
        """Return the documents and problems so far, with `entries` or with an empty table."""
        return Scan(
            create_empty_table(self.columns) if entries is None else entries,
            tuple(self.documents),
            tuple(self.problems),
            " ".join(self.names),
            self.origins[0] if len(set(self.origins)) == 1 else None,
            self.truncated,
            tuple(self.notes),
            self._directory,
            self._crawl,
        )

    async def iter_batches(self) -> AsyncGenerator[pl.DataFrame]:
        if self._is_started:
            raise SitemapError(Code.INVALID_INPUT, "a stream can be read only once; create another, or use scan()")
        self._is_started, filters = True, self.options.filters
        if filters.include or filters.exclude or filters.since or filters.until or filters.unique:
            self._entry_filter = EntryFilter(self.options)
        async with aclosing(self._read_sources()) as batches:
            async for batch in batches:
                self._check_strict()
                batch, is_last = await self._filter_batch(batch)
                self.count += batch.height
                self._report_progress()
                if batch.height:
                    yield batch if tuple(batch.columns) == self.columns else batch.select(self.columns)
                if is_last:
                    break
        self._check_strict()
        self._finish_scan()

    async def _filter_batch(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
        """Apply the filters and limits. Also return whether the scan must stop."""
        limit, max_entries = self.options.filters.limit, self.options.limits.max_entries
        capacity = max_entries - self._unfiltered_count
        self._unfiltered_count += batch.height
        if is_over_limit := batch.height > capacity:
            batch = batch.head(capacity)
            reason = t"the scan has more than {max_entries:,} entries; raise {Option('max_entries')} to read the rest"
            error = SitemapError(Code.LIMIT_EXCEEDED, reason, self.names[0], ProblemKind.SCAN_STOPPED)
            self.problems.append(error.to_problem())
        if self._entry_filter and batch.height:
            batch = await asyncio.to_thread(self._entry_filter.filter_batch, batch)
        if limit is None or self.count + batch.height < limit:
            return batch, is_over_limit
        if self.count + batch.height == limit and self.expected_documents == len(self.documents):
            return batch, is_over_limit  # The source may have no more entries, and that is cheap to confirm.
        self.truncated = True
        self.notes.append(f"stopped early, at {Option('limit', limit)}; the source has more")
        return batch.head(limit - self.count), True

    def _check_strict(self) -> None:
        if self.options.source.strict and self.problems:
            raise SitemapError.from_problems(self.problems[0], self.problems)

    def _report_progress(self) -> None:
        if on_progress := self.loader.on_progress:
            on_progress(ProgressEvent(Stage.SITEMAPS, len(self.documents), self.expected_documents, self.count))

    def _finish_scan(self) -> None:
        cause = next((problem for problem in self.problems if problem.lost), None)
        statuses = [document.status for document in self.documents]
        if stop_reason := self.loader.transport.stop_reason:
            problem = Problem(Code.FETCH_FAILED, stop_reason, self.names[0], lost=True, kind=ProblemKind.SCAN_STOPPED)
            self.problems += [] if problem in self.problems else [problem]
        elif cause and not self._unfiltered_count and set(statuses) <= {DocumentStatus.FAILED}:
            raise SitemapError.from_problems(cause, self.problems)
        if self.options.filters.sitemaps and (skipped_count := statuses.count(DocumentStatus.SKIPPED)):
            self.notes.append(f"{Option('sitemaps')} left out {skipped_count:,} of the sitemaps")
        if self._entry_filter and (undated_count := self._entry_filter.undated_count):
            self.notes.append(f"the date filter left out {undated_count:,} URLs that have no readable lastmod")

    async def _read_sources(self) -> AsyncGenerator[pl.DataFrame]:
        for index, (source, target) in enumerate(zip(self._sources, self._targets, strict=True)):
            if self.loader.transport.stop_reason:
                return
            try:
                async with aclosing(await self._open_source(index, source, target)) as batches:
                    async for batch in batches:
                        yield batch
            except SitemapError as error:
                if error.problems or (error.code == Code.INVALID_INPUT and not target):
                    raise
                name = error.document or self.names[index]
                self.documents.append(DocumentInfo(name, status=DocumentStatus.FAILED))
                self.problems.append(error.with_document(name).to_problem())

    async def _open_source(self, index: int, source: Source, target: Target | None) -> AsyncGenerator[pl.DataFrame]:
        if self.options.crawl.follow_links and target and (target.remote_url or target.is_directory):
            self._crawl_operation = CrawlOperation(source, self.loader)
            scan = (await self._crawl_operation.crawl_site()).to_scan()
            return self._read_saved_scan(index, scan, iter([scan.entries]))
        if target and target.remote_url:
            self.loader.client.validate_options()
            return self._read_tree(target)
        saved = await asyncio.to_thread(open_saved_scan, source, self.options)
        if self.options.crawl.follow_links and not (saved and saved[0].crawl):
            reason = "only a site or a build directory can be crawled"
            self.notes.append(f"{Option('follow_links')} does not apply to {self.names[index]}: {reason}")
        if saved:
            return self._read_saved_scan(index, *saved)
        if isinstance(source, Stream):
            return self._read_stream(index, source.scanner)
        return self._read_tree(target) if target else self._read_memory(source)

    async def _read_tree(self, target: Target) -> AsyncGenerator[pl.DataFrame]:
        roots = await find_roots(target, self.loader)
        self.problems += roots.problems
        self.notes += roots.notes
        async with aclosing(self._traversal.iter_results(roots)) as groups:
            async for results in groups:
                batch = await self._record_results(results)
                self._check_strict()
                if batch is None:
                    self._report_progress()
                else:
                    yield batch

    async def _read_memory(self, source: Any) -> AsyncGenerator[pl.DataFrame]:
        info, base_url = DocumentInfo(_MEMORY_NAME, kind=DocumentKind.TABLE), resolve_base_url("", self.options)
        self.documents.append(info)
        async with aclosing(iter_memory_blocks(source, self.options)) as blocks:
            async for block in blocks:
                batch = await self._record_results(
                    [DocumentResult(info, block.problems, block, base_url, is_continuation=True)]
                )
                assert batch is not None
                yield batch

    async def _read_saved_scan(
        self, index: int, scan: Scan, batches: Iterator[pl.DataFrame]
    ) -> AsyncGenerator[pl.DataFrame]:
        self._restrict_columns(scan.entries.columns)
        row_filter = None
        if patterns := to_list(self.options.filters.sitemaps):
            scan, row_filter = apply_sitemap_filter(scan, patterns)
        self._merge_scan_metadata(index, scan)
        while (batch := await asyncio.to_thread(next, batches, None)) is not None:
            batch = batch if row_filter is None else batch.filter(row_filter)
            yield conform_to_schema(batch, self.loader.parsed_columns)

    async def _read_stream(self, index: int, scanner: Scanner) -> AsyncGenerator[pl.DataFrame]:
        async with scanner.loader:
            if self.options.filters.sitemaps:  # The selection depends on the whole tree of documents.
                scan = await scanner.collect_scan()
                async for batch in self._read_saved_scan(index, scan, iter([scan.entries])):
                    yield batch
                return
            async with aclosing(scanner.iter_batches()) as batches:
                async for batch in batches:
                    self._restrict_columns(scanner.columns)
                    yield conform_to_schema(batch, self.loader.parsed_columns)
        self._restrict_columns(scanner.columns)
        self._merge_scan_metadata(index, scanner.to_scan())

    def _restrict_columns(self, source_columns: Sequence[str]) -> None:
        if "loc" not in source_columns:
            raise SitemapError(Code.INVALID_INPUT, "it was saved without the loc column, so it has no URLs")
        if self._drop_missing_columns:
            self.columns = tuple(name for name in self.columns if name in source_columns)

    def _merge_scan_metadata(self, index: int, scan: Scan) -> None:
        self.names[index], self.origins[index] = scan.source, scan.origin
        self._directory = scan.directory if len(self.names) == 1 else None
        self._crawl = scan.crawl if len(self.names) == 1 else None
        self.documents += scan.documents
        self.problems += scan.problems
        self.notes += scan.notes
        self.truncated |= scan.truncated

    async def _record_results(self, results: list[DocumentResult]) -> pl.DataFrame | None:
        """Record the documents and problems of `results`, and return their pages."""
        page_results = [result for result in results if result.pages]
        batch = None
        if page_results and self._converter:
            batch = await self._converter.convert_results(page_results, self.loader.parsed_columns)
        elif page_results:
            batch = await asyncio.to_thread(build_batch, page_results, self.loader.parsed_columns)
        for result in results:
            info = result.info
            if not result.is_continuation:
                self.documents.append(info)
            if info.status == DocumentStatus.READ and any(problem.lost for problem in result.problems):
                info.status = DocumentStatus.PARTIAL
            self.problems += [problem.with_document(info.url, info.parent) for problem in result.problems]
        return batch


def open_saved_scan(source: Source, options: Options) -> tuple[Scan, Iterator[pl.DataFrame]] | None:
    """For a `Scan`, a snapshot or a history reference, return its metadata and its batches. Otherwise None."""
    if isinstance(source, Crawl):
        source = source.to_scan()
    if isinstance(source, Scan):
        return source, iter([source.entries])
    target = resolve_source(source, options)
    if is_history_reference(source):
        return open_pass(str(source), options)
    parquet = _find_parquet_data(target) if target else None
    if parquet and (crawl := read_crawl(parquet)):
        return open_saved_scan(crawl.to_scan(), options)
    return open_snapshot(parquet) if parquet else None


def _find_parquet_data(target: Target) -> Path | bytes | None:
    if target.upload:
        return target.upload.data if target.upload.data.startswith(b"PAR1") else None
    with suppress(OSError):
        if target.path and target.path.is_file():
            with target.path.open("rb") as file:
                record_input(file.fileno())
                return target.path if file.read(4) == b"PAR1" else None
    return None
