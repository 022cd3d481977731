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
        self._zone = zone
        self._days: dict[float, int] = {}
        self.name = str(zone) if zone else f"local time ({time.strftime('%Z')})"
        self.identity = str(zone) if zone else f"{os.environ.get('TZ')} {time.tzname} {stamp('/etc/localtime')}"

    def day_of(self, moment: float) -> int:
        """As an ordinal."""
        slot = moment // SLOT_SECONDS
        if (day := self._days.get(slot)) is None:
            within_range = min(max(moment, 2 * 86400), 2**35)
            day = self._days[slot] = datetime.fromtimestamp(within_range, self._zone).toordinal()
        return day

    def start_of(self, day: date) -> float:
        return datetime(day.year, day.month, day.day, tzinfo=self._zone).timestamp() if day.year > 1970 else 0
