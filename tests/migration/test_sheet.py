"""The review sheet, written and read back."""

import codecs
import gzip

import pytest
import xlsxwriter

import siteatlas
from siteatlas import SitemapError
from tests.support.paths import ROOT

SITES = (ROOT / "examples" / "site", ROOT / "examples" / "site-next")
PAIRS = [("/café", "/b"), ("/c", "/d?x=1")]


def read_plan(data, **options):
    return siteatlas.plan_redirects(from_sheet=data.encode() if isinstance(data, str) else data, **options)


def list_pairs(plan):
    return plan.table.drop_nulls("to").select("from", "to").rows()


@pytest.mark.parametrize(
    "data",
    [
        "from,to\n/café,/b\n/c,/d?x=1\n",
        "/café,/b\n/c,/d?x=1",
        "\n/café\t/b\t301\n/c\t/d?x=1\t301\n",
        "To;From\r\n/b;/café\r\n/d?x=1;/c\r\n;\r\n",
        "Old URL,Notes,New URL\n /café ,fine,/b\u00a0\n\n/gone,,\n/x,,N/A\n/c,,/d?x=1\n",
        "Redirects for the relaunch\n\nSource,Destination\n/café,/b\nSource,Destination\n/c,/d?x=1\n",
        "sep=;\nfrom;to\n/café;/b\n/c;/d?x=1\n",
        "from,to,status\n/café,/b,none\n/c,/d?x=1,review\n",
        codecs.BOM_UTF8 + "from,to\n/café,/b\n/c,/d?x=1\n".encode(),
        "from\tto\n/café\t/b\n/c\t/d?x=1\n".encode("utf-16"),
        "from,to\n/café,/b\n/c,/d?x=1\n".encode("cp1252"),
        gzip.compress("from,to\n/café,/b\n/c,/d?x=1\n".encode(), mtime=0),
    ],
)
def test_a_sheet_as_people_save_it(data):
    plan = read_plan(data)
    assert list_pairs(plan) == PAIRS
    assert plan.complete
    assert plan.export("nginx").count == 2


def test_a_workbook_with_a_title_and_notes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "map.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Ask Marketing", "https://example.com/brief"])
        sheet = book.add_worksheet("Map")
        for index, row in enumerate([["Relaunch"], [], ["From", "To"], *PAIRS]):
            sheet.write_row(index, 1, row)
    assert list_pairs(siteatlas.plan_redirects(from_sheet=tmp_path / "map.xlsx")) == PAIRS


@pytest.mark.parametrize("name", ["plan.csv", "plan.xlsx"])
def test_our_own_sheet_reads_back(cli, tmp_path, name):
    assert cli("redirects", *SITES, "-o", tmp_path / name).status == 0
    assert cli("redirects", "--from-sheet", tmp_path / name).out == cli("redirects", *SITES).out


def test_an_empty_sheet_reads_back():
    assert len(read_plan(siteatlas.plan_redirects(SITES[0], SITES[0]).to_csv())) == 0


def test_paths_and_urls_mix():
    plan = read_plan("from,to\nhttps://example.com/a,/b\n/c,www.example.org/d\n")
    expected = [
        ("https://example.com/a", "https://example.com/b"),
        ("https://example.com/c", "https://www.example.org/d"),
    ]
    assert list_pairs(plan) == expected
    assert list_pairs(read_plan("from,to\n/a,/b", base_url="example.com")) == expected[:1]


def test_filters_choose_rows():
    assert list_pairs(read_plan("from,to\n/a/1,/x\n/a/2,/y\n/b,/z", include="/a/*", exclude="2")) == [("/a/1", "/x")]


@pytest.mark.parametrize("row", ["/b,ask Bob", "b,/c", ",/c", "/b,javascript:alert(1)", "/b,/c /d"])
def test_a_bad_row_is_named_and_the_rest_are_kept(cli, tmp_path, row):
    (tmp_path / "map.csv").write_text(f"from,to\n/a,/z\n{row}\n")
    run = cli("redirects", "--from-sheet", tmp_path / "map.csv", "-f", "netlify")
    assert (run.status, run.out) == (3, "/a  /z  301\n")
    assert "map.csv, line 3" in run.err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "two columns"),
        ("/a\n/b\n", "two columns"),
        ("Neu,Alt\n/a,/b\n", "'Neu', 'Alt'"),
        ("from,to,to\n/a,/b,/c\n", "rename"),
        ("from,to\n/a,/b,c\n", "quotes"),
        ("/a,/b\n/c,/d,e\n", "quotes"),
        (b"\x89PNG\r\n\x1a\n\0\0\xff", "two columns"),
    ],
)
def test_an_ambiguous_sheet_is_refused(data, cause):
    with pytest.raises(SitemapError, match=cause):
        read_plan(data)
