"""`redirects`: the sheet and each export, against the diff that they start from; a large sheet; and the gate."""

import csv

from bench.harness import Bench, verify_result
from siteatlas.redirects import SERVERS

RULE_LIMITS = {"cloudflare-pages": 2000, "vercel": 2048}
GATE_RULES = {
    "query": ("/index.php?option=content&id={0}", "/index.php option=content id={0} /p/{0} 301"),
    "wildcard": ("/section-{0}/page", "/section-{0}/* /p/{0} 301"),
    "placeholder": ("/en/post-{0}", "/:language/post-{0} /p/{0} 301"),
}


def measure_exports(bench: Bench, label: str, source: tuple[object, ...], targets: list[str], marker: str) -> None:
    """Every target holds `marker` once, and no source does."""
    for server in SERVERS:
        file = bench.scratch / f"rules.{server}"
        supported_count = sum(not (server.startswith("cloudflare") and "?" in target) for target in targets)
        expected_count = min(supported_count, RULE_LIMITS.get(server, supported_count))
        if server == "cloudflare-bulk" and targets[0].startswith(bench.origin):
            continue  # It cannot match a port, and the sites have one.
        measurement = bench.measure_command(
            bench.build_command("redirects", *source, "-f", server, "-o", file),
            statuses=(0 if expected_count == len(targets) else 3,),
            setup=lambda file=file: file.write_text(""),
        )
        verify_result(file.read_text().count(marker) == expected_count, f"{server}: not {expected_count} redirects")
        bench.print_row(f"redirects -f {server}, {label}", measurement)


def measure_plan(bench: Bench, site: str) -> None:
    sheet = bench.scratch / "sheet.csv"
    with bench.serve_sites():
        sources = bench.prepare_site(site), bench.prepare_site(f"{site}-next")
        diff = bench.measure_command(bench.build_command("diff", *sources, "-o", bench.scratch / "diff.json"))
        command = bench.build_command("redirects", *sources, "-o", sheet)
        measurement = bench.measure_command(command, setup=lambda: sheet.write_text(""))
        with sheet.open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        sure = [row for row in rows if row["status"] == "sure"]
        verify_result(2 * len(sure) == len(rows), "half of the removed pages moved")
        is_right = all(row["to"] == row["from"].replace("/20", "/archive/20", 1) for row in sure)
        verify_result(is_right, "a target is wrong")
        bench.print_row(f"redirects, {site}, the sheet", measurement, diff, "our diff, JSON")
        measure_exports(bench, site, sources, [row["to"] for row in sure], "/archive/20")


def measure_sheet(bench: Bench, row_count: int) -> None:
    sheet = bench.scratch / "large.csv"
    targets = [f"https://example.com/new/page-{index}" for index in range(row_count)]
    sheet.write_text("from,to\n" + "".join(f"{target.replace('/new/', '/old/')},{target}\n" for target in targets))
    measure_exports(bench, f"a sheet of {row_count:,} rows", ("--from-sheet", sheet), targets, "/new/page-")


def measure_gate(bench: Bench, rule_count: int) -> None:
    """Each removed URL has its own rule, so the gate passes."""
    before, after, rules = (bench.scratch / name for name in ("before.txt", "after.txt", "_redirects"))
    for kind, (path, rule) in GATE_RULES.items():
        for file, line in ((before, f"https://example.com{path}"), (after, "https://example.com/p/{0}"), (rules, rule)):
            file.write_text("".join(f"{line.format(index)}\n" for index in range(rule_count)))
        command = bench.build_command("diff", before, after, "--redirects", rules, "--platform", "netlify")
        bench.print_row(f"the redirect gate, {rule_count:,} {kind} rules", bench.measure_command(command))


def run_case(bench: Bench) -> None:
    measure_plan(bench, "million")
    measure_sheet(bench, 100_000)
    for rule_count in (2000, 20_000):
        measure_gate(bench, rule_count)
