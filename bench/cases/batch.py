"""`batch` against Scrapy's broad crawl: many small sites, each on a loopback address of its own, behind one nginx."""

import random
import resource
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from pathlib import Path

import polars as pl

from bench.harness import BENCH_DIRECTORY, Bench, Measurement, verify_result
from bench.sites import DECLARATION, SITEMAP_NS, generate_article, write_index

LATENCY = 0.15


def write_site(directory: Path, origin: str, rng: random.Random) -> list[str]:
    """Three sites in four have one sitemap, and the fourth an index of three. Each lists 20 to 180 pages."""
    directory.mkdir(parents=True)
    (directory / "robots.txt").write_text(f"User-agent: *\nDisallow: /admin/\nSitemap: {origin}/sitemap.xml\n")
    entries = [generate_article(rng, origin, index) for index in range(rng.randint(20, 180))]
    names = ["sitemap.xml"] if rng.random() < 0.75 else [f"part-{index}.xml" for index in range(3)]
    for index, name in enumerate(names):
        body = "".join(f"<url>{''.join(entry)}</url>\n" for entry in entries[index :: len(names)])
        (directory / name).write_text(f"{DECLARATION}<urlset {SITEMAP_NS}>\n{body}</urlset>\n")
    if len(names) > 1:
        write_index(directory / "sitemap.xml", [f"{origin}/{name}" for name in names])
    return [unescape(entry[0].removeprefix("<loc>").removesuffix("</loc>")) for entry in entries]


@contextmanager
def serve_hosts(root: Path, addresses: list[str], port: int) -> Iterator[None]:
    descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (descriptor_limit, descriptor_limit)
    )  # nginx has a socket for each address.
    config = root / "nginx.conf"
    config.write_text(
        "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so; daemon off; master_process off;"
        f"pid {root}/nginx.pid; events {{ worker_connections {len(addresses) + 8000}; }}"
        "http { access_log off; sendfile on; types { application/xml xml; text/plain txt; } server {"
        + "".join(f"listen {address}:{port};\n" for address in addresses)
        + f"root {root}/$server_addr; auth_request /.delay;"
        f"location = /.delay {{ auth_request off; echo_sleep {LATENCY}; echo ok; }} }} }}"
    )
    with subprocess.Popen(["nginx", "-e", "/dev/null", "-c", config]) as server:
        try:
            while True:
                if server.poll() is not None:
                    raise RuntimeError(f"nginx stopped at start: try `nginx -t -c {config}`")
                with socket.socket() as probe:
                    if probe.connect_ex((addresses[-1], port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def measure_batch(bench: Bench, list_path: Path, expected: list[str]) -> tuple[Measurement, float, int]:
    """Return the measurement, the CPU seconds of all processes, and the size of the dataset in bytes."""
    output, cpu = bench.scratch / "batch", []

    def record_cpu_time() -> None:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu.append(usage.ru_utime + usage.ru_stime)

    def reset_output() -> None:
        shutil.rmtree(output, ignore_errors=True)
        record_cpu_time()

    measurement = bench.measure_command(bench.build_command("batch", list_path, "-o", output), setup=reset_output)
    record_cpu_time()
    found = pl.scan_parquet(output / "entries/*.parquet").select("loc").collect()["loc"]
    verify_result(sorted(found) == sorted(expected), "batch: the URLs differ")
    outcomes = pl.read_parquet(output / "sites/*.parquet")["outcome"].to_list()
    verify_result(outcomes == ["complete"] * len(list_path.read_text().split()), "batch: not every site is complete")
    return (
        measurement,
        (cpu[-1] - cpu[0]) / (len(cpu) - 1),
        sum(path.stat().st_size for path in output.rglob("*.parquet")),
    )


def run_case(bench: Bench, count: int = 1000) -> None:
    root, rng = bench.scratch / "hosts", random.Random(bench.seed)
    addresses = [f"127.1.{index // 250}.{index % 250 + 1}" for index in range(10 * count)]
    origins = [f"http://{address}:{bench.port}" for address in addresses]
    pages = [write_site(root / address, origin, rng) for address, origin in zip(addresses, origins, strict=True)]
    small_list, large_list, peer_file = (bench.scratch / name for name in ("few.txt", "many.txt", "peer.txt"))
    small_list.write_text("\n".join(origins[:count]))
    large_list.write_text("\n".join(origins))
    expected, all_expected = ([url for site in sites for url in site] for sites in (pages[:count], pages))
    with serve_hosts(root, addresses, bench.port):
        result, cpu, _ = measure_batch(bench, small_list, expected)
        for against, peer_arguments, target in (
            ("Scrapy, broad crawl", (), "2x"),
            ("Scrapy, 512 concurrent requests", (512,), ""),
        ):
            peer = bench.measure_command(
                bench.build_peer_command(
                    small_list, peer_file, *peer_arguments, script=BENCH_DIRECTORY / "broad_crawl.py"
                )
            )
            verify_result(sorted(peer_file.read_text().split()) == sorted(expected), "Scrapy: the URLs differ")
            bench.print_row(f"batch, {count:,} sites, 150 ms", result, peer, against, target)
        large_result, large_cpu, size = measure_batch(bench, large_list, all_expected)
    bench.print_row(f"batch, {10 * count:,} sites, 150 ms", large_result, target="flat memory (of the largest process)")
    site_cpu = (large_cpu - cpu) / (9 * count)  # The difference leaves out the cost of starting.
    per_site = f"{site_cpu * 1000:.2f} ms of CPU a site of {len(all_expected) / len(pages):.0f} URLs"
    print(f"| batch, unit costs | {per_site}; {size / len(all_expected):.1f} bytes a URL | | | | |", flush=True)
