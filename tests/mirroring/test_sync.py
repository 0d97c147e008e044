import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from hashlib import md5

import pytest
import yaml

import siteatlas
from tests.support.commands import run_shell
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset, write_files
from tests.support.prose import generate_paragraphs
from tests.support.scenarios import Reply

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes and symbolic links")
KILL_AT_STEP_SCRIPT = """
import os, signal, sys
from siteatlas.cli.main import run_command
from siteatlas.mirroring.state import SyncState

steps = iter(range(int(sys.argv[1])))

def count_step():
    if next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)

def wrap_method(method):
    return lambda *arguments: count_step() or method(*arguments)

for name in ("commit_changes", "clear_writes", "acknowledge_events"):
    setattr(SyncState, name, wrap_method(getattr(SyncState, name)))
sys.addaudithook(lambda event, arguments: event == "os.rename" and str(arguments[1]).endswith(".md") and count_step())
sys.exit(run_command(sys.argv[2:]))
"""


def render_page(text, title="Tea", footer="", head=""):
    return build_page(head, f'<nav><a href="/">Home</a></nav><main>{text}</main><footer>{footer}</footer>', title)


def list_changes(result):
    return sorted((event.event, f"/{event.url.split('/', 3)[3]}") for event in result.events)


def read_markdown_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*.md") if path.is_file()
    }


def write_build(directory, **pages):
    files = {f"{name}/index.html": render_page(text) for name, text in pages.items()}
    return write_files(directory, files | {"sitemap.xml": build_urlset(*(f"/{name}/" for name in pages))})


class SyncedSiteDriver:
    """A loopback site whose pages have ETags, and the directory that it is synced into."""

    def __init__(self, server, output):
        self.server, self.output, self.sent_paths = server, output, []

    def put_page(self, path, text, **settings):
        body = render_page(text, **settings).encode()
        etag = f'"{md5(body).hexdigest()}"'

        def handle_request(headers):
            if headers.get("If-None-Match") == etag:
                return Reply(status=304)
            self.sent_paths.append(path)
            return Reply(body, "text/html; charset=utf-8", headers={"ETag": etag})

        self.server.routes[path] = handle_request

    def list_pages(self, *paths, sitemap="/sitemap.xml", lastmod="2026-01-01"):
        entries = (build_entry(self.server.url + path, f"<lastmod>{lastmod}</lastmod>") for path in paths)
        self.server.routes[sitemap] = build_urlset(*entries)

    def publish_pages(self, *paths):
        self.list_pages(*paths)
        for path in paths:
            self.put_page(path, f"Text of {path}")

    def run_sync(self, **options):
        return siteatlas.sync(self.server.url, self.output, retries=0, **options)

    def get_changes(self, **options):
        return (result := self.run_sync(**options)).complete, list_changes(result)


@pytest.fixture
def synced(site, tmp_path):
    return SyncedSiteDriver(site(), tmp_path / "pages")


def test_the_command_writes_files_and_prints_events(tmp_path, cli):
    head, title = '<meta name="description" content="a: b\x85 #c">', 'Tea: "hot"\n--- é'
    page = render_page(
        f"<h1>Tea</h1>{generate_paragraphs(1)}<p>Brew the leaves in one of our clay <a href=../b>pots</a>",
        title,
        "Legal",
        head,
    )
    files = {"a/index.html": page.replace("<html>", "<html lang=no>")}
    files["sitemap.xml"] = build_urlset(build_entry("/a/", "<lastmod>2026-01-02</lastmod>"), "/a/#top")

    run = cli("sync", write_files(tmp_path / "build", files), "-o", tmp_path / "pages")

    [event] = map(json.loads, run.out.splitlines())
    assert (run.status, run.err) == (0, "1 page: 1 added, 0 changed, 0 removed\n")
    assert list(event) == ["event", "url", "title", "path", "contentHash"]
    assert (event["event"], event["url"], event["path"]) == ("added", f"{SITE}/a/", "example.com/a/index.md")
    _, front_matter, body = (tmp_path / "pages" / event["path"]).read_text().split("---\n")
    expected = {"title": 'Tea: "hot" --- é', "description": "a: b #c", "language": "no", "lastmod": "2026-01-02"}
    assert yaml.safe_load(front_matter) == {"url": f"{SITE}/a/", **expected}
    assert body.startswith("\n# Tea\n")
    assert body.endswith(f"[pots]({SITE}/b)\n")
    assert cli("sync", tmp_path / "build", "-o", tmp_path / "pages").out == ""


