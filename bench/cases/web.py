"""The server, through its API and in a browser. Memory is the server's peak so far."""

import json
import os
import random
import re
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

lazy from playwright.sync_api import sync_playwright

from bench.harness import Bench, Measurement, verify_result
from tests.support.web import CHROMIUM_FLAGS, ApiClient

LATENCY = 0.15
FIRST_FOLDERS = f"three round trips, {3 * LATENCY:.2f} s"
WHOLE_TREE = "0.77x (within 1.3x of its time)"
# Resolves with the seconds from submitting the form to the first child folder, and to the whole count at the top.
_TIME_TREE_SCRIPT = """whole => new Promise(resolve => {
    let first;
    const start = performance.now(), seconds = () => (performance.now() - start) / 1000;
    new MutationObserver(() => {
        if (document.querySelector('[role=treeitem][aria-level="2"]')) first ??= seconds();
        if (document.querySelector('.row .count')?.textContent === whole) resolve([first, seconds()]);
    }).observe(document.body, {childList: true, subtree: true});
    document.querySelector('form').requestSubmit();
})"""
# Resolves with the seconds of each frame while the tree scrolls by ten rows a frame.
_TIME_SCROLL_SCRIPT = """async () => {
    const tree = document.querySelector('[role=tree]'), seconds = [];
    for (let previous = await new Promise(requestAnimationFrame); seconds.length < 300; ) {
        tree.scrollTop += 320;
        const now = await new Promise(requestAnimationFrame);
        seconds.push((now - previous) / 1000);
        previous = now;
    }
    return seconds;
}"""
# Resolves with the seconds from each press of A until the next row has focus.
_TIME_REVIEW_SCRIPT = """async count => {
    const seconds = [];
    while (seconds.length < count) {
        const start = performance.now(), row = document.activeElement;
        row.dispatchEvent(new KeyboardEvent('keydown', {key: 'a', bubbles: true}));
        do await new Promise(requestAnimationFrame);
        while (document.activeElement === row || document.activeElement.dataset.status === 'accepted');
        seconds.push((performance.now() - start) / 1000);
    }
    return seconds;
}"""


class ServerProcess:
    def __init__(self, bench: Bench, process: subprocess.Popen[str]) -> None:
        self.bench, self.process = bench, process
        self.api = ApiClient(int(re.search(r":(\d+)/", process.stderr.readline())[1]))
        self.api.get("/")

    def build_measurement(self, seconds: list[float]) -> Measurement:
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return Measurement(statistics.median(seconds), int(peak[1]) / 1024)

    def measure_call(
        self, case: str, function: Callable[[], Any], target: str = "", run_count: int | None = None
    ) -> Any:
        seconds = []
        for _ in range(run_count or self.bench.run_count):
            start = time.perf_counter()
            result = function()
            seconds.append(time.perf_counter() - start)
        self.bench.print_row(f"web, {case}", self.build_measurement(seconds), target=target)
        return result

    @contextmanager
    def measure_other_client(self, case: str) -> Iterator[None]:
        """Report the maximum latency of a small request that is repeated meanwhile."""
        done, waits = threading.Event(), [0.0]

        def poll_server() -> None:
            while not done.wait(0.1):
                start = time.perf_counter()
                self.api.get("/api/scans/none")
                waits.append(time.perf_counter() - start)

        (poller := threading.Thread(target=poll_server)).start()
        try:
            yield
        finally:
            done.set()
            poller.join()
        self.bench.print_row(f"web, {case}: the longest wait of another client", self.build_measurement([max(waits)]))


@contextmanager
def start_server(bench: Bench, *options: object) -> Iterator[ServerProcess]:
    command = list(map(str, bench.build_command("serve", "--port", 0, "--allow-private-networks", *options)))
    environment = {**os.environ, "no_proxy": "*", "SITEATLAS_ACCESS_KEY": ""}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield ServerProcess(bench, process)
        finally:
            process.terminate()


