"""Defects of real sitemaps, and valid sitemaps that resemble them."""

import gzip
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import siteatlas
from siteatlas.audit import structure
from siteatlas.audit.rules import RULES
from siteatlas.core.errors import ProblemLog
from tests.audit.cases import (
    DECLARATION,
    ROBOTS,
    TWO_CHILD_INDEX,
    VALID_URLSET,
    AuditCase,
    build_alternate,
    build_case,
    build_dated_entry,
    build_image,
    build_news,
    build_page_reply,
    build_redirect,
    build_route,
    build_sitemap_case,
    build_video,
)
from tests.support.documents import SITE, build_entry, build_index, build_urlset
from tests.support.paths import DATA_DIRECTORY, ROOT, requires_shared_data
from tests.support.scenarios import NS, Reply


def audit_entries(*entries, **options):
    return siteatlas.check(build_urlset(*entries).replace("{base}", SITE), **options)


def count_occurrences(result, info=False):
    return {item.rule: item.count for item in result.findings if info or item.severity != "info"}


def list_examples(result, rule):
    return [example for finding in result.findings if finding.rule == rule for example in finding.examples]


def get_skipped_rules(result):
    return {item.rule for item in result.skipped}


def test_repairs_are_findings_with_url_and_line():
    result = audit_entries("/q?x=1&copy=2", "/caf&eacute;", "/z")
    locations = [(example.url, example.line) for example in list_examples(result, "xml-malformed")]
    assert locations == [(f"{SITE}/q?x=1&copy=2", 2), (f"{SITE}/café", 3)]
    assert (len(result.scan), result.complete) == (3, True)


def test_every_occurrence_of_a_common_repair_is_kept():
    result = audit_entries(*(f"/q?x={index}&y=2" for index in range(300)))
    assert result.findings[0].occurrences["line"].to_list() == list(range(2, 302))


def test_truncated_file_is_a_finding_and_its_entries_are_audited():
    result = siteatlas.check(
        build_urlset(build_entry("/a", "<priority>9</priority>"), "/lost")
        .removesuffix("</urlset>")
        .removesuffix("</url>\n")
    )
    assert count_occurrences(result) == {"xml-malformed": 1, "priority-invalid": 1}
    assert not result.complete and not result.nothing_read


@pytest.mark.parametrize(
    ("data", "rule"),
    [
        (f"\n\n{DECLARATION}{build_urlset('/a')}".encode(), "leading-whitespace"),
        (build_urlset("/a").encode("utf-16"), "encoding-not-utf8"),
        (f'<?xml version="1.0 encoding="UTF-8"?>{build_urlset("/a")}'.encode(), "xml-malformed"),
        (f"<urlset>{build_entry('/a')}</urlset>".encode(), "namespace-invalid"),
        (build_urlset("/a").replace(NS, NS.replace("http", "https")).encode(), "namespace-invalid"),
        (gzip.compress(gzip.compress(build_urlset("/a").encode())), "gzip-mislabelled"),
    ],
)
def test_document_defects(data, rule):
    result = siteatlas.check(data)
    assert (count_occurrences(result), len(result.scan)) == ({rule: 1}, 1)
    assert rule != "namespace-invalid" or NS in list_examples(result, rule)[0].detail


def test_namespace_prefixes_are_valid():
    text = (
        f'<m:urlset xmlns:m="{NS}"><m:url><m:loc>{SITE}/a</m:loc><m:lastmod>2024-01-01</m:lastmod></m:url></m:urlset>'
    )
    assert siteatlas.check(text).findings == ()


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        (None, ["2025-03-01", "2025-03-01T08:00:00Z", "2025-03-01T10:00:00.123-05:00"]),
        ("lastmod-before-1970", ["1952-04-09", "1970-01-01T00:00:00+01:00", "0001-01-01", "0001-01-01T00:00:00Z"]),
        ("lastmod-not-portable", ["2024", "2024-05", "2024-05-06T10:00Z"]),
        ("lastmod-invalid", ["", " ", "2025-02-30", "2025-03-01 09:15:00 PM", "2025-03-01 2025-03-02", "2024-13"]),
        (
            "lastmod-invalid",
            [
                "2025-03-01T10:00:00",
                "2025-03-01T10:00:00+0200",
                "2024-05-06Z",
                "2024-05-06T10:00:00+14:30",
                "2024-05-06T24:00:00Z",
            ],
        ),
    ],
)
def test_dates(rule, values):
    result = audit_entries(*(build_dated_entry(f"/{index}", lastmod=value) for index, value in enumerate(values)))
    assert count_occurrences(result, info=True) == ({rule: len(values)} if rule else {})
    assert len(result.findings) <= 1


