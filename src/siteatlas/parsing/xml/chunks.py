"""Find where a document's entries end, and split them into chunks that can each be parsed alone."""

import re
from collections.abc import Iterator

from siteatlas.core.errors import ProblemLog
from siteatlas.parsing.xml.problems import find_line, log_malformed
from siteatlas.parsing.xml.prolog import RootTag

_BETWEEN_ENTRIES = re.compile(rb"</(?:[\w.-]+:)?(?:url|sitemap)>(?=\s*+<(?:[\w.-]+:)?(?:url|sitemap)[\s>])")
_VALID_EPILOG = re.compile(rb"(?:\s++|<!--(?:(?!--).)*+-->|<\?(?!xml\s)[^>]*+>)*+\Z", re.S)
_ENTRY_MARKUP = re.compile(rb"<(?:[\w.-]+:)?(?:loc|item|entry|urlset|sitemapindex)[\s>]", re.I)
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.S)
_ENDS_WITH_ENTRY = re.compile(rb"</(?:url|sitemap|item|entry)>\s*\Z")
_ENDS_WITH_ROOT = re.compile(
    rb"(?i)(?:</|(?<=\s)<|(?<=>)<?/|(?<=>)<)(?:[\w.-]+:)?(?:urlset|sitemapindex|rss|rdf|feed)\s*/?>\s*\Z"
)


def find_content_end(data: bytes, root: RootTag, log: ProblemLog) -> tuple[int, bool]:
    """Return the offset at which the root's content ends, and whether the document is truncated."""
    tail_start = max(root.end, len(data) - 200)
    if data.endswith(b"/>", root.start, root.end):
        end = epilog = root.end
    elif (end := data.rfind(b"</" + root.name, root.end)) >= 0 and not _is_in_comment(data, end):
        epilog = data.find(b">", end) + 1 or len(data)
    elif root.start == root.end and _ENDS_WITH_ENTRY.search(data, tail_start):
        return len(data), False
    elif malformed_tag := _ENDS_WITH_ROOT.search(data, tail_start):
        log_malformed(log, "the root's closing tag is malformed", find_line(data, malformed_tag.start()))
        return malformed_tag.start(), False
    else:
        return len(data), True
    if _VALID_EPILOG.match(data, epilog):
        return end, False
    if _ENTRY_MARKUP.search(_COMMENT.sub(b"", data[epilog:])):
        log_malformed(log, "more entries follow the end of the document", find_line(data, epilog))
        return len(data), not (_ENDS_WITH_ENTRY.search(data, tail_start) or _ENDS_WITH_ROOT.search(data, tail_start))
    log_malformed(log, "stray text after the end of the document was skipped", find_line(data, epilog))
    return end, False


def split_chunks(data: bytes, start: int, end: int, size: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop offsets of runs of whole entries, each of about `size` bytes."""
    target, checked = start + size, start
    while target < end and (boundary := _BETWEEN_ENTRIES.search(data, target, end)):
        checked = target = _skip_open_section(data, checked, boundary.end())
        if target == boundary.end():
            yield start, target
            start, target = target, target + size
    yield start, end


def _skip_open_section(data: bytes, start: int, position: int) -> int:
    """Return `position`, or the end of the comment or CDATA section that contains it."""
    if data.find(b"!", start, position) >= 0:
        for opening, closing in ((b"<!--", b"-->"), (b"<![CDATA[", b"]]>")):
            if (opened := data.rfind(opening, start, position)) >= 0:
                closed = data.find(closing, opened)
                if closed < 0 or closed > position:
                    return len(data) if closed < 0 else closed
    return position


def _is_in_comment(data: bytes, position: int) -> bool:
    closed = data.find(b"-->", position)
    return closed >= 0 and data.find(b"<!--", position, closed) < 0 and data.find(b"<!--", 0, position) >= 0
