"""The data of a diff, which the renderers read."""

from dataclasses import dataclass, field
from typing import Any

lazy import polars as pl

from siteatlas.comparison.options import ComparisonOptions
from siteatlas.comparison.url_mapping import UrlMapping
from siteatlas.core.errors import Problem
from siteatlas.core.results import ProblemReport
from siteatlas.model.scan import Scan
lazy from siteatlas.comparison.moves import MovePattern, Moves

type Frame = pl.DataFrame
type OptionalMoves = Moves | None


def _define_count(key: str) -> Any:
    return property(lambda summary: summary[key])


class DiffSummary(dict[str, int]):
    """The counts, with the keys of the JSON report. Each is also an attribute."""

    added: int = _define_count("added")
    removed: int = _define_count("removed")
    changed: int = _define_count("changed")
    unchanged: int = _define_count("unchanged")
    duplicates_before: int = _define_count("duplicatesBefore")
    duplicates_after: int = _define_count("duplicatesAfter")
    moved: int = _define_count("moved")
    unknown: int = _define_count("unknown")


@dataclass(frozen=True)
class GateFailure:
    gate: str
    message: str
    urls: tuple[str, ...] = ()
    """The first few failing pages."""
    reasons: tuple[str, ...] = ()
    """Why each of `urls` fails, if the gate has a reason per page."""

    def list_examples(self) -> list[tuple[str, str]]:
        """Return each of `urls` with its reason, which can be empty."""
        return list(zip(self.urls, self.reasons or [""] * len(self.urls), strict=True))


@dataclass(frozen=True)
class GateVerdict:
    """The result of the gates. If it is not `complete` it has not passed, even with no failures."""

    failures: tuple[GateFailure, ...] = ()
    complete: bool = True
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    """The problems of checking redirects."""
    lines_to_add: str = ""
    """The missing redirects, in the syntax of the file that was checked."""

    @property
    def passed(self) -> bool:
        return self.complete and not self.failures


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DiffData(ProblemReport):
    """Every table is in the order of its side, and every `loc` is as written."""

    before: Scan
    after: Scan
    added: Frame
    """Entries, as are `removed` and `unknown`."""
    removed: Frame
    """Its column `rolled_out` marks a page that only a feed or a news sitemap listed."""
    changed: Frame
    """`url` (normalized), `before` and `after` (the two entries, as structs), `fields` (the names that differ), and
    `rolled_out` (the compared entry came from a feed or a news sitemap, and no longer does)."""
    unchanged: int
    unknown: Frame
    """Pages that the other side can have in a document that was not read. `side` names the side that lists them."""
    duplicates_before: Frame
    """Every entry of each URL that is listed more than once, grouped by its normalized `url`."""
    duplicates_after: Frame
    unfiltered_after: Scan | None = None
    """AFTER without `include` and `exclude`, if either was given."""
    moves: OptionalMoves = None
    """One proposal per row of `removed`, or None if move detection was off. `to` and `alternatives` are as AFTER wrote
    them, so they can be on a preview's origin."""
    old_pages: Frame | None = None
    """The page table of BEFORE that move detection used, if any."""
    new_pages: Frame | None = None
    url_mapping: UrlMapping = field(default_factory=UrlMapping)
    comparison: ComparisonOptions = field(default_factory=ComparisonOptions)
    fields: tuple[str, ...] = ()
    """The fields that were compared."""
    bulk_lastmod_note: str | None = None
    """Set if nearly every lastmod changed."""
    comparison_problems: tuple[Problem, ...] = ()
    """The problems that belong to neither side's scan."""
    notes: tuple[str, ...] = ()
    verdict: GateVerdict | None = None
    """None if no gate was requested."""

    @property
    def problems(self) -> tuple[Problem, ...]:  # type: ignore[override]
        gate_problems = self.verdict.problems if self.verdict else ()
        return (*self.before.problems, *self.after.problems, *self.comparison_problems, *gate_problems)

    @property
    def passed(self) -> bool:
        """Whether the diff is complete and no gate failed."""
        return self.complete and (self.verdict is None or self.verdict.passed)

    @property
    def all_after_locs(self) -> pl.Series:
        return (self.after if self.unfiltered_after is None else self.unfiltered_after).entries["loc"]

    @property
    def moved(self) -> pl.DataFrame:
        """The proposals that have a target: `from`, `to`, `confidence`, `reason`, `status` and `rule`."""
        schema = {"from": str, "to": str, "confidence": float, "reason": str, "status": str, "rule": str}
        return self.moves.table.drop_nulls("to").select(*schema) if self.moves else pl.DataFrame(schema=schema)

    @property
    def rules(self) -> list[MovePattern]:
        return self.moves.rules if self.moves else []

    @property
    def summary(self) -> DiffSummary:
        return DiffSummary(
            added=self.added.height,
            removed=self.removed.height,
            changed=self.changed.height,
            unchanged=self.unchanged,
            duplicatesBefore=self.duplicates_before["url"].n_unique(),
            duplicatesAfter=self.duplicates_after["url"].n_unique(),
            moved=self.moves.table["to"].count() if self.moves else 0,
            unknown=self.unknown.height,
        )

    def count_pages(self, side: str) -> int:
        """Return the number of distinct URLs that `side`, "before" or "after", lists."""
        unmatched = self.removed if side == "before" else self.added
        return unmatched.height + self.changed.height + self.unchanged + int((self.unknown["side"] == side).sum())
