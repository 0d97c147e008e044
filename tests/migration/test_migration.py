"""Planning from further old URLs, existing rules and page content, and one migration from start to end."""

import gzip
import json

import pytest

import siteatlas
from tests.migration.test_review import read_rows, write_rows
from tests.support.documents import build_page, build_urlset, write_files
from tests.support.redirect_servers import run_server
from tests.support.scenarios import Reply

SITE = "https://example.com"
OLD_PATHS = ("/", "/shop", "/guides/brewing.html", "/sale", "/history")
NEW_PATHS = ("/", "/shop", "/guides/brewing/", "/about")
EXISTING_RULES = {
    "_redirects": "/history /about 301\n/brew /guides/brewing.html 301\n/promo /sale 301\n/faq /shop 301\n",
    "netlify.toml": "".join(
        f'[[redirects]]\nfrom = "{source}"\nto = "{target}"\n'
        for source, target in (("/history", "/about"), ("/brew", "/guides/brewing.html"), ("/promo", "/sale"))
    ),
    "vercel.json": json.dumps(
        {
            "redirects": [
                {"source": source, "destination": target}
                for source, target in (("/history", "/about"), ("/brew", "/guides/brewing.html"), ("/promo", "/sale"))
            ]
        }
    ),
    "old.csv": "from,to\n/history,/about\n/brew,/guides/brewing.html\n/promo,/sale\n",
    ".htaccess": "Redirect 301 /history /about\nRedirectMatch 301 ^/promo/?$ /sale\n"
    "RewriteEngine On\nRewriteRule ^brew$ /guides/brewing.html [R=301,L]\n",
    "site.conf": "map $uri $moved { /promo /sale; }\nserver {\n  if ($moved) { return 301 $moved; }\n"
    "  location = /history { return 301 /about; }\n  rewrite ^/brew$ /guides/brewing.html permanent;\n}\n",
}


def build_log(*requests):
    line = '203.0.113.9 - - [05/Jan/2027:10:00:00 +0000] "GET {} HTTP/1.1" {} 512 "-" "Mozilla/5.0"\n'
    return "".join(line.format(target, status) * count for target, status, count in requests)


def list_rows(plan, *columns):
    rows = plan.table.select("from", *columns).rows()
    return [tuple(value.removeprefix(SITE) if isinstance(value, str) else value for value in row) for row in rows]


@pytest.fixture(name="sides")
def write_sides(tmp_path):
    write_files(tmp_path, {"old.xml": build_urlset(*OLD_PATHS), "dist/sitemap.xml": build_urlset(*NEW_PATHS)})
    return tmp_path / "old.xml", tmp_path / "dist"


@pytest.mark.parametrize("name", EXISTING_RULES)
def test_existing_rules_are_respected_and_repointed(sides, tmp_path, name):
    (tmp_path / name).write_text(EXISTING_RULES[name])
    plan = siteatlas.plan_redirects(*sides, redirects=tmp_path / name)
    assert set(list_rows(plan, "to", "status")) == {
        ("/guides/brewing.html", "/guides/brewing/", "sure"),
        ("/sale", None, "none"),
        ("/history", "/about", "existing"),
        ("/brew", "/guides/brewing/", "sure"),
        ("/promo", None, "none"),
    }
    assert "/history" not in siteatlas.plan_redirects(from_sheet=plan.to_csv().encode()).export("netlify").text


def test_an_included_file_is_read_only_from_the_same_directory(cli, sides, tmp_path):
    files = {"conf/site.conf": "server {\ninclude rules/*.conf;\ninclude ../outside.conf;\n}\n"}
    files |= {"conf/rules/a.conf": "rewrite ^/history$ /about permanent;", "outside.conf": "rewrite ^ /shop permanent;"}
    write_files(tmp_path, files)
    run = cli("redirects", *sides, "--redirects", tmp_path / "conf/site.conf", "-f", "json")
    assert (run.status, json.loads(run.out)["summary"]["existing"]) == (0, 1)
    assert "line 3: cannot be evaluated: the included file ../outside.conf is not read" in run.err


