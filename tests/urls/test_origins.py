import polars as pl
import pytest

from siteatlas.urls.origins import canonicalize_origins, extract_origin, extract_origins, strip_origin, strip_origins


@pytest.mark.parametrize(
    ("url", "origin", "canonical"),
    [
        ("https://example.com/a?b#c", "https://example.com", "https://example.com"),
        ("HTTP://Example.com:80?q=/", "HTTP://Example.com:80", "http://example.com"),
        ("https://bücher.example#/a", "https://bücher.example", "https://xn--bcher-kva.example"),
        ("https://example.com\\@other.example/", "https://example.com", "https://example.com"),
        ("https://user:password@example.com/", "https://user:password@example.com", None),
        ("android-app://com.example/a", "android-app://com.example", None),
        ("https://example.com /a", "https://example.com ", None),
        ("/a?next=https://example.com/", None, None),
        ("//example.com/a", None, None),
    ],
)
def test_scalar_series_and_expression_forms_agree(url, origin, canonical):
    urls, remainder = pl.Series([url]), url.removeprefix(origin or "")
    assert extract_origin(url) == extract_origins(urls)[0] == pl.select(extract_origins(pl.lit(url))).item() == origin
    assert strip_origin(url) == strip_origins(urls)[0] == remainder
    assert canonicalize_origins(urls)[0] == canonical
