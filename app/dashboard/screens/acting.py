"""The keys that act on a session, for the screens that show one."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.dashboard.screens.question import Answer, Question
from usagetop.app.errors import UserError
from usagetop.store.model.rows import FLAGGED, ProjectAlert, Row
from usagetop.widgets.text.table.bundles import Bundle

if TYPE_CHECKING:
    from usagetop.app.guard.plan import Plan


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
            row = self._live_row()
            if row.alerts and isinstance(row.alerts[0], ProjectAlert):
                self.app.acknowledge(row.alerts[0])
            elif row.rank >= FLAGGED or row.acknowledged:
                self.app.acknowledge(row)
            else:
                raise UserError("It is not flagged.")

    def action_jump(self) -> None:
        from usagetop.app import actions

        with self._refusing("Cannot jump to it"):
            actions.jump_to_pane(actions.own_process(self._live_session(), self.app.invocation.options.host))

    async def action_stop(self) -> None:
        from usagetop.app.guard.stopping import plan_stop

        refusal = "Cannot stop it"
        with self._refusing(refusal):
            row = self._live_session()
            plan = await asyncio.to_thread(plan_stop, row, self.app.invocation.options)
            await self._propose(f"Stop {row.name}?", plan, "Stop it", refusal, grave=True)

    async def action_allow(self) -> None:
        from usagetop.app.guard.allowing import plan_allow

        refusal = "Cannot lift the guard's limits"
        with self._refusing(refusal):
            row = self._live_session()
            plan = await asyncio.to_thread(plan_allow, row, self.app.invocation.options)
            await self._propose(f"Let {row.name} go on?", plan, "Lift the limits", refusal)

    async def action_cap(self) -> None:
        with self._refusing("Cannot cap it"):
            # The demo's projects are made up, and a real folder may have the same name.
            await self._propose_cap(self._live_session(), everywhere=self.app.invocation.args.demo)

    async def _propose_cap(self, row: Row, everywhere: bool, undo: bool = False) -> None:
        """A refusal is shown in the box too, since the other scope may still do."""
        from usagetop.app.guard.capping import plan_cap
        from usagetop.app.guard.plan import Plan

        try:
            plan = await asyncio.to_thread(plan_cap, row, self.app.invocation.options, everywhere, undo)
        except UserError as error:
            plan = Plan([str(error)])
        others = []
        if not self.app.invocation.args.demo:
            letter, scope = ("p", "This project") if everywhere else ("e", "Everywhere")
            others.append(Answer(letter, scope, partial(self._propose_cap, row, not everywhere, undo)))
        if not undo:
            others.append(Answer("u", "Undo", partial(self._propose_cap, row, everywhere, undo=True)))
        where = "everywhere" if everywhere else f"in {row.project_name}"
        title, yes = (f"Undo the cap {where}?", "Undo it") if undo else (f"Set a cap {where}?", "Write it")
        refusal = "Nothing was written"
        with self._refusing(refusal):  # it is also called from the box's own keys
            await self._propose(plan.title or title, plan, yes, refusal, others)

    async def _propose(
        self, title: str, plan: Plan, yes: str, refusal: str, others: Sequence[Answer] = (), grave: bool = False
    ) -> None:
        if plan.apply is None and not others:
            raise UserError(" ".join(plan.lines))
        answers = [Answer("y", yes, partial(self._carry_out, plan.apply, refusal))] if plan.apply else []
        self.app.clear_notifications()
        await self.app.push_screen(Question(title, plan.lines, [*answers, *others], grave))

    async def _carry_out(self, apply: Callable[[], str], refusal: str) -> None:
        """In the background, since a process or a daemon can take seconds to answer."""

        async def work() -> None:
            with self._refusing(refusal):
                self.app.say(await asyncio.to_thread(apply), seconds=8)

        self.app.run_worker(work())

    def _live_row(self) -> Row:
        if self.app.feed.at is not None:
            raise UserError("Actions are off in the past. L returns to the present.")
        if self.row is None:
            raise UserError("No session is selected.")
        return self.row

    def _live_session(self) -> Row:
        row = self._live_row()
        if isinstance(row, Bundle):
            raise UserError(f"This line stands for {row.size}. Enter lists them.")
        return row

    @contextmanager
    def _refusing(self, title: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.app.say(str(error), "warning", title, 7)
