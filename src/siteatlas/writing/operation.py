"""One call of `write`. Reading, rendering and compressing run concurrently, in separate threads."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from os import PathLike
from pathlib import Path
from urllib.parse import quote

from siteatlas.core.concurrency import WORKER_COUNT
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import COLUMNS, Options
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.core.text import format_count
from siteatlas.model.sources import Source, get_source_origins
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
from siteatlas.writing.output_directory import open_staging_directory, publish_files
from siteatlas.writing.problem_policy import ProblemClassifier, build_write_error
from siteatlas.writing.result import ROOT_FILE_NAME, Written
from siteatlas.writing.settings import WriteSettings
from siteatlas.writing.unsupported_elements import report_unsupported_elements
from siteatlas.writing.writer import EntryWriter
lazy from siteatlas.scanning.crawl_source import crawl
lazy from siteatlas.writing.html_pages import list_html_pages
lazy from siteatlas.writing.previous_dates import PreviousDates, read_previous_dates

_COLUMNS = (*(name for name in COLUMNS if name != "modified"), "line", "exclusion_reason")
_MAX_LISTED_FILES = 5


class WriteOperation:
    def __init__(
        self, directory: Path, settings: WriteSettings, options: Options, on_progress: ProgressCallback | None
    ) -> None:
        self._directory, self._settings, self._on_progress = directory, settings, on_progress
        # `strict` is applied here and not by the scanner: a relative URL is no defect, and an invalid value is one.
        self._options, self._strict = options.replace_keywords(strict=False), options.source.strict
        self._notes: list[str] = []

    async def expand_directories(self, sources: Sequence[Source], *, from_html: bool) -> list[Source]:
        """Replace each directory in `sources` with its pages, for `from_html` or `follow_links`."""
        expanded = list(sources)
        directories = {index: Path(path) for index, path in enumerate(sources) if isinstance(path, PathLike)}
        directories = {index: path for index, path in directories.items() if path.is_dir()}
        if from_html and self._options.crawl.follow_links:
            reason = t"{Option('from_html')} cannot be combined with {Option('follow_links')}"
            raise SitemapError(Code.INVALID_INPUT, reason)
        if from_html and not directories:
            raise SitemapError(Code.INVALID_INPUT, t"{Option('from_html')} needs a build directory as its source")
        for index, directory in directories.items():
            if from_html:
                expanded[index], notes = await asyncio.to_thread(list_html_pages, directory, self._get_url(directory))
                self._notes += notes
            elif self._options.crawl.follow_links:
                keywords = self._options.replace_keywords(base_url=self._get_url(directory)).to_keywords()
                expanded[index] = (await crawl(directory, on_progress=self._on_progress, **keywords)).to_scan()
        return expanded

    def _get_url(self, directory: Path) -> str:
        """Return the URL of a source directory. If the output is `dist/maps` at `/maps/`, then `dist` is at `/`."""
        if not self._directory.resolve().is_relative_to(directory.resolve()):
            return self._settings.base_url
        segments = self._directory.resolve().relative_to(directory.resolve()).parts
        return self._settings.base_url.removesuffix("".join(f"{quote(segment)}/" for segment in segments))

    async def write_sitemaps(self, sources: Sequence[Source], previous: Source | None) -> Written:
        settings = self._settings
        origins = get_source_origins([*sources, previous] if previous is not None else sources, self._options)
        loader = Loader(
            self._options,
            origins,
            columns=_COLUMNS,
            inspector=report_unsupported_elements,
            on_progress=self._on_progress,
        )
        scanner = Scanner(sources, loader)
        classifier = ProblemClassifier(scanner, settings)
        # The pools exit first, so that no thread is still writing when the staging directory is cleared.
        with (
            open_staging_directory(self._directory) as staging_directory,
            ThreadPoolExecutor(WORKER_COUNT) as file_pool,
            ThreadPoolExecutor(1) as render_pool,
        ):
            previous_dates = None if previous is None else await self._read_previous_dates(previous, origins)
            writer = EntryWriter(staging_directory, settings, previous_dates, file_pool)
            async with loader:
                await self._render_batches(scanner, classifier, writer, render_pool)
            self._notes += [*scanner.notes, *writer.notes]
            problems = [*writer.dropped_values.list_problems(), *classifier.warnings]
            if not writer.url_count:
                raise classifier.build_empty_source_error(self._notes)
            if self._strict and problems:
                raise build_write_error(problems, t"{Option('strict')} allows no such problem")
            files = await asyncio.wrap_future(render_pool.submit(writer.splitter.finish_files))
            publishing = render_pool.submit(publish_files, self._directory, files, settings.base_url)
            files, removed, unlisted = await asyncio.wrap_future(publishing)
        if classifier.resolved_count:
            self._notes.append(f"resolved {format_count(classifier.resolved_count, 'relative URL')}")
        if unlisted:
            names = ", ".join(unlisted[:_MAX_LISTED_FILES]) + ", …" * (len(unlisted) > _MAX_LISTED_FILES)
            self._notes.append(f"{ROOT_FILE_NAME} no longer lists {names}; files that siteatlas did not write are kept")
        return Written(
            *(self._directory, settings.base_url + ROOT_FILE_NAME, tuple(files), tuple(removed)),
            *(writer.url_count, writer.duplicate_count, classifier.invalid_rows.drop("is_foreign")),
            problems=tuple(problems),
            notes=tuple(self._notes),
        )

    async def _read_previous_dates(self, previous: Source, origins: Sequence[str]) -> PreviousDates | None:
        root_file = (self._directory / ROOT_FILE_NAME).resolve()
        if isinstance(previous, PathLike) and Path(previous).resolve() in (root_file, root_file.parent):
            if not root_file.exists():  # The same command then works for the first run and for later ones.
                self._notes.append(f"{Option('previous')} has no {ROOT_FILE_NAME} yet, so no dates were kept")
                return None
            previous = self._directory / ROOT_FILE_NAME
        options = self._options.replace_keywords(
            include=(), exclude=(), sitemaps=(), since=None, until=None, column=None, follow_links=False
        )
        async with Loader(options, origins, columns=("loc", "lastmod")) as loader:
            return await read_previous_dates(Scanner([previous], loader), self._settings.base_url)

    async def _render_batches(
        self, scanner: Scanner, classifier: ProblemClassifier, writer: EntryWriter, pool: Executor
    ) -> None:
        """Read the next batch while `pool` renders the current one."""
        rendering = None
        async with aclosing(scanner.iter_batches()) as batches:
            async for batch in batches:
                classifier.reject_rows(await asyncio.wrap_future(rendering) if rendering else None)
                classifier.classify_new_problems(batch)
                rendering = pool.submit(copy_context().run, writer.add_batch, batch)
                if self._on_progress:
                    self._on_progress(ProgressEvent(Stage.URLS, writer.url_count))
        classifier.classify_new_problems()
        classifier.reject_rows(await asyncio.wrap_future(rendering) if rendering else None)
