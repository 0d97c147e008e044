import asyncio
import gc
import threading

import polars as pl
import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.net.client import HttpResponse
from siteatlas.scanning import prefetch
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
from tests.support.commands import wait_until
from tests.support.documents import SITE, build_entry, build_index, build_urlset, list_paths
from tests.support.scenarios import Reply, build_redirect_reply


def start_index_server(site, count, url_count=1):
    children = {f"/{n}.xml": build_urlset(*(f"/{n}-{i}" for i in range(url_count))) for n in range(count)}
    return site({"/sitemap.xml": build_index(*(f"{{base}}{name}" for name in children)), **children})


def scan_index(server, **options):
    return siteatlas.scan(f"{server.url}/sitemap.xml", **options)


def test_index_order_is_independent_of_arrival_order(site):
    server, last_requested = start_index_server(site, 3), threading.Event()
    slow_server = site({"/0.xml": lambda _: last_requested.wait(10) and Reply(build_urlset("/0-0").encode())})
    server.routes["/sitemap.xml"] = build_index(f"{slow_server.url}/0.xml", "{base}/1.xml", "{base}/2.xml")
    server.routes["/2.xml"] = lambda _: last_requested.set() or Reply(build_urlset("/2-0").encode())
    assert list_paths(scan_index(server)) == ["/0-0", "/1-0", "/2-0"]


def test_child_listed_twice_is_fetched_once(site):
    server = site(
        {
            "/sitemap.xml": build_index("/mid.xml", "/leaf.xml"),
            "/mid.xml": build_index("/leaf.xml#x"),
            "/leaf.xml": build_urlset("/a", "/a"),
        }
    )
    result = scan_index(server)
    assert (list_paths(result), server.requests.count("/leaf.xml")) == (["/a", "/a"], 1)
    assert [(d.depth, d.status) for d in result.documents] == [(0, "read"), (1, "read"), (2, "read"), (1, "repeated")]


def test_cycle_through_a_redirect(site):
    server = site({"/sitemap.xml/": build_redirect_reply("/sitemap.xml"), "/a.xml": build_urlset("/a")})
    server.routes["/sitemap.xml"] = build_index("{base}/sitemap.xml/", "{base}/a.xml")
    result = scan_index(server)
    codes = [problem.code for problem in result.problems]
    assert (list_paths(result), codes, result.complete) == (["/a"], ["CIRCULAR_REFERENCE"], True)


@pytest.mark.parametrize("variant", ["identical", "other comment", "redirect"])
def test_child_that_returns_its_parent_index_is_lost(site, variant):
    index = build_index("{base}/sitemap.xml?page=1", "{base}/a.xml")
    replies = {
        "identical": index,
        "other comment": f"{index}<!-- 2 ms -->",
        "redirect": build_redirect_reply("/sitemap.xml"),
    }
    result = scan_index(site({"/sitemap.xml": index, "/a.xml": build_urlset("/a"), "*": replies[variant]}))
    [problem] = result.problems
    assert (list_paths(result), problem.code, problem.lost) == (["/a"], "CIRCULAR_REFERENCE", True)
    assert [document.status for document in result.documents] == ["read", "failed", "read"]


def test_child_that_returns_another_page_is_lost(site):
    server = site({"/sitemap.xml": build_index("{base}/p.xml?page=1", "{base}/p.xml?page=2"), "*": build_urlset("/a")})
    result = scan_index(server)
    assert (list_paths(result), [problem.kind for problem in result.problems]) == (["/a"], ["child-repeats-sibling"])
    assert not result.complete
    server.routes["*"] = build_urlset()
    assert scan_index(server).complete
    server.routes |= {"/sitemap.xml": build_index("/p.xml?lang=en", "/p.xml?lang=de"), "*": build_urlset("/a")}
    assert scan_index(server).complete


@pytest.mark.parametrize(
    ("child", "code"),
    [
        (Reply(status=404), "NOT_FOUND"),
        (Reply(status=500), "FETCH_FAILED"),
        (Reply(status=403), "ACCESS_DENIED"),
        (Reply(b""), "INVALID_INPUT"),
        (Reply(b"<html></html>"), "NOT_A_SITEMAP"),
        (Reply(b'<!DOCTYPE a [<!ENTITY b "c">]><urlset/>'), "XML_PARSE_ERROR"),
        (Reply(b" " * 5000), "LIMIT_EXCEEDED"),
        (Reply(b"", stall=True), "TIMEOUT"),
        (build_redirect_reply("/1.xml"), "CIRCULAR_REFERENCE"),
        (build_redirect_reply("file:///etc/hostname"), "INVALID_URL"),
    ],
)
def test_failed_child_does_not_stop_the_scan(site, child, code):
    server = start_index_server(site, 3)
    server.routes["/1.xml"] = child
    result = scan_index(server, retries=0, max_document_bytes=4000, read_timeout=1)
    [problem] = result.problems
    assert (list_paths(result), result.complete) == (["/0-0", "/2-0"], False)
    assert (problem.code, problem.document, problem.parent) == (
        code,
        f"{server.url}/1.xml",
        f"{server.url}/sitemap.xml",
    )
    with pytest.raises(siteatlas.SitemapError) as raised:
        scan_index(server, retries=0, max_document_bytes=4000, read_timeout=1, strict=True)
    assert raised.value.code == code


