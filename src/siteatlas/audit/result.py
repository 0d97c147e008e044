"""The public result of `check`: the audit's data, with its renderers."""

from typing import Any
lazy import json

lazy import polars as pl

from siteatlas.audit.findings import AuditData
lazy from siteatlas.audit.rendering.json import build_report
lazy from siteatlas.audit.rendering.markdown import render_markdown
lazy from siteatlas.audit.rendering.text import render_text
lazy from siteatlas.core.notebook import render_result_html


class Audit(AuditData):
    def to_dict(self) -> dict[str, Any]:
        return build_report(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False)

    def to_markdown(self) -> str:
        return render_markdown(self)

    def to_text(self) -> str:
        return render_text(self)

    def __repr__(self) -> str:
        return f"<Audit {self.source}: {self.headline}, {'complete' if self.complete else 'INCOMPLETE'}>"

    def _repr_html_(self) -> str:
        rows = [
            (finding.severity, finding.rule, finding.count, finding.message, example.url or example.location)
            for finding in self.findings
            for example in finding.examples[:1]
        ]
        table = pl.DataFrame(rows, ["severity", "rule", "count", "message", "example"], orient="row")
        return render_result_html(f"{self.source}: {self.headline}", self.problems, table)
