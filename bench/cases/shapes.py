"""Sites of unusual shapes, and start-up."""

import filecmp
import sys

from bench.cases.reading import compare_with_scrapy
from bench.harness import Bench, verify_result


def run_case(bench: Bench) -> None:
    with bench.serve_sites():
        for site in ("hundred", "pages", "tiny-children", "one-file", "alternates", "non-ascii", "duplicates"):
            compare_with_scrapy(bench, site, site, "1x")
        files = {name: bench.scratch / f"{name}.txt" for name in ("million", "damaged")}
        clean, damaged = bench.measure_interleaved(
            *(bench.build_command("urls", bench.prepare_site(name), "-o", file) for name, file in files.items())
        )
        verify_result(
            filecmp.cmp(*files.values(), shallow=False), "damaged: the URLs differ from those of the undamaged site"
        )
        bench.print_row("urls, damaged", damaged, clean, "the undamaged site", "3x the time")
    result, click = bench.measure_interleaved(bench.build_command("--help"), [sys.executable, "-c", "import click"])
    bench.print_row("--help", result, click, "import click", "3x the time")
