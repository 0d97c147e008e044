"""Locators and actions that the Chromium tests share."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

_CREATE_DATA_TRANSFER = """files => {
    const transfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
    return transfer;
}"""


def get_row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_address(page):
    """Return the parameters in the fragment of the tab's URL."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def expect_rows(page, *names):
    expect(page.locator(".row .name")).to_have_text(list(names))


def expect_complete(page):
    expect(page.get_by_text("Complete", exact=True)).to_be_visible()


def open_tab(page, name):
    page.get_by_role("tab", name=re.compile(f"^{name}")).click()


def download_file(page, menu, choice):
    page.get_by_text(menu, exact=True).click()
    with page.expect_download() as started:
        get_button(page, choice).click()
    return Path(started.value.path()).read_bytes()


def drop_files(page, files):
    """Drop `files`, a mapping from name to text, on the page."""
    expect(page.locator("form.sources")).to_be_visible()
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(_CREATE_DATA_TRANSFER, files)})
