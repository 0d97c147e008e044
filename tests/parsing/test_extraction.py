"""The grammar, the normalization and the extractor."""

from unittest.mock import patch

import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.document import read_document
from siteatlas.parsing.frames import get_line_numbers
from siteatlas.parsing.xml import reader
from tests.support.documents import SITE, build_entry, build_urlset, list_paths

pytestmark = pytest.mark.usefixtures("grammar_for_any_size")
IMAGE = "<image:image><image:loc>i</image:loc><image:title><![CDATA[a &amp; b]]></image:title></image:image>"
NEWS = "<news:news><news:title>t</news:title></news:news>"


def count_inspections(children):
    calls = []
    source = DecompressedData(build_urlset(build_entry("/a", children)).encode())
    read_document(source, ["loc"], Options(), inspector=lambda *arguments: calls.append(arguments))
    return len(calls)


@pytest.mark.parametrize(
    "children",
    [
        "",
        "\r\n <lastmod>2026</lastmod> <!-- comment -->",
        f'<priority>1</priority>{NEWS}{IMAGE}<xhtml:link href="b"\n hreflang="de" rel="alternate" />',
    ],
)
def test_a_schema_valid_chunk_is_not_inspected(children):
    assert count_inspections(children) == 0


@pytest.mark.parametrize(
    "children",
    [
        "<priority>1</priority><lastmod>2026</lastmod>",
        "<lastmod>2026</lastmod><lastmod>2026</lastmod>",
        "<lastmod> </lastmod>",
        "<title>t</title>",
        f"{IMAGE}<lastmod>2026</lastmod>",
        NEWS * 2,
        "<image:image><image:title>t</image:title><image:loc>i</image:loc></image:image>",
        '<xhtml:link rel="amphtml" href="b"/>',
    ],
)
def test_any_other_chunk_is_inspected(children):
    assert count_inspections(children) == 1


@pytest.mark.parametrize("unknown_element", ["", '<x:a xmlns:x="urn:x"><lastmod>1999</lastmod></x:a>'])
def test_values_are_decoded_once_with_or_without_normalization(unknown_element):
    link = '<xhtml:link hreflang="x href=" href="&quot;&gt;&amp;lt;"/>'
    fields = f'{unknown_element}<changefreq> a\r\nb > "c" </changefreq><changefreq>second</changefreq>{link}{IMAGE}'
    first, second = siteatlas.parse(build_urlset(build_entry("/caf&#233;&amp;amp;", fields), "/b"))
    assert (first.loc, first.lastmod, first.changefreq) == (f"{SITE}/café&amp;", None, 'a\nb > "c"')
    assert (first.alternates[0].hreflang, first.alternates[0].href) == ("x href=", '">&lt;')
    assert (first.images[0].title, second.changefreq, second.images) == ("a &amp; b", None, ())


def test_common_syntax_outside_the_normal_form_needs_no_lxml():
    fields = (
        "<lastmod/><changefreq /><priority>it's</priority><xhtml:link hreflang='de' href='b'/>"
        "<image:image><image:title><![CDATA[a &amp; b]]></image:title>"
        "<image:caption>\n<![CDATA[<p a='1'><loc/>\n&amp;</p>]]></image:caption></image:image>"
    )
    with patch.object(reader, "normalize_chunk", side_effect=AssertionError):
        [entry] = siteatlas.parse(build_urlset(build_entry("/a", fields)))
    assert (entry.lastmod, entry.changefreq, entry.priority, entry.alternates[0].href) == (None, None, "it's", "b")
    assert (entry.images[0].title, entry.images[0].caption) == ("a &amp; b", "<p a='1'><loc/>\n&amp;</p>")


@pytest.mark.parametrize("max_pending_bytes", [0, 1 << 20])
def test_lines_are_true_across_valid_and_rewritten_chunks(max_pending_bytes):
    entries = [build_entry(f"/{index}", "<a/>" * (index % 7 == 3)) for index in range(60)]
    source = DecompressedData(build_urlset(*entries).replace("<url>", "<url>\n").encode())
    with patch.multiple(reader, CHUNK_BYTES=100, _CHUNKS_PER_GROUP=2, _MAX_PENDING_BYTES=max_pending_bytes):
        rows = read_document(source, ["loc", "line"], Options()).rows
    assert get_line_numbers(rows).to_list() == list(range(3, 123, 2))


@pytest.mark.parametrize(
    ("feed_base", "entry_base", "href", "expected_path"),
    [
        ("", "2026/01/", "oolong", "/blog/2026/01/oolong"),
        ("", "../shop/", "../a/b", "/a/b"),
        ("archive/", "2026/index.html", "a?x=1", "/blog/archive/2026/a?x=1"),
        ("/root/", "", "a", "/root/a"),
        ("", "v1.io/", "a", "/blog/v1.io/a"),
        ("", "2026/", "/top", "/top"),
        ("", "//example.com/other/", "a", "/other/a"),
        (f"{SITE}/x/?a=1&amp;b=2", "y/", "z", "/x/y/z"),
        ("https://other.example/", f"{SITE}/x/", "z", "/x/z"),
        ("", "https://other.example/", f"{SITE}/z", "/z"),
    ],
)
def test_atom_links_are_resolved_against_xml_base(feed_base, entry_base, href, expected_path):
    feed = (
        f'<feed xmlns="http://www.w3.org/2005/Atom" xml:base="{feed_base}">'
        f'<entry xml:base="{entry_base}"><link href="{href}"/></entry></feed>'
    )
    assert list_paths(siteatlas.scan(feed, base_url=f"{SITE}/blog/")) == [expected_path]


def test_xml_base_applies_only_to_its_own_element():
    feed = (
        f'<feed xml:base="{SITE}/"><entry xml:base="a/"><link xml:base="b/" href="c"/></entry>'
        '<entry><link href="d"/></entry></feed>'
    )
    assert list_paths(siteatlas.scan(feed)) == ["/a/b/c", "/d"]


@pytest.mark.parametrize("href", ["v1.io/a", "null/a", "@tea", "%C3%A9", "#top"])
def test_any_reference_is_valid_under_an_absolute_xml_base(href):
    scan = siteatlas.scan(f'<feed xml:base="{SITE}/blog/"><entry><link href="{href}"/></entry></feed>')
    assert (list_paths(scan), scan.problems) == ([f"/blog/{href}"], ())


def test_an_atom_entry_prefers_its_html_link():
    pdf, page = (f'<link type="{name}" href="{SITE}/{name}"/>' for name in ("application/pdf", "text/html"))
    feed = f"<feed><entry>{pdf}{page}</entry><entry>{pdf}</entry></feed>"
    assert list_paths(siteatlas.parse(feed)) == ["/text/html", "/application/pdf"]
