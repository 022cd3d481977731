"""Makes a session's row for one moment, from its summary and its process."""

from __future__ import annotations

import os
import re
import sys
from shlex import join, quote

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reader
from usagetop.readers.io.processes import START_SLACK_SECONDS
from usagetop.readers.presence import Facts, Presence, Remedy
from usagetop.store.alerts.rules import alerts_of
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model.rows import DAY, HOUR, SPARK_SLOTS, Floors, Row, UsageStats, first_minute
from usagetop.store.model.words import clean, iso, printable
from usagetop.store.summary import Summary

SILENT_SECONDS = 600


class Sighting(Struct, gc=False):
    """All that a row is made from."""

    id: str
    reader: Reader
    root: str
    summary: Summary | None  # None: no records, or none read yet
    presence: Presence
    title: str | None
    has_records: bool
    is_read: bool


def is_live(last_record: float, presence: Presence, now: float) -> bool:
    """Whether a subagent that has not finished is still at work."""
    if presence.process:
        return last_record >= presence.process.started - START_SLACK_SECONDS
    return presence.state != "ended" and now - last_record < SILENT_SECONDS


def row_of(seen: Sighting, host: str, now: float, thresholds: Thresholds, charts: bool) -> Row:
    summary, presence, process = seen.summary, seen.presence, seen.presence.process
    facts = summary.facts if summary else Facts(seen.id)
    cwd = presence.cwd or facts.cwd
    floors = _floors(summary, presence, now) if summary else Floors()
    gap = summary.last_gap if summary else None
    complete = seen.is_read and (summary is not None or not seen.has_records)
    complete = complete and (gap is None or gap < first_minute(now, DAY) * 60)
    remedy = seen.reader.remedy(seen.root, facts, presence)
    resume = _command(remedy, cwd, seen.id)
    row = Row(
        printable(seen.id),
        seen.reader.name,
        host,
        clean(seen.title or facts.title or presence.title),
        clean(cwd),
        clean(facts.model),
        clean(facts.effort),
        presence.state,
        process.pid if process else None,
        _stats(summary, presence, floors if complete else None, now) if seen.has_records else None,
        project=clean(cwd),
        last=summary.last if summary else None,
        complete=complete,
        floors=floors,
        spark=summary.cost_by_slot(now, HOUR, SPARK_SLOTS) if charts and summary and floors.cost1h else (),
        process=replace(process, launcher=printable(process.launcher)) if process else None,
        cap_note=clean(presence.cap.note),
        resume=resume,
        advice=""
        if resume
        else printable(remedy.advice) or "Its id or folder holds characters that are unsafe in a command.",
    )
    alerts = alerts_of(row, presence.cap, summary, now, thresholds)
    return replace(row, alerts=alerts) if alerts else row


def _floors(summary: Summary, presence: Presence, now: float) -> Floors:
    hour, day = first_minute(now, HOUR), first_minute(now, DAY)

    return Floors(
        compactions1h=_since(hour, summary.compactions),
        compactions24h=_since(day, summary.compactions),
        subagents_live=sum(is_live(last, presence, now) for last in summary.agents_at_work),
        subagents1h=_since(hour, summary.agent_starts),
        subagents24h=_since(day, summary.agent_starts),
        tokens24h=summary.tokens_from(day),
        cost1h=round(summary.cost_from(hour), 6),
        cost24h=round(summary.cost_from(day), 6),
        misses1h=_since(hour, [time for time, _ in summary.misses]),
    )


def _since(minute: int, times: list[float]) -> int:
    return sum([time >= minute * 60 for time in times]) if times else 0


def _stats(summary: Summary | None, presence: Presence, known: Floors | None, now: float) -> UsageStats:
    cap = presence.cap
    launcher = clean(presence.process.launcher) if presence.process else None
    stats = UsageStats(launcher, cap.mode, cap.tokens, clean(cap.source), cap.compacts_at)
    if summary is None:
        return stats
    hour, day = first_minute(now, HOUR), first_minute(now, DAY)
    last_unpriced = max(summary.unpriced.values(), default=-1)

    def cost(amount: float, minute: int) -> float | None:
        return None if summary.last_priced < minute <= last_unpriced else amount

    stats = replace(
        stats,
        context_tokens=summary.context,
        context_window=presence.window or summary.facts.window,
        unpriced_models=tuple(sorted(clean(name) or "" for name, minute in summary.unpriced.items() if minute >= day)),
        updated_at=None if summary.last is None else iso(summary.last),
    )
    if known is None:
        return stats
    return replace(
        stats,
        compactions24h=known.compactions24h,
        subagents_live=known.subagents_live,
        subagents1h=known.subagents1h,
        subagents24h=known.subagents24h,
        tokens24h=known.tokens24h,
        cost_usd24h=cost(known.cost24h, day),
        cost_usd1h=cost(known.cost1h, hour),
    )


def _command(remedy: Remedy, cwd: str | None, session: str) -> str | None:
    """For the user's shell. None unless every word of it can be shown as it is."""
    if not remedy.argv or not re.fullmatch(r"\w[\w.-]{0,200}", session):
        return None
    folder = os.path.join(".", cwd) if cwd else None  # so that a relative one cannot pass for an option
    if sys.platform == "win32":
        steps = [f"cd -LiteralPath {_quoted(folder)}"] if folder else []
        steps += [f"$env:{name}={_quoted(value)}" for name, value in remedy.env]
        command = "; ".join([*steps, "& " + " ".join(map(_quoted, remedy.argv))])
    else:
        command = " ".join([*(f"{name}={quote(value)}" for name, value in remedy.env), join(remedy.argv)])
        command = f"cd {quote(folder)} && {command}" if folder else command
    return command if printable(command) == command else None


def _quoted(word: str) -> str:
    """For PowerShell, which also ends a string at a typographic quote."""
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
