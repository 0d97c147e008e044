"""Repair well-formed XML of the wrong structure, so that each child of the root is one entry with one `loc`."""

import re
from collections.abc import Iterator
from copy import deepcopy

from lxml import etree

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.extensions import NAMESPACES, TEXT_FIELDS
from siteatlas.parsing.xml.problems import XmlProblemKind

type Element = etree._Element
_SITEMAP_NAMESPACE = f"{{{NAMESPACES['sm']}}}"
_LOC_TAG = f"{_SITEMAP_NAMESPACE}loc"
_EXTENSION_PREFIXES = {"image": "image", "video": "video", "news": "news", "link": "xhtml"}
_EXTENSION_URIS = tuple(f"{{{uri}}}" for prefix, uri in NAMESPACES.items() if prefix != "sm")
_WHOLE_URL = re.compile(r"https?://[^\s<>]+")


class StructureRepairer:
    """Modifies the tree of one chunk. `first_line` is the line on which it starts."""

    def __init__(self, entry_name: str, first_line: int, log: ProblemLog) -> None:
        self._entry_name, self._offset, self._log = entry_name, first_line - 1, log

    def repair_entries(self, root: Element) -> list[tuple[str, int]]:
        """Repair `root`. Remove and return the <sitemap> entries of a <urlset>, which are documents and not pages."""
        entries, sitemaps = [], []
        for entry in list(self._iter_entries(root)):
            is_sitemap = _get_local_name(entry) == "sitemap"
            if entry.tag != _SITEMAP_NAMESPACE + self._entry_name and _get_local_name(entry) in ("url", "sitemap"):
                self._log_problem(
                    XmlProblemKind.UNKNOWN_ELEMENT, f"an entry should be named <{self._entry_name}>", entry
                )
            for split_entry in self._split_by_loc(entry):
                if is_sitemap and self._entry_name == "url":
                    sitemaps.append(((split_entry.findtext(_LOC_TAG) or "").strip(), self._get_line(split_entry)))
                else:
                    split_entry.tag = _SITEMAP_NAMESPACE + self._entry_name
                    entries.append(split_entry)
        root[:] = entries
        return sitemaps

    def _iter_entries(self, parent: Element) -> Iterator[Element]:
        yield from self._iter_bare_urls(parent.text, parent)
        implied_entry = None  # The entry created for a <loc> that is outside any.
        for child in list(parent):
            name, tail = _get_local_name(child), child.tail
            if name in ("url", "sitemap"):
                implied_entry = None
                nested = [inner for inner in child if _get_local_name(inner) in ("url", "sitemap") and len(inner)]
                for inner in nested:
                    self._log_problem(XmlProblemKind.UNKNOWN_ELEMENT, "an entry is nested inside another", inner)
                    child.remove(inner)
                if len(child) or not nested:
                    yield child
                container = parent.makeelement("entries")
                container.extend(nested)
                yield from self._iter_entries(container)
            elif name == "loc" and not _is_extension(child):
                self._log_problem(XmlProblemKind.UNKNOWN_ELEMENT, "a <loc> is outside any entry", child)
                implied_entry = self._create_element(child)
                implied_entry.append(child)
                yield implied_entry
            elif implied_entry is not None and name in (*TEXT_FIELDS, *_EXTENSION_PREFIXES):
                implied_entry.append(child)
            elif name not in _EXTENSION_PREFIXES and not _is_extension(child):
                self._log_problem(XmlProblemKind.UNKNOWN_ELEMENT, f"<{name}> does not belong among the entries", child)
                if len(child):
                    yield from self._iter_entries(child)
            yield from self._iter_bare_urls(tail, child)

    def _iter_bare_urls(self, text: str | None, source: Element) -> Iterator[Element]:
        tokens = (text or "").split()
        if all(map(_WHOLE_URL.fullmatch, tokens)):
            for token in tokens:
                entry = self._create_element(source)
                entry.text = token
                yield entry

    def _split_by_loc(self, entry: Element) -> Iterator[Element]:
        for child in entry:
            self._correct_field_name(child)
        locs = entry.findall(_LOC_TAG) or self._recover_locs(entry)
        locs = [loc for loc in locs if "".join(loc.itertext()).strip()] or locs[:1]
        if len(locs) == len(entry.findall(_LOC_TAG)) <= 1:
            yield entry
            return
        for loc in entry.findall(_LOC_TAG):
            entry.remove(loc)
        for loc in locs[1:]:
            self._log_problem(XmlProblemKind.TAG_REPEATED, "an entry has more than one <loc>", loc)
        # The other fields of merged entries cannot be attributed, so only the first entry keeps them.
        entry.insert(0, locs[0])
        yield entry
        for loc in locs[1:]:
            split_entry = self._create_element(loc)
            split_entry.append(loc)
            yield split_entry

    def _correct_field_name(self, field: Element) -> None:
        name = _get_local_name(field)
        if name in TEXT_FIELDS and not _is_extension(field):
            field.tag = _SITEMAP_NAMESPACE + name
        elif name in _EXTENSION_PREFIXES and (len(field) or field.get("href")):
            for part in field.iter():
                part.tag = f"{{{NAMESPACES[_EXTENSION_PREFIXES[name]]}}}{_get_local_name(part)}"

    def _recover_locs(self, entry: Element) -> list[Element]:
        """An entry with no <loc> may still contain its URL: as bare text, in a misnamed tag, or one level too deep."""
        others = [child for child in entry if not _is_extension(child)]
        recovered = [deepcopy(loc) for child in others for loc in child.iter(_LOC_TAG) if loc.find(".//{*}loc") is None]
        texts = [
            (text or "").strip()
            for text in (entry.text, *(text for child in others for text in (child.text, child.tail)))
        ]
        if not recovered and (url := next(filter(_WHOLE_URL.fullmatch, texts), None)):
            recovered = [self._create_element(entry, _LOC_TAG)]
            recovered[0].text = url
        if recovered:
            self._log_problem(ProblemKind.LOC_MISSING, "an entry's URL is not in a <loc> of its own", entry)
        elif any("://" in text for text in texts):
            self._log_problem(ProblemKind.LOC_MISSING, "an entry's URL is too damaged to read", entry, lost=True)
        entry.extend(recovered)
        return recovered

    def _create_element(self, source: Element, tag: str | None = None) -> Element:
        element = source.makeelement(tag or _SITEMAP_NAMESPACE + self._entry_name)
        element.sourceline = min(source.sourceline or 1, 65_534)  # type: ignore[misc]
        return element

    def _get_line(self, element: Element) -> int:
        return self._offset + (element.sourceline or 1)

    def _log_problem(self, kind: str, reason: str, element: Element, *, lost: bool = False) -> None:
        self._log.add_problem(Code.XML_PARSE_ERROR, kind, reason, self._get_line(element), lost=lost)


def _get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2].lower()


def _is_extension(element: Element) -> bool:
    return str(element.tag).startswith(_EXTENSION_URIS)
