"""Record the parts of a scan that the rules need and the entry table omits."""

from siteatlas.model.scan import DocumentKind, FoundBy
from siteatlas.model.sources import Target
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import LoadResult


class AuditObserver(ScanObserver):
    """Documents are identified by name."""

    def __init__(self) -> None:
        self.targets: dict[str, Target] = {}
        self.indexes: dict[str, LoadResult] = {}
        self.robots_results: dict[str, LoadResult] = {}
        self.cookie_required: set[str] = set()

    def on_loaded(self, result: LoadResult) -> None:
        target, kind = result.target, result.parsed and result.parsed.kind
        self.targets[target.name] = target
        if result.response and result.response.required_cookie:
            self.cookie_required.add(target.name)
        if kind == DocumentKind.INDEX:
            self.indexes[target.name] = result
        if kind == DocumentKind.ROBOTS or (target.found_by == FoundBy.DISCOVERY and target.name.endswith("robots.txt")):
            self.robots_results[target.name] = result