def test_only_a_new_title_or_main_content_is_a_change(synced):
    synced.publish_pages("/text", "/title", "/footer", "/same")
    assert len(synced.run_sync().events) == 4
    files = read_markdown_files(synced.output)
    synced.put_page("/text", "Other text")
    synced.put_page("/title", "Text of /title", title="Coffee")
    synced.put_page("/footer", "Text of /footer", footer="Build 2")
    synced.sent_paths.clear()
    assert synced.get_changes() == (True, [("changed", "/text"), ("changed", "/title")])
    assert sorted(synced.sent_paths) == ["/footer", "/text", "/title"]
    assert len(files.items() & read_markdown_files(synced.output).items()) == 2
    synced.sent_paths.clear()
    synced.list_pages("/text", "/title", "/footer", "/same", lastmod="2026-02-02")
    assert (synced.get_changes(), synced.sent_paths) == ((True, []), [])
    assert all('lastmod: "2026-02-02"\n---\n\n' in text for text in read_markdown_files(synced.output).values())


def test_lastmod_is_trusted_only_on_request(synced):
    synced.publish_pages("/a")
    synced.run_sync()
    synced.put_page("/a", "Other text")
    assert synced.get_changes(trust_lastmod=True) == (True, [])
    assert synced.server.requests.count("/a") == 1
    synced.list_pages("/a", lastmod="2026-02-02")
    synced.server.routes["/a"] = Reply(status=503)
    assert synced.get_changes(trust_lastmod=True) == (False, [])
    synced.put_page("/a", "Other text")
    assert synced.get_changes(trust_lastmod=True) == (True, [("changed", "/a")])


def test_a_page_is_removed_when_it_is_delisted_or_answers_404_or_410(synced):
    synced.publish_pages("/kept", "/deep/delisted", "/404", "/410")
    synced.run_sync()
    synced.list_pages("/kept", "/404", "/410")
    synced.server.routes.update({"/404": Reply(status=404), "/410": Reply(status=410)})
    assert synced.get_changes() == (True, [("removed", "/404"), ("removed", "/410"), ("removed", "/deep/delisted")])
    assert [path.name for path in synced.output.glob("127*/*")] == ["kept.md"]
    assert synced.get_changes() == (True, [])


def test_an_outage_or_a_refusal_of_a_page_changes_nothing(synced):
    challenge = Reply(render_page("Wait", "Just a moment...").encode(), "text/html")
    failures = {f"/{status}": Reply(status=status) for status in (400, 401, 403, 429, 500, 503)}
    failures |= {"/challenge": challenge, "/empty": Reply(b"", "text/html")}
    failures["/login"] = Reply(status=302, headers={"Location": "/sign-in"})
    synced.publish_pages(*failures, "/disallowed")
    synced.run_sync()
    files = read_markdown_files(synced.output)
    synced.server.routes.update(failures | {"/robots.txt": "User-agent: *\nDisallow: /disallowed"})
    result = synced.run_sync()
    assert (result.events, read_markdown_files(synced.output)) == ((), files)
    assert {problem.document for problem in result.problems if problem.lost} == {
        synced.server.url + p for p in failures
    }
    assert synced.server.requests.count("/disallowed") == 1


def test_an_outage_of_a_sitemap_removes_nothing(synced, cli):
    synced.publish_pages("/a", "/b", "/c")
    routes = synced.server.routes
    routes.update({"/robots.txt": "Sitemap: {base}/c.xml", "/sitemap.xml": build_index("{base}/a.xml", "{base}/b.xml")})
    for name in "abc":
        synced.list_pages(f"/{name}", sitemap=f"/{name}.xml")
    assert synced.run_sync().page_count == 3
    for path in ("/b.xml", "/robots.txt", "/robots.txt"):
        route = routes.pop(path)
        run = cli("sync", synced.server.url, "-o", synced.output)
        assert (run.status, run.out, "kept 1 unlisted page" in run.err) == (3, "", True)
        routes[path] = route
    assert synced.get_changes() == (True, [])
    routes.clear()
    assert cli("sync", synced.server.url, "-o", synced.output).status == 2
    assert len(read_markdown_files(synced.output)) == 3


