"""What every benchmark case needs: the sites, the peers, and a timer for whole processes."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench import sites

BENCH_DIRECTORY = Path(__file__).parent
PEER_PACKAGES = ("scrapy", "advertools", "xml-sitemap-writer", "crawlberg", "requests", "trafilatura")
RELEASE_COMMIT = "e569c69"
_LONG_RUN_SECONDS = 5
# Linux starts a child's peak memory at that of its parent, so a small intermediate process takes the measurement.
_TIMER_SCRIPT = """
import json, os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)]))
"""
type Command = Sequence[object]
type Setup = Callable[[], object] | None


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


class Bench:
    def __init__(self, work_directory: Path, seed: int, port: int, run_count: int) -> None:
        self.work_directory, self.seed, self.port, self.run_count = work_directory, seed, port, run_count
        self.origin = f"http://127.0.0.1:{port}"
        self.root = work_directory / f"sites-{seed}-{port}"
        self.scratch = work_directory / f"scratch-{port}"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        self.root.mkdir(exist_ok=True)

    def prepare_site(self, name: str) -> str:
        """Write the site to `self.root / name` unless it exists, and return the URL of its index."""
        if not (self.root / name / "sitemap.xml").exists():
            sites.write_site(self.root, name, self.seed, self.origin)
        return f"{self.origin}/{name}/sitemap.xml"

    def serve_sites(self, latency: float = 0.0) -> AbstractContextManager[str]:
        return sites.serve_directory(self.root, self.port, latency)

    def build_command(self, *arguments: object) -> Command:
        return [Path(sys.executable).with_name("siteatlas"), *arguments]

    def build_library_command(self, code: str) -> Command:
        return [sys.executable, "-c", f"import siteatlas; from pathlib import Path\n{code}"]

    def build_peer_command(self, *arguments: object, script: Path = BENCH_DIRECTORY / "peers.py") -> Command:
        return [self._install_packages("peers", *PEER_PACKAGES) / "python", script, *arguments]

    def build_release_command(self, *arguments: object) -> Command:
        """Return the same command for the last release, which is installed from this repository's history."""
        requirement = f"git+{BENCH_DIRECTORY.parent.as_uri()}@{RELEASE_COMMIT}"
        return [self._install_packages(RELEASE_COMMIT, requirement) / "siteatlas", *arguments]

    def measure_interleaved(
        self, *commands: Command, statuses: Sequence[int] = (0,), setup: Setup = None
    ) -> list[Measurement]:
        """Return the median of each command. They alternate, so that a change in machine speed affects all alike."""
        rounds: list[list[Measurement]] = []
        for _ in range(self.run_count):
            if len(rounds) >= 3 and max(measurement.seconds for measurement in rounds[0]) > _LONG_RUN_SECONDS:
                break
            if setup:
                setup()
            rounds.append([_measure_process(command, statuses) for command in commands])
        return [_compute_median(measurements) for measurements in zip(*rounds, strict=True)]

    def measure_command(
        self, command: Command, statuses: Sequence[int] = (0,), setup: Setup = None, run_count: int = 0
    ) -> Measurement:
        """Return the median of the runs. A command that takes longer than `_LONG_RUN_SECONDS` runs once."""
        measurements: list[Measurement] = []
        for _ in range(run_count or self.run_count):
            if setup:
                setup()
            measurements.append(_measure_process(command, statuses))
            if measurements[0].seconds > _LONG_RUN_SECONDS:
                break
        return _compute_median(measurements)

    def print_row(
        self, case: str, result: Measurement, baseline: Measurement | None = None, against: str = "", target: str = ""
    ) -> None:
        ratio = f"{baseline.seconds / result.seconds:.2f}x" if baseline else ""
        print(f"| {case} | {result} | {against} | {baseline or ''} | {ratio} | {target} |", flush=True)

    def _install_packages(self, name: str, *requirements: str) -> Path:
        """Create the virtual environment `name` unless it is complete, and return its `bin` directory."""
        environment = self.work_directory / name
        marker = environment / "requirements.txt"
        if not marker.exists() or marker.read_text().split() != list(requirements):
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run([environment / "bin/python", "-m", "pip", "install", "--quiet", *requirements], check=True)
            marker.write_text("\n".join(requirements))
        return environment / "bin"


def _measure_process(command: Command, statuses: Sequence[int]) -> Measurement:
    environment = {**os.environ, "SITEATLAS_ALLOW_PRIVATE_NETWORKS": "1", "no_proxy": "*"}
    timer = [sys.executable, "-S", "-c", _TIMER_SCRIPT, *map(str, command)]
    process = subprocess.run(timer, env=environment, capture_output=True, text=True, check=True)
    seconds, megabytes, status = json.loads(process.stdout)
    if status not in statuses:
        raise RuntimeError(f"{command} exited with status {status}:\n{process.stderr[-2000:]}")
    return Measurement(seconds, megabytes)


def _compute_median(measurements: Sequence[Measurement]) -> Measurement:
    """Return the median time and the largest peak memory."""
    seconds = statistics.median(measurement.seconds for measurement in measurements)
    return Measurement(seconds, max(measurement.megabytes for measurement in measurements))


def verify_result(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(f"incorrect result: {message}")
