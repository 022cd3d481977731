"""The dashboard under Textual's pilot, on a real feed."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Key
from textual.keys import _character_to_key
from textual.widgets._toast import Toast

from usagetop.app.arguments import parse
from usagetop.app.dashboard.app import Dashboard
from usagetop.app.invocation import Invocation


class User:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return " ".join(" ".join(self.lines).replace("▌", " ").split())

    @property
    def cursor(self):
        return next((line for line in self.lines if line.startswith("▌")), "")

    @property
    def toasts(self):
        return [toast.render().plain for toast in self.app.screen.query(Toast)]

    @property
    def newest(self):
        """The present as the store last published it, whatever is shown."""
        return self.app._newest[True]

    def type_at_once(self, *keys):
        """As a terminal delivers fast typing: with no pause in which the screen could catch up."""
        for key in keys:
            self.app.post_message(Key(key, None) if len(key) > 1 else Key(_character_to_key(key), key))

    def order(self, *names):
        """Those that are in the table, from the top."""
        table = self.lines[: next((y for y, line in enumerate(self.lines) if line.startswith(" ─ ")), None)]
        return [name for line in table for name in names if name in line]

    async def until(self, check):
        end = time.monotonic() + 20
        while not check():
            assert time.monotonic() < end, "\n".join(self.lines)
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def is_told(self, text):
        await self.until(lambda: any(text in toast for toast in self.toasts))
        self.app.clear_notifications()
        await self.until(lambda: not self.toasts)


@asynccontextmanager
async def dashboard(*arguments, size=(80, 24), first="SESSION", demo=None):
    invocation = Invocation(parse(list(map(str, arguments))), 0)
    if demo:
        demo.take_over(invocation)
    app = Dashboard(invocation)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            user = User(pilot)
            await user.sees(first)
            await user.until(lambda: app.snapshot and app.snapshot.progress is None)
            yield user
    finally:
        app.release()
