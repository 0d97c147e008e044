"""`diff --fail-on unredirected`."""

import json

import pytest

from siteatlas import SitemapError
from siteatlas.core.options import Options
from siteatlas.migration.rule_files import read_rule_file
from siteatlas.redirects import PLATFORMS
from siteatlas.redirects.rules import RequestUrl
from tests.support.documents import SITE, build_urlset
from tests.support.paths import ROOT
from tests.support.redirect_servers import StubSite, build_plan
from tests.support.scenarios import Reply

GATE = ("--fail-on", "unredirected")
EXAMPLE = ("diff", ROOT / "examples" / "site", ROOT / "examples" / "site-next", *GATE)


def find_matched_paths(text, *paths, platform="netlify"):
    """Return the paths that the first matching rule redirects to another URL, on a site with no pages."""
    rule_file = read_rule_file(text.encode(), Options(), platform)
    chains = (rule_file.resolve_url(RequestUrl.from_text(SITE + path), StubSite()).urls for path in paths)
    return [path for path, urls in zip(paths, chains, strict=True) if len(set(urls)) > 1]


def build_vercel_config(source, **fields):
    return json.dumps({"redirects": [{"source": source, "destination": "/new", **fields}]})


@pytest.mark.parametrize(
    ("text", "matched", "unmatched"),
    [
        ("# Old pages\n\n/a /b\n", ["/a", "/a/", "/a?x=1"], ["/A", "/ab", "/a/b"]),
        ("\ufeff/café\t/b\t301! # why\r\n", ["/caf%c3%a9", "/café"], ["/cafe"]),
        ("/blog/* /news/:splat 302", ["/blog", "/blog/", "/blog/a/b"], ["/blogs", "/x/blog/a"]),
        ("/:year/:slug /posts/:slug", ["/2025/a", "/2025/a/"], ["/2025", "/2025/a/b"]),
        ("/p id=1 /one 301\n/q id=:id /q/:id", ["/p?id=1", "/q?id=7"], ["/p?id=10", "/p", "/q"]),
        ("/a /b\n/* /index.html 200", ["/a"], ["/c"]),
        ("/old/* /404.html 404\n/* /new/:splat", ["/c"], ["/old/a"]),
        ("/a /b 302 Country=nz\n/c /c", [], ["/a", "/c"]),
        ("https://example.com/a /b\nhttps://example.org/* /c 301!", ["/a"], ["/x"]),
        ("", [], ["/a"]),
        (build_vercel_config("/a"), ["/a"], ["/a/", "/A"]),
        (build_vercel_config(r"/c\+\+"), ["/c++"], ["/cc"]),
        (build_vercel_config("/blog/:slug"), ["/blog/a"], ["/blog", "/blog/a/b"]),
        (build_vercel_config("/blog/:path*"), ["/blog", "/blog/a/b"], ["/blogs"]),
        (build_vercel_config("/blog/:path+"), ["/blog/a/b"], ["/blog"]),
        (build_vercel_config("/blog/(.*)"), ["/blog/", "/blog/a/b"], ["/blog"]),
        (build_vercel_config(r"/post/:id(\d{1,})"), ["/post/12"], ["/post/a"]),
        (build_vercel_config("/:path((?!uk/).*)"), ["/de/a"], ["/uk/a"]),
        (build_vercel_config("/:name.html"), ["/a.html"], ["/axhtml"]),
        (build_vercel_config("/docs{/}?"), ["/docs", "/docs/"], ["/docs/a"]),
        (
            build_vercel_config("/p", has=[{"type": "query", "key": "id", "value": r"(?<id>\d+)"}]),
            ["/p?id=1"],
            ["/p?id=a", "/p"],
        ),
        (build_vercel_config("/(.*)", has=[{"type": "host", "value": "example.org"}]), [], ["/a"]),
        (build_vercel_config("/(.*)", has=[{"type": "cookie", "key": "beta"}]), [], ["/a"]),
        (build_vercel_config("/(.*)", missing=[{"type": "host", "value": "example.com"}]), [], ["/a"]),
        ('{"rewrites": [{"source": "/(.*)", "destination": "/"}], "cleanUrls": true}', ["/a.html"], ["/a"]),
        ("from,to\n/a,/b\n/c,\n/d,/d\n/p?id=1,/one\n", ["/a", "/p?id=1"], ["/c", "/d", "/p?id=2", "/a/"]),
        (f"{SITE}/a, {SITE}/b\nhttps://example.org/c, /d", ["/a"], ["/c"]),
        (f"{SITE}/a\t{SITE}/b\n", ["/a"], ["/c"]),
        ("from,to\n/blog/*,/news/*\n", ["/blog/a/b"], ["/news/a"]),
    ],
)
def test_the_paths_that_a_file_matches(text, matched, unmatched):
    assert find_matched_paths(text, *matched, *unmatched) == matched


