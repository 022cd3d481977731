"""`usagetop statusline`: one line for Claude Code's status bar. It also keeps the plan limits that it is handed."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from usagetop.app.errors import UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output import terminal
from usagetop.readers.io.files import MALFORMED, decode_json, explain
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.ledger import PlanLimit
from usagetop.store.alerts.measures import money, percent
from usagetop.store.alerts.plans import plan_name, window_name
from usagetop.store.model import words
from usagetop.store.model.rows import Row, Snapshot, is_project
from usagetop.store.store import Store
from usagetop.widgets.text import figures
from usagetop.widgets.text.line import Line, join

SNIPPET = """Claude Code runs this command. Add it to ~/.claude/settings.json:

  "statusLine": {"type": "command", "command": "usagetop statusline"}

Its status bar then shows the session's context, cap, cost and badges, and
usagetop shows your plan's limits."""
_MAX_INPUT_BYTES = 1 << 20
_READING_SECONDS = 0.5  # a long first read goes on at the next call
_WINDOW_MINUTES = {"five_hour": 300, "seven_day": 7 * 24 * 60}


class _Window(Struct):
    used_percentage: Annotated[float, Meta(ge=0, le=10**6)]
    resets_at: Annotated[float, Meta(ge=0, lt=10**11)] | None = None


class _Status(Struct):
    session_id: str
    transcript_path: Annotated[str, Meta(pattern=r"^[^\x00]*$")] | None = None
    rate_limits: Any = None
    context_window: Any = None


def run(invocation: Invocation) -> int:
    data = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read(_MAX_INPUT_BYTES)
    if not data.strip():
        print(SNIPPET)
        return 0
    try:
        status = decode_json(data.removeprefix(b"\xef\xbb\xbf"), _Status)
    except MALFORMED as error:
        raise UserError(f"The input is not Claude Code's status: {explain(error)}.\n{SNIPPET}") from None
    transcript = os.path.abspath(status.transcript_path) if status.transcript_path else None
    options = replace(invocation.options, harnesses=("claude",), budgets=None)
    # Its root is two folders above its project, wherever the session was told to keep it.
    root = transcript and os.path.dirname(os.path.dirname(os.path.dirname(transcript)))
    if root:
        options = replace(options, roots={"claude": [*options.roots.get("claude", ()), root]})
    with closing(Store(options)) as store:
        store.focus(status.session_id, transcript if transcript and os.path.exists(transcript) else None)
        if readings := _readings(status.rate_limits, time.time()):
            store.keep_limits("claude", root, readings)
        snapshot = store.snapshot(deadline=time.monotonic() + _READING_SECONDS)
    row = next((row for row in snapshot.rows if row.id == status.session_id), None)
    row = row or Row(status.session_id, "claude", options.host)
    parts = [_line(row, lookup(status.context_window, "total_input_tokens")), *_plans(snapshot)]
    if invocation.options.budgets:
        parts += _budgets(invocation, row)
    terminal.show([join(parts)], colour=True)
    return 0


def _plans(snapshot: Snapshot) -> Iterator[Line]:
    alerts = {alert.name: alert for alert in snapshot.limit_alerts}
    for limit in snapshot.limits:
        if alert := alerts.get(plan_name(limit)):
            filling = f", full at about {words.moment(limit.full_at, snapshot.now)}" if limit.full_at else ""
            yield [(f"PLAN {window_name(limit)} {percent(limit.used_percent)}{filling}", alert.level)]


def _budgets(invocation: Invocation, row: Row) -> Iterator[Line]:
    """They count every session, so they take a store of their own."""
    with closing(Store(invocation.options)) as store:
        snapshot = store.snapshot(deadline=time.monotonic() + _READING_SECONDS)
    alerts = {alert.name: alert for alert in snapshot.limit_alerts}
    for budget in snapshot.budgets:
        alert = alerts.get(budget.name)
        if alert and (budget.project is None or is_project(budget.project, row.project)):
            spent = f"{words.dollars(budget.spent_usd, budget.is_floor)} of {money(budget.limit_usd)}"
            yield [(f"BUDGET {alert.name} {spent}", alert.level)]


def _readings(given: Any, now: float) -> list[PlanLimit]:
    readings = []
    for name, minutes in _WINDOW_MINUTES.items():
        try:
            window = msgspec.convert(lookup(given, name), _Window)
        except msgspec.ValidationError:
            continue
        readings.append(PlanLimit("claude", minutes, window.used_percentage, window.resets_at, now))
    return readings


def _line(row: Row, told_context: object) -> Line:
    stats = row.stats
    # Claude Code writes a reply to its records a moment after it reports it here.
    context = told_context if type(told_context) is int and 0 < told_context < 10**13 else stats.context_tokens
    limit = f"/{words.tokens(stats.compacts_at)}" if stats.compacts_at else ""
    return join(
        [
            [("ctx ", "dim"), (words.tokens(context), figures.level_of(row, "CTX")), (limit, "dim")],
            [("cap ", "dim"), (figures.cap(row), figures.level_of(row, "NOCAP"))],
            [(figures.cost(row, stats.cost_usd24h), figures.level_of(row, "BURN")), (" in 24 h", "dim")],
            [(words.counted(stats.subagents_live, "subagent"), figures.level_of(row, "SUBS"))]
            if stats.subagents_live
            else [],
            figures.badge_words(row.alerts),
        ]
    )
