import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import siteatlas
from tests.support.commands import wait_until
from tests.support.documents import build_index, build_page, build_urlset
from tests.support.scenarios import HTML, Reply
from tests.support.web import MARKUP, STALL, build_page_entry, build_shop

HEAD = """<!DOCTYPE html><html><head><title>Tea &amp; more</title><meta name="description" content="Loose leaves">
<link rel="icon" href="img/icon.png"><meta property="og:image" content="/cover.jpg"></head><body></body></html>"""
HOME = {"/": Reply(HEAD.encode(), HTML)}


def test_metadata_has_absolute_urls(api, site):
    moved = Reply(status=301, headers={"Location": "/en/"})
    live = site({"/": moved, "/en/": Reply(gzip.compress(HEAD.encode()), HTML, headers={"Content-Encoding": "gzip"})})
    assert api.get("/content", url=live.url).data == {
        "metadata": {
            "title": "Tea & more",
            "description": "Loose leaves",
            "favicon": f"{live.url}/en/img/icon.png",
            "ogImage": f"{live.url}/cover.jpg",
        }
    }
    assert live.requests == ["/", "/en/"]


@pytest.mark.parametrize(
    ("reply", "title"),
    [
        (Reply(b"", HTML), None),
        (Reply(b"<title>caf\xe9</title>", 'text/html; charset="ISO-8859-1"'), "café"),
        (Reply(f"<title>{MARKUP.replace('<', '&lt;')}</title>".encode(), HTML), MARKUP),
        (Reply(b"<title>Slow</title></head>", HTML, stall=True), "Slow"),
        (Reply(b"%PDF <title>no</title>", "application/pdf"), None),
    ],
)
def test_missing_metadata_is_null(api, site, reply, title):
    metadata = api.get("/content", url=site({"/": reply}).url).data["metadata"]
    assert metadata == {"title": title, "description": None, "favicon": None, "ogImage": None}


@pytest.mark.parametrize("path", ["", "/blog/post", "/blog/post.html", "/sitemap.xml"])
def test_any_page_gives_its_sites_links(api, site, path):
    live = site({**build_shop(), **HOME, "/blog/post": HOME["/"], "/blog/post.html": HOME["/"]})
    sitemap = api.get("/content", url=live.url + path, include_sitemap="true").data["sitemap"]
    assert sitemap.pop("links")[::5] == [f"{live.url}/blog/2025/green-tea", f"{live.url}/"]
    source = f"{live.url}/sitemap.xml"
    assert sitemap == {"source": source, "totalLinks": 6, "truncated": False, "complete": True, "problems": []}


@pytest.mark.parametrize(("max_links", "truncated"), [(0, True), (2, True), (6, False)])
def test_max_links_caps_the_links_and_says_so(api, site, max_links, truncated):
    sitemap = api.get("/content", url=site({**build_shop(), **HOME}).url, include_sitemap=1, max_links=max_links).data[
        "sitemap"
    ]
    assert (len(sitemap["links"]), sitemap["totalLinks"], sitemap["truncated"]) == (max_links, max_links, truncated)


def test_a_failed_child_makes_the_links_incomplete(api, site):
    live = site({**build_shop(blog=Reply(status=500)), **HOME})
    sitemap = api.get("/content", url=live.url, include_sitemap=True).data["sitemap"]
    assert (sitemap["totalLinks"], sitemap["complete"]) == (3, False)
    assert sitemap["problems"][0]["document"] == f"{live.url}/blog.xml"


def test_a_site_with_no_sitemap_gives_null_and_the_reason(api, site):
    data = api.get("/content", url=site(HOME).url, include_sitemap=True).data
    assert (data["sitemap"], data["sitemapError"]["code"]) == (None, "NOT_FOUND")


@pytest.mark.parametrize(
    ("status", "failure"), [(404, (404, "NOT_FOUND")), (403, (502, "ACCESS_DENIED")), (500, (502, "FETCH_FAILED"))]
)
def test_page_error_status_fails_the_call(api, site, status, failure):
    assert (
        api.get("/content", url=site({"/": Reply(status=status)}).url, include_sitemap=True).status_and_code == failure
    )


def test_bad_parameters_are_named(api):
    assert api.get("/content").error == {"code": "INVALID_INPUT", "message": "url: Field required"}
    assert "max_links" in api.get("/content", url="x", max_links=-1).error["message"]


def test_fifty_concurrent_clients(api, site):
    live = site({**build_shop(), **HOME})
    with ThreadPoolExecutor(50) as pool:
        responses = list(pool.map(lambda _: api.get("/content", url=live.url, include_sitemap=True), range(50)))
    assert {response.data["sitemap"]["totalLinks"] for response in responses} == {6}


def test_only_http_urls_are_returned_as_images(api, site):
    head = '<link rel="icon" href="javascript:alert(1)"><meta property="og:image" content="data:text/html,x">'
    metadata = api.get("/content", url=site({"/": Reply(build_page(head).encode(), HTML)}).url).data["metadata"]
    assert (metadata["favicon"], metadata["ogImage"]) == (None, None)


