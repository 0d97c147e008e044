"""Escaping and formatting of text that people read."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FORMULA_CHARACTERS = "=+-@\t\r"
FORMULA_START = f"^[{''.join(map(re.escape, FORMULA_CHARACTERS))}]"


def escape_unprintable(text: str) -> str:
    """Percent-encode control and bidirectional characters."""
    return _UNPRINTABLE.sub(lambda match: percent_encode(match[0]), text)


def percent_encode(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="replace"))


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or f'{singular}s'}"
