import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from siteatlas.parsing.robots_policy import MAX_ROBOTS_BYTES, RobotsPolicy
from tests.support.documents import SITE

FRAGMENTS = st.sampled_from(["a", "B", "/", "?", "=", ".", "é", "%C3%A9", "%c3%a9", "%61", "%2F", "%FC", "$", "%", "+"])
PATHS = st.lists(FRAGMENTS, max_size=4).map(lambda fragments: "/" + "".join(fragments))
PATTERNS = st.lists(FRAGMENTS | st.just("*"), max_size=3).map("".join)
RULES = st.tuples(st.sampled_from(["Allow", "Disallow"]), st.tuples(st.sampled_from(["/", "*", ""]), PATTERNS))


def list_disallowed(robots_txt, paths, *agents):
    """Return the disallowed paths, after checking that the scalar and the column methods agree."""
    policy = RobotsPolicy(robots_txt.encode() if isinstance(robots_txt, str) else robots_txt)
    urls, agents = [SITE + path for path in paths], agents or ("Googlebot",)
    flags = policy.find_disallowed(pl.Series(urls), *agents).to_list()
    assert flags == [not policy.is_allowed(url, *agents) for url in urls]
    return [path for path, is_disallowed in zip(paths, flags, strict=True) if is_disallowed]


def normalize_text(text):
    return re.sub("%[0-9a-fA-F]{2}", lambda match: match[0].upper(), text.replace("é", "%C3%A9"))


def is_disallowed_by_reference(rules, path):
    """The longest match decides, computed with backtracking regular expressions."""
    lengths = {"Allow": 0, "Disallow": 0}
    for key, pattern in rules:
        regex = ".*".join(map(re.escape, normalize_text(pattern).removesuffix("$").split("*")))
        if re.match(regex + "$" * pattern.endswith("$"), normalize_text(path)):
            lengths[key] = max(lengths[key], len(normalize_text(pattern)))
    return lengths["Disallow"] > lengths["Allow"]


@given(st.lists(RULES, max_size=5), st.lists(PATHS, min_size=1, max_size=30))
def test_matcher_agrees_with_reference(rule_parts, paths):
    rules = [(key, "".join(parts)) for key, parts in rule_parts]
    lines = ["User-agent: other", "Disallow: /", "User-agent: *", *(f"{key}: {pattern}" for key, pattern in rules)]
    expected = [path for path in paths if is_disallowed_by_reference(rules, path)]
    assert list_disallowed("\n".join(lines), paths) == expected


@pytest.mark.parametrize(
    ("rules", "allowed", "disallowed"),
    [
        ("Allow: /shop/\nDisallow: /*?q=", ["/shop/x?q=1"], ["/x?q=1"]),
        ("Disallow: /*?", ["/what%3F", "/a#b?"], ["/what?", "?a"]),
        ("Disallow: /private/\nAllow: /private/index.htm", ["/private/", "/private/index.html"], ["/private/a"]),
        ("Disallow: /a\nAllow: /a", ["/a"], []),
        ("Disallow: /$", ["/a"], ["/", ""]),
        ("Disallow: /a$b", ["/a"], ["/a$b"]),
        ("Disallow: private", ["/private"], []),
        ("Disallow:", ["/"], []),
        ("Disallow: /café\nDisallow: /a%20b", ["/cafe"], ["/café", "/caf%C3%A9", "/caf%c3%a9", "/a b"]),
        ("Disallow: /%7Ea", ["/~a"], ["/%7ea"]),
        ("DISSALOW: /a # comment\rDisallow /b\r\nDisallow /c /d", ["/c"], ["/a", "/b"]),
    ],
)
def test_rules_follow_googles_parser(rules, allowed, disallowed):
    assert list_disallowed(f"\ufeffUser-agent: *\n{rules}", allowed + disallowed) == disallowed


@pytest.mark.parametrize(
    ("robots_txt", "expected"),
    [
        ("User-agent: *\nCrawl-delay: 5\n\nUser-agent: scraperbot\nDisallow: /a", ["/a"]),
        ("User-agent: googlebot\nSitemap: /s.xml\nUser-agent: other\nDisallow: /a", ["/a"]),
        ("User-agent: Googlebot/2.1 (+http://www.google.com/bot.html)\nDisallow: /a", ["/a"]),
        ("User-agent: * all\nDisallow: /a", ["/a"]),
        ("User-agent: *bot\nUser-agent: Google\nUser-agent: Googlebot-News\nDisallow: /a", []),
        ("Disallow: /a\nUser-agent: *\nDisallow: /b", ["/b"]),
        ("User-agent: *\nDisallow: /\nUser-agent: Googlebot\nDisallow:", []),
        ("User-agent: googlebot\nDisallow: /a\nUser-agent: x\nDisallow: /\nUseragent: GOOGLEBOT\nDisallow: /b",
         ["/a", "/b"]),
    ],
)  # fmt: skip
def test_groups_follow_googles_parser(robots_txt, expected):
    assert list_disallowed(robots_txt, ["/a", "/b", "/c"]) == expected


def test_first_agent_with_a_group_decides():
    robots_txt = "User-agent: Googlebot\nDisallow: /a\nUser-agent: Googlebot-Image\nDisallow: /b"
    assert list_disallowed(robots_txt, ["/a", "/b"], "Googlebot-Image", "Googlebot") == ["/b"]
    assert list_disallowed(robots_txt, ["/a", "/b"], "Googlebot-Video", "Googlebot") == ["/a"]


def test_crawl_delay_applies_to_the_agents_above_it():
    policy = RobotsPolicy(
        b"User-agent: slow\nCrawl-delay: 60\nUser-agent: *\nCrawl-delay: 0.5\nUser-agent: x\nAllow: /"
    )
    assert [policy.get_crawl_delay(agent) for agent in ("slow", "siteatlas/1.0", "x")] == [60, 0.5, None]
    assert RobotsPolicy(b"User-agent: *\nCrawl-delay: inf").get_crawl_delay("a") is None


def test_bytes_that_are_not_utf8_match_their_escapes():
    assert list_disallowed(b"User-agent: *\nDisallow: /caf\xe9", ["/caf%E9", "/café"]) == ["/caf%E9"]


def test_large_file_is_evaluated_up_to_the_size_limit():
    rules = "".join(f"Disallow: /*/section-{index}/*.html$\n" for index in range(3000))
    robots_txt = f"User-agent: *\n{rules}Disallow: {'/*a' * 5000}b\n{'#' * MAX_ROBOTS_BYTES}\nDisallow: /"
    paths = ["/x/section-2999/a.html", "/x/section-3000/a.html", "/a" * 5000]
    assert list_disallowed(robots_txt, paths) == paths[:1]
