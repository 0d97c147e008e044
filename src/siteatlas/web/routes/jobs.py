"""Endpoints that start, monitor and cancel a scan, a diff or a check."""

import asyncio
import io
import json
import re
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.sse import format_sse_event
from starlette.requests import ClientDisconnect

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.text import escape_unprintable
from siteatlas.model.sources import Upload
from siteatlas.reports.views import write_view
from siteatlas.web.errors import ApiError
from siteatlas.web.jobs import BackgroundJob, CheckJob, DiffJob, ScanJob
from siteatlas.web.requests import CheckRequest, DiffRequest, JobRequest, ScanRequest
from siteatlas.web.routes.common import (
    JobDependency,
    StoreDependency,
    resolve_request_source,
    run_while_connected,
    wrap_data,
)
from siteatlas.web.schemas import JobOutcome, JobStatus, SuccessResponse, UploadModel
from siteatlas.web.store import ItemStore, StoredUpload

router = APIRouter(prefix="/api", tags=["Scan, compare and audit"])
WaitParameter = Annotated[bool, Query(description="Respond when the job has finished. Otherwise, 202 immediately.")]
_START_RESPONSES: dict[str, Any] = {
    "response_model": SuccessResponse[JobOutcome],
    "responses": {202: {"description": "Started. The body is as for 200, without report."}},
}
_FILE_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_POLL_INTERVAL = 0.04
_POLLS_PER_HEARTBEAT = 250


@router.post(
    "/uploads", status_code=201, response_model=SuccessResponse[UploadModel], openapi_extra={"requestBody": _FILE_BODY}
)
async def upload_file(
    request: Request,
    store: StoreDependency,
    name: Annotated[str, Query(max_length=255, description="A label.")] = "upload",
) -> Any:
    """Store a file, to use as the source `{"upload": id}`. The request body is the file itself."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise SitemapError(Code.INVALID_INPUT, "send the file itself as the body, not a form: curl --data-binary @FILE")
    item, body = store.add_item(StoredUpload()), io.BytesIO()
    try:
        async for chunk in request.stream():
            body.write(chunk)
            store.resize_item(store.get_item(item.id, StoredUpload), body.tell())
    except BaseException as error:
        store.remove_item(item)
        if isinstance(error, ClientDisconnect):
            raise ApiError(499, "CANCELLED", "the client disconnected") from None
        raise
    item.upload = Upload(body.getvalue(), escape_unprintable(re.split(r"[/\\]", name)[-1]) or "upload")
    return wrap_data({"id": item.id, "name": item.upload.name, "size": item.size})


@router.post("/scans", **_START_RESPONSES)
async def start_scan(request: Request, store: StoreDependency, body: ScanRequest, wait: WaitParameter = False) -> Any:
    """Read every URL of a source. Its tree is available while it runs."""
    return await _start_job(request, _create_job(ScanJob, store, body), wait)


@router.post("/diff", **_START_RESPONSES)
async def start_diff(request: Request, store: StoreDependency, body: DiffRequest, wait: WaitParameter = True) -> Any:
    """Compare two sources. The result is stored under `/api/scans/{id}`, like a scan."""
    return await _start_job(request, _create_job(DiffJob, store, body), wait)


@router.post("/check", **_START_RESPONSES)
async def start_check(request: Request, store: StoreDependency, body: CheckRequest, wait: WaitParameter = True) -> Any:
    """Audit a source's sitemaps. The result is stored under `/api/scans/{id}`, like a scan."""
    return await _start_job(request, _create_job(CheckJob, store, body), wait)


@router.get("/scans/{id}", response_model=SuccessResponse[JobStatus])
async def get_status(job: JobDependency) -> Any:
    """The job's progress. A job that gets no request for 30 seconds is cancelled."""
    return wrap_data(job.get_status())


@router.get("/scans/{id}/events", response_class=StreamingResponse)
async def stream_events(job: JobDependency) -> Response:
    """Server-sent events with the status: `progress` at each change, then `done`, `cancelled` or `failed`."""
    return StreamingResponse(_iter_events(job), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/scans/{id}/cancel", response_model=SuccessResponse[JobStatus])
async def cancel_job(job: JobDependency) -> Any:
    """Stop fetching. The result has what was read, and is incomplete. An audit has one only once it fetches pages."""
    job.stop_reading()
    await asyncio.wait([job.task])
    return wrap_data(job.get_status())


@router.delete("/scans/{id}", response_model=SuccessResponse[None])
async def delete_job(job: JobDependency, store: StoreDependency) -> Any:
    """Cancel the job, and free its result's memory."""
    store.remove_item(job)
    return wrap_data(None)


def _create_job(job_type: type[BackgroundJob], store: ItemStore, body: JobRequest) -> BackgroundJob:
    if (body.max_pages or 0) > (max_pages := store.settings.max_pages):
        reason = (
            t"{Option('max_pages')} must be at most {max_pages:,}, the operator's --max-pages, got {body.max_pages:,}"
        )
        raise SitemapError(Code.INVALID_INPUT, reason)
    options = body.model_dump(exclude_defaults=True)
    for name in options.keys() & {"source", "before", "after", "baseline", "crawl"}:
        options[name] = resolve_request_source(getattr(body, name), store)
    return job_type(store, [options.pop(name) for name in ("source", "before", "after") if name in options], options)


async def _start_job(request: Request, job: BackgroundJob, wait: bool) -> Response:
    job.start_task()
    if not wait:
        return JSONResponse(wrap_data(job.get_status()), 202)
    try:
        with job.add_listener():
            await run_while_connected(request, asyncio.wait([job.task]))
        if job.error:
            raise job.error
    except BaseException:
        job.store.remove_item(job)  # The client never receives its ID.
        raise
    if isinstance(job, ScanJob) or job.state != "done":
        return JSONResponse(wrap_data(job.get_status()))
    # The report may have millions of rows, so its writer appends it to the body instead of building Python objects.
    body = io.BytesIO()
    body.write(json.dumps(wrap_data(job.get_status())).encode().removesuffix(b"}}") + b',"report":')
    await asyncio.to_thread(write_view, job.get_view(), "json", body)
    body.write(b"}}")
    return Response(body.getvalue(), media_type="application/json")


async def _iter_events(job: BackgroundJob) -> AsyncIterator[bytes]:
    sent_status, idle_polls = None, 0
    with job.add_listener():
        while job.is_running:
            if (status := job.get_status()) != sent_status or idle_polls > _POLLS_PER_HEARTBEAT:
                sent_status, idle_polls = status, 0
                yield format_sse_event(event="progress", data_str=json.dumps(status))
            idle_polls += 1
            # Counting documents blocks the event loop, so the interval grows with their number.
            await asyncio.wait([job.task], timeout=_POLL_INTERVAL * (1 + status["documents"]["read"] / 5000))
    yield format_sse_event(event=job.state, data_str=json.dumps(job.get_status()))
