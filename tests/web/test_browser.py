"""Each flow of the app, in Chromium."""

import json
import re
import threading

import polars as pl
from playwright.sync_api import expect

from tests.support.browser import download_file, drop_files, expect_rows, get_button, get_row
from tests.support.documents import build_urlset
from tests.support.scenarios import HTML, Reply
from tests.support.web import MARKUP, STALL, build_markup_site, build_next_shop, build_page_entry, build_shop


def test_paste_browse_search_and_download(page, api, site):
    live = site(build_shop())
    page.goto(api.url)
    page.get_by_role("textbox", name="Site or sitemap").fill(live.url)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Complete", exact=True)).to_be_visible()
    expect(page.locator(".row .count")).to_have_text(["6", "3", "3"])
    for name in ("more.xml", "shop.xml", "teapot"):
        get_row(page, name).click()
    for text in ("2026-02-01", "/de/kanne", "A clay pot", f"{live.url}/shop.xml"):
        expect(page.get_by_role("complementary")).to_contain_text(text)
    get_button(page, "By path").click()
    expect_rows(page, f"{live.url}/", "blog/", "shop/", "/")
    page.get_by_role("searchbox").press_sequentially("café")
    expect_rows(page, f"{live.url}/", "blog/", "2026/", "caf%C3%A9")
    expect(page.get_by_text("1 of 6 URLs match")).to_be_visible()
    page.get_by_role("searchbox").fill("nothing")
    get_button(page, "Clear the filters").click()
    expect(page.get_by_role("treeitem")).to_have_count(4)
    assert pl.read_csv(download_file(page, "Download", "CSV")).height == 6
    assert pl.read_excel(download_file(page, "Download", "Excel")).height == 6
    assert json.loads(download_file(page, "Download", "JSON"))["count"] == 6


def test_the_tree_grows_and_can_be_cancelled(page, api, site):
    live, release = site(build_shop(more=STALL)), threading.Event()
    blog = live.get("/blog.xml")
    slow = site({"/blog.xml": lambda _: release.wait(30) and blog})
    live.routes["/blog.xml"] = Reply(status=302, headers={"Location": f"{slow.url}/blog.xml"})
    page.goto(f"{api.url}/#source={live.url}")
    expect(get_row(page, "blog.xml")).to_contain_text("Reading…")
    expect(page.get_by_role("progressbar")).to_be_visible()
    release.set()
    expect(get_row(page, "blog.xml").locator(".count")).to_have_text("3")
    get_button(page, "Cancel").click()
    expect(page.get_by_text("This result is partial.")).to_be_visible()
    expect(get_row(page, "more.xml")).to_contain_text("Not read")


def test_the_tree_works_by_keyboard(page, api, site):
    page.goto(f"{api.url}/#source={site(build_shop()).url}")
    expect(get_row(page, "sitemap.xml").locator(".count")).to_have_text("6")
    get_button(page, "Close every folder").focus()
    selected = page.get_by_role("treeitem", selected=True)
    for keys, name in (
        ("Tab", "sitemap.xml"),
        ("ArrowDown ArrowRight ArrowRight ArrowDown", "storing-leaves"),
        ("ArrowLeft ArrowLeft ArrowDown", "more.xml"),
        ("Enter End Space End ArrowUp", "kettle"),
    ):
        for key in keys.split():
            page.keyboard.press(key)
        expect(selected).to_contain_text(name)
    assert [selected.get_attribute(f"aria-{name}") for name in ("level", "posinset", "setsize")] == ["4", "2", "3"]
    expect(page.get_by_role("tree")).to_have_attribute("aria-activedescendant", selected.get_attribute("id"))
    expect(get_row(page, "blog.xml")).to_have_attribute("aria-expanded", "false")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_failures_are_explained(page, api, site):
    live = site(build_shop(shop=Reply(status=500)))
    page.goto(f"{api.url}/#source={live.url}")
    expect(get_row(page, "more.xml")).to_contain_text("1 failed")
    get_button(page, "See why").click()
    expect(page.locator(".problem")).to_contain_text(re.compile(r"shop\.xml.*500.*Listed in .*more\.xml"))
    page.goto(f"{api.url}/#source={live.url}/missing.xml")
    expect(page.get_by_role("alert")).to_contain_text("404")
    page.goto(f"{api.url}/#source=not an address")
    expect(page.get_by_role("alert")).to_contain_text("not a domain")


