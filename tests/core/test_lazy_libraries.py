"""Deferred imports give the same objects as eager ones, in whatever order the names are used."""

import subprocess
import sys

import pytest

DESCRIBE_NAMES = """
import importlib, random, sys, warnings
warnings.simplefilter("ignore")
if seed := int(sys.argv[1]):
    from siteatlas.core.lazy_libraries import defer_library_imports
    defer_library_imports()
packages = "polars polars.functions polars.functions.range polars.io polars.datatypes aiohttp yarl".split()
names = [(package, name) for package in packages for name in importlib.import_module(package).__all__]
random.Random(seed).shuffle(names)
for package, name in names:
    value = getattr(sys.modules[package], name, None)
    print(package, name, getattr(value, "__module__", "") if callable(value) else isinstance(value, type(sys)))
"""


def describe_names(seed):
    """Seed 0 imports eagerly."""
    process = subprocess.run([sys.executable, "-c", DESCRIBE_NAMES, str(seed)], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return sorted(process.stdout.splitlines())


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_public_names_do_not_depend_on_the_order_of_use(seed):
    assert describe_names(seed) == describe_names(0)
