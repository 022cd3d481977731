"""Real processes that look like a harness: a script with its name, run by an interpreter."""

import subprocess
import sys

import psutil

_SCRIPT = """
import os, sqlite3, subprocess, sys
if os.environ.pop("RELAUNCH", None):
    sys.exit(subprocess.call([sys.executable, *sys.argv]))
if "HOLD" in os.environ:
    database = sqlite3.connect(os.environ["HOLD"])
    database.execute("SELECT count(*) FROM sqlite_master").fetchall()
print(os.getpid(), flush=True)
sys.stdin.readline()
"""


class StandIn:
    def __init__(self, spawn, folder, name, *arguments, env=None):
        """It runs in `folder`. `HOLD` in `env` names a database to keep open; `RELAUNCH` makes it a loader."""
        script = folder / "bin" / name
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(_SCRIPT)
        pipe = subprocess.PIPE
        self._process = spawn([sys.executable, script, *arguments], cwd=folder, env=env, stdin=pipe, stdout=pipe)
        self.pid = int(self._process.stdout.readline())

    def kill(self):
        psutil.Process(self.pid).kill()
        self._process.wait()
