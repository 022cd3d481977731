"""A long read of the records, beside the screen that waits for it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Generic, TypeVar

from usagetop.app.dashboard.live_app import LiveApp
from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.store.store import Store
from usagetop.widgets.text.charts import meter
from usagetop.widgets.text.line import Line

Result = TypeVar("Result")
Progress = Callable[[float], None]
Read = Callable[[Store, Progress], Result]
_STEP_SHOWN = 0.02


class _AbandonedError(Exception):
    """Nobody is waiting for this read any more."""


class Reading(Generic[Result]):
    """A screen has one. Each `start` abandons the read before it."""

    def __init__(self, screen: BaseScreen, take: Callable[[Result], None]) -> None:
        self._screen = screen
        self._take = take
        self._share = 0.0
        self._awaited: Read[Result] | None = None

    def start(self, read: Read[Result]) -> None:
        self._awaited, self._share = read, 0.0
        # Not a worker of Textual's, for which quitting would have to wait.
        threading.Thread(target=self._run, args=(self._screen.app, read), name="reading", daemon=True).start()

    def abandon(self) -> None:
        self._awaited = None

    def lines(self) -> list[Line]:
        return [[], [("Reading ", ""), *meter(self._share, 30), (f" {self._share:.0%}", "")]]

    def _run(self, app: LiveApp, read: Read[Result]) -> None:
        try:
            with closing(Store(app.invocation.options)) as store:
                result = read(store, partial(self._advance, read))
            self._screen.call_later(self._deliver, read, result)
        except _AbandonedError:
            pass
        except Exception as error:
            app.fail(error)

    def _advance(self, read: Read[Result], share: float) -> None:
        if read is not self._awaited:
            raise _AbandonedError
        if share - self._share >= _STEP_SHOWN:
            self._share = share
            self._screen.call_later(self._screen.redraw)

    def _deliver(self, read: Read[Result], result: Result) -> None:
        if read is self._awaited:
            self._take(result)