def test_entries_before_a_stall_are_kept(site):
    server = site({"/sitemap.xml": Reply(build_urlset("/a", "/long-name").encode()[:-30], stall=True)})
    result = scan_index(server, read_timeout=0.5)
    assert (list_paths(result), result.problems[0].code, result.documents[0].status) == (["/a"], "TIMEOUT", "partial")


def test_sitemap_with_error_status_is_used_only_on_request(site):
    server = site({"/sitemap.xml": Reply(build_urlset("/a").encode(), status=404)})
    with pytest.raises(siteatlas.SitemapError, match="valid sitemap; read_error_pages"):
        scan_index(server)
    assert list_paths(scan_index(server, read_error_pages=True)) == ["/a"]


def test_relative_loc_is_resolved_against_the_final_url(site):
    server = site(
        {
            "/sitemap.xml": build_redirect_reply("/maps/s.xml"),
            "/maps/s.xml": build_urlset("<url><loc>a.html</loc></url>"),
        }
    )
    assert list_paths(scan_index(server)) == [f"{server.url}/maps/a.html"]


def test_limit_boundaries(site):
    server = start_index_server(site, 4, 5)
    size = sum(document.size for document in scan_index(server).documents[:-1])
    for option, minimum in (("max_documents", 5), ("max_entries", 20), ("max_depth", 1), ("max_total_bytes", size)):
        assert scan_index(server, **{option: minimum}).complete
        [problem] = scan_index(server, **{option: minimum - 1}).problems
        assert (problem.code, problem.lost, option in problem.reason) == (
            "LIMIT_EXCEEDED",
            True,
            True,
        )


def test_endless_tree_stops_at_max_documents(site):
    server = site()
    server.routes["*"] = lambda _: Reply(
        build_index(*(f"{server.url}/{len(server.requests)}-{n}.xml" for n in range(5))).encode()
    )
    assert not scan_index(server, max_documents=50).complete
    assert len(server.requests) <= 100


def test_limit_stops_fetching_and_adds_a_note(site):
    server = start_index_server(site, 500, 60)
    result = scan_index(server, limit=100)
    assert (len(result), result.truncated, result.complete, "limit=100" in result.notes[0]) == (100, True, True, True)
    assert len(server.requests) < 30
    assert not scan_index(start_index_server(site, 2, 5), limit=10).truncated


def test_slow_consumer_applies_backpressure(site, monkeypatch):
    monkeypatch.setattr(prefetch, "MEMORY_BUDGET", 100_000)
    server = start_index_server(site, 120, 1000)
    stream = siteatlas.stream(f"{server.url}/sitemap.xml")
    batches = iter(stream)
    first = next(batches)
    threading.Event().wait(0.3)
    assert len(server.requests) < 60
    assert (first.height + sum(map(len, batches)), stream.complete) == (120_000, True)


def test_incomplete_stream_warns(site):
    server = start_index_server(site, 2)
    del server.routes["/1.xml"]
    with pytest.warns(siteatlas.IncompleteWarning, match=r"1\.xml"):
        assert [batch["loc"].to_list() for batch in siteatlas.stream(f"{server.url}/sitemap.xml")] == [[f"{SITE}/0-0"]]


def test_sync_and_async_forms_work_inside_a_running_loop(site):
    url = f"{start_index_server(site, 2).url}/sitemap.xml"

    async def read_all_forms():
        batches = [batch async for batch in siteatlas.aio.stream(url)]
        return siteatlas.scan(url).entries, (await siteatlas.aio.scan(url)).entries, pl.concat(batches)

    sync_entries, async_entries, streamed_entries = asyncio.run(read_all_forms())
    assert sync_entries.height == 2
    assert sync_entries.equals(async_entries)
    assert sync_entries.equals(streamed_entries)


