import csv
import io
import json
import re
from pathlib import Path

import fastexcel
import pytest
from markdown_it import MarkdownIt

import siteatlas
from siteatlas.comparison.renderers import json as json_report
from siteatlas.comparison.renderers.github import render_diff_annotations
from siteatlas.output import github, markdown
from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.paths import ROOT

EXAMPLE = (ROOT / "examples" / "site", ROOT / "examples" / "site-next")
UNSAFE_URLS = [
    f"{SITE}/{text}" for text in ("a|b", "`x`<img src=x>", "[a](b)\\|", "\x1b[31m\u202e\x85q", "a\n::error::b")
]


def render_html(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def test_bulk_lastmod_change_is_one_line(site, cli):
    def build_dated_urlset(date, *paths):
        return build_urlset(*(build_entry(path, f"<lastmod>{date}</lastmod>") for path in paths))

    now = "2026-05-05T10:00:00Z"
    old = site({"/sitemap.xml": build_dated_urlset("2026-01-01", "/a", "/b")})
    new = site(
        {
            "/sitemap.xml": build_index("/1.xml", "/2.xml"),
            "/1.xml": build_dated_urlset(now, "/b"),
            "/2.xml": build_dated_urlset(now, "/a"),
        }
    )
    for format in ("text", "markdown", "github"):
        run = cli("diff", old.url, new.url, "--fail-on", "removed,added", "-f", format)
        assert (run.status, run.out.count("lastmod"), f"{SITE}/a" in run.out) == (0, 1, False)
        assert "lastmod moved together on all 2 pages, to 2026-05-05" in run.out


def test_many_moves_are_shown_as_their_rule():
    old = [f"{SITE}/blog/{2020 + n % 5}/post-{n}" for n in range(1204)]
    result = siteatlas.diff(old, [f"{SITE}/articles/post-{n}" for n in range(1204)])
    assert "/blog/{year}/* → /articles/*, 1,204 pages" in result.to_text()
    assert "post-" not in result.to_text() + result.to_markdown()
    assert result.summary.moved == result.summary.removed == result.summary.added == 1204


@pytest.mark.parametrize("limit", [markdown.MAX_COMMENT_BYTES, 2_000])
def test_markdown_is_within_limit_and_counts_omitted_rows(limit):
    old, new = ([f"{SITE}/{word}/製品-{n}" for n in range(3000)] for word in ("old", "new"))
    text = siteatlas.diff(old, new, moves=False).to_markdown(limit)
    assert limit - 200 < len(text.encode()) <= limit
    omitted_counts = [int(count.replace(",", "")) for count in re.findall(r"_([\d,]+) more rows left out", text)]
    assert [3000 - count for count in omitted_counts] == [text.count("/old/製品"), text.count("/new/製品")]


def test_untrusted_text_is_escaped_in_every_format(cli, tmp_path):
    (before := tmp_path / "@team *a*.jsonl").write_text("\n".join(json.dumps({"loc": loc}) for loc in UNSAFE_URLS))
    (after := tmp_path / "b.txt").write_text(f"{SITE}/")
    out = {
        f: cli("diff", before, after, "-f", f, "--fail-on", "any")
        for f in ("text", "markdown", "github", "csv", "json")
    }
    assert [entry["loc"] for entry in json.loads(out.pop("json").out)["removed"]] == UNSAFE_URLS
    for run in out.values():
        assert not re.search("[\x1b\u202e\x85]|\n::error::b", run.out + run.err)
    html = render_html(out["markdown"].out)
    assert not re.search("<img|<a |<em>|@team", html)
    for cell in ("a|b</code>", "`x`&lt;img src=x&gt;</td>", "[a](b)\\|</td>"):
        assert f"{SITE}/{cell}" in html


def test_colour_is_for_terminals():
    result = siteatlas.diff(*EXAMPLE)
    assert "\x1b[31m" in result.to_text(colour=True)
    assert "\x1b" not in result.to_text()
    assert re.search(r"^/blog/ +0 +3 +3 +0$", result.to_text(), re.M)
    assert "4 added" in repr(result) and "summer-sale" in result._repr_html_()


def test_github_annotates_and_writes_the_step_summary(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    summary.write_text("earlier\n")
    run = cli("diff", *EXAMPLE, "-f", "github", "--fail-on", "removed")
    assert all(line.startswith("::") for line in run.out.splitlines())
    assert f"::error title=Sitemap gate failed::4 pages removed%0A{SITE}/summer-sale.html" in run.out
    assert summary.read_text(encoding="utf-8").startswith("earlier\n**Sitemap diff:**")
    assert (
        github.format_annotation("error", ["%20", "b"], "a:b,c", "f", 2)
        == "::error file=f,line=2,title=a%3Ab%2Cc::%2520%0Ab"
    )


def test_spreadsheets_have_a_row_for_every_change(cli, tmp_path):
    rows = list(csv.DictReader(io.StringIO(cli("diff", *EXAMPLE, "-f", "csv").out)))
    assert [row["change"] for row in rows] == ["removed"] * 4 + ["added"] * 4 + ["changed"]
    assert rows[1]["moved_to"] == f"{SITE}/articles/brewing-green-tea.html"
    assert [rows[-1][name] for name in ("field", "before", "after")] == ["lastmod", "2026-08-30", "2026-11-20"]
    assert cli("diff", EXAMPLE[0], EXAMPLE[0], "-f", "csv").out.startswith("change,url,")
    assert cli("diff", *EXAMPLE, "-o", tmp_path / "d.xlsx").status == 0
    workbook = fastexcel.read_excel(tmp_path / "d.xlsx")
    assert workbook.sheet_names == ["Summary", "Removed", "Added", "Changed", "Rules"]
    assert workbook.load_sheet("Removed").height == 4


def test_a_cell_is_never_a_formula(cli, tmp_path):
    for name, value in (("a.xml", "daily"), ("b.xml", "=1+1")):
        (tmp_path / name).write_text(build_urlset(build_entry("/a", f"<changefreq>{value}</changefreq>")))
    assert ",daily,'=1+1," in cli("diff", tmp_path / "a.xml", tmp_path / "b.xml", "-f", "csv").out


def test_html_is_one_file(cli, tmp_path):
    assert cli("diff", *EXAMPLE, "-o", page := tmp_path / "d.html").status == 0
    assert Path(page).read_text(encoding="utf-8").lower().startswith("<!doctype html>")


def test_json_does_not_depend_on_batch_size(monkeypatch):
    old = [{"loc": f"{SITE}/{n % 7}", "priority": n % 2 or None, "lastmod": n % 3 or None} for n in range(20)]
    new = [{"loc": f"{SITE}/{n}", "changefreq": 'a"b' if n % 2 else None} for n in range(2, 12)]
    result = siteatlas.diff(old, new)
    whole = result.to_dict()
    monkeypatch.setattr(json_report, "BATCH_SIZE", 2)
    assert result.to_dict() == whole
    assert whole["changed"][1]["fields"] == {
        "changefreq": {"before": None, "after": 'a"b'},
        "priority": {"before": "1", "after": None},
    }


@pytest.mark.parametrize("character", ["a", "%", "😀"])
def test_annotations_are_within_the_length_limit(character):
    old = [f"{SITE}/{index}/{character * 400}" for index in range(30)]
    commands = render_diff_annotations(siteatlas.diff(old, [f"{SITE}/"], fail_on="removed")).splitlines()
    messages = [command.split("::", 2)[2].replace("%0A", "\n").replace("%25", "%") for command in commands]
    assert max(len(message.encode("utf-16-le")) for message in messages) <= 2 * github.MAX_MESSAGE_LENGTH
    assert re.search(r"… and \d+ more lines$", messages[-1])
    assert github.format_annotation("error", "a" * 5000).endswith("a…")


def test_json_keeps_text_that_looks_like_an_empty_member():
    loc = SITE + '/,"lastmod":null,"images":[]\n{"priority":null,'
    report = siteatlas.diff([{"loc": loc, "lastmod": "2026-01-01"}], [{"loc": loc}, {"loc": f"{loc}2"}]).to_dict()
    assert (report["added"], report["changed"][0]["after"]) == ([{"loc": f"{loc}2"}], {"loc": loc})
