"""The screen agrees with the data and with the address, in Chromium."""

import io
import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    drop_files,
    expect_complete,
    expect_rows,
    get_address,
    get_button,
    get_row,
    open_tab,
)
from tests.support.commands import wait_until
from tests.support.documents import build_entry, build_index, build_urlset
from tests.support.scenarios import Reply
from tests.support.web import STALL, build_next_shop, build_page_entry, build_shop

SECTION_PATHS = [
    *(f"/blog/{n}" for n in range(7)),
    *("/blog", "/blog?page=2", "/Blog/1", "/Blog/2", "/Blog/3", "/blogger/1", "/", "/about"),
    *(f"/small-{n}/page" for n in range(62)),
]


def open_upload(page, api, text, view=""):
    page.goto(f"{api.url}/#source=list.txt&sourceUpload={api.upload_file(text, 'list.txt')['upload']}&{view}")
    expect_complete(page)


def get_focused_text(page):
    return page.evaluate("(e => e === document.body ? null : e.ariaLabel ?? e.textContent)(document.activeElement)")


@pytest.mark.parametrize("offline", [False, True])
def test_treemap_tile_lists_exactly_its_pages(page, api, cli, tmp_path, offline):
    text = "\n".join(f"https://x.test{path}" for path in SECTION_PATHS)
    if offline:
        (source := tmp_path / "list.txt").write_text(text)
        cli("tree", source, "-o", file := tmp_path / "report.html")
        page.goto(f"{file.as_uri()}#tab=charts")
    else:
        open_upload(page, api, text, "tab=charts")
    for name, count in (("blog/", 9), ("Blog/", 3), ("Pages in this folder", 2), ("Smaller sections", 5)):
        page.get_by_title(f"{name}: {count} URLs").click()
        expect(page.get_by_text(f"{count} of {len(SECTION_PATHS)} URLs match")).to_be_visible()
        expect(page.locator(".row.page")).to_have_count(count)
        page.go_back()


def test_cancel_keeps_downloaded_sitemaps_and_names_the_stalled_one(page, api, site):
    children = {f"/{part}.xml": build_urlset(*(f"/{part}/{n}" for n in range(3000))) for part in "bcd"}
    index = build_index(*(f"{{base}}/{part}.xml" for part in "abcd"))
    live = site({"/sitemap.xml": index, "/a.xml": STALL, **children})
    page.goto(f"{api.url}/#source={live.url}/sitemap.xml")
    expect(page.locator(".figures")).to_contain_text("4 of 5")
    get_button(page, "Cancel").click()
    expect(get_row(page, "sitemap.xml").locator(".count")).to_have_text("9,000")
    get_button(page, "See why").click()
    expect(page.locator(".problem").filter(has_text=f"{live.url}/a.xml")).to_contain_text("cancelled")


def test_link_to_a_lost_result_says_that_it_is_read_again(page, api, site):
    page.goto(f"{api.url}/#source={site(build_shop()).url}&id=from-another-process")
    expect(page.get_by_text(re.compile("no longer has the result.*read again"))).to_be_visible()
    expect(page.locator(".read-at")).to_have_text(re.compile(r"Read \d{4}-\d\d-\d\d \d\d:\d\d UTC"))
    page.reload()
    expect_complete(page)
    expect(page.get_by_text("read again")).to_have_count(0)


def test_download_of_an_expired_result_gives_a_message(page, api, site):
    live = site(build_shop())
    page.goto(f"{api.url}/#source={live.url}")
    expect_complete(page)
    expect(page.locator(".row .count")).to_have_text(["6", "3", "3"])
    api.request("DELETE", f"/api/scans/{get_address(page)['id']}")
    page.get_by_text("Download", exact=True).click()
    get_button(page, "CSV").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer has that result")
    expect(get_row(page, "blog.xml")).to_be_visible()
    assert live.requests.count("/blog.xml") == 1


