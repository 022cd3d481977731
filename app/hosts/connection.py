"""What one connection to a host has told so far."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from datetime import date
from io import BufferedReader

from msgspec.structs import replace

from usagetop.app.hosts import messages
from usagetop.app.hosts.bounds import AbsurdError, absurdities, within_bounds
from usagetop.app.hosts.clock import HostClock
from usagetop.app.hosts.messages import IncompatibleError
from usagetop.app.hosts.mirror import Mirror, Remote
from usagetop.store.model.detail import Detail
from usagetop.store.model.report import ReportedSession, Usage
from usagetop.store.model.rows import Snapshot

_MAX_STRAY_LINES = 2000
_BLOCK_BYTES = 64 << 10
_FIRST_DAY, _LAST_DAY = date(1970, 1, 1), date(2900, 1, 1)
_QUIET_SECONDS = 65  # a live snapshot is due every minute


def lines_of(stream: BufferedReader, on_hearing: Callable[[], None]) -> Iterator[bytes]:
    """The whole lines. On a slow link a message can take long to arrive, so each part of one counts as a sign."""
    line = bytearray()
    while block := stream.read1(_BLOCK_BYTES):
        *ends, rest = block.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
        if len(line) > messages.MAX_LINE_BYTES:
            raise IncompatibleError(f"it sent a line of over {messages.MAX_LINE_BYTES >> 20} MiB")
        if line.find(messages.OPENING, 0, _BLOCK_BYTES) >= 0:
            on_hearing()


class Connection:
    def __init__(self, remote: Remote) -> None:
        self.stalled = 0.0  # for how long the host's reading has made no progress
        self._remote = remote
        self._clock = HostClock(time.time())
        self._asked_for: Mirror | None = None
        self._present: Mirror | None = None
        self._sessions: list[ReportedSession] = []
        self._absurd: set[str] = set()
        self._strays = 0
        self._news_due = time.monotonic()

    def decode(self, line: bytes) -> messages.Message | None:
        if self._asked_for is None:  # a banner may lack its last newline
            line = line[max(0, line.find(messages.OPENING)) :]
        message = messages.decode(line)
        self._strays = 0 if message else self._strays + 1
        if self._strays > _MAX_STRAY_LINES:
            raise IncompatibleError("what it sends is not usagetop's stream; check remote_command")
        return message

    def take(self, message: messages.Message) -> Snapshot | Detail | Usage | None:
        """What is new with it, if anything."""
        if isinstance(message, messages.Used):
            return self._take_usage(message)
        skew = self._clock.skew
        if not isinstance(message, messages.Drilled) and message.clock is not None:
            self._clock.read(message.clock, time.time())
        try:
            if isinstance(message, messages.Heartbeat):
                overdue = max(0, time.monotonic() - self._news_due)
                self.stalled = overdue if message.stalled is None else message.stalled
                has_moved = self._clock.skew != skew
                return self._asked_for.snapshot(self._clock.skew) if self._asked_for and has_moved else None
            if isinstance(message, messages.Drilled):
                return self._asked_for.detail(message.detail) if self._asked_for else None
            return self._take_rows(message)
        except AbsurdError as error:
            raise IncompatibleError(f"its stream has a number that cannot be right ({error})") from None

    def _take_usage(self, message: messages.Used) -> Usage | None:
        for session in message.usage.sessions:
            faults: set[str] = set()
            session = within_bounds(session, faults)
            self._sessions.append(replace(session, complete=False) if faults else session)
            self._absurd |= faults
        if not message.is_last:
            return None
        usage = message.usage
        return replace(
            usage,
            sessions=self._sessions,
            problems=(*absurdities(self._absurd, self._remote.name), *usage.problems),
            records_begin=usage.records_begin and min(max(usage.records_begin, _FIRST_DAY), _LAST_DAY),
            complete=usage.complete and not self._absurd,
        )

    def _take_rows(self, message: messages.Whole | messages.Changes) -> Snapshot | None:
        if isinstance(message, messages.Whole):
            self._asked_for = Mirror(self._remote, message.keeps_flags)
            self._present = Mirror(self._remote, message.keeps_flags)
        mirror = self._present if isinstance(message, messages.Present) else self._asked_for
        if mirror is None:
            return None
        theirs = message.snapshot
        mirror.take(theirs, message.removed if isinstance(message, messages.Changes) else ())
        quiet = _QUIET_SECONDS if theirs.live else float("inf")
        self.stalled, self._news_due = 0, time.monotonic() + (quiet if theirs.progress is None else 0)
        return mirror.snapshot(self._clock.skew)
