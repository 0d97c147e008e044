import gzip
import io
import json
import threading
from contextlib import closing

import polars as pl
import pytest

from siteatlas.web.jobs import ScanJob
from tests.support.commands import wait_until
from tests.support.documents import build_urlset
from tests.support.scenarios import Reply
from tests.support.web import STALL, build_next_shop, build_page_entry, build_shop


def list_names(window):
    return [(row["url"].split("/", 3)[-1], row.get("count")) for row in window["rows"]]


def test_discover(api, site):
    live = site(build_shop())
    [found] = api.get("/api/discover", url=live.url).data["sitemaps"]
    assert (found["url"], found["kind"], found["children"]) == (f"{live.url}/sitemap.xml", "index", 2)


def test_events_end_with_the_result(api, site):
    started = api.post("/api/scans", {"source": site(build_shop()).url})
    assert (started.status, started.data["state"], started.data["complete"]) == (202, "running", False)
    events = api.get(f"/api/scans/{started.data['id']}/events")
    name, data = events.body.decode().strip().splitlines()[-2:]
    status = json.loads(data.removeprefix("data:"))
    assert events.headers["Content-Type"].startswith("text/event-stream")
    assert (name, status["count"], status["complete"]) == ("event: done", 6, True)
    assert status["documents"] == {"read": 4, "failed": 0, "expected": 4}


def test_the_tree_opens_filters_and_pages(api, site):
    scan = api.start_scan(site(build_shop()).url)
    top = api.get(f"{scan}/tree").data
    assert list_names(top) == [("sitemap.xml", 6), ("blog.xml", 3), ("more.xml", 3)]
    opened = api.get(f"{scan}/tree", toggle=top["rows"][1]["id"], offset=3, limit=2).data
    assert (opened["total"], list_names(opened)) == (
        6,
        [("blog/2025/storing-leaves", None), ("blog/2026/caf%C3%A9", None)],
    )
    found = api.get(f"{scan}/tree", by="path", q="TEA", month="2025", depth=9).data
    assert list_names(found) == [("", 1), ("blog/", 1), ("blog/2025/", 1), ("blog/2025/green-tea", None)]


def test_entries_and_charts(api, site):
    live = site(build_shop())
    scan = api.start_scan(live.url)
    found = api.get(f"{scan}/entries", q="/shop/", limit=1).data
    assert (found["total"], found["entries"][0]["images"][0]["title"]) == (2, "A clay pot")
    assert api.get(f"{scan}/entries/3").data["entry"]["sitemap"] == f"{live.url}/shop.xml"
    assert api.get(f"{scan}/entries/6").status_and_code == (404, "NOT_FOUND")
    assert api.get(f"{scan}/entries", offset=99).data == {"total": 6, "entries": []}
    months = api.get(f"{scan}/months").data
    assert (months["months"][0], months["undated"]) == ({"month": "2025-03", "count": 2}, 2)
    blog, _ = api.get(f"{scan}/sections").data["sections"]
    assert blog["parts"] == [{"name": "2025/", "count": 2}, {"name": "2026/", "count": 1}]


def test_cancel_after_everything_was_read_leaves_the_result_done(api, site, monkeypatch):
    is_building, release, build_view = threading.Event(), threading.Event(), ScanJob._build_view

    def build_view_later(*arguments):
        is_building.set()
        release.wait(30)
        return build_view(*arguments)

    monkeypatch.setattr(ScanJob, "_build_view", build_view_later)
    scan = api.start_scan(site(build_shop()).url, wait=False)
    assert is_building.wait(30)
    with closing(api.send_request("POST", f"{scan}/cancel")) as connection:
        wait_until(lambda: api.store.items[scan.rpartition("/")[2]]._is_stopping)
        release.set()
        status = json.load(connection.getresponse())["data"]
    assert (status["state"], status["complete"], status["count"]) == ("done", True, 6)


def test_children_show_as_soon_as_their_index_is_read_and_a_cancelled_scan_keeps_them(api, site):
    scan = api.start_scan(site(build_shop(blog=STALL)).url, wait=False)
    wait_until(lambda: api.get(f"{scan}/tree", depth=9).data["total"] == 4)
    rows = api.get(f"{scan}/tree", depth=9).data["rows"]
    assert [(row["level"], row["status"]) for row in rows[1:]] == [(2, "pending"), (2, "pending"), (3, "pending")]
    assert api.get(f"{scan}/export").status_and_code == (409, "NOT_FINISHED")
    status = api.post(f"{scan}/cancel").data
    assert (status["state"], status["complete"]) == ("cancelled", False)
    export = api.get(f"{scan}/export", format="json")
    assert json.loads(export.body)["complete"] is False and "-partial.json" in export.headers["Content-Disposition"]


def test_problems_name_the_sitemap_its_parent_and_the_cause(api, site):
    live = site(build_shop(shop=Reply(status=503)))
    [problem] = api.get(f"{api.start_scan(live.url)}/problems").data["rows"]
    assert (problem["document"], problem["parent"]) == (f"{live.url}/shop.xml", f"{live.url}/more.xml")
    assert "503" in problem["reason"] and problem["lost"]


