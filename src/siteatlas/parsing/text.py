"""Text sitemaps: one URL on each line."""

import re
from collections.abc import Iterator

import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import MIB
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind
from siteatlas.parsing.encoding import normalize_newlines, repair_utf8
from siteatlas.parsing.locs import is_schemeless_url
from siteatlas.parsing.result import ParseResult
from siteatlas.urls.origins import SCHEME_PATTERN

PADDING = " \t\r\n\0\x0b\x0c\x1a\xa0\u200b\u200e\u200f\u202f\u3000\ufeff"
MAX_INVALID_LINES = 1_000_000
_BLOCK_BYTES = 2 * MIB
_ABSOLUTE_URL = rf"^{SCHEME_PATTERN}://[^/\s]"
_PATH = r"^/[^\s*]*$"
_PHP_FATAL_ERROR = re.compile(r"(?:<b>|PHP )?Fatal error\b")  # The generator stopped before the end of the list.
_DECODED_PATH = r"^/[^/\s][^\r\n]*$"


def read_url_list(
    data: bytes, *, is_truncated: bool = False, first_line: int = 1, max_rows: int | None = None
) -> ParseResult:
    """Parse a list of URLs. With `is_truncated`, `data` is truncated, so an unterminated last line is dropped."""
    log, data = ProblemLog(), normalize_newlines(data)
    data = repair_utf8(data[: data.rfind(b"\n") + 1] if is_truncated else data, log, first_line)
    frames, row_count = [pl.DataFrame(schema={"line": pl.UInt32, "loc": pl.String})], 0
    for block in _iter_blocks(data):
        if block.isspace():
            first_line += block.count(b"\n")
            continue
        lines = pl.Series("loc", [block], pl.Binary).cast(pl.String).str.split("\n").explode().str.strip_chars(PADDING)
        rows = lines.to_frame().with_row_index("line", first_line).filter(lines != "")
        first_line += len(lines) - 1
        if max_rows is not None and (row_count := row_count + rows.height) > max_rows:
            raise SitemapError(Code.LIMIT_EXCEEDED, f"the list has more than {max_rows:,} lines; split it")
        frames.append(drop_invalid_urls(rows, log, "line"))
    return ParseResult(DocumentKind.TEXT, pl.concat(frames), log.list_problems(), next_line=first_line)


def _iter_blocks(data: bytes) -> Iterator[bytes]:
    """Yield runs of whole lines. Blocks bound the memory that blank lines take."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end


def drop_invalid_urls(rows: pl.DataFrame, log: ProblemLog, unit: str) -> pl.DataFrame:
    """Drop and log the rows whose `loc` is a heading, a comment or prose. `unit` is "line" or "row"."""
    # Analytics reports decode their paths, so a cell may contain spaces. In a list, such a line is prose.
    is_valid = rows["loc"].str.contains(f"{_ABSOLUTE_URL}|{_PATH}" + (f"|{_DECODED_PATH}" if unit == "row" else ""))
    if (is_damaged := rows["loc"].str.contains(r"[\x00 \t]")).any():  # This pattern is much faster than the exact one.
        is_damaged = rows["loc"].str.contains(r"\x00|[ \t]https?://")  # Several URLs on one line are not one URL.
    is_valid &= ~is_damaged
    if is_valid.all():
        return rows
    hosts = rows["loc"].str.extract(r"^[^/]*/?", 0)
    is_valid |= hosts.is_in(list(filter(is_schemeless_url, hosts.filter(~is_valid).unique()))) & ~is_damaged
    invalid_rows = rows.filter(~is_valid)
    if len(log) + invalid_rows.height > MAX_INVALID_LINES:
        raise SitemapError(Code.LIMIT_EXCEEDED, f"more than {MAX_INVALID_LINES:,} {unit}s are not URLs")
    for line, loc in invalid_rows.select("line", "loc").iter_rows():
        is_lost = ("://" in loc or bool(_PHP_FATAL_ERROR.match(loc))) and not loc.startswith(("#", "//"))
        reason = f"a {unit} is not {'one valid URL' if loc.startswith('http') and is_lost else 'a URL'}"
        log.add_problem(Code.INVALID_URL, ProblemKind.TEXT_LINE_INVALID, reason, line, loc, is_lost)
    return rows.filter(is_valid)
