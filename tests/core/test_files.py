import os
import subprocess
import sys

import pytest

from siteatlas.core.files import open_atomic


def test_data_is_synced_before_the_rename(tmp_path, monkeypatch):
    path, states, fsync = tmp_path / "urls.txt", [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (states.append(path.exists()), fsync(descriptor)))
    with open_atomic(path) as file:
        file.write(b"new")
    assert (states[0], path.read_bytes()) == (False, b"new")


def test_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "urls.txt").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), open_atomic(path) as file:
        file.write(bytes(1 // 0))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_temporary_file_of_a_killed_writer_is_removed(tmp_path):
    path = tmp_path / f"{'製' * 80}.txt"
    script = "import os, pathlib, sys; from siteatlas.core.files import open_atomic\n"
    script += "with open_atomic(pathlib.Path(sys.argv[1])): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert [file.suffix for file in tmp_path.iterdir()] == [".tmp"]
    with open_atomic(path) as file:
        file.write(b"new")
    assert list(tmp_path.iterdir()) == [path]


def test_concurrent_writers_do_not_share_a_temporary_file(tmp_path):
    path = tmp_path / "urls.txt"
    with open_atomic(path) as first:
        first.write(b"first")
        with open_atomic(path) as second:
            second.write(b"second")
        assert path.read_bytes() == b"second"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"first")
