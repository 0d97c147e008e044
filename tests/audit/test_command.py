import csv
import io
import json

import fastexcel
import pytest
import xlsxwriter
from lxml import etree

from siteatlas.audit.rules import RULES
from tests.audit.cases import (
    TWO_CHILD_INDEX,
    VALID_URLSET,
    build_case,
    build_dated_entry,
    build_page_reply,
    build_sitemap_case,
)
from tests.support.commands import run_process
from tests.support.documents import SITE, build_entry, build_urlset

INVALID_DATE, INVALID_PRIORITY = "<lastmod>soon</lastmod>", "<priority>7</priority>"


@pytest.fixture
def write_sitemap(tmp_path):
    def write_entries(*entries):
        (tmp_path / "sitemap.xml").write_text(build_urlset(*entries), encoding="utf-8")
        return tmp_path / "sitemap.xml"

    return write_entries


def parse_findings(result):
    return {finding["rule"]: finding for finding in json.loads(result.out)["findings"]}


def test_json_has_the_documented_shape(write_sitemap):
    path = write_sitemap(build_entry("/a", INVALID_PRIORITY), build_entry("/b", INVALID_DATE))
    result = run_process("check", path, "-f", "json")
    report = json.loads(result.out)
    assert (result.status, result.err, report["complete"]) == (1, "", True)
    assert report["summary"] == {"error": 1, "warning": 1, "info": 0, "urls": 2, "sitemaps": 1, "pagesChecked": 0}
    assert report["findings"][0]["examples"] == [
        {"url": f"{SITE}/b", "sitemap": str(path), "line": 3, "detail": "soon"}
    ]
    assert "loc-other-origin" in [item["rule"] for item in report["skipped"]]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([], 1),
        (["--fail-on", "never"], 0),
        (["--ignore", "lastmod-*"], 0),
        (["--ignore", "lastmod-invalid", "--fail-on", "warning"], 1),
        (["--select", "hreflang,priority-invalid"], 0),
        (["--select", "entry", "--ignore", "priority-invalid"], 1),
        (["--select", "lastmod-invalld"], 2),
        (["--sample", "0"], 2),
    ],
)
def test_gate_status(cli, write_sitemap, arguments, status):
    assert cli("check", write_sitemap(build_entry("/a", INVALID_DATE + INVALID_PRIORITY)), *arguments).status == status


def test_exit_status_precedence(cli, site):
    live = site(build_sitemap_case(TWO_CHILD_INDEX, a=VALID_URLSET).routes)
    assert cli("check", live.url, "--fail-on", "never", "--ignore", "fetch-failed").status == 3
    result = cli("check", site().url, "-f", "json")
    assert (result.status, list(parse_findings(result))) == (2, ["sitemap-not-found"])


def test_accept_fails_only_new_occurrences(cli, write_sitemap, tmp_path):
    report_path, entries = tmp_path / "known.json", [build_entry(f"/{index}", INVALID_DATE) for index in range(40)]
    cli("check", write_sitemap(*entries), "-o", report_path)
    assert cli("check", write_sitemap("/fine", *reversed(entries)), "--accept", report_path).status == 0
    result = cli(
        "check", write_sitemap(*entries[5:], build_entry("/new", INVALID_DATE)), "--accept", report_path, "-f", "json"
    )
    finding = parse_findings(result)["lastmod-invalid"]
    assert (result.status, finding["count"], finding["accepted"]) == (1, 36, 35)
    assert finding["examples"][0]["url"] == f"{SITE}/new"


def test_a_finding_without_fingerprints_is_not_accepted_by_count(cli, write_sitemap, tmp_path):
    report_path = tmp_path / "known.json"
    report_path.write_text(
        json.dumps({"findings": [{"rule": "lastmod-invalid", "severity": "error", "count": 2}]}), "utf-16"
    )
    for count, status in ((2, 1), (3, 1)):
        assert (
            cli(
                "check",
                write_sitemap(*(build_entry(f"/{index}", INVALID_DATE) for index in range(count))),
                "--accept",
                report_path,
            ).status
            == status
        )


