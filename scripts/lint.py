"""Runs ruff, strict mypy for each system, and the check of import directions: python3 scripts/lint.py"""

import subprocess
import sys

import environment

environment.prepare("lint")
links = environment.links()
mypy = ("mypy", "--config-file", "../../pyproject.toml", "--package", "usagetop")
checks = (
    (environment.ROOT, "ruff", "check", "."),
    (environment.ROOT, "ruff", "format", "--check", "."),
    *(
        (links, *mypy, "--platform", system, "--cache-dir", f"../mypy/{system}")
        for system in ("linux", "darwin", "win32")
    ),
    (environment.ROOT, "lint-imports", "--no-cache"),
)
codes = [subprocess.run([environment.PROGRAMS / name, *words], cwd=cwd).returncode for cwd, name, *words in checks]
sys.exit(any(codes))
