"""The history of the alerts: each session's replay, the sums that span sessions, and what stands now."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil
from typing import Any

from msgspec.structs import replace

from usagetop.readers.base import NEVER
from usagetop.readers.io.repository import project_of
from usagetop.store.alerts.budgets import Line, bounds_of, budget_alert, budget_at, lines_of
from usagetop.store.alerts.plans import end_of, limit_at, plan_alert
from usagetop.store.alerts.projects import judge_project
from usagetop.store.alerts.spells import Spell, Spells
from usagetop.store.ingest.roots import Place
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.episodes import AlertHistory, Episode
from usagetop.store.model.rows import FLAGGED, HOUR, RANK, Alert, Snapshot, is_project, project_name
from usagetop.store.model.words import clean, printable
from usagetop.store.options import Options
from usagetop.store.sessions.index import SessionKey
from usagetop.store.sessions.intake import Intake
from usagetop.store.tally.spend import UNITS_A_DOLLAR
from usagetop.store.views import limits
from usagetop.store.views.problems import place_problems, session_problems
from usagetop.store.views.replay import Replay

_HOUR_MINUTES = HOUR // 60
_READINGS_FOR_A_PACE = 2000
_Identity = tuple[str, str | None, str | None]  # the badge, and a harness and its session, or a name


def history_of(
    intake: Intake, replays: Mapping[SessionKey, Replay], present: Snapshot, since: float, options: Options
) -> AlertHistory:
    projects: dict[str | None, list[Replay]] = {}
    episodes: list[Episode] = []
    readings = limits.kept(options.cache, intake.roots.places)
    problems = list(place_problems(intake, options.host))
    for key, replay in replays.items():
        session, project = intake.index.sessions[key], clean(replay.cwd and project_of(replay.cwd))
        projects.setdefault(project, []).append(replay)
        readings.append((Place(session.harness, session.root), replay.limits))
        problems += session_problems(session, options.host)
        for spell in replay.spells:
            title = clean(intake.title(session, replay.prompt_mark, present.at or NEVER) or replay.title)
            episodes.append(
                _episode(spell, [replay], harness=key[0], session=printable(key[1]), title=title, project=project)
            )
    for project, members in projects.items():
        episodes += _of_project(project, members, options) if project and len(members) > 1 else ()
    episodes += _of_plans(readings, present, options)
    episodes += _of_budgets(projects, present.now, options)
    shown = [
        replace(episode, host=options.host)
        for episode in _as_of(present, episodes)
        if episode.cleared_at is None or episode.cleared_at > since
    ]
    shown.sort(key=lambda episode: (-episode.raised_at, episode.badge, episode.session or episode.title or ""))
    return AlertHistory(present.now, since, tuple(shown), tuple(dict.fromkeys((*problems, *present.problems))))


def _episode(spell: Spell, spenders: Iterable[Replay], **subject: Any) -> Episode:
    """Times are rounded up, so that travelling to one shows the record that it is of."""
    first, last = int(spell.began // 60), int((spell.cleared_at or 2**40) // 60)
    spent = [(series.pricing, *series.between(first, last)) for replay in spenders for series in replay.spend]
    listed = [cost for pricing, tokens, cost in spent if tokens and pricing == "listed"]
    is_unpriced = any(tokens and pricing != "listed" for pricing, tokens, _ in spent)
    return Episode(
        badge=spell.badge,
        level=spell.level,
        message=spell.message,
        raised_at=ceil(spell.raised_at),
        peak_at=ceil(spell.peak_at),
        cleared_at=spell.cleared_at and ceil(spell.cleared_at),
        cost_usd=round(sum(listed), 6) if listed or (spent and not is_unpriced) else None,
        is_floor=is_unpriced and bool(listed),
        **subject,
    )


def _by_minute(replay: Replay, with_valued: bool) -> Iterator[tuple[int, float]]:
    for series in replay.spend:
        if with_valued or series.pricing == "listed":
            yield from zip(series.minutes, (units / UNITS_A_DOLLAR for units in series.costs), strict=True)


def _end_of_minute(minute: int) -> float:
    return minute * 60 + 59


def _of_project(project: str, members: Sequence[Replay], options: Options) -> Iterator[Episode]:
    """A session counts while it is not flagged itself."""
    changes: dict[int, float] = {}  # to the sum of the last hour, by the minute

    def count(cost: float, first: int, end: int) -> None:
        if first < end:
            changes[first] = changes.get(first, 0) + cost
            changes[end] = changes.get(end, 0) - cost

    for replay in members:
        flagged = sorted((int(each.raised_at // 60), int((each.cleared_at or 2**40) // 60)) for each in replay.spells)
        for minute, cost in _by_minute(replay, with_valued=True):
            first, end = minute, minute + _HOUR_MINUTES + 1
            for raised, cleared in flagged:
                if cleared > first and raised < end:
                    count(cost, first, raised)
                    first = cleared
            count(cost, first, end)
    spells, last_hour = Spells(), 0.0
    for minute in sorted(changes):
        last_hour += changes[minute]
        if finding := judge_project(round(last_hour, 6), options.thresholds):
            finding.evidence = (f"Sessions in {project_name(project)} spent {finding.evidence[0]}",)
        spells.note(
            _end_of_minute(minute) if finding else minute * 60, [finding.alert("BURN", "") if finding else None]
        )
    for spell in spells.all:
        calm = [each for each in members if not any(_overlap(own, spell) for own in each.spells)]
        yield _episode(spell, calm or members, project=project)


def _overlap(one: Spell, other: Spell) -> bool:
    return one.raised_at < (other.cleared_at or NEVER) and other.began < (one.cleared_at or NEVER)


def _of_plans(readings: list[limits.Readings], present: Snapshot, options: Options) -> Iterator[Episode]:
    for series in limits.series_of(readings, present.at or NEVER, options.host):
        spells, name = Spells(), None
        for count, reading in enumerate(series.readings, 1):
            until_then = replace(series, readings=series.readings[max(0, count - _READINGS_FOR_A_PACE) : count])
            limit = limit_at(until_then, reading.read_at)
            alert = plan_alert(limit, reading.read_at, options.thresholds) if limit else None
            spells.note(reading.read_at, [alert])
            name = alert.name if alert else name
            if count == len(series.readings) or series.readings[count].read_at > end_of(reading):
                spells.note(end_of(reading), [])
        yield from (_episode(spell, (), harness=series.harness, title=name) for spell in spells.all)


def _of_budgets(projects: Mapping[str | None, list[Replay]], now: float, options: Options) -> Iterator[Episode]:
    for line in lines_of(options.budgets) if options.budgets else ():
        costs: dict[int, float] = {}
        for project, members in projects.items():
            if line.project is None or is_project(line.project, project):
                for minute, cost in (each for replay in members for each in _by_minute(replay, with_valued=False)):
                    costs[minute] = costs.get(minute, 0) + cost
        yield from _of_budget(line, costs, now, options)


def _of_budget(line: Line, costs: Mapping[int, float], now: float, options: Options) -> Iterator[Episode]:
    calendar = Calendar()
    periods: dict[tuple[float, float], list[int]] = {}
    for minute in sorted(costs):
        periods.setdefault(bounds_of(line.period, minute * 60, calendar), []).append(minute)
    for (start, end), minutes in periods.items():
        spells, spent, name = Spells(), 0.0, None
        for minute in sorted({*minutes, *range(int(start // 60), int(end // 60), _HOUR_MINUTES)}):  # a pace also slows
            spent += costs.get(minute, 0)
            budget = budget_at(line, spent, False, minute * 60, calendar, options.host)
            alert = budget_alert(budget, minute * 60, options.thresholds)
            spells.note(_end_of_minute(minute), [alert])
            name = alert.name if alert else name
        spells.note(end, [])
        for spell in spells.all:
            until = min(spell.cleared_at or end, now)
            spent = sum(costs[minute] for minute in minutes if minute * 60 <= until)
            yield replace(_episode(spell, (), title=name, project=clean(line.project)), cost_usd=round(spent, 6))


def _as_of(present: Snapshot, episodes: Iterable[Episode]) -> Iterator[Episode]:
    """The records cannot tell that a process has ended, or what its cap is, so the present has the last word."""
    now, standing = present.now, dict(_standing(present))
    last_records = {(row.harness, row.id): row.last for row in present.rows if row.state == "ended"}
    for episode in episodes:
        if episode.raised_at > now + 60:
            continue
        episode = replace(episode, raised_at=min(episode.raised_at, now), peak_at=min(episode.peak_at, now))
        if episode.cleared_at is not None and episode.cleared_at <= now:
            yield episode
        elif alike := standing.pop(_identity(episode), None):
            yield replace(episode, cleared_at=None, level=max(episode.level, alike.level, key=RANK.__getitem__))
        else:
            ended = last_records.get((episode.harness or "", episode.session or ""))
            yield replace(episode, cleared_at=max(ceil(ended), episode.peak_at) if ended else now)
    yield from standing.values()


def _identity(episode: Episode) -> _Identity:
    return episode.badge, episode.harness, episode.session or episode.title or episode.project


def _standing(present: Snapshot) -> Iterator[tuple[_Identity, Episode]]:
    def begun(alert: Alert, time: float | None, **subject: Any) -> tuple[_Identity, Episode]:
        time = min(ceil(time or present.now), present.now)
        times: dict[str, Any] = {"raised_at": time, "peak_at": time, "cleared_at": None}
        episode = Episode(badge=alert.badge, level=alert.level, message=alert.message, **times, **subject)
        return _identity(episode), episode

    for row in present.rows:
        for alert in row.alerts:
            if RANK[alert.level] >= FLAGGED:
                cost = row.stats.cost_usd1h
                subject = {"harness": row.harness, "session": row.id, "title": row.title, "project": row.project}
                yield begun(alert, row.last, cost_usd=cost, **subject)
    yield from (begun(alert, None, project=alert.project) for alert in present.alerts)
    for limit in present.limit_alerts:
        yield begun(limit, None, harness=limit.harness, title=limit.name, project=limit.project)
