"""The API's response models, from which its OpenAPI description is generated."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Counts = dict[str, int]


class ApiModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True, extra="forbid")


class SuccessResponse[T](ApiModel):
    success: Literal[True]
    data: T


class ErrorModel(ApiModel):
    code: str
    message: str


class ErrorResponse(ApiModel):
    success: Literal[False]
    error: ErrorModel


class UploadModel(ApiModel):
    id: str
    name: str
    size: int


class ProblemModel(ApiModel):
    code: str
    message: str
    document: str | None
    parent: str | None
    line: int | None
    lost: bool
    """Whether pages may be missing because of it."""
    kind: str
    count: int


class ProblemRow(ProblemModel):
    reason: str
    """The message without the document's name."""
    side: Literal["before", "after"] | None
    """In a diff, the side that has the problem."""


class MetadataModel(ApiModel):
    title: str | None
    description: str | None
    favicon: str | None
    og_image: str | None


class LinksModel(ApiModel):
    source: str
    """The first sitemap found."""
    total_links: int
    """The length of links."""
    links: list[str]
    truncated: bool
    """Whether max_links ended the read early."""
    complete: bool
    """False if a sitemap could not be read."""
    problems: list[ProblemModel]


class ContentModel(ApiModel):
    metadata: MetadataModel
    markdown: str | None = None
    """Only with include_markdown: the main content. Empty if the page is not HTML."""
    sitemap: LinksModel | None = None
    """Only with include_sitemap. Null if the site has none that can be read."""
    sitemap_error: ErrorModel | None = None
    """Why sitemap is null."""


class DiscoveryModel(ApiModel):
    sitemaps: list[dict[str, Any]]
    """Each has url, foundBy, status, kind, entries and children, among others."""
    complete: bool
    problems: list[ProblemModel]


class JobStatus(ApiModel):
    id: str
    kind: Literal["scan", "diff", "check"]
    state: Literal["running", "done", "cancelled", "failed"]
    sources: list[str]
    count: int
    """URLs read. In a finished diff, the URLs that differ."""
    complete: bool
    """True only once everything has been read."""
    truncated: bool
    abandoned: bool
    """Whether it was cancelled because no client requested its status."""
    documents: Counts
    """read, failed and expected."""
    problems: Counts
    """total and lost."""
    notes: list[str]
    newest: str | None
    layouts: list[str]
    """The values that the tree's by may have."""
    marks: list[str]
    """The marks that occur in the tree."""
    summary: Counts | None
    """The summary of the diff or the audit."""
    error: ErrorModel | None
    read_at: str
    """When the job started, in UTC."""
    filters: list[str]
    """The options that restrict the result."""
    crawled: bool
    """Whether a scan's URLs come from following links."""
    pages: Counts | None = None
    """If pages are fetched: checked and expected."""
    incomplete_sides: list[str] = Field(default_factory=list)
    """The sides of a diff that could not be read in full."""
    finding_rules: list[str] = Field(default_factory=list)
    """The rule of each finding of a check."""


class JobOutcome(JobStatus):
    report: dict[str, Any] | None = None
    """With wait, the JSON report of the command of the same name."""


class TreeRow(ApiModel):
    index: int
    url: str
    level: int
    position: int
    siblings: int
    parent_index: int | None
    parent_url: str | None
    lastmod: str | None
    marks: Counts


class PageRow(TreeRow):
    type: Literal["page"]
    entry: int
    """Its index among the entries."""


class FolderRow(TreeRow):
    type: Literal["folder"]
    id: int
    name: str
    count: int
    """The pages in it and below it that pass the filters."""
    children: int
    open: bool
    failures: int
    status: str | None
    """Of a sitemap: pending, read, partial, failed, repeated, cycle or skipped."""
    reason: str | None
    """Why it failed."""


class TreeWindow(ApiModel):
    total: int
    """The number of visible rows."""
    count: int
    """Pages that pass the filters."""
    rows: list[FolderRow | PageRow]
    located: int | None
    """With locate, the index of that page's row, if it is visible."""


class EntryList(ApiModel):
    total: int
    entries: list[dict[str, Any]]
    """In the format of siteatlas urls -f json."""


class ChangedItem(ApiModel):
    text: str
    differs: bool
    """False if the other side has an equivalent item."""


class NoteModel(ApiModel):
    mark: str
    topic: str
    text: str | None
    before: list[ChangedItem] | None = None
    """For a changed list field, such as alternates: the old items. after has the new ones."""
    after: list[ChangedItem] | None = None


class NoteList(ApiModel):
    notes: list[NoteModel]


class EntryDetails(NoteList):
    entry: dict[str, Any]


class SectionModel(ApiModel):
    name: str
    url: str
    count: int
    own: int
    """The pages that are in no subfolder."""


class SectionPart(ApiModel):
    name: str
    count: int


class SectionWithParts(SectionModel):
    parts: list[SectionPart]
    """Its largest subfolders."""


class SectionList(ApiModel):
    trail: list[SectionModel]
    sections: list[SectionWithParts]
    rest: Counts
    """The folders too small to list, and the count of their pages."""


class MonthCount(ApiModel):
    month: str
    count: int


class MonthList(ApiModel):
    months: list[MonthCount]
    undated: int


class ProblemList(ApiModel):
    total: int
    rows: list[ProblemRow]


class FindingList(ApiModel):
    findings: list[dict[str, Any]]
    """Each has index, rule, severity, message, count, why, fix and examples."""
    skipped: list[dict[str, str]]


class DuplicateList(ApiModel):
    total: int
    rows: list[dict[str, Any]]
    """Each has side, url, count and its first entries."""


class RedirectRow(ApiModel):
    source: str = Field(alias="from")
    to: str | None
    status: Literal["sure", "review", "none", "accepted", "rejected"]
    confidence: float | None
    reason: str | None
    alternatives: list[str]
    target_listed: bool | None
    """For a typed target on the same site, whether AFTER lists it."""


class RedirectList(ApiModel):
    needs_hosts: bool = False
    """The sides are on different origins and hosts was not given, so there are no rows."""
    counts: Counts
    total: int
    rows: list[RedirectRow]
