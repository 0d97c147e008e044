"""Use what pages declare: a redirect or a canonical link names a target, and some pages are not indexable."""

from collections.abc import Callable

import polars as pl
from rapidfuzz.distance import Indel

from siteatlas.comparison.moves.exact import EXACT_CONFIDENCE
from siteatlas.comparison.moves.locales import LOCALE
from siteatlas.comparison.moves.url_parts import attach_columns
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import strip_origins

CONTENT_COLUMNS = ("title", "h1", "headings", "text")
_PAGE_SCHEMA = pl.Schema(
    {"status": pl.Int64, "noindex": pl.Boolean, "soft_404": pl.Boolean}
    | dict.fromkeys(("url", "redirect_url", "canonical_url", "error", *CONTENT_COLUMNS), pl.String)
)
_MAX_HOPS = 10
_REVIEW_CONFIDENCE = 0.75
_TEMPORARY_STATUSES = [302, 303, 307]
# From this many sources, a link to the home page is probably a catch-all for missing pages.
_MIN_CATCH_ALL_SOURCES = 3
_SAMPLE_SIZE, _SAMPLE_TEXT_LENGTH = 200, 2_000
# Among matches that are all coincidences, the share is about a half.
_MAX_CONTRADICTED_SHARE = 0.15


def index_pages(pages: pl.DataFrame | None, map_urls: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Return one row of `pages` per `key`, with every column that move detection reads.

    `link_url` and `link_key` name the other page that it redirects to or declares as canonical. `defect` says why it
    is not indexable.
    """
    pages = _PAGE_SCHEMA.to_frame() if pages is None else pages
    pages = pages.select(
        (pl.col(name) if name in pages else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _PAGE_SCHEMA.items()
    )
    status, is_redirect = pl.col("status"), pl.col("redirect_url").is_not_null()
    is_broken = (status >= 400).fill_null(False)
    pages = pages.with_columns(link_url=pl.when(~is_broken).then(pl.coalesce("redirect_url", "canonical_url")))
    key, link_key = (compute_url_keys(pages[name], rewrite=map_urls) for name in ("url", "link_url"))
    has_link = (link_key != key).fill_null(False)
    defect = (
        pl.when(is_broken)
        .then(pl.format("answers with status {}", status))
        .when(is_redirect | (status >= 300))
        .then(pl.lit("redirects"))
        .when("noindex")
        .then(pl.lit("is noindex"))
        .when("soft_404")
        .then(pl.lit("looks like an error page"))
        .when(pl.col("error").is_not_null())
        .then(pl.lit("could not be read"))
        .when(has_link)
        .then(pl.lit("has another canonical URL"))
    )
    has_own_content = ~is_broken & ~is_redirect
    return pages.select(
        pl.when(has_own_content).then(pl.col(CONTENT_COLUMNS)).name.keep(),
        "link_url",
        key=key,
        link_key=pl.when(has_link).then(link_key),
        is_temporary=status.is_in(_TEMPORARY_STATUSES).fill_null(False),
        is_broken=is_broken,
        defect=defect,
    ).unique("key", keep="first", maintain_order=True)


def drop_contradicted_matches(
    matches: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, old_pages: pl.DataFrame, new_pages: pl.DataFrame
) -> pl.DataFrame:
    """Drop the `matches` with a number in the slug if, in a sample of them, other targets often have closer text.

    A site that reassigns its ids has equal slugs on unrelated pages: /node/7 and /article/7.
    """
    is_numbered = old["slug"].gather(matches["old"]).str.contains("[0-9]")
    numbered = matches.filter(is_numbered).sort("old")
    sample = attach_columns(numbered.gather_every(numbered.height // _SAMPLE_SIZE + 1), old, new, "key")
    text = pl.concat_str(pl.col(CONTENT_COLUMNS).str.head(_SAMPLE_TEXT_LENGTH), ignore_nulls=True).replace("", None)
    for side, pages in (("old", old_pages), ("new", new_pages)):
        sample = sample.join(pages, left_on=f"{side}_key", right_on="key", maintain_order="left")
        sample = sample.select("^(?:old|new)_.*$", text.alias(f"{side}_text")).drop_nulls()
    old_texts, new_texts = sample["old_text"].to_list(), sample["new_text"].to_list()
    contradiction_count = sum(
        Indel.normalized_similarity(old_text, new_texts[index - 1]) > Indel.normalized_similarity(old_text, new_text)
        for index, (old_text, new_text) in enumerate(zip(old_texts, new_texts, strict=True))
    )
    return matches.filter(~is_numbered) if contradiction_count > _MAX_CONTRADICTED_SHARE * sample.height else matches


def find_declared_targets(old: pl.DataFrame, old_pages: pl.DataFrame, new_pages: pl.DataFrame) -> pl.DataFrame:
    """Follow the links at each removed URL to their end. Return `old`, `link_url`, `link_key` and `is_temporary`.

    A link that AFTER serves takes precedence over one that BEFORE served. Loops and broken ends are dropped.
    """
    columns = ["link_url", "link_key", "is_temporary"]
    links = pl.concat([new_pages, old_pages.join(old, on="key", how="semi")]).drop_nulls("link_key")
    links = links.select("key", *columns).unique("key", keep="first")
    pending = old.select("key", old="page").join(links, on="key").drop("key")
    resolved = [pending.clear()]
    for _ in range(_MAX_HOPS if pending.height else 0):
        resolved.append(pending.join(links, left_on="link_key", right_on="key", how="anti"))
        pending = (
            pending.select("old", key="link_key", was_temporary="is_temporary")
            .join(links, on="key")
            .select("old", "link_url", "link_key", is_temporary=pl.col("is_temporary") | pl.col("was_temporary"))
        )
    return pl.concat(resolved).join(new_pages.filter("is_broken"), left_on="link_key", right_on="key", how="anti")


def apply_declared_targets(
    table: pl.DataFrame, declared: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, new_pages: pl.DataFrame
) -> pl.DataFrame:
    """Replace the proposals in `table` (`old`, `to`, `confidence`, `reason`, ...) with the `declared` targets."""
    link_key = pl.col("link_key")
    # A target that was removed too passes on its own proposal.
    inherited = (
        declared.join(old.select(link_key="key", source="page"), on="link_key")
        .join(table.rename({"old": "source"}).drop_nulls("to"), on="source")
        .select("old", "to", "confidence", reason=pl.lit("it names another removed page, which moved there"))
    )
    is_known = link_key.is_in(pl.concat([new["key"], new_pages["key"]]).implode())
    is_home = strip_origins(link_key).str.contains(rf"(?i)^/(?:{LOCALE}/?)?$")
    is_catch_all, is_weak = is_home & (pl.len().over("link_key") >= _MIN_CATCH_ALL_SOURCES), pl.col("is_weak")
    named = (
        declared.join(old, left_on="link_key", right_on="key", how="anti")
        .join(new.select(link_key="key", listed_url="url").unique("link_key", keep="first"), on="link_key", how="left")
        .with_columns(is_weak=pl.col("is_temporary") | is_catch_all)
        .filter(~(is_weak & pl.col("old").is_in(table.drop_nulls("to")["old"].implode())))
        .select(
            "old",
            to=pl.coalesce("listed_url", "link_url"),
            confidence=pl.when(is_known & ~is_weak).then(EXACT_CONFIDENCE).otherwise(_REVIEW_CONFIDENCE),
            reason=pl.lit("a redirect or a canonical link at the old URL names it"),
        )
    )
    replacements = pl.concat([inherited, named]).unique("old", keep="first")
    return pl.concat([table.join(replacements, on="old", how="anti"), replacements], how="diagonal")


def demote_non_indexable_targets(
    table: pl.DataFrame, new_pages: pl.DataFrame, map_urls: Callable[[pl.Series], pl.Series]
) -> pl.DataFrame:
    """Limit to `review` each proposal whose target is noindex, redirects or is broken, and add that to its reason."""
    defects = new_pages.drop_nulls("defect").select("key", "defect")
    if defects.is_empty():
        return table
    table = table.with_columns(key=compute_url_keys(table["to"], rewrite=map_urls)).join(defects, on="key", how="left")
    has_defect = pl.col("defect").is_not_null()
    return table.with_columns(
        confidence=pl.when(has_defect).then(pl.col("confidence").clip(0, _REVIEW_CONFIDENCE)).otherwise("confidence"),
        reason=pl.concat_str("reason", "but the target " + pl.col("defect"), separator=", ", ignore_nulls=True),
    ).drop("key", "defect")
