"""Extract each page's name and words, and weight the words by inverse document frequency."""

import polars as pl

from siteatlas.comparison.moves.rewrites import YEAR
from siteatlas.comparison.moves.url_parts import fold_spelling

_INDEX_SLUGS = ["readme", "overview", "introduction", "intro", "home"]
_CAMEL_CASE_BOUNDARY = r"([a-z])([A-Z])"
_SCRIPT_PREFIX = r"^[^?]*\?(?:title|name|slug|page|p|q)="  # As in index.php?title=name.
_WORD = r"v?\d+(?:\.\d+)+|[\p{L}\p{M}\p{N}]+"  # A dotted version number is one word.
# On a small site, document frequency cannot identify these.
_STOP_WORD = "^(?:an?|and|are|at|by|for|from|how|i|if|in|is|of|on|or|the|to|what|why|with|your?)$"
_STOP_WORD_WEIGHT = 0.3
# Stripped from singular and plural alike: category and categories, page and pages, box and boxes.
_PLURAL_SUFFIX = r"(?:ies|s*es?|s+|y)$"
_MIN_STEM_LENGTH = 4
_GLUED_NUMBER = r"\b(?:(\d+)([a-z]{3,})|([a-z]{4,})(\d+))\b"  # As in 05slug or kettle2, but not in a hash.
# These bound the work per candidate pair. A longer slug or directory keeps its two ends.
_MAX_PART_LENGTH = 200
_MAX_PART_WORDS = 24
_LEADING_DATE = rf"^{YEAR}-\d\d-\d\d-"
_LONG_NUMBER_OR_HASH = r"^\d{4,}$|^[0-9a-f]{8,}$"


def extract_names(pages: pl.DataFrame) -> pl.DataFrame:
    """Rewrite `slug` and `directory` so that the slug is the page's name, and add its `letters` (no separators).

    `name_hash` is equal for equal `letters`, and covers the text that truncation removes. `is_section` is true
    if other pages are directly under this one.
    """
    if len(indices := pages["raw_slug"].str.contains(_CAMEL_CASE_BOUNDARY).arg_true()):
        separated = fold_spelling(pages["raw_slug"].gather(indices).str.replace_all(_CAMEL_CASE_BOUNDARY, "$1-$2"))
        pages = pages.with_columns(pages["slug"].clone().scatter(indices, separated))
    slug, directory, parent = pl.col("slug"), pl.col("directory"), pl.col("parent")
    is_index = slug.is_in(_INDEX_SLUGS) & (parent != "") & (parent != pl.col("locale"))
    is_trailing_id = slug.str.contains(r"^\d{4,}$") & parent.str.contains(r"[a-z]-[a-z]") & directory.is_unique()
    return (
        pages.with_columns(parent=directory.str.split("/").list.last())
        .with_columns(
            slug=pl.when(is_index)
            .then(parent)
            .when(is_trailing_id)
            .then(parent + "-" + slug)
            .when(slug.str.contains(_SCRIPT_PREFIX + "[a-z]"))
            .then(slug.str.replace(_SCRIPT_PREFIX, ""))
            .otherwise(slug),
            directory=pl.when(is_index | is_trailing_id)
            .then(directory.str.strip_suffix("/" + parent))
            .otherwise(directory),
        )
        .with_columns(letters=slug.str.replace_all(r"[^\w+]", ""))
        .with_columns(is_section=pl.col("path").is_in(pages["directory"].unique().implode()))
        .with_columns(name_hash=pl.col("letters").hash(), is_truncated=slug.str.len_chars() > _MAX_PART_LENGTH)
        .with_columns(map(_truncate_part, ("slug", "directory", "letters")))
        .drop("parent")
    )


