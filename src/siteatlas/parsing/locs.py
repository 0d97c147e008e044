"""Validation of `loc` values: an absolute URL is kept, a relative one is resolved, and anything else is a problem."""

import re
from collections.abc import Callable
from urllib.parse import urljoin

from siteatlas.core.errors import Code, Option, ProblemLog
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.urls.origins import SCHEME_PATTERN, extract_origin, strip_origin

_ABSOLUTE_URL = re.compile(rf"{SCHEME_PATTERN}://(?:[^/\s]|(?<=file://))")
_PLACEHOLDER = re.compile(
    r"(?:none|null|nil|undefined|nan|false|true|n/?a|array|\[object object\])(?:/|$)|[#=+@{<$%]|-+$|[^/]*\s", re.I
)
_OTHER_SCHEME = re.compile(rf"{SCHEME_PATTERN}:(?!\d+(?:/|$))")
_LEADING_HOST = re.compile(
    r"www\.[\w-]+\.|localhost(?::\d+)?/|(?:[\w-]+\.)+(?:[a-z]{2,}(?<!\.php)(?<!\.html)|xn--[\w-]+|\d+:\d+)(?::\d+)?/"
    r"|(?:[\w-]+\.)+(?:com|org|net|edu|gov|io)$",
    re.I,
)
_LEADING_DOT_SEGMENTS = re.compile(r"(?:\.\.?(?:/|$))+")


def is_schemeless_url(text: str) -> bool:
    return bool(_LEADING_HOST.match(text)) and not _PLACEHOLDER.match(text)


def validate_loc(
    loc: str | None, line: int | None, base: str | None, log: ProblemLog, redact: Callable[[str], str] = str
) -> str | None:
    """Return the URL that `loc` denotes, or None if it denotes none.

    `base` is the document's URL. `redact` is applied to each value that is logged.
    """
    if not loc:
        reason = "an entry has no URL; check the generator's base-URL setting"
        log.add_problem(Code.INVALID_URL, ProblemKind.LOC_MISSING, reason, line)
        return None
    if "</loc>" in loc:
        reason = "an unclosed CDATA section hides entries"
        log.add_problem(Code.XML_PARSE_ERROR, ProblemKind.XML_MALFORMED, reason, line, redact(loc), lost=True)
        return None
    if _ABSOLUTE_URL.match(loc):
        if "\n" in loc or "\r" in loc:
            log.add_problem(
                Code.INVALID_URL, ProblemKind.LOC_LINE_BREAK, "a URL contains a line break", line, redact(loc)
            )
        return loc
    if _PLACEHOLDER.match(loc) or _OTHER_SCHEME.match(loc):
        reason = "an entry is not a URL; check the generator's base-URL setting"
        contains_url = bool(re.search(r"(?i)https?:/*\w", loc))
        log.add_problem(Code.INVALID_URL, ProblemKind.LOC_INVALID, reason, line, redact(loc), lost=contains_url)
        return None
    message = (
        "a URL is not absolute, and was resolved"
        if base
        else t"a URL is not absolute; {Option('base_url')} says what to resolve it against"
    )
    log.add_problem(Code.INVALID_URL, ProblemKind.LOC_NOT_ABSOLUTE, message, line, redact(loc))
    return resolve_loc(loc, base) if base else loc


def resolve_loc(loc: str, base: str) -> str:
    """Prepend the parts of `base` that `loc` omits. Unlike `urljoin`, never normalize the rest of `loc`."""
    scheme = base.partition(":")[0]
    if loc.startswith("//"):
        return f"{scheme}:{loc}"
    if loc.startswith("/") and (origin := extract_origin(base)):
        return origin + loc
    if _LEADING_HOST.match(loc):  # Joining would produce https://example.com/example.com/page.
        return f"{scheme}://{loc}"
    base_path = base.partition("?")[0]
    dots = match[0] if (match := _LEADING_DOT_SEGMENTS.match(loc)) else ""
    if loc.startswith("?"):
        return base_path + loc
    # `urljoin` gets only the path, because it raises for an invalid host.
    directory = urljoin(f"http://host{strip_origin(base_path)}", dots or ".").removeprefix("http://host")
    return f"{extract_origin(base_path) or ''}{directory}{loc[len(dots) :]}"
