"""A diff or an audit as one self-contained page."""

from siteatlas.reports.audit_view import AuditView
from siteatlas.reports.diff_view import DiffView
from siteatlas.trees.viewer.offline import render_offline_report
lazy from siteatlas.audit.result import Audit
lazy from siteatlas.comparison.result import Diff


def render_diff_html(diff: Diff) -> str:
    return render_offline_report(DiffView(diff))


def render_audit_html(audit: Audit) -> str:
    return render_offline_report(AuditView(audit, has_gate=audit.fail_on != "never"))
