import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
lazy import resource

import polars as pl
import pytest

import siteatlas
from siteatlas.core.options import Options
from siteatlas.storage.history import files
from siteatlas.storage.history.references import open_pass
from siteatlas.storage.history.store import MARKER_NAME, HistoryStore
from tests.support.commands import run_process
from tests.support.documents import SITE, build_index, build_urlset, list_paths

FIXTURES = Path(__file__).parent / "stores"
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
KILL_AT_STEP_SCRIPT = """
import os, signal, sys
from siteatlas.cli.main import run_command

steps = [int(sys.argv[1])]

def count_step(event, arguments):
    if event in ("os.rename", "os.remove") and os.path.exists(arguments[0]):
        steps[0] -= 1
        if steps[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count_step)
sys.exit(run_command(sys.argv[2:]))
"""


def write_site(directory, **children):
    directory.mkdir(exist_ok=True)
    (directory / "sitemap.xml").write_text(build_index(*(f"{SITE}/{name}.xml" for name in children)))
    for name, entries in children.items():
        (directory / f"{name}.xml").write_text(build_urlset(*entries))
    return directory / "sitemap.xml"


def list_latest_paths(source, store):
    return list_paths(siteatlas.scan(f"{source}@latest", store=store))


@requires_posix
def test_a_kill_at_every_step_leaves_the_old_pass_or_the_new(tmp_path):
    source, initial_store = write_site(tmp_path / "site", a=["/1"], b=["/2"]), tmp_path / "first"
    siteatlas.watch(source, store=initial_store)
    write_site(tmp_path / "site", a=["/1"], b=["/3"])
    outcomes = []
    for step in range(30):
        store = shutil.copytree(initial_store, tmp_path / f"store-{step}")
        command = [
            sys.executable,
            "-c",
            KILL_AT_STEP_SCRIPT,
            str(step),
            "watch",
            source,
            "--store",
            store,
            "--keep",
            "1",
        ]
        status = subprocess.run(command, capture_output=True).returncode
        if status == 0:
            break
        assert status == -9
        for path in store.rglob("*.parquet"):
            pl.read_parquet(path)
        outcomes.append(tuple(list_latest_paths(source, store)))
        [site] = siteatlas.watch(source, store=store, keep=1)
        assert site.changed == (outcomes[-1] == ("/1", "/2"))
        assert list_latest_paths(source, store) == ["/1", "/3"]
        assert not list(store.rglob("*.tmp"))
        assert len(list(store.glob("sites/*/parts/*"))) == 2
    assert status == 0
    assert set(outcomes) == {("/1", "/2"), ("/1", "/3")}


