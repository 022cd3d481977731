"""The lines above the dashboard's table."""

from __future__ import annotations

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Snapshot, Totals
from usagetop.widgets.text import overview
from usagetop.widgets.text.allowances import allowances
from usagetop.widgets.text.charts import meter, sparkline
from usagetop.widgets.text.line import Line, clip, ends, join, most_of, width_of

_MOST_NOTES = 2  # of each kind
_QUIET_SLOT_DOLLARS = 1
_GAP = ("   ", "")


def summary(snapshot: Snapshot, totals: Totals, mode: Line, width: int) -> list[Line]:
    name: Line = [("usagetop", "key"), ("  ", "")]
    first = most_of(overview.counts(snapshot, totals), width - width_of(name) - width_of(mode) - 2)
    spend = overview.spend(totals)
    burn = _burn(snapshot.burn, width - width_of(join(spend[:2])) - 2)
    return [ends([*name, *first], mode, width), ends(most_of(spend, width - width_of(burn) - 2), burn, width)]


def past(moment: float) -> Line:
    return [(words.clock(moment, " PAST %a %d %b %H:%M "), "banner")]


def mode_of(snapshot: Snapshot, paused: bool, demo: bool) -> Line:
    """Whether what is on screen is happening now."""
    if not snapshot.live:
        return past(snapshot.now)
    if paused:
        return [(words.clock(snapshot.now, " PAUSED %H:%M "), "banner")]
    return [("demo " if demo else "live ", "waiting" if demo else "good"), (words.clock(snapshot.now), "dim")]


def notes(snapshot: Snapshot, totals: Totals, view: list[str], width: int) -> list[Line]:
    """Lines that are there only while they have something to say."""
    lines = _warnings(snapshot, totals, width)
    lines += _few(overview.lost_hosts(snapshot))
    state: list[Line] = [[(text, "accent")] for text in view]
    if not snapshot.live:
        state.insert(0, [("Not live: from the records alone, and actions are off", "warn")])
    if snapshot.progress is not None:
        state.append([("Reading ", ""), *meter(snapshot.progress, 16), (f" {min(snapshot.progress, 0.99):.0%}", "")])
    if snapshot.problems:
        state.append([(words.counted(len(snapshot.problems), "problem"), "warn"), (" (press !)", "dim")])
    if snapshot.watching:
        state.append([("polling: ", "warn"), (snapshot.watching, "dim")])
    return [clip(line, width) for line in (*lines, join(state)) if line]


def _warnings(snapshot: Snapshot, totals: Totals, width: int) -> list[Line]:
    """Plans, budgets and the day's runaways, as fully as two lines allow."""
    found = allowances(snapshot)
    runaways = [[*overview.ran_away(totals), (" (press E)", "dim")]] if totals.ran_away else []
    alerting = sum(each.rank >= FLAGGED for each in found)
    full = [each.full if width_of(each.full) <= width else each.brief for each in found]
    for forms in (full, [each.brief for each in found]):
        parts = [*forms[:alerting], *runaways, *forms[alerting:]]
        lines = _flowed(parts, width)
        if len(lines) <= _MOST_NOTES:
            return lines
    for shown in range(len(parts) - 1, 0, -1):
        lines = _flowed([*parts[:shown], [(f"and {len(parts) - shown} more (press !)", "dim")]], width)
        if len(lines) <= _MOST_NOTES:
            break
    return lines


def _flowed(parts: list[Line], width: int) -> list[Line]:
    lines: list[Line] = []
    for part in parts:
        if lines and width_of(lines[-1]) + width_of([_GAP, *part]) <= width:
            lines[-1] = [*lines[-1], _GAP, *part]
        else:
            lines.append(part)
    return lines


def _few(lines: list[Line]) -> list[Line]:
    if len(lines) <= _MOST_NOTES:
        return lines
    return [*lines[: _MOST_NOTES - 1], [(f"and {len(lines) - _MOST_NOTES + 1} more (press !)", "dim")]]


def _burn(slots: tuple[float, ...], room: int) -> Line:
    """The day's spend, in as many slots as fit."""
    label: Line = [("24 h ago ", "dim")]
    for each in (1, 2, 4) if any(slots) else ():
        if len(slots) // each + width_of(label) <= room:
            merged = [sum(slots[start : start + each]) for start in range(0, len(slots), each)]
            return [*label, *sparkline(merged, _QUIET_SLOT_DOLLARS)]
    return []
