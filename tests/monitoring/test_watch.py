import csv
import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas.parsing import document
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset
from tests.support.scenarios import Reply


def build_dated_entry(path, day):
    return build_entry(path, f"<lastmod>2026-01-{day:02}</lastmod>")


@pytest.fixture
def parsed_documents(monkeypatch):
    """The documents that reach the parser."""
    documents, read_document = [], document.read_document

    def record_document(unpacked, *arguments, **keywords):
        documents.append(unpacked.data)
        return read_document(unpacked, *arguments, **keywords)

    monkeypatch.setattr(document, "read_document", record_document)
    return documents


def test_the_first_pass_is_a_baseline_and_the_next_reports_changes(watched):
    watched.publish_sitemaps(a=["/1", build_dated_entry("/2", 1)], b=["/3", "/4"])
    first = watched.get_report("--fail-on", "any")
    assert (first["status"], first["baseline"], first["urls"], first["added"]) == (0, True, 4, [])
    assert first["source"] == watched.source
    watched.publish_sitemaps(a=[build_dated_entry("/2", 2), "/5"], b=["/3", "/4"])
    assert watched.get_changes("--fail-on", "removed") == (1, {"added": ["/5"], "removed": ["/1"], "changed": ["/2"]})
    third = watched.get_report("--fail-on", "any")
    assert (third["status"], third["baseline"], third["summary"]["unchanged"]) == (0, False, 4)


def test_unchanged_children_are_neither_sent_parsed_nor_stored(watched, parsed_documents, monkeypatch):
    watched.publish_sitemaps(a=["/1"], b=["/2", "/1"])
    watched.run_watch()
    files, watched.sent_paths[:], parsed_documents[:] = watched.list_files(), [], []
    monkeypatch.setattr(
        "siteatlas.storage.history.parts.PartStore.read_entries", lambda *_: pytest.fail("entries were loaded")
    )
    summary = watched.get_report()["summary"]
    assert (summary["unchanged"], summary["duplicatesAfter"]) == (2, 1)
    assert (watched.sent_paths, parsed_documents, watched.list_files()) == ([], [], files)


def test_last_modified_is_used_too(watched):
    date = "Thu, 01 Jan 2026 00:00:00 GMT"
    conditions = []

    def handle_request(headers):
        conditions.append(headers.get("If-Modified-Since"))
        return (
            Reply(status=304)
            if conditions[-1] == date
            else Reply(build_urlset("/1").encode(), headers={"Last-Modified": date})
        )

    watched.server.routes["/sitemap.xml"] = handle_request
    assert [watched.get_changes() for _ in range(3)] == [(0, {})] * 3
    assert conditions == [None, date, date]
    assert watched.list_stored_paths() == ["/1"]


def test_the_same_bytes_without_validators_are_not_parsed(watched, parsed_documents):
    watched.server.routes.update({"/sitemap.xml": build_index("{base}/a.xml"), "/a.xml": build_urlset("/1")})
    watched.run_watch()
    parsed_documents.clear()
    assert (watched.get_changes(), parsed_documents) == ((0, {}), [])


def test_new_bytes_with_the_same_entries_are_not_stored(watched):
    for minute in range(3):
        watched.put_document("/sitemap.xml", build_urlset("/1") + f"<!-- made at 12:0{minute} -->")
        watched.run_watch()
    assert len(watched.list_files()) == 3  # A part, a snapshot, and the cache of duplicates.


def test_unchanged_files_of_a_directory_are_not_parsed_again(tmp_path, parsed_documents):
    (tmp_path / "sitemap.xml").write_text(build_index(f"{SITE}/a.xml"))
    (tmp_path / "a.xml").write_text(build_urlset("/1", "/2"))
    siteatlas.watch(tmp_path, store=tmp_path / "store")
    parsed_documents.clear()
    assert (siteatlas.watch(tmp_path, store=tmp_path / "store").changed, parsed_documents) == (False, [])
    (tmp_path / "a.xml").write_text(build_urlset("/1", "/3"))
    [site] = siteatlas.watch(tmp_path, store=tmp_path / "store")
    assert site.diff.removed["loc"].to_list() == [f"{SITE}/2"]


