"""Plan limits: the newest reading of each account's, and the file that keeps those that no record holds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from operator import attrgetter

import msgspec

from usagetop.readers.base import NEVER
from usagetop.readers.io.files import UNREADABLE, Remembered, read_json
from usagetop.readers.ledger import PlanLimit
from usagetop.store.alerts.plans import PlanSeries, limit_at, plan_alert
from usagetop.store.disk.private_file import write_private
from usagetop.store.ingest.roots import Place
from usagetop.store.model.rows import Limit, LimitAlert
from usagetop.store.model.words import printable
from usagetop.store.options import Options

Readings = tuple[Place, list[PlanLimit]]  # each root is an account
_LimitKey = tuple[Place, str, int]  # with the limit's name and window
_Kept = dict[str, list[PlanLimit]]  # by root
_files: Remembered[_Kept] = Remembered(lambda path: read_json(path, _Kept))
_read_at = attrgetter("read_at")
_READINGS_KEPT, _SPACING = 100, 1 / 150  # of each limit, and the share of its window that lies between three


class Plans:
    """The limits and their alerts. Of each minute only the first reading is kept, so that a new one costs little."""

    def __init__(self, options: Options) -> None:
        self.limits: tuple[Limit, ...] = ()
        self.alerts: tuple[LimitAlert, ...] = ()
        self._options = options
        self._kept: list[Readings] = []
        self._first: dict[_LimitKey, dict[float, PlanLimit]] = {}
        self._latest: dict[_LimitKey, PlanLimit] = {}

    def update(self, recorded: list[Readings], places: Iterable[Place], now: float, live: bool, afresh: bool) -> None:
        """`recorded` is what may have changed, or with `afresh` everything."""
        handed_over = kept(self._options.cache, places)
        if afresh:
            self._first, self._latest = {}, {}
        elif not recorded and handed_over == self._kept:
            return
        self._kept = handed_over
        for place, readings in (*recorded, *handed_over):
            self._take(place, readings if live else [each for each in readings if each.read_at <= now])
        thinned = [(key[0], [*self._first[key].values(), latest]) for key, latest in self._latest.items()]
        series = series_of(thinned, NEVER, self._options.host)
        self.limits = tuple(filter(None, (limit_at(each, now) for each in series)))
        self.alerts = tuple(filter(None, (plan_alert(limit, now, self._options.thresholds) for limit in self.limits)))

    def _take(self, place: Place, readings: list[PlanLimit]) -> None:
        for reading in readings:
            key, time = (place, reading.name, reading.window_minutes), reading.read_at
            minutes = self._first.get(key) or self._first.setdefault(key, {})
            if time <= minutes.get(time // 60, reading).read_at:
                minutes[time // 60] = reading
            if time >= self._latest.get(key, reading).read_at:
                self._latest[key] = reading


def follows_on(earlier: list[PlanLimit], later: list[PlanLimit]) -> bool:
    """Whether a session has lost none of its readings but the oldest. A rewrite of its records can take any."""
    oldest = min(map(_read_at, later), default=0)
    return all(reading.read_at < oldest for reading in set(earlier).difference(later))


def series_of(readings: Iterable[Readings], until: float, host: str) -> list[PlanSeries]:
    by_limit: dict[_LimitKey, list[PlanLimit]] = {}
    for place, own in readings:
        for reading in own:
            if reading.read_at <= until:
                by_limit.setdefault((place, reading.name, reading.window_minutes), []).append(reading)
    accounts = _account_names({place for place, _, _ in by_limit})
    return [
        PlanSeries(host, place.harness, accounts[place], sorted(by_limit[place, name, minutes], key=_read_at))
        for place, name, minutes in sorted(by_limit)
    ]


def _account_names(places: Collection[Place]) -> dict[Place, str]:
    """The root's own name, after as many folders above it as it takes to tell it from the others."""
    names: dict[Place, str] = {}
    for depth in range(1, max((place.root.count(os.sep) for place in places), default=0) + 2):
        tails = {place: "/".join(place.root.split(os.sep)[-depth:]) for place in places}
        counts = Counter((place.harness, tail) for place, tail in tails.items())
        names = {place: printable(tail) for place, tail in tails.items() if counts[place.harness, tail] == 1} | names
        if len(names) == len(places):
            break
    return names


def kept(folder: str | None, places: Iterable[Place]) -> list[Readings]:
    by_root = _load(folder)
    return [(place, by_root[place.root]) for place in places if place.root in by_root]


def keep(folder: str, place: Place, readings: list[PlanLimit]) -> None:
    earlier = _load(folder)
    by_window: dict[int, list[PlanLimit]] = {}
    for reading in (*earlier.get(place.root, ()), *readings):
        _append(by_window.setdefault(reading.window_minutes, []), reading)
    own = [reading for series in by_window.values() for reading in series[-_READINGS_KEPT:]]
    with suppress(UnicodeError):  # a status line has no room for a complaint
        write_private(_path(folder), msgspec.json.encode(earlier | {place.root: own}))


def _append(series: list[PlanLimit], reading: PlanLimit) -> None:
    # An idle session repeats its last reading, and within one window the share only grows.
    if series and _standing(reading) < _standing(series[-1]):
        return
    if len(series) > 1:
        is_level = _standing(series[-2]) == _standing(reading)
        if is_level or reading.read_at - series[-2].read_at < reading.window_minutes * 60 * _SPACING:
            series.pop()
    series.append(reading)


def _standing(reading: PlanLimit) -> tuple[float, float]:
    return reading.resets_at or 0, reading.used_percent


def _path(folder: str) -> str:
    return os.path.join(folder, "limits.json")


def _load(folder: str | None) -> _Kept:
    try:
        return (_files.get(_path(folder)) or {}) if folder else {}
    except UNREADABLE:
        return {}
