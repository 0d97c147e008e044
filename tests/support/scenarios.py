"""Small websites that publish their sitemaps in awkward but realistic ways.

Each scenario is a whole site on its own loopback port, because discovery starts
at the site root. Every URL that a site mentions points back at that site.

    with serve_scenario("index-cycle") as base_url:
        scenario = SCENARIOS["index-cycle"]
        found = read_sitemaps(scenario.get_start_url(base_url))
        assert sorted(found) == sorted(scenario.get_expected_urls(base_url))
"""

import codecs
import gzip
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal
from xml.sax.saxutils import escape

HOST = "127.0.0.1"
NS = "http://www.sitemaps.org/schemas/sitemap/0.9"
IMAGE_NS = "http://www.google.com/schemas/sitemap-image/1.1"
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
XML, HTML, TEXT, GZIP = "application/xml", "text/html", "text/plain", "application/gzip"
RETRY_AFTER_SECONDS = 3

A = ("/a1", "/a2", "/a3")
B = ("/b1", "/b2")
AMPERSAND = ("/a1", "/list?color=red&copy=2&size=9", "/a3")
LATIN_1 = ("/a1", "/café", "/a3")
VERBATIM = ("/Docs/", "/p?b=2&a=1", "/p?utm_source=feed", "/a%2Fb", "/tag/news/")


@dataclass(frozen=True)
class Reply:
    """One HTTP response. With ``stall``, the body is begun but never finished."""

    body: bytes = b""
    content_type: str = XML
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    stall: bool = False


Route = Reply | Callable[[Message], Reply]
"""A fixed reply, or a function of the request headers."""

Routes = dict[str, Route]
"""Routes by request target (path and query); ``*`` answers everything else."""

Report = Literal["none", "optional", "required"]
"""Whether a reader should report a problem."""


@dataclass(frozen=True)
class Scenario:
    """A site, and what a correct reader makes of it."""

    name: str
    description: str
    build: Callable[[str], Routes]
    """Makes fresh routes for a base URL, so no state outlives one server."""
    pages: tuple[str, ...] = A
    """The exact pages to return, each once, relative to the base URL."""
    report: Report = "none"
    entry: str = "/sitemap.xml"
    """The top sitemap. Unless ``discover`` is set, robots.txt names it too."""
    discover: bool = False
    """Whether the reader is given only the site root."""

    @property
    def start(self) -> str:
        """The path that the reader is given."""
        return "/" if self.discover else self.entry

    def get_start_url(self, base_url: str) -> str:
        return base_url + self.start

    def get_expected_urls(self, base_url: str) -> frozenset[str]:
        """The page URLs; non-ASCII characters are left unencoded."""
        return frozenset(base_url + page for page in self.pages)

    def build_routes(self, base_url: str) -> Routes:
        routes: Routes = {"/": build_html_reply("Home")}
        if not self.discover:
            routes["/robots.txt"] = build_robots_reply(base_url + self.entry)
        return routes | self.build(base_url)


# Documents


def _format_entries(tag: str, base: str, paths: tuple[str, ...]) -> str:
    return "".join(f"<{tag}><loc>{escape(base + p)}</loc></{tag}>\n" for p in paths)


def format_urlset(base: str, paths: tuple[str, ...] = A) -> str:
    return f'{DECLARATION}<urlset xmlns="{NS}">\n{_format_entries("url", base, paths)}</urlset>\n'


def build_urlset_reply(base: str, paths: tuple[str, ...] = A) -> Reply:
    return Reply(format_urlset(base, paths).encode())


def build_index_reply(base: str, *paths: str) -> Reply:
    entries = _format_entries("sitemap", base, paths)
    return Reply(f'{DECLARATION}<sitemapindex xmlns="{NS}">\n{entries}</sitemapindex>\n'.encode())


def build_robots_reply(sitemap_url: str) -> Reply:
    return Reply(f"User-agent: *\nAllow: /\nSitemap: {sitemap_url}\n".encode(), TEXT)


def build_html_reply(title: str, head: str = "", status: int = 200) -> Reply:
    page = f"<!DOCTYPE html>\n<html><head><title>{title}</title>{head}</head><body>{title}</body></html>"
    return Reply(page.encode(), HTML, status)


def build_redirect_reply(url: str, status: int = 302, cookie: str | None = None) -> Reply:
    headers = {"Location": url} | ({"Set-Cookie": f"{cookie}; Path=/"} if cookie else {})
    return Reply(b"", HTML, status, headers)


