"""Detect the format of a document from its bytes, and call the reader of that format."""

import re
from collections.abc import Collection

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.encoding import transcode_unicode
from siteatlas.parsing.result import ParseResult
from siteatlas.parsing.robots import has_directives, parse_robots
from siteatlas.parsing.xml.prolog import find_root
from siteatlas.parsing.xml.reader import ChunkInspector, read_xml
lazy from siteatlas.parsing.tables.binary import is_binary_table
lazy from siteatlas.parsing.tables.delimited import detect_dialect
lazy from siteatlas.parsing.tables.entries import read_entry_tables
lazy from siteatlas.parsing.tables.table import URL_COLUMN
lazy from siteatlas.parsing.text import read_url_list

_BLANK = re.compile(rb"[\s\0]*+\Z")
_LIST_START = re.compile(rb"\s*+(?:#[^\r\n]*+\s++){0,100}+(?:https?://|[\[{]\s*[\"{\[])")
_UNSUPPORTED_FORMATS = {
    b"%PDF": "a PDF file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"BZh": "bzip2 data; unpack it first",
    b"\xfd7zXZ": "xz data; unpack it first",
    b"\x28\xb5\x2f\xfd": "zstd data; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with git lfs pull",
}
_MIN_BYTES_PER_LINE = 64
_HEAD_BYTES = 64 * 1024


def read_document(
    source: DecompressedData,
    columns: Collection[str],
    options: Options,
    *,
    tables: bool = False,
    is_robots_txt: bool = False,
    inspector: ChunkInspector | None = None,
) -> ParseResult:
    """Parse a document of any format. `tables` enables the formats that users have but sites do not publish.

    With `is_robots_txt`, directives are read even among markup or URLs, as Google reads them.
    """
    if tables and is_binary_table(source.data) and (result := read_entry_tables(source, options)):
        return result
    for magic, name in _UNSUPPORTED_FORMATS.items():
        if source.data.startswith(magic):
            raise SitemapError(Code.NOT_A_SITEMAP, f"not a sitemap but {name}", kind=ProblemKind.UNSUPPORTED_FORMAT)
    data, encoding = transcode_unicode(source.data)
    if _BLANK.match(data):
        raise SitemapError(Code.INVALID_INPUT, "the document is empty", kind=ProblemKind.EMPTY)
    is_list, is_robots_txt = bool(_LIST_START.match(data)), is_robots_txt and has_directives(data)
    root = None if is_list or is_robots_txt else find_root(data)
    if root and not (tables and _is_inside_table(data[: root.start], options)):
        return read_xml(data, columns, encoding, inspector)
    if is_robots_txt or (not is_list and has_directives(data[:_HEAD_BYTES])):
        result = parse_robots(data[: data.rfind(b"\n") + 1] if source.damage else data)
    else:
        result = _read_plain_text(source._replace(data=data), options, tables)
    result.encoding = encoding or result.encoding
    return result


def _is_inside_table(prefix: bytes, options: Options) -> bool:
    """Whether a tag that follows `prefix` is the text of a cell, such as a page's title."""
    if not prefix.strip() or prefix.lstrip().startswith(b"<"):
        return False
    key = URL_COLUMN.with_name(options.source.column)
    return bool((dialect := detect_dialect(prefix, key)) and key.is_named_in(dialect[1].names))


def _read_plain_text(source: DecompressedData, options: Options, tables: bool) -> ParseResult:
    data, is_truncated = source.data, source.damage is not None
    if tables and (result := read_entry_tables(source, options)):
        return result
    # A row costs more memory than a short line, so the size limit also bounds the number of lines.
    max_rows = None if source.is_user_file else max(1_000_000, options.limits.max_document_bytes // _MIN_BYTES_PER_LINE)
    result = read_url_list(data, is_truncated=is_truncated, max_rows=max_rows)
    invalid_count = sum(problem.count for problem in result.problems if problem.kind == ProblemKind.TEXT_LINE_INVALID)
    if result.entry_count == 0 or result.entry_count * 3 < invalid_count:
        lines = data[:200].decode(errors="replace").strip().splitlines() or [""]
        reason = f"not a sitemap, a feed or a list of URLs; it begins {lines[0][:60]!r}"
        raise SitemapError(Code.NOT_A_SITEMAP, reason, kind=ProblemKind.UNSUPPORTED_FORMAT)
    return result


def is_plain_url_list(head: bytes, options: Options) -> bool:
    """Whether a file that starts with `head` is a list of URLs, which can be read a block of lines at a time."""
    starts_with_url = head.removeprefix(b"\xef\xbb\xbf").startswith(b"http") and b"\n" in head
    return starts_with_url and not detect_dialect(head, URL_COLUMN.with_name(options.source.column))
