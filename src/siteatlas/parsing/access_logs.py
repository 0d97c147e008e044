"""Count the successful GET requests of an access log, a block of lines at a time. No client address is kept."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import IO, Any

import polars as pl

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.core.options import MIB
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.parsing.encoding import normalize_newlines
from siteatlas.parsing.tables.table import normalize_column_name

type LineParser = Callable[[pl.Series], pl.DataFrame]
"""Returns `method`, `url`, `status` and `host` for each line. `status` is null if a line is not a request."""

_BLOCK_BYTES = 8 * MIB
_SAMPLE_LINE_COUNT = 100
_MIN_MATCH_COUNT = 3  # A container's log starts with the server's own messages.
_COMMON_LINE = re.compile(r'(.{0,500}?)\[\d[^\]]{9,40}\]([^"]{1,200})"(?:[^"\\]|\\.)*+" \d{3}\b')
_JSON_KEY = re.compile(r"[\w.@ -]+")  # Any other would need escaping in a JSONPath.
_W3C_HEADER = re.compile(r"(?m)^#Fields: *(.* cs-uri-stem .*)")
_W3C_FIELDS = {
    "method": ("cs-method",),
    "url": ("cs-uri-stem",),
    "query": ("cs-uri-query",),
    "status": ("sc-status",),
    "host": ("x-host-header", "cs-host", "cs(Host)"),
}
# The normalized keys that nginx, Apache, Caddy, Traefik, Cloudflare, Google Cloud and Elastic use, by preference.
_JSON_KEYS = {
    "url": "requesturi clientrequesturi requesturl urloriginal requestpath request requestline url uri path urlpath",
    "status": "status statuscode edgeresponsestatus downstreamstatus responsestatus httpstatus httpresponsestatuscode "
    "code response",
    "method": "method requestmethod httpmethod httprequestmethod clientrequestmethod verb",
    "host": "httphost clientrequesthost requesthost vhost host servername",
    "query": "args query querystring",
    "time": "time timestamp ts timelocal timeiso8601",
}


def detect_log_format(head: bytes) -> LineParser | None:
    """Return the parser for a log that starts with `head`, or None if it is not an access log."""
    text = normalize_newlines(head).decode("utf-8-sig", "replace")
    if header := _W3C_HEADER.search(text):
        return partial(_parse_w3c_lines, names=header[1].split())
    lines = [line for line in text.split("\n") if line.strip()][:_SAMPLE_LINE_COUNT]
    matches = [match for match in map(_COMMON_LINE.match, lines) if match and not match[1].startswith("{")]
    if matches and len(matches) >= min(_MIN_MATCH_COUNT, len(lines) / 2):
        prefix = matches[0][1]
        return partial(_parse_common_lines, has_host=len(prefix.split()) == 4, quote_count=prefix.count('"'))
    key_paths: dict[str, tuple[str, ...]] = {}
    for line in lines:
        with suppress(ValueError, RecursionError):
            key_paths = dict(_iter_key_paths(json.loads(line))) | key_paths
    fields = {
        field: path
        for field, keys in _JSON_KEYS.items()
        if (path := next(filter(None, map(key_paths.get, keys.split())), None))
    }
    # A crawler's export also has a URL and a status.
    is_log = fields.keys() >= {"url", "status"} and (fields.keys() & {"method", "time"} or fields["url"] != ("url",))
    return partial(_parse_json_lines, fields=fields) if is_log else None


def _iter_key_paths(record: Any, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each scalar's path, under its key and under its last two keys. Outer keys come last, and so win."""
    members = [item for item in record.items() if _JSON_KEY.fullmatch(item[0])] if isinstance(record, dict) else []
    for key, value in sorted(members, key=lambda member: not isinstance(member[1], dict)):
        if isinstance(value, dict):
            yield from _iter_key_paths(value, (*parents, key))
        elif isinstance(value, str | int):
            yield normalize_column_name("".join((*parents[-1:], key))), (*parents, key)
            yield normalize_column_name(key), (*parents, key)


def _parse_common_lines(lines: pl.Series, has_host: bool, quote_count: int) -> pl.DataFrame:
    """`quote_count` is the number of quotes before the request line."""
    if lines.str.contains('\\"', literal=True).any():  # Apache escapes a quote with a backslash.
        lines = lines.str.replace_many(["\\\\", '\\"'], ["%5C", "%22"])
    before, *_, request, after = lines.str.splitn('"', quote_count + 3).struct.unnest()
    method, url, _ = request.str.splitn(" ", 3).struct.unnest()
    host = before.str.splitn(" ", 2).struct[0] if has_host else None
    status = after.str.slice(1, 3).cast(pl.UInt16, strict=False)
    return pl.DataFrame({"method": method, "url": url, "status": status}).with_columns(host=pl.lit(host, pl.String))


