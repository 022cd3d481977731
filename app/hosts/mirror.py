"""A remote host's rows, made to read right here: our name for it, our clock, and commands that go there."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from usagetop.app.hosts.bounds import LAST_MOMENT, absurdities, within_bounds
from usagetop.readers.shells import command_line
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import BURN_SLOTS, AnyAlert, Problem, Row, Snapshot, worded
from usagetop.store.model.words import iso

S = TypeVar("S", bound=Struct)


class Remote(NamedTuple):
    name: str
    ssh: Sequence[str]
    program: str  # how usagetop is started there, for its shell

    def command(self, theirs: str) -> str:
        """For the user's shell here."""
        return command_line(None, (), [*self.ssh, "-t", self.name, theirs])


class Mirror:
    """One set of rows, for as long as one connection lasts."""

    def __init__(self, remote: Remote, keeps_flags: bool) -> None:
        self._remote = remote
        self._keeps_flags = keeps_flags
        self._skew = 0.0
        self._theirs = Snapshot(0)
        self._their_rows: dict[tuple[str, str], Row] = {}
        self._rows: dict[tuple[str, str], Row] = {}
        self._absurd: dict[tuple[str, str] | None, set[str]] = {}  # fields, by row; None for the rest

    def take(self, changed: Snapshot, removed: Sequence[tuple[str, str]]) -> None:
        for key in removed:
            self._their_rows.pop(key, None)
            self._rows.pop(key, None)
            self._absurd.pop(key, None)
        self._theirs = self._bounded(replace(changed, rows=()), None)
        for row in changed.rows:
            key = row.harness, row.id
            row = self._bounded(row, key)
            self._their_rows[key] = row = replace(row, complete=False) if key in self._absurd else row
            self._rows[key] = self._adopted(row)

    def snapshot(self, skew: float) -> Snapshot:
        if skew != self._skew:
            self._skew = skew
            self._rows = {key: self._adopted(row) for key, row in self._their_rows.items()}
        name, theirs = self._remote.name, self._theirs
        return Snapshot(
            now=theirs.now,
            live=theirs.live,
            rows=tuple(self._rows.values()),
            alerts=tuple(replace(self._alert(alert, None), host=name) for alert in theirs.alerts),
            problems=tuple(replace(problem, host=name) for problem in (*self._absurdities(), *theirs.problems)),
            limits=tuple(replace(self._shifted(limit, "read_at", "full_at"), host=name) for limit in theirs.limits),
            burn=theirs.burn if len(theirs.burn) == BURN_SLOTS else (),
            progress=theirs.progress,
            budgets=tuple(replace(self._shifted(budget, "full_at"), host=name) for budget in theirs.budgets),
            limit_alerts=tuple(replace(alert, host=name) for alert in theirs.limit_alerts),
        )

    def detail(self, theirs: Detail) -> Detail:
        theirs = within_bounds(theirs, set())
        agents = (self._shifted(agent, "started_at", "updated_at") for agent in theirs.subagents)
        return replace(
            theirs,
            now=self._ours(theirs.now),
            row=self._adopted(theirs.row),
            context=tuple((self._ours(time), tokens) for time, tokens in theirs.context),
            compactions=tuple(map(self._ours, theirs.compactions)),
            spend=tuple((self._ours(time), cost) for time, cost in theirs.spend),
            subagents=tuple(
                replace(agent, activity=agent.activity and self._shifted(agent.activity, "since")) for agent in agents
            ),
            calls=tuple(self._shifted(call, "time") for call in theirs.calls),
            largest_steps=tuple(self._shifted(step, "time") for step in theirs.largest_steps),
        )

    def _bounded(self, value: S, key: tuple[str, str] | None) -> S:
        faults: set[str] = set()
        value = within_bounds(value, faults)
        if faults:
            self._absurd[key] = faults
        else:
            self._absurd.pop(key, None)
        return value

    def _absurdities(self) -> list[Problem]:
        return absurdities(set().union(*self._absurd.values()), self._remote.name)

    def _adopted(self, row: Row) -> Row:
        remote = self._remote
        if row.resume and not self._keeps_flags:
            row = _without_its_command(row, remote.name)
        resume = row.resume and remote.command(row.resume)
        row = replace(
            row,
            host=remote.name,
            resume=resume,
            private_resume=resume and row.private_resume and remote.command(row.private_resume),
            alerts=tuple(self._alert(alert, resume) for alert in row.alerts),
        )
        return self._on_our_clock(row) if self._skew else row

    def _alert(self, alert: AnyAlert, resume: str | None) -> AnyAlert:
        remote = self._remote
        if alert.step not in (None, "resume", "info"):  # only the host itself can act on its sessions
            command = remote.command(f"{remote.program} {alert.step} {shlex.quote(alert.subject or '')}")
            alert = replace(alert, step=None, advice=f"{alert.advice}: {command}")
        return worded(alert, resume, f"--host {shlex.quote(remote.name)}")

    def _on_our_clock(self, row: Row) -> Row:
        row = replace(
            self._shifted(row, "last"),
            activity=row.activity and self._shifted(row.activity, "since"),
            process=row.process and self._shifted(row.process, "started"),
        )
        if row.last is None or row.usage_stats is None:
            return row
        return replace(row, usage_stats=replace(row.usage_stats, updated_at=iso(row.last)))

    def _shifted(self, value: S, *fields: str) -> S:
        times = {field: getattr(value, field) for field in fields}
        return replace(value, **{field: self._ours(time) for field, time in times.items() if time is not None})

    def _ours(self, time: float) -> float:
        return min(max(time + self._skew, 0), LAST_MOMENT)


def _without_its_command(row: Row, host: str) -> Row:
    """A command that may lack a safety flag is worse than none."""
    advice = f"Resume it with a cap and its other flags. For the command, upgrade usagetop on {host}."
    alerts = tuple(
        replace(alert, action=advice, advice=advice, step=None) if row.resume and row.resume in alert.action else alert
        for alert in row.alerts
    )
    return replace(row, resume=None, advice=advice, alerts=alerts)
