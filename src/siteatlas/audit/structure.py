"""Check the names, order and multiplicity of XML elements, against the fields of `model.extensions`.

The parser passes only the chunks that do not match its strict grammar, so a valid sitemap is not traversed in Python.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import cache, lru_cache

lazy from lxml import etree

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.model.extensions import EXTENSION_ELEMENTS, NAMESPACES, TEXT_FIELDS


class StructureKind(StrEnum):
    """The problem kinds that `inspect_chunk` logs. The problem's `value` is the entry's URL."""

    UNKNOWN_ELEMENT = "unknown-element"
    ELEMENT_ORDER = "element-order"
    TAG_REPEATED = "tag-repeated"
    LASTMOD_INVALID = "lastmod-invalid"
    CHANGEFREQ_INVALID = "changefreq-invalid"
    PRIORITY_INVALID = "priority-invalid"
    EMPTY_NEWS_SITEMAP = "empty-news-sitemap"


_PREFIX_BY_URI = {uri: prefix for prefix, uri in NAMESPACES.items()}
_CHECKED_PREFIXES = ("sm:", "image:", "video:", "news:")
_ENTRY_NAMES = ("sm:url", "sm:sitemap")
_FIELD_NAMES = tuple(f"sm:{name}" for name in TEXT_FIELDS)
_IS_EXTENSION_REPEATABLE = {"image:image": True, "video:video": True, "news:news": False}


def inspect_chunk(root: etree._Element, line_offset: int, log: ProblemLog) -> None:
    # Some generators declare every extension's namespace, so only a root without video and xhtml indicates news.
    prefixes = set(map(_PREFIX_BY_URI.get, root.nsmap.values()))
    if not len(root) and {"news"} <= prefixes <= {"sm", "news", "image", None}:
        log.add_problem(Code.NOT_FOUND, StructureKind.EMPTY_NEWS_SITEMAP, "a news sitemap has no articles")
    for entry in root.iterchildren(etree.Element):
        name = _get_prefixed_name(str(entry.tag))
        if name in _ENTRY_NAMES:
            violations = list(_iter_violations(entry))
        elif name.partition(":")[0] in NAMESPACES.keys() - {"sm"}:  # The parser reports other children of the root.
            violations = [(entry, StructureKind.UNKNOWN_ELEMENT, f"{_format_tag(name)} is outside any entry")]
        else:
            continue
        loc = (entry.findtext(f"{{{NAMESPACES['sm']}}}loc") or "").strip() if violations else ""
        for element, kind, reason in violations:
            log.add_problem(Code.XML_PARSE_ERROR, kind, reason, line_offset + (element.sourceline or 1), loc or None)


def _iter_violations(parent: etree._Element) -> Iterator[tuple[etree._Element, StructureKind, str]]:
    children = list(parent)
    names = tuple([_get_prefixed_name(str(child.tag)) for child in children])
    for index, kind, reason in _check_children(_get_prefixed_name(str(parent.tag)), names):
        yield children[index], kind, reason
    for child, name in zip(children, names, strict=True):
        if len(child):
            if name.startswith(_CHECKED_PREFIXES) and name not in _ENTRY_NAMES:
                yield from _iter_violations(child)
        elif name in _FIELD_NAMES[1:] and not (child.text or "").strip():
            yield child, StructureKind(f"{name.removeprefix('sm:')}-invalid"), f"{_format_tag(name)} is empty"


@lru_cache(4096)
def _check_children(parent: str, names: tuple[str, ...]) -> list[tuple[int, StructureKind, str]]:
    """Return the index, kind and reason of each violation. It is cached because generators repeat a few sequences."""
    ordered = _build_content_models().get(parent, {})
    is_repeatable = ordered | (_IS_EXTENSION_REPEATABLE if parent == "sm:url" else {})
    ranks = {name: rank for rank, name in enumerate(ordered)}
    violations: list[tuple[int, StructureKind, str]] = []
    seen: set[str] = set()
    last_rank, last_name, is_ordered = -1, "", True
    for index, name in enumerate(names):
        tag, parent_tag = _format_tag(name), _format_tag(parent)
        if name not in is_repeatable and name.startswith(_CHECKED_PREFIXES):
            if name not in _ENTRY_NAMES:  # The parser reports a nested entry, and a second <loc>.
                violations.append((index, StructureKind.UNKNOWN_ELEMENT, f"{tag} is not allowed in {parent_tag}"))
        elif name in seen and not is_repeatable.get(name, True):
            if name != "sm:loc":
                violations.append((index, StructureKind.TAG_REPEATED, f"{parent_tag} has more than one {tag}"))
        elif (rank := ranks.get(name, len(ranks))) >= last_rank:
            last_rank, last_name = rank, name
        elif is_ordered:
            is_ordered = False
            violations.append((index, StructureKind.ELEMENT_ORDER, f"{tag} must precede {_format_tag(last_name)}"))
        seen.add(name)
    return violations


@cache
def _build_content_models() -> dict[str, dict[str, bool]]:
    """Map each parent element to its children, in schema order, and each child to whether it is repeatable."""
    models = {"sm:url": dict.fromkeys(_FIELD_NAMES, False), "sm:sitemap": dict.fromkeys(_FIELD_NAMES[:2], False)}
    pending = [element for element in EXTENSION_ELEMENTS.values() if element.name in _IS_EXTENSION_REPEATABLE]
    for element in pending:
        models[element.name] = {name: child.repeats for name, child in element.children.items()}
        pending += element.children.values()
    return models


@lru_cache(1024)
def _get_prefixed_name(tag: str) -> str:
    uri, _, local_name = tag.removeprefix("{").rpartition("}")
    return f"{_PREFIX_BY_URI.get(uri, 'other')}:{local_name}"


def _format_tag(name: str) -> str:
    return f"<{name.removeprefix('sm:').removeprefix('other:')}>"
