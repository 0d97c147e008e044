"""Any input gives a result or a `SitemapError`, and never a URL that it does not contain."""

import gzip
from contextlib import suppress
from unittest.mock import patch
from xml.sax.saxutils import escape

from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas.parsing.xml import reader
from tests.support.documents import SITE, build_entry, build_urlset

locs = st.lists(
    st.text("abcé製/?=&;%'\"#+-.<>", max_size=12).map(lambda path: f"{SITE}/{path}"), min_size=1, max_size=8
)
CHILDREN = [
    "",
    "<lastmod>2026-01-01</lastmod>",
    f'<xhtml:link rel="alternate" hreflang="de" href="{SITE}/de"/>',
    f"<image:image><image:loc>{SITE}/i.jpg</image:loc>"
    "<image:title><![CDATA[</url><url> & <!--]]></image:title></image:image>",
    f"<!-- {build_entry('/fake')}\n{build_entry('/fake')} -->",
]
URLS = [f"{SITE}/page-{index}?x=1&y={index}" for index in range(4)]
FRAGMENTS = st.sampled_from(
    ["<", ">", "&", "\"", "</url>", "<url>", "<loc>", "</loc>", "<!--", "-->", "<![CDATA[", "]]>", "<?",
     "\0", "\n", "<a:b>", "</urlset>", "<urlset>", "&#", "<b x=", "<item>", ' xmlns:a="', "<sitemap>",
     "<a:b:c>", "<xml:a>", "é", ",", ";", "\t"]
)  # fmt: skip


def build_sitemap(urls, children):
    return build_urlset(*(build_entry(escape(loc), children[index % len(children)]) for index, loc in enumerate(urls)))


def parse_locs(data):
    return siteatlas.parse(data).entries["loc"].to_list()


@given(locs, st.lists(st.sampled_from(CHILDREN), min_size=1), st.integers(1, 400))
def test_a_valid_document_gives_the_same_entries_at_any_chunk_size(urls, children, size):
    data = build_sitemap(urls, children)
    whole = siteatlas.parse(data)
    with patch.multiple(reader, CHUNK_BYTES=size, _CHUNKS_PER_GROUP=2, _MAX_PENDING_BYTES=0, _MIN_GRAMMAR_BYTES=0):
        chunked = siteatlas.parse(data)
    assert (whole.entries["loc"].to_list(), whole.problems, chunked.problems) == (urls, (), ())
    assert chunked.entries.equals(whole.entries)


@given(st.lists(st.from_regex(r"[a-z]{1,5}(&[a-z]{1,5}=[0-9]){1,3}", fullmatch=True), min_size=1, max_size=5))
def test_unescaped_queries_are_returned_as_written(queries):
    urls = [f"{SITE}/?{query}" for query in queries]
    assert parse_locs(build_urlset(*urls)) == urls


def test_truncation_at_any_byte_keeps_exactly_the_whole_urls():
    urls = [*URLS, f"{SITE}/製品"]
    data = build_sitemap(urls, CHILDREN).encode()
    for length in range(data.index(b">") + 1, len(data) - 1):
        document = siteatlas.parse(data[:length], columns="loc")
        whole = [loc for loc in urls if f"{escape(loc)}</".encode() in data[:length]]
        assert (document.entries["loc"].to_list(), document.complete) == (whole, False), data[:length]
        assert "loc-missing" not in {problem.kind for problem in document.problems}, data[:length]


def test_losing_any_one_character_of_markup_loses_no_url():
    data = build_sitemap(URLS, CHILDREN[:3])
    values = [range(data.index(escape(loc)), data.index(escape(loc)) + len(escape(loc))) for loc in URLS]
    for position in range(data.index("<url>"), len(data)):
        if not any(position in value for value in values):
            damaged = data[:position] + data[position + 1 :]
            assert parse_locs(damaged) == URLS, damaged


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 900), FRAGMENTS), min_size=1, max_size=4))
def test_invalid_markup_between_tags_never_invents_a_url(insertions):
    parts = build_sitemap(URLS, CHILDREN[:3]).replace("><", ">|<").replace("\n", "|\n").split("|")
    for position, fragment in insertions:
        parts[position % len(parts)] += fragment
    with suppress(siteatlas.SitemapError):
        assert set(siteatlas.scan("".join(parts)).entries["loc"]) <= set(URLS)


@settings(max_examples=300)
@given(
    st.sampled_from(
        [b"", b"<urlset>", b"<rss>", b"<feed><entry>", b"url,x\n", b'{"', b"PAR1", b"PK\3\4", b"\x1f\x8b", b"Sitemap:"]
    ),
    st.lists(FRAGMENTS.map(str.encode) | st.binary(max_size=4) | st.just(f"{SITE}/a".encode()), max_size=12),
    st.sampled_from([bytes, gzip.compress]),
)
def test_any_bytes_give_a_result_or_a_sitemap_error(start, parts, compress):
    with suppress(siteatlas.SitemapError):
        assert siteatlas.scan(compress(start + b"".join(parts))).entries["loc"].null_count() == 0
