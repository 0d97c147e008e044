import socket

import pytest

import siteatlas
from tests.support.documents import build_index, build_urlset, list_paths
from tests.support.scenarios import NOT_FOUND, Reply, build_html_reply, build_redirect_reply


def get_scan_error(source, **options):
    with pytest.raises(siteatlas.SitemapError) as raised:
        siteatlas.scan(source, retries=0, **options)
    return raised.value


def test_robots_txt_and_default_location_are_both_used(site):
    server = site(
        {
            "/robots.txt": "Sitemap: /m/shop.xml\nSitemap: {base}/m/News.xml\nSitemap: {base}/robots.txt",
            "/m/shop.xml": build_urlset("/a"),
            "/m/News.xml": build_urlset("/b"),
            "/sitemap.xml": build_urlset("/c"),
        }
    )
    scan = siteatlas.scan(server.url)
    assert (list_paths(scan), scan.complete, len(server.requests)) == (["/a", "/b", "/c"], True, 4)
    assert {problem.kind for problem in scan.problems} == {"loc-not-absolute", "index-cycle"}
    found_by = {sitemap.url.removeprefix(server.url): sitemap.found_by for sitemap in siteatlas.discover(server.url)}
    assert (found_by["/m/shop.xml"], found_by["/sitemap.xml"]) == ("robots.txt", "default location")


def test_html_pages_with_status_200_are_ignored(site):
    server = site(
        {"*": build_html_reply("Welcome"), "/sitemap-index.xml": build_index("/a.xml"), "/a.xml": build_urlset("/a")}
    )
    assert list_paths(siteatlas.scan(server.url)) == ["/a"]
    error = get_scan_error(f"{server.url}/sitemap.xml")
    assert (error.code, "HTML page" in str(error), "/sitemap.xml" in str(error)) == ("NOT_A_SITEMAP", True, True)


def test_identical_content_under_several_names_is_read_once(site):
    server = site(
        {"/sitemap_index.xml": build_index("{base}/post-sitemap.xml"), "/post-sitemap.xml": build_urlset("/a")}
    )
    server.routes |= {
        "/sitemap-index.xml": server.routes["/sitemap_index.xml"],
        "/wp-sitemap.xml": build_redirect_reply("/post-sitemap.xml"),
    }
    scan = siteatlas.scan(server.url)
    assert (list_paths(scan), scan.problems) == (["/a"], ())


@pytest.mark.parametrize("page", [build_html_reply("Manual"), NOT_FOUND, build_html_reply("No listing", status=403)])
def test_sub_path_takes_precedence(site, page):
    server = site(
        {"/manual/": page, "/sitemap.xml": build_urlset("/all"), "/manual/sitemap.xml": build_urlset("/manual/a")}
    )
    scan = siteatlas.scan(f"{server.url}/manual/")
    assert (list_paths(scan), scan.notes) == (["/manual/a"], ("only the sitemaps under /manual/ were read",))
    del server.routes["/manual/sitemap.xml"]
    scan = siteatlas.scan(f"{server.url}/manual/")
    assert (list_paths(scan), scan.notes) == (["/all"], ("the results are not narrowed to /manual/",))


def test_nearest_parent_directory_is_tried(site):
    server = site({"/docs/sitemap.xml": build_urlset("/docs/a"), "/sitemaps.xml": build_urlset("/other")})
    assert list_paths(siteatlas.scan(f"{server.url}/docs/v1.2/intro")) == ["/docs/a"]


def test_feeds_are_tried_last(site):
    feed = "<rss><channel><item><link>https://example.com/post</link></item></channel></rss>"
    link = '<link rel="alternate" type="application/rss+xml" href="/posts.rss">'
    server = site({"/": build_html_reply("Home", link), "/posts.rss": feed, "/sitemap.txt": "https://example.com/a\n"})
    assert list_paths(siteatlas.scan(server.url)) == ["/a"]
    del server.routes["/sitemap.txt"]
    assert list_paths(siteatlas.scan(server.url)) == ["/post"]


@pytest.mark.parametrize("failing_path", ["/robots.txt", "/sitemap.xml"])
@pytest.mark.parametrize("status", [500, 429])
def test_outage_in_the_first_requests_makes_the_scan_incomplete(site, failing_path, status):
    server = site({failing_path: Reply(status=status), "/sitemap_index.xml": build_urlset("/a")})
    scan = siteatlas.scan(server.url, retries=0)
    assert (list_paths(scan), scan.complete) == (["/a"], False)


def test_retry_after_prevents_guesses(site):
    server = site({"*": Reply(status=503, headers={"Retry-After": "0"})})
    assert (get_scan_error(server.url).code, len(server.requests)) == ("FETCH_FAILED", 2)