@pytest.mark.parametrize("server", ["netlify", "cloudflare-pages", "vercel"])
def test_exports_match_their_sources(server):
    sources = ["/a", "/b/", "/caf%C3%A9", "/c++(1)", "/a%20b", "/p?id=1.5&x=%C3%A9", "/wiki/File:x", "/a,b;c'd"]
    export = build_plan((source, "/new") for source in sources).export(server)
    kept = [source for source in sources if source not in export.left_out["from"]]
    assert len(kept) >= 6
    assert find_matched_paths(export.text, *sources, "/z", platform=server if server in PLATFORMS else None) == kept


@pytest.mark.parametrize("text", ["{broken", '{"redirects": [1]}', build_vercel_config("/:a([)"), "some words"])
def test_a_file_that_cannot_be_read_is_refused(text):
    with pytest.raises(SitemapError):
        find_matched_paths(text, "/a")


def test_the_lines_printed_satisfy_the_gate(cli, tmp_path):
    file = tmp_path / "_redirects"
    file.write_text("/blog/2025/* /articles/:splat 301\n")
    run = cli(*EXAMPLE, "--redirects", file)
    line = "/blog/2026/first-flush-darjeeling.html  /articles/first-flush-darjeeling.html  301"
    assert run.status == 1
    assert line in run.out + run.err and "summer-sale.html: no target" in run.out + run.err
    file.write_text(f"{file.read_text()}{line}\n/summer-sale.html /shop/clay-teapot.html\n")
    assert cli(*EXAMPLE, "--redirects", file).status == 0


def test_a_directory_with_no_stubs_needs_a_rule_file(cli):
    run = cli(*EXAMPLE)
    assert run.status == 2
    assert "--redirects" in run.err


@pytest.fixture(name="sites")
def start_sites_with_one_move(site):
    old, new = site(), site({"/b": "page"})
    old.routes["/sitemap.xml"], new.routes["/sitemap.xml"] = build_urlset(f"{old.url}/a"), build_urlset(f"{new.url}/b")
    return old, new


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Reply(status=301, headers={"Location": "/b"}), 0),
        (Reply(status=302, headers={"Location": "/b"}), 0),
        (Reply(status=301, headers={"Location": "/gone"}), 1),
        (Reply(status=301, headers={"Location": "/a"}), 1),
        (Reply(b"page"), 1),
        (Reply(status=404), 1),
        (Reply(status=500), 3),
        (Reply(status=403), 3),
    ],
)
def test_the_preview_is_asked(cli, sites, reply, status):
    old, new = sites
    new.routes["/a"] = reply
    assert cli("diff", old.url, new.url, *GATE, "--preview", "--retries", 0).status == status
    assert "/a" not in old.requests


def test_across_origins_the_gate_needs_a_choice(cli, sites):
    run = cli("diff", *(live.url for live in sites), *GATE)
    assert run.status == 2
    assert "--preview" in run.err


def test_after_a_domain_move_the_old_server_is_asked(cli, sites):
    old, new = sites
    assert cli("diff", old.url, new.url, *GATE, "--domain-move").status == 1
    old.routes["/a"] = Reply(status=301, headers={"Location": f"{new.url}/b"})
    assert cli("diff", old.url, new.url, *GATE, "--domain-move").status == 0


def test_a_saved_list_against_the_live_site(cli, sites, tmp_path):
    live = sites[1]
    (tmp_path / "old.txt").write_text(f"{live.url}/a\n")
    assert cli("diff", tmp_path / "old.txt", live.url, *GATE).status == 1
    live.routes["/a"] = Reply(status=308, headers={"Location": "/b"})
    assert cli("diff", tmp_path / "old.txt", live.url, *GATE).status == 0
