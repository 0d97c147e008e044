"""Lists of sites: lines of text, or one column of a table."""

import re

import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.model.sources import is_url_or_domain
from siteatlas.parsing.compression import decompress_gzip
from siteatlas.parsing.encoding import normalize_newlines, repair_utf8, transcode_unicode
from siteatlas.parsing.tables.binary import is_binary_table
from siteatlas.parsing.tables.reader import read_tables
from siteatlas.parsing.tables.table import KeyColumn, Table
from siteatlas.parsing.text import PADDING

_OTHER_FORMAT = re.compile(rb"\s*(?:<[?!\w]|%PDF|PK\x03\x04)")
_NUMBER_OR_EMAIL = re.compile(r"\d+(?:\.\d+){1,2}$|[\d.]+:\d\d$|[^/]*@")
_TRAILING_COMMENT = re.compile(r"(?<=\S)\s+#.*")
# A spreadsheet's #N/A or #REF! is a cell, and so is the heading "#".
_COMMENT_LINE = re.compile(rb"(?m)^[ \t]*(?:#(?!N/A|[A-Z/0]+[!?]|[,;\t|])|sep=.|```).*")
_URL_REMAINDER = re.compile(r"\S*(?:/|\.(?:xml|gz|txt)$)")


def _is_site(cell: str) -> bool:
    text = _TRAILING_COMMENT.sub("", cell.strip(PADDING))
    return is_url_or_domain(text) and not _NUMBER_OR_EMAIL.match(text)


def _is_split_site(first: str, second: str) -> bool:
    """Whether the separator between two cells is inside a comment, or inside a URL such as `/map.xml?ids=1,2`."""
    has_path = "/" in first.rpartition("://")[2]
    continues = "?" in first or (_URL_REMAINDER.match(second) and "://" not in second)
    return bool(_TRAILING_COMMENT.search(first) or (has_path and second and continues))


_SITE_COLUMN = KeyColumn(
    re.compile(
        r"(?:root|company|start|base)?(?:domain|site|website|url|host|homepage|origin|sitemap|address|loc|link)"
        r"(?:name|url)?s?"
    ),
    _is_site,
    _is_split_site,
    "sites",
)


def read_site_list(data: bytes, options: Options) -> list[str]:
    """Return the text given for each site, valid or not, without headings and comments."""
    source, log = decompress_gzip(data, options, is_user_file=True), ProblemLog()
    if source.damage:
        raise SitemapError(Code.INVALID_INPUT, source.damage)
    is_binary = is_binary_table(source.data)
    if not is_binary:
        text = repair_utf8(normalize_newlines(transcode_unicode(source.data)[0]), log)
        # Comments are removed first, because a quote in one would open a CSV field.
        source = source._replace(data=_COMMENT_LINE.sub(b"", text))
    if not is_binary and (_OTHER_FORMAT.match(source.data) or source.data.rstrip(b"\0").count(b"\0", 0, 4096) > 2):
        tables = []
    elif not (tables := read_tables(source, options, log, _SITE_COLUMN)) and not is_binary:
        lines = [line.strip(PADDING).strip('"') for line in source.data.decode().split("\n")]
        tables = [Table.from_frame(pl.Series(lines, dtype=pl.String).to_frame(), names=[])]
    if not tables:
        reason = "not a list of sites; give one domain or URL a line, or a CSV, Excel or Parquet table"
        raise SitemapError(Code.INVALID_INPUT, reason)
    return [site for table in tables for site in _read_site_column(table, options.source.column)]


def _read_site_column(table: Table, column: str | None) -> list[str]:
    try:
        index = table.select_key_column(_SITE_COLUMN, column) if column or table.cells.width > 1 else 0
    except SitemapError as error:
        if table.sheet:
            error.reason = f"in sheet {table.sheet!r}, {error.reason}"
        raise
    sites = table.get_text(index)
    if index and sites.has_nulls() and not table.sheet:
        # A line with no separator is returned whole, so that it is reported and not skipped.
        filled_indices = [other for other, cells in enumerate(table.cells) if other and cells.count()]
        has_one_cell = pl.all_horizontal(True, *(table.get_text(other).is_null() for other in filled_indices))
        sites = sites.fill_null(
            pl.when(has_one_cell, ~table.get_text(0).str.contains(r"^\d+$")).then(table.get_text(0))
        )
    heading = table.names[index] if index < len(table.names) else None
    return _strip_comments([site for site in sites.drop_nulls() if site != heading])


def _strip_comments(cells: list[str]) -> list[str]:
    return [_TRAILING_COMMENT.sub("", cell) for cell in cells if cell and not _COMMENT_LINE.match(cell.encode())]