def _truncate_part(name: str) -> pl.Expr:
    text = pl.col(name)
    ends = text.str.head(_MAX_PART_LENGTH // 2) + "-" + text.str.tail(_MAX_PART_LENGTH // 2)
    return pl.when(text.str.len_chars() > _MAX_PART_LENGTH).then(ends).otherwise(text).alias(name)


def extract_weighted_words(old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return, for each side, one row per distinct word of each page: `page`, `word`, `in_slug`, `weight` and flags.

    `is_unique` is true if no other page of that side has the word. `is_keyword` is false for stop words and ids.
    """
    sides = [_split_words(pages) for pages in (old, new)]
    token, word, is_stop_word = pl.col("token"), pl.col("word"), pl.col("is_stop_word")
    # The smoothing constant keeps the weights of a very small site above zero.
    idf = ((old.height + new.height + 20) / pl.col("len").sum().over("word")).log().clip(0.1)
    is_year = word.str.contains(f"^{YEAR}$")
    is_id = word.str.contains(_LONG_NUMBER_OR_HASH) & word.str.contains(r"\d") & ~is_year
    vocabulary = (
        pl.concat(side.select("token") for side in sides)
        .group_by("token")
        .len()
        .with_columns(word=_stem_words(token), is_stop_word=token.str.contains(_STOP_WORD))
        .select(
            "token",
            "word",
            weight=idf * pl.when(is_stop_word).then(_STOP_WORD_WEIGHT).otherwise(1.0),
            is_keyword=~is_stop_word & ~is_id,
            is_id=is_id,
            is_number=word.str.contains(r"^\d+$"),
            has_long_number=word.str.contains(r"\d{4}") & ~is_year,
            has_stem=(word.str.len_chars() >= _MIN_STEM_LENGTH) & ~word.str.contains(r"^\d|\d\d"),
        )
    )
    old_words, new_words = (
        side.join(vocabulary, on="token", maintain_order="left")
        .drop("token")
        .unique(["page", "word"], keep="first", maintain_order=True)
        .with_columns(is_unique=word.is_unique())
        for side in sides
    )
    return old_words, new_words


def add_keyword_hashes(pages: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Add hashes of each slug's keywords, without a leading date: `keyword_sequence` and `keyword_set`."""
    page, word = pl.col("page"), pl.col("word")
    dated_pages = pages.filter(pl.col("slug").str.contains(_LEADING_DATE))["page"]
    in_date = page.is_in(dated_pages.implode()) & pl.col("is_number")
    previous = pl.when(page == page.shift()).then(word.shift().hash(5)).otherwise(0)
    hashes = words.filter("in_slug", "is_keyword", ~in_date).select(
        "page", keyword_sequence=(word.hash(6) ^ previous) // 2**16, keyword_set=word.hash(6) // 2**16
    )
    return pages.join(hashes.group_by("page").sum(), on="page", how="left", maintain_order="left")


def _stem_words(word: pl.Expr) -> pl.Expr:
    """Strip a number's prefix and leading zeros (p00123), or a word's plural suffix and umlaut digraphs."""
    return (
        pl.when(word.str.contains(r"^\d+$|^(?:p|id|sku)\d{4,}$"))
        .then(word.str.strip_chars_start("pidsku0").replace("", "0"))
        .when(word.str.contains(r"^v\d+\."))
        .then(word.str.strip_prefix("v"))
        .when((word.str.len_chars() >= _MIN_STEM_LENGTH) & ~word.str.contains(r"\d"))
        .then(word.str.replace_many(["ae", "oe", "ue"], ["a", "o", "u"]).str.replace(rf"\B{_PLURAL_SUFFIX}", ""))
        .otherwise(word)
    )


def _split_words(pages: pl.DataFrame) -> pl.DataFrame:
    slug_words = pl.col("slug").str.replace_all(_GLUED_NUMBER, "$1$3-$2$4").str.extract_all(_WORD)
    parts = (
        pages.select("page", "locale", token=words.list.tail(_MAX_PART_WORDS), in_slug=pl.lit(in_slug))
        for words, in_slug in ((slug_words, True), (pl.col("directory").str.extract_all(_WORD), False))
    )
    return pl.concat(parts).explode("token").filter(pl.col("token") != pl.col("locale")).drop("locale")
