"""Convert the main content of an HTML page to Markdown.

trafilatura decides which text is main content. Its own output loses many of the code blocks of documentation, so its
text is matched back to the elements of the page, and turbohtml renders those.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, takewhile
from typing import Any

from turbohtml import Element, Node, Text
lazy import trafilatura

from siteatlas.parsing.html_page import HtmlPage
from siteatlas.parsing.markup import HEADINGS, LAYOUT_TABLES, MARKDOWN_OPTIONS, normalize_markup

_BOILERPLATE = (
    "script, style, noscript, template, svg, iframe, object, dialog, select, textarea, input, video, audio, footer,"
    "nav:not(:has(main)), annotation,"
    f"button:not(:is({HEADINGS}) > *),"
    "[role=navigation], [role=contentinfo], [role=search], [role=dialog], [role=banner]:not(:has(h1)),"
    ".headerlink, .hash-link, .header-anchor, .sl-anchor-link, .linenos, .lnt, .rouge-gutter, pre .ln, pre .lineno"
)
_MAIN = "main, [role=main]"
_FOOTERS_AND_SIDEBARS = (
    ":is(.footer, #footer, .site-footer, .page-footer, :is(.sidebar, #sidebar, [role=complementary]):not(article *),"
    f"aside:not(:is({_MAIN}, article) *)):not(:has(h1, main, article))"
)
"""Sites also put these names on wrappers of the content, so a match must be short, or outside `<main>`."""
_NAMED_MAIN = ":is(#content, #main, #main-content, .main-content):has(h1)"
_NAMED_BOILERPLATE = (
    ":is(body > header, #header, .header, .site-header, #menu, .menu, #nav, .nav, .navbar, [class*=cookie],"
    "[class*=footer], [id*=footer]):not(:has(h1, pre), pre *)"
)
_AUTHORED = ":is(:not([class], [id]), [class^=wp-block-])"
"""The blocks that an author writes have no class, except in WordPress."""
_PRICES = ".price, .product-price, [itemprop=price]"
_WIDGETS = "div, aside, article, form, :is(section, ul, ol, header, figure):is([class], [id])"
_COMMENTS = ":is(#comments, .comments, .comment, .comment-list, .commentlist):not(pre *, code *)"
_DATA_TABLES = f"table:has(td):is(:has(th), :not(:has(a, form, label))):not({LAYOUT_TABLES})"
_BLOCK_TAGS = frozenset(
    "address article aside blockquote br caption center dd details div dl dt fieldset figcaption figure form h1 h2 h3 "
    "h4 h5 h6 header hr li main ol p pre section summary table td th tr ul".split()
)
_BLOCKS = ", ".join(_BLOCK_TAGS)
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|[\u0e00-\u0eff\u3040-\u9fff]")
"""A word, or one character of a script that is written without spaces."""
_BUILD_STAMP = re.compile(
    r"(?is)(?:(?:this |the )?(?:page|site|document\w*) (?:was )?)?"
    r"(?:(?:built|generated|rendered|deployed)(?::| at | on | from | by | with | (?=\d))|build\W+(?=\w*\d)|"
    r"last (?:built|updated|modified)|©|copyright\W+(?=\d|c\)))"
    r".{0,40}?(?:\b20\d\d|\d:\d\d|\b(?=[a-f]*\d)[\da-f]{7}).{0,80}|build\W+(?=\w*\d)[\w.-]+"
)
"""A short notice with a year, a time, a commit hash or a build number."""
_TEASER = re.compile(r"(?is)\W*(?:read (?:more|also|next)|also read|related(?: \w+)?|don.t miss) ?:.{0,200}")
_CELL_SPAN = re.compile(r' (?:col|row)span="[^"]*"')
_MIN_PARAGRAPH_TOKENS, _MIN_ARTICLE_TOKENS = 10, 50
_MAX_BOILERPLATE_LENGTH = 2000
_MAX_TRAILING_BLOCKS = 50
_CONTAINER_SHARE, _MAJORITY_SHARE = 0.9, 0.8


@dataclass(slots=True)
class _TextRun:
    """Consecutive text nodes with no block boundary between them."""

    block: Element
    nodes: list[Text] = field(default_factory=list)
    tokens: tuple[str, ...] = ()
    is_selected: bool = False
    expected_count: int = 1
    """How often the main content has this text. A teaser or a share button may repeat it."""


def extract_markdown(page: HtmlPage) -> str:
    """Return the main content, with absolute links and without images. This modifies `page.document`."""
    if not (body := page.document.select_one("body")):
        return ""
    _remove_boilerplate(body)
    articles = body.select("article")
    landmarks = (*(articles if len(articles) == 1 else ()), *body.select(_MAIN))
    landmark = next((element for element in landmarks if element.text.strip()), None)
    is_plain = landmark and landmark.select_one("h1") and not landmark.select_one(_WIDGETS)
    if landmark and is_plain and len(landmark.text) > _MAJORITY_SHARE * len(body.text):
        body = landmark  # The page marks its content, which has only prose elements.
    elif not _prune_unselected_text(body):  # There is too little prose to classify, as on a list of links.
        body = (landmark and (landmark.closest(_MAIN) or landmark)) or body.select_one(_NAMED_MAIN) or body
        max_length = _MAJORITY_SHARE * _count_characters(body)  # A longer match is a wrapper, such as `.has-footer`.
        for element in body.select("aside" if landmark else _NAMED_BOILERPLATE):
            if landmark or _count_characters(element) < max_length:
                element.extract()
    normalize_markup(body, page)
    _remove_build_stamps(body)
    return body.to_markdown(MARKDOWN_OPTIONS)


def _remove_boilerplate(body: Element) -> None:
    """Remove what the markup declares to be no content, so that it cannot affect the selection."""
    body.remove(_BOILERPLATE)
    mains = body.select(_MAIN)
    for element in body.select(_FOOTERS_AND_SIDEBARS):
        if _count_characters(element) < _MAX_BOILERPLATE_LENGTH or (mains and not element.closest(_MAIN)):
            element.extract()
    main_length = _count_characters(mains[0]) if len(mains) == 1 else 0
    # A `<main>` with much more text outside it than inside may enclose only a headline or a widget.
    if main_length and _count_characters(body) < 3 * main_length + _MAX_BOILERPLATE_LENGTH:
        _remove_surroundings(mains[0], body)
    _remove_build_stamps(body)


def _remove_surroundings(main: Element, body: Element) -> None:
    """Remove everything outside `main`, except for a header with the page's only `<h1>`, which may have the lead."""
    has_title = main.select_one("h1") is not None
    for element in takewhile(lambda node: node != body, (main, *main.ancestors)):
        for sibling in list(element.parent.children) if element.parent else ():
            if sibling != element and (has_title or not (isinstance(sibling, Element) and sibling.select_one("h1"))):
                sibling.extract()