def compress_gzip(data: bytes) -> bytes:
    return gzip.compress(data, mtime=0)


NOT_FOUND = build_html_reply("Not found", status=404)


# Sites


def _define_edited_site(
    edit: Callable[[str], str], pages: tuple[str, ...] = A, encoding: str = "utf-8"
) -> Callable[[str], Routes]:
    """A site whose one sitemap is an edited copy of a correct one."""
    return lambda base: {"/sitemap.xml": Reply(edit(format_urlset(base, pages)).encode(encoding))}


def _build_two_children_site(base: str, second: Route) -> Routes:
    return {
        "/sitemap.xml": build_index_reply(base, "/a.xml", "/b.xml"),
        "/a.xml": build_urlset_reply(base, A),
        "/b.xml": second,
    }


def _build_robots_site(base: str, robots_text: str) -> Routes:
    return {"/robots.txt": Reply(robots_text.encode(), TEXT), "/maps/main.xml": build_urlset_reply(base)}


def _define_guessable_site(path: str) -> Callable[[str], Routes]:
    return lambda base: {path: build_index_reply(base, "/a.xml"), "/a.xml": build_urlset_reply(base)}


def _build_link_rel_site(base: str) -> Routes:
    link = '<link rel="sitemap" type="application/xml" href="/maps/main.xml">'
    return {"/": build_html_reply("Home", link), "/maps/main.xml": build_urlset_reply(base)}


def _build_nested_site(base: str) -> Routes:
    return {
        "/sitemap.xml": build_index_reply(base, "/level2.xml"),
        "/level2.xml": build_index_reply(base, "/level3.xml", "/b.xml"),
        "/level3.xml": build_index_reply(base, "/level4.xml"),
        "/level4.xml": build_index_reply(base, "/a.xml"),
        "/a.xml": build_urlset_reply(base, A),
        "/b.xml": build_urlset_reply(base, B),
    }


def _build_cycle_site(base: str) -> Routes:
    return {
        "/sitemap.xml": build_index_reply(base, "/a.xml", "/loop.xml"),
        "/loop.xml": build_index_reply(base, "/b.xml", "/sitemap.xml"),
        "/a.xml": build_urlset_reply(base, A),
        "/b.xml": build_urlset_reply(base, B),
    }


def _build_nested_404_site(base: str) -> Routes:
    return _build_two_children_site(base, build_index_reply(base, "/gone.xml", "/c.xml")) | {
        "/c.xml": build_urlset_reply(base, B)
    }


def _build_fails_once_site(base: str) -> Routes:
    failures = iter([build_html_reply("Server error", status=500)])
    return _build_two_children_site(base, lambda _: next(failures, build_urlset_reply(base, B)))


def _build_rate_limited_site(base: str) -> Routes:
    opens_at: float | None = None

    def build_reply(_: Message) -> Reply:
        nonlocal opens_at
        if opens_at is None:
            opens_at = time.monotonic() + RETRY_AFTER_SECONDS
        if time.monotonic() >= opens_at:
            return build_urlset_reply(base, B)
        return Reply(b"Slow down", TEXT, 429, {"Retry-After": str(RETRY_AFTER_SECONDS)})

    return _build_two_children_site(base, build_reply)


def _build_redirect_chain_site(base: str) -> Routes:
    return {
        "/sitemap.xml": build_redirect_reply(f"{base}/hop1.xml", 301),
        "/hop1.xml": build_redirect_reply("/hop2.xml", 302),
        "/hop2.xml": build_redirect_reply(f"{base}/hop3.xml", 307),
        "/hop3.xml": build_redirect_reply("/final.xml", 308),
        "/final.xml": build_urlset_reply(base),
    }


def _build_cookie_gate_site(base: str) -> Routes:
    def require_cookie(reply: Reply) -> Route:
        forbidden = build_html_reply("Forbidden", status=403)
        return lambda headers: reply if "visited=1" in headers.get("Cookie", "") else forbidden

    return {
        "/sitemap.xml": build_redirect_reply(f"{base}/gated.xml", cookie="visited=1"),
        "/gated.xml": require_cookie(build_index_reply(base, "/a.xml")),
        "/a.xml": require_cookie(build_urlset_reply(base)),
    }


