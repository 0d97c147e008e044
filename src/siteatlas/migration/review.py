"""Record what was proposed for each row, so that a reviewer's edit can be told from an unread guess."""

from enum import StrEnum, auto
from zlib import crc32

import polars as pl

from siteatlas.urls.columns import map_distinct

_RECORD_VERSION = "v1"
NO_TARGET_RECORD = f"{_RECORD_VERSION}:none:00000000"
_RECORD = f"^{_RECORD_VERSION}:([a-z]+):([0-9a-f]{{8}})$"
_REJECTION = (
    r"^(?:none|not?|n|false|wrong|reject(?:ed)?|declined?|skip(?:ped)?|ignored?|deleted?|removed?|drop(?:ped)?"
    r"|gone|404|410)\b"
)
_UNDECIDED = r"\breview$|\?$|\b(?:to ?do|tb[cd]|unsure|maybe|check|pending|hold|later|wait(?:ing)?|ask|discuss)\b"


class RedirectStatus(StrEnum):
    SURE = auto()
    REVIEW = auto()
    NONE = auto()
    EXISTING = auto()

    @property
    def literal(self) -> pl.Expr:
        return pl.lit(self.value)


def build_proposal_record() -> pl.Expr:
    """Return the value of `proposed`. It holds a checksum of `to`, so that find and replace cannot change both."""
    return pl.format(f"{_RECORD_VERSION}:{{}}:{{}}", "status", _compute_target_checksum())


def _compute_target_checksum() -> pl.Expr:
    return (
        pl.col("to")
        .fill_null("")
        .map_batches(lambda targets: map_distinct(targets, lambda target: f"{crc32(target.encode()):08x}"), pl.String)
    )


def apply_review(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `is_edited`, and derive `status` and `to` from the cells as the reviewer left them.

    `is_edited` is null for a row with no record, which is `sure` if it has a target.
    """
    proposed_status, checksum = (pl.col("proposed").str.extract(_RECORD, group) for group in (1, 2))
    # Deleting the whole column is no decision about any row.
    status = pl.col("status").fill_null("").str.to_lowercase() if rows["status"].count() else proposed_status
    is_status_edited = status != proposed_status
    is_target_edited = checksum != _compute_target_checksum() if rows["proposed"].count() else pl.lit(None, pl.Boolean)
    rows = rows.with_columns(is_edited=is_status_edited | is_target_edited)
    is_rejected = (is_status_edited & status.str.contains(_REJECTION)).fill_null(False)
    return rows.with_columns(
        pl.when(~is_rejected).then("to"),
        status=pl.when(is_rejected | pl.col("to").is_null())
        .then(RedirectStatus.NONE.literal)
        .when(~pl.col("is_edited") & status.is_in(list(RedirectStatus)))
        .then(status)
        .when(is_status_edited & status.str.contains(_UNDECIDED))
        .then(RedirectStatus.REVIEW.literal)
        .otherwise(RedirectStatus.SURE.literal),
    )
