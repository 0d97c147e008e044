"""For each rule, a site that violates it and a similar site that does not."""

import gzip
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.support.documents import build_index, build_page, build_urlset
from tests.support.scenarios import NS, Reply

NOW = datetime.now(UTC)
ROBOTS = "User-agent: *\nDisallow: /private\nSitemap: {base}/sitemap.xml\n"
VIDEO = {
    "thumbnail_loc": "{base}/t.jpg",
    "title": "Title",
    "description": "About it",
    "content_loc": "{base}/v.mp4",
}


@dataclass
class AuditCase:
    routes: dict
    options: dict = field(default_factory=dict)
    start_path: str = "/"


def build_dated_entry(path="/a", children="", lastmod="2024-05-06"):
    date = f"<lastmod>{lastmod}</lastmod>" if lastmod is not None else ""
    return f"<url><loc>{'{base}' if path.startswith('/') else ''}{path}</loc>{date}{children}</url>"


def build_case(*entries, robots=ROBOTS, routes=None, **options):
    return AuditCase(
        {"/robots.txt": robots, "/sitemap.xml": build_urlset(*entries or [build_dated_entry()]), **(routes or {})},
        options,
    )


def build_sitemap_case(sitemap, **routes):
    return build_case(routes={"/sitemap.xml": sitemap, **{f"/{name}.xml": body for name, body in routes.items()}})


def build_route(text, transform=bytes, **settings):
    """Return a route that replaces `{base}` in `text` with the site's origin, and then applies `transform`."""
    return lambda headers: Reply(transform(text.replace("{base}", f"http://{headers['Host']}").encode()), **settings)


def build_redirect(target, status=301):
    return Reply(status=status, headers={"Location": target})


def build_alternate(code, path, rel="alternate"):
    return f'<xhtml:link rel="{rel}" hreflang="{code}" href="{"{base}" * path.startswith("/")}{path}"/>'


def build_image(loc="{base}/i.jpg", children=""):
    return f"<image:image><image:loc>{loc}</image:loc>{children}</image:image>"


def build_video(children="", **overrides):
    tags = "".join(f"<video:{name}>{text}</video:{name}>" for name, text in (VIDEO | overrides).items() if text)
    return f"<video:video>{tags}{children}</video:video>"


def build_news(language="en", age=0, title="<news:title>T</news:title>", date=None):
    date = date or f"{NOW - timedelta(hours=age):%Y-%m-%dT%H:%M:%SZ}"
    return (
        f"<news:news><news:publication><news:name>N</news:name><news:language>{language}</news:language>"
        f"</news:publication><news:publication_date>{date}</news:publication_date>{title}</news:news>"
    )


def build_page_reply(head="", status=200, **headers):
    body = build_page(head).encode()
    return Reply(body, "text/html", status, {name.replace("_", "-"): value for name, value in headers.items()})


def build_page_case(route, **routes):
    return build_case(
        routes={"/a": route, **{f"/{name}": reply for name, reply in routes.items()}}, pages=True, retries=0
    )


def build_linked_page(title, *paths, head="", text=None):
    links = "".join(f'<a href="{path}">Link</a>' for path in paths)
    body = f"<nav>{links}</nav><main><h1>{title}</h1><p>{text or f'About {title}.'}</p></main>"
    return build_route(build_page(head, body, title), content_type="text/html")


def build_crawl_case(pages, *entries, links=None, **options):
    """The start page links to `links`, and the sitemap has `entries`. Both default to the paths of `pages`."""
    routes = {"/": build_linked_page("Home", *(pages if links is None else links)), **pages}
    entries = entries or map(build_dated_entry, pages)
    return build_case(build_dated_entry("/"), *entries, routes=routes, follow_links=True, retries=0, **options)


def build_depth_case(depth):
    pages = {
        f"/{level}": build_linked_page(f"Level {level}", f"/{min(level + 1, depth)}") for level in range(1, depth + 1)
    }
    return build_crawl_case(pages, links=["/1"])


