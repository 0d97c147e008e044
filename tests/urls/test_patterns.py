import random

import polars as pl
import pytest

from siteatlas import SitemapError
from siteatlas.urls.patterns import PatternIndex, match_patterns
from tests.support.documents import SITE


def select_urls(urls, patterns):
    table = pl.DataFrame({"url": urls})
    return table.filter(match_patterns(pl.col("url"), patterns))["url"].to_list()


def generate_pattern(rng):
    if rng.random() < 0.5:
        return "".join(rng.choices(["/", "a", "b", "ab", "1", ".", "?", "*", "é"], k=rng.randint(1, 5)))
    atoms = [
        "a",
        "b",
        "ab",
        "/",
        r"\.",
        ".",
        r"\d",
        "[ab]",
        "[^/]",
        "(a|1)",
        "(?:b/)",
        "(ab|A(1|/b)|)",
        "(b/|1a)",
        "é",
        r"\?",
        r"\x61",
        "(?i:A)",
        "[a[b]1]",
        r"\x{61}",
        r"\pL",
    ]
    terms = (rng.choice(atoms) + rng.choice(["", "", "", "?", "*", "+", "{0,2}"]) for _ in range(rng.randint(1, 4)))
    return "re:" + rng.choice(["", "", "", "(?i)", "1b|"]) + "".join(terms) + rng.choice(["", "$"])


@pytest.mark.parametrize("seed", range(3))
def test_index_agrees_with_single_patterns(seed):
    rng = random.Random(seed)
    urls = [f"{SITE}/{''.join(rng.choices('aabbA1/.?é', k=rng.randint(0, 6)))}" for _ in range(200)]
    patterns = [generate_pattern(rng) for _ in range(150)]
    matches = [set(select_urls(urls, [pattern])) for pattern in patterns]
    for pattern, expected in zip(patterns, matches, strict=True):
        assert PatternIndex([pattern]).find_matches(pl.Series(urls))[0].to_list() == [url in expected for url in urls]
    assert PatternIndex(patterns).find_matches(pl.Series(urls))[1].to_list() == list(map(bool, matches))


@pytest.mark.parametrize("form", ["/p/{}/", "/p/{}/*", "*/{}/*.html", r"re:/p/{}/\w+\.html$"])
def test_thousands_of_patterns_select_their_urls(form):
    urls = [f"{SITE}/p/{number}/a.html" for number in range(4_000)]
    assert select_urls(urls, [form.format(number) for number in range(0, 4_000, 2)]) == urls[::2]


@pytest.mark.parametrize("valid_count", [0, 100])
def test_invalid_expression_is_rejected(valid_count):
    with pytest.raises(SitemapError, match="unclosed group"):
        select_urls([SITE], [*map(str, range(valid_count)), "re:("])


@pytest.mark.parametrize("form", ["re:(?i)/P/{}/", "re:/(p|q)/({}|x{})/", "re:/p/{}/|/q/{}/", "re:^(.*/p/{}/.*)$"])
def test_flags_groups_and_alternatives_are_indexed(form):
    index = PatternIndex([form.replace("{}", str(number)) for number in range(0, 400, 2)])
    matches = index.find_matches(pl.Series([f"{SITE}/p/{number}/a.html" for number in range(400)]))[0]
    assert matches.to_list() == [True, False] * 200
    assert index._unanchored.is_empty()
    assert index._anchored["anchor"].is_unique().all()


def test_expressions_can_use_the_same_group_name():
    urls = [f"{SITE}/a/1", f"{SITE}/b/2", f"{SITE}/c/3"]
    assert select_urls(urls, [r"re:/a/(?P<id>\d)", r"re:/b/(?<id>\d)"]) == urls[:2]
