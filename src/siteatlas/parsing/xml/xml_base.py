"""`xml:base` in feeds (RFC 4287, section 2)."""

import posixpath
import re
from html import unescape

from lxml import etree

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import MIB
from siteatlas.core.text import percent_encode
from siteatlas.parsing.locs import resolve_loc
from siteatlas.parsing.xml.normalization import EntryPaths, evaluate_xpath
from siteatlas.urls.origins import SCHEME_PATTERN

_ROOT_BASE = re.compile(rb"""xml:base\s*=\s*["']\s*([^"'\s]+)""")
_MAX_TOTAL_BASE_LENGTH = 128 * MIB
_SCHEME = re.compile(f"{SCHEME_PATTERN}:")


def find_root_base(start_tag: bytes) -> str:
    match = _ROOT_BASE.search(start_tag)
    base = re.sub(r"&#?\w+;", lambda entity: unescape(entity[0]), match[1].decode(errors="replace")) if match else ""
    return "".join(character if character.isprintable() else percent_encode(character) for character in base)


def _is_absolute_base(base: str) -> bool:
    return base.lower().startswith(("http://", "https://"))


def apply_xml_bases(root: etree._Element, paths: EntryPaths, root_base: str) -> None:
    """Resolve each relative link against the `xml:base` attributes in scope."""
    total_length = 0
    for entry in evaluate_xpath(root, paths.entries):
        for link in evaluate_xpath(entry, paths.fields["loc"].removesuffix("/@href"))[:1]:
            bases = evaluate_xpath(link, "ancestor-or-self::*/@xml:base")
            if (total_length := total_length + sum(map(len, (root_base, *bases)))) > _MAX_TOTAL_BASE_LENGTH:
                raise SitemapError(Code.LIMIT_EXCEEDED, "xml:base would add more than 128 MiB to the feed's links")
            reference = link.get("href", link.text or "").strip()
            if not reference:
                continue
            for base in reversed([root_base, *bases]):
                reference = _join_references(base.strip().partition("#")[0], reference)
            if "href" in link.attrib:
                link.set("href", reference)
            else:
                link.text = reference


def _join_references(base: str, reference: str) -> str:
    """Resolve `reference` against `base`, which may itself be relative to the document's URL."""
    if not base or _SCHEME.match(reference) or (reference.startswith("//") and not _is_absolute_base(base)):
        return reference
    if reference.startswith("#"):
        return base + reference
    # `resolve_loc` would take the first segment of "example.com/a" for a host.
    path = reference if reference.startswith(("/", "?")) else f"./{reference}"
    if _is_absolute_base(base):
        return resolve_loc(path, base)
    if base.startswith("//"):
        return resolve_loc(path, f"http:{base}").removeprefix("http:")
    if _SCHEME.match(base) or reference.startswith("/"):
        return reference
    base = base.partition("?")[0]
    if reference.startswith("?"):
        return base + reference
    rest = re.sub(r"^(?:\.\.?/)+", "", path)
    directory = posixpath.normpath(base[: base.rfind("/") + 1] + path.removesuffix(rest))
    return posixpath.join(directory if directory.startswith(("/", ".")) else f"./{directory}", rest)
