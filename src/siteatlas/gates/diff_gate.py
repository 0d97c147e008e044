"""The gates of a diff: the conditions that fail a build."""

import asyncio
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
lazy from fractions import Fraction

lazy import polars as pl

from siteatlas.comparison.data import GateFailure, GateVerdict
from siteatlas.comparison.options import ComparisonOptions, split_names
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, Strings
from siteatlas.core.text import format_count
from siteatlas.model.scan import FEED_KINDS
from siteatlas.redirects import PLATFORMS
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.gates.allowlist import Allowlist
lazy from siteatlas.migration.gate import find_unredirected
lazy from siteatlas.migration.origin_mode import require_origin_mode

_ANY_GATES = ("removed", "added", "changed", "duplicates")
GATE_NAMES = (*_ANY_GATES, "any", "unredirected")
_MAX_EXAMPLES = 10


@dataclass(frozen=True)
class DiffGate:
    """The keywords of `diff` that define a failure. They are validated on construction, before any read."""

    fail_on: Strings = ()
    max_removed: int | str | None = None
    allow: Strings | os.PathLike[str] | None = None
    redirects: str | os.PathLike[str] | None = None
    platform: str | None = None

    def __post_init__(self) -> None:
        _ = self.gates, self._allowlist, self._compute_tolerance(0)
        if self.platform not in (None, *PLATFORMS):
            reason = t"{Option('platform')} must be {' or '.join(PLATFORMS)}, got {self.platform!r}"
            raise SitemapError(Code.INVALID_INPUT, reason)
        if self.redirects is not None and not Path(self.redirects).exists():
            raise SitemapError(Code.NOT_FOUND, t"no such file, for {Option('redirects')}", str(self.redirects) or '""')

    @cached_property
    def gates(self) -> frozenset[str]:
        """An option that has a meaning for only one gate enables that gate."""
        names = set(split_names(self.fail_on))
        if unknown := sorted(names - set(GATE_NAMES)):
            reason = t"{Option('fail_on')} has no gate {unknown[0]!r}: choose from {', '.join(GATE_NAMES)}"
            raise SitemapError(Code.INVALID_INPUT, reason)
        names |= set(_ANY_GATES) if "any" in names else set()
        names |= {"unredirected"} if self.redirects is not None else set()
        names |= {"removed"} if self.max_removed is not None or (self.allow is not None and not names) else set()
        return frozenset(names - {"any"})

    def check_origins(self, origins: Collection[str | None], comparison: ComparisonOptions) -> None:
        if "unredirected" in self.gates:
            require_origin_mode(origins, preview=comparison.preview, domain_move=comparison.domain_move)

    async def evaluate_diff(self, diff: Diff, options: Options) -> GateVerdict | None:
        """Return None if no gate is enabled. `options` apply to the requests that check redirects."""
        if not self.gates:
            return None
        verdict, removed = await asyncio.to_thread(self._evaluate_offline_gates, diff)
        if "unredirected" not in self.gates:
            return verdict
        unredirected = await find_unredirected(
            diff,
            removed,
            options,
            redirects=None if self.redirects is None else Path(self.redirects),
            platform=self.platform,
            preview=diff.comparison.preview,
            domain_move=diff.comparison.domain_move,
        )
        failures = _build_failures("unredirected", unredirected.urls, "removed with no redirect", unredirected.reasons)
        return replace(
            verdict,
            failures=(*verdict.failures, *failures),
            complete=verdict.complete and unredirected.complete,
            notes=(*verdict.notes, *unredirected.notes),
            problems=unredirected.problems,
            lines_to_add=unredirected.lines,
        )

    def _evaluate_offline_gates(self, diff: Diff) -> tuple[GateVerdict, pl.Series]:
        """Return the verdict of the gates that need no request, and the removals that are not exempt."""
        removed, failures = diff.removed["loc"].filter(~diff.removed["rolled_out"]), self._check_empty_inputs(diff)
        notes: list[str] = []
        if self._allowlist:
            removed, allowlist_failures, notes = self._allowlist.filter_removals(diff, removed)
            failures += allowlist_failures
        if "removed" in self.gates and len(removed) > self._compute_tolerance(page_count := diff.count_pages("before")):
            excess = f" ({len(removed) / page_count:.2%}), over {Option('max_removed', self.max_removed)}"
            failures += _build_failures("removed", removed, "removed" + ("" if self.max_removed is None else excess))
        if "added" in self.gates:
            failures += _build_failures("added", diff.added["loc"], "added")
        if "changed" in self.gates:
            failures += _build_failures("changed", diff.changed["url"].filter(~diff.changed["rolled_out"]), "changed")
        if "duplicates" in self.gates:
            duplicates = diff.duplicates_after["url"].unique(maintain_order=True)
            failures += _build_failures("duplicates", duplicates, "listed more than once in AFTER")
        return GateVerdict(tuple(failures), diff.complete, tuple(notes)), removed

    def _check_empty_inputs(self, diff: Diff) -> list[GateFailure]:
        """A gate with no input fails, unless all entries come from feeds or news sitemaps, which can be empty."""
        sides = {"before": diff.before, "after": diff.after}
        documents = [document for scan in sides.values() for document in scan.documents if document.entries]
        only_rolling = documents and all(item.has_news or item.kind in FEED_KINDS for item in documents)
        empty = [
            name.upper() for name, scan in sides.items() if scan.complete and not (diff.count_pages(name) or len(scan))
        ]
        if empty and not only_rolling:
            subject = " and ".join(empty)
            filters = " that pass the filters" if diff.comparison.include or diff.comparison.exclude else ""
            message = f"{subject} {'list' if len(empty) > 1 else 'lists'} no URLs{filters}"
        elif self.gates == {"changed"} and diff.complete and not (diff.fields and diff.changed.height + diff.unchanged):
            message = f"the sides have no {'page' if diff.fields else 'field'} in common to compare"
        else:
            return []
        return [GateFailure("empty", f"{message}, so the gate cannot pass")]

    def _compute_tolerance(self, page_count: int) -> int:
        """Return how many of `page_count` pages may be removed."""
        text = "0" if self.max_removed is None else str(self.max_removed).strip()
        if re.fullmatch(r"[0-9]{1,18}", text):
            return int(text)
        if (share := re.fullmatch(r"([0-9]{1,3}|[0-9]{0,3}\.[0-9]{1,9}) ?%", text)) and Fraction(share[1]) <= 100:
            return Fraction(share[1]) * page_count // 100
        reason = t"{Option('max_removed')} takes a number of pages (25) or a share up to 100% (0.5%), got {text!r}"
        raise SitemapError(Code.INVALID_INPUT, reason)

    @cached_property
    def _allowlist(self) -> Allowlist | None:
        return None if self.allow is None else Allowlist(self.allow)


def _build_failures(gate: str, urls: pl.Series, description: str, reasons: Iterable[str] = ()) -> list[GateFailure]:
    message = f"{format_count(len(urls), 'page')} {description}"
    return (
        [GateFailure(gate, message, tuple(urls.head(_MAX_EXAMPLES)), tuple(islice(reasons, _MAX_EXAMPLES)))]
        if len(urls)
        else []
    )
