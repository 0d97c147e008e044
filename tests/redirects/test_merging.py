"""An export into an existing file keeps what the file holds."""

import json

import pytest

from siteatlas.redirects import SERVERS
from tests.support.redirect_servers import run_server

SITE = "https://example.com"
FRONT_CONTROLLER = "# BEGIN app\nRewriteEngine On\nRewriteRule ^docs/ - [L]\nRewriteRule . /docs/page.html [L]\n"


@pytest.fixture(name="merge")
def provide_merge_runner(cli, tmp_path):
    def merge_sheet(server, text, *rows, name="rules"):
        """Return the run and the file's text. With `text` None, the file is left as the last run wrote it."""
        if text is not None:
            (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
        (tmp_path / "sheet.csv").write_text("\n".join(["from,to", *rows]))
        arguments = ("--from-sheet", tmp_path / "sheet.csv", "--base-url", SITE, "-f", server, "-o", tmp_path / name)
        run, path = cli("redirects", *arguments), tmp_path / name
        return run, path.read_bytes().decode(errors="surrogateescape") if path.exists() else None

    return merge_sheet


@pytest.mark.parametrize("server", SERVERS)
def test_a_second_export_adds_nothing(merge, server):
    rows = ("/a,/b", "/café/,/thé#x", "/c,https://example.org/c?d=1", "/p?id=1,/one")
    first, text = merge(server, "", *rows)
    second, second_text = merge(server, None, *rows)
    assert (second.status, second_text) == (first.status, text)
    assert "/b" in text


@pytest.mark.parametrize("server", SERVERS)
def test_a_later_export_keeps_the_earlier_rules(merge, server):
    merge(server, "", "/a,/first")
    run, text = merge(server, None, "/b,/second")
    assert (run.status, text.count("/first"), text.count("/second")) == (0, 1, 1)


def test_new_rules_go_above_the_rule_that_would_hide_them(merge):
    text = "# Campaign \udce9\r\n/promo /sale 302\r\n/p id=1 /one\r\n# The app\r\n/app/* /index.html 200"
    run, merged = merge("netlify", text, "/app/old,/new", "/p,/products")
    assert run.status == 0
    assert merged == text.replace("# The", "/app/old  /new  301\r\n# The") + "\r\n/p  /products  301\r\n"


def test_a_new_rule_goes_above_a_splat_rule_at_which_netlify_stops(merge):
    assert merge("netlify", "/* /en/:splat 301\n", "/en/a,/en/b")[1] == "/en/a  /en/b  301\n/* /en/:splat 301\n"


def test_on_cloudflare_static_rules_go_above_every_dynamic_rule(merge):
    run, merged = merge(
        "cloudflare-pages", "/a /b\n/blog/* /news/:splat\n", *(f"/{index},/new" for index in range(150))
    )
    assert run.status == 0
    assert merged.startswith("/a /b\n/0 /new 301\n") and merged.endswith("/149 /new 301\n/blog/* /news/:splat\n")


def test_a_rule_for_the_same_source_becomes_a_comment(merge):
    run, merged = merge("netlify", "/a /stale 301\n/b /c\n", "/a,/new")
    assert merged == "/a  /new  301\n# Replaced by siteatlas: /a /stale 301\n/b /c\n"
    assert "/a (was /stale)" in run.err


def test_a_more_specific_vercel_rule_stays_first(merge):
    specific = {"source": "/a", "has": [{"type": "cookie", "key": "beta"}], "destination": "/beta"}
    _, merged = merge("vercel", json.dumps({"redirects": [specific]}), "/a,/new")
    assert [entry["destination"] for entry in json.loads(merged)["redirects"]] == ["/beta", "/new"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"cleanUrls": True}, [["/old", "/new"], ["/dir", "/new"]]),
        ({"trailingSlash": True}, [["/old.html", "/new.html"], ["/dir/", "/new/"]]),
    ],
)
def test_vercel_rules_use_the_spelling_that_reaches_them(merge, settings, expected):
    _, merged = merge("vercel", json.dumps(settings), "/old.html,/new.html", "/dir,/new")
    assert [[entry["source"], entry["destination"]] for entry in json.loads(merged)["redirects"]] == expected


