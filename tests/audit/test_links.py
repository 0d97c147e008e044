import json
from collections import Counter

import fastexcel
import polars as pl
import pytest

import siteatlas
from siteatlas.crawling.soft_404 import is_soft_404
from tests.audit.cases import (
    ARTICLE,
    CASES,
    HTML_ALTERNATES,
    PAGE_A,
    PAGE_B,
    AuditCase,
    build_crawl_case,
    build_dated_entry,
    build_linked_page,
    build_redirect,
    build_translated_case,
)
from tests.support.documents import SITE, build_page, build_urlset, write_files
from tests.support.scenarios import Reply

DEFECTIVE_CASE = build_crawl_case(
    {"/a": build_linked_page("A", "/missing"), "/orphan": PAGE_B, "/unlisted": build_linked_page("C", "/missing#top")},
    *map(build_dated_entry, ("/a", "/orphan")),
    links=["/a", "/unlisted"],
)
EXPECTED_DEFECTS = {
    "link-broken": ["/missing"],
    "crawl-page-unlisted": ["/unlisted"],
    "crawl-page-orphaned": ["/orphan"],
}


def list_defects(result):
    """Return the URL paths of the errors and warnings, by rule."""
    return {
        finding.rule: [url and "/" + url.split("/", 3)[-1] for url in finding.occurrences["url"]]
        for finding in result.findings
        if finding.severity != "info"
    }


def test_broken_unlisted_and_orphaned_pages(audit_case):
    result = audit_case(DEFECTIVE_CASE)
    base = audit_case.site.url
    assert (list_defects(result), result.complete) == (EXPECTED_DEFECTS, True)
    assert result.findings[0].examples[0].detail == f"404; linked from {base}/a, {base}/unlisted"
    assert set(Counter(audit_case.site.requests).values()) == {1}


def test_broken_link_names_a_few_of_many_referrers(audit_case):
    pages = {f"/{index}": build_linked_page(f"P{index}", "/missing", "/missing") for index in range(5)}
    (finding,) = audit_case(build_crawl_case(pages)).findings
    assert finding.count == 1 and finding.examples[0].detail.endswith("/2 and 2 more")


def test_external_links_are_requested_only_on_request(audit_case, site):
    other = site()
    case = build_crawl_case({"/a": build_linked_page("A", f"{other.url}/missing")})
    assert (audit_case(case).findings, other.requests) == ((), [])
    (finding,) = audit_case(case, check_external=True).findings
    assert (finding.rule, finding.severity) == ("link-broken", "warning")


@pytest.mark.parametrize("rule", [name for name in CASES if name.startswith("page-")])
def test_page_rules_agree_with_the_pages_option(audit_case, rule):
    case = CASES[rule][0]
    case = AuditCase(case.routes | {"/": build_linked_page("Home", "/a")}, case.options)
    expected = audit_case(case, select="pages")
    result = siteatlas.check(audit_case.site.url, select="pages", follow_links=True, retries=0)
    assert [finding.rule for finding in result.findings] == [finding.rule for finding in expected.findings]
    assert result.pages.rows() == expected.pages.rows()


def test_incomplete_crawl_reports_no_orphan(audit_case):
    result = audit_case(DEFECTIVE_CASE, max_pages=2)
    assert not result.complete and "crawl-page-orphaned" not in list_defects(result)
    assert {"crawl-page-orphaned", "link-broken"} <= {skipped.rule for skipped in result.skipped}


def test_application_shell_reports_no_orphan(audit_case):
    shell = Reply(build_page(body='<div id="root"></div><script src="/app.js"></script>').encode(), "text/html")
    result = audit_case(build_crawl_case({"/": shell, "/a": shell, "/b": shell}, *map(build_dated_entry, ("/a", "/b"))))
    assert (list_defects(result), result.complete) == ({}, False)


def test_site_without_a_sitemap_is_crawled(cli, site, tmp_path):
    live = site({"/": build_linked_page("Home", "/missing")})
    siteatlas.save_crawl(siteatlas.crawl(live.url), tmp_path / "crawl.parquet")
    for source in (live.url, tmp_path / "crawl.parquet"):
        result = cli("check", source, "--follow-links", "-f", "json")
        report = json.loads(result.out)
        rules = {finding["rule"] for finding in report["findings"]}
        assert (result.status, rules) == (1, {"sitemap-not-found", "link-broken", "crawl-page-unlisted"})
        assert "loc-invalid" in {skipped["rule"] for skipped in report["skipped"]}


