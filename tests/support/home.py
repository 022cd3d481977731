"""A scratch home, and the installed command run on it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.support.samples import WRITERS
from usagetop.store.options import Options
from usagetop.store.store import Store

USAGETOP = shutil.which("usagetop", path=os.path.dirname(sys.executable))
SHARED = Path(__file__).parents[3] / "shared"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")


class Home:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)

    def __getattr__(self, harness):
        """`home.claude(...)` starts a session's records, and so on for each module in `writers/`."""
        if harness not in WRITERS:
            raise AttributeError(harness)
        return partial(WRITERS[harness].Writer, self.path)

    def write(self, relative, content):
        path = self.path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    def configure(self, text):
        return self.write(Path(os.environ["XDG_CONFIG_HOME"], "usagetop", "config.toml"), text)

    def run(self, *arguments, code=0, **options):
        argv = [USAGETOP, *map(str, arguments)]
        options.setdefault("input", "")
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=120, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def row(self, session, *arguments, **options):
        (found,) = (row for row in self.json(*arguments, **options)["sessions"] if row["id"] == session.id)
        return found

    def stats(self, session, *arguments, **options):
        return self.row(session, *arguments, **options)["usageStats"]

    def store(self, cache=None, **options):
        return Store(Options(homes=(str(self.path),), cache=cache and str(cache), **options))


def badges(row):
    return {alert["badge"]: alert["level"] for alert in row["alerts"]}


def eventually(check, seconds=20):
    end = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return result


def needs(available, what):
    """CI has everything, so there a skip would hide a fault."""
    if not available:
        (pytest.fail if os.environ.get("USAGETOP_REQUIRE_ALL") else pytest.skip)(f"it needs {what}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
