"""The values of `Problem.kind` and `SitemapError.kind` for redirects."""

from enum import StrEnum


class RedirectProblemKind(StrEnum):
    INVALID = "redirect-invalid"
    TO_ITSELF = "redirect-to-itself"
    CONFLICT = "redirect-conflict"
    LOOP = "redirect-loop"
    LEFT_OUT = "redirect-left-out"
    UNREAD = "redirect-unread"
    ORIGIN_CHOICE = "origin-choice"
