"""The result of `watch`."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Literal

lazy import polars as pl

from siteatlas.core.results import Result
from siteatlas.core.text import format_count
lazy from siteatlas.comparison.renderers.json import write_diff_json
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.core.notebook import render_result_html
lazy from siteatlas.storage.history.store import TIME_FORMAT

type _Diff = Diff


@dataclass(frozen=True, eq=False, repr=False)
class WatchedSite(Result):
    """The pass over one source. `problems` and `notes` are those of `diff`."""

    source: str
    """As it was given, with secrets redacted."""
    diff: _Diff
    """Against the last pass. Its scans hold only the entries that had to be compared."""
    time: datetime | None = None
    """None if the pass was not stored, because the source or its store failed."""
    since: datetime | None = None
    """The time of the pass that it was compared with."""
    urls: int = 0
    """The number of distinct URLs that the site has now, within the filters and including unknown ones."""
    alert: Literal["sent", "unsent"] | None = None
    warnings: tuple[str, ...] = ()
    """Errors in sending an alert or in pruning. They do not affect the stored pass."""

    def __post_init__(self) -> None:
        vars(self).update(problems=self.diff.problems, notes=self.diff.notes)

    @property
    def baseline(self) -> bool:
        return self.time is not None and self.since is None

    @property
    def changed(self) -> bool:
        return bool(self.diff.added.height or self.diff.removed.height or self.diff.changed.height)

    @property
    def headline(self) -> str:
        if self.time is None:
            return "failed, and no pass was stored"
        if self.since is None:
            return f"baseline of {format_count(self.urls, 'URL')} stored"
        return f"{format_count(self.urls, 'URL')}, compared with the pass of {self.since:%Y-%m-%d %H:%M} UTC"

    def __repr__(self) -> str:
        return f"<WatchedSite {self.source}: {self.headline}{f', {self.diff!r}' if self.since else ''}>"


@dataclass(frozen=True, eq=False, repr=False)
class Watch(Result, Sequence[WatchedSite]):
    """The pass over each source, in the order given."""

    sites: tuple[WatchedSite, ...]

    def __post_init__(self) -> None:
        vars(self).update(problems=tuple(problem for site in self.sites for problem in site.problems))

    def __len__(self) -> int:
        return len(self.sites)

    def __getitem__(self, index: int) -> WatchedSite:  # type: ignore[override]
        return self.sites[index]

    @property
    def changed(self) -> bool:
        return any(site.changed for site in self.sites)

    @property
    def passed(self) -> bool:
        """True if every pass is complete, and no gate failed."""
        return all(site.diff.passed for site in self.sites)

    def write_json(self, file: IO[bytes]) -> None:
        file.write(b'{"sites": [\n')
        for index, site in enumerate(self.sites):
            file.write(b",\n" if index else b"")
            time, since = (value and value.strftime(TIME_FORMAT) for value in (site.time, site.since))
            keys = {"source": site.source, "baseline": site.baseline, "time": time, "since": since}
            write_diff_json(site.diff, file, keys | {"urls": site.urls, "alert": site.alert})
        file.write(b"]}\n")

    def to_json(self) -> str:
        self.write_json(buffer := io.BytesIO())
        return buffer.getvalue().decode()

    def __repr__(self) -> str:
        changed_count, state = sum(site.changed for site in self.sites), "complete" if self.complete else "INCOMPLETE"
        return f"<Watch: {format_count(len(self), 'site')}, {changed_count:,} changed, {state}>"

    def _repr_html_(self) -> str:
        rows = [{"source": site.source, "pass": site.headline, **site.diff.summary} for site in self.sites]
        return render_result_html(format_count(len(self), "site"), self.problems, pl.DataFrame(rows))
