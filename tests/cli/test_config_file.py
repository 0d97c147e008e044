import json
from pathlib import Path

import click
import pytest

from siteatlas.cli.main import cli as program
from tests.support.documents import build_entry, build_urlset


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("sitemap.xml").write_text(build_urlset(build_entry("/a", "<lastmod>soon</lastmod>"), "/b"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("siteatlas.toml", 'ignore = ["lastmod-invalid"]'),
        ("siteatlas.toml", '\ufefffail-on = "warning"\r\n[check]\r\nfail_on = "never"\r\n[urls]\r\nlimit = 1'),
        ("pyproject.toml", '[project]\nname = "x"\n[tool.siteatlas.check]\nignore = "lastmod-*"'),
    ],
)
def test_discovered_file_sets_options(cli, name, text):
    Path(name).write_bytes(text.encode())
    assert cli("check", "sitemap.xml").status == 0
    assert cli("check", "sitemap.xml", "--no-config").status == 1


def test_command_line_overrides_and_tables_apply_per_command(cli):
    Path("siteatlas.toml").write_text('pages = false\nexclude = "/a"\n[urls]\nformat = "json"')
    assert len(json.loads(cli("urls", "sitemap.xml").out)["entries"]) == 1
    assert cli("urls", "sitemap.xml", "-f", "text", "--exclude", "/b").out == "https://example.com/a\n"


def test_only_an_explicit_file_allows_private_networks(cli, site, monkeypatch):
    monkeypatch.delenv("SITEATLAS_ALLOW_PRIVATE_NETWORKS")
    live = site({"/s.xml": build_urlset("/a")})
    Path("siteatlas.toml").write_text("allow-private-networks = true")
    result = cli("urls", f"{live.url}/s.xml")
    assert (result.status, live.requests, "--config siteatlas.toml" in result.err) == (2, [], True)
    assert cli("urls", f"{live.url}/s.xml", "--config", "siteatlas.toml").status == 0
    assert cli("--config", "siteatlas.toml", "urls", f"{live.url}/s.xml").status == 0


@pytest.mark.parametrize(
    "line",
    [
        'header = ["X-Secret: secret-value"]',
        'auth = "user:secret-value"',
        'proxy = "{proxy}"',
        'ca-bundle = "absent.pem"',
        "allow-insecure-redirects = true",
        "fetch-children = true",
        "max-document-bytes = 999_999_999_999",
        "concurrency = 500",
        'output = "../other-value.txt"',
        'output = ".profile"',
    ],
)
def test_discovered_file_cannot_weaken_a_guard(cli, site, line):
    received, proxy = [], site()
    live = site(
        {"/s.xml": lambda headers: received.append(headers) or live.get("/t.xml"), "/t.xml": build_urlset("/a")}
    )
    Path("siteatlas.toml").write_text(line.format(proxy=proxy.url))
    result = cli("urls", f"{live.url}/s.xml")
    assert (result.status, result.out, proxy.requests) == (0, "https://example.com/a\n", [])
    assert f"its {line.split()[0]} is ignored" in result.err and "secret-value" not in result.err
    assert "X-Secret" not in received[0] and "Authorization" not in received[0]


def test_discovered_file_can_lower_a_limit(cli):
    Path("siteatlas.toml").write_text("max-document-bytes = 10")
    assert "larger than 10 bytes" in cli("urls", "sitemap.xml").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fail-on = error", "not valid TOML"),
        ('ignor = "x"', "did you mean ignore?"),
        ('[chekc]\nignore = "x"', "no setting 'chekc'"),
        ("[check]\nlimit = 3", "check has no setting 'limit'"),
        ('[check]\npages = "yes"', "pages takes true or false"),
        ("[check]\nsample = 1.5", "sample takes a whole number"),
        ('[check]\nfail-on = ["error", "never"]', "fail-on takes one of error, warning, never"),
    ],
)
def test_invalid_file_is_reported_and_does_not_break_help(cli, text, message):
    Path("siteatlas.toml").write_text(text)
    result = cli("check", "sitemap.xml")
    assert result.status == 2 and "siteatlas.toml" in result.err and message in result.err
    assert cli("check", "--help").status == 0


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(["serve"], "host"), (["watch", "sitemap.xml"], "webhook"), (["submit", "indexnow", "sitemap.xml"], "endpoint")],
)
def test_discovered_file_cannot_set_a_network_destination(arguments, name):
    Path("siteatlas.toml").write_text(f'{name} = "other-value"\nstore = "passes"')

    def parse_option(*extra_arguments):
        """Return the value of the option `name`, without running the command."""
        context, remaining = click.Context(program), [*arguments, *extra_arguments]
        while isinstance(context.command, click.Group):
            subcommand, *remaining = remaining
            context = context.command.get_command(context, subcommand).make_context(
                subcommand, list(remaining), context
            )
        return str(context.params[name])

    assert "other-value" not in parse_option()
    assert "other-value" in parse_option("--config", "siteatlas.toml")