def test_missing_declared_sitemap_makes_the_scan_incomplete(site):
    scan = siteatlas.scan(site({"/robots.txt": "Sitemap: {base}/missing.xml", "/sitemap.xml": build_urlset("/a")}).url)
    assert (list_paths(scan), [problem.code for problem in scan.problems], scan.complete) == (
        ["/a"],
        ["NOT_FOUND"],
        False,
    )


def test_absent_refused_and_unreachable_have_distinct_errors(site):
    assert get_scan_error(site().url).code == "NOT_FOUND"
    assert (
        get_scan_error(site({"*": build_html_reply("Checking your browser", status=403)}).url).code == "ACCESS_DENIED"
    )
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        error = get_scan_error(f"http://127.0.0.1:{unused_socket.getsockname()[1]}")
    assert (error.code, "cannot be reached" in str(error)) == ("FETCH_FAILED", True)


def test_missing_file_does_not_start_discovery(site):
    server = site({"/sitemap.xml": build_urlset("/a")})
    assert (get_scan_error(f"{server.url}/other.xml").code, server.requests) == ("NOT_FOUND", ["/other.xml"])


CHALLENGES = [
    Reply(b"", "text/html", 202, {"x-amzn-waf-action": "challenge"}),
    Reply(b"<html>", "text/html", 405, {"x-amzn-waf-action": "captcha"}),
    Reply(b"<html>", "text/html", 403, {"cf-mitigated": "challenge"}),
    build_html_reply("One moment, please..."),
    Reply(b'<html><meta http-equiv="refresh" content="0;/.well-known/sgcaptcha/?r=%2F">', "text/html", 202, {}),
]


@pytest.mark.parametrize("challenge", CHALLENGES)
def test_bot_challenge_is_a_refusal(site, challenge):
    server = site({"*": challenge})
    assert (get_scan_error(server.url).code, len(server.requests)) == ("ACCESS_DENIED", 2)
    for path in ("/robots.txt", "/sitemap.xml"):
        routes = {
            "/robots.txt": "Sitemap: {base}/a.xml",
            "/a.xml": build_urlset("/a"),
            "/sitemap.xml": build_urlset("/b"),
        }
        scan = siteatlas.scan(site({**routes, path: challenge}).url)
        assert (len(scan), [(problem.code, problem.lost) for problem in scan.problems]) == (
            1,
            [("ACCESS_DENIED", True)],
        )


@pytest.mark.parametrize(
    ("status", "missing_status", "complete"),
    [(403, 404, False), (406, 404, False), (401, 401, False), (403, 403, True)],
)
def test_refused_robots_txt_is_lost_unless_missing_files_are_refused_too(site, status, missing_status, complete):
    routes = {
        "/robots.txt": Reply(status=status),
        "/sitemap.xml": build_urlset("/a"),
        "*": Reply(status=missing_status),
    }
    scan = siteatlas.scan(site(routes).url)
    assert (list_paths(scan), scan.problems[0].kind, scan.complete) == (["/a"], "robots-refused", complete)


@pytest.mark.parametrize("start_path", ["", "/docs/"])
def test_site_that_forwards_to_another_origin(site, start_path):
    new = site({"/": build_html_reply("Home"), "/sitemap.xml": build_urlset("/new")})
    old = site({"*": build_redirect_reply(f"{new.url}/", 301)})
    if start_path:
        old.routes["/sitemap.xml"] = build_urlset("/unrelated")
    scan = siteatlas.scan(old.url + start_path)
    assert (list_paths(scan), scan.complete, new.url in scan.notes[0]) == (["/new"], True, True)


@pytest.mark.parametrize(
    "home", [build_redirect_reply("/blog/"), build_html_reply("Moved", '<meta http-equiv="refresh" content="0;blog/">')]
)
def test_site_that_redirects_to_a_sub_path(site, home):
    server = site({"/": home, "/blog/": build_html_reply("Blog"), "/blog/wp-sitemap.xml": build_urlset("/blog/a")})
    assert list_paths(siteatlas.scan(server.url)) == ["/blog/a"]


@pytest.mark.parametrize("login_path", ["/login", "/gate?next=http%3A%2F%2F127.0.0.1%2F"])
def test_sitemaps_of_a_login_provider_are_not_read(site, login_path):
    provider = site({"*": build_html_reply("Sign in"), "/sitemap.xml": build_urlset("/provider")})
    error = get_scan_error(site({"*": build_redirect_reply(provider.url + login_path)}).url)
    assert (error.code, provider.url in str(error)) == ("ACCESS_DENIED", True)


def test_sites_that_forward_to_each_other_have_no_sitemap(site):
    first, second = site(), site()
    for server, target in ((first, second), (second, first)):
        server.routes["/"] = build_html_reply("Moved", f'<meta http-equiv="refresh" content="0;{target.url}/">')
    assert get_scan_error(first.url).kind == "sitemap-not-found"


