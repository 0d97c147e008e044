import ntpath
from itertools import islice
from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siteatlas.mirroring.paths import fold_path, iter_candidate_paths
from siteatlas.urls.parse import to_request_url

FRAGMENTS = [*"/ . .. %2e %2F %5C %00 %ff a A é 茶 con NUL .md ? : * ~ %20 C:".split(), "x" * 90, "茶" * 40]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.com/", "example.com/index.md"),
        ("https://example.com/a/b", "example.com/a/b.md"),
        ("http://example.com:8080/a.html", "example.com_8080/a.html.md"),
        ("https://example.com/th%C3%A9/", "example.com/thé/index.md"),
    ],
)
def test_a_plain_url_has_a_readable_path(url, expected):
    assert next(iter_candidate_paths(url)) == expected


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12))
def test_every_path_is_relative_portable_and_short(fragments):
    for path in islice(iter_candidate_paths(to_request_url(f"https://example.com/{''.join(fragments)}")), 4):
        *directories, name = path.split("/")
        assert (PureWindowsPath(path).parts, ntpath.isreserved(path)) == ((*directories, name), False)
        assert not any(segment.startswith(".") for segment in (*directories, name))
        assert not any(directory.lower().endswith(".md") for directory in directories)
        assert name.endswith(".md")
        assert len(path.encode()) <= 200


def test_paths_that_one_file_system_treats_as_equal_have_one_key():
    assert fold_path("Caf\xe9/STRASSE.md") == fold_path("cafe\u0301/stra\xdfe.md")
