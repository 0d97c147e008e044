import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from siteatlas.core.concurrency import WORKER_COUNT, run_in_worker
from tests.support.commands import wait_until
from tests.support.documents import build_index, build_urlset
from tests.support.scenarios import HTML, Reply
from tests.support.web import STALL, ApiClient, build_shop

KEY = "s3cret-kéy"
BEARER = {"Authorization": f"Bearer {KEY}".encode()}


def test_with_a_key_every_call_needs_it(start_server, site):
    api = start_server(access_key=KEY)
    for path, methods in json.loads(api.get("/openapi.json").body)["paths"].items():
        for method in methods:
            assert api.request(method.upper(), re.sub(r"{\w+}", "1", path)).status_and_code == (401, "UNAUTHORIZED"), (
                path
            )
    url = site(build_shop()).url
    assert api.get("/api/discover", url=url, access_key="wrong").status == 401
    assert api.get("/api/discover", {"Authorization": "Bearer wrong"}, url=url).status == 401
    assert api.get("/api/discover", url=url, access_key=KEY).status == 200
    assert api.get("/api/discover", {**BEARER, "Host": "maps.example.com"}, url=url).status == 200


def test_the_program_never_logs_the_key_and_stops_cleanly(site):
    command = [sys.executable, "-m", "siteatlas", "serve", "--port", "0"]
    environment = {**os.environ, "SITEATLAS_ACCESS_KEY": "s3cret"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            first_line = server.stdout.readline().decode()
            api = ApiClient(int(re.search(r"http://127\.0\.0\.1:(\d+)/", first_line)[1]))
            live = site({"/": Reply(b"<title>Home</title>", HTML)})
            responses = [api.get("/content", url=url, access_key="s3cret") for url in (live.url, "")]
            responses.append(
                api.get("/nothing", {"Connection": "Upgrade", "Upgrade": "websocket"}, access_key="s3cret")
            )
        finally:
            server.terminate()
        log = first_line.encode() + server.stdout.read()
    assert [response.status for response in responses] == [200, 400, 404]
    assert not any(b"s3cret" in text for text in (log, *(response.body for response in responses)))
    assert b"Traceback" not in log and (server.returncode == 0 or sys.platform == "win32")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.com"])
def test_without_a_key_it_will_not_listen_beyond_loopback(cli, monkeypatch, host):
    monkeypatch.setenv("SITEATLAS_ACCESS_KEY", " ")
    run = cli("serve", "--host", host)
    assert run.status == 2 and "SITEATLAS_ACCESS_KEY" in run.err


def test_a_port_in_use_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("serve", "--port", taken.getsockname()[1])
    assert run.status == 2 and "--port" in run.err


def test_the_operators_credentials_must_name_their_origin(cli, start_server, site):
    run = cli("serve", "--header", "X-Token: s3cret")
    assert run.status == 2 and "name the origin" in run.err and "s3cret" not in run.err
    seen = []
    operator_site, other_site = (
        site({"/": lambda headers: seen.append(headers["X-Token"]) or Reply()}) for _ in range(2)
    )
    api = start_server(options={"header": f"{operator_site.url}=X-Token: s3cret"})
    for live in (operator_site, other_site):
        api.get("/content", url=live.url)
    assert seen == ["s3cret", None]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
    ],
)
def test_without_a_key_foreign_requests_are_refused(api, site, headers):
    live = site(build_shop())
    assert api.get("/content", headers, url=live.url).status_and_code == (403, "FORBIDDEN")
    assert api.post("/api/scans", {"source": live.url}, headers).status_and_code == (403, "FORBIDDEN")
    assert not live.requests


def test_same_origin_requests_are_allowed(api):
    own = {"Host": f"localhost:{api.port}", "Origin": f"http://localhost:{api.port}", "Sec-Fetch-Site": "same-origin"}
    assert api.get("/openapi.json", own).status == 200