def test_sitemaps_are_selected_before_they_are_fetched(site):
    server = site({"/sitemap.xml": build_index("/posts.xml", "/shop.xml"), "/posts.xml": build_urlset("/post")})
    server.routes |= {
        "/shop.xml": build_index("/1.xml", "/2.xml"),
        "/1.xml": build_urlset("/one"),
        "/2.xml": build_urlset("/two"),
    }
    assert (list_paths(scan_index(server, sitemaps="shop")), "/posts.xml" in server.requests) == (
        ["/one", "/two"],
        False,
    )
    assert list_paths(scan_index(server, sitemaps="2.xml")) == ["/two"]
    assert list_paths(scan_index(server, sitemaps=["!1.xml", "!post*"])) == ["/two"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "/blog/*"}, ["/blog/a", "/blog/b?x=1", "/blog/a"]),
        ({"include": "*/blog/*", "unique": True}, ["/blog/a", "/blog/b?x=1", "/en/blog/c"]),
        ({"exclude": ["?x=", r"re:/a$"]}, ["/en/blog/c"]),
        ({"since": "2026-03-01", "until": "2026-03"}, ["/blog/b?x=1"]),
        ({"until": "2026-02-28"}, ["/blog/a"]),
    ],
)
def test_entry_filters(options, expected):
    dated_paths = [
        ("/blog/a", "2026-03-01T00:30:00+02:00"),
        ("/blog/b?x=1", "2026-03-31T23:00:00Z"),
        ("/en/blog/c", "2026-04-01"),
    ]
    data = build_urlset(
        *(build_entry(path, f"<lastmod>{lastmod}</lastmod>") for path, lastmod in dated_paths), "/blog/a"
    )
    assert list_paths(siteatlas.scan(data, **options)) == expected


def test_unique_across_many_batches():
    numbers = [(n * 7919) % 150_001 for n in range(450_000)]
    result = siteatlas.scan((f"{SITE}/{n}" for n in numbers), unique=True, columns="loc")
    assert list_paths(result) == [f"/{n}" for n in dict.fromkeys(numbers)]


@pytest.mark.parametrize(
    "options", [{"include": "re:("}, {"since": "last week"}, {"concurrency": 0}, {"columns": "title"}]
)
def test_invalid_option_is_refused(options):
    with pytest.raises(siteatlas.SitemapError) as raised:
        siteatlas.scan(build_urlset("/a"), **options)
    assert raised.value.code == "INVALID_INPUT"


def collect_until_stopped(source, should_stop, **options):
    """Scan `source`, and stop the scanner once `should_stop(loaded_names)` is true."""
    loaded_names = []

    class LoadRecorder(ScanObserver):
        def on_loaded(self, result):
            loaded_names.append(result.target.name)

    async def collect_scan():
        async with Loader(Options.from_keywords(**options), observer=LoadRecorder()) as loader:
            task = asyncio.create_task((scanner := Scanner([source], loader)).collect_scan())
            while not (task.done() or should_stop(loaded_names)):
                await asyncio.wait([task], timeout=0.01)
            scanner.stop_scan("the scan was cancelled")
            return await task

    return asyncio.run(collect_scan())


def test_stopped_scan_keeps_later_children_and_names_the_stalled_one(site):
    server = start_index_server(site, 4, 3)
    server.routes["/0.xml"] = Reply(stall=True)
    scan = collect_until_stopped(f"{server.url}/sitemap.xml", lambda names: len(names) == 4)
    assert (len(scan), [document.status for document in scan.documents]) == (9, ["read", "failed", *["read"] * 3])
    assert (scan.problems[0].document, scan.problems[0].lost) == (f"{server.url}/0.xml", True)


def test_stopped_scan_makes_no_further_request(site):
    server = start_index_server(site, 5)
    server.routes["/0.xml"] = Reply(stall=True)
    scan = collect_until_stopped(f"{server.url}/sitemap.xml", lambda _: "/0.xml" in server.requests, concurrency=1)
    assert (len(server.requests), scan.complete, scan.documents[-1].status) == (2, False, "skipped")


@pytest.mark.parametrize("follow_links", [False, True])
def test_scan_stopped_during_discovery_is_incomplete(site, follow_links):
    server = site({"/robots.txt": Reply(status=404), "/sitemap.xml": Reply(status=404), "*": Reply(stall=True)})
    scan = collect_until_stopped(server.url, lambda _: len(server.requests) > 2, follow_links=follow_links)
    assert (len(scan), {problem.kind for problem in scan.problems}, scan.complete) == (0, {"scan-stopped"}, False)


def test_cancelled_downloads_are_freed_without_the_garbage_collector(site):
    routes = {"/a.xml": build_urlset("/a", "/b"), "/b.xml": Reply(b"<urlset>", stall=True)}
    server = site({"/sitemap.xml": build_index("{base}/a.xml", "{base}/b.xml"), **routes})
    gc.collect()
    gc.disable()
    try:
        for _ in siteatlas.stream(f"{server.url}/sitemap.xml"):
            wait_until(
                lambda: any(type(item) is HttpResponse and item.chunks == [b"<urlset>"] for item in gc.get_objects())
            )
            break
        assert not any(type(item) is HttpResponse and item.chunks == [b"<urlset>"] for item in gc.get_objects())
    finally:
        gc.enable()
