"""How entries are split into files, and how one set of files replaces another."""

import gzip
import os
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest
from lxml import etree

import siteatlas
from siteatlas import SitemapError
from siteatlas.writing import file_splitter
from siteatlas.writing.output_directory import open_staging_directory
from tests.support.documents import SITE, build_index, build_urlset
from tests.support.paths import ROOT
from tests.support.written_files import (
    assert_schema_valid,
    build_urls,
    read_decompressed,
    read_files,
    read_listed_urls,
    requires_schemas,
    write_sitemaps,
)

# Sends itself SIGKILL just before its Nth change to the file system.
_SELF_KILLING_SCRIPT = """
import os, signal, sys
from pathlib import Path
import siteatlas

directory, format, count = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
steps = iter(range(int(sys.argv[4]), -99, -1))

def count_change(event, arguments):
    changes = event in ("os.rename", "os.remove") and os.path.exists(arguments[0])
    if changes and "sitemap" in Path(arguments[0]).name and next(steps) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count_change)
urls = [f"https://example.com/new/{number}" for number in range(count)]
siteatlas.write(urls, directory, base_url="https://example.com", format=format, max_urls=1)
"""


def list_entry_counts(written):
    return [(file.name, file.entries) for file in written.files]


def test_fifty_thousand_urls_make_one_file_and_one_more_makes_an_index(output_directory):
    assert list_entry_counts(write_sitemaps(build_urls(50_000), output_directory)) == [("sitemap.xml", 50_000)]
    assert list_entry_counts(write_sitemaps(build_urls(50_001), output_directory)) == [
        ("sitemap.xml", 2),
        ("sitemap-1.xml", 50_000),
        ("sitemap-2.xml", 1),
    ]
    assert read_listed_urls(output_directory) == build_urls(50_001)


def test_files_split_by_their_uncompressed_size(output_directory):
    urls = pl.DataFrame({"loc": build_urls(12_000, "&x" * 750)})
    written = write_sitemaps(urls, output_directory, gzip=True)
    assert 52_428_800 - 6000 < len(read_decompressed(output_directory / "sitemap-1.xml.gz")) <= 52_428_800
    assert sum(file.entries for file in written.files[1:]) == 12_000


def test_news_splits_at_a_thousand(output_directory):
    news = {"publication_name": "P", "publication_language": "en", "publication_date": "2026-01-01", "title": "T"}
    written = write_sitemaps(
        [*({"loc": loc, "news": news} for loc in build_urls(1001)), *build_urls(2000, "plain/")], output_directory
    )
    assert [file.entries for file in written.files] == [2, 1000, 2001]


def test_the_index_has_each_childs_newest_lastmod(output_directory):
    dates = ["2026-01-01T23:00:00-05:00", "2026-01-02T01:00:00Z", None, None, "2020-01-01"]
    write_sitemaps(
        pl.DataFrame({"loc": build_urls(5), "lastmod": dates}), output_directory, max_urls=2, base_url=f"{SITE}/a&b"
    )
    children = [[field.text for field in child] for child in etree.parse(output_directory / "sitemap.xml").getroot()]
    directory = f"{SITE}/a&b/sitemap"
    assert children == [[f"{directory}-1.xml", dates[0]], [f"{directory}-2.xml"], [f"{directory}-3.xml", dates[4]]]


def test_sections_keep_their_names(output_directory):
    paths = ["/shop/a", "/", "/post/", "/blog/1", "/Blog/1", "/a--b/1", "/%2F%2E%2E/1", "/新/1", "/shop/b", "/shop/c"]
    written = write_sitemaps(paths, output_directory, split_by="section", max_urls=2)
    assert read_listed_urls(output_directory, "sitemap-1.xml") == [f"{SITE}/", f"{SITE}/post/"]
    assert read_listed_urls(output_directory, "sitemap-shop-2.xml") == [f"{SITE}/shop/c"]
    assert len({name.lower() for name in read_files(output_directory)}) == len(written.files) == 9
    second_result = write_sitemaps([*paths, "/blog/2"], output_directory, split_by="section", max_urls=2)
    assert [file.name for file in second_result.files if file.changed] == ["sitemap-blog-1.xml"]
    assert len(write_sitemaps(["/"], output_directory).removed) == 8


def test_text_parts_hold_only_urls(output_directory):
    written = write_sitemaps(
        [{"loc": "/ü?a&b", "lastmod": "2026-01-01", "images": ["/i.jpg"]}], output_directory, format="text"
    )
    assert read_files(output_directory)["sitemap-1.txt"] == b"https://example.com/%C3%BC?a&b\n"
    assert read_listed_urls(output_directory) == [f"{SITE}/%C3%BC?a&b"]
    assert any("images, lastmod" in note for note in written.notes)


def test_the_bytes_do_not_depend_on_batches_or_on_memory(tmp_path, monkeypatch):
    urls = [url for pair in zip(build_urls(3000, "a/"), build_urls(3000, "b/"), strict=True) for url in pair]
    options = {"gzip": True, "split_by": "section", "max_urls": 2000}
    write_sitemaps(urls, tmp_path / "whole", **options)
    monkeypatch.setattr(file_splitter, "_MAX_BUFFERED_BYTES", 1000)
    write_sitemaps(urls[:777], tmp_path / "pieces", merge=[urls[777:4001], urls[4001:]], **options)
    assert read_files(tmp_path / "whole") == read_files(tmp_path / "pieces")


