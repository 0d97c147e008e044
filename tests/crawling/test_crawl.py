"""What a crawl finds, and when it is complete."""

import asyncio
from collections import Counter

import pytest

import siteatlas
from bench.linked_site import write_linked_site
from siteatlas import SitemapError
from siteatlas.core.options import Options
from siteatlas.scanning.crawl_source import CrawlOperation
from siteatlas.scanning.loader import Loader
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset, write_files
from tests.support.pages import build_links, build_page_reply, index_by_path
from tests.support.scenarios import Reply, build_redirect_reply


def build_sitemap(*paths):
    return build_urlset(*(build_entry(f"{{base}}{path}") for path in paths))


def list_page_paths(pages, origin):
    return sorted(index_by_path(pages, origin))


def test_a_generated_site_gives_the_expected_results(tmp_path, monkeypatch):
    monkeypatch.setattr("aiohttp.ClientSession", lambda **_: pytest.fail("the network was used"))
    expected = write_linked_site(tmp_path, 200, 3, SITE)
    crawl = siteatlas.crawl(tmp_path)
    pages = index_by_path(crawl.pages, SITE)
    assert crawl.complete
    assert (list_page_paths(crawl.orphans, SITE), list_page_paths(crawl.unlisted, SITE)) == tuple(
        map(sorted, expected[:2])
    )
    assert {url.removeprefix(SITE) for url in crawl.broken_links["target_url"]} == expected.broken
    assert {path: pages[path]["depth"] for path in expected.depths} == expected.depths
    assert (pages["/private/"]["status"], pages["/private/"]["skip_reason"]) == (None, "robots")


def test_links_are_resolved_as_in_a_browser_and_requested_once(site):
    hrefs = (
        "a#x",
        " /docs/a\n",
        "../b",
        "?q=1",
        "#top",
        "mailto:a@example.com",
        "http://[",
        "/café",
        "/caf%c3%a9",
        "\\c",
    )
    routes = {
        "/": build_page_reply("/docs/x", "/based"),
        "/docs/x": build_page_reply(*hrefs),
        "/based": build_page_reply("a", "#top", head='<base href="/other/">'),
        "/robots.txt": Reply(status=404),
        "/sitemap.xml": build_sitemap("/"),
        "*": build_page_reply(),
    }
    server = site(routes)
    crawl = siteatlas.crawl(server.url)
    expected = ["/b", "/based", "/c", "/caf%C3%A9", "/docs/a", "/docs/x", "/docs/x?q=1", "/other/", "/other/a"]
    assert list_page_paths(crawl.pages, server.url) == ["/", *expected]
    assert set(Counter(server.requests).values()) == {1}


def test_the_page_table_has_tags_headers_and_sitemap_fields(site):
    head = '<meta name=description content=Leaves><link rel=alternate hreflang=de href="/de">'
    html = f'<html lang="en"><title>Home</title>{head}<h1>Tea</h1><p>Green tea</p><nav>{build_links("/old", "/copy")}'
    routes = {
        "/": Reply(f'{html}<a href="/a.pdf" rel="nofollow"> The\n list </a>'.encode(), "text/html; charset=utf-8"),
        "/old": build_redirect_reply("/hidden", 301),
        "/hidden": build_page_reply("/", headers={"X-Robots-Tag": "noindex"}),
        "/copy": build_page_reply("/", "/", "/copy", head='<link rel="canonical" href="/">'),
        "/de": build_page_reply(),
        "/a.pdf": Reply(b"%PDF", "application/pdf"),
        "/sitemap.xml": build_urlset(build_entry("{base}/", "<lastmod>2026-01-02</lastmod>")),
    }
    server = site(routes)
    crawl = siteatlas.crawl(server.url)
    pages = index_by_path(crawl.pages, server.url)
    expected = {
        "/": {"title": "Home", "description": "Leaves", "h1": "Tea", "language": "en", "word_count": 3, "depth": 0}
        | {"inlink_count": 2, "in_sitemap": True, "lastmod": "2026-01-02", "content_type": "text/html"}
        | {"alternates": [{"hreflang": "de", "href": f"{server.url}/de"}]},
        "/old": {"status": 301, "redirect_url": f"{server.url}/hidden", "final_status": 200, "depth": 1},
        "/hidden": {"noindex": True, "depth": 1},
        "/copy": {"canonical_url": f"{server.url}/", "inlink_count": 1},
        "/de": {"depth": None, "lastmod": None},
        "/a.pdf": {"status": 200, "content_type": "application/pdf", "title": None},
    }
    assert {path: {name: pages[path][name] for name in expected[path]} for path in pages} == expected
    assert list_page_paths(crawl.indexable_pages, server.url) == ["/", "/de"]
    assert crawl.links.row(2) == (f"{server.url}/", f"{server.url}/a.pdf", "The list", True, True)


