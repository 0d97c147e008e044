"""Kills, reruns and retries: every URL once, and one row for every site."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import fsspec
import polars as pl
import psutil
import pytest

import siteatlas
from siteatlas.batch import lock
from siteatlas.batch.coordinator import BatchCoordinator
from siteatlas.batch.dataset import open_dataset
from siteatlas.batch.filesystems import LocalStorage, open_storage
from siteatlas.batch.job import WorkerJob, WorkerLostError
from siteatlas.batch.layout import build_sites_schema
from siteatlas.batch.partition_writer import PartitionWriter
from siteatlas.batch.site_rows import build_site_row
from siteatlas.batch.sites import parse_sites
from siteatlas.core.errors import Code, Problem
from siteatlas.core.options import COLUMNS, Options
from siteatlas.model.schema import SCHEMA
from tests.support.batch import SiteSet, count_saved_sites, read_entries, read_site_rows
from tests.support.commands import wait_until
from tests.support.documents import build_index, build_urlset
from tests.support.scenarios import Reply


@contextmanager
def run_batch_process(site_set, directory):
    list_path = directory.with_name("sites.txt")
    list_path.write_text("\n".join(site_set.urls))
    command = [sys.executable, "-m", "siteatlas", "batch", list_path, "-o", directory, "--processes", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            site_set.unblock.set()
            process.kill()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_a_kill_the_workers_exit_and_a_rerun_scans_only_unsaved_sites(site, cli, tmp_path):
    site_set, output_directory = SiteSet(site, 8, blocked_count=4), tmp_path / "out"
    with run_batch_process(site_set, output_directory) as process:
        wait_until(lambda: count_saved_sites(output_directory) == 4)
        second = cli("batch", tmp_path / "sites.txt", "-o", output_directory)
        assert second.status == 2
        assert "another batch is writing" in second.err
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        process.kill()
        wait_until(lambda: all(map(has_exited, workers)))

    rerun = cli("batch", tmp_path / "sites.txt", "-o", output_directory)

    assert rerun.status == 0
    assert "skipped 4 sites" in rerun.err
    site_set.assert_saved(output_directory)
    assert [server.requests for server in site_set.sites[:4]] == [["/robots.txt", "/sitemap.xml"]] * 4
    assert not (output_directory / ".work").exists()


def test_a_killed_worker_is_replaced(site, tmp_path):
    site_set, output_directory = SiteSet(site, 8, blocked_count=4), tmp_path / "out"
    with run_batch_process(site_set, output_directory) as process:
        wait_until(lambda: count_saved_sites(output_directory) == 4)
        psutil.Process(process.pid).children()[0].kill()
        site_set.unblock.set()
        assert process.wait(60) == 0
    site_set.assert_saved(output_directory)


def test_retry_failed_replaces_failures_and_never_loses_urls(site, tmp_path):
    def start_two_child_site():
        return site({"/sitemap.xml": build_index("{base}/a.xml", "{base}/b.xml"), "/a.xml": build_urlset("/a")})

    healthy, repaired, worse = (
        site({"/sitemap.xml": build_urlset("/a")}),
        start_two_child_site(),
        start_two_child_site(),
    )
    down = site({"/robots.txt": Reply(status=500), "/sitemap.xml": build_urlset("/a")})
    sites = [healthy.url, repaired.url, worse.url, down.url]
    first = siteatlas.scan_many(sites, tmp_path, processes=1, retries=0)
    assert (first.complete_count, first.incomplete_count, first.failed_count) == (1, 2, 1)
    repaired.routes["/b.xml"] = build_urlset("/b")
    del down.routes["/robots.txt"], worse.routes["/a.xml"]
    healthy.requests.clear()
    assert siteatlas.scan_many(sites, tmp_path).resumed == 4

    batch = siteatlas.scan_many(sites, tmp_path, processes=1, retry_failed=True)

    assert (batch.complete_count, batch.incomplete_count, batch.failed_count, batch.urls) == (3, 1, 0, 5)
    assert read_entries(tmp_path) == sorted([(repaired.url, "/b"), *((url, "/a") for url in sites)])
    assert [read_site_rows(tmp_path)[url]["outcome"] for url in sites] == [
        "complete",
        "complete",
        "incomplete",
        "complete",
    ]
    assert healthy.requests == []


class SimulatedKill(BaseException):
    pass


class FailingStorage(LocalStorage):
    """Raises instead of making any change after the first `change_count`, as if the process had been killed."""

    def __init__(self, path, change_count):
        super().__init__(path)
        self.change_count = change_count

    def __getattribute__(self, name):
        if name in ("make_directory", "write_file", "move_file", "remove_path"):
            self.change_count -= 1
            if self.change_count < 0:
                raise SimulatedKill
        return super().__getattribute__(name)


def stage_partition(dataset, pages, lost=()):
    """Write a partition to the staging directory, as a worker does. `pages` has a letter for each page of each site."""
    problem = Problem(Code.TIMEOUT, "slow", lost=True)
    site_rows = [
        build_site_row(site, [problem] * (site.name in lost), url_count=len(pages[site.name]))
        for site in parse_sites(pages)
    ]
    frames = [(name, pl.DataFrame({"loc": list(letters)})) for name, letters in pages.items()]
    PartitionWriter(dataset.storage, dataset.staging_directory).write_partition(site_rows, frames)


def test_a_kill_at_any_step_of_a_retry_with_duplicate_partitions_is_recovered(tmp_path):
    all_pages = {"a.example": "ab", "b.example": "ab", "c.example": "abc", "d.example": "a", "e.example": "a"}
    with open_dataset(LocalStorage(tmp_path / "start"), {}) as dataset:
        BatchCoordinator(dataset, parse_sites(all_pages), False)
        stage_partition(dataset, {"a.example": "ab", "b.example": "a"}, lost=["b.example"])
        stage_partition(dataset, {"c.example": "a"}, lost=["c.example"])
        dataset.commit_ready_partitions()

    def retry_sites(directory):
        with open_dataset(directory, {}) as dataset:
            names = [site.name for site in BatchCoordinator(dataset, parse_sites(all_pages), True).pending_sites]
            for shard in filter(None, (names[:3], names[1:], names[1:2])):  # As if tasks had run twice.
                stage_partition(dataset, {name: all_pages[name] for name in shard})
            dataset.commit_ready_partitions()

    for change_count in count():
        output_directory = shutil.copytree(tmp_path / "start", tmp_path / str(change_count))
        try:
            retry_sites(FailingStorage(output_directory, change_count))
            break
        except SimulatedKill:
            assert len(set(read_entries(output_directory))) == len(read_entries(output_directory))
            assert "a.example" in read_site_rows(output_directory)
        with open_dataset(LocalStorage(output_directory), {}):
            assert {name: row["urls"] for name, row in read_site_rows(output_directory).items()} == {
                name: sum(site == name for site, _ in read_entries(output_directory))
                for name, _ in read_entries(output_directory)
            }
            assert {"a.example", "b.example", "c.example"} <= read_site_rows(output_directory).keys()
        retry_sites(LocalStorage(output_directory))
        assert read_entries(output_directory) == [
            (name, letter) for name, letters in all_pages.items() for letter in letters
        ]
        assert [row["outcome"] for row in read_site_rows(output_directory).values()] == ["complete"] * 5
    assert change_count > 20


@pytest.mark.parametrize("table_name", ["sites", "entries"])
def test_a_partition_that_lacks_one_table_is_rescanned(site, tmp_path, table_name):
    site_set = SiteSet(site, 2)
    siteatlas.scan_many(site_set.urls, tmp_path, processes=1)
    next((tmp_path / table_name).iterdir()).unlink()
    siteatlas.scan_many(site_set.urls, tmp_path, processes=1)
    site_set.assert_saved(tmp_path)


def test_a_site_that_kills_every_worker_fails_alone(tmp_path):
    class FakePool:
        """Its jobs end immediately: with an error if they include 5.example, and otherwise with their rows."""

        def choose_shard_count(self, hosts):
            return 1

        def start_job(self, job):
            self.names = [site.name for host in job.hosts for site in host]
            if "5.example" not in self.names:
                stage_partition(dataset, dict.fromkeys(self.names, "a"))
            return self

        def is_done(self):
            return True

        def raise_for_status(self):
            if "5.example" in self.names:
                raise WorkerLostError

        cancel_task = is_done

    with open_dataset(LocalStorage(tmp_path), {}) as dataset:
        run = BatchCoordinator(dataset, parse_sites(f"{n}.example" for n in range(20)), False)
        run.scan_sites(
            FakePool(),
            WorkerJob([], Options(), [], 1, 1, dataset.storage, dataset.staging_directory),
            threading.Event(),
            id,
        )
    assert (run.build_result().complete_count, run.build_result().failed_count) == (19, 1)
    assert "died" in read_site_rows(tmp_path)["5.example"]["reason"]


def test_any_fsspec_url_is_an_output(site, tmp_path):
    site_set, output_url = SiteSet(site, 3), f"memory://{os.urandom(4).hex()}/crawl"
    site_set.sites[0].routes["/robots.txt"] = Reply(status=500)
    assert siteatlas.scan_many(site_set.urls, output_url, processes=1, retries=0).failed_count == 1
    del site_set.sites[0].routes["/robots.txt"]
    batch = siteatlas.scan_many(site_set.urls, output_url, retry_failed=True)
    assert (batch.resumed, batch.sites.height, batch.entries.collect().height) == (2, 3, 6)
    fsspec.filesystem("memory").get(output_url, str(tmp_path / "copy"), recursive=True)
    site_set.assert_saved(tmp_path / "copy")
    assert siteatlas.scan_many(site_set.urls, (tmp_path / "copy").as_uri()).resumed == 3
    with pytest.raises(siteatlas.SitemapError, match=r"^nowhere://REDACTED@host/x: .*not known"):
        siteatlas.scan_many(site_set.urls, "nowhere://me:hush@host/x")


def test_a_lease_excludes_a_second_run_until_it_expires(monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_INTERVAL", 0.02)
    directory = open_storage(f"memory://{os.urandom(4).hex()}")
    with lock.lock_dataset(directory) as check_lock:
        with pytest.raises(siteatlas.SitemapError, match="another batch"), lock.lock_dataset(directory):
            pass
        check_lock()
    monkeypatch.setattr(lock, "LEASE_TIMEOUT", 0.1)
    monkeypatch.setattr(lock, "RENEWAL_INTERVAL", 1.0)
    with lock.lock_dataset(directory) as check_expired_lock, lock.lock_dataset(directory) as check_lock:
        check_lock()
        with pytest.raises(siteatlas.SitemapError, match="another batch"):
            check_expired_lock()


def test_a_dataset_of_format_1_is_resumed_and_a_newer_format_is_refused(tmp_path):
    output_directory = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out")
    before = read_site_rows(output_directory)
    batch = siteatlas.scan_many([*before, "also not a site"], output_directory)
    assert (batch.resumed, batch.complete_count, batch.failed_count, batch.urls) == (2, 1, 2, 2)
    assert batch.sites.schema == build_sites_schema()
    assert batch.entries.collect_schema() == pl.Schema(
        {"site": pl.String(), **{name: SCHEMA[name] for name in COLUMNS}}
    )
    assert [loc for _, loc in read_entries(output_directory)] == ["/", "/about"]
    (output_directory / "siteatlas.json").write_text('{"format": 2}')
    with pytest.raises(siteatlas.SitemapError, match="needs a newer siteatlas"):
        siteatlas.scan_many(before, output_directory)


def test_an_unrelated_directory_is_not_modified(tmp_path):
    (tmp_path / "entries").mkdir()
    (tmp_path / "entries/mine.parquet").write_text("mine")
    with pytest.raises(siteatlas.SitemapError, match="no batch wrote"):
        siteatlas.scan_many(["not a site"], tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["entries", "mine.parquet"]
