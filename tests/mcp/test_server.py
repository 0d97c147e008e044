"""`siteatlas mcp`, through the SDK's client and a real pipe."""

import asyncio
import json
import os
import re
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.commands import run_process
from tests.support.documents import SITE, build_entry, build_index, build_page, build_urlset
from tests.support.paths import ROOT
from tests.support.scenarios import Reply

TOOL_NAMES = {
    *("discover_sitemaps", "list_urls", "get_tree", "diff_sitemaps", "check_sitemaps", "plan_redirects", "get_page")
}


class BlockingClient:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call_tool(self, name, **arguments):
        result = self.portal.call(self.client.call_tool, name, arguments)
        assert len(result.model_dump_json(by_alias=True)) <= 25_000
        return result

    def get_reply(self, name, **arguments):
        result = self.call_tool(name, **arguments)
        assert not result.is_error, result.content
        assert result.content[0].text.startswith('{"complete":')
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def list_replies(self, name, **arguments):
        replies = [self.get_reply(name, **arguments)]
        while cursor := replies[-1].get("nextCursor"):
            replies.append(self.get_reply(name, cursor=cursor))
        return replies

    def get_error(self, name, **arguments):
        result = self.call_tool(name, **arguments)
        assert result.is_error
        return result.content[0].text


@contextmanager
def connect_client(*arguments):
    environment = {**os.environ, "SITEATLAS_ALLOW_PRIVATE_NETWORKS": ""}
    server = StdioServerParameters(command=sys.executable, args=["-m", "siteatlas", *arguments], env=environment)
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        yield BlockingClient(portal, stack.enter_context(portal.wrap_async_context_manager(Client(server))))


@pytest.fixture(scope="module")
def client():
    with connect_client(
        "mcp", "--allow-private-networks", "--retries", "0", "--allow-path", str(ROOT / "examples")
    ) as it:
        yield it


def test_tools_have_schemas_and_are_read_only(client):
    tools = client.portal.call(client.client.list_tools).tools
    assert {tool.name for tool in tools} == TOOL_NAMES
    for tool in tools:
        assert (tool.annotations.read_only_hint, "cursor" in tool.input_schema["properties"]) == (True, True)
        assert list(tool.output_schema["properties"])[:2] == ["complete", "totals"]


def test_each_tool_reads_the_example_site(client):
    assert client.get_reply("discover_sitemaps", source="site")["items"][0]["foundBy"] == "robots.txt"
    assert client.get_reply("list_urls", source="site", include=["/blog/*"])["totals"]["urls"] == 3
    tree = client.get_reply("get_tree", source="site", depth=1)["items"]
    assert [(node["depth"], node["count"]) for node in tree] == [(0, 8), (1, 3), (1, 2)]
    diff = client.get_reply("diff_sitemaps", before="site", after="site-next", change="removed")
    assert (diff["totals"]["removed"], len(diff["items"])) == (4, 4)
    plan = client.get_reply("plan_redirects", before="site", after="site-next")
    targets = {item["fromUrl"]: item.get("toUrl") for item in plan["items"]}
    assert "/articles/brewing-green-tea" in next(target for url, target in targets.items() if "brewing" in url)
    audit = client.get_reply("check_sitemaps", source="site")
    assert (audit["complete"], audit["totals"]["error"], audit["totals"]["urls"]) == (True, 0, 8)


def test_cursor_lists_every_url_without_further_requests(client, site):
    paths = [f'/"é"/{index}' for index in range(2000)]
    server = site({"/s.xml": build_index("{base}/a.xml", "{base}/missing.xml"), "/a.xml": build_urlset(*paths)})
    replies = client.list_replies("list_urls", source=f"{server.url}/s.xml")
    assert [item["url"] for reply in replies for item in reply["items"]] == [SITE + path for path in paths]
    assert {(reply["complete"], reply["totals"]["urls"], reply["problems"][0]["code"]) for reply in replies} == {
        (False, 2000, "NOT_FOUND")
    }
    assert (len(replies) > 2, len(server.requests)) == (True, 3)
    for name, cursor in (("get_tree", replies[0]["nextCursor"]), ("list_urls", "0.0"), ("list_urls", "x")):
        assert client.get_error(name, cursor=cursor).startswith("INVALID_INPUT: the cursor")


def test_rule_lists_all_its_occurrences(client, site):
    server = site(
        {"/s.xml": build_urlset(*(build_entry(f"/{index}", "<lastmod>soon</lastmod>") for index in range(500)))}
    )
    replies = client.list_replies("check_sitemaps", source=f"{server.url}/s.xml", rule="lastmod-invalid")
    examples = [example for reply in replies for item in reply["items"] for example in item["examples"]]
    assert [example["line"] for example in examples] == list(range(2, 502))


