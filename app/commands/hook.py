"""`usagetop hook [HARNESS] [--config FILE] [--data FOLDER] [--check]`: what the guard's hooks run.

An agent waits for it at every step, so it imports little until a limit is near. That is also why it reads its input
with `json`: importing orjson takes a quarter of its time. It always exits 0, since 2 would deny the agent's tool.
"""

from __future__ import annotations

import json
import os
import sys

from usagetop.app import folders
from usagetop.app.guard import watchdog
from usagetop.app.guard.quick import Case, stored_verdict
from usagetop.app.guard.state import State
from usagetop.readers.hook_event import HOOKED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from usagetop.app.invocation import Invocation
    from usagetop.readers.hook_event import Dialect

_ABOUT = "The guard's hooks run this command. `usagetop guard install` adds them."


def answer(argv: list[str]) -> NoReturn:
    folder = None
    try:
        watchdog.wind()
        folder = _option(argv, "--data") or folders.guard_folder()
        settings_path = _option(argv, "--config") or folders.settings_file()
        if "--check" in argv:
            _say(_check(settings_path, folder))
        elif sys.stdin.isatty() or not {"-h", "--help"}.isdisjoint(argv):
            _say(_ABOUT)
        elif reply := _reply(sys.stdin.buffer.read(), argv, settings_path, folder):
            _say(json.dumps(reply))
    except Exception as error:
        from usagetop.app.guard import faults

        if folder:
            faults.record(folder, error)
    finally:
        os._exit(0)


def run(invocation: Invocation) -> int:
    """Reached only if options come before the command."""
    answer(["--config", invocation.settings_path])


def _reply(data: bytes, argv: list[str], settings_path: str, folder: str) -> dict[str, Any] | None:
    given = json.loads(data.decode("utf-8-sig", "replace"))
    named = argv[0] if argv and argv[0] in HOOKED else None
    harness = named or next(name for name in HOOKED if _dialect(name).recognises(given))
    event = _dialect(harness).event_of(given)
    if event is None:
        return None
    case = Case(harness, _dialect(harness), event, State(folder), settings_path)
    verdict = stored_verdict(case)
    if verdict and not verdict.halt:
        return None
    from usagetop.app.guard.enforcing import enforce

    return enforce(case, verdict)


def _check(settings_path: str, folder: str) -> str:
    """Says "ok", or what would make every hook give up."""
    import sqlite3

    from usagetop.app.errors import UserError
    from usagetop.app.guard.measuring import invocation_for

    try:
        invocation_for(HOOKED[0], None, settings_path, folder)
        with State(folder) as database:
            database.execute("PRAGMA user_version = 1")  # a write, which a full disk refuses
    except UserError as error:
        return str(error)
    except (OSError, sqlite3.Error) as error:
        return f"Its hooks cannot write in {folder}: {error}."
    return "ok"


def _dialect(harness: str) -> Dialect:
    module: Any = __import__(f"usagetop.readers.harnesses.{harness}.hook", fromlist=["event_of"])
    return module  # type: ignore[no-any-return]


def _option(argv: list[str], name: str) -> str | None:
    return argv[argv.index(name) + 1] if name in argv[:-1] else None


def _say(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    sys.stdout.buffer.flush()
