import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siteatlas.parsing.html_page import HtmlPage
from siteatlas.parsing.main_content import extract_markdown
from tests.support.documents import SITE, build_page
from tests.support.prose import generate_paragraphs

NAVIGATION = '<header><a href="/">Tea shop</a></header><nav><a href="/shop">Shop</a> <a href="/blog">Blog</a></nav>'
PROSE = generate_paragraphs(0)


def convert_body(body, head=""):
    return extract_markdown(HtmlPage(build_page(head, body).encode(), f"{SITE}/docs/page/", "utf-8"))


@pytest.mark.parametrize("prose", ["", PROSE, f"<div>{PROSE}</div>"], ids=["short", "plain", "nested"])
def test_headings_lists_tables_code_and_links_are_kept(prose):
    markdown = convert_body(f"""{NAVIGATION}<main><h1>Brewing<a class="headerlink" href="#top">¶</a></h1>{prose}
        <h2><a href="#steps">Steps</a></h2><ol><li>Boil<ul><li>Wait</li></ul></li><li>Pour</li></ol>
        <table><tr><th>Tea</th><th>°C</th></tr><tr><td>Green | white</td><td>80</td></tr></table>
        <pre><code class="language-python">if hot:\n    pour(a &lt; b)\n</code></pre>
        <p>See <a href="../pots?a=1#clay">pots</a>, <a href="javascript:x()">not this</a>&nbsp;or <img alt="x" src="i">.
        </main><footer>Built at 12:00</footer>""")
    assert markdown.startswith("# Brewing\n")
    assert "## Steps\n\n1. Boil\n   - Wait\n2. Pour\n" in markdown
    assert "| Tea | °C |\n| --- | --- |\n| Green \\| white | 80 |\n" in markdown
    assert "```python\nif hot:\n    pour(a < b)\n```" in markdown
    assert markdown.endswith(f"See [pots]({SITE}/docs/pots?a=1#clay), not this or .")
    assert not any(text in markdown for text in ("Shop", "Tea shop", "Built"))


@pytest.mark.parametrize(
    "block",
    [
        '<div class="highlight-sh"><div class="highlight"><pre><span>a</span>\n  b\n</pre></div></div>',
        '<table class="highlighttable"><tr><td class=linenos><pre>1\n2</pre><td><pre class=lang-sh>a\n  b</table>',
        "<table class=lntable><tr><td><pre><span class=lnt>1\n</span></pre><td><pre><code data-lang=sh>a\n  b</table>",
        '<pre class="language-sh"><code><span>a<br></span><span>  b<br></span></code></pre><button>Copy</button>',
        '<pre data-language="sh"><code><div><div>a</div></div><div><div>  b</div></div></code></pre>',
    ],
)
def test_highlighted_code_becomes_one_fenced_block(block):
    assert convert_body(f"<article>{PROSE}{block}</article>").endswith(".\n\n```sh\na\n  b\n```")


def test_an_article_loses_its_sidebar_comments_and_related_links():
    related = "".join(f'<li><a href="/{index}">Another story about kettle number {index}</a>' for index in range(6))
    markdown = convert_body(f"""{NAVIGATION}<div class="post"><h1>Harvest</h1><div class="entry-content">{PROSE}</div>
        <div class="share"><a href="/tweet">Share this</a></div></div><ul class="related">{related}</ul>
        <div id="comments"><div class="comment"><p>Nice post, thanks a lot.</p><pre>spam()</pre></div></div>
        <div class="sidebar"><h3>Newsletter</h3><p>Subscribe today.</p></div>""")
    assert markdown.removeprefix("# Harvest\n\n") == PROSE.replace("</p><p>", "\n\n")[3:-4]


@pytest.mark.parametrize("content", ["<p>Open daily.</p>", PROSE], ids=["short", "long"])
@pytest.mark.parametrize(
    "layout",
    [
        "<main>{}</main><footer>Build {}</footer>",
        '<main>{}</main><p class="stamp">Build {}</p>',
        '<div>{}</div><div class="footer"><p>Build {}</p></div>',
        "<article>{}<footer>Last updated {}</footer></article>",
        "<article>{}</article><div>Build {}</div>",
        "{}<!-- {} -->",
        "{}<p>This page was generated on {} 2027 by the release pipeline of our team.</p>",
        "<main><code>a</code>{}<div>Last updated: {} 2027</div><p>© 2027 Tea shop</p></main>",
        "<main>{0}</main><div><p>"
        + "Our newest teas arrive on {1}, so subscribe to hear about them. " * 9
        + "</p></div>",
        "<div>{0}</div><div class=sidebar><p>"
        + "Our newest teas arrive on {1}, so do subscribe today. " * 9
        + "</p></div>",
    ],
)
def test_a_build_stamp_or_a_sidebar_is_not_main_content(layout, content):
    first, second = (convert_body(NAVIGATION + layout.format(content, stamp)) for stamp in ("1 of May", "2 of June"))
    assert first == second
    assert content[3:14] in first


def test_a_layout_table_is_not_rendered_as_a_table():
    markdown = convert_body(f'<table><tr><td><a href="/">Home</a><td>{PROSE}</table>')
    assert ("|" in markdown, markdown.count("\n\n")) == (False, PROSE.count("<p>") - 1)


def test_text_without_spaces_and_a_base_element_are_handled():
    text = "".join(random.Random(1).choices("茶葉を湯に入れて三分間待つ。", k=400))
    markdown = convert_body(f'{NAVIGATION}<div><p>{text}<a href="a">茶</a></p></div>', '<base href="/other/">')
    assert markdown == f"{text}[茶]({SITE}/other/a)"