def test_tree_stays_when_the_server_stops(page, start_server, site):
    api, live = start_server(), site(build_shop())
    page.goto(f"{api.url}/#source={live.url}")
    expect_complete(page)
    expect(page.locator(".row .count")).to_have_text(["6", "3", "3"])
    address = get_address(page)
    api.stop_server()
    for control in (get_row(page, "blog.xml"), get_button(page, "By path")):
        control.click()
        expect(page.locator(".notice")).to_contain_text("does not answer")
        get_button(page, "Dismiss the message").click()
        expect_rows(page, f"{live.url}/sitemap.xml", "blog.xml", "more.xml")
        assert get_address(page) == {**address, "by": "sitemap"}
    expect(get_button(page, "By sitemap")).to_have_attribute("aria-pressed", "true")


def test_address_holds_the_selected_page_and_back_restores_each_view(page, api, site):
    first, second = site(build_shop()), site(build_next_shop())
    details = page.get_by_role("complementary")
    page.goto(f"{api.url}/#source={first.url}&depth=9")
    get_row(page, "teapot").click()
    expect(details).to_contain_text("A clay pot")
    assert get_address(page)["page"] == f"{first.url}/shop/teapot"
    page.reload()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("teapot")
    get_button(page, "By path").click()
    expect(details).not_to_contain_text("A clay pot")
    assert "page" not in get_address(page)
    open_tab(page, "Charts")
    page.get_by_role("textbox", name="Site or sitemap").fill(second.url)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(second.url)
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text(first.url)
    expect(page.get_by_role("tab", selected=True)).to_have_text("Charts")
    page.go_back()
    expect(get_button(page, "By path")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect(details).to_contain_text("A clay pot")
    page.evaluate("([old, url]) => location.hash = location.hash.replace(old, url)", [first.url, second.url])
    expect(page.get_by_role("heading", level=1)).to_have_text(second.url)
    assert first.requests.count("/blog.xml") == 1


def test_back_leaves_an_upload_in_progress(page, api, site):
    page.goto(api.url)
    page.get_by_role("link", name="Audit").click()
    uploads = []
    page.route("**/api/uploads*", lambda route: uploads.append(route))
    drop_files(page, {"mine.xml": build_urlset("/a")})
    expect(page.get_by_text("Uploading…")).to_be_visible()
    page.go_back()
    with page.expect_response("**/api/uploads*") as upload:
        uploads[0].continue_()
    upload.value.finished()
    expect(page.get_by_role("heading", level=1)).to_have_text("See the whole site")
    assert get_address(page) == {}


def test_search_ignores_the_case_of_encoded_letters_and_finds_a_preview_url(page, api, site):
    old, new = site(build_shop()), site(build_next_shop())
    page.goto(f"{api.url}/#source={old.url}&q=CAFÉ")
    expect(page.locator(".row.page mark")).to_have_text("caf%C3%A9")
    for url in (f"{new.url}/accessories/whisk", f"{new.url}/shop/teapot", f"{old.url}/shop/teapot"):
        page.goto("about:blank")
        page.goto(f"{api.url}/#mode=diff&before={old.url}&after={new.url}&q={url}")
        expect(page.locator(".row.page .name")).to_have_text(url.rpartition("/")[2])


def test_surplus_dropped_files_give_a_message(page, api):
    files = {"old.xml": build_urlset("/a"), "new.xml": build_urlset("/b")}
    page.goto(api.url)
    drop_files(page, files)
    expect(page.get_by_role("alert")).to_contain_text("2 files were dropped")
    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_role("textbox", name="Before")).to_be_visible()
    drop_files(page, files)
    expect_rows(page, "https://example.com/", "a", "b")


def test_loopback_source_without_a_scheme_uses_http(page, api, site):
    page.goto(api.url)
    page.get_by_role("textbox").fill(site(build_shop()).url.replace("http://127.0.0.1", "localhost"))
    page.keyboard.press("Enter")
    expect(page.locator(".row .count")).to_have_text(["6", "3", "3"])


