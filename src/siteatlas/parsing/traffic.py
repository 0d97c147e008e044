"""URLs with their traffic, from an access log or an export of Search Console, an analytics tool or a crawler."""

import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from gzip import BadGzipFile
from typing import IO

import polars as pl
from isal import igzip, igzip_lib

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.results import Result
from siteatlas.parsing.access_logs import count_requests, detect_log_format
from siteatlas.parsing.compression import GZIP_MAGIC, decompress_gzip
from siteatlas.parsing.encoding import transcode_unicode
from siteatlas.parsing.tables.binary import PARQUET_MAGIC
from siteatlas.parsing.tables.crawler_export import ExclusionReason, find_exclusion_reasons
from siteatlas.parsing.tables.entries import get_urls, select_url_tables
from siteatlas.parsing.tables.reader import read_tables
from siteatlas.parsing.tables.table import Table, normalize_column_name
from siteatlas.parsing.text import drop_invalid_urls
from siteatlas.urls.classification import ASSET_PATTERN, strip_tracking_parameters
from siteatlas.urls.columns import update_where

_HEAD_BYTES = 64 * 1024
# Normalized column names, by preference. A comparison report puts the period before or after the metric.
_TRAFFIC_NAMES = (
    r"traffic|(?:url)?(?:clicks|klicks|clics|cliques|clic|klikken)",
    r"(?:screen)?(?:page)?views|(?:seiten)?aufrufe|vues|vistas|visualizzazioni|weergaven",
    r"hits|requests|sessions|sitzungen|sesiones|visits|entrances|(?:unique)?visitors|(?:active|total)?users",
    r".*(?:clicks|pageviews|traffic|sessions)|clicks.*",
)
_SERVER_ENDPOINT = r"^(?:https?://[^/]*)?/(?:(?:\.well-known|cdn-cgi|_next|wp-admin|wp-json)/|wp-(?:login|cron)\.php)"


@dataclass(frozen=True, kw_only=True, eq=False)
class TrafficResult(Result):
    table: pl.DataFrame
    """`url` (absolute, or a path) and `traffic` (null if the export has no such column), busiest first."""


def read_traffic(file: IO[bytes], options: Options) -> TrafficResult | None:
    """Read the seekable `file`. Return None if it is neither a log nor an export, and so is an ordinary source."""
    log, is_gzipped = ProblemLog(), file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    file.seek(0)
    with _open_gzip(file) if is_gzipped else nullcontext(file) as stream:
        try:
            head = _read_head(stream)
            if parse_lines := detect_log_format(head):
                stream.seek(0)
                rows = _join_hosts(count_requests(stream, parse_lines, _clean_log_urls, log))
        except BadGzipFile, igzip_lib.IsalError:  # type: ignore[misc]
            raise SitemapError(Code.INVALID_INPUT, "the gzip data is corrupt", kind=ProblemKind.GZIP_INVALID) from None
    if not parse_lines:
        file.seek(0)
        if not (tables := _read_export_tables(file, head, options, log)):
            return None
        rows = pl.concat(_convert_export(table, options, log) for table in tables)
    urls, traffic = pl.col("url"), pl.col("traffic")
    scheme = "http" if (options.source.base_url or "").startswith("http:") else "https"
    rows = rows.with_columns(urls.str.replace(r"^[^/:]+(?::\d+)?(?:/|$)", f"{scheme}://$0"))
    table = rows.group_by("url").agg(traffic=pl.when(traffic.count() > 0).then(traffic.sum()))
    table = table.sort("traffic", "url", descending=[True, False], nulls_last=True)
    return TrafficResult(table=table, problems=tuple(log.list_problems()))


def _open_gzip(file: IO[bytes]) -> IO[bytes]:
    return igzip.open(file)  # type: ignore[no-untyped-call,no-any-return]


def _read_head(stream: IO[bytes]) -> bytes:
    head = b""
    with suppress(EOFError):  # The reader of the whole file reports the truncation.
        while len(head) < _HEAD_BYTES and (line := stream.readline(_HEAD_BYTES)):
            head += line
    return head


