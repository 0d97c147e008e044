"""Endpoints that list and review a diff's redirects."""

from typing import Any

from fastapi import APIRouter

from siteatlas.reports.diff_view import DiffView
from siteatlas.reports.redirect_review import ReviewDecision, ReviewStatus
from siteatlas.web.requests import DecisionsRequest
from siteatlas.web.routes.common import HostsParameter, JobDependency, Limit, Offset, require_result, wrap_data
from siteatlas.web.schemas import RedirectList, SuccessResponse

router = APIRouter(prefix="/api/scans/{id}/redirects", tags=["Redirects"])


@router.get("", response_model=SuccessResponse[RedirectList])
def list_redirects(
    job: JobDependency,
    hosts: HostsParameter = None,
    status: ReviewStatus | None = None,
    offset: Offset = 0,
    limit: Limit = 200,
) -> Any:
    """A diff's redirect sheet: a row for every removed page."""
    return wrap_data(require_result(job, DiffView).list_redirects(hosts, status, offset, limit))


@router.post("/decisions", response_model=SuccessResponse[RedirectList])
def record_decisions(job: JobDependency, body: DecisionsRequest, hosts: HostsParameter = None) -> Any:
    """Accept a target for a row, reject the row, or reset it to the proposal. The response has the changed rows."""
    decisions = [ReviewDecision(decision.source, decision.action, decision.to) for decision in body.decisions]
    review = require_result(job, DiffView).get_review(hosts)
    return wrap_data(review.apply_decisions(decisions, skip_invalid=body.skip_invalid))
