"""Traffic from access logs and exports."""

import gzip
import io
import json
import zipfile
from unittest.mock import patch

import pytest

from siteatlas import SitemapError
from siteatlas.core.options import Options
from siteatlas.parsing import access_logs
from siteatlas.parsing.traffic import read_traffic
from tests.support.documents import SITE, build_urlset
from tests.support.fuzzing import run_fuzzer
from tests.support.tables import build_parquet, build_workbook

CLIENT = "203.0.113.9"
REQUESTS = [
    ("GET", "/a", 200),
    ("GET", "/a?utm_source=mail&gclid=1", 304),
    ("GET", "/a;jsessionid=7F?", 200),
    ("GET", "/wp-login.php?action=x", 200),
    ("GET", "/b?id=7&fbclid=x&page=2", 200),
    ("GET", "/b?id=7&page=2", 200),
    ("GET", "/guide.pdf", 200),
    ("GET", "/site.css?v=3", 200),
    ("GET", "/robots.txt", 200),
    ("GET", "/_next/image?url=a", 200),
    ("GET", "/wp-login.php", 404),
    ("GET", "/moved", 301),
    ("GET", "/error", 500),
    ("POST", "/form", 200),
]
EXPECTED = [("/a", 3), ("/b?id=7&page=2", 2), ("/guide.pdf", 1)]


def format_common(method, url, status):
    return f'{CLIENT} - - [10/Oct/2026:13:55:36 +0000] "{method} {url} HTTP/1.1" {status} 12'


def format_split_query(method, url, status):
    path, _, query = url.partition("?")
    return json.dumps({"host": CLIENT, "method": method, "uri": path, "args": query, "status": status})


def format_w3c(method, url, status):
    path, _, query = url.partition("?")
    header = "#Fields: date cs-method cs-uri-stem cs-uri-query c-ip sc-status"
    return f"{header}\r\n2026-10-10 {method} {path} {query or '-'} {CLIENT} {status}"


LINE_FORMATS = {
    "common": format_common,
    "combined": lambda *request: format_common(*request) + r' "-" "Bot \" 200 \"GET /forged HTTP/1.1\""',
    "vhost": lambda *request: f"www.example.com:443 {format_common(*request)}",
    "syslog": lambda *request: f"Oct 10 13:55:36 web nginx[12]: {format_common(*request)}",
    "quoted-client": lambda *request: f'"{CLIENT}, 10.0.0.1" {format_common(*request)}',
    "field-after-time": lambda *request: format_common(*request).replace("] ", "] example.com "),
    "w3c": format_w3c,
    "elastic": lambda method, url, status: json.dumps(
        {"http.request.method": method, "url.original": url, "http.response.status_code": status}
    ),
    "nginx": lambda method, url, status: json.dumps({"request": f"{method} {url} HTTP/2.0", "status": str(status)}),
    "split-query": format_split_query,
    "caddy": lambda method, url, status: json.dumps(
        {
            "ts": 1.5,
            "request": {"remote_ip": CLIENT, "method": method, "host": "a.example", "uri": url},
            "status": status,
        }
    ),
    "cloudflare": lambda method, url, status: json.dumps(
        {"ClientRequestMethod": method, "ClientRequestURI": url, "EdgeResponseStatus": status}
    ).replace("/", r"\/"),
}


def read_bytes(data):
    return read_traffic(io.BytesIO(data.encode() if isinstance(data, str) else data), Options())


