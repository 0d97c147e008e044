import csv
import json
from datetime import UTC, datetime

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_urlset


@pytest.fixture
def watched_week(watched, monkeypatch):
    """Passes on January 1, 2, 3, 5, 6 and 7. On the 3rd, the page's sitemap is down."""

    def build_entries(lastmod):
        return [build_entry("/page", f"<lastmod>{lastmod}</lastmod>")]

    states = {
        1: [],
        2: build_entries("2026-01-01"),
        3: None,
        5: build_entries("2026-01-01T00:00:00Z"),
        6: build_entries("2026-02-02"),
        7: [],
    }
    for day, entries in states.items():
        monkeypatch.setattr(
            "siteatlas.monitoring.watcher.get_current_time", lambda day=day: datetime(2027, 1, day, 6, tzinfo=UTC)
        )
        watched.publish_sitemaps(a=["/home"], b=entries or [])
        if entries is None:
            watched.fail_path("/b.xml")
        watched.run_watch()
    return watched


def test_passes_are_listed_with_their_counts(watched_week, cli):
    passes = watched_week.get_history()["passes"]
    assert [(row["urls"], row["added"], row["removed"], row["changed"], row["unknown"]) for row in passes] == [
        *((1, 0, 0, 0, 0), (2, 1, 0, 0, 0), (2, 0, 0, 0, 1), (2, 0, 0, 0, 0), (2, 0, 0, 1, 0), (1, 0, 1, 0, 0))
    ]
    assert passes[0]["time"] == "2027-01-01T06:00:00Z"
    lines = cli("history", watched_week.source, "--store", watched_week.store).out.splitlines()
    assert lines[4].split() == ["2027-01-03T06:00:00Z", "2", "0", "0", "0", "0", "1", "incomplete"]
    rows = list(
        csv.DictReader(cli("history", watched_week.source, "--store", watched_week.store, "-f", "csv").out.splitlines())
    )
    assert [row["urls"] for row in rows] == list("122221")


def test_page_events_omit_outages_and_equivalent_dates(watched_week, cli):
    events = watched_week.get_history("--url", "HTTPS://EXAMPLE.com/page#top")["events"]
    assert [(event["time"][:10], event["event"]) for event in events] == [
        *(("2027-01-02", "appeared"), ("2027-01-06", "changed"), ("2027-01-07", "removed"))
    ]
    assert events[1]["fields"] == {"lastmod": {"before": "2026-01-01T00:00:00Z", "after": "2026-02-02"}}
    run = cli("history", watched_week.source, "--store", watched_week.store, "--url", f"{SITE}/never")
    assert "in none of the 6 passes" in run.out
    assert cli("history", watched_week.source, "--store", watched_week.store, "--url", "/page").status == 2


def test_passes_are_sources(watched_week, cli):
    assert (
        watched_week.list_stored_paths("latest")
        == watched_week.list_stored_paths("2027-01-01")
        == watched_week.list_stored_paths("2027-01-02T05:59:59Z")
        == ["/home"]
    )
    assert (
        watched_week.list_stored_paths("previous")
        == watched_week.list_stored_paths("2027-01-02T06:00:00Z")
        == watched_week.list_stored_paths("2027-01-02")
        == ["/home", "/page"]
    )
    run = cli("urls", f"{watched_week.source}@2027-01-04", "--store", watched_week.store)
    assert (run.status, "no pass on 2027-01-04" in run.err) == (3, True)
    run = cli(
        "diff", f"{watched_week.source}@2027-01-02", watched_week.source, "--store", watched_week.store, "-f", "json"
    )
    assert (run.status, [entry["loc"] for entry in json.loads(run.out)["removed"]]) == (0, [f"{SITE}/page"])
    stored, live = (
        siteatlas.scan(f"{watched_week.source}@latest", store=watched_week.store),
        siteatlas.scan(watched_week.source),
    )
    assert stored.entries.equals(live.entries)
    assert stored.documents == live.documents


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("{}@2026-12-31", "the first is of 2027-01-01"),
        ("{}@2027-02-30", "not a date"),
        ("example.org@latest", "it has"),
    ],
)
def test_a_missing_pass_is_an_error(watched_week, cli, source, expected_text):
    run = cli("urls", source.format(watched_week.source), "--store", watched_week.store)
    assert (run.status, expected_text in run.err) == (2, True)


def test_extensions_survive_among_parts_that_lack_them(watched):
    image = build_entry("/2", f"<image:image><image:loc>{SITE}/i.png</image:loc></image:image>")
    watched.publish_sitemaps(a=["/1"], b=[image], c=["/3"])
    watched.run_watch()
    stored = siteatlas.scan(f"{watched.source}@latest", store=watched.store)
    assert stored.entries.equals(siteatlas.scan(watched.source).entries)
    watched.publish_sitemaps(a=["/1"], b=["/2"], c=["/3"])
    assert watched.get_changes() == (0, {"changed": ["/2"]})
    assert watched.get_history("--url", f"{SITE}/2")["events"][1]["fields"]["images"]["after"] == []


def test_history_does_not_create_a_store(tmp_path, cli):
    assert cli("history", "example.com", "--store", tmp_path / "none").status == 2
    assert not (tmp_path / "none").exists()


def test_the_chart_is_self_contained_and_escaped(watched_week, cli):
    page = cli(
        "history", watched_week.source, "--store", watched_week.store, "-f", "html", "--url", f"{SITE}/<script>"
    ).out
    assert (page.count("<svg"), page.count("<circle"), page.count("<rect")) == (2, 6, 3)
    assert not any(text in page for text in ("<script", "src=", "href="))


def test_one_pass_of_an_empty_site_has_a_chart(tmp_path, cli):
    (path := tmp_path / "sitemap.xml").write_text(build_urlset())
    cli("watch", path, "--store", tmp_path / "store")
    assert cli("history", path, "--store", tmp_path / "store", "-f", "html").out.count("<circle") == 1
