"""Prints each requirement at the lowest version that is allowed, for pip: python3 scripts/lowest.py"""

import re
import tomllib

import environment

project = tomllib.loads((environment.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    print(re.sub(r">=([\w.]+)(,<[\w.]+)?", r"==\1", requirement, count=1))