def test_writing_twice_replaces_nothing(output_directory):
    write_sitemaps(build_urls(5), output_directory, max_urls=2, gzip=True)
    for path in output_directory.iterdir():
        os.utime(path, (1, 1))
    assert "nothing changed" in write_sitemaps(output_directory, output_directory, max_urls=2, gzip=True).summary
    assert {path.stat().st_mtime for path in output_directory.iterdir()} == {1}


@pytest.mark.parametrize("options", [{}, {"gzip": True}, {"format": "text"}])
def test_only_our_own_stale_parts_are_deleted(output_directory, options):
    first = write_sitemaps(build_urls(3), output_directory, max_urls=1, **options).files[1].name
    shutil.copy(output_directory / first, output_directory / first.replace("1", "2024"))
    (output_directory / "sitemap-4.xml").write_text(build_urlset("/mine"))
    (output_directory / "sitemap-5.xml.gz").write_bytes(gzip.compress(b"mine"))
    for name in ("sitemap-4.txt", "sitemap-news.xml", "sitemap-6.xml.gz", "robots.txt"):
        (output_directory / name).write_text("mine")
    before = read_files(output_directory)
    written = write_sitemaps(build_urls(1), output_directory)
    assert written.removed == tuple(first.replace("1", number) for number in "123")
    assert {**read_files(output_directory), "sitemap.xml": 0} == {
        **{name: data for name, data in before.items() if name not in written.removed},
        "sitemap.xml": 0,
    }


def test_a_name_conflict_with_a_users_file_is_refused_unless_the_old_index_lists_it(output_directory):
    output_directory.mkdir()
    (output_directory / "sitemap-2.xml").write_text(build_urlset("/a", "/b"))
    (output_directory / "posts.xml").write_text(build_urlset("/c"))
    before = read_files(output_directory)
    with pytest.raises(SitemapError, match=r"sitemap-2\.xml.*move it away"):
        write_sitemaps(build_urls(2), output_directory, max_urls=1)
    assert read_files(output_directory) == before
    (output_directory / "sitemap.xml").write_text(build_index(f"{SITE}/sitemap-2.xml", f"{SITE}/posts.xml"))
    assert "no longer lists posts.xml" in write_sitemaps(output_directory, output_directory, max_urls=1).notes[0]
    assert read_listed_urls(output_directory) == [f"{SITE}/{name}" for name in "abc"]
    assert read_files(output_directory)["posts.xml"] == before["posts.xml"]


def test_a_concurrent_run_is_refused(output_directory):
    with open_staging_directory(output_directory) as staging_directory:
        (staging_directory / "sitemap-1.xml").write_text("staged")
        with pytest.raises(SitemapError, match="another run"):
            write_sitemaps(build_urls(1), output_directory)
        assert (staging_directory / "sitemap-1.xml").exists()


def test_a_failing_generator_leaves_no_files(output_directory):
    def generate_rows():
        yield from build_urls(100_001)
        raise ConnectionError("the database went away")

    with pytest.raises(ConnectionError):
        write_sitemaps(generate_rows(), output_directory / "deep")
    assert not output_directory.exists()


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize(("format", "old", "new", "steps"), [("xml", 3, 2, 4), ("text", 3, 1, 4), ("text", 1, 2, 3)])
def test_a_run_killed_at_any_step_leaves_a_valid_set_that_the_next_completes(tmp_path, format, old, new, steps):
    write_sitemaps(build_urls(1), tmp_path / "clean")
    for step in range(steps + 1):
        write_sitemaps(build_urls(old, "old/"), output_directory := tmp_path / str(step), format=format, max_urls=1)
        process = subprocess.run(
            [sys.executable, "-c", _SELF_KILLING_SCRIPT, output_directory, format, str(new), str(step)]
        )
        assert process.returncode == (-signal.SIGKILL if step < steps else 0)
        assert len(read_listed_urls(output_directory)) == (old if step <= new else new)
        shutil.copytree(output_directory, other := tmp_path / f"{step}-other")
        write_sitemaps(build_urls(new, "new/"), output_directory, format=format, max_urls=1)
        assert (read_listed_urls(output_directory), len(read_files(output_directory))) == (
            build_urls(new, "new/"),
            new + 1,
        )
        write_sitemaps(build_urls(1), other)
        assert read_files(other) == read_files(tmp_path / "clean")


@requires_schemas
@pytest.mark.parametrize("options", [{}, {"gzip": True, "split_by": "section"}])
def test_the_example_site_passes_the_schema_and_the_audit(output_directory, options):
    source = ROOT / "examples" / "site"
    write_sitemaps(source, output_directory, **options)
    assert_schema_valid(output_directory)
    audit = siteatlas.check(output_directory, base_url=SITE)
    assert audit.complete
    assert (audit.summary["error"], audit.summary["warning"]) == (0, 0)
    before, after = (siteatlas.scan(path).entries.drop("sitemap").sort("loc") for path in (source, output_directory))
    assert before.equals(after)
