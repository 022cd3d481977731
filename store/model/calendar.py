"""Calendar days in one time zone."""

from __future__ import annotations

import os
import time
from datetime import date, datetime, tzinfo

from usagetop.readers.io.files import stamp

SLOT_SECONDS = 900  # every zone's midnight falls on a quarter of an hour


class Calendar:
    def __init__(self, zone: tzinfo | None = None) -> None:
        """None is the local zone."""
        self.zone = zone
        self._days: dict[float, int] = {}
        self._hours: dict[float, str] = {}
        self.name = str(zone) if zone else f"local time ({time.strftime('%Z')})"
        self.identity = str(zone) if zone else f"{os.environ.get('TZ')} {time.tzname} {stamp('/etc/localtime')}"

    def day_of(self, moment: float) -> int:
        """As an ordinal."""
        slot = moment // SLOT_SECONDS
        if (day := self._days.get(slot)) is None:
            day = self._days[slot] = self._local(moment).toordinal()
        return day

    def hour_of(self, moment: float) -> str:
        """The hour that the clocks repeat counts as one."""
        slot = moment // SLOT_SECONDS
        if (hour := self._hours.get(slot)) is None:
            hour = self._hours[slot] = self._local(moment).strftime("%Y-%m-%d %H:00")
        return hour

    def is_midnight(self, moment: float) -> bool:
        return moment == self.start_of(date.fromordinal(self.day_of(moment)))

    def start_of(self, day: date) -> float:
        return datetime(day.year, day.month, day.day, tzinfo=self.zone).timestamp() if day.year > 1970 else 0

    def start_of_period_before(self, since: float, until: float) -> float | None:
        """It has as many days, a begun one counting as whole, or else the same length."""
        if self.is_midnight(since):
            first, last = self.day_of(since), self.day_of(max(since, until - 1))
            start = self.start_of(date.fromordinal(max(1, first - (last - first + 1))))
        else:
            start = since - (until - since)
        return start if start > 0 else None

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(min(max(moment, 2 * 86400), 2**35), self.zone)