def test_value_longer_than_a_reply_is_truncated_with_a_note(client, site):
    server = site({"/s.xml": build_urlset("/a", "/" + '"' * 40_000, "/b")})
    first, second, third = client.list_replies("list_urls", source=f"{server.url}/s.xml")
    assert (first["items"], third["items"]) == ([{"url": f"{SITE}/a"}], [{"url": f"{SITE}/b"}])
    assert (second["items"][0]["url"].endswith("…[truncated]"), "too long" in second["notes"][0]) == (True, True)


def test_page_is_returned_as_markdown_in_parts(client, site):
    paragraphs = "".join(
        f"<p>Paragraph {index} explains how long to steep green tea, and why.</p>" for index in range(600)
    )
    page = build_page(body=f"<nav><a href='/'>Menu</a></nav><article><h1>Tea</h1>{paragraphs}</article>")
    server = site({"/tea": Reply(page.encode(), "text/html")})
    replies = client.list_replies("get_page", url=f"{server.url}/tea")
    markdown = "".join(reply["markdown"] for reply in replies)
    assert re.findall(r"Paragraph (\d+) explains", markdown) == list(map(str, range(600)))
    assert (replies[0]["title"], replies[0]["totals"]["characters"], "Menu" in markdown) == (
        "Tea",
        len(markdown),
        False,
    )
    assert (len(replies) > 1, server.requests.count("/tea")) == (True, 1)


def test_page_that_is_not_html_has_a_note(client, site):
    reply = client.get_reply("get_page", url=site({"/": Reply(b"%PDF", "application/pdf")}).url)
    assert (reply["markdown"], "is application/pdf, not HTML" in reply["notes"][0]) == ("", True)


def test_failure_is_a_tool_error_with_its_code(client, site):
    assert client.get_error("list_urls", source=f"{site().url}/s.xml").startswith("NOT_FOUND: ")
    assert client.get_error("get_page", url=f"{site().url}/a").startswith("NOT_FOUND: ")
    assert client.get_error("list_urls", source="site", since="soon").startswith("INVALID_INPUT: since takes")
    assert client.get_error("diff_sitemaps", before="site").startswith("INVALID_INPUT: after is required")


@pytest.mark.parametrize("path", ["../README.md", str(ROOT / "pyproject.toml"), "../missing", "site/../../docs"])
def test_paths_outside_the_allowed_directory_are_refused(client, path):
    assert client.get_error("list_urls", source=path).startswith("ACCESS_DENIED: ")


def test_long_call_reports_progress_and_can_be_cancelled(client, site):
    was_cancelled = threading.Event()
    server = site({"/s.xml": build_index("{base}/a.xml", "{base}/b.xml"), "/a.xml": build_urlset("/a")})
    server.routes["/b.xml"] = lambda _: was_cancelled.wait(30) and Reply(build_index("/c.xml").encode())

    async def cancel_after_progress():
        has_progress = asyncio.Event()

        async def record_progress(progress, total, message):
            if message == "2 of 3 sitemaps":
                has_progress.set()

        arguments = {"source": f"{server.url}/s.xml"}
        call = asyncio.create_task(client.client.call_tool("list_urls", arguments, progress_callback=record_progress))
        call.add_done_callback(lambda _: has_progress.set())
        await asyncio.wait_for(has_progress.wait(), 20)
        assert not call.done(), call.result()
        call.cancel()
        await asyncio.wait([call])

    client.portal.call(cancel_after_progress)
    assert client.get_reply("list_urls", source="site")["complete"]
    was_cancelled.set()
    client.get_reply("check_sitemaps", source="site")
    assert "/c.xml" not in server.requests


def test_documented_configuration_refuses_paths_and_private_addresses(site):
    configuration = json.loads(re.search(r"```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text("utf-8"), re.S)[1])
    server = site({"*": build_urlset("/a")})
    with connect_client(*configuration["mcpServers"]["siteatlas"]["args"]) as client:
        assert client.get_error("list_urls", source=str(ROOT / "examples/site")).startswith("ACCESS_DENIED: ")
        for name, argument in (("list_urls", "source"), ("get_page", "url")):
            error = client.get_error(name, **{argument: f"{server.url}/s.xml"})
            assert (error.startswith("UNSAFE_ADDRESS: "), "--allow-private-networks" in error) == (True, True)
    assert server.requests == []


def test_credentials_must_name_their_origin():
    result = run_process("mcp", "--auth", "user:secret", stdin=b"")
    assert (result.status, result.out, "--auth must name" in result.err) == (2, "", True)
