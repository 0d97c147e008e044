"""Check that a server redirects as a plan says."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import unquote

import polars as pl

from siteatlas.core.errors import Code, Option, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback, ProgressEvent, Stage
from siteatlas.core.results import Result
from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.http_pages import HttpPageTransport
from siteatlas.crawling.responses import RedirectChain, SkipReason
from siteatlas.migration.plan import RedirectPlan
from siteatlas.net.client import HttpClient
from siteatlas.redirects.chains import collapse_chains
from siteatlas.redirects.rules import append_query
from siteatlas.redirects.url_parts import build_origin, prefix_query
from siteatlas.urls.parse import redact_url
lazy from siteatlas.core.notebook import render_result_html

_SCHEMA = {"result": pl.String, "status": pl.UInt16, "location": pl.String, "hops": pl.UInt16, "detail": pl.String}
_MAX_LISTED_ROWS, _MAX_LISTED_HOPS = 50, 4


class VerificationOutcome(StrEnum):
    OK = "ok"
    WRONG_TARGET = "wrong-target"
    TEMPORARY = "temporary"
    CHAIN = "chain"
    LOOP = "loop"
    MISSING = "missing"
    DEAD_TARGET = "dead-target"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """A row of `table` for each redirect: `from`, `to`, `result`, `status`, `location`, `hops` and `detail`.

    `status` is that of the old URL, and `location` is where its redirects ended.
    """

    table: pl.DataFrame

    @property
    def failures(self) -> pl.DataFrame:
        return self.table.filter(~pl.col("result").is_in([VerificationOutcome.OK, VerificationOutcome.UNKNOWN]))

    @property
    def passed(self) -> bool:
        return self.complete and self.failures.is_empty()

    @property
    def summary(self) -> dict[str, int]:
        return {outcome.value: int((self.table["result"] == outcome.value).sum()) for outcome in VerificationOutcome}

    def to_dict(self) -> dict[str, Any]:
        return {
            "summary": {outcome.replace("-target", "Target"): count for outcome, count in self.summary.items()},
            "complete": self.complete,
            "passed": self.passed,
            "redirects": self.table.to_dicts(),
            "problems": [problem.to_dict() for problem in self.problems],
        }

    def to_text(self) -> str:
        lines = []
        for outcome, count in self.summary.items():
            if count and outcome != VerificationOutcome.OK:
                lines.append(f"{outcome} ({count:,})")
                for row in self.table.filter(result=outcome).head(_MAX_LISTED_ROWS).iter_rows(named=True):
                    lines += [f"  {row['from']}", f"    expected {row['to']}", f"    {row['detail']}"]
                if count > _MAX_LISTED_ROWS:
                    lines.append(f"  and {count - _MAX_LISTED_ROWS:,} more; {Option('format', 'csv')} lists them all")
                lines.append("")
        return "".join(f"{escape_unprintable(line)}\n" for line in [*lines, str(self)])

    def __len__(self) -> int:
        return self.table.height

    def __str__(self) -> str:
        counts = (
            f"{count:,} {name}" for name, count in self.summary.items() if count or name == VerificationOutcome.OK
        )
        return f"{format_count(len(self), 'redirect')}: {', '.join(counts)}"

    def __repr__(self) -> str:
        return f"<Verification of {self}{'' if self.complete else ', INCOMPLETE'}>"

    def _repr_html_(self) -> str:
        failures_first = self.table.sort(pl.col("result") == VerificationOutcome.OK.value, maintain_order=True)
        return render_result_html(str(self), self.problems, failures_first)


async def verify_plan(
    plan: RedirectPlan,
    options: Options,
    server_origin: str | None,
    include_review: bool,
    on_progress: ProgressCallback | None,
) -> Verification:
    pairs, problems = await asyncio.to_thread(collapse_chains, plan.select_pairs(include_review=include_review))
    if pairs.is_empty() and len(plan) and plan.complete:
        raise SitemapError(Code.INVALID_INPUT, f"there is no redirect to verify: {plan}")
    if not server_origin and (pairs["host"] == "").any():
        raise SitemapError(Code.INVALID_INPUT, t"the old URLs are bare paths; name a server with {Option('against')}")
    origin = build_origin().replace("", server_origin or "")
    requests = pairs.select(
        origin=origin,
        source=origin + pl.col("raw_path") + prefix_query(pl.col("raw_query")),
        target=pl.when(pl.col("to_host") == "").then(origin + pl.col("target")).otherwise("target"),
    )
    site_origins = requests["origin"].unique().to_list()
    sources, targets = requests["source"].to_list(), requests["target"].to_list()
    rows: dict[int, tuple[str, int | None, str | None, int, str | None]] = {}
    log = ProblemLog()
    connection_errors: list[SitemapError] = []

    def record_chain(index: int, chain: RedirectChain) -> None:
        outcome, detail = _classify_chain(chain, sources[index], targets[index])
        if (error := chain.last.inconclusive_error) and chain.last.skip_reason != SkipReason.EXTERNAL:
            connection_errors.extend([error] if chain.first.status is None else [])
            reason = f"{'its target' if chain.redirects else 'it'} could not be checked: {error.reason}"
            is_lost = outcome == VerificationOutcome.UNKNOWN
            log.add_problem(error.code, error.kind, reason, value=redact_url(sources[index]), lost=is_lost)
        location = redact_url(chain.final_url) if chain.redirects else None  # A login URL may carry a secret.
        rows[index] = (outcome.value, chain.first.status, location, len(chain.redirects), detail)
        if on_progress:
            on_progress(ProgressEvent(Stage.REDIRECTS, len(rows), len(sources)))

    async with HttpClient(
        options, [server_origin] if server_origin else site_origins, on_progress=on_progress
    ) as client:
        send_host = bool(server_origin) and pairs["host"].n_unique() > 1
        transport = HttpPageTransport(client, None, server_origin, site_origins, send_host)
        await PageFetcher(transport, options).follow_all(sources, record_chain)
    if sources and len(connection_errors) == len(sources):
        raise connection_errors[0].with_document(server_origin or redact_url(sources[0]))
    outcomes = pl.DataFrame([rows[index] for index in range(len(sources))], _SCHEMA, orient="row")
    problems = [*plan.problems, *problems, *log.list_problems()]
    return Verification(pairs.select("from", "to").hstack(outcomes), problems=tuple(problems))


def _classify_chain(chain: RedirectChain, source: str, target: str) -> tuple[VerificationOutcome, str | None]:
    """Return the most severe defect, and a description of what the server did."""
    redirects, last = chain.redirects, chain.last
    error = None if last.skip_reason == SkipReason.EXTERNAL else last.inconclusive_error
    if not redirects:
        if error:
            return VerificationOutcome.UNKNOWN, error.reason
        return VerificationOutcome.MISSING, f"answers {last.status}, with no redirect"
    if chain.is_loop:
        outcome = VerificationOutcome.LOOP
    elif not _is_expected_target(chain.final_url, source, target):
        outcome = VerificationOutcome.WRONG_TARGET
    elif not all(response.is_permanent_redirect for response in redirects):
        outcome = VerificationOutcome.TEMPORARY
    elif len(redirects) > 1:
        outcome = VerificationOutcome.CHAIN
    elif last.is_gone:
        outcome = VerificationOutcome.DEAD_TARGET
    elif error and last.status not in (401, 403):  # A page that requires a login exists.
        return VerificationOutcome.UNKNOWN, error.reason
    else:
        return VerificationOutcome.OK, error.reason if error else None
    hops = [
        f"{hop.status if hop.refresh_delay is None else 'a refresh'} to {redact_url(hop.redirect_url or '')}"
        for hop in redirects[:_MAX_LISTED_HOPS]
    ]
    ending = ", …" * (len(redirects) > _MAX_LISTED_HOPS) + f", which answers {last.status}" * last.is_gone
    return outcome, f"answers {', then '.join(hops)}{ending}"


def _is_expected_target(location: str, source: str, target: str) -> bool:
    """Some servers must escape characters of a target, and some forward the query of the source."""
    candidates = (location, target, append_query(target, source.partition("?")[2]))
    actual, *expected = (unquote(url.partition("#")[0].replace("%2F", "%252F"), "latin-1") for url in candidates)
    return actual in expected