def test_only_the_operator_can_allow_private_networks(start_server, site):
    api, live = start_server(options={"allow_private_networks": False}), site(build_shop())
    option_override = {"allow_private_networks": True}
    for path in ("/content", "/api/discover"):
        assert api.get(path, url=live.url, **option_override).status_and_code == (403, "UNSAFE_ADDRESS")
    for path in ("/api/scans", "/api/check"):
        assert api.post(path, {"source": live.url}, wait=True, **option_override).status_and_code == (
            403,
            "UNSAFE_ADDRESS",
        )
        assert api.post(path, {"source": live.url, **option_override}).status_and_code == (400, "INVALID_INPUT")
    assert api.post("/api/diff", {"before": live.url, "after": live.url}).status_and_code == (403, "UNSAFE_ADDRESS")
    assert not api.get(api.start_scan(api.upload_file(build_index(f"{live.url}/blog.xml")))).data["complete"]
    assert not live.requests


def test_no_request_can_name_a_local_path(api, tmp_path, monkeypatch):
    file = tmp_path / "sitemap.xml"
    file.write_text(build_urlset("/private"))
    monkeypatch.chdir(tmp_path)
    others = ("sitemap.xml", "./sitemap.xml", ".", "-", "", "example.com@latest", "example.com/@2026-01-01")
    for text in (
        str(file),
        file.as_uri(),
        str(tmp_path),
        build_urlset("/a"),
        "http://a.test/\nhttp://b.test/",
        *others,
    ):
        assert api.post("/api/scans", {"source": text}).status_and_code == (400, "INVALID_URL"), text
        assert api.post("/api/diff", {"before": text, "after": text}).status_and_code == (400, "INVALID_URL")
        assert api.get("/api/discover", url=text).status == 400
    upload = api.upload_file(build_index(file.as_uri(), str(file), "sitemap.xml"), name=str(file))
    assert api.get(api.start_scan(upload)).data["count"] == 0
    assert api.get("/static/../settings.py").status == 404


def test_large_upload_is_refused_immediately(start_server):
    api = start_server(max_upload_bytes=1000)
    assert api.post("/api/uploads", None, {"Content-Length": "1000000000"}).status_and_code == (413, "LIMIT_EXCEEDED")
    assert api.post("/api/uploads", iter([b"x" * 600] * 2)).status_and_code == (413, "LIMIT_EXCEEDED")
    assert api.post("/api/scans", None, {"Content-Length": "1000000"}).status_and_code == (413, "LIMIT_EXCEEDED")
    assert not api.store.items
    assert api.post("/api/uploads", b"x" * 1000).status == 201


def test_concurrent_jobs_are_limited(start_server, site):
    api, live = start_server(max_scans=1, max_lookups=1), site({"*": STALL})
    with closing(api.send_request("GET", "/api/discover", url=live.url)):
        wait_until(lambda: live.requests)
        assert api.get("/content", url=live.url).status_and_code == (429, "TOO_MANY_REQUESTS")
    wait_until(lambda: not api.store.lookups.active_count)
    first, second = api.start_scan(live.url, wait=False), api.post("/api/check", {"source": live.url})
    assert second.status_and_code == (429, "TOO_MANY_REQUESTS") and second.headers["Retry-After"]
    api.post(f"{first}/cancel")
    assert api.post("/api/scans", {"source": live.url}).status == 202


def test_stored_memory_is_limited(start_server, site):
    api = start_server(max_memory_bytes=1 << 20)
    assert api.post("/api/uploads", b"x" * 1_000_000).status_and_code == (413, "LIMIT_EXCEEDED")
    first = api.upload_file(b"x" * 600_000)
    assert api.post("/api/uploads", b"x" * 600_000).status_and_code == (429, "TOO_MANY_REQUESTS")
    api.store.items[first["upload"]].last_used -= 61
    api.upload_file(b"x" * 600_000)
    assert api.post("/api/scans", {"source": first}).status_and_code == (404, "EXPIRED")


