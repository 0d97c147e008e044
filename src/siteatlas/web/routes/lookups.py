"""Endpoints that store no result: a page's metadata and links, and discovery."""

import asyncio
import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from siteatlas.core.options import Options
from siteatlas.mirroring.content import build_content_options, read_content
from siteatlas.reports.discovery import render_discovery_json
from siteatlas.scanning.api import Discovery
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
from siteatlas.web.lookup_budget import LookupBudget, run_lookup
from siteatlas.web.routes.common import StoreDependency, parse_remote_source, run_while_connected, wrap_data
from siteatlas.web.schemas import ContentModel, DiscoveryModel, SuccessResponse
from siteatlas.web.settings import BYTES_PER_ENTRY

router = APIRouter(tags=["Look up"])
UrlParameter = Annotated[str, Query(description="A domain, or an http(s) URL.")]


@router.get("/content", response_model=SuccessResponse[ContentModel])
async def get_content(
    request: Request,
    store: StoreDependency,
    url: UrlParameter,
    include_sitemap: Annotated[bool, Query(description="Also list the site's pages.")] = False,
    include_markdown: Annotated[bool, Query(description="Also return the main content as Markdown.")] = False,
    max_links: Annotated[int, Query(ge=0, le=1_000_000, description="Stop reading at this many.")] = 10_000,
) -> Any:
    """A page's title, description, favicon and image and, optionally, the links in its site's sitemaps."""
    url, options = parse_remote_source(url), build_content_options(max_links, store.settings.read_options)

    async def build_response(loader: Loader, budget: LookupBudget) -> Response:
        convert_page = budget.convert_page if include_markdown else None
        summary = await read_content(url, loader, budget, include_sitemap, convert_page)
        budget.add_bytes(BYTES_PER_ENTRY * len(summary.sitemap or ()))
        return await asyncio.to_thread(lambda: JSONResponse(wrap_data(summary.to_dict())))

    return await run_while_connected(
        request, run_lookup(store, options, build_response, reads_sitemaps=include_sitemap)
    )


@router.get("/api/discover", response_model=SuccessResponse[DiscoveryModel])
async def discover_sitemaps(request: Request, store: StoreDependency, url: UrlParameter) -> Any:
    """A site's top-level sitemaps, and how each was found."""
    url, options = parse_remote_source(url), Options.from_keywords(**store.settings.read_options)

    async def find_sitemaps(loader: Loader, _: LookupBudget) -> Discovery:
        scan = await Scanner([url], loader, descend=False).collect_scan()
        return Discovery(scan.documents, problems=scan.problems, notes=scan.notes)

    discovery = await run_while_connected(request, run_lookup(store, options, find_sitemaps, reads_sitemaps=True))
    return wrap_data(json.loads(render_discovery_json(discovery)))
