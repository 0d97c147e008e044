"""Every command, format and library call, on three sizes and on unusual shapes. Each cell is a whole process."""

import shutil
from collections.abc import Callable

from bench.harness import Bench, Command

SIZES = {"100": "hundred", "10,000": "pages", "1,000,000": "million"}
SHAPES = ("tiny-children", "one-file", "alternates", "non-ascii", "damaged", "duplicates")
FORMATS = {
    "urls": ("text", "csv", "jsonl", "json", "parquet", "xlsx"),
    "tree": ("text", "json", "html"),
    "diff": ("text", "json", "markdown", "csv", "xlsx", "html", "github"),
    "redirects": ("csv", "xlsx", "nginx", "apache", "netlify", "cloudflare-pages", "cloudflare-bulk", "vercel"),
    "check": ("text", "json", "markdown", "csv", "xlsx", "html", "github", "junit"),
}
Job = Callable[[str], Command]


def build_jobs(bench: Bench) -> dict[str, Job]:
    """Each job's command for a site. A shape has no next release, and is compared with a saved scan of itself."""
    output, output_directory, prepare_site = (
        bench.scratch / "output",
        bench.scratch / "output_directory",
        bench.prepare_site,
    )

    def prepare_after_source(site: str) -> str:
        if site in SIZES.values():
            return prepare_site(f"{site}-next")
        bench.measure_command(
            bench.build_command("urls", prepare_site(site), "-o", snapshot := bench.scratch / "after.parquet"),
            run_count=1,
        )
        return str(snapshot)

    def build_cli_job(name: str, *options: object) -> Job:
        sides = (prepare_site, prepare_after_source) if name in ("diff", "redirects") else (prepare_site,)
        return lambda site: bench.build_command(name, *(side(site) for side in sides), *options)

    def build_library_job(code: str) -> Job:
        def build_command(site: str) -> Command:
            names = {
                "url": prepare_site(site),
                "after": "{after}" in code and prepare_after_source(site),
                "output": str(output_directory),
                "base": bench.origin,
            }
            names["files"] = str(bench.root / site)
            return bench.build_library_command(code.format(**{name: repr(value) for name, value in names.items()}))

        return build_command

    return {
        "discover": build_cli_job("discover"),
        **{
            f"{name} -f {f}": build_cli_job(name, "-f", f, "-o", output)
            for name, formats in FORMATS.items()
            for f in formats
        },
        "urls --unique": build_cli_job("urls", "--unique", "-o", output),
        "tree --by path": build_cli_job("tree", "--by", "path"),
        "write": build_cli_job("write", "-o", output_directory, "--base-url", bench.origin),
        "write --gzip": build_cli_job("write", "-o", output_directory, "--base-url", bench.origin, "--gzip"),
        "watch, first pass": build_cli_job("watch", "--store", output_directory),
        "scan()": build_library_job("siteatlas.scan({url})"),
        "for entry in scan()": build_library_job("for entry in siteatlas.scan({url}): pass"),
        "stream()": build_library_job("for batch in siteatlas.stream({url}): pass"),
        "parse(), each file": build_library_job(
            "for f in Path({files}).glob('part-*'): siteatlas.parse(f.read_bytes())"
        ),
        "diff()": build_library_job("siteatlas.diff({url}, {after})"),
        "check()": build_library_job("siteatlas.check({url})"),
        "write()": build_library_job("siteatlas.write({url}, {output}, base_url={base})"),
    }


def print_table(bench: Bench, jobs: dict[str, Job], sites: dict[str, str]) -> None:
    def remove_outputs() -> None:
        shutil.rmtree(bench.scratch / "output_directory", ignore_errors=True)
        (bench.scratch / "output").unlink(missing_ok=True)  # An export to Vercel would merge with it.

    print(f"\n| Seconds (MB) | {' | '.join(sites)} |\n|---|{'--:|' * len(sites)}")
    for name, job in jobs.items():
        # Findings, and redirects that a format cannot express, are results too.
        statuses = (0, 1) if name.startswith("check") else (0, 3) if name.startswith("redirects") else (0,)
        measurements = (
            bench.measure_command(job(site), statuses, remove_outputs, run_count=1) for site in sites.values()
        )
        print(
            f"| `{name}` | {' | '.join(f'{cell.seconds:.2f} ({cell.megabytes:,.0f})' for cell in measurements)} |",
            flush=True,
        )


def run_case(bench: Bench) -> None:
    jobs = build_jobs(bench)
    shape_job_names = (
        "urls -f text",
        "urls -f csv",
        "urls -f parquet",
        "tree --by path",
        "diff -f json",
        "check -f json",
    )
    shape_job_names += ("write --gzip", "watch, first pass", "for entry in scan()")
    with bench.serve_sites():
        print_table(bench, jobs, SIZES)
        print_table(bench, {name: jobs[name] for name in shape_job_names}, {shape: shape for shape in SHAPES})
