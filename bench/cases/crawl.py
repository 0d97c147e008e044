"""`crawl` against Scrapy and crawlberg, and at ten times the size."""

import shutil
from pathlib import Path

import polars as pl

from bench import sites
from bench.harness import Bench, verify_result
from bench.linked_site import ExpectedCrawl, write_linked_site


def verify_pages(path: Path, expected: ExpectedCrawl, origin: str) -> None:
    pages = pl.read_parquet(path).with_columns(path=pl.col("url").str.strip_prefix(origin))
    conditions = {
        "orphans": pl.col("in_sitemap") & pl.col("depth").is_null(),
        "unlisted": pl.col("indexable") & ~pl.col("in_sitemap"),
        "noindex": pl.col("noindex"),
        "broken": pl.col("broken"),
    }
    for name, condition in conditions.items():
        verify_result(set(pages.filter(condition)["path"]) == getattr(expected, name), f"the {name} pages differ")
    depths = dict(pages.filter(status=200).select("path", "depth").drop_nulls().rows())
    verify_result(depths == expected.depths, "the depths differ")


def run_case(bench: Bench, page_count: int = 5000) -> None:
    root, output, start_url = bench.scratch / "linked-site", bench.scratch / "crawl.parquet", f"{bench.origin}/"
    command = bench.build_command("crawl", start_url, "-o", output)

    expected = write_linked_site(root, page_count, bench.seed, bench.origin)
    peer_outputs = {name: bench.scratch / f"{name}.jsonl" for name in ("scrapy", "crawlberg")}
    peer_commands = [bench.build_peer_command("crawl", name, start_url, path) for name, path in peer_outputs.items()]
    with sites.serve_directory(root, bench.port):
        result, *peer_results = bench.measure_interleaved(command, *peer_commands)
    verify_pages(output, expected, bench.origin)
    for (name, path), peer_result in zip(peer_outputs.items(), peer_results, strict=True):
        verify_result(path.read_text().count("\n") >= len(expected.depths), f"{name} missed pages")
        bench.print_row(f"crawl, {page_count:,} pages", result, peer_result, name, "8x, 400 MB")

    shutil.rmtree(root)
    expected = write_linked_site(root, 10 * page_count, bench.seed, bench.origin)
    with sites.serve_directory(root, bench.port):
        large_result = bench.measure_command(command)
    verify_pages(output, expected, bench.origin)
    bench.print_row(f"crawl, {10 * page_count:,} pages", large_result, result, f"{page_count:,} pages", "linear, 1 GB")
    shutil.rmtree(root)
