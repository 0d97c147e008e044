"""The root sitemaps of a site, as text or JSON."""

import json

from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.model.scan import LISTING_KINDS, DocumentInfo
from siteatlas.reports.entries import serialize_document
from siteatlas.scanning.api import Discovery


def render_discovery_text(discovery: Discovery) -> str:
    """Render one line per sitemap: its URL, how it was found and its contents, separated by tabs."""
    return "\n".join(
        f"{escape_unprintable(info.url)}\t{info.found_by}\t{_describe_contents(info)}" for info in discovery
    )


def render_discovery_json(discovery: Discovery) -> str:
    sitemaps, problems = list(map(serialize_document, discovery)), [problem.to_dict() for problem in discovery.problems]
    return json.dumps({"sitemaps": sitemaps, "complete": discovery.complete, "problems": problems}, indent=2)


def _describe_contents(info: DocumentInfo) -> str:
    if not info.kind:
        return info.status
    count = format_count(info.children, "sitemap") if info.kind in LISTING_KINDS else format_count(info.entries, "URL")
    return f"{info.kind}, {count}"