@pytest.mark.parametrize(
    ("server", "text", "cause"),
    [
        ("netlify", "/company /careers\n", "loop"),
        ("netlify", "/company/* /jobs\n/jobs /careers\n", "loop"),
        ("cloudflare-pages", "/company /careers\n", "loop"),
        ("cloudflare-pages", "".join(f"/{index} /new\n" for index in range(2000)), "2,000"),
        ("cloudflare-bulk", f"example.com/company,{SITE}/careers,301\n", "loop"),
        ("vercel", '{"redirects": [{"source": "/company", "destination": "/careers"}]}', "loop"),
        ("vercel", '{"redirects": [', "JSON"),
        ("apache", "Redirect 301 /company /careers\n", "loop"),
        ("apache", "RewriteEngine Off\n", "would not reach"),
        ("apache", "server {\n}\n", "apache rules"),
        ("apache", "Redirect 301 /a /b # moved\n", "Apache refuses the whole file"),
        ("apache", "from,to\n/a,/b\n", "apache rules"),
        ("netlify", "Top pages,Clicks\n/a,1\n", "netlify rules"),
        ("nginx", "server {\n}\n", "not an earlier export"),
    ],
    ids=lambda value: value[:30],
)
def test_a_merge_that_would_break_the_site_is_refused(merge, server, text, cause):
    run, merged = merge(server, text, "/careers,/company")
    assert (run.status, merged) == (2, text)
    assert cause in run.err


def test_netlify_toml_is_not_overwritten(merge):
    run, merged = merge("netlify", "[build]\n", "/a,/b", name="netlify.toml")
    assert (run.status, merged) == (2, "[build]\n")


def test_apache_reaches_the_new_rules_and_the_old_ones(merge):
    text = f"Redirect 301 /promo /docs/\n{FRONT_CONTROLLER}"
    merge("apache", text, "/a,/stale", "/b,/docs/b", name=".htaccess")
    _, merged = merge("apache", None, "/a,/docs/a", name=".htaccess")
    assert merged.endswith(text)
    with run_server("htaccess", merged) as server:
        locations = [server.get_location(path) for path in ("/a", "/b", "/promo", "/other")]
    assert locations == ["/docs/a", "/docs/b", "/docs/", None]


@pytest.mark.parametrize("text", [None, "/other /page\n"])
def test_a_loop_through_netlify_toml_is_refused(merge, tmp_path, text):
    (tmp_path / "netlify.toml").write_text('[[redirects]]\nfrom = "/company"\nto = "/careers"\n')
    run, merged = merge("netlify", text, "/careers,/company", name="_redirects")
    assert (run.status, merged) == (2, text)
    assert "loop" in run.err
    assert merge("netlify", None, "/jobs,/careers", name="_redirects")[1] == f"{text or ''}/jobs  /careers  301\n"


def test_nginx_serves_every_export_and_the_edits_between_them(merge):
    text = merge("nginx", "", "/a,/stale", "/b,/first", "/p?id=1,/one", *(f"/n{index},/n" for index in range(1100)))[1]
    merge("nginx", f"# Before\n{text.replace('/first', '/edited')}# After\n", "/c?x=1,/third")
    for index in range(4):
        merge("nginx", None, f"/later{index},/$")
    run, merged = merge("nginx", None, "/a,/new", "/p,/products")
    assert run.status == 0 and merged.startswith("# Before\n") and merged.endswith("# After\n")
    expected = {"/a": "/new", "/b?y": "/edited?y", "/c?x=1": "/third", "/later0": "/$", "/n999": "/n", "/other": None}
    expected |= {"/p": "/products", "/p?id=1": "/one"}
    with run_server("nginx", merged) as server:
        assert {path: server.get_location(path) for path in expected} == expected
    assert "loop" in merge("nginx", None, "/edited,/b")[0].err


def test_a_new_apache_rule_does_not_hide_the_rules_for_queries_at_its_path(merge):
    text = "RewriteEngine On\nRewriteCond %{QUERY_STRING} ^id=(\\d+)$\nRewriteRule ^p$ /item/%1? [R=301,L]\n"
    with run_server("htaccess", merge("apache", text, "/p,/products", name=".htaccess")[1]) as server:
        assert [server.get_location(path) for path in ("/p", "/p?id=7")] == ["/products", "/item/7"]
