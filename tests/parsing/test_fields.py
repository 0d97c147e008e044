"""Values, extensions, feeds and lists."""

from datetime import UTC, datetime

import pytest

import siteatlas
from siteatlas import Alternate, Image
from siteatlas.parsing.xml.reader import read_xml
from tests.support.documents import SITE, build_entry, build_urlset, list_paths
from tests.support.scenarios import NS


def test_cdata_escapes_and_padding_are_decoded_once():
    document = siteatlas.parse(
        build_urlset(f"<url><loc>\n <![CDATA[{SITE}/a?x=1&y=2]]>\n</loc></url>", "/b?x=1&amp;amp;y")
    )
    assert (list_paths(document), document.problems) == (["/a?x=1&y=2", "/b?x=1&amp;y"], ())


def test_any_prefix_is_valid():
    image = '<i:image xmlns:i="http://www.google.com/schemas/sitemap-image/1.1"><i:loc>x.jpg</i:loc></i:image>'
    document = siteatlas.parse(f'<m:urlset xmlns:m="{NS}"><m:url><m:loc>{SITE}/a</m:loc>{image}</m:url></m:urlset>')
    assert (list_paths(document), document.problems, next(iter(document)).images) == (["/a"], (), (Image("x.jpg"),))


@pytest.mark.parametrize("prefix", ["image:", ""])
def test_an_image_is_never_a_page(prefix):
    first, second = (f"<image:image><{prefix}loc>{SITE}/{n}.jpg</{prefix}loc></image:image>" for n in (1, 2))
    entries = list(
        siteatlas.parse(build_urlset("/bare", f"<url>{first}<loc>{SITE}/a</loc>{second}</url>", f"<url>{first}</url>"))
    )
    assert [entry.loc for entry in entries] == [f"{SITE}/bare", f"{SITE}/a"]
    assert [entry.images for entry in entries] == [(), (Image(f"{SITE}/1.jpg"), Image(f"{SITE}/2.jpg"))]


def test_extensions_stay_with_their_entries_across_chunks_and_documents(tmp_path):
    def build_video_entry(index):
        tags = "".join(f"<video:tag>{index}-{tag}</video:tag>" for tag in range(index % 3))
        return build_entry(
            f"/{index}", f"<video:video><video:title>{index}</video:title>{tags}</video:video>" * (index % 7_000 < 4)
        )

    files = [tmp_path / name for name in "abc"]
    for file, indices in zip(files, (range(10, 20), range(20, 15_000), range(21_000, 21_010)), strict=True):
        file.write_text(build_urlset(*map(build_video_entry, indices)))
    videos_by_url = {entry.loc: entry.videos for entry in siteatlas.scan(*files) if entry.videos}
    assert {loc: (videos[0].title, videos[0].tags) for loc, videos in videos_by_url.items()} == {
        f"{SITE}/{n}": (str(n), tuple(f"{n}-{tag}" for tag in range(n % 3)))
        for start in (7_000, 14_000, 21_000)
        for n in range(start, start + 4)
    }


def test_news_video_and_alternate_fields():
    children = (
        f'<xhtml:link rel="alternate" hreflang="de" href="{SITE}/de"/><xhtml:link rel="amphtml" href="{SITE}/amp"/>'
        "<news:news><news:publication><news:name>Post</news:name><news:language>en</news:language></news:publication>"
        "<news:title>A &amp; B</news:title></news:news>"
        '<video:video><video:restriction relationship="deny">CA</video:restriction>'
        '<video:price currency="EUR">1.99</video:price></video:video>'
    )
    [entry] = siteatlas.parse(build_urlset(build_entry("/a", children)))
    [news], [video] = entry.news, entry.videos
    assert entry.alternates == (Alternate("alternate", "de", f"{SITE}/de"),)
    assert (news.publication_name, news.publication_language, news.title) == ("Post", "en", "A & B")
    assert (video.restriction, video.restriction_relationship, video.prices[0].currency) == ("CA", "deny", "EUR")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025", (2025, 1, 1)),
        ("2025-03", (2025, 3, 1)),
        ("2025-03-01", (2025, 3, 1)),
        ("2025-03-01T10:00Z", (2025, 3, 1, 10)),
        ("2025-03-01T10:00:00", (2025, 3, 1, 10)),
        ("2025-03-01 10:00:00", (2025, 3, 1, 10)),
        ("2025-03-01T10:00:00+0200", (2025, 3, 1, 8)),
        ("2025-03-01T10:00:00.5-02:00", (2025, 3, 1, 12, 0, 0, 500_000)),
        ("Sat, 01 Mar 2025 10:00:00 EST", (2025, 3, 1, 15)),
        *((text, None) for text in ("2025-02-30", "2025-03-01 09:15:00 PM", "2025-03-01 2025-03-02", "01/03/2025")),
        *((text, None) for text in ("25-03-01", "0001-01-01T00:00:00", "2025-03-01T25:00:00Z", "1740823200", "soon")),
    ],
)
def test_lastmod_is_kept_and_parsed_only_when_unambiguous(text, expected):
    entry, _ = siteatlas.parse(
        build_urlset(
            build_entry("/a", f"<lastmod>{text}</lastmod>"), build_entry("/b", "<lastmod>2020-01-01</lastmod>")
        )
    )
    assert (entry.lastmod, entry.modified) == (text, expected and datetime(*expected, tzinfo=UTC))


