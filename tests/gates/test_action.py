"""Run the script of the GitHub Action as a runner does."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.documents import build_entry, build_urlset
from tests.support.paths import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the script needs bash")


def run_action(summary_path, inputs):
    """Return the exit status, and whether a step summary was written."""
    step = ACTION["runs"]["steps"][-1]
    values = {name: definition["default"] for name, definition in ACTION["inputs"].items()} | inputs
    variables = {
        name: values[match[1]] for name, value in step["env"].items() if (match := re.search(r"inputs\.(\S+)", value))
    }
    variables |= {"PYTHON": sys.executable, "GITHUB_STEP_SUMMARY": str(summary_path)}
    process = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=ROOT, env=os.environ | variables)
    return process.returncode, summary_path.exists()


@pytest.mark.parametrize(
    ("inputs", "status"),
    [
        ({}, 1),
        ({"fail-on": "none"}, 0),
        ({"max-removed": "1", "arguments": "--exclude=/blog/*\n\n--ignore=lastmod, priority\n"}, 0),
        ({"after": "$(echo examples/site)"}, 2),
        ({"after": ""}, 2),
        ({"command": "write"}, 2),
        ({"command": "check"}, 2),
    ],
)
def test_action_passes_inputs_to_diff(tmp_path, inputs, status):
    inputs = {"before": "examples/site", "after": "examples/site-next", **inputs}
    assert run_action(tmp_path / "summary.md", inputs) == (status, status != 2)


@pytest.mark.parametrize(("fail_on", "status"), [("", 1), ("none", 0)])
def test_action_runs_check(tmp_path, fail_on, status):
    (source := tmp_path / "sitemap.xml").write_text(build_urlset(build_entry("/a", "<lastmod>soon</lastmod>")))
    inputs = {"command": "check", "source": str(source), "fail-on": fail_on}
    assert run_action(tmp_path / "summary.md", inputs) == (status, True)


def test_action_uses_the_python_version_of_the_project():
    assert ACTION["runs"]["steps"][0]["with"]["python-version"] == (ROOT / ".python-version").read_text().strip()
