"""Select the kept pages that can be targets. There can be millions, so they are filtered in one pass, unparsed."""

from collections.abc import Callable, Iterable

import polars as pl

from siteatlas.comparison.moves.exact import EXACT_CONFIDENCE
from siteatlas.urls.normalization import compute_url_keys

# Up to this many kept pages are all candidates. Of more, only variants, parents and pages with content are.
MAX_UNFILTERED_URLS = 2_000


def list_url_variants(sources: pl.DataFrame) -> pl.DataFrame:
    """Return `old` and `loc` for the common other spellings of each source, the most likely first."""
    loc, origin, stem = pl.col("loc"), pl.col("origin"), pl.col("stem")
    other_origin = (
        pl.when(origin.str.contains("//www.", literal=True))
        .then(origin.str.replace("//www.", "//", literal=True))
        .otherwise(origin.str.replace("//", "//www.", literal=True))
    )
    forms = [stem, stem + "/", stem + ".html", loc.str.to_lowercase(), loc.str.replace("^http:", "https:")]
    forms.append(other_origin + loc.str.strip_prefix(origin))
    stems = sources.with_columns(stem=loc.str.strip_suffix(pl.col("ending")))
    return pl.concat(stems.filter(form != loc).select(old="page", loc=form) for form in forms)


def select_related_urls(
    batches: Iterable[pl.Series],
    sources: pl.DataFrame,
    variants: pl.DataFrame,
    page_keys: pl.Series | None,
    map_urls: Callable[[pl.Series], pl.Series],
) -> pl.Series:
    """Return the kept URLs that are variants or parents of `sources`, or have one of `page_keys`; or all, if few."""
    selected, unfiltered, url_count = [pl.Series(dtype=pl.String)], [pl.Series(dtype=pl.String)], 0
    if sources.is_empty() and (page_keys is None or page_keys.is_empty()):
        return selected[0]
    parents = (sources["origin"] + sources["raw_directory"]).unique()
    related = pl.concat([variants["loc"], parents, parents + "/"]).implode()
    for urls in (batch.cast(pl.String) for batch in batches):
        is_related = map_urls(urls).is_in(related)
        if page_keys is not None:
            is_related |= compute_url_keys(urls, rewrite=map_urls).is_in(page_keys.implode())
        selected.append(urls.filter(is_related))
        url_count += len(urls)
        unfiltered += [urls] if url_count <= MAX_UNFILTERED_URLS else []
    return pl.concat(unfiltered if url_count <= MAX_UNFILTERED_URLS else selected, rechunk=True)


def match_kept_variants(variants: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """Return `old`, `new`, `confidence` and `reason` for the pages that were another spelling of a kept URL."""
    matches = variants.join(kept.select("loc", new="page"), on="loc", maintain_order="left").unique("old", keep="first")
    reason = pl.lit("another spelling of a URL that is still listed")
    return matches.select("old", "new", confidence=pl.lit(EXACT_CONFIDENCE), reason=reason)