def test_external_links_are_requested_only_on_request(site):
    other = site({"/ok": build_page_reply("/deeper"), "/moved": build_redirect_reply("/missing", 301)})
    other.routes["/refuses"] = Reply(status=403)
    server = site({"/": build_page_reply(*(other.url + path for path in ("/ok", "/moved", "/refuses")))})
    crawl = siteatlas.crawl(server.url)
    assert (crawl.links["internal"].to_list(), crawl.pages.height, other.requests) == ([False] * 3, 1, [])
    crawl = siteatlas.crawl(server.url, check_external=True)
    assert crawl.broken_links.select("target_url", "status").rows() == [(f"{other.url}/moved", 404)]
    assert crawl.complete and "/deeper" not in other.requests and crawl.indexable_pages.height == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(b"<html><body>", "text/html", stall=True), "timeout"),
        (Reply(status=503), "503"),
        (Reply(status=403), "403"),
        (build_page_reply(status=202, headers={"x-amzn-waf-action": "challenge"}), "bot challenge"),
        (Reply(b'<div id="root"></div><script src="/app.js"></script>', "text/html"), "application shell"),
    ],
)
def test_a_page_with_unknown_links_makes_no_orphans(site, reply, cause):
    routes = {"/": build_page_reply("/hub", "/a"), "/hub": reply, "/sitemap.xml": build_sitemap("/", "/child")}
    server = site({**routes, "/a": build_page_reply(), "/child": build_page_reply()})
    crawl = siteatlas.crawl(server.url, timeout=1, retries=0)
    assert (crawl.complete, crawl.orphans.height, index_by_path(crawl.pages, server.url)["/a"]["status"]) == (
        False,
        0,
        200,
    )
    assert [(problem.document, cause in problem.reason) for problem in crawl.problems] == [(f"{server.url}/hub", True)]


def test_redirect_loops_and_invalid_locations_are_broken_links(site):
    routes = {
        "/a": build_redirect_reply("/b", 301),
        "/b": build_redirect_reply("/a", 301),
        "/c": build_redirect_reply("http://[", 301),
    }
    server = site({"/": build_page_reply("/a", "/c", "/self"), "/self": build_redirect_reply("/self", 301), **routes})
    crawl = siteatlas.crawl(server.url)
    assert (crawl.complete, crawl.broken_links.height, crawl.broken_links["error"].null_count()) == (True, 3, 0)


def test_a_redirect_that_sets_a_cookie_is_followed(site):
    def require_cookie(headers):
        redirect = Reply(status=302, headers={"Location": "/a", "Set-Cookie": "seen=1"})
        return build_page_reply() if headers["Cookie"] else redirect

    server = site({"/": build_page_reply("/a"), "/a": require_cookie})
    assert siteatlas.crawl(server.url).pages["status"].to_list() == [200, 200]


