import pytest

from siteatlas.parsing.xml import reader


@pytest.fixture
def grammar_for_any_size(monkeypatch):
    """Apply the grammar to small documents too, which otherwise go directly to lxml."""
    monkeypatch.setattr(reader, "_MIN_GRAMMAR_BYTES", 0)
