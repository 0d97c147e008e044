"""Repair malformed, missing and stray tags, and the end of a truncated document.

The result is balanced markup with unchanged line numbers. It goes back to the strict parser: nothing is extracted
here. A URL is kept only if the markup shows where it ends.
"""

import re

from siteatlas.core.errors import ProblemLog
from siteatlas.parsing.xml.problems import LineCounter, keep_newlines, log_malformed
from siteatlas.parsing.xml.prolog import ROOT_KINDS

_PREFIX = rb"(?:[A-Za-z_][\w.-]{0,30}+:)?"
_NAME = _PREFIX + rb"[A-Za-z_][\w.-]{0,60}+"
_FIELDS = rb"(?:loc|lastmod|changefreq|priority|url|sitemap)"
_TOKEN = re.compile(
    rb"<(?:(?P<comment>!--)|(?P<cdata>!\[CDATA\[)|(?P<instruction>[?!][^<>]*+>?)"
    rb"|\s?/\s?(?P<close>" + _NAME + rb")(?P<closed>\s*>)?"
    rb"|(?P<open>" + _NAME + rb""")(?P<attributes>(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)(?P<opened>>)?|)"""
)
_ATTRIBUTE = re.compile(
    rb"(?<![\w.:-])(" + _NAME + rb""")\s*=\s*(?:"([^"]*)(?<!=)"|'([^']*)(?<!=)'"""
    rb"""|(?:["']|\xe2\x80[\x98-\x9f])?((?:(?!\xe2\x80[\x98-\x9f])[^\s"'])*))"""
)
_VALID_ATTRIBUTES = re.compile(rb"(?:\s+" + _NAME + rb"""\s*=\s*(?:"[^"]*"|'[^']*'))*+\s*""")
# Tags that lost a bracket or gained a space, which the tokens above would treat as text.
_BRACKET_REPAIRS = (
    (re.compile(rb"/(?<!</)(?<!< /)(" + _PREFIX + _FIELDS + rb">)(?=\s*(?:<|\Z))"), rb"</\1"),
    (re.compile(rb"(>\s*+)(" + _PREFIX + _FIELDS + rb">)"), rb"\1<\2"),
    (re.compile(rb"<(" + _PREFIX + rb"loc) ?(?=https?://|<!\[CDATA)"), rb"<\1>"),
    (re.compile(rb"< (" + _PREFIX + _FIELDS + rb" ?>)"), rb"<\1"),
)
_AFTER_URL = re.compile(
    rb"<!\[CDATA\[(?:(?!</(?:[\w.-]+:)?(?:loc|link)>|<!\[CDATA).)*?\]\]>|<\s?(/?)\s?" + _PREFIX
    + rb"(loc|link|lastmod|changefreq|priority|image|video|news|urlset|url|sitemapindex|sitemap|item|entry)(?![\w:-])",
    re.I | re.S,
)  # fmt: skip
_SECTION = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\]{0,2}>?\s*\Z)|<!--.*?(?:-->|\Z)|<", re.S)
_MALFORMED_END_TAG = re.compile(rb"([^<]*)(</[\w:]*>?\s*)")
_URL_MARKUP = re.compile(rb"(?i)://|<" + _PREFIX + rb"(?:loc|link)\b")
_LEAF_NAMES = (b"lastmod", b"changefreq", b"priority")
_MAX_DEPTH = 40


def repair_tags(chunk: bytes, first_line: int, log: ProblemLog, *, is_feed: bool, is_truncated: bool) -> bytes:
    """Balance the content of a root element. With `is_truncated`, the document ends with this chunk."""
    for pattern, replacement in _BRACKET_REPAIRS:
        lines = LineCounter(chunk, first_line)
        for match in pattern.finditer(chunk):
            log_malformed(log, "a tag with a broken bracket", lines.get_line(match.end()))
        chunk = pattern.sub(replacement, chunk)
    return _TagBalancer(chunk, LineCounter(chunk, first_line), log, is_feed, is_truncated).balance_tags()


def _get_local_name(name: bytes) -> bytes:
    return name.rpartition(b":")[2].lower()