def test_a_changed_filter_or_source_removes_nothing(synced):
    synced.publish_pages("/a", "/a2", "/b")
    synced.server.routes["/sitemap.xml"] = build_index("{base}/a.xml", "{base}/b.xml")
    synced.list_pages("/a", "/a2", sitemap="/a.xml")
    synced.list_pages("/b", sitemap="/b.xml")
    assert synced.get_changes(include="/b") == (True, [("added", "/b")])
    assert synced.run_sync().page_count == 3
    for options in ({"include": "/a"}, {"exclude": "/a"}, {"since": "2030"}, {"limit": 1}, {"sitemaps": "a.xml"}):
        assert synced.get_changes(**options) == (True, []), options
    assert siteatlas.sync(f"{synced.server.url}/b.xml", synced.output).events == ()
    synced.list_pages("/a", sitemap="/a.xml")
    assert synced.get_changes(sitemaps="a.xml") == (True, [("removed", "/a2")])


def test_redirects_and_other_content_types_get_no_file(synced):
    synced.publish_pages("/new", "/slash/")
    synced.list_pages("/new", "/old", "/new/", "/slash", "/file.pdf")
    synced.server.routes["/file.pdf"] = Reply(b"%PDF", "application/pdf")
    for path, target in (("/old", "/new"), ("/new/", "/new"), ("/slash", "/slash/")):
        synced.server.routes[path] = Reply(status=301, headers={"Location": target})
    result = synced.run_sync()
    assert (result.complete, list_changes(result)) == (True, [("added", "/new"), ("added", "/slash")])
    assert {problem.document.removeprefix(synced.server.url) for problem in result.problems} == {"/old", "/new/"}
    assert result.notes == ("1 listed URL skipped: not HTML",)


@requires_posix
def test_files_that_sync_did_not_write_are_never_touched(tmp_path):
    output, outside = tmp_path / "pages", tmp_path / "outside"
    write_files(output, {"example.com/taken/index.md": "mine", "example.com/file": "mine", "notes.md": "mine"})
    outside.mkdir()
    (output / "example.com/link").symlink_to(outside)
    pages = dict.fromkeys(["taken", "file", "link", "edited", "removed", "deleted"], "One")
    assert len({event.path for event in siteatlas.sync(write_build(tmp_path / "1", **pages), output).events}) == 6
    write_files(output, {"example.com/edited/index.md": "mine", "example.com/removed/index.md": "mine"})
    (output / "example.com/deleted/index.md").unlink()

    result = siteatlas.sync(write_build(tmp_path / "2", edited="Two", deleted="One"), output)

    files = read_markdown_files(output)
    [changed] = [event for event in result.events if event.event != "removed"]
    assert files.pop(changed.path).endswith("Two\n")
    assert files.pop("example.com/deleted/index.md").endswith("One\n")
    assert list(files.values()) == ["mine"] * 4
    assert (len(result.notes), list(outside.iterdir()), (output / "example.com/file").read_text()) == (2, [], "mine")


def test_urls_that_differ_only_in_case_or_query_get_their_own_files(synced):
    paths = [
        "/a",
        "/A",
        "/a?b=1",
        "/a/",
        "/a/index",
        "/a.md/b",
        "/%2e%2e%2f%2e%2e%2fx",
        f"/{'x' * 300}",
        f"/{'x' * 301}",
    ]
    synced.publish_pages(*paths)
    events = synced.run_sync().events
    assert len({event.path.lower() for event in events}) == len(read_markdown_files(synced.output)) == len(paths)
    assert all(event.url in (synced.output / event.path).read_text() for event in events)


@requires_posix
def test_a_kill_at_every_step_loses_no_event(tmp_path):
    siteatlas.sync(write_build(tmp_path / "1", changed="One", removed="One"), tmp_path / "initial")
    source = write_build(tmp_path / "2", changed="Two", added="One")
    siteatlas.sync(source, tmp_path / "expected")
    for step in range(20):
        output = shutil.copytree(tmp_path / "initial", tmp_path / f"step-{step}")
        command = [sys.executable, "-c", KILL_AT_STEP_SCRIPT, str(step), "sync", source, "-o", output]
        process = subprocess.run(command, capture_output=True)
        events = {(event["event"], event["url"]) for event in map(json.loads, process.stdout.splitlines())}
        events |= {(event.event, event.url) for event in siteatlas.sync(source, output).events}
        assert events == {(name, f"{SITE}/{name}/") for name in ("added", "changed", "removed")}
        assert read_markdown_files(output) == read_markdown_files(tmp_path / "expected")
        assert not list(output.rglob("*.tmp"))
        if process.returncode != -9:
            break
    assert (process.returncode, step >= 8) == (0, True)


