"""Damaged XML gives the URLs that its author intended, and a report of the damage."""

import gzip

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_index, build_urlset, list_paths
from tests.support.scenarios import NS

A, B, C = build_entry("/a"), build_entry("/b"), build_entry("/c")
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


@pytest.mark.parametrize(
    "entry",
    [
        f"<url<loc>{SITE}/b</loc></url>",
        f"<url><loc>{SITE}/b</loc>",
        f"<loc>{SITE}/b</loc></url>",
        f"<loc>{SITE}/b</loc>",
        f"<url><loc>{SITE}/b</url>",
        f"<url><loc>{SITE}/b<lastmod>2026-01-01</lastmod></url>",
        f"<url><loc>{SITE}/b<loc></url>",
        f"<url><loc>{SITE}/b</lco></url>",
        f"<url><loc>{SITE}/b</LOC></url>",
        f"<url><loc>{SITE}/b</ loc></url>",
        f"<url><loc>{SITE}/b/loc></url>",
        f"<url><loc>{SITE}/b</loc</url>",
        f"<url><loc{SITE}/b</loc></url>",
        f"<url>loc>{SITE}/b</loc></url>",
        f"<url><loc>{SITE}/b</loc><url>",
        f"<URL><LOC>{SITE}/b</LOC></URL>",
        f"<url>{SITE}/b</url>",
        f"<url><location>{SITE}/b</location></url>",
        f"<url><url><loc>{SITE}/b</loc></url></url>",
        f"<url><loc><![CDATA[{SITE}/b</loc></url>",
        f"<url><loc><![CDATA[{SITE}/b]]</loc></url>",
        f"{B}</url></url>",
        f"{B}<br><b>Notice</b>: undefined index in <i>map.php",
        f"<!-- never closed {B}",
        f"<!-- two -- dashes -->{B}",
        f'<?xml version="1.0"?>{B}',
        build_entry("/b", '<xhtml:link rel=alternate" hreflang="de" href="https://example.com/de/b"/>'),
        build_entry("/b", '<xhtml:link rel="alternate" hreflang="de" href="https://example.com/de/b">'),
        build_entry("/b", "<image:image><image:title>1 < 2 ]]></image:title></image:image>"),
        build_entry("/b", "<image:image><image:title>a\x0bb&#0;&#xD800;</image:title></image:image>"),
        build_entry("/b", "<mobile:mobile/>"),
        build_entry("/b", "<lastmod>2026-01-01"),
        build_entry("/b\x00"),
    ],
)
def test_whole_urls_survive_any_markup(entry):
    document = siteatlas.parse(build_urlset(A, entry, C))
    assert list_paths(document) == ["/a", "/b", "/c"]
    assert document.complete
    assert {problem.line for problem in document.problems} & {3, 4}


def test_ampersands_and_entities():
    document = siteatlas.parse(build_urlset("/q?x=1&copy=2", "/caf&eacute;", "/z?a=1&amp;b=2&c;d", "/n?x&#38;y&#"))
    assert list_paths(document) == ["/q?x=1&copy=2", "/café", "/z?a=1&b=2&c;d", "/n?x&y&#"]
    assert [problem.line for problem in document.problems] == [2, 3, 4, 5]
    assert document.complete


def test_repair_leaves_cdata_and_comments_alone():
    data = build_urlset("/a?x&y", f"<url><loc><![CDATA[{SITE}/b?x&amp;y&z]]></loc></url>", f"<!-- & {C} -->", "<url>")
    assert list_paths(siteatlas.parse(data)) == ["/a?x&y", "/b?x&amp;y&z"]


def test_a_forbidden_character_inside_a_url_is_escaped_not_dropped():
    assert list_paths(siteatlas.parse(build_urlset("/a\x0bb", "/c&#1;d", "/e\x7ff", "/g&#127;h"))) == [
        "/a%0Bb",
        "/c%01d",
        "/e%7Ff",
        "/g%7Fh",
    ]


@pytest.mark.parametrize(
    "first",
    [
        f"<url><loc><![CDATA[{SITE}/a</loc></url>",
        build_entry("/a", "<news:news><news:title><![CDATA[cu</news:title></news:news>"),
    ],
)
def test_open_cdata_does_not_swallow_the_next_entries(first):
    document = siteatlas.parse(
        build_urlset(first, B, build_entry("/c", "<news:news><news:title><![CDATA[x]]></news:title></news:news>"))
    )
    assert (list_paths(document), [problem.line for problem in document.problems]) == (["/a", "/b", "/c"], [2])