@requires_posix
def test_a_file_size_limit_loses_nothing(tmp_path):
    source, store = write_site(tmp_path / "site", a=["/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    write_site(tmp_path / "site", a=["/2"])
    run = run_process(
        "watch", source, "--store", store, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert run.status == 2
    assert "cannot be written" in run.err
    assert "Traceback" not in run.err
    assert list_latest_paths(source, store) == ["/1"]
    assert siteatlas.watch(source, store=store).changed


def test_a_disk_that_fills_at_any_write_loses_no_change(tmp_path, monkeypatch):
    source, initial_store, real_fsync = write_site(tmp_path / "site", a=["/1"]), tmp_path / "first", os.fsync
    siteatlas.watch(source, store=initial_store)
    write_site(tmp_path / "site", a=["/2"])
    for step in range(10):
        store, remaining_writes = shutil.copytree(initial_store, tmp_path / f"store-{step}"), iter(range(step))

        def limit_fsync(descriptor, remaining_writes=remaining_writes):
            if next(remaining_writes, None) is None:
                raise OSError(28, "No space left on device")
            real_fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", limit_fsync)
            reported = siteatlas.watch(source, store=store).changed
        assert reported != siteatlas.watch(source, store=store).changed


def test_concurrent_passes_report_a_change_once(tmp_path):
    source, store = write_site(tmp_path / "site", a=["/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    write_site(tmp_path / "site", a=["/2"])
    command = [sys.executable, "-m", "siteatlas", "watch", source, "--store", store, "--fail-on", "any"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert sorted(process.wait() for process in processes) == [0, 0, 1]
    assert siteatlas.read_history(source, store=store).passes["removed"].to_list() == [0, 1, 0, 0]


def test_pruning_is_opt_in_and_does_not_break_an_open_reader(tmp_path, cli):
    store = tmp_path / "store"
    for page in ("/1", "/2", "/3"):
        siteatlas.watch(source := write_site(tmp_path / "site", a=["/same"], b=[page]), store=store)
    assert len(siteatlas.read_history(source, store=store)) == 3
    _, batches = open_pass(f"{source}@previous", Options.from_keywords(store=store))
    assert cli("history", source, "--store", store, "--keep", "0").status == 2
    assert cli("history", source, "--store", store, "--keep", "1").status == 0
    assert pl.concat(batches)["loc"].to_list() == [f"{SITE}/same", f"{SITE}/2"]
    assert len(list(store.glob("sites/*/parts/*"))) == 2
    assert list_latest_paths(source, store) == ["/same", "/3"]


def test_a_reader_restarts_after_a_concurrent_pruning(tmp_path):
    source, store = write_site(tmp_path / "site", a=["/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    site = HistoryStore(store).get_site(str(source))

    def count_entries(passes):
        if passes[-1].number == 1:
            siteatlas.watch(write_site(tmp_path / "site", a=["/2", "/3"]), store=store, keep=1)
        return site.snapshots.read_snapshot(passes[-1].snapshot).documents[-1].info.entries

    assert site.read_consistently(count_entries) == 2


def test_the_cache_may_be_lost_or_damaged(tmp_path):
    source, store = write_site(tmp_path / "site", a=["/1", "/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    for corrupt_file in (Path.unlink, lambda path: path.write_text("[")):
        for path in store.glob("sites/*/cache/*"):
            corrupt_file(path)
        [site] = siteatlas.watch(source, store=store)
        assert (site.complete, site.changed, site.diff.summary.duplicates_after) == (True, False, 1)


def test_a_damaged_part_is_named(tmp_path, cli):
    source, store = write_site(tmp_path / "site", a=["/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    [part] = store.glob("sites/*/parts/*")
    part.write_bytes(part.read_bytes()[:100])
    run = cli("urls", f"{source}@latest", "--store", store)
    assert run.status == 2
    assert f"{part}: this file of the store is missing or damaged" in run.err


@pytest.mark.parametrize("file_name", [MARKER_NAME, "passes.parquet"])
def test_a_newer_format_is_refused_and_not_modified(tmp_path, cli, monkeypatch, file_name):
    source, store = write_site(tmp_path / "site", a=["/1"]), tmp_path / "store"
    siteatlas.watch(source, store=store)
    [path] = store.rglob(file_name)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", version := files.FORMAT_VERSION + 1)
        data = (
            json.dumps({"format": version}).encode()
            if file_name == MARKER_NAME
            else files.encode_table(pl.read_parquet(path))
        )
    path.write_bytes(data)
    for command in (["watch", source], ["history", source], ["urls", f"{source}@latest"]):
        run = cli(*command, "--store", store)
        assert (run.status, "upgrade siteatlas" in run.err) == (2, True)
    assert path.read_bytes() == data


def test_every_file_carries_the_format_version(tmp_path):
    siteatlas.watch(write_site(tmp_path / "site", a=["/1"]), store=tmp_path / "store")
    versions = [pl.read_parquet_metadata(path)["siteatlas-store"] for path in tmp_path.rglob("*.parquet")]
    assert {json.loads(text)["format"] for text in versions} == {files.FORMAT_VERSION}


@pytest.mark.parametrize("version", range(1, files.FORMAT_VERSION + 1))
def test_a_store_of_each_format_is_read_completely(version, tmp_path):
    """Three passes over the example site: as it is, with its blog sitemap down, and as its next release."""
    store = shutil.copytree(FIXTURES / f"v{version}", tmp_path / "store")
    expected = json.loads((FIXTURES / "entries.json").read_bytes())
    history = siteatlas.read_history("example.com", store=store, url=f"{SITE}/summer-sale.html")
    assert history.passes["complete"].to_list() == [True, False, True]
    assert history.passes["alertUnsent"].to_list() == [False, False, True]
    assert [event.event for event in history.events] == ["appeared", "removed"]
    for day, entries in expected.items():
        scan = siteatlas.scan(f"example.com@{day}", store=store)
        assert scan.complete == (day != "2027-01-03")
        assert json.loads(scan.entries.write_json()) == entries
