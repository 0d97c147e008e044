"""`diff` reads pages from each kind of source, and uses them to detect moves."""

import json

import pytest

import siteatlas
from siteatlas.comparison import page_moves
from tests.comparison.moves.test_pages import generate_text
from tests.support.documents import SITE, build_entry, build_page, build_urlset, write_files
from tests.support.scenarios import Reply

NOINDEX = '<meta name="robots" content="noindex">'
EXPECTED_MOVES = {
    "/node-7.html": ("/oolong.html", "sure"),
    "/sale.html": ("/shop.html", "sure"),
    "/tags/tea.html": ("/topics/tea.html", "review"),
}


def build_article(seed, head=""):
    return build_page(head, f"<main><p>{generate_text(seed)}</p></main>", generate_text(f"title {seed}", 3))


def build_sites(base):
    """Return the files of two releases. AFTER has a renamed page, a redirect stub and a noindex target."""
    kept = {"/shop.html": build_article("shop")}
    before = kept | {path: build_article(path) for path in (*EXPECTED_MOVES, "/deleted.html")}
    after = kept | {
        "/oolong.html": before["/node-7.html"],
        "/topics/tea.html": build_article("/tags/tea.html", NOINDEX),
    }
    for files in (before, after):
        files["/sitemap.xml"] = build_urlset(*(build_entry(base + path) for path in files))
    return before, after | {"/sale.html": build_page('<meta http-equiv="refresh" content="0; url=/shop.html">')}


def list_moves(report):
    def get_path(url):
        return "/" + url.split("/", 3)[3]

    return {get_path(move["from"]): (get_path(move["to"]), move["status"]) for move in report["moved"]}


@pytest.fixture
def directories(tmp_path):
    sides = zip(("old", "new"), build_sites(SITE), strict=True)
    return [write_files(tmp_path / name, {path[1:]: text for path, text in files.items()}) for name, files in sides]


@pytest.fixture
def servers(site):
    def to_routes(files):
        return {
            path: text if path.endswith("xml") else Reply(text.encode(), "text/html") for path, text in files.items()
        }

    return [site(to_routes(files)) for files in build_sites("{base}")]


def test_build_directories_need_no_option(directories):
    assert list_moves(siteatlas.diff(*directories).to_dict()) == EXPECTED_MOVES


def test_text_that_only_the_removed_pages_share_is_evidence(tmp_path):
    kept = {f"{name}.html": build_article(name) for name in ("shop", "about", "jobs", "press", "terms")}
    copies = dict.fromkeys(("print.html", "mobile.html", "amp.html"), build_article("oolong"))
    sides = {"old": kept | copies, "new": kept | {"oolong.html": build_article("oolong")}}
    for name, files in sides.items():
        write_files(tmp_path / name, files | {"sitemap.xml": build_urlset(*(f"/{path}" for path in files))})
    moves = list_moves(siteatlas.diff(tmp_path / "old", tmp_path / "new").to_dict())
    assert moves == {f"/{path}": ("/oolong.html", "sure") for path in copies}


@pytest.mark.parametrize("head", [NOINDEX, '<meta http-equiv="refresh" content="0; url=/shop.html">', None])
def test_target_that_is_not_indexable_is_never_sure(directories, head):
    target = directories[1] / "topics/tea.html"
    target.write_text(build_article("/tags/tea.html", head)) if head else target.unlink()
    assert list_moves(siteatlas.diff(*directories).to_dict())["/tags/tea.html"] == ("/topics/tea.html", "review")


@pytest.mark.parametrize("options", [{}, {"follow_links": True}])
def test_merge_into_the_end_of_a_long_page(tmp_path, options):
    before = {f"{name}.html": generate_text(name, 1_000) for name in ("index", "guide", "terms", "jobs")}
    after = before | {"guide.html": f"{before['guide.html']} {generate_text('shipping')}"}
    for name, texts in (("old", before | {"shipping.html": generate_text("shipping")}), ("new", after)):
        files = {path: build_page(body=f"<main>{text}</main>") for path, text in texts.items()}
        write_files(tmp_path / name, files | {"sitemap.xml": build_urlset(*(f"/{path}" for path in files))})
    report = siteatlas.diff(tmp_path / "old", tmp_path / "new", **options).to_dict()
    assert list_moves(report) == {"/shipping.html": ("/guide.html", "sure")}


def test_directory_without_pages_is_matched_by_url(tmp_path):
    sides = [write_files(tmp_path / path[1:], {"sitemap.xml": build_urlset(path)}) for path in ("/a.html", "/a")]
    assert list_moves(siteatlas.diff(*sides).to_dict()) == {"/a.html": ("/a", "sure")}


def test_live_pages_are_fetched_only_on_request(cli, servers):
    urls = [server.url for server in servers]
    assert "/node-7.html" not in list_moves(siteatlas.diff(*urls).to_dict())
    assert not any(".html" in str(request) for server in servers for request in server.requests)
    assert list_moves(json.loads(cli("diff", *urls, "--pages", "-f", "json").out)) == EXPECTED_MOVES


def test_unread_pages_are_reported(servers, monkeypatch):
    monkeypatch.setattr(page_moves, "MAX_FETCHED_KEPT_PAGES", 0)
    notes = " ".join(siteatlas.diff(servers[0].url, servers[1].url, pages=True, max_pages=2).notes)
    assert "because of max_pages=2" in notes
    assert "read only those that the URLs suggest" in notes


def test_crawls_are_compared_with_their_content(cli, directories, tmp_path):
    for directory in directories:
        (directory / "index.html").write_text(build_page())
        assert cli("crawl", directory, "-o", directory.with_suffix(".parquet")).status == 0
    saved = [directory.with_suffix(".parquet") for directory in directories]
    for arguments in (saved, [*directories, "--follow-links"]):
        moves = list_moves(json.loads(cli("diff", *arguments, "-f", "json").out))
        assert moves["/node-7.html"] == EXPECTED_MOVES["/node-7.html"]
