"""Two origins are either a site and its preview, or a change of domain. The user must say which."""

from collections.abc import Iterable

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind


def require_origin_mode(origins: Iterable[str | None], *, preview: bool, domain_move: bool) -> None:
    """`origins` are those of BEFORE and AFTER, in that order."""
    if preview and domain_move:
        raise SitemapError(Code.INVALID_INPUT, t"give either {Option('preview')} or {Option('domain_move')}, not both")
    distinct = [origin for origin in dict.fromkeys(origins) if origin is not None]
    if len(distinct) > 1 and not (preview or domain_move):
        old, new = distinct[0] or "the old site", distinct[-1]
        reason = (
            t"the two sides are on different origins: pass {Option('preview', True)} if {new} is a preview of {old}, "
            t"or {Option('domain_move', True)} if the site is moving to {new}"
        )
        raise SitemapError(Code.INVALID_INPUT, reason, kind=RedirectProblemKind.ORIGIN_CHOICE)
