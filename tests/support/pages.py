"""Replies for loopback sites of HTML pages."""

from tests.support.documents import build_page
from tests.support.scenarios import Reply


def build_links(*hrefs):
    return "".join(f'<a href="{href}">Link</a> ' for href in hrefs)


def build_page_reply(*hrefs, head="", text="Tea", title="Tea", status=200, headers=None):
    html = build_page(head, f"<main><p>{text}</p></main><nav>{build_links(*hrefs)}</nav>", title)
    return Reply(html.encode(), "text/html", status, headers or {})


def index_by_path(pages, origin):
    """Return the rows of a page table by URL, without `origin`."""
    return {row["url"].removeprefix(origin): row for row in pages.iter_rows(named=True)}
