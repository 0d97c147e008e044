import asyncio
import gzip
import lzma
import shutil
import zlib
from collections import Counter

import pytest
from aiohttp import web

import siteatlas
from siteatlas.core.stop_signal import StopSignal, use_stop_signal
from tests.audit.cases import ROBOTS, build_case, build_dated_entry, build_page_case, build_page_reply, build_redirect
from tests.support.documents import build_page, build_urlset
from tests.support.paths import ROOT
from tests.support.scenarios import Reply

NOINDEX = '<meta name="robots" content="noindex">'


def get_rule_names(result):
    return {finding.rule for finding in result.findings}


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        (build_page_reply(X_Robots_Tag="NOINDEX"), {"page-noindex"}),
        (build_page_reply(X_Robots_Tag="nofollow, googlebot: none"), {"page-noindex"}),
        (build_page_reply(X_Robots_Tag="otherbot: noindex, nofollow"), set()),
        (build_page_reply(X_Robots_Tag="max-image-preview: none, unavailable_after: 25 Jun 2999 15:00:00 PST"), set()),
        (Reply(b"%PDF", "application/pdf", headers={"X-Robots-Tag": "noindex"}), {"page-noindex"}),
        (Reply(NOINDEX.encode(), "text/plain"), set()),
        (
            Reply(gzip.compress(build_page_reply(NOINDEX).body), "text/html", headers={"Content-Encoding": "gzip"}),
            {"page-noindex"},
        ),
        (build_page_reply(f"<script>'</head>{'x' * 300_000}'</script>{NOINDEX}"), {"page-noindex"}),
        (build_page_reply(f"<!-- {NOINDEX} -->"), set()),
        (build_page_reply(Link='</s.css>; rel=preload, </b,c>; rel="canonical"'), {"page-canonical-mismatch"}),
        (build_page_reply('<link rel=canonical href="/b">', Link="</a>; rel=canonical"), {"page-canonical-mismatch"}),
        (build_page_reply('<base href="/x/"><link rel="canonical" href="../a">'), set()),
        (Reply(build_page(body=f"<p>Tea</p>{NOINDEX}").encode(), "text/html"), {"page-noindex"}),
        (Reply(build_page(body='<link rel="canonical" href="/b">').encode(), "text/html"), set()),
        (
            Reply(zlib.compress(NOINDEX.encode()), "text/html", headers={"Content-Encoding": "deflate"}),
            {"page-noindex"},
        ),
        (build_page_reply(NOINDEX, status=404), {"page-client-error"}),
        (build_redirect("/a"), {"page-redirect-loop"}),
        (build_redirect("/gone"), {"page-redirect", "page-client-error"}),
        (Reply(build_page_reply(NOINDEX).body, "text/html", stall=True), {"page-noindex"}),
    ],
)
def test_page_responses(audit_case, route, expected):
    result = audit_case(build_page_case(route))
    assert (get_rule_names(result), result.summary["pagesChecked"], result.complete) == (expected, 1, True)
    assert audit_case.site.requests.count("/a") == 1


@pytest.mark.parametrize(
    ("route", "rule", "is_complete"),
    [
        (build_page_reply(status=503, cf_mitigated="challenge"), "page-inconclusive", False),
        (Reply(b"<html><title>Just a moment...</title><body>", "text/html", 503), "page-inconclusive", False),
        (build_page_reply(status=202, x_amzn_waf_action="challenge"), "page-inconclusive", False),
        (build_page_reply(status=429), "page-inconclusive", False),
        (
            Reply(lzma.compress(NOINDEX.encode()), "text/html", headers={"Content-Encoding": "xz"}),
            "page-undecodable",
            False,
        ),
        (build_page_reply(status=401), "page-inconclusive", False),
    ],
)
def test_unreadable_page_does_not_pass_the_content_rules(audit_case, route, rule, is_complete):
    result = audit_case(build_page_case(route))
    assert (get_rule_names(result), result.summary["pagesChecked"], result.complete) == ({rule}, 1, is_complete)
    assert ("page-noindex", "1 page could not be checked") in result.skipped
    assert audit_case.site.requests.count("/a") == 1


def test_one_private_page_leaves_the_audit_complete(audit_case):
    routes = {"/a": build_page_reply(status=401), "/b": build_page_reply()}
    result = audit_case(build_case(*map(build_dated_entry, routes), routes=routes), pages=True)
    assert (get_rule_names(result), result.complete) == ({"page-inconclusive"}, True)