def measure_api_growth(api: ApiClient, url: str, total: int) -> tuple[float, float]:
    """Request the tree at each progress event until it has folders, as the page does."""
    start, first = time.perf_counter(), None
    scan = api.start_scan(url, wait=False)
    for line in api.send_request("GET", f"{scan}/events").getresponse():
        if not first and line.startswith(b"data:") and api.get(f"{scan}/tree").data["total"] > 1:
            first = time.perf_counter() - start
    verify_result(api.get(f"{scan}/tree").data["count"] == total, "the API's tree has another total")
    whole = time.perf_counter() - start
    api.request("DELETE", scan)
    return first or whole, whole


@contextmanager
def open_tab() -> Iterator[Any]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS).new_page()


def measure_browser_growth(server: ServerProcess, url: str, total: int) -> list[tuple[float, float]]:
    with open_tab() as page:
        timings = []
        for _ in range(server.bench.run_count):
            page.goto(server.api.url)
            page.get_by_role("textbox").fill(url)
            timings.append(page.evaluate(_TIME_TREE_SCRIPT, f"{total:,}"))
        return timings


def measure_tree_growth(bench: Bench, site: str) -> None:
    url, file = bench.prepare_site(site), bench.scratch / "tree.json"
    command = bench.measure_command(bench.build_command("tree", url, "-o", file))
    total = json.loads(file.read_bytes())["total"]
    with start_server(bench) as server:
        timings_by_client = {"API": [measure_api_growth(server.api, url, total) for _ in range(bench.run_count)]}
        if shutil.which("chromium"):
            timings_by_client["browser"] = measure_browser_growth(server, url, total)
        for client, timings in timings_by_client.items():
            first, whole = map(server.build_measurement, map(list, zip(*timings, strict=True)))
            bench.print_row(f"web, {site}, 150 ms, {client}: first folders", first, target=FIRST_FOLDERS)
            bench.print_row(f"web, {site}, 150 ms, {client}: whole tree", whole, command, "siteatlas tree", WHOLE_TREE)


def measure_concurrent_clients(bench: Bench, site: str) -> None:
    url = bench.prepare_site(site)
    with start_server(bench) as server, ThreadPoolExecutor(50) as pool:

        def fetch_links(_: int) -> dict[str, Any]:
            return server.api.get("/content", url=url, include_sitemap=True).data["sitemap"]

        expected = server.measure_call(f"/content, {site}, 150 ms, one client", lambda: fetch_links(0))
        case = f"/content, {site}, 150 ms, 50 clients"
        results = server.measure_call(case, lambda: list(pool.map(fetch_links, range(50))), "no error", run_count=1)
        verify_result(
            expected["complete"] and expected["links"] and all(result == expected for result in results),
            "the links differ",
        )


