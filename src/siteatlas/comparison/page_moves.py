"""Load the pages of both sides, and repeat move detection with their content."""

import asyncio
from dataclasses import replace

import polars as pl

from siteatlas.comparison.entry_store import get_store
from siteatlas.comparison.move_tracing import trace_moves
from siteatlas.comparison.moves import Moves
from siteatlas.comparison.moves.exact import MIN_EXACT_CONFIDENCE
from siteatlas.comparison.result import Diff
from siteatlas.comparison.url_mapping import PrefixRule, UrlMapping
from siteatlas.core.errors import Option
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback
from siteatlas.core.text import format_count
from siteatlas.model.scan import Scan
from siteatlas.scanning.page_loading import load_pages

# Any kept page can be the target of a merge. Above this count, only those that the URLs suggest are requested.
MAX_FETCHED_KEPT_PAGES = 2_000
# Kept pages of BEFORE tell its template from text that only the removed pages share.
_MAX_BACKGROUND_PAGES = 30


async def load_crawl_pages(before: Scan, after: Scan, options: Options) -> list[pl.DataFrame | None]:
    """Two crawls hold all their pages, so no detection by URL is needed to select the pages to read."""
    return [await load_pages(scan, pl.Series(dtype=pl.String), options, fetch=False) for scan in (before, after)]


async def add_page_moves(diff: Diff, moves: Moves, options: Options, on_progress: ProgressCallback | None) -> Diff:
    """Replace `moves`, which are from the URLs alone, if either side has pages to read."""
    notes: list[str] = []

    async def load_side(scan: Scan, urls: pl.Series) -> pl.DataFrame | None:
        if scan.origin and (merged := diff.url_mapping.merged):  # A preview's sitemap can list production's URLs.
            rule = PrefixRule(*merged) if scan is diff.after else PrefixRule(merged[1], merged[0])
            urls = UrlMapping(prefixes=(rule,)).map_urls(urls)
        urls = urls.drop_nulls().unique(maintain_order=True)
        if len(urls) > options.crawl.max_pages and not scan.crawl and (scan.directory or diff.comparison.pages):
            limit = Option("max_pages", options.crawl.max_pages)
            notes.append(
                f"move detection read only some of the {len(urls):,} pages of {scan.source}, because of {limit}"
            )
        urls = urls.head(options.crawl.max_pages)
        pages = await load_pages(scan, urls, options, fetch=diff.comparison.pages, on_progress=on_progress)
        if pages is None or (scan.directory and not (pages["status"] == 200).any()):
            return None  # A directory can hold the sitemaps without the pages.
        if error_count := pages["error"].count():
            notes.append(f"move detection could not read {format_count(error_count, 'page')} of {scan.source}")
        return pages

    removed = diff.removed["loc"].filter(~diff.removed["rolled_out"])
    locs = get_store(diff.after).read_columns(["loc"]).to_series()
    kept = locs.filter(~locs.is_in(pl.concat([diff.added["loc"], diff.unknown["loc"]]).implode()))
    needs_content = (moves.table["confidence"] < MIN_EXACT_CONFIDENCE).any()
    background = kept.gather_every(len(kept) // _MAX_BACKGROUND_PAGES + 1) if needs_content else kept.clear()
    old_pages = await load_side(diff.before, pl.concat([removed, background]))
    urls = [moves.table["to"], removed]
    if old_pages is not None and needs_content:
        urls += [diff.added["loc"], moves.table["alternatives"].explode()]
        if diff.after.crawl or diff.after.directory or len(kept) <= MAX_FETCHED_KEPT_PAGES:
            urls.append(kept)
        elif diff.comparison.pages:
            notes.append(f"of the {len(kept):,} kept pages, move detection read only those that the URLs suggest")
    new_pages = await load_side(diff.after, pl.concat(urls))
    if old_pages is None and new_pages is None:
        return diff
    pages = {"old_pages": old_pages, "new_pages": new_pages}
    moves = await asyncio.to_thread(trace_moves, diff.removed, diff.added, kept, diff.url_mapping, **pages)
    return replace(diff, moves=moves, old_pages=old_pages, new_pages=new_pages, notes=(*diff.notes, *notes))