def _parse_w3c_lines(lines: pl.Series, names: list[str]) -> pl.DataFrame:
    """The extended format of IIS and CloudFront. `names` are those of its `#Fields` line."""
    cells = lines.filter(~lines.str.starts_with("#")).str.replace_all("\t", " ", literal=True).str.split(" ")
    indices = {field: [names.index(key) for key in keys if key in names] for field, keys in _W3C_FIELDS.items()}
    return _build_requests(
        {field: cells.list.get(found[0], null_on_oob=True) for field, found in indices.items() if found}
    )


def _parse_json_lines(lines: pl.Series, fields: Mapping[str, tuple[str, ...]]) -> pl.DataFrame:
    try:
        records = lines.str.json_decode(_build_struct_dtype(list(fields.values())))
        values = {
            field: reduce(lambda parent, key: parent.struct.field(key), path, records) for field, path in fields.items()
        }
    except pl.exceptions.PolarsError:  # One invalid line or value fails that call. These slower ones make it null.
        values = {
            field: lines.str.json_path_match("$" + "".join(f"['{key}']" for key in path))
            for field, path in fields.items()
        }
    return _build_requests(values)


def _build_requests(fields: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Return the columns of a `LineParser`. The `url` field may be a whole request line, or lack its query."""
    values = {name: pl.col(name) if name in fields else pl.lit(None, pl.String) for name in _JSON_KEYS}
    parts = values["url"].str.splitn(" ", 3)
    is_request_line = values["url"].str.contains(r"^[A-Z]+ ")
    url = pl.when(is_request_line).then(parts.struct[1]).otherwise(values["url"])
    query = values["query"].str.strip_prefix("?")
    return pl.DataFrame(fields).select(
        method=pl.when(is_request_line).then(parts.struct[0]).otherwise(values["method"].fill_null("GET")),
        url=pl.when(~url.str.contains("?", literal=True), ~query.is_in(["", "-"]))
        .then(url + "?" + query)
        .otherwise(url),
        status=values["status"].cast(pl.UInt16, strict=False),
        host=values["host"],
    )


def _build_struct_dtype(paths: list[tuple[str, ...]]) -> pl.DataType:
    if () in paths:
        return pl.String()
    keys = dict.fromkeys(path[0] for path in paths)
    return pl.Struct({key: _build_struct_dtype([path[1:] for path in paths if path[0] == key]) for key in keys})


def count_requests(
    file: IO[bytes], parse_lines: LineParser, clean_urls: Callable[[pl.Series], pl.Series], log: ProblemLog
) -> pl.DataFrame:
    """Return `host`, `url` and `traffic`. `clean_urls` merges variants, and gives null for a URL to leave out."""
    counts = [pl.DataFrame(schema={"host": pl.String, "url": pl.String, "traffic": pl.Int64})]
    invalid_count = 0
    for block in _iter_blocks(file, log):
        lines = (
            pl.Series([normalize_newlines(block).decode("utf-8-sig", "replace")])
            .str.split("\n")
            .explode()
            .str.strip_chars()
        )
        requests = parse_lines(lines.filter(lines != ""))
        invalid_count += requests["status"].null_count()
        successes = requests.filter(pl.col("status").is_in([200, 304]), pl.col("method").is_in(["GET", "get"]))
        rows = successes.group_by("host", "url").agg(traffic=pl.len().cast(pl.Int64))
        counts.append(rows.with_columns(url=clean_urls(rows["url"])).drop_nulls("url"))
        # Merging whenever the size has doubled keeps memory in proportion to the distinct URLs, in linear time.
        if sum(map(len, counts)) > 2 * len(counts[0]):
            counts = [pl.concat(counts).group_by("host", "url").sum()]
    if invalid_count:  # The lines are not quoted, because they may contain a client's address.
        reason = f"lines that are not requests in the log's format were skipped: {invalid_count:,}"
        log.add_problem(Code.INVALID_INPUT, ProblemKind.TEXT_LINE_INVALID, reason)
    return pl.concat(counts)


def _iter_blocks(file: IO[bytes], log: ProblemLog) -> Iterator[bytes]:
    pending = bytearray()
    try:
        # Small reads keep the lines before a decompression error.
        while data := file.read(64 * 1024):
            pending += data
            if len(pending) >= _BLOCK_BYTES:
                end = pending.rfind(b"\n") + 1 or len(pending)
                yield bytes(pending[:end])
                del pending[:end]
    except EOFError:
        log.add_problem(Code.INVALID_INPUT, ProblemKind.GZIP_INVALID, "the gzip data ends early", lost=True)
        del pending[pending.rfind(b"\n") + 1 :]
    yield bytes(pending)