def test_charts_filter_the_tree_and_an_expired_link_is_rescanned(page, api, site):
    live = site(build_shop())
    page.goto(f"{api.url}/#source={live.url}&tab=charts")
    page.get_by_role("button", name="blog/: 3 URLs").click()
    expect(page.locator(".tile strong")).to_have_text(["2025", "2026"])
    page.get_by_role("button", name="March 2025: 2 URLs").click()
    names = (f"{live.url}/sitemap.xml", "blog.xml", "/blog/2025/green-tea", "/blog/2025/storing-leaves")
    expect_rows(page, *names)
    page.reload()
    expect_rows(page, *names)
    assert live.requests.count("/blog.xml") == 1
    api.request("DELETE", f"/api/scans/{re.search(r'id=([^&]+)', page.url)[1]}")
    page.reload()
    expect_rows(page, *names)
    assert live.requests.count("/blog.xml") == 2
    api.request("DELETE", f"/api/scans/{re.search(r'id=([^&]+)', page.url)[1]}")
    page.get_by_role("tab", name="Charts").click()
    expect(page.locator(".tile strong")).to_have_text(["2025", "2026"])


def test_dropped_file_is_scanned_and_reused_for_the_audit(page, api):
    page.goto(api.url)
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    text = build_urlset("/a", "<url><loc>https://example.com/b</loc><lastmod>soon</lastmod></url>")
    drop_files(page, {"mine.xml": text})
    expect_rows(page, "mine.xml", "https://example.com/a", "https://example.com/b")
    page.get_by_role("link", name="Audit").click()
    finding = page.locator(".finding").filter(has_text="lastmod-invalid")
    expect(finding).to_contain_text("How to fix it")
    finding.get_by_role("button", name="Show in the tree").click()
    expect_rows(page, "mine.xml", "https://example.com/b")
    expect(get_row(page, "/b")).to_contain_text("error")
    assert b"lastmod-invalid" in download_file(page, "Download", "CSV")
    page.goto(f"{api.url}/#source=mine.xml&sourceUpload=gone")
    expect(page.get_by_role("alert")).to_contain_text("no longer kept")


def test_compare_marks_the_tree_and_gives_the_redirect_sheet(page, api, site):
    old, new = site(build_shop()), site(build_next_shop())
    page.goto(f"{api.url}/#mode=diff")
    page.get_by_role("textbox", name="Before").fill(old.url)
    page.get_by_role("textbox", name="After").fill(new.url)
    get_button(page, "Compare").click()
    for name, mark in (("whisk", "added"), ("kettle", "removed"), ("teapot", "changed")):
        expect(get_row(page, name)).to_contain_text(mark)
    get_row(page, "teapot").click()
    expect(page.get_by_role("complementary")).to_contain_text("2026-02-01 → 2026-06-01")
    get_button(page, "Moved").click()
    expect_rows(page, f"{old.url}/", "blog/", "2025/", "green-tea", "storing-leaves")
    page.get_by_role("tab", name="Redirects").click()
    get_button(page, "A preview of the same site").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("/blog/2025/green-tea/articles/green-tea")
    assert (
        pl.read_csv(download_file(page, "Download the sheet", "Sheet (CSV)"))["to"][0]
        == f"{old.url}/articles/green-tea"
    )


