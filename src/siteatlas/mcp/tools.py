"""The tools. Their docstrings and parameter descriptions are sent to clients."""

from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from siteatlas import aio
from siteatlas.mcp import results, schemas
from siteatlas.mcp.runner import ToolRunner

_SOURCE_HELP = "A domain, or the URL of a site, sitemap or feed. A local path works if the server allows it."
_REQUIRED = " Required, unless cursor is given."

SourceArgument = Annotated[str, Field(description=_SOURCE_HELP + _REQUIRED)]
Cursor = Annotated[str | None, Field(description="The nextCursor of the last reply. Other arguments are then ignored.")]
Patterns = Annotated[
    tuple[str, ...], Field(description="URL patterns: a substring, a glob such as /blog/*, or re:REGEX.")
]
Date = Annotated[str | None, Field(description="A bound on lastmod, inclusive, such as 2026-05 or 2026-05-31.")]
FollowLinks = Annotated[bool, Field(description="Crawl the site, and use the pages that it really has. Slower.")]
Preview = Annotated[bool, Field(description="`after` is a preview of the same site, on another origin.")]
DomainMove = Annotated[bool, Field(description="The site moves from the origin of `before` to that of `after`.")]
ToolContext = Context[Any, Any]


class SitemapTools:
    """Each public method is a tool."""

    def __init__(self, runner: ToolRunner) -> None:
        self._runner = runner

    async def discover_sitemaps(
        self, context: ToolContext, source: SourceArgument = "", cursor: Cursor = None
    ) -> Annotated[CallToolResult, schemas.DiscoveryReply]:
        """Find a site's root sitemaps, and how each was found, without reading their children."""
        return await self._runner.run_tool(
            context, cursor, schemas.DiscoveryReply, aio.discover, results.convert_discovery, {"source": source}
        )

    async def list_urls(
        self,
        context: ToolContext,
        source: SourceArgument = "",
        include: Patterns = (),
        exclude: Patterns = (),
        since: Date = None,
        until: Date = None,
        limit: Annotated[int | None, Field(ge=1, description="Stop reading the site after this many URLs.")] = None,
        follow_links: FollowLinks = False,
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.UrlListReply]:
        """List the page URLs in a site's sitemaps. For a large site, call get_tree first, and filter."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.UrlListReply,
            aio.scan,
            results.convert_scan,
            {"source": source},
            include=include,
            exclude=exclude,
            since=since,
            until=until,
            limit=limit,
            follow_links=follow_links,
            columns="loc,lastmod",
        )

    async def get_tree(
        self,
        context: ToolContext,
        source: SourceArgument = "",
        by: Annotated[Literal["path", "sitemap"], Field(description="Group by URL path or by sitemap file.")] = "path",
        depth: Annotated[int, Field(ge=0, description="Levels below the root.")] = 2,
        include: Patterns = (),
        follow_links: FollowLinks = False,
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.TreeReply]:
        """Show a site's structure: each section with its page count and its newest lastmod."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.TreeReply,
            aio.tree,
            results.convert_tree,
            {"source": source},
            by=by,
            depth=depth,
            include=include,
            follow_links=follow_links,
        )

    async def diff_sitemaps(
        self,
        context: ToolContext,
        before: SourceArgument = "",
        after: SourceArgument = "",
        change: Annotated[
            Literal["removed", "added", "changed", "unknown", "duplicate"] | None,
            Field(description="List only this kind of change."),
        ] = None,
        include: Patterns = (),
        exclude: Patterns = (),
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.DiffReply]:
        """Compare two versions of a site: removed, added, changed and moved pages."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.DiffReply,
            aio.diff,
            lambda diff: results.convert_diff(diff, change),
            {"before": before, "after": after},
            include=include,
            exclude=exclude,
        )

    async def check_sitemaps(
        self,
        context: ToolContext,
        source: SourceArgument = "",
        rule: Annotated[str | None, Field(description="Run only this rule, and list all its occurrences.")] = None,
        sample: Annotated[int | None, Field(ge=1, description="Also request this many of the listed pages.")] = None,
        follow_links: FollowLinks = False,
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.AuditReply]:
        """Audit a site's sitemaps against the protocol and search engines' rules. Each finding has a fix."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.AuditReply,
            aio.check,
            lambda audit: results.convert_audit(audit, bool(rule)),
            {"source": source},
            select=rule or (),
            sample=sample,
            follow_links=follow_links,
        )

    async def plan_redirects(
        self,
        context: ToolContext,
        before: SourceArgument = "",
        after: SourceArgument = "",
        preview: Preview = False,
        domain_move: DomainMove = False,
        pages: Annotated[bool, Field(description="Also fetch the pages, and match them by content. Slower.")] = False,
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.RedirectPlanReply]:
        """Propose a redirect target for each page that `before` lists and `after` does not. Nothing is deployed."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.RedirectPlanReply,
            aio.plan_redirects,
            results.convert_plan,
            {"before": before, "after": after},
            preview=preview,
            domain_move=domain_move,
            pages=pages,
        )

    async def get_page(
        self,
        context: ToolContext,
        url: Annotated[str, Field(description="The URL of one HTML page." + _REQUIRED)] = "",
        cursor: Cursor = None,
    ) -> Annotated[CallToolResult, schemas.PageReply]:
        """Fetch one page, and return its title and its main content as Markdown."""
        return await self._runner.run_tool(
            context,
            cursor,
            schemas.PageReply,
            aio.fetch_content,
            results.convert_page,
            {"url": url},
            include_markdown=True,
        )
