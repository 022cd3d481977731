"""Runs ruff, strict mypy and the check of import directions: python3 scripts/lint.py"""

import subprocess
import sys

import environment

environment.prepare("lint")
links = environment.links()
checks = (
    (environment.ROOT, "ruff", "check", "."),
    (environment.ROOT, "ruff", "format", "--check", "."),
    (links, "mypy", "--config-file", "../../pyproject.toml", "--cache-dir", "../mypy", "--package", "usagetop"),
    (environment.ROOT, "lint-imports", "--no-cache"),
)
codes = [subprocess.run([environment.PROGRAMS / name, *words], cwd=cwd).returncode for cwd, name, *words in checks]
sys.exit(any(codes))