def build_translated_case(english_head, german_head, *entries):
    pages = {"/en": build_linked_page("Tea", head=english_head), "/de": build_linked_page("Tee", head=german_head)}
    return build_crawl_case(pages, *entries)


def build_pair_case(first, second):
    return build_crawl_case({"/a": first, "/b": second})


def build_sized_case(count, children="", lastmod=None):
    return build_case(*(build_dated_entry(f"/p{index}", children, lastmod) for index in range(count)))


def build_padded_case(size):
    def pad_and_compress(data):
        return gzip.compress(data + b" " * (size - len(data)), 1)

    return build_sitemap_case(build_route(VALID_URLSET, pad_and_compress, headers={"Content-Encoding": "gzip"}))


def build_chain_case(count):
    chain = {f"h{index}": build_redirect(f"/h{index + 1}") for index in range(1, count)}
    return build_page_case(build_redirect("/h1"), **chain, **{f"h{count}": build_page_reply()})


def require_cookie(headers):
    if "locale=en" in headers.get("Cookie", ""):
        return build_route(VALID_URLSET)(headers)
    return Reply(status=302, headers={"Location": "/sitemap.xml", "Set-Cookie": "locale=en; Path=/"})


def build_subdirectory_case(path):
    return AuditCase({"/maps/s.xml": build_urlset(build_dated_entry(path))}, start_path="/maps/s.xml")


def build_subdirectory_index_case(child):
    return AuditCase(
        {"/maps/i.xml": build_index("{base}" + child), child: build_urlset(build_dated_entry("/maps/a"))},
        start_path="/maps/i.xml",
    )


VALID_URLSET, VALID_CASE = build_urlset(build_dated_entry()), build_case()
ONE_CHILD_INDEX, TWO_CHILD_INDEX = build_index("{base}/a.xml"), build_index("{base}/a.xml", "{base}/b.xml")
ALTERNATES = build_alternate("en", "/en") + build_alternate("de", "/de") + build_alternate("x-default", "/en")
WITH_ALTERNATES = build_case(build_dated_entry("/en", ALTERNATES), build_dated_entry("/de", ALTERNATES))
WITH_IMAGE, WITH_VIDEO, WITH_NEWS = (
    build_case(build_dated_entry(children=children)) for children in (build_image(), build_video(), build_news())
)
HTML_ALTERNATES = ALTERNATES.replace("xhtml:", "")
TRANSLATED_ENTRIES = (build_dated_entry("/en", ALTERNATES), build_dated_entry("/de", ALTERNATES))
PAGE_A, PAGE_B = build_linked_page("A"), build_linked_page("B")
ARTICLE = "Green tea is steeped at a lower temperature than black tea, and for less time."
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'

