"""The format of a dataset. A partition is one file of site rows, plus the files that hold those sites' entries."""

import io
import os
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

lazy import polars as pl

FORMAT_VERSION = 1
MANIFEST, ENTRIES, SITES, STAGING = "siteatlas.json", "entries", "sites", ".work"
PARTITION_FILE = re.compile(r"(part-[0-9a-f]{16})(?:-\d+)?\.parquet")
_READY_FILE = re.compile(r"(part-[0-9a-f]{16})\.(\d+)\.ready")


class SiteOutcome(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    FAILED = "failed"
    DISALLOWED = "disallowed"


RETRYABLE_OUTCOMES = (SiteOutcome.INCOMPLETE, SiteOutcome.FAILED)


class Partition(NamedTuple):
    name: str
    entry_file_count: int = 0

    @classmethod
    def create_empty(cls) -> Self:
        return cls(f"part-{os.urandom(8).hex()}")

    @classmethod
    def find_ready(cls, file_names: Sequence[str]) -> list[Self]:
        return [cls(match[1], int(match[2])) for match in map(_READY_FILE.fullmatch, file_names) if match]

    @property
    def ready_file_name(self) -> str:
        """The staged file of site rows. It is written last, and its name gives the number of entry files."""
        return f"{self.name}.{self.entry_file_count}.ready"

    @property
    def entry_file_names(self) -> list[str]:
        return [f"{self.name}-{index}.parquet" for index in range(self.entry_file_count)]


def build_sites_schema() -> pl.Schema:
    string, integer = pl.String(), pl.Int64()
    problem = {"code": string, "message": string, "document": string, "parent": string, "line": integer}
    return pl.Schema(
        {
            **dict.fromkeys(("site", "address", "outcome", "code", "reason"), string),
            **dict.fromkeys(("urls", "documents", "bytes", "problem_count"), integer),
            "problems": pl.List(pl.Struct({**problem, "lost": pl.Boolean(), "kind": string, "count": integer})),
            **dict.fromkeys(("disallowed", "notes"), pl.List(string)),
            "seconds": pl.Float64(),
            "finished": pl.Datetime("us", "UTC"),
        }
    )


def encode_parquet(table: pl.DataFrame) -> bytes:
    table.write_parquet(file := io.BytesIO(), compression_level=1, metadata={"siteatlas.batch": str(FORMAT_VERSION)})
    return file.getvalue()
