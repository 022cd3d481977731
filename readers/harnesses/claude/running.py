"""One running Claude Code: how it was started, and the settings that it obeys."""

from __future__ import annotations

import os
import re
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Memory
from usagetop.readers.command import Startup
from usagetop.readers.harnesses.claude import caps, settings
from usagetop.readers.harnesses.claude.identity import Entry
from usagetop.readers.harnesses.claude.resume import startup_of
from usagetop.readers.io.files import UNREADABLE, explain, read_json
from usagetop.readers.io.processes import Launch
from usagetop.readers.ledger import as_text
from usagetop.readers.presence import Cap, Facts
from usagetop.readers.wrappers import wrapper_of


class _Job(Struct, rename="camel"):
    respawn_flags: list[str]


class Running:
    def __init__(self, root: str, entry: Entry, launch: Launch, mark: str) -> None:
        self._launch = launch
        self._cwd = as_text(entry.cwd) or launch.cwd
        self._memory_key = f"claude-settings/{entry.pid}/{mark}/{entry.started_at}"
        self._obstacle = "The process has overwritten its command line."
        self._setup: settings.Setup | None = None
        self._in_force: settings.InForce | None = None
        self._verdict: tuple[Facts, Cap, int | None] | None = None
        self._startup: tuple[frozenset[str], Startup] | None = None
        # The native installer names each build after its version.
        self._program = "claude" if re.match(r"\d+\.\d+\.\d", launch.process.launcher) else launch.process.launcher
        self.argv = launch.argv
        if job := as_text(entry.job_id):
            self._take_flags_of_job(os.path.join(root, "jobs", os.path.basename(job), "state.json"))
        self._wrapper = None if job else wrapper_of(entry.pid, launch.argv, "claude")
        self.process = replace(launch.process, launcher=self._wrapper.name if self._wrapper else self._program)

    def _take_flags_of_job(self, path: str) -> None:
        try:
            self.argv = (self._program, *read_json(path, _Job).respawn_flags)
        except UNREADABLE as error:
            self.argv, self._obstacle = None, f"Cannot read {path}: {explain(error)}."

    def verdict(self, facts: Facts, sources: settings.Sources, memory: Memory) -> tuple[Cap, int | None]:
        """The cap, and the model's window."""
        if self._launch.env is None or self._cwd is None:
            return Cap(note="The process may not be inspected."), None
        if self.argv is None:
            return Cap(note=self._obstacle), None
        try:
            if self._setup is None:
                self._setup = settings.gather(self.argv, self._launch.env, sources, self._cwd, self.process.started)
            in_force = self._follow_settings(self._setup, sources, memory)
        except OSError as error:
            return Cap(note=f"Cannot read {error.filename or 'its settings'}: {explain(error)}."), None
        if self._verdict is None or self._verdict[0] != facts:
            typed = facts.typed_cap
            changed_to = typed.value if typed and typed.time > self.process.started else None
            cap, window = caps.resolve(self._setup, facts, changed_to, in_force)
            self._verdict = facts, replace(cap, since=self._capped_since(cap, facts, in_force)), window
        return self._verdict[1:]

    def _capped_since(self, cap: Cap, facts: Facts, in_force: settings.InForce) -> float | None:
        if cap.source == caps.TYPED_SOURCE and facts.typed_cap:
            return facts.typed_cap.time
        layer = in_force.set_by.get(settings.WINDOW_VARIABLE)
        if layer is None or cap.mode != "capped":
            return None
        try:
            written = os.stat(layer.name).st_mtime
        except OSError:
            return None
        return written if written > self.process.started else None

    def _follow_settings(self, setup: settings.Setup, sources: settings.Sources, memory: Memory) -> settings.InForce:
        known = self._in_force or self._recall(memory) or settings.InForce(setup.layers)
        current = known.updated(sources)
        if current is not self._in_force:
            self._in_force, self._verdict = current, None
            with suppress(UnicodeError):  # a folder's name need not be valid text
                stored = msgspec.msgpack.encode(current)
                if stored != memory.get(self._memory_key):
                    memory[self._memory_key] = stored
        return current

    def _recall(self, memory: Memory) -> settings.InForce | None:
        """What an earlier run saw, which the files may no longer say."""
        try:
            return msgspec.msgpack.decode(memory.get(self._memory_key) or b"", type=settings.InForce)
        except ValueError:
            return None

    def startup(self, cap: Cap) -> Startup:
        if self._startup is None or self._startup[0] != cap.obstacles:
            self._startup = cap.obstacles, startup_of(self._program, self.argv, self._wrapper, cap.obstacles)
        return self._startup[1]
