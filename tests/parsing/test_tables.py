"""Tables as people and tools really save them."""

import gzip
from datetime import date, datetime

import polars as pl
import pytest

import siteatlas
from tests.support.documents import SITE, list_paths
from tests.support.tables import build_workbook

A, B = f"{SITE}/a", f"{SITE}/café"


@pytest.mark.parametrize(
    "data",
    [
        f"Address,Content Type,Status Code,Canonical Link Element 1\n{A},text/html,200,{B}\n{B},text/html,200,{B}\n",
        f'"Internal - All"\n"Address","Title"\n"{A}","One, two"\n"{B}","Line\nbreak"\n',
        f"Top pages;Clicks;CTR\r\n{A};10;1,5%\r\n\r\n{B};3;2,0%\r\nTotal;13;\r\n;;\r\n",
        f"Export\nProperty,{SITE}/\n\nClicks\tURL \n1\t{A}\n2\t {B}\n",
        f"sep=;\nid;Ziel\n1;{A}\n2;{B}\n",
        f'title, url\n"One, two", "{A}"\n5" nails, {B}\n',
        f"URL\n{A}\n{B}\n",
        f'"{A}"\n"{B}"\n',
        f"{A},2026-01-01\n{B},2026-01-02\n",
        f"{A}\t200\n{B}\t404\n",
        f'{{"url": "{A}"}}\n\n{{"url": "{B}", "status": 200}}\n',
        f'```jsonl\r{{"url": "{A}"}}\r// a comment\r{{"url": "{B}"}}\r```',
        f'["{A}", "{B}"]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_url_column_is_found(data, encoding):
    scan = siteatlas.scan(data.encode(encoding))
    assert (list_paths(scan), scan.complete) == (["/a", "/café"], True)


@pytest.mark.parametrize("title", ["", "URL\n", "Our pages, January\n"])
def test_commas_in_a_plain_list_stay_in_the_urls(title):
    urls = [f"{SITE}/map/@1.5,2.5", f"{SITE}/p;id=1", f"{SITE}/tags/a,b"]
    assert siteatlas.scan((title + "\n".join(urls)).encode()).entries["loc"].to_list() == urls


def test_an_unquoted_separator_never_splits_a_url():
    with pytest.raises(siteatlas.SitemapError, match="row 3 has more cells"):
        siteatlas.scan(f"url,status\n{A},200\n{SITE}/x,y,200\n".encode())


def test_a_wider_row_without_a_header_never_splits_a_url():
    with pytest.raises(siteatlas.SitemapError, match="row 2 has more cells"):
        siteatlas.scan(b"/a,/b\n/c,/d,e\n", column="2")


def test_two_url_columns_require_the_column_option():
    data = f"Source,Destination\n{A},{B}\n".encode()
    with pytest.raises(siteatlas.SitemapError, match=r"'Source', 'Destination'.*column"):
        siteatlas.scan(data)
    assert [list_paths(siteatlas.scan(data, column=name)) for name in ("destination", "1")] == [["/café"], ["/a"]]
    with pytest.raises(siteatlas.SitemapError, match="no column 'nope'"):
        siteatlas.scan(data, column="nope")


@pytest.mark.parametrize(
    "text", ["31/01/2024", "1/31/2024", "31.01.2024", "2024/01/31", "31 Jan 2024", "January 31, 2024", "45322"]
)
def test_dates_and_decimals_as_typed(text):
    scan = siteatlas.scan(f"URL;Last Modified;Priority\n{A};{text};0,5\n".encode())
    assert scan.entries.select("lastmod", "priority").row(0) == ("2024-01-31", "0.5")


def test_an_ambiguous_date_is_never_guessed():
    data = f"url,lastmod\n{A},01/02/2024\n".encode()
    scan = siteatlas.scan(data)
    assert scan.entries.select("lastmod", "modified").row(0) == ("01/02/2024", None)
    assert [(problem.line, "date_order" in problem.reason) for problem in scan.problems] == [(2, True)]
    assert siteatlas.scan(data, date_order="day-first").entries["lastmod"][0] == "2024-02-01"
    assert siteatlas.scan(data + f"{B},12/25/2024\n".encode()).entries["lastmod"][0] == "2024-01-02"


def test_a_workbook_with_one_sheet_of_urls():
    pages = [
        ["Pages"],
        [],
        ["Top pages", "Clicks", "Updated"],
        [A, 3, date(2024, 2, 1)],
        [B, 4, datetime(2024, 2, 1, 9)],
    ]
    scan = siteatlas.scan(build_workbook(Queries=[["Query", "Clicks"], ["tea", 1]], Pages=pages))
    assert scan.entries.select("loc", "modified").rows(named=False)[0][0] == A
    assert [(entry.modified.day, entry.modified.hour) for entry in scan] == [(1, 0), (1, 9)]


def test_sheets_with_different_lists_require_the_column_option():
    data = build_workbook(Old=[["Old URL"], [A]], New=[["New URL"], [B]])
    with pytest.raises(siteatlas.SitemapError, match="several sheets"):
        siteatlas.scan(data)
    assert list_paths(siteatlas.scan(data, column="New URL")) == ["/café"]


def test_parquet_and_data_frames(tmp_path):
    frame = pl.DataFrame({"rank": [1, 2], "page": [A, B], "updated": [date(2024, 1, 2), None]})
    frame.write_parquet(tmp_path / "list [1].bin")
    for source in (frame, frame.lazy(), tmp_path / "list [1].bin", frame.to_dicts()):
        assert siteatlas.scan(source).entries.select("loc", "lastmod").rows() == [(A, "2024-01-02"), (B, None)]


@pytest.mark.parametrize(
    "data",
    [
        f"Address,Title\n{SITE}/a,The <feed> element\n{SITE}/b,Tea\n".encode(),
        f"# Copied from a <urlset>\n{SITE}/a\n{SITE}/b\n".encode(),
        f'url\ttitle\n{SITE}/a\t"Best" tea\n{SITE}/b\tTea\n'.encode(),
        f'{{"url": "{SITE}/", "pages": [{{"url": "{SITE}/a"}}, {{"url": "{SITE}/b"}}]}}'.encode(),
        gzip.compress(f"{SITE}/a\n".encode()) + bytes(8) + gzip.compress(f"{SITE}/b\n".encode()),
    ],
    ids=["tag-in-cell", "tag-in-comment", "unquoted-tsv", "wrapped-records", "padded-gzip"],
)
def test_every_url_is_read(data):
    scan = siteatlas.scan(data)
    assert (list_paths(scan), scan.complete) == (["/a", "/b"], True)


def test_several_urls_on_one_line_are_reported_as_lost():
    scan = siteatlas.scan(f"{SITE}/a\n{SITE}/b {SITE}/c\n")
    assert (list_paths(scan), scan.complete) == (["/a"], False)
