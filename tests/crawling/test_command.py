"""`siteatlas crawl`, its outputs, and a crawl as a source."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import fastexcel
import polars as pl
import pytest

import siteatlas
from siteatlas import Alternate
from siteatlas.core.options import Options
from siteatlas.core.sync_bridge import run_sync
from siteatlas.scanning.page_loading import load_pages
from tests.support.documents import SITE, build_entry, build_page, build_urlset, write_files
from tests.support.pages import build_links, build_page_reply
from tests.support.scenarios import Reply, build_redirect_reply
from tests.support.written_files import read_listed_urls

ALTERNATES = "".join(f'<link rel="alternate" hreflang="{code}" href="/{code}">' for code in ("en", "de", "fr"))


@pytest.fixture
def server(site):
    routes = {
        "/": build_page_reply("/en", "/missing", "/old", "/hidden", "/en?print=1", title="=Home"),
        "/en": build_page_reply(head=ALTERNATES, text="Tea"),
        "/de": build_page_reply(head=ALTERNATES, text="Tee"),
        "/en?print=1": build_page_reply(head='<link rel="canonical" href="/en">'),
        "/old": build_redirect_reply("/en", 301),
        "/hidden": build_page_reply(head='<meta name="robots" content="noindex">'),
        "/orphan": build_page_reply(text="Orphan"),
    }
    return site(routes)


@pytest.fixture
def listed_server(server):
    image = "<image:image><image:loc>{base}/a.jpg</image:loc></image:image>"
    entries = build_entry("{base}/", "<lastmod>2026-01-02</lastmod>"), build_entry("{base}/orphan", image)
    server.routes["/sitemap.xml"] = build_urlset(*entries)
    return server


def test_the_summary_answers_the_three_questions(cli, listed_server):
    result = cli("crawl", url := listed_server.url)
    assert (result.status, result.err) == (0, "")
    assert f"in no sitemap: 2\n  {url}/en\n  {url}/de\n" in result.out
    assert f"no link leads to: 1\n  {url}/orphan\n" in result.out
    assert f"Broken links: 1\n  {url}/missing (404), linked from {url}/\n" in result.out
    limited = cli("crawl", url, "--max-pages", 2)
    assert (limited.status, "--max-pages 2" in limited.err, "leads to: unknown" in limited.out) == (3, True, True)


def test_each_format_has_the_pages(cli, server, tmp_path):
    for extension in ("csv", "jsonl", "json", "xlsx"):
        arguments = "-o", tmp_path / f"pages.{extension}", "--links-output", tmp_path / f"links.{extension}"
        assert cli("crawl", server.url, *arguments).status == 0
    rows = list(csv.DictReader((tmp_path / "pages.csv").read_text().splitlines()))
    report = json.loads((tmp_path / "pages.json").read_text())
    assert (len(rows), rows[0]["title"], report["count"], report["complete"]) == (8, "'=Home", 8, True)
    assert list(map(json.loads, (tmp_path / "pages.jsonl").read_text().splitlines())) == report["pages"]
    assert json.loads((tmp_path / "links.json").read_text())["links"][0]["targetUrl"] == f"{server.url}/en"
    assert pl.read_csv(tmp_path / "links.csv").columns == ["source_url", "target_url", "text", "nofollow", "internal"]
    assert fastexcel.read_excel(tmp_path / "pages.xlsx").sheet_names == ["Pages", "Links", "Broken links"]


def test_a_saved_crawl_replays_offline(cli, listed_server, tmp_path, monkeypatch):
    monkeypatch.setattr("siteatlas.storage.saved_crawl._ROW_GROUP_SIZE", 2)
    monkeypatch.setattr("siteatlas.crawling.link_graph._BLOCK_PAGES", 1)
    listed_server.routes["/orphan"] = build_page_reply("/", "/en", text="Orphan")
    crawl = siteatlas.crawl(listed_server.url)
    siteatlas.save_crawl(crawl, path := tmp_path / "crawl.parquet")
    listed_server.requests.clear()
    replayed = siteatlas.crawl(path)
    assert all(getattr(replayed, name).equals(getattr(crawl, name)) for name in ("pages", "links", "texts", "orphans"))
    assert cli("urls", path).out.split() == [listed_server.url + path for path in ("/", "/en", "/de", "/orphan")]
    assert siteatlas.scan(path).entries.equals(siteatlas.scan(crawl).entries)
    assert (siteatlas.scan(path).entries["images"].list.len().sum(), listed_server.requests) == (1, [])
    assert "already finished" in cli("crawl", path, "--exclude", "/en").err
    path.write_bytes(path.read_bytes()[:-100])
    assert "damaged" in cli("crawl", path).err


def test_a_crawl_of_format_1_opens():
    crawl = siteatlas.crawl(Path(__file__).with_name("crawl-1.parquet"))
    assert (crawl.orphans["title"].to_list(), crawl.broken_links["status"].to_list()) == (["Orphan"], [404])
    assert (crawl.complete, len(crawl.sitemap), crawl.texts["text"].to_list()) == (True, 2, ["Link", "Tea"])


def test_a_crawl_of_a_newer_format_is_refused(cli, tmp_path):
    pl.DataFrame({"url": [SITE]}).write_parquet(tmp_path / "a.parquet", metadata={"siteatlas.crawl": '{"format": 2}'})
    assert "needs a newer siteatlas" in cli("urls", tmp_path / "a.parquet").err


def test_write_gives_a_site_its_first_sitemap(cli, server, tmp_path):
    server.routes["/robots.txt"] = "Sitemap: {base}/sitemap.xml"
    assert cli("write", server.url, "--follow-links", "-o", tmp_path, "--base-url", server.url).status == 0
    alternates = tuple(Alternate("alternate", code, f"{server.url}/{code}") for code in ("en", "de"))
    assert [
        (entry.loc.removeprefix(server.url), entry.lastmod, entry.alternates) for entry in siteatlas.scan(tmp_path)
    ] == [
        ("/", None, ()),
        ("/en", None, alternates),
        ("/de", None, alternates),
    ]
    assert (
        cli("write", server.url, "--follow-links", "--max-pages", 2, "-o", tmp_path, "--base-url", server.url).status
        == 3
    )


def test_write_follows_the_links_of_a_build_directory(tmp_path):
    write_files(tmp_path, {"index.html": build_page(body=build_links("a.html")), "a.html": "A", "unlinked.html": "B"})
    siteatlas.write(tmp_path, tmp_path / "maps", base_url=f"{SITE}/maps/", follow_links=True)
    assert read_listed_urls(tmp_path / "maps") == [f"{SITE}/", f"{SITE}/a.html"]


def test_indexnow_takes_a_crawl(cli, server):
    urls = cli("submit", "indexnow", server.url, "--follow-links", "--dry-run").out.split()
    assert urls == [server.url + path for path in ("/", "/en", "/de")]


def test_a_failed_page_is_not_a_removed_page(server):
    before = siteatlas.crawl(server.url)
    server.routes["/de"] = Reply(status=503)
    outage = siteatlas.diff(before, server.url, follow_links=True, retries=0)
    del server.routes["/de"]
    removal = siteatlas.diff(before, server.url, follow_links=True)
    assert (outage.complete, outage.removed.height) == (False, 0)
    assert (removal.complete, removal.removed["loc"].to_list()) == (True, [f"{server.url}/de"])


def test_known_urls_are_loaded_without_following_links(server):
    scan, urls = siteatlas.scan([f"{server.url}/"]), pl.Series([f"{server.url}/de#top", f"{server.url}/old", "invalid"])
    assert run_sync(load_pages(scan, urls, Options(), fetch=False)) is None
    pages = run_sync(load_pages(scan, urls, Options(), fetch=True))
    assert pages.select("url", "status", "text").rows() == [(urls[0], 200, "Tee"), (urls[1], 301, None)]


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_ctrl_c_writes_a_partial_crawl(server, tmp_path):
    server.routes["/old"] = Reply(b"<html>", "text/html", stall=True)
    command = [sys.executable, "-m", "siteatlas", "crawl", server.url, "-o", tmp_path / "crawl.parquet"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while "/old" not in server.requests and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert ("interrupted" in process.communicate()[1], process.returncode) == (True, 130)
    crawl = siteatlas.crawl(tmp_path / "crawl.parquet")
    assert (crawl.complete, crawl.pages["status"][0]) == (False, 200)
