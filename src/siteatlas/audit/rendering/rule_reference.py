"""Render rule declarations: as a list, as explanations, as JSON and as the reference page."""

import json
from collections.abc import Sequence
from itertools import groupby
from textwrap import fill

from siteatlas.audit.rule import AuditRule
from siteatlas.output.markdown import escape_markdown

_INTRODUCTION = """# Audit rules

Generated from the rule declarations by `siteatlas rules -o docs/rules.md`. [Auditing](audit.md) explains their use.

An **error** means that a search engine rejects or ignores something, a **warning** is probably a mistake, and **info**
is harmless or optional. A rule whose only source is "heuristic" is not required by any specification."""
_TABLE_HEADER = "| Rule | Severity | Finding | Why it matters | How to fix it | Source |\n|---|---|---|---|---|---|"
_INDENT = " " * 10


def render_rule_list(rules: Sequence[AuditRule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "\n".join(f"{rule.name:{width}}  {rule.severity:7}  {rule.group.name:10}  {rule.message}" for rule in rules)


def render_rule_explanation(rule: AuditRule) -> str:
    why, fix = (
        fill(text, 100, initial_indent=f"  {label:8}", subsequent_indent=_INDENT)
        for label, text in (("Why", rule.why), ("Fix", rule.fix))
    )
    sources = f"\n{_INDENT}".join(rule.sources)
    return f"{rule.name} ({rule.severity}): {rule.message}\n{why}\n{fix}\n  Source  {sources}"


def render_rules_json(rules: Sequence[AuditRule]) -> str:
    keys = ("name", "severity", "group", "message", "why", "fix", "sources")
    records = [{key: getattr(rule, key) for key in keys} | {"group": rule.group.name} for rule in rules]
    return json.dumps(records, indent=2, ensure_ascii=False)


def render_rules_markdown(rules: Sequence[AuditRule]) -> str:
    sections = (
        "\n".join([f"## {group.title}\n\nGroup `{group.name}`.\n", _TABLE_HEADER, *map(_format_row, members)])
        for group, members in groupby(rules, lambda rule: rule.group)
    )
    return "\n\n".join([_INTRODUCTION, *sections]) + "\n"


def _format_row(rule: AuditRule) -> str:
    links = (f"[{url.split('/')[2].removeprefix('www.')}]({url})" if "/" in url else url for url in rule.sources)
    cells = (
        "`".join(part if index % 2 else escape_markdown(part) for index, part in enumerate(text.split("`")))
        for text in (rule.message, rule.why, rule.fix)
    )
    return f"| `{rule.name}` | {rule.severity} | {' | '.join(cells)} | {', '.join(links)} |"
