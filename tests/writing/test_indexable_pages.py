"""`write` lists only indexable pages, from a build directory or a crawler's export."""

import pytest

from siteatlas import SitemapError
from tests.support.documents import SITE, build_page, write_files
from tests.support.written_files import read_listed_urls, write_sitemaps

NOINDEX = '<meta name="robots" content="noindex">'
OTHER_CANONICAL = '<link rel="canonical" href="/">'


@pytest.mark.parametrize(
    ("html", "is_listed"),
    [
        (build_page(body=f"<p>Tea</p>{NOINDEX}"), False),
        (build_page('<meta name="googlebot" content="none">'), False),
        (build_page('<meta http-equiv="refresh" content="2; url=/">'), False),
        (build_page(f'<noscript><img src="pixel.gif"></noscript>{OTHER_CANONICAL}'), False),
        (build_page(NOINDEX).encode("utf-16"), False),
        (build_page('<meta http-equiv="refresh" content="300">'), True),
        (build_page('<meta name="otherbot" content="noindex">'), True),
        (build_page(body=OTHER_CANONICAL), True),
        (build_page(body=f"<template>{NOINDEX}</template><textarea>{NOINDEX}</textarea>"), True),
    ],
)
def test_tags_are_read_as_google_reads_them(tmp_path, output_directory, html, is_listed):
    directory = write_files(tmp_path / "site", {"index.html": build_page(), "a.html": html})
    write_sitemaps(directory, output_directory, from_html=True)
    assert read_listed_urls(output_directory) == [f"{SITE}/", *[f"{SITE}/a.html"] * is_listed]


def test_pages_that_robots_txt_disallows_are_left_out(tmp_path, output_directory):
    files = {
        "index.html": build_page(),
        "drafts/a.html": build_page(),
        "robots.txt": "User-agent: *\nDisallow: /*drafts",
    }
    directory = write_files(tmp_path / "site", files)
    written = write_sitemaps(directory, output_directory, from_html=True)
    assert read_listed_urls(output_directory) == [f"{SITE}/"]
    assert written.notes == ("left out 1 page that robots.txt disallows: drafts/a.html",)
    assert write_sitemaps(directory, output_directory, from_html=True, base_url=f"{SITE}/docs/").urls == 2


def test_only_the_indexable_rows_of_a_crawler_export_are_written(output_directory):
    rows = (
        "Address,Content Type,Status Code,Indexability",
        f"{SITE}/a,text/html,200,Indexable",
        f"{SITE}/gone,text/html,404,Non-Indexable",
        "https://other.example/old,text/html,301,Non-Indexable",
        f"{SITE}/site.css,text/css,200,Indexable",
        f"{SITE}/hidden,text/html,200,Non-Indexable",
    )
    written = write_sitemaps("\n".join(rows).encode(), output_directory)
    assert read_listed_urls(output_directory) == [f"{SITE}/a"]
    assert "left out 4 rows" in written.notes[-1]


def test_an_alternate_that_is_a_duplicate_url_is_written_as_its_listed_page(tmp_path, output_directory):
    head = '<link rel="alternate" hreflang="en" href="/"><link rel="alternate" hreflang="de" href="/de/index.html">'
    files = {"index.html": build_page(head, '<a href="/de/">Deutsch</a>'), "de/index.html": build_page(head, "Tee")}
    write_sitemaps(write_files(tmp_path / "site", files), output_directory, follow_links=True)
    assert (output_directory / "sitemap.xml").read_text().count(f'hreflang="de" href="{SITE}/de/"') == 2


def test_from_html_cannot_be_combined_with_follow_links(tmp_path, output_directory):
    with pytest.raises(SitemapError, match="from_html cannot be combined with follow_links"):
        write_sitemaps(tmp_path, output_directory, from_html=True, follow_links=True)


def test_the_error_page_of_next_js_is_left_out(tmp_path, output_directory):
    directory = write_files(tmp_path / "site", dict.fromkeys(("index.html", "_not-found.html"), build_page()))
    assert write_sitemaps(directory, output_directory, from_html=True).urls == 1
