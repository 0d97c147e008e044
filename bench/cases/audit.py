"""`check` against xmllint, `check --pages` against Scrapy, and the growth of the hreflang rules."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from bench import sites
from bench.harness import BENCH_DIRECTORY, Bench, verify_result

SCHEMA = BENCH_DIRECTORY.parents[1] / "shared" / "data" / "xsd" / "sitemap.xsd"
# The sites are served from a sub-path, some of their URLs are not encoded, and their dates extend to the end of 2026.
EXPECTED_RULES = {"loc-outside-directory", "loc-unencoded", "lastmod-future", "robots-sitemap-undeclared"}


def read_report(path: Path, site: str, expected_rules: set[str]) -> dict:
    report, spec = json.loads(path.read_bytes()), sites.SITES[site]
    verify_result(report["complete"], f"{site}: incomplete")
    verify_result(report["summary"]["urls"] == spec.file_count * spec.urls_per_file, f"{site}: URL count")
    rules = {finding["rule"] for finding in report["findings"]}
    verify_result(rules <= expected_rules, f"{site}: false positives {rules - expected_rules}")
    return report


def compare_with_xmllint(bench: Bench, site: str) -> None:
    url, report = bench.prepare_site(site), bench.scratch / "audit.json"
    commands = [bench.build_command("check", url, "-o", path) for path in (report, report.with_suffix(".xlsx"))]
    if SCHEMA.is_file() and shutil.which("xmllint"):
        files = sorted(path for path in (bench.root / site).iterdir() if path.name != "sitemap.xml")
        commands.append(["xmllint", "--noout", "--nonet", "--schema", SCHEMA, *files])
    as_json, as_xlsx, *peer = bench.measure_interleaved(*commands)
    read_report(report, site, EXPECTED_RULES)
    bench.print_row(f"check, {site}", as_json, *([peer[0], "xmllint --schema", "1.5x"] if peer else []))
    bench.print_row(f"check -f xlsx, {site}", as_xlsx, as_json, "check -f json")


def compare_with_scrapy(bench: Bench, site: str) -> None:
    url, report, statuses = bench.prepare_site(site), bench.scratch / "pages.json", bench.scratch / "peer.txt"
    result, peer = bench.measure_interleaved(
        bench.build_command("check", url, "--pages", "-o", report),
        bench.build_peer_command("status", "scrapy", url, statuses),
    )
    expected_count = sum(line.endswith("\t200") for line in statuses.read_text().splitlines())
    page_count = read_report(report, site, EXPECTED_RULES)["summary"]["pagesChecked"]
    verify_result(page_count == expected_count, f"{site}: page count")
    bench.print_row(f"check --pages, {site}", result, peer, "Scrapy", "4x")


def measure_hreflang_growth(bench: Bench, site: str) -> None:
    larger_site = f"{site}-x4"
    sites.SITES[larger_site] = replace(sites.SITES[site], file_count=4 * sites.SITES[site].file_count)
    results, report = [], bench.scratch / "hreflang.json"
    for name in (site, larger_site):
        results.append(bench.measure_command(bench.build_command("check", bench.prepare_site(name), "-o", report)))
        read_report(report, name, EXPECTED_RULES | {"hreflang-x-default-missing", "image-tag-deprecated"})
    bench.print_row(f"check, {site}, four times the links", results[1], results[0], "a quarter of them", "0.25x")


def run_case(bench: Bench) -> None:
    with bench.serve_sites():
        compare_with_xmllint(bench, "million")
        compare_with_scrapy(bench, "pages")
        measure_hreflang_growth(bench, "alternates")
