"""Runs the command that was asked for, and turns every way of ending into an exit code."""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from usagetop.app import standard_streams
from usagetop.app.errors import FAILED, UserError


def run_and_exit() -> NoReturn:
    began = time.monotonic() - time.process_time()
    gc.disable()  # a short run makes few cycles; the commands that stay turn it on again
    standard_streams.prepare()
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    if number := getattr(signal, "SIGCHLD", None):  # ignored, as a parent can leave it, no child could be waited for
        signal.signal(number, signal.SIG_DFL)
    code = 0
    try:
        code = run(sys.argv[1:], began)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        pass  # the reader has what it wanted
    except OSError as error:
        print(f"usagetop: {error}", file=sys.stderr)
        code = FAILED
    os._exit(code)  # everything is saved and closed; freeing it object by object would only take time


def run(argv: Sequence[str], began: float) -> int:
    _import_msgspec_alone()
    from usagetop.app.arguments import parse
    from usagetop.app.invocation import Invocation
    from usagetop.store.model.words import printable

    args = parse(argv)
    try:
        return int(import_module(f"usagetop.app.commands.{args.command}").run(Invocation(args, began)))
    except UserError as error:
        print("usagetop:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr, flush=True)
        return error.exit_code


def _import_msgspec_alone() -> None:
    """It takes typing_extensions if that is there, at a tenth of a repeat run's time, and needs nothing of it here."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def _leave(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)