@pytest.mark.parametrize(("max_links", "truncated"), [(1, True), (2, False)])
def test_repeated_urls_do_not_make_the_links_truncated(api, site, max_links, truncated):
    children = {f"/{name}.xml": build_urlset("/a", "/b", "/a") for name in "xyz"}
    live = site({**HOME, **children, "/sitemap.xml": build_index(*(f"{{base}}{path}" for path in children))})
    sitemap = api.get("/content", url=live.url, include_sitemap=True, max_links=max_links).data["sitemap"]
    assert (sitemap["totalLinks"], sitemap["truncated"]) == (max_links, truncated)


def test_markdown_is_that_of_the_library_and_of_sync(api, site, tmp_path):
    paragraph = "Warm the pot first, then add the leaves and wait for two minutes before you pour the tea. " * 5
    body = f'<nav>Site menu</nav><main><h1>Brewing</h1><p>{paragraph} <a href="/pots">Our pots</a></p></main>'
    live = site({"/": Reply(build_page(body=body).encode(), HTML), "/sitemap.xml": build_urlset(build_page_entry("/"))})
    data = api.get("/content", url=live.url, include_markdown=True).data
    assert f"[Our pots]({live.url}/pots)" in data["markdown"] and "Site menu" not in data["markdown"]
    assert data == siteatlas.fetch_content(live.url, include_markdown=True).to_dict()
    siteatlas.sync(live.url, tmp_path)
    [file] = tmp_path.rglob("*.md")
    assert data["markdown"].strip() in file.read_text()


def test_concurrent_calls_wait_for_memory(start_server, site):
    api = start_server(max_memory_bytes=8 << 20)
    live = site({**HOME, "/sitemap.xml": build_urlset(*(f"/{n:0100}" for n in range(5000)))})
    totals, resize_item = [], api.store.resize_item

    def record_total(item, size):
        try:
            resize_item(item, size)
        finally:
            totals.append(size + sum(other.size for other in api.store.items.values() if other is not item))

    api.store.resize_item = record_total
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda _: api.get("/content", url=live.url, include_sitemap=True), range(12)))
    assert {response.data["sitemap"]["totalLinks"] for response in responses} == {5000}
    assert max(totals) > 8 << 20 and not api.store.items  # The demand exceeded the limit, and nothing leaked.


def test_call_is_refused_if_memory_stays_full_but_not_because_of_a_stalled_site(start_server, site):
    api = start_server(max_memory_bytes=8 << 20)
    live, stalled = (
        site({**HOME, "/sitemap.xml": build_urlset(*(f"/{n:0100}" for n in range(5000)))}),
        site({"*": STALL}),
    )
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(closing(api.send_request("GET", "/content", url=stalled.url, include_sitemap=True)))
        wait_until(lambda: stalled.requests.count("/") >= 5)
        assert api.get("/content", url=live.url, include_sitemap=True).data["sitemap"]["totalLinks"] == 5000
    api = start_server(max_memory_bytes=8 << 20, memory_wait_timeout=0)
    api.upload_file(b"x" * (7 << 20))
    assert api.get("/content", url=live.url, include_sitemap=True).status_and_code == (429, "TOO_MANY_REQUESTS")


def test_markdown_of_a_page_with_too_many_tags_is_refused(api, site):
    live = site({"/": Reply(b"<title>Big</title><body>" + b"<br>" * 200_001, HTML)})
    assert api.get("/content", url=live.url, include_markdown=True).status_and_code == (413, "LIMIT_EXCEEDED")
    assert api.get("/content", url=live.url).data["metadata"]["title"] == "Big"


def test_slow_markdown_conversion_is_killed_and_the_next_one_succeeds(start_server, site):
    paragraphs = "".join(f"<p>Paragraph {n} is about tea, and it is long enough.</p>" for n in range(40_000))
    live = site({"/slow": Reply(build_page(body=paragraphs).encode(), HTML), "/": Reply(b"<p>Tea</p>", HTML)})
    api = start_server(markdown_timeout=0.5)
    error = api.get("/content", url=f"{live.url}/slow", include_markdown=True).error
    assert (error["code"], "more than 0.5 s" in error["message"]) == ("LIMIT_EXCEEDED", True)
    api.store.markdown_workers.timeout = 60
    assert api.get("/content", url=live.url, include_markdown=True).data["markdown"] == "Tea"


def test_calls_wait_beyond_the_timeout_while_the_queue_advances(start_server, site):
    api = start_server(max_memory_bytes=8 << 20, memory_wait_timeout=1.5)
    live = site({"/": lambda _: time.sleep(0.4) or HOME["/"], "/sitemap.xml": build_urlset("/a")})
    with ThreadPoolExecutor(18) as pool:  # Three calls fit at a time, so the last ones wait for two seconds.
        responses = list(pool.map(lambda _: api.get("/content", url=live.url, include_sitemap=True), range(18)))
    assert {response.status for response in responses} == {200}