@pytest.mark.parametrize(
    ("options", "fetched", "reason", "is_complete"),
    [
        ({"max_pages": 2}, ["/", "/1"], "limit", False),
        ({"max_link_depth": 1}, ["/", "/1", "/listed"], "limit", False),
        ({"max_link_depth": 0}, ["/", "/listed"], "limit", False),
        ({"exclude": "/2"}, ["/", "/1", "/listed"], "excluded", True),
        ({"include": "/1*"}, ["/", "/1"], "excluded", True),
    ],
)
def test_limits_and_filters_bound_the_crawl(site, options, fetched, reason, is_complete):
    routes = {"/": build_page_reply("/1"), "/1": build_page_reply("/2"), "/2": build_page_reply("/listed")}
    server = site({**routes, "/listed": build_page_reply(), "/sitemap.xml": build_sitemap("/listed")})
    crawl = siteatlas.crawl(server.url, **options)
    assert list_page_paths(crawl.pages.drop_nulls("status"), server.url) == fetched
    assert set(crawl.pages["skip_reason"]) == {None, reason}
    assert (crawl.complete, crawl.orphans.height) == (is_complete, 0)


def test_a_limit_that_omits_nothing_is_not_reached(site):
    routes = {"/": build_page_reply("/a"), "/a": build_page_reply("/", "/private")}
    server = site({**routes, "/robots.txt": "User-agent: *\nDisallow: /private"})
    assert siteatlas.crawl(server.url, max_pages=2).complete
    assert siteatlas.crawl(server.url, max_link_depth=1).complete


@pytest.mark.parametrize("robots", ["User-agent: *\nDisallow: /", Reply(status=503)])
def test_nothing_is_crawled_against_robots_txt(site, robots):
    server = site({"/robots.txt": robots, "/sitemap.xml": build_sitemap("/a"), "*": build_page_reply()})
    crawl = siteatlas.crawl(server.url, retries=0)
    assert (crawl.complete, set(crawl.pages["skip_reason"]), "/a" in server.requests) == (False, {"robots"}, False)


def test_a_page_that_only_googlebot_may_not_fetch_is_not_indexable(site):
    server = site({"/robots.txt": "User-agent: Googlebot\nDisallow: /a", "/": build_page_reply("/a")})
    server.routes["/a"] = build_page_reply()
    assert siteatlas.crawl(server.url).pages.select("status", "indexable").rows() == [(200, True), (200, False)]


def test_the_site_is_where_the_start_page_redirects_unless_that_is_a_login(site):
    new = site({"/": build_page_reply("/a"), "/a": build_page_reply(), "/login": build_page_reply("/a")})
    moved, private = (site({"/": build_redirect_reply(new.url + path, 301)}) for path in ("/", "/login"))
    assert list_page_paths(siteatlas.crawl(moved.url).indexable_pages, new.url) == ["/", "/a"]
    new.requests.clear()
    assert not siteatlas.crawl(private.url).complete and "/a" not in new.requests


@pytest.mark.parametrize("path", ["/sitemap.xml", "/index.html"])
def test_a_sitemap_or_a_page_names_the_site(site, path):
    server = site({"/sitemap.xml": build_sitemap("/orphan"), "/robots.txt": Reply(status=404), "*": build_page_reply()})
    assert list_page_paths(siteatlas.crawl(server.url + path).orphans, server.url) == ["/orphan"]


def test_no_page_is_unlisted_while_a_sitemap_is_unread(site):
    routes = {"/sitemap.xml": build_index("{base}/a.xml", "{base}/b.xml"), "/a.xml": build_sitemap("/")}
    crawl = siteatlas.crawl(site({**routes, "/": build_page_reply("/b"), "/b": build_page_reply()}).url)
    assert (crawl.complete, crawl.unlisted.height, crawl.indexable_pages.height) == (False, 0, 2)


def test_a_refused_address_raises(site):
    with pytest.raises(SitemapError, match="allow_private_networks"):
        siteatlas.crawl(site().url, allow_private_networks=False)


