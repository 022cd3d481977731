"""A long read of the records, beside the screen that waits for it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import closing
from typing import Generic, TypeVar

from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.store.store import Store
from usagetop.widgets.text.charts import meter
from usagetop.widgets.text.line import Line

Result = TypeVar("Result")
Progress = Callable[[float], None]
_STEP_SHOWN = 0.02


class _AbandonedError(Exception):
    """Nobody is waiting for this read any more."""


class Reading(Generic[Result]):
    def __init__(
        self, screen: BaseScreen, read: Callable[[Store, Progress], Result], take: Callable[[Result], None]
    ) -> None:
        self._screen = screen
        self._app = screen.app
        self._take = take
        self._share = 0.0
        self._is_abandoned = False
        # Not a worker of Textual's, for which quitting would have to wait.
        threading.Thread(target=self._run, args=(read,), name="reading", daemon=True).start()

    def abandon(self) -> None:
        self._is_abandoned = True

    def lines(self) -> list[Line]:
        return [[], [("Reading ", ""), *meter(self._share, 30), (f" {self._share:.0%}", "")]]

    def _run(self, read: Callable[[Store, Progress], Result]) -> None:
        try:
            with closing(Store(self._app.invocation.options)) as store:
                result = read(store, self._advance)
            self._screen.call_later(self._deliver, result)
        except _AbandonedError:
            pass
        except Exception as error:
            self._app.fail(error)

    def _advance(self, share: float) -> None:
        if self._is_abandoned:
            raise _AbandonedError
        if share - self._share >= _STEP_SHOWN:
            self._share = share
            self._screen.call_later(self._screen.redraw)

    def _deliver(self, result: Result) -> None:
        if not self._is_abandoned:
            self._take(result)
