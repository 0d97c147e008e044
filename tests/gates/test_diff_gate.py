import json
import re
import subprocess
import sys

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_urlset
from tests.support.scenarios import Reply

PAGES = ["/", "/a", "/about", "/old/1", "/old/é", *(f"/p/{n}" for n in range(5))]


@pytest.fixture
def run_gate(cli, tmp_path):
    def run_diff(after, *options, before=PAGES, allow=None):
        for name, entries in (("before.xml", before), ("after.xml", after)):
            (tmp_path / name).write_text(build_urlset(*entries), encoding="utf-8")
        if allow is not None:
            (tmp_path / "allow.txt").write_bytes(allow if isinstance(allow, bytes) else allow.encode())
            options += ("--allow", tmp_path / "allow.txt")
        return cli("diff", tmp_path / "before.xml", tmp_path / "after.xml", *options)

    return run_diff


def drop_pages(*paths):
    return [page for page in PAGES if page not in paths]


CHANGES = {
    "removed": drop_pages("/a"),
    "added": [*PAGES, "/new"],
    "changed": [build_entry("/a", "<priority>1</priority>"), *drop_pages("/a")],
    "duplicates": [*PAGES, "/a#again"],
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_gate_fails_only_for_its_own_change(run_gate, change):
    assert run_gate(CHANGES[change]).status == 0
    statuses = {name: run_gate(CHANGES[change], "--fail-on", name).status for name in (*CHANGES, "any")}
    assert statuses == {name: int(name in (change, "any")) for name in statuses}


@pytest.mark.parametrize(("limit", "status"), [("2", 0), ("1", 1), ("0", 1), ("20%", 0), ("19.9%", 1)])
def test_max_removed(run_gate, limit, status):
    assert run_gate(drop_pages("/a", "/about"), "--max-removed", limit).status == status


@pytest.mark.parametrize(
    "options",
    [
        *(("--max-removed", limit) for limit in ("-1", "0.5", "101%", "nan%", "1,000", "")),
        *(("--fail-on", name) for name in ("remove", "")),
        ("--allow", "absent.txt"),
        ("--redirects", "absent.txt"),
    ],
)
def test_invalid_gate_option_is_a_usage_error(run_gate, options):
    run = run_gate(PAGES, *options)
    assert (run.status, run.out) == (2, "")
    assert options[0] in run.err


@pytest.mark.parametrize(
    ("allow", "removed", "status"),
    [
        ("/a", ["/a"], 0),
        ("/a", ["/a", "/about"], 1),
        ("/", ["/a"], 1),
        (f"{SITE}/a", ["/a"], 0),
        (f"{SITE}/old", ["/old/1"], 1),
        ("/old/%c3%a9", ["/old/é"], 0),
        ("/old/", ["/old/1", "/old/é"], 0),
        ("# retired\n\n  /old/*  # in May\nre:/a(bout)?$", ["/old/1", "/a", "/about"], 0),
        ("/old/é\r\n/a\r\n".encode("utf-16"), ["/old/é", "/a"], 0),
        ("\ufeff/a\r", ["/a"], 0),
        ("", ["/a"], 1),
        ("example.com", ["/a"], 1),
        *((pattern, ["/a"], 2) for pattern in ("*", "/*", "re:", "re:/old|", "re:(")),
    ],
)
def test_allow(run_gate, allow, removed, status):
    assert run_gate(drop_pages(*removed), "--fail-on", "removed", allow=allow).status == status


def test_the_library_takes_the_same_gates():
    sides = build_urlset(*PAGES), build_urlset(*drop_pages("/a", "/old/1"))
    assert siteatlas.diff(*sides).verdict is None
    assert siteatlas.diff(*sides, max_removed=1, allow=["/old/*"]).passed
    assert siteatlas.diff(*sides, max_removed=0, allow=["/old/*"]).verdict.failures[0].urls == (f"{SITE}/a",)


def test_allowlist_saved_by_a_spreadsheet(tmp_path):
    (allowlist := tmp_path / "allow.csv").write_text('Old URL\r\n"/a,b"\r\n"/c/*"  # Sold out\r\nurl\r\n')
    before = [SITE + path for path in ("/", "/a,b", "/c/1", "/curl", "/Old URL")]
    verdict = siteatlas.diff(before, before[:1], allow=allowlist).verdict
    assert [failure.urls for failure in verdict.failures] == [(f"{SITE}/Old URL",)]


def test_unused_allowlist_line_is_reported(run_gate):
    run = run_gate(drop_pages("/about"), allow="/abuot")
    assert run.status == 1
    assert "no removed page matches line 1 (/abuot)" in run.out
    assert run.out.endswith(f"Gate failed: 1 page removed\n  ! {SITE}/about\n")


def test_gate_with_empty_input_fails(run_gate):
    assert run_gate(PAGES, before=[]).status == 0
    assert run_gate(PAGES, "--fail-on", "removed", before=[]).status == 1
    assert run_gate([], "--fail-on", "added").status == 1
    assert run_gate(["/other"], "--fail-on", "changed").status == 1
    assert "that pass the filters" in run_gate(PAGES, "--fail-on", "removed", "--include", "/typo/").out


def test_a_closed_pipe_does_not_hide_a_failed_gate(tmp_path):
    (tmp_path / "a.xml").write_text(build_urlset(*(f"/{n}" for n in range(20_000))))
    (tmp_path / "b.xml").write_text(build_urlset("/0"))
    arguments = ["diff", "a.xml", "b.xml", "-f", "json", "--no-moves", "--fail-on", "removed"]
    with subprocess.Popen([sys.executable, "-m", "siteatlas", *arguments], cwd=tmp_path, stdout=subprocess.PIPE) as run:
        run.stdout.close()
        assert run.wait() == 1


def test_unredirected_by_a_file_prints_the_lines_to_add(run_gate, tmp_path):
    (rules := tmp_path / "_redirects").write_text("/old/* /new/:splat 301\n")
    after = [*drop_pages("/old/1", "/about"), "/new/1", "/about/"]
    options = ("--fail-on", "unredirected", "--redirects", rules)
    run = run_gate([*drop_pages("/old/1"), "/new/1"], *options)
    assert (run.status, run.out.splitlines()[-1]) == (0, "Gate passed")
    run = run_gate([*drop_pages("/old/1", "/about"), "/new/1", "/about.html"], *options, "-f", "json")
    verdict = json.loads(run.out)["gate"]
    assert (run.status, verdict["failures"][0]["examples"]) == (1, [f"{SITE}/about"])
    assert any(line.split()[:2] == ["/about", "/about.html"] for line in verdict["linesToAdd"])
    assert run_gate(after, *options, allow="/about").status == 0


def test_unredirected_across_origins_requires_a_mode_and_queries_the_server(site, cli):
    old = site({"/sitemap.xml": build_urlset(build_entry("{base}/a"), build_entry("{base}/b"))})
    new = site({"/sitemap.xml": build_urlset(build_entry("{base}/a")), "/a": "<html></html>"})
    arguments = ("diff", old.url, new.url, "--fail-on", "unredirected")
    run = cli(*arguments)
    assert (run.status, old.requests, new.requests) == (2, [], [])
    assert "--preview" in run.err
    assert cli(*arguments, "--preview").status == 1
    new.routes["/b"] = Reply(status=301, headers={"Location": "/a"})
    assert cli(*arguments, "--preview").status == 0


@pytest.mark.parametrize(("platform", "status"), [("netlify", 0), ("cloudflare-pages", 1), (None, 1), ("vercel", 2)])
def test_platform_selects_the_matching_rules(run_gate, tmp_path, platform, status):
    (rules := tmp_path / "_redirects").write_text("/about/ /a 301\n")
    run = run_gate(drop_pages("/about"), "--redirects", rules, *(("--platform", platform) if platform else ()))
    assert run.status == status
    assert platform or "--platform" in run.out


@pytest.mark.parametrize("format", ["text", "markdown", "github", "json"])
def test_report_gives_the_reason_for_an_unredirected_page(run_gate, tmp_path, format):
    (rules := tmp_path / "_redirects").write_text("/about /nowhere 301\n")
    run = run_gate(drop_pages("/about"), "--redirects", rules, "-f", format)
    assert run.status == 1
    assert re.search(r"example.com/about\S* .*/nowhere", run.out)


def test_allowlist_with_thousands_of_patterns():
    before = [f"{SITE}/section-{number}/page" for number in range(3_000)]
    allow = [f"/section-{number}/*" for number in range(2, 3_001)]
    verdict = siteatlas.diff(before, before[:1], allow=allow, moves=False).verdict
    assert verdict.failures[0].urls == (before[1],)
    assert verdict.notes[-1].endswith("no removed page matches line 2999 (/section-3000/*)")
