import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas import Entry, SitemapError
from tests.support.documents import SITE, build_entry, build_urlset
from tests.support.paths import DATA_DIRECTORY, requires_shared_data


def build_link(language, path):
    return f'<xhtml:link rel="alternate" hreflang="{language}" href="{SITE}{path}"/>'


def build_image(path, title="t"):
    return f"<image:image><image:loc>{SITE}{path}</image:loc><image:title>{title}</image:title></image:image>"


def build_video(*tags, rating="4.0"):
    tagged = "".join(f"<video:tag>{tag}</video:tag>" for tag in tags)
    return f"<video:video><video:title>v</video:title><video:rating>{rating}</video:rating>{tagged}</video:video>"


def build_news(date):
    return f"<news:news><news:publication_date>{date}</news:publication_date><news:title>n</news:title></news:news>"


def list_changed_fields(old, new, **options):
    result = siteatlas.diff(
        build_urlset(build_entry("/a", old), "/b"), build_urlset("/b", build_entry("/a", new)), **options
    )
    assert result.to_text() and result.to_markdown()
    return [name for change in result.to_dict()["changed"] for name in change["fields"]]


def test_the_json_report_has_the_documented_shape():
    before = build_urlset("/old/kettle", build_entry("/c", "<lastmod>2026-01-01</lastmod>"))
    after = build_urlset(build_entry("/c#x", "<lastmod>2026-02-01</lastmod>"), "/new/kettle", "/c")
    result = siteatlas.diff(before, after)
    report = json.loads(result.to_json())
    counts = {"added": 1, "removed": 1, "changed": 1, "unchanged": 0, "moved": 1, "unknown": 0}
    assert report["summary"] == result.summary == {**counts, "duplicatesBefore": 0, "duplicatesAfter": 1}
    assert (result.summary.added, result.summary.duplicates_after) == (1, 1)
    assert (report["added"], report["removed"]) == ([{"loc": f"{SITE}/new/kettle"}], [{"loc": f"{SITE}/old/kettle"}])
    first = {"loc": f"{SITE}/c#x", "lastmod": "2026-02-01"}
    assert report["changed"] == [
        {
            "url": f"{SITE}/c",
            "before": {"loc": f"{SITE}/c", "lastmod": "2026-01-01"},
            "after": first,
            "fields": {"lastmod": {"before": "2026-01-01", "after": "2026-02-01"}},
        }
    ]
    assert report["duplicates"] == {
        "before": [],
        "after": [{"url": f"{SITE}/c", "entries": [first, {"loc": f"{SITE}/c"}]}],
    }
    assert [(move["from"], move["to"]) for move in report["moved"]] == [(f"{SITE}/old/kettle", f"{SITE}/new/kettle")]
    assert (report["complete"], report["unknown"], report["problems"]) == (True, [], [])


@pytest.mark.parametrize(
    ("old", "new", "lexical"),
    [
        ("<lastmod>2025-03-01T10:00:00+02:00</lastmod>", "<lastmod>2025-03-01T08:00:00Z</lastmod>", ["lastmod"]),
        ("<priority>0.5</priority>", "<priority>0.50</priority>", ["priority"]),
        ("", "<priority>.5</priority>", ["priority"]),
        ("<changefreq>Daily</changefreq>", "<changefreq>daily</changefreq>", ["changefreq"]),
        (
            build_link("de", "/ü") + build_link("en-GB", "/e"),
            build_link("en-gb", "/e") + build_link("de", "/%c3%bc"),
            [],
        ),
        (build_image("/1") + build_image("/2"), build_image("/2") + build_image("/1"), []),
        (build_video("x", "y"), build_video("y", "x", rating="4"), []),
        (build_news("2026-01-01T01:00:00+01:00"), build_news("2026-01-01"), []),
    ],
)
def test_equivalent_values_are_unchanged(old, new, lexical):
    assert list_changed_fields(old, new) == []
    assert list_changed_fields(old, new, lexical=True) == lexical


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("<lastmod>soon</lastmod>", "<lastmod>later</lastmod>", "lastmod"),
        ("<lastmod>soon</lastmod>", "", "lastmod"),
        ("", "<priority>0</priority>", "priority"),
        ("<priority>high</priority>", "", "priority"),
        ("", "<changefreq>daily</changefreq>", "changefreq"),
        (
            build_link("de", "/d") + build_link("en", "/e"),
            build_link("de", "/e") + build_link("en", "/d"),
            "alternates",
        ),
        (build_link("de", "/d"), "", "alternates"),
        (build_image("/1"), build_image("/1", "other"), "images"),
        (build_video("x"), build_video("x", "y"), "videos"),
        (build_news("2026-01-01"), build_news("2026-01-02"), "news"),
    ],
)
def test_different_values_are_changed_unless_ignored(old, new, field):
    assert list_changed_fields(old, new) == list_changed_fields(new, old) == [field]
    assert list_changed_fields(old, new, ignore=field.replace("alternates", "hreflang")) == []


@pytest.mark.parametrize(
    ("old", "new", "option"),
    [
        ("/a?x=1&y=2", "/a?y=2&x=1", {"sort_query": True}),
        ("/a/", "/a", {"strip_trailing_slash": True}),
        ("/A", "/a", {"lowercase_path": True}),
        ("/a?utm_source=x", "/a", {"remove_query_params": ["utm_*"]}),
    ],
)
def test_identity_rules_are_opt_in(old, new, option):
    assert siteatlas.diff([SITE + old], [SITE + new]).unchanged == 0
    assert siteatlas.diff([SITE + old], [SITE + new], **option).unchanged == 1


