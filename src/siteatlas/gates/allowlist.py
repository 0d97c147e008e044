"""The allowlist of intended removals."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from siteatlas.comparison.data import DiffData, GateFailure
from siteatlas.comparison.provenance import read_first_locs
from siteatlas.core.decoding import decode_text
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.files import record_input
from siteatlas.core.text import format_count
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import extract_origins, strip_origins
from siteatlas.urls.patterns import PatternIndex, compile_pattern

# A pattern that matches both of these paths matches every page.
_PROBE_ORIGIN, _PROBE_PATHS = "https://zq7.invalid", ("/", "/zq7/x9")
_HEADING = re.compile(r"(?i)(?:\w+ )?(?:url|address|loc|path|page|pattern)s?")


class _AllowlistLine(NamedTuple):
    number: int
    text: str

    @property
    def is_page(self) -> bool:
        """A plain URL or path names one page, so `/a` does not allow `/about`. `/blog/` is a substring pattern."""
        is_directory = self.text.startswith("/") and self.text.endswith("/") and self.text != "/"
        return self.text.lower().startswith(("/", "http://", "https://")) and not ("*" in self.text or is_directory)

    def __str__(self) -> str:
        return f"line {self.number} ({self.text})"


class Allowlist:
    """Built from a file, or from a list of its lines."""

    def __init__(self, source: str | PathLike[str] | Sequence[str]) -> None:
        self._name, texts = (
            (str(source), _read_lines(Path(source))) if isinstance(source, str | PathLike) else ("allow", source)
        )
        lines = [_AllowlistLine(number, text) for number, text in enumerate(map(_parse_line, texts), 1) if text]
        # As a pattern, a heading such as `url` would allow every URL that contains the word.
        if self._name.lower().endswith((".csv", ".tsv")) and lines and _HEADING.fullmatch(lines[0].text):
            del lines[0]
        self._pages = [line for line in lines if line.is_page]
        self._patterns = [line for line in lines if not line.is_page]
        for line in self._patterns:
            try:
                compile_pattern(line.text)
            except SitemapError as error:
                raise SitemapError(error.code, f"line {line.number}: {error.reason}", self._name) from None
        self._index = PatternIndex([line.text for line in self._patterns])
        if reason := self._describe_universal_pattern(_PROBE_ORIGIN):
            raise SitemapError(Code.INVALID_INPUT, reason, self._name)

    def filter_removals(self, diff: DiffData, locs: pl.Series) -> tuple[pl.Series, list[GateFailure], list[str]]:
        """Return the `locs` that are not allowed, the failures of the allowlist itself, and notes."""

        def compute_keys(urls: pl.Series) -> pl.Series:
            return compute_url_keys(urls, diff.comparison.identity, diff.url_mapping.map_urls)

        keys = compute_keys(locs)
        paths = strip_origins(keys)
        pages = pl.Series([line.text for line in self._pages], dtype=pl.String).str.replace("^/", f"{_PROBE_ORIGIN}/")
        pages = compute_keys(pages).str.strip_prefix(_PROBE_ORIGIN)
        (loc_matches, loc_patterns), (key_matches, key_patterns) = map(self._index.find_matches, (locs, keys))
        is_allowed = keys.is_in(pages.implode()) | paths.is_in(pages.implode()) | loc_matches | key_matches
        is_used = pl.concat([pages.is_in(pl.concat([keys, paths]).implode()), loc_patterns | key_patterns])
        unused = sorted(line for line, used in zip([*self._pages, *self._patterns], is_used, strict=True) if not used)

        origins = extract_origins(compute_keys(read_first_locs(diff.after, 1))).drop_nulls()
        reasons = filter(None, map(self._describe_universal_pattern, origins))
        notes = [f"{self._name} allows {format_count(int(is_allowed.sum()), 'removal')}"] if is_allowed.any() else []
        if unused:
            overflow = f" and {len(unused) - 3:,} more" if len(unused) > 3 else ""
            notes.append(f"{self._name}: no removed page matches {', '.join(map(str, unused[:3]))}{overflow}")
        return locs.filter(~is_allowed), [GateFailure("allow", f"{self._name}: {reason}") for reason in reasons], notes

    def _describe_universal_pattern(self, origin: str) -> str | None:
        first, second = (self._index.find_matches(pl.Series([origin + path]))[1] for path in _PROBE_PATHS)
        if (indices := (first & second).arg_true()).is_empty():
            return None
        line = self._patterns[indices[0]]
        return f"{line} matches every page of the site, so the gate could never fail; name the pages or their directory"


def _parse_line(text: str) -> str:
    """Remove a comment, and the quotes that a spreadsheet or a user puts around a line."""
    text = re.sub(r"(?:^|\s)#.*", "", text).strip()
    return match[2].replace(match[1] * 2, match[1]).strip() if (match := re.fullmatch(r"([\"'])(.*)\1", text)) else text


def _read_lines(path: Path) -> list[str]:
    try:
        record_input(path)
        return decode_text(path.read_bytes()).splitlines()
    except OSError as error:
        code = Code.NOT_FOUND if isinstance(error, FileNotFoundError) else Code.INVALID_INPUT
        raise SitemapError(code, t"the {Option('allow')} file cannot be read: {error.strerror}", str(path)) from None
