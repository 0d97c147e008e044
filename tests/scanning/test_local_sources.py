"""Files, build directories and snapshots."""

import gzip
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

import siteatlas
from siteatlas.core.errors import format_flag, use_option_style
from siteatlas.core.options import OPTION_FIELDS, ReadOptions
from siteatlas.scanning import loader
from tests.support.documents import SITE, build_index, build_urlset, list_paths, write_files
from tests.support.paths import ROOT


def test_children_are_found_by_path_and_never_fetched(tmp_path, site):
    server = site({"/de/sitemap.xml": build_urlset("/production")})
    dist = write_files(
        tmp_path / "dist",
        {
            "sitemap.xml": build_index(f"{server.url}/en/sitemap.xml", f"{server.url}/de/sitemap.xml"),
            "en/sitemap.xml": build_urlset("/en"),
        },
    )
    for source in (dist, dist / "sitemap.xml"):
        scan = siteatlas.scan(source)
        assert (list_paths(scan), scan.complete, server.requests) == (["/en"], False, [])
        assert "fetch_children" in scan.problems[0].reason
    assert list_paths(siteatlas.scan(dist / "sitemap.xml", fetch_children=True)) == ["/production"]


def test_missing_child_is_not_mistaken_for_another_file(tmp_path):
    dist = write_files(tmp_path / "dist", {"sitemap.xml": build_index(f"{SITE}/en/sitemap.xml")})
    assert not siteatlas.scan(dist).complete
    write_files(
        tmp_path / "dist",
        {"sitemap.xml": build_index(f"{SITE}/p.xml?page=1", f"{SITE}/p.xml?page=2"), "p.xml": build_urlset("/a")},
    )
    assert not siteatlas.scan(dist).complete


def test_build_served_under_a_prefix(tmp_path):
    dist = write_files(
        tmp_path / "dist",
        {"sitemap-index.xml": build_index(f"{SITE}/docs/part%201.xml"), "part 1.xml": build_urlset("/docs/a")},
    )
    assert list_paths(siteatlas.scan(dist)) == ["/docs/a"]


def test_children_outside_the_directory_are_refused(tmp_path):
    (outside_file := tmp_path / "secret.xml").write_text(build_urlset("/secret"))
    escapes = (
        "../secret.xml",
        f"{SITE}/%2e%2e/secret.xml",
        f"{SITE}/..%2fsecret.xml",
        outside_file.as_uri(),
        f"{SITE}/link.xml",
    )
    for loc in (*escapes, str(outside_file), f"{SITE}/{str(outside_file).replace('/', '%2F')}"):
        dist = write_files(tmp_path / "dist", {"sitemap.xml": build_index(loc)})
        if not (dist / "link.xml").exists():
            (dist / "link.xml").symlink_to(outside_file)
        scan = siteatlas.scan(dist)
        assert (list_paths(scan), scan.complete) == ([], False)


def test_children_of_a_text_source_are_fetched(site):
    server = site({"/a.xml": build_urlset("/a")})
    assert list_paths(siteatlas.scan(build_index(f"{server.url}/a.xml"))) == ["/a"]


def test_str_is_never_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "dist", {"sitemap.xml": build_urlset("/a")}))
    with pytest.raises(siteatlas.SitemapError, match=r"pathlib\.Path"):
        siteatlas.scan("sitemap.xml")
    with pytest.raises(siteatlas.SitemapError, match="no such file"):
        siteatlas.scan(Path("other.xml"))


def test_user_lists_are_read_in_blocks_without_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_LIST_BLOCK_BYTES", 1000)
    lines = [f"{SITE}/{number}" for number in range(2000)]
    data = "\n".join([*lines[:1500], "not a URL", *lines[1500:]]).encode()
    for content in (data, gzip.compress(data)):
        (tmp_path / "list").write_bytes(content)
        scan = siteatlas.scan(tmp_path / "list", max_document_bytes=100)
        assert (scan.entries["loc"].to_list(), scan.documents[0].entries, scan.problems[0].line) == (lines, 2000, 1501)


def test_snapshot_round_trip(cli, tmp_path):
    dist = write_files(
        tmp_path / "dist",
        {"sitemap.xml": build_index("/a.xml", "/missing.xml"), "a.xml": build_urlset(*["/a?x&y"] * 20)},
    )
    assert cli("urls", dist, ROOT / "examples/site", "-o", tmp_path / "saved.parquet").status == 3
    with use_option_style(format_flag):
        scan, snapshot = siteatlas.scan(dist, ROOT / "examples/site"), siteatlas.scan(tmp_path / "saved.parquet")
    assert snapshot.entries.equals(scan.entries)
    assert (snapshot.documents, snapshot.problems, snapshot.source, snapshot.complete) == (
        scan.documents,
        scan.problems,
        scan.source,
        False,
    )


def test_snapshot_keeps_its_columns(cli, tmp_path):
    cli("urls", ROOT / "examples/site", "--columns", "loc,lastmod", "-o", tmp_path / "saved.parquet")
    assert siteatlas.scan(tmp_path / "saved.parquet").entries.columns == ["loc", "lastmod"]