def _build_query_children_site(base: str) -> Routes:
    first, second = "/sitemap_products.xml?from=1&to=3", "/sitemap_products.xml?from=4&to=5"
    return {
        "/sitemap.xml": build_index_reply(base, first, second),
        first: build_urlset_reply(base, A),
        second: build_urlset_reply(base, B),
    }


def _build_double_gzip_site(base: str) -> Routes:
    body = compress_gzip(compress_gzip(build_urlset_reply(base).body))
    return {"/sitemap.xml.gz": Reply(body, GZIP, headers={"Content-Encoding": "gzip"})}


def _build_multi_member_gzip_site(base: str) -> Routes:
    data = build_urlset_reply(base).body
    cut = data.index(b"</url>") + len(b"</url>")
    return {"/sitemap.xml.gz": Reply(compress_gzip(data[:cut]) + compress_gzip(data[cut:]), GZIP)}


def _add_namespace_prefix(text: str) -> str:
    for tag in ("urlset", "url", "loc"):
        text = text.replace(f"<{tag}", f"<sm:{tag}").replace(f"</{tag}", f"</sm:{tag}")
    return text.replace("xmlns=", "xmlns:sm=")


def _build_commented_site(base: str) -> Routes:
    comment = f"<!-- <url><loc>{base}/fake</loc></url> -->\n"
    return _define_edited_site(lambda t: t.replace("<url>", comment + "<url>", 1))(base)


def _build_images_site(base: str) -> Routes:
    image = f"<image:image><image:loc>{base}/photo.jpg</image:loc></image:image>"
    root = f'<urlset xmlns:image="{IMAGE_NS}"'
    return _define_edited_site(lambda t: t.replace("<urlset", root).replace("</url>", image + "</url>"))(base)


def _build_rss_site(base: str) -> Routes:
    items = "".join(f"<item><title>Post</title><link>{base}{p}</link><description>Text</description></item>" for p in A)
    channel = f"<title>Blog</title><link>{base}/</link><description>Posts</description>{items}"
    feed = f'{DECLARATION}<rss version="2.0"><channel>{channel}</channel></rss>'
    return {"/rss.xml": Reply(feed.encode(), "application/rss+xml")}


def _build_atom_site(base: str) -> Routes:
    common = "<title>Blog</title><updated>2024-01-01T00:00:00Z</updated>"
    entries = "".join(
        f'<entry>{common}<id>urn:example:{p}</id><link href="{base}{p}"/><summary>Text</summary></entry>' for p in A
    )
    head = f'{common}<id>urn:example:blog</id><link href="{base}/"/>'
    feed = f'{DECLARATION}<feed xmlns="http://www.w3.org/2005/Atom">{head}{entries}</feed>'
    return {"/atom.xml": Reply(feed.encode(), "application/atom+xml")}


_PHP_WARNING = "<br />\n<b>Warning</b>: Undefined variable $page in <b>sitemap.php</b> on line <b>7</b><br />\n"