def test_spellings_of_one_file_are_one_page(tmp_path):
    files = {
        "index.html": build_page(body=build_links("index.html", "guide/index.html", "faq", "/elsewhere/", "logo.png")),
        "guide/index.html": build_page(body=build_links("intro.html", "../faq?from=guide")),
        "guide/intro.html": build_page(body=build_links("../guide")),
        "faq.html": build_page(),
        "logo.png": b"PNG",
        "sitemap.xml": build_urlset("/docs/", "/docs/guide/", "/docs/faq", "/docs/guide/intro.html"),
    }
    crawl = siteatlas.crawl(write_files(tmp_path, files))
    assert (crawl.complete, crawl.orphans.height, crawl.unlisted.height, crawl.broken_links.height) == (True, 0, 0, 0)
    assert index_by_path(crawl.pages, SITE)["/docs/guide/"]["depth"] == 1


def test_a_stopped_crawl_keeps_its_pages(site):
    server = site({"/": build_page_reply("/stalls"), "/stalls": Reply(b"<html>", "text/html", stall=True)})

    async def crawl_until_request():
        async with Loader(Options()) as loader:
            task = asyncio.create_task((operation := CrawlOperation(server.url, loader)).crawl_site())
            while "/stalls" not in server.requests:
                await asyncio.sleep(0.01)
            operation.stop_crawl("the test ended")
            return await task

    crawl = asyncio.run(crawl_until_request())
    assert (crawl.complete, crawl.pages.select("status", "skip_reason").rows()) == (
        False,
        [(200, None), (None, "limit")],
    )


def test_a_preview_server_is_crawled_as_the_site_that_it_names(site):
    production = site()
    sitemap = build_urlset(*(production.url + path for path in ("/", "/a", "/deleted")))
    home = build_page_reply(f"{production.url}/a", "/b", head=f'<link rel="canonical" href="{production.url}/">')
    preview = site({"/": home, "/a": build_page_reply(), "/b": build_page_reply(), "/sitemap.xml": sitemap})
    assert list_page_paths(siteatlas.crawl(preview.url).indexable_pages, production.url) == ["/", "/a", "/b"]
    del preview.routes["/sitemap.xml"]
    assert list_page_paths(siteatlas.crawl(preview.url).indexable_pages, production.url) == ["/", "/a", "/b"]
    assert production.requests == []


def test_navigation_link_elements_and_link_headers_are_followed(site):
    head = '<link rel="next" href="/next"><link rel="stylesheet" href="/a.css">'
    headers = {"Link": '</de>; rel="alternate"; hreflang="de"'}
    server = site({"/": build_page_reply(head=head, headers=headers), "/de": build_page_reply()})
    pages = index_by_path(siteatlas.crawl(server.url).pages, server.url)
    assert {path: row["depth"] for path, row in pages.items()} == {"/": 0, "/next": 1, "/de": None}
    assert pages["/"]["alternates"] == [{"hreflang": "de", "href": f"{server.url}/de"}]


def test_an_external_redirect_into_the_site_leaves_nothing_unvisited(site):
    server = site({"/back": build_page_reply("/more"), "/more": build_page_reply()})
    other = site({"/": build_redirect_reply(f"{server.url}/back", 301)})
    server.routes["/"] = build_page_reply(other.url)
    crawl = siteatlas.crawl(server.url, check_external=True)
    assert (crawl.complete, crawl.pages["final_status"].to_list()) == (True, [200] * 4)


def test_crawl_delay_spaces_the_requests(site, monkeypatch):
    delays, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(delays.append(seconds) or 0))
    siteatlas.crawl(site({"/robots.txt": "User-agent: *\nCrawl-delay: 100", "/": build_page_reply("/a", "/b")}).url)
    assert [round(delay, -2) for delay in delays if delay > 50] == [100, 200]


@pytest.mark.parametrize(("unreached_count", "is_complete"), [(1, True), (10, False)])
def test_one_application_shell_that_can_hide_many_pages_makes_no_orphans(site, unreached_count, is_complete):
    linked, unreached = [f"/a{index}" for index in range(20)], [f"/b{index}" for index in range(unreached_count)]
    routes = {
        "/": build_page_reply("/products", *linked),
        "/products": Reply(b'<div id="app"></div><script src="/app.js"></script>', "text/html"),
        "/sitemap.xml": build_sitemap("/", *unreached),
    }
    crawl = siteatlas.crawl(site(routes | dict.fromkeys(linked + unreached, build_page_reply())).url)
    assert (crawl.complete, crawl.orphans.height) == (is_complete, unreached_count * is_complete)


