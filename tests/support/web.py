"""A client of the API, and the sites that the web tests share."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode
from xml.sax.saxutils import escape

from tests.support.documents import build_entry, build_index, build_page, build_urlset
from tests.support.scenarios import HTML, Reply

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
).split()
MARKUP = '"><img src=x onerror=alert(1)></script><script>alert(2)</script><!--'
STALL = Reply(b"<urlset>", stall=True)


@dataclass
class ApiResponse:
    status: int
    headers: object
    body: bytes

    @property
    def data(self):
        response = json.loads(self.body)
        assert response["success"] is True, response
        return response["data"]

    @property
    def error(self):
        response = json.loads(self.body)
        assert response["success"] is False and set(response["error"]) == {"code", "message"}, response
        return response["error"]

    @property
    def status_and_code(self):
        return self.status, self.error["code"]


@dataclass
class ApiClient:
    port: int
    store: object = None
    stop_server: object = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send_request(self, method, path, body=None, headers=None, /, **query):
        """Return the open connection."""
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **(headers or {})}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}", body, headers or {})
        return connection

    def request(self, *arguments, **query):
        connection = self.send_request(*arguments, **query)
        response = connection.getresponse()
        response = ApiResponse(response.status, response.headers, response.read())
        connection.close()
        return response

    def get(self, path, headers=None, /, **query):
        return self.request("GET", path, None, headers, **query)

    def post(self, path, body=None, headers=None, /, **query):
        return self.request("POST", path, body, headers, **query)

    def upload_file(self, data, name="sitemap.xml"):
        body = data.encode() if isinstance(data, str) else data
        return {"upload": self.post("/api/uploads", body, name=name).data["id"]}

    def start_scan(self, source, wait=True):
        """Return the API path of the new scan."""
        return f"/api/scans/{self.post('/api/scans', {'source': source}, wait=wait).data['id']}"


def build_page_entry(path, lastmod=None, rest=""):
    return build_entry(f"{{base}}{escape(path)}", (f"<lastmod>{lastmod}</lastmod>" if lastmod else "") + rest)


def build_shop(**changes):
    """Six pages in two sitemaps, one of them under a second index. A keyword replaces `/NAME.xml`."""
    extras = (
        '<xhtml:link rel="alternate" hreflang="de" href="{base}/de/kanne"/>'
        "<image:image><image:loc>{base}/pot.jpg</image:loc><image:title>A clay pot</image:title></image:image>"
    )
    documents = {
        "sitemap": build_index("{base}/blog.xml", "{base}/more.xml"),
        "more": build_index("{base}/shop.xml"),
        "blog": build_urlset(
            build_page_entry("/blog/2025/green-tea", "2025-03-01"),
            build_page_entry("/blog/2025/storing-leaves", "2025-03-09"),
            build_page_entry("/blog/2026/caf%C3%A9", "2026-01-05"),
        ),
        "shop": build_urlset(
            build_page_entry("/shop/teapot", "2026-02-01", extras),
            build_page_entry("/shop/kettle"),
            build_page_entry("/"),
        ),
    }
    return {f"/{name}.xml": text for name, text in (documents | changes).items()}


def build_next_shop():
    """The kettle is gone, a whisk is new, the teapot has changed, and the 2025 posts have moved."""
    return build_shop(
        blog=build_urlset(
            build_page_entry("/articles/green-tea", "2025-03-01"),
            build_page_entry("/articles/storing-leaves", "2025-03-09"),
            build_page_entry("/blog/2026/caf%C3%A9", "2026-01-05"),
        ),
        shop=build_urlset(
            build_page_entry("/shop/teapot", "2026-06-01"),
            build_page_entry("/accessories/whisk"),
            build_page_entry("/"),
        ),
    )


def build_markup_site():
    """Return routes with markup in every field that a site controls."""
    extras = (
        '<xhtml:link rel="alternate" hreflang="&lt;b&gt;" href="javascript:alert(3)"/>'
        f"<image:image><image:loc>data:text/html,x</image:loc><image:title>{escape(MARKUP)}</image:title></image:image>"
    )
    pages = build_urlset(
        build_page_entry(f"/{MARKUP}", escape(MARKUP), extras),
        build_page_entry("/safe\u202egpj.exe"),
        build_entry(escape(MARKUP)),
    )
    return {
        "/sitemap.xml": build_index("{base}/pages.xml", "{base}/gone.xml?" + escape(MARKUP).replace("&", "%26")),
        "/pages.xml": pages,
    }


def build_linked_site(listed_paths=()):
    """Return three linked pages, two of which link to a missing one. There is a sitemap only with `listed_paths`."""
    links = {"/": ("/a", "/b"), "/a": ("/", "/gone"), "/b": ("/", "/gone")}
    routes = {}
    for path, targets in links.items():
        body = f"<p>The text of {path}</p>" + "".join(f'<a href="{target}">Next</a>' for target in targets)
        routes[path] = Reply(build_page(body=body, title=f"Page {path}").encode(), HTML)
    return routes | ({"/sitemap.xml": build_urlset(*map(build_page_entry, listed_paths))} if listed_paths else {})