def test_scan_without_readable_documents_fails(api, site):
    source = {"source": f"{site().url}/sitemap.xml"}
    assert api.post("/api/scans", source, wait=True).status_and_code == (404, "NOT_FOUND")
    scan = api.start_scan(source["source"], wait=False)
    assert wait_until(lambda: api.get(scan).data["error"])["code"] == "NOT_FOUND"


@pytest.mark.parametrize("format", ["csv", "json"])
def test_an_export_is_what_the_command_writes(api, site, cli, format):
    live = site(build_shop())
    export = api.get(f"{api.start_scan(live.url)}/export", format=format)
    assert export.body.decode() == cli("urls", live.url, "-f", format).out
    assert export.headers["X-Siteatlas-Complete"] == "true"


@pytest.mark.parametrize(
    "data",
    [gzip.compress(build_urlset("/a", "/b").encode()), "Address,Title\nhttps://x.test/a,A\nhttps://x.test/b,B\n"],
)
def test_upload_format_is_detected_from_its_content(api, data):
    scan = api.start_scan(api.upload_file(data, "C:\\files\\mine.bin"))
    assert list_names(api.get(f"{scan}/tree", limit=1).data) == [("mine.bin", 2)]
    assert pl.read_excel(io.BytesIO(api.get(f"{scan}/export", format="xlsx").body)).height == 2


def test_an_empty_sitemap_has_every_view(api):
    scan = api.start_scan(api.upload_file(build_urlset()))
    parts = ("tree", "entries", "sections", "months", "problems", "export")
    assert {api.get(f"{scan}/{part}", by="path", format="html").status for part in parts} == {200}


def test_diff_gives_the_report_marks_and_the_redirect_sheet(api, site, cli):
    old, new = site(build_shop()), site(build_next_shop())
    result = api.post("/api/diff", {"before": old.url, "after": new.url}).data
    assert result["report"] == json.loads(cli("diff", old.url, new.url, "-f", "json").out)
    path = f"/api/scans/{result['id']}"
    [top] = api.get(f"{path}/tree", depth=0).data["rows"]
    assert top["marks"] == {"added": 3, "removed": 3, "changed": 1, "moved": 2}
    assert api.get(f"{path}/redirects").data["needsHosts"]
    assert api.get(f"{path}/redirects/export").status_and_code == (400, "INVALID_INPUT")
    for hosts, home in (("preview", old.url), ("domain-move", new.url)):
        sheet = pl.read_csv(api.get(f"{path}/redirects/export", hosts=hosts).body)
        assert sheet.row(0)[:2] == (f"{old.url}/blog/2025/green-tea", f"{home}/articles/green-tea")


def test_a_failed_child_is_unknown_in_a_diff(api, site):
    result = api.post(
        "/api/diff", {"before": site(build_shop()).url, "after": site(build_shop(blog=Reply(status=500))).url}
    ).data
    assert (result["complete"], result["marks"], result["count"]) == (False, ["unknown"], 3)


def test_check_gives_the_report_fixes_and_marks(api, site):
    live = site(build_shop(blog=build_urlset(build_page_entry("/post", "yesterday"), "<url><loc>None</loc></url>")))
    result = api.post("/api/check", {"source": live.url}).data
    path = f"/api/scans/{result['id']}"
    findings = api.get(f"{path}/findings").data["findings"]
    assert [item["rule"] for item in findings] == [item["rule"] for item in result["report"]["findings"]]
    marked = api.get(f"{path}/tree", mark="lastmod-invalid", depth=9).data["rows"][-1]
    assert (marked["url"], marked["marks"]["error"]) == (f"{live.url}/post", 1)
    for finding in findings:
        assert finding["fix"] and api.get(f"{path}/tree", mark=finding["rule"]).data["total"], finding["rule"]
    assert api.get(f"{path}/redirects").status_and_code == (400, "INVALID_INPUT")


def test_errors_share_one_response_format(api):
    assert api.get("/api/nothing").status_and_code == (404, "NOT_FOUND")
    assert api.get("/api/diff").status_and_code == (405, "METHOD_NOT_ALLOWED")
    assert api.get("/api/scans/gone/tree").status_and_code == (404, "EXPIRED")
    assert api.post("/api/scans", b"{", {"Content-Type": "application/json"}).status_and_code == (400, "INVALID_INPUT")
    assert api.post("/api/scans", {"source": api.upload_file("<html></html>")}, wait=True).status_and_code == (
        422,
        "NOT_A_SITEMAP",
    )
    assert api.post("/api/scans", {"source": "https://x.test/\ud800"}).status == 400
    assert api.post("/api/uploads", b"--x", {"Content-Type": "multipart/form-data"}).status_and_code == (
        400,
        "INVALID_INPUT",
    )


def test_openapi_describes_the_calls_and_the_key(api):
    description = json.loads(api.get("/openapi.json").body)
    assert {"/content", "/api/discover", "/api/scans", "/api/diff", "/api/check"} < set(description["paths"])
    assert {item["type"] for item in description["components"]["securitySchemes"].values()} == {"apiKey", "http"}