def test_a_link_is_broken_only_if_a_browser_cannot_follow_it(site):
    routes = {
        "/": build_page_reply("/mail", "/no-location", "/cdn-cgi/l/email-protection#5f3e"),
        "/mail": build_redirect_reply("mailto:tea@example.com"),
        "/no-location": Reply(status=302),
    }
    server = site(routes)
    assert siteatlas.crawl(server.url).broken_links["target_url"].to_list() == [f"{server.url}/no-location"]


def test_an_unlisted_soft_404_is_not_indexable(site):
    routes = dict.fromkeys(("/listed", "/unlisted"), build_page_reply(title="Page not found"))
    server = site({**routes, "/": build_page_reply(*routes), "/sitemap.xml": build_sitemap("/", "/listed")})
    scan = siteatlas.scan(server.url, follow_links=True)
    assert scan.entries["loc"].to_list() == [f"{server.url}/", f"{server.url}/listed"]
    assert scan.notes[-1].endswith(f"such as {server.url}/unlisted")


def test_the_sitemap_of_a_site_under_a_path_starts_the_crawl_at_that_path(site):
    routes = {"/docs/": build_page_reply("a"), "/docs/a": build_page_reply(), "/": Reply(status=404)}
    server = site({**routes, "/docs/sitemap.xml": build_sitemap("/docs/a", "/docs/")})
    crawl = siteatlas.crawl(f"{server.url}/docs/sitemap.xml")
    assert (crawl.start_url, crawl.complete, crawl.orphans.height) == (f"{server.url}/docs/", True, 0)


def test_a_crawl_delay_is_announced(site):
    events, robots = [], Reply(b"User-agent: *\nCrawl-delay: 0.01", "text/plain")
    siteatlas.crawl(site({"/": build_page_reply(), "/robots.txt": robots}).url, on_progress=events.append)
    assert ["every 0.01 s" in event.detail for event in events if event.stage == "waiting"] == [True]


def test_a_link_with_a_parameter_leads_to_its_canonical_url(site):
    head = '<link rel="canonical" href="/a">'
    routes = {"/a?ref=home": build_page_reply(head=head, text="Offer"), "/a": build_page_reply(head=head)}
    server = site({**routes, "/": build_page_reply("/a?ref=home"), "/sitemap.xml": build_sitemap("/", "/a")})
    assert index_by_path(siteatlas.crawl(server.url).pages, server.url)["/a"]["depth"] == 1


def test_one_private_page_leaves_a_small_site_complete(site):
    crawl = siteatlas.crawl(site({"/": build_page_reply("/admin"), "/admin": Reply(status=401)}).url)
    assert (crawl.complete, len(crawl.problems), crawl.broken_links.height) == (True, 1, 0)


def test_links_to_another_spelling_of_the_origin_are_followed_in_a_build_directory(tmp_path):
    hrefs = ["http://example.com/missing", "https://www.example.com/a.html"]
    files = {"index.html": build_page(body=build_links(*hrefs)), "a.html": build_page()}
    crawl = siteatlas.crawl(write_files(tmp_path, files), base_url=SITE)
    assert crawl.broken_links["target_url"].to_list() == hrefs[:1]
    assert crawl.indexable_pages["url"].to_list() == [f"{SITE}/", f"{SITE}/a.html"]


@pytest.mark.parametrize(("max_page_count", "text_length"), [(2, 9999), (1, 4000)])
def test_only_a_small_crawl_keeps_long_texts(tmp_path, monkeypatch, max_page_count, text_length):
    monkeypatch.setattr("siteatlas.crawling.page_records._MAX_LONG_TEXT_PAGES", max_page_count)
    files = {"index.html": build_page(body=build_links("a.html")), "a.html": build_page(body="leaf " * 2000)}
    assert len(siteatlas.crawl(write_files(tmp_path, files)).texts["text"][1]) == text_length
