"""Time siteatlas against its peers: `python -m bench [CASE ...]`. Needs Linux and Debian's nginx-light."""

import argparse
import compileall
import random
import shutil
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from bench.harness import BENCH_DIRECTORY, Bench


def main() -> None:
    names = [module.name for module in iter_modules([str(BENCH_DIRECTORY / "cases")])]
    names.sort(key=lambda name: name == "matrix")  # Last, because it prints tables of its own.
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--seed", type=int, default=random.randrange(1000, 10_000), help="default: a fresh one")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--port", type=int, default=8811)
    parser.add_argument(
        "--work", type=Path, default=BENCH_DIRECTORY / ".work", help="the directory for the sites and the peers"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"no case {unknown.pop()!r}")
    if not shutil.which("nginx"):
        parser.error("nginx is not on the PATH: apt-get install nginx-light")
    compileall.compile_dir(
        BENCH_DIRECTORY.parent / "src", quiet=1
    )  # As pip does for a real install, and did for the peers.
    bench = Bench(arguments.work.resolve(), arguments.seed, arguments.port, arguments.runs)
    print(f"Seed {arguments.seed}. The ratio is the baseline's time divided by ours.\n")
    print("| Case | siteatlas | Against | Its cost | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in arguments.cases or names:
        import_module(f"bench.cases.{name}").run_case(bench)


main()
