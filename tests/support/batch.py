"""Readers of a batch dataset, and loopback sites to fill one from."""

import socket
import threading

import polars as pl

from tests.support.documents import SITE, build_urlset
from tests.support.scenarios import Reply


def read_site_rows(directory):
    table = pl.read_parquet(f"{directory}/sites/*.parquet")
    assert table["site"].is_unique().all()
    return {row["site"]: row for row in table.to_dicts()}


def read_entries(directory):
    table = pl.read_parquet(f"{directory}/entries/*.parquet")
    return sorted((site, loc.removeprefix(SITE)) for site, loc in table.select("site", "loc").rows())


def count_saved_sites(directory):
    return sum(pl.read_parquet(path).height for path in directory.glob("sites/*.parquet"))


def find_closed_origin():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


class SiteSet:
    """Sites of two pages each. The last `blocked_count` of them do not answer until `unblock` is set."""

    def __init__(self, start_site, count, blocked_count=0):
        self.unblock = threading.Event()
        routes = (self._build_route(index, index >= count - blocked_count) for index in range(count))
        self.sites = [start_site({"/sitemap.xml": route}) for route in routes]
        self.urls = [site.url for site in self.sites]
        self.expected = sorted((url, f"/{index}/{page}") for index, url in enumerate(self.urls) for page in "ab")

    def _build_route(self, index, is_blocked):
        def handle_request(_):
            if is_blocked:
                self.unblock.wait(60)
            return Reply(build_urlset(f"/{index}/a", f"/{index}/b").encode())

        return handle_request

    def assert_saved(self, directory):
        assert read_entries(directory) == self.expected
        outcomes = {site: row["outcome"] for site, row in read_site_rows(directory).items()}
        assert outcomes == dict.fromkeys(self.urls, "complete")
