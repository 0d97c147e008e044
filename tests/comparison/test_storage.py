"""Batching, compression and hash collisions must not change the result of a diff."""

import random

import pytest

import siteatlas
from siteatlas.comparison import compare, entry_store, side
from tests.support.documents import SITE, build_entry, build_urlset


def generate_sitemap(seed):
    """Return a sitemap with duplicates, moved pages and sparse fields."""
    rng = random.Random(seed)
    fields = ["", "", "<lastmod>2026-01-01</lastmod>", f"<image:image><image:loc>{SITE}/i</image:loc></image:image>"]
    paths = (f"/page-{rng.randrange(120)}{rng.choice(['', '', '#top', '/'])}" for _ in range(150))
    return build_urlset(*(build_entry(path, rng.choice(fields)) for path in paths))


@pytest.fixture(params=[{}, {"exclude": "page-1"}], ids=["all", "filtered"])
def run_diff(request):
    return lambda: siteatlas.diff(generate_sitemap(1), generate_sitemap(2), **request.param)


def test_key_hash_collisions_do_not_change_the_result(run_diff, monkeypatch):
    expected = run_diff().to_dict()
    assert all(count for name, count in expected["summary"].items() if name != "unknown")
    monkeypatch.setattr(side, "hash_keys", lambda keys, seed: keys.hash(seed) % 7)
    assert run_diff().to_dict() == expected


def test_compressed_batches_do_not_change_the_result(run_diff, monkeypatch):
    expected = run_diff()
    monkeypatch.setattr(entry_store, "BATCH_SIZE", 4)
    monkeypatch.setattr(entry_store, "MAX_UNCOMPRESSED_ROWS", 20)
    monkeypatch.setattr(compare, "_JOIN_PARTITION_SIZE", 40)
    monkeypatch.setattr(compare, "_PAIR_BATCH_SIZE", 5)
    result = run_diff()
    assert result.to_dict() == expected.to_dict()
    assert len(result.after) == len(expected.after)
    assert result.after.entries.equals(expected.after.entries)
    assert len(result.all_after_locs) == 150
