"""Endless sites end, and large finite sites with similar URLs are crawled whole."""

import asyncio
import re
import uuid
from datetime import date, timedelta
from itertools import count, permutations
from string import ascii_lowercase
from urllib.parse import parse_qsl, urlencode

import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.crawling.completeness import CrawlAssessment
from siteatlas.crawling.crawler import Crawler
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.responses import PageResponse
from tests.support.documents import SITE, build_page, write_files
from tests.support.pages import build_links

COUNTER = count()


class GeneratedSite:
    """A page transport. `generate` maps a path to the page's text and hrefs, or to a redirect's target or None."""

    def __init__(self, first_href, generate):
        self.first_href, self.generate, self.request_count = first_href, generate, 0

    async def request_page(self, url, headers, max_bytes):
        self.request_count += 1
        path = url.removeprefix(SITE)
        page = ("Home", [self.first_href]) if path == "/" else self.generate(path)
        if page is None:
            return PageResponse(url, 404)
        if isinstance(page, str):
            return PageResponse(url, 302, redirect_url=SITE + page)
        html = build_page(body=f"<main>{page[0]}</main>{build_links(*page[1])}")
        return PageResponse(url, 200, "text/html", body=html.encode())


def crawl_generated_site(first_href, generate):
    """Return the number of requests, and the problems."""
    transport, options = GeneratedSite(first_href, generate), Options.from_keywords(max_pages=5000)
    fetcher = PageFetcher(transport, options, keep_body=True)
    crawler = Crawler(fetcher, None, lambda _: True, options, None, is_static=False)

    async def follow_links():
        crawler.add_start_pages([await fetcher.fetch_page(f"{SITE}/")])
        await crawler.follow_links()

    asyncio.run(follow_links())
    return transport.request_count, CrawlAssessment(crawler.store, crawler.start, 0).list_problems()


def read_number(path, default=0):
    return int([default, *re.findall(r"-?\d+", path)][-1])


def generate_days(path):
    day = date.fromisoformat(path[-10:])
    return uuid.uuid4(), [f"/events/{day + timedelta(step)}" for step in (-1, 1)]


def generate_months(path):
    year, month = map(int, re.findall(r"\d+", path)[:2])
    months = [divmod(year * 12 + month - 1 + step, 12) for step in (-1, 0, 1)]
    return path, [*(f"/x/{y}/{m + 1:02}/" for y, m in months), *(f"/x/{year}/{month:02}/{d}/" for d in range(1, 29))]


def generate_months_and_years(path):
    year = int(path[3:7])
    return path, [f"/x/{year + step}/{month:02}/" for step in range(-15, 16) for month in range(1, 13)]


def generate_facets(path):
    selected = dict(parse_qsl(path.partition("?")[2]))
    return path, [f"/shop?{urlencode(selected | {name: value})}" for name in "abcdef" for value in "123"]


@pytest.mark.parametrize(
    ("first_href", "generate", "description"),
    [
        ("/events/2026-05-01", generate_days, "calendar"),
        ("/x/2026/05/", generate_months, "calendar"),
        ("/x/2020/05/", generate_months_and_years, "calendar"),
        ("/cal?month=0", lambda path: (path, [f"?month={read_number(path) + step}" for step in (-1, 1)]), "calendar"),
        ("/a/", lambda path: (path, ["a/", "b/", "c/"]), "repeating"),
        ("/a/", lambda _: ("Tea", [f"{name}/" for name in "abcdefghijklmnopqrst"]), "identical"),
        ("/shop", generate_facets, "faceted"),
        ("/a", lambda path: (path[:2], [f"/{name}?visit={next(COUNTER)}" for name in "abcde"]), "session"),
        ("/a", lambda path: (path, [f"/{name}?sid={uuid.uuid4().hex}" for name in "abc"]), "session"),
        ("/a", lambda path: (path, [f"/{name};jsessionid={next(COUNTER)}" for name in "abc"]), "session"),
        ("/a", lambda _: (next(COUNTER), [f"/{name}?t={uuid.uuid4().hex}" for name in "abc"]), "session"),
        ("/a", lambda path: (path[-1], [f"/(S({uuid.uuid4().hex}))/{name}" for name in "abc"]), "session"),
        ("/shop/", lambda path: (path, [f"{name}/" for name in "abcdefg" if f"/{name}/" not in path]), "order"),
        ("/page/1", lambda path: (path, [f"/page/{read_number(path) + 1}"]), "sequence"),
        ("/a", lambda path: (path, [path + "x" * 50]), "grow"),
    ],
)
def test_a_trap_is_capped_and_reported(first_href, generate, description):
    request_count, problems = crawl_generated_site(first_href, generate)
    assert request_count < 1200
    assert any("crawler trap" in problem.reason and description in problem.reason for problem in problems)


