"""Rewrite HTML into the forms that turbohtml renders as plain Markdown, with no raw tags."""

import re
from collections.abc import Callable

from turbohtml import Element, Markdown, Text

from siteatlas.parsing.html_page import HtmlPage

HEADINGS = "h1, h2, h3, h4, h5, h6"
LAYOUT_TABLES = (
    "table:is([role=presentation], .highlighttable, .lntable, .rouge-table, :has(table, h1, h2)),"
    "table:not(:has(tr + tr, th))"
)
_CODE_LANGUAGE = re.compile(r"(?:^| )(?:language|lang|highlight)-(?!default|none)([\w+#-]+)")
_SPECIAL_SPACES = str.maketrans("\xa0\u3000", "  ")  # The renderer would write these as character references.
_MAX_FILLED_COLUMNS = 50
_EMPHASIS_MARKERS = {"em": "*", "i": "*", "strong": "**", "b": "**", "del": "~~", "s": "~~"}
_EMPHASIS = ", ".join(_EMPHASIS_MARKERS)


def _create_emphasis_converter(marker: str) -> Callable[[Element, str], str]:
    """The default converter writes HTML tags if the text is not ASCII, or has punctuation next to the marker."""
    return lambda _, text: f"{marker}{text}{marker}" if text and "\n" not in text else text


MARKDOWN_OPTIONS = Markdown(
    converters={tag: _create_emphasis_converter(marker) for tag, marker in _EMPHASIS_MARKERS.items()},
    images=Markdown.Images(mode="ignore"),
    tables=Markdown.Tables(cell_blocks="text"),
    links=Markdown.Links(autolink=False),
)


def normalize_markup(root: Element, page: HtmlPage) -> None:
    for link in root.select(f':is({HEADINGS}, dt) a[href^="#"]'):
        if any(map(str.isalnum, link.text)):
            link.unwrap()
        else:  # A permalink sign, such as # or ¶.
            link.extract()
    for element in reversed(root.select(f"a, li, ul, ol, table, blockquote, pre, hr, {HEADINGS}")):
        if not element.text.strip():
            element.replace_with(Text(" "))
    for pre in root.select("pre"):
        _normalize_code_block(pre)
    for table in reversed(root.select(LAYOUT_TABLES)):
        for element in (table, *table.select(":scope > *, :scope > * > tr, :scope > * > tr > *")):
            element.wrap_children(Element("div"))
            element.unwrap()
    for table in root.select("table"):
        _fill_table_grid(table)
    for element in root.select(_EMPHASIS):
        # Markers must not touch each other, and a table would escape the output of a converter a second time.
        neighbors = (element.parent, element.previous_sibling)
        if "|" in element.text or any(isinstance(node, Element) and node.matches(_EMPHASIS) for node in neighbors):
            element.unwrap()
    for link in root.select("a[href]"):
        href = (link.attr("href") or "").strip()
        if url := href if href.startswith(("mailto:", "tel:")) else page.resolve_url(href):
            link.attrs["href"] = url
        else:
            link.unwrap()
    for node in root.descendants:
        if isinstance(node, Text) and not node.data.isascii():
            node.data = node.data.translate(_SPECIAL_SPACES)


def _fill_table_grid(table: Element) -> None:
    """Add empty cells for merged and missing ones. The renderer writes any other table as HTML."""
    span_ends: dict[int, int] = {}  # By column, the index of the first row that is not covered.
    widths: dict[Element, int] = {}
    for row_index, row in enumerate(table.select("tr")):
        column = 0
        for cell in row.select("td, th"):
            while span_ends.get(column, 0) > row_index:
                cell.insert_before(Element("td"))
                column += 1
            end = max(min(column + _pop_span(cell, "colspan"), _MAX_FILLED_COLUMNS), column + 1)
            end_row = row_index + _pop_span(cell, "rowspan")
            span_ends.update(dict.fromkeys(range(column, min(end, _MAX_FILLED_COLUMNS)), end_row))
            for _ in range(column + 1, end):
                cell.insert_after(Element("td"))
            column = end
        widths[row] = column
    table_width = min(max(widths.values(), default=0), _MAX_FILLED_COLUMNS)
    for row, width in widths.items():
        for _ in range(width, table_width):
            row.append(Element("td"))


def _pop_span(cell: Element, name: str) -> int:
    text = str(cell.attrs.pop(name, "")).strip()
    return max(1, int(text)) if text.isdecimal() and len(text) < 6 else 1


def _normalize_code_block(pre: Element) -> None:
    """Reduce the markup of a syntax highlighter to one `<code>` with the text and the language."""
    for line_break in pre.select("br"):
        line_break.replace_with(Text("\n"))
    for line in pre.select("div:not(:has(div))"):
        line.append(Text("" if line.text.endswith("\n") else "\n"))
    candidates = (*pre.select("code")[:1], pre, *list(pre.ancestors)[:2])
    attributes = (
        f"{element.attr('class') or ''} lang-{element.attr('data-lang') or element.attr('data-language') or ''}"
        for element in candidates
        if isinstance(element, Element)
    )
    language, code = _CODE_LANGUAGE.search(" ".join(attributes)), Element("code")
    code.set_text(pre.text)
    code.attrs["class"] = f"language-{language[1]}" if language else ""
    pre.clear()
    pre.append(code)
