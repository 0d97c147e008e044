"""The links and the main text of an HTML page. Speed matters here: a crawl runs this on every page."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

import turbohtml

from siteatlas.parsing.html_page import HtmlPage

_NOT_VISIBLE = "script, style, noscript, svg, iframe, noframes, select, button"
_BOILERPLATE = (
    "nav, aside, footer, dialog, [role=navigation], [role=banner], [role=contentinfo], [role=complementary], "
    "header:not(main *, article *, [role=main] *)"
)
_INLINE_TAGS = "a, abbr, b, cite, code, em, i, kbd, mark, q, s, small, span, strong, sub, sup, time, u, var, wbr"
_MOUNT_POINTS = "#root, #app, #__next, #__nuxt, #___gatsby, #svelte, #q-app, app-root, [ng-app], [data-reactroot]"
_PLACEHOLDER_TEXT = re.compile(r"(?i)(?:loading|please wait|.*\b(?:enable|requires?) javascript).{0,80}|")
_CONTENT_ELEMENTS = 'a[href]:not([href^="#"]), img, form, video, audio, canvas'
_MAX_SHELL_WORDS, _MAX_PLACEHOLDER_WORDS = 30, 4
_NAVIGATION_RELATIONS = {"next", "prev", "first", "last", "up", "index", "contents", "search"}
_NOFOLLOW = re.compile(r"(?i)(?<!\S)(?:nofollow|ugc|sponsored)(?!\S)")
# These scripts have no spaces between words, so each character counts as one.
_UNSPACED_RUN = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")


class PageLinks(NamedTuple):
    """Parallel lists, in document order."""

    hrefs: list[str]
    """Not resolved."""
    texts: list[str]
    nofollow: list[bool]


class PageContent(NamedTuple):
    h1: str | None
    headings: str
    """The h2 and h3 texts of the main content, one on each line."""
    text: str
    word_count: int
    is_app_shell: bool
    """Whether the page has no content until its scripts have run."""


def extract_links(page: HtmlPage) -> PageLinks:
    """Return the anchors, image map areas, frames and navigation `<link>` elements of `page`."""
    anchors = page.document.select("a[href], area[href]")
    hrefs = [anchor.attr("href") or "" for anchor in anchors]
    texts = [anchor.text.strip() or _get_alternative_text(anchor) for anchor in anchors]
    nofollow = [bool(rel and _NOFOLLOW.search(rel)) for rel in [anchor.attr("rel") for anchor in anchors]]
    for element in page.document.iter_elements(("frame", "iframe", "link")):
        is_navigation = (element.attr("rel") or "").lower() in _NAVIGATION_RELATIONS and not element.attr("type")
        if href := element.attr("href" if is_navigation else "src"):
            hrefs.append(href)
            texts.append(element.attr("title") or "")
            nofollow.append(False)
    if (encoding := page.document.encoding or "UTF-8").upper()[:3] != "UTF":
        hrefs = [href if href.isascii() else _encode_query(href, encoding) for href in hrefs]
    return PageLinks(hrefs, texts, nofollow)


def extract_content(page: HtmlPage) -> PageContent:
    """Return the main content of `page`. This removes elements from its document, so call it last."""
    document = page.document
    # A page that embeds a frame has content, although it may have no text.
    is_scripted = document.select_one('script:not([type*="json" i])') is not None and all(
        frame.closest("noscript") is not None for frame in document.iter_elements("iframe")
    )
    body = (document.select_one("body") or document).remove(_NOT_VISIBLE)
    first_h1 = body.select_one("h1")
    is_app_shell = is_scripted and _is_placeholder(body) and not body.select_one("img")
    h1 = first_h1 and _join_text(first_h1)
    main = _find_main_element(body.remove(_BOILERPLATE))
    if not (main_h1 := main.select_one("h1")):
        is_app_shell = is_app_shell or (is_scripted and _has_empty_mount_point(body))
    elif main_h1 != first_h1:  # The first one is the site's logo.
        h1 = _join_text(main_h1)
    headings = "\n".join([" ".join(heading.text.split()) for heading in main.iter_elements(("h2", "h3"))])
    text = _join_text(main)
    return PageContent(h1 or None, headings, text, _count_words(text), is_app_shell)


def _find_main_element(body: turbohtml.Node) -> turbohtml.Node:
    """Without markup for it, take the densest block, if that has most of the text."""
    if main := body.select_one("main, [role=main]"):
        return main
    block = body.main_content()
    return block if block and 2 * len(block.text) > len(body.text) else body


def _join_text(node: turbohtml.Node) -> str:
    """Return the text with single spaces. Blocks are separated by a space, and inline elements are not."""
    node.strip_tags(_INLINE_TAGS)
    if isinstance(node, turbohtml.Element):
        node.normalize()
    text = " ".join(node.stripped_strings)
    return " ".join(text.split()) if "\n" in text or "\t" in text or "\xa0" in text or "  " in text else text


def _count_words(text: str) -> int:
    runs = [] if text.isascii() else _UNSPACED_RUN.findall(text)
    return text.count(" ") + bool(text) + sum(map(len, runs)) - len(runs)


def _is_placeholder(node: turbohtml.Node) -> bool:
    if node.select_one("a[href], h1, form, video"):
        return False
    text = " ".join(node.text.split())
    return len(text) < 200 and bool(_PLACEHOLDER_TEXT.fullmatch(text))


def _has_empty_mount_point(body: turbohtml.Node) -> bool:
    """A shell can have a header, a cookie notice, and a loading message in any language."""
    if body.select_one("body > p, main p, article p") or (word_count := len(body.text.split())) > _MAX_SHELL_WORDS:
        return False
    for node in body.select(_MOUNT_POINTS):
        is_short = len(node.text.split()) <= _MAX_PLACEHOLDER_WORDS
        if _is_placeholder(node) or (is_short and not node.select_one(_CONTENT_ELEMENTS)):
            return True
    is_empty = word_count <= _MAX_PLACEHOLDER_WORDS and not body.select_one(_CONTENT_ELEMENTS)
    return is_empty and any(not node.text.strip() for node in body.select("div[id]"))


def _get_alternative_text(anchor: turbohtml.Element) -> str:
    return (anchor.select_one("img[alt]") or anchor).attr("alt") or anchor.attr("aria-label") or ""


def _encode_query(href: str, encoding: str) -> str:
    """A browser encodes the query in the document's encoding, and the path in UTF-8."""
    path, separator, query = href.partition("#")[0].partition("?")
    with suppress(LookupError):
        query = re.sub(r"[^\0-\x7f]+", lambda run: quote(run[0], "", encoding, "xmlcharrefreplace"), query)
    return path + separator + query
