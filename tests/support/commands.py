"""Run the command line in a subprocess, and wait for its effects."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


def run_process(*arguments, stdin=None, env=None, **settings):
    """Run `siteatlas` with `arguments`. `env` is added to the environment."""
    return _run_subprocess([sys.executable, "-m", "siteatlas", *arguments], stdin, env, **settings)


def run_shell(script, **settings):
    """Run a bash script, in which `siteatlas` is the command under test."""
    prelude = 'set -o pipefail; siteatlas() { "$0" -m siteatlas "$@"; }; '
    return _run_subprocess(["bash", "-c", prelude + script, sys.executable], **settings)


def wait_until(condition, timeout=60):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.01)
    return value


def _run_subprocess(command, stdin=None, env=None, **settings):
    process = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, env={**os.environ, **(env or {})}, **settings
    )
    return CommandResult(
        process.returncode, *(data.decode(errors="replace") for data in (process.stdout, process.stderr))
    )
