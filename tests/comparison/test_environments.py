import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.scenarios import Reply


def build_pages(*paths, base="{base}"):
    return build_urlset(*(build_entry(base + path) for path in paths))


@pytest.fixture
def production(site):
    return site({"/sitemap.xml": build_index("{base}/part.xml"), "/part.xml": build_pages("/a", "/b")})


@pytest.fixture(params=["live", "snapshot"])
def before(request, production, cli, tmp_path):
    if request.param == "live":
        return production.url
    cli("urls", production.url, "-o", tmp_path / "s.parquet")
    return tmp_path / "s.parquet"


def test_two_origins_count_as_one_and_the_first_line_says_so(site, cli, production, before):
    preview = site({"/sitemap.xml": build_pages("/a", "/b")})
    run = cli("diff", before, preview.url, "--fail-on", "any")
    assert run.status == 0
    assert f"{production.url} and {preview.url} count as one" in run.out.splitlines()[0]
    exact = siteatlas.diff(before, preview.url, exact_origin=True)
    assert (exact.summary.removed, exact.summary.moved, exact.url_mapping.merged) == (2, 2, None)


def test_a_previews_children_come_from_the_preview(site, production, before):
    preview = site(
        {"/sitemap.xml": build_index(f"{production.url}/part.xml"), "/part.xml": build_pages("/a", base=production.url)}
    )
    for result, table in (
        (siteatlas.diff(before, preview.url), "removed"),
        (siteatlas.diff(preview.url, before), "added"),
    ):
        assert (getattr(result, table)["loc"].to_list(), result.complete) == ([f"{production.url}/b"], True)


@pytest.mark.parametrize("redirected", ["/sitemap.xml", "/part.xml"])
def test_a_preview_that_redirects_to_production_is_incomplete(site, cli, production, before, redirected):
    preview = site({"/sitemap.xml": build_index("{base}/part.xml"), "/part.xml": build_pages("/a", "/b")})
    preview.routes[redirected] = Reply(status=302, headers={"Location": production.url + redirected})
    run = cli("diff", before, preview.url, "--fail-on", "removed")
    assert run.status == 3
    assert redirected == "/sitemap.xml" or "0 unchanged, 2 unknown" in run.out
    assert "very same document" in run.err


def test_a_preview_that_names_productions_children_does_not_pass_against_a_file(site, production):
    saved = build_pages("/a", "/b", base=production.url)
    preview = site({"/sitemap.xml": build_index(f"{production.url}/part.xml"), "/part.xml": build_pages("/a")})
    assert not siteatlas.diff(saved, preview.url).complete
    assert siteatlas.diff(saved, preview.url, exact_origin=True).complete
    mapped = siteatlas.diff(saved, preview.url, map={production.url: preview.url})
    assert (mapped.removed["loc"].to_list(), mapped.complete) == ([f"{production.url}/b"], True)


def test_one_child_under_two_roots_is_incomplete(site, production, tmp_path):
    production.routes["/next.xml"] = build_index("{base}/part.xml")
    assert not siteatlas.diff(f"{production.url}/sitemap.xml", f"{production.url}/next.xml").complete
    mirror = site({"/sitemap.xml": build_index(f"{production.url}/part.xml")})
    assert not siteatlas.diff(production.url, mirror.url, exact_origin=True).complete
    for name, text in {
        "old.xml": build_index(f"{SITE}/p.xml"),
        "new.xml": build_index(f"{SITE}/p.xml"),
        "p.xml": build_urlset("/a"),
    }.items():
        (tmp_path / name).write_text(text)
    assert not siteatlas.diff(tmp_path / "old.xml", tmp_path / "new.xml").complete


def test_site_against_itself_or_its_snapshot_is_complete(production, before):
    for after in (production.url, f"{production.url}/sitemap.xml"):
        result = siteatlas.diff(before, after)
        assert (result.unchanged, result.complete) == (2, True)


