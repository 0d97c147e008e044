"""The gate follows a removed URL through the rules, as its host does."""

import json

import pytest

from tests.support.documents import build_page, build_urlset, write_files
from tests.support.scenarios import Reply

SITE = "https://example.com"
LIVE_PATHS = ("/", "/new", "/docs/", "/item?id=1")


@pytest.fixture(name="run_gate")
def provide_gate_runner(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_gate(removed_path, files, *options):
        """The first of `files` holds the rules. AFTER is the directory `dist`."""
        sitemaps = {"old.xml": build_urlset(*LIVE_PATHS, removed_path), "dist/sitemap.xml": build_urlset(*LIVE_PATHS)}
        write_files(tmp_path, sitemaps | files)
        name = next(iter(files))
        rules = () if name.endswith(".html") else ("--redirects", name)
        run = cli("diff", "old.xml", "dist", "--fail-on", "unredirected", *rules, *options)
        return run.status, run.out + run.err

    return run_gate


def build_stub(target, delay=0):
    return build_page(f'<meta http-equiv="refresh" content="{delay}; url={target}">')


@pytest.mark.parametrize(
    ("path", "rules"),
    [
        ("/blog/a", "/blog/* /new 301"),
        ("/blog/a", "/blog/a /b\n/b /c\n/c /new#top"),
        ("/blog/new", "/blog/* /:splat"),
        ("/a", "/a https://example.org/anything"),
        ("/a", f"/a {SITE}/new?from=a"),
        ("/a", "/a /docs"),
        ("/a", "/a /item?utm_source=a&id=1"),
        ("/a?x=1", "/a /new"),
        ("/a", "/a /new\n/* /index.html 200"),
    ],
)
def test_a_chain_that_ends_at_a_page_or_another_site_passes(run_gate, path, rules):
    assert run_gate(path, {"_redirects": rules})[0] == 0


@pytest.mark.parametrize(
    ("path", "rules", "reason"),
    [
        ("/blog/a", "/blog/* /articles/:splat 301", "dead target: /blog/a → /articles/a"),
        ("/blog/a", "/* /latest/:splat", "/latest/blog/a"),
        ("/blog/a", "/blog/a /b 301\n/b /blog/a 301", "redirect loop: /blog/a → /b → /blog/a"),
        ("/a", "/a /item?id=2", "dead target"),
        ("/a", "/a https://www.example.com/gone", "dead target"),
        ("/a", "/a /gone\n/* /index.html 200", "dead target"),
        ("/a", "/* /404.html 404\n/a /new", "answers 404"),
        ("/a", "/a /new\n/new /404.html 404!", "answers 404"),
        ("/a", f"http://example.com/* {SITE}/new 301!", "scheme"),
        ("/a", "/a new", "line 1"),
    ],
)
def test_any_other_chain_fails_with_its_reason(run_gate, path, rules, reason):
    status, output = run_gate(path, {"_redirects": rules}, "--platform", "netlify")
    assert status == 1
    assert reason in output


@pytest.mark.parametrize(
    ("path", "config"),
    [
        ("/old", {"trailingSlash": True, "redirects": [{"source": "/old", "destination": "/new"}]}),
        ("/gone", {"trailingSlash": True}),
        ("/gone/", {"trailingSlash": False}),
        ("/gone.html", {"cleanUrls": True}),
    ],
)
def test_a_respelling_is_no_redirect(run_gate, path, config):
    status, output = run_gate(path, {"vercel.json": json.dumps(config), "dist/gone.html": build_page()})
    assert status == 1
    assert "only respelled" in output


@pytest.mark.parametrize(
    "files",
    [{".htaccess": f"Redirect 301 / {SITE}"}, {"site.conf": "location /old { return 301 /$uri; }"}],
)
def test_a_path_that_becomes_a_host_is_no_other_site(run_gate, files):
    status, output = run_gate("/old/a", files)
    assert (status, "makes the path a host" in output) == (1, True)


def test_a_respelling_that_reaches_a_listed_page_passes(run_gate):
    assert run_gate("/new.html", {"vercel.json": '{"cleanUrls": true}'})[0] == 0


@pytest.mark.parametrize(
    ("path", "rules"),
    [
        ("/old/", "/old /new 301"),
        ("/blog", "/blog/* /new 301"),
        ("/old", "/old /new 301!"),
        ("/old", f"{SITE}/old /new 301"),
        ("/p?id=1", "/p id=1 /new 301"),
        ("/old", "/old http://example.org/ 301"),
        ("/old", "/a/* /new\n" + "".join(f"/{index} /new\n" for index in range(100)) + "/old /new"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unknown_platform_counts_only_what_both_hosts_accept(run_gate, path, rules):
    status, output = run_gate(path, {"_redirects": rules})
    assert status == 1
    assert "--platform netlify" in output
    assert run_gate(path, {"_redirects": rules}, "--platform", "netlify")[0] == 0
    assert run_gate(path, {"_redirects": rules}, "--platform", "cloudflare-pages")[0] == 1


@pytest.mark.parametrize(
    ("markers", "statuses"),
    [(["netlify.toml"], [0, 1]), (["wrangler.jsonc"], [1, 0]), (["netlify.toml", "wrangler.toml"], [1, 1])],
)
def test_the_platform_is_inferred_from_the_project(run_gate, markers, statuses):
    files = {"dist/_redirects": "/old /new 301\n/jobs/*.html /new 301", **dict.fromkeys(markers, "")}
    assert [run_gate(path, files)[0] for path in ("/old/", "/jobs/a.html")] == statuses


def test_netlify_reads_its_toml_after_its_redirects_file(run_gate):
    toml = '[[redirects]]\nfrom = "/old"\nto = "/new"\n[[redirects]]\nfrom = "/p"\nto = "/new"\nquery = {id = "1"}\n'
    assert [run_gate(path, {"netlify.toml": toml})[0] for path in ("/old", "/p?id=1", "/p?id=2")] == [0, 0, 1]
    assert run_gate("/old", {"dist/_redirects": "/a /new", "netlify.toml": toml})[0] == 0
    assert run_gate("/old", {"netlify.toml": toml, "dist/_redirects": "/* /index.html 200"})[0] == 1


def test_the_tables_printed_for_netlify_toml_pass_the_gate(run_gate):
    status, output = run_gate("/new.html", {"netlify.toml": "[build]\n"})
    tables = "\n".join(line.strip() for line in output[output.index("[[redirects]]") :].splitlines()[:4])
    assert (status, run_gate("/new.html", {"netlify.toml": tables})[0]) == (1, 0)


def test_a_file_of_the_build_is_a_page_even_if_it_is_unlisted(run_gate):
    files = {
        "_redirects": "/a /guide.pdf\n/b /hidden/\n/c /missing.pdf",
        "dist/guide.pdf": "",
        "dist/hidden/index.html": "",
    }
    assert [run_gate(path, files)[0] for path in ("/a", "/b", "/c")] == [0, 0, 1]


def test_a_rule_may_lead_to_an_unlisted_file_of_the_same_name(run_gate):
    assert run_gate("/old.html", {"_redirects": "/old.html /old/ 301", "dist/old/index.html": build_page()})[0] == 0


def test_a_file_shadows_an_unforced_rule_on_netlify_only(run_gate):
    files = {"_redirects": "/old /new 301", "dist/old.html": build_page()}
    status, output = run_gate("/old", files, "--platform", "netlify")
    assert (status, "add !" in output) == (1, True)
    assert run_gate("/old", files, "--platform", "cloudflare-pages")[0] == 0
    assert run_gate("/old", files | {"_redirects": "/old /new 301!"}, "--platform", "netlify")[0] == 0


def test_a_target_outside_the_filters_is_still_a_page(run_gate):
    assert run_gate("/blog/a", {"_redirects": "/blog/a /new"}, "--include", "/blog/*", "--include", "/docs/*")[0] == 0


@pytest.mark.parametrize(
    ("stub", "status"),
    [(build_stub("/new"), 0), (build_stub("../docs/"), 0), (build_stub("/gone"), 1), (build_stub("/new", 5), 1)],
)
@pytest.mark.parametrize("rule_file", [{}, {"_redirects": "/other /new"}])
def test_an_instant_meta_refresh_in_a_build_directory_is_a_redirect(run_gate, rule_file, stub, status):
    assert run_gate("/old/", rule_file | {"dist/old/index.html": stub})[0] == status


@pytest.mark.parametrize(
    ("routes", "status"),
    [
        ({"/old": build_stub("/new")}, 0),
        ({"/old": build_stub("/gone")}, 1),
        ({"/old": build_stub("/new", 5)}, 1),
        ({"/old": build_stub("/broken"), "/broken": Reply(status=500)}, 3),
    ],
)
def test_an_instant_meta_refresh_on_a_server_is_a_redirect(cli, site, tmp_path, routes, status):
    live = site(
        {path: Reply(page.encode(), "text/html") if isinstance(page, str) else page for path, page in routes.items()}
    )
    live.routes |= {"/new": "page", "/sitemap.xml": build_urlset(f"{live.url}/new")}
    (tmp_path / "old.txt").write_text(f"{live.url}/old\n{live.url}/new\n")
    assert cli("diff", tmp_path / "old.txt", live.url, "--fail-on", "unredirected", "--retries", 0).status == status


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        ("/* https://new.example/:splat 301", 0),
        ("https://old.example/* https://new.example/:splat 301!", 0),
        ("https://old.example/* https://new.example/:splat 301", 1),
        ("/* https://new.example/v2/:splat 301", 1),
    ],
)
def test_a_domain_move_ends_at_pages_of_the_new_domain(cli, tmp_path, rules, status):
    files = {"old.txt": "https://old.example/a\n", "new.txt": "https://new.example/a\n", "_redirects": rules}
    write_files(tmp_path, files)
    arguments = (tmp_path / "old.txt", tmp_path / "new.txt", "--redirects", tmp_path / "_redirects")
    assert cli("diff", *arguments, "--domain-move", "--platform", "netlify").status == status


def test_the_pages_of_a_preview_are_pages_of_the_site(cli, tmp_path):
    files = {"old.txt": f"{SITE}/a\n", "new.txt": "http://localhost:1313/b\n", "good.csv": "/a,/b", "bad.csv": "/a,/c"}
    write_files(tmp_path, files)
    arguments = ("diff", tmp_path / "old.txt", tmp_path / "new.txt", "--preview", "--redirects")
    assert [cli(*arguments, tmp_path / name).status for name in ("good.csv", "bad.csv")] == [0, 1]