def test_priorities():
    values = ["NaN", "0,7", "high", "12", "-0.5", "1e-1", "0", "1", ".5", "0.50"]
    result = audit_entries(
        *(build_entry(f"/{index}", f"<priority>{value}</priority>") for index, value in enumerate(values)), "/z"
    )
    assert [example.detail for example in list_examples(result, "priority-invalid")] == values[:6]


def test_placeholder_locs_mention_the_base_url():
    result = audit_entries("<url><loc>None</loc></url>", "<url><loc/></url>", "/a")
    assert count_occurrences(result) == {"loc-invalid": 1, "loc-missing": 1}
    assert all("base-URL" in finding.examples[0].detail for finding in result.findings if finding.severity == "error")


def test_encodings_of_one_url():
    result = audit_entries("/señal", "/se%C3%B1al", "/se%25C3%25B1al")
    assert count_occurrences(result) == {"loc-unencoded": 1, "url-duplicate": 1, "loc-double-escaped": 1}


@pytest.mark.parametrize("loc", ["/a\u200bb", '/"a"', "/a\nb", "ftp://example.com/a", "https://example.com:99999/"])
def test_invalid_urls(loc):
    assert count_occurrences(audit_entries(build_entry(loc)))["loc-invalid"] == 1


def test_each_other_origin_is_one_finding():
    result = audit_entries(
        "/a", "/b", "http://dev.example.com:4000/a", "https://www.example.com/c", base_url="www.example.com"
    )
    assert [(item.rule, item.count) for item in result.findings if item.severity == "error"] == [
        ("loc-other-origin", 2),
        ("loc-other-origin", 1),
    ]
    assert "http://dev.example.com:4000" in result.findings[1].message


def test_rules_without_their_input_are_skipped():
    assert {"loc-other-origin", "loc-outside-directory", "robots-blocks-url", "page-noindex"} <= get_skipped_rules(
        audit_entries("/a")
    )
    assert "loc-other-origin" in audit_entries("/a", base_url=SITE).passed_rules


@pytest.mark.parametrize("starts_at_listed_site", [True, False])
def test_robots_txt_authorises_a_sitemap_on_another_host(site, starts_at_listed_site):
    listed_site = site()
    hosting_site = site({"/maps/s.xml": build_urlset(build_dated_entry(f"{listed_site.url}/a"))})
    start = listed_site.url if starts_at_listed_site else f"{hosting_site.url}/maps/s.xml"
    listed_site.routes["/robots.txt"] = f"Sitemap: {hosting_site.url}/maps/s.xml"
    assert siteatlas.check(start).findings == ()
    listed_site.routes["/robots.txt"] = "User-agent: *\nDisallow:"
    assert count_occurrences(siteatlas.check(f"{hosting_site.url}/maps/s.xml")) == {"loc-other-origin": 1}


def test_origin_of_a_single_entry_is_not_requested(site, audit_case):
    other = site()
    assert count_occurrences(audit_case(build_case(build_dated_entry(), build_dated_entry(f"{other.url}/b")))) == {
        "loc-other-origin": 1
    }
    assert other.requests == []


def test_declared_index_lowers_directory_scope_to_info(audit_case):
    result = audit_case(
        build_case(routes={"/sitemap.xml": build_index("{base}/maps/s.xml"), "/maps/s.xml": VALID_URLSET})
    )
    assert [(item.rule, item.severity) for item in result.findings] == [("loc-outside-directory", "info")]


def test_each_document_is_fetched_once(audit_case):
    for start in ("/", "/robots.txt", "/sitemap.xml"):
        result = audit_case(AuditCase(build_case().routes, start_path=start))
        assert (result.findings, sorted(audit_case.site.requests)) == ((), ["/robots.txt", "/sitemap.xml"])


def test_an_index_is_audited_with_its_lines(audit_case):
    text = build_index("{base}/a.xml", "{base}/gone.xml?token=secret-value", "{base}/a.xml")
    result = audit_case(
        build_sitemap_case(text.replace("</sitemap>", "<lastmod>today</lastmod></sitemap>", 1), a=VALID_URLSET)
    )
    lines = {finding.rule: finding.examples[0].line for finding in result.findings}
    assert lines == {"lastmod-invalid": 2, "fetch-failed": 3, "url-duplicate": 4}
    assert "secret-value" not in result.to_json() + result.occurrences.write_csv()


@pytest.mark.parametrize(
    ("route", "rule"),
    [
        (Reply(status=404), "fetch-failed"),
        (build_page_reply(), "html-instead-of-sitemap"),
        (b"", "sitemap-empty"),
        (build_redirect("/s.xml"), "fetch-failed"),
    ],
)
def test_an_unreadable_source_gives_a_report(audit_case, route, rule):
    result = audit_case(AuditCase({"/s.xml": route}, start_path="/s.xml"))
    assert count_occurrences(result) == {rule: 1}
    assert result.nothing_read and not result.ok and not result.passed_rules and not hasattr(result, "passed")