def test_priority_stays_as_written():
    values = ["NaN", "0,7", "high", "12", "0"]
    document = siteatlas.parse(
        build_urlset(*(build_entry("/a", f"<priority>{value}</priority>") for value in values), "/b")
    )
    assert document.entries["priority"].to_list() == [*values, None]


def test_a_placeholder_is_a_problem_not_a_url():
    data = build_urlset("<url><loc>None</loc></url>", "<url><loc/></url>", "/a")
    scan = siteatlas.scan(data, base_url=SITE)
    assert (list_paths(scan), scan.complete) == (["/a"], True)
    assert [(problem.line, "base-URL" in problem.reason) for problem in scan.problems] == [(2, True), (3, True)]
    assert list_paths(siteatlas.parse(data)) == ["None", "/a"]


@pytest.mark.parametrize(
    ("loc", "resolved"),
    [
        ("/guide/../é ?", f"{SITE}/guide/../é ?"),
        ("intro.html", f"{SITE}/docs/intro.html"),
        ("v1.2/a", f"{SITE}/docs/v1.2/a"),
        ("../a//b", f"{SITE}/a//b"),
        ("//cdn.example.com/a", "https://cdn.example.com/a"),
        ("www.example.com/a", "https://www.example.com/a"),
        ("HTTP://Dev.example.com:4000/a", "HTTP://Dev.example.com:4000/a"),
    ],
)
def test_a_relative_loc_is_resolved_or_kept(loc, resolved):
    data = build_urlset(f"<url><loc>{loc}</loc></url>")
    assert siteatlas.scan(data, base_url=f"{SITE}/docs").entries["loc"][0] == resolved
    assert siteatlas.scan(data).entries["loc"][0] == loc


def test_feeds():
    rss = (
        f'<rss xmlns:atom="http://www.w3.org/2005/Atom"><channel><link>{SITE}/</link>'
        f'<item><atom:link href="x"/><link>{SITE}/a?x&y</link><pubDate>Sat, 01 Mar 2025 10:00:00 GMT</pubDate>'
        f"<description>a<br>b &nbsp;</description></item><item><guid>{SITE}/b</guid></item></channel></rss>"
    )
    atom = (
        f'<feed xmlns="http://www.w3.org/2005/Atom" xml:base="{SITE}/blog/"><entry><link rel="edit" href="/edit"/>'
        '<link href="post"/><published>2020-01-01</published><updated>2021-01-01</updated></entry></feed>'
    )
    assert list_paths(siteatlas.parse(rss)) == ["/a?x&y", "/b"]
    assert siteatlas.scan(atom).entries.select("loc", "lastmod").rows() == [(f"{SITE}/blog/post", "2021-01-01")]


def test_a_text_list():
    document = siteatlas.parse(f"\ufeffOur pages\r\n\r\n {SITE}/a,b \r{SITE}/c;d\n# {SITE}/old\n".encode())
    assert (document.kind, list_paths(document), document.complete) == ("text", ["/a,b", "/c;d"], True)
    assert [problem.line for problem in document.problems] == [1, 5]


def test_robots_keys_in_any_case_and_values_untouched():
    document = siteatlas.parse(f"\ufeffsitemap: {SITE}/Maps/Main.xml # main\rSITEMAP:/one.xml\n#Sitemap: /no".encode())
    assert (document.kind, list_paths(document)) == ("robots", ["/Maps/Main.xml", "/one.xml"])


def test_line_numbers_continue_across_groups_of_chunks():
    entries = [build_entry(f"/{index}/{'x' * 200}") + "\n" * (index % 3) for index in range(45_000)]
    entries[30_000] = build_entry("/a?b&c")
    data = build_urlset(*entries).encode()
    expected = [number for number, line in enumerate(data.split(b"\n"), 1) if b"<loc>" in line]
    assert read_xml(data, ["line"], None, None).rows["line"].to_list() == expected


def test_page_map_is_skipped_without_a_rewrite():
    page_map = (
        '<PageMap xmlns="http://www.google.com/schemas/sitemap-pagemap/1.0"><DataObject type="thumbnail">'
        '<Attribute name="name" value="Tea &amp; cups"/><Attribute name="src">loc></Attribute></DataObject></PageMap>'
    )
    image = "<image:image><image:loc>https://example.com/a.jpg</image:loc></image:image>"
    text = build_urlset(*(build_entry(f"/{index}", image + page_map) for index in range(30)))
    assert [chunk.is_rewritten for chunk in read_xml(text.encode(), ["images"], None, None).rows.chunks] == [False]
    assert list(siteatlas.parse(text)) == list(siteatlas.parse(text.replace(page_map, "")))
