"""Ctrl+Z, `bg` and `fg`."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

_POLL_SECONDS = 0.1


def stop_until_in_front() -> None:
    """Stops the job, as the terminal's own Ctrl+Z would. After `bg` only the other threads go on, and so the alerts."""
    if sys.platform == "win32":
        return
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.killpg(0, signal.SIGTSTP)  # without a shell to continue it, the system ignores this
    signal.signal(signal.SIGTSTP, handler)
    with suppress(OSError):  # there is no controlling terminal
        while os.tcgetpgrp(sys.stdin.fileno()) != os.getpgrp():
            time.sleep(_POLL_SECONDS)
    time.sleep(_POLL_SECONDS)  # a SIGCONT that came later would make Textual take the terminal a second time
