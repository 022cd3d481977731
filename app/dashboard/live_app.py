"""What every screen draws from: the snapshot and the detail that are shown, and the moment that they are of."""

from __future__ import annotations

import os
import time

from msgspec.structs import replace
from textual.app import App
from textual.message import Message
from textual.notifications import SeverityLevel
from textual.reactive import var
from textual.timer import Timer

from usagetop.app.feed import Feed
from usagetop.app.invocation import Invocation
from usagetop.store.alerts.acknowledgements import Acknowledgements, Subject
from usagetop.store.live.loop import Subscriber
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Key, Snapshot
from usagetop.store.model.words import printable
from usagetop.widgets.text.doing import shows_seconds

_FRAME_SECONDS, _FRAMES_AT_ONCE = 0.5, 3
_MOST_OF_A_CORE = 0.1  # for arranging a table of tens of thousands


class Published(Message):
    """A newer snapshot is there. It holds none, so that a busy or suspended screen keeps no old ones alive."""


class LiveApp(App[str]):
    snapshot: var[Snapshot | None] = var(None, init=False, always_update=True)
    detail: var[Detail | None] = var(None, init=False, always_update=True)

    def __init__(self, invocation: Invocation) -> None:
        # Otherwise Textual would turn NO_COLOR into shades of grey, on a black of its own.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.invocation = invocation
        self.paused = False
        self.feed = Feed(invocation, Subscriber(self.hear, self._hear_detail, self.fail))
        self._newest: dict[bool, Snapshot] = {}  # by `live`: the present goes on while the past is shown
        self._is_announced = False
        self._next_frame = 0.0
        self._held: Snapshot | None = None  # as shown, but before acknowledgements
        self._followed: Key | None = None
        self._newest_detail: Detail | None = None
        self._acknowledgements = Acknowledgements(invocation.options.state)
        self._second_hand: Timer | None = None

    def hear(self, snapshot: Snapshot) -> None:
        """Called on the feed's thread."""
        self._newest[snapshot.live] = snapshot
        if not self._is_announced:
            self._is_announced = True
            self.post_message(Published())

    def on_published(self) -> None:
        """A lone change is drawn at once, and a flood twice a second."""
        wait = self._next_frame - time.monotonic()
        if wait > 0:
            self.set_timer(wait, self._take_news)
        else:
            self._take_news()

    def _take_news(self) -> None:
        self._is_announced = False
        began = time.thread_time()
        self._show_newest()
        pause = max(_FRAME_SECONDS, (time.thread_time() - began) / _MOST_OF_A_CORE)
        self._next_frame = max(self._next_frame, time.monotonic() - _FRAME_SECONDS * _FRAMES_AT_ONCE) + pause

    def follow(self, key: Key | None) -> None:
        """Keep `detail` current for that session."""
        self._followed, self._newest_detail, self.detail = key, None, None
        self.feed.follow(key)

    def go_to(self, moment: float | None) -> None:
        """None is the present."""
        if moment != self.feed.at:
            self._next_frame = 0
            self.feed.travel(moment)
            self.follow(self._followed)
        self._go_on()

    def acknowledge(self, subject: Subject) -> None:
        if self._held:
            self._acknowledgements.toggle(subject, self._held)
            self._show(self._held)

    def say(self, text: str, severity: SeverityLevel = "information", title: str = "", seconds: float = 5) -> None:
        """Answers a key, in place of what was said before."""
        self.clear_notifications()
        self.toast(text, severity, title, seconds)

    def toast(self, text: str, severity: SeverityLevel = "error", title: str = "", seconds: float = 10) -> None:
        """Safe from any thread."""
        lines = "\n".join(map(printable, text.split("\n")))
        self.notify(lines, title=printable(title), severity=severity, timeout=seconds, markup=False)

    def fail(self, error: Exception) -> None:
        """Ends the app as a fault of its own would. Safe from any thread."""

        def raise_it() -> None:
            raise error

        self.call_later(raise_it)

    def action_pause(self) -> None:
        if self.paused:
            self._go_on()
        elif self._held:
            self.paused = True
            self.snapshot = self.snapshot

    def action_travel(self, minutes: int) -> None:
        now, at = time.time(), self.feed.at
        moment = (at or now // 60 * 60) + minutes * 60
        if at is None and minutes > 0:
            self.say("This is the present. [ steps back.")
        reaches_the_present = moment >= now and (at is None or at < now)
        self.go_to(None if reaches_the_present else max(moment, 1))

    def action_live(self) -> None:
        self.go_to(None)

    def _go_on(self) -> None:
        self.paused = False
        self.detail = self._newest_detail
        self._show_newest()

    def _show_newest(self) -> None:
        newest = self._newest.get(self.feed.at is None)
        if newest and newest.at == self.feed.at and not self.paused:
            self._show(newest)

    def _show(self, snapshot: Snapshot) -> None:
        self._held = snapshot
        self._set_the_clock(self._acknowledgements.applied(snapshot))

    def _set_the_clock(self, snapshot: Snapshot) -> None:
        """The store publishes only changes, so "thinking 40s" is counted on from here."""
        if self._second_hand:
            self._second_hand.stop()
        if snapshot.live and not self.paused:
            snapshot = replace(snapshot, now=max(snapshot.now, time.time()))
            if any(shows_seconds(row.activity, snapshot.now) for row in snapshot.rows if row.activity):
                self._second_hand = self.set_timer(1, self._tick)
        self.snapshot = snapshot

    def _tick(self) -> None:
        if self.snapshot and not self.paused:
            self._set_the_clock(self.snapshot)

    def _hear_detail(self, detail: Detail) -> None:
        self.call_later(self._show_detail, detail)

    def _show_detail(self, detail: Detail) -> None:
        if detail.row.key == self._followed:
            self._newest_detail = detail
            if not self.paused or self.detail is None:
                self.detail = detail