def test_snapshot_of_format_1_opens():
    scan = siteatlas.scan(Path(__file__).parents[1] / "storage" / "snapshot-1.parquet")
    assert (len(scan), [document.entries for document in scan.documents], scan.complete) == (8, [0, 3, 3, 2], True)
    assert list(scan)[-1].images[0].loc == f"{SITE}/images/clay-teapot.jpg"


def test_snapshot_of_a_later_format_is_refused(tmp_path):
    pl.DataFrame({"loc": [SITE]}).write_parquet(tmp_path / "new", metadata={"siteatlas": '{"format": 99}'})
    with pytest.raises(siteatlas.SitemapError, match="newer siteatlas"):
        siteatlas.scan(tmp_path / "new")


def test_scans_documents_and_entries_are_sources():
    scan = siteatlas.scan(ROOT / "examples/site")
    for source in (scan, list(scan), scan.entries):
        assert siteatlas.scan(source).entries.drop("sitemap").equals(scan.entries.drop("sitemap"))
    assert list_paths(siteatlas.scan(siteatlas.parse(build_urlset("/a")))) == ["/a"]


def test_stream_source_keeps_its_problems(tmp_path):
    dist = write_files(
        tmp_path / "dist", {"sitemap.xml": build_index("/a.xml", "/missing.xml"), "a.xml": build_urlset("/a")}
    )
    scan = siteatlas.scan(siteatlas.stream(dist))
    assert (list_paths(scan), scan.complete) == (["/a"], False)


def test_entry_with_only_modified_keeps_its_date():
    scan = siteatlas.scan([siteatlas.Entry(SITE, modified=datetime(2026, 5, 1, tzinfo=UTC))])
    assert scan.entries["lastmod"][0] == "2026-05-01T00:00:00+00:00"


def test_typed_keywords_match_the_options():
    assert set(ReadOptions.__annotations__) == set(OPTION_FIELDS)


def test_consumed_stream_raises():
    stream = siteatlas.stream(ROOT / "examples/site")
    assert sum(map(len, stream)) == 8
    for read_again in (list, siteatlas.scan):
        with pytest.raises(siteatlas.SitemapError, match="only once"):
            read_again(stream)


def test_stream_source_keeps_its_columns():
    assert siteatlas.scan(siteatlas.stream(ROOT / "examples/site", columns="loc")).entries.columns == ["loc"]
    with pytest.raises(siteatlas.SitemapError, match="loc column"):
        siteatlas.scan(siteatlas.stream(ROOT / "examples/site", columns="lastmod"))


def test_generator_runs_on_the_calling_thread():
    scan = siteatlas.scan(f"{SITE}/{threading.get_ident()}" for _ in range(2))
    assert list_paths(scan) == [f"/{threading.get_ident()}"] * 2


@pytest.mark.parametrize("patterns", ["!*blog*", "shop", "2.xml", ["shop", "!1.xml"], "nothing"])
def test_sitemaps_filter_selects_the_same_from_saved_scans(cli, tmp_path, patterns):
    files = {
        "sitemap.xml": build_index(f"{SITE}/blog.xml", f"{SITE}/shop.xml"),
        "shop.xml": build_index(f"{SITE}/1.xml", f"{SITE}/2.xml"),
        **{f"{name}.xml": build_urlset(f"/{name}") for name in ("blog", "1", "2")},
    }
    dist = write_files(tmp_path / "dist", files)
    cli("urls", dist, "-o", tmp_path / "scan.parquet")
    expected = list_paths(siteatlas.scan(dist, sitemaps=patterns))
    assert len(expected) < 3
    for source in (tmp_path / "scan.parquet", siteatlas.scan(dist), siteatlas.stream(dist)):
        assert list_paths(siteatlas.scan(source, sitemaps=patterns)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
@pytest.mark.parametrize("format", ["text", "csv", "json", "xlsx", "parquet"])
def test_file_names_that_are_not_utf8(cli, tmp_path, format):
    files = {"sitemap.xml": build_index(f"{SITE}/th%E9.xml"), "th\udce9.xml": build_urlset("/a")}
    dist = write_files(tmp_path / "caf\udce9", files)
    assert cli("urls", dist, "-f", format, "-o", dist / "r\udce9sultat").status == 0
    scan = siteatlas.scan(dist / "r\udce9sultat", base_url=SITE)
    assert (list_paths(scan), "caf\\xe9" in scan.entries["sitemap"][0]) == (["/a"], True)


def test_stream_that_is_left_early_is_truncated():
    stream = siteatlas.stream([f"{SITE}/a"], [f"{SITE}/b"])
    for _ in stream:
        break
    assert (stream.count, stream.truncated) == (1, True)


def test_url_with_an_unpaired_surrogate_is_refused():
    with pytest.raises(siteatlas.SitemapError, match="surrogate"):
        siteatlas.scan([f"{SITE}/\udce9"])


@pytest.mark.parametrize("until", ["9999-12", 2026, "2026-03-01T10:00:00Z"])
def test_until_includes_its_whole_period(until):
    assert len(siteatlas.scan([{"loc": SITE, "lastmod": "2026-03-01T10:00:00.5Z"}], until=until)) == 1
