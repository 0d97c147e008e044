"""The text of alerts, and their delivery. An alert stays in the store until the webhook has accepted it."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from siteatlas.comparison.result import Diff
from siteatlas.core.errors import Option, Problem
from siteatlas.core.text import escape_unprintable
from siteatlas.monitoring.webhook import MAX_MESSAGE_LENGTH, Webhook
from siteatlas.storage.history import files
from siteatlas.storage.history.store import SiteStore, WatchRun
from siteatlas.storage.locking import run_uncancellable
from siteatlas.urls.parse import redact_url

_MAX_EXAMPLES = 3
_MAX_URL_LENGTH = 150


class _Availability(StrEnum):
    READABLE = "readable"
    PARTLY_UNREADABLE = "partly unreadable"
    UNREADABLE = "unreadable"


class _Alert(NamedTuple):
    time: datetime
    text: str


def format_change_alert(run: WatchRun, diff: Diff) -> str:
    counts = {name: getattr(run, name) for name in ("removed", "added", "changed", "moved", "unknown")}
    lines = [_format_headline(run.source, ", ".join(f"{n:,} {name}" for name, n in counts.items() if n), run.time)]
    changes = {"removed": diff.removed["loc"], "added": diff.added["loc"], "changed": diff.changed["url"]}
    for name, urls in changes.items():
        lines += [f"• {name}: {_format_url(url)}" for url in urls.head(_MAX_EXAMPLES)]
        lines += [f"• {name}: {len(urls) - _MAX_EXAMPLES:,} more"] if len(urls) > _MAX_EXAMPLES else []
    if not run.complete:
        lines.append("The pass was incomplete: some sitemaps could not be read.")
    return "\n".join(lines)


def _format_headline(source: str, summary: str, time: datetime) -> str:
    return f"{_format_url(source)}: {summary} ({time:%Y-%m-%d %H:%M} UTC)"


def _format_url(url: str) -> str:
    text = escape_unprintable(redact_url(url))
    return text if len(text) <= _MAX_URL_LENGTH else f"{text[:_MAX_URL_LENGTH]}…"


class AlertQueue:
    """The unsent alerts of one site. Those about its availability have their own file: a failure may store no pass."""

    def __init__(self, site: SiteStore) -> None:
        self._site, self._path, self._runs = site, site.directory / "availability.json", site.read_runs()
        self._availability, self._availability_alerts = _Availability.READABLE, list[_Alert]()
        if self._path.exists():
            state = files.parse_versioned_json(self._path.read_bytes(), self._path)
            with files.report_damage(self._path):
                self._availability = _Availability(state["availability"])
                self._availability_alerts = [_Alert(datetime.fromisoformat(t), text) for t, text in state["unsent"]]

    def record_availability(self, loss: Problem | None, has_read_urls: bool, time: datetime) -> None:
        """Queue an alert if the availability has changed. `loss` is the first cause of an incomplete pass."""
        if loss is None:
            availability = _Availability.READABLE
        elif not has_read_urls:
            availability = _Availability.UNREADABLE
        elif self._availability == _Availability.READABLE and all(run.complete for run in self._runs[-2:-1]):
            return  # Among many sitemaps, one often fails for a single pass.
        else:
            availability = _Availability.PARTLY_UNREADABLE
        if availability == self._availability:
            return
        text = _format_headline(self._site.name, availability if loss else "recovered, and is readable again", time)
        if loss:
            text += f"\n• {escape_unprintable(loss.message)[:500]}\nThe next alert is sent when this changes."
        self._availability = availability
        self._availability_alerts.append(_Alert(time, text))
        self._save_availability()

    def list_alerts(self) -> list[_Alert]:
        alerts = [*self._availability_alerts, *(_Alert(run.time, run.alert) for run in self._runs if run.alert)]
        return sorted(alerts, key=lambda alert: alert.time)

    async def send_alerts(self, webhook: Webhook | None) -> str | None:
        """Send the alerts oldest first, in as few messages as fit. Return the reason if one was not accepted."""
        while alerts := self.list_alerts():
            if not webhook:
                return f"this pass has no {Option('webhook')}"
            count, text = 1, alerts[0].text
            while count < len(alerts) and len(longer := f"{text}\n\n{alerts[count].text}") <= MAX_MESSAGE_LENGTH:
                count, text = count + 1, longer
            if failure := await webhook.post_text(text):
                return failure
            await run_uncancellable(self._remove_alerts, alerts[:count])  # A kill before this repeats the message.
        return None

    def _remove_alerts(self, sent: list[_Alert]) -> None:
        if (unsent := [alert for alert in self._availability_alerts if alert not in sent]) != self._availability_alerts:
            self._availability_alerts = unsent
            self._save_availability()
        runs = [run._replace(alert=None) if (run.time, run.alert) in sent else run for run in self._runs]
        if runs != self._runs:
            self._runs = runs
            self._site.commit_runs(runs)

    def _save_availability(self) -> None:
        unsent = [(alert.time.isoformat(), alert.text) for alert in self._availability_alerts]
        files.write_versioned_json(self._path, availability=self._availability, unsent=unsent)
