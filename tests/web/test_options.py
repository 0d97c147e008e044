"""Options that a request can set, and messages that name them."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import download_file, drop_files, expect_complete, expect_rows, get_button, get_row
from tests.support.documents import build_page, build_urlset
from tests.support.scenarios import HTML, Reply
from tests.support.web import build_linked_site, build_page_entry, build_shop

TWO_COLUMNS = "Old,New\nhttps://x.test/a,https://x.test/b\n"


def test_message_about_columns_leads_to_the_column_field(page, api):
    page.goto(api.url)
    drop_files(page, {"map.csv": TWO_COLUMNS})
    expect(page.get_by_role("alert")).to_contain_text("several columns")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    get_button(page, "Column").click()
    page.keyboard.type("New\n")
    expect_rows(page, "map.csv", "https://x.test/b")
    page.reload()
    expect_rows(page, "map.csv", "https://x.test/b")


def test_base_url_date_order_and_filters_are_on_screen(page, api):
    page.goto(api.url)
    page.get_by_text("Options").click()
    page.get_by_label("Base URL").fill("https://x.test/")
    page.get_by_label("Date order").select_option("day-first")
    page.get_by_label("Exclude").fill("/b\n/c")
    drop_files(page, {"list.csv": "url,lastmod\n/a,01/02/2026\n/b,01/02/2026\n/c,01/02/2026\n"})
    expect_complete(page)
    expect_rows(page, "list.csv", "https://x.test/a")
    expect(get_row(page, "/a")).to_contain_text("2026-02-01")
    expect(page.locator(".banner").filter(has_text="Filters:")).to_contain_text("Exclude /b, /c")


def test_site_without_a_sitemap_can_be_crawled_and_gets_one(page, api, site):
    live = site(build_linked_site())
    page.goto(f"{api.url}/#source={live.url}")
    get_button(page, "Crawl the site").click()
    expect_complete(page)
    sitemap = download_file(page, "Download the sitemap", "Sitemap of the crawl (XML)").decode()
    assert sorted(re.findall("<loc>(.*?)</loc>", sitemap)) == [f"{live.url}{path}" for path in ("/", "/a", "/b")]


def test_sitemap_of_a_crawl_says_which_urls_it_omits(page, api, site):
    paths = ("/", "/" + "x" * 2100)
    pages = {path: Reply(build_page(body=path).encode(), HTML) for path in paths}
    live = site({**pages, "/sitemap.xml": build_urlset(*map(build_page_entry, paths))})
    page.goto(f"{api.url}/#source={live.url}&followLinks=true")
    expect(page.locator(".row.page")).to_have_count(2)
    sitemap = download_file(page, "Download the sitemap", "Sitemap of the crawl (XML)").decode()
    assert re.findall("<loc>(.*?)</loc>", sitemap) == [f"{live.url}/"]
    expect(page.locator(".notice")).to_contain_text("The file omits 1 URL")


def test_sitemap_of_a_crawled_preview_has_the_production_urls(api, site):
    head = '<link rel="canonical" href="https://example.com/">'
    live = site({"/": Reply(build_page(head, "Home").encode(), HTML)})
    job = api.post("/api/scans", {"source": live.url, "followLinks": True}, wait=True).data
    assert b"<loc>https://example.com/</loc>" in api.get(f"/api/scans/{job['id']}/export", format="sitemap").body


def test_api_messages_name_json_keys(api):
    upload = api.upload_file(TWO_COLUMNS)
    assert "`column`" in api.post("/api/scans", {"source": upload}, wait=True).error["message"]
    assert api.post("/api/scans", {"source": upload, "column": "2"}, wait=True).data["count"] == 1
    audit = api.post("/api/check", {"source": api.upload_file(build_urlset("/a"))}).data
    reasons = " ".join(rule["reason"] for rule in audit["report"]["skipped"])
    assert "`pages`" in reasons and "--" not in reasons


@pytest.mark.parametrize("name", ["allowPrivateNetworks", "proxy", "header", "auth", "store", "maxEntries", "accept"])
def test_operator_options_are_refused(api, site, name):
    live = site(build_shop())
    response = api.post("/api/check", {"source": live.url, name: "1"})
    assert response.status_and_code == (400, "INVALID_INPUT") and not live.requests


@pytest.mark.parametrize("name", ["baseline", "crawl"])
def test_source_options_cannot_name_a_local_path(api, tmp_path, name):
    (file := tmp_path / "sitemap.xml").write_text(build_urlset("/private"))
    body = {"source": api.upload_file(build_urlset("/a")), name: str(file)}
    assert api.post("/api/check", body).status_and_code == (400, "INVALID_URL")


@pytest.mark.parametrize("option", ["pages", "followLinks"])
def test_operator_caps_the_page_limit(start_server, site, option):
    api, live = start_server(max_pages=2), site(build_linked_site(listed_paths=("/", "/a", "/b")))
    response = api.post("/api/check", {"source": live.url, option: True, "maxPages": 3})
    assert response.status == 400 and "--max-pages" in response.error["message"]
    result = api.post("/api/check", {"source": live.url, option: True}).data
    assert (result["pages"]["checked"], result["complete"]) == (2, False)
    assert len({"/", "/a", "/b", "/gone"} & set(live.requests)) == 2


def test_sitemap_export_needs_a_crawl(api, site):
    response = api.get(f"{api.start_scan(site(build_shop()).url)}/export", format="sitemap")
    assert response.status == 400 and "`followLinks`" in response.error["message"]