# fmt: off
_TABLE = (
    # Discovery
    Scenario("robots-only", "Only robots.txt names the sitemap.",
             lambda b: _build_robots_site(b, f"User-agent: *\nAllow: /\nSitemap: {b}/maps/main.xml\n"),
             entry="/maps/main.xml", discover=True),
    Scenario("robots-lower-case", "robots.txt has a lower-case sitemap line and CRLF endings.",
             lambda b: _build_robots_site(b, f"user-agent: *\r\nsitemap:{b}/maps/main.xml\r\n"),
             entry="/maps/main.xml", discover=True),
    Scenario("robots-bom", "robots.txt has a byte order mark right before its Sitemap line.",
             lambda b: _build_robots_site(b, f"\ufeffSitemap: {b}/maps/main.xml\n"),
             entry="/maps/main.xml", discover=True),
    Scenario("robots-relative", "robots.txt gives a relative sitemap URL.",
             lambda b: _build_robots_site(b, "User-agent: *\nSitemap: /maps/main.xml\n"),
             report="optional", entry="/maps/main.xml", discover=True),
    Scenario("guess-sitemap-index", "No robots.txt; only /sitemap_index.xml exists.",
             _define_guessable_site("/sitemap_index.xml"), entry="/sitemap_index.xml", discover=True),
    Scenario("guess-wordpress", "No robots.txt; only /wp-sitemap.xml exists.",
             _define_guessable_site("/wp-sitemap.xml"), entry="/wp-sitemap.xml", discover=True),
    Scenario("guess-directory", "No robots.txt; only /sitemap/index.xml exists.",
             _define_guessable_site("/sitemap/index.xml"), entry="/sitemap/index.xml", discover=True),
    Scenario("link-rel", "Only a link rel=sitemap on the home page names the sitemap.",
             _build_link_rel_site, entry="/maps/main.xml", discover=True),
    Scenario("soft-404", "Every path answers 200 with HTML; there is no sitemap.",
             lambda b: {"*": build_html_reply("Welcome", f'\n<link rel="canonical" href="{b}/welcome">\n')},
             pages=(), report="required", discover=True),
    # Indexes
    Scenario("nested-index", "Indexes are nested four levels deep.", _build_nested_site, A + B, "optional"),
    Scenario("index-cycle", "Two indexes list each other.", _build_cycle_site, A + B, "optional"),
    Scenario("child-twice", "An index lists the same child twice.",
             lambda b: _build_two_children_site(b, build_urlset_reply(b, B))
             | {"/sitemap.xml": build_index_reply(b, "/a.xml", "/b.xml", "/a.xml")},
             A + B, "optional"),
    Scenario("child-query", "Child URLs differ only in their query strings.", _build_query_children_site, A + B),
    # HTTP
    Scenario("child-404", "One of two children is missing.",
             lambda b: _build_two_children_site(b, NOT_FOUND), A, "required"),
    Scenario("nested-child-404", "A nested index has one missing and one good child.",
             _build_nested_404_site, A + B, "required"),
    Scenario("child-500-once", "A child answers 500 once, then works.", _build_fails_once_site, A + B, "optional"),
    Scenario("child-429", "A child answers 429 until its Retry-After has passed.",
             _build_rate_limited_site, A + B, "optional"),
    Scenario("child-login", "A child redirects to an HTML login page.",
             lambda b: _build_two_children_site(b, build_redirect_reply(f"{b}/login"))
             | {"/login": build_html_reply("Log in")}, A, "required"),
    Scenario("child-stalls", "A child sends its headers and then stalls forever.",
             lambda b: _build_two_children_site(b, Reply(DECLARATION.encode(), stall=True)), A, "required"),
    Scenario("redirect-chain", "The sitemap is behind 301, 302, 307 and 308 redirects.",
             _build_redirect_chain_site, report="optional"),
    Scenario("cookie-gate", "A redirect sets a cookie that later requests need.",
             _build_cookie_gate_site, report="optional"),
    # Compression and content types
    Scenario("gzip-named-xml", "A .xml file holds gzip data and no header says so.",
             lambda b: {"/sitemap.xml": Reply(compress_gzip(build_urlset_reply(b).body))}, report="optional"),
    Scenario("plain-named-gz", "A .gz file holds plain XML.",
             lambda b: {"/sitemap.xml.gz": Reply(build_urlset_reply(b).body, GZIP)},
             report="optional", entry="/sitemap.xml.gz"),
    Scenario("double-gzip", "A .gz file is compressed again with Content-Encoding: gzip.",
             _build_double_gzip_site, report="optional", entry="/sitemap.xml.gz"),
    Scenario("multi-member-gzip", "A .gz file is two gzip members joined together.",
             _build_multi_member_gzip_site, entry="/sitemap.xml.gz"),
    Scenario("type-html", "XML is served as text/html.",
             lambda b: {"/sitemap.xml": Reply(build_urlset_reply(b).body, HTML)}, report="optional"),
    Scenario("type-plain", "XML is served as text/plain.",
             lambda b: {"/sitemap.xml": Reply(build_urlset_reply(b).body, TEXT)}, report="optional"),
    # Encodings
    Scenario("utf-8-bom", "The document starts with a UTF-8 byte order mark.",
             _define_edited_site(lambda t: t, encoding="utf-8-sig")),
    Scenario("utf-16", "The document is UTF-16 with a byte order mark.",
             lambda b: {"/sitemap.xml": Reply(
                 codecs.BOM_UTF16_LE + format_urlset(b).replace("UTF-8", "UTF-16").encode("utf-16-le"))},
             report="optional"),
    Scenario("latin-1", "The document declares ISO-8859-1 and has an accented URL.",
             _define_edited_site(lambda t: t.replace("UTF-8", "ISO-8859-1"), LATIN_1, "latin-1"), LATIN_1, "optional"),
    # Broken XML
    Scenario("leading-whitespace", "Blank lines come before the XML declaration.",
             _define_edited_site(lambda t: "\n\n  " + t), report="optional"),
    Scenario("php-warning", "A PHP warning comes before the XML declaration.",
             _define_edited_site(lambda t: _PHP_WARNING + t), report="optional"),
    Scenario("bare-ampersand", "A loc has unescaped ampersands; the URL must survive intact.",
             _define_edited_site(lambda t: t.replace("&amp;", "&"), AMPERSAND), AMPERSAND, "optional"),
    Scenario("truncated", "The document ends in the middle of its fourth loc.",
             _define_edited_site(lambda t: t[: t.index("-short")], (*A, "/cut-short")), A, "required"),
    # Valid but unusual XML
    Scenario("cdata", "Each loc is a CDATA section.",
             _define_edited_site(lambda t: t.replace("<loc>", "<loc><![CDATA[").replace("</loc>", "]]></loc>"))),
    Scenario("padded-loc", "Each loc is wrapped in newlines and indentation.",
             _define_edited_site(lambda t: t.replace("<loc>", "<loc>\n    ").replace("</loc>", "\n  </loc>"))),
    Scenario("prefixed-namespace", "Elements use a namespace prefix.", _define_edited_site(_add_namespace_prefix)),
    Scenario("no-namespace", "The root has no namespace.",
             _define_edited_site(lambda t: t.replace(f' xmlns="{NS}"', "")), report="optional"),
    Scenario("commented-url", "A comment holds a url element that must be ignored.", _build_commented_site),
    Scenario("image-loc", "image:loc elements must not count as pages.", _build_images_site),
    Scenario("verbatim-urls", "Case, trailing slashes, escapes and queries must not be rewritten.",
             lambda b: {"/sitemap.xml": build_urlset_reply(b, VERBATIM)}, VERBATIM),
    # Other formats
    Scenario("text", "A text sitemap with one URL per line.",
             lambda b: {"/sitemap.txt": Reply("".join(f"{b}{p}\r\n" for p in A).encode(), TEXT)},
             entry="/sitemap.txt"),
    Scenario("rss", "An RSS 2.0 feed; the channel link is not a page.", _build_rss_site, entry="/rss.xml"),
    Scenario("atom", "An Atom 1.0 feed; the feed link is not a page.", _build_atom_site, entry="/atom.xml"),
)
# fmt: on

