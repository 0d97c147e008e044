"""Endpoints that return a file."""

import asyncio
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, Literal
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from siteatlas import aio
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB
from siteatlas.core.text import format_count
from siteatlas.model.scan import Scan
from siteatlas.reports.diff_view import DiffView
from siteatlas.reports.views import write_view
from siteatlas.scanning.page_loading import find_main_origin
from siteatlas.web.jobs import BackgroundJob
from siteatlas.web.routes.common import HostsParameter, JobDependency, require_result

router = APIRouter(prefix="/api/scans/{id}", tags=["Downloads"])
ServerName = Literal["nginx", "apache", "netlify", "cloudflare-pages", "cloudflare-bulk", "vercel"]
_MAX_REASONS = 5  # They are sent in a header, whose size a proxy limits.
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".json": "application/json",
    ".html": "text/html",
    ".xml": "application/xml",
    ".zip": "application/zip",
}


@router.get("/export", response_class=StreamingResponse)
async def export_result(job: JobDependency, format: Literal["csv", "xlsx", "json", "html", "sitemap"] = "csv") -> Any:
    """The whole result as a file, as the command line writes it. `X-Siteatlas-Complete` says whether it is complete.

    `sitemap` writes a sitemap from a scan with `followLinks`: an XML file, or a ZIP archive if it needs several.
    `X-Siteatlas-Omitted` then says which URLs a sitemap cannot hold.
    """
    view = require_result(job, job.view_type)
    complete, label = view.status["complete"], {"scan": "urls", "check": "audit"}.get(view.kind, view.kind)
    with job.store.exports.hold_slot():
        if format == "sitemap":
            return await _export_sitemap(job, view.scan)
        name = _build_file_name(job, label, f".{format}", complete)
        return await _send_file(name, complete, lambda file: write_view(view, format, file))


@router.get("/redirects/export", response_class=StreamingResponse)
async def export_redirects(
    job: JobDependency, format: Literal["csv", "xlsx"] | ServerName = "csv", hosts: HostsParameter = None
) -> Any:
    """The redirect sheet with its decisions, or server rules for the sure and accepted rows.

    With rules, `X-Siteatlas-Rule-Count` has their number, and `X-Siteatlas-Omitted` says what the format cannot hold.
    """
    view = require_result(job, DiffView)
    with job.store.exports.hold_slot():
        plan = await asyncio.to_thread(lambda: view.get_review(hosts).build_reviewed_plan())
        if format in ("csv", "xlsx"):
            name = _build_file_name(job, "redirects", f".{format}", plan.complete)
            return await _send_file(name, plan.complete, plan.write_csv if format == "csv" else plan.write_xlsx)
        export = await asyncio.to_thread(plan.export, format)
        omissions = _describe_omissions(export.left_out, "redirect")
        omissions += [] if plan.complete else ["The comparison is partial, so other pages may need a redirect."]
        headers = {"X-Siteatlas-Rule-Count": str(export.count), "X-Siteatlas-Omitted": quote(" ".join(omissions))}
        # A host finds its file by name, so only a partial one gets a prefix.
        name = export.file_name if export.complete else f"partial-{export.file_name}"
        return await _send_file(name, export.complete, lambda file: file.write(export.text.encode()), headers)


async def _export_sitemap(job: BackgroundJob, scan: Scan) -> StreamingResponse:
    if not job.get_status()["crawled"]:
        raise SitemapError(Code.INVALID_INPUT, t"format=sitemap needs a scan with {Option('follow_links')}")
    with TemporaryDirectory() as directory:
        # The pages of a preview server have the origin of the production site.
        base_url = f"{find_main_origin(scan) or scan.origin}/"
        skipped = (await aio.write(scan.entries, directory, base_url=base_url, skip_invalid=True)).skipped
        complete = scan.complete and skipped.is_empty()
        paths = sorted(Path(directory).glob("*.xml*"))

        def write_files(file: IO[bytes]) -> None:
            if len(paths) == 1:
                with paths[0].open("rb") as source:
                    return shutil.copyfileobj(source, file)
            with ZipFile(file, "w", ZIP_DEFLATED) as archive:
                for path in paths:
                    archive.write(path, path.name)
            return None

        name = f"sitemap{'' if complete else '-partial'}.{'xml' if len(paths) == 1 else 'zip'}"
        headers = {"X-Siteatlas-Omitted": quote(" ".join(_describe_omissions(skipped, "URL")))}
        return await _send_file(name, complete, write_files, headers)


def _describe_omissions(rows: pl.DataFrame, noun: str) -> list[str]:
    """Return a sentence for each of the most frequent values of the column `reason`."""
    reasons = rows["reason"].value_counts(sort=True)
    sentences = [f"{format_count(count, noun)}: {reason}" for reason, count in reasons.head(_MAX_REASONS).iter_rows()]
    if other_count := int(reasons["count"].slice(_MAX_REASONS).sum()):
        sentences.append(f"{format_count(other_count, noun)} for other reasons")
    return [f"The file omits {sentence}." for sentence in sentences]


def _build_file_name(job: BackgroundJob, label: str, suffix: str, complete: bool) -> str:
    site = re.sub(r"[^A-Za-z0-9.]+", "-", re.sub(r"^https?://([^/]*).*", r"\1", job.names[-1])).strip("-.")[:80]
    return f"{site or 'site'}-{label}{'' if complete else '-partial'}{suffix}"


async def _send_file(
    name: str, complete: bool, write: Callable[[IO[bytes]], object], extra_headers: Mapping[str, str] = {}
) -> StreamingResponse:
    """The file is written to disk first, so that a failure gives an error response instead of a truncated file."""
    file = TemporaryFile()  # noqa: SIM115 - iter_chunks closes it.
    try:
        await asyncio.to_thread(write, file)
    except Exception:
        file.close()
        raise
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(file.seek(0, 2)),
        "X-Siteatlas-Complete": str(complete).lower(),
        **extra_headers,
    }

    def iter_chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(MIB), b"")

    # With text/plain, a browser would append .txt to a name such as _redirects.
    media_type = _MEDIA_TYPES.get(Path(name).suffix, "application/octet-stream")
    return StreamingResponse(iter_chunks(), headers=headers, media_type=media_type)
