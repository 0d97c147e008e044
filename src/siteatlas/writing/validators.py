"""The values that the schemas allow in each field. A validator normalizes a variant, or returns null if it cannot."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from siteatlas.model.dates import parse_timestamps
from siteatlas.model.extensions import Alternate, Image, News, Video, VideoId, VideoPrice, VideoSegment
from siteatlas.model.protocol import DAY_PATTERN, FREQUENCIES, MAX_ENTRY_IMAGES, PORTABLE_DATE_PATTERN
from siteatlas.parsing.tables.values import normalize_priorities
from siteatlas.urls.columns import update_where

type Normalizer = Callable[[pl.Series], pl.Series]


class FieldValidator(NamedTuple):
    expected: str
    normalize: Normalizer


_ZONED_TIME = r"(?i)[0-9]:[0-9]{2}(?:\.[0-9]+)? ?(?:[+-][0-9]{2}(?::?[0-9]{2})?|Z|UTC?|GMT|[ECMP][SD]T)$"


def normalize_dates(texts: pl.Series, timestamps: pl.Series | None = None) -> pl.Series:
    """No day or zone is invented: `2026-05` becomes null, and a time with no zone is reduced to its date."""
    is_invalid = (parse_timestamps(texts) if timestamps is None else timestamps).is_null()
    texts = texts.set(is_invalid, None) if is_invalid.sum() > texts.null_count() else texts
    return update_where(texts, ~texts.str.contains(PORTABLE_DATE_PATTERN), _reformat_dates)


def _reformat_dates(texts: pl.Series) -> pl.Series:
    text, timestamp = pl.col("text"), pl.col("timestamp")
    repaired = (
        text.str.to_uppercase()
        .str.replace(rf"^({DAY_PATTERN})[T ]([0-9]{{2}}:[0-9]{{2}}) ?([Z+-])", "${1}T${2}:00${3}")
        .str.replace(rf"^({DAY_PATTERN}) ", "${1}T")
        .str.replace(r" ?([+-][0-9]{2}):?([0-9]{2})$", "${1}:${2}")
    )
    reformatted = (
        pl.when(repaired.str.contains(PORTABLE_DATE_PATTERN))
        .then(repaired)
        .when(text.str.contains(_ZONED_TIME))
        .then(timestamp.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
        .when(text.str.contains(f"^{DAY_PATTERN}"))
        .then(text.str.head(10))
        .when(~text.str.contains(r"^[0-9]{4}(?:-[0-9]{2})?$"))
        .then(timestamp.dt.to_string("%Y-%m-%d"))
    )
    return pl.DataFrame({"text": texts, "timestamp": parse_timestamps(texts)}).select(reformatted).to_series()


def _keep_valid(texts: pl.Series, is_valid: pl.Series) -> pl.Series:
    return texts.set(~is_valid.fill_null(False), None)


def _match_pattern(expected: str, regex: str, repair: Normalizer = lambda texts: texts) -> FieldValidator:
    anchored = f"^(?:{regex})$"

    def repair_values(texts: pl.Series) -> pl.Series:
        texts = repair(texts.str.strip_chars())
        return _keep_valid(texts, texts.str.contains(anchored))

    return FieldValidator(expected, lambda texts: update_where(texts, ~texts.str.contains(anchored), repair_values))


def _match_one_of(*words: str, extra_pattern: str = "") -> FieldValidator:
    return _match_pattern(
        f"one of {', '.join(words)}", "|".join(words) + extra_pattern, lambda texts: texts.str.to_lowercase()
    )


def _match_number(expected: str, minimum: float, maximum: float, *, is_integer: bool = True) -> FieldValidator:
    if is_integer:
        syntax = _match_pattern("", r"\+?[0-9]{1,18}", lambda texts: texts.str.replace(r"\.0*$", ""))
    else:
        syntax = _match_pattern("", r"\+?(?:[0-9]{1,3}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})", normalize_priorities)

    def normalize_numbers(texts: pl.Series) -> pl.Series:
        texts = syntax.normalize(texts)
        return _keep_valid(texts, texts.cast(pl.Float64, strict=False).is_between(minimum, maximum))

    return FieldValidator(expected, normalize_numbers)


def _normalize_booleans(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().replace({"true": "yes", "false": "no"})


def _normalize_news_languages(texts: pl.Series) -> pl.Series:
    codes = texts.str.to_lowercase().str.replace_all("_", "-").replace({"zh-hans": "zh-cn", "zh-hant": "zh-tw"})
    return update_where(codes, ~codes.is_in(["zh-cn", "zh-tw"]), lambda others: others.str.replace("-.*", ""))


def _normalize_separators(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(r"[\s,]+", " ")


DATE = FieldValidator("a full date, such as 2026-05-31 or 2026-05-31T12:00:00Z", normalize_dates)
CHANGEFREQ = _match_one_of(*FREQUENCIES)
PRIORITY = _match_number("a number from 0.0 to 1.0", 0, 1, is_integer=False)
_YES_NO = _match_pattern("yes or no", "yes|Yes|YES|no|No|NO", _normalize_booleans)
_RELATIONSHIP = _match_one_of("allow", "deny")
_SECONDS = _match_number("1 to 28,800 seconds", 1, 28_800)
_ORDINAL = _match_number("an integer from 1", 1, 1e18)
_GENRE = "(?:PressRelease|Satire|Blog|OpEd|Opinion|UserGenerated)"
_TICKER = r"[\pL\pN]+:[\pL\pN]+"

VALIDATORS: dict[type, dict[str, FieldValidator]] = {
    Alternate: {
        "rel": _match_pattern("a link type", r"[A-Za-z0-9._:-]+(?: +[A-Za-z0-9._:-]+)*"),
        "hreflang": _match_pattern(
            "a language code", "[A-Za-z]{1,8}(?:-[A-Za-z0-9]{1,8})*", lambda texts: texts.str.replace_all("_", "-")
        ),
        "media": _match_pattern("a list of media queries", "[^,]+(?:,[^,]+)*"),
    },
    Video: {
        **dict.fromkeys(("player_allow_embed", "family_friendly", "requires_subscription", "live"), _YES_NO),
        **dict.fromkeys(("expiration_date", "publication_date", "tvshow_premier_date"), DATE),
        **dict.fromkeys(("restriction_relationship", "platform_relationship"), _RELATIONSHIP),
        **dict.fromkeys(("tvshow_season_number", "tvshow_episode_number"), _ORDINAL),
        "duration": _SECONDS,
        "rating": _match_number("a number from 0.0 to 5.0", 0, 5, is_integer=False),
        "view_count": _match_number("an integer", 0, 1e18),
        "restriction": _match_pattern(
            "a list of country codes",
            "[A-Z]{2}(?: +[A-Z]{2})*",
            lambda texts: _normalize_separators(texts).str.to_uppercase(),
        ),
        "platform": _match_pattern(
            "a list of web, mobile and tv",
            "(?:web|mobile|tv)(?: (?:web|mobile|tv))*",
            lambda texts: _normalize_separators(texts).str.to_lowercase(),
        ),
        "tvshow_video_type": _match_one_of("full", "preview", "clip", "interview", "news", "other"),
    },
    VideoSegment: {"duration": _SECONDS},
    VideoPrice: {
        "currency": _match_pattern("a currency code", "[A-Z]{3}", lambda texts: texts.str.to_uppercase()),
        "type": _match_one_of("purchase", "rent", extra_pattern="|PURCHASE|RENT"),
        "resolution": _match_one_of("sd", "hd", extra_pattern="|SD|HD"),
    },
    VideoId: {"type": _match_one_of("tms:series", "tms:program", "rovi:series", "rovi:program", "freebase", "url")},
    News: {
        "publication_language": _match_pattern("a language code", "zh-cn|zh-tw|[a-z]{2,3}", _normalize_news_languages),
        "access": _match_pattern(
            "Subscription or Registration", "Subscription|Registration", lambda texts: texts.str.to_titlecase()
        ),
        "genres": _match_pattern("a list of Google's genres", f"{_GENRE}(?:, *{_GENRE})*"),
        "publication_date": DATE,
        "stock_tickers": _match_pattern("up to five tickers, such as NASDAQ:AMAT", f"{_TICKER}(?:, *{_TICKER}){{0,4}}"),
    },
}
URL_FIELDS = {
    *("href", "loc", "license", "thumbnail_loc", "content_loc", "player_loc", "gallery_loc", "uploader_info"),
}
MAX_LENGTHS: dict[type, dict[str, int]] = {Video: {"title": 100, "description": 2048, "category": 256, "uploader": 255}}
MAX_ITEM_COUNTS = {"images": MAX_ENTRY_IMAGES, "news": 1, "tags": 32}

# A record needs one field of each group.
REQUIRED_FIELDS: dict[type, list[tuple[str, ...]]] = {
    str: [("text",)],
    Alternate: [("href",), ("hreflang", "media")],
    Image: [("loc",)],
    Video: [("thumbnail_loc",), ("title",), ("description",), ("content_loc", "player_loc")],
    VideoSegment: [("loc",)],
    VideoPrice: [("amount",)],
    VideoId: [("value",), ("type",)],
    News: [("publication_name",), ("publication_language",), ("publication_date",), ("title",)],
}
# An optional element is written only if it has each of these fields.
REQUIRED_ELEMENT_FIELDS = {
    "video:player_loc": ("player_loc",),
    "video:gallery_loc": ("gallery_loc",),
    "video:restriction": ("restriction_relationship",),
    "video:platform": ("platform_relationship",),
    "video:tvshow": ("tvshow_title", "tvshow_video_type"),
}
