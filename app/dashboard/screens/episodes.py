"""The history of the alerts, from which Enter travels to an alert's peak."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.base import PagedScreen
from usagetop.app.dashboard.screens.keys import BACK, EVERYWHERE, MOVING, key
from usagetop.app.dashboard.screens.reading import Reading
from usagetop.store.model.episodes import AlertHistory, Episode
from usagetop.store.model.rows import DAY
from usagetop.widgets.page import Picker
from usagetop.widgets.panel import Panel
from usagetop.widgets.text import episodes, header
from usagetop.widgets.text.line import Line, ends
from usagetop.widgets.text.overview import problem_list

_RANGES = (1, 7, 30)  # days


class EpisodesScreen(PagedScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("E", "", "back", ""),
        key("enter", "Enter", "open", "Show the dashboard as it was at this alert's peak", "Go to its peak"),
        key("r", "r", "next_range", "Cover 24 hours, 7 days or 30 days", "Range"),
        *MOVING,
        *EVERYWHERE,
    ]
    page: Picker

    def __init__(self, visit: Callable[[Episode], None]) -> None:
        super().__init__()
        self.page = Picker(self._page_lines)
        self.page.pinned = 1
        self._pane = Panel(self._pane_lines, id="episode")
        self._visit = visit
        self._days = _RANGES[0]
        self._reading: Reading[AlertHistory] = Reading(self, self._show)
        self._history: AlertHistory | None = None

    @property
    def _selected(self) -> Episode | None:
        return self._history.episodes[self.page.cursor] if self._history and self._history.episodes else None

    @property
    def _end(self) -> float | None:
        """The list stays whole while its peaks are visited. Only `--at` ends it before the present."""
        began_at, at = self.app.invocation.args.at, self.app.feed.at
        return max(began_at, at) if began_at and at else None

    def compose(self) -> ComposeResult:
        yield from (Panel(self._title_lines, "bar"), self.page, self._pane, self.key_bar)

    def on_mount(self) -> None:
        self.watch(self.page, "cursor", self._pane.redraw, init=False)
        self._load()

    def on_unmount(self) -> None:
        self._reading.abandon()

    def watch_snapshot(self) -> None:
        """The list stands still."""

    def action_next_range(self) -> None:
        self._days = _RANGES[(_RANGES.index(self._days) + 1) % len(_RANGES)]
        self._load()

    def action_open(self) -> None:
        episode = self._selected
        if episode and self.is_active:
            self.action_back()
            self._visit(episode)

    def on_picker_opened(self) -> None:
        self.action_open()

    def _load(self) -> None:
        at = self._end
        since = (at or time.time()) - self._days * DAY
        self._reading.start(lambda store, progress: store.episodes(since, at, progress))
        self._show(None)

    def _show(self, history: AlertHistory | None) -> None:
        self._history, self.page.is_filled = history, history is not None
        self.page.count = len(history.episodes) if history else 0
        self.page.select(0)
        self.redraw()

    def _title_lines(self, width: int, _: int) -> list[Line]:
        span = "the last 24 hours" if self._days == 1 else f"the last {self._days} days"
        if self.app.invocation.hosts:
            span += " on this machine"
        return [ends([("Alerts", "bold"), (f"  {span}", "dim")], header.past(self._end) if self._end else [], width)]

    def _page_lines(self, width: int, _: int) -> list[Line]:
        history = self._history
        if history is None:
            return self._reading.lines()
        nothing = "No alert in what could be read." if history.problems else "No alert. r looks further back."
        lines: list[Line] = [[], [(nothing, "")]]
        if history.episodes:
            lines = episodes.episode_table(history.episodes, history.now, width, with_ids=False)
        return [*lines, [], *problem_list(history.problems, width)] if history.problems else lines

    def _pane_lines(self, width: int, _: int) -> list[Line]:
        episode = self._selected
        return episodes.episode_pane(episode, self._history.now, width) if episode and self._history else []
