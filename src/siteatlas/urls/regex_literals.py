"""Find the literal text that a regular expression requires, so that an index can rule the expression out."""

import re
from itertools import accumulate, pairwise

_REGEX_TOKEN = re.compile(
    r"\\x[0-9a-fA-F]{2}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\{\d*,?\d*\}|\(\?(?::|P?<\w+>)|.", re.S
)
_NEWLINE_TOKENS = ("^", "$", r"\A", r"\z", r"\n")


def list_regex_literals(expression: str) -> list[str]:
    """Return substrings that every match contains, with a newline for an anchor."""
    if re.search(r"\(\?[a-z]*[x#]|\\[Qc]", expression):
        return []
    literals, depth = [""], 0
    for token in _unwrap_required_groups(_REGEX_TOKEN.findall(expression)):
        depth += (token[0] == "(") - (token == ")")
        if depth or token in (")", ".", "+") or token[0] == "[" or re.fullmatch(r"\\[bBdDsSwW]", token):
            literals.append("")
        elif token in ("?", "*") or (token[0] == "{" and len(token) > 1):
            literals[-1:] = literals[-1][:-1], ""
        elif token in _NEWLINE_TOKENS:
            literals[-1] += "" if literals[-1].endswith("\n") else "\n"
        elif len(token) == 4:
            literals[-1] += chr(int(token[2:], 16))
        elif token in ("|", "{") or (len(token) == 2 and token[1].isalnum()):
            return []
        else:
            literals[-1] += token[-1]
    return literals


def expand_alternatives(expression: str, max_count: int) -> list[str]:
    """Return up to `max_count` expressions that together match what `expression` does: `a(b|c)` is `a(b)` or `a(c)`."""
    tokens = _unwrap_required_groups(_REGEX_TOKEN.findall(expression))
    depths = list(accumulate((token[0] == "(") - (token == ")") for token in tokens))
    openings = [index for index, token in enumerate(tokens) if token[0] == "(" and depths[index] == 1]
    closings = [index for index, token in enumerate(tokens) if token == ")" and depths[index] == 0]
    for start, end in [(-1, len(tokens)), *zip(openings, closings, strict=False)]:
        depth, suffix = int(start >= 0), "".join(tokens[end + 1 :])
        bounds = [start, *(i for i in range(start + 1, end) if tokens[i] == "|" and depths[i] == depth), end]
        is_required = not suffix.startswith(tuple("?*+{")) and tokens[start + 1 : start + 2] != ["?"]
        if is_required and 2 < len(bounds) <= max_count + 1:
            prefix = "".join(tokens[: max(start, 0)])
            variants = [f"{prefix}(?:{''.join(tokens[left + 1 : right])}){suffix}" for left, right in pairwise(bounds)]
            return [text for variant in variants for text in expand_alternatives(variant, max_count // len(variants))]
        if len(bounds) > 2 and start < 0:
            break
    return [expression]


def _unwrap_required_groups(tokens: list[str]) -> list[str]:
    """Drop the parentheses of each group that has no alternatives, no quantifier and no look-around or flag."""
    start_indexes: list[int | None] = []  # None for an open group that must be kept.
    dropped_indexes = set()
    for index, (token, next_token) in enumerate(zip(tokens, [*tokens[1:], "$"], strict=False)):
        if token[0] == "(":
            start_indexes.append(None if next_token in ("?", "*") else index)
        elif token == "|" and start_indexes:
            start_indexes[-1] = None
        elif token == ")" and start_indexes:
            start_index = start_indexes.pop()
            if start_index is not None and next_token[0] not in "?*+{":
                dropped_indexes |= {start_index, index}
    return [token for index, token in enumerate(tokens) if index not in dropped_indexes]
