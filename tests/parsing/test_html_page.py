"""Metadata, links and main content of an HTML page."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siteatlas.parsing.html_page import HtmlPage, parse_refresh_header
from siteatlas.parsing.page_content import extract_content, extract_links
from tests.support.documents import SITE, build_page

URL = f"{SITE}/a/"
CANONICAL = '<link rel="canonical" href="/b">'


def parse_page(head="", body=""):
    return HtmlPage(build_page(head, body).encode(), URL)


def test_metadata_is_decoded_and_resolved():
    html = (
        '<html lang=de><meta charset="windows-1252"><title> Café\n&amp; tea </title><base href="/shop/">'
        '<link rel="shortcut icon" href="i.png"><meta property="og:image" content="//cdn.example.com/o.png">'
        '<meta name=Description content="Leaves"><link rel=canonical href=a><meta name=googlebot content=none>'
        "<link rel=alternate hreflang=en href=/en>"
        '<noscript><meta http-equiv=refresh content="0;url=/plain"></noscript><body><title>Icon</title>'
    )
    page, shop = HtmlPage(html.encode("cp1252"), URL), f"{SITE}/shop/"
    assert (page.title, page.description, page.language, page.base_url) == ("Café & tea", "Leaves", "de", shop)
    assert (page.favicon_url, page.image_url) == (f"{shop}i.png", "https://cdn.example.com/o.png")
    assert (page.canonical_urls, page.alternates, page.refresh) == ((f"{shop}a",), (("en", f"{SITE}/en"),), None)
    assert {"noindex", "nofollow"} <= page.get_robots_directives()
    assert not page.get_robots_directives("bingbot")


def test_an_empty_page_has_no_metadata():
    page = HtmlPage(b"", URL)
    assert (page.title, page.description, page.favicon_url, page.canonical_urls) == (None, None, None, ())


def test_only_http_urls_are_returned():
    page = parse_page('<link rel=icon href="javascript:alert(1)"><meta property="og:image" content="data:,x">')
    assert (page.favicon_url, page.image_url) == (None, None)


@pytest.mark.parametrize(
    ("encoding", "charset", "meta"),
    [
        ("shift_jis", "Shift_JIS", ""),
        ("euc_kr", None, "<meta charset=euc-kr>"),
        ("utf-16", "iso-8859-1", ""),
        ("utf-8", "no-such-charset", ""),
        ("gbk", "gb2312", "<meta charset=utf-8>"),
    ],
)
def test_the_declared_charset_is_used(encoding, charset, meta):
    assert HtmlPage(f"{meta}<title>日本</title>".encode(encoding), URL, charset).title == "日本"


@pytest.mark.parametrize(
    ("head", "body", "is_used"),
    [
        (CANONICAL.upper().replace("/B", "/b"), "", True),
        (f"<noscript><img src=pixel.gif></noscript>{CANONICAL}", "", True),
        ("", CANONICAL, False),
        (f"<img src=pixel.gif>{CANONICAL}", "", False),
        (f"<!-- {CANONICAL} --><script>'{CANONICAL}'</script>", "", False),
        ('<link rel="canonical" hreflang="de" href="/b">', "", False),
    ],
)
def test_a_canonical_link_counts_only_in_the_head(head, body, is_used):
    assert parse_page(head, body).canonical_urls == (f"{SITE}/b",) * is_used


@pytest.mark.parametrize(
    ("content", "expected"),
    [("0; url=/b", (0, f"{SITE}/b")), ("2;URL='b'", (2, f"{URL}b")), ("60", None), ("0; url=#top", None)],
)
def test_a_refresh_to_another_url_is_a_redirect(content, expected):
    assert parse_page(f'<meta http-equiv="Refresh" content="{content}">').refresh == expected
    assert parse_refresh_header(content, URL) == expected


def test_links_have_their_text_and_nofollow():
    body = (
        '<a href="/a" rel="external NoFollow"> A </a><a name="x">no</a><a href="/b"><img alt="B"></a>'
        '<template><a href="/no">no</a></template><map><area href="/c" alt="C"></map><iframe src="/d"></iframe>'
    )
    assert extract_links(parse_page(body=body)) == (["/a", "/b", "/c", "/d"], ["A", "B", "C", ""], [True, *[False] * 3])


def test_a_query_is_encoded_in_the_pages_charset():
    page = HtmlPage('<a href="/é?q=é">'.encode("cp1252"), URL, "iso-8859-1")
    assert extract_links(page).hrefs == ["/é?q=%E9"]


@pytest.mark.parametrize("template", ["<main>{}</main>", '<div role="main">{}</div>', "{}"])
def test_the_main_content_excludes_navigation_and_scripts(template):
    content = "<h1>Green\n tea</h1><p>It is <b>steam</b>ed.</p><h2>Two</h2><p>緑茶</p><script>no()</script>"
    body = f"<header>Logo</header><nav>Menu</nav>{template.format(content)}<footer>Built today</footer>"
    assert extract_content(parse_page(body=body)) == ("Green tea", "Two", "Green tea It is steamed. Two 緑茶", 8, False)


@pytest.mark.parametrize(
    ("body", "is_shell"),
    [
        ('<div id="root"></div>', True),
        ("<noscript>You need to enable JavaScript.</noscript><app-root>Loading…</app-root>", True),
        ('<nav><a href="/">Home</a></nav><div id="app"></div>', True),
        ('<header><a href="/">Logo</a></header><div id="shop"><div class="spinner"></div></div>', True),
        ('<div id="__nuxt"></div><div class="notice"><p>We use cookies to count visits.</p></div>', True),
        ('<div id="app">Wird geladen…</div><div>An error has occurred. <a href="">Reload</a></div>', True),
        ('<noscript><iframe src="/tags"></iframe></noscript><a href="#main">Skip</a><div id="main"></div>', True),
        ('<div id="player"><iframe src="/embed"></iframe></div>', False),
        ('<div id="photo"><img src="/tea.jpg"></div>', False),
        ('<div id="app"><a href="/next">Next</a></div>', False),
        ('<div id="root"><h1>Tea</h1></div>', False),
        ('<p>Tea</p><div id="app"></div>', False),
    ],
)
def test_an_application_shell_is_detected(body, is_shell):
    assert extract_content(parse_page('<script src="/app.js"></script>', body)).is_app_shell == is_shell


FRAGMENTS = (
    *(b"<a href=", b"<base href=", b"<link rel=canonical href=", b"<meta http-equiv=refresh content=", b"<main>"),
    *(b"<h1>", b"<frameset>", b"<svg>", b"<table>", b"<noscript>", b"<template>", b"<!--", b"<body>", b"<nav>"),
    *(
        b'"',
        b">",
        b"0;",
        b"http://[",
        b"//",
        b"?",
        b"\xff",
        b"\0",
        b"\xed\xa0\x80",
        b"&#xD800;",
        b"<meta charset=big5>",
    ),
)


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=3), max_size=15))
def test_any_bytes_give_absolute_urls_and_normalized_text(fragments):
    page = HtmlPage(b"".join(fragments), URL)
    urls = (*page.canonical_urls, *(page.refresh or ())[1:])
    assert all(url.startswith(("http://", "https://")) and url.isascii() for url in urls)
    assert len(set(map(len, extract_links(page)))) == 1
    text = extract_content(page).text
    assert "  " not in text and "\n" not in text and text.encode().decode() == text