def build_archive(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


def build_log(format_line, requests=REQUESTS):
    return "".join(f"{format_line(*request)}\r\n" for request in requests).encode()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("name", LINE_FORMATS)
def test_a_log_gives_the_successful_page_requests(name, compress):
    result = read_bytes(compress(build_log(LINE_FORMATS[name])))
    assert (result.table.rows(), result.problems) == (EXPECTED, ())


@pytest.mark.parametrize("name", ["common", "caddy"])
def test_invalid_lines_are_counted_and_not_quoted(name):
    data = build_log(LINE_FORMATS[name])
    result = read_bytes(f"{CLIENT} \xff\n[1]\n".encode("latin-1") + data + data[:40])
    [problem] = result.problems
    assert result.table.rows() == EXPECTED
    assert problem.message.endswith("skipped: 3")
    assert CLIENT not in repr(problem)


def test_a_value_of_another_type_skips_only_its_line():
    result = read_bytes(build_log(LINE_FORMATS["nginx"]) + b'{"request": {"id": 1}, "status": [200]}')
    assert (result.table.rows(), result.problems[0].message[-10:]) == (EXPECTED, "skipped: 1")


def test_a_log_may_start_with_server_messages():
    result = read_bytes(b"2026/10/10 13:55:36 [notice] 1#1: start worker\n" * 30 + build_log(format_common))
    assert result.table.rows() == EXPECTED


def test_counts_are_summed_across_blocks():
    with patch.object(access_logs, "_BLOCK_BYTES", 1):
        result = read_bytes(build_log(format_common) * 500)
    assert (result.table.rows(), result.problems) == ([(url, 500 * count) for url, count in EXPECTED], ())


def test_a_log_of_several_sites_keeps_their_hosts():
    line = format_common("GET", r"/caf\xC3\xA9", 200)
    result = read_bytes(f"a.example:443 {line}\nb.example:80 {line}\n")
    assert result.table["url"].to_list() == ["https://a.example/caf%C3%A9", "https://b.example/caf%C3%A9"]


def test_a_truncated_gzip_log_is_incomplete_and_a_corrupt_one_is_refused():
    data = gzip.compress(build_log(format_common) * 500, 0)
    result = read_bytes(data[:-1000])
    assert (result.table["url"].to_list(), result.complete) == ([url for url, _ in EXPECTED], False)
    with pytest.raises(SitemapError, match="corrupt"):
        read_bytes(data[:-8] + bytes(8))


@pytest.mark.parametrize(
    "export",
    [
        f"Top pages,Clicks,Impressions,CTR\n{SITE}/a,1200,9000,2%\n{SITE}/a#top,34,1,1%\n{SITE}/b,5,99999,1%\n",
        f"Die häufigsten Seiten;Impressionen;Klicks\n{SITE}/a;9;1.234\n{SITE}/b;9;5\n",
        '# Pages\nFull page URL,Users,Views\nexample.com/a?utm_id=1,1,"1,234"\n(not set),1,1\nexample.com/b,1,5',
        "Hostname\tPage path\tSessions\nexample.com\t/a\t1\u202f234\nexample.com\t/b\t5.0\n",
        f"Address,Status Code,GA4 Sessions\n{SITE}/a,200,1234\n{SITE}/gone,404,7\n{SITE}/b,200,5\n",
        f'{{"url": "{SITE}/a", "status": 200, "hits": 1234}}\n{{"url": "{SITE}/b", "status": 200, "hits": 5}}',
        build_workbook(
            Queries=[["Top queries", "Clicks"], ["tea", 9]],
            Pages=[["Top pages", "Clicks"], [f"{SITE}/a", 1234], [f"{SITE}/b", 5]],
        ),
        f"上位のページ,クリック数,表示回数,CTR,掲載順位\n{SITE}/a,1234,9000,2%,1\n{SITE}/b,5,99999,1%,2\n",
        f"Label,Pageviews,Metadata: url\n/a,1234,{SITE}/a\n/b,5,{SITE}/b\n".encode("utf-16"),
        build_archive(
            Queries="Top queries,Clicks\ntea,9\n",
            Pages=f"Top pages,Clicks\n{SITE}/a,1234\n{SITE}/b,5\n",
            Filters=f"Filter,Value\nSearch type,Web\nDate,Last 3 months\nPage,+{SITE}/\n",
        ),
        build_parquet({"page": [f"{SITE}/b", f"{SITE}/a"], "clicks": [5, 1234]}),
    ],
    ids=range(11),
)
def test_an_export_gives_its_traffic_column(export):
    result = read_bytes(export)
    assert (result.table.rows(), result.problems) == ([(f"{SITE}/a", 1234), (f"{SITE}/b", 5)], ())


def test_missing_traffic_is_null_and_invalid_traffic_is_reported():
    assert read_bytes("url,title\n/a,Tea\n").table.rows() == [("/a", None)]
    result = read_bytes("url,views\n/a,many\n/b,1.2K\n/c,\n")
    assert result.table.rows() == [("/b", 1200), ("/a", None), ("/c", None)]
    assert [(problem.line, problem.value) for problem in result.problems] == [(2, "many")]


@pytest.mark.parametrize(
    "data", [build_urlset("/a,b", "/c,d"), f"{SITE}/a\n", "", build_parquet({"loc": [SITE]})], ids=range(4)
)
def test_an_ordinary_source_is_not_read(data):
    assert read_bytes(data) is None


def test_fuzz_traffic():
    samples = [
        *map(build_log, LINE_FORMATS.values()),
        b'Page,Views\n/a,"1,234"\n',
        gzip.compress(build_log(format_common)),
        build_archive(Pages="Page,Views\n/a,1\n"),
    ]
    run_fuzzer(read_bytes, samples, rb'{ } [ ] : , null {"a":1} \x \ud800 ? # &'.split(), iterations=40)