class _TagBalancer:
    def __init__(self, chunk: bytes, lines: LineCounter, log: ProblemLog, is_feed: bool, is_truncated: bool) -> None:
        self.chunk, self.lines, self.log, self.is_truncated = chunk, lines, log, is_truncated
        self.entry_names = (b"item", b"entry") if is_feed else (b"url", b"sitemap")
        self.url_tag = b"link" if is_feed else b"loc"
        self.output: list[bytes] = []
        self.stack: list[tuple[bytes, int]] = []  # Each open element's name and its index in `output`.
        self.position = 0
        self.last_terminators = {terminator: chunk.rfind(terminator) for terminator in (b"-->", b"]]>")}

    def balance_tags(self) -> bytes:
        while token := _TOKEN.search(self.chunk, self.position):
            self.output.append(self.chunk[self.position : token.start()].replace(b"]]>", b"]]&gt;"))
            self.position = token.end()
            if token["open"]:
                self._read_start_tag(token)
            elif token["close"]:
                self._read_end_tag(token)
            elif token["comment"] or token["cdata"]:
                self._read_section(token, b"-->" if token["comment"] else b"]]>")
            elif token["instruction"]:
                self.output.append(keep_newlines(token[0]))
            elif not (self.is_truncated and self.position + 1 >= len(self.chunk)):
                self._log_problem("a stray < was read as text")
                self.output.append(b"&lt;")
        if not self.is_truncated:
            self.output.append(self.chunk[self.position :].replace(b"]]>", b"]]&gt;"))
        elif self.stack:
            self._drop_incomplete_fields()
        self._close_to_depth(0, silent=self.is_truncated)
        return b"".join(self.output)

    def _drop_incomplete_fields(self) -> None:
        """The field that is open at the end of a truncated document may have a partial value."""
        for depth, (name, start) in enumerate(self.stack):
            if _get_local_name(name) in self.entry_names:
                self._drop_from_depth(depth + 1)
                if not _URL_MARKUP.search(b"".join(self.output[start + 1 :])):  # Avoids a second problem.
                    self._drop_from_depth(depth)
                return

    def _drop_from_depth(self, depth: int) -> None:
        if depth < len(self.stack):
            start = self.stack[depth][1]
            self.output[start:] = [keep_newlines(b"".join(self.output[start:]))]
            del self.stack[depth:]

    def _read_section(self, token: re.Match[bytes], terminator: bytes) -> None:
        if self.last_terminators[terminator] >= self.position:
            self.position = self.chunk.find(terminator, self.position) + 3
            text = self.chunk[token.start() : self.position]
            self.output.append(text if token["cdata"] else keep_newlines(text))
        elif self.is_truncated:
            self.position = len(self.chunk)
        else:
            self._log_problem("a comment or CDATA section that is never closed")

    def _read_start_tag(self, token: re.Match[bytes]) -> None:
        name, attributes, local_name = token["open"], token["attributes"], _get_local_name(token["open"])
        if not token["opened"]:
            if self.is_truncated and self.position == len(self.chunk):
                return
            self._log_problem("a tag that lacks its >")
        if local_name in ROOT_KINDS or len(self.stack) >= _MAX_DEPTH:
            self._log_problem("a second root, or an element nested too deep")
            self.output.append(keep_newlines(token[0]))
            return
        empty = attributes.endswith(b"/")
        attributes = self._repair_attributes(attributes.removesuffix(b"/"))
        self._close_implied_elements(name, local_name)
        if empty or (local_name == b"link" and b"href" in attributes and not self._check_end_tag_follows(name)):
            self.output.append(b"<%b%b/>" % (name, attributes))
        elif local_name == self.url_tag and not attributes.count(b"href"):
            self._read_url(name, attributes)
        else:
            self.stack.append((name, len(self.output)))
            self.output.append(b"<%b%b>" % (name, attributes))

    def _check_end_tag_follows(self, name: bytes) -> bool:
        closed = self.chunk[self.position : self.position + 200].lstrip().startswith(b"</" + name)
        if not closed:
            self._log_problem("an element that is never closed")
        return closed

    def _close_implied_elements(self, name: bytes, local_name: bytes) -> None:
        """Close the elements that cannot contain the element `name`."""
        for depth, (outer, _) in enumerate(self.stack):
            inner = _get_local_name(outer)
            if inner in _LEAF_NAMES or (
                inner in self.entry_names and local_name in self.entry_names and outer.count(b":") == name.count(b":")
            ):
                return self._close_to_depth(depth)
            is_field = local_name in (*_LEAF_NAMES, b"loc") and name.count(b":") == outer.count(b":")
            if inner in self.entry_names and is_field and self.url_tag == b"loc":
                return (
                    self._close_to_depth(depth + 1) if local_name != b"loc" or b":" not in self.stack[-1][0] else None
                )
        return None

    def _repair_attributes(self, text: bytes) -> bytes:
        if not text:
            return text
        pairs = [(match[1], match[2] or match[3] or match[4] or b"") for match in _ATTRIBUTE.finditer(text)]
        pairs = [(key, value) for key, value in pairs if not key.startswith(b"xmlns:") or b":" in value]
        unique = dict(reversed(pairs))
        if _VALID_ATTRIBUTES.fullmatch(text) and len(unique) == len(_ATTRIBUTE.findall(text)):
            return text
        self._log_problem("attributes with broken quotes, or repeated")
        kept = (
            b' %b="%b"' % (key, value.replace(b'"', b"&quot;").replace(b"\n", b" ")) for key, value in unique.items()
        )
        return b"".join(kept) + keep_newlines(text)

    def _read_url(self, name: bytes, attributes: bytes) -> None:
        """Read a `loc` with all its text, up to the next tag that a sitemap could have."""
        next_tag = next((match for match in _AFTER_URL.finditer(self.chunk, self.position) if match[2]), None)
        end = next_tag.start() if next_tag else len(self.chunk)
        text, self.position = self.chunk[self.position : end], end
        closing, following = (bool(next_tag[1]), next_tag[2].lower()) if next_tag else (False, b"")
        if (
            next_tag
            and following == self.url_tag
            and (closing or re.match(rb"/?>\s*<[^!]", self.chunk[next_tag.end() : next_tag.end() + 200]))
        ):
            tag = _TOKEN.match(self.chunk, end)
            assert tag
            self.position = tag.end()
            if tag[0] != b"</%b>" % name:
                self._log_problem("a malformed closing tag")
            text += keep_newlines(tag[0])
        elif malformed := _MALFORMED_END_TAG.fullmatch(text):
            self._log_problem("a malformed closing tag")
            text = malformed[1] + keep_newlines(malformed[2])
        elif self._lacks_only_end_tag(text, closing, following):
            self._log_problem("an element that is never closed")
        else:
            if text.strip() and not (self.is_truncated and not next_tag):
                self._log_problem("a URL that may be truncated was dropped", lost=True)
            self.output.append(keep_newlines(text))
            return
        self.output.append(b"<%b%b>%b</%b>" % (name, attributes, self._escape_text(text), name))

    def _lacks_only_end_tag(self, text: bytes, closing: bool, following: bytes) -> bool:
        """Whether the entry continues or ends normally, so that only the end tag is missing."""
        if text.strip() and b"/" not in text and b"." not in text:  # Stray text after a stray start tag
            return False
        continues = following in self.entry_names if closing else following not in (b"", *self.entry_names, *ROOT_KINDS)
        return (continues or (closing and following == b"image")) and b"<" not in re.sub(rb"<!\[CDATA\[", b"", text)

    def _escape_text(self, text: bytes) -> bytes:
        def repair_match(match: re.Match[bytes]) -> bytes:
            if match[0] == b"<":
                self._log_problem("a stray < was read as text")
                return b"&lt;"
            if match[1] is None:
                return keep_newlines(match[0])
            if not match[0].endswith(b"]]>"):
                self._log_problem("a comment or CDATA section that is never closed")
            return match[1].replace(b"&", b"&amp;").replace(b"<", b"&lt;")

        return _SECTION.sub(repair_match, text).replace(b">", b"&gt;")

    def _read_end_tag(self, token: re.Match[bytes]) -> None:
        name = token["close"].lower()
        depth = next(
            (index for index in reversed(range(len(self.stack))) if self.stack[index][0].lower() == name), None
        )
        if not token["closed"] and self.is_truncated and self.position == len(self.chunk):
            return
        if depth is None:
            self._log_problem("a closing tag that closes nothing")
            if (
                self.stack
                and _get_local_name(self.stack[-1][0]) not in (*self.entry_names, b"channel")
                and self.stack[-1][1] == len(self.output) - 2
            ):
                self._close_to_depth(len(self.stack) - 1, silent=True)
        else:
            if token[0] != b"</%b>" % self.stack[depth][0] and token[0].split() != [b"</" + self.stack[depth][0], b">"]:
                self._log_problem("a malformed closing tag")
            self._close_to_depth(depth + 1)
            self._close_to_depth(depth, silent=True)
        self.output.append(keep_newlines(token[0]))

    def _close_to_depth(self, depth: int, *, silent: bool = False) -> None:
        while len(self.stack) > depth:
            if not silent:
                self._log_problem("an element that is never closed")
            self.output.append(b"</%b>" % self.stack.pop()[0])

    def _log_problem(self, reason: str, *, lost: bool = False) -> None:
        log_malformed(self.log, reason, self.lines.get_line(self.position), lost=lost)