def test_an_endless_redirect_chain_ends():
    assert crawl_generated_site("/r/1", lambda path: f"/r/{read_number(path) + 1}") == (12, [])


def generate_pagination(path):
    page = read_number(path)
    hrefs = [f"/list?view=all&sort=name&page={page + 1}", f"/index.php?option=shop&view=item&id={page}"]
    return path, hrefs if path.startswith("/list") and page < 1100 else []


def generate_dated_posts(path):
    number = read_number(path.replace("-", "_"))
    return path, [f"/blog/{date(2020, 1, 1) + timedelta(number):%Y/%m/%d}/post-{number + 1}"] * (number < 600)


def generate_login_links(path):
    if path.startswith("/login"):
        return "Log in", [path.replace("login", "register")]
    number = read_number(path)
    return ("Register", []) if "?" in path else (path, [f"/p/{number + 1}", f"/login?next={path}"] * (number < 100))


@pytest.mark.parametrize(
    ("first_href", "generate", "page_count"),
    [
        ("/list?page=0", generate_pagination, 2201),
        ("/blog/post-0", generate_dated_posts, 601),
        ("/p/1900", lambda path: (path, [f"/p/{read_number(path) + 1}"] * (read_number(path) < 2200)), 301),
        ("/p/0", generate_login_links, 301),
        ("/a/a/a/", lambda path: (path, [f"{n}.html" for n in range(200)] * path.endswith("/")), 201),
        (
            "/fx",
            lambda path: (path, [f"/fx/{a}/{b}/" for a, b in permutations(ascii_lowercase, 2)] * (path == "/fx")),
            651,
        ),
        ("/news", lambda path: (path, [f"/story?sid={n}" for n in range(200)]), 201),
    ],
)
def test_a_finite_site_is_not_a_trap(first_href, generate, page_count):
    assert crawl_generated_site(first_href, generate) == (page_count + 1, [])


def build_daily_archive(first_day, path_format, *, has_empty_pages=False):
    """600 days that each link only to the next. Other days are missing, or are pages with no link."""
    paths = [f"{first_day + timedelta(offset):{path_format}}" for offset in range(600)]
    pages = {path: (path, paths[index + 1 : index + 2]) for index, path in enumerate(paths)}
    return paths[0], lambda path: pages.get(path, ("No posts", ["/"]) if has_empty_pages else None), 600


def build_numbered_pages(path_prefix, page_count, text=None):
    def generate_page(path):
        number = read_number(path)
        hrefs = [f"{path_prefix}{number + 1}"] * (number < page_count)
        return (text or path, hrefs) if number <= page_count else None

    return f"{path_prefix}1", generate_page, page_count


@pytest.mark.parametrize(
    ("first_href", "generate", "page_count"),
    [
        build_daily_archive(date(2015, 1, 1), "/comic/%Y/%m/%d/"),
        build_daily_archive(date(1961, 1, 1), "/issues/%Y-%m-%d"),
        build_daily_archive(date(2015, 1, 1), "/news?year=%Y&month=%m&day=%d", has_empty_pages=True),
        build_numbered_pages("/agenda/", 500),
        build_numbered_pages("/product/", 1100),
        build_numbered_pages("/photo.php?id=", 50, "Gallery"),
    ],
)
def test_a_sequence_over_its_budget_is_crawled_whole_if_a_probe_shows_that_it_ends(first_href, generate, page_count):
    assert crawl_generated_site(first_href, generate) == (page_count + 2, [])


def test_paths_that_repeat_segments_but_do_not_grow_are_not_a_trap():
    hrefs = [f"/us/en/shop/us/en/item-{number}" for number in range(100)]
    assert crawl_generated_site("/list", lambda path: (path, hrefs)) == (102, [])


def test_a_path_that_grows_in_a_build_directory_is_capped(tmp_path):
    write_files(tmp_path, {"index.html": build_page(body=build_links(".//"))})
    crawl = siteatlas.crawl(tmp_path)
    assert crawl.pages.height < 100
    assert "repeating path segments" in crawl.problems[0].reason