def test_logs_and_exports_add_old_urls_and_their_traffic(sides, tmp_path):
    log = build_log(
        ("/sale?utm_source=mail", 200, 3),
        ("/sale", 304, 1),
        ("/about.php", 200, 20),
        ("/shop", 200, 50),
        ("/shop?page=2", 200, 2),
        ("/unlisted/", 200, 9),
        ("/wp-login.php", 404, 9),
        ("/site.css", 200, 9),
    )
    export = "Top pages,Clicks\nhttp://www.example.com/guides/brewing.html,70\nhttps://example.org/other,5\n"
    files = {"log.gz": gzip.compress(log.encode()), "pages.csv": export, "more.txt": f"{SITE}/xylophone\n{SITE}/sale\n"}
    pages = {f"dist{path}/index.html": build_page() for path in (*NEW_PATHS, "/unlisted")}
    write_files(tmp_path, files | pages)
    plan = siteatlas.plan_redirects(*sides, also=[tmp_path / name for name in files])
    rows = list_rows(plan, "status", "traffic")
    assert rows[:2] == [("/guides/brewing.html", "sure", 70), ("/about.php", "sure", 20)]
    assert {row[0]: row[2] for row in rows[2:]} == {"/shop?page=2": 2, "/sale": 4, "/history": None, "/xylophone": None}
    assert next(row[0] for row in rows if row[1] == "none") == "/sale"
    assert plan.traffic_covered == 90 / 96
    assert "93.7% of their traffic" in str(plan)
    assert "ignored 1 URL of other sites, such as https://example.org" in plan.notes
    assert "203.0.113" not in json.dumps(plan.to_dict())


def test_an_export_as_before_has_traffic(tmp_path):
    (tmp_path / "pages.csv").write_text(f"Top pages,Clicks\n{SITE}/a.html,7\n{SITE}/b.html,9\n")
    plan = siteatlas.plan_redirects(tmp_path / "pages.csv", [f"{SITE}/a/", f"{SITE}/b/"])
    assert list_rows(plan, "traffic") == [("/b.html", 9), ("/a.html", 7)]


@pytest.mark.parametrize("new_origin", [SITE, "http://localhost:1313"])
def test_a_prefix_rule_gives_a_sure_row_for_each_page_that_it_explains(new_origin):
    old = [f"{SITE}{path}" for path in ("/", "/v1/a", "/v1/b", "/v1/zebra", "/v1/kept")]
    new = [f"{new_origin}{path}" for path in ("/", "/v2/a", "/v2/b", "/v3/a", "/v1/kept", "/v2/kept")]
    plan = siteatlas.plan_redirects(old, new, map="/v1=/v2", preview=new_origin != SITE)
    expected = {("/v1/a", "/v2/a", "sure"), ("/v1/b", "/v2/b", "sure"), ("/v1/zebra", None, "none")}
    assert set(list_rows(plan, "to", "status")) == expected


@pytest.mark.parametrize("kind", ["directory", "preview directory", "preview server"])
def test_a_prefix_rule_is_not_sure_of_a_noindex_or_missing_target(site, tmp_path, kind):
    server = site()
    origin = {"directory": SITE, "preview directory": "http://localhost:1313", "preview server": server.url}[kind]
    pages = {"/v2/a.html": build_page(), "/v2/b.html": build_page('<meta name="robots" content="noindex">')}
    sitemap = build_urlset(*(f"{origin}/v2/{name}.html" for name in "abc"))
    write_files(tmp_path, {path[1:]: page for path, page in pages.items()} | {"sitemap.xml": sitemap})
    server.routes |= {path: Reply(page.encode(), "text/html") for path, page in pages.items()} | {
        "/sitemap.xml": sitemap
    }
    is_live = origin == server.url
    old_origin = site().url if is_live else SITE
    old = [f"{old_origin}/v1/{name}.html" for name in "abc"]
    after = server.url if is_live else tmp_path
    plan = siteatlas.plan_redirects(old, after, map="/v1=/v2", preview=origin != SITE, pages=is_live)
    assert plan.table["status"].to_list() == ["sure", "review", "review"]
    assert "noindex" in plan.table["reason"][1]


