"""The audit's own options, validated before the first request."""

from dataclasses import dataclass
from typing import Literal

from siteatlas.core.errors import Code, Option, SitemapError

type FailOn = Literal["error", "warning", "never"]
FAIL_ON_CHOICES = ("error", "warning", "never")
DEFAULT_CRAWLER = "Googlebot"
DEFAULT_MAX_DROP = 10.0


@dataclass(frozen=True)
class AuditOptions:
    select: list[str]
    ignore: list[str]
    fail_on: FailOn
    pages: bool
    sample: int | None
    max_pages: int | None
    """Set only if the caller passed it: the default limit of a crawl does not apply to `pages`."""
    rate: float | None
    crawler: str
    verified_hosts: list[str]
    max_drop: float

    def __post_init__(self) -> None:
        validate_fail_on(self.fail_on)
        for name, is_valid, expected in (
            ("sample", self.sample is None or (isinstance(self.sample, int) and self.sample >= 1), "an integer >= 1"),
            ("rate", self.rate is None or self.rate > 0, "a number of requests per second > 0"),
            ("max_drop", 0 <= self.max_drop <= 100, "a percentage from 0 to 100"),
            ("crawler", len(self.crawler.split()) == 1, "a robots.txt user agent token, such as Bingbot"),
        ):
            if not is_valid:
                raise SitemapError(Code.INVALID_INPUT, t"{Option(name)} must be {expected}, got {vars(self)[name]!r}")


def validate_fail_on(fail_on: str) -> None:
    if fail_on not in FAIL_ON_CHOICES:
        raise SitemapError(Code.INVALID_INPUT, t"{Option('fail_on')} must be error, warning or never, got {fail_on!r}")