@pytest.mark.parametrize("start_path", ["/next.js", "/next.js/", "/next.js/index.html"])
@pytest.mark.parametrize(
    "routes",
    [
        {"/next.js/sitemap.xml": build_urlset("/own")},
        {"/next.js/sitemap-index.xml": build_urlset("/own")},
        {"/next.js/robots.txt": "Sitemap: {base}/next.js/map.xml"},
        {"/robots.txt": "Sitemap: {base}/sitemap.xml\nSitemap: {base}/next.js/map.xml"},
    ],
)
def test_sub_path_sitemaps_take_precedence_wherever_they_are(site, start_path, routes):
    host_routes = {"/sitemap.xml": build_urlset("/host"), "/next.js/map.xml": build_urlset("/own")}
    server = site({start_path: build_html_reply("Docs"), **host_routes, **routes})
    assert list_paths(siteatlas.scan(server.url + start_path)) == ["/own"]


def test_oversized_robots_txt_is_searched_up_to_the_limit(site):
    robots_txt = "Sitemap: {base}/a.xml" + "\n" * 5_000_000 + "Sitemap: {base}/b.xml"
    scan = siteatlas.scan(site({"/robots.txt": robots_txt, "/a.xml": build_urlset("/a")}).url)
    assert (list_paths(scan), [problem.code for problem in scan.problems]) == (["/a"], ["LIMIT_EXCEEDED"])


@pytest.mark.parametrize(
    "robots_txt",
    [
        "<br />\n<b>Warning</b>: undefined index<br />\nSitemap: {base}/b.xml",
        "<html><body><pre>User-agent: *\nSitemap: {base}/b.xml</pre></body></html>",
        "# Each <urlset> is listed below\nSitemap: {base}/b.xml",
        "# Comment\n" * 10_000 + "Sitemap: {base}/b.xml",
        "Sitemap {base}/b.xml",
        "{base}/\nSitemap: {base}/b.xml",
        "Sitemap-Priority: high\nSitemap: {base}/b.xml",
    ],
    ids=range(7),
)
def test_sitemap_lines_are_read_whatever_surrounds_them(site, robots_txt):
    server = site({"/robots.txt": robots_txt, "/b.xml": build_urlset("/b"), "/sitemap.xml": build_urlset("/a")})
    scan = siteatlas.scan(server.url)
    assert (list_paths(scan), scan.problems) == (["/b", "/a"], ())


@pytest.mark.parametrize("path", ["/robots.txt", "/sitemap.xml"])
@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "snappy"}])
def test_body_in_an_unknown_encoding_is_not_an_absent_file(site, path, headers):
    routes = {"/robots.txt": "Sitemap: {base}/a.xml", "/a.xml": build_urlset("/a"), "/sitemap.xml": build_urlset("/b")}
    scan = siteatlas.scan(site({**routes, path: Reply(b"\x81\x02data" * 9, "text/plain", headers=headers)}).url)
    assert [("cannot be decoded" in problem.reason, problem.lost) for problem in scan.problems] == [(True, True)]


@pytest.mark.parametrize("failure", [Reply(status=503), CHALLENGES[2]])
def test_failed_guess_of_an_index_is_lost_unless_another_index_is_found(site, failure):
    server = site({"/sitemap_index.xml": failure, "/sitemap_news.xml": build_urlset("/news")})
    assert not siteatlas.scan(server.url, retries=0).complete
    server.routes["/wp-sitemap.xml"] = build_index("{base}/sitemap_news.xml")
    assert siteatlas.scan(server.url, retries=0).complete


def test_outage_of_a_sub_paths_robots_txt_is_lost(site):
    server = site({"/docs/robots.txt": Reply(status=503), "/sitemap.xml": build_urlset("/a")})
    assert not siteatlas.scan(f"{server.url}/docs/", retries=0).complete


@pytest.mark.parametrize("body", [b"", b"<link rel=stylesheet href=a.css><main>Docs</main>", b"Notice: x\n<html>"])
def test_directory_url_starts_discovery_whatever_its_page_is(site, body):
    server = site({"/docs/": Reply(body, "text/html"), "/docs/sitemap.xml": build_urlset("/a")})
    assert list_paths(siteatlas.scan(f"{server.url}/docs/")) == ["/a"]


@pytest.mark.parametrize("location", ["/password-manager/", "/shop/?utm_source=127.0.0.1"])
def test_ordinary_redirect_is_not_taken_for_a_login(site, location):
    new = site({location: build_html_reply("Home"), "/sitemap.xml": build_urlset("/a")})
    assert list_paths(siteatlas.scan(site({"/": build_redirect_reply(new.url + location)}).url)) == ["/a"]


def test_text_sitemap_that_ends_in_a_fatal_error_is_incomplete():
    scan = siteatlas.scan(b"https://example.com/a\n<br />\n<b>Fatal error</b>: Allowed memory size exhausted")
    assert (list_paths(scan), scan.complete) == (["/a"], False)
