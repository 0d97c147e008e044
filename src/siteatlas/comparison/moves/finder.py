"""Run the stages of move detection, from the cheapest and most certain to the most expensive."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from siteatlas.comparison.moves.exact import (
    MIN_RULE_SUPPORT,
    match_directory_rules,
    match_paths,
    match_separator_changes,
)
from siteatlas.comparison.moves.features import compute_pair_features
from siteatlas.comparison.moves.kept import list_url_variants, match_kept_variants, select_related_urls
from siteatlas.comparison.moves.locales import learn_locale_scopes
from siteatlas.comparison.moves.metadata import match_metadata
from siteatlas.comparison.moves.numeric_aliases import add_alias_targets
from siteatlas.comparison.moves.patterns import find_patterns
from siteatlas.comparison.moves.proposals import MIN_SURE_CONFIDENCE, select_proposals
from siteatlas.comparison.moves.result import Moves
from siteatlas.comparison.moves.scoring import score_pairs
from siteatlas.comparison.moves.url_parts import drop_matched, split_urls
from siteatlas.comparison.moves.weights import WEIGHTS
from siteatlas.urls.normalization import compute_url_keys
lazy from siteatlas.comparison.moves import content, pages

type UrlTransform = Callable[[pl.Series], pl.Series]
type KeptUrls = pl.Series | Iterable[pl.Series] | None

# Further pages of BEFORE that are read only to recognize its boilerplate.
_MAX_BACKGROUND_PAGES = 500


@dataclass(frozen=True)
class PageEvidence:
    """The page tables from `index_pages`, and the targets that removed pages declare."""

    old_pages: pl.DataFrame
    new_pages: pl.DataFrame
    declared: pl.DataFrame


@dataclass(frozen=True)
class MoveFeatures:
    """The state before any weight is applied, from which the weights are fitted.

    `old` and `new` have the columns of `split_urls`, and `url`: the URL as written, before `map_urls`. `new` has the
    added pages, then the kept pages that can be targets, which `is_kept` marks.
    """

    old: pl.DataFrame
    new: pl.DataFrame
    exact_matches: pl.DataFrame
    pairs: pl.DataFrame | None
    evidence: PageEvidence | None
    map_urls: UrlTransform


def find_moves(
    removed: pl.DataFrame,
    added: pl.DataFrame,
    kept: KeptUrls = None,
    *,
    old_pages: pl.DataFrame | None = None,
    new_pages: pl.DataFrame | None = None,
    map_urls: UrlTransform | None = None,
) -> Moves:
    """Propose a target for each removed page.

    `removed` and `added` have a `loc` column, and optionally `alternates`, `images`, `videos` and `news`. `kept` holds
    the URLs that both sides list, whole or in batches. `old_pages` and `new_pages` have a `url` column, and optionally
    `title`, `h1`, `headings`, `text`, `status`, `redirect_url`, `canonical_url`, `noindex` and `error`. URLs are
    compared after `map_urls`, and returned as written.
    """
    features = extract_features(removed, added, kept, old_pages=old_pages, new_pages=new_pages, map_urls=map_urls)
    return score_moves(features)


def extract_features(
    removed: pl.DataFrame,
    added: pl.DataFrame,
    kept: KeptUrls = None,
    *,
    old_pages: pl.DataFrame | None = None,
    new_pages: pl.DataFrame | None = None,
    map_urls: UrlTransform | None = None,
    use_directory_rules: bool = True,
) -> MoveFeatures:
    """Resolve the exact matches, and compute the features of the other pages' candidates.

    Fitting needs easy examples too, so it turns `use_directory_rules` off.
    """
    transform = map_urls or pl.Series.clone
    has_pages = old_pages is not None or new_pages is not None
    old, new = (_describe_urls(entries["loc"], transform, has_pages) for entries in (removed, added))
    scopes = learn_locale_scopes(old, new)
    matches = match_paths(old, new, scopes)
    evidence, page_keys = None, None
    if has_pages:
        old_pages, new_pages = pages.index_pages(old_pages, transform), pages.index_pages(new_pages, transform)
        evidence = PageEvidence(old_pages, new_pages, pages.find_declared_targets(old, old_pages, new_pages))
    if use_directory_rules and min(old.height - matches.height, new.height) >= MIN_RULE_SUPPORT:
        rule_matches = match_directory_rules(drop_matched(old, matches), old, new, scopes)
        if evidence:
            rule_matches = pages.drop_contradicted_matches(
                rule_matches, old, new, evidence.old_pages, evidence.new_pages
            )
        matches = pl.concat([matches, rule_matches])
    if old.height > matches.height and new.height:
        matches = pl.concat([matches, match_separator_changes(drop_matched(old, matches), old, new, scopes)])
    sources = drop_matched(old, matches)
    if evidence:
        page_keys = pl.concat(
            [
                (evidence.new_pages if sources.height else evidence.new_pages.clear())["key"],
                evidence.declared["link_key"],
            ]
        )

    variants = list_url_variants(sources)
    batches = [kept] if isinstance(kept, pl.Series) else kept or ()
    kept_urls = select_related_urls(batches, sources, variants, page_keys, transform)
    new = new.with_columns(is_kept=False)
    if len(kept_urls):
        kept_pages = _describe_urls(kept_urls, transform, has_pages).with_columns(
            pl.col("page") + new.height, is_kept=True
        )
        new, matches = pl.concat([new, kept_pages]), pl.concat([matches, match_kept_variants(variants, kept_pages)])
        sources = drop_matched(sources, matches)

    pairs = None
    if sources.height and new.height:
        if map_urls:
            removed, added = _map_entries(removed, map_urls), _map_entries(added, map_urls)
        metadata_matches = match_metadata(removed, added, old, new, matches)
        metadata_matches = metadata_matches.join(sources.select(old="page"), on="old", how="semi")
        vectors = _build_vectors(sources, new, evidence) if evidence else None
        pairs = compute_pair_features(sources, old, new, scopes, matches, metadata_matches, vectors)
    return MoveFeatures(old, new, matches, pairs, evidence, transform)


def score_moves(features: MoveFeatures, weights: Mapping[str, float] = WEIGHTS) -> Moves:
    """Score the candidates with `weights`, and return one row per removed page."""
    old, new = features.old, features.new
    matches = features.exact_matches.with_columns(alternatives=pl.lit(None, pl.List(pl.String)))
    if features.pairs is not None:
        matches = pl.concat([matches, select_proposals(score_pairs(features.pairs, matches.height, weights), new)])
    matches = add_alias_targets(matches, old, new)
    matches = matches.with_columns(to=new["url"].gather(matches["new"]))
    if evidence := features.evidence:
        matches = pages.apply_declared_targets(matches, evidence.declared, old, new, evidence.new_pages)
        matches = pages.demote_non_indexable_targets(matches, evidence.new_pages, features.map_urls)
    rules, patterns = find_patterns(matches, old, new)
    status = pl.when(pl.col("confidence") >= MIN_SURE_CONFIDENCE).then(pl.lit("sure")).otherwise(pl.lit("review"))
    table = (
        old.select("url", old="page")
        .join(matches, on="old", how="left", maintain_order="left")
        .join(rules, on="old", how="left", maintain_order="left")
        .with_columns(pl.col("confidence").fill_null(0.0).round(3))
        .select(
            pl.col("url").alias("from"),
            "to",
            pl.when(pl.col("to").is_null()).then(pl.lit("none")).otherwise(status).alias("status"),
            "confidence",
            pl.col("reason").fill_null("no added page is similar"),
            pl.col("alternatives").fill_null([]),
            "rule",
        )
    )
    return Moves(table, patterns)


def _describe_urls(urls: pl.Series, map_urls: UrlTransform, add_keys: bool) -> pl.DataFrame:
    table = split_urls(map_urls(urls := urls.cast(pl.String))).with_columns(url=urls)
    return table.with_columns(key=compute_url_keys(urls, rewrite=map_urls)) if add_keys else table


def _build_vectors(sources: pl.DataFrame, new: pl.DataFrame, evidence: PageEvidence) -> content.ContentVectors | None:
    old_texts, new_texts = (
        table.filter(pl.any_horizontal(pl.col(pages.CONTENT_COLUMNS) != "")).select("key", *pages.CONTENT_COLUMNS)
        for table in (evidence.old_pages, evidence.new_pages)
    )
    source_texts = sources.select("page", "key").join(old_texts, on="key", maintain_order="left")
    target_texts = new.select("page", "key").join(new_texts, on="key", maintain_order="left")
    if source_texts.is_empty() or target_texts.is_empty():
        return None
    background = old_texts.join(sources, on="key", how="anti", maintain_order="left")
    background = background.gather_every(background.height // _MAX_BACKGROUND_PAGES + 1)
    background = background.with_row_index("page", offset=sources["page"][-1] + 1)
    return content.build_content_vectors(source_texts, background, target_texts)


def _map_entries(entries: pl.DataFrame, map_urls: UrlTransform) -> pl.DataFrame:
    """Apply `map_urls` to `loc` and to the `href` of each alternate."""
    entries = entries.with_columns(loc=map_urls(entries["loc"]))
    if "alternates" not in entries or not entries["alternates"].list.len().sum():
        return entries
    hrefs = entries["alternates"].explode().struct.field("href").drop_nulls().unique()
    href = pl.field("href").replace(hrefs, map_urls(hrefs))
    return entries.with_columns(pl.col("alternates").list.eval(pl.element().struct.with_fields(href)))
