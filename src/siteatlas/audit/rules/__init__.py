"""The registry of all rules, in the order of the reference page."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
lazy from difflib import get_close_matches

from siteatlas.audit.rule import AuditRule
from siteatlas.audit.rules import crawl, cross_file, document, entry, hreflang, links, media, news, pages, robots
from siteatlas.core.errors import Code, SitemapError

GROUPS = (
    *(document.group, entry.group, cross_file.group, hreflang.group, media.image_group, media.video_group),
    *(news.group, robots.group, pages.group, crawl.group, links.group),
)
RULES = {rule.name: rule for group in GROUPS for rule in group.rules}


def select_rules(select: Iterable[str], ignore: Iterable[str]) -> list[AuditRule]:
    """Return the rules that match `select` (all, if it is empty) and do not match `ignore`."""
    names = (_match_rule_names(select) or RULES.keys()) - _match_rule_names(ignore)
    return [rule for name, rule in RULES.items() if name in names]


def _match_rule_names(patterns: Iterable[str]) -> set[str]:
    """Each of `patterns` has rule names, globs or group names, separated by commas or spaces."""
    names = set()
    for pattern in (word for item in patterns for word in item.lower().replace(",", " ").split()):
        matches = {name for name, rule in RULES.items() if pattern == rule.group.name or fnmatchcase(name, pattern)}
        if not matches:
            suggestions = get_close_matches(pattern, [*RULES, *(group.name for group in GROUPS)], 1)
            hint = f"did you mean {suggestions[0]}?" if suggestions else "`siteatlas rules` lists the rules"
            raise SitemapError(Code.INVALID_INPUT, f"unknown rule {pattern!r}; {hint}")
        names |= matches
    return names
