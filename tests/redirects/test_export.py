"""Chains, loops, and what each format can express."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siteatlas import SitemapError
from siteatlas.redirects import SERVERS
from siteatlas.redirects.chains import collapse_chains
from tests.support.redirect_servers import build_plan

SITE = "https://example.com"


def export_pairs(server, *pairs, base_url=SITE):
    return build_plan(pairs, base_url=base_url).export(server)


@given(st.dictionaries(st.integers(0, 12), st.integers(0, 16), max_size=12))
def test_chains_collapse_and_loops_are_refused(steps):
    moves = {old: new for old, new in steps.items() if old != new}

    def find_final_page(page):
        for _ in range(len(moves) + 1):
            page = moves.get(page, page)
        return None if page in moves else page

    plan = build_plan((f"/{old}", f"/{new}") for old, new in steps.items())
    if None in map(find_final_page, moves):
        with pytest.raises(SitemapError, match="loop"):
            collapse_chains(plan.select_pairs())
    else:
        assert collapse_chains(plan.select_pairs())[0].select("from", "to").rows() == [
            (f"/{old}", f"/{find_final_page(old)}") for old in moves
        ]


def test_a_chain_is_found_through_other_spellings():
    text = export_pairs("netlify", ("/a", "HTTPS://example.com:443/caf%c3%a9"), ("/café", "/z#end")).text
    assert text == "/a  /z#end  301\n/caf%C3%A9  /z#end  301\n"


def test_a_loop_is_named_and_replaces_no_file(cli, tmp_path):
    (tmp_path / "map.csv").write_text("from,to\n/x,/y\n/a,/b\n/b,/a\n")
    (tmp_path / "out").write_text("# kept")
    run = cli("redirects", "--from-sheet", tmp_path / "map.csv", "-f", "nginx", "-o", tmp_path / "out")
    assert (run.status, (tmp_path / "out").read_text()) == (2, "# kept")
    assert "/a → /b → /a" in run.err


def test_two_targets_for_one_url_are_refused():
    assert export_pairs("netlify", ("/a", "/b"), ("/a", "/b")).count == 1
    with pytest.raises(SitemapError, match="two targets"):
        export_pairs("netlify", ("/a", "/b"), ("/a", "/c"))


def test_a_chain_that_depends_on_an_unnamed_site_is_not_guessed():
    pairs = [("/a", f"{SITE}/b"), ("/b", f"{SITE}/c")]
    with pytest.raises(SitemapError, match="base_url"):
        export_pairs("netlify", *pairs, base_url=None)
    assert export_pairs("netlify", *pairs).text == "/a  /c  301\n/b  /c  301\n"


def test_a_redirect_to_itself_is_dropped_with_a_warning():
    result = export_pairs("nginx", ("/a", "/a#top"))
    assert (result.count, result.complete, result.problems[0].kind) == (0, True, "redirect-to-itself")


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("url", ["/a\nb", "/a\0", "https://me:secret@example.com/a", 'https://a"b;/', "/" + "x" * 9000])
def test_a_url_that_no_server_can_hold_is_reported(server, url):
    for pair in ((url, f"{SITE}/b"), ("/b", url)):
        result = export_pairs(server, pair, ("/c", "/d"))
        assert (result.count, result.complete) == (1, False)
        assert "secret" not in result.text + "".join(map(str, result.problems))


@pytest.mark.parametrize("server", SERVERS)
def test_a_target_path_never_becomes_a_host(server):
    assert f"{SITE}//other.example/" in export_pairs(server, ("/a", f"{SITE}//other.example/")).text
    assert export_pairs(server, ("/a", "/\\other.example/"), base_url=None).count == 0


@pytest.mark.parametrize("server", SERVERS)
def test_a_wildcard_in_a_sheet_is_not_exported_as_a_literal(server):
    result = export_pairs(server, ("/blog/*", "/news/*"))
    assert (result.count, result.complete) == (0, False)


def test_netlify_export_text():
    result = export_pairs(
        "netlify", ("/p", "/café"), ("/p?id=1&x=%C3%A9", "/one"), ("/away", "https://example.org/away")
    )
    assert result.text.splitlines() == [
        "/p  id=1 x=é  /one  301!",
        "https://example.com/away  https://example.org/away  301!",
        "/p  /caf%C3%A9  301",
    ]


def test_cloudflare_export_text():
    pairs = [("/a,b", "/c d"), ("/e", "https://example.org/f?x=1")]
    assert export_pairs("cloudflare-pages", *pairs).text == "/a,b /c%20d 301\n/e https://example.org/f?x=1 301\n"
    assert export_pairs("cloudflare-bulk", *pairs, ("http://example.com/g", f"{SITE}/g")).text.splitlines() == [
        '"example.com/a,b",https://example.com/c%20d,301,TRUE',
        "example.com/e,https://example.org/f?x=1,301,FALSE",
        "http://example.com/g,https://example.com/g,301,TRUE",
    ]


def test_vercel_export_entries():
    result = export_pairs(
        "vercel", ("/c++/File:x", "/a:b(1)"), ("/p?id=1.5", "/one"), ("/same", "https://example.org/same")
    )
    query, host = {"type": "query", "key": "id", "value": r"1\.5"}, {"type": "host", "value": r"example\.com"}
    assert json.loads(result.text)["redirects"] == [
        {"source": "/p", "has": [query], "destination": "/one", "statusCode": 301},
        {"source": "/same", "has": [host], "destination": "https://example.org/same", "statusCode": 301},
        {"source": r"/c\+\+/File\:x", "destination": "/a%3Ab%281%29", "statusCode": 301},
    ]


def test_an_existing_vercel_json_keeps_its_settings(cli, tmp_path):
    existing = [{"source": "/a", "destination": "/stale"}, {"source": "/x/:y", "destination": "/:y"}]
    (tmp_path / "vercel.json").write_text(json.dumps({"cleanUrls": True, "redirects": existing}))
    (tmp_path / "map.csv").write_text("from,to\n/a,/b\n")
    assert cli("redirects", "--from-sheet", tmp_path / "map.csv", "-o", tmp_path / "vercel.json").status == 0
    new = {"source": "/a", "destination": "/b", "statusCode": 301}
    assert json.loads((tmp_path / "vercel.json").read_text()) == {"cleanUrls": True, "redirects": [new, existing[1]]}


@pytest.mark.parametrize(
    ("server", "source", "target", "cause"),
    [
        ("apache", "/a%2Fb", "/c", "%2F"),
        ("apache", "/100%", "/c", "no escape"),
        ("nginx", "/100%-sure", "/c", "no escape"),
        ("nginx", "/a%00", "/c", "%00"),
        ("nginx", "/#/old", "/c", "fragment"),
        ("netlify", "/a", "/a/", "trailing slash"),
        ("netlify", "/wiki/File:x", "/c", "pattern"),
        ("netlify", "/p?flag", "/c", "name=value"),
        ("netlify", "/p?a=1&a=2", "/c", "name=value"),
        ("netlify", "/p?q=a+b", "/c", "space"),
        ("netlify", "/p?q=%0A/x", "/c", "space"),
        ("netlify", "/a//b", "/c", "two slashes"),
        ("vercel", "/a", "/c?at=b%3Ac", "pattern"),
        ("netlify", "/p", "/p?page=1", "same path"),
        ("cloudflare-pages", "/p?id=1", "/c", "query"),
        ("cloudflare-pages", "/a*b", "/c", "pattern"),
        ("cloudflare-pages", "/a", "https://example.org/a", "cloudflare-bulk"),
        ("cloudflare-pages", "/a/", "/a/index.html", "index"),
        ("cloudflare-pages", "/" + "a" * 1000, "/c", "1,000"),
        ("cloudflare-bulk", "/p?id=1", "/c", "query"),
        ("cloudflare-bulk", "https://example.com:8443/a", "/c", "port"),
        ("vercel", "/p?id=1", "/p", "same path"),
        ("vercel", "http://example.com/a", f"{SITE}/a", "scheme"),
        ("vercel", "/a:b", "/a:b?x=1", "same path"),
    ],
)
def test_what_a_format_cannot_express_is_reported(cli, tmp_path, server, source, target, cause):
    (tmp_path / "map.csv").write_text(f"from,to\n{source},{target}\n/fine,/good\n")
    run = cli("redirects", "--from-sheet", tmp_path / "map.csv", "--base-url", SITE, "-f", server)
    assert run.status == 3
    assert source in run.err and cause in run.err
    assert "/good" in run.out and "1 redirect for" in run.err


@pytest.mark.parametrize(("server", "limit"), [("cloudflare-pages", 2000), ("vercel", 2048)])
def test_rows_past_a_platforms_limit_are_reported(server, limit):
    result = export_pairs(server, *((f"/{index}", "/new") for index in range(2100)))
    assert (result.count, result.left_out.height, result.text.count("/new")) == (limit, 2100 - limit, limit)
    assert not result.complete
