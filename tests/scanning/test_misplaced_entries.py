import gzip

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset, list_paths, write_files
from tests.support.scenarios import Reply, build_redirect_reply


def scan_routes(site, routes):
    server = site(routes)
    scan = siteatlas.scan(f"{server.url}/sitemap.xml", retries=0)
    return [path.removeprefix(server.url) for path in list_paths(scan)], scan, server


@pytest.mark.parametrize("element", ["sitemap", "url"])
def test_page_in_an_index_is_read_as_a_page(site, element):
    page_entry = f"<{element}><loc>{{base}}/café/</loc><lastmod>2026-01-02</lastmod></{element}>"
    index = build_index("{base}/a.xml").replace("</sitemapindex>", f"{page_entry}</sitemapindex>")
    paths, scan, _ = scan_routes(site, {"/sitemap.xml": index, "/a.xml": build_urlset("/a"), "*": build_page()})
    assert (paths, scan.complete, scan.entries["lastmod"][1]) == (["/a", "/café/"], True, "2026-01-02")
    assert "entry-misplaced" in {problem.kind for problem in scan.problems}


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/products.xml", build_page()),
        ("/sitemap/2", build_page()),
        ("/maps/2", build_page(title="Page not found")),
        ("/maps/2", build_page(title="Just a moment...")),
        ("/maps/2", build_redirect_reply("/home")),
    ],
)
def test_error_page_at_a_sitemap_url_is_not_a_page(site, path, reply):
    reply = Reply(reply.encode(), "text/html") if isinstance(reply, str) else reply
    routes = {"/sitemap.xml": build_index("{base}" + path), path: reply, "/home": build_page()}
    paths, scan, _ = scan_routes(site, routes)
    assert (paths, scan.complete) == ([], False)


def test_sitemap_in_a_urlset_is_read_as_a_sitemap(site):
    names = ("/a", "/posts.xml", "/sitemap.xml", "/feed.xml", "/more.xml.gz", "/missing.xml")
    routes = {
        "/sitemap.xml": build_urlset(*(build_entry("{base}" + name) for name in names), "/elsewhere.xml"),
        "/posts.xml": build_urlset("/post"),
        "/more.xml.gz": gzip.compress(build_urlset("/more").encode()),
        "/feed.xml": "<rss><channel><item><link>https://example.com/item</link></item></channel></rss>",
    }
    paths, scan, _ = scan_routes(site, routes)
    assert paths == ["/a", "/sitemap.xml", "/feed.xml", "/missing.xml", "/elsewhere.xml", "/post", "/more"]
    assert [(problem.kind, problem.value.rpartition("/")[2], problem.lost) for problem in scan.problems] == [
        ("entry-misplaced", "posts.xml", False),
        ("entry-misplaced", "more.xml.gz", False),
    ]


def test_listed_sitemap_that_fails_makes_the_scan_incomplete(site):
    routes = {"/sitemap.xml": build_urlset(build_entry("{base}/sitemap-2.xml")), "*": Reply(status=500)}
    assert not scan_routes(site, routes)[1].complete


def test_xml_pages_cause_a_bounded_number_of_requests(site):
    urlset = build_urlset(*(build_entry(f"{{base}}/{index}.xml") for index in range(200)))
    paths, scan, server = scan_routes(site, {"/sitemap.xml": urlset, "*": "<record/>"})
    assert (len(paths), scan.problems, len(server.requests) < 30) == (200, (), True)


def test_misplaced_entries_in_a_build_directory(tmp_path):
    files = {
        "sitemap.xml": build_index(f"{SITE}/about/", f"{SITE}/a.xml"),
        "about/index.html": build_page(),
        "a.xml": build_urlset("/a", "/b.xml"),
        "b.xml": build_urlset("/b"),
    }
    scan = siteatlas.scan(write_files(tmp_path, files))
    assert (list_paths(scan), scan.complete) == (["/about/", "/a", "/b"], True)


@pytest.mark.parametrize("page_count", [1_500, 4_000], ids=["pending", "extracted"])
def test_sitemap_in_the_middle_of_a_urlset_is_found_among_xml_pages(site, page_count):
    pages = [f"/page/{index}" for index in range(page_count)]
    xml_entries = [build_entry(f"{{base}}/{name}.xml") for name in (*range(40), "sitemap-2")]
    routes = {"/sitemap.xml": build_urlset(*pages, *xml_entries, *pages), "/sitemap-2.xml": build_urlset("/last")}
    assert scan_routes(site, routes)[0][-1] == "/last"


def test_html_at_a_url_numbered_like_a_sibling_sitemap_is_not_a_page(site):
    index = build_index("{base}/maps/1", "{base}/maps/2")
    paths, scan, _ = scan_routes(site, {"/sitemap.xml": index, "/maps/1": build_urlset("/a"), "*": build_page()})
    assert (paths, scan.complete) == (["/a"], False)
