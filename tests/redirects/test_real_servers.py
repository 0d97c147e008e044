"""Exports, as nginx and Apache really serve them."""

import random
from contextlib import contextmanager
from urllib.parse import quote

import polars as pl
import pytest

import siteatlas
from siteatlas.migration.plan import RedirectPlan
from tests.support.redirect_servers import build_plan, run_server

SERVER_KINDS = ("nginx", "apache", "htaccess")
LONG_PATH = "/".join(["", *["a-very-long-segment.name"] * 120])
EDGE_CASE_PAIRS = {
    "/old": "/new",
    "/About": "/about",
    "/Mixed": "/one",
    "/mixed": "/two",
    "/slash": "/slash/",
    "/trail/": "/trail",
    "/docs/index.html": "/docs/",
    "/docs/page.html": "/page",
    "/a%20b": "/c%20d",
    "/caf%C3%A9": "/th%C3%A9",
    "/lower%c3%a9": "/kept%c3%a9",
    "/price$5": "/cost$1$uri${HOME}".replace("{", "%7B").replace("}", "%7D"),
    "/a;b": "/c;d",
    "/say%22hi%22": "/it's",
    "/it%27d": "/it'd",
    "/c++(2).html": "/cpp*[1]",
    "/100%25": "/full%25",
    "/wiki/File:x": "/files/x#top",
    "/p?id=1": "/products/one",
    "/p?id=2&x=a%20b": "/products?n=2&y=$1${HOME}%{HTTP_HOST}\\n;",
    "/q?name=o'neil": "/oneil",
    "/list": "/list?page=1",
    "/item?ref=a": "/item",
    "/feed?utm_source=rss": "/feed",
    "/two//slashes": "/two/slashes",
    "/what%3F": "/answer",
    "/why%3F": "/answer?to=why%3F",
    "/line%0Abreak": "/whole",
    "/away": "https://elsewhere.example/x?y=1",
    "/x%22;%7D%20return%20200;%23": "/y%22;%7D",
}


@contextmanager
def serve_plan(kind, plan, **settings):
    plan = plan if isinstance(plan, RedirectPlan) else build_plan(plan)
    export = plan.export("nginx" if kind == "nginx" else "apache")
    assert export.complete, export.problems
    with run_server(kind, export.text, **settings) as server:
        yield server


@pytest.fixture(scope="module", params=SERVER_KINDS, name="server")
def start_server(request):
    with serve_plan(request.param, EDGE_CASE_PAIRS.items()) as server:
        yield server


def test_each_edge_case_url_reaches_its_exact_target(server):
    assert {source: server.get_location(source) for source in EDGE_CASE_PAIRS} == EDGE_CASE_PAIRS


def test_no_target_is_redirected(server):
    targets = [target.partition("#")[0] for target in EDGE_CASE_PAIRS.values() if target.startswith("/")]
    assert [target for target in targets if server.get_location(target)] == []


def test_near_misses_are_served(server):
    misses = ["/OLD", "/old/", "/older", "/old/x", "/x/old", "/p", "/p?id=10", "/p?id=1&page=2", "/list?page=2", "/cxx"]
    assert [path for path in [*misses, "/old%0A", "/c++(2)xhtml"] if server.get_location(path)] == []


def test_an_unrelated_query_is_redirected_and_kept_where_it_can_be(server):
    expected = {
        "/old?utm_source=x": "/new?utm_source=x",
        "/old?any=thing": "/new?any=thing",
        "/old?next=%3f%20": "/new?next=%3f%20",
        "/About?utm_source=x": "/about?utm_source=x",
        "/two//slashes?utm_source=x": "/two/slashes?utm_source=x",
        "/p?id=1&utm_source=x&gclid=1": "/products/one",
        "/p?fbclid=1&id=1": "/products/one",
        "/list?utm_source=x": "/list?page=1",
        "/away?utm_source=x": "https://elsewhere.example/x?y=1",
    }
    assert {source: server.get_location(source) for source in expected} == expected
    assert server.get_location("/wiki/File:x?utm_source=x") in ("/files/x?utm_source=x#top", "/files/x#top")


def test_other_spellings_of_a_source_match(server):
    spellings = {"/caf%c3%a9": "/th%C3%A9", "/price%245": EDGE_CASE_PAIRS["/price$5"], '/say"hi"': "/it's"}
    spellings["/q?name=o%27neil"] = "/oneil"
    assert {source: server.get_location(source) for source in spellings} == spellings


def test_our_own_verification_agrees(server):
    result = siteatlas.verify_redirects(build_plan(EDGE_CASE_PAIRS.items()), against=server.url)
    assert result.passed, result.to_text()
    assert len(result) == len(EDGE_CASE_PAIRS)


