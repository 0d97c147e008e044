"""The one-file reports, opened from disk with the network off."""

import re

import pytest
from playwright.sync_api import expect

import siteatlas
from siteatlas.trees.viewer import offline, pages
from tests.support.documents import build_urlset
from tests.support.web import MARKUP, build_markup_site, build_next_shop, build_page_entry, build_shop

ROWS = "rows => rows.map(row => [row.innerText, row.ariaLevel, row.ariaPosInSet, row.ariaSetSize, row.ariaExpanded])"


@pytest.fixture
def open_report(page, cli, tmp_path):
    def write_and_open(*arguments):
        run = cli(*arguments, "-o", file := tmp_path / "report.html")
        page.context.set_offline(True)
        page.goto(file.as_uri())
        return run.status

    return write_and_open


@pytest.mark.parametrize(
    ("mode", "views"),
    [
        ("tree", ["by=sitemap", "by=path&depth=9", "q=TEA", "by=path&month=2025-03", "q=shop.xml"]),
        ("check", ["depth=9", "mark=error", "by=path&mark=lastmod-invalid", "mark=index-nested"]),
        ("diff", ["depth=9", "mark=moved", "q=whisk"]),
    ],
)
def test_offline_report_matches_the_app(page, api, site, cli, tmp_path, mode, views):
    def read_rows(address):
        page.goto("about:blank")
        page.goto(address)
        expect(page.get_by_role("treeitem").first).to_be_visible()
        return page.get_by_role("treeitem").evaluate_all(ROWS), page.locator(".figures").inner_text()

    live = site(build_shop(shop=build_urlset(build_page_entry("/shop/teapot", "soon"), build_page_entry("/"))))
    sources = {"before": live.url, "after": site(build_next_shop()).url} if mode == "diff" else {"source": live.url}
    cli(mode, *sources.values(), "-f", "html", "-o", file := tmp_path / "report.html")
    job = api.post("/api/scans" if mode == "tree" else f"/api/{mode}", sources, wait=True).data
    state = f"mode={job['kind']}&id={job['id']}&source=x&before=x&after=x"
    for view in views:
        assert read_rows(f"{file.as_uri()}#tab=tree&{view}") == read_rows(f"{api.url}/#{state}&tab=tree&{view}"), view


def test_a_tree_has_details_charts_and_its_problems(page, site, open_report):
    assert open_report("tree", site(build_shop(blog="")).url, "--by", "path", "--depth", 2) == 3
    page.get_by_role("treeitem").filter(has_text="teapot").click()
    expect(page.get_by_role("complementary")).to_contain_text("A clay pot")
    page.get_by_role("tab", name="Charts").click()
    expect(page.locator(".tile strong")).to_have_text(["shop", "Pages in this folder"])
    page.get_by_role("button", name="See why").click()
    expect(page.locator(".problem")).to_contain_text("blog.xml")


def test_a_diff_has_its_gate_and_its_redirects(page, site, open_report):
    assert (
        open_report("diff", site(build_shop()).url, site(build_next_shop()).url, "--preview", "--fail-on", "removed")
        == 1
    )
    expect(page.get_by_text("Gate failed")).to_be_visible()
    page.get_by_role("tab", name="Redirects").click()
    expect(page.get_by_role("row")).to_have_count(4)


@pytest.mark.parametrize("command", ["tree", "check"])
def test_markup_cannot_escape_the_data_element(page, site, open_report, tmp_path, command):
    open_report(command, site(build_markup_site()).url)
    page.get_by_role("tab", name="Tree").click()
    page.get_by_role("searchbox").fill("<script>")
    page.locator(".row.page").first.click()
    expect(page.get_by_role("complementary")).to_contain_text(MARKUP)
    expect(page.locator("script, img")).to_have_count(3)  # The import map, the data and the entry module.
    policy = re.search(r'Content-Security-Policy" content="([^"]*)', (tmp_path / "report.html").read_text("utf-8"))[1]
    assert "default-src 'none'" in policy and "script-src 'sha256-" in policy and "unsafe" not in policy


def test_large_site_is_abridged_with_a_notice(page, tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "MAX_PAGES", 30)
    monkeypatch.setattr(offline, "MAX_FOLDERS", 4)
    monkeypatch.setattr(pages, "_MAX_UNCOMPRESSED_BYTES", 0)
    urls = [
        f"https://x.test/{folder}/{n}"
        for folder, size in zip("abcd", (900, 50, 49, 1), strict=True)
        for n in range(size)
    ]
    (file := tmp_path / "tree.html").write_text(siteatlas.tree(urls, by="path").to_html(), "utf-8")
    page.goto(file.as_uri())
    expect(page.locator(".banner")).to_contain_text(re.compile("30 of the 1,000 pages.*4 largest of 5 folders"))
    expect(page.locator(".row .count")).to_have_text(["1,000", "900", "50", "49", ""])
    expect(page.locator(".row.page .name")).to_have_text("d/0")
