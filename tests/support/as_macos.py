"""Runs usagetop on Linux with its macOS branches forced: as_macos.py FAILURES [ARGUMENTS]

FAILURES is JSON that maps methods of psutil.Process to the name of what they raise, or to "hang".
"""

import builtins
import json
import os
import sys
import threading
import zoneinfo  # noqa: F401

import psutil
import watchdog.observers  # noqa: F401


def failing(name):
    def fail(*_):
        if name == "hang":
            threading.Event().wait()
        raise getattr(builtins, name, None) or getattr(psutil, name)

    return fail


def without_locks(path, *arguments, real=open, **options):
    if path == "/proc/locks":
        raise FileNotFoundError(path)
    return real(path, *arguments, **options)


if __name__ == "__main__":
    for method, name in json.loads(sys.argv.pop(1)).items():
        setattr(psutil.Process, method, failing(name))
    builtins.open, sys.platform = without_locks, "darwin"
    del os.sched_getaffinity
    from usagetop.app.cli import main

    main()
