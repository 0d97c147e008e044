"""Read two sources and compare them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.sources import PairScanner
from siteatlas.core.errors import SitemapError
from siteatlas.core.options import Options
from siteatlas.core.process import release_memory
from siteatlas.core.progress import ProgressCallback
from siteatlas.model.scan import Scan
from siteatlas.model.sources import Source
lazy from siteatlas.comparison.compare import compare_scans
lazy from siteatlas.comparison.page_moves import add_page_moves, load_crawl_pages
lazy from siteatlas.comparison.result import Diff


async def compare_sources(
    before: Source,
    after: Source,
    comparison: ComparisonOptions,
    options: Options,
    *,
    on_progress: ProgressCallback | None = None,
    check_origins: Callable[[Sequence[str | None]], None] | None = None,
    extend_before: Callable[[Scan], Scan] | None = None,
) -> Diff:
    """Raises if nothing can be read of either source.

    `check_origins` can raise before any request is made. `extend_before` can add URLs to BEFORE once it is read.
    """
    scanner = PairScanner((before, after), comparison, options, on_progress)
    origins = await scanner.resolve_origins()
    if check_origins:
        check_origins(origins)
    old, new = await scanner.scan_sources()
    release_memory()
    if extend_before:
        old = await asyncio.to_thread(extend_before, old)
    has_crawls = old.crawl and new.crawl
    old_pages, new_pages = await load_crawl_pages(old, new, options) if has_crawls else (None, None)
    compare = partial(compare_scans, old, new, comparison, read_concurrently=scanner.read_concurrently)
    diff = await asyncio.to_thread(compare, old_pages=old_pages, new_pages=new_pages)
    has_page_source = comparison.pages or any(scan.crawl or scan.directory for scan in (old, new))
    if diff.moves and diff.removed.height and has_page_source and not has_crawls:
        diff = await add_page_moves(diff, diff.moves, options, on_progress)
    if options.source.strict and diff.problems:
        raise SitemapError.from_problems(diff.problems[0], list(diff.problems))
    return (
        replace(diff, notes=(*diff.notes, "BEFORE and AFTER are the same source")) if scanner.is_same_source else diff
    )
