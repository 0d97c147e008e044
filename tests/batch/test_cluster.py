"""A real Dask cluster on loopback, with a process for each worker."""

import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import Client, LocalCluster

import siteatlas
from tests.support.batch import SiteSet, count_saved_sites, find_closed_origin
from tests.support.commands import wait_until


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_killed_worker_loses_and_repeats_no_url(client, site, cli, tmp_path):
    site_set, output_directory = SiteSet(site, 12, blocked_count=6), tmp_path / "out"
    (tmp_path / "sites.txt").write_text("\n".join(site_set.urls))

    def kill_busy_worker():
        try:
            wait_until(lambda: count_saved_sites(output_directory) == 6)
            busy = next(worker for worker, tasks in client.processing().items() if tasks)
            psutil.Process(client.run(os.getpid)[busy]).kill()
        finally:
            site_set.unblock.set()

    with ThreadPoolExecutor() as threads:
        kill_future = threads.submit(kill_busy_worker)
        run = cli("batch", tmp_path / "sites.txt", "-o", output_directory, "--scheduler", client.scheduler.address)
        kill_future.result()

    assert run.status == 0, run.err
    site_set.assert_saved(output_directory)
    request_counts = [server.requests.count("/sitemap.xml") for server in site_set.sites]
    assert request_counts[:6] == [1] * 6
    assert 2 in request_counts[6:]


def test_scan_many_runs_inside_a_daemonic_worker(client, site, tmp_path):
    site_set = SiteSet(site, 2)
    urls = site_set.urls
    assert client.submit(lambda: siteatlas.scan_many(urls, tmp_path, processes=1).urls).result(60) == 4
    site_set.assert_saved(tmp_path)


def test_a_directory_that_workers_cannot_see_is_named_as_the_cause(client, site):
    with pytest.raises(siteatlas.SitemapError, match="a Dask worker cannot see this directory"):
        siteatlas.scan_many(SiteSet(site, 1).urls, f"memory://{os.urandom(4).hex()}", scheduler=client)


def test_an_absent_scheduler_is_named_as_the_cause(tmp_path):
    with pytest.raises(siteatlas.SitemapError, match="no Dask scheduler answers"):
        siteatlas.scan_many(
            ["no site"], tmp_path, scheduler=find_closed_origin().replace("http", "tcp"), connect_timeout=0.3
        )
