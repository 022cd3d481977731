"""A time zone that can be sent to a host. The viewer's own may have no name, and the host no list of zones."""

from __future__ import annotations

import time
import zlib
from bisect import bisect_right
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, NamedTuple

from msgspec import Meta

from usagetop.store.model.rows import DAY

_FIRST_MOMENT = 1_577_836_800  # 2020, before any harness


class Offset(NamedTuple):
    since: int
    seconds: Annotated[int, Meta(gt=-DAY, lt=DAY)]  # east of UTC


def offsets_of(zone: tzinfo | None) -> tuple[Offset, ...]:
    """None is the local zone. They reach a little past the present."""

    def offset_at(moment: int) -> int:
        return int((datetime.fromtimestamp(moment, UTC).astimezone(zone).utcoffset() or timedelta()).total_seconds())

    def first_change(start: int) -> int:
        before = offset_at(start)
        return start + bisect_right(range(start, start + DAY), False, key=lambda moment: offset_at(moment) != before)

    offsets = [Offset(0, offset_at(_FIRST_MOMENT))]
    for start in range(_FIRST_MOMENT, int(time.time()) + 7 * DAY, DAY):
        after = offset_at(start + DAY)
        if after != offsets[-1].seconds:
            offsets.append(Offset(first_change(start), after))
    return tuple(offsets)


class SentZone(tzinfo):
    def __init__(self, offsets: tuple[Offset, ...] = ()) -> None:
        self._offsets = offsets or (Offset(0, 0),)  # unpickling calls this without any

    def __str__(self) -> str:
        """What the sums in the cache are kept under."""
        return f"sent {zlib.crc32(repr(self._offsets).encode()):x}"

    def fromutc(self, reading: datetime) -> datetime:
        moment = reading.replace(tzinfo=UTC).timestamp()
        return reading + self._last([offset for offset in self._offsets if offset.since <= moment])

    def utcoffset(self, reading: datetime | None) -> timedelta:
        """A reading that is repeated or skipped goes by the offset before the change, as elsewhere."""
        wall = reading.replace(tzinfo=UTC).timestamp() if reading else 0
        changes = zip(self._offsets, self._offsets[1:], strict=False)
        return self._last([new for old, new in changes if new.since + max(old.seconds, new.seconds) <= wall])

    def dst(self, reading: datetime | None) -> None:
        return None

    def tzname(self, reading: datetime | None) -> None:
        return None

    def _last(self, passed: list[Offset]) -> timedelta:
        return timedelta(seconds=(passed[-1] if passed else self._offsets[0]).seconds)
