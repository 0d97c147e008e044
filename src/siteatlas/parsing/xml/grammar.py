"""The normal form of sitemap entries, and the check that a chunk is already in it.

In the normal form, an entry has exactly one `<loc>`, each element is a known one under its proper parent and with its
usual prefix, attribute values are in double quotes, and `<` only ever starts markup. The nesting is fixed, so the form
is a regular language, which a DFA validates several times faster than libxml2 builds a tree. The check extracts and
repairs nothing: unless `respelling` suffices, lxml parses a chunk that fails it, and `normalization` rewrites it.
"""

from contextlib import suppress
from functools import cache
from itertools import permutations

import polars as pl

from siteatlas.model.extensions import EXTENSION_ELEMENTS, TEXT_FIELDS, ElementSpec

_SPACE = r"[ \t\r\n]"
# U+007F is valid XML, but is percent-encoded by the repair.
_FORBIDDEN = r"<\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff"
_REFERENCE = "&(?:amp|lt|gt|quot|apos|#0?3[2-9]|#[2-9][0-9]{2,3}|#x2[0-9A-Fa-f]);"
_TEXT = rf"(?:[^{_FORBIDDEN}&>]|[^{_FORBIDDEN}&>\]]>|{_REFERENCE})*"
_CDATA_TEXT = rf"(?:\]?[^{_FORBIDDEN}\]])*"
_ANY_VALUE = rf"(?:{_TEXT}|{_SPACE}*<!\[CDATA\[{_CDATA_TEXT}\]\]>{_SPACE}*)"
_NONBLANK_VALUE = rf"{_SPACE}*(?:[!-%'-;]|[A-Za-z]){_TEXT}"
_COMMENT = rf"<!--(?:-?[^{_FORBIDDEN}-])*-->{_SPACE}*"


def is_normalized(chunk: bytes, prefixes: frozenset[str], strict: bool) -> bool:
    """Whether `chunk` is well-formed and in the normal form. `prefixes` are those of the extensions to accept.

    With `strict`, it must also have an entry, the schema's element order, and no repeated or blank field.
    """
    with suppress(pl.exceptions.ComputeError):  # Invalid UTF-8
        return bool(pl.Series([chunk], dtype=pl.Binary).to_frame().select_seq(_build_check(prefixes, strict)).item())
    return False


@cache
def _build_check(prefixes: frozenset[str], strict: bool) -> pl.Expr:
    return pl.col("").cast(pl.String).str.contains(_build_pattern(prefixes, strict))


def _build_pattern(prefixes: frozenset[str], strict: bool) -> str:
    extensions = {
        prefix: _match_link() if prefix == "xhtml" else _match_element(element, strict)
        for element in EXTENSION_ELEMENTS.values()
        if (prefix := element.name.partition(":")[0]) in prefixes
    }
    loc = _match_element(ElementSpec("loc"), strict)
    if strict:
        fields = "".join(f"(?:<{name}>{_NONBLANK_VALUE}</{name}>{_SPACE}*)?" for name in TEXT_FIELDS[1:])
        news = extensions.pop("news", "")
        others = _match_any(_COMMENT, *extensions.values())
        content = loc + fields + others + (news and f"(?:{news}{others})?")
    else:
        leaves = [_match_element(ElementSpec(name), strict) for name in TEXT_FIELDS[1:]]
        mobile = [f"<mobile:mobile ?/>{_SPACE}*"] if "mobile" in prefixes else []
        ignored = [*mobile, _match_page_map()] if prefixes else []
        content = _match_any(*leaves) + loc + _match_any(_COMMENT, *leaves, *extensions.values(), *ignored)
    comments = _match_any(_COMMENT)
    return rf"\A{_SPACE}*{comments}(?:<url>{_SPACE}*{content}</url>{_SPACE}*{comments}){'+' if strict else '*'}\z"


def _match_any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})*"


def _match_attribute(name: str) -> str:
    return rf'{_SPACE}+{name}="(?:[^{_FORBIDDEN}&>"\t\r\n]|{_REFERENCE})*"'


def _match_link() -> str:
    orders = (*permutations(("rel", "hreflang", "href")), *permutations(("hreflang", "href")))
    attributes = "|".join("".join(map(_match_attribute, order)) for order in orders)
    return f"<xhtml:link(?:{attributes}){_SPACE}*(?:/>|></xhtml:link>){_SPACE}*"


def _match_page_map() -> str:
    """Magento writes one beside each product's images. Nothing is extracted from it."""
    attribute = f"<Attribute{_match_attribute('name')}(?:{_match_attribute('value')})?(?:/>|>{_TEXT}</Attribute>)"
    item = f"<DataObject{_match_attribute('type')}>{_SPACE}*(?:{attribute}{_SPACE}*)*</DataObject>{_SPACE}*"
    namespace = pl.escape_regex("http://www.google.com/schemas/sitemap-pagemap/1.0")
    return f'<PageMap xmlns="{namespace}">{_SPACE}*(?:{item})*</PageMap>{_SPACE}*'


def _match_element(element: ElementSpec, strict: bool) -> str:
    children = [(_match_element(child, strict), child.repeats) for child in element.children.values()]
    if not children:
        content = _ANY_VALUE
    elif strict:
        content = f"{_SPACE}*" + "".join(f"(?:{child}){'*' if repeats else '?'}" for child, repeats in children)
    else:
        content = f"{_SPACE}*" + _match_any(*(child for child, _ in children))
    attributes = "".join(f"(?:{_match_attribute(name)})?" for name in element.attributes)
    return f"<{element.name}{attributes}>{content}</{element.name}>{_SPACE}*"
