"""Rules for the image and video extensions."""

import polars as pl

from siteatlas.audit.entry_batch import ABSOLUTE_URL, EntryBatch
from siteatlas.audit.iso_codes import is_region_code
from siteatlas.audit.rule import CheckResults, RuleGroup, select_occurrences, select_violations
from siteatlas.model.dates import parse_timestamps
from siteatlas.model.protocol import MAX_ENTRY_IMAGES, PORTABLE_DATE_PATTERN
from siteatlas.urls.normalization import compute_url_keys

_MEDIA_URL = r"^(?i:https?|ftp)://[^/\s?#]"
_PAGE_OR_FLASH_URL = r"(?i)^[^?#]*\.(?:html?|swf)(?:[?#]|$)"
_INTEGER, _DECIMAL = r"^\+?[0-9]+$", r"^\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+)$"
image_group, video_group = RuleGroup("image", "Image", "images"), RuleGroup("video", "Video", "videos")


@image_group.declare_rule(
    "image-loc-invalid",
    "error",
    "An image has no absolute URL",
    why="Google ignores the image.",
    fix="Give each <image:image> an <image:loc> with scheme and host.",
    source="image",
).add_batch_check
def _check_image_loc(batch: EntryBatch) -> CheckResults:
    url = pl.col("item_loc").fill_null("no <image:loc>")
    yield select_occurrences(batch.images, ~url.str.contains(ABSOLUTE_URL), url)


@image_group.declare_rule(
    "image-too-many",
    "error",
    f"An entry has more than {MAX_ENTRY_IMAGES:,} images",
    why="This is Google's limit for one page.",
    fix="List only the most important images.",
    source="image",
).add_batch_check
def _check_image_count(batch: EntryBatch) -> CheckResults:
    count = pl.col("images").list.len()
    yield select_occurrences(batch.entries, count > MAX_ENTRY_IMAGES, pl.format("{} images", count))


@image_group.declare_rule(
    "image-tag-deprecated",
    "info",
    "An image has a deprecated element",
    why="Google no longer reads caption, geo_location, title or license.",
    fix="Remove them to reduce the file size, and put the text in the page.",
    source="image",
).add_batch_check
def _check_image_deprecated(batch: EntryBatch) -> CheckResults:
    names = ("caption", "geo_location", "title", "license")
    yield select_violations(batch.images, {name: pl.col(name).is_not_null() for name in names})


@video_group.declare_rule(
    "video-required-missing",
    "error",
    "A video lacks a required element",
    why="Google ignores the video.",
    fix="Add thumbnail_loc, title, description, and content_loc or player_loc.",
    source="video",
).add_batch_check
def _check_video_required(batch: EntryBatch) -> CheckResults:
    conditions = {name: pl.col(name).is_null() for name in ("thumbnail_loc", "title", "description")}
    conditions["content_loc or player_loc"] = pl.coalesce("content_loc", "player_loc").is_null()
    yield select_violations(batch.videos, conditions, "no ")


@video_group.declare_rule(
    "video-loc-is-page",
    "error",
    "A video's URL equals its page's URL",
    why="Google requires the URL of the media file or of the player, and otherwise ignores the video.",
    fix="Set content_loc to the media file, or player_loc to the embedded player.",
    source="video",
).add_batch_check
def _check_video_loc(batch: EntryBatch) -> CheckResults:
    videos, names = batch.videos, ("content_loc", "player_loc")
    page_keys = batch.keys.gather(videos["entry"])
    conditions = {name: pl.lit(compute_url_keys(videos[name].fill_null("")) == page_keys) for name in names}
    yield select_violations(videos, conditions)


