"""Replace common syntax that is outside the normal form with its equivalent inside it, which avoids a parse by lxml.

The replacements do not check their context, so a result is used only if the grammar accepts it. They keep each newline.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import polars as pl

from siteatlas.model.extensions import EXTENSION_ELEMENTS, TEXT_FIELDS, ElementSpec
from siteatlas.urls.columns import update_where

_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"


def _iter_leaf_names(elements: Iterable[ElementSpec]) -> Iterator[str]:
    for element in elements:
        yield from _iter_leaf_names(element.children.values()) if element.children else [element.name]


_EMPTY_ELEMENTS = {
    f"<{name}{space}/>": f"<{name}></{name}>"
    for name in (*TEXT_FIELDS, *_iter_leaf_names(EXTENSION_ELEMENTS.values()))
    for space in ("", " ")
}


def respell_markup(chunk: bytes) -> bytes:
    """Rewrite CDATA that contains markup, links with single quotes, and empty-element tags."""
    with suppress(pl.exceptions.ComputeError):  # Invalid UTF-8
        text = pl.Series([chunk], dtype=pl.Binary).cast(pl.String)
        if b"[" in chunk:
            text = _escape_cdata_sections(text)
        if b"'" in chunk:
            text = _replace_single_quotes(text)
        if text.str.contains(r"<[\w:]+ ?/>").item():
            text = text.str.replace_many(_EMPTY_ELEMENTS)
        chunk = text.cast(pl.Binary).item()
    return chunk


def _escape_cdata_sections(text: pl.Series) -> pl.Series:
    parts = text.str.split(_CDATA_START).explode()
    content, rest = parts[1:].str.splitn(_CDATA_END, 2).struct.unnest()
    has_markup = content.str.contains("<", literal=True)
    if rest.has_nulls() or not has_markup.any():
        return text
    escaped = content.str.replace_many(["&", "<", ">"], ["&amp;", "&lt;", "&gt;"])
    sections = escaped.zip_with(has_markup, _CDATA_START + content + _CDATA_END)
    return pl.concat([parts[:1], (sections + rest).alias(parts.name)]).str.join()


def _replace_single_quotes(text: pl.Series) -> pl.Series:
    tokens = text.str.split("<").explode()
    is_affected = tokens.str.starts_with("xhtml:link") & ~tokens.str.contains('"', literal=True)
    return update_where(tokens, is_affected, lambda tags: tags.str.replace_many(["'"], ['"'])).str.join("<")
