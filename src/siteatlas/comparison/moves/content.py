"""Compare pages by TF-IDF vectors of their titles, words and word sequences, without an all-pairs matrix."""

from dataclasses import dataclass

import polars as pl
from rapidfuzz.distance import Prefix

from siteatlas.comparison.moves.candidates import accumulate_within, select_candidates

# Scripts without spaces give one token per character. A dotted version number is one token.
_TOKEN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+(?:\.\d+)*"
# Each page gets an equal share of these budgets, within the bounds, which keeps time and memory linear.
_TEXT_BUDGET, _MIN_TEXT_LENGTH, _MAX_TEXT_LENGTH = 40_000_000, 300, 50_000
_TERM_BUDGET, _MIN_TERMS, _MAX_TERMS = 200_000, 16, 200
_MAX_TITLE_LENGTH = 300
_TOKENIZED_BATCH_CHARACTERS = 8_000_000
_JOINED_BATCH_ROWS = 2_000_000
_SHINGLE_LENGTH, _SHINGLE_SAMPLING = 4, 3
# A passage is boilerplate if more than half of a side's sample has it, within these bounds.
_SAMPLE_SIZE, _MIN_BOILERPLATE_PAGES, _MAX_BOILERPLATE_PAGES = 200, 3, 10
CHANNELS = ("title", "number", "word", "shingle")


@dataclass(frozen=True)
class ContentVectors:
    """For each channel, the rows `page`, `key` and `weight`, sorted by page in `old`.

    `new` has unit vectors. `old` has only each page's heaviest terms, with `share`: their part of the total of those.
    """

    old: dict[str, pl.DataFrame]
    new: dict[str, pl.DataFrame]