@requires_posix
def test_undelivered_events_are_delivered_by_the_next_pass(tmp_path):
    source, output, delivered = write_build(tmp_path / "build", a="A", b="B", c="C"), tmp_path / "pages", []

    def accept_one_event(event):
        if delivered:
            raise RuntimeError("the index is down")
        delivered.append(event)

    run = run_shell(f"siteatlas sync {source} -o {output} | true")
    assert (run.status, "the next pass delivers" in run.err) == (0, True)
    with pytest.raises(RuntimeError):
        siteatlas.sync(source, output, on_event=accept_one_event)
    assert len({*delivered, *(events := siteatlas.sync(source, output).events)}) == len(events) + 1 == 3
    assert siteatlas.sync(source, output).events == ()


def test_concurrent_passes_report_each_page_once(tmp_path):
    source = write_build(tmp_path / "build", a="A", b="B")
    command = [sys.executable, "-m", "siteatlas", "sync", source, "-o", tmp_path / "pages"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(len(process.communicate()[0].splitlines()) for process in processes) == [0, 2]


def test_a_site_without_a_sitemap_is_synced_by_following_links(synced):
    synced.put_page("/", '<a href="/a">A</a> <a href="/b">B</a>')
    for path in ("/a", "/b"):
        synced.put_page(path, f"Text of {path}")
    assert synced.get_changes(follow_links=True) == (True, [("added", "/"), ("added", "/a"), ("added", "/b")])
    assert synced.server.requests.count("/a") == 1
    for options in ({"exclude": "/a"}, {"max_link_depth": 0}, {"max_pages": 1}):
        assert synced.run_sync(follow_links=True, **options).events == (), options
    synced.server.routes["/a"] = Reply(status=403)
    assert synced.run_sync(follow_links=True).events == ()
    synced.put_page("/a", "Text of /a")
    synced.put_page("/", '<a href="/a">A</a>')
    assert synced.get_changes(follow_links=True) == (True, [("changed", "/"), ("removed", "/b")])


def test_a_crawl_removes_no_page_that_only_an_unread_page_links_to(synced):
    synced.put_page("/", '<a href="/hub">Hub</a> <a href="/gone">Gone</a>')
    synced.put_page("/hub", '<a href="/leaf">Leaf</a>')
    for path in ("/leaf", "/gone"):
        synced.put_page(path, f"Text of {path}")
    assert synced.run_sync(follow_links=True).page_count == 4
    routes = synced.server.routes
    for reply in (Reply(status=302, headers={"Location": "/"}), Reply(status=400), Reply(b"", "text/html")):
        routes["/hub"] = reply
        assert synced.get_changes(follow_links=True) == (False, []), reply
    routes.update({"/robots.txt": "User-agent: *\nDisallow: /hub", "/gone": Reply(status=410)})
    assert synced.get_changes(follow_links=True) == (True, [("removed", "/gone")])


def test_an_invalid_output_or_state_is_refused(tmp_path, cli):
    source, state = write_build(tmp_path / "build", a="A"), tmp_path / "pages/.siteatlas/state.sqlite"
    assert "must be a directory" in cli("sync", source, "-o", source / "a/index.html").err
    cli("sync", source, "-o", tmp_path / "pages")
    with closing(sqlite3.connect(state)) as connection:
        connection.execute("PRAGMA user_version = 2")
    assert "upgrade siteatlas" in cli("sync", source, "-o", tmp_path / "pages").err
    state.write_text("damaged" * 100)
    assert "state.sqlite: the state cannot be used" in cli("sync", source, "-o", tmp_path / "pages").err
    state.unlink()
    assert [event.path for event in siteatlas.sync(source, tmp_path / "pages").events] == ["example.com/a/index.md"]
