"""S3 outputs, against a moto server on loopback."""

import os

import polars as pl
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import siteatlas
from siteatlas.batch.filesystems import RemoteStorage
from tests.support.batch import SiteSet
from tests.support.scenarios import Reply


@pytest.fixture(scope="module")
def storage_options():
    """Dummy credentials, with the instance metadata lookup and the user's AWS configuration turned off."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        yield {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
        server.stop()


@pytest.fixture
def s3(storage_options):
    return s3fs.S3FileSystem(**storage_options, use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"bucket-{os.urandom(4).hex()}")
    return name


@pytest.mark.parametrize("prefix", ["crawl", "run[1] *"])
def test_a_dataset_is_written_and_retried_and_other_objects_are_kept(
    site, tmp_path, s3, bucket, storage_options, prefix
):
    sites, url = SiteSet(site, 3), f"s3://{bucket}/{prefix}"
    unrelated = [f"{bucket}/run1 x/.work/journal.json", f"{bucket}/{prefix}/.workspace", f"{bucket}/{prefix}-2/sites/a"]
    for path in unrelated:
        s3.pipe_file(path, b"unrelated")
    sites.sites[0].routes["/robots.txt"] = Reply(status=500)
    options = {"storage_options": storage_options, "processes": 1, "retries": 0}
    assert siteatlas.scan_many(sites.urls, url, **options).failed_count == 1
    del sites.sites[0].routes["/robots.txt"]

    batch = siteatlas.scan_many(sites.urls, url, retry_failed=True, **options)

    assert (batch.complete, batch.resumed, batch.sites.height, batch.entries.collect().height) == (True, 2, 3, 6)
    for path in s3.find(f"{bucket}/{prefix}"):
        (copy := tmp_path / path.removeprefix(f"{bucket}/{prefix}/")).parent.mkdir(exist_ok=True)
        copy.write_bytes(s3.cat_file(path))
    sites.assert_saved(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".workspace", "entries", "siteatlas.json", "sites"}
    assert [s3.cat_file(path) for path in unrelated] == [b"unrelated"] * 3


def test_a_missing_bucket_is_an_error_and_is_not_created(s3, storage_options):
    with pytest.raises(siteatlas.SitemapError, match=r"^s3://mistyped/crawl: .*bucket does not exist"):
        siteatlas.scan_many(["not a site"], "s3://mistyped/crawl", storage_options=storage_options)
    assert not s3.exists("mistyped")


def test_entries_are_downloaded_one_file_at_a_time(site, bucket, storage_options, monkeypatch):
    sites, downloads, read_file = SiteSet(site, 3), [], RemoteStorage.read_file
    for url in sites.urls:
        batch = siteatlas.scan_many([url], f"s3://{bucket}", storage_options=storage_options)
    monkeypatch.setattr(RemoteStorage, "read_file", lambda self, name: downloads.append(name) or read_file(self, name))

    assert batch.entries.head(1).collect().height == 1
    assert len(set(downloads)) == 1
    assert batch.entries.head(3).filter(pl.col("loc").str.ends_with("/a")).collect().height == 2
    assert batch.entries.filter(pl.col("loc").str.ends_with("/a")).head(3).select("site").collect().shape == (3, 1)
    assert batch.entries.select(pl.len()).collect().item() == 6
