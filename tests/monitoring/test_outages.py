import json

import pytest

from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.scenarios import Reply, build_html_reply

FAILURES = {
    "500": Reply(status=500),
    "503": Reply(status=503),
    "404": Reply(status=404),
    "403": Reply(status=403),
    "maintenance page": build_html_reply("Back soon"),
    "empty": Reply(b""),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_child_is_unknown_and_is_not_added_on_recovery(watched, failure):
    watched.publish_sitemaps(a=["/1"], b=["/2", "/3"])
    watched.run_watch()
    watched.server.routes["/b.xml"] = FAILURES[failure]
    for _ in range(2):
        assert watched.get_changes("--fail-on", "any") == (3, {"unknown": ["/2", "/3"]})
    assert watched.list_stored_paths() == ["/1", "/2", "/3"]
    watched.publish_sitemaps(a=["/1"], b=["/2", "/3"])
    assert watched.get_changes("--fail-on", "any") == (0, {})


def test_what_changed_during_an_outage_is_reported_once(watched):
    watched.publish_sitemaps(a=["/1", "/old"], b=["/2", "/3"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1", "/new"], b=[])
    watched.fail_path("/b.xml")
    assert watched.get_changes() == (3, {"added": ["/new"], "removed": ["/old"], "unknown": ["/2", "/3"]})
    watched.publish_sitemaps(a=["/1", "/new"], b=["/2", "/4"])
    assert watched.get_changes() == (0, {"added": ["/4"], "removed": ["/3"]})


def test_a_truncated_child_keeps_its_other_entries(watched):
    watched.publish_sitemaps(a=["/1", "/2", "/3"])
    watched.run_watch()
    watched.put_document("/a.xml", build_urlset("/1", "/2", "/3").partition("/2")[0])
    for _ in range(2):
        assert watched.get_changes() == (3, {"unknown": ["/2", "/3"]})
    watched.publish_sitemaps(a=["/1", "/2", "/3"])
    report = watched.get_report("--fail-on", "any")
    assert (report["status"], report["summary"]["unchanged"], report["summary"]["duplicatesBefore"]) == (0, 3, 0)


@pytest.mark.parametrize("failing_path", ["/mid.xml", "/sitemap.xml"])
def test_an_outage_of_an_index(watched, failing_path):
    def publish_nested_indexes():
        watched.publish_sitemaps(a=["/1"], b=["/2"])
        watched.put_document("/sitemap.xml", build_index("{base}/mid.xml"))
        watched.put_document("/mid.xml", build_index("{base}/a.xml", "{base}/b.xml"))

    publish_nested_indexes()
    watched.run_watch()
    watched.fail_path(failing_path)
    assert [watched.get_changes() for _ in range(2)] == [(3, {"unknown": ["/1", "/2"]})] * 2
    publish_nested_indexes()
    watched.sent_paths.clear()
    assert (watched.get_changes(), watched.sent_paths) == ((0, {}), [])


@pytest.mark.parametrize("failure", ["503", "404", "403", "maintenance page"])
def test_an_outage_of_robots_txt(watched, failure):
    watched.source = watched.server.url
    robots = "Sitemap: {base}/named.xml\n"
    watched.server.routes.update(
        {"/robots.txt": robots, "/named.xml": build_urlset("/1"), "/sitemap.xml": build_urlset("/2")}
    )
    watched.run_watch()
    watched.server.routes["/robots.txt"] = FAILURES[failure]
    assert [watched.get_changes() for _ in range(2)] == [(3, {"unknown": ["/1"]})] * 2
    watched.server.routes["/robots.txt"] = robots
    assert watched.get_changes() == (0, {})
    watched.server.routes["/robots.txt"] = "User-agent: *\nAllow: /\n"
    assert watched.get_changes() == (0, {"removed": ["/1"]})


@pytest.mark.parametrize("failure", ["500", "404", "403"])
def test_an_outage_of_the_whole_site(watched, failure):
    watched.source = watched.server.url
    watched.publish_sitemaps(a=["/1"], b=["/2"])
    watched.run_watch()
    watched.server.routes = {"*": FAILURES[failure]}
    assert [watched.get_changes() for _ in range(2)] == [(3, {"unknown": ["/1", "/2"]})] * 2
    watched.server.routes = {}
    watched.publish_sitemaps(a=["/1"], b=["/2"])
    assert watched.get_changes() == (0, {})


def test_a_feed_does_not_replace_a_missing_sitemap(watched):
    watched.source = watched.server.url
    feed = f"<rss><channel><item><link>{SITE}/1</link></item></channel></rss>"
    watched.server.routes.update({"/sitemap.xml": build_urlset("/1", "/2"), "/feed": feed})
    watched.run_watch()
    del watched.server.routes["/sitemap.xml"]
    for _ in range(2):
        assert watched.get_changes() == (3, {"unknown": ["/2"]})
    watched.server.routes["/sitemap.xml"] = build_urlset("/1", "/2")
    assert watched.get_changes() == (0, {})


def test_a_child_that_always_fails_hides_no_removal(watched):
    for entries, changes in ((["/1", "/2"], {}), (["/1"], {"removed": ["/2"]})):
        watched.publish_sitemaps(a=entries, broken=[])
        watched.fail_path("/broken.xml", 404)
        assert watched.get_changes() == (3, changes)


def test_a_new_child_that_fails_at_first_is_added_later(watched):
    watched.publish_sitemaps(a=["/1", "/2"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"], split=[])
    watched.fail_path("/split.xml")
    assert [watched.get_changes() for _ in range(2)] == [(3, {"unknown": ["/2"]})] * 2
    watched.publish_sitemaps(a=["/1"], split=["/2", "/3"])
    assert watched.get_changes() == (0, {"added": ["/3"]})


def test_a_truncated_response_is_not_revalidated_by_its_etag(watched):
    def build_route(text):
        reply = Reply(text.encode(), headers={"ETag": '"1"'})
        return lambda headers: Reply(status=304) if "If-None-Match" in headers else reply

    for length, status in ((-20, 3), (None, 0)):
        watched.server.routes["/sitemap.xml"] = build_route(build_urlset("/1", "/2")[:length])
        assert watched.get_changes() == (status, {})
    assert watched.list_stored_paths() == ["/1", "/2"]


def test_what_robots_txt_hid_from_the_first_pass_is_not_added(watched):
    watched.source = watched.server.url
    watched.server.routes.update({"/named.xml": build_urlset("/1"), "/sitemap.xml": build_urlset("/2")})
    watched.fail_path("/robots.txt", 500)
    assert watched.get_changes() == (3, {})
    watched.server.routes["/robots.txt"] = "Sitemap: {base}/named.xml\n"
    assert watched.get_changes() == (0, {})
    assert watched.list_stored_paths() == ["/1", "/2"]


def test_a_renamed_child_that_fails(watched):
    watched.publish_sitemaps(a=["/1"], b1=["/2"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"], b2=["/2"])
    watched.fail_path("/b2.xml")
    assert [watched.get_changes() for _ in range(2)] == [(3, {"unknown": ["/2"]})] * 2
    watched.publish_sitemaps(a=["/1"], b2=["/2", "/3"])
    assert watched.get_changes() == (0, {"added": ["/3"]})


def test_a_child_that_failed_in_the_first_pass_joins_the_baseline(watched):
    watched.publish_sitemaps(a=["/1"], b=["/2"])
    watched.fail_path("/b.xml")
    assert [watched.get_changes() for _ in range(2)] == [(3, {})] * 2
    watched.publish_sitemaps(a=["/1", "/new"], b=["/2"])
    assert watched.get_changes() == (0, {"added": ["/new"]})
    watched.publish_sitemaps(a=["/1", "/new"], b=["/2", "/3"])
    assert watched.get_changes() == (0, {"added": ["/3"]})


def test_an_outage_does_not_swap_a_page_for_its_duplicate(watched):
    children = {"a": [build_entry("/1", "<priority>0.9</priority>"), "/2"], "b": ["/1"]}
    watched.publish_sitemaps(**children)
    watched.run_watch()
    watched.fail_path("/a.xml")
    assert watched.get_changes() == (3, {"unknown": ["/2"]})
    watched.publish_sitemaps(**children)
    assert watched.get_changes() == (0, {})


def test_a_child_that_the_index_drops_is_a_removal(watched):
    watched.publish_sitemaps(a=["/1"], b=["/2"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"])
    assert watched.get_changes() == (0, {"removed": ["/2"]})


@pytest.mark.parametrize("limit", [["--max-documents", "2"], ["--max-depth", "0"], ["--max-entries", "1"]])
def test_a_limit_removes_nothing(watched, limit):
    watched.publish_sitemaps(a=["/1"], b=["/2"], c=["/3"])
    watched.run_watch()
    status, changes = watched.get_changes(*limit)
    assert (status, changes.get("removed")) == (3, None)
    assert watched.get_changes() == (0, {})


def test_one_failing_source_does_not_stop_the_others(watched, tmp_path, cli):
    watched.publish_sitemaps(a=["/1"])
    broken = [f"{watched.server.url}/none.xml", tmp_path / "missing.xml"]
    run = cli("watch", *broken, watched.source, "--store", watched.store, "-f", "json")
    sites = json.loads(run.out)["sites"]
    assert (run.status, [site["complete"] for site in sites]) == (3, [False, False, True])
    assert [site["problems"][0]["code"] for site in sites[:2]] == ["NOT_FOUND"] * 2
    assert watched.list_stored_paths() == ["/1"]
    assert cli("watch", *broken, "--store", watched.store).status == 2


def test_a_deleted_source_file_is_an_outage(tmp_path, cli):
    (path := tmp_path / "sitemap.xml").write_text(build_urlset("/1"))
    cli("watch", path, "--store", tmp_path / "store")
    path.unlink()
    assert cli("watch", path, "--store", tmp_path / "store").status == 3
    assert cli("urls", f"{path}@previous", "--store", tmp_path / "store").out == f"{SITE}/1\n"
