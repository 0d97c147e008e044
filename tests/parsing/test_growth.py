"""Small files that describe huge tables give their URLs, or `LIMIT_EXCEEDED`."""

import gzip
import json
import sys

import polars as pl
import pytest

import siteatlas
from tests.support.documents import SITE, build_urlset, list_paths
from tests.support.tables import build_parquet, build_workbook, edit_archive

A = f"{SITE}/a"
LAST_ROW, LAST_COLUMN = 1_048_575, 16_383


@pytest.mark.parametrize("position", [(LAST_ROW, 200), (LAST_ROW, LAST_COLUMN), (5_000, LAST_COLUMN)])
def test_a_stray_far_cell_is_harmless(position):
    stray = {position: "x"}
    scan = siteatlas.scan(build_workbook(Notes=stray, Pages={(0, 0): "URL", (1, 0): A, **stray}))
    assert (list_paths(scan), scan.problems) == (["/a"], ())


def test_a_compacted_sheet_keeps_its_row_numbers():
    cells = {(0, 30): "URL", (1, 30): A, (500_000, 30): "Total", (900_000, 30): f"{SITE}/b", (LAST_ROW, 900): 1}
    scan = siteatlas.scan(build_workbook(Pages=cells))
    assert (list_paths(scan), [problem.line for problem in scan.problems]) == (["/a", "/b"], [500_001])


def test_blank_lines_keep_later_line_numbers():
    scan = siteatlas.scan(gzip.compress(f"{A}\n".encode() + b"\n" * 9_000_000 + f"Total\n{SITE}/b".encode(), 1))
    assert (list_paths(scan), [problem.line for problem in scan.problems]) == (["/a", "/b"], [9_000_002])


def test_trailing_empty_rows_of_a_csv_file_are_not_counted():
    data = f"url{',x' * 30}\n{A},1\n".encode() + (b"," * 30 + b"\n") * 400_000
    assert list_paths(siteatlas.scan(data)) == ["/a"]


def build_diagonal_sheet():
    return build_workbook(Pages={(index, index): A for index in range(4_000)})


def build_repeated_shared_string():
    data = build_workbook(Pages=[[A]] * 20_000)
    return edit_archive(data, "xl/sharedStrings.xml", lambda xml: xml.replace(b"/a<", b"/" + b"a" * 100_000 + b"<"))


@pytest.mark.parametrize(
    "build_input",
    [
        build_diagonal_sheet,
        pytest.param(
            build_repeated_shared_string, marks=pytest.mark.skipif(sys.platform != "linux", reason="no rlimit")
        ),
        pytest.param(lambda: build_urlset(*(f"<p{n}:a/>" for n in range(300))), id="prefixes"),
        pytest.param(lambda: build_urlset(A, "\n" * 20_000_000), id="blank-xml-lines"),
        pytest.param(lambda: f"<rss>{'<item><link>' * 9}{A}{'</link></item>' * 9}</rss>", id="nested-entries"),
        pytest.param(
            lambda: f"<feed xml:base='{A * 20_000}'>{'<entry><link href="a"/></entry>' * 400}</feed>", id="base"
        ),
        pytest.param(lambda: build_urlset("<url><loc>a</loc></url>" * 1_000_001), id="relative-entries"),
        pytest.param(lambda: f"url{',x' * 999}\n{A}{',' * 999}{'\n' * 50_000}{A}".encode(), id="wide-blank-rows"),
        pytest.param(lambda: json.dumps([{"url": A, f"key{n}": 1} for n in range(5_000)]).encode(), id="distinct-keys"),
        pytest.param(lambda: b"[" + b"{}," * 3_000_000 + b"{}]", id="empty-records"),
        pytest.param(lambda: f"{A}\n".encode() + b"x\n" * 1_100_000, id="invalid-lines"),
        pytest.param(lambda: f"url{',' * 50_000}\n{A},\n".encode(), id="empty-columns"),
        pytest.param(lambda: b"/\n" * 2_200_000, id="short-lines"),
        pytest.param(
            lambda: build_parquet({"url": pl.repeat(None, 11_000_000, dtype=pl.Boolean, eager=True)}), id="nulls"
        ),
    ],
)
def test_a_disproportionate_table_is_refused(build_input):
    with pytest.raises(siteatlas.SitemapError) as caught:
        siteatlas.scan(build_input())
    assert caught.value.code == "LIMIT_EXCEEDED"
