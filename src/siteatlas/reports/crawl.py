"""A crawl in each output format."""

import json
from collections.abc import Iterable
from typing import IO

import polars as pl

from siteatlas.core.files import write_parquet
from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.model.crawl import Crawl
from siteatlas.model.schema import to_camel_case
from siteatlas.output.tables import capture_bytes, write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.storage.saved_crawl import write_crawl

_MAX_LISTED_URLS = 10
_MAX_LISTED_DEPTHS = 12
_BATCH_ROWS = 100_000


def write_crawl_report(crawl: Crawl, format: str, file: IO[bytes]) -> None:
    match format:
        case "text":
            file.write(render_crawl_summary(crawl).encode())
        case "parquet":
            write_crawl(crawl, file)
        case "xlsx":
            tables = {"Pages": crawl.pages, "Links": crawl.links, "Broken links": crawl.broken_links}
            if crawl.problems:
                tables["Problems"] = pl.DataFrame([item.to_dict() for item in crawl.problems], infer_schema_length=None)
            write_xlsx({name: [table] for name, table in tables.items()}, file)
        case _:
            _write_table(crawl, "pages", crawl.pages, format, file)


def write_crawl_links(crawl: Crawl, format: str, file: IO[bytes]) -> None:
    match format:
        case "parquet":
            write_parquet(crawl.links.lazy(), file)
        case "xlsx":
            write_xlsx({"Links": [crawl.links]}, file)
        case _:
            _write_table(crawl, "links", crawl.links, format, file)


def _write_table(crawl: Crawl, name: str, table: pl.DataFrame, format: str, file: IO[bytes]) -> None:
    if format == "csv":
        write_csv(table.iter_slices(_BATCH_ROWS) if table.height else [table], file)
        return
    batches = table.rename(to_camel_case).iter_slices(_BATCH_ROWS)
    if format == "jsonl":
        file.writelines(capture_bytes(batch.write_ndjson) for batch in batches)
        return
    metadata = {
        "source": crawl.source,
        "startUrl": crawl.start_url,
        "count": table.height,
        "complete": crawl.complete,
        "linksComplete": crawl.links_complete,
        "problems": [problem.to_dict() for problem in crawl.problems],
        "notes": crawl.notes,
    }
    rows = b",\n".join(capture_bytes(batch.write_json)[1:-1] for batch in batches)
    file.writelines((f'{json.dumps(metadata)[:-1]}, "{name}": ['.encode(), rows, b"]}\n"))


def render_crawl_summary(crawl: Crawl) -> str:
    """Return the counts by status and depth, and the unlisted pages, orphans and broken links."""
    pages, own_pages = crawl.pages, crawl.pages.filter("internal")
    outcome = pl.coalesce(pl.col("status").cast(pl.String), "skipped: " + pl.col("skip_reason"), pl.lit("no response"))
    depth = pl.col("depth").clip(upper_bound=_MAX_LISTED_DEPTHS)
    depth_counts = own_pages.filter(pl.col("status").is_not_null()).group_by(depth).len().sort("depth", nulls_last=True)
    depth_labels = {None: "no path", _MAX_LISTED_DEPTHS: f"{_MAX_LISTED_DEPTHS} or more"}
    listed = "no sitemap" if crawl.sitemap is None else f"{pages['in_sitemap'].sum():,} in the sitemaps"
    lines = [
        f"{crawl.start_url}: {crawl.summary}; {pages['indexable'].sum():,} indexable, {listed}",
        *_render_counts("Status", pages.group_by(status=outcome).len().sort("status").rows()),
        *_render_counts("Depth", ((depth_labels.get(value, value), count) for value, count in depth_counts.rows())),
    ]
    if crawl.sitemap_complete:
        lines += _render_urls("Indexable pages that are in no sitemap", crawl.unlisted["url"].to_list())
    else:
        lines += ["", "Indexable pages that are in no sitemap: unknown, because not every sitemap was read"]
    if crawl.links_complete:
        lines += _render_urls("Listed pages that no link leads to", crawl.orphans["url"].to_list())
    else:
        lines += ["", "Listed pages that no link leads to: unknown, because not every page was read"]
    broken = crawl.broken_links.group_by("target_url", maintain_order=True).agg(
        cause=pl.coalesce("error", "status").first(), source=pl.first("source_url"), count=pl.n_unique("source_url")
    )
    descriptions = [
        f"{url} ({cause}), linked from {source}" + (f" and {format_count(count - 1, 'other page')}" * (count > 1))
        for url, cause, source, count in broken.iter_rows()
    ]
    lines += _render_urls("Broken links", descriptions)
    lines += ["", "The crawl is complete." if crawl.complete else "The crawl is INCOMPLETE."]
    return "".join(f"{escape_unprintable(line)}\n" for line in lines)


def _render_counts(title: str, counts: Iterable[tuple[object, int]]) -> list[str]:
    return ["", title, *(f"  {label!s:<18}{count:>9,}" for label, count in counts)]


def _render_urls(title: str, urls: list[str]) -> list[str]:
    lines = ["", f"{title}: {len(urls):,}", *(f"  {url}" for url in urls[:_MAX_LISTED_URLS])]
    return lines + [f"  and {len(urls) - _MAX_LISTED_URLS:,} more"] * (len(urls) > _MAX_LISTED_URLS)
