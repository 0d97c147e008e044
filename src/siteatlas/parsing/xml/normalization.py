"""Rewrite a parsed chunk of a sitemap or a feed into the normal form, with XSLT, which runs without the GIL."""

import threading
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

from lxml import etree

from siteatlas.model.extensions import EXTENSION_ELEMENTS, NAMESPACES, TEXT_FIELDS, ElementSpec
from siteatlas.model.scan import DocumentKind


def _select_first_filled(*names: str) -> str:
    """Return an XPath for the first of the children `names` that has text. Feeds are matched by local name."""
    select_child = "*[local-name()='{}'][normalize-space()]".format
    return "|".join(
        select_child(name) + "".join(f"[not(../{select_child(preferred)})]" for preferred in names[:index])
        for index, name in enumerate(names)
    )


class EntryPaths(NamedTuple):
    """The XPath of a format's entries, and of each field relative to an entry."""

    entries: str
    fields: dict[str, str]


_SITEMAP_FIELDS = {name: f"sm:{name}" for name in TEXT_FIELDS}
_RSS_LINK = _select_first_filled("link")
_RSS_PERMALINK = f"*[local-name()='guid'][not(@isPermaLink='false')][starts-with(., 'http')][not(../{_RSS_LINK})]"
_ATOM_LINK = "*[local-name()='link'][not(@rel) or @rel='alternate'][@href]"
_ATOM_PAGE_LINK = f"{_ATOM_LINK}[not(@type) or contains(@type, 'html')]"
ENTRY_PATHS: dict[DocumentKind, EntryPaths] = {
    DocumentKind.URLSET: EntryPaths("sm:url", _SITEMAP_FIELDS),
    DocumentKind.INDEX: EntryPaths("sm:sitemap", _SITEMAP_FIELDS),
    DocumentKind.RSS: EntryPaths(
        "descendant::*[local-name()='item']",
        {"loc": f"{_RSS_LINK}|{_RSS_PERMALINK}", "lastmod": _select_first_filled("pubDate", "date", "updated")},
    ),
    DocumentKind.ATOM: EntryPaths(
        "descendant::*[local-name()='entry']",
        {
            "loc": f"({_ATOM_PAGE_LINK}[1]|{_ATOM_LINK}[1][not(../{_ATOM_PAGE_LINK})])/@href",
            "lastmod": _select_first_filled("updated", "modified", "published", "issued"),
        },
    ),
}
# A link may also point to an AMP page, for example. Generators often omit its prefix.
_SELECTORS = {"xhtml:link": "(xhtml:link|sm:link)[@hreflang or @rel='alternate']"}
# Text output is much faster than a result tree. U+007F, which the repair has removed, represents each tag's `<`.
_TAG_OPEN = "&#127;"
_ESCAPES = ((b"&", b"&amp;"), (b"<", b"&lt;"), (b"\r", b"&#13;"), (b"\x7f#", b"&#"), (b"\x7f", b"<"))


class _ThreadCache(threading.local):
    """lxml's stylesheets and XPaths belong to one thread."""

    def __init__(self) -> None:
        self.get_stylesheet: Callable[[DocumentKind, frozenset[str]], etree.XSLT] = cache(_compile_stylesheet)
        self.get_xpath: Callable[[str], etree.XPath] = cache(lambda path: etree.XPath(path, namespaces=NAMESPACES))


def evaluate_xpath(root: etree._Element, path: str) -> Any:
    """Return the value of `path`, which may use the prefixes of `NAMESPACES`."""
    return _thread_cache.get_xpath(path)(root)


def normalize_chunk(root: etree._Element, kind: DocumentKind, columns: Collection[str], first_line: int) -> bytes:
    """Return the entries of `root` in the normal form, with only the elements that `columns` need."""
    stylesheet = _thread_cache.get_stylesheet(kind, frozenset(columns))
    data: bytes = bytes(stylesheet(root, offset=str(first_line - 1)))  # type: ignore[call-overload]
    # Line numbers are slow to read, so they are added only where a problem is likely to need them.
    if "line" not in columns and data.count(b"\x7floc>http") != data.count(b"\x7furl>"):
        return normalize_chunk(root, kind, {"line", *columns}, first_line)
    for text, escaped in _ESCAPES:
        data = data.replace(text, escaped)
    return data


def _compile_stylesheet(kind: DocumentKind, columns: frozenset[str]) -> etree.XSLT:
    paths = ENTRY_PATHS[kind]
    line = f"$offset + saxon:line-number((.|{paths.fields['loc'].removesuffix('/@href')})[last()])"
    values = paths.fields | {"line": line}
    fields = [_write_element(name, _write_value(path)) for name, path in values.items() if name in columns]
    for name, element in EXTENSION_ELEMENTS.items():
        if name in columns and kind == DocumentKind.URLSET:
            fields.append(_copy_elements(element))
    prefixes = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    source = f"""
        <x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform" {prefixes}
                      xmlns:saxon="http://icl.com/saxon" xmlns:str="http://exslt.org/strings">
          <x:output method="text" encoding="utf-8"/>
          <x:param name="offset"/>
          <x:template match="/*">{_write_each(paths.entries, _write_element("url", "".join(fields)))}</x:template>
        </x:stylesheet>"""
    return etree.XSLT(etree.fromstring(source), regexp=False, access_control=etree.XSLTAccessControl.DENY_ALL)


def _copy_elements(element: ElementSpec) -> str:
    content = "".join(map(_copy_elements, element.children.values())) or _write_value(".")
    attributes = "".join(map(_copy_attribute, element.attributes))
    return _write_each(_SELECTORS.get(element.name, element.name), _write_element(element.name, content, attributes))


def _copy_attribute(name: str) -> str:
    escaped = _write_value(f"str:replace(str:replace(., '&quot;', '{_TAG_OPEN}#34;'), '>', '{_TAG_OPEN}#62;')")
    value = (
        f"""<x:choose><x:when test="contains(., '&quot;') or contains(., '>')">{escaped}</x:when>"""
        f"<x:otherwise>{_write_value('.')}</x:otherwise></x:choose>"
    )
    return _write_each(f"@{name}", f' {name}="{value}"')


def _write_element(name: str, content: str, attributes: str = "") -> str:
    return f"{_TAG_OPEN}{name}{attributes}>{content}{_TAG_OPEN}/{name}>"


def _write_value(path: str) -> str:
    return f'<x:value-of select="{path}"/>'


def _write_each(path: str, body: str) -> str:
    return f'<x:for-each select="{path}">{body}</x:for-each>'


_thread_cache = _ThreadCache()