CASES = {
    "sitemap-not-found": (AuditCase({"/": build_page_reply()}), VALID_CASE),
    "fetch-failed": (
        build_sitemap_case(TWO_CHILD_INDEX, a=VALID_URLSET),
        build_sitemap_case(ONE_CHILD_INDEX, a=VALID_URLSET),
    ),
    "sitemap-redirected": (
        build_sitemap_case(ONE_CHILD_INDEX, a=build_redirect("/b.xml"), b=VALID_URLSET),
        build_sitemap_case(ONE_CHILD_INDEX, a=VALID_URLSET),
    ),
    "sitemap-requires-cookie": (build_sitemap_case(require_cookie), VALID_CASE),
    "html-instead-of-sitemap": (build_sitemap_case(build_page_reply()), VALID_CASE),
    "unsupported-format": (build_sitemap_case("<catalog><book/></catalog>"), VALID_CASE),
    "gzip-invalid": (
        build_sitemap_case(
            build_route(VALID_URLSET, lambda data: gzip.compress(data)[:-12], headers={"Content-Encoding": "gzip"})
        ),
        build_sitemap_case(build_route(VALID_URLSET, gzip.compress, headers={"Content-Encoding": "gzip"})),
    ),
    "gzip-mislabelled": (
        build_sitemap_case(build_route(VALID_URLSET, gzip.compress)),
        build_sitemap_case(build_route(VALID_URLSET, gzip.compress, content_type="application/gzip")),
    ),
    "content-type-unexpected": (
        build_sitemap_case(build_route(VALID_URLSET, content_type="text/html")),
        build_sitemap_case(build_route(VALID_URLSET, content_type="text/xml; charset=UTF-8")),
    ),
    "xml-malformed": (build_case(build_dated_entry("/a?x=1&y=2")), build_case(build_dated_entry("/a?x=1&amp;y=2"))),
    "encoding-not-utf8": (
        build_sitemap_case(DECLARATION.replace("UTF-8", "ISO-8859-1") + VALID_URLSET),
        build_sitemap_case(DECLARATION + VALID_URLSET),
    ),
    "leading-whitespace": (
        build_sitemap_case(f"\n{DECLARATION}{VALID_URLSET}"),
        build_sitemap_case(f"\ufeff{DECLARATION}{VALID_URLSET}"),
    ),
    "doctype-present": (
        build_sitemap_case(f"<!DOCTYPE urlset>{VALID_URLSET}"),
        build_sitemap_case(f"<!-- generated -->{VALID_URLSET}"),
    ),
    "namespace-invalid": (build_sitemap_case(VALID_URLSET.replace(NS, f"{NS}/")), VALID_CASE),
    "file-too-large": (build_padded_case(52_428_801), build_padded_case(52_428_800)),
    "too-many-entries": (build_sized_case(50_001), build_sized_case(50_000)),
    "sitemap-empty": (build_sitemap_case(build_urlset()), VALID_CASE),
    "unknown-element": (
        build_case(build_dated_entry(children="<title>T</title>")),
        build_case(build_dated_entry(children='<x:t xmlns:x="urn:mine"/>')),
    ),
    "element-order": (
        build_case(build_dated_entry(children="<priority>1</priority><changefreq>daily</changefreq>")),
        build_case(
            build_dated_entry(
                children=f"<changefreq>daily</changefreq><priority>1</priority>{build_news()}{build_image()}{build_video()}"
            )
        ),
    ),
    "text-line-invalid": (
        build_sitemap_case(build_route("{base}/a\nOur pages\n", content_type="text/plain")),
        build_sitemap_case(build_route("{base}/a\n\n{base}/b\n", content_type="text/plain")),
    ),
    "loc-missing": (build_case(build_dated_entry(), "<url><loc/></url>"), VALID_CASE),
    "tag-repeated": (
        build_case(build_dated_entry(children="<lastmod>2024-01-01</lastmod>")),
        build_case(build_dated_entry(children=build_image() * 2)),
    ),
    "loc-not-absolute": (build_case("<url><loc>/a</loc></url>"), VALID_CASE),
    "loc-invalid": (build_case(build_dated_entry("/a b")), build_case(build_dated_entry("/it's%20(fine)"))),
    "loc-too-long": (build_case(build_dated_entry("/" + "a" * 2048)), build_case(build_dated_entry("/" + "a" * 2000))),
    "loc-unencoded": (build_case(build_dated_entry("/señal")), build_case(build_dated_entry("/se%C3%B1al%FC"))),
    "loc-double-escaped": (
        build_case(build_dated_entry("/a?x=1&amp;amp;y=2")),
        build_case(build_dated_entry("/100%25-wool?x=1&amp;y=2")),
    ),
    "loc-fragment": (build_case(build_dated_entry("/a#top")), build_case(build_dated_entry("/c%23"))),
    "loc-tracking-parameter": (
        build_case(build_dated_entry("/a?x=1&amp;utm_source=map")),
        build_case(build_dated_entry("/utm_source?sid=7")),
    ),
    "loc-non-public-host": (build_case(build_dated_entry(), build_dated_entry("http://localhost:4000/a")), VALID_CASE),
    "loc-other-origin": (
        build_case(build_dated_entry(), build_dated_entry("https://example.com/b")),
        build_case(build_dated_entry(), build_dated_entry("https://example.com/b"), verified_host="example.com"),
    ),
    "loc-outside-directory": (build_subdirectory_case("/mapsake"), build_subdirectory_case("/maps/a")),
    "lastmod-invalid": (
        build_case(build_dated_entry(lastmod="2025-02-30")),
        build_case(build_dated_entry(lastmod="2024-02-29T10:00:00.5+02:00")),
    ),
    "lastmod-not-portable": (build_case(build_dated_entry(lastmod="2024-05")), VALID_CASE),
    "lastmod-future": (
        build_case(build_dated_entry(lastmod=f"{NOW + timedelta(hours=26):%Y-%m-%dT%H:%M:%SZ}")),
        build_case(build_dated_entry(lastmod=f"{NOW + timedelta(hours=22):%Y-%m-%dT%H:%M:%SZ}")),
    ),
    "lastmod-before-1970": (
        build_case(build_dated_entry(lastmod="1969-12-31")),
        build_case(build_dated_entry(lastmod="1970-01-01")),
    ),
    "changefreq-invalid": (
        build_case(build_dated_entry(children="<changefreq>often</changefreq>")),
        build_case(build_dated_entry(children="<changefreq> never </changefreq>")),
    ),
    "priority-invalid": (
        build_case(build_dated_entry(children="<priority>1.1</priority>")),
        build_case(build_dated_entry(children="<priority>1.00</priority>")),
    ),
    "index-nested": (
        build_sitemap_case(ONE_CHILD_INDEX, a=build_index("{base}/b.xml"), b=VALID_URLSET),
        build_sitemap_case(ONE_CHILD_INDEX, a=VALID_URLSET),
    ),
    "index-cycle": (
        build_sitemap_case(build_index("{base}/a.xml", "{base}/sitemap.xml"), a=VALID_URLSET),
        build_sitemap_case(ONE_CHILD_INDEX, a=VALID_URLSET),
    ),
    "entry-misplaced": (
        build_case(
            routes={
                "/sitemap.xml": build_index("{base}/a.xml", "{base}/about/"),
                "/a.xml": VALID_URLSET,
                "/about/": build_page_reply(),
            }
        ),
        build_sitemap_case(ONE_CHILD_INDEX, a=VALID_URLSET),
    ),
    "index-child-out-of-scope": (build_subdirectory_index_case("/s.xml"), build_subdirectory_index_case("/maps/s.xml")),
    "url-duplicate": (
        build_case(build_dated_entry(), build_dated_entry()),
        build_case(build_dated_entry("/a?x=1"), build_dated_entry("/a?x=2")),
    ),
    "url-in-multiple-sitemaps": (
        build_sitemap_case(TWO_CHILD_INDEX, a=VALID_URLSET, b=VALID_URLSET),
        build_sitemap_case(TWO_CHILD_INDEX, a=VALID_URLSET, b=build_urlset(build_dated_entry(children=build_image()))),
    ),
    "url-variant-duplicate": (
        build_case(build_dated_entry("/a"), build_dated_entry("/A/")),
        build_case(build_dated_entry("/w?v=a"), build_dated_entry("/w?v=A")),
    ),
    "lastmod-uniform": (build_sized_case(20, lastmod="2024-05-06"), build_sized_case(19, lastmod="2024-05-06")),
    "lastmod-absent": (
        build_case(build_dated_entry(lastmod=None)),
        build_case(build_dated_entry(), build_dated_entry("/b", lastmod=None)),
    ),
    "url-count-dropped": (
        build_case(baseline=["https://example.com/a", "https://example.com/b"]),
        build_case(baseline=["https://example.com/a"]),
    ),
    "hreflang-link-invalid": (
        build_case(build_dated_entry("/en", build_alternate("en", "/en") + build_alternate("de", "de/"))),
        WITH_ALTERNATES,
    ),
    "hreflang-code-invalid": (
        build_case(build_dated_entry(children=build_alternate("en-UK", "/a"))),
        build_case(build_dated_entry(children=build_alternate("zh-Hans-us", "/a"))),
    ),
    "hreflang-self-missing": (
        build_case(build_dated_entry(children=build_alternate("de", "https://example.de/"))),
        WITH_ALTERNATES,
    ),
    "hreflang-return-missing": (
        build_sitemap_case(
            TWO_CHILD_INDEX,
            a=build_urlset(build_dated_entry("/en", ALTERNATES)),
            b=build_urlset(build_dated_entry("/de", build_alternate("de", "/de"))),
        ),
        build_sitemap_case(
            TWO_CHILD_INDEX,
            a=build_urlset(build_dated_entry("/en", ALTERNATES)),
            b=build_urlset(build_dated_entry("/de", ALTERNATES)),
        ),
    ),
    "hreflang-conflict": (
        build_case(
            build_dated_entry(children=build_alternate("en", "/a") + build_alternate("EN", "https://example.org/"))
        ),
        build_case(build_dated_entry(children=build_alternate("en", "/a") * 2 + build_alternate("en-GB", "/a"))),
    ),
    "hreflang-target-unlisted": (
        build_case(build_dated_entry("/en", ALTERNATES)),
        build_case(
            build_dated_entry(children=build_alternate("en", "/a") + build_alternate("de", "https://example.de/"))
        ),
    ),
    "hreflang-x-default-missing": (
        build_case(build_dated_entry(children=build_alternate("en", "/a"))),
        WITH_ALTERNATES,
    ),
    "image-loc-invalid": (build_case(build_dated_entry(children=build_image("/i.jpg"))), WITH_IMAGE),
    "image-too-many": (
        build_case(build_dated_entry(children=build_image() * 1001)),
        build_case(build_dated_entry(children=build_image() * 1000)),
    ),
    "image-tag-deprecated": (
        build_case(build_dated_entry(children=build_image(children="<image:caption>C</image:caption>"))),
        WITH_IMAGE,
    ),
    "video-required-missing": (
        build_case(build_dated_entry(children=build_video(content_loc=None))),
        build_case(build_dated_entry(children=build_video(content_loc=None, player_loc="{base}/p"))),
    ),
    "video-loc-is-page": (build_case(build_dated_entry(children=build_video(player_loc="{base}/a"))), WITH_VIDEO),
    "video-value-invalid": (
        build_case(build_dated_entry(children=build_video(duration="28801"))),
        build_case(build_dated_entry(children=build_video(duration="28800"))),
    ),
    "video-expired": (
        build_case(build_dated_entry(children=build_video(expiration_date="2020-01-01"))),
        build_case(build_dated_entry(children=build_video(expiration_date="2999-01-01"))),
    ),
    "video-tag-deprecated": (build_case(build_dated_entry(children=build_video(category="Tea"))), WITH_VIDEO),
    "news-required-missing": (build_case(build_dated_entry(children=build_news(title=""))), WITH_NEWS),
    "news-value-invalid": (
        build_case(build_dated_entry(children=build_news("en-US"))),
        build_case(build_dated_entry(children=build_news("zh-cn"))),
    ),
    "news-too-many": (
        build_sized_case(1001, build_news(), "2024-05-06"),
        build_sized_case(1000, build_news(), "2024-05-06"),
    ),
    "news-stale": (
        build_case(build_dated_entry(children=build_news(age=50))),
        build_case(build_dated_entry(children=build_news(age=46))),
    ),
    "robots-unreachable": (build_case(robots=Reply(status=500), retries=0), build_case(robots=Reply(status=404))),
    "robots-too-large": (build_case(robots=ROBOTS + "#" * 512_000), build_case(robots=ROBOTS + "#" * 500_000)),
    "robots-sitemap-undeclared": (build_case(robots="User-agent: *\nDisallow:\n"), VALID_CASE),
    "robots-sitemap-invalid": (build_case(robots="Sitemap: /sitemap.xml\n"), VALID_CASE),
    "robots-blocks-sitemap": (
        build_case(robots=f"{ROBOTS}Disallow: /*.xml$"),
        build_case(robots=f"{ROBOTS}Disallow: /*.x$"),
    ),
    "robots-blocks-url": (
        build_case(build_dated_entry("/private/a")),
        build_case(build_dated_entry("/private/a"), robots=f"{ROBOTS}Allow: /private/a\n"),
    ),
    "page-client-error": (build_page_case(build_page_reply(status=410)), build_page_case(build_page_reply())),
    "page-server-error": (build_page_case(build_page_reply(status=500)), build_page_case(build_page_reply())),
    "page-undecodable": (
        build_page_case(Reply(b"\x00\x01" * 99, "text/html", headers={"Content-Encoding": "br"})),
        build_page_case(
            build_route(build_page(), gzip.compress, content_type="text/html", headers={"Content-Encoding": "gzip"})
        ),
    ),
    "page-inconclusive": (build_page_case(build_page_reply(status=403)), build_page_case(build_page_reply())),
    "page-redirect": (build_page_case(build_redirect("/b"), b=build_page_reply()), build_page_case(build_page_reply())),
    "page-redirect-loop": (build_chain_case(11), build_chain_case(10)),
    "page-noindex": (
        build_page_case(build_page_reply('<meta name="ROBOTS" content="NoIndex, follow">')),
        build_page_case(
            build_page_reply(
                '<meta name="robots" content="max-image-preview:none"><meta name="otherbot" content="noindex">'
            )
        ),
    ),
    "page-canonical-mismatch": (
        build_page_case(build_page_reply('<link rel="canonical" href="/b">')),
        build_page_case(build_page_reply('<link rel="canonical" href="a#top">')),
    ),
    "crawl-page-unlisted": (build_case(crawl=["{base}/a", "{base}/b"]), build_case(crawl=["{base}/a", "{base}/b.css"])),
    "crawl-page-orphaned": (
        build_case(build_dated_entry(), build_dated_entry("/b"), crawl=["{base}/a"]),
        build_case(crawl=["{base}/a"]),
    ),
    "link-broken": (
        build_crawl_case({"/a": PAGE_A}, links=["/a", "/missing"]),
        build_crawl_case({"/a": PAGE_A}, links=["/a", "/private", "https://example.org/"]),
    ),
    "link-redirect": (
        build_crawl_case({"/a": PAGE_A, "/old": build_redirect("/a")}, build_dated_entry(), links=["/old"]),
        build_crawl_case({"/a": PAGE_A, "/old": build_redirect("/a")}, build_dated_entry(), links=["/a#top"]),
    ),
    "crawl-page-too-deep": (build_depth_case(4), build_depth_case(3)),
    "crawl-hreflang-return-missing": (
        build_translated_case(HTML_ALTERNATES, ""),
        build_translated_case(HTML_ALTERNATES, "", *TRANSLATED_ENTRIES),
    ),
    "crawl-hreflang-conflict": (
        build_translated_case(HTML_ALTERNATES.replace('"de"', '"fr"'), "", *TRANSLATED_ENTRIES),
        build_translated_case(HTML_ALTERNATES.replace('"de"', '"de-CH"'), HTML_ALTERNATES, *TRANSLATED_ENTRIES),
    ),
    "crawl-title-duplicate": (
        build_pair_case(PAGE_A, build_linked_page("A", text=ARTICLE)),
        build_pair_case(PAGE_A, PAGE_B),
    ),
    "crawl-content-duplicate": (
        build_pair_case(
            *(
                build_route(build_page(body=f"<p>{ARTICLE}</p>", title=title), content_type="text/html")
                for title in "AB"
            )
        ),
        build_pair_case(*(build_route(build_page(title=title), content_type="text/html") for title in "AB")),
    ),
    "crawl-soft-404": (
        build_pair_case(PAGE_A, build_linked_page("Page not found")),
        build_pair_case(PAGE_A, build_linked_page("How to fix 404 errors")),
    ),
}
