"""Makes a session's row for one moment, from its tally and its process."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reader
from usagetop.readers.io.repository import project_of
from usagetop.readers.presence import Facts, Presence, Remedy
from usagetop.store.alerts.rules import Evidence, alerts_of
from usagetop.store.ingest.roots import cause_of
from usagetop.store.model.rows import DAY, HOUR, SPARK_SLOTS, Floors, Row, UsageStats, first_minute, worded
from usagetop.store.model.words import clean, iso, printable
from usagetop.store.options import Options
from usagetop.store.tally.session import Tally
from usagetop.store.tally.spend import UNITS_A_DOLLAR
from usagetop.store.views.activity import activity_of, live_agents, state_of

CLOCK_SLACK_SECONDS = 600  # a record that is further ahead of the clock has a wrong date
_AHEAD = "Some of its records are dated in the future."
_UNSAFE = "Its id or folder holds characters that are unsafe in a command."
_NO_FLOORS = Floors()


class Subject(Struct, gc=False):
    """All that a row is made from."""

    id: str
    reader: Reader
    root: str
    tally: Tally | None  # None: no records, or none read yet
    presence: Presence
    title: str | None = None  # where it is kept apart from the records
    short: str = ""
    has_records: bool = True
    is_read: bool = True
    is_ahead: bool = False  # of the clock


class _Sums(Struct, gc=False):
    """Of one rolling window."""

    tokens: int = 0
    listed: float = 0
    valued: float = 0
    has_listed: bool = False
    unpriced: tuple[str, ...] = ()

    @property
    def cost(self) -> float | None:
        return round(self.listed, 6) if self.has_listed or not self.unpriced else None


def row_of(subject: Subject, now: float, options: Options, with_resume: bool = False) -> Row:
    row = judged_row(subject, now, options)
    if with_resume or options.charts or (row.alerts and any(alert.step == "resume" for alert in row.alerts)):
        row = _with_resume(row, subject)
    if not row.alerts:
        return row
    alerts = row.alerts
    if row.resume is None:
        alerts = tuple(
            replace(each, advice=row.advice, step=None) if each.step == "resume" else each for each in alerts
        )
    return replace(row, alerts=tuple(worded(alert, row.resume) for alert in alerts))


def judged_row(subject: Subject, now: float, options: Options) -> Row:
    """With its alerts, but without the commands that go with them."""
    tally, presence, process = subject.tally, subject.presence, subject.presence.process
    facts = tally.facts if tally else Facts(subject.id)
    cwd = presence.cwd or facts.cwd
    day = first_minute(now, DAY)
    is_known = subject.is_read and (tally is not None or not subject.has_records)
    complete = is_known and (tally is None or tally.last_gap is None or tally.last_gap < day * 60)
    agents = live_agents(tally, presence, now) if tally else []
    activity = activity_of(tally, presence, len(agents), now, options.thresholds.quiet_minutes * 60)
    stats, floors = _figures(subject, complete, len(agents), now)
    floor = presence.floor or (next(iter(tally.floors.values()), "") if tally else "") or subject.is_ahead * _AHEAD
    row = Row(
        id=printable(subject.id),
        harness=subject.reader.name,
        host=options.host,
        title=clean(subject.title or facts.title or presence.title),
        cwd=clean(cwd),
        model=clean(facts.model),
        effort=clean(facts.effort),
        state=state_of(presence, activity),
        pid=process.pid if process else None,
        usage_stats=stats if subject.has_records else None,
        project=clean(cwd and project_of(cwd)),
        branch=clean(facts.branch),
        origin=presence.origin or facts.origin,
        activity=activity,
        floor=printable(floor) or None,
        last=facts.last,
        complete=complete,
        floors=floors,
        spark=_spark(tally, now) if options.charts and tally and floors.cost1h else (),
        process=replace(process, launcher=printable(process.launcher)) if process else None,
        cap_note=clean(presence.cap.note),
        short=subject.short,
    )
    alerts = alerts_of(Evidence(row, tally, agents, presence.cap, subject.reader, now, options.thresholds))
    return replace(row, alerts=tuple(alerts)) if alerts else row


def slots_of(tally: Tally, now: float, seconds: int, count: int) -> dict[int, float]:
    """Slots lie on the clock's own grid, so they change only when a new one begins."""
    width = seconds // 60 // count
    return tally.spend.by_slot((int(now // 60) // width - count + 1) * width, width, count)


def _spark(tally: Tally, now: float) -> tuple[float, ...]:
    slots = slots_of(tally, now, HOUR, SPARK_SLOTS)
    return tuple([round(slots.get(slot, 0) / UNITS_A_DOLLAR, 4) for slot in range(SPARK_SLOTS)])


def _figures(subject: Subject, complete: bool, agents_live: int, now: float) -> tuple[UsageStats, Floors]:
    tally, presence, cap = subject.tally, subject.presence, subject.presence.cap
    launcher = clean(presence.process.launcher) if presence.process else None
    if tally is None:
        return UsageStats(launcher, cap.mode, cap.tokens, clean(cap.source), cap.compacts_at), _NO_FLOORS
    hour_from, day_from = first_minute(now, HOUR), first_minute(now, DAY)
    hour_until = int((now + CLOCK_SLACK_SECONDS) // 60)
    # Within a day of the clock, it is more likely the clock that is wrong than the record.
    hour, day = _sums(tally, hour_from, hour_until), _sums(tally, day_from, day_from + 2 * DAY // 60)
    starts = [each.first for name, each in tally.threads.items() if each.role == "subagent" and name != subject.id]
    floors = Floors(
        compactions1h=_count(tally.compactions, hour_from, hour_until),
        compactions24h=_count(tally.compactions, day_from),
        subagents_live=agents_live,
        subagents1h=_count(starts, hour_from, hour_until),
        subagents24h=_count(starts, day_from),
        tokens24h=day.tokens,
        cost1h=round(hour.listed, 6),
        cost24h=round(day.listed, 6),
        misses1h=_count([miss.time for miss in tally.spend.misses], hour_from, hour_until),
        valued1h=round(hour.valued, 6),
        valued24h=round(day.valued, 6),
    )
    stats = UsageStats(
        launcher=launcher,
        autocompact=cap.mode,
        autocompact_cap=cap.tokens,
        autocompact_source=clean(cap.source),
        compacts_at=cap.compacts_at,
        context_tokens=tally.context,
        context_window=presence.window or tally.facts.window,
        compactions24h=floors.compactions24h if complete else None,
        subagents_live=agents_live if complete else None,
        subagents1h=floors.subagents1h if complete else None,
        subagents24h=floors.subagents24h if complete else None,
        tokens24h=day.tokens if complete else None,
        cost_usd24h=day.cost if complete else None,
        cost_usd1h=hour.cost if complete else None,
        unpriced_models=tuple(sorted({clean(name) or "" for name in day.unpriced})) if day.unpriced else (),
        updated_at=None if tally.facts.last is None else iso(tally.facts.last),
    )
    return stats, floors


def _sums(tally: Tally, first: int, last: int) -> _Sums:
    sums = _Sums()
    for series in tally.spend.series:
        if series.minutes[-1] < first:
            continue
        tokens, cost = series.between(first, last)
        sums.tokens += tokens
        if series.pricing == "listed":
            sums.listed += cost
            sums.has_listed |= tokens > 0
        elif tokens:
            sums.valued += cost
            sums.unpriced += (series.model,)
    return sums


def _count(times: list[float], first: int, last: float = float("inf")) -> int:
    """Of those in these minutes."""
    return sum([first <= time // 60 <= last for time in times]) if times else 0


def _with_resume(row: Row, subject: Subject) -> Row:
    from usagetop.readers.command import resume_command

    facts = subject.tally.facts if subject.tally else Facts(subject.id)
    try:
        remedy = subject.reader.remedy(subject.root, facts, subject.presence)
    except Exception as error:
        remedy = Remedy(advice=f"No command can be given: {cause_of(error)}.")
    command, advice = resume_command(remedy, subject.presence.cwd or facts.cwd, subject.id), printable(remedy.advice)
    if command is None:
        return replace(row, advice=_UNSAFE if remedy.argv else advice)
    return replace(row, resume=command.shown, private_resume=command.private, advice=advice)
