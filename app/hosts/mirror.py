"""A remote host's rows, made to read right here: our name for it, our clock, and commands that go there."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from usagetop.app.hosts.messages import Changes, Whole
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import BURN_SLOTS, LOOK, Row, Snapshot
from usagetop.store.model.words import iso

_SKEW_SECONDS = 5  # a smaller difference may be only the way here


class Mirror:
    def __init__(self, name: str, ssh: Sequence[str]) -> None:
        self._name = name
        self._ssh = ssh
        self._skew = 0.0
        self._rows: dict[tuple[str, str], Row] = {}

    def apply(self, message: Whole | Changes, now: float) -> Snapshot:
        name, theirs = self._name, message.snapshot
        if isinstance(message, Whole):
            self._rows, self._skew = {}, now - message.clock if abs(now - message.clock) > _SKEW_SECONDS else 0
        else:
            for key in message.removed:
                self._rows.pop(key, None)
        self._rows.update(((row.harness, row.id), self._adopted(row)) for row in theirs.rows)
        return Snapshot(
            theirs.now,
            theirs.live,
            tuple(self._rows.values()),
            tuple(replace(alert, host=name, action=self._from_here(alert.action)) for alert in theirs.alerts),
            tuple(replace(problem, host=name, message=f"{name}: {problem.message}") for problem in theirs.problems),
            tuple(replace(limit, host=name, read_at=limit.read_at + self._skew) for limit in theirs.limits),
            theirs.burn if len(theirs.burn) == BURN_SLOTS else (),
            progress=theirs.progress,
        )

    def detail(self, theirs: Detail) -> Detail:
        skew = self._skew
        return replace(
            theirs,
            now=theirs.now + skew,
            row=self._adopted(theirs.row),
            context=tuple((time + skew, tokens) for time, tokens in theirs.context),
            compactions=tuple(time + skew for time in theirs.compactions),
            spend=tuple((time + skew, cost) for time, cost in theirs.spend),
            subagents=tuple(
                replace(agent, started_at=agent.started_at + skew, updated_at=agent.updated_at + skew)
                for agent in theirs.subagents
            ),
            calls=tuple(replace(call, time=call.time + skew) for call in theirs.calls),
        )

    def _adopted(self, row: Row) -> Row:
        resume = row.resume and shlex.join([*self._ssh, "-t", self._name, row.resume])
        actions = (
            each.action.replace(row.resume, resume) if row.resume and resume else each.action for each in row.alerts
        )
        alerts = tuple(
            replace(each, action=self._from_here(action)) for each, action in zip(row.alerts, actions, strict=True)
        )
        row = replace(row, host=self._name, resume=resume, alerts=alerts)
        if self._skew and row.last is not None and row.usage_stats:
            last = row.last + self._skew
            row = replace(row, last=last, usage_stats=replace(row.usage_stats, updated_at=iso(last)))
        return row

    def _from_here(self, action: str) -> str:
        lead, command, session = action.rpartition(LOOK)
        return (
            f"{lead}{command}--host {shlex.quote(self._name)} {session}" if command and " " not in session else action
        )
