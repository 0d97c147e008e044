"""Exit statuses under closed pipes, failed writes and unusual environments, and outputs that are also inputs."""

import sys

import pytest

from tests.support.commands import run_shell
from tests.support.documents import SITE, build_index, build_urlset, write_files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    files = {
        "old.txt": "".join(f"{SITE}/p{index}\n" for index in range(20_000)),
        "new.txt": f"{SITE}/\n",
        "site/sitemap.xml": build_index(f"{SITE}/pages.xml"),
        "site/pages.xml": build_urlset("/a"),
        "cut.xml": build_urlset("/a", "/b")[:-25],
    }
    monkeypatch.chdir(tmp_path)
    return write_files(tmp_path, files)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("urls old.txt", 0),
        ("urls old.txt -f parquet", 0),
        ("urls old.txt cut.xml -f csv 2>&1", 3),
        ("check new.txt", 0),
        ("diff old.txt new.txt --fail-on removed -f csv", 1),
    ],
)
def test_closed_pipe_does_not_change_the_status(workspace, arguments, expected):
    assert run_shell(f"siteatlas {arguments} | true").status == expected


@pytest.mark.parametrize(
    "script",
    [
        "ulimit -f 8; PYTHONUNBUFFERED=1 siteatlas urls old.txt > out.txt",
        "ulimit -f 8; siteatlas diff old.txt new.txt --fail-on removed -f json > out.txt",
        "ulimit -f 8; siteatlas urls old.txt -f csv > out.txt",
        "siteatlas urls new.txt >&-",
        "siteatlas rules >&-",
        "siteatlas urls - <&-",
    ],
)
def test_failed_input_or_output_is_status_2(workspace, script):
    result = run_shell(script)
    assert (result.status, result.err.startswith("error: "), "unexpected" in result.err) == (2, True, False)


def test_closed_streams_that_are_not_needed_change_nothing(workspace):
    assert run_shell("siteatlas urls cut.xml -o out.txt <&- >&- 2>&-").status == 3
    assert (workspace / "out.txt").read_text() == f"{SITE}/a\n"


@pytest.mark.parametrize("descriptor_limit", [5, 7, 12])
def test_low_descriptor_limit_gives_a_result_or_an_error(workspace, descriptor_limit):
    result = run_shell(f"ulimit -n {descriptor_limit}; siteatlas urls site")
    assert "Traceback" not in result.err
    assert (result.status, result.out) == (0, f"{SITE}/a\n") or (result.status, "open files" in result.err) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        "urls new.txt -o ./new.txt",
        "check new.txt -o link.txt",
        "tree new.txt -o new.txt",
        "diff old.txt site --allow new.txt -o new.txt",
        "redirects old.txt new.txt -f csv -o new.txt",
        "urls site -f text -o site/pages.xml",
        "urls site/sitemap.xml -f text -o site/pages.xml",
    ],
)
def test_output_that_is_an_input_is_refused(workspace, cli, arguments):
    (workspace / "link.txt").symlink_to("new.txt")
    expected = {path: path.read_bytes() for path in workspace.rglob("*.*")}
    result = cli(*arguments.split())
    assert (result.status, "also an input" in result.err) == (2, True)
    assert {path: path.read_bytes() for path in workspace.rglob("*.*")} == expected


def test_output_that_is_standard_input_is_refused(workspace):
    assert run_shell("siteatlas urls - -f json -o new.txt < new.txt").status == 2
    assert (workspace / "new.txt").read_text() == f"{SITE}/\n"
