"""Render an audit as the data of its JSON report."""

from typing import Any

from siteatlas.audit.acceptance import REPORT_VERSION, encode_fingerprints
from siteatlas.audit.findings import AuditData, Finding


def build_report(audit: AuditData) -> dict[str, Any]:
    return {
        "summary": audit.summary,
        "complete": audit.complete,
        "findings": [
            build_finding_record(finding) | {"fingerprints": encode_fingerprints(finding)} for finding in audit.findings
        ],
        "skipped": [skipped._asdict() for skipped in audit.skipped],
        "problems": [problem.to_dict() for problem in audit.problems],
        "notes": list(audit.notes),
        "source": audit.source,
        "version": REPORT_VERSION,
    }


def build_finding_record(finding: Finding) -> dict[str, Any]:
    return {
        **{name: getattr(finding, name) for name in ("rule", "severity", "message", "count", "accepted", "why", "fix")},
        "examples": [example._asdict() for example in finding.examples],
    }