def test_saved_crawl_is_audited_offline(site, tmp_path):
    live, path = site(DEFECTIVE_CASE.routes), tmp_path / "crawl.parquet"
    siteatlas.save_crawl(siteatlas.crawl(live.url), path)
    live.requests.clear()
    assert (list_defects(siteatlas.check(path)), live.requests) == (EXPECTED_DEFECTS, [])
    newer_sitemap = build_urlset(*(live.url + page for page in ("/", "/a", "/unlisted", "/new")))
    result = siteatlas.check(newer_sitemap, crawl=path, select="crawl")
    assert list_defects(result) == {"crawl-page-unlisted": ["/orphan"], "crawl-page-orphaned": ["/new"]}
    result = siteatlas.check(build_urlset("/a"), crawl=path, select="crawl-page-orphaned")
    assert result.skipped == (("crawl-page-orphaned", "no listed URL is on the crawled site"),)


def test_build_directory_and_workbook(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("siteatlas.net.client.HttpClient.send_request", lambda *_: pytest.fail("the network was used"))
    files = {
        "index.html": build_page(body='<a href="a/index.html">A</a> <a href="page/2/">Next</a>', title="Home"),
        "a/index.html": build_page(body='<a href="../missing.html">Missing</a>', title="A"),
        "page/2/index.html": build_page(title="Page 2"),
        "sitemap.xml": build_urlset("/", "/a/"),
    }
    directory = write_files(tmp_path / "dist", files)
    assert list_defects(siteatlas.check(directory, follow_links=True)) == {"link-broken": ["/missing.html"]}
    assert cli("check", directory, "--follow-links", "-o", tmp_path / "audit.xlsx").status == 1
    sheet = fastexcel.read_excel(tmp_path / "audit.xlsx").load_sheet("Broken links").to_polars()
    assert f"{SITE}/a/index.html" in sheet["source_url"]


def test_temporary_redirect_is_info(audit_case):
    case = build_crawl_case({"/a": PAGE_A, "/account": build_redirect("/a", 302)}, build_dated_entry())
    assert [(finding.rule, finding.severity) for finding in audit_case(case).findings] == [("link-redirect", "info")]


def test_language_versions_are_not_duplicates(audit_case):
    page = build_linked_page("Tea", head=HTML_ALTERNATES, text=ARTICLE)
    assert audit_case(build_crawl_case({"/en": page, "/de": page})).findings == ()


def test_hreflang_target_that_is_broken_or_contradicts_the_sitemap(audit_case):
    head = HTML_ALTERNATES.replace("/de", "/missing")
    entries = (build_dated_entry(path, HTML_ALTERNATES.replace("<link", "<xhtml:link")) for path in ("/en", "/de"))
    result = audit_case(build_translated_case(head, HTML_ALTERNATES, *entries))
    assert list_defects(result) == {"crawl-hreflang-return-missing": ["/en"], "crawl-hreflang-conflict": ["/en"]}


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("404", "", True),
        ("404 Page not found | Tea", "", True),
        ("Tea - Error 404", "", True),
        ("Oops! That page can\u2019t be found.", "", True),
        ("Seite nicht gefunden · Tee", "", True),
        ("Tea", "Sorry, the page you are looking for does not exist. Go home", True),
        ("Peugeot 404", "", False),
        ("Fixing the page not found error", "", False),
        ("Lost and not found", "", False),
        ("404 Not Found - HTTP", "word " * 200, False),
        ("Tea", "If the file does not exist, it is created.", False),
    ],
)
def test_soft_404_detection(title, text, expected):
    columns = {"title": title, "h1": "", "text": text, "word_count": len(text.split()), "status": 200}
    assert (
        pl.select(**{name: pl.lit(value) for name, value in columns.items()}, redirect_url=None)
        .select(is_soft_404())
        .item()
        is expected
    )


def test_follow_links_rejects_a_sample():
    with pytest.raises(siteatlas.SitemapError, match="cannot be combined with sample"):
        siteatlas.check(build_urlset("/a"), follow_links=True, sample=1)
    with pytest.raises(siteatlas.SitemapError, match="check_external requires follow_links"):
        siteatlas.check(build_urlset("/a"), check_external=True)