def test_markup_stays_text_and_only_http_urls_become_links(page, api, site):
    def expect_inert():
        expect(page.locator("main").locator("img, script, b")).to_have_count(0)
        assert all(item.get_attribute("href").startswith("http://") for item in page.locator("main a").all())

    live, plain = site(build_markup_site()), site({"/sitemap.xml": build_urlset(build_page_entry("/"))})
    page.goto(f"{api.url}/#source={live.url}&depth=9")
    get_row(page, "/safe%E2%80%AEgpj.exe").wait_for()
    page.locator(".row.page").first.click()
    for text in (MARKUP, "javascript:alert(3)", "data:text/html,x"):
        expect(page.get_by_role("complementary")).to_contain_text(text)
    expect_inert()
    for view in (
        f"source={live.url}&tab=charts",
        f"source={live.url}&tab=problems",
        f"mode=check&source={live.url}",
        f"mode=diff&before={live.url}&after={plain.url}&tab=redirects&hosts=preview",
    ):
        page.goto(f"{api.url}/#{view}")
        expect(page.locator(".treemap, .list, .finding, .sheet").filter(has_text="onerror").first).to_be_attached()
        expect_inert()


def test_every_row_of_a_million_in_one_folder_can_be_reached(page, api):
    numbers = pl.int_range(1_000_000, eager=True).cast(pl.String)
    upload = api.upload_file(("https://x.test/p" + numbers).str.join("\n").item(), "all.txt")
    page.goto(f"{api.url}/#source=all.txt&id={api.start_scan(upload).split('/')[-1]}")
    expect(get_row(page, "all.txt")).to_contain_text("1,000,000")
    tree = page.get_by_role("tree")
    tree.evaluate("tree => tree.scrollTop = tree.scrollHeight")
    expect(get_row(page, "/p999999")).to_be_in_viewport()
    tree.evaluate("tree => tree.scrollTop -= 640")  # Twenty rows, though the scrollbar is to scale.
    expect(get_row(page, "/p999979")).to_be_in_viewport()
    expect(get_row(page, "/p999981")).not_to_be_in_viewport()
    tree.evaluate("tree => tree.scrollTop = tree.scrollHeight / 2")
    expect(get_row(page, "/p5000").first).to_be_attached()
    assert page.get_by_role("treeitem").count() < 60 and tree.evaluate("tree => tree.scrollHeight") < 17_000_000
    page.get_by_role("searchbox").fill("p765432")
    expect_rows(page, "all.txt", "https://x.test/p765432")


def test_the_page_asks_for_the_key(page, start_server, site):
    api, live = start_server(access_key="kéy"), site(build_shop())
    page.goto(f"{api.url}/#source={live.url}")
    for key, prompt in (("wrong", "Ask whoever"), ("kéy", "not accepted")):
        expect(page.get_by_role("dialog")).to_contain_text(prompt)
        page.get_by_label("Access key", exact=True).fill(key)
        page.keyboard.press("Enter")
    assert pl.read_csv(download_file(page, "Download", "CSV")).height == 6
    page.evaluate("sessionStorage.clear()")
    page.goto(f"{api.url}/?access_key=kéy#source={live.url}")
    expect(get_row(page, "blog.xml")).to_be_visible()
    assert "access_key" not in page.url


def test_a_link_on_another_site_starts_nothing_by_itself(page, api, site):
    live = site(build_shop())
    page.goto(site({"/": Reply(f'<a href="{api.url}/#source={live.url}">Go</a>'.encode(), HTML)}).url)
    page.get_by_role("link").click()
    expect(page.get_by_text("This link came from another site.")).to_be_visible()
    assert not live.requests
    get_button(page, "Map the site").click()
    expect(get_row(page, "blog.xml")).to_be_visible()


def test_phone_width_and_dark_theme(page, api, site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{api.url}/#mode=check&source={site(build_shop()).url}&depth=9")
    for name in ("Findings", "Charts", "Problems", "Tree"):
        page.get_by_role("tab", name=name).click()
        expect(page.get_by_text("Complete", exact=True)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    get_row(page, "green-tea").click()
    expect(page.get_by_role("complementary")).to_be_in_viewport()
    get_button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(14, 19, 21)")


def test_the_docs_page_can_make_a_call(page, api, site):
    page.goto(f"{api.url}/docs")
    call = page.locator(".operation").filter(has_text="/content")
    call.locator("summary").click()
    call.locator("[name=url]").fill(site({"/": Reply(b"<title>&lt;b&gt;Tea</title>", HTML)}).url)
    call.get_by_role("button", name="Send").click()
    expect(call.get_by_role("status")).to_contain_text('"title": "<b>Tea"')
