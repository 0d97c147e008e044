"""`diff` to a JSON file: against advertools, at ten times the size, all changed, with moves and with many patterns."""

import json
import random
from itertools import accumulate
from pathlib import Path

import polars as pl

from bench.harness import Bench, Measurement, verify_result
from bench.sites import SECTIONS, SITES, WORDS


def measure_diff(bench: Bench, before: object, after: object, *options: object) -> tuple[Measurement, dict[str, int]]:
    """Return the measurement and the report's summary, which is on its first line."""
    report_path = bench.scratch / "diff.json"
    measurement = bench.measure_command(bench.build_command("diff", before, after, "-o", report_path, *options))
    with report_path.open() as file:
        header = json.loads(file.readline().rstrip(",\n") + "}")
    verify_result(header["complete"], f"{after}: incomplete")
    return measurement, header["summary"]


def count_urls(site: str) -> int:
    return SITES[site].file_count * SITES[site].urls_per_file


def measure_next_release(bench: Bench, site: str, *options: str) -> Measurement:
    measurement, summary = measure_diff(bench, bench.prepare_site(site), bench.prepare_site(f"{site}-next"), *options)
    percent = count_urls(site) // 100
    counts = [summary[name] for name in ("added", "removed", "changed", "moved")]
    verify_result(counts == [percent, 2 * percent, percent, 0 if options else percent], f"{site}: {summary}")
    return measurement


def compare_with_advertools(bench: Bench, site: str) -> Measurement:
    sides = bench.prepare_site(site), bench.prepare_site(f"{site}-next")
    report_path, peer_path = bench.scratch / "diff.json", bench.scratch / "peer.json"
    measurement, peer = bench.measure_interleaved(
        bench.build_command("diff", *sides, "-o", report_path),
        bench.build_peer_command("diff", "advertools", *sides, peer_path),
    )
    report = json.loads(report_path.read_bytes())
    verify_result(report["summary"]["moved"] == count_urls(site) // 100, f"{site}: {report['summary']}")
    for name, expected in json.loads(peer_path.read_bytes()).items():
        urls = (item.get("after", item)["loc"] for item in report[name])
        verify_result(sorted(urls) == sorted(expected), f"{site}: the {name} URLs differ")
    bench.print_row(f"diff, {site}", measurement, peer, "advertools and pandas", "12x, half the memory")
    return measurement


def generate_moves(seed: int, page_count: int, by_rule: bool) -> list[tuple[str, str]]:
    """Return old and new URLs. Without `by_rule`, each page gets a random directory, and half of them lose a word."""
    rng = random.Random(seed)
    vocabulary = [first + second for first in WORDS for second in WORDS]
    moves = []
    for index in range(page_count):
        words, section = rng.sample(vocabulary, 5), rng.choice(SECTIONS)
        old_path = f"{section}/{rng.randint(2015, 2026)}/{'-'.join(words)}"
        directory, new_words = (f"articles/{section}", words) if by_rule else (rng.choice(WORDS), words[index % 2 :])
        moves.append((f"https://example.com/{old_path}", f"https://example.com/{directory}/{'-'.join(new_words)}"))
    return moves


def write_url_lists(bench: Bench, moves: list[tuple[str, str]]) -> list[Path]:
    paths = [bench.scratch / "old.txt", bench.scratch / "new.txt"]
    for path, urls in zip(paths, zip(*moves, strict=True), strict=True):
        path.write_text("\n".join(sorted(urls)) + "\n")
    return paths


def measure_moves(bench: Bench, page_count: int) -> None:
    for by_rule in (True, False):
        paths = write_url_lists(bench, generate_moves(bench.seed, page_count, by_rule))
        baseline, _ = measure_diff(bench, *paths, "--no-moves")
        measurement, summary = measure_diff(bench, *paths)
        verify_result(summary["removed"] == page_count and summary["moved"] >= 0.9 * page_count, f"moves: {summary}")
        case = f"diff, {page_count:,} moved by {'a' if by_rule else 'no'} rule"
        bench.print_row(case, measurement, baseline, "--no-moves", "10x the time, 2 GB")


def write_page_tables(bench: Bench, page_count: int) -> list[Path]:
    """Write the pages of `generate_moves`, each with 4,000 characters of text whose words follow Zipf's law."""
    rng, moves = random.Random(bench.seed), generate_moves(bench.seed, page_count, by_rule=False)
    vocabulary = [first + second[:2] + third[:2] for first in WORDS for second in WORDS for third in WORDS]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    sentences = [" ".join(rng.choices(vocabulary, cum_weights=weights, k=10)) for _ in range(page_count)]
    texts = [". ".join(rng.choices(sentences, k=36)) for _ in moves]
    paths = [bench.scratch / "old-pages.parquet", bench.scratch / "new-pages.parquet"]
    for path, urls in zip(paths, zip(*moves, strict=True), strict=True):
        pl.DataFrame({"url": urls, "title": sentences, "text": texts}).write_parquet(path)
    return paths


def measure_content_moves(bench: Bench, page_count: int) -> None:
    paths = list(map(str, write_page_tables(bench, page_count)))
    code = f"""import polars as pl
from siteatlas.comparison.moves import find_moves
old, new = (pl.read_parquet(path, columns=COLUMNS) for path in {paths})
pages = dict(old_pages=old, new_pages=new) if "text" in old else dict()
table = find_moves(old.select(loc="url"), new.select(loc="url"), **pages).table
assert (table["to"] == new["url"]).sum() >= 0.9 * len(old)"""
    commands = (bench.build_library_command(f"COLUMNS = {columns}\n{code}") for columns in (None, ["url"]))
    measurement, baseline = bench.measure_interleaved(*commands)
    bench.print_row(f"find_moves, {page_count:,} with text", measurement, baseline, "URLs alone", "10x the time, 3 GB")


def measure_allowlist(bench: Bench, pattern_count: int) -> Measurement:
    """Allow each removal with a glob of its own. The command fails unless every one is matched."""
    moves = generate_moves(bench.seed, pattern_count, by_rule=True)
    (allowlist := bench.scratch / "allow.txt").write_text("".join(f"/*/{old.rpartition('/')[2]}\n" for old, _ in moves))
    return measure_diff(bench, *write_url_lists(bench, moves), "--no-moves", "--allow", allowlist)[0]


def run_case(bench: Bench) -> None:
    with bench.serve_sites():
        million = compare_with_advertools(bench, "million")
        no_moves = measure_next_release(bench, "million", "--no-moves")
        bench.print_row("diff --no-moves, million", no_moves, million, "with moves")
        measurement, summary = measure_diff(bench, bench.prepare_site("million"), bench.prepare_site("million-changed"))
        verify_result(summary["changed"] == count_urls("million"), f"million-changed: {summary}")
        bench.print_row("diff, million, all changed", measurement, million, "diff, million")
        bench.print_row("diff, giant", measure_next_release(bench, "giant"), million, "diff, million", "Under 2.5 GB")
    measure_moves(bench, 100_000)
    measure_content_moves(bench, 100_000)
    small, large = measure_allowlist(bench, 2_000), measure_allowlist(bench, 20_000)
    bench.print_row("diff --allow, 20,000 globs", large, small, "2,000 globs", "Near-linear")