def _count_characters(element: Element) -> int:
    """Indentation does not count."""
    return len(text := element.text) - sum(map(text.count, " \n\t"))


def _remove_build_stamps(root: Element) -> None:
    """Remove the notices that end the content, which sites often do not mark as a footer."""
    for block in reversed(root.select(_BLOCKS)[-_MAX_TRAILING_BLOCKS:]):
        if text := block.text.strip():
            is_stamp = _BUILD_STAMP.fullmatch(text) and not block.closest("pre, li, td, dd")
            if not (is_stamp and root.text.rstrip().endswith(text)):
                return
            block.extract()


def _prune_unselected_text(body: Element) -> bool:
    """Return False, and change nothing, if trafilatura finds too little text."""
    runs = list(_iter_text_runs(body))
    if (token_count := sum(len(run.tokens) for run in runs)) >= _MIN_ARTICLE_TOKENS:
        # trafilatura's slower algorithms search for missed text, so they are skipped if little of it can remain.
        is_prose = sum(len(run.tokens) for run in runs if run.block.tag == "p") > _MAJORITY_SHARE * token_count
        html = _CELL_SPAN.sub("", f"<html>{body.html}</html>")  # trafilatura would expand each span, without a limit.
        for fast in (True, False) if is_prose else (False,):
            document = load_extractor()(html, fast=fast, include_comments=False)
            _select_runs(runs, document.text if document else "")
            if sum(len(run.tokens) for run in runs if run.is_selected) > _MAJORITY_SHARE * token_count:
                break
    # A short selection is reliable only where much more was rejected, as for a news brief among menus.
    is_brief = token_count > 4 * _MIN_ARTICLE_TOKENS and not body.select_one(_MAIN)
    if container := _find_container(body, runs, _MIN_ARTICLE_TOKENS // 2 if is_brief else _MIN_ARTICLE_TOKENS):
        _remove_unselected_runs(container, runs)
    return container is not None


@cache
def load_extractor() -> Callable[..., Any]:
    """Unlike `extract`, this function does not normalize Unicode, so its text matches that of the page."""
    with warnings.catch_warnings(action="ignore"):  # Its unused download code warns that PySocks is not installed.
        return trafilatura.bare_extraction


def _iter_text_runs(body: Element) -> Iterator[_TextRun]:
    run = _TextRun(body)
    stack: list[tuple[Iterator[Node], Element, bool]] = [(iter(body.children), body, True)]
    while stack:
        children, block, is_boundary = stack[-1]
        node = next(children, None)
        if node is None:
            stack.pop()
        elif isinstance(node, Element):
            is_boundary = node.tag in _BLOCK_TAGS
            stack.append((iter(node.children), node if is_boundary else block, is_boundary))
        else:
            run.nodes += [node] if isinstance(node, Text) else []
            continue
        if is_boundary:
            if run.nodes:
                run.tokens = _split_tokens("".join(node.data for node in run.nodes))
                yield run
            run = _TextRun(stack[-1][1] if stack else body)


def _select_runs(runs: list[_TextRun], text: str) -> None:
    """Select a run if most of its trigrams occur in `text` or, for a short run, if it is a whole line or cell."""
    line_tokens = [_split_tokens(line) for line in re.split(r"[\n|]", text)]
    lines, trigrams = Counter(line_tokens), None
    for run in runs:
        run.is_selected = bool(run.tokens) and run.tokens in lines
        if len(run.tokens) > 3 and not run.is_selected:
            if trigrams is None:
                trigrams = set(_iter_trigrams(tuple(chain.from_iterable(line_tokens))))
            run.is_selected = 2 * sum(map(trigrams.__contains__, _iter_trigrams(run.tokens))) > len(run.tokens) - 2
        run.expected_count = lines[run.tokens] or 1


def _split_tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text))


