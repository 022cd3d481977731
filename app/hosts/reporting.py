"""A host's side of `report --host`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from msgspec.structs import replace

from usagetop.app import VERSION
from usagetop.app.hosts import messages
from usagetop.app.hosts.zone import SentZone
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import ReportedSession, Usage
from usagetop.store.options import Options
from usagetop.store.store import Store

CELLS_A_LINE = 20_000


class Reporting:
    """Reads on a thread of its own, so that the heartbeats go on."""

    def __init__(
        self,
        options: Options,
        request: messages.ReportRequest,
        wake: Callable[[], None],
        fail: Callable[[Exception], None],
    ) -> None:
        self._began = time.monotonic()
        self._store: Store | None = None
        self._usage: Usage | None = None

        def read() -> None:
            try:
                with closing(Store(options)) as store:
                    self._store = store
                    usage = store.usage(Calendar(SentZone(request.offsets)), request.query, request.at)
                self._usage = usage  # only now, since the viewer then hangs up, and the cache has to be saved first
                wake()
            except Exception as error:
                fail(error)

        threading.Thread(target=read, name="report", daemon=True).start()

    def stalled_seconds(self) -> float:
        return time.monotonic() - (self._store.stepped if self._store else self._began)

    def news(self) -> Iterator[messages.Used]:
        usage = self._usage
        if usage is None:
            return
        self._usage = None
        part: list[ReportedSession] = []
        cells = 0
        for session in usage.sessions:
            if part and cells + len(session.cells) > CELLS_A_LINE:
                yield messages.Used(messages.SCHEMA, VERSION, Usage(part), is_last=False)
                part, cells = [], 0
            part.append(session)
            cells += len(session.cells) + 1
        yield messages.Used(messages.SCHEMA, VERSION, replace(usage, sessions=part, folders=()), is_last=True)
