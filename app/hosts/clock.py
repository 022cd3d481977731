"""How far a host's clock is behind ours, told apart from the time that its lines take to get here."""

from __future__ import annotations

from collections import deque

_TOLERATED_SECONDS = 5
_READINGS_KEPT = 100


class HostClock:
    """A line was written after we began to connect and before it arrived, which bounds the skew from both sides."""

    def __init__(self, connecting_since: float) -> None:
        self.skew = 0.0  # add it to the host's times
        self._connecting_since = connecting_since
        self._at_least: float | None = None
        self._at_most: deque[float] = deque(maxlen=_READINGS_KEPT)

    def read(self, theirs: float, arrived: float) -> None:
        if self._at_least is None:
            self._at_least = self._connecting_since - theirs
        self._at_most.append(arrived - theirs)
        at_most = min(self._at_most)  # that of the quickest line, which is also the best guess
        if min(self._at_least, at_most) <= _TOLERATED_SECONDS and at_most >= -_TOLERATED_SECONDS:
            self.skew = 0.0
        elif abs(at_most - self.skew) > 1:  # each change moves every row
            self.skew = at_most