def test_banner_and_tab_show_the_same_failure_count(page, api, site):
    repaired = build_urlset(build_entry("/a?b=1&c=2"))
    page.goto(f"{api.url}/#source={site(build_shop(shop=Reply(status=500), blog=repaired)).url}&tab=problems")
    expect(page.locator(".problem")).to_have_count(2)
    expect(page.locator(".banner.bad")).to_contain_text("1 problem kept")
    expect(page.locator(".badge")).to_have_text("1")


def test_api_page_downloads_a_binary_export(page, api, site):
    scan = api.start_scan(site(build_shop()).url)
    page.goto(f"{api.url}/docs")
    operation = page.locator(".operation").filter(has=page.get_by_text("/api/scans/{id}/export", exact=True))
    operation.locator("summary").click()
    operation.locator("[name=id]").fill(scan.rpartition("/")[2])
    operation.locator("[name=format]").fill("xlsx")
    with page.expect_download() as started:
        operation.get_by_role("button", name="Send").click()
    assert pl.read_excel(io.BytesIO(started.value.path().read_bytes())).height == 6
    expect(operation.get_by_role("status")).to_contain_text("-urls.xlsx")


def test_phone_width_keeps_rows_and_charts_readable(page, api):
    page.set_viewport_size({"width": 360, "height": 740})
    prefix = "/catalog/kitchen-and-dining/teapots-and-kettles/stainless-steel-model"
    entries = [build_entry(f"{prefix}-{n}x", f"<lastmod>{2021 + n}-03-01</lastmod>") for n in range(5)]
    open_upload(page, api, build_urlset(*entries, *(f"/big/{n}" for n in range(200)), "/tiny/1"))
    suffix = get_row(page, "model-3x").locator(".suffix")
    expect(suffix).to_contain_text("3x")
    assert suffix.evaluate("e => e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right < innerWidth")
    open_tab(page, "Charts")
    expect(page.locator(".tile strong")).to_have_text(["big", "catalog", "tiny"])
    newest_bar = page.get_by_role("button", name="March 2025")
    newest_bar.scroll_into_view_if_needed()
    assert newest_bar.bounding_box()["width"] >= 24
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_focus_survives_view_changes(page, api, site):
    page.goto(api.url)
    page.get_by_role("textbox").fill(site(build_shop()).url)
    page.keyboard.press("Enter")
    expect_complete(page)
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    open_tab(page, "Charts")
    page.get_by_role("button", name="March 2025: 2 URLs").press("Enter")
    expect(page.get_by_role("tree")).to_be_focused()
    get_row(page, "green-tea").click()
    get_button(page, "Close the details").press("Enter")
    expect(page.get_by_role("tree")).to_be_focused()
    get_button(page, "March 2025").press("Enter")
    assert wait_until(lambda: get_focused_text(page)) == "By sitemap"
    page.get_by_role("link", name="Audit").press("Enter")
    expect(page.locator(".summary .eyebrow")).to_have_text("Audit")
    expect(page.get_by_role("heading", level=1)).to_be_focused()


def test_dates_are_labelled_as_utc(page, api, site):
    live = site({"/sitemap.xml": build_urlset(build_page_entry("/late", "2026-03-31T23:30:00-05:00"))})
    page.goto(f"{api.url}/#source={live.url}")
    get_row(page, "late").click()
    expect(get_row(page, "late")).to_contain_text("2026-04-01")
    expect(page.get_by_role("complementary")).to_contain_text("2026-03-31T23:30:00-05:00Date in UTC2026-04-01 04:30:00")
    for label in ("Modified (UTC)", "Newest change (UTC)"):
        expect(page.get_by_text(label)).to_be_visible()
    open_tab(page, "Charts")
    expect(page.get_by_role("heading", name="month (UTC)")).to_be_visible()
