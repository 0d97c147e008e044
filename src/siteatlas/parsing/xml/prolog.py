"""Find the root element, and validate the text up to the end of its start tag."""

import re
from functools import lru_cache
from typing import NamedTuple

from lxml import etree

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind
from siteatlas.parsing.xml.problems import XmlProblemKind, find_line, log_malformed

ROOT_KINDS: dict[bytes, DocumentKind] = {
    b"urlset": DocumentKind.URLSET,
    b"sitemapindex": DocumentKind.INDEX,
    b"rss": DocumentKind.RSS,
    b"rdf": DocumentKind.RSS,
    b"feed": DocumentKind.ATOM,
}
_IMPLIED_ROOTS = {b"url": b"urlset", b"sitemap": b"sitemapindex"}
_MARKUP = re.compile(
    rb"<(?:!--.*?-->|!--.*|!doctype\s+(html)|((?:[a-z_][\w.-]*+:)?([a-z_][\w.-]*+))(?=[\s/><]|\Z))", re.I | re.S
)
_REST_OF_TAG = re.compile(rb"""(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>?""")
_LOC_START = re.compile(rb"\s*<(?:[\w.-]+:)?loc>", re.I)
_HTML_DOCUMENT_TAGS = (b"html", b"head", b"body", b"title", b"meta")
_HTML_CONTENT_TAGS = (b"div", b"p", b"br", b"b", b"h1", b"script", b"a", b"center", b"pre", b"font")
_MAX_PROLOG_BYTES = 1 << 20
_MAX_CACHED_BYTES = 4096


class RootTag(NamedTuple):
    kind: DocumentKind
    name: bytes
    start: int
    end: int
    """The end of the start tag. It equals `start` if the document has entries but no root."""

    @property
    def is_feed(self) -> bool:
        return self.kind in (DocumentKind.RSS, DocumentKind.ATOM)


def find_root(data: bytes) -> RootTag | None:
    """Return the root of a sitemap or feed, or None if `data` is not markup. Raise for markup of another kind."""
    first_tag = None
    for tag in _MARKUP.finditer(data, 0, _MAX_PROLOG_BYTES):
        if not (local_name := (tag[3] or tag[1] or b"").lower()):
            continue
        first_tag = first_tag or tag
        rest = _REST_OF_TAG.match(data, tag.end())
        assert rest
        if local_name in ROOT_KINDS:
            return RootTag(ROOT_KINDS[local_name], tag[2], tag.start(), rest.end())
        if (name := _IMPLIED_ROOTS.get(local_name)) and _LOC_START.match(data, rest.end()):
            return RootTag(ROOT_KINDS[name], name, tag.start(), tag.start())
        if local_name in _HTML_DOCUMENT_TAGS:
            break
    _reject_entity_declarations(data[:_MAX_PROLOG_BYTES])
    if not first_tag or not data[:_MAX_PROLOG_BYTES].lstrip().startswith(b"<"):
        return None
    name = (first_tag[2] or b"html").lower()
    if name in _HTML_DOCUMENT_TAGS + _HTML_CONTENT_TAGS:
        raise SitemapError(Code.NOT_A_SITEMAP, "an HTML page, not a sitemap", kind=ProblemKind.HTML_INSTEAD_OF_SITEMAP)
    reason = f"XML, but <{name[:40].decode()}> is no sitemap or feed"
    raise SitemapError(Code.NOT_A_SITEMAP, reason, kind=ProblemKind.UNSUPPORTED_FORMAT)


def check_prolog(data: bytes, root: RootTag, log: ProblemLog) -> None:
    """Log the problems up to the end of the root's start tag. The reader does not parse that text again."""
    prolog, tag = data[: root.start], data[root.start : root.end]
    _reject_entity_declarations(prolog)
    if (position := prolog.find(b"<!DOCTYPE")) >= 0:
        reason = "the document has a DTD, which was ignored"
        log.add_problem(Code.XML_PARSE_ERROR, ProblemKind.DOCTYPE_PRESENT, reason, find_line(data, position))
    if not tag:
        log_malformed(log, f"the entries have no <{root.name.decode()}> around them", find_line(data, root.start))
    elif _find_error_line(tag if tag.endswith(b"/>") else tag + b"</%b>" % root.name):
        log_malformed(log, "the root's start tag is malformed", find_line(data, root.start))
    if re.match(rb"\s+<\?xml\s", prolog):
        reason = "whitespace comes before the XML declaration"
        log.add_problem(Code.XML_PARSE_ERROR, XmlProblemKind.LEADING_WHITESPACE, reason, 1)
        prolog = prolog.lstrip()
    if prolog and (line := _find_error_line(prolog + b"<a/>")):
        log_malformed(log, "a broken declaration or stray text before the root was skipped", line)


def _reject_entity_declarations(prolog: bytes) -> None:
    if b"<!ENTITY" in prolog and b"<!DOCTYPE" in prolog:
        reason = "its DTD declares entities, which are refused; remove the DOCTYPE"
        raise SitemapError(Code.XML_PARSE_ERROR, reason, kind=ProblemKind.DOCTYPE_PRESENT)


def _find_error_line(data: bytes) -> int | None:
    # The documents of one site share their prolog and root tag.
    return (_parse_cached if len(data) < _MAX_CACHED_BYTES else _parse_fragment)(data)


def _parse_fragment(data: bytes) -> int | None:
    try:
        etree.fromstring(data, etree.XMLParser(encoding="utf-8", resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        return error.lineno or 1
    return None


_parse_cached = lru_cache(64)(_parse_fragment)
