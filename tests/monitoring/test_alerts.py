import re

import polars as pl
import pytest

from siteatlas.core.options import Options
from siteatlas.monitoring.webhook import Webhook
from tests.support.documents import SITE, build_index, build_urlset


def test_a_change_is_posted_and_a_brief_partial_outage_is_not(watched, webhook):
    watched.publish_sitemaps(a=["/1", "/2"], b=["/9"])
    watched.run_watch("--webhook", webhook.url)
    watched.run_watch("--webhook", webhook.url)
    watched.fail_path("/a.xml")
    watched.run_watch("--webhook", webhook.url)
    assert webhook.messages == []
    watched.publish_sitemaps(a=["/1"], b=["/9"])
    watched.run_watch("--webhook", webhook.url)
    [message] = webhook.messages
    assert f"{watched.source}: 1 removed" in message["text"]
    assert f"{SITE}/2" in message["text"]
    assert webhook.headers["Content-Type"] == "application/json"


def test_a_lasting_partial_outage_is_posted_once_and_does_not_hide_a_total_one(watched, webhook):
    def run_passes(count):
        for _ in range(count):
            watched.run_watch("--webhook", webhook.url, "--keep", "1")
        return [re.search(r": ([a-z ]+)[,(]", message["text"])[1].strip() for message in webhook.messages]

    watched.publish_sitemaps(a=["/1", "/2"], b=["/9"])
    run_passes(1)
    watched.fail_path("/a.xml")
    assert run_passes(3) == ["partly unreadable"]
    watched.fail_path("/b.xml")
    assert run_passes(1) == ["partly unreadable", "unreadable"]
    watched.publish_sitemaps(a=["/1", "/2"], b=["/9"])
    assert run_passes(2) == ["partly unreadable", "unreadable", "recovered"]


def test_site_text_is_escaped_and_the_message_is_short(watched, webhook):
    watched.publish_sitemaps(a=["/1"])
    watched.run_watch()
    watched.publish_sitemaps(
        a=["/1", "/a?x=&lt;!channel&gt;&amp;y=\u202e", *(f"/z{'long' * 200}{n}" for n in range(500))]
    )
    watched.run_watch("--webhook", webhook.url)
    [message] = webhook.messages
    assert "/a?x=&lt;!channel&gt;&amp;y=%E2%80%AE" in message["text"]
    assert message["mrkdwn"] is False
    assert "<" not in message["text"]
    assert len(message["text"]) < 1000


def test_an_unsent_alert_survives_pruning_and_is_sent_once(watched, webhook):
    watched.publish_sitemaps(a=["/1", "/2", "/3"])
    watched.run_watch()
    webhook.status = 500
    for entries in (["/1", "/2"], ["/1"], ["/1"]):
        watched.publish_sitemaps(a=entries)
        run = watched.run_watch("--webhook", webhook.url, "--keep", "1")
        assert "answered 500" in run.err
        assert "hooksecret" not in run.err + run.out
    assert [run_row["alertUnsent"] for run_row in watched.get_history()["passes"]] == [True, True, False]
    webhook.status = 200
    for _ in range(2):
        watched.run_watch("--webhook", webhook.url, "--keep", "1")
    [message] = webhook.messages
    assert message["text"].index(f"{SITE}/3") < message["text"].index(f"{SITE}/2")
    assert len(watched.get_history()["passes"]) == 1


def test_an_invalid_webhook_url_is_refused_before_any_request_and_not_printed(watched):
    run = watched.run_watch("--webhook", "ftp://127.0.0.1/hooksecret")
    assert (run.status, watched.server.requests) == (2, [])
    assert "hooksecret" not in run.err


def test_the_webhook_obeys_the_address_guard(tmp_path, cli, webhook, monkeypatch):
    monkeypatch.delenv("SITEATLAS_ALLOW_PRIVATE_NETWORKS")
    monkeypatch.setenv("SITEATLAS_WEBHOOK", webhook.url)
    for page in ("/1", "/2"):
        (tmp_path / "sitemap.xml").write_text(build_urlset(page))
        run = cli("watch", tmp_path / "sitemap.xml", "--store", tmp_path / "store")
    assert "--allow-private-networks" in run.err
    assert webhook.messages == []