@pytest.mark.parametrize("kind", ["nginx", "apache"])
def test_very_long_paths(kind):
    pairs = {
        LONG_PATH: "/short",
        f"{LONG_PATH}/more": f"{LONG_PATH}/new",
        f"{LONG_PATH}{LONG_PATH}/x": f"/n{LONG_PATH}{LONG_PATH}",
        f"{LONG_PATH}{LONG_PATH}/y": "/" + "$" * 900,
        LONG_PATH[:700]: "/edge",
        "/" + "%E6%97%A5/" * 700: "/japanese",
        "/q?x=" + "y" * 5000: "/query",
    }
    with serve_plan(kind, pairs.items()) as server:
        assert [server.get_location(source) for source in pairs] == list(pairs.values())
        assert (
            server.get_location(f"{LONG_PATH}/new")
            is server.get_location(f"{LONG_PATH}{LONG_PATH}")
            is server.get_location(LONG_PATH[:701])
            is None
        )


@pytest.mark.parametrize("position", ["before", "after"])
def test_nginx_shares_its_configuration_with_other_maps(position):
    other = "map $http_upgrade $connection_upgrade { default upgrade; '' close; }"
    sized = "map_hash_bucket_size 128; " * (position == "before")
    with serve_plan("nginx", [(LONG_PATH, "/a"), ("/x%2Fy", "/x/y")], **{position: sized + other}) as server:
        assert [server.get_location(path) for path in (LONG_PATH, "/x%2Fy", "/x/y")] == ["/a", "/x/y", None]


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_an_empty_plan_loads(kind):
    with serve_plan(kind, []) as server:
        assert server.get_location("/") is None


@pytest.mark.parametrize("kind", ["nginx", "apache"])
@pytest.mark.parametrize("new_site", ["", "https://new.example"])
def test_a_large_plan_of_random_urls(kind, new_site):
    rng = random.Random(1)
    words = ("".join(rng.choices("aAb-/é $.~", k=rng.randint(1, 9))).strip("/. ") for _ in range(30_000))
    sources = sorted({quote(f"/{word}", safe="/$") for word in words if word and "/." not in word})
    sources += [f"/index.php?id={index}" for index in range(2000)]
    pairs = {source: f"{new_site}/new/{index}" for index, source in enumerate(sources)}
    sample = rng.sample(sources, 1200)
    with serve_plan(kind, build_plan(pairs.items(), base_url="https://old.example")) as server:
        assert [server.get_location(source) for source in sample] == [pairs[source] for source in sample]
        assert not any(server.get_location(f"{source}z") for source in sample[:100])


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_a_domain_move_does_not_loop_on_a_shared_server(kind):
    moves = {"/": "/", "/same": "/same", "/a": "/b", "/b": "/a", "/p?id=1": "/p?id=1"}
    pairs = [(f"https://old.example{old}", f"https://new.example{new}") for old, new in moves.items()]
    with serve_plan(kind, pairs) as server:
        for old, new in moves.items():
            assert (
                server.get_location(old, host="old.example") == server.get_location(old) == f"https://new.example{new}"
            )
            assert (
                server.get_location(new, host="new.example") is server.get_location(new, host="NEW.example:443") is None
            )


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_bare_paths_that_move_to_their_own_path_elsewhere(kind):
    with serve_plan(kind, [("/same", "https://new.example/same")]) as server:
        assert server.get_location("/same") == "https://new.example/same"
        assert server.get_location("/same", host="new.example") is None


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_a_move_between_ports(kind):
    with serve_plan(kind, [("http://site.example:81/a", "http://site.example:82/a")]) as server:
        assert server.get_location("/a", host="site.example:81") == "http://site.example:82/a"
        assert server.get_location("/a", host="site.example:82") is None


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_a_move_to_https_does_not_loop_behind_a_proxy(kind):
    pairs = [("http://example.com/a", "https://example.com/a"), ("http://example.com/b", "https://example.com/c")]
    with serve_plan(kind, pairs) as server:
        assert (
            server.get_location("/a") == server.get_location("/a", x_forwarded_proto="http") == "https://example.com/a"
        )
        assert server.get_location("/a", x_forwarded_proto="https") is None
        assert server.get_location("/b", x_forwarded_proto="https") == "https://example.com/c"


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_each_host_has_its_own_rules(kind):
    plan = build_plan([("https://en.example/a", "/english"), ("https://de.example/a", "/deutsch")])
    with serve_plan(kind, plan) as server:
        locations = [server.get_location("/a", host=f"{name}.example") for name in ("en", "de", "fr")]
        assert locations == ["/english", "/deutsch", None]
        assert siteatlas.verify_redirects(plan, against=server.url).passed


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_a_rule_does_not_match_live_pages_at_its_path(kind):
    live_urls = pl.Series(["https://example.com/shop?item=1"])
    with serve_plan(kind, RedirectPlan(build_plan([("/shop", "/store")]).table, live_urls=live_urls)) as server:
        locations = [server.get_location(path) for path in ("/shop", "/shop?utm_source=x", "/shop?item=1")]
        assert locations == ["/store", "/store?utm_source=x", None]
