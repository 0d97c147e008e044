"""`watch`: a first, an unchanged and a changed pass over a million URLs, and a first pass over tiny sitemaps."""

import json
import random
import shutil

from bench.harness import Bench, verify_result
from bench.sites import DECLARATION, SITEMAP_NS, generate_article, write_index


def measure_passes(bench: Bench, site: str) -> None:
    bench.prepare_site(site)
    bench.prepare_site(f"{site}-next")
    # A copy of the site, because one of its children is replaced.
    directory, store, output = bench.root / f"{site}-watched", bench.scratch / "store", bench.scratch / "watch.json"
    shutil.copytree(bench.root / site, directory, dirs_exist_ok=True)
    index = directory / "sitemap.xml"
    index.write_text(index.read_text().replace(f"/{site}/", f"/{directory.name}/"))
    source = f"{bench.origin}/{directory.name}/sitemap.xml"
    command = bench.build_command("watch", source, "--store", store, "-o", output)

    def read_summary() -> dict[str, int]:
        return dict(json.loads(output.read_bytes())["sites"][0]["summary"])

    first = bench.measure_command(command, setup=lambda: shutil.rmtree(store, ignore_errors=True))
    baseline, parts = read_summary(), sorted(store.glob("sites/*/parts/*"))
    bench.print_row(f"watch, {site}, unchanged", bench.measure_command(command), first, "the first pass", "3x")
    verify_result(read_summary() == baseline and baseline["unchanged"], "an unchanged pass reports a change")
    verify_result(sorted(store.glob("sites/*/parts/*")) == parts, "an unchanged pass stored entries")

    saved_store, child = shutil.copytree(store, bench.scratch / "saved"), next(directory.glob("part-0.*"))
    shutil.copy(bench.root / f"{site}-next" / child.name, child)

    def restore_store() -> None:
        shutil.rmtree(store)
        shutil.copytree(saved_store, store)

    result = bench.measure_command(command, setup=restore_store)
    bench.print_row(f"watch, {site}, one child changed", result, first, "the first pass")
    summary = read_summary()
    bench.measure_command(bench.build_command("diff", bench.root / site / "sitemap.xml", index, "-o", output))
    verify_result(json.loads(output.read_bytes())["summary"] == summary, "watch and diff disagree")


def measure_tiny_children(bench: Bench, child_count: int = 4_000) -> None:
    directory, rng = bench.root / f"one-url-children-{child_count}", random.Random(bench.seed)
    directory.mkdir(exist_ok=True)
    for index in range(child_count):
        entry = "".join(generate_article(rng, bench.origin, index))
        (directory / f"{index}.xml").write_text(f"{DECLARATION}<urlset {SITEMAP_NS}><url>{entry}</url></urlset>\n")
    base_url, store = f"{bench.origin}/{directory.name}", bench.scratch / "tiny-store"
    write_index(directory / "sitemap.xml", [f"{base_url}/{index}.xml" for index in range(child_count)])
    source, urls, stored_urls = f"{base_url}/sitemap.xml", bench.scratch / "urls.txt", bench.scratch / "stored.txt"
    result, baseline = bench.measure_interleaved(
        bench.build_command("watch", source, "--store", store),
        bench.build_command("urls", source, "-o", urls),
        setup=lambda: shutil.rmtree(store, ignore_errors=True),
    )
    bench.measure_command(
        bench.build_command("urls", f"{source}@latest", "--store", store, "-o", stored_urls), run_count=1
    )
    verify_result(stored_urls.read_bytes() == urls.read_bytes(), "the stored URLs differ from those of `urls`")
    bench.print_row(f"watch, first pass, {child_count:,} children of one URL", result, baseline, "urls", "2x the time")


def run_case(bench: Bench) -> None:
    with bench.serve_sites():
        measure_passes(bench, "million")
        measure_tiny_children(bench)
