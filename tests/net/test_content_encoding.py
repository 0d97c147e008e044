import gzip
import random
import zlib
from compression import zstd

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siteatlas
from siteatlas.net.content_encoding import ContentDecoder
from tests.support.documents import build_urlset, list_paths
from tests.support.scenarios import Reply

PATHS = [f"/{number}" for number in random.Random(1).sample(range(10**9), 200)]
SITEMAP = build_urlset(*PATHS).encode()
ENCODINGS = [
    ("gzip", gzip.compress),
    ("X-GZIP", lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]) + bytes(20)),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
    ("zstd", lambda data: zstd.compress(data[:50]) + zstd.compress(data[50:])),
    ("zstd", lambda data: zstd.compress(data[:50]) + b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd.compress(data[50:])),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data), quality=1)),
    ("deflate, identity, gzip", lambda data: gzip.compress(zlib.compress(data))),
]


def decode_in_chunks(header, data, chunk_size):
    decoder = ContentDecoder(header)
    chunks = [*(data[start : start + chunk_size] for start in range(0, len(data), chunk_size)), b""]
    blocks = [block for chunk in chunks if not decoder.is_finished for block in decoder.decode_chunk(chunk)]
    return b"".join(blocks), decoder.error


@given(st.sampled_from(ENCODINGS), st.binary(max_size=300), st.integers(1, 20_000), st.integers(1, 400))
def test_any_chunking_round_trips(encoding, data, repeat_count, chunk_size):
    header, encode = encoding
    assert decode_in_chunks(header, encode(data * repeat_count), chunk_size * 10 - 9) == (data * repeat_count, None)


@pytest.mark.parametrize(("header", "encode"), ENCODINGS)
def test_encoded_sitemap_is_read_and_truncation_is_reported(site, header, encode):
    body, headers = encode(SITEMAP), {"Content-Encoding": header}
    server = site({"/s.xml": Reply(body, headers=headers), "/truncated.xml": Reply(body[:-40], headers=headers)})
    scan = siteatlas.scan(f"{server.url}/s.xml")
    assert (list_paths(scan), scan.problems) == (PATHS, ())
    assert not siteatlas.scan(f"{server.url}/s.xml", f"{server.url}/truncated.xml").complete
    with pytest.raises(siteatlas.SitemapError, match="ends early"):
        siteatlas.fetch(f"{server.url}/truncated.xml")


@pytest.mark.parametrize("header", ["gzip", "br", "deflate", "zstd", "UTF-8", "none"])
def test_plain_body_with_a_false_label_is_read(header):
    assert decode_in_chunks(header, SITEMAP, 7) == (SITEMAP, None)


@pytest.mark.parametrize("header", ["br", "deflate", "zstd", "compress", "br,br,br,br,br,br"])
def test_undecodable_robots_txt_makes_the_scan_incomplete(site, header):
    server = site({"/robots.txt": Reply(b"\xff" * 64, headers={"Content-Encoding": header}), "/sitemap.xml": SITEMAP})
    [problem] = siteatlas.scan(server.url).problems
    assert (problem.lost, "cannot be decoded" in problem.reason) == (True, True)


@pytest.mark.parametrize(("header", "encode"), ENCODINGS)
def test_decoded_size_is_limited(site, header, encode):
    server = site({"*": Reply(encode(bytes(20 << 20)), headers={"Content-Encoding": header})})
    with pytest.raises(siteatlas.SitemapError) as raised:
        siteatlas.fetch(server.url, max_document_bytes=1 << 20)
    assert raised.value.code == "LIMIT_EXCEEDED"
