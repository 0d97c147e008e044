"""The hreflang, image, video and news records.

Each field is declared once, with its XPath, in the schema's order. The reader's grammar and stylesheets and the
table's column types are derived from these declarations.
"""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple

NAMESPACES = {
    "sm": "http://www.sitemaps.org/schemas/sitemap/0.9",
    "xhtml": "http://www.w3.org/1999/xhtml",
    "image": "http://www.google.com/schemas/sitemap-image/1.1",
    "video": "http://www.google.com/schemas/sitemap-video/1.1",
    "news": "http://www.google.com/schemas/sitemap-news/0.9",
}
TEXT_FIELDS = ("loc", "lastmod", "changefreq", "priority")


class FieldSpec(NamedTuple):
    """A field and its XPath. `item` is `str` or a record type if the field repeats."""

    name: str
    path: str
    item: type | None = None


def _declare_text(path: str) -> Any:
    return field(default=None, metadata={"path": path})


def _declare_list(path: str, item: type) -> Any:
    return field(default=(), metadata={"path": path, "item": item})


@dataclass(frozen=True, slots=True)
class Alternate:
    rel: str | None = _declare_text("@rel")
    hreflang: str | None = _declare_text("@hreflang")
    href: str | None = _declare_text("@href")
    media: str | None = _declare_text("@media")


@dataclass(frozen=True, slots=True)
class Image:
    loc: str | None = _declare_text("image:loc")
    caption: str | None = _declare_text("image:caption")
    geo_location: str | None = _declare_text("image:geo_location")
    title: str | None = _declare_text("image:title")
    license: str | None = _declare_text("image:license")


@dataclass(frozen=True, slots=True)
class VideoSegment:
    loc: str | None = _declare_text(".")
    duration: str | None = _declare_text("@duration")


@dataclass(frozen=True, slots=True)
class VideoPrice:
    amount: str | None = _declare_text(".")
    currency: str | None = _declare_text("@currency")
    type: str | None = _declare_text("@type")
    resolution: str | None = _declare_text("@resolution")


@dataclass(frozen=True, slots=True)
class VideoId:
    value: str | None = _declare_text(".")
    type: str | None = _declare_text("@type")


@dataclass(frozen=True, slots=True)
class Video:
    thumbnail_loc: str | None = _declare_text("video:thumbnail_loc")
    title: str | None = _declare_text("video:title")
    description: str | None = _declare_text("video:description")
    content_loc: str | None = _declare_text("video:content_loc")
    player_loc: str | None = _declare_text("video:player_loc")
    player_allow_embed: str | None = _declare_text("video:player_loc/@allow_embed")
    player_autoplay: str | None = _declare_text("video:player_loc/@autoplay")
    duration: str | None = _declare_text("video:duration")
    expiration_date: str | None = _declare_text("video:expiration_date")
    rating: str | None = _declare_text("video:rating")
    content_segments: tuple[VideoSegment, ...] = _declare_list("video:content_segment_loc", VideoSegment)
    view_count: str | None = _declare_text("video:view_count")
    publication_date: str | None = _declare_text("video:publication_date")
    tags: tuple[str, ...] = _declare_list("video:tag", str)
    category: str | None = _declare_text("video:category")
    family_friendly: str | None = _declare_text("video:family_friendly")
    restriction: str | None = _declare_text("video:restriction")
    restriction_relationship: str | None = _declare_text("video:restriction/@relationship")
    gallery_loc: str | None = _declare_text("video:gallery_loc")
    gallery_title: str | None = _declare_text("video:gallery_loc/@title")
    prices: tuple[VideoPrice, ...] = _declare_list("video:price", VideoPrice)
    requires_subscription: str | None = _declare_text("video:requires_subscription")
    uploader: str | None = _declare_text("video:uploader")
    uploader_info: str | None = _declare_text("video:uploader/@info")
    tvshow_title: str | None = _declare_text("video:tvshow/video:show_title")
    tvshow_video_type: str | None = _declare_text("video:tvshow/video:video_type")
    tvshow_episode_title: str | None = _declare_text("video:tvshow/video:episode_title")
    tvshow_season_number: str | None = _declare_text("video:tvshow/video:season_number")
    tvshow_episode_number: str | None = _declare_text("video:tvshow/video:episode_number")
    tvshow_premier_date: str | None = _declare_text("video:tvshow/video:premier_date")
    platform: str | None = _declare_text("video:platform")
    platform_relationship: str | None = _declare_text("video:platform/@relationship")
    live: str | None = _declare_text("video:live")
    ids: tuple[VideoId, ...] = _declare_list("video:id", VideoId)


@dataclass(frozen=True, slots=True)
class News:
    publication_name: str | None = _declare_text("news:publication/news:name")
    publication_language: str | None = _declare_text("news:publication/news:language")
    access: str | None = _declare_text("news:access")
    genres: str | None = _declare_text("news:genres")
    publication_date: str | None = _declare_text("news:publication_date")
    title: str | None = _declare_text("news:title")
    keywords: str | None = _declare_text("news:keywords")
    stock_tickers: str | None = _declare_text("news:stock_tickers")


EXTENSIONS = (
    FieldSpec("alternates", "xhtml:link", Alternate),
    FieldSpec("images", "image:image", Image),
    FieldSpec("videos", "video:video", Video),
    FieldSpec("news", "news:news", News),
)


@cache
def get_field_specs(item: type) -> tuple[FieldSpec, ...]:
    """Return the fields of a record type. `str` counts as a record whose one field is the element itself."""
    if item is str:
        return (FieldSpec("text", "."),)
    return tuple(FieldSpec(member.name, **member.metadata) for member in fields(item))


@dataclass(slots=True)
class ElementSpec:
    """An XML element, with its attributes and its children in the schema's order."""

    name: str
    repeats: bool = False
    attributes: list[str] = field(default_factory=list)
    children: dict[str, ElementSpec] = field(default_factory=dict)

    def get_descendant(self, path: str) -> ElementSpec:
        element = self
        for name in filter(None, path.strip(".").split("/")):
            element = element.children[name]
        return element


def _add_fields(record: ElementSpec, item: type | None) -> ElementSpec:
    for spec in get_field_specs(item) if item else ():
        path, _, attribute = spec.path.partition("@")
        element = record
        for name in filter(None, path.strip(".").split("/")):
            element = element.children.setdefault(name, ElementSpec(name, repeats=spec.item is not None))
        if attribute:
            element.attributes.append(attribute)
        _add_fields(element, spec.item)
    return record


EXTENSION_ELEMENTS = {spec.name: _add_fields(ElementSpec(spec.path, repeats=True), spec.item) for spec in EXTENSIONS}
"""The element tree of each extension column."""
