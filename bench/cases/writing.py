"""`write` against xml-sitemap-writer, and at ten times the size."""

import gzip
import re
import shutil
from html import unescape
from pathlib import Path
from urllib.parse import unquote

from bench import sites
from bench.harness import Bench, Command, Measurement, verify_result


def save_url_list(bench: Bench, site: str) -> Path:
    path = bench.scratch / f"{site}.txt"
    bench.measure_command(bench.build_command("urls", bench.prepare_site(site), "-o", path), run_count=1)
    return path


def measure_write(bench: Bench, source: object, directory: Path, *peers: Command) -> list[Measurement]:
    command = bench.build_command("write", source, "-o", directory, "--base-url", bench.origin, "--gzip")
    return bench.measure_interleaved(command, *peers, setup=lambda: shutil.rmtree(directory, ignore_errors=True))


def read_locs(directory: Path) -> list[str]:
    """Decoded, because the peer leaves non-ASCII characters as they are."""
    texts = (gzip.decompress(path.read_bytes()).decode() for path in directory.glob("*.gz"))
    return sorted(unquote(loc) for text in texts for loc in re.findall("<loc>(.*?)</loc>", text))


def count_entries(directory: Path) -> int:
    return sum(gzip.decompress(path.read_bytes()).count(b"<url>") for path in directory.glob("*.gz"))


def run_case(bench: Bench, site: str = "million", giant: str = "giant") -> None:
    directory, peer_directory = bench.scratch / "written", bench.scratch / "written-by-peer"
    with bench.serve_sites():
        urls = save_url_list(bench, site)
        from_text, peer = measure_write(
            bench, urls, directory, bench.build_peer_command("write", "xml-sitemap-writer", urls, peer_directory)
        )
        written = read_locs(directory)
        verify_result(written and written == read_locs(peer_directory), f"{site}: the URLs differ")
        bench.print_row(f"write, {site}, text to gzip", from_text, peer, "xml-sitemap-writer", "6x")

        [measurement] = measure_write(bench, bench.prepare_site(site), directory)
        verify_result(read_locs(directory) == written, f"{site}: rewriting changed the URLs")
        bench.print_row(f"write, {site}, sitemaps with all fields to gzip", measurement, from_text, "write, from text")

        urls = save_url_list(bench, giant)
    scrapy_output = bench.scratch / "read.txt"
    with sites.serve_directory(directory, bench.port):
        bench.measure_command(
            bench.build_peer_command("urls", "scrapy", f"{bench.origin}/sitemap.xml", scrapy_output), run_count=1
        )
    verify_result(
        sorted(map(unquote, scrapy_output.read_text().split())) == sorted(map(unescape, written)),
        "Scrapy reads other URLs",
    )
    [measurement] = measure_write(bench, urls, directory)
    with urls.open("rb") as lines:
        verify_result(count_entries(directory) == sum(1 for _ in lines), f"{giant}: URLs are missing")
    bench.print_row(f"write, {giant}, text to gzip", measurement, from_text, f"write, {site}", "1 GB")
