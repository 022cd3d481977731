"""Hosts whose command runs on this machine, through a stand-in for ssh."""

import json
import shlex
import sys

from tests.support.home import USAGETOP


def pretend(home, settings="", **commands):
    ssh = ["sh", "-c", 'for last; do :; done; exec sh -c "$last"', "ssh"]
    entries = ", ".join(f"{{name = '{name}', remote_command = {json.dumps(text)}}}" for name, text in commands.items())
    home.configure(f"ssh_command = {json.dumps(ssh)}\nhosts = [{entries}]\n{settings}")


def reading(*homes):
    """The command of a host that reads these homes."""
    return shlex.join([USAGETOP, *(word for home in homes for word in ("--home", str(home.path)))])


def hanging(home, gate):
    """The same, but opening a record or its folder waits for as long as `gate` exists."""
    code = f"""import os, time
def opened(*arguments, real=os.open, **options):
    while ".claude" in str(arguments[0]) and os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    return real(*arguments, **options)
os.open = opened
from usagetop.app.cli import main
main()"""
    return shlex.join([sys.executable, "-c", code, "--home", str(home.path)])


def saying(*messages):
    return f"printf '%s\\n' {shlex.join(json.dumps(each, separators=(',', ':')) for each in messages)}; sleep 60 #"


def whole(now, **row):
    row = {"id": "s", "harness": "claude", "host": "x", "complete": True} | row
    return {"type": "snapshot", "schema": 1, "version": "9", "clock": now, "snapshot": {"now": now, "rows": [row]}}
