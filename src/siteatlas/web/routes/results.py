"""Endpoints that query a result. FastAPI runs those that are not coroutines on worker threads."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query

from siteatlas.core.errors import Code, SitemapError
from siteatlas.reports.audit_view import AuditView
from siteatlas.reports.diff_view import DiffView
from siteatlas.trees.layout import LayoutName
from siteatlas.trees.viewer.outline import OutlineFilter
from siteatlas.trees.viewer.view import ScanView
from siteatlas.trees.viewer.window import TreeState
from siteatlas.web import schemas
from siteatlas.web.routes.common import JobDependency, Limit, Offset, require_result, wrap_data
from siteatlas.web.schemas import SuccessResponse

router = APIRouter(prefix="/api/scans/{id}", tags=["Results"])
FindingIndex = Annotated[int | None, Query(ge=0, lt=1 << 31, description="A finding's index: one row per occurrence.")]


async def _get_view(job: JobDependency) -> ScanView:
    return job.get_view()


async def _parse_filter(
    q: Annotated[str, Query(max_length=2000, description="Words that a URL must all contain, in any case.")] = "",
    mark: Annotated[str, Query(description="Such as `added` or `error`; or a rule, or a changed field.")] = "",
    month: Annotated[str, Query(pattern=r"^([0-9]{4}(-[0-9]{2})?)?$", description="Of lastmod: YYYY-MM or YYYY.")] = "",
    folder: Annotated[str, Query(description="The URL of a folder by path.")] = "",
    part: Annotated[Literal["", "own", "rest"], Query(description="Of folder: own pages, or unlisted sections.")] = "",
    finding: FindingIndex = None,
) -> OutlineFilter:
    return OutlineFilter(q, mark, month, folder, part, finding)


ViewDependency = Annotated[ScanView, Depends(_get_view)]
FilterDependency = Annotated[OutlineFilter, Depends(_parse_filter)]
FolderId = Annotated[int, Query(ge=0, lt=1 << 53)]


@router.get("/tree", response_model=SuccessResponse[schemas.TreeWindow])
def get_tree(
    view: ViewDependency,
    filter: FilterDependency,
    by: Annotated[LayoutName | None, Query(description="By default `sitemap`. A diff has only `path`.")] = None,
    depth: Annotated[int | None, Query(ge=0, le=999, description="Open levels. By default, the roots.")] = None,
    toggle: Annotated[list[FolderId] | None, Query(description="A folder's id, to open or close. Repeatable.")] = None,
    locate: Annotated[str | None, Query(description="A page's URL, whose row index is returned as located.")] = None,
    entry: Annotated[
        int | None, Query(ge=0, lt=1 << 31, description="For locate, if the URL has several entries.")
    ] = None,
    offset: Offset = 0,
    limit: Limit = 200,
) -> Any:
    """A range of the tree's rows, as on screen: an open folder is followed by its subfolders and pages."""
    if by and by not in view.layouts:
        raise SitemapError(Code.INVALID_INPUT, f"by must be path for a diff, got {by}")
    state = TreeState(view.get_outline(filter), by or view.layouts[0], filter, depth, frozenset(toggle or ()))
    return wrap_data(
        {**state.get_window(offset, limit), "located": state.locate_page(locate, entry) if locate else None}
    )


@router.get("/entries", response_model=SuccessResponse[schemas.EntryList])
def list_entries(view: ViewDependency, filter: FilterDependency, offset: Offset = 0, limit: Limit = 200) -> Any:
    """The entries with all their fields, in the order of the sitemaps."""
    return wrap_data(view.get_outline(filter).list_entries(filter, offset, limit))


@router.get("/entries/{number}", response_model=SuccessResponse[schemas.EntryDetails])
def get_entry(view: ViewDependency, number: Annotated[int, Path(ge=0)], finding: FindingIndex = None) -> Any:
    """One entry, with the notes of the audit or the diff."""
    outline = view.get_outline(OutlineFilter(finding=finding))
    if number >= len(outline.scan):
        raise SitemapError(Code.NOT_FOUND, f"there are only {len(outline.scan):,} entries")
    return wrap_data(outline.get_entry(number))


@router.get("/notes", response_model=SuccessResponse[schemas.NoteList])
def list_notes(view: ViewDependency, url: str) -> Any:
    """The notes of the audit or the diff on one page or sitemap."""
    return wrap_data({"notes": view.outline.list_notes(url)})


@router.get("/sections", response_model=SuccessResponse[schemas.SectionList])
def list_sections(view: ViewDependency, url: Annotated[str | None, Query(description="A folder's URL.")] = None) -> Any:
    """A folder's largest subfolders, for a treemap."""
    return wrap_data(view.outline.list_sections(url))


@router.get("/months", response_model=SuccessResponse[schemas.MonthList])
def count_months(view: ViewDependency) -> Any:
    """Page counts by the month of lastmod, in UTC."""
    return wrap_data(view.outline.count_months())


@router.get("/problems", response_model=SuccessResponse[schemas.ProblemList])
def list_problems(view: ViewDependency, offset: Offset = 0, limit: Limit = 200) -> Any:
    """Which document failed, under which parent, and why. Problems that lost pages come first."""
    return wrap_data(view.list_problems(offset, limit))


@router.get("/findings", response_model=SuccessResponse[schemas.FindingList])
def list_findings(job: JobDependency) -> Any:
    """A check's findings, most severe first, each with its fix."""
    return wrap_data(require_result(job, AuditView).list_findings())


@router.get("/duplicates", response_model=SuccessResponse[schemas.DuplicateList])
def list_duplicates(job: JobDependency, offset: Offset = 0, limit: Limit = 200) -> Any:
    """The URLs that one side of a diff lists more than once."""
    return wrap_data(require_result(job, DiffView).list_duplicates(offset, limit))