def build_content_vectors(sources: pl.DataFrame, background: pl.DataFrame, new: pl.DataFrame) -> ContentVectors:
    """Each table has `page`, `title`, `h1`, `headings` and `text`. `background` has other pages of BEFORE."""
    sides = [pl.concat([sources, background]), new]
    text_length = min(max(_TEXT_BUDGET // sum(map(len, sides)), _MIN_TEXT_LENGTH), _MAX_TEXT_LENGTH)
    sides = [_truncate_texts(side, text_length) for side in sides]
    max_terms = min(max(_TERM_BUDGET // sources.height, _MIN_TERMS), _MAX_TERMS)
    boilerplate = pl.concat(map(_find_boilerplate, sides))
    batch_size = _TOKENIZED_BATCH_CHARACTERS // text_length + 1
    side_counts = [[_count_terms(batch, boilerplate) for batch in side.iter_slices(batch_size)] for side in sides]
    vectors, weight = ContentVectors({}, {}), pl.col("weight")
    for channel in CHANNELS:
        counts = [pl.concat(batch.pop(channel) for batch in batches) for batches in side_counts]
        # A term is as common as it is on the side where it is most common: a template can differ between the sides.
        idf = pl.concat(map(_compute_idf, counts, map(len, sides), strict=True)).group_by("key").min()
        old_terms, new_terms = (_weight_terms(side, idf) for side in counts)
        vectors.old[channel] = (
            old_terms.join(sources, on="page", how="semi")
            .sort("page", "weight", "key", descending=[False, True, False])
            .filter(accumulate_within(weight.is_not_null(), "page") <= max_terms)
            .with_columns(share=(weight**2 / (weight.cast(pl.Float64) ** 2).sum().over("page")).cast(pl.Float32))
        )
        vectors.new[channel] = new_terms
    return vectors


def find_content_candidates(vectors: ContentVectors, source_count: int) -> pl.DataFrame:
    """Return the pairs, `old` and `new`, that share rare terms."""
    old_keys, new_keys = (
        pl.concat(terms.select("page", "key") for terms in side.values()) for side in (vectors.old, vectors.new)
    )
    return select_candidates(old_keys, new_keys.join(old_keys, on="key", how="semi"), source_count)


def add_content_similarities(pairs: pl.DataFrame, vectors: ContentVectors) -> pl.DataFrame:
    """Add `has_content`, and two columns for each channel. `pairs` must be sorted by `old`.

    `<channel>_similarity` is the cosine, estimated from the old page's heaviest terms. `<channel>_containment` is the
    share of those that the new page has, which a merge preserves.
    """
    share = pl.col("share").cast(pl.Float64)
    for channel in CHANNELS:
        old, new = vectors.old[channel].rename({"page": "old"}), vectors.new[channel].rename({"page": "new"})
        measures = {
            f"{channel}_similarity": (share * pl.col("weight_right") / pl.col("weight")).sum().round(5).clip(0, 1),
            f"{channel}_containment": share.sum().round(5),
        }
        batch_size = _JOINED_BATCH_ROWS * old["old"].n_unique() // (old.height + 1) + 1
        tables = [pl.DataFrame(schema={"old": pl.UInt32, "new": pl.UInt32} | dict.fromkeys(measures, pl.Float64))]
        for batch in pairs.select("old", "new").iter_slices(batch_size) if old.height else ():
            products = batch.join(old.filter(pl.col("old").is_between(batch["old"][0], batch["old"][-1])), on="old")
            products = products.join(new.join(batch, on="new", how="semi"), on=["new", "key"])
            tables.append(products.group_by("old", "new").agg(**measures))
        pairs = pairs.join(pl.concat(tables), on=["old", "new"], how="left", maintain_order="left")
        pairs = pairs.with_columns(pl.col(*measures).fill_null(0))

    def have_terms(channel: str) -> pl.Expr:
        sides = (("old", vectors.old), ("new", vectors.new))
        return pl.all_horizontal(pl.col(name).is_in(side[channel]["page"].unique().implode()) for name, side in sides)

    other_title_number = have_terms("number") & (pl.col("number_containment") < 0.99)
    return pairs.with_columns(has_content=have_terms("word"), other_title_number=other_title_number)


def _truncate_texts(pages: pl.DataFrame, text_length: int) -> pl.DataFrame:
    """Skip the text that half of the pages start with, so that a long template does not use up `text_length`."""
    prefix = ""
    if pages.height >= _SAMPLE_SIZE:
        sample = pages["text"].gather_every(pages.height // _SAMPLE_SIZE).fill_null("").sort()
        low, high = sample[len(sample) // 4], sample[3 * len(sample) // 4]
        prefix = low[: Prefix.similarity(low, high)]
    text = pl.col("text")
    start = text.str.starts_with(prefix) * len(prefix)
    return pages.with_columns(text.str.slice(start, text_length), pl.col("headings").str.head(text_length // 4))


def _split_tokens(pages: pl.DataFrame, *texts: pl.Expr) -> pl.DataFrame:
    text = pl.concat_str(texts, separator=" ", ignore_nulls=True).str.to_lowercase()
    return pages.select("page", key=text.str.extract_all(_TOKEN)).explode("key").drop_nulls()


def _split_text(pages: pl.DataFrame) -> pl.DataFrame:
    """Return `page` and `key` for each word, and the hash of the `shingle` that ends with it, if there is one."""
    page, key = pl.col("page"), pl.col("key")
    shingle = pl.struct(key.shift(offset).alias(str(offset)) for offset in range(_SHINGLE_LENGTH)).hash(3)
    words = _split_tokens(pages, pl.col("headings"), pl.col("text"))
    words = words.with_columns(key.hash(1))
    return words.with_columns(shingle=pl.when(page == page.shift(_SHINGLE_LENGTH - 1)).then(shingle))


def _find_boilerplate(pages: pl.DataFrame) -> pl.Series:
    """Return the shingles that many of `pages` have."""
    sample = pages.gather_every(pages.height // _SAMPLE_SIZE + 1)
    min_count = min(max(sample.height // 2 + 1, _MIN_BOILERPLATE_PAGES), _MAX_BOILERPLATE_PAGES)
    shingles = _split_text(sample).select("page", "shingle").drop_nulls().unique()
    return shingles.group_by("shingle").len().filter(pl.col("len") >= min_count)["shingle"]


def _count_terms(pages: pl.DataFrame, boilerplate: pl.Series) -> dict[str, pl.DataFrame]:
    key, shingle = pl.col("key"), pl.col("shingle")
    titles = _split_tokens(pages, pl.col("title").str.head(_MAX_TITLE_LENGTH), pl.col("h1").str.head(_MAX_TITLE_LENGTH))
    words = _split_text(pages).with_columns(is_common=shingle.is_in(boilerplate.implode()))
    in_boilerplate = pl.any_horizontal(pl.col("is_common").shift(-offset) for offset in range(_SHINGLE_LENGTH))
    words = words.filter(~in_boilerplate.fill_null(False))
    tables = {
        "title": titles.unique().with_columns(key.hash(2)),
        "number": titles.filter(key.str.contains("[0-9]")).unique().with_columns(key.hash(4)),
        "word": pl.concat([words.select("page", "key"), titles.with_columns(key.hash(1))]),
        # Selecting shingles by their hash picks the same ones from every copy of a passage.
        "shingle": words.filter(shingle % _SHINGLE_SAMPLING == 0).select("page", key=shingle),
    }
    return {channel: table.group_by("page", "key").len("count") for channel, table in tables.items()}


def _compute_idf(counts: pl.DataFrame, page_count: int) -> pl.DataFrame:
    frequency = pl.col("len")
    is_boilerplate = (frequency >= _MIN_BOILERPLATE_PAGES) & (frequency > page_count / 2)
    idf = pl.when(is_boilerplate).then(0).otherwise(((page_count + 1) / (frequency + 0.5)).log())
    return counts.group_by("key").len().select("key", idf=idf.cast(pl.Float32))


def _weight_terms(counts: pl.DataFrame, idf: pl.DataFrame) -> pl.DataFrame:
    weight = pl.col("weight")
    return (
        counts.join(idf.filter(pl.col("idf") > 0), on="key")
        .select("page", "key", weight=(1 + pl.col("count").cast(pl.Float32).log()) * pl.col("idf"))
        .with_columns((weight / (weight.cast(pl.Float64) ** 2).sum().over("page").sqrt()).cast(pl.Float32))
    )
