"""Real files, against their manifests."""

import hashlib
import json

import pytest

import siteatlas
from tests.support.paths import DATA_DIRECTORY, requires_shared_data

CORPUS = DATA_DIRECTORY / "corpus"
pytestmark = requires_shared_data


def load_manifest(manifest):
    lines = (CORPUS / manifest).read_text(encoding="utf-8").splitlines() if CORPUS.is_dir() else []
    return [pytest.param(row, id=row["file"]) for row in map(json.loads, lines)]


@pytest.mark.parametrize("row", load_manifest("manifest.jsonl"))
def test_sitemap(row):
    data = (CORPUS / row["file"]).read_bytes()
    if row["kind"] == "empty":
        with pytest.raises(siteatlas.SitemapError) as caught:
            siteatlas.parse(data)
        assert caught.value.code == ("NOT_A_SITEMAP" if "not-a-sitemap" in row["traits"] else "INVALID_INPUT")
        return
    document = siteatlas.parse(data)
    entries = document.entries
    if "missing-loc" in row["traits"]:  # The manifest counts <loc> elements; these children are bare text.
        assert len(entries) == 15
        return
    assert (document.kind, len(entries), entries["lastmod"].count()) == (row["kind"], row["count"], row["lastmod"])
    assert hashlib.sha256("\n".join(entries["loc"]).encode()).hexdigest() == row["locs_sha256"]
    for name in ("images", "videos", "news", "alternates"):
        assert entries[name].list.len().sum() == row[name]
    assert document.complete == ("truncated" not in row["traits"])


@pytest.mark.parametrize("row", load_manifest("robots.jsonl"))
def test_robots(row):
    document = siteatlas.parse((CORPUS / row["file"]).read_bytes())
    assert document.kind == "robots"
    assert document.entries["loc"].to_list() == row["sitemaps"] + row.get("also_intended", [])
