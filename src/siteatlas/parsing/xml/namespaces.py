"""Bind each prefix to the namespace that its author intended, so that one stylesheet reads every sitemap."""

import re

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.extensions import NAMESPACES
from siteatlas.parsing.xml.problems import find_line
from siteatlas.parsing.xml.prolog import RootTag

_STANDARD_URIS = {prefix.encode(): uri.encode() for prefix, uri in NAMESPACES.items()}
_SITEMAP_URI = _STANDARD_URIS[b"sm"]
_MAX_DECLARATIONS = 200
_RESERVED_PREFIXES = {b"xml", b"xmlns"}
_ROOT_DECLARATION = re.compile(
    rb"""xmlns(?::([A-Za-z_][\w.-]*))?\s*=\s*(?:["']|\xe2\x80[\x98-\x9f])?\s*([^\s"'<>\xe2]*)"""
)
_INNER_DECLARATION = re.compile(
    rb"""xmlns(?<=\sxmlns)(?::([A-Za-z_][\w.-]*))?=(["'])([^"'<>\n]*)\2(?=[^<>]{0,2000}>)"""
)
_USED_PREFIX = re.compile(rb"""<([A-Za-z_][\w.-]*+):[A-Za-z_]|\s([A-Za-z_][\w.-]*+):[\w.-]++\s*=\s*["']""")
_SIMILAR_URI = re.compile(
    rb"sitemap-(image|video|news)|w3\.org/.{0,40}(xhtml)|(?:sitemaps?\.org|google\.com)/schemas/sitemap/", re.I
)


class NamespaceBindings:
    """The prefixes of one document."""

    def __init__(self, data: bytes, root: RootTag, log: ProblemLog) -> None:
        self._data, self._root, self._log = data, root, log
        self._lines: dict[bytes, int] = {}
        written = {match[1] or b"": match[2] for match in _ROOT_DECLARATION.finditer(data, root.start, root.end)}
        _check_declaration_count(len(written))
        root_prefix = root.name.rpartition(b":")[0]
        self._uris = {prefix: self._resolve_uri(prefix, uri) for prefix, uri in written.items()}
        self._uris.setdefault(root_prefix, self._resolve_uri(root_prefix, b""))
        self._unreported_prefixes: set[bytes] = set()
        if not root.is_feed:
            self._uris[root_prefix] = _SITEMAP_URI
            if self._uris.get(b"") not in _STANDARD_URIS.values():
                self._uris[b""] = _SITEMAP_URI
            if written.get(root_prefix) != _SITEMAP_URI:
                self._log_invalid_namespace(_SITEMAP_URI, b"<" + root.name)
            corrected = (prefix for prefix, uri in written.items() if uri != self._uris[prefix])
            self._unreported_prefixes = {
                prefix for prefix in corrected if self._uris[prefix] in _STANDARD_URIS.values()
            }
            self._unreported_prefixes -= {root_prefix, b""}

    @property
    def has_unreported_prefixes(self) -> bool:
        """Whether the root binds an extension's prefix to a wrong URI, and no chunk has used that prefix yet."""
        return bool(self._unreported_prefixes)

    def get_standard_prefixes(self) -> set[str] | None:
        """Return the extension prefixes that have their usual meaning, or None if unprefixed names do not."""
        if self._uris.get(b"") != _SITEMAP_URI:
            return None
        prefixes = {prefix.decode() for prefix, uri in _STANDARD_URIS.items() if self._uris.get(prefix) == uri}
        has_mobile = self._uris.get(b"mobile", _SITEMAP_URI) not in _STANDARD_URIS.values()
        return prefixes | {"mobile"} if has_mobile else prefixes

    def wrap_in_root(self, chunk: bytes) -> bytes:
        """Return `chunk` as a document of its own, without adding a line."""
        declarations = (
            b' xmlns%b="%b"' % (prefix and b":" + prefix, uri)
            for prefix, uri in self._uris.items()
            if prefix not in _RESERVED_PREFIXES
        )
        return b"".join((b"<", self._root.name, *declarations, b">", chunk, b"</", self._root.name, b">"))

    def correct_declarations(self, chunk: bytes) -> bytes:
        """Correct the declarations inside `chunk`, and log the root's invalid ones that it uses."""
        for prefix in sorted(self._unreported_prefixes):
            if b"<%b:" % prefix in chunk:
                self._unreported_prefixes.remove(prefix)
                self._log_invalid_namespace(self._uris[prefix], b"xmlns:" + prefix)
        # A search for one byte is much faster than one for a word.
        if self._root.is_feed or not (b'"' in chunk or b"'" in chunk) or b"xmlns" not in chunk:
            return chunk
        corrections = {}
        for prefix, quote, uri in dict.fromkeys(_INNER_DECLARATION.findall(chunk)):
            if (intended := self._resolve_uri(prefix, uri)) != uri:
                start = b"xmlns%b=%b" % (prefix and b":" + prefix, quote)
                corrections[start + uri + quote] = start + intended + quote
                self._log_invalid_namespace(intended, start + uri + quote)
        return (
            _INNER_DECLARATION.sub(lambda match: corrections.get(match[0], match[0]), chunk) if corrections else chunk
        )

    def declare_missing_prefixes(self, chunk: bytes) -> list[bytes]:
        """Declare and return the prefixes that `chunk` uses and the root does not declare."""
        used = {element or attribute for element, attribute in _USED_PREFIX.findall(chunk)}
        missing = sorted(used - self._uris.keys() - _RESERVED_PREFIXES)
        self._uris.update({prefix: self._resolve_uri(prefix, b"") for prefix in missing})
        _check_declaration_count(len(self._uris))
        return missing

    def _log_invalid_namespace(self, intended: bytes, written: bytes) -> None:
        if intended in _STANDARD_URIS.values():
            if written not in self._lines:
                self._lines[written] = find_line(self._data, max(0, self._data.find(written)))
                _check_declaration_count(len(self._lines))
            reason = f"the namespace should be exactly {intended.decode()}"
            self._log.add_problem(Code.XML_PARSE_ERROR, ProblemKind.NAMESPACE_INVALID, reason, self._lines[written])

    def _resolve_uri(self, prefix: bytes, uri: bytes) -> bytes:
        if not self._root.is_feed:
            if prefix in _STANDARD_URIS and prefix != b"sm":
                return _STANDARD_URIS[prefix]
            if match := _SIMILAR_URI.search(uri):
                return _STANDARD_URIS[(match[1] or match[2] or b"sm").lower()]
            if not prefix and not uri:
                return _SITEMAP_URI
        return uri if re.fullmatch(rb"[a-z]{1,20}:[\w/.~-]{1,200}#?", uri) else b"urn:unknown:" + prefix


def _check_declaration_count(count: int) -> None:
    """Each declaration is repeated in every chunk, or searched for in the whole document."""
    if count > _MAX_DECLARATIONS:
        raise SitemapError(Code.LIMIT_EXCEEDED, f"more than {_MAX_DECLARATIONS} distinct namespace declarations")
