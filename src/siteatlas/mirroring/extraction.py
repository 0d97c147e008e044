"""Convert a page to Markdown. These functions run in worker processes, because the conversion holds the GIL."""

from typing import NamedTuple

lazy from siteatlas.parsing.html_page import HtmlPage
lazy from siteatlas.parsing.main_content import extract_markdown, load_extractor


class ExtractedPage(NamedTuple):
    title: str | None
    description: str | None
    language: str | None
    markdown: str


def import_extractor() -> None:
    load_extractor()


def extract_page(body: bytes, url: str, charset: str | None) -> ExtractedPage:
    page = HtmlPage(body, url, charset)
    return ExtractedPage(page.title, page.description, page.language, extract_markdown(page))
