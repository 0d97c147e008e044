"""Reviewing redirects, through the API and in Chromium."""

from typing import get_args

import polars as pl
import pytest
from playwright.sync_api import expect

import siteatlas
from siteatlas.redirects import SERVERS
from siteatlas.web.routes.exports import ServerName
from tests.support.browser import download_file, get_address, get_button
from tests.support.documents import SITE, build_urlset
from tests.support.web import build_next_shop, build_shop


@pytest.fixture
def comparison(api, site):
    """The API path of a comparison's redirects, and the URLs of its two sites."""
    old, new = site(build_shop()), site(build_next_shop())
    job = api.post("/api/diff", {"before": old.url, "after": new.url}).data
    return f"/api/scans/{job['id']}/redirects", old.url, new.url


def post_decision(api, path, source, action, target=None, hosts="preview"):
    return api.post(f"{path}/decisions", {"decisions": [{"from": source, "action": action, "to": target}]}, hosts=hosts)


def test_decisions_reach_the_sheet_and_every_server_format(api, comparison):
    path, old, _ = comparison
    post_decision(api, path, f"{old}/blog/2025/green-tea", "accept")
    post_decision(api, path, f"{old}/blog/2025/storing-leaves", "reject")
    counts = post_decision(api, path, f"{old}/shop/kettle", "accept", "/shop/teapot").data["counts"]
    assert counts == {"sure": 0, "accepted": 2, "review": 0, "none": 0, "rejected": 1}
    for format in ("csv", "xlsx"):
        plan = siteatlas.plan_redirects(from_sheet=api.get(f"{path}/export", hosts="preview", format=format).body)
        assert sorted(plan.select_pairs()["to"]) == [f"{old}/articles/green-tea", f"{old}/shop/teapot"]
    assert set(get_args(ServerName)) == set(SERVERS)
    for server in set(SERVERS) - {"cloudflare-bulk"}:  # That format cannot express a port.
        response = api.get(f"{path}/export", hosts="preview", format=server)
        assert b"kettle" in response.body and b"storing" not in response.body, server
        assert response.headers["X-Siteatlas-Rule-Count"] == "2"


def test_unreviewed_guesses_are_not_exported(api):
    before = api.upload_file(build_urlset("/", "/guides/brewing-green-tea-at-home"))
    after = api.upload_file(build_urlset("/", "/guides/green-tea-brewing-home", "/guides/green-tea-at-home"))
    path = f"/api/scans/{api.post('/api/diff', {'before': before, 'after': after}).data['id']}/redirects"
    [row] = api.get(path, hosts="preview", status="review").data["rows"]
    assert b"brewing" not in api.get(f"{path}/export", hosts="preview", format="netlify").body
    [accepted] = post_decision(api, path, row["from"], "accept", row["alternatives"][0]).data["rows"]
    assert (accepted["to"], accepted["alternatives"][0]) == (row["alternatives"][0], row["to"])
    assert (
        accepted["to"].removeprefix(SITE).encode() in api.get(f"{path}/export", hosts="preview", format="netlify").body
    )
    assert post_decision(api, path, row["from"], "reset").data["rows"] == [row]


def test_typed_targets_are_resolved_and_checked_against_the_after_side(api, comparison):
    path, old, new = comparison
    for hosts, typed, expected in (
        ("preview", f"{new}/shop/teapot", (f"{old}/shop/teapot", True)),
        ("preview", "/shop/teapto", (f"{old}/shop/teapto", False)),
        ("preview", "https://other.test/kettles", ("https://other.test/kettles", None)),
        ("domain-move", "/shop/teapot", (f"{new}/shop/teapot", True)),
    ):
        [row] = post_decision(api, path, f"{old}/shop/kettle", "accept", typed, hosts).data["rows"]
        assert (row["to"], row["targetListed"]) == expected


