"""Write the result behind a view."""

from typing import IO

from siteatlas.reports.audit_view import AuditView
from siteatlas.reports.diff_view import DiffView
from siteatlas.trees.viewer.view import ScanView
lazy from siteatlas.reports.audit_formats import write_audit
lazy from siteatlas.reports.diff_formats import write_diff
lazy from siteatlas.reports.entries import write_entries
lazy from siteatlas.trees.viewer.offline import render_offline_report


def write_view(view: ScanView, format: str, file: IO[bytes]) -> None:
    """Write the result behind `view` as its command does."""
    if format == "html":
        file.write(render_offline_report(view).encode())
    elif isinstance(view, AuditView):
        write_audit(view.audit, format, file)
    elif isinstance(view, DiffView):
        write_diff(view.diff, format, file)
    else:
        write_entries(view.scan.entries.iter_slices(100_000), lambda: view.scan, format, file)
