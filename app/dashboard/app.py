"""The Textual app: holds what is shown, and connects the feed to the screens."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.notifications import SeverityLevel
from textual.screen import Screen

from usagetop.app.alert_command import AlertCommand
from usagetop.app.dashboard.notification import notification
from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.dashboard.screens.sessions import SessionsScreen
from usagetop.app.feed import Feed
from usagetop.app.invocation import Invocation
from usagetop.store.alerts.acknowledgements import Acknowledgements
from usagetop.store.alerts.notifier import Notice, Notifier
from usagetop.store.live.loop import Subscriber
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Row, Snapshot
from usagetop.store.model.words import printable
from usagetop.widgets.themes import LOOKS

PLAY_DEMO = "demo"
_LIGHT_BACKGROUNDS = (";7", ";15")  # in COLORFGBG


class Published(Message):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.snapshot = snapshot

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Published)


class Dashboard(App[str]):
    TITLE = "usagetop"
    CSS_PATH = "dashboard.tcss"
    AUTO_FOCUS = None
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("ctrl+z", "suspend_process", show=False),
    ]

    def __init__(self, invocation: Invocation) -> None:
        # Otherwise Textual would turn NO_COLOR into shades of grey, on a black of its own.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.invocation = invocation
        self.snapshot: Snapshot | None = None  # as shown
        self.detail: Detail | None = None
        self.paused = False
        self.failure: Exception | None = None
        self.feed = Feed(invocation, Subscriber(self._hear, self._hear_detail, self.fail))
        self._newest: Snapshot | None = None
        self._held: Snapshot | None = None  # as shown, but before acknowledgements
        self._newest_detail: Detail | None = None
        self._acknowledgements = Acknowledgements()
        self._notifier = Notifier(invocation.options.host)
        self._alert_command = AlertCommand(invocation.settings, lambda text: self._toast(text, "error", "", 10))
        self.animation_level = "none"
        for look in LOOKS.values():
            self.register_theme(look.theme)
        self.theme = self._first_theme()

    def get_default_screen(self) -> Screen[Any]:
        return SessionsScreen()

    def on_load(self) -> None:
        self.feed.start()

    def on_unmount(self) -> None:
        self.release()

    def release(self) -> None:
        """Safe from any thread, and more than once."""
        self._alert_command.close()
        self.feed.stop()

    async def on_event(self, event: events.Event) -> None:
        # Typed text is taken here, before any binding, so that fast typing keeps its order.
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not (typed and isinstance(self.screen, SessionsScreen) and self.screen.take_typing(event)):
            await super().on_event(event)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return screen.commands() if isinstance(screen, BaseScreen) else ()

    def say(self, text: str, severity: SeverityLevel = "information", title: str = "", seconds: float = 5) -> None:
        """Answers a key, in place of what was said before."""
        self.clear_notifications()
        self._toast(text, severity, title, seconds)

    def _toast(self, text: str, severity: SeverityLevel, title: str, seconds: float) -> None:
        """Safe from any thread."""
        self.notify(printable(text), title=printable(title), severity=severity, timeout=seconds, markup=False)

    def fail(self, error: Exception) -> None:
        """Safe from any thread."""
        self.call_later(self._handle_exception, error)

    def acknowledge(self, row: Row) -> None:
        if self._held:
            self._acknowledgements.toggle(row, self._held)
            self._show(self._held)

    def action_pause(self) -> None:
        self.paused = not self.paused
        self.detail = self._newest_detail if not self.paused else self.detail
        if self._newest and self._held:
            self._show(self._held if self.paused else self._newest)

    def action_travel(self, minutes: int) -> None:
        moment = (self.feed.at or time.time() // 60 * 60) + minutes * 60
        was_past = self.feed.at is not None and self.feed.at < time.time()
        if self.feed.at is None and minutes > 0:
            self.say("This is the present. [ steps back.")
        self._go_to(None if moment >= time.time() and (was_past or self.feed.at is None) else max(moment, 1))

    def action_live(self) -> None:
        self._go_to(None)

    def action_next_theme(self) -> None:
        names = list(LOOKS)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]
        self.say(f'To keep it, set theme = "{self.theme}" in {self.invocation.settings_path}.', seconds=3)

    def action_demo(self) -> None:
        self.exit(PLAY_DEMO)

    def on_published(self, message: Published) -> None:
        self._newest = snapshot = message.snapshot
        if not self.paused and snapshot.at == self.feed.at:
            self._show(snapshot)

    def _go_to(self, moment: float | None) -> None:
        self.paused = False
        self.feed.travel(moment)
        if self._newest:
            self.on_published(Published(self._newest))

    def _show(self, snapshot: Snapshot) -> None:
        self._held, self.snapshot = snapshot, self._acknowledgements.applied(snapshot)
        self._redraw()

    def _redraw(self) -> None:
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.redraw()

    def _hear(self, snapshot: Snapshot) -> None:
        self.post_message(Published(snapshot))
        if notices := self._notifier.news(snapshot):
            self.call_later(self._announce, notices)
        for notice in notices:
            self._alert_command.send(notice)

    def _hear_detail(self, detail: Detail) -> None:
        self.call_later(self._show_detail, detail)

    def _show_detail(self, detail: Detail) -> None:
        self._newest_detail = detail
        if not self.paused or self.detail is None or self.detail.row.key != detail.row.key:
            self.detail = detail
            self._redraw()

    def _announce(self, notices: list[Notice]) -> None:
        by_subject: dict[str, list[Notice]] = {}
        for notice in notices:
            by_subject.setdefault(notice.row.name if notice.row else "A project", []).append(notice)
        # One toast at a time, since more would hide the table.
        (name, own), *others = by_subject.items()
        title, worst = f"{' '.join(notice.alert.badge for notice in own)}: {name}", own[0].alert
        cause = next((notice.alert for notice in own if notice.alert.badge != "NOCAP"), worst)
        text = cause.message.partition("; ")[0].removesuffix(".") + "."
        text += f" And {len(others)} more; n goes to the next." if others else ""
        self.say(text, "error" if worst.level == "critical" else "warning", title)
        if self._driver:
            self._driver.write(notification(f"{title}. {text}"))
        self.bell()

    def _first_theme(self) -> str:
        if self.no_color:
            return "terminal"
        if self.invocation.settings.theme != "auto":
            return self.invocation.settings.theme
        return "light" if os.environ.get("COLORFGBG", "").endswith(_LIGHT_BACKGROUNDS) else "dark"

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which can hold a transcript's text."""
        self.failure = self._exception
        self._close_messages_no_wait()
