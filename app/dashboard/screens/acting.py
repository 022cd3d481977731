"""The keys that act on a session, for the screens that show one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.dashboard.screens.question import Answer, Question
from usagetop.app.errors import UserError
from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Row
from usagetop.widgets.text.line import Line
from usagetop.widgets.text.table.bundles import Bundle


class ActingScreen(BaseScreen):
    @property
    def row(self) -> Row | None:
        raise NotImplementedError

    def action_copy(self) -> None:
        from usagetop.app import actions

        with self._refusing("Nothing was copied"):
            row = self._live_session()
            if not row.resume:
                raise UserError(row.advice)
            command = row.private_resume or row.resume
            self.app.copy_to_clipboard(command)
            self.run_worker(lambda: actions.copy_nearby(command), thread=True)
            hidden = "The values that are hidden here are on the clipboard." if row.private_resume else ""
            title = "Copied. Run it once the session is stopped (x)" if row.process else "Copied"
            self.app.say("\n".join(filter(None, (row.resume, hidden, row.advice))), title=title, seconds=10)

    def action_acknowledge(self) -> None:
        with self._refusing("Nothing to acknowledge"):
            row = self._live_session()
            if row.rank < FLAGGED and not row.acknowledged:
                raise UserError("This session is not flagged.")
            self.app.acknowledge(row)

    def action_jump(self) -> None:
        from usagetop.app import actions

        with self._refusing("Cannot jump to it"):
            actions.jump_to_pane(actions.own_process(self._live_session(), self.app.invocation.options.host))

    async def action_stop(self) -> None:
        from usagetop.app import actions

        def stop() -> None:
            with self._refusing("Cannot stop it"):
                actions.stop(process)
                self.app.say(f"Told {process.launcher} (pid {process.pid}) to end. c copies its resume command.")

        with self._refusing("Cannot stop it"):
            row = self._live_session()
            rows = self.snapshot.rows if self.snapshot else ()
            process = actions.stoppable(row, rows, self.app.invocation.options.host)
            started = words.clock(process.started, "%a %H:%M:%S")
            paragraphs: list[Line] = [
                [("Stop ", "critical"), (row.name, "bold"), ("?", "critical")],
                [],
                [(f"{process.launcher}, pid {process.pid}", "bold"), (f", started {started}", "")],
                [(row.cwd or "", "")],
                [],
                [("Its subagents end with it. Its records stay, so it can be resumed.", "dim")],
            ]
            self.app.clear_notifications()
            await self.app.push_screen(Question(paragraphs, [Answer("y", "Stop it", stop)], "Leave it running", True))

    def _live_session(self) -> Row:
        if self.app.feed.at is not None:
            raise UserError("Actions are off in the past. L returns to the present.")
        if self.row is None:
            raise UserError("No session is selected.")
        if isinstance(self.row, Bundle):
            raise UserError(f"This line stands for {self.row.size}. Enter lists them.")
        return self.row

    @contextmanager
    def _refusing(self, title: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.app.say(str(error), "warning", title, 7)