def test_deep_nesting_and_a_frameset_do_not_raise():
    assert "deep" in convert_body("<div><b>" * 3000 + "deep")
    assert extract_markdown(HtmlPage(b"<frameset><frame src=a></frameset>", SITE)) == ""


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from([*"<pre> <table> <td> <th> <a/href=x> <main> <h1> <li> <br> </div> <div> x".split(), PROSE])
    )
)
def test_any_markup_is_converted_without_losing_all_prose(fragments):
    markdown = convert_body(f"<p>{PROSE}</p>{''.join(fragments)}")
    assert PROSE[3:30] in markdown


def test_a_list_of_links_among_the_paragraphs_is_kept():
    links = "".join(f'<li><a href="/{name}">{name}</a>' for name in ("Green", "Black", "White"))
    markdown = convert_body(f'<article><h2>Teas<a href="#teas">#</a></h2>{PROSE}<ul>{links}</ul></article>')
    assert markdown.startswith("## Teas\n")
    assert markdown.endswith(f"- [Black]({SITE}/Black)\n- [White]({SITE}/White)")


@pytest.mark.parametrize(
    "text",
    [
        "Built in 2010, the shop has two floors.",
        "Updated on 2027-01-05: new prices.",
        "Build 3 shelves.",
        "Copyright law changed in 2019.",
    ],
)
def test_a_last_paragraph_that_resembles_a_build_stamp_is_kept(text):
    assert convert_body(f"<main><h1>Shop</h1>{PROSE}<p>{text}</p></main>").endswith(text)


def test_a_paragraph_that_is_only_a_link_is_kept_unless_it_is_a_teaser():
    links = '<p><a href="/guide">Download the guide</a></p><p>Read more: <a href="/other">Another story</a></p>'
    markdown = convert_body(f"{NAVIGATION}<div><div class=text>{PROSE}{links}{generate_paragraphs(1)}</div></div>")
    assert (f"\n[Download the guide]({SITE}/guide)\n" in markdown, "Another" in markdown) == (True, False)


def test_content_outside_a_misplaced_main_element_is_kept():
    prose = "".join(map(generate_paragraphs, range(4)))
    assert PROSE[3:30] in convert_body(f"<main><h1>Harvest</h1></main><div>{prose}</div>")


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<i>it’s</i> <b>é</b>, <b><b>a</b></b> <i>b</i><i>c</i>", "*it’s* **é**, **a** *b*c"),
        ("<table><tr><th colspan=2>a<tr><td>b<td><b>c|d</b>", "| a |  |\n| --- | --- |\n| b | c\\|d |"),
        ("<table><tr><th rowspan=2>a<th>b<tr><td>c<tr><td>d", "| a | b |\n| --- | --- |\n|  | c |\n| d |  |"),
    ],
)
def test_emphasis_and_irregular_tables_are_not_written_as_html(html, expected):
    assert convert_body(html) == expected


def test_a_huge_cell_span_adds_a_bounded_number_of_cells():
    assert len(convert_body("<table>" + "<tr><th colspan=1000 rowspan=1000>a b" * 30)) < 30_000


def test_decomposed_characters_are_matched_to_the_selection():
    prose = PROSE.replace("e", "e\u0301").replace("a", "a\u0300")
    markdown = convert_body(f"<div class=post>{prose}</div><div class=share><a href=/tweet>Share this</a></div>")
    assert markdown == prose.replace("</p><p>", "\n\n")[3:-4]


def test_the_introduction_of_a_table_of_contents_is_kept():
    links = "".join(f'<li class=entry><a href="/{index}">Chapter {index} of the manual</a>' for index in range(20))
    html = f"<div role=main><section id=a><h1>Home</h1><p>Welcome.</p><div class=index><ul>{links}</ul></div></section>"
    assert convert_body(html).startswith("# Home\n\nWelcome.\n\n- [Chapter 0")


def test_a_product_keeps_its_title_price_and_specification():
    markdown = convert_body(f"""<main><div class=product><h1>Teapot</h1><div class=price><span>€ 25</span></div>
        <div class=description>{PROSE}</div><table class=specs><tr><td>Weight<td>3 kg<tr><td>Size<td>1 l</table>""")
    assert markdown.startswith("# Teapot\n\n€ 25\n\n")
    assert markdown.endswith("| Weight | 3 kg |\n| --- | --- |\n| Size | 1 l |")


def test_a_wordpress_post_keeps_its_title_and_its_list_of_links():
    links = "<ul class=wp-block-list><li><a href=/a>One</a><li><a href=/b>Two</a></ul>"
    markdown = convert_body(f"<article><header><h1>Post</h1></header><div class=entry-content>{PROSE}{links}</div>")
    assert (markdown[:7], markdown.endswith(f"- [Two]({SITE}/b)")) == ("# Post\n", True)


@pytest.mark.parametrize("attribute", ["id=content", "class=text"])
def test_a_short_page_without_landmarks_loses_its_menu_and_footer(attribute):
    markdown = convert_body(f"""<div id=header><a href=/>Home</a></div><ul class=menu><li><a href=/x>Shop</a></ul>
        <div {attribute}><h1>Contact</h1><p>Open daily.</p></div><div class=footer-inner>Version 77</div>""")
    assert markdown == "# Contact\n\nOpen daily."


def test_a_long_sidebar_and_a_build_number_are_not_the_content_of_a_short_page():
    sidebar = "".join(map(generate_paragraphs, range(4)))
    assert convert_body(f"<main><p>Open daily.</p><p>Build #77</p></main><aside>{sidebar}</aside>") == "Open daily."
    assert convert_body("<div class=has-footer><p>Open daily.</p></div>") == "Open daily."
