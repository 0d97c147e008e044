"""Plans from two sources: origins, and reads that fail."""

import csv
import io
import json

import pytest

import siteatlas
from siteatlas import SitemapError
from siteatlas.migration.proposal import propose_redirects
from siteatlas.redirects import SERVERS
from tests.support.documents import build_index, build_urlset
from tests.support.paths import ROOT
from tests.support.scenarios import Reply

OLD = ["/kept", "/guides/brewing.html", "/summer-sale"]
NEW = ["/kept", "/guides/brewing/", "/careers"]


def parse_rows(run):
    return [(row["from"], row["to"], row["status"]) for row in csv.DictReader(io.StringIO(run.out))]


def prefix_origin(origin, paths):
    return [origin + path for path in paths]


def build_expected_rows(origin):
    return [
        (f"{origin}/guides/brewing.html", f"{origin}/guides/brewing/", "sure"),
        (f"{origin}/summer-sale", "", "none"),
    ]


@pytest.fixture(name="sites")
def start_sites(site):
    old, new = site(), site()
    old.routes["/sitemap.xml"], new.routes["/sitemap.xml"] = (
        build_urlset(*prefix_origin(old.url, OLD)),
        build_urlset(*prefix_origin(new.url, NEW)),
    )
    return old, new


def test_the_sheet_has_a_row_for_every_removed_url(cli):
    sources = (ROOT / "examples" / "site", ROOT / "examples" / "site-next")
    run = cli("redirects", *sources)
    assert (run.status, run.out.splitlines()[0]) == (
        0,
        "from,to,status,confidence,reason,alternatives,traffic,proposed",
    )
    assert [row[0] for row in parse_rows(run)] == siteatlas.diff(*sources).removed["loc"].to_list()
    assert json.loads(cli("redirects", *sources, "-f", "json").out)["summary"] == {"sure": 3, "review": 0, "none": 1}


def test_two_origins_need_a_choice_before_any_request(cli, sites):
    run = cli("redirects", *(live.url for live in sites))
    assert (run.status, run.out, sites[0].requests) == (2, "", [])
    assert "--preview" in run.err and "--domain-move" in run.err
    assert cli("redirects", *(live.url for live in sites), "--preview", "--domain-move").status == 2


def test_a_preview_appears_in_no_output(cli, sites):
    old, new = sites
    assert parse_rows(cli("redirects", old.url, new.url, "--preview")) == build_expected_rows(old.url)
    for format in ("csv", "json", *SERVERS):
        assert new.url not in cli("redirects", old.url, new.url, "--preview", "-f", format).out


def test_a_domain_move_redirects_the_pages_that_kept_their_path_too(cli, sites):
    old, new = sites
    rows = parse_rows(cli("redirects", old.url, new.url, "--domain-move"))
    assert [row[1] for row in rows] == [f"{new.url}/kept", f"{new.url}/guides/brewing/", ""]
    from_diff = propose_redirects(siteatlas.diff(old.url, new.url), domain_move=True)
    assert from_diff.table["to"].to_list() == [row[1] or None for row in rows]


@pytest.mark.parametrize("preview", ["http://localhost:1313", "https://pr-7.example.net", "http://example.com"])
def test_a_file_that_lists_a_preview_needs_the_choice_too(cli, tmp_path, preview):
    files = tmp_path / "old.xml", tmp_path / "new.xml"
    files[0].write_text(build_urlset(*OLD))
    files[1].write_text(build_urlset(*prefix_origin(preview, NEW)))
    assert cli("redirects", *files).status == 2
    assert parse_rows(cli("redirects", *files, "--preview")) == build_expected_rows("https://example.com")


def test_a_preview_that_lists_a_third_host(cli, sites):
    old, new = sites
    new.routes["/sitemap.xml"] = build_urlset(*prefix_origin("https://build-123.example.net", NEW))
    assert parse_rows(cli("redirects", old.url, new.url, "--preview")) == build_expected_rows(old.url)


def test_a_move_to_https_needs_no_choice():
    plan = siteatlas.plan_redirects(["http://example.com/a"], ["https://example.com/a"])
    assert plan.table.select("to", "status").rows() == [("https://example.com/a", "sure")]


def test_a_target_on_an_unknown_host_is_never_sure():
    kept = prefix_origin("https://example.com", ["/a", "/b"])
    plan = siteatlas.plan_redirects([*kept, "https://example.com/guide"], [*kept, "https://dev.example.net/guide"])
    assert plan.table["status"].to_list() == ["review"]
    assert "dev.example.net" not in plan.export("nginx").text
    assert "dev.example.net" in plan.export("nginx", include_review=True).text


def test_alternatives_are_rebased_from_the_preview():
    old = prefix_origin("https://example.com", ["/guides/green-tea-brewing"])
    new = prefix_origin("https://preview.example.net", ["/tea/green-tea-brewing-tips", "/tea/green-tea-brewing-time"])
    sheet = siteatlas.plan_redirects(old, new, preview=True).to_csv()
    assert "preview" not in sheet and sheet.count("https://example.com/tea/") == 2


def test_urls_of_a_sitemap_that_failed_get_no_redirect(cli, site):
    live = site({"/new/a.xml": build_urlset("/blog/post/"), "/new/b.xml": Reply(status=404)})
    live.routes |= {"/old/a.xml": build_urlset("/blog/post.html"), "/old/b.xml": build_urlset("/shop/post")}
    for side in ("old", "new"):
        live.routes[f"/{side}/sitemap.xml"] = build_index(
            *prefix_origin(live.url, [f"/{side}/a.xml", f"/{side}/b.xml"])
        )
    for format in ("csv", "nginx"):
        run = cli("redirects", *prefix_origin(live.url, ["/old/sitemap.xml", "/new/sitemap.xml"]), "-f", format)
        assert run.status == 3
        assert "/shop/post" not in run.out
        assert "INCOMPLETE" in run.err and "got no redirect" in run.err


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["example.com"],
        ["--against", "example.com"],
        ["-f", "text"],
        ["--verify", "-f", "nginx"],
        ["-o", "_redirects"],
    ],
)
def test_wrong_usage(cli, arguments):
    assert cli("redirects", *arguments).status == 2


def test_a_missing_sheet():
    with pytest.raises(SitemapError) as raised:
        siteatlas.plan_redirects(from_sheet="no-such-sheet.csv")
    assert raised.value.code == "NOT_FOUND"