def test_fragments_count_only_when_kept():
    sides = [f"{SITE}/a#1"], [f"{SITE}/a#2"]
    assert [siteatlas.diff(*sides, **o).unchanged for o in ({}, {"keep_hash": True}, {"strip_hash": False})] == [
        1,
        0,
        0,
    ]


def test_invalid_loc_is_compared_as_written_and_reported():
    result = siteatlas.diff(["/a", "ftp://e.com/B", "/c"], ["/a", "ftp://e.com/b"], lowercase_path=True)
    assert (result.unchanged, result.removed["loc"].to_list(), result.complete) == (1, ["ftp://e.com/B", "/c"], True)
    assert [problem.code for problem in result.comparison_problems] == ["INVALID_URL"] * 2


def test_every_source_type_gives_the_same_result(tmp_path):
    text = build_urlset(build_entry("/a", "<lastmod>2026-01-01</lastmod>"), "/b")
    (file := tmp_path / "s.xml").write_text(text)
    after = [Entry(f"{SITE}/a", "2026-02-02"), Entry(f"{SITE}/c")]
    scan = siteatlas.scan(text)
    for before in (text, text.encode(), file, scan, siteatlas.parse(text), list(scan), iter(scan), scan.entries):
        assert list(siteatlas.diff(before, after, moves=False).summary.values())[:4] == [1, 1, 1, 0]


def test_a_side_that_does_not_record_a_field_does_not_change_it(cli, tmp_path):
    (full := tmp_path / "s.xml").write_text(
        build_urlset(build_entry("/a", "<lastmod>2026-01-01</lastmod>" + build_image("/1")))
    )
    sides = [[f"{SITE}/a"], pl.DataFrame({"url": [f"{SITE}/a"]}), siteatlas.scan(full, columns="loc")]
    for name in ("urls.parquet", "urls.csv", "urls.txt"):
        assert cli("urls", full, "--columns", "loc", "-o", tmp_path / name).status == 0
        sides.append(tmp_path / name)
    for side in sides:
        result = siteatlas.diff(side, full)
        assert result.unchanged == siteatlas.diff(full, side).unchanged == 1
        assert "not compared, because BEFORE does not record them: lastmod, images" in result.notes
    assert siteatlas.diff([{"loc": f"{SITE}/a"}], full).summary.changed == 1


def test_no_moves_disables_move_detection():
    assert siteatlas.diff([f"{SITE}/a.html"], [f"{SITE}/a"]).summary.moved == 1
    assert siteatlas.diff([f"{SITE}/a.html"], [f"{SITE}/a"], no_moves=True).moves is None


@pytest.mark.parametrize(
    "options",
    [{"ignore": "lastmodd"}, {"map": "a"}, {"map": "/a=https://e.com"}, {"preview": True, "domain_move": True}],
)
def test_invalid_option_is_rejected_before_reading(options):
    with pytest.raises(SitemapError) as caught:
        siteatlas.diff(Path("absent.xml"), Path("absent.xml"), **options)
    assert caught.value.code == "INVALID_INPUT"


@requires_shared_data
def test_real_pairs_give_their_recorded_counts():
    corpus = DATA_DIRECTORY / "corpus"
    for pair in map(json.loads, (corpus / "pairs.jsonl").read_text().splitlines()):
        sides = (corpus / "pairs" / f"{pair['name']}.{side}.xml" for side in ("before", "after"))
        summary = siteatlas.diff(*sides, lexical=True).summary
        names = ("added", "removed", "changed", "unchanged")
        assert [summary[name] for name in names] == [pair[name] for name in names], pair["name"]


ENTRIES = st.lists(
    st.builds(
        Entry,
        st.sampled_from(["/a", "/a#x", "/b", "/é", "/%C3%A9", '/q"\\', "/c", "/d"]).map(SITE.__add__),
        st.sampled_from([None, "2026-01-01", "2026-01-01T00:00:00Z", "2026-02-02", 'so"on']),
        st.sampled_from([None, "daily", "Daily", "never"]),
        st.sampled_from([None, "0.5", "NaN", "1"]),
    ),
    max_size=8,
)


@settings(max_examples=30)
@given(ENTRIES, ENTRIES)
def test_diff_is_reflexive_and_symmetric_and_counts_every_entry(old, new):
    forward, backward, same = (siteatlas.diff(*s, moves=False).to_dict() for s in ((old, new), (new, old), (old, old)))
    assert same["added"] == same["removed"] == same["changed"] == []
    assert (forward["added"], forward["removed"]) == (backward["removed"], backward["added"])
    assert {change["url"] for change in forward["changed"]} == {change["url"] for change in backward["changed"]}
    for side, entries, unmatched in (("before", old, "removed"), ("after", new, "added")):
        duplicate_count = sum(len(group["entries"]) - 1 for group in forward["duplicates"][side])
        assert len(forward[unmatched]) + len(forward["changed"]) + forward["summary"][
            "unchanged"
        ] + duplicate_count == len(entries)


def test_stream_with_fewer_columns_has_no_false_changes():
    text = build_urlset(build_entry("/a", "<lastmod>2026-01-01</lastmod>" + build_image("/1")))
    for columns in (["loc"], ["loc", "lastmod"]):
        result = siteatlas.diff(text, siteatlas.stream(text.encode(), columns=columns))
        assert (result.summary.changed, result.unchanged) == (0, 1)
        assert any("AFTER does not record them" in note for note in result.notes)


def test_progress_counts_both_sides():
    events = []
    siteatlas.diff(build_urlset("/a"), build_urlset("/a", "/b"), on_progress=events.append)
    assert (events[-1].completed, events[-1].url_count) == (2, 3)
