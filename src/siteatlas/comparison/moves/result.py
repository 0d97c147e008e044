"""The result of move detection."""

from dataclasses import dataclass

import polars as pl

MOVE_SCHEMA = pl.Schema(
    {"from": str, "to": str, "status": str, "confidence": float, "reason": str, "alternatives": list[str], "rule": str}
)


@dataclass(frozen=True)
class MovePattern:
    """A readable summary of a rewrite that explains `count` moves."""

    pattern_from: str
    pattern_to: str
    count: int

    def __str__(self) -> str:
        return f"{self.pattern_from} → {self.pattern_to}"


@dataclass(frozen=True, eq=False)
class Moves:
    """`table` has one row of `MOVE_SCHEMA` per removed URL, in input order. `rules` is sorted by descending count."""

    table: pl.DataFrame
    rules: list[MovePattern]
