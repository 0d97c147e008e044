"""A million access log lines against a million sitemap entries."""

import json
import random
from pathlib import Path

from bench.harness import Bench

_LINE_COUNT = 1_000_000
_USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36"
_LINE_TEMPLATES = {
    "combined": f'192.0.2.1 - - [10/Oct/2026:13:55:36 +0000] "GET %s HTTP/1.1" 200 512 "-" "{_USER_AGENT}"',
    "JSON Lines": json.dumps({"client": "192.0.2.1", "request": "GET %s HTTP/1.1", "status": 200, "ua": _USER_AGENT}),
}


def write_log(path: Path, template: str, line_count: int) -> str:
    """Write a log, and return the code that reads it and checks its total."""
    rng = random.Random(0)
    urls = (
        f"/blog/post-{rng.randrange(100_000)}{'?utm_source=mail' * (index % 9 == 0)}" for index in range(line_count)
    )
    with path.open("w") as file:
        file.writelines(f"{template % url}\n" for url in urls)
    return (
        "from siteatlas.core.options import Options\n"
        "from siteatlas.parsing.traffic import read_traffic\n"
        f"assert read_traffic(open({str(path)!r}, 'rb'), Options()).table['traffic'].sum() == {line_count}"
    )


def run_case(bench: Bench) -> None:
    with bench.serve_sites():
        sitemap_command = bench.build_command("urls", bench.prepare_site("million"), "-o", bench.scratch / "urls.txt")
        for name, template in _LINE_TEMPLATES.items():
            code = write_log(bench.scratch / "access.log", template, _LINE_COUNT)
            log, sitemap = bench.measure_interleaved(bench.build_library_command(code), sitemap_command)
            bench.print_row(f"access log, million, {name}", log, sitemap, "urls, million", "3x the time")
