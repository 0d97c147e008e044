"""Dependencies and helpers that the endpoints share."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any, cast

from fastapi import Depends, Query, Request

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import Options
from siteatlas.model.sources import Upload, is_history_reference, is_url_or_domain, resolve_source
from siteatlas.reports.redirect_review import OriginMode
from siteatlas.trees.viewer.view import ScanView
from siteatlas.web.errors import ApiError
from siteatlas.web.jobs import BackgroundJob
from siteatlas.web.requests import UploadReference
from siteatlas.web.store import ItemStore, StoredUpload


async def _get_store(request: Request) -> ItemStore:
    return cast("ItemStore", request.app.state.store)


StoreDependency = Annotated[ItemStore, Depends(_get_store)]


async def _get_job(id: str, store: StoreDependency) -> BackgroundJob:
    return store.get_item(id, BackgroundJob)


JobDependency = Annotated[BackgroundJob, Depends(_get_job)]
Offset = Annotated[int, Query(ge=0, lt=1 << 31)]
Limit = Annotated[int, Query(ge=0, le=5000)]
HostsParameter = Annotated[OriginMode | None, Query(description="What AFTER is, if it is on another origin.")]


def wrap_data(data: object) -> dict[str, Any]:
    return {"success": True, "data": data}


def parse_remote_source(text: str) -> str:
    """Return the URL for `text`, which must be an HTTP(S) URL or a domain: not a path, a document or a stored scan."""
    text = text.strip()
    is_remote = is_url_or_domain(text) and text.isprintable() and not is_history_reference(text)
    if is_remote and not text.startswith("<") and (target := resolve_source(text, Options())) and target.url:
        return target.url
    raise SitemapError(Code.INVALID_URL, "that is not a domain or an http(s) URL; a file must be uploaded")


def resolve_request_source(source: str | UploadReference, store: ItemStore) -> str | Upload:
    return (
        parse_remote_source(source) if isinstance(source, str) else store.get_item(source.upload, StoredUpload).upload
    )


async def run_while_connected[T](request: Request, awaitable: Awaitable[T]) -> T:
    """Return the result of `awaitable`, or cancel it if the client disconnects first."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, disconnect_task = asyncio.ensure_future(awaitable), asyncio.create_task(wait_for_disconnect())
    try:
        await asyncio.wait([task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        raise ApiError(499, "CANCELLED", "the client disconnected")
    finally:
        task.cancel()
        disconnect_task.cancel()


def require_result[V: ScanView](job: BackgroundJob, view_type: type[V]) -> V:
    if not issubclass(job.view_type, view_type):
        raise SitemapError(Code.INVALID_INPUT, f"only a {view_type.kind} has that, and this is a {job.view_type.kind}")
    if job.error:
        raise job.error
    if not isinstance(job.result, view_type):
        state = "is still running" if job.is_running else "was cancelled, so there is no result"
        raise ApiError(409, "NOT_FINISHED", f"the {job.view_type.kind} {state}")
    return job.result