@pytest.mark.parametrize("option", ["--pages", "--follow-links"])
def test_page_content_finds_a_target_that_the_urls_do_not(cli, site, option):
    topics = {"oolong": "rolled leaves roasted over charcoal", "matcha": "shaded powder whisked with bamboo"}
    servers = []
    for paths in (("/node/1", "/node/2"), ("/x", "/y")):
        pages = {
            path: build_page(body=f"<main><h1>{name}</h1><p>{f'{name} is {text}. ' * 9}</p></main>", title=name)
            for path, (name, text) in zip(paths, topics.items(), strict=True)
        }
        pages["/"] = build_page(body="".join(f'<a href="{path}">Next</a>' for path in paths))
        live = site({path: Reply(page.encode(), "text/html") for path, page in pages.items()})
        live.routes["/sitemap.xml"] = build_urlset(*(live.url + path for path in pages))
        servers.append(live.url)
    rows = json.loads(cli("redirects", *servers, "--preview", option, "-f", "json").out)["redirects"]
    assert {row["from"]: row["to"] for row in rows} == {
        f"{servers[0]}/node/1": f"{servers[0]}/x",
        f"{servers[0]}/node/2": f"{servers[0]}/y",
    }


def test_one_settings_file_serves_every_step(cli, sides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = 'also = ["access.log"]\nredirects = "_redirects"\nplatform = "netlify"\npatterns = true\n'
    files = {"access.log": build_log(("/about.php", 200, 3)), "_redirects": "/history /about 301!\n/sale /shop\n"}
    write_files(tmp_path, files | {"siteatlas.toml": settings})
    config = ("--config", "siteatlas.toml")
    assert "2 already redirected" in cli("redirects", *sides, "-o", "sheet.csv", *config).err
    export = ("redirects", sides[1], "--from-sheet", "sheet.csv", "-f", "netlify", "-o", "_redirects")
    assert cli(*export, *config).status == cli("diff", *sides, "--fail-on", "unredirected", *config).status == 0
    assert "also an input" in cli("redirects", *sides, "-o", "access.log", *config).err
    assert "also an input" in cli("redirects", *sides, "-f", "json", "-o", "_redirects", *config).err


def test_a_logged_query_with_the_target_of_its_path_needs_no_rule(sides, tmp_path):
    (tmp_path / "access.log").write_text(build_log(("/guides/brewing.html?from=menu", 200, 1)))
    plan = siteatlas.plan_redirects(*sides, also=tmp_path / "access.log")
    plan = plan.apply_decisions({f"{SITE}/guides/brewing.html?from=menu": "/guides/brewing/"})
    export = plan.export("cloudflare-pages")
    assert (export.complete, export.text) == (True, "/guides/brewing.html /guides/brewing/ 301\n")


def test_a_migration_from_start_to_end(cli, sides, tmp_path):
    old, dist = sides
    htaccess, sheet = tmp_path / ".htaccess", tmp_path / "redirects.csv"
    write_files(tmp_path, {".htaccess": EXISTING_RULES[".htaccess"], "access.log": build_log(("/about.php", 200, 3))})
    before = tmp_path / "before.parquet"
    assert cli("urls", old, "-o", before).status == 0
    gate = ("diff", before, dist, "--fail-on", "unredirected", "--redirects", htaccess)
    assert cli(*gate).status == 1

    propose = ("redirects", before, dist, "--also", tmp_path / "access.log", "--redirects", htaccess, "-o", sheet)
    assert "100.0% of their traffic is covered" in cli(*propose).err
    rows = read_rows(sheet)
    rows["/sale"]["to"] = "/shop"
    write_rows(sheet, rows)
    assert "kept 1 reviewed row" in cli(*propose).err

    assert cli("redirects", "--from-sheet", sheet, "-o", htaccess).status == 0
    assert htaccess.read_text().endswith(EXISTING_RULES[".htaccess"])
    assert cli(*gate).status == 0
    with run_server("htaccess", htaccess.read_text()) as server:
        run = cli("redirects", "--from-sheet", sheet, "--verify", "--against", server.url)
        assert (run.status, run.out) == (0, "4 redirects: 4 ok\n")
        assert [server.get_location(path) for path in ("/brew", "/history")] == ["/guides/brewing/", "/about"]
