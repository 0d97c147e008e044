"""Load the robots.txt files that apply to the audited site. A local source causes no request."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from siteatlas.audit.context import AuditContext, AuditedRobots
from siteatlas.core.concurrency import map_concurrently
from siteatlas.core.errors import SitemapError
from siteatlas.model.scan import DocumentKind, FoundBy
from siteatlas.model.sources import Target
from siteatlas.parsing.robots_policy import RobotsPolicy
from siteatlas.scanning.loader import LoadResult
from siteatlas.urls.hosts import is_public_host
from siteatlas.urls.parse import get_origin

_ROBOTS_CONCURRENCY = 32
_MAX_CROSS_SUBMISSION_ORIGINS = 20


async def load_site_robots(context: AuditContext, source: Target) -> None:
    if source.path or source.upload:
        _add_local_robots(context, source)
    elif context.sitemaps or any(result.response for result in context.observer.robots_results.values()):
        await fetch_robots(context, [get_origin(source.url or "")])
    fetched = {name: info for name, info in context.sitemaps.items() if info.http_status and name in context.targets}
    await fetch_robots(context, (get_origin(url) for info in fetched.values() for url in context.get_addresses(info)))
    # If all URLs of a sitemap are on one other origin, that origin's robots.txt may authorize the sitemap.
    origin_counts = Counter(context.listed_origins["sitemap"])
    candidates = dict.fromkeys(
        origin
        for name, origin in context.listed_origins.iter_rows()
        if origin_counts[name] == 1
        and (info := fetched.get(name))
        and not context.is_origin_allowed(info, origin)
        and is_public_host(origin) == is_public_host(info.address or "")
    )
    await fetch_robots(context, list(candidates)[:_MAX_CROSS_SUBMISSION_ORIGINS])


async def fetch_robots(context: AuditContext, origins: Iterable[str]) -> None:
    async def fetch_file(origin: str) -> AuditedRobots:
        file = await context.loader.robots_cache.load_file(origin)
        return _build_audited_robots(context, await context.loader.load_robots(origin), file.policy, file.error)

    missing = sorted(set(origins) - context.robots.keys())
    for origin, file in zip(missing, await map_concurrently(fetch_file, missing, _ROBOTS_CONCURRENCY), strict=True):
        context.add_robots(origin, file)


def infer_local_origins(context: AuditContext, source: Target) -> list[str]:
    """Return the origins that serve a local source: those of `base_url` and its sitemaps, and the most listed one."""
    origins = []
    for address in (source.url, *(info.address for info in context.sitemaps.values())):
        with suppress(SitemapError):
            origins.append(get_origin(address or ""))
    return list(dict.fromkeys([*origins, *context.entries["origin"].drop_nulls().mode().sort().head(1)]))


def _add_local_robots(context: AuditContext, source: Target) -> None:
    if source.is_directory and source.url and source.url != f"{get_origin(source.url)}/":
        return  # Crawlers read robots.txt only at the root of a host.
    for name, result in context.observer.robots_results.items():
        if name == source.name or (source.is_directory and result.target.found_by == FoundBy.DISCOVERY):
            file = _build_audited_robots(context, result, RobotsPolicy(result.data or b""), None)
            for origin in infer_local_origins(context, source) or [""]:
                context.add_robots(origin, file)


def _build_audited_robots(
    context: AuditContext, result: LoadResult, policy: RobotsPolicy, error: SitemapError | None
) -> AuditedRobots:
    name, parsed = result.target.name, result.parsed
    if not parsed or parsed.kind != DocumentKind.ROBOTS:
        return AuditedRobots(name, result.size, policy, error, [], set(), [])
    declared_urls = {target.url for target in context.loader.resolve_children(result)[0] if target.url}
    return AuditedRobots(name, result.size, policy, error, parsed.children, declared_urls, parsed.problems)
