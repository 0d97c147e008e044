import json
import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas import SitemapError, normalize_url
from siteatlas.urls.keys import MAX_SCALAR_URLS, normalize_urls
from siteatlas.urls.normalization import NormalizationOptions, compute_url_keys, uppercase_escapes
from tests.support.documents import SITE
from tests.support.paths import DATA_DIRECTORY, requires_shared_data


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ("HTTPS://EXAMPLE.com:443/a/./b/../c#top", {}, "https://example.com/a/c"),
        ("https://bücher.example/señal?q=é", {}, "https://xn--bcher-kva.example/se%C3%B1al?q=%C3%A9"),
        ("https://example.com/se%c3%b1al", {}, "https://example.com/se%c3%b1al"),
        ("https://example.com", {"strip_trailing_slash": True}, "https://example.com/"),
        ("https://example.com/a#b", {"strip_hash": False}, "https://example.com/a#b"),
        ("https://example.com/?b=2&a=9&a=1+%20", {"sort_query": True}, "https://example.com/?a=9&a=1+%20&b=2"),
        ("https://example.com/a/?b=/", {"strip_trailing_slash": True}, "https://example.com/a?b=/"),
        ("https://example.com/A/É%2F?B=C", {"lowercase_path": True}, "https://example.com/a/%C3%A9%2F?B=C"),
        ("https://example.com/?utm_a=1&id=2&ref", {"remove_query_params": "utm_*,ref"}, "https://example.com/?id=2"),
        ("https://example.com/?f%5Bs%5D=1", {"remove_query_params": ["f[s]"]}, "https://example.com/"),
    ],
)
def test_normalize_url(given, options, expected):
    assert normalize_url(given, **options) == expected


@pytest.mark.parametrize(
    "url", ["/a", "", "example.com", "ftp://e.com/", "https://u:pw@e.com/", "http://\ud800/", None]
)
def test_only_absolute_http_urls_without_credentials(url):
    with pytest.raises(SitemapError) as caught:
        normalize_url(url)
    assert caught.value.code == "INVALID_URL"
    assert "pw" not in str(caught.value)


def normalize_scalar(url, **options):
    try:
        return uppercase_escapes(normalize_url(uppercase_escapes(url), **options))
    except SitemapError:
        return None


@requires_shared_data
def test_agrees_with_the_web_platform_tests():
    cases = json.loads((DATA_DIRECTORY / "wpt" / "urltestdata.json").read_text())
    cases = [
        case for case in cases if isinstance(case, dict) and case["input"].lower().startswith(("http://", "https://"))
    ]
    assert len(cases) > 200
    for case in cases:
        if case.get("failure") or case["username"] or case["password"]:
            with pytest.raises(SitemapError):
                normalize_url(case["input"])
        else:
            assert normalize_url(case["input"], strip_hash=False) == case["href"]
    urls = [case["input"].encode(errors="replace").decode() for case in cases]
    assert (
        normalize_urls(pl.Series(urls * 3), NormalizationOptions()).to_list() == list(map(normalize_scalar, urls)) * 3
    )


ORIGINS = [SITE, SITE, "HTTP://Example.com:80", "http://127.1:81", "https://ü.de", "https://u@e.com", "https:/e", ""]
TOKENS = [*"//..??&&==#aZb% \t\\'\"|^`{[é製É\u00a0", "%2e", "%2E", "%c3%a9", "%C3%89", "%2f", "utm_x"]
URLS = st.builds(str.__add__, st.sampled_from(ORIGINS), st.lists(st.sampled_from(TOKENS), max_size=9).map("".join))
FLAGS = ("strip_hash", "sort_query", "strip_trailing_slash", "lowercase_path")
OPTIONS = st.fixed_dictionaries(
    {**dict.fromkeys(FLAGS, st.booleans()), "remove_query_params": st.sampled_from([(), ("utm_*", "a")])}
)


@settings(max_examples=150)
@given(st.lists(URLS | URLS.map(lambda url: f"{SITE}/{url[19:]}"), min_size=15, max_size=30), OPTIONS)
def test_column_and_scalar_normalization_agree(urls, options):
    copies = 3 * MAX_SCALAR_URLS // len(urls)
    keys = normalize_urls(pl.Series(urls * copies), NormalizationOptions(**options))
    assert keys.to_list() == [normalize_scalar(url, **options) for url in urls] * copies
    scalar_keys = compute_url_keys(pl.Series(urls), NormalizationOptions(**options)).to_list()
    assert compute_url_keys(pl.Series(urls * copies), NormalizationOptions(**options)).to_list() == scalar_keys * copies
    assert all(key == url for key, url, normalized in zip(scalar_keys, urls, keys, strict=False) if normalized is None)


def test_encoded_once_is_the_same_page_and_twice_is_not():
    result = siteatlas.diff([f"{SITE}/señal"], [f"{SITE}/se%c3%b1al", f"{SITE}/se%25C3%25B1al"])
    assert (result.unchanged, result.added["loc"].to_list()) == (1, [f"{SITE}/se%25C3%25B1al"])


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("/~user/a-b_c.d", "/%7euser/%61%2Db%5Fc%2Ed", True),
        ("/list?filter[size]=m", "/list?filter%5Bsize%5d=m", True),
        ("/a|b^c?d={e}`\\", "/a%7Cb%5Ec?d=%7Be%7D%60%5C", True),
        ("/100%", "/100%25", True),
        ("/50%-off?q=%z", "/50%25-off?q=%25z", True),
        ("/a/b", "/a%2Fb", False),
        ("/a?b=c&d", "/a?b=c%26d", False),
        ("/a?b=c+d", "/a?b=c%2Bd", False),
        ("/a?b", "/a%3Fb", False),
        ("/A", "/%2541", False),
        ("/%2F", "/%%32F", False),
    ],
)
def test_only_equivalent_spellings_are_one_page(first, second, is_equal):
    assert siteatlas.diff([SITE + first], [SITE + second], moves=False).unchanged == is_equal


def test_lowercase_path_applies_to_encoded_letters():
    assert siteatlas.diff([f"{SITE}/%41"], [f"{SITE}/a"], lowercase_path=True).unchanged == 1


@pytest.mark.parametrize("keep_hash", [False, True])
def test_written_sitemap_has_the_pages_of_its_input(tmp_path, keep_hash):
    rng = random.Random(1)
    tokens = [*"ab/?&=#%[]|^`{}<>\"'~ é製\\", "%7e", "%5b", "%25", "%c3%a9"]
    urls = [f"{SITE}/{index}{''.join(rng.choices(tokens, k=6))}z" for index in range(2 * MAX_SCALAR_URLS)]
    siteatlas.write(urls, tmp_path, base_url=SITE)
    result = siteatlas.diff(urls, tmp_path, keep_hash=keep_hash, moves=False)
    assert (result.removed["loc"].to_list(), result.unchanged) == ([], len(urls))
