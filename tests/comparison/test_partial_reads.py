import json

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset
from tests.support.scenarios import Reply

UNAVAILABLE = Reply(status=503)


def build_routes(**children):
    """An index of these children: each is its pages' one-letter names, a reply, or a dict for a nested index."""
    routes = {"/sitemap.xml": build_index(*(f"{{base}}/{name}.xml" for name in children))}
    for name, child in children.items():
        if isinstance(child, dict):
            nested = build_routes(**child)
            routes |= {f"/{name}.xml": nested.pop("/sitemap.xml"), **nested}
        else:
            routes[f"/{name}.xml"] = build_urlset(*(f"/{page}" for page in child)) if isinstance(child, str) else child
    return routes


def join_page_names(table):
    return "".join(table["loc"].str.strip_prefix(f"{SITE}/"))


@pytest.mark.parametrize(
    ("before", "after", "removed", "unknown"),
    [
        pytest.param({"x": "ab", "y": "cd"}, {"x": "a", "y": UNAVAILABLE}, "b", "cd", id="a failed child"),
        pytest.param({"x": "a", "y": "b", "z": "c"}, {"x": "a", "y": UNAVAILABLE}, "c", "b", id="a child dropped too"),
        pytest.param({"x": "ab", "y": "bc"}, {"x": "a", "y": UNAVAILABLE}, "", "bc", id="a page in both"),
        pytest.param(
            {"x": "ab", "n": {"y": "c", "z": "d"}}, {"x": "a", "n": UNAVAILABLE}, "b", "cd", id="a nested index"
        ),
        pytest.param({"x": "ab", "y": "c"}, {"x": "a", "renamed": UNAVAILABLE}, "", "bc", id="a renamed child"),
        pytest.param({"x": "ab", "y-3fa9c1": "c"}, {"x": "a", "y-77b0de": UNAVAILABLE}, "b", "c", id="a new hash"),
        pytest.param({"x": "ab", "p": "cd"}, {"x": "a", "p": "c", "p2": UNAVAILABLE}, "b", "d", id="a further child"),
        pytest.param(
            {"p1": "abcd", "p2": "e"}, {"p1": "ac", "p2": UNAVAILABLE}, "b", "de", id="the end of a numbered one"
        ),
        pytest.param({"p1": "abc", "p2": "de"}, {"p1": "acd", "p2": UNAVAILABLE}, "", "be", id="repaginated pages"),
        pytest.param(
            {"x": "ab", "y": "cd"}, {"x": "a", "y": build_urlset("/c", "/d")[:-25].encode()}, "b", "d", id="truncated"
        ),
    ],
)
def test_pages_of_a_failed_document_are_unknown(site, before, after, removed, unknown):
    old, new = (f"{site(build_routes(**side)).url}/sitemap.xml" for side in (before, after))
    result = siteatlas.diff(old, new, retries=0, moves=False)
    assert (join_page_names(result.removed), join_page_names(result.unknown), result.complete) == (
        removed,
        unknown,
        False,
    )
    assert result.count_pages("before") == result.before.entries["loc"].n_unique()
    swapped = siteatlas.diff(new, old, retries=0, moves=False)
    assert (join_page_names(swapped.added), join_page_names(swapped.unknown)) == (removed, unknown)


@pytest.mark.parametrize("gate", [(), ("--fail-on", "removed"), ("--max-removed", "99")])
def test_incomplete_diff_has_status_3_with_any_gate(site, cli, gate):
    old, new = site(build_routes(x="ab", y="c")), site(build_routes(x="a", y=Reply(status=404)))
    run = cli("diff", old.url, new.url, "-f", "json", *gate)
    report = json.loads(run.out)
    assert (run.status, report["complete"], report["unknown"]) == (3, False, [{"loc": f"{SITE}/c", "side": "before"}])
    assert [problem["side"] for problem in report["problems"]] == ["after"]
    assert "y.xml" in run.err
    assert not gate or report["gate"]["passed"] is False


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(build_index("{base}/x.xml", "{base}/y.xml"), id="its parent index"),
        pytest.param(Reply(status=202, headers={"x-amzn-waf-action": "challenge"}), id="a challenge"),
        pytest.param(Reply(b"<html><title>Just a moment...</title></html>", "text/html"), id="an HTML page"),
        pytest.param(Reply(b"\x01\x02\x03", headers={"Content-Encoding": "br"}), id="an undecodable body"),
        pytest.param(Reply(status=302, headers={"Location": "/sitemap.xml"}), id="a redirect to its parent"),
    ],
)
def test_pages_of_a_child_that_returns_something_else_are_unknown(site, reply):
    old, new = site(build_routes(x="ab", y="c")), site(build_routes(x="a", y="c") | {"/y.xml": reply})
    diff = siteatlas.diff(f"{old.url}/sitemap.xml", f"{new.url}/sitemap.xml")
    assert (diff.complete, join_page_names(diff.removed), join_page_names(diff.unknown)) == (False, "b", "c")


def test_sitemaps_of_a_failed_robots_txt_are_unknown(site):
    old = site(
        {"/robots.txt": "Sitemap: {base}/m.xml", "/m.xml": build_urlset("/c"), "/sitemap.xml": build_urlset("/a", "/b")}
    )
    new = site({"/robots.txt": UNAVAILABLE, "/sitemap.xml": build_urlset("/a")})
    result = siteatlas.diff(old.url, new.url, retries=0)
    assert (join_page_names(result.removed), join_page_names(result.unknown)) == ("b", "c")