def test_audit_is_incomplete_if_every_page_is_skipped(audit_case):
    result = audit_case(build_case(robots=f"User-agent: siteatlas\nDisallow: /\n\n{ROBOTS}"), pages=True)
    assert (result.findings, result.ok, result.summary["pagesChecked"]) == ((), False, 0)


def test_max_pages_limits_requests_and_reports_progress(audit_case):
    events, case = [], build_case(*map(build_dated_entry, ("/a", "/b", "/c")), routes={"*": build_page_reply()})
    result = audit_case(case, pages=True, max_pages=2, on_progress=events.append)
    assert (result.summary["pagesChecked"], result.complete, "/c" in audit_case.site.requests) == (2, False, False)
    assert (events[-1].stage, events[-1].completed, events[-1].total) == ("pages", 2, 2)


def test_stalled_head_is_a_server_error(audit_case):
    assert get_rule_names(
        audit_case(build_page_case(Reply(b"<html><head>", "text/html", stall=True)), timeout=0.3)
    ) == {"page-server-error"}


def test_redirect_chains_request_each_url_once(audit_case):
    routes = {
        "/a": build_redirect("/via"),
        "/b": build_redirect("/via", 308),
        "/via": build_redirect("/c", 302),
        "/c": build_page_reply(),
    }
    result = audit_case(build_case(*map(build_dated_entry, ("/a", "/b", "/c", "/c#top")), routes=routes), pages=True)
    base = audit_case.site.url
    assert result.pages.select("status", "redirects", "final_url", "final_status").rows() == [
        (301, 2, f"{base}/c", 200),
        (308, 2, f"{base}/c", 200),
        (200, 0, None, 200),
    ]
    assert result.pages["chain"][0] == f"301 → {base}/via, 302 → {base}/c (200)"
    assert set(Counter(audit_case.site.requests).values()) == {1}


def test_robots_txt_is_obeyed_for_redirects_too(audit_case):
    robots = f"User-agent: siteatlas\nDisallow: /ours\n\n{ROBOTS}"
    result = audit_case(
        build_case(
            build_dated_entry(), build_dated_entry("/ours/a"), robots=robots, routes={"/a": build_redirect("/ours/b")}
        ),
        pages=True,
    )
    assert not [target for target in audit_case.site.requests if "ours" in target]
    assert (get_rule_names(result), result.summary["pagesChecked"], result.complete) == ({"page-redirect"}, 1, True)
    assert result.pages["problem"][1] == "robots.txt disallows it"


def test_no_page_is_requested_while_robots_txt_is_unavailable(audit_case):
    result = audit_case(build_case(robots=Reply(status=503)), pages=True, retries=0)
    assert "/a" not in audit_case.site.requests and not result.complete


def test_429_is_retried(audit_case):
    replies = iter([Reply(status=429, headers={"Retry-After": "0"}), build_page_reply()])
    assert audit_case(build_page_case(lambda _: next(replies)), retries=1).findings == ()


def test_requests_stop_after_repeated_429(audit_case):
    refusal = Reply(status=429, headers={"Retry-After": "3600"})
    result = audit_case(
        build_case(*(build_dated_entry(f"/{index}", lastmod=None) for index in range(200)), routes={"*": refusal}),
        pages=True,
    )
    assert len(audit_case.site.requests) < 50 and not result.complete


def test_rate_delays_requests(audit_case, monkeypatch):
    delays, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(delays.append(seconds) or 0))
    audit_case(
        build_case(*(build_dated_entry(f"/{index}") for index in range(4)), routes={"*": build_page_reply()}),
        pages=True,
        rate=0.01,
    )
    assert [round(delay, -2) for delay in delays] == [0, 100, 200, 300]


def test_sample_is_deterministic_and_covers_every_section(audit_case):
    paths = [f"/en/shop/{index}" for index in range(300)] + ["/en/blog/1", "/en/blog/2", "/en/help/1", "/en/about"]
    case = build_case(*map(build_dated_entry, paths), routes={"*": build_page_reply()})
    first = audit_case(case, sample=10)
    audit_case.site.routes["/sitemap.xml"] = build_urlset(*map(build_dated_entry, reversed(paths)))
    second = siteatlas.check(audit_case.site.url, sample=10)
    assert sorted(first.pages["url"]) == sorted(second.pages["url"])
    assert {url.split("/")[4] for url in first.pages["url"]} == {"shop", "blog", "help", "about"}
    assert (first.summary["pagesChecked"], first.complete) == (10, True)


