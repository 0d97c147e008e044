"""The result of a Search Console request."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from siteatlas.core.errors import Option
from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.urls.parse import redact_url
lazy from siteatlas.core.notebook import render_lines_html
lazy from siteatlas.model.schema import to_camel_case

type GoogleAction = Literal["submit", "status", "delete"]


@dataclass(frozen=True)
class SitemapStatus:
    """The API gives only the counts of errors and warnings. Search Console's Sitemaps report has their details."""

    url: str
    processed: bool
    errors: int
    warnings: int
    last_submitted: str | None
    last_downloaded: str | None
    is_index: bool
    submitted: dict[str, int] = field(default_factory=dict)
    """The number of items that Google found, by type: web, image, video, news."""

    @classmethod
    def from_api(cls, resource: dict[str, Any]) -> Self:
        """The API sends counts as strings, and omits a field that has its default value."""
        return cls(
            redact_url(resource["path"]),
            not resource.get("isPending"),
            int(resource.get("errors", 0)),
            int(resource.get("warnings", 0)),
            resource.get("lastSubmitted"),
            resource.get("lastDownloaded"),
            bool(resource.get("isSitemapsIndex")),
            {str(item.get("type")).lower(): int(item.get("submitted", 0)) for item in resource.get("contents", ())},
        )

    @property
    def summary(self) -> str:
        counts = [format_count(self.errors, "error"), format_count(self.warnings, "warning")]
        counts += [f"{count:,} {item_type}" for item_type, count in self.submitted.items()]
        return f"{self.url}: {'processed' if self.processed else 'pending'}, {', '.join(counts)}"

    def to_dict(self) -> dict[str, Any]:
        return {to_camel_case(name): value for name, value in vars(self).items()}


@dataclass(frozen=True, repr=False)
class GoogleResult:
    action: GoogleAction
    sitemap: str
    property: str | None
    """None only in a dry run without `property`."""
    dry_run: bool = False
    status: SitemapStatus | None = None
    children: tuple[SitemapStatus, ...] = ()
    """The statuses of an index's sitemaps."""

    def to_text(self) -> str:
        return "\n".join(map(escape_unprintable, self._render_lines()))

    def to_dict(self) -> dict[str, Any]:
        children = [child.to_dict() for child in self.children]
        nested = {"status": self.status and self.status.to_dict(), "children": children}
        return {to_camel_case(name): value for name, value in vars(self).items()} | nested

    def _render_lines(self) -> list[str]:
        site = self.property or "the account's property that covers it"
        if self.dry_run:
            templates = {"submit": "submit {} to", "delete": "delete {} from", "status": "get the status of {} in"}
            return [f"Would {templates[self.action].format(self.sitemap)} {site}"]
        if self.action == "delete":
            return [f"Deleted {self.sitemap} from {site}. Google may keep reading it for as long as it is served."]
        if not (status := self.status):
            return [f"Submitted {self.sitemap} to {site}. {Option('status', True)} shows whether it was processed."]
        return [
            status.summary,
            f"  property: {site}",
            f"  last submitted: {status.last_submitted or 'never'}",
            f"  last downloaded: {status.last_downloaded or 'never'}",
            *(f"  {child.summary}" for child in self.children),
            *["Search Console's Sitemaps report has the details."] * bool(status.errors or status.warnings),
        ]

    def __repr__(self) -> str:
        return f"<GoogleResult: {escape_unprintable(self._render_lines()[0])}>"

    def _repr_html_(self) -> str:
        return render_lines_html(self._render_lines())
