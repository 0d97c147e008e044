"""`sync`: a first pass against a plain loop of requests and trafilatura, and an unchanged pass against the first."""

import shutil

from bench import sites
from bench.harness import BENCH_DIRECTORY, Bench, verify_result
from bench.linked_site import write_linked_site


def measure_passes(bench: Bench, page_count: int, markup: str) -> None:
    root, output, peer_output = (bench.scratch / name for name in ("sync-site", "sync-pages", "sync-peer"))
    expected = write_linked_site(root, page_count, bench.seed, bench.origin)
    for path in root.rglob("*.html") if markup == "div" else ():  # Only these pages need trafilatura.
        path.write_text(path.read_text().replace("<section>", '<div class="block">').replace("</section>", "</div>"))
    listed_count, source = page_count - len(expected.unlisted | expected.noindex), f"{bench.origin}/sitemap.xml"
    command = bench.build_command("sync", source, "-o", output)
    peer_command = bench.build_peer_command(source, peer_output, script=BENCH_DIRECTORY / "plain_sync.py")

    def read_modification_times() -> dict[object, int]:
        return {path: path.stat().st_mtime_ns for path in output.rglob("*.md")}

    with sites.serve_directory(root, bench.port):
        first, peer = bench.measure_interleaved(
            command, peer_command, setup=lambda: shutil.rmtree(output, ignore_errors=True)
        )
        times = read_modification_times()
        unchanged = bench.measure_command(command)
    verify_result(len(times) == len(list(peer_output.iterdir())) == listed_count, "the number of files differs")
    sizes = [sum(path.stat().st_size for path in directory.rglob("*.md")) for directory in (output, peer_output)]
    verify_result(sizes[0] > 0.9 * sizes[1], "sync kept less text than trafilatura")
    verify_result(read_modification_times() == times, "an unchanged pass wrote files")
    case = f"sync, {listed_count:,} pages of <{markup}>"
    bench.print_row(case, first, peer, "requests with trafilatura", "1.5x")
    bench.print_row(f"{case}, unchanged", unchanged, first, "the first pass", "5x")


def run_case(bench: Bench, page_count: int = 2000) -> None:
    for markup in ("section", "div"):
        measure_passes(bench, page_count, markup)
