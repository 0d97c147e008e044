"""The outcome of one run for each kind of site."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from itertools import count

import polars as pl
import pytest

import siteatlas
from siteatlas.batch import memory_budget
from siteatlas.batch.filesystems import LocalStorage
from siteatlas.batch.job import DEFAULT_IN_FLIGHT, WorkerJob
from siteatlas.batch.sites import group_by_host, parse_sites
from siteatlas.batch.worker import run_job
from siteatlas.core.options import COLUMNS, Options
from tests.support.batch import SiteSet, find_closed_origin, read_entries, read_site_rows
from tests.support.documents import build_entry, build_index, build_page, build_urlset
from tests.support.scenarios import SCENARIOS, TEXT, Reply, build_redirect_reply, serve_scenario


def scan_sites(sites, directory, **options):
    return siteatlas.scan_many(sites, directory, **{"processes": 1, "retries": 0, **options})


def test_every_line_gets_a_row_and_the_status_is_0(site, cli, tmp_path):
    image = "<lastmod>2026-01-02</lastmod><image:image><image:loc>https://example.com/i.jpg</image:loc></image:image>"
    healthy = site({"/sitemap.xml": build_urlset(build_entry("/a", image), "/b")})
    text = site({"/robots.txt": "Sitemap: {base}/list.txt", "/list.txt": "https://example.com/t\n"})
    partial = site({"/sitemap.xml": build_index("{base}/a.xml", "{base}/missing.xml"), "/a.xml": build_urlset("/p")})
    no_sitemap, unreachable, local = site(), find_closed_origin(), tmp_path / "sitemap.xml"
    local.write_text(build_urlset("/local"))
    lines = [
        healthy.url,
        f"{healthy.url}/",
        text.url,
        partial.url,
        no_sitemap.url,
        unreachable,
        "not a site",
        str(local),
        local.as_uri(),
    ]
    (tmp_path / "sites.txt").write_text("\n".join(lines))

    run = cli("batch", tmp_path / "sites.txt", "-o", tmp_path / "out")

    assert (run.status, run.out) == (0, "")
    assert "4 URLs from 8 sites: 2 complete, 1 incomplete, 5 failed" in run.err
    site_rows = read_site_rows(tmp_path / "out")
    assert {name: (row["outcome"], row["code"], row["urls"]) for name, row in site_rows.items()} == {
        healthy.url: ("complete", None, 2),
        text.url: ("complete", None, 1),
        partial.url: ("incomplete", "NOT_FOUND", 1),
        no_sitemap.url: ("failed", "NOT_FOUND", 0),
        unreachable: ("failed", "FETCH_FAILED", 0),
        "not a site": ("failed", "INVALID_INPUT", 0),
        str(local): ("failed", "INVALID_INPUT", 0),
        local.as_uri(): ("failed", "INVALID_URL", 0),
    }
    assert [(problem["document"], problem["lost"]) for problem in site_rows[partial.url]["problems"]] == [
        (f"{partial.url}/missing.xml", True)
    ]
    table = pl.read_parquet(tmp_path / "out/entries/*.parquet")
    assert table.columns == ["site", *COLUMNS]
    assert table.filter(site=healthy.url).drop("site").equals(siteatlas.scan(healthy.url).entries)


def test_each_scenario_gives_the_same_urls_as_a_single_scan(tmp_path):
    scenarios = [
        scenario for name, scenario in SCENARIOS.items() if not any(word in name for word in ("retry", "stall", "429"))
    ]
    with ExitStack() as stack:
        bases = [stack.enter_context(serve_scenario(scenario)) for scenario in scenarios]
        scan_sites(
            [scenario.get_start_url(base) for scenario, base in zip(scenarios, bases, strict=True)],
            tmp_path,
            retries=2,
            timeout=3,
        )
    entries = read_entries(tmp_path)
    for scenario, base in zip(scenarios, bases, strict=True):
        assert {loc for name, loc in entries if name == scenario.get_start_url(base)} == scenario.get_expected_urls(
            base
        ), scenario.name


def test_robots_txt_is_read_first_and_obeyed(site, tmp_path):
    rules = "User-agent: *\nDisallow: /private/\n"
    other = site({"/robots.txt": rules, "/open.xml": build_urlset("/open"), "/private/x.xml": build_urlset("/x")})
    children = ("{base}/private/own.xml", f"{other.url}/open.xml", f"{other.url}/private/x.xml", "{base}/hop.xml")
    mixed = site({"/robots.txt": rules, "/sitemap.xml": build_index(*children)})
    mixed.routes["/hop.xml"] = build_redirect_reply(f"{other.url}/private/x.xml")
    pages = {"/sitemap.xml": build_urlset("/a")}
    with_bom = site({**pages, "/robots.txt": "\ufeffUser-agent: *\nDisallow: /\nSitemap: {base}/sitemap.xml"})
    named = site({**pages, "/robots.txt": "User-agent: *\nAllow: /\n\nUser-agent: SiteAtlas\nDisallow: /"})
    others_only = site({**pages, "/robots.txt": "User-agent: otherbot\nDisallow: /"})
    down = site({**pages, "/robots.txt": Reply(status=503)})
    refusing = site({**pages, "/robots.txt": Reply(b"User-agent: *\nDisallow: /", TEXT, 403)})
    links_to_down = site(
        {"/sitemap.xml": build_index(f"{down.url}/sitemap.xml", "{base}/a.xml"), "/a.xml": build_urlset("/a")}
    )
    sites = [mixed, with_bom, named, others_only, down, refusing, links_to_down]

    scan_sites([*(server.url for server in sites), f"{named.url}/sitemap.xml"], tmp_path)

    site_rows = read_site_rows(tmp_path)
    assert [(site_rows[server.url]["outcome"], site_rows[server.url]["urls"]) for server in sites] == [
        *(("complete", 1), ("disallowed", 0), ("disallowed", 0), ("complete", 1)),
        *(("failed", 0), ("incomplete", 1), ("incomplete", 1)),
    ]
    assert site_rows[f"{named.url}/sitemap.xml"]["outcome"] == "disallowed"
    assert len(site_rows[mixed.url]["disallowed"]) == site_rows[mixed.url]["problem_count"] == 3
    assert "robots.txt" in site_rows[down.url]["reason"]
    assert with_bom.requests == named.requests == ["/robots.txt"]
    assert set(down.requests) == {"/robots.txt"}
    assert other.requests == ["/robots.txt", "/open.xml"]
    assert sorted(mixed.requests[1:]) == ["/hop.xml", "/sitemap.xml"]


def test_sites_that_exceed_a_limit_keep_the_urls_that_were_read(site, tmp_path):
    children = build_index(*(f"{{base}}/{n}.xml" for n in range(3)))
    slow = site({"/sitemap.xml": children, "/0.xml": Reply(b"<", stall=True), "/1.xml": build_urlset("/1")})
    slow.routes["/2.xml"] = build_urlset("/2")
    huge = site({f"/{n}.xml": build_urlset(*(f"/{n}/{page}" for page in range(30_000))) for n in range(3)})
    huge.routes["/sitemap.xml"] = children
    delayed = site({"/robots.txt": "User-agent: *\nCrawl-delay: 3600", "/sitemap.xml": children})
    fast = site({"/sitemap.xml": build_urlset("/a")})

    scan_sites([slow.url, huge.url, delayed.url, fast.url], tmp_path, site_timeout=3, max_total_bytes=2_000_000)

    site_rows = read_site_rows(tmp_path)
    assert [
        (site_rows[server.url]["outcome"], site_rows[server.url]["code"], site_rows[server.url]["urls"])
        for server in (slow, huge)
    ] == [
        ("incomplete", "TIMEOUT", 2),
        ("incomplete", "LIMIT_EXCEEDED", 60_000),
    ]
    assert "site_timeout" in site_rows[slow.url]["reason"]
    assert "3600 s between requests" in site_rows[delayed.url]["reason"]
    assert delayed.requests == ["/robots.txt", "/sitemap.xml"]
    assert site_rows[fast.url]["finished"] < site_rows[slow.url]["finished"]
    assert len(set(read_entries(tmp_path))) == len(read_entries(tmp_path)) == 60_003


def test_the_concurrency_limit_of_a_host_is_shared_by_all_sites(site, tmp_path):
    lock, active, concurrency_samples = threading.Lock(), [], []

    def count_request(_):
        with lock:
            active.append(1)
            concurrency_samples.append(len(active))
        time.sleep(0.03)
        with lock:
            active.pop()
        return Reply(build_urlset("/a").encode())

    shared = site({"*": count_request, "/robots.txt": ""})
    lines = [f"{shared.url}/{n}.xml" for n in range(12)]
    assert scan_sites(lines, tmp_path / "lines", concurrency=2, processes=2).urls == 12
    assert shared.requests.count("/robots.txt") == 1
    referring = [site({"/sitemap.xml": build_index(*lines[:4])}).url for _ in range(4)]
    assert scan_sites(referring, tmp_path / "children", concurrency=2).urls == 16
    assert max(concurrency_samples) <= 2


def test_filters_and_columns_apply_to_each_site_and_must_match_on_resume(site, tmp_path):
    site_set = SiteSet(site, 2)
    batch = scan_sites(site_set.urls, tmp_path, columns="loc", exclude="/b", limit=1)
    assert batch.entries.collect_schema().names() == ["site", "loc"]
    assert read_entries(tmp_path) == [row for row in site_set.expected if row[1].endswith("/a")]
    with pytest.raises(siteatlas.SitemapError, match="different exclude"):
        scan_sites(site_set.urls, tmp_path, columns="loc", limit=1)


def test_private_addresses_are_refused_and_an_empty_dataset_can_be_read(site, tmp_path):
    private = site({"/sitemap.xml": build_urlset("/a")})
    batch = scan_sites([private.url, "<b>x</b>"], tmp_path, allow_private_networks=False)
    assert read_site_rows(tmp_path)[private.url]["code"] == "UNSAFE_ADDRESS"
    assert private.requests == read_entries(tmp_path) == []
    assert "2 failed" in repr(batch)
    assert "&lt;b&gt;x" in batch._repr_html_()


def test_credentials_go_to_their_origin_alone_and_are_not_saved(site, tmp_path):
    def echo_header(headers):
        return Reply(build_urlset(f"/{'in' if headers['X-Pass'] == 'hush' else 'out'}").encode())

    authorized, other = site({"/s.xml?token=hush": echo_header}), site({"/sitemap.xml": echo_header})
    batch = scan_sites(
        [f"{authorized.url}/s.xml?token=hush", other.url], tmp_path, header=f"{authorized.url}=X-Pass: hush"
    )
    assert {loc: name == other.url for name, loc in read_entries(tmp_path)} == {"/in": False, "/out": True}
    saved = [batch.sites.rows(), batch.entries.collect().rows(), json.loads((tmp_path / "siteatlas.json").read_text())]
    assert "hush" not in repr(saved)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--header", "X: 1"], "several origins"),
        (["--since", "soon"], "--since"),
        (["--include", "re:("], "re:("),
        (["--processes", "0"], "--processes"),
        (["--ca-bundle", "absent.pem"], "--ca-bundle"),
        (["--column", "site"], "no column"),
    ],
)
def test_an_invalid_option_stops_the_run_before_it_starts(site, cli, tmp_path, arguments, cause):
    (tmp_path / "sites.txt").write_text("\n".join(SiteSet(site, 2).urls))
    run = cli("batch", tmp_path / "sites.txt", "-o", tmp_path / "out", *arguments)
    assert run.status == 2
    assert cause in run.err
    assert not (tmp_path / "out").exists()


def test_a_missing_or_empty_list_is_refused(cli, tmp_path):
    assert "no such file" in cli("batch", tmp_path / "sites.txt", "-o", tmp_path / "out").err
    (tmp_path / "sites.txt").write_text("# none yet\n")
    assert "no sites are listed" in cli("batch", tmp_path / "sites.txt", "-o", tmp_path / "out").err
    with pytest.raises(siteatlas.SitemapError, match=r"pathlib\.Path"):
        scan_sites("sites.txt", tmp_path / "out")


@pytest.mark.skipif(sys.platform == "win32", reason="there is no such limit")
def test_a_script_needs_no_main_guard_no_extras_and_few_open_files(site, tmp_path):
    site_set = SiteSet(site, 40)
    script = tmp_path / "script.py"
    script.write_text(
        "import resource, sys, siteatlas\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))\n"
        "sys.modules.update(fsspec=None, dask=None, distributed=None)\n"
        "print(siteatlas.scan_many(sys.argv[2:], sys.argv[1], processes=1).urls)\n"
    )
    process = subprocess.run([sys.executable, script, tmp_path / "out", *site_set.urls], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("80\n", "")
    site_set.assert_saved(tmp_path / "out")


def test_slow_dns_lookups_run_concurrently(site, tmp_path, monkeypatch):
    port, barrier = int(site({"/sitemap.xml": build_urlset("/a")}).url.rpartition(":")[2]), threading.Barrier(48)

    def resolve_host(*_):
        barrier.wait(20)  # More than any default pool has threads.
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    hosts = group_by_host(parse_sites(f"http://site{n}.test:{port}" for n in range(barrier.parties)))
    run_job(WorkerJob(hosts, Options(), [], 60, DEFAULT_IN_FLIGHT, LocalStorage(tmp_path), "."))
    assert pl.read_parquet(tmp_path / "*.ready")["outcome"].to_list() == ["complete"] * barrier.parties


def test_large_documents_are_deferred_when_the_memory_budget_is_exhausted(site, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "MAX_BUFFERED_BYTES", memory_budget.MAX_SMALL_DOCUMENT_BYTES)
    body, request_counts, barrier = (
        build_urlset(*(f"/{page}" for page in range(40_000))).encode(),
        count(),
        threading.Barrier(4),
    )

    def wait_for_all_requests(_):
        if next(request_counts) < barrier.parties:
            barrier.wait(20)
        return Reply(body)

    large = [site({"/sitemap.xml": wait_for_all_requests}) for _ in range(barrier.parties)]
    small = site({"/sitemap.xml": build_urlset("/a")})
    hosts = group_by_host(parse_sites(server.url for server in (*large, small)))
    run_job(WorkerJob(hosts, Options(), [], 60, DEFAULT_IN_FLIGHT, LocalStorage(tmp_path), "."))
    site_rows = pl.read_parquet(tmp_path / "*.ready")
    assert sorted(site_rows.select("outcome", "urls").rows()) == [("complete", 1), *[("complete", 40_000)] * 4]
    assert {server.requests.count("/sitemap.xml") for server in large} == {1, 2}
    assert small.requests.count("/sitemap.xml") == 1


def test_complete_is_a_bool_and_callbacks_run_on_the_calling_thread(site, tmp_path):
    urls, threads, events = SiteSet(site, 2).urls, set(), []

    def iter_urls():
        threads.add(threading.current_thread())
        yield from urls

    def record_event(event):
        threads.add(threading.current_thread())
        events.append(event)

    batch = scan_sites(iter_urls(), tmp_path, on_progress=record_event)
    assert (batch.complete is True, batch.problems, threads) == (True, (), {threading.current_thread()})
    assert (events[-1].completed, events[-1].total, events[-1].url_count, events[-1].result.done) == (2, 2, 4, 2)
    batch = scan_sites([*urls, "not a site"], tmp_path)
    assert (batch.complete is False, batch.complete_count, len(batch.problems)) == (True, 2, 1)


def test_the_messages_of_a_worker_name_the_flags_of_the_command_line(site, cli, tmp_path):
    (tmp_path / "sites.txt").write_text(site({"/sitemap.xml": Reply(b"<", stall=True)}).url)
    assert (
        "raise --site-timeout" in cli("batch", tmp_path / "sites.txt", "-o", tmp_path / "out", "--site-timeout", 1).err
    )


def test_following_links_crawls_each_site_within_its_timeout(site, cli, tmp_path):
    home, page = (Reply(build_page(body=body).encode(), "text/html") for body in ('<a href="/a">A</a>', "<p>Tea</p>"))
    healthy, slow = site({"/": home, "/a": page}), site({"/": home, "/a": Reply(b"<", "text/html", stall=True)})
    closed = site({"/robots.txt": "User-agent: *\nDisallow: /", "/": home})
    (tmp_path / "sites.txt").write_text(f"{healthy.url}\n{slow.url}\n{closed.url}")
    command = ("batch", tmp_path / "sites.txt", "-o", tmp_path / "out", "--processes", 1)

    run = cli(*command, "--follow-links", "--site-timeout", 3)

    outcomes = {name: (row["outcome"], row["urls"]) for name, row in read_site_rows(tmp_path / "out").items()}
    assert outcomes == {healthy.url: ("complete", 2), slow.url: ("incomplete", 1), closed.url: ("disallowed", 0)}
    assert (healthy.url, f"{healthy.url}/a") in read_entries(tmp_path / "out")
    assert (run.status, "--site-timeout" in run.err, closed.requests) == (0, True, ["/robots.txt"])
    assert "a different --follow-links" in cli(*command).err