SCENARIOS: Mapping[str, Scenario] = {scenario.name: scenario for scenario in _TABLE}


# Server


class _ScenarioServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, scenario: Scenario, port: int, requests: list[str] | None) -> None:
        super().__init__((HOST, port), _ScenarioHandler)
        self.base_url = f"http://{HOST}:{self.server_port}"
        self.routes = scenario.build_routes(self.base_url)
        self.requests = requests
        self.route_locks: dict[int, threading.Lock] = {}
        self.closing = threading.Event()

    def reply_to(self, target: str, headers: Message) -> Reply:
        if self.requests is not None:
            self.requests.append(target)
        route = self.routes.get(target, self.routes.get("*", NOT_FOUND))
        if isinstance(route, Reply):
            return route
        # A function can keep state. One that blocks must not delay the other routes.
        with self.route_locks.setdefault(id(route), threading.Lock()):
            return route(headers)


class _ScenarioHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _ScenarioServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may hang up at any time.
            super().handle()

    def do_HEAD(self) -> None:
        self._send_head()

    def do_GET(self) -> None:
        reply = self._send_head()
        self.wfile.write(reply.body)
        if reply.stall:
            self.server.closing.wait()

    def _send_head(self) -> Reply:
        reply = self.server.reply_to(self.path, self.headers)
        missing_bytes = 1000 if reply.stall else 0
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body) + missing_bytes))
        self.send_header("Connection", "close")
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        return reply

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing."""


@contextmanager
def serve_scenario(scenario: str | Scenario, port: int = 0, requests: list[str] | None = None) -> Iterator[str]:
    """Serve a scenario and yield its base URL, which has no trailing slash.

    Port 0 picks a free port. Each request target is appended to ``requests``, if given.
    """
    chosen = SCENARIOS[scenario] if isinstance(scenario, str) else scenario
    with _ScenarioServer(chosen, port, requests) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server.base_url
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
