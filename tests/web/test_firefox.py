"""The main paths of the app and of an offline report, in Firefox."""

import shutil

import pytest

from tests.support.commands import wait_until
from tests.support.firefox import ENTER, launch_firefox
from tests.support.web import build_next_shop, build_shop


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory, download_directory):
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox-esr is not on PATH")
    with launch_firefox(executable, tmp_path_factory.mktemp("profile"), download_directory) as tab:
        yield tab


@pytest.fixture
def tab(firefox):
    firefox.open_url("about:blank")
    firefox.errors.clear()
    yield firefox
    assert not firefox.errors


def test_explore_search_select_and_go_back(tab, api, site):
    tab.open_url(api.url)
    tab.click_element("[name=source]")
    tab.type_keys(site(build_shop()).url + ENTER)
    tab.wait_for_element(".chip", "Complete")
    tab.click_element("[type=search]")
    tab.type_keys("teapot")
    tab.wait_for_element(".columns", "1 of 6 URLs match")
    tab.click_element(".row.page", "teapot")
    tab.wait_for_element(".details", "A clay pot")
    tab.click_element("[role=tab]", "Charts")
    tab.click_element(".tile", "shop")
    tab.wait_for_element(".columns", "2 of 6 URLs match")
    tab.evaluate_script("history.go(-2)")
    tab.wait_for_element(".details", "A clay pot")


def test_audit_finding_leads_to_its_pages(tab, api, site):
    tab.open_url(f"{api.url}/#mode=check&source={site(build_shop()).url}&pages=true&select=page-client-error")
    tab.click_element("button", "Show in the tree")
    tab.wait_for_element(".columns", "6 occurrences")


def test_redirects_are_reviewed_by_keyboard_and_downloaded(tab, api, site, download_directory):
    sources = f"before={site(build_shop()).url}&after={site(build_next_shop()).url}"
    tab.open_url(f"{api.url}/#mode=diff&{sources}&tab=redirects&hosts=preview")
    tab.click_element("tbody .chip")
    tab.type_keys("are")
    tab.wait_for_element("input[aria-label=Target]")
    tab.type_keys(f"/shop/teapot{ENTER}")
    tab.wait_for_element("button", "Accepted 2")
    tab.click_element("summary", "Download server rules")
    tab.click_element("button", "Netlify")
    rules = wait_until(lambda: "".join(path.read_text() for path in download_directory.glob("_redirects")))
    assert "/shop/kettle  /shop/teapot" in rules and "green-tea" in rules and "storing-leaves" not in rules


def test_offline_report_opens(tab, site, cli, tmp_path):
    cli("tree", site(build_shop()).url, "--depth", 9, "-o", file := tmp_path / "report.html")
    tab.open_url(file.as_uri())
    tab.click_element(".row.page", "teapot")
    tab.wait_for_element(".details", "A clay pot")
