"""The locations of the repository and of the shared data."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"
requires_shared_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason="third-party test files are not in ../shared/data"
)
