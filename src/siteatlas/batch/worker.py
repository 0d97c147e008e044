"""Scan a shard of the sites, hundreds at a time. Local processes and Dask tasks both run this."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from weakref import WeakValueDictionary
lazy import resource

import polars as pl

from siteatlas.batch.filesystems import StorageError
from siteatlas.batch.job import WorkerJob
from siteatlas.batch.memory_budget import MemoryBudget
from siteatlas.batch.partition_writer import PartitionWriter, SiteBuffer
from siteatlas.batch.site_rows import SiteRow, build_site_row
from siteatlas.batch.sites import HostSites, SiteInput
from siteatlas.batch.transport import MAX_KEEP_ALIVE_ORIGINS, KeepAliveLimiter, SiteTransport
from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import Code, Option, Problem, SitemapError, use_option_style
from siteatlas.net.client import HttpClient
from siteatlas.net.robots_cache import RobotsCache
from siteatlas.net.throttle import HostThrottle
from siteatlas.scanning.conversion import BatchConverter
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner

_RESERVED_DESCRIPTORS = 64
type Supervisor = Callable[[int], None]
"""Called twice a second with the number of unfinished hosts. It may raise to end the job."""


def run_job(job: WorkerJob, supervisor: Supervisor | None = None, concurrent_job_count: int = 1) -> None:
    sockets_per_host = MAX_KEEP_ALIVE_ORIGINS * job.options.http.concurrency
    host_limit = (_raise_descriptor_limit() - _RESERVED_DESCRIPTORS) // (concurrent_job_count * sockets_per_host)
    with use_option_style(job.option_style):
        asyncio.run(_Worker(job).scan_hosts(min(job.in_flight, len(job.hosts), max(1, host_limit)), supervisor))


class _Worker:
    def __init__(self, job: WorkerJob) -> None:
        self._job, self._options, self._remaining_host_count = job, job.options, len(job.hosts)
        self._writer, self._budget = PartitionWriter(job.storage, job.staging_directory), MemoryBudget()
        self._converter = BatchConverter(batch_delay=0.02)
        self._throttles: WeakValueDictionary[str, HostThrottle] = WeakValueDictionary()

    async def scan_hosts(self, in_flight: int, supervisor: Supervisor | None) -> None:
        # Each DNS lookup blocks a thread, for many seconds if the name servers are down. Threads start on demand.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * in_flight + 8, "siteatlas-batch"))
        scan_task = asyncio.create_task(map_concurrently(self._scan_host, self._job.hosts, in_flight))
        flush_task = asyncio.create_task(self._writer.flush_periodically(scan_task))
        while not (await asyncio.wait([flush_task], timeout=0.5))[0]:
            if supervisor:
                supervisor(self._remaining_host_count)
        await flush_task
        await scan_task

    async def _scan_host(self, sites: HostSites) -> None:
        """Each host has its own client, so that its cookies, DNS results and connections are freed when it is done."""
        concurrency = self._options.http.concurrency

        async def scan_and_save(site: SiteInput) -> None:
            buffer = SiteBuffer(site.name)
            with closing(
                SiteTransport(limiter, robots, self._budget, self._options, self._job.site_timeout)
            ) as transport:
                row = await self._scan_site(site, client, transport, buffer)
            await self._writer.finish_site(buffer, row)

        async with HttpClient(self._options, self._job.origins, _ThrottleView(self._throttles, concurrency)) as client:
            with closing(RobotsCache(limiter := KeepAliveLimiter(client), self._options)) as robots:
                await map_concurrently(scan_and_save, sites, concurrency)  # A site's timeout starts with its scan.
        self._remaining_host_count -= 1

    async def _scan_site(
        self, site: SiteInput, client: HttpClient, transport: SiteTransport, buffer: SiteBuffer
    ) -> SiteRow:
        if not site.url:
            return build_site_row(site, failure=site.problem)
        start, failure = time.monotonic(), None
        loader = Loader(self._options, client=client, transport=transport, observer=transport)
        scanner = Scanner([site.url], loader, converter=self._converter)
        timer = None
        if self._options.crawl.follow_links:  # A crawl does not request its pages through `transport`.
            reason = f"the site exceeded {Option('site_timeout', self._job.site_timeout)}"
            timer = asyncio.get_running_loop().call_later(self._job.site_timeout, scanner.stop_scan, reason)
        try:
            await transport.check_robots(site.url)
            async with loader, aclosing(scanner.iter_batches()) as batches:
                async for batch in batches:
                    await self._writer.add_batch(buffer, batch)
        except StorageError:
            raise
        except SitemapError as error:
            failure = (error if error.document else error.with_document(scanner.names[0])).to_problem()
        except (Exception, pl.exceptions.PanicException) as error:  # A bug on one site must not end the whole run.
            reason = f"unexpected {type(error).__name__}; please report this site to siteatlas"
            failure = Problem(Code.FETCH_FAILED, reason, scanner.names[0], lost=True, kind="internal-error")
        finally:
            if timer:
                timer.cancel()
        return build_site_row(
            site,
            scanner.problems,
            failure=failure,
            url_count=scanner.count,
            documents=scanner.documents,
            disallowed_urls=transport.disallowed_urls,
            notes=scanner.notes,
            seconds=time.monotonic() - start,
        )


class _ThrottleView(dict[str, HostThrottle]):
    """The throttles of one client. Clients share the throttle of a host for as long as any of them is open."""

    def __init__(self, shared: WeakValueDictionary[str, HostThrottle], concurrency: int) -> None:
        self._shared, self._concurrency = shared, concurrency

    def __missing__(self, host: str) -> HostThrottle:
        return self.setdefault(host, self._shared.setdefault(host, HostThrottle(self._concurrency)))


def _raise_descriptor_limit() -> int:
    """Raise the limit on open files as far as the system allows, and return it."""
    if sys.platform == "win32":
        return sys.maxsize
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in (1 << 16, 10_240):  # macOS grants at most the second, whatever its hard limit is.
        if 0 <= soft < (limit := limit if hard < 0 else min(limit, hard)):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                soft = limit
    return sys.maxsize if soft < 0 else soft
