"""Compute the features of each candidate pair, from its two URLs and from the site's other moves."""

import math

import polars as pl
from rapidfuzz.distance import Indel

from siteatlas.comparison.moves.candidates import find_url_candidates
from siteatlas.comparison.moves.exact import MIN_RULE_SHARE, MIN_RULE_SUPPORT
from siteatlas.comparison.moves.locales import LOCALE
from siteatlas.comparison.moves.name_edits import find_edit_matches
from siteatlas.comparison.moves.overlap import add_word_overlap
from siteatlas.comparison.moves.rewrites import add_directory_rewrites, detect_number_conflicts
from siteatlas.comparison.moves.url_parts import attach_columns
from siteatlas.comparison.moves.words import add_keyword_hashes, extract_names, extract_weighted_words
lazy from siteatlas.comparison.moves import content

_PAIR_BATCH_SIZE = 100_000
# A page's best pair votes for its directory rewrite from this similarity.
_MIN_VOTING_SIMILARITY = 0.5
# The similarity of two unrelated URLs of one site. It is the default for a missing runner-up.
_BASELINE_SIMILARITY = 0.25
# A URL that is similar to a kept one is weak evidence: both pages existed side by side.
_KEPT_SIMILARITY_FACTOR = 0.5
_MIN_CONTAINMENT = 0.6
_MIN_SECTION_SUPPORT = 2
# From this many votes at both ends of a rewrite, its share distinguishes a rule from chance.
_MIN_SIGNIFICANT_VOTES = 50
_CONTENT_MEASURES = (
    *("title_similarity", "title_containment", "word_similarity", "word_containment", "shingle_containment"),
    *("best_other", "best_claim"),
)
_CONTENT_FLAGS = ("has_content", "is_contained", "other_title_number", "same_format")


def compute_pair_features(
    sources: pl.DataFrame,
    old: pl.DataFrame,
    new: pl.DataFrame,
    scopes: pl.DataFrame,
    exact_matches: pl.DataFrame,
    metadata_matches: pl.DataFrame,
    vectors: content.ContentVectors | None,
) -> pl.DataFrame:
    """Return one row per candidate pair of `sources`, with one column per feature."""
    old, new = extract_names(old), extract_names(new)
    old_words, new_words = extract_weighted_words(old[sources["page"]], new)
    old, new = add_keyword_hashes(old, old_words), add_keyword_hashes(new, new_words)
    sources = old[sources["page"]]
    added = new.filter(~pl.col("is_kept"))
    known = attach_columns(exact_matches.select("old", "new"), old, new, "directory")
    destinations = _find_destinations(known, sources, added)
    candidates = [
        find_url_candidates(sources, new, old_words, new_words, scopes, destinations),
        metadata_matches,
        _pair_section_pages(destinations, sources, new),
        *([content.find_content_candidates(vectors, sources.height)] if vectors else []),
    ]
    pairs = pl.concat(table.select("old", "new") for table in candidates).unique().sort("old", "new")
    batches = pairs.iter_slices(_PAIR_BATCH_SIZE) if pairs.height else [pairs]
    allowed_locales = scopes.select(old_locale="locale", new_locale="scope", other_locale=False)
    pairs = (
        pl.concat(_add_url_features(batch, old, new, old_words, new_words) for batch in batches)
        .join(metadata_matches, on=["old", "new"], how="left")
        .join(allowed_locales, on=["old_locale", "new_locale"], how="left")
        .with_columns(pl.col("other_locale").fill_null(True))
    )
    pairs = _add_competition_features(_mark_shared_edits(pairs, old, new, sources, added), known)
    pairs = _add_vote_features(add_directory_rewrites(pairs), known).sort("old", "new")
    if vectors:
        old_format, new_format = (side["path"].str.replace_all("[0-9]+", "0") for side in (old, new))
        pairs = pairs.with_columns(same_format=old_format.gather(pairs["old"]) == new_format.gather(pairs["new"]))
        return _add_content_features(content.add_content_similarities(pairs, vectors))
    return pairs.with_columns(**dict.fromkeys(_CONTENT_MEASURES, 0.0), **dict.fromkeys(_CONTENT_FLAGS, False))


