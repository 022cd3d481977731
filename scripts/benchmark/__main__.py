"""python3 -m scripts.benchmark [PART ...]"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from scripts import environment

USUAL_PARTS = ("snapshot", "report", "dashboard", "shapes", "changes", "databases", "fleet")
LONG_PARTS = ("huge", "load", "year")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python3 -m scripts.benchmark", description="Prints a table of targets and results."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(USUAL_PARTS + LONG_PARTS)}")
    parser.add_argument("--make-home", type=Path, default=environment.ROOT.parent / "shared/tools/make_home.py")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, help="keep the homes and the peers here")
    args = parser.parse_args()
    if unknown := set(args.parts) - {*USUAL_PARTS, *LONG_PARTS}:
        parser.error(f"there is no part {unknown.pop()}")
    if not args.make_home.exists():
        parser.error(f"{args.make_home} is not there; give the generator of homes with --make-home")
    if not (find_spec("usagetop") and find_spec("pytest")):
        environment.prepare("test")
        environment.hand_over("python", "-m", "scripts.benchmark", *sys.argv[1:])

    from scripts.benchmark.bench import Bench

    with tempfile.TemporaryDirectory(prefix="usagetop-benchmark-") as scratch:
        bench = Bench((args.work or Path(scratch)).absolute(), args.make_home.absolute(), args.seed)
        print(f"Seed {args.seed}, {len(os.sched_getaffinity(0))} cores, Python {sys.version.split()[0]}\n")
        print("| Work | Target | Measured | Met |\n|---|---|---|---|")
        for part in args.parts or USUAL_PARTS:
            for result in import_module(f"scripts.benchmark.{part}").measure(bench):
                met = "" if result.met is None else "yes" if result.met else "**no**"
                print(f"| {result.work} | {result.target} | {result.measured} | {met} |", flush=True)


if __name__ == "__main__":
    main()