def test_child_that_returns_its_parent_index(audit_case):
    routes = dict.fromkeys(("/sitemap.xml", "/sitemap.xml?page=1"), build_index("{base}/sitemap.xml?page=1"))
    result = audit_case(build_case(routes=routes))
    assert (count_occurrences(result), result.complete) == ({"index-cycle": 1}, False)
    assert list_examples(result, "index-cycle")[0].line == 2


def test_sitemap_that_needs_the_cookie_of_robots_txt(audit_case):
    def serve_sitemap(headers):
        return build_route(VALID_URLSET)(headers) if "Cookie" in headers else Reply(status=403)

    robots = build_route("Sitemap: {base}/map.xml", headers={"Set-Cookie": "session=1"})
    result = audit_case(AuditCase({"/robots.txt": robots, "/map.xml": serve_sitemap}))
    assert count_occurrences(result) == {"sitemap-requires-cookie": 1}


def test_unsafe_address_and_missing_file_raise(site, tmp_path):
    for source, code in ((site().url, "UNSAFE_ADDRESS"), (tmp_path / "absent.xml", "NOT_FOUND")):
        with pytest.raises(siteatlas.SitemapError) as caught:
            siteatlas.check(source, allow_private_networks=False)
        assert caught.value.code == code


def test_absence_rules_are_skipped_for_an_incomplete_scan(audit_case):
    case = build_sitemap_case(
        TWO_CHILD_INDEX,
        a=build_urlset(build_dated_entry("/en", build_alternate("en", "/en") + build_alternate("de", "/de"))),
    )
    result = audit_case(case, baseline=[f"{SITE}/{index}" for index in range(9)])
    assert count_occurrences(result) == {"fetch-failed": 1}
    assert {"hreflang-target-unlisted", "url-count-dropped"} <= get_skipped_rules(result)


def test_single_language_file_has_no_false_positive():
    result = audit_entries(
        *(
            build_dated_entry(
                f"/en/{index}", build_alternate("en", f"/en/{index}") + build_alternate("de", f"/de/{index}")
            )
            for index in range(12)
        )
    )
    assert count_occurrences(result) == {} and "hreflang-target-unlisted" in get_skipped_rules(result)


def test_hreflang_codes():
    invalid, valid = (
        ["en_US", "en-UK", "es-419", "jp", "eng", "en-EU", ""],
        ["be", "de-CH", "en-gb", "zh-Hant", "X-Default"],
    )
    result = audit_entries(build_dated_entry(children="".join(build_alternate(code, "/a") for code in invalid + valid)))
    assert count_occurrences(result) == {"hreflang-code-invalid": len(invalid)}


def test_a_mobile_alternate_is_no_hreflang_link():
    mobile = '<xhtml:link rel="alternate" media="only screen" href="https://m.example.com/a"/>'
    assert audit_entries(build_dated_entry(children=mobile)).findings == ()


@pytest.mark.parametrize(
    ("invalid", "valid"),
    [
        (build_video(rating="5.1"), build_video(rating="4.2")),
        (build_video(duration="1.5"), build_video(duration="1")),
        (build_video(view_count="1,000"), build_video(view_count="0")),
        (build_video(live="true"), build_video(live="NO")),
        (build_video(description="d" * 2049), build_video(description="é" * 2048)),
        (build_video(publication_date="2024-05-06T10:00:00"), build_video(publication_date="2024-05-06")),
        (build_video(content_loc="rtsp://example.com/v"), build_video(content_loc="\n ftp://example.com/v.mp4 \n")),
        (build_video("<video:tag>t</video:tag>" * 33), build_video("<video:tag>t</video:tag>" * 32)),
        (build_video(platform="web"), build_video('<video:platform relationship="deny">web tv</video:platform>')),
        tuple(
            build_video(f'<video:restriction relationship="allow">{codes}</video:restriction>')
            for codes in ("IE UK", "IE GB")
        ),
        tuple(
            build_video(f'<video:uploader info="https://{host}/u">U</video:uploader>')
            for host in ("example.org", "www.example.com")
        ),
    ],
)
def test_video_values(invalid, valid):
    result = audit_entries(
        build_dated_entry("/good", valid),
        build_dated_entry("/bad", invalid),
        build_dated_entry("/plain", build_video()),
    )
    assert count_occurrences(result) == {"video-value-invalid": 1}
    assert list_examples(result, "video-value-invalid")[0].url == f"{SITE}/bad"


