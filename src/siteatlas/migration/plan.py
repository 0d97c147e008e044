"""The redirect plan: a row for each old URL."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import floor
from pathlib import Path
from typing import IO, Any

import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.results import Result
from siteatlas.migration.review import NO_TARGET_RECORD, RedirectStatus
from siteatlas.urls.origins import extract_origins
from siteatlas.urls.parse import redact_url
lazy from siteatlas.core.notebook import render_result_html
lazy from siteatlas.migration.deployed_site import list_file_urls
lazy from siteatlas.migration.rule_syntax import read_merge_target
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.redirects.export import Export, export_pairs
lazy from siteatlas.redirects.merging import describe_stale_rules
lazy from siteatlas.redirects.servers import get_server_format
lazy from siteatlas.redirects.url_parts import split_urls
lazy from siteatlas.redirects.wildcards import WildcardContext

SHEET_COLUMNS = ("from", "to", "status", "confidence", "reason", "alternatives", "traffic", "proposed")
_TARGET_PATTERN = r"(?i)^(?:https?://[^/\s]|/(?:[^/]|$))"


@dataclass(frozen=True, eq=False, repr=False)
class RedirectPlan(Result):
    """`table` has the columns of the sheet, and a row for each old URL."""

    table: pl.DataFrame
    live_urls: pl.Series | None = None
    """The URLs of the new site, which no exported rule may match. None if they are unknown."""
    site_origin: str | None = None
    build_directory: Path | None = None

    @property
    def summary(self) -> dict[str, int]:
        """The number of rows with each status. `existing` is present only if there is such a row."""
        counts = {status.value: int((self.table["status"] == status.value).sum()) for status in RedirectStatus}
        return {status: count for status, count in counts.items() if count or status != RedirectStatus.EXISTING}

    @property
    def traffic_covered(self) -> float | None:
        """The share of the old URLs' traffic that `sure` and `existing` rows have. None without traffic."""
        covered = self._filter_rows(RedirectStatus.SURE, RedirectStatus.EXISTING)["traffic"].sum()
        return float(covered) / float(total) if (total := self.table["traffic"].sum()) else None

    def _filter_rows(self, *statuses: RedirectStatus) -> pl.DataFrame:
        return self.table.filter(pl.col("status").is_in(statuses))

    def select_pairs(self, *, include_review: bool = False) -> pl.DataFrame:
        """Return `from` and `to` of the redirects to serve."""
        return self._filter_rows(RedirectStatus.SURE, *[RedirectStatus.REVIEW] * include_review).select("from", "to")

    def apply_decisions(self, decisions: Mapping[str, str | None]) -> RedirectPlan:
        """Return a plan in which each `from` of `decisions` is `sure` with that target or, for None, is rejected."""
        targets = pl.DataFrame({"from": list(decisions), "to": list(decisions.values())}, {"from": str, "to": str})
        targets = targets.with_columns(pl.col("to").str.strip_chars())
        for source in targets.join(self.table, on="from", how="anti")["from"].head(1):
            raise SitemapError(Code.INVALID_INPUT, f"the plan has no row for {redact_url(source)}")
        is_valid = targets["to"].str.contains(_TARGET_PATTERN) & split_urls(targets["to"])["key"].is_not_null()
        for target in targets["to"].filter(~is_valid).drop_nulls().head(1):
            raise SitemapError(
                Code.INVALID_INPUT, f"a target must be an HTTP(S) URL or a path, got {redact_url(target)!r}"
            )
        origin = pl.when(pl.col("to").str.starts_with("/")).then(extract_origins(pl.col("from"))).fill_null("")
        status = (
            pl.when(pl.col("to").is_null()).then(RedirectStatus.NONE.literal).otherwise(RedirectStatus.SURE.literal)
        )
        targets = targets.with_columns(to=origin + pl.col("to"), status=status)
        return replace(self, table=self.table.update(targets, on="from", include_nulls=True))

    def export(
        self,
        server: str,
        *,
        include_review: bool = False,
        patterns: bool = False,
        merge_into: str | os.PathLike[str] | None = None,
    ) -> Export:
        """Write the `sure` rows for nginx, apache, netlify, cloudflare-pages, cloudflare-bulk or vercel.

        With `patterns`, one wildcard rule replaces the rows that it explains, if it matches no live page. With
        `merge_into`, the text also has the content of that file, if it exists. The file is not changed.
        """
        existing = read_merge_target(Path(merge_into), server) if merge_into else None
        pairs = self.select_pairs(include_review=include_review)
        context = self._build_wildcard_context(pairs) if patterns and self.complete else None
        live_urls = pl.Series(dtype=pl.String) if self.live_urls is None else self.live_urls
        export = export_pairs(pairs, server, live_urls, existing, context)
        notes = (
            ["no wildcard rules: the plan is incomplete, so a live page may be unknown"]
            if patterns and not context
            else []
        )
        rejected_urls = self._filter_rows(RedirectStatus.NONE).filter(pl.col("proposed") != NO_TARGET_RECORD)["from"]
        if existing and len(rejected_urls):
            notes += describe_stale_rules(rejected_urls, get_server_format(server), existing)
        return replace(export, problems=(*self.problems, *export.problems), notes=(*notes, *export.notes))

    def _build_wildcard_context(self, pairs: pl.DataFrame) -> WildcardContext:
        if self.live_urls is None:
            reason = t"{Option('patterns')} must know the live pages: give AFTER together with {Option('from_sheet')}"
            raise SitemapError(Code.INVALID_INPUT, reason)
        redirected_urls = self._filter_rows(RedirectStatus.EXISTING)["from"]
        files = [list_file_urls(self.build_directory, self.live_urls)] if self.build_directory else []
        undecided_urls = self.table.join(pairs, on="from", how="anti")["from"]
        return WildcardContext(pl.concat([self.live_urls, redirected_urls, *files]), undecided_urls)

    def write_csv(self, file: IO[bytes]) -> None:
        write_csv([self.to_sheet()], file)

    def write_xlsx(self, file: IO[bytes]) -> None:
        write_xlsx({"Redirects": [self.to_sheet()]}, file)

    def to_csv(self) -> str:
        self.write_csv(buffer := io.BytesIO())
        return buffer.getvalue().decode()

    def to_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "trafficCovered": self.traffic_covered,
            "complete": self.complete,
            "redirects": self.table.to_dicts(),
            "problems": [problem.to_dict() for problem in self.problems],
        }

    def to_sheet(self) -> pl.DataFrame:
        """Return `table` with no list column. Spaces separate the alternatives, so one inside a URL is encoded."""
        alternatives = pl.col("alternatives").list.eval(pl.element().str.replace_all(" ", "%20")).list.join(" ")
        return self.table.with_columns(alternatives.replace("", None))

    def __len__(self) -> int:
        return self.table.height

    def __str__(self) -> str:
        summary, share = self.summary, self.traffic_covered
        text = "{sure:,} sure, {review:,} to review, {none:,} with no target".format(**summary)
        text += f", {summary['existing']:,} already redirected" if "existing" in summary else ""
        return text if share is None else f"{text}; {floor(1000 * share) / 1000:.1%} of their traffic is covered"

    def __repr__(self) -> str:
        return f"<RedirectPlan: {self}{'' if self.complete else ', INCOMPLETE'}>"

    def _repr_html_(self) -> str:
        return render_result_html(f"Redirects: {self}", self.problems, self.table.drop("alternatives"))
