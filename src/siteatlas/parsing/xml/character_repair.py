"""Repair single characters: bare ampersands, HTML entities, and characters that XML forbids.

No repair adds or removes a line, so line numbers still refer to the original.
"""

import re
from bisect import bisect_right
lazy from html.entities import html5

from siteatlas.core.errors import ProblemLog
from siteatlas.parsing.xml.problems import LineCounter, log_malformed

_FORBIDDEN_CONTROLS = bytes(set(range(32)) - {9, 10, 13})
_FORBIDDEN_RUN = re.compile(rb"(?:[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf])++")
_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos);)(?:#([0-9]{1,8});|#[xX]([0-9A-Fa-f]{1,8});|(\w{1,32};))?")
_COMMENT_OR_CDATA = re.compile(rb"<!(?:--.*?(?:-->|\Z)|\[CDATA\[.*?(?:\]\]>|\Z))", re.S)
_FIELD_END_TAG = re.compile(rb"</(?:loc|\w+:\w+)>")
_ENDS_INSIDE_URL = re.compile(rb"""(?:loc>|link>|href=["'])\s*+(?:<!\[CDATA\[)?\s*+[^\s<>"]++\Z""")
_MAX_URL_LOOKBEHIND = 2100


def repair_characters(chunk: bytes, first_line: int, log: ProblemLog) -> bytes:
    if len(chunk.translate(None, _FORBIDDEN_CONTROLS)) < len(chunk) or b"\xef\xbf" in chunk:
        lines = LineCounter(chunk, first_line)
        chunk = _FORBIDDEN_RUN.sub(lambda match: _replace_forbidden(match[0], match, lines, log), chunk)
    return _repair_ampersands(chunk, LineCounter(chunk, first_line), log)


def close_cdata_sections(chunk: bytes, first_line: int, log: ProblemLog) -> bytes:
    """An unclosed CDATA section extends to the end of the next one, which hides entries and is still well-formed."""
    parts, line = chunk.split(b"<![CDATA["), first_line
    for index, part in enumerate(parts[:-1]):
        if index and b"]]>" not in part and (end_tag := _FIELD_END_TAG.search(part)) and b"loc>" in part:
            log_malformed(log, "a CDATA section that is never closed", line)
            parts[index] = part[: end_tag.start()].rstrip(b"]") + b"]]>" + part[end_tag.start() :]
        line += part.count(b"\n")
    return b"<![CDATA[".join(parts)


def _replace_forbidden(characters: bytes, match: re.Match[bytes], lines: LineCounter, log: ProblemLog) -> bytes:
    """Inside a URL, dropping a character would name another page, so it is percent-encoded as a browser would."""
    chunk, (start, end) = match.string, match.span()
    log_malformed(log, "a character that XML forbids", lines.get_line(start))
    is_last = chunk[end : end + 1] in b"<]\"' \t\r\n"
    if not is_last and _ENDS_INSIDE_URL.search(chunk, max(0, start - _MAX_URL_LOOKBEHIND), start):
        return b"%" + characters.hex("%").upper().encode()
    return b""


def _repair_ampersands(chunk: bytes, lines: LineCounter, log: ProblemLog) -> bytes:
    sections = _COMMENT_OR_CDATA.finditer(chunk) if b"<!" in chunk else ()
    section_bounds = [offset for section in sections for offset in section.span()]

    def repair_match(match: re.Match[bytes]) -> bytes:
        if section_bounds and bisect_right(section_bounds, match.start()) % 2:
            return match[0]
        decimal, hexadecimal, name = match.groups()
        if decimal or hexadecimal:
            code = int(decimal or hexadecimal, 10 if decimal else 16)
            if code == 0x7F:  # The reader has encoded each U+007F, but a removed character can complete a reference.
                return b"%7F"
            if code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0xFFFF < code < 0x110000:
                return b"&#%d;" % code
            if code < 0x20:
                return _replace_forbidden(bytes([code]), match, lines, log)
        # Only a name with its semicolon is an entity: `&copy=2` is a query parameter.
        elif name and (text := html5.get(name.decode())):
            reason = "an HTML entity, which XML does not define, was decoded"
            log_malformed(log, reason, lines.get_line(match.start()), match[0].decode())
            return b"".join(b"&#%d;" % ord(character) for character in text)
        log_malformed(log, "a bare & was read as &amp;", lines.get_line(match.start()))
        return b"&amp;" + match[0][1:]

    return _AMPERSAND.sub(repair_match, chunk)
