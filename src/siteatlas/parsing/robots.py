"""The `Sitemap:` lines of a robots.txt, with their line numbers."""

import re
from operator import itemgetter

from siteatlas.core.errors import Code, ProblemLog
from siteatlas.core.options import MIB
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind
from siteatlas.parsing.encoding import repair_utf8
from siteatlas.parsing.result import ParseResult

# Google's parser also accepts `site-map`, any key that starts with `sitemap`, and a space for the colon.
_SITEMAP_LINE = re.compile(r"(?i)(?:site-?maps?\s*:\s*(.*)|site-?map[\w-]*(?:\s*:\s*|\s+)((?:https?:)?/\S+))$")
_DIRECTIVE = re.compile(
    rb"(?i)(?:\A|[\r\n])[ \t]*+(?:(?:user-?agent|(?:dis)?allow|crawl-delay)[ \t]*:"
    rb"|site-?map[\w-]*+[ \t]*+(?::|https?:|/))"
)
_TRAILING_MARKUP = re.compile(r"(?<=\S)</?(?:br|p|pre)\b.*")  # Some plugins send a robots.txt as HTML.
_BARE_URL = re.compile(r"(?i)https?://\S+$")
_MAX_SEARCHED_BYTES = 4 * MIB  # Eight times what Google reads.


def has_directives(data: bytes) -> bool:
    return bool(_DIRECTIVE.search(data, 0, _MAX_SEARCHED_BYTES))


def parse_robots(data: bytes) -> ParseResult:
    log, expects_value = ProblemLog(), False
    links: list[tuple[str, int | None]] = []
    if len(data) > _MAX_SEARCHED_BYTES:
        reason = f"only the first {_MAX_SEARCHED_BYTES // MIB} MiB of a robots.txt are searched for sitemaps"
        log.add_problem(Code.LIMIT_EXCEEDED, ProblemKind.SCAN_STOPPED, reason, lost=True)
        data = data[:_MAX_SEARCHED_BYTES].rpartition(b"\n")[0]
    for line_number, raw_line in filter(itemgetter(1), enumerate(repair_utf8(data, log).splitlines(), 1)):
        line = _TRAILING_MARKUP.sub("", raw_line.decode().partition("#")[0]).replace("\ufeff", "").strip()
        if match := _SITEMAP_LINE.match(line):
            value = match[1] or match[2]
            expects_value = not value
            links += [(value, line_number)] if value else []
        elif expects_value and _BARE_URL.match(line):
            reason = "a sitemap's URL is not on its Sitemap: line, so search engines miss it"
            log.add_problem(Code.INVALID_URL, ProblemKind.ROBOTS_SITEMAP_INVALID, reason, line_number)
            links.append((line, line_number))
        elif line:
            expects_value = False
    return ParseResult.from_links(DocumentKind.ROBOTS, links, log.list_problems())