def _iter_trigrams(tokens: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    return zip(tokens, tokens[1:], tokens[2:], strict=False)


def _find_container(body: Element, runs: list[_TextRun], min_tokens: int) -> Element | None:
    """Return the deepest element that holds most of the selected text, or None if there is little such text."""
    token_counts: Counter[Node | None] = Counter()
    for run in runs:
        token_counts[run.block] += len(run.tokens) if run.is_selected else 0
    if (total := token_counts.total()) < min_tokens:
        return None
    for element in reversed(body.select("*")):  # This order visits children before their parent.
        if count := token_counts.get(element):
            if count >= _CONTAINER_SHARE * total:
                return element
            token_counts[element.parent] += count
    return body


def _remove_unselected_runs(container: Element, runs: list[_TextRun]) -> None:
    """Keep the selected text, plus the title, headings, tables and code around it."""
    scope = container.closest(f"{_MAIN}, article") or container
    comments = set(scope.select(f"{_COMMENTS}, {_COMMENTS} *"))
    code_blocks = [element for element in scope.select("pre") if element not in comments and element.text.strip()]
    blocks = [block for block in scope.select(f"{_DATA_TABLES}, {_PRICES}") if block not in comments]
    # In documentation, short or link-rich text such as a signature or a list of parameters is content too.
    is_documentation = bool(code_blocks or container.select_one("code"))
    for code_block in code_blocks[:1] + code_blocks[-1:]:
        ancestors = {code_block, *code_block.ancestors}
        while container not in ancestors and isinstance(container.parent, Element):
            container = container.parent
    contained = {container, *container.select("*")}
    # trafilatura drops blocks that are mostly links, even if they stand among the paragraphs.
    parents = {run.block.parent for run in runs if run.is_selected and run.block.tag == "p" and run.block in contained}
    blocks += [
        block
        for block in container.select(f":is(ul, ol, dl, table, p:has(a)){_AUTHORED}:not({LAYOUT_TABLES})")
        if block.parent in parents
    ]
    if not parents and scope.matches(_MAIN):  # The page has no article, but the introduction of a list or a table.
        blocks += scope.select(f"p{_AUTHORED}")
    structure = {*blocks, *chain.from_iterable(block.select("*") for block in blocks)}
    teasers = set() if is_documentation else {p for p in container.select("p:has(a)") if _TEASER.fullmatch(p.text)}
    title, is_next_kept = _find_title(runs, contained), False
    counts: Counter[tuple[str, ...]] = Counter()
    for run in sorted(runs, key=lambda run: (run is not title, run.block not in contained)):
        counts[run.tokens] += run.is_selected
        run.is_selected &= counts[run.tokens] <= run.expected_count
    for run in reversed(runs):
        is_inside = run.block in contained
        if run is title:
            is_kept = run.is_selected or is_inside or scope in run.block.ancestors
        elif run.block in teasers:
            is_kept = False
        elif run.is_selected:
            is_kept = is_inside or len(run.tokens) >= _MIN_PARAGRAPH_TOKENS or run.block in structure
        elif is_inside and run.block not in comments and is_documentation:
            is_kept = True
        else:  # A heading, or punctuation, is kept with the text that follows it.
            is_attached = is_inside and is_next_kept and (not run.tokens or bool(run.block.closest(HEADINGS)))
            is_kept = is_attached or run.block in structure
        is_next_kept = is_kept
        for node in () if is_kept else run.nodes:
            node.extract()


def _find_title(runs: list[_TextRun], contained: set[Element]) -> _TextRun | None:
    """Return the last `<h1>` before the first paragraph of the main content."""
    title = None
    for run in runs:
        if run.tokens and run.block.closest("h1"):
            title = run
        elif run.is_selected and run.block in contained and len(run.tokens) >= _MIN_PARAGRAPH_TOKENS:
            break
    return title