def test_a_scan_past_the_memory_limit_says_that_it_is_partial(start_server, site):
    parts = {f"/{part}.xml": build_urlset(*(f"/{part}/{n}" for n in range(25_000))) for part in range(4)}
    live = site({"/sitemap.xml": build_index(*(f"{{base}}{path}" for path in parts)), **parts})
    for options, limit in (({}, "--max-entries"), ({"max_entries": 1_000_000}, "--max-memory-mib")):
        api = start_server(max_memory_bytes=8 << 20, options=options)
        scan = api.start_scan(live.url)
        assert not api.get(scan).data["complete"] and 0 < api.get(scan).data["count"] < 100_000
        assert limit in api.get(f"{scan}/problems").data["rows"][0]["reason"]


def test_running_comparison_counts_against_the_memory_limit(start_server, site):
    api = start_server(max_memory_bytes=8 << 20)
    live = site({"/sitemap.xml": build_urlset(*(f"/{n}" for n in range(10_000)))})
    api.upload_file(b"x" * (6 << 20))
    response = api.post("/api/diff", {"before": live.url, "after": live.url})
    assert response.status_and_code == (429, "TOO_MANY_REQUESTS") and len(api.store.items) == 1


def test_job_does_not_wait_for_the_workers_of_other_clients(api):
    release, upload = threading.Event(), api.upload_file(build_urlset("/a"))

    async def scan_while_workers_are_busy():
        calls = [asyncio.ensure_future(run_in_worker(release.wait)) for _ in range(WORKER_COUNT)]
        try:
            return await asyncio.to_thread(api.post, "/api/scans", {"source": upload}, wait=True)
        finally:
            release.set()
            await asyncio.gather(*calls)

    with ThreadPoolExecutor(1) as pool:  # Playwright may have an event loop on this thread.
        assert pool.submit(asyncio.run, scan_while_workers_are_busy()).result().data["count"] == 1


def test_results_expire_and_can_be_deleted(api, site):
    old, deleted = api.start_scan(site(build_shop()).url), api.start_scan(site(build_shop()).url)
    api.store.items[old.split("/")[-1]].last_used -= 3601
    wait_until(lambda: old.split("/")[-1] not in api.store.items)
    api.request("DELETE", deleted)
    assert api.get(old).status_and_code == api.get(deleted).status_and_code == (404, "EXPIRED")


@pytest.mark.parametrize("cause", ["cancelled", "never polled", "listener left", "client disconnected"])
def test_a_cancelled_or_abandoned_scan_stops_fetching(start_server, site, cause):
    api = start_server(options={"concurrency": 1}, reconnect_timeout=0)
    live = site({"/sitemap.xml": build_index(*(f"{{base}}/{n}.xml" for n in range(20))), "*": STALL})
    connection = api.send_request(
        "POST", "/api/scans", {"source": f"{live.url}/sitemap.xml"}, wait=cause == "client disconnected"
    )
    wait_until(lambda: len(live.requests) == 2)
    [job] = api.store.items.values()
    if cause == "cancelled":
        api.post(f"/api/scans/{job.id}/cancel")
    elif cause == "listener left":
        with closing(api.send_request("GET", f"/api/scans/{job.id}/events")) as events:
            events.getresponse().readline()
    elif cause == "never polled":
        job.last_used -= 31
    connection.close()
    wait_until(lambda: job.state == "cancelled")
    assert len(live.requests) == 2


@pytest.mark.parametrize("path", ["/", "/docs", "/static/js/app.js", "/api/nothing"])
def test_the_security_policy_is_strict(api, path):
    headers = api.get(path).headers
    sources = {word for rule in headers["Content-Security-Policy"].split(";") for word in rule.split()[1:]}
    assert "default-src 'none'" in headers["Content-Security-Policy"] and sources == {"'none'", "'self'", "'script'"}
    assert headers["X-Content-Type-Options"] == "nosniff"
