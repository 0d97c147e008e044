"""Fetch the pages of a scanned source, from its build directory or over HTTP."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from siteatlas.core.concurrency import map_concurrently, run_in_worker
from siteatlas.core.errors import SitemapError
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.crawling.analysis import analyze_response
from siteatlas.crawling.directory_pages import MAX_SAMPLE_URLS, DirectoryPageTransport
from siteatlas.crawling.fetcher import MAX_CONCURRENT_HOSTS, PageFetcher, PageTransport
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.link_graph import LinkGraph
from siteatlas.crawling.page_records import PageStore
from siteatlas.model.scan import Scan
from siteatlas.model.sources import find_file, resolve_base_url
from siteatlas.net.robots_cache import RobotsFile
from siteatlas.parsing.html_page import HtmlPage
from siteatlas.scanning.loader import Loader
from siteatlas.urls.origins import canonicalize_origins, split_origin
from siteatlas.urls.parse import to_request_url
lazy from siteatlas.scanning.directory_redirects import apply_redirects_file

DEFAULT_DIRECTORY_URL = "http://localhost/"


def create_page_fetcher(
    scan: Scan, loader: Loader, crawler: str = "googlebot", rate: float | None = None
) -> PageFetcher:
    """Return a fetcher for the pages of `scan` that keeps bodies, and obeys robots.txt and its Crawl-delay."""
    if scan.directory:
        return create_directory_fetcher(locate_directory(scan.directory, scan, loader.options), loader.options, crawler)
    transport = HttpPageTransport(loader.client, rate)
    return PageFetcher(transport, loader.options, loader.robots_cache, crawler, keep_body=True)


def create_directory_fetcher(
    files: DirectoryPageTransport, options: Options, crawler: str = "googlebot"
) -> PageFetcher:
    robots_file = files.find_root_file("robots.txt")
    robots = RobotsFile("", data=robots_file.read_bytes() if robots_file else b"")
    return PageFetcher(create_directory_transport(files), options, robots, crawler, keep_body=True)


def create_directory_transport(files: DirectoryPageTransport) -> PageTransport:
    redirects_file = files.find_root_file("_redirects")
    return apply_redirects_file(files, redirects_file) if redirects_file else files


def locate_directory(directory: Path, scan: Scan, options: Options) -> DirectoryPageTransport:
    """Find the URL of `directory`: from `base_url`, the URLs of `scan`, or the canonical link of its index page."""
    if base_url := resolve_base_url("", options):
        base_url = to_request_url("./", base_url)
    elif origin := find_main_origin(scan):
        locs = scan.entries["loc"].filter(canonicalize_origins(scan.entries["loc"]) == origin)
        return DirectoryPageTransport(
            directory,
            [origin],
            None,
            [to_request_url(loc) for loc in locs.gather_every(1 + len(locs) // MAX_SAMPLE_URLS)],
        )
    else:
        index_file = find_file(directory, ["index.html"])
        canonical_urls = HtmlPage(index_file.read_bytes(), DEFAULT_DIRECTORY_URL).canonical_urls if index_file else ()
        sample_urls = [*canonical_urls, DEFAULT_DIRECTORY_URL][:1]
        return DirectoryPageTransport(directory, [split_origin(sample_urls[0])[0]], None, sample_urls)
    return DirectoryPageTransport(directory, [split_origin(base_url)[0]], base_url)


def find_main_origin(scan: Scan) -> str | None:
    """Return the HTTP(S) origin that most of the entries of `scan` have."""
    origins = canonicalize_origins(scan.entries["loc"])
    return next(iter(origins.filter(origins.str.starts_with("http")).mode().sort()), None)


async def load_pages(
    scan: Scan, urls: pl.Series, options: Options, *, fetch: bool, on_progress: ProgressCallback | None = None
) -> pl.DataFrame | None:
    """Return a crawl's page table, with `headings` and `text`, for the content of the pages of `scan`.

    A crawl gives all its pages. Otherwise `urls` are read from the build directory of `scan` or, if `fetch` is true,
    over HTTP, and `url` is spelled as in `urls`. Redirects are not followed. Without any of these, return None.
    """
    if scan.crawl:
        pages, texts = scan.crawl.pages, scan.crawl.texts
        return pages.join(texts.select("url", "headings", "text"), "url", "left", maintain_order="left")
    if not (scan.directory or fetch):
        return None
    store, indices = PageStore(LinkGraph(lambda _: True), options.http.max_redirects), {}
    for url in urls.drop_nulls():
        with suppress(SitemapError):
            indices[url] = store.graph.add_url(to_request_url(url))
    pending = list(dict.fromkeys(indices.values()))
    origins = {split_origin(url)[0] for url in store.graph.urls}
    async with Loader(options, [scan.origin] if scan.origin else origins, on_progress=on_progress) as loader:
        fetcher = create_page_fetcher(scan, loader)

        async def load_page(index: int) -> None:
            response = await fetcher.fetch_page(store.graph.urls[index])
            store.add_response(index, *analyze_response(response), with_links=False)
            if on_progress:
                on_progress(ProgressEvent(Stage.PAGES, len(store.records), len(pending)))

        await map_concurrently(load_page, pending, options.http.concurrency * min(len(origins), MAX_CONCURRENT_HOSTS))
    pages, _, texts = await run_in_worker(store.build_tables, None)
    spellings = {"spelling": list(indices), "url": [store.graph.urls[index] for index in indices.values()]}
    pages = pl.DataFrame(spellings, dict.fromkeys(spellings, pl.String)).join(pages, "url", maintain_order="left")
    pages = pages.join(texts.select("url", "headings", "text"), "url", "left", maintain_order="left")
    return pages.drop("url").rename({"spelling": "url"})