@video_group.declare_rule(
    "video-value-invalid",
    "error",
    "A video has a value that Google does not accept",
    why="Google ignores the value or the video. An overlong title violates only the schema, so it is a warning.",
    fix="Use a value in the range that the finding gives.",
    source="video",
).add_batch_check
def _check_video_values(batch: EntryBatch) -> CheckResults:
    videos = batch.videos
    regions = videos["restriction"].str.extract_all(r"\S+")
    unknown_regions = [code for code in regions.explode().drop_nulls().unique() if not is_region_code(code)]
    has_unknown_region = pl.lit(regions).list.eval(pl.element().is_in(unknown_regions)).list.any()
    conditions = {
        **{
            f"{name} is not an absolute HTTP or FTP URL": _is_mismatch(name, _MEDIA_URL)
            for name in ("thumbnail_loc", "content_loc", "player_loc")
        },
        "content_loc is a page or Flash, not a media file": pl.col("content_loc").str.contains(_PAGE_OR_FLASH_URL),
        "description is over 2,048 characters": pl.col("description").str.len_chars() > 2048,
        "duration is not 1 to 28800 seconds": _is_out_of_range("duration", _INTEGER, 1, 28_800),
        "rating is not 0.0 to 5.0": _is_out_of_range("rating", _DECIMAL, 0, 5),
        "view_count is not an integer": _is_mismatch("view_count", _INTEGER),
        **{
            f"{name} is not a date, or a time with seconds and zone": is_invalid_date(
                videos[name], PORTABLE_DATE_PATTERN
            )
            for name in ("publication_date", "expiration_date")
        },
        **{
            f"{name} is not yes or no": _is_mismatch(name, "^(?:yes|Yes|YES|no|No|NO)$")
            for name in ("family_friendly", "requires_subscription", "live")
        },
        "restriction is not a space-separated list of ISO 3166 codes": has_unknown_region,
        "platform is not web, mobile or tv": _is_mismatch("platform", r"^(?:(?:web|mobile|tv)(?:\s+|$))+$"),
        **{
            f'{name} lacks relationship="allow" or "deny"': pl.col(name).is_not_null()
            & ~pl.col(f"{name}_relationship").is_in(["allow", "deny"]).fill_null(False)
            for name in ("restriction", "platform")
        },
        "uploader is over 255 characters": pl.col("uploader").str.len_chars() > 255,
        "uploader info is not on the page's domain": _extract_domain("uploader_info") != _extract_domain("loc"),
        "more than 32 tags": pl.col("tags").list.len() > 32,
    }
    yield select_violations(videos, conditions)
    length, message = pl.col("title").str.len_chars(), "A video's title is over 100 characters"
    detail = pl.format("{} characters", length)
    yield select_occurrences(videos, length > 100, detail, severity="warning", message=message)


@video_group.declare_rule(
    "video-expired",
    "warning",
    "A video's expiration_date is in the past",
    why="Google does not show an expired video.",
    fix="Remove the video from the sitemap or, if it is still available, remove the date.",
    source="video",
).add_batch_check
def _check_video_expiration(batch: EntryBatch) -> CheckResults:
    is_expired = parse_timestamps(batch.videos["expiration_date"]) < batch.now
    yield select_occurrences(batch.videos, is_expired, pl.col("expiration_date"))


@video_group.declare_rule(
    "video-tag-deprecated",
    "info",
    "A video has a deprecated element or attribute",
    why="Google no longer reads category, gallery_loc, price, tvshow, autoplay or allow_embed.",
    fix="Remove them to reduce the file size.",
    source="video",
).add_batch_check
def _check_video_deprecated(batch: EntryBatch) -> CheckResults:
    conditions = {
        **{name: pl.col(name).is_not_null() for name in ("category", "gallery_loc")},
        **{name: pl.col(f"player_{name}").is_not_null() for name in ("autoplay", "allow_embed")},
        "price": pl.col("prices").list.len() > 0,
        "tvshow": pl.any_horizontal(pl.col("^tvshow_.*$").is_not_null()),
    }
    yield select_violations(batch.videos, conditions)


def is_invalid_date(dates: pl.Series, pattern: str) -> pl.Expr:
    return pl.lit(dates.is_not_null() & (~dates.str.contains(pattern) | parse_timestamps(dates).is_null()))


def _is_mismatch(column: str, pattern: str) -> pl.Expr:
    return ~pl.col(column).str.contains(pattern)


def _is_out_of_range(column: str, pattern: str, minimum: float, maximum: float) -> pl.Expr:
    return _is_mismatch(column, pattern) | ~pl.col(column).cast(pl.Float64, strict=False).is_between(minimum, maximum)


def _extract_domain(column: str) -> pl.Expr:
    """Return the last two labels of each URL's host."""
    return pl.col(column).str.to_lowercase().str.extract(r"^[^/]*//(?:[^/?#:]*\.)?([^/?#:.]+\.[^/?#:.]+)(?:[/?#:]|$)")