def test_no_secret_reaches_the_store_or_a_message(watched, webhook):
    texts = []
    for token, pages in (("urlsecret1", ["/1"]), ("urlsecret2", ["/2"])):
        watched.source = f"{watched.server.url}/sitemap.xml?token={token}"
        watched.put_document(
            f"/sitemap.xml?token={token}", build_index(*(f"{{base}}/a.xml?sig={token}{n}" for n in "xyz"))
        )
        watched.put_document(f"/a.xml?sig={token}x", build_urlset(*pages))
        watched.put_document(f"/a.xml?sig={token}y", build_urlset("/other"))
        secrets = ["--header", "X-Key: headersecret", "--auth", "me:authsecret", "--webhook", webhook.url]
        run = watched.run_watch("-f", "json", *secrets)
        texts += [run.out, run.err]
    assert "1 removed, 1 added" in webhook.messages[0]["text"]
    assert not {"X-Key", "Authorization"} & set(webhook.headers)
    for path in filter(lambda path: path.is_file(), watched.store.rglob("*")):
        texts += [str(path.relative_to(watched.store)), path.read_bytes().decode("latin-1")]
        texts += [str(pl.read_parquet(path).rows())] if path.suffix == ".parquet" else []
    assert "secret" not in f"{texts}{webhook.messages}".replace(str(watched.store), "")


@pytest.mark.parametrize("options", [[], ["--strict"], ["--keep", "1"]])
@pytest.mark.parametrize("failing_path", ["/sitemap.xml", "/a.xml"])
def test_an_outage_and_its_recovery_are_each_posted_once(watched, webhook, failing_path, options):
    for is_down, expected_count in ((False, 0), (True, 1), (False, 2), (True, 3)):
        watched.publish_sitemaps(a=["/1"])
        if is_down:
            watched.fail_path(failing_path)
        for _ in range(2):
            watched.run_watch("--webhook", webhook.url, *options)
            assert len(webhook.messages) == expected_count
    outage, recovery, _ = (message["text"] for message in webhook.messages)
    assert f"{watched.source}: unreadable" in outage
    assert f"{failing_path}: " in outage
    assert "503" in outage
    assert f"{watched.source}: recovered" in recovery


def test_a_source_that_was_never_readable_is_posted_once(watched, webhook):
    assert [watched.get_report("--webhook", webhook.url)["alert"] for _ in range(2)] == ["sent", None]
    watched.publish_sitemaps(a=["/1"])
    assert watched.get_report("--webhook", webhook.url)["baseline"]
    assert ["unreadable" in message["text"] for message in webhook.messages] == [True, False]


def test_refused_availability_alerts_are_sent_later_in_order(watched, webhook):
    watched.publish_sitemaps(a=["/1", "/2"])
    watched.run_watch()
    webhook.status = 400
    watched.fail_path("/sitemap.xml")
    assert watched.get_report("--webhook", webhook.url)["alert"] == "unsent"
    webhook.status = 200
    watched.publish_sitemaps(a=["/1"])
    for _ in range(2):
        watched.run_watch("--webhook", webhook.url)
    [message] = webhook.messages
    assert re.search("unreadable.*recovered.*1 removed", message["text"], re.DOTALL)


@pytest.mark.parametrize(
    ("path", "expected_keys"),
    [
        ("/v1/spaces/AAAA/messages?key=k&token=t", ["text"]),
        ("/api/webhooks/123/token", ["content", "allowed_mentions", "flags"]),
        ("/api/webhooks/123/token/slack", ["text"]),
    ],
)
def test_google_chat_and_discord_get_their_own_payload(watched, webhook, path, expected_keys):
    watched.publish_sitemaps(a=["/1"])
    watched.run_watch()
    for index in range(5):
        long_paths = (f"/{index}/{'long' * 100}{page}" for page in range(9))
        watched.publish_sitemaps(a=[f"/{index}?a=```&amp;b=&lt;users/all&gt;", *long_paths])
        webhook.status = 204 if index == 4 else 400
        report = watched.get_report("--webhook", webhook.origin + path)
    assert report["alert"] == "sent"
    assert all(list(message) == expected_keys for message in webhook.messages)
    texts = [message[expected_keys[0]] for message in webhook.messages]
    assert all(len(text) <= 2000 and text.count("`") == 6 and "<" not in text for text in texts)
    assert "".join(texts).count(" added") >= 5
    assert f"{SITE}/0?a=%60%60%60&b=%3Cusers/all%3E" in texts[0]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://chat.googleapis.com/v1/spaces/A/messages?key=k", {"text": "```\n@everyone\n```"}),
        ("https://discord.com/api/webhooks/1/t/slack", {"text": "```\n%40everyone\n```"}),
        (
            "https://canary.discordapp.com/api/v10/webhooks/1/t?thread_id=2",
            {"content": "```\n@everyone\n```", "allowed_mentions": {"parse": []}, "flags": 4},
        ),
        (
            "https://chat.example.com/hooks/t",
            {"text": "@everyone", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False},
        ),
    ],
)
def test_the_url_selects_the_payload(url, expected):
    assert Webhook(url, Options()).build_payload("@everyone") == expected  # No request is made.
