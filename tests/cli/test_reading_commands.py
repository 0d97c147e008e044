import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import zipfile
from contextlib import suppress

import pytest

import siteatlas
from siteatlas.output import workbook
from tests.support.commands import run_process
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset
from tests.support.paths import ROOT
from tests.support.scenarios import Reply

EXAMPLE = ROOT / "examples" / "site"
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes or a terminal")


@pytest.mark.parametrize("extension", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_every_format_round_trips(cli, tmp_path, extension):
    video = '<video:video><video:thumbnail_loc>t</video:thumbnail_loc><video:tag>a, "b"</video:tag></video:video>'
    (tmp_path / "more.xml").write_text(
        build_urlset(build_entry("/v,é", f"<priority>0.50</priority>{video}")), encoding="utf-8"
    )
    sources, output_path = (EXAMPLE, tmp_path / "more.xml"), tmp_path / f"out.{extension}"
    assert cli("urls", *sources, "-o", output_path).status == 0
    assert siteatlas.scan(output_path).entries.drop("sitemap").equals(siteatlas.scan(*sources).entries.drop("sitemap"))


@pytest.mark.parametrize("extension", ["txt", "csv", "jsonl", "json", "parquet", "xlsx"])
def test_sitemap_without_entries(cli, tmp_path, extension):
    (tmp_path / "s.xml").write_text(build_urlset())
    assert cli("urls", tmp_path / "s.xml", "-o", tmp_path / f"out.{extension}").status == 0
    assert (tmp_path / f"out.{extension}").exists()


def test_json_reports_missing_documents(cli, site):
    server = site({"/s.xml": build_index("/a.xml", "{base}/missing.xml"), "/a.xml": build_urlset("/a")})
    result = cli("urls", f"{server.url}/s.xml", "-f", "json", "--columns", "loc,modified")
    report = json.loads(result.out)
    assert (result.status, report["entries"], report["complete"]) == (
        3,
        [{"loc": f"{SITE}/a", "modified": None}],
        False,
    )
    assert [(p["code"], p["parent"]) for p in report["problems"] if p["lost"]] == [("NOT_FOUND", f"{server.url}/s.xml")]
    assert result.err.splitlines()[-1] == "1 URL from 2 documents, 2 problems: INCOMPLETE"


def test_spreadsheets_keep_every_row_and_hold_no_formula(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 3)
    values = ["=1+1", "+1", "-1", "@SUM(A1)", "{=1}"]
    (source := tmp_path / "s.xml").write_text(
        build_urlset(*(build_entry("/a", f"<changefreq>{value}</changefreq>") for value in values))
    )
    rows = csv.DictReader(io.StringIO(cli("urls", source, "-f", "csv").out))
    assert [row["changefreq"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "{=1}"]
    cli("urls", source, "-o", tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        sheets = [archive.read(name) for name in archive.namelist() if "worksheets/sheet" in name]
    assert (len(sheets), any(b"<f" in sheet for sheet in sheets)) == (3, False)
    assert siteatlas.scan(tmp_path / "out.xlsx").entries["changefreq"].to_list() == values


def test_snapshot_of_several_batches(cli, tmp_path):
    cli("urls", EXAMPLE, EXAMPLE.with_name("site-next"), "-o", tmp_path / "out.parquet")
    assert siteatlas.scan(tmp_path / "out.parquet").entries.equals(
        siteatlas.scan(EXAMPLE, EXAMPLE.with_name("site-next")).entries
    )


def test_scan_that_fails_after_its_first_batch_writes_no_snapshot(cli, tmp_path):
    result = cli("urls", EXAMPLE, EXAMPLE / "about.html", "--strict", "-o", tmp_path / "out.parquet")
    assert (result.status, result.err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_failed_run_keeps_the_existing_output(cli, site, tmp_path):
    (output_path := tmp_path / "out.csv").write_text("kept")
    result = cli("urls", f"{site().url}/s.xml", "-o", output_path)
    assert (result.status, "NOT_FOUND" in result.err, output_path.read_text(), list(tmp_path.iterdir())) == (
        2,
        True,
        "kept",
        [output_path],
    )


@pytest.mark.parametrize("name", ["sitemap.xml", "urls.zip", "dist", "./example.com", "public/sitemap.xml"])
def test_missing_file_is_not_a_domain(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    result = cli("urls", name)
    assert (result.status, "no such file" in result.err) == (2, True)


def test_output_is_utf8_with_one_line_per_entry():
    data = build_urlset("/zero\u200bwidth", "/two\nlines", "/c1\x9b31m").encode()
    result = run_process("urls", "-", stdin=data, env={"PYTHONIOENCODING": "ascii", "LC_ALL": "C", "PYTHONUTF8": "0"})
    assert result.out.split("\n") == [f"{SITE}/zero\u200bwidth", f"{SITE}/two%0Alines", f"{SITE}/c1%C2%9B31m", ""]


def test_tree_by_sitemap(cli, site):
    server = site(
        {"/s.xml": build_index("{base}/mid.xml"), "/mid.xml": build_index("{base}/a.xml", "{base}/missing.xml")}
    )
    server.routes["/a.xml"] = build_urlset(build_entry("/a", "<lastmod>2026-05-01</lastmod>"), "/b")
    result = cli("tree", f"{server.url}/s.xml")
    assert (result.status, result.out.splitlines()[1:4]) == (
        3,
        [
            "└── mid.xml  (2 URLs, newest 2026-05-01, 1 failed)",
            "    ├── a.xml  (2 URLs, newest 2026-05-01)",
            "    └── missing.xml  FAILED: the server answered 404 Not Found",
        ],
    )
    [child] = json.loads(cli("tree", f"{server.url}/s.xml", "-f", "json", "--depth", 1).out)["tree"]["children"]
    assert (child["count"], child["failures"], child["children"]) == (2, 1, [])


def test_tree_by_path():
    pages = [
        "/",
        "/blog/",
        "/blog/2026/a/",
        "/blog/2026/b?from=/x/y",
        "/blog//extra/c",
        "/about",
        "http://other.example",
    ]
    root = siteatlas.tree(build_urlset(*pages), by="path").root
    other_host, main_host = root.children
    [blog] = main_host.children
    assert (root.count, other_host.name, main_host.count, blog.name, blog.count) == (
        7,
        "http://other.example/",
        6,
        "blog/",
        4,
    )
    assert [(node.name, node.count) for node in blog.children] == [("/extra/", 1), ("2026/", 2)]


def test_discover_prints_text_and_json(cli):
    assert cli("discover", EXAMPLE).out == f"{EXAMPLE / 'sitemap.xml'}\trobots.txt\tindex, 3 sitemaps\n"
    assert json.loads(cli("discover", EXAMPLE, "-f", "json").out)["sitemaps"][0]["foundBy"] == "robots.txt"


def test_import_and_help_load_no_large_library():
    code = "import sys; from siteatlas.cli.main import run_command; run_command(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"polars", "aiohttp", "lxml", "fastapi", "rich", "asyncio"}.intersection(loaded)


@requires_posix
def test_closed_pipe_prints_no_error(tmp_path):
    (tmp_path / "list").write_text("".join(f"{SITE}/{n}\n" for n in range(100_000)))
    command = [sys.executable, "-m", "siteatlas", "urls", tmp_path / "list"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@requires_posix
def test_ctrl_c_leaves_no_temporary_file(site, tmp_path):
    request_received = threading.Event()
    server = site({"*": lambda _: request_received.set() or Reply(stall=True)})
    command = [sys.executable, "-m", "siteatlas", "urls", f"{server.url}/s.xml", "-o", tmp_path / "out.txt"]
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731 - A background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        assert request_received.wait(30)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read().strip(), list(tmp_path.iterdir())) == (130, b"", [])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("format", ["text", "csv", "json", "parquet", "xlsx"])
def test_full_disk_is_an_error(format):
    result = run_process("urls", EXAMPLE, "-f", format, "-o", "/dev/full")
    assert (result.status, "No space left" in result.err, "Traceback" in result.err) == (2, True, False)


@requires_posix
def test_terminal_gets_progress_and_a_summary(tmp_path):
    terminal, replica = os.openpty()
    command = [sys.executable, "-m", "siteatlas", "urls", EXAMPLE, "-o", tmp_path / "out.txt"]
    chunks = []
    with subprocess.Popen(command, stderr=replica, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(replica)
        with suppress(OSError):  # Linux raises EIO once the process has exited.
            while chunk := os.read(terminal, 1 << 16):
                chunks.append(chunk)
    os.close(terminal)
    output = b"".join(chunks).decode()
    assert process.returncode == 0
    assert "4 of 4 sitemaps" in output
    assert "8 URLs from 4 documents" in output


def test_site_without_a_sitemap_is_read_with_follow_links(cli, site):
    pages = {"/": build_page(body='<a href="/a">Tea</a>'), "/a": build_page()}
    server = site({path: Reply(page.encode(), "text/html") for path, page in pages.items()})
    result = cli("urls", server.url)
    assert (result.status, "crawl the site with --follow-links" in result.err) == (2, True)
    result = cli("urls", server.url, "--follow-links")
    assert (result.status, result.out.split()) == (0, [f"{server.url}/", f"{server.url}/a"])
    assert "--follow-links does not apply" in cli("urls", EXAMPLE / "sitemap.xml", "--follow-links").err


@pytest.mark.parametrize(("entry", "status"), [("/a?x&y", 0), ("<url><loc>https://example.com/trunc</url x", 3)])
def test_workbook_with_problems_is_read_back_with_the_same_status(cli, tmp_path, entry, status):
    (tmp_path / "s.xml").write_text(build_urlset("/b", entry).removesuffix("</urlset>" if status else ""))
    original = cli("urls", tmp_path / "s.xml")
    cli("urls", tmp_path / "s.xml", "-o", tmp_path / "s.xlsx")
    result = cli("urls", tmp_path / "s.xlsx")
    assert (result.out, result.status) == (original.out, status)