@pytest.mark.parametrize(
    "target", ["javascript:alert(1)", "//other.test/", "/a\n/b 301", "teapot", "/shop/kettle", "http://", None]
)
def test_invalid_target_is_refused(api, comparison, target):
    path, old, _ = comparison
    assert post_decision(api, path, f"{old}/shop/kettle", "accept", target).status == 400
    assert api.get(path, hosts="preview").data["counts"]["accepted"] == 0


def test_review_by_keyboard_survives_a_reload_and_the_loss_of_the_result(page, api, site):
    old, new = site(build_shop()), site(build_next_shop())
    page.goto(f"{api.url}/#mode=diff&before={old.url}&after={new.url}&tab=redirects&hosts=preview")
    statuses = page.locator("tbody .chip")
    page.get_by_role("row").nth(1).focus()
    page.keyboard.type("are")
    page.get_by_label("Target", exact=True).fill("teapot")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="starts with /")).to_be_visible()
    page.get_by_label("Target", exact=True).fill("/shop/teapot")
    page.keyboard.press("Enter")
    expect(statuses).to_have_text(["Accepted", "Rejected", "Accepted"])
    page.reload()
    expect(statuses).to_have_text(["Accepted", "Rejected", "Accepted"])
    api.request("DELETE", f"/api/scans/{get_address(page)['id']}")
    page.reload()
    expect(page.get_by_text("Restored 3 decisions")).to_be_visible()
    sheet = pl.read_csv(download_file(page, "Download the sheet", "Sheet (CSV)"))
    assert sheet["to"].to_list() == [f"{old.url}/articles/green-tea", None, f"{old.url}/shop/teapot"]
    assert b"/shop/kettle  /shop/teapot" in download_file(page, "Download server rules", "Netlify")
    get_button(page, "Rejected 1").click()
    get_button(page, "Undo the decision").click()
    expect(get_button(page, "Rejected 0")).to_be_visible()


def test_target_typed_while_a_decision_is_being_saved_is_kept(page, api, site):
    old, new = site(build_shop()), site(build_next_shop())
    page.goto(f"{api.url}/#mode=diff&before={old.url}&after={new.url}&tab=redirects&hosts=preview")
    delayed_routes = []
    page.route("**/decisions?*", lambda route: delayed_routes.append(route), times=1)
    page.get_by_role("row").nth(1).focus()
    with page.expect_request("**/decisions?*"):
        page.keyboard.type("re/shop/tea")
    delayed_routes[0].continue_()
    expect(page.get_by_label("Target", exact=True)).to_be_focused()
    page.keyboard.type("pot\n")
    expect(page.locator("tr[data-status=accepted] .target a")).to_have_text("/shop/teapot")


def test_decisions_for_a_preview_are_not_restored_for_a_domain_move(page, api, site):
    address = f"{api.url}/#mode=diff&before={site(build_shop()).url}&after={site(build_next_shop()).url}&tab=redirects"
    page.goto(f"{address}&preview=true")
    get_button(page, "Accept").first.click()
    expect(get_button(page, "Accepted 1")).to_be_visible()
    page.goto(f"{address}&domainMove=true")
    expect(get_button(page, "Accepted 0")).to_be_visible()
    page.goto(f"{address}&hosts=preview")
    expect(get_button(page, "Accepted 1")).to_be_visible()


def test_filtered_review_visits_every_row_across_pages(page, api):
    before = api.upload_file(build_urlset("/", *(f"/gone/{n:03}" for n in range(130))))
    job = api.post("/api/diff", {"before": before, "after": api.upload_file(build_urlset("/"))}).data
    page.goto(f"{api.url}/#mode=diff&before=a&after=b&id={job['id']}&tab=redirects&verdict=none")
    page.get_by_role("row").filter(has_text="/gone/097").focus()
    page.keyboard.type("rjrr")
    expect(get_button(page, "Rejected 3")).to_be_visible()
    expect(page.locator("tr:focus")).to_contain_text("/gone/101")
    rows = api.get(f"/api/scans/{job['id']}/redirects", status="rejected").data["rows"]
    assert [row["from"][-3:] for row in rows] == ["097", "099", "100"]