def measure_queries(bench: Bench, site: str, total: int) -> None:
    url, next_url = bench.prepare_site(site), bench.prepare_site(f"{site}-next")
    with start_server(bench) as server:
        api, label, counter = server.api, f"{total:,} URLs", count(1)

        def measure_call(case: str, function: Callable[[], Any], run_count: int | None = None) -> Any:
            return server.measure_call(f"{label}: {case}", function, run_count=run_count)

        def get_tree(**query: object) -> dict[str, Any]:
            return api.get(f"{scan}/tree", **query).data

        with server.measure_other_client(label):
            scan = measure_call("scan", lambda: api.start_scan(url), 1)
            for by in ("sitemap", "path"):
                top = measure_call(f"first tree by {by}", lambda by=by: get_tree(by=by), 1)
                verify_result(top["count"] == total, f"the tree by {by} has another total")
            folder = get_tree()["rows"][1]
            opened = measure_call("open a folder", lambda: get_tree(toggle=folder["id"]), 1)
            verify_result(opened["total"] == get_tree()["total"] + folder["count"], "the open folder has other pages")
            measure_call("open every folder by path", lambda: get_tree(by="path", depth=99), 1)
            rows = measure_call(
                "page", lambda: get_tree(by="path", depth=99, offset=total * next(counter) * 37 // 100 % total)
            )
            verify_result(rows["rows"], "a page of rows is empty")
            found = measure_call(
                "search", lambda: get_tree(q="Harbor" + " " * next(counter), depth=99)
            )  # Spaces defeat the cache.
            lines = measure_call("export CSV", lambda: api.get(f"{scan}/export").body).splitlines()
            verify_result(len(lines) == total + 1, "the export has other rows")
            verify_result(found["count"] == sum(b"harbor" in line for line in lines), "the search finds other pages")
            api.request("DELETE", scan)
            diff = measure_call("diff", lambda: api.post("/api/diff", {"before": url, "after": next_url}).data, 1)
            verify_result(diff["summary"]["removed"] == total // 50, "the diff has other removals")
            api.request("DELETE", f"/api/scans/{diff['id']}")
            audit = measure_call("check", lambda: api.post("/api/check", {"source": url}).data, 1)
            verify_result(audit["summary"]["urls"] == total, "the audit has another total")


def measure_content_memory(bench: Bench, site: str) -> None:
    url = bench.prepare_site(site)
    with start_server(bench, "--max-memory-mib", 512) as server, ThreadPoolExecutor(100) as pool:

        def fetch_status(_: int) -> int:
            return server.api.get("/content", url=url, include_sitemap=True).status

        case = f"/content, {site}, 100 clients, 512 MiB limit"
        with server.measure_other_client(case):
            statuses = server.measure_call(
                case, lambda: list(pool.map(fetch_status, range(100))), "512 MB above idle", 1
            )
        verify_result(200 in statuses and set(statuses) <= {200, 429}, f"/content gave the statuses {set(statuses)}")


def measure_tree_reports(bench: Bench) -> None:
    """The two lists have URLs of equal length, with 100 path segments or with one."""
    generator = random.Random(bench.seed)
    paths = ["/".join(f"{generator.randrange(100):02}" for _ in range(100)) for _ in range(10_000)]
    commands = []
    for name, separator in (("deep", "/"), ("flat", "-")):
        source = bench.scratch / f"{name}.txt"
        source.write_text("".join(f"https://example.com/{path.replace('/', separator)}\n" for path in paths))
        commands.append(bench.build_command("tree", source, "--by", "path", "-o", bench.scratch / f"{name}.html"))
    deep, flat = bench.measure_interleaved(*commands)
    bench.print_row("tree as HTML, 10,000 URLs of 100 segments", deep, flat, "flat URLs", "0.1x (within 10x its time)")


def measure_interaction(bench: Bench) -> None:
    """Report the 95th percentile of the frame time while scrolling, and of the time that one decision takes."""
    with start_server(bench) as server, open_tab() as page:
        api = server.api

        def print_percentile(case: str, seconds: list[float], target: str) -> None:
            percentile = statistics.quantiles(seconds, n=20)[-1]
            bench.print_row(
                f"web, {case}: {1000 * percentile:.0f} ms", server.build_measurement([percentile]), target=target
            )

        scan_id = api.start_scan(bench.prepare_site("million")).rpartition("/")[2]
        page.goto(f"{api.url}/#source=million&id={scan_id}&depth=9")
        page.locator(".row.page").first.wait_for()
        print_percentile("scrolling 1,000,000 URLs, frame", page.evaluate(_TIME_SCROLL_SCRIPT), "50 ms")
        sides = {
            side: api.upload_file("\n".join(f"https://example.com/{section}/article-{n}" for n in range(20_000)))
            for side, section in (("before", "blog"), ("after", "news"))
        }
        diff_id = api.post("/api/diff", sides).data["id"]
        page.goto(f"{api.url}/#mode=diff&before=a&after=b&id={diff_id}&tab=redirects")
        page.locator("tbody tr").first.focus()
        print_percentile("reviewing 20,000 redirects, decision", page.evaluate(_TIME_REVIEW_SCRIPT, 250), "100 ms")
        counts = api.get(f"/api/scans/{diff_id}/redirects", limit=0).data["counts"]
        verify_result(counts["accepted"] == 250, f"250 rows were accepted, but the counts are {counts}")


def run_case(bench: Bench) -> None:
    with bench.serve_sites(LATENCY):
        measure_tree_growth(bench, "news")
        measure_concurrent_clients(bench, "news")
    measure_tree_reports(bench)
    with bench.serve_sites():
        measure_content_memory(bench, "million")
        if shutil.which("chromium"):
            measure_interaction(bench)
        for site, total in (("hundred", 100), ("pages", 10_000), ("million", 1_000_000)):
            measure_queries(bench, site, total)
