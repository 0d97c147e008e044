"""Properties: valid entries survive a round trip, and no input produces an invalid file."""

import re
import tempfile
from datetime import date
from pathlib import Path
from urllib.parse import unquote_to_bytes

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas import Alternate, Entry, Image, News, Video
from siteatlas.model.extensions import VideoId, VideoPrice, VideoSegment, get_field_specs
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.writing.url_encoding import encode_urls, find_plain_urls
from tests.support.documents import SITE
from tests.support.written_files import assert_schema_valid, read_files, requires_schemas, write_sitemaps


def build_optional(strategy):
    return st.none() | strategy


def build_tuples(strategy):
    return st.lists(strategy, max_size=2).map(tuple)


def sample_words(words):
    return st.sampled_from(words.split())


fragments = st.sampled_from([*"aZ&'<>\"é新😀 \n\r\t", "]]>", "&amp;", "%20", "$1"])
texts = st.lists(fragments, max_size=5).map(lambda inner: f"a{''.join(inner)}z")
urls = st.lists(sample_words("a Z / & ' ? = %C3%BC %fc %2520 &amp;"), max_size=5).map(lambda p: f"{SITE}/{''.join(p)}")
days = st.dates(date(1990, 1, 1), date(2090, 1, 1)).map(str)
dates = st.builds(str.__add__, days, st.sampled_from(["", "T23:59:59Z", "T00:00:00.25+05:30"]))
yes_no, relationships = build_optional(sample_words("yes no YES")), sample_words("allow deny")
videos = st.builds(
    lambda required, pairs: Video(**required, **{name: value for pair in pairs for name, value in pair.items()}),
    st.fixed_dictionaries(
        {"thumbnail_loc": urls, "title": texts, "description": texts, "content_loc": urls},
        optional={
            **dict.fromkeys(("duration", "view_count"), sample_words("1 28800")),
            **dict.fromkeys(("expiration_date", "publication_date"), dates),
            **dict.fromkeys(("family_friendly", "requires_subscription", "live"), yes_no),
            "rating": sample_words("0 4.5 5.0"),
            "category": texts,
            "tags": build_tuples(texts),
            "content_segments": build_tuples(st.builds(VideoSegment, urls, build_optional(st.just("60")))),
            "prices": build_tuples(
                st.builds(
                    VideoPrice,
                    texts,
                    sample_words("EUR"),
                    build_optional(sample_words("rent")),
                    build_optional(sample_words("HD")),
                )
            ),
            "ids": build_tuples(st.builds(VideoId, texts, sample_words("url freebase"))),
        },
    ),
    build_tuples(
        st.sampled_from(
            [
                {"player_loc": urls, "player_allow_embed": yes_no, "player_autoplay": build_optional(texts)},
                {"restriction": st.just("DE FR"), "restriction_relationship": relationships},
                {"platform": st.just("web tv"), "platform_relationship": relationships},
                {"gallery_loc": urls, "gallery_title": build_optional(texts)},
                {"uploader": texts, "uploader_info": build_optional(urls)},
                {
                    "tvshow_title": texts,
                    "tvshow_video_type": sample_words("full"),
                    "tvshow_premier_date": build_optional(dates),
                },
            ]
        ).flatmap(st.fixed_dictionaries)
    ),
)
news = st.builds(
    News,
    texts,
    sample_words("en zh-cn"),
    build_optional(sample_words("Subscription")),
    st.none(),
    dates,
    texts,
    build_optional(texts),
)
entries = st.builds(
    Entry,
    urls,
    build_optional(dates),
    build_optional(sample_words("always never")),
    build_optional(sample_words("0 0.50 1.0")),
    st.none(),
    st.none(),
    alternates=build_tuples(st.builds(Alternate, st.just("alternate"), sample_words("de en-GB x-default"), urls)),
    images=build_tuples(
        st.builds(
            Image, urls, build_optional(texts), build_optional(texts), build_optional(texts), build_optional(urls)
        )
    ),
    videos=build_tuples(videos),
    news=st.just(()) | st.tuples(news),
)
arbitrary_values = build_optional(
    st.text(max_size=6) | texts | urls | dates | sample_words("1 0,5 -1 1e400 yes allow de web , %zz [a] #a#b")
)


def build_invalid_records(item):
    if item is str:
        return arbitrary_values
    fields = {
        part.name: build_tuples(build_invalid_records(part.item)) if part.item else arbitrary_values
        for part in get_field_specs(item)
    }
    return st.builds(item, **fields)


@settings(max_examples=40)
@given(st.lists(entries, min_size=1, max_size=4), st.booleans())
def test_writing_then_reading_loses_nothing(entries, use_gzip):
    entries = [entry._replace(loc=entry.loc.replace(SITE, f"{SITE}/{n}")) for n, entry in enumerate(entries)]
    with tempfile.TemporaryDirectory() as name:
        output_directory = Path(name)
        assert not write_sitemaps(entries, output_directory, gzip=use_gzip, max_urls=3).problems
        scan, first = siteatlas.scan(output_directory), read_files(output_directory)
        assert not scan.problems
        assert [entry._replace(modified=None, sitemap=None) for entry in scan] == entries
        write_sitemaps(output_directory, output_directory, gzip=use_gzip, max_urls=3)
        assert read_files(output_directory) == first


@requires_schemas
@settings(max_examples=30)
@given(st.lists(entries, min_size=1, max_size=2), st.data())
def test_nothing_makes_a_file_that_fails_the_schema(entries, data):
    required = {"thumbnail_loc": "/t", "title": "T", "description": "D", "content_loc": "/v"}
    video = {
        part.name: getattr(record, part.name)
        for record in [data.draw(build_invalid_records(Video))]
        for part in get_field_specs(Video)
    }
    lists = {
        name: data.draw(build_tuples(build_invalid_records(item)))
        for name, item in (("alternates", Alternate), ("images", Image))
    }
    invalid_entry = Entry(
        f"{SITE}/wild{data.draw(arbitrary_values)}",
        *(data.draw(arbitrary_values) for _ in range(3)),
        videos=(Video(**video), Video(**video | required)),
        news=(data.draw(build_invalid_records(News)),),
        **lists,
    )
    with tempfile.TemporaryDirectory() as name:
        write_sitemaps([*entries, invalid_entry], Path(name), skip_invalid=True, date_order="day-first")
        assert_schema_valid(Path(name))


@given(
    st.lists(
        st.text(st.characters(min_codepoint=32, codec="utf-8") | st.sampled_from("%2aF#?")),
        max_size=5,
    )
)
def test_encoding_keeps_the_meaning_and_is_done_once(paths):
    given_urls = [f"{SITE}/{path}" for path in paths]
    encoded = encode_urls(pl.Series(given_urls, dtype=pl.String), None)
    # A browser reads a backslash before the query as a slash.
    expected = [re.sub("^[^?#]*", lambda path: path[0].replace("\\", "/"), url) for url in given_urls]
    assert list(map(unquote_to_bytes, encoded)) == list(map(unquote_to_bytes, expected))
    assert all(url.isascii() for url in encoded)
    assert encode_urls(encoded, None).equals(encoded)


@given(st.lists(st.text("aZ/./?&=+,~-%#'"), max_size=20))
def test_a_plain_url_is_its_own_encoding_and_key(paths):
    given_urls = pl.Series([f"{SITE}/{path}" for path in ["a/b.html?c=d", *paths]])
    plain_urls = given_urls.filter(find_plain_urls(given_urls, SITE))
    assert len(plain_urls) and encode_urls(plain_urls, None).equals(plain_urls)
    assert compute_url_keys(plain_urls).equals(plain_urls)
