"""The origins of the two sides of a migration."""

from typing import NamedTuple

import polars as pl

from siteatlas.migration.origin_mode import require_origin_mode
from siteatlas.urls.origins import canonicalize_origins
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.comparison.url_mapping import get_effective_origin

_ORIGIN_SAMPLE_SIZE = 2000


class SiteOrigins(NamedTuple):
    """The origins that each side lists, most frequent first. A bare path has the empty origin."""

    before: list[str]
    after: list[str]
    previews: list[str]
    """The origins of AFTER that stand for `primary`."""

    @property
    def primary(self) -> str:
        return self.before[0] if self.before else ""

    @property
    def trusted(self) -> set[str]:
        return {*self.before, *(origin.replace("http://", "https://") for origin in self.before)}


def find_site_origins(diff: Diff, *, preview: bool, domain_move: bool) -> SiteOrigins:
    """The URLs count as well as the sources: a build directory has no origin, but may list those of a preview."""
    require_origin_mode((diff.before.origin, diff.after.origin), preview=preview, domain_move=domain_move)
    old, new = rank_origins(diff.before.entries["loc"]), rank_origins(diff.after.entries["loc"])
    previews = [origin for origin in {*new[:1], get_effective_origin(diff.after)} - {*old} if origin and preview]
    origins = SiteOrigins(old, new, previews)
    if old and new and new[0] not in {*origins.trusted, ""}:
        require_origin_mode((origins.primary, new[0]), preview=preview, domain_move=domain_move)
    return origins


def rank_origins(urls: pl.Series) -> list[str]:
    sample = canonicalize_origins(urls.gather_every(len(urls) // _ORIGIN_SAMPLE_SIZE + 1)).fill_null("").alias("origin")
    return sample.value_counts().sort("count", "origin", descending=[True, False])["origin"].to_list()
