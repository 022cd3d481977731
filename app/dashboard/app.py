"""The dashboard: its screens, its keys, its themes, and how it tells of alerts."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import Any, ClassVar

from textual import events
from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.screen import Screen

from usagetop.app.alert_command import AlertCommand
from usagetop.app.dashboard.announcement import Announcement, announcement
from usagetop.app.dashboard.job_control import stop_until_in_front
from usagetop.app.dashboard.live_app import LiveApp
from usagetop.app.dashboard.notification import notify
from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.dashboard.screens.notes import HelpScreen, ProblemsScreen
from usagetop.app.dashboard.screens.palette import Palette
from usagetop.app.dashboard.screens.sessions import SessionsScreen
from usagetop.app.invocation import Invocation
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Snapshot
from usagetop.widgets.text_box import TextBox
from usagetop.widgets.themes import LOOKS

PLAY_DEMO = "demo"
_LIGHT_BACKGROUNDS = (";7", ";15")  # in COLORFGBG


class Dashboard(LiveApp, inherit_bindings=False):
    TITLE = "usagetop"
    CSS_PATH = "dashboard.tcss"
    AUTO_FOCUS = None
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, and loses keys or crashes on fast ones
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "quit", priority=True),
        Binding("ctrl+z", "suspend_process", priority=True),
    ]

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self.failure: Exception | None = None
        self._notifier = invocation.notifier(is_watched=True)
        self._alert_command = AlertCommand(invocation.settings, self.toast, invocation.options.host)
        self.animation_level = "none"
        for look in LOOKS.values():
            self.register_theme(look.theme)
        self.theme = self._first_theme()

    def get_default_screen(self) -> Screen[Any]:
        return SessionsScreen()

    def on_load(self) -> None:
        self.feed.start()

    def on_mount(self) -> None:
        if hasattr(signal, "SIGTSTP") and not self.is_headless:
            signal.signal(signal.SIGTSTP, lambda *_: self.call_later(self.action_suspend_process))

    def on_unmount(self) -> None:
        self.release()

    def release(self) -> None:
        """Safe from any thread, and more than once."""
        self._alert_command.close()
        self.feed.stop()

    def hear(self, snapshot: Snapshot) -> None:
        super().hear(snapshot)
        notices = self._notifier.news(snapshot)
        if notices:
            self.call_later(self._announce, announcement(notices))
        for notice in notices:
            self._alert_command.send(notice)

    def watch_snapshot(self, snapshot: Snapshot | None) -> None:
        """Only the screen in front is drawn. Another catches up when it returns."""
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.snapshot = snapshot

    def watch_detail(self, detail: Detail | None) -> None:
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.detail = detail

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste):
            if not self.screen_stack:  # typed just before or after `q`
                return
            if not event.is_forwarded and isinstance(self.focused, TextBox) and await self.focused.take(event):
                return
        await super().on_event(event)

    async def action_help(self) -> None:
        if isinstance(self.screen, BaseScreen):
            await self._toggle(HelpScreen(self.screen.explained_keys()))

    async def action_problems(self) -> None:
        await self._toggle(ProblemsScreen())

    async def action_palette(self) -> None:
        if isinstance(self.screen, BaseScreen):
            await self.push_screen(Palette(self.screen))

    def action_next_theme(self) -> None:
        names = list(LOOKS)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]
        self.say(f'To keep it, set theme = "{self.theme}" in {self.invocation.settings_path}.', seconds=3)

    def action_demo(self) -> None:
        self.exit(PLAY_DEMO)

    def action_suspend_process(self) -> None:
        """Textual's own tries to draw as soon as it is continued, even in the background."""
        with suppress(SuspendNotSupported), self.suspend():
            stop_until_in_front()

    async def _toggle(self, screen: BaseScreen) -> None:
        if type(screen) is type(self.screen):
            self.pop_screen()
        else:
            await self.push_screen(screen)

    def _announce(self, news: Announcement) -> None:
        self.say(news.text, "error" if news.is_critical else "warning", news.title)
        if self._driver:
            notify(f"{news.title}. {news.text}", self._driver.write)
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