@pytest.mark.parametrize("form", ["{old}/v1={new}/pr-7/", "{new}/pr-7={old}/v1", "/v1=/pr-7"])
def test_map_covers_pages_and_child_fetches(site, form):
    old = site(
        {"/v1/sitemap.xml": build_index("{base}/v1/part.xml"), "/v1/part.xml": build_pages("/v1/a", "/v1/b", "/v10/c")}
    )
    new = site(
        {"/pr-7/sitemap.xml": build_index(f"{old.url}/v1/part.xml"), "/pr-7/part.xml": build_pages("/pr-7/a", "/v10/c")}
    )
    mapping = form.format(old=old.url, new=new.url)
    result = siteatlas.diff(f"{old.url}/v1/sitemap.xml", f"{new.url}/pr-7/sitemap.xml", map=mapping)
    assert (result.removed["loc"].to_list(), result.unchanged, result.complete) == ([f"{old.url}/v1/b"], 2, True)


@pytest.mark.parametrize(
    ("old", "new", "mapping"),
    [
        ([f"{SITE}/docs/a"], [f"{SITE}/docs/v2/a"], "/docs=/docs/v2"),
        ([f"{SITE}/v1", f"{SITE}/v1/a"], [f"{SITE}/", f"{SITE}/a"], {f"{SITE}/v1": SITE}),
        ([f"{SITE}/a"], [f"{SITE}/en/a"], "/=/en"),
        (["https://OLD.example/a"], [f"{SITE}/a"], "old.example=example.com"),
    ],
)
def test_files_are_compared_exactly_unless_mapped(old, new, mapping):
    assert siteatlas.diff(old, new).unchanged == 0
    assert siteatlas.diff(old, new, map=mapping).unchanged == len(old)


def test_a_leaked_development_host_is_not_hidden(site, production):
    preview = site({"/sitemap.xml": build_urlset(build_entry("{base}/a"), "http://dev.example.com:4000/b")})
    assert siteatlas.diff(production.url, preview.url).added["loc"].to_list() == ["http://dev.example.com:4000/b"]


def test_merged_origin_is_not_a_move_or_a_change(site):
    def build_routes(directory):
        extras = '<xhtml:link rel="alternate" hreflang="de" href="{base}/de"/>'
        extras += "<image:image><image:loc>{base}/i</image:loc></image:image>"
        return {
            "/sitemap.xml": build_urlset(
                build_entry("{base}/", extras), *(build_entry(f"{{base}}/{directory}/p-{n}", extras) for n in range(6))
            )
        }

    old, new = site(build_routes("blog")), site(build_routes("articles"))
    result = siteatlas.diff(old.url, new.url)
    assert (list(map(str, result.rules)), result.unchanged) == (["/blog/* → /articles/*"], 1)
    assert result.moved.row(0)[:2] == (f"{old.url}/blog/p-0", f"{new.url}/articles/p-0")
    assert result.url_mapping.merged == (old.url, new.url)


def test_a_filter_that_names_an_origin_acts_on_both_sides(site, production):
    result = siteatlas.diff(
        production.url, site({"/sitemap.xml": build_pages("/a", "/c")}).url, include=f"{production.url}/a*"
    )
    assert (result.count_pages("before"), result.unchanged, result.count_pages("after")) == (1, 1, 1)


def test_a_header_goes_to_the_one_origin_that_it_names(site, cli, production):
    def require_key(headers):
        return Reply(build_urlset("/a").encode(), status=200 if headers.get("X-Key") == "s3cret" else 401)

    received_keys = []
    production.routes["/part.xml"] = lambda headers: (
        received_keys.append(headers.get("X-Key")) or Reply(build_urlset("/a").encode())
    )
    preview = site({"/sitemap.xml": require_key})
    assert cli("diff", production.url, preview.url, "--header", "X-Key: s3cret").status == 2
    run = cli("diff", production.url, preview.url, "--header", f"{preview.url}=X-Key: s3cret", "-f", "json")
    assert (run.status, received_keys) == (0, [None])
    assert "s3cret" not in run.out + run.err