@pytest.mark.parametrize("text", ["", "[]", '{"findings": [1]}', '{"summary": {}}', '{"findings": [], "version": 9}'])
def test_accept_rejects_invalid_reports(cli, write_sitemap, tmp_path, text):
    (tmp_path / "x.json").write_text(text)
    result = cli("check", write_sitemap("/a"), "--accept", tmp_path / "x.json")
    assert (result.status, "x.json" in result.err) == (2, True)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_crawl_export_gives_unlisted_and_orphaned_pages(cli, write_sitemap, tmp_path, extension):
    rows = [
        ("Internal - All",),
        ("Address", "Content Type", "Status Code", "Indexability"),
        (f"{SITE}/both", "text/html", 200, "Indexable"),
        (f"{SITE}/gone", "text/html", 404, ""),
        (f"{SITE}/cart", "text/html", 200, "Non-Indexable"),
        (f"{SITE}/logo", "image/png", 200, "Indexable"),
        ("https://example.org/", "text/html", 200, "Indexable"),
        (f"{SITE}/unlisted", "text/html", 200, "Indexable"),
    ]
    export = tmp_path / f"crawl.{extension}"
    if extension == "csv":
        export.write_text("\r\n".join(";".join(map(str, row)) for row in rows), "utf-8-sig", newline="")
    else:
        with xlsxwriter.Workbook(export) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    findings = parse_findings(
        cli("check", write_sitemap("/both", "/orphan"), "--crawl", export, "--select", "crawl", "-f", "json")
    )
    assert {
        rule: [(example["url"], example["line"]) for example in item["examples"]] for rule, item in findings.items()
    } == {
        "crawl-page-unlisted": [(f"{SITE}/unlisted", 8)],
        "crawl-page-orphaned": [(f"{SITE}/orphan", 3)],
    }


def test_csv_and_xlsx_have_every_occurrence_and_page(cli, site, tmp_path):
    entries = [build_dated_entry(f"/{index}", lastmod="=1+1") for index in range(30)]
    live = site(build_case(*entries, build_dated_entry("/fine"), routes={"*": build_page_reply()}).routes)
    rows = list(csv.DictReader(io.StringIO(cli("check", live.url, "--pages", "-f", "csv").out)))
    assert [(row["rule"], row["detail"], row["status"]) for row in rows] == [
        *[("lastmod-invalid", "'=1+1", "200")] * 30,
        ("", "", "200"),
    ]
    cli("check", live.url, "--pages", "-o", tmp_path / "audit.xlsx")
    workbook = fastexcel.read_excel(tmp_path / "audit.xlsx")
    assert [workbook.load_sheet(name).height for name in ("Findings", "Pages")] == [30, 31]


def test_junit_failures_match_the_gate(cli, write_sitemap):
    suite = etree.fromstring(
        cli("check", write_sitemap(build_entry("/a", INVALID_DATE + INVALID_PRIORITY)), "-f", "junit").out.encode()
    )[0]
    assert suite.xpath("testcase[failure]/@name") == ["lastmod-invalid"]
    assert suite.xpath("testcase[system-out]/@name") == ["priority-invalid"]
    assert (suite.get("tests"), suite.get("failures")) == (str(len(RULES)), "1")


def test_github_annotates_the_line_and_writes_a_summary(cli, write_sitemap, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    monkeypatch.chdir(write_sitemap("/a", build_entry("/b", INVALID_DATE)).parent)
    assert cli("check", "sitemap.xml", "-f", "github").out.startswith(
        "::error file=sitemap.xml,line=3,title=lastmod-invalid::"
    )
    assert "`lastmod-invalid`" in (tmp_path / "summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("format", ["text", "markdown", "html", "github", "junit"])
def test_site_text_is_escaped(cli, write_sitemap, format):
    markup = "<lastmod>&lt;img src=x onerror=y&gt;\u009b31m\n::error::forged</lastmod>"
    out = cli("check", write_sitemap(build_entry("/a", markup)), "-f", format).out
    assert "lastmod-invalid" in out and "\n::error::forged" not in out
    assert format == "html" or "\u009b" not in out
    assert format in ("text", "github") or "<img src=x" not in out


def test_rules_lists_and_explains(cli):
    assert len(cli("rules").out.splitlines()) == len(json.loads(cli("rules", "-f", "json").out)) == len(RULES)
    assert all(word in cli("rules", "news-stale").out for word in ("warning", "Why", "Fix", "https://"))
    result = cli("rules", "news-stal")
    assert (result.status, "did you mean news-stale?" in result.err) == (2, True)
