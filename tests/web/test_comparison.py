"""Comparisons in the app and in offline reports."""

import re

import pytest
from playwright.sync_api import expect

from siteatlas.trees.viewer import offline
from tests.support.browser import download_file, expect_complete, get_button, get_row, open_tab
from tests.support.documents import build_urlset, write_files
from tests.support.scenarios import Reply
from tests.support.web import STALL, build_next_shop, build_page_entry, build_shop


def open_comparison(page, api, before, after):
    page.goto(f"{api.url}/#mode=diff&before={before.url}&after={after.url}&preview=true")


def test_partial_comparison_names_the_side_and_claims_nothing_about_the_rest(page, api, site):
    open_comparison(page, api, site(build_shop()), site(build_shop(blog=Reply(status=500))))
    expect(page.locator(".banner.bad")).to_contain_text("on the “after” side")
    for name, text in (
        ("Redirects", "It is unknown whether"),
        ("Duplicates", "in what was read"),
        ("Problems", "After"),
    ):
        open_tab(page, name)
        expect(page.get_by_role("tabpanel")).to_contain_text(text)


def test_cancelled_comparison_keeps_what_was_read_and_claims_nothing_about_the_rest(page, api, site):
    open_comparison(page, api, site(build_shop()), site(build_shop(more=STALL)))
    expect(page.locator(".figure").filter(has_text="URLs read")).to_have_text("URLs read9")
    get_button(page, "Cancel").click()
    expect(page.get_by_text("The comparison was cancelled")).to_be_visible()
    expect(page.locator(".figure")).to_contain_text(["Removed0", "Unknown3", "Unchanged3"])
    for name, text in (("Redirects", "It is unknown whether"), ("Problems", "more.xml")):
        open_tab(page, name)
        expect(page.get_by_role("tabpanel")).to_contain_text(text)


def test_comparison_cancelled_before_any_response_claims_nothing(page, api, site):
    open_comparison(page, api, site({"*": STALL}), site({"*": STALL}))
    get_button(page, "Cancel").click()
    expect(page.get_by_text("The comparison was cancelled")).to_be_visible()
    expect(page.get_by_role("tabpanel")).to_contain_text(re.compile("There is no result|in what was read"))


def test_changed_lists_show_both_values_and_duplicates_are_listed(page, api, site):
    extensions = (
        '<xhtml:link rel="alternate" hreflang="fr" href="{base}/fr/theiere"/>'
        "<image:image><image:loc>{base}/pot.jpg</image:loc><image:title>An iron pot</image:title></image:image>"
    )
    entries = [
        build_page_entry("/shop/teapot", "2026-02-01", extensions),
        *map(build_page_entry, ("/shop/kettle", "/", "/")),
    ]
    after = site(build_shop(shop=build_urlset(*entries)))
    open_comparison(page, api, site(build_shop()), after)
    get_row(page, "teapot").click()
    details = page.get_by_role("complementary")
    expect(details.locator(".differs.removed")).to_contain_text(["/de/kanne", "A clay pot"])
    expect(details.locator(".differs.added")).to_contain_text(["/fr/theiere", "An iron pot"])
    expect(page.locator(".figure").filter(has_text="Duplicates after")).to_contain_text("1")
    open_tab(page, "Duplicates")
    expect(page.locator(".problem")).to_contain_text([f"After{after.url}/"])
    expect(page.locator(".problem")).to_contain_text("2 entries")


@pytest.mark.parametrize(
    ("added", "field"),
    [
        ("<image:image><image:loc>{base}/lid.jpg</image:loc></image:image>", "images"),
        ('<xhtml:link rel="alternate" hreflang="fr" href="{base}/lid"/>', "alternates"),
        ("<video:video><video:title>lid</video:title><video:tag>tea</video:tag></video:video>", "videos"),
    ],
)
def test_items_that_differ_only_by_origin_are_not_emphasized(api, site, added, field):
    shared = '<xhtml:link rel="alternate" hreflang="de" href="{base}/de"/>'
    shared += "<image:image><image:loc>{base}/pot.jpg</image:loc></image:image>"
    old, new = (site({"/sitemap.xml": build_urlset(build_page_entry("/", rest=shared + rest))}) for rest in ("", added))
    job = api.post("/api/diff", {"before": old.url, "after": new.url}).data
    [note] = api.get(f"/api/scans/{job['id']}/notes", url=f"{new.url}/").data["notes"]
    [new_item] = (item for item in note["before"] + note["after"] if item["differs"])
    assert (note["topic"], len(note["after"]) - len(note["before"])) == (field, 1) and "lid" in new_item["text"]


def test_downloaded_page_has_the_sheet_for_either_origin_mode(page, api, site, tmp_path):
    old, new = site(build_shop()), site(build_next_shop())
    page.goto(f"{api.url}/#mode=diff&before={old.url}&after={new.url}")
    expect_complete(page)
    (file := tmp_path / "report.html").write_bytes(download_file(page, "Download", "Offline page (HTML)"))
    page.goto(f"{file.as_uri()}#tab=redirects")
    get_button(page, "A preview of the same site").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("/blog/2025/green-tea/articles/green-tea")
    get_button(page, "As a preview").click()
    get_button(page, "The site's new domain").click()
    expect(page.get_by_role("row").filter(has_text=f"{new.url}/articles/green-tea")).to_have_count(1)


def test_abridged_report_keeps_the_sure_redirects(page, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "MAX_ROWS", 5)
    slugs = ("green-tea", "storing-leaves", "brewing-times", "clay-teapots")
    before = build_urlset(*(f"/archive/{n}" for n in range(20)), *(f"/blog/{slug}" for slug in slugs))
    write_files(tmp_path, {"old.xml": before, "new.xml": build_urlset(*(f"/articles/{slug}" for slug in slugs))})
    cli("diff", tmp_path / "old.xml", tmp_path / "new.xml", "-o", file := tmp_path / "report.html")
    page.goto(f"{file.as_uri()}#tab=redirects")
    expect(page.locator("tbody .chip")).to_contain_text(["Sure"] * 4 + ["No target"])
    expect(page.locator(".banner.warn")).to_contain_text("first 5 of the 24 redirects")
