"""OpenCode 1's permission prompts, which only its log tells. Of a line, just the time and the ids are taken."""

from __future__ import annotations

import os
import re
from datetime import datetime

from usagetop.readers.io.files import open_regular

_END_BYTES = 128 << 10
_LINE = (
    rb"(?m)^timestamp=(\S+) level=\w+ run=(\w+) "
    rb"message=(?:asking id=per_|(?:process|loop) session\.id=(\w+))"
)


def last_asked(path: str) -> dict[str, float]:
    """When each session asked, if it has begun no reply since. The log does not say when the user answered."""
    with open_regular(path) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
        text = file.read(_END_BYTES)
    replying: dict[bytes, str] = {}  # by run: a question names no session
    asked: dict[str, float] = {}
    for moment, run, session in re.findall(_LINE, text):
        if session:
            replying[run] = session.decode()
            asked.pop(replying[run], None)
        elif run in replying:
            asked[replying[run]] = datetime.fromisoformat(moment.decode()).timestamp()
    return asked