def test_a_304_from_a_new_redirect_target_is_ignored(watched):
    def build_route(*entries):
        reply = Reply(build_urlset(*entries).encode(), headers={"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"})
        return lambda headers: Reply(status=304) if "If-Modified-Since" in headers else reply

    watched.server.routes["/sitemap.xml"] = build_route("/1")
    watched.run_watch()
    watched.server.routes.update(
        {"/sitemap.xml": Reply(status=302, headers={"Location": "/v2"}), "/v2": build_route("/1", "/2")}
    )
    assert watched.get_changes() == (0, {"added": ["/2"]})


def test_pages_that_move_between_children_or_lose_a_duplicate_are_no_change(watched):
    watched.publish_sitemaps(a=["/1", "/2"], b=["/3"], c=["/4", "/1"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/3"], b=["/2"], c=["/4", "/1"])
    assert watched.get_changes() == (0, {})


def test_problems_of_an_unchanged_child_are_still_reported(watched):
    watched.publish_sitemaps(a=["/1", build_entry("None")])
    first, second = watched.get_report(), watched.get_report()
    assert "INVALID_URL" in {problem["code"] for problem in second["problems"]}
    assert second["problems"] == first["problems"]


def test_filters_that_differ_between_passes_change_nothing(watched):
    watched.publish_sitemaps(a=["/blog/1", "/shop/1"], b=["/shop/2"], c=["/shop/3"])
    for options in (["--sitemaps", "a.xml"], ["--include", "/blog/"], [], ["--sitemaps", "!b.xml"], []):
        assert watched.get_changes(*options) == (0, {}), options
    watched.publish_sitemaps(a=[], b=["/shop/2"], c=["/shop/3"])
    assert watched.get_changes("--exclude", "/shop/") == (0, {"removed": ["/blog/1"]})


def test_a_change_in_a_skipped_sitemap_is_reported_when_it_is_next_read(watched):
    watched.publish_sitemaps(a=["/1"], b=["/2"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"], b=["/3"])
    assert watched.get_changes("--sitemaps", "a.xml") == (0, {})
    assert watched.get_changes() == (0, {"added": ["/3"], "removed": ["/2"]})


def test_identity_options_may_differ_between_passes(watched):
    watched.publish_sitemaps(a=["/x", "/x/"])
    watched.run_watch()
    assert watched.get_report("--strip-trailing-slash")["summary"]["duplicatesAfter"] == 1
    assert watched.get_report()["summary"]["duplicatesAfter"] == 0


def test_another_base_url_starts_a_new_baseline(tmp_path):
    (path := tmp_path / "sitemap.xml").write_text(build_urlset("<url><loc>/1</loc></url>"))
    siteatlas.watch(path, store=tmp_path / "store", base_url="https://a.example")
    [site] = siteatlas.watch(path, store=tmp_path / "store", base_url="https://b.example")
    assert site.baseline
    assert not site.changed
    assert "base_url" in site.diff.notes[1]


def test_max_removed_is_a_share_of_the_whole_site(watched):
    other_paths = [f"/p{index}" for index in range(98)]
    watched.publish_sitemaps(a=["/1", "/2"], b=other_paths)
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"], b=other_paths)
    assert watched.run_watch("--max-removed", "2%").status == 0
    watched.publish_sitemaps(a=[], b=other_paths)
    assert watched.run_watch("--max-removed", "0.5%").status == 1


def test_options_that_would_store_part_of_a_site_are_refused(watched):
    with pytest.raises(siteatlas.SitemapError, match="takes no limit"):
        siteatlas.watch(watched.source, store=watched.store, limit=1)


def test_a_snapshot_is_a_source_and_a_truncated_one_is_a_partial_read(tmp_path, cli):
    (path := tmp_path / "sitemap.xml").write_text(build_urlset("/1", "/2", "/3"))
    snapshot, statuses = tmp_path / "now.parquet", []
    for options in ([], ["--limit", "1"], []):
        cli("urls", path, "-o", snapshot, *options)
        statuses.append(cli("watch", snapshot, "--store", tmp_path / "store", "--fail-on", "any").status)
    assert statuses == [0, 3, 0]


@pytest.mark.parametrize("format", ["text", "markdown", "github", "html", "csv", "xlsx"])
def test_every_format_of_diff_covers_every_site(format, tmp_path, cli):
    sources, output = [tmp_path / "one.xml", tmp_path / "two.xml"], tmp_path / "report"
    for pages in (["/old"], []):
        for source in sources:
            source.write_text(build_urlset("/kept", *(f"{page}-{source.stem}" for page in pages)))
        arguments = ["--store", tmp_path / "store", "-f", format, "-o", output, "--fail-on", "removed"]
        assert cli("watch", *sources, *arguments).status == (0 if pages else 1)
        if pages and format not in ("csv", "xlsx"):
            assert "baseline" in output.read_text().lower()
    if format == "xlsx":
        text = "".join(sheet.write_csv() for sheet in pl.read_excel(output, sheet_id=0, raise_if_empty=False).values())
    else:
        text = output.read_text()
    assert "old-one" in text
    assert "old-two" in text
    if format == "csv":
        assert [row["source"] for row in csv.DictReader(text.splitlines())] == list(map(str, sources))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_for_several_sites_shows_each_report(tmp_path, cli):
    playwright = pytest.importorskip("playwright.sync_api")
    sources = [tmp_path / "one.xml", tmp_path / "two.xml"]
    for removed_paths in (["/old"], []):
        for source in sources:
            source.write_text(build_urlset("/kept", *(f"{page}-{source.stem}" for page in removed_paths)))
        cli("watch", *sources, "--store", tmp_path / "store", "-o", tmp_path / "report.html")
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        arguments = [*flags, "--disable-component-update", "--disable-sync"]
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=arguments).new_page()
        page.goto((tmp_path / "report.html").as_uri())
        for index, source in enumerate(sources):
            frame = page.locator("iframe").nth(index).content_frame
            playwright.expect(frame.get_by_text(f"old-{source.stem}").first).to_be_visible()


pages = st.lists(st.tuples(st.sampled_from("pqrstu"), st.integers(1, 2)), max_size=4)
edits = st.lists(st.tuples(st.sampled_from("abc"), pages, st.permutations("abc")), min_size=2, max_size=3)


@settings(max_examples=12)
@given(st.fixed_dictionaries(dict.fromkeys("abc", pages)), edits)
def test_a_pass_reports_the_same_as_a_full_diff(children, edits):
    with tempfile.TemporaryDirectory() as name:
        directory, before = Path(name), None
        for child, entries, order in edits:
            children[child] = entries
            (directory / "sitemap.xml").write_text(build_index(*(f"{SITE}/{child_name}.xml" for child_name in order)))
            for child_name, listed in children.items():
                (directory / f"{child_name}.xml").write_text(
                    build_urlset(*(build_dated_entry(f"/{page}", day) for page, day in listed))
                )
            [site], current = siteatlas.watch(directory, store=directory / "store"), siteatlas.scan(directory)
            actual, expected = (
                site.diff.to_dict(),
                siteatlas.diff(current if before is None else before, current).to_dict(),
            )
            for key in ("summary", "added", "removed", "changed", "duplicates", "moved"):
                assert actual[key] == expected[key]
            before = current


@pytest.mark.parametrize(("target", "expected_status"), [("/unchanged", 0), ("/missing", 1)])
def test_a_redirect_may_lead_to_a_page_of_an_unchanged_sitemap(watched, tmp_path, target, expected_status):
    watched.publish_sitemaps(a=["/1", "/old"], b=["/unchanged"])
    watched.run_watch()
    watched.publish_sitemaps(a=["/1"], b=["/unchanged"])
    (tmp_path / "_redirects").write_text(f"/old {target} 301\n")
    assert watched.run_watch("--redirects", tmp_path / "_redirects").status == expected_status


def test_a_crawl_is_watched_and_a_failed_page_hides_what_it_links_to(watched):
    def serve_page(path, *links):
        body = "".join(f'<a href="{link}">Link</a>' for link in links)
        watched.server.routes[path] = Reply(build_page(body=f"<p>{path}</p>{body}").encode(), "text/html")

    def count_changes():
        report = watched.get_report("--follow-links")
        return report["status"], *(report["summary"][name] for name in ("added", "removed", "unknown"))

    watched.source = watched.server.url
    for path, *links in (("/", "/a"), ("/a", "/b"), ("/b",)):
        serve_page(path, *links)
    assert count_changes() == (0, 0, 0, 0)
    watched.fail_path("/a")
    assert [count_changes() for _ in range(2)] == [(3, 0, 0, 2)] * 2
    serve_page("/a")
    assert count_changes() == (0, 0, 1, 0)
