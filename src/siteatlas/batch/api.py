"""The public function `scan_many`."""

import asyncio
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from siteatlas.batch.coordinator import BatchCoordinator, WorkerPool
from siteatlas.batch.dataset import open_dataset
from siteatlas.batch.filesystems import LocalStorage, open_storage
from siteatlas.batch.job import (
    DEFAULT_IN_FLIGHT,
    DEFAULT_SITE_BYTES,
    DEFAULT_SITE_TIMEOUT,
    MAX_CONCURRENT_CRAWLS,
    WorkerJob,
)
from siteatlas.batch.processes import LocalWorkerPool
from siteatlas.batch.result import Batch
from siteatlas.batch.sites import SiteInput, parse_sites
from siteatlas.core.errors import Code, Option, SitemapError, get_option_style
from siteatlas.core.options import OPTION_FIELDS, Options, ReadOptions, to_list, validate_minimum
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.core.subprocesses import CORE_COUNT
from siteatlas.model.sources import Upload, is_url_or_domain
from siteatlas.net.client import HttpClient
from siteatlas.urls.parse import get_origin, redact_url
lazy from siteatlas.batch.cluster import connect_cluster
lazy from siteatlas.parsing.site_list import read_site_list
lazy from siteatlas.scanning.filters import EntryFilter, select_sitemaps

type SiteList = str | os.PathLike[str] | bytes | Upload | Iterable[str | None]


async def scan_many(
    sites: SiteList,
    output: str | os.PathLike[str],
    *,
    retry_failed: bool = False,
    site_timeout: float = DEFAULT_SITE_TIMEOUT,
    in_flight: int = DEFAULT_IN_FLIGHT,
    processes: int | None = None,
    scheduler: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> Batch:
    """Scan each site into the Parquet dataset at `output`, a directory or an fsspec URL, unless it is already there.

    `sites` is a Path to a list, or the domains and URLs themselves. `scheduler` is the address of a Dask scheduler, or
    a `distributed.Client`. Filters and limits apply to each site. The failure of a site is recorded in its row, and is
    not raised. The `result` of each progress event is the `Batch` so far.
    """
    options.setdefault("max_total_bytes", DEFAULT_SITE_BYTES)
    if ca_bundle := options.get("ca_bundle"):
        options["ca_bundle"] = Path(ca_bundle).absolute()
    settings = Options.from_keywords(**options)
    validate_minimum("site_timeout", site_timeout, 0.001)
    validate_minimum("in_flight", in_flight, 1)
    if settings.crawl.follow_links:
        in_flight = min(in_flight, MAX_CONCURRENT_CRAWLS)
    if processes is not None:
        validate_minimum("processes", processes, 1)
        if scheduler is not None:
            reason = t"{Option('processes')} cannot be combined with {Option('scheduler')}, which has its own workers"
            raise SitemapError(Code.INVALID_INPUT, reason)
    if hasattr(sites, "columns"):
        raise SitemapError(Code.INVALID_INPUT, "pass the column that holds the sites, not the whole table")
    if not isinstance(sites, str | os.PathLike | bytes | Upload):
        sites = list(sites)  # A caller's generator runs on the caller's thread.
    site_inputs = await asyncio.to_thread(_read_sites, sites, settings)
    origins = _find_first_origins(site_inputs)
    _validate_options(settings, origins)
    loop, stop = asyncio.get_running_loop(), threading.Event()

    async def report_progress(batch: Batch) -> None:
        if on_progress:
            on_progress(ProgressEvent(Stage.SITES, batch.done, batch.total, batch.urls, result=batch))

    def report_from_thread(batch: Batch) -> None:
        asyncio.run_coroutine_threadsafe(report_progress(batch), loop).result()

    def run_batch() -> Batch:
        storage = open_storage(output, storage_options)
        with ExitStack() as stack:
            pool: WorkerPool = LocalWorkerPool(processes or CORE_COUNT)
            if scheduler is not None:
                pool = stack.enter_context(connect_cluster(scheduler, settings.http.connect_timeout))
            dataset = stack.enter_context(open_dataset(storage, _serialize_selection(settings)))
            staging = dataset.staging_directory
            if scheduler is None and not isinstance(storage, LocalStorage):
                # A subprocess may be unable to reach the output, whose settings or files can be in this process.
                storage = LocalStorage(Path(stack.enter_context(TemporaryDirectory(prefix="siteatlas-"))))
                storage.make_directory(staging)
            coordinator = BatchCoordinator(dataset, site_inputs, retry_failed)
            if coordinator.pending_sites:
                template = WorkerJob(
                    [], settings, origins, site_timeout, in_flight, storage, staging, get_option_style()
                )
                coordinator.scan_sites(pool, template, stop, report_from_thread)
            dataset.ensure_entry_file(settings.filters.selected_columns)
            return coordinator.build_result()

    task = asyncio.ensure_future(asyncio.to_thread(run_batch))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        stop.set()
        with suppress(Exception):
            await task  # The workers must have exited, and the lock be released, before the caller continues.
        raise


def _read_sites(sites: SiteList, options: Options) -> list[SiteInput]:
    name = None
    try:
        if isinstance(sites, os.PathLike):
            name = os.fspath(sites)
            sites = Path(sites).read_bytes()
        elif isinstance(sites, Upload):
            name, sites = sites.name, sites.data
        elif isinstance(sites, str):
            if "\n" not in sites.strip() and not is_url_or_domain(sites.strip()):
                name = redact_url(sites[:200])
                raise SitemapError(Code.INVALID_INPUT, "not a domain or a URL; a file must be given as a pathlib.Path")
            sites = sites.encode(errors="replace")
        lines = read_site_list(sites, options) if isinstance(sites, bytes) else map(str, filter(None, sites))
        if not (site_inputs := parse_sites(lines)):
            raise SitemapError(Code.INVALID_INPUT, "no sites are listed; give one domain or URL per line")
        return site_inputs
    except FileNotFoundError:
        raise SitemapError(Code.NOT_FOUND, "no such file", name) from None
    except OSError as error:
        raise SitemapError(Code.INVALID_INPUT, f"cannot be read: {error.strerror}", name) from None
    except SitemapError as error:
        raise error.with_document(name) if name else error from None


def _find_first_origins(sites: list[SiteInput]) -> list[str]:
    origins = (get_origin(site.url) for site in sites if site.url)
    first = list(islice(origins, 1))
    return [*first, *islice((origin for origin in origins if origin not in first), 1)]


def _validate_options(options: Options, origins: list[str]) -> None:
    """An invalid option must stop the run, and not be saved as the failure of every site."""
    HttpClient(options, origins).validate_options()
    filters = options.filters
    if filters.include or filters.exclude or filters.since or filters.until or filters.sitemaps:
        EntryFilter(options)
        select_sitemaps([], to_list(filters.sitemaps), 0, False)


def _serialize_selection(options: Options) -> dict[str, Any]:
    """Return the options that decide which rows and columns a site gives, as JSON values."""
    selection: dict[str, Any] = {"columns": list(options.filters.selected_columns)}
    for name, value in options.to_keywords().items():
        group = OPTION_FIELDS[name].metadata["group"]
        if group == "filter" and value:
            selection[name] = to_list(value)
        elif group == "select" and value is not OPTION_FIELDS[name].default:
            selection[name] = value if isinstance(value, int) else str(value)
    if options.crawl.follow_links:
        selection |= {"follow_links": True, "max_link_depth": options.crawl.max_link_depth}
    return selection