def _find_destinations(known: pl.DataFrame, sources: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return the most frequent `new_directory` of each `old_directory`, over known moves and equal slugs."""
    before, after = (
        pages.select("locale", "slug", pl.col("directory").alias(name)).unique(["locale", "slug"], keep="none")
        for pages, name in ((sources, "old_directory"), (new, "new_directory"))
    )
    pairs = (known, before.join(after, on=["locale", "slug"]))
    return (
        pl.concat(table.select("old_directory", "new_directory") for table in pairs)
        .group_by("old_directory", "new_directory")
        .len()
        .sort("len", "new_directory", descending=[True, False])
        .unique("old_directory", keep="first")
    )


def _pair_section_pages(destinations: pl.DataFrame, sources: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Pair the index pages of directories whose contents moved."""
    return (
        destinations.select(pl.col("old_directory", "new_directory").replace("", "/"))
        .join(sources.select(old="page", old_directory="path"), on="old_directory")
        .join(new.group_by(new_directory="path").agg(new=pl.col("page").min()), on="new_directory")
    )


def _add_url_features(
    pairs: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, old_words: pl.DataFrame, new_words: pl.DataFrame
) -> pl.DataFrame:
    """Add the features that depend only on the two URLs."""
    pairs = add_word_overlap(attach_columns(pairs, old, new, "letters"), old_words, new_words)
    pairs = attach_columns(
        pairs,
        old,
        new,
        "path",
        "directory",
        "slug",
        "locale",
        "keyword_sequence",
        "name_hash",
        "is_truncated",
        "is_section",
    )
    letters = pairs["old_letters"].to_list(), pairs["new_letters"].to_list()
    is_truncated = pl.col("old_is_truncated") | pl.col("new_is_truncated")
    old_slug, new_slug, home_path = pl.col("old_slug"), pl.col("new_slug"), rf"^/(?:{LOCALE})?$"
    return pairs.with_columns(
        spelling=pl.Series(list(map(Indel.normalized_similarity, *letters, strict=True)), dtype=pl.Float64),
        section_mismatch=pl.col("old_is_section") != pl.col("new_is_section"),
        is_kept=new["is_kept"].gather(pairs["new"]),
        is_truncated=is_truncated,
        same_name=pl.col("old_name_hash") == pl.col("new_name_hash"),
        same_keywords=(pl.col("old_keyword_sequence") == pl.col("new_keyword_sequence")).fill_null(False)
        & ~is_truncated,
        # The log-odds against any added page sharing these words by chance.
        surprisal=pl.col("shared_weight") - math.log(new.height),
        id_to_name=pl.col("same_number") & old_slug.str.contains(r"=\d+$") & ~new_slug.str.contains("="),
        other_number=detect_number_conflicts(old_slug, new_slug),
        to_ancestor=pl.col("old_path").str.starts_with(pl.col("new_path") + "/"),
        same_directory=pl.col("old_directory") == pl.col("new_directory"),
        to_home=pl.col("new_path").str.contains(home_path) & ~pl.col("old_path").str.contains(home_path),
    ).drop("^(?:old|new)_(?:letters|slug|keyword_sequence|name_hash|is_truncated|is_section)$")


def _mark_shared_edits(
    pairs: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, sources: pl.DataFrame, added: pl.DataFrame
) -> pl.DataFrame:
    """Add `shares_edit`: the slugs differ by an edit that holds across the site."""
    if min(sources.height, added.height) < MIN_RULE_SUPPORT:
        return pairs.with_columns(shares_edit=False)
    coverage = pl.max_horizontal("old_coverage", "new_coverage", "spelling")
    is_eligible = ~pl.any_horizontal(pl.col("same_name").any().over("old"), "other_locale", "is_kept", "is_truncated")
    similar = pairs.filter(is_eligible, coverage >= 0.5, coverage == coverage.max().over("old"))
    matches = find_edit_matches(
        attach_columns(similar.select("old", "new", "other_number"), old, new, "slug"), sources, added
    )
    shares_edit = pl.col("shares_edit").fill_null(False)
    pairs = pairs.join(matches.with_columns(shares_edit=True), on=["old", "new"], how="left")
    return pairs.with_columns(shares_edit, other_number=pl.col("other_number") & ~shares_edit)


def _add_content_features(pairs: pl.DataFrame) -> pl.DataFrame:
    """Compare each pair's content with that of the other pairs of its source and of its target.

    `best_other` is the source's highest word similarity to another target, and `best_claim` the target's to another
    source. `is_contained` means that this target, and no other, has most of the source's distinctive text.
    """
    similarity, containment = pl.col("word_similarity"), pl.col("shingle_containment")
    # A site that reassigns its ids reuses them for unrelated pages.
    is_contradicted = (similarity < pl.col("best_other") / 2).filter("same_id", "has_content")
    return (
        pairs.with_columns(pl.col("word_similarity", "shingle_containment") * ~pl.col("other_locale"))
        .with_columns(best_other=_find_best_other(similarity, "old"), best_claim=_find_best_other(similarity, "new"))
        .with_columns(
            pl.col("same_id") & (2 * is_contradicted.sum() <= is_contradicted.len()),
            is_contained=(containment >= _MIN_CONTAINMENT)
            & ((containment > containment.max() / 2).sum() == 1).over("old"),
        )
    )


def _find_best_other(values: pl.Expr, group: str) -> pl.Expr:
    """Return the maximum of `values` over the other rows of each row's `group`, or 0."""
    best = values.max().over(group)
    runner_up = (values * (pl.int_range(pl.len()) != values.arg_max())).max().over(group)
    return pl.when(values == best).then(runner_up).otherwise(best)


def _add_competition_features(pairs: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Compare each pair with the other pairs of its source (`margin`) and of its target (`competitor_margin`)."""
    similarity, is_best = pl.col("similarity"), pl.col("is_best")
    is_allowed = ~(pl.col("other_number") | pl.col("other_locale"))
    # A short number is an id only if most of the pages that are named by one reappear with it.
    id_to_name = pl.col("id_to_name") & is_allowed
    ids_are_kept = id_to_name.sum() >= pl.max_horizontal(MIN_RULE_SUPPORT, pl.col("old").n_unique() / 2)
    # Equal keywords count as an equal name, unless another candidate has the equal name.
    is_name_variant = (pl.col("same_keywords") | pl.col("shares_edit")) & ~(
        pl.col("same_name") & is_allowed
    ).any().over("old")
    return (
        pairs.with_columns(
            pl.col("same_id") | (id_to_name & ids_are_kept),
            pl.col("same_name") | is_name_variant,
            similarity=pl.mean_horizontal("old_coverage", "new_coverage", "path_overlap", "spelling")
            * is_allowed
            * pl.when("is_kept").then(_KEPT_SIMILARITY_FACTOR).otherwise(1.0),
        )
        .with_columns(is_best=similarity == similarity.max().over("old"), best_claim=similarity.max().over("new"))
        .with_columns(is_best=is_best & (is_best.sum().over("old") == 1), runner_up=similarity * ~is_best)
        .with_columns(
            is_voter=is_best & (similarity >= _MIN_VOTING_SIMILARITY),
            margin=(similarity - pl.col("runner_up").max().over("old").clip(_BASELINE_SIMILARITY)).clip(0) * is_best,
            competitor_margin=pl.max_horizontal("best_claim", pl.col("new").is_in(known["new"].implode())) - similarity,
        )
        .drop("runner_up", "best_claim", "is_best")
    )


def _add_vote_features(pairs: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Count the other pages that have each pair's directory rewrite. A page's own vote is excluded."""
    directories, templates = ["old_directory", "new_directory"], ["template_from", "template_to"]
    voter_tables = [pairs.filter("is_voter"), *([add_directory_rewrites(known)] if known.height else [])]
    voters = pl.concat(table.select(*directories, *templates) for table in voter_tables)
    vote_count, from_total = pl.col("vote_count").fill_null(0), pl.col("from_total")
    smaller_total = pl.min_horizontal(from_total.fill_null(0), pl.col("to_total").fill_null(0))
    moved_sections = (
        voters.group_by(pl.col(directories).replace("", "/"))
        .len("vote_count")
        .filter(vote_count >= _MIN_SECTION_SUPPORT, vote_count > vote_count.sum().over("old_directory") / 2)
        .filter(pl.col("old_directory") != pl.col("new_directory"))
        .select(old_path="old_directory", new_path="new_directory", section_moved=True)
    )
    return (
        pairs.join(voters.group_by(templates).len("vote_count"), on=templates, how="left")
        .join(voters.group_by("template_from").len("from_total"), on="template_from", how="left")
        .join(voters.group_by("template_to").len("to_total"), on="template_to", how="left")
        .join(moved_sections, on=["old_path", "new_path"], how="left")
        .with_columns(
            pl.col("section_moved").fill_null(False),
            rewrite_support=vote_count - pl.col("is_voter").sum().over("old", *templates),
            is_scattered=(smaller_total >= _MIN_SIGNIFICANT_VOTES) & (vote_count < MIN_RULE_SHARE * smaller_total),
            rewrite_share=(vote_count / from_total).fill_null(0),
        )
        .drop(*directories, *templates, "old_path", "new_path", "prefix_from", "prefix_to", "is_voter")
    )