def test_severity_overrides():
    assert [
        item.severity for item in audit_entries(build_dated_entry(children=build_video(title="t" * 101))).findings
    ] == ["warning"]
    empty = f'<urlset xmlns="{NS}" xmlns:news="http://www.google.com/schemas/sitemap-news/0.9"></urlset>'
    assert [(item.rule, item.severity) for item in siteatlas.check(empty).findings] == [("sitemap-empty", "info")]


def test_feeds_are_exempt_from_date_format_and_scope(audit_case):
    item = "<item><link>{base}/a</link><pubDate>Mon, 06 May 2024 10:00:00 GMT</pubDate></item>"
    feed = build_route(f"<rss><channel>{item}</channel></rss>", content_type="application/rss+xml")
    result = audit_case(build_case(robots=f"{ROBOTS}Sitemap: {{base}}/feed/\n", routes={"/feed/": feed}))
    assert (result.findings, len(result.scan)) == ((), 2)


def test_uniform_timestamp_in_one_file(audit_case):
    distinct = build_urlset(*(build_dated_entry(f"/a{day}", lastmod=f"2024-05-{day:02}") for day in range(1, 29)))
    for timestamp, expected in (("2024-06-01T10:00:00Z", {"lastmod-uniform": 1}), ("2024-06-01", {})):
        uniform = build_urlset(*(build_dated_entry(f"/b{index}", lastmod=timestamp) for index in range(25)))
        assert count_occurrences(audit_case(build_sitemap_case(TWO_CHILD_INDEX, a=distinct, b=uniform))) == expected


def test_snapshots_and_tables(cli, tmp_path):
    shutil.copytree(ROOT / "examples" / "site", tmp_path / "site")
    for name in ("saved.parquet", "saved.csv"):
        cli("urls", tmp_path / "site", "-o", tmp_path / name)
        result = siteatlas.check(tmp_path / name)
        assert (count_occurrences(result), len(result.scan)) == ({}, 8)
        assert "unknown-element" in get_skipped_rules(result)


ELEMENTS = [
    "<lastmod>2024-01-01</lastmod>",
    "<lastmod/>",
    "<priority>1</priority>",
    "<changefreq> </changefreq>",
    "<x/>",
]
ELEMENTS += [
    build_image(),
    build_image(children="<image:loc/>"),
    build_video(),
    build_video("<video:tag/><video:title/>"),
    build_news(),
    build_alternate("en", "/a"),
]
ELEMENTS += [
    build_video("<video:live/><video:tag/>"),
    build_news("<b/>"),
    build_image(children="<image:title/><image:caption/>"),
    "<news:x/>",
]


STRUCTURE_RULES = [kind for kind in structure.StructureKind if kind in RULES]


@given(st.lists(st.sampled_from(ELEMENTS), max_size=4))
def test_parser_skips_only_chunks_without_violations(elements):
    text, log = build_urlset(build_entry("/a", "".join(elements))), ProblemLog()
    structure.inspect_chunk(etree.fromstring(text), 0, log)
    details = siteatlas.check(text, select=STRUCTURE_RULES).occurrences["detail"].to_list()
    assert all(problem.reason in details for problem in log.list_problems())


def test_structure_violation_has_its_line_in_any_chunk():
    entries = [build_entry(f"/{'p' * 100}{index}") for index in range(5000)]
    result = audit_entries(*entries, build_entry("/last", "\n\n<image:image><image:url>x</image:url></image:image>"))
    assert list_examples(result, "unknown-element") == [
        (f"{SITE}/last", "<text>", 5004, "<image:url> is not allowed in <image:image>")
    ]
    log = ProblemLog()
    structure.inspect_chunk(etree.fromstring(build_urlset(*entries[:5])), 0, log)
    assert len(log) == 0


@requires_shared_data
def test_real_generators_have_no_false_positive():
    files = sorted((DATA_DIRECTORY / "corpus" / "files").iterdir())
    valid = [
        path
        for path in files
        if any(
            name in path.name
            for name in (
                "yoast-posts",
                "shopify-products",
                "docusaurus",
                "hreflang-swiss",
                "hugo-zh",
                "magento2-images",
            )
        )
    ]
    assert len(valid) >= 6
    for path in files:
        result = siteatlas.check(path)
        assert result.to_json() and (path not in valid or count_occurrences(result) == {}), path.name


def test_strict_raises_for_a_repair_but_not_for_a_structure_violation():
    assert count_occurrences(audit_entries(build_entry("/a", "<x/>"), strict=True)) == {"unknown-element": 1}
    with pytest.raises(siteatlas.SitemapError, match="bare &"):
        audit_entries("/a?x=1&y=2", strict=True)