def test_connections_are_reused_and_large_bodies_are_truncated():
    peers, writes = set(), []

    async def handle_request(request):
        if request.path in ("/robots.txt", "/sitemap.xml", "/large.xml"):
            paths = ["/large"] if "large" in request.path else [f"/{index}" for index in range(60)]
            text = "" if "robots" in request.path else build_urlset(*(f"http://{request.host}{path}" for path in paths))
            return web.Response(text=text, content_type="application/xml")
        peers.add(request.transport.get_extra_info("peername"))
        response = web.StreamResponse(headers={"Content-Type": "text/html"})
        await response.prepare(request)
        await response.write(build_page_reply().body)
        for _ in range(10_000 if request.path == "/large" else 1):
            await asyncio.sleep(0.001)
            writes.append(await response.write(b"x" * 30_000))
        return response

    async def run_audits():
        runner = web.ServerRunner(web.Server(handle_request, handler_cancellation=True))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        base = f"http://127.0.0.1:{runner.addresses[0][1]}"
        results = [await siteatlas.aio.check(f"{base}/{name}.xml", pages=True) for name in ("sitemap", "large")]
        await runner.cleanup()
        return results

    assert [result.summary["pagesChecked"] for result in asyncio.run(run_audits())] == [60, 1]
    assert len(peers) < 30 and len(writes) < 1000


def test_build_directory_is_checked_without_requests(tmp_path, monkeypatch):
    monkeypatch.setattr("siteatlas.net.client.HttpClient.send_request", lambda *_: pytest.fail("the network was used"))
    directory = shutil.copytree(ROOT / "examples" / "site", tmp_path / "site")
    assert siteatlas.check(directory, pages=True).findings == ()
    (directory / "summer-sale.html").unlink()
    (directory / "about.html").write_text(NOINDEX)
    (directory / "shop" / "clay-teapot.html").write_text(
        '<meta http-equiv="refresh" content="0; url=iron-kettle.html">'
    )
    with (directory / "robots.txt").open("w") as file:
        file.write("User-agent: *\nDisallow: /blog/2026\nDisallow: /sitemap.xml\n")
    expected = {"page-client-error", "page-noindex", "page-redirect", "robots-blocks-url", "robots-blocks-sitemap"}
    assert get_rule_names(siteatlas.check(directory, pages=True)) == {*expected, "robots-sitemap-undeclared"}


@pytest.mark.parametrize("base_url", [None, "https://example.com/docs/"])
def test_clean_urls_under_a_sub_path(tmp_path, base_url):
    directory = tmp_path / "dist"
    for name in ("dist/index.html", "dist/guide/index.html", "dist/faq.html", "dist/café.html", "outside.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(build_page_reply().body)
    paths = ("", "guide/", "faq", "caf%C3%A9", "..%2Foutside.html")
    (directory / "sitemap.xml").write_text(build_urlset(*(f"/docs/{path}" for path in paths)))
    assert siteatlas.check(directory, pages=True, base_url=base_url).pages["status"].to_list() == [200] * 4 + [404]


def test_pages_of_a_local_file_are_fetched(site, tmp_path):
    live = site({"/robots.txt": ROBOTS, "/a": build_page_reply()})
    (tmp_path / "saved.xml").write_text(build_urlset(build_dated_entry(f"{live.url}/a")))
    result = siteatlas.check(tmp_path / "saved.xml", pages=True, ignore="loc-non-public-host")
    assert (result.findings, live.requests) == ((), ["/robots.txt", "/a"])


@pytest.mark.parametrize("option", ["pages", "follow_links"])
def test_a_stopped_audit_keeps_the_pages_that_were_checked(site, option):
    entries = (f"<url><loc>{{base}}/p{index}</loc></url>" for index in range(40))
    server, signal = site({"/": build_page_reply(), "/sitemap.xml": build_urlset(*entries)}), StopSignal()

    def stop_after_five_pages(event):
        if event.stage == "pages" and event.completed == 5:
            signal.request_stop("it was cancelled")

    with use_stop_signal(signal):
        audit = siteatlas.check(server.url, concurrency=1, on_progress=stop_after_five_pages, **{option: True})
    assert not audit.complete and "it was cancelled" in audit.problems[0].reason
    assert 4 <= next(finding.count for finding in audit.findings if finding.rule == "page-client-error") <= 6
