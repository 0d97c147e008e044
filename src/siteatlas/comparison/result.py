"""The public result of a comparison."""

import io
import json
from typing import Any

from siteatlas.comparison.data import DiffData
from siteatlas.output.markdown import MAX_COMMENT_BYTES
lazy from siteatlas.comparison.renderers.json import write_diff_json
lazy from siteatlas.comparison.renderers.markdown import render_diff_markdown
lazy from siteatlas.comparison.renderers.outline import format_counts
lazy from siteatlas.comparison.renderers.tables import build_change_table
lazy from siteatlas.comparison.renderers.text import render_diff_text
lazy from siteatlas.core.notebook import render_result_html


class Diff(DiffData):
    """The differences between two scans."""

    def to_json(self) -> str:
        write_diff_json(self, buffer := io.BytesIO())
        return buffer.getvalue().decode()

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    def to_markdown(self, limit: int = MAX_COMMENT_BYTES) -> str:
        """Return at most `limit` bytes. The default fits a GitHub comment."""
        return render_diff_markdown(self, limit)

    def to_text(self, colour: bool = False) -> str:
        return render_diff_text(self, colour)

    def __repr__(self) -> str:
        return f"<Diff: {format_counts(self)}, {'complete' if self.complete else 'INCOMPLETE'}>"

    def _repr_html_(self) -> str:
        rows = build_change_table(self).select("change", "url", "field")
        return render_result_html(format_counts(self), self.problems, rows)
