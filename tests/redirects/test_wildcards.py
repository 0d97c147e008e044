"""One wildcard rule replaces the redirects that it explains, and matches no live page."""

import pytest

import siteatlas
from siteatlas import SitemapError
from tests.redirects.test_host_parsers import needs_host_parsers, normalize_answer, route_with_host_code
from tests.support.documents import build_urlset, write_files
from tests.support.redirect_servers import build_plan, run_server

SITE = "https://example.com"
NAMES = ("a", "b/c", "d.e", "caf%C3%A9", "f", "g")
PAIRS = {
    **{f"/docs/{name}": f"/manual/v2/{name}" for name in NAMES},
    **{f"/blog/20{index}/0{index}/post-{index}/": f"/articles/post-{index}/" for index in range(6)},
    **{f"/shop/{name}.html": f"/products/{name}/" for name in NAMES},
    "/docs/exception": "/contact",
}
LIVE_PATHS = ("/", "/shop/", "/docs-new", *PAIRS.values())


def export_wildcards(server, pairs=PAIRS, live_paths=LIVE_PATHS, **keywords):
    plan = build_plan(pairs.items(), after=[SITE * path.startswith("/") + path for path in live_paths], base_url=SITE)
    return plan.export(server, patterns=True, **keywords)


def test_the_text_for_netlify_has_only_the_wildcards_that_it_can_match():
    export = export_wildcards("netlify")
    lines = export.text.splitlines()
    assert lines[-2:] == ["/blog/:n0/:n1/*  /articles/:splat  301", "/docs/*  /manual/v2/:splat  301"]
    assert (len(lines), export.count, export.notes) == (9, len(PAIRS), ("12 redirects written as 2 wildcard rules",))


@pytest.mark.parametrize("kind", ["nginx", "apache", "htaccess"])
def test_real_servers_follow_the_wildcards(kind):
    export = export_wildcards("nginx" if kind == "nginx" else "apache")
    assert export.notes == ("18 redirects written as 3 wildcard rules",)
    with run_server(kind, export.text) as server:
        assert {source: server.get_location(source) for source in PAIRS} == PAIRS
        assert server.get_location("/docs/a?x=1") == "/manual/v2/a?x=1"
        assert not any(map(server.get_location, LIVE_PATHS))


@needs_host_parsers
@pytest.mark.parametrize("server", ["netlify", "cloudflare-pages", "vercel"])
def test_the_hosts_follow_the_wildcards(server):
    export = export_wildcards(server)
    [answers] = route_with_host_code(server, [(export.text, [SITE + path for path in (*PAIRS, *LIVE_PATHS)])])
    expected = [normalize_answer(301, target) for target in PAIRS.values()] + [None] * len(LIVE_PATHS)
    assert [answer and normalize_answer(*answer) for answer in answers] == expected
    assert "/docs/a" not in export.text


@pytest.mark.parametrize(
    ("server", "live_path"), [("nginx", "/docs/kept"), ("cloudflare-pages", "/docs/"), ("netlify", "/docs")]
)
def test_no_wildcard_matches_a_live_page(server, live_path):
    assert "/docs/f" in export_wildcards(server, live_paths=(*LIVE_PATHS, live_path)).text


def test_no_wildcard_matches_a_file_of_the_build(tmp_path):
    write_files(tmp_path, {"sitemap.xml": build_urlset(*LIVE_PATHS), "docs/logo.png": ""})
    assert "/docs/f" in build_plan(PAIRS.items(), after=tmp_path).export("vercel", patterns=True).text


def test_no_wildcard_takes_a_rejected_url_to_a_live_page():
    assert "/docs/f" in export_wildcards("netlify", PAIRS | {"/docs/x": None}, (*LIVE_PATHS, "/manual/v2/x")).text
    export = export_wildcards("netlify", PAIRS | {"/docs/x": None})
    assert "/docs/*" in export.text and "1 old URL with no target" in export.notes[1]


def test_no_wildcard_lets_a_request_choose_the_host():
    pairs = {f"/docs/{name}": f"/{name}" for name in NAMES}
    assert "*" not in export_wildcards("netlify", pairs, ["/"]).text
    with run_server("nginx", export_wildcards("nginx", pairs, ["/"]).text) as server:
        assert [server.send_request(path)[1] for path in ("/docs/z", "/docs//other.invalid")] == [
            f"{server.url}/z",
            None,
        ]


def test_a_domain_move_is_one_rule_that_spares_the_new_host():
    pairs = {f"/{name}": f"https://example.org/{name}" for name in NAMES}
    assert export_wildcards("netlify", pairs, pairs.values()).text == f"{SITE}/*  https://example.org/:splat  301!\n"
    with run_server("nginx", export_wildcards("nginx", pairs, pairs.values()).text) as server:
        assert [server.get_location("/z", host=f"example.{name}") for name in ("com", "org")] == [
            "https://example.org/z",
            None,
        ]


def test_a_large_plan_fits_the_limit_and_merges_once(tmp_path):
    pairs = {f"/old/{index}-page": f"/new/{index}-page" for index in range(2500)} | {"/old/special": "/contact"}
    (file := tmp_path / "_redirects").write_text("/a /b\n/app/* /app 200\n")
    for _ in range(2):
        export = export_wildcards("cloudflare-pages", pairs, ["/"], merge_into=file)
        file.write_text(export.text)
        assert export.complete
        assert export.text == "/a /b\n/old/special /contact 301\n/app/* /app 200\n/old/* /new/:splat 301\n"


def test_a_wildcard_does_not_hide_a_rule_of_the_merged_file(tmp_path):
    (file := tmp_path / ".htaccess").write_text("Redirect 301 /docs/legacy /contact\n")
    assert "docs/f" in export_wildcards("apache", merge_into=file).text


def test_wildcards_need_the_live_pages(cli, tmp_path):
    with pytest.raises(SitemapError, match="give AFTER"):
        siteatlas.plan_redirects(from_sheet=b"/a,/b").export("netlify", patterns=True)
    rows = "".join(f"{source},{target}\n" for source, target in PAIRS.items())
    write_files(tmp_path, {"sheet.csv": rows, "new.xml": build_urlset(*LIVE_PATHS)})
    run = cli("redirects", tmp_path / "new.xml", "--from-sheet", tmp_path / "sheet.csv", "--patterns", "-f", "netlify")
    assert (run.status, "/docs/*" in run.out) == (0, True)
