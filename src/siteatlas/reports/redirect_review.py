"""A redirect plan with a reviewer's decisions."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.trees.viewer.view import JsonObject
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.origins import extract_origin, extract_origins, strip_origin
from siteatlas.urls.parse import to_request_url
lazy from siteatlas.migration.plan import RedirectPlan

OriginMode = Literal["preview", "domain-move"]
ReviewStatus = Literal["sure", "review", "none", "accepted", "rejected"]
_STATUSES = ("sure", "accepted", "review", "none", "rejected")


class ReviewDecision(NamedTuple):
    source: str
    action: Literal["accept", "reject", "reset"]
    target: str | None = None
    """For `accept`: a URL or a path. By default, the proposed target."""


class _RowUpdate(NamedTuple):
    target: str | None
    status: ReviewStatus
    is_target_listed: bool | None = None


class RedirectReview:
    """Thread-safe. `get_after_urls` returns the URLs of the diff's AFTER side.

    Decisions are kept apart from the table of proposals, so that recording one takes constant time.
    """

    def __init__(
        self, plan: RedirectPlan, get_after_urls: Callable[[], pl.Series], origin_mode: OriginMode | None
    ) -> None:
        self._plan, self._get_after_urls, self._origin_mode = plan, get_after_urls, origin_mode
        candidates = pl.concat_list("to", "alternatives").list.drop_nulls()
        self._proposals = plan.table.select("from", "to", "status", "confidence", "reason", candidates=candidates)
        self._counts = dict.fromkeys(_STATUSES, 0) | dict(plan.table["status"].value_counts().iter_rows())
        self._updates: dict[str, _RowUpdate] = {}
        self._lock = threading.Lock()

    def list_rows(self, status: str | None, offset: int, limit: int, *, sure_first: bool = False) -> JsonObject:
        with self._lock:
            table = self._proposals
            if status or sure_first:
                new_statuses = {source: update.status for source, update in self._updates.items()}
                table = table.with_columns(status=pl.col("from").replace_strict(new_statuses, default=pl.col("status")))
            if status:
                table = table.filter(status=status)
            if sure_first:
                table = table.sort(pl.col("status").cast(pl.Enum(_STATUSES)), maintain_order=True)
            return self._build_response(table.slice(offset, limit).to_dicts(), table.height)

    def apply_decisions(self, decisions: Sequence[ReviewDecision], *, skip_invalid: bool = False) -> JsonObject:
        """Record `decisions`, and return their rows. Unless `skip_invalid`, an invalid one raises and none is kept."""
        changes = {}
        for decision in decisions:
            try:
                proposal = self._get_proposal(decision.source)
                changes[decision.source] = proposal, self._build_update(decision, proposal)
            except SitemapError:
                if not skip_invalid:
                    raise
        with self._lock:
            for source, (proposal, update) in changes.items():
                previous = self._updates.pop(source, None)
                self._counts[previous.status if previous else proposal["status"]] -= 1
                self._counts[update.status if update else proposal["status"]] += 1
                if update:
                    self._updates[source] = update
            return self._build_response([proposal for proposal, _ in changes.values()], len(changes))

    def build_reviewed_plan(self) -> RedirectPlan:
        """Return the plan in which accepted rows are `sure`, and rejected rows have no target."""
        with self._lock:
            targets = {source: update.target for source, update in self._updates.items()}
        return self._plan.apply_decisions(targets)

    def _build_response(self, rows: list[JsonObject], total: int) -> JsonObject:
        for row in rows:
            update = self._updates.get(row["from"]) or _RowUpdate(row["to"], row["status"])
            row["to"], row["status"], row["targetListed"] = update
            row["alternatives"] = [url for url in row.pop("candidates") if url != update.target]
        return {"counts": dict(self._counts), "total": total, "rows": rows}

    def _get_proposal(self, source: str) -> JsonObject:
        if source not in self._index_by_source:
            raise SitemapError(Code.INVALID_INPUT, "it is not a removed page of this comparison", source)
        return self._proposals.row(self._index_by_source[source], named=True)

    def _build_update(self, decision: ReviewDecision, proposal: JsonObject) -> _RowUpdate | None:
        if decision.action == "reset":
            return None
        if decision.action == "reject":
            return _RowUpdate(None, "rejected")
        target = decision.target or proposal["to"] or ""
        if target in proposal["candidates"]:
            return _RowUpdate(target, "accepted")
        target = self._resolve_target(decision.source, target)
        return _RowUpdate(target, "accepted", self._is_listed(decision.source, target))

    def _resolve_target(self, source: str, target: str) -> str:
        """Return the absolute URL for a typed `target`. A preview's URL gets the origin of `source`."""
        is_path = target.startswith("/") and not target.startswith(("//", "/\\"))
        if (
            not (is_path or target.lower().startswith(("http://", "https://")))
            or " " in target
            or not target.isprintable()
        ):
            raise SitemapError(
                Code.INVALID_INPUT, "a target must be an http(s) URL or a path that starts with /, without spaces"
            )
        is_move = self._origin_mode == "domain-move"
        if is_path or (self._origin_mode == "preview" and extract_origin(target) == self._after_origin):
            target = (self._after_origin if is_move else extract_origin(source) or "") + strip_origin(target)
        if to_request_url(target, "https://relative.invalid/") == to_request_url(source, "https://relative.invalid/"):
            raise SitemapError(Code.INVALID_INPUT, "a page cannot redirect to itself")
        return target

    def _is_listed(self, source: str, target: str) -> bool | None:
        """Return whether AFTER lists `target`, or None if `target` is on another site."""
        if extract_origin(target) not in (extract_origin(source), self._after_origin):
            return None
        preview_url = self._after_origin + strip_origin(target) if self._origin_mode == "preview" else target
        return bool(self._after_keys.is_in(compute_url_keys(pl.Series([target, preview_url])).implode()).any())

    @cached_property
    def _index_by_source(self) -> dict[str, int]:
        return {source: index for index, source in enumerate(self._proposals["from"])}

    @cached_property
    def _after_origin(self) -> str:
        return next(iter(extract_origins(self._get_after_urls()).drop_nulls().mode().sort()), "")

    @cached_property
    def _after_keys(self) -> pl.Series:
        return compute_url_keys(self._get_after_urls())
