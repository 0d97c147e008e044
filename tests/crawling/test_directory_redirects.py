"""A build directory is read with the rules of its `_redirects` file."""

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_page, build_urlset, write_files
from tests.support.pages import build_links, index_by_path

RULES = """
/old /new/ 301
/blog/* /:splat 302
/dead /missing 301
/shadowed/ /new/ 301
/forced/ /new/ 301!
/app/* /new/index.html 200
/api/* https://api.example.org/:splat 200
/deleted /404.html 410
/* /index.html 200
"""


def write_site(directory, hrefs=(), listed=("/",)):
    files = {f"{name}/index.html": build_page(body=name) for name in ("new", "shadowed", "forced")}
    sitemap = build_urlset(*(build_entry(SITE + path) for path in listed))
    home_page = build_page(body=build_links(*hrefs))
    write_files(directory, {**files, "index.html": home_page, "sitemap.xml": sitemap, "_redirects": RULES})


def test_links_are_routed_as_by_the_host_except_for_a_fallback_page(tmp_path):
    expected = {
        "/old": (301, 200, False),
        "/blog/new/": (302, 200, False),
        "/dead": (301, 404, True),
        "/shadowed/": (200, 200, False),
        "/forced/": (301, 200, False),
        "/app/cart": (200, 200, False),
        "/api/status": (None, None, False),
        "/deleted": (410, 410, True),
        "/typo": (404, 404, True),
    }
    write_site(tmp_path, expected)
    crawl = siteatlas.crawl(tmp_path)
    pages = index_by_path(crawl.pages, SITE)
    columns = ("status", "final_status", "broken")
    assert {path: tuple(pages[path][name] for name in columns) for path in expected} == expected
    assert crawl.complete


def test_the_platform_is_inferred_from_the_project(tmp_path):
    write_site(tmp_path / "dist", ["/shadowed/", "/old/"])
    write_files(tmp_path, {"wrangler.toml": ""})
    pages = index_by_path(siteatlas.crawl(tmp_path / "dist").pages, SITE)
    assert (pages["/shadowed/"]["status"], pages["/old/"]["status"]) == (301, 404)


@pytest.mark.parametrize("option", ["pages", "follow_links"])
def test_a_listed_page_that_the_host_redirects_is_a_finding(tmp_path, option):
    write_site(tmp_path, listed=("/", "/forced/", "/typo"))
    audit = siteatlas.check(tmp_path, select="pages", **{option: True})
    expected = [("page-client-error", f"{SITE}/typo"), ("page-redirect", f"{SITE}/forced/")]
    assert audit.occurrences.select("rule", "url").rows() == expected
