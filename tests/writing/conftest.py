import pytest


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"
