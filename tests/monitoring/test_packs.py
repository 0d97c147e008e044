"""Many small sitemaps share one file of the store."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas.storage.history import parts
from siteatlas.storage.history.parts import PartReference, PartStore, PartWriter
from siteatlas.storage.history.store import MARKER_NAME
from tests.support.documents import SITE, build_entry, build_urlset

CHILDREN = {f"c{index}": [f"/{index}/a", f"/{index}/b"] for index in range(40)}


def test_small_sitemaps_share_a_file_and_read_back_unchanged(watched):
    image = build_entry("/image", f"<image:image><image:loc>{SITE}/i.png</image:loc></image:image>")
    watched.publish_sitemaps(**CHILDREN, empty=[], image=[image, "/0/a"])
    assert watched.get_report()["summary"]["duplicatesAfter"] == 1
    assert len(watched.list_files("parts")) == 1
    stored, live = siteatlas.scan(f"{watched.source}@latest", store=watched.store), siteatlas.scan(watched.source)
    assert stored.entries.equals(live.entries)
    assert stored.documents == live.documents


def test_one_packed_sitemap_changes_fails_and_is_pruned_on_its_own(watched):
    watched.publish_sitemaps(**CHILDREN)
    watched.run_watch()
    watched.publish_sitemaps(**CHILDREN | {"c7": ["/7/a", "/new"]})
    watched.sent_paths.clear()
    assert watched.get_changes() == (0, {"added": ["/new"], "removed": ["/7/b"]})
    watched.fail_path("/c9.xml")
    assert watched.get_changes() == (3, {"unknown": ["/9/a", "/9/b"]})
    assert (watched.sent_paths, len(watched.list_files("parts"))) == (["/c7.xml"], 2)
    assert [event["event"] for event in watched.get_history("--url", f"{SITE}/7/b")["events"]] == [
        "appeared",
        "removed",
    ]
    watched.publish_sitemaps(**CHILDREN | {"c7": ["/7/a", "/new"]})
    assert watched.get_changes("--keep", "1") == (0, {})
    assert len(watched.list_stored_paths()) == 80
    watched.publish_sitemaps(other=["/other"])
    watched.run_watch("--keep", "1")
    assert len(watched.list_files("parts")) == 1


def test_new_bytes_with_the_same_entries_give_the_same_pack(watched):
    watched.publish_sitemaps(**CHILDREN)
    watched.run_watch()
    for name, entries in CHILDREN.items():
        watched.put_document(f"/{name}.xml", build_urlset(*entries) + "<!-- rebuilt -->")
    assert watched.get_changes() == (0, {})
    assert len(watched.list_files("parts")) == 1


def test_a_store_of_format_1_is_upgraded_by_the_next_pass(tmp_path):
    store = shutil.copytree(Path(__file__).parent / "stores/v1", tmp_path / "store")
    old_files = {path: path.read_bytes() for path in store.glob("sites/*/[ps]*s/*.parquet")}
    latest = siteatlas.scan("example.com@latest", store=store)
    assert json.loads((store / MARKER_NAME).read_bytes()) == {"format": 1}

    # A Scan is stored under the name of its source, so this continues the history of example.com without a request.
    source = siteatlas.Scan(latest.entries.head(-1), latest.documents, source="https://example.com/")
    [site] = siteatlas.watch(source, store=store)

    assert (site.baseline, site.diff.removed["loc"].to_list()) == (False, [latest.entries["loc"][-1]])
    assert json.loads((store / MARKER_NAME).read_bytes()) == {"format": 2}
    assert old_files and all(path.read_bytes() == data for path, data in old_files.items())
    assert siteatlas.scan("example.com@previous", store=store).entries.equals(latest.entries)
    assert siteatlas.read_history("example.com", store=store).passes["alertUnsent"].to_list()[2:] == [True, False]


@settings(max_examples=25)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=20), st.integers(1, 30), st.randoms())
def test_any_selection_of_parts_reads_back_in_order(tmp_path_factory, lengths, batch_size, random):
    rows = [(f"s{index}", f"{index}/{row}") for index, length in enumerate(lengths) for row in range(length)]
    store = PartStore(tmp_path_factory.mktemp("parts"))
    writer = PartWriter(store, "")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MAX_UNPACKED_PARTS": 2, "_MAX_SMALL_PART_ROWS": 3, "_MAX_PACK_ROWS": 12}.items():
            patch.setattr(parts, name, value)
        for batch in pl.DataFrame(rows, ["sitemap", "loc"], orient="row").iter_slices(batch_size):
            writer.add_batch(batch)
        writer.flush_buffer()
    sitemaps = random.choices(list(writer.part_ids), k=len(lengths))
    references = [PartReference(sitemap, part_id) for sitemap in sitemaps for part_id in writer.part_ids[sitemap]]
    expected = [row for sitemap in sitemaps for row in rows if row[0] == sitemap]
    assert store.read_entries(references, ("sitemap", "loc")).rows() == expected
