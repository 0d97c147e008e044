"""`PageFetcher` against loopback servers and build directories."""

import asyncio
import zlib

import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.crawling.directory_pages import DirectoryPageTransport
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.responses import SkipReason
from siteatlas.net.client import HttpClient
from tests.support.documents import SITE, build_page, build_urlset, write_files
from tests.support.pages import build_page_reply
from tests.support.scenarios import Reply, build_redirect_reply

NOINDEX = '<meta name="robots" content="noindex">'


def follow_urls(urls, keep_body=False, transport_keywords=None, **keywords):
    async def follow_all():
        options, chains = Options.from_keywords(retries=0, **keywords), {}
        async with HttpClient(options) as client:
            transport = HttpPageTransport(client, **transport_keywords or {})
            await PageFetcher(transport, options, keep_body=keep_body).follow_all(urls, chains.__setitem__)
        return [chains[index] for index in range(len(urls))]

    return asyncio.run(follow_all())


def test_a_shared_target_is_requested_once(site):
    refresh = build_page_reply(head='<meta http-equiv="refresh" content="0; url=/c#top">')
    delayed = build_page_reply(headers={"Refresh": "5; url=/c"})
    server = site({"/a": build_redirect_reply("/b", 301), "/b": refresh, "/c": build_page_reply(), "/d": delayed})
    first, second = follow_urls([f"{server.url}/a", f"{server.url}/d"])
    assert [response.is_permanent_redirect for response in first.responses] == [True, True, False]
    assert (first.final_url, first.last.ok, second.first.is_permanent_redirect) == (f"{server.url}/c#top", True, False)
    assert sorted(server.requests) == ["/a", "/b", "/c", "/d"]


def test_a_loop_is_told_from_a_long_chain(site):
    routes = {f"/{index}": build_redirect_reply(f"/{index + 1}", 301) for index in range(5)}
    server = site({**routes, "/loop": build_redirect_reply("/loop", 301)})
    chains = follow_urls([f"{server.url}/loop", f"{server.url}/0"], max_redirects=3)
    assert [(chain.is_loop, chain.exceeds_limit) for chain in chains] == [(True, False), (True, True)]


def test_content_encodings_are_decoded_or_reported(site):
    body = build_page(body=NOINDEX).encode()
    routes = {"/deflate": zlib.compress(body), "/gzip": b"\x1f\x8b" + body}
    server = site(
        {path: Reply(data, "text/html", headers={"Content-Encoding": path[1:]}) for path, data in routes.items()}
    )
    decoded, corrupt = (chain.last for chain in follow_urls([server.url + path for path in routes]))
    assert (decoded.noindex_source, decoded.error) == ("meta tag", None)
    assert not corrupt.ok and corrupt.inconclusive_error


def test_only_html_is_downloaded_and_its_size_is_capped(site):
    server = site({"/video": Reply(b"x", "video/mp4", stall=True), "/page": build_page_reply(text="x" * 5000)})
    chains = follow_urls([f"{server.url}/video", f"{server.url}/page"], True, max_page_bytes=1000, read_timeout=1)
    assert [(chain.last.ok, len(chain.last.body), chain.last.truncated) for chain in chains] == [
        (True, 0, False),
        (True, 1000, True),
    ]


def test_a_substitute_server_answers_for_the_site(site):
    server = site({"/b": build_redirect_reply("https://other.example/", 301)})
    server.routes["/a"] = build_redirect_reply(f"{server.url}/b", 301)
    [chain] = follow_urls([f"{SITE}/a"], transport_keywords={"server_origin": server.url, "site_origins": [SITE]})
    assert [response.url for response in chain.responses] == [f"{SITE}/a", f"{SITE}/b", "https://other.example/"]
    assert chain.last.skip_reason == SkipReason.EXTERNAL


@pytest.mark.parametrize(
    ("path", "status"),
    [("/docs/", 200), ("/docs/guide", 200), ("/docs/faq", 200), ("/docs/..%2Fsecret.html", 404), ("/other/", None)],
)
def test_a_directory_is_served_as_a_static_host_does(tmp_path, path, status):
    names = ("dist/index.html", "dist/guide/index.html", "dist/faq.html", "secret.html")
    write_files(tmp_path, dict.fromkeys(names, build_page()))
    transport = DirectoryPageTransport(tmp_path / "dist", [SITE], None, [f"{SITE}/docs/", f"{SITE}/docs/guide/"])
    assert asyncio.run(PageFetcher(transport, Options()).fetch_page(SITE + path)).status == status


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_robots_tag_is_read_anywhere_in_a_long_page(site, encoding):
    text = "<p>Tea</p>" * 2000
    html = build_page('<meta name="x">', f'{text}<META title="<b>" NAME=robots content=noindex>{text}')
    server = site({"/a": Reply(html.encode(encoding), "text/html")})
    server.routes["/sitemap.xml"] = build_urlset(f"{server.url}/a")
    assert "page-noindex" in [finding.rule for finding in siteatlas.check(server.url, pages=True).findings]
