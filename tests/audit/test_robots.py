import pytest

import siteatlas
from tests.audit.cases import ROBOTS, build_case, build_dated_entry, build_image
from tests.support.documents import SITE, build_urlset, write_files


def list_blocked(result, field="detail"):
    return result.occurrences.filter(rule="robots-blocks-url")[field].to_list()


def test_crawler_option_selects_the_group(audit_case):
    case = build_case(robots=f"\ufeffUser-agent: Bingbot\nUser-agent: Google\nDisallow: /a\n\n{ROBOTS}")
    assert list_blocked(audit_case(case)) == []
    assert list_blocked(audit_case(case, crawler="Bingbot")) == ["for Bingbot"]


def test_images_are_checked_for_the_image_crawler(audit_case):
    robots = f"User-agent: Googlebot-Image\nDisallow: /\n\n{ROBOTS}"
    result = audit_case(build_case(build_dated_entry(children=build_image()), robots=robots))
    assert list_blocked(result) == [f"its image {audit_case.site.url}/i.jpg"]


@pytest.mark.parametrize(
    ("robots", "path", "is_blocked"),
    [
        ("User-agent: *\nCrawl-delay: 5\n\nUser-agent: scraperbot\nDisallow: /", "/a", True),
        ("User-agent: *\nAllow: /shop/\nDisallow: /*?q=", "/shop/x?q=1", False),
        ("User-agent: *\nDisallow: /*?", "/what%3F", False),
        ("User-agent: Googlebot/2.1\nDisallow: /a\n\nUser-agent: *\nAllow: /", "/a", True),
        ("User-agent: *\nDisallow: /caf%C3%A9", "/café", True),
    ],
)
def test_rules_follow_googles_parser(tmp_path, robots, path, is_blocked):
    files = {"robots.txt": f"{robots}\nSitemap: {SITE}/sitemap.xml\n", "sitemap.xml": build_urlset(path)}
    assert list_blocked(siteatlas.check(write_files(tmp_path, files)), "url") == [SITE + path] * is_blocked
