"""Split URLs into the columns that the matching stages compare."""

from urllib.parse import unquote

import polars as pl

from siteatlas.comparison.moves.locales import extract_locales
from siteatlas.urls.columns import update_where
from siteatlas.urls.origins import extract_origins

# The suffix that a server can add to or drop from a path without naming another page.
_ENDING = r"(?:(?:/(?i:index|default))?\.(?i:s?html?|php|aspx?|jsp|cfm|md)|/index|/\.)?/*$"
_ENCODED_CHARACTER = r"(?i)%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}"
# Letters that Unicode does not decompose into a Latin letter and an accent.
_TRANSLITERATION = {
    **dict(zip("øłđðıабвгдеёзийклмнопрстуфхцыэіє", "olddiabvgdeezijklmnoprstufhcyeie", strict=True)),
    **dict(zip("ßæœþжчшщюяъь", ["ss", "ae", "oe", "th", "zh", "ch", "sh", "shch", "yu", "ya", "", ""], strict=True)),
}


def split_urls(locs: pl.Series) -> pl.DataFrame:
    """Return one row per URL, indexed by `page`.

    `origin`, `raw_directory`, `raw_slug` and `ending` are substrings of `loc`. `directory` and `slug` (which includes
    the query) are folded by `fold_spelling`, and `path` joins the two.
    """
    loc, rest, stem = pl.col("loc"), pl.col("rest"), pl.col("stem")
    pages = (
        pl.LazyFrame({"loc": locs.cast(pl.String)})
        .with_row_index("page")
        .with_columns(origin=extract_origins(loc).fill_null(""))
        .with_columns(rest=loc.str.strip_prefix(pl.col("origin")))
        .with_columns(query=rest.str.extract(r"[?#].*", 0).fill_null(""))
        .with_columns(rest=rest.str.strip_suffix(pl.col("query")))
        .with_columns(rest=pl.when(rest.str.starts_with("/") | (rest == "")).then(rest).otherwise("/" + rest))
        .with_columns(stem=rest.str.replace(_ENDING, ""))
        .with_columns(ending=rest.str.strip_prefix(stem), name=stem.str.split("/").list.last())
        .with_columns(raw_directory=stem.str.strip_suffix("/" + pl.col("name")))
        .select("page", "loc", "origin", "ending", "raw_directory", raw_slug=pl.col("name") + pl.col("query"))
        .collect()
    )
    return (
        pages.with_columns(directory=fold_spelling(pages["raw_directory"]), slug=fold_spelling(pages["raw_slug"]))
        .with_columns(path=pl.col("directory") + "/" + pl.col("slug"))
        .with_columns(locale=extract_locales(pl.col("origin"), pl.col("path")))
    )


def fold_spelling(texts: pl.Series) -> pl.Series:
    """Remove differences of case, accents, percent-encoding and word separators."""
    texts = update_where(texts, texts.str.contains("%", literal=True), _decode_escapes)
    texts = update_where(texts, texts.str.len_bytes() != texts.str.len_chars(), _transliterate_texts)
    if texts.str.contains("+", literal=True).any():
        texts = texts.str.replace_all(r"\b\+\b", "-")  # A plus between words is a space; in c++ it is not.
    return texts.str.to_lowercase().str.replace_all(r"[-_ ]{2,}|[_ ]", "-")


def _decode_escapes(texts: pl.Series) -> pl.Series:
    escapes = texts.str.extract_all(_ENCODED_CHARACTER).explode().drop_nulls().unique().sort().to_list()
    return (
        texts.str.replace_many(escapes, [unquote(escape).replace("/", "-") for escape in escapes]) if escapes else texts
    )


def _transliterate_texts(texts: pl.Series) -> pl.Series:
    latin = texts.str.normalize("NFKC").str.to_lowercase().str.replace_many(_TRANSLITERATION)
    return latin.str.normalize("NFKD").str.replace_all("[\u0300-\u036f]", "")


def attach_columns(pairs: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Add `old_<column>` and `new_<column>` to `pairs`, whose columns `old` and `new` are page indices."""
    return pairs.with_columns(
        pages[column].gather(pairs[side]).alias(f"{side}_{column}")
        for side, pages in (("old", old), ("new", new))
        for column in columns
    )


def drop_matched(old: pl.DataFrame, matches: pl.DataFrame) -> pl.DataFrame:
    return old.join(matches.select(page="old"), on="page", how="anti", maintain_order="left")
