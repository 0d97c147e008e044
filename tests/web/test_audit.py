"""Audits in the app and in offline reports."""

import re
import threading

import pytest
from playwright.sync_api import expect

from siteatlas.trees.viewer import offline
from tests.support.browser import expect_complete, get_button, get_row, open_tab
from tests.support.documents import build_entry, build_urlset
from tests.support.scenarios import TEXT, Reply
from tests.support.web import STALL, build_linked_site, build_page_entry, build_shop


def show_finding(page, text):
    open_tab(page, "Findings")
    finding = page.locator(".finding").filter(has=page.locator("summary", has_text=text))
    finding.evaluate("element => element.open = true")
    finding.get_by_role("button", name="Show in the tree").click()


def test_audit_follows_links_with_progress_and_a_broken_link_leads_to_its_pages(page, api, site):
    live, release = site(build_linked_site(listed_paths=("/", "/a"))), threading.Event()
    slow_page = live.get("/b")
    live.routes["/b"] = lambda _: release.wait(30) and slow_page
    page.goto(f"{api.url}/#mode=check")
    page.get_by_label("Follow links").check()
    page.get_by_role("textbox").fill(live.url)
    page.keyboard.press("Enter")
    expect(page.locator(".figure").filter(has_text="Pages checked")).to_contain_text(re.compile(r"\d of \d"))
    release.set()
    expect_complete(page)
    show_finding(page, "crawl-page-unlisted")
    expect(page.locator(".row.page .name")).to_have_text(f"{live.url}/b")
    show_finding(page, "link-broken")
    page.go_back()
    expect(page.locator(".examples li").filter(has_text="/gone")).to_have_text(
        f"{live.url}/gone404Linked from {live.url}/aLinked from {live.url}/b"
    )
    page.go_forward()
    get_row(page, "/gone").click()
    referrers = page.get_by_role("complementary").locator("section").filter(has_text="Linked from")
    expect(referrers.get_by_role("link")).to_have_text([f"{live.url}/a", f"{live.url}/b"])


@pytest.mark.parametrize("is_offline", [False, True])
def test_every_finding_shows_its_own_occurrences(page, api, site, cli, tmp_path, is_offline):
    entries = [build_page_entry(f"/{n}", "2026-01-01T00:00:00Z") for n in range(120)]
    foreign = [build_entry(url) for url in ("https://one.test/a", "https://one.test/b", "https://two.test/c")]
    robots = Reply(b"Sitemap: /sitemap.xml\nSitemap: not a URL\n", TEXT)
    relative = "<url><loc>../relative</loc></url>"
    routes = {
        "/sitemap.xml": build_urlset(*entries),
        "/robots.txt": robots,
        "/mixed.xml": build_urlset(*foreign, relative),
    }
    live = site(routes)
    live.routes["/robots.txt"] = Reply(robots.body + f"Sitemap: {live.url}/mixed.xml\n".encode(), TEXT)
    if is_offline:
        cli("check", live.url, "-o", file := tmp_path / "report.html")
    page.goto(file.as_uri() if is_offline else f"{api.url}/#mode=check&source={live.url}")
    findings = page.locator(".finding")
    expect(findings.first).to_be_visible()
    rules = findings.locator("summary code").all_text_contents()
    assert {"loc-not-absolute", "robots-sitemap-invalid", "lastmod-uniform"} < set(rules)
    assert rules.count("loc-other-origin") == 2
    for index, count in enumerate(findings.locator("summary .count").all_text_contents()):
        findings.nth(index).evaluate("element => element.open = true")
        findings.nth(index).get_by_role("button", name="Show in the tree").click()
        expect(get_button(page, rules[index])).to_be_visible()
        expect(page.locator(".columns")).to_contain_text(re.compile(f"^{count} occurrence"))
        if int(count) < 10:
            expect(page.locator(".row.page")).to_have_count(int(count))
        page.go_back()


def test_cancelled_audit_claims_nothing(page, api, site):
    page.goto(f"{api.url}/#mode=check&source={site(build_shop(blog=STALL)).url}")
    get_button(page, "Cancel").click()
    expect(page.get_by_text("The audit was cancelled")).to_be_visible()
    for name in ("Findings", "Tree", "Charts"):
        open_tab(page, name)
        expect(page.get_by_role("tabpanel")).to_contain_text("There is no result")
    open_tab(page, "Problems")
    expect(page.get_by_role("tabpanel")).to_have_text("No problems in what was read")


@pytest.mark.parametrize("option", ["pages", "followLinks"])
def test_audit_cancelled_while_fetching_pages_keeps_its_findings(page, api, site, option):
    live = site({**build_linked_site(listed_paths=("/", "/gone", "/b")), "/b": STALL})
    page.goto(f"{api.url}/#mode=check&source={live.url}&{option}=true")
    expect(page.locator(".figure").filter(has_text="Pages checked")).to_contain_text(re.compile(r"(2 of 3|3 of 4)"))
    get_button(page, "Cancel").click()
    expect(page.get_by_text("The audit was cancelled")).to_be_visible()
    rules = page.locator(".finding summary code").filter(has_text=re.compile("^(page|fetch)-"))
    expect(rules).to_have_text(["page-client-error"])
    open_tab(page, "Problems")
    expect(page.get_by_role("tabpanel")).to_contain_text("cancelled")


def test_abridged_report_has_examples_of_every_rule(page, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "MAX_PAGES", 10)
    monkeypatch.setattr(offline, "MAX_ROWS", 10)
    common = [build_entry(f"/{n}", "<lastmod>soon</lastmod>") for n in range(100)]
    (source := tmp_path / "sitemap.xml").write_text(
        build_urlset(*common, build_entry("/rare", "<priority>7</priority>"))
    )
    cli("check", source, "-o", file := tmp_path / "report.html")
    page.goto(f"{file.as_uri()}#tab=tree")
    expect(get_row(page, "/rare")).to_be_visible()
    show_finding(page, "priority-invalid")
    expect(page.locator(".row.page .name")).to_have_text("https://example.com/rare")
    expect(page.locator(".banner.warn")).to_contain_text(re.compile(r"10 of the 10\d occurrences"))


def test_report_names_accepted_findings_filters_and_the_gate_failure(page, cli, tmp_path):
    source, accepted = tmp_path / "sitemap.xml", tmp_path / "accepted.json"
    entries = [build_entry("/old", "<lastmod>soon</lastmod>"), "/drafts/1"]
    source.write_text(build_urlset(*entries))
    cli("check", source, "-o", accepted)
    source.write_text(build_urlset(*entries, build_entry("/new", "<priority>7</priority>")))
    options = ("--accept", accepted, "--exclude", "/drafts/", "--fail-on", "warning")
    file = tmp_path / "report.html"
    assert cli("check", source, *options, "-o", file).status == 1
    page.goto(file.as_uri())
    expect(page.locator(".banner").filter(has_text="Gate failed")).to_contain_text("priority-invalid")
    expect(page.locator(".banner").filter(has_text="Filters:")).to_contain_text("/drafts/")
    expect(page.locator(".finding summary").filter(has_text="lastmod-invalid")).to_contain_text("Accepted")
    expect(page.locator(".finding summary").filter(has_text="priority-invalid")).to_contain_text("Fails the gate")
    open_tab(page, "Tree")
    expect(get_row(page, "/old")).to_contain_text("accepted")
