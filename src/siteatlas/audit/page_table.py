"""The page table: one row for each listed page, with the outcome of its redirect chain."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.crawling.responses import PageResponse, RedirectChain, SkipReason
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import redact_url

PUBLIC_PAGE_COLUMNS = (
    *("url", "sitemap", "line", "checked", "status", "redirects", "chain", "final_url", "final_status"),
    *("noindex", "canonical", "problem"),
)
_REPLAYED_COLUMNS = (
    *("key", "url", "status", "skip_reason", "noindex_source", "canonical_urls", "challenge", "error", "error_kind"),
    *("redirect_url", "redirect_count", "redirect_loop"),
)
_OUTCOME_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("status", "redirects", "final_status"), pl.UInt16),
    **dict.fromkeys(("chain", "final_url", "noindex", "problem"), pl.String),
    **dict.fromkeys(("checked", "is_loop", "has_error", "is_challenge", "is_undecodable"), pl.Boolean),
    "canonicals": pl.List(pl.String),
}


def build_page_table(pages: pl.DataFrame, chains: Sequence[RedirectChain]) -> pl.DataFrame:
    """Add the outcome of each of `chains` to the row of `pages` with the same index."""
    pages = pages.hstack(pl.DataFrame(list(map(_describe_outcome, chains)), _OUTCOME_SCHEMA, orient="row"))
    canonicals = pages.select("key", "canonicals").explode("canonicals").drop_nulls()
    mismatches = canonicals.filter(compute_url_keys(canonicals["canonicals"]) != canonicals["key"])
    mismatches = mismatches.unique("key", keep="first").rename({"canonicals": "other_canonical"})
    pages = pages.join(mismatches, "key", "left", maintain_order="left")
    return pages.with_columns(canonical=pl.coalesce("other_canonical", pl.col("canonicals").list.first()))


def replay_chains(crawled: pl.DataFrame, keys: pl.Series) -> list[RedirectChain]:
    """Rebuild the redirect chain of each of `keys` from a crawl's page table that has a `key` column."""
    rows = {row["key"]: row for row in crawled.select(_REPLAYED_COLUMNS).iter_rows(named=True)}
    redirects = crawled.filter(pl.col("redirect_url").is_not_null())
    next_keys = dict(zip(redirects["key"], compute_url_keys(redirects["redirect_url"]), strict=True))

    def replay_response(key: str) -> PageResponse:
        row = rows.get(key)
        if not row or row["skip_reason"]:
            cause = f"the crawl skipped it ({row['skip_reason']})" if row else "it is on another site"
            return PageResponse(key, error=SitemapError(Code.FETCH_FAILED, cause), skip_reason=SkipReason.EXTERNAL)
        response = PageResponse(row["url"], row["status"], None, row["redirect_url"], None, row["noindex_source"])
        response.canonical_urls, response.is_challenge = tuple(row["canonical_urls"]), row["challenge"]
        response.refresh_delay = 0 if response.is_success else None
        if row["error"]:
            response.error = SitemapError(Code.FETCH_FAILED, row["error"], kind=row["error_kind"] or "")
        return response

    def replay_chain(key: str) -> RedirectChain:
        row, chain = rows.get(key, {}), [key]
        is_loop = row.get("redirect_loop", False)
        while chain[-1] in next_keys and len(chain) <= row["redirect_count"] - is_loop:
            chain.append(next_keys[chain[-1]])
        exceeds_limit = is_loop and next_keys.get(chain[-1]) not in chain
        return RedirectChain(tuple(map(replay_response, chain)), is_loop, exceeds_limit)

    return list(map(replay_chain, keys))


def is_undecodable(response: PageResponse) -> bool:
    return response.error is not None and response.error.kind == ProblemKind.CONTENT_ENCODING_INVALID


def _describe_outcome(chain: RedirectChain) -> tuple[object, ...]:
    first, last, redirects = chain.first, chain.last, chain.redirects
    problem = last.error and last.error.reason
    if chain.is_loop:
        problem = f"over {len(redirects) - 1} redirects" if chain.exceeds_limit else "a loop"
    description = f"{', '.join(map(_describe_redirect, redirects))} ({problem or last.status})" if redirects else None
    return (
        *(first.status, len(redirects), None if chain.is_loop else last.status),
        *(description, redact_url(chain.final_url) if redirects else None, first.noindex_source, problem),
        *(not first.skip_reason, chain.is_loop, bool(last.error and not last.skip_reason), last.is_challenge),
        is_undecodable(last),
        first.canonical_urls,
    )


def _describe_redirect(response: PageResponse) -> str:
    method = response.status if response.refresh_delay is None else "meta refresh"
    return f"{method} → {redact_url(response.redirect_url or '')}"
