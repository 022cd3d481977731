"""`usagetop`: runs the dashboard, and sees to it that it ends."""

from __future__ import annotations

import gc
import os
import select
import signal
import sys
import threading
import time
from contextlib import ExitStack

from usagetop.app.dashboard.app import PLAY_DEMO, Dashboard
from usagetop.app.invocation import Invocation

_GRACE_SECONDS = 1.0


def run(invocation: Invocation) -> int:
    gc.freeze()  # what is imported stays, so no collection needs to go over it
    gc.enable()
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # an empty one does not count
    with ExitStack() as stack:
        if invocation.args.demo:
            from usagetop.app.demo.player import Demo

            demo = stack.enter_context(Demo())
            demo.take_over(invocation)
            demo.play()
        app = Dashboard(invocation)
        stack.callback(app.release)
        ended_by = _end_on_signals(app, stack)
        outcome = app.run()
    if app.failure:
        raise app.failure
    if outcome == PLAY_DEMO:
        invocation.args.demo, invocation.args.at = True, None
        return run(invocation)
    return 128 + ended_by[0] if ended_by else app.return_code or 0


def _end_on_signals(app: Dashboard, stack: ExitStack) -> list[int]:
    """Returns a list that will hold the signal."""
    received: list[int] = []

    def leave(number: int, _: object = None) -> None:
        received.append(number)
        threading.Thread(target=insist, args=(number,), daemon=True).start()

    def insist(number: int) -> None:
        app.call_later(app.exit)
        time.sleep(_GRACE_SECONDS)  # Textual can block for good on a terminal that is gone
        stack.close()
        os._exit(128 + number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, leave)
    if sys.platform == "linux":

        def await_hang_up() -> None:
            """No signal comes when the terminal is not our controlling one, and Textual would spin on its end."""
            poller = select.poll()
            poller.register(0, select.POLLHUP)
            poller.poll()
            leave(signal.SIGHUP)

        threading.Thread(target=await_hang_up, daemon=True).start()
    return received
