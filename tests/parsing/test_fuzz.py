"""Any input gives a result or a `SitemapError`."""

from unittest.mock import patch

import polars as pl
import pytest

import siteatlas
from siteatlas.core.errors import ProblemLog
from siteatlas.core.options import COLUMNS, Options
from siteatlas.model.dates import parse_timestamps
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.document import read_document
from siteatlas.parsing.frames import build_frame
from siteatlas.parsing.site_list import read_site_list
from siteatlas.parsing.tables.values import normalize_dates
from siteatlas.parsing.xml import reader
from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.fuzzing import run_fuzzer
from tests.support.tables import build_parquet, build_workbook, edit_archive

pytestmark = pytest.mark.usefixtures("grammar_for_any_size")
URLSET = build_urlset(
    build_entry("/a?x&amp;y", "<lastmod>2026-01-01</lastmod><changefreq>daily</changefreq><priority>1</priority>"),
    build_entry("/b", f'<xhtml:link rel="alternate" hreflang="de" href="{SITE}/de"/><!-- comment -->'),
    build_entry(
        "/c", "<image:image><image:loc>i</image:loc><image:title><![CDATA[a & b]]></image:title></image:image>"
    ),
    build_entry("/d", '<video:video><video:tag>t</video:tag><video:price currency="EUR">1</video:price></video:video>'),
    build_entry("/e", "<news:news><news:publication><news:name>&#233;</news:name></news:publication></news:news>"),
).encode()
OTHER_XML = [
    ('<?xml version="1.0" encoding="ISO-8859-1"?>' + build_index(f"{SITE}/a.xml", "b.xml")).encode(),
    f"<rss><channel><item><link>{SITE}/a</link><pubDate>1 Mar 2025 10:00</pubDate></item></channel></rss>".encode(),
    b'<feed xml:base="https://example.com/"><entry xml:base="../a/"><link href="./b"/></entry></feed>',
]
XML_TOKENS = (
    b"< > & ]]> ] <![CDATA[ <!-- --> -- <? ?> <url> </url> <loc> </loc> <a:b> <a/> &# &#0; &#127; &#13; &lt; \x7f /> "
    b'xmlns="x" xmlns:a=" <sitemap> </urlset> <item> <lastmod> http:// http://[ <line>7</line> x="y"'
).split()
TABLES = [
    f'Title\n\nURL,Last modified,Priority,Images\n{SITE}/a,31/01/2024,"0,5",{SITE}/i.jpg\n/b,45322,1,\n'.encode(),
    f"Address;Status Code;Canonical;Hostname\n{SITE}/a;200;{SITE}/b;example.com\nexample.com/b;404;;\n".encode(),
    f'{{"loc": "{SITE}/a", "images": [{{"loc": "i"}}], "lastmod": 1}}\n{{"loc": "/b", "videos": "[]"}}'.encode(),
    f'{{"entries": ["{SITE}/a", {{"url": null}}], "complete": false}}'.encode(),
    f"{SITE}/a\t1\n# comment\nwww.example.com\n".encode(),
    f"{SITE}/a\n/b\nexample.com/c\n".encode(),
]
TABLE_TOKENS = rb', ; | " "" [ ] { } # \ud800 null url loc http:// / . sep=; ``` 1e999'.split()
WORKBOOK = build_workbook(Pages=[["URL", "Updated"], [f"{SITE}/a", 45322], [f"{SITE}/b", True]])


def read_all_columns(data):
    result = read_document(DecompressedData(data), (*COLUMNS, "line"), Options(), tables=True)
    frame = build_frame([result.rows], (*COLUMNS, "line"))
    assert frame.height == result.entry_count
    assert build_frame([read_document(DecompressedData(data), ["loc"], Options(), tables=True).rows], ["loc"]).equals(
        frame.select("loc")
    )
    return frame.to_dicts(), result.problems


def test_fuzz_xml_repair():
    run_fuzzer(read_all_columns, [URLSET, *OTHER_XML], XML_TOKENS)


def test_fuzz_grammar_accepts_only_what_lxml_reads_identically():
    def compare_results(data):
        result = read_all_columns(data)
        with patch.object(reader, "is_normalized", return_value=False):
            assert read_all_columns(data) == result

    respelled = URLSET.replace(b"a & b", b"<b>a</b> & b").replace(b"<priority>1</priority>", b"<priority/>")
    run_fuzzer(compare_results, [URLSET, respelled.replace(b'"', b"'").replace(b"'EUR'", b'"EUR"')], XML_TOKENS)


@pytest.mark.parametrize(
    "parse", [read_all_columns, lambda data: read_site_list(data, Options())], ids=["urls", "sites"]
)
def test_fuzz_text_tables(parse):
    run_fuzzer(parse, TABLES, TABLE_TOKENS)


def test_fuzz_binary_tables():
    run_fuzzer(read_all_columns, [WORKBOOK, build_parquet({"url": [f"{SITE}/a"], "date": [1]})], iterations=30)


def test_fuzz_worksheet_xml():
    def read_sheet(sheet):
        read_all_columns(edit_archive(WORKBOOK, "xl/worksheets/sheet1.xml", lambda _: sheet))

    sheets = []
    edit_archive(WORKBOOK, "xl/worksheets/sheet1.xml", lambda sheet: sheets.append(sheet) or sheet)
    run_fuzzer(read_sheet, sheets, b'XFD ZZ 1048576 99999 <c><v>1</v></c> <row> <row/> r=" -1 0'.split(), iterations=30)


def test_fuzz_dates():
    def parse_date(data):
        texts = pl.Series([data.decode(errors="replace")])
        normalized = normalize_dates(texts, pl.Series([1]), "day-first", ProblemLog())
        parse_timestamps(pl.concat([texts, normalized])).to_list()

    samples = (
        b"2025-03-01T10:00:00.5+02:00|Sat, 01 Mar 2025 10:00:00 EST|31/01/24 9:00 pm|March 3rd, 2024|45322|2025-03"
    )
    run_fuzzer(parse_date, samples.split(b"|"), b"0 1 9 60 24 - : + . / T Z".split())


def test_a_reference_completed_by_a_repair_cannot_forge_markup():
    document = siteatlas.parse(build_urlset(build_entry("/a", "<lastmod>&#12\x007;url></lastmod>"), "<a/>"))
    assert document.entries.select("loc", "lastmod").rows() == [(f"{SITE}/a", "%7Furl>")]


@pytest.mark.parametrize(("base", "expected"), [("http://[/", "http://[/a/b"), ("/\x7f\x01/", "/%7F%01/a/b")])
def test_an_invalid_xml_base_is_kept_as_text(base, expected):
    feed = f'<feed xml:base="{base}"><entry xml:base="a/"><link href="b"/></entry></feed>'
    assert siteatlas.parse(feed).entries["loc"].to_list() == [expected]
