"""Regular expressions and byte strings, as nginx and Apache use them.

The expressions that are written here are ASCII, and hold no character that ends a quoted string.
"""

import re
from string import punctuation
from urllib.parse import quote, unquote

import polars as pl

from siteatlas.redirects.match_conditions import TRACKING_PARAMETER, build_wildcard_source
from siteatlas.redirects.text_patterns import RegexPattern, TextPattern, UnsupportedPattern, UnsupportedRuleError

# Each character stands for one byte.
_ESCAPES = {
    character: f"\\{character}" if character in ".+*?()[]{}|^$" else f"\\x{ord(character):02X}"
    for character in map(chr, range(256))
    if not (character.isascii() and (character.isalnum() or character in "/-_~,=&@!:%"))
}
_TRANSLATION = str.maketrans(_ESCAPES)
_SIMPLE_PATTERN = re.compile(r"(?:(?:[^\\()\[{*+?]|\\[\Wz]|\\x[0-9A-F]{2}|\(\.[*+]\))\??)*+")
_MAX_EXPANSION_LENGTH = 65_536
MAX_UNPARTITIONED_RULES = 1000
"""Both servers try patterns in order, so a larger export is partitioned by key range."""
LEADING_TRACKING, TRAILING_TRACKING = f"(?:{TRACKING_PARAMETER}&)*", f"(?:&{TRACKING_PARAMETER})*"


def escape_column(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(_ESCAPES)


def escape_text(text: str) -> str:
    return text.translate(_TRANSLATION)


def format_byte_range(first: str, last: str = "\xff") -> str:
    return f"[\\x{ord(first):02X}-\\x{ord(last):02X}]"


def get_common_prefix(first: str, second: str) -> str:
    differences = (index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return first[: next(differences, len(second))]


def build_origin_test() -> pl.Expr:
    """Return look-aheads for X-Forwarded-Proto, the scheme, `://` and Host, concatenated. Empty for any origin.

    Behind a proxy that terminates TLS the scheme is always http, so either part may say https.
    """
    scheme = pl.col("scheme").replace_strict({"http": "(?!.*https.*://)", "https": "(?=.*https.*://)"}, default="")
    excluded_hosts = pl.col("excluded_hosts").list.join("|")
    return pl.concat_str(
        pl.when("only_scheme").then(scheme),
        pl.when("only_host").then("(?=.*://" + _build_host_pattern(pl.col("host")) + ")"),
        pl.when(excluded_hosts != "").then("(?!.*://" + _build_host_pattern(excluded_hosts) + ")"),
        ignore_nulls=True,
    )


def _build_host_pattern(hosts: pl.Expr) -> pl.Expr:
    """A hostname matches on every port, unless ports distinguish the sites of the plan."""
    port = pl.when("by_port").then(pl.lit("(?::80|:443)?")).otherwise(pl.lit("(?::[0-9]+)?"))
    return "(?i:" + hosts.str.replace_all(r"[.\[\]]", r"\$0") + r")\.?" + port + "$"


def build_wildcard_pattern(capture: str) -> pl.Expr:
    """Return the pattern of a wildcard rule for an undecoded path. Of its literal characters, only `.` is special."""
    return build_wildcard_source(lambda index: "[0-9]+", "\0").str.replace_many({".": r"\.", "\0": capture})


def find_undecodable_paths(server: str) -> dict[str, pl.Expr]:
    reason = f"{server} refuses a path with %00, or a % that starts no escape, before it tries any rule"
    return {reason: pl.col("path").str.contains("%(?:00|[0-9A-F]?(?:[^0-9A-F]|$))")}


def add_query_spellings(rules: pl.DataFrame) -> pl.DataFrame:
    """A query is matched undecoded, and browsers encode its apostrophes while other clients do not."""
    query = pl.col("raw_query")
    with_apostrophe = rules.filter(query.str.contains("%27"), ~pl.col("match_raw"))
    return pl.concat([rules, with_apostrophe.with_columns(query.str.replace_all("%27", "'"))])


def compile_pattern(text: str, *, ignore_case: bool = False) -> TextPattern:
    """A pattern with groups or classes is compiled immediately, so that an invalid one is reported with its line."""
    pattern = RegexPattern(text, ignore_case)
    try:
        if not _SIMPLE_PATTERN.fullmatch(text):
            pattern.compile_regex()
    except UnsupportedRuleError as error:
        return UnsupportedPattern(str(error))
    return pattern


def find_exact_query(pattern: TextPattern) -> str | None:
    """Return the one query that `pattern` is written for, apart from the tracking parameters that an export allows."""
    return RegexPattern(pattern.text.replace(LEADING_TRACKING, "").replace(TRAILING_TRACKING, "")).find_exact_text()


def to_byte_string(text: str) -> str:
    """Both servers match bytes. Return `text` with one Latin-1 character for each byte of its UTF-8 form."""
    return text.encode(errors="replace").decode("latin-1")


def decode_request_path(path: str) -> str:
    return re.sub("//+", "/", unquote(path, "latin-1"))


def encode_path(path: str) -> str:
    """Percent-encode a decoded byte string, including `%`, `?` and `#`."""
    return quote(path, "/:@!$&'()*+,;=", "latin-1", "replace")


def to_source_path(path: str | None) -> list[str]:
    """Return the encoded form of a path in a pattern, if there is one."""
    return [] if path is None else [encode_bytes(f"/{path.lstrip('/')}")]


def encode_bytes(location: str) -> str:
    """Percent-encode the bytes of a `Location` header that a client would encode."""
    return quote(location, punctuation, "latin-1", "replace")


def check_length(text: str) -> str:
    if len(text) > _MAX_EXPANSION_LENGTH:
        raise UnsupportedRuleError(f"it expands to over {_MAX_EXPANSION_LENGTH:,} characters")
    return text
