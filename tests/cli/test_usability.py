"""Shell completion, suggestions, and notebook displays."""

import pytest
from lxml import html

import siteatlas
from tests.support.documents import build_index, build_urlset
from tests.support.paths import ROOT
from tests.support.scenarios import Reply


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("d", ["plain,diff", "plain,discover"]),
        ("urls -f js", ["plain,jsonl", "plain,json"]),
        ("urls ex", ["file,ex"]),
        ("diff a b --fail-on re", ["plain,removed"]),
        ("diff a b --ignore la", ["plain,lastmod"]),
        ("diff a b --allow re", ["file,re"]),
        ("watch a --store wa", ["dir,wa"]),
    ],
)
def test_completion(cli, monkeypatch, command_line, expected):
    monkeypatch.setenv("_SITEATLAS_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"siteatlas {command_line}")
    monkeypatch.setenv("COMP_CWORD", str(len(command_line.split())))
    assert cli().out.split() == expected


def test_misspelled_command_gets_a_suggestion(cli):
    result = cli("chek", "example.com")
    assert (result.status, "Did you mean 'check'?" in result.err) == (2, True)


def test_unsupported_output_extension_is_refused(cli, tmp_path):
    result = cli("urls", ROOT / "examples" / "site", "-o", tmp_path / "urls.pdf")
    assert (result.status, "cannot write .pdf" in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_notebook_display_reports_incompleteness_and_escapes_markup(site):
    pages = build_urlset("/&lt;img&gt;/a", "/&lt;img&gt;/b")
    server = site(
        {"/sitemap.xml": build_index("{base}/a.xml", "{base}/b.xml"), "/a.xml": pages, "/b.xml": Reply(status=404)}
    )
    results = siteatlas.scan(server.url), siteatlas.tree(server.url, by="path"), siteatlas.parse(pages[:-5])
    for result in results:
        element = html.fromstring(result._repr_html_())
        text = element.text_content().lower()
        assert ("<img>" in text, "incomplete" in text, element.findall(".//img")) == (True, True, [])
    assert f"{server.url}/sitemap.xml" in siteatlas.discover(server.url)._repr_html_()
