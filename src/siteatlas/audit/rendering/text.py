"""Render an audit for a terminal."""

from collections import defaultdict
from textwrap import TextWrapper

lazy import click

from siteatlas.audit.findings import DISCLAIMER, AuditData, Example, Finding
from siteatlas.core.text import escape_unprintable
from siteatlas.output.markdown import truncate_text

_COLOR_BY_SEVERITY = {"error": "red", "warning": "yellow", "info": "cyan"}
_MAX_EXAMPLES = 3
_MAX_NAMED_RULES = 20
_WRAPPER = TextWrapper(110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def render_text(audit: AuditData, *, color: bool = False) -> str:
    lines = []
    for finding in audit.findings:
        title, *body = map(escape_unprintable, format_finding(finding, _MAX_EXAMPLES))
        lines += [click.style(title, _COLOR_BY_SEVERITY[finding.severity], bold=True) if color else title, *body, ""]
    if skipped := group_skipped_rules(audit):
        items = (escape_unprintable(f"{_format_rule_names(rules)} ({reason})") for reason, rules in skipped.items())
        lines += ["Skipped:", *map(_WRAPPER.fill, items), ""]
    lines.append(escape_unprintable(f"{audit.source}: {audit.headline}{'' if audit.complete else '; INCOMPLETE'}"))
    return "\n".join([*lines, *([DISCLAIMER] if audit.is_clean else [])]) + "\n"


def format_finding(finding: Finding, max_examples: int | None = None) -> list[str]:
    examples = finding.examples[:max_examples]
    remainder = [f"  … and {finding.count - len(examples):,} more"] if finding.count > len(examples) else []
    title = f"{finding.severity} {finding.rule} ({format_occurrence_count(finding)}): {finding.message}"
    return [title, *(f"  {_format_example(example)}" for example in examples), *remainder, f"  Fix: {finding.fix}"]


def _format_rule_names(rules: list[str]) -> str:
    return ", ".join(rules) if len(rules) <= _MAX_NAMED_RULES else f"{len(rules)} rules"


def _format_example(example: Example) -> str:
    url = example.url if example.url != example.sitemap else None
    parts = (example.location, url, example.detail and f"({example.detail})")
    return "  ".join(truncate_text(part, 200) for part in parts if part)


def format_occurrence_count(finding: Finding) -> str:
    new_count = finding.count - finding.accepted
    return f"{new_count:,} new, {finding.accepted:,} accepted" if finding.accepted else f"{new_count:,}"


def group_skipped_rules(audit: AuditData) -> dict[str, list[str]]:
    """Return the names of the skipped rules by reason, or nothing if the whole source was unreadable."""
    rules_by_reason = defaultdict(list)
    for rule, reason in () if audit.nothing_read else audit.skipped:
        rules_by_reason[reason].append(rule)
    return rules_by_reason
