import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from siteatlas.audit.entry_batch import EntryBatch, compute_http_origins
from siteatlas.urls.normalization import compute_url_keys

ORIGINS = ["https://example.com", "http://www.example.com", "https://EXAMPLE.com:443", "ftp://example.com", ""]
SEGMENTS = ["/", "/a", "/A", "/.", "/..", "/a.b", "/%61", "/é", "?q", "#top"]
URLS = st.builds(str.__add__, st.sampled_from(ORIGINS), st.lists(st.sampled_from(SEGMENTS), max_size=3).map("".join))


@settings(max_examples=60)
@given(st.lists(URLS, min_size=1, max_size=20))
def test_plain_urls_get_the_values_of_the_general_functions(urls):
    locs = pl.Series("loc", urls)
    batch = EntryBatch(locs.to_frame().with_columns(sitemap=pl.lit("s"), line=1))
    keys = compute_url_keys(locs)
    variants = keys.str.to_lowercase().str.replace(r"^(?:https?://)?(?:www\.)?", "").str.replace(r"/\?", "?")
    assert batch.keys.to_list() == keys.to_list()
    assert batch.origins.to_list() == compute_http_origins(locs).to_list()
    assert batch.variant_hashes.to_list() == variants.str.strip_suffix("/").hash().to_list()
    assert batch.entries["loc"].to_list() == urls
