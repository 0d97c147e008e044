"""The row of the `sites` table that describes the scan of one site."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from siteatlas.batch.layout import SiteOutcome
from siteatlas.batch.sites import SiteInput
from siteatlas.core.errors import Problem
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.text import escape_unprintable
from siteatlas.model.scan import DocumentInfo, DocumentStatus

_MAX_LISTED = 50
type SiteRow = dict[str, Any]


def build_site_row(
    site: SiteInput,
    problems: Sequence[Problem] = (),
    *,
    failure: Problem | None = None,
    url_count: int = 0,
    documents: Sequence[DocumentInfo] = (),
    disallowed_urls: Iterable[str] = (),
    notes: Sequence[str] = (),
    seconds: float = 0.0,
) -> SiteRow:
    """`failure` is the error that ended the scan, if there was one."""
    if failure and not any(problem.reason == failure.reason for problem in problems):
        problems = [*problems, failure]
    # A document that robots.txt disallows is skipped on purpose, so it is not lost.
    problems = [replace(p, lost=False) if p.kind == ProblemKind.ROBOTS_DISALLOWED else p for p in problems]
    problems.sort(key=lambda problem: not problem.lost)
    lost = problems[0] if problems and problems[0].lost else None
    disallowed = next((problem for problem in problems if problem.kind == ProblemKind.ROBOTS_DISALLOWED), None)
    if failure and (lost or failure.kind != ProblemKind.ROBOTS_DISALLOWED):
        outcome, cause = SiteOutcome.FAILED, lost or failure
    elif lost:
        outcome, cause = SiteOutcome.INCOMPLETE if url_count else SiteOutcome.FAILED, lost
    elif disallowed and not url_count:
        outcome, cause = SiteOutcome.DISALLOWED, disallowed
    else:
        outcome, cause = SiteOutcome.COMPLETE, None
    return {
        "site": site.name,
        "address": site.key,
        "outcome": outcome.value,
        "code": cause and cause.code.value,
        "reason": cause and escape_unprintable(cause.message),
        "urls": url_count,
        "documents": sum(document.status in (DocumentStatus.READ, DocumentStatus.PARTIAL) for document in documents),
        "bytes": sum(document.size for document in documents),
        "problem_count": sum(problem.count for problem in problems),
        "problems": list(map(_serialize_problem, problems[:_MAX_LISTED])),
        "disallowed": list(map(escape_unprintable, islice(disallowed_urls, _MAX_LISTED))),
        "notes": list(map(escape_unprintable, notes)),
        "seconds": round(seconds, 3),
        "finished": datetime.now(UTC),
    }


def _serialize_problem(problem: Problem) -> dict[str, object]:
    items = problem.to_dict().items()
    return {name: escape_unprintable(str(value)) if isinstance(value, str) else value for name, value in items}
