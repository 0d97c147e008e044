"""The `_redirects` syntax that Netlify and Cloudflare Pages share."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

import polars as pl

from siteatlas.redirects.match_conditions import build_wildcard_source, build_wildcard_target
from siteatlas.redirects.server_format import RuleSource


def iter_rule_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that is neither blank nor a comment."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if fields := re.split(r"(?:^|\s)#", line, maxsplit=1)[0].split():
            yield line_number, fields


def build_source_field() -> pl.Expr:
    return pl.coalesce(build_wildcard_source(lambda index: f":n{index}", "*"), "raw_path")


def build_target_field() -> pl.Expr:
    return pl.coalesce(build_wildcard_target(":splat"), pl.col("location").str.replace_all(":splat", "%3Asplat"))


def insert_lines(format_rules: Callable[[pl.DataFrame], str], existing: RuleSource, rules: pl.DataFrame) -> str:
    """Insert each rule above its `blocking_line` and that line's comments, or else at the end.

    A blocking line for the same source would never be reached again, and becomes a comment.
    """
    newline = existing.convert_newlines("\n")
    *lines, last_line = (f"{line}\n" for line in existing.text.split("\n"))
    lines += [last_line.rstrip() + newline] if last_line.strip() else []
    insertions: dict[int, str] = {}
    for group in rules.filter(~pl.col("is_served")).partition_by("blocking_line"):
        index = (group["blocking_line"][0] or len(lines) + 1) - 1
        text = format_rules(group).replace("\n", newline)
        if index < len(lines):
            if _get_source_key(lines[index]) in map(_get_source_key, text.splitlines()):
                lines[index] = f"# Replaced by siteatlas: {lines[index]}"
            while index and lines[index - 1].lstrip().startswith("#"):
                index -= 1
        insertions[index] = insertions.get(index, "") + text
    return "".join(insertions.get(index, "") + line for index, line in enumerate([*lines, ""]))


def _get_source_key(line: str) -> str:
    """Return the source and the query fields of a rule."""
    return " ".join(unquote(re.split(r"\s(?:/|https?://)", line.strip())[0]).split())


def substitute_placeholders(target: str, values: dict[str, str]) -> str:
    """Both hosts replace each `:name` in order, even where it is the start of a longer name."""
    for name, value in values.items():
        target = target.replace(f":{name}", value)
    return target
