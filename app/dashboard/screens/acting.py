"""The keys that act on a session, for the screens that show one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.errors import UserError
from usagetop.readers.presence import Process
from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Row
from usagetop.widgets.menu import Menu, key_choice
from usagetop.widgets.panel import Panel
from usagetop.widgets.text.line import Line, wrap


class ActingScreen(BaseScreen):
    @property
    def row(self) -> Row | None:
        raise NotImplementedError

    def action_copy(self) -> None:
        from usagetop.app import actions

        with self._refusing("Nothing was copied"):
            row = self._live_row()
            if not row.resume:
                raise UserError(row.advice)
            self.app.copy_to_clipboard(row.resume)
            self.run_worker(lambda: actions.copy_nearby(row.resume or ""), thread=True)
            title = "Copied. Run it once the session is stopped (x)" if row.process else "Copied"
            self.dashboard.say(row.resume, title=title, seconds=8)

    def action_acknowledge(self) -> None:
        with self._refusing("Nothing to acknowledge"):
            row = self._live_row()
            if row.rank < FLAGGED and not row.acknowledged:
                raise UserError("This session is not flagged.")
            self.dashboard.acknowledge(row)

    def action_jump(self) -> None:
        from usagetop.app import actions

        with self._refusing("Cannot jump to it"):
            actions.jump_to_pane(actions.own_process(self._live_row(), self.dashboard.invocation.options.host))

    def action_stop(self) -> None:
        from usagetop.app import actions

        def answered(confirmed: bool | None) -> None:
            if confirmed:
                with self._refusing("Cannot stop it"):
                    actions.stop(process)
                    self.dashboard.say(
                        f"Told {process.launcher} (pid {process.pid}) to end. c copies its resume command."
                    )

        with self._refusing("Cannot stop it"):
            row, snapshot = self._live_row(), self.dashboard.snapshot
            process = actions.stoppable(row, snapshot.rows if snapshot else (), self.dashboard.invocation.options.host)
            self.app.clear_notifications()
            self.app.push_screen(ConfirmScreen(row, process), answered)

    def _live_row(self) -> Row:
        if self.dashboard.feed.at is not None:
            raise UserError("Actions are off in the past. L returns to the present.")
        if self.row is None:
            raise UserError("No session is selected.")
        return self.row

    @contextmanager
    def _refusing(self, title: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.dashboard.say(str(error), "warning", title, 7)


class ConfirmScreen(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,Y", "answer(True)", priority=True),
        Binding("n,N,escape,q,enter", "answer(False)", priority=True),
    ]

    def __init__(self, row: Row, process: Process) -> None:
        super().__init__()
        self._row = row
        self._process = process

    def compose(self) -> ComposeResult:
        choices = [key_choice("y", "Stop it", "answer(True)"), key_choice("n", "Leave it running", "answer(False)")]
        yield Vertical(Panel(self._question), Menu(lambda: list(choices)), id="box")

    def action_answer(self, confirmed: bool) -> None:
        self.dismiss(confirmed)

    def _question(self, width: int, _: int) -> list[Line]:
        row, process = self._row, self._process
        started = words.clock(process.started, "%a %H:%M:%S")
        paragraphs: list[Line] = [
            [("Stop ", "critical"), (row.name, "bold"), ("?", "critical")],
            [],
            [(f"{process.launcher}, pid {process.pid}", "bold"), (f", started {started}", "")],
            [(row.cwd or "", "")],
            [],
            [("Its subagents end with it. Its records stay, so it can be resumed.", "dim")],
            [],
        ]
        return [line for paragraph in paragraphs for line in wrap(paragraph, width)]
