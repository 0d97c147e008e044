"""The argument of every `on_progress` callback."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class Stage(StrEnum):
    """What a job is working on. Except for `WAITING`, the value is the unit of `completed` and `total`."""

    SITEMAPS = "sitemaps"
    PAGES = "pages"
    REDIRECTS = "redirects"
    SITES = "sites"
    URLS = "URLs"
    WAITING = "waiting"


@dataclass(frozen=True, slots=True)
class ProgressEvent:
    stage: Stage
    completed: int = 0
    total: int | None = None
    """None while it is unknown."""
    url_count: int | None = None
    """The number of URLs read so far, if the stage reads sitemaps."""
    detail: str = ""
    """Further text for a person. For `WAITING`, the cause and the duration."""
    result: object = None
    """The item that has just finished, in a job that reports its items one by one."""


type ProgressCallback = Callable[[ProgressEvent], object]