@pytest.mark.parametrize("filler", ["<a/>" * 4_000_001, "& " * 1_000_001], ids=["tags", "errors"])
def test_xml_past_a_fixed_limit_is_refused(filler):
    with pytest.raises(siteatlas.SitemapError) as caught:
        siteatlas.parse(build_urlset(filler))
    assert caught.value.code == "LIMIT_EXCEEDED"


def test_angle_bracket_in_a_url():
    assert list_paths(siteatlas.parse(build_urlset("/q?size=<10", "/r?t=<b>"))) == ["/q?size=<10", "/r?t=<b>"]


@pytest.mark.parametrize(
    "truncated",
    [f"<url><loc>{SITE}/lo", f"<url><loc>{SITE}/lo<br /><b>Fatal error</b> in x.php", f"<url><loc><![CDATA[{SITE}/lo"],
)
@pytest.mark.parametrize("remainder", ["", f"\n{C}</urlset>"])
def test_a_truncated_url_is_dropped(truncated, remainder):
    document = siteatlas.parse(f'<urlset xmlns="{NS}">\n{A}\n{truncated}{remainder}')
    assert list_paths(document) == (["/a", "/c"] if remainder else ["/a"])
    assert not document.complete


def test_a_truncated_field_is_dropped_and_its_url_kept():
    document = siteatlas.parse(f'<urlset xmlns="{NS}"><url><loc>{SITE}/a</loc><priority>0.5</priority><lastmod>2026-01')
    assert document.entries.select("loc", "priority", "lastmod").rows() == [(f"{SITE}/a", "0.5", None)]


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        (f"\n\n{DECLARATION}", "", {"leading-whitespace"}),
        (f"\ufeff{DECLARATION}", "<!-- cached -->\n", set()),
        ('<?xml version="1.0 encoding="UTF-8"?>', "", {"xml-malformed"}),
        (f"Warning: x in <b>y.php</b><br>\n{DECLARATION}", "", {"xml-malformed"}),
        ("```xml\n", "\n```", {"xml-malformed"}),
        ("", "<script>track()</script>\0\0", {"xml-malformed"}),
        ('<!DOCTYPE urlset SYSTEM "file:///nowhere.dtd">', "", {"doctype-present"}),
    ],
)
def test_text_around_the_document(before, after, kinds):
    document = siteatlas.parse((before + build_urlset(A) + after).encode())
    assert (list_paths(document), document.complete) == (["/a"], True)
    assert {problem.kind for problem in document.problems} == kinds


@pytest.mark.parametrize(
    "data",
    [
        f"{DECLARATION}{build_urlset(A)}\n{DECLARATION}{build_urlset(B)}",
        f"{build_urlset(A)}\n{B}",
        f"{A}\n{B}",
        build_urlset(build_urlset(A), B),
        build_urlset(A, B).replace("</urlset>", "<urlset>"),
        build_urlset(f"<url><loc>{SITE}/a</loc><loc>{SITE}/b</loc></url>"),
        build_urlset(A, B).replace(f'"{NS}"', f"“{NS}”"),
    ],
)
def test_wrong_structure(data):
    document = siteatlas.parse(data)
    assert (list_paths(document), document.complete, bool(document.problems)) == (["/a", "/b"], True, True)


@pytest.mark.parametrize(
    "namespace", ["", NS.replace("http", "https"), f"{NS}/", "http://www.google.com/schemas/sitemap/0.84"]
)
def test_similar_namespace(namespace):
    document = siteatlas.parse(build_urlset(A).replace(f'xmlns="{NS}"', namespace and f'xmlns="{namespace}"'))
    assert list_paths(document) == ["/a"]
    assert [NS in problem.reason for problem in document.problems] == [True]


def test_entries_that_leave_the_namespace():
    document = siteatlas.parse(build_urlset(f'<url xmlns=""><loc>{SITE}/a</loc><lastmod>2026</lastmod></url>'))
    assert document.entries.select("loc", "lastmod").rows() == [(f"{SITE}/a", "2026")]


