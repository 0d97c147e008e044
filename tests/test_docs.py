"""The manual's examples run, its links resolve, and its generated pages are current."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import siteatlas
from scripts import reference
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)  # A block marked "sh skip" needs a real site.


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    program = ""
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        program += (
            code
            if language == "python"
            else f"import subprocess; subprocess.run(['bash', '-ec', {code!r}], check=True)\n"
        )
    (script := tmp_path / "page.py").write_text(program, "utf-8")
    process = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_command_reference_is_current():
    assert reference.REFERENCE_PATH.read_text("utf-8") == reference.render_reference(), (
        "run python scripts/reference.py"
    )


def test_every_public_name_exists_and_is_documented():
    manual = (ROOT / "docs" / "library.md").read_text("utf-8")
    assert [name for name in siteatlas.__all__ if not (getattr(siteatlas, name) and f"`{name}" in manual)] == []
