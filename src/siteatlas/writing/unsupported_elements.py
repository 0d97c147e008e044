"""Find the elements of a sitemap that the entry table has no column for, and that a rewrite would lose."""

from collections.abc import Iterable, Iterator

lazy from lxml import etree

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.model.extensions import EXTENSIONS, NAMESPACES, FieldSpec, get_field_specs
from siteatlas.writing.markup import ENTRY_FIELDS
from siteatlas.writing.result import WriteProblemKind
lazy from siteatlas.parsing.xml.normalization import evaluate_xpath


def _iter_tags(fields: Iterable[FieldSpec]) -> Iterator[str]:
    for field in fields:
        yield from (step for step in field.path.split("/") if ":" in step)
        yield from _iter_tags(get_field_specs(field.item)) if field.item else ()


_ENTRY_NAMES = ("url", *(field.name for field in ENTRY_FIELDS))
_KNOWN_TAGS = {*(f"sm:{name}" for name in _ENTRY_NAMES), *_iter_tags(EXTENSIONS), "sm:sitemap"}
_LOCAL_NAMES = {tag.partition(":")[2] for tag in _KNOWN_TAGS}
_OUTER_NAMES = {"urlset", "sitemapindex", "sitemap", *_ENTRY_NAMES, "image", "video", "news"}
_PREFIXES = {uri: prefix for prefix, uri in NAMESPACES.items()}


def report_unsupported_elements(root: etree._Element, line_offset: int, log: ProblemLog) -> None:
    """A `ChunkInspector`. It sees only the chunks that are not plain sitemap XML."""
    for element in _iter_unsupported(root):
        name = f"{element.prefix}:" * bool(element.prefix) + etree.QName(element).localname
        reason, line = f"<{name}> cannot be carried over", line_offset + (element.sourceline or 1)
        log.add_problem(Code.INVALID_INPUT, WriteProblemKind.EXTENSION_UNSUPPORTED, reason, line)


def _iter_unsupported(parent: etree._Element) -> Iterator[etree._Element]:
    for child in parent.iterchildren("*"):
        name = etree.QName(child)
        prefix = _PREFIXES.get(name.namespace or "")
        if name.localname == "link" and prefix in ("sm", "xhtml"):
            is_supported = bool(evaluate_xpath(child, "self::*[@hreflang or @rel='alternate']"))
        elif prefix == "sm":  # The parser repairs wrong case, a missing prefix and a wrapper around entries.
            names = _OUTER_NAMES if etree.QName(parent).localname.lower() in ("urlset", "url") else _LOCAL_NAMES
            is_supported = name.localname.lower() in names or bool(evaluate_xpath(child, "descendant::sm:loc"))
        else:
            is_supported = f"{prefix}:{name.localname}" in _KNOWN_TAGS
        yield from _iter_unsupported(child) if is_supported else [child]
