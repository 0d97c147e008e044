"""Verification against loopback servers."""

import csv
import io
import json
import socket

import pytest

import siteatlas
from siteatlas import SitemapError
from tests.support.redirect_servers import build_plan
from tests.support.scenarios import Reply, build_redirect_reply

ROUTES = {
    "/new": "page",
    "/other": "page",
    "/ok": build_redirect_reply("/new", 301),
    "/ok-308": build_redirect_reply("/new", 308),
    "/wrong-target": build_redirect_reply("/other", 301),
    "/temporary": build_redirect_reply("/new", 302),
    "/chain": build_redirect_reply("/ok", 301),
    "/loop": build_redirect_reply("/loop-2", 301),
    "/loop-2": build_redirect_reply("/loop", 301),
    "/missing-200": "page",
    "/dead-target": build_redirect_reply("/gone", 301),
}
RESULTS = {
    **{f"/{name}": name for name in ("ok", "wrong-target", "temporary", "chain", "loop", "missing", "dead-target")},
    "/ok-308": "ok",
    "/missing-200": "missing",
}


@pytest.fixture(name="sheet")
def provide_sheet_writer(tmp_path):
    def write_sheet(origin, paths=RESULTS):
        lines = [f"{origin}{path},{'/gone' if path == '/dead-target' else '/new'}" for path in paths]
        (tmp_path / "map.csv").write_text("\n".join(["from,to", *lines]))
        return "redirects", "--from-sheet", tmp_path / "map.csv", "--verify"

    return write_sheet


def test_each_result_in_each_format(cli, site, sheet):
    live = site(ROUTES)
    command = sheet(live.url)
    text, as_json, as_csv = (cli(*command, "-f", format) for format in ("text", "json", "csv"))
    assert (text.status, as_json.status, as_csv.status) == (1, 1, 1)
    for rows in (json.loads(as_json.out)["redirects"], csv.DictReader(io.StringIO(as_csv.out))):
        assert {row["from"].removeprefix(live.url): row["result"] for row in rows} == RESULTS
    assert f"answers 301 to {live.url}/ok, then 301 to {live.url}/new" in text.out
    assert "9 redirects: 2 ok, 1 wrong-target" in text.out


def test_a_shared_target_is_requested_once(cli, site, sheet):
    live = site(ROUTES)
    run = cli(*sheet(live.url, ["/ok", "/ok-308"]))
    assert (run.status, run.out) == (0, "2 redirects: 2 ok\n")
    assert sorted(live.requests) == ["/new", "/ok", "/ok-308"]


@pytest.mark.parametrize("bare", [False, True])
def test_against_requests_only_the_named_server(cli, site, sheet, bare):
    real, other = site(), site()
    staging = site({**ROUTES, "/wrong-target": build_redirect_reply(f"{other.url}/new", 301)})
    staging.routes["/ok-308"] = build_redirect_reply(f"{(staging if bare else real).url}/new", 308)
    run = cli(*sheet("" if bare else real.url), "--against", staging.url, "-f", "json")
    assert [row["result"] for row in json.loads(run.out)["redirects"]] == list(RESULTS.values())
    assert real.requests == other.requests == []


def test_credentials_reach_only_the_server_asked(site):
    authorization_headers = []
    new = site({"/a": lambda headers: authorization_headers.append(headers.get("Authorization")) or Reply(b"page")})
    old = site(
        {
            "/a": lambda headers: (
                build_redirect_reply(f"{new.url}/a", 301) if headers.get("Authorization") else Reply(status=401)
            )
        }
    )
    plan = build_plan([(f"{old.url}/a", f"{new.url}/a")])
    assert siteatlas.verify_redirects(plan, auth="me:secret").passed
    assert authorization_headers == [None]
    assert siteatlas.verify_redirects(plan).summary["unknown"] == 1


def test_an_outage_is_incomplete_and_outranks_a_failure(cli, site, sheet):
    live = site({**ROUTES, "/ok": Reply(status=500)})
    run = cli(*sheet(live.url, ["/ok", "/missing"]), "--retries", 0)
    assert run.status == 3
    assert "1 missing, 1 unknown" in run.out


def test_a_server_that_is_down_or_private_is_an_error(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SitemapError, match="cannot be reached"):
            siteatlas.verify_redirects(
                build_plan([("/a", "/b")]), against=f"http://127.0.0.1:{closed.getsockname()[1]}"
            )
    live = site(ROUTES)
    with pytest.raises(SitemapError, match="allow_private_networks"):
        siteatlas.verify_redirects(build_plan([("/ok", "/new")]), against=live.url, allow_private_networks=False)
    assert live.requests == []


def test_bare_paths_need_a_server(cli, sheet):
    run = cli(*sheet(""))
    assert run.status == 2
    assert "--against" in run.err


def test_a_plan_with_no_targets_does_not_pass():
    with pytest.raises(SitemapError, match="no redirect to verify"):
        siteatlas.verify_redirects(build_plan([("https://example.com/a", None)]))
    assert siteatlas.verify_redirects(build_plan([])).passed
