"""Exports of analytics tools and crawlers."""

import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.document import read_document
from siteatlas.parsing.frames import build_frame
from tests.support.documents import SITE, list_paths
from tests.support.tables import build_parquet, build_workbook

GA4_PREAMBLE = "# ----------\n# Pages and screens\n# Property: Tea, Inc.\n# ----------\n# \n# Start date: 20260101\n"


@pytest.mark.parametrize(
    "export",
    [
        "Full page URL,Views\nexample.com/a,3\nexample.com/grüner tee,5\n",
        "Vollständige Seiten-URL;Aufrufe\nexample.com/a;3\nexample.com/grüner tee;5\n",
        "Views\tWhere\n3\texample.com/a\n5\texample.com/grüner tee\n",
        f"{GA4_PREAMBLE}Page path and screen class,Views\n/a,3\n(not set),1\n/grüner tee,5\n",
        f"{GA4_PREAMBLE}\nLanding page + query string,Sessions\n,8,Grand total\n/a,3\n/grüner tee,5\n",
        'Page,Pageviews\n/a,"1,003"\n/grüner tee,5\n,"1,008"\n\nDay Index,Pageviews\n1/1/26,8\n',
        f"Page path,Page location,Views\n/a,{SITE}/a,3\n/grüner tee,{SITE}/grüner tee,5\n",
    ],
)
def test_an_analytics_report_gives_its_pages(export):
    scan = siteatlas.scan(export.encode(), base_url=SITE)
    assert (list_paths(scan), scan.complete) == (["/a", "/grüner tee"], True)


def test_a_path_is_joined_to_its_hostname():
    export = b"Hostname,Page path,Views\nshop.example.com,/a,3\nwww.example.com,/a,2\n(not set),/b,1\n"
    expected = ["https://shop.example.com/a", "https://www.example.com/a", "/b"]
    assert list_paths(siteatlas.scan(export, base_url=SITE)) == expected


CRAWL = [
    ["Address", "Content Type", "Status Code", "Indexability", "Meta Robots 1", "Canonical Link Element 1"],
    [f"{SITE}/café", "text/html; charset=UTF-8", "200", "Indexable", "max-image-preview:none", f"{SITE}/caf%C3%A9"],
    [f"{SITE}/guide.pdf", "application/pdf", "200", "Indexable", "", ""],
    [f"{SITE}/gone", "text/html", "404", "Non-Indexable", "", ""],
    [f"{SITE}/site.css", "text/css", "200", "Indexable", "", ""],
    [f"{SITE}/private", "text/html", "200", "Non-Indexable", "", ""],
    [f"{SITE}/tag", "text/html", "200", "", "follow, NOINDEX", ""],
    [f"{SITE}/copy", "text/html", "200", "", "", f"{SITE}/"],
]


@pytest.mark.parametrize(
    "export",
    [
        "\n".join(",".join(f'"{cell}"' for cell in row) for row in CRAWL).encode(),
        build_workbook(First=CRAWL[:4], Second=CRAWL[:1] + CRAWL[4:]),
        build_parquet({name: list(cells) for name, *cells in zip(*CRAWL, strict=True)}),
    ],
    ids=["csv", "xlsx", "parquet"],
)
def test_a_crawler_export_says_why_a_row_is_no_indexable_page(export):
    rows = read_document(DecompressedData(export), ["exclusion_reason"], Options(), tables=True).rows
    expected = [None, None, "status", "content-type", "non-indexable", "non-indexable", "canonical"]
    assert build_frame([rows], ["exclusion_reason"]).to_series().to_list() == expected
