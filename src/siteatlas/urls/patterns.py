"""The pattern language of every option that selects URLs.

Plain text matches anywhere in the URL. With a `*` it is a glob over the end of the URL or, if it starts with `/`, over
the path and query. `re:` starts a regular expression. `?` and `[` are literal, because URLs often contain them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.urls.origins import ORIGIN_PATTERN
from siteatlas.urls.regex_literals import expand_alternatives, list_regex_literals

# The cost of one regular expression per URL grows with its alternatives once its DFA exceeds the engine's cache.
_MAX_ALTERNATIVES = 20
_MAX_CANDIDATE_PAIRS = 2_000_000
_MAX_BATCH_SIZE = 100_000
_MAX_VARIANTS = 32
# Inline flags, nested classes and word boundaries, which `list_regex_literals` would read as literal text.
_NON_LITERAL_SYNTAX = r"\(\?(?!P<)[a-zA-Z-]|\[[^\]]*\[|\\[<>]|\\b\{"


def match_patterns(urls: pl.Expr, patterns: Iterable[str]) -> pl.Expr:
    """Return an expression that is true where a URL matches any of `patterns`."""
    patterns = list(dict.fromkeys(patterns))
    if len(patterns) <= _MAX_ALTERNATIVES:
        return urls.str.contains(_join_alternatives(map(compile_pattern, patterns))) if patterns else pl.lit(False)
    index = PatternIndex(patterns)
    return urls.map_batches(lambda batch: index.find_matches(batch)[0], pl.Boolean)


def compile_pattern(pattern: str) -> str:
    """Return `pattern` as a Polars regular expression, or raise INVALID_INPUT."""
    if pattern.startswith("re:"):
        try:
            pl.Series([""]).str.contains(pattern[3:])
        except pl.exceptions.PolarsError as error:
            cause = next((line for line in str(error).splitlines() if line.startswith("error: ")), "error: invalid")
            raise SitemapError(Code.INVALID_INPUT, f"the pattern {pattern!r} has an {cause}") from None
        return pattern[3:]
    regex = ".*".join(map(pl.escape_regex, pattern.split("*")))
    if "*" not in pattern:
        return regex
    # `post-*.xml` and `example.com/*` match after any slash.
    return f"(?:{ORIGIN_PATTERN}|^){regex}$" if pattern.startswith("/") else f"(?:^|/){regex}$"


class PatternIndex:
    """Matches many patterns in near-linear time: Aho-Corasick finds a required substring of each, then it is tested."""

    def __init__(self, patterns: list[str]) -> None:
        variants = [(index, texts) for index, text in enumerate(patterns) for texts in _list_required_substrings(text)]
        frequency = Counter(text for _, texts in variants for text in set(texts))
        anchors = [min(texts, key=lambda text: (frequency[text], -len(text)), default=None) for _, texts in variants]
        regexes = list(map(compile_pattern, patterns))
        rows = [(index, regexes[index], anchor) for (index, _), anchor in zip(variants, anchors, strict=True)]
        table = pl.DataFrame(rows, {"pattern": pl.UInt32, "regex": str, "anchor": str}, orient="row")
        table = table.with_columns(_fold_case(pl.col("anchor"))).unique(maintain_order=True)
        self._pattern_count = len(patterns)
        self._anchored, self._unanchored = table.drop_nulls("anchor"), table.filter(pl.col("anchor").is_null())
        max_fanout = max(Counter(filter(None, anchors)).values(), default=1)
        self._batch_size = min(_MAX_BATCH_SIZE, _MAX_CANDIDATE_PAIRS // max_fanout + 1)

    def find_matches(self, urls: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return whether each URL matches any pattern, and whether each pattern matches any URL."""
        url_matches = pl.repeat(False, len(urls), eager=True)
        pattern_matches = pl.repeat(False, self._pattern_count, eager=True)
        for pairs in self._iter_matching_pairs(urls.to_frame("url").with_row_index("row")):
            url_matches.scatter(pairs["row"].unique(), True)
            pattern_matches.scatter(pairs["pattern"].unique(), True)
        return url_matches, pattern_matches

    def _iter_matching_pairs(self, urls: pl.DataFrame) -> Iterator[pl.DataFrame]:
        url = pl.col("url")
        for group in self._unanchored.iter_slices(_MAX_ALTERNATIVES):
            matching = urls.filter(url.str.contains(_join_alternatives(group["regex"])))
            for pattern, regex, _ in group.iter_rows() if matching.height else ():
                yield matching.filter(url.str.contains(regex)).with_columns(pattern=pattern)
        anchors = self._anchored["anchor"].unique().implode()
        for batch in urls.iter_slices(self._batch_size) if self._anchored.height else ():
            found = batch.with_columns(anchor=_fold_case(url).str.extract_many(anchors, overlapping=True).list.unique())
            # Sorting by pattern lets Polars reuse each compiled regular expression.
            candidates = found.explode("anchor").join(self._anchored, on="anchor").sort("pattern")
            yield candidates.filter(url.str.contains(pl.col("regex")))


def _join_alternatives(regexes: Iterable[str]) -> str:
    """Groups lose their names, which must be unique in one expression."""
    return "|".join(f"(?:{re.sub(r'(?<!\\)\(\?P?<\w+>', '(', regex)})" for regex in regexes)


def _fold_case(texts: pl.Expr) -> pl.Expr:
    """Anchors ignore case, for `(?i)`. A final sigma depends on its context, and `(?i)s` matches a long s."""
    return texts.str.to_lowercase().str.replace_many({"\u03c2": "\u03c3", "\u017f": "s"})


def _list_required_substrings(pattern: str) -> list[list[str]]:
    """Return lists of substrings: every match contains all of one list. Unrecognized syntax gives an empty list."""
    if not pattern.startswith("re:"):
        return [list(filter(None, pattern.split("*")))]
    expression = pattern.removeprefix("re:").removeprefix("(?i)")
    if re.search(_NON_LITERAL_SYNTAX, expression):
        return [[]]
    # Beyond ASCII, the engine's case folding differs from `_fold_case`.
    run = "[!-~]+" if pattern.startswith("re:(?i)") else r"\S+"
    variants = expand_alternatives(expression, _MAX_VARIANTS)
    return [re.findall(run, " ".join(list_regex_literals(variant))) for variant in variants]
