"""Plays the demo in a temporary folder."""

from __future__ import annotations

import os
import random
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from usagetop.app.demo.actor import Actor
from usagetop.app.demo.cast import CODEX_PARTS, EARLIER, HEADLESS_RUNS, PARTS, Part
from usagetop.app.demo.records import write_codex_session
from usagetop.app.invocation import Invocation
from usagetop.app.settings import Settings
from usagetop.store.options import Options

INCIDENT_SECONDS = 45


class Demo:
    def __init__(self, head_start: int = 0) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="usagetop-demo-")
        self._home = Path(self._folder.name)
        self._start = time.time() - head_start
        self._second = 0
        self._head_start = head_start
        self._cast: list[tuple[Actor, subprocess.Popen[bytes] | None]] = []
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._go_on, name="demo", daemon=True)

    def __enter__(self) -> Demo:
        chance = random.Random(7)
        if os.name == "posix":
            (self._home / ".claude" / "sessions").mkdir(parents=True)
        for part in (*PARTS, *HEADLESS_RUNS, *EARLIER):
            actor = Actor(part, self._home, chance)
            actor.recall(self._start)
            process = _stand_in(part)
            if process:
                actor.enter(process.pid, self._start)
            self._cast.append((actor, process))
        for part in CODEX_PARTS:
            times = [self._start - ago for ago in range(int(part.began * 3600), int(part.until * 3600), -80)]
            write_codex_session(self._home, part.title, part.cwd, times, chance)
        for second in range(1, self._head_start + 1):
            self._tick(self._start + second)
        for actor, _ in self._cast:
            actor.stir(time.time())
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()
        for _actor, process in self._cast:
            if process:
                process.communicate()
        self._folder.cleanup()

    def take_over(self, invocation: Invocation) -> None:
        """Nothing of the user's own is read, cached or alerted."""
        invocation.hosts, invocation.settings = [], Settings(theme=invocation.settings.theme)
        invocation.options = Options(
            host="devbox",
            homes=(str(self._home),),
            guard=str(self._home / "guard"),
            looks_back=invocation.options.looks_back,
        )

    def play(self) -> None:
        self._thread.start()

    def _go_on(self) -> None:
        while not self._over.wait(1):
            self._tick(time.time())

    def _tick(self, now: float) -> None:
        self._second += 1
        for actor, process in self._cast:
            if process is None or process.poll() is None:
                actor.act(now, self._second)


def _stand_in(part: Part) -> subprocess.Popen[bytes] | None:
    """A shell that only waits, under the agent's name and with its flags. It ends when its input does."""
    if part.status is None or os.name != "posix":
        return None
    flags = ["--autocompact", str(part.cap)] if part.cap else []
    argv = [part.launcher, "-c", "read line", "demo", *flags]
    return subprocess.Popen(argv, executable="/bin/sh", stdin=subprocess.PIPE, env={}, start_new_session=True)
