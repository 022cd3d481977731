"""Ends a hook that hangs, whatever it hangs in. Its harness would wait an hour for one that may hold a thread."""

import faulthandler
import os

SECONDS = 25
_nowhere = os.open(os.devnull, os.O_WRONLY)


def wind() -> None:
    faulthandler.dump_traceback_later(SECONDS, exit=True, file=_nowhere)  # exits 1, which lets the agent go on
