"""The public `diff` function."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from siteatlas.comparison.api import compare_sources
from siteatlas.comparison.options import ComparisonOptions, DiffKeywords, pop_options
from siteatlas.core.options import Options
from siteatlas.core.progress import ProgressCallback
from siteatlas.gates.diff_gate import DiffGate
from siteatlas.model.sources import Source
lazy from siteatlas.comparison.result import Diff


async def diff(
    before: Source,
    after: Source,
    *,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[DiffKeywords],
) -> Diff:
    """Compare two sources, which are read concurrently. Raises if nothing can be read of either.

    A gate (`fail_on`, `max_removed`) never raises: see `passed` and `verdict` of the result.
    """
    keywords: dict[str, Any] = dict(options)
    comparison, gate = pop_options(ComparisonOptions, keywords), pop_options(DiffGate, keywords)
    read_options = Options.from_keywords(**keywords)
    check_origins = partial(gate.check_origins, comparison=comparison)
    result = await compare_sources(
        before, after, comparison, read_options, on_progress=on_progress, check_origins=check_origins
    )
    return replace(result, verdict=await gate.evaluate_diff(result, read_options))