@pytest.mark.parametrize(
    "data",
    [
        ('<?xml version="1.0" encoding="ISO-8859-1"?>' + build_urlset("/café")).encode("latin-1"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>' + build_urlset("/café")).encode(),
        ('<?xml version="1.0" encoding="nonsense"?>' + build_urlset("/café")).encode(),
        (DECLARATION + build_urlset("/café")).encode("latin-1"),
        (DECLARATION + build_urlset("/café")).encode("utf-16"),
        (DECLARATION + build_urlset("/café")).encode("utf-16-be"),
        (DECLARATION + build_urlset("/café")).encode("utf-32"),
        build_urlset(build_entry("/café", "<image:image><image:title>@</image:title></image:image>"))
        .encode()
        .replace(b"@", b"\xe2\x80"),
        '<?xml version="1.0" encoding="UTF-16"?>' + build_urlset("/café"),
    ],
)
def test_encodings(data):
    assert list_paths(siteatlas.parse(data)) == ["/café"]


@pytest.mark.parametrize("word", ["größe", "señal", "ação", "crème-brûlée", "smörgåsbord", "æøå", "éè"])
def test_undeclared_western_text(word):
    assert list_paths(siteatlas.parse(build_urlset(f"/{word}").encode("cp1252"))) == [f"/{word}"]
    assert list_paths(siteatlas.parse(f"{SITE}/{word}\n".encode("cp1252"))) == [f"/{word}"]


@pytest.mark.parametrize(("word", "encoding"), [("новости/главная", "windows-1251"), ("製品/カタログ", "shift_jis")])
def test_undeclared_text_in_other_scripts(word, encoding):
    document = siteatlas.parse(f"{SITE}/{word}\n".encode(encoding))
    assert (list_paths(document), encoding in document.problems[0].reason) == ([f"/{word}"], True)


@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        ("<!DOCTYPE html><html><body><pre>" + build_urlset(A), "NOT_A_SITEMAP", "HTML page"),
        ("<Error><Code>NoSuchKey</Code></Error>", "NOT_A_SITEMAP", "<error>"),
        (" \n", "INVALID_INPUT", "empty"),
        ("Not found", "NOT_A_SITEMAP", "Not found"),
        ('<!DOCTYPE x [<!ENTITY a "b">]>' + build_urlset("/&a;"), "XML_PARSE_ERROR", "entities"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))), "LIMIT_EXCEEDED", "max_gzip_layers"),
        (gzip.compress(build_urlset(A).encode())[:-8] + bytes(8), "NOT_A_SITEMAP", "corrupt"),
    ],
)
def test_invalid_documents_are_rejected(data, code, message):
    with pytest.raises(siteatlas.SitemapError, match=message) as caught:
        siteatlas.parse(data)
    assert caught.value.code == code


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_size_limit_just_under_and_over(compress):
    data = build_urlset(*[A] * 100).encode()
    assert len(siteatlas.parse(compress(data), max_document_bytes=len(data))) == 100
    with pytest.raises(siteatlas.SitemapError, match="max_document_bytes"):
        siteatlas.parse(compress(data), max_document_bytes=len(data) - 1)


def test_truncated_gzip_of_a_list_drops_the_partial_line():
    data = gzip.compress(f"{SITE}/a\n{SITE}/long-name\n".encode(), 0)
    document = siteatlas.parse(data[:-14])
    assert (list_paths(document), document.complete) == (["/a"], False)


def test_damage_in_a_large_file_keeps_true_line_numbers():
    entries = [f"/page-{index}" for index in range(70_000)]
    entries[69_000], entries[69_500] = "/x?a&b", "<url><loc>None</loc></url>"
    entries[30_000] = f"<url><loc>{SITE}/open</url>"
    document = siteatlas.parse(build_urlset(*entries))
    assert len(document) == 70_000
    assert sorted(problem.line for problem in document.problems) == [30_002, 69_002, 69_502]


def test_a_repeated_problem_is_folded_and_keeps_every_line():
    problems = siteatlas.parse(build_urlset(*["/a?x&y"] * 500)).problems
    assert len(problems) == 10
    assert [p.line for p in problems] + [line for line, _ in problems[-1].others] == list(range(2, 502))


def test_an_index_keeps_its_children_as_written():
    document = siteatlas.parse(build_index("/a.xml", "b.xml?x=1&y=2"))
    assert (document.kind, list_paths(document)) == ("index", ["/a.xml", "b.xml?x=1&y=2"])


@pytest.mark.parametrize(("word", "label", "codec"), [("l’été", "ISO-8859-1", "cp1252"), ("①髙", "Shift_JIS", "cp932")])
def test_a_declared_encoding_means_what_it_does_in_a_browser(word, label, codec):
    document = siteatlas.parse(f'<?xml version="1.0" encoding="{label}"?>{build_urlset(f"/{word}")}'.encode(codec))
    assert (list_paths(document), document.problems) == ([f"/{word}"], ())
