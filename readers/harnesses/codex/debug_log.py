"""What only Codex's debug log tells: the limit in force, and retries. It is written up to ten seconds late."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from usagetop.readers.harnesses.codex.caps import Setting, default_limit

SOURCE = "Codex's log"
_OF_THE_THREAD = "FROM logs WHERE thread_id = ? AND process_uuid LIKE ?"
_LIMIT = f"""SELECT substr(feedback_log_body, -1000) {_OF_THE_THREAD}
    AND feedback_log_body LIKE '%post sampling token usage%' ORDER BY ts DESC LIMIT 1"""
_ATTEMPTS = f"""SELECT ts, target = 'codex_core::responses_retry', substr(feedback_log_body, -4000) {_OF_THE_THREAD}
    AND ts >= ? AND target IN ('codex_core::responses_retry', 'codex_http_client::client')
    ORDER BY ts, id LIMIT 5000"""


class Retries(NamedTuple):
    since: float
    cause: str


class DebugLog:
    def __init__(self, root: str) -> None:
        self._path = os.path.join(root, "logs_2.sqlite")

    def version(self) -> tuple[int, ...]:
        """Empty if there is no log."""
        if not os.path.exists(self._path):
            return ()
        from usagetop.readers.io.database import version_of

        return version_of(self._path)

    def setting(self, thread: str, pid: int, window: int | None) -> Setting | None:
        line = "".join(str(text) for (text,) in self._rows(_LIMIT, thread, pid))
        limit = re.search(r"auto_compact_scope_limit=Some\((\d{1,12})\)", line)
        window_then = re.search(r"full_context_window_limit=Some\((\d{1,12})\)", line)
        default = default_limit(int(window_then[1]) if window_then else window)
        if limit is None or default is None:
            return None
        if int(limit[1]) >= default:
            return Setting()
        return Setting(int(limit[1]), SOURCE, after_prefix="limit_scope=BodyAfterPrefix" in line)

    def retries(self, thread: str, pid: int, quiet_since: float) -> Retries | None:
        """The attempts that have failed since its last record, unless one has got through."""
        since, cause = None, "connection"
        for time, is_retry, text in self._rows(_ATTEMPTS, thread, pid, int(quiet_since)):
            answer = re.search(r"/responses\S* status=(\d{3})", str(text))
            if answer and answer[1] < "400":
                since, cause = None, "connection"
            elif answer or is_retry:
                since, cause = since or max(time, quiet_since), answer[1] if answer else cause
        return None if since is None else Retries(since, cause)

    def _rows(self, query: str, thread: str, pid: int, *values: int) -> Sequence[Any]:
        from usagetop.readers.io.database import read_only

        try:
            with read_only(self._path) as database:
                return database.execute(query, (thread, f"pid:{pid}:%", *values)).fetchall()
        except OSError:
            return ()