def test_side_without_documents_makes_every_missing_page_unknown(site):
    result = siteatlas.diff([f"{SITE}/a", f"{SITE}/b"], site(build_routes(x="a", y=UNAVAILABLE)).url, retries=0)
    assert (join_page_names(result.removed), join_page_names(result.unknown)) == ("", "b")


def test_a_side_of_which_nothing_was_read_is_status_2(site, cli):
    run = cli("diff", site(build_routes(x="a")).url, f"{site().url}/sitemap.xml", "--fail-on", "removed")
    assert (run.status, run.out) == (2, "")


def test_snapshot_truncated_by_a_limit_is_partial(site, cli, tmp_path):
    live = site(build_routes(x="abc")).url
    cli("urls", live, "--limit", 1, "-o", saved := tmp_path / "s.parquet")
    result = siteatlas.diff(saved, live)
    assert (join_page_names(result.added), join_page_names(result.unknown), result.complete) == ("", "bc", False)


def test_sitemaps_applies_to_a_snapshot_too(site, cli, tmp_path):
    live = site(build_routes(x="a", n={"y": "b"})).url
    cli("urls", live, "-o", whole := tmp_path / "whole.parquet")
    cli("urls", live, "--sitemaps", "x.xml", "-o", part := tmp_path / "part.parquet")
    for saved, pattern in ((whole, "x.xml"), (whole, "!x.xml"), (whole, "/n.xml"), (part, "x.xml")):
        result = siteatlas.diff(saved, live, sitemaps=pattern)
        assert (result.count_pages("before"), result.unchanged, result.count_pages("after"), result.complete) == (
            1,
            1,
            1,
            True,
        )
    result = siteatlas.diff(part, live)
    assert (join_page_names(result.added), join_page_names(result.unknown), result.complete) == ("", "b", False)


def build_feed(*pages):
    return f"<rss><channel>{''.join(f'<item><link>{SITE}/{p}</link></item>' for p in pages)}</channel></rss>"


def build_news_sitemap(*pages, plain=""):
    tag = "<news:news><news:title>t</news:title></news:news>"
    return build_urlset(*(build_entry(f"/{page}", tag) for page in pages), *(f"/{page}" for page in plain))


@pytest.mark.parametrize(
    ("before", "after", "passed"),
    [
        (build_feed("a", "b"), build_feed("b", "c"), True),
        (build_news_sitemap("a", "b"), build_news_sitemap("b"), True),
        (build_news_sitemap("a"), build_news_sitemap(), True),
        (build_news_sitemap("a", plain="bc"), build_news_sitemap(plain="bc"), False),
    ],
    ids=["feed", "news", "no news today", "an ordinary sitemap with news tags"],
)
def test_rolled_out_page_does_not_fail_the_gate(before, after, passed):
    for sides in ((before, after), (siteatlas.parse(before), siteatlas.parse(after))):
        result = siteatlas.diff(*sides, fail_on="removed")
        assert (join_page_names(result.removed), result.passed, result.summary.moved) == ("a", passed, 0)


def test_a_page_that_also_left_the_ordinary_sitemap_did_not_roll_out(site):
    old, new = (
        site(build_routes(n=build_news_sitemap(*"abc").encode(), x="abd")),
        site(build_routes(n=build_news_sitemap().encode(), x="ad")),
    )
    result = siteatlas.diff(old.url, new.url, fail_on=["removed", "changed"])
    assert [(failure.gate, failure.urls) for failure in result.verdict.failures] == [("removed", (f"{SITE}/b",))]


@pytest.mark.parametrize(
    "refusal",
    [
        Reply(build_page().encode(), status=403),
        Reply(status=401),
        Reply(build_page().encode(), status=202, headers={"x-amzn-waf-action": "challenge"}),
    ],
)
def test_sitemaps_of_a_refused_robots_txt_are_unknown(site, refusal):
    robots_txt = "Sitemap: {base}/sitemap.xml\nSitemap: {base}/m.xml"
    old = site({"/robots.txt": robots_txt, "/m.xml": build_urlset("/c"), "/sitemap.xml": build_urlset("/a", "/b")})
    new = site({"/robots.txt": refusal, "/sitemap.xml": build_urlset("/a")})
    result = siteatlas.diff(old.url, new.url, retries=0)
    assert (join_page_names(result.removed), join_page_names(result.unknown), result.complete) == ("b", "c", False)
    swapped = siteatlas.diff(new.url, old.url, retries=0)
    assert (join_page_names(swapped.added), join_page_names(swapped.unknown)) == ("b", "c")


def test_object_store_403_for_robots_txt_matters_only_if_the_other_side_used_the_file(site):
    routes = {
        "/robots.txt": Reply(status=403),
        "/sitemap_news.xml": Reply(status=403),
        "/sitemap.xml": build_urlset("/a"),
    }
    assert siteatlas.diff(site(routes).url, site(routes).url).complete
    old = site(
        {"/robots.txt": "Sitemap: {base}/m.xml", "/m.xml": build_urlset("/c"), "/sitemap.xml": build_urlset("/a")}
    )
    result = siteatlas.diff(old.url, site(routes).url)
    assert (join_page_names(result.removed), join_page_names(result.unknown), result.complete) == ("", "c", False)