def _clean_log_urls(urls: pl.Series) -> pl.Series:
    # nginx and Apache log a byte outside ASCII as \xHH.
    urls = urls.str.replace_all(r"\\x([0-9A-Fa-f]{2})", "%$1")
    urls = strip_tracking_parameters(urls.str.replace(r"(?i);jsessionid=[^?#]*", ""))
    is_page = urls.str.contains(r"^(?:/(?:[^/]|$)|https?://)")
    is_page &= ~urls.str.contains(f"{ASSET_PATTERN}|{_SERVER_ENDPOINT}")
    return urls.set(~is_page.fill_null(False), None)


def _join_hosts(rows: pl.DataFrame) -> pl.DataFrame:
    """Prepend the host to each path if the log covers several sites."""
    # An IP address is ignored: in some formats, "host" is the client.
    hosts = rows["host"].str.to_lowercase().str.extract(r"^((?:[\w-]+\.)+[a-z][\w-]+)(?::\d+)?$")
    if hosts.drop_nulls().str.strip_prefix("www.").n_unique() > 1:
        rows = rows.with_columns(
            url=pl.when(pl.col("url").str.starts_with("/")).then(hosts).fill_null("") + pl.col("url")
        )
    return rows.drop("host")


def _read_export_tables(file: IO[bytes], head: bytes, options: Options, log: ProblemLog) -> list[Table]:
    if transcode_unicode(head)[0].lstrip().startswith(b"<"):
        return []
    source = decompress_gzip(file.read(), options, is_user_file=True)
    if source.damage:
        log.add_problem(Code.INVALID_INPUT, ProblemKind.GZIP_INVALID, source.damage, lost=True)
    tables = read_tables(source, options, log)
    # Without a traffic column, a Parquet file may be a saved scan or crawl, which has its own reader.
    if not tables or (head.startswith(PARQUET_MAGIC) and _find_traffic_column(tables[0]) is None):
        return []
    return select_url_tables(tables, options.source.column)


def _find_traffic_column(table: Table) -> int | None:
    names = list(map(normalize_column_name, table.names[: table.cells.width]))
    matches = (index for pattern in _TRAFFIC_NAMES for index, name in enumerate(names) if re.fullmatch(pattern, name))
    # Search Console translates its column names, except CTR, and keeps their order.
    clicks = [1] if len(names) == 5 and names[3] == "ctr" else []
    return next((index for index in (*matches, *clicks) if not table.cells.dtypes[index].is_nested()), None)


def _convert_export(table: Table, options: Options, log: ProblemLog) -> pl.DataFrame:
    urls, index = get_urls(table, options.source.column), _find_traffic_column(table)
    counts = urls.clear(len(urls)) if index is None else table.get_text(index)
    rows = pl.DataFrame({"line": table.line_numbers, "loc": urls, "count": counts})
    if (reasons := find_exclusion_reasons(table, urls)) is not None:
        # A noindex page or a duplicate still has visitors to redirect.
        rows = rows.filter(~reasons.is_in([ExclusionReason.STATUS, ExclusionReason.CONTENT_TYPE]).fill_null(False))
    is_summary = pl.col("loc").str.contains(r"(?i)^(?:#|\(.*\)$|(?:grand )?totals?$)")
    rows = drop_invalid_urls(rows.filter(~is_summary), log, "row")
    traffic = _parse_counts(rows["count"])
    for line, text in rows.filter(traffic.is_null(), pl.col("count") != "-").select("line", "count").iter_rows():
        log.add_problem(
            Code.INVALID_INPUT, ProblemKind.TABLE_CELL_INVALID, "a traffic cell is not a number", line, text
        )
    return pl.DataFrame({"url": strip_tracking_parameters(rows["loc"]), "traffic": traffic})


def _parse_counts(texts: pl.Series) -> pl.Series:
    """Counts are whole numbers, so a separator before a last group of three digits separates thousands."""
    is_grouped = texts.str.contains(r"^[1-9]\d{0,2}(?:[,.'’\s]\d{2,3})*[,.'’\s]\d{3}(?:[.,]00?)?$")
    texts = update_where(texts, is_grouped, lambda grouped: grouped.str.replace_all(r"[.,]00?$|\D", ""))
    texts = texts.str.replace(",", ".").str.replace(r"(?i)\s*k$", "e3").str.replace(r"\s*M$", "e6")
    numbers = texts.cast(pl.Float64, strict=False).round().cast(pl.Int64, strict=False)
    return numbers.set(~numbers.is_between(0, 10**12).fill_null(True), None)
