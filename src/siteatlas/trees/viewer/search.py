"""URL search patterns. static/js/search.js builds the same ones for offline reports."""

import re
from collections.abc import Sequence
from unicodedata import normalize
from urllib.parse import unquote

import polars as pl

from siteatlas.core.text import percent_encode

_LITERAL_CHARACTER = re.compile(r"[\w/:?=&%#.~-]", re.ASCII)
_NON_ASCII_ESCAPES = re.compile(r"(?i)(?:%[89a-f][0-9a-f])+")


def match_words(url_columns: Sequence[str], query: str) -> list[pl.Expr]:
    """Return a condition for each word of `query`: that one of `url_columns` contains it."""
    return [pl.any_horizontal(pl.col(url_columns).str.contains(build_search_pattern(word))) for word in query.split()]


def build_search_pattern(word: str) -> str:
    """Return a pattern for `word` in either letter case and normalization form, plain or percent-encoded."""
    decoded = _NON_ASCII_ESCAPES.sub(lambda match: _decode_escapes(match[0]), word.encode(errors="replace").decode())
    return "(?i)" + "".join(map(_build_character_pattern, normalize("NFC", decoded)))


def _decode_escapes(escapes: str) -> str:
    text = unquote(escapes)
    return escapes if "\ufffd" in text else text


def _build_character_pattern(character: str) -> str:
    if _LITERAL_CHARACTER.match(character):
        return pl.escape_regex(character)
    cases = (character, character.lower(), character.upper())
    forms = {form for text in cases for form in (text, normalize("NFD", text))}
    # In a decomposed form, the ASCII base letter is not encoded.
    encoded = {"".join(c if _LITERAL_CHARACTER.match(c) else percent_encode(c) for c in form) for form in forms}
    return f"(?:{'|'.join(map(pl.escape_regex, sorted(forms | encoded)))})"
