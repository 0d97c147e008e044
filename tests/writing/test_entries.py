"""Validation and normalization of URLs and fields."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import siteatlas
from siteatlas import Alternate, Entry, Image, News, SitemapError, Video
from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.written_files import (
    assert_schema_valid,
    build_urls,
    read_files,
    read_listed_urls,
    requires_schemas,
    write_sitemaps,
)

VIDEO = {"thumbnail_loc": f"{SITE}/t.jpg", "title": "T", "description": "D", "content_loc": f"{SITE}/v.mp4"}
ENCODED_PATHS = {
    "/ü?a=1&b=2": "/%C3%BC?a=1&b=2",
    "/se%C3%B1al/%FC/%c3%a9": "/se%C3%B1al/%FC/%c3%a9",
    "/twice%2520": "/twice%2520",
    "/100%/%2/%20 x": "/100%25/%252/%20%20x",
    '/q?a[]="<b>"|^`{}': "/q?a%5B%5D=%22%3Cb%3E%22%7C%5E%60%7B%7D",
    "/it's/$1?x=/y?z#a#b": "/it's/$1?x=/y?z#a%23b",
    "/zero\u200bwidth/😀": "/zero%E2%80%8Bwidth/%F0%9F%98%80",
    "/a\\b?c\\d": "/a/b?c%5Cd",
    "?only=query": "?only=query",
}
DATES = {
    "2024-05-06": "2024-05-06",
    "2024-05-06T10:00:00.5+02:00": "2024-05-06T10:00:00.5+02:00",
    "2024-05-06T10:00Z": "2024-05-06T10:00:00Z",
    "2024-05-06T10:00:00+0200": "2024-05-06T10:00:00+02:00",
    "2024-05-06 10:00:00 UTC": "2024-05-06T10:00:00Z",
    "2024-05-06T10:00:00+02": "2024-05-06T08:00:00Z",
    "2024-05-06T23:00:00+15:00": "2024-05-06T08:00:00Z",
    "Mon, 06 May 2024 10:00:00 -0500": "2024-05-06T15:00:00Z",
    "2024-05-06Z": "2024-05-06",
    "2024-05-06+02:00": "2024-05-06",
    "2024-5-6": "2024-05-06",
    "2024-05-06T10:00:00": "2024-05-06",
    "2024-05-06 10:00:00": "2024-05-06",
    **dict.fromkeys(("2024", "2024-05", "2025-02-30", "yesterday", "0001-01-01", "01/02/2024")),
}


def test_urls_are_encoded_once_then_escaped(output_directory):
    write_sitemaps([SITE + path for path in ENCODED_PATHS], output_directory)
    assert read_listed_urls(output_directory) == [SITE + path for path in ENCODED_PATHS.values()]
    assert b"/%C3%BC?a=1&amp;b=2</loc>" in read_files(output_directory)["sitemap.xml"]
    assert not any(file.changed for file in write_sitemaps(output_directory, output_directory).files)


def test_the_host_takes_its_canonical_form(output_directory):
    write_sitemaps(
        ["https://Bücher.example:443/a", "/b", "//bücher.example/c"],
        output_directory,
        base_url="bücher.example/sitemap.xml",
    )
    assert read_listed_urls(output_directory) == [f"https://xn--bcher-kva.example/{name}" for name in "abc"]


def test_dates_are_normalized_and_never_invented(output_directory):
    written = write_sitemaps(
        build_urlset(*(build_entry(f"/{n}", f"<lastmod>{text}</lastmod>") for n, text in enumerate(DATES))),
        output_directory,
    )
    assert dict(zip(DATES, siteatlas.scan(output_directory).entries["lastmod"], strict=True)) == DATES
    assert sum(problem.count for problem in written.problems if "left out" in problem.reason) == 6
    assert [problem.line for problem in written.problems if "no zone" in problem.reason] == [13, 14]


def test_other_fields_are_normalized_or_reported(output_directory):
    values = [("Daily", "0,7"), ("sometimes", "NaN"), ("never", "12"), ("", "0"), ("", "1.0"), ("", "-0.1")]
    fields = (
        f"<changefreq>{changefreq}</changefreq><priority>{priority}</priority>" for changefreq, priority in values
    )
    written = write_sitemaps(
        build_urlset(*(build_entry(f"/{n}", text) for n, text in enumerate(fields))), output_directory
    )
    entries = siteatlas.scan(output_directory).entries
    assert entries["changefreq"].to_list() == ["daily", None, "never", None, None, None]
    assert entries["priority"].to_list() == ["0.7", None, None, "0", "1.0", None]
    assert [(p.line, p.value) for p in written.problems] == [(3, "sometimes"), (3, "NaN"), (4, "12"), (7, "-0.1")]
    with pytest.raises(SitemapError, match="strict allows"):
        write_sitemaps([{"loc": "/a", "priority": 2}], output_directory, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        lambda: (row for row in [{"url": "/a", "lastmod": date(2026, 1, 2), "priority": 0.5}]),
        lambda: [Entry(f"{SITE}/a", "2026-01-02", priority="0.5")],
        lambda: pl.DataFrame({"Address": [f"{SITE}/a"], "Last Modified": [date(2026, 1, 2)], "priority": [0.5]}),
        lambda: b"Export\nURL;Last modified;Priority\nhttps://example.com/a;2.1.2026;0,5\n",
    ],
)
def test_every_source_type_is_written(output_directory, source):
    write_sitemaps(source(), output_directory)
    entry = f"<url><loc>{SITE}/a</loc><lastmod>2026-01-02</lastmod><priority>0.5</priority></url>\n"
    assert entry.encode() in read_files(output_directory)["sitemap.xml"]


def test_an_ambiguous_date_names_its_row(output_directory):
    table = b"url,lastmod\n/a,2026-01-01\n/b,01/02/2026\n"
    with pytest.raises(SitemapError, match=r"line 3: .*date.order.*01/02/2026"):
        write_sitemaps(table, output_directory, skip_invalid=True)
    assert write_sitemaps(table, output_directory, date_order="day-first").files[0].lastmod == "2026-02-01"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("https://other.example/a", "not on https://example.com"),
        ("https://example.com.other.example/a", "not on"),
        ("http://example.com/a", "not on"),
        ("https://example.com:8443/a", "not on"),
        (f"{SITE}/".ljust(2048, "a"), "2,048"),
        (f"{SITE}/{'é' * 400}", "2,048"),
        ("ftp://example.com/a", "not http"),
        ("mailto:a@example.com", "not a URL"),
        ("https://me:hunter2@example.com/a", "credentials"),
        ("https://example.com\\@other.example/", "credentials"),
        ("https://exa mple.com/a", "not one valid"),
        (f"{SITE}/a {SITE}/b", "not one valid"),
        ("None", "not a URL"),
        (f"see {SITE}/a", "not a URL"),
    ],
)
def test_an_invalid_row_fails_the_run_or_is_listed(output_directory, tmp_path, cli, row, reason):
    longest = f"{SITE}/".ljust(2047, "b")
    (urls := tmp_path / "urls.txt").write_text(f"My pages\n{SITE}/first\n# note\n{row}\n{longest}\n", "utf-8")
    write_sitemaps(build_urls(1), output_directory)
    before = read_files(output_directory)
    failed = cli("write", urls, "-o", output_directory, "--base-url", SITE)
    assert (failed.status, failed.out, read_files(output_directory)) == (2, "", before)
    skipped = cli("write", urls, "-o", output_directory, "--base-url", SITE, "--skip-invalid")
    assert (skipped.status, skipped.out) == (0, f"Sitemap: {SITE}/sitemap.xml\n")
    assert read_listed_urls(output_directory) == [f"{SITE}/first", longest]
    for result in (failed, skipped):
        assert any("urls.txt, line 4" in line and reason in line for line in result.err.splitlines()), result.err
        assert "hunter2" not in result.err


@pytest.mark.parametrize(
    "source", [["oops", f"{SITE}/a"], build_urlset("<url><loc/></url>", "/a"), b"url\noops\n/a\n/b\n"]
)
def test_only_a_text_file_has_a_title(output_directory, source):
    with pytest.raises(SitemapError, match="use skip_invalid"):
        write_sitemaps(source, output_directory)
    assert not output_directory.exists()


def test_a_verified_host_is_accepted(output_directory):
    write_sitemaps(build_urls(2), output_directory, base_url="https://cdn.example/maps/", verified_host="example.com")
    assert read_listed_urls(output_directory) == build_urls(2)


def test_duplicates_are_dropped_across_sources_and_counted(output_directory):
    first = [{"loc": f"{SITE}/señal", "lastmod": "2026-01-01"}, {"loc": f"{SITE}/a", "images": ["/a.jpg"]}]
    second = [{"loc": "/se%c3%b1al", "images": ["/new.jpg"]}, {"loc": "/a", "images": ["/a.jpg"]}, {"loc": "/A"}]
    written = write_sitemaps(first, output_directory, merge=[second])
    assert (written.urls, written.duplicates) == (3, 2)
    assert read_listed_urls(output_directory) == [f"{SITE}/se%C3%B1al", f"{SITE}/a", f"{SITE}/A"]
    assert [(problem.kind, problem.value) for problem in written.problems] == [("url-duplicate", f"{SITE}/se%c3%b1al")]


def test_previous_dates_fill_only_missing_dates(output_directory):
    old = [{"loc": f"/{name}", "lastmod": "2025-01-01"} for name in ("kept[é]", "newer", "gone")]
    assert "no sitemap.xml yet" in write_sitemaps(old, output_directory, previous=output_directory).notes[0]
    new = ["/new", "/kept[é]", {"loc": "/newer", "lastmod": datetime(2026, 1, 1, tzinfo=UTC)}]
    for previous in (output_directory, old):
        write_sitemaps(new, output_directory, previous=previous)
        assert siteatlas.scan(output_directory).entries["lastmod"].to_list() == [
            None,
            "2025-01-01",
            "2026-01-01T00:00:00+00:00",
        ]


def test_incomplete_and_empty_sources_replace_nothing(output_directory, site, cli, tmp_path):
    write_sitemaps(build_urls(3), output_directory)
    before = read_files(output_directory)
    server = site(
        {
            "/sitemap.xml": build_index("{base}/a.xml", "{base}/gone.xml"),
            "/a.xml": build_urlset("/a"),
            "/0.xml": build_urlset(),
        }
    )
    valid_url, incomplete_url, truncated_path = (
        f"{server.url}/a.xml",
        f"{server.url}/sitemap.xml",
        tmp_path / "cut.parquet",
    )
    cli("urls", output_directory, "--limit", 1, "-o", truncated_path)
    for arguments, status, message in [
        ([incomplete_url, "--skip-invalid"], 3, "gone.xml"),
        ([valid_url, "--previous", incomplete_url], 3, "--previous is incomplete"),
        ([truncated_path], 3, "--limit"),
        ([f"{server.url}/0.xml"], 2, "no valid URL"),
        ([valid_url, "--exclude", "a"], 2, "no valid URL"),
        ([f"{server.url}/gone.xml"], 2, "404"),
    ]:
        result = cli("write", *arguments, "-o", output_directory, "--base-url", SITE)
        assert (result.status, read_files(output_directory)) == (status, before)
        assert message in result.err


@pytest.mark.parametrize(
    ("extension", "name"),
    [
        ('<PageMap xmlns="http://www.google.com/schemas/sitemap-pagemap/1.0"><DataObject/></PageMap>', "<PageMap>"),
        ('<m:mobile xmlns:m="http://www.google.com/schemas/sitemap-mobile/1.0"/>', "<m:mobile>"),
        ('<xhtml:link rel="amphtml" href="https://example.com/amp"/>', "<xhtml:link>"),
        ("<image:image><image:loc>https://example.com/i</image:loc><image:alt/></image:image>", "<image:alt>"),
        ("<title>Home</title>", "<title>"),
    ],
)
def test_unknown_extensions_require_drop_extensions(output_directory, extension, name):
    source = build_urlset("/a", build_entry("/b", extension))
    with pytest.raises(SitemapError, match=f"line 3: {name} cannot be carried over.*drop_extensions"):
        write_sitemaps(source, output_directory)
    written = write_sitemaps(source, output_directory, drop_extensions=True)
    assert (written.urls, [problem.line for problem in written.problems]) == (2, [3])


def test_damage_is_repaired(output_directory):
    source = "\n<urlset><URL><priority>0.5</priority><LOC>https://example.com/q?x=1&copy=2</LOC></URL></urlset>"
    assert write_sitemaps(source, output_directory).problems
    assert read_listed_urls(output_directory) == [f"{SITE}/q?x=1&copy=2"]


@requires_schemas
def test_bad_extension_values_are_reported_and_leave_valid_xml(output_directory):
    video = Video(
        **{**VIDEO, "title": "t" * 101, "description": "a\x0bb"},
        duration="1h",
        rating="4,5",
        live="True",
        restriction="de, fr",
        tvshow_title="S",
        tags=("tag",) * 33,
    )
    entry = Entry(
        "/a",
        alternates=(Alternate(hreflang="en_GB", href="/ü"), Alternate(hreflang="?", href="/b")),
        images=(Image("i.jpg"), Image(caption="no loc"), Image("data:image/png;base64,AA")),
        videos=(video, Video(title="only a title")),
        news=(News("Paper", "en-US", publication_date="2026-01-01T10:00Z", title="T"),) * 2,
    )
    reasons = " | ".join(problem.reason for problem in write_sitemaps([entry], output_directory).problems)
    assert_schema_valid(output_directory)
    (entry_read,) = siteatlas.scan(output_directory)
    assert entry_read.alternates == (Alternate("alternate", "en-GB", f"{SITE}/%C3%BC"),)
    assert entry_read.images == (Image(f"{SITE}/i.jpg"),)
    kept = {"title": "t" * 100, "description": "a b", "rating": "4.5", "live": "yes", "tags": ("tag",) * 32}
    assert entry_read.videos == (Video(**{**VIDEO, **kept}),)
    assert entry_read.news == (News("Paper", "en", publication_date="2026-01-01T10:00:00Z", title="T"),)
    for expected in ("hreflang", "no loc", "title", "forbids", "duration", "restriction", "tvshow", "32 <video:tag>"):
        assert expected in reasons
    assert "no thumbnail_loc" in reasons
    assert "1 <news:news>" in reasons


def test_from_html_lists_indexable_pages(tmp_path):
    heads = {
        "index.html": "",
        "blog/index.html": '<link rel="canonical" href="/blog">',
        "blog/größe 100%.html": "",
        "about.html": f'<link rel="canonical" href="{SITE}/about">',
        "print.html": '<link rel="canonical" href="about">',
        "draft.html": f"<script>{' ' * 40_000}</script><meta name=ROBOTS content='noindex, follow'>",
        "old.html": '<meta http-equiv="refresh" content="0; url=/about">',
        "404.html": "",
        ".cache/page.html": "",
    }
    for name, head in heads.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"<html><head>{head}</head><body></body></html>")
    written = write_sitemaps(tmp_path, tmp_path / "maps", base_url=f"{SITE}/maps/", from_html=True)
    paths = ("/", "/about", "/blog", "/blog/gr%C3%B6%C3%9Fe%20100%25.html")
    assert read_listed_urls(tmp_path / "maps") == [SITE + path for path in paths]
    assert written.files[0].lastmod is None
    assert sum(note.startswith("left out 1 page") for note in written.notes) == 4
    with pytest.raises(SitemapError, match="build directory"):
        write_sitemaps(build_urls(1), tmp_path, from_html=True)


@pytest.mark.parametrize(
    "options", [{"base_url": ""}, {"base_url": "/maps"}, {"base_url": f"{SITE}/map.xml"}, {"max_urls": 50_001}]
)
def test_invalid_options_are_rejected(output_directory, options):
    with pytest.raises(SitemapError, match=r"base.url|max_urls"):
        write_sitemaps(build_urls(1), output_directory, **options)
