"""Conventions of the source that no linter checks."""

import ast
from collections import Counter

from tests.support.paths import ROOT


def test_class_names_are_unique():
    modules = (ast.parse(path.read_bytes()) for path in (ROOT / "src").rglob("*.py"))
    classes = (node for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []
