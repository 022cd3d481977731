"""Works out a cap from settings, which most harnesses read only when they start."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from usagetop.readers.base import Memory
from usagetop.readers.io import jsonc, processes
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes, stamp
from usagetop.readers.presence import Cap, Facts, Process

T = TypeVar("T")

SWITCHED_OFF = "switched off"
_START_UP_SECONDS = 5  # in which a harness rewrites its own settings
_REMEMBERED_PROCESSES = 1000
_MAX_BYTES = 16 << 20


class Verdict(Struct, frozen=True):
    cap: Cap = Cap()
    window: int | None = None


class Doubt(Exception):
    """Why a cap is not known, as a sentence."""


def switched_off(source: str) -> Cap:
    return Cap("none", None, source, note="Compaction is switched off.", obstacles=frozenset({SWITCHED_OFF}))


class SettingsFile(Generic[T]):
    """One kind of file. Only the fields of `shape` are kept, since such files also hold keys."""

    def __init__(self, shape: type[T]) -> None:
        self.files = Remembered(lambda path: msgspec.convert(_parse(path), shape))


def _parse(path: str) -> Any:
    data = read_bytes(path, _MAX_BYTES)
    is_toml = path.endswith(".toml")
    try:
        if not is_toml:
            return jsonc.parse(data)
        import tomllib

        return tomllib.loads(data.decode())
    except ValueError:  # its message could quote the file
        raise ValueError("not valid TOML" if is_toml else "not valid JSON") from None


class Settings:
    """What one session's harness found. It notes which files were asked for."""

    def __init__(self, env: Mapping[str, str] | None, argv: Sequence[str] | None, failures: dict[str, str]) -> None:
        self.is_running = argv is not None
        self._argv = argv or ()
        self.paths: list[str] = []
        self._env = env
        self._failures = failures

    def read(self, kind: SettingsFile[T], *parts: str) -> T | None:
        """None if there is no such file."""
        path = os.path.join(*parts)
        if "\0" in path:
            return None
        self.paths.append(path)
        try:
            return kind.files.get(path)
        except UNREADABLE as error:
            self._failures[path] = explain(error)
            raise Doubt(f"Cannot read {path}: {explain(error)}.") from None

    def option(self, name: str) -> str | None:
        """From the command line of the session's process."""
        return next(reversed(processes.option_values(self._argv, name)), None)

    def number(self, variable: str) -> float | None:
        """From the session's process, or else from usagetop's own environment."""
        if self._env is None:
            raise Doubt("The process may not be inspected.")
        try:
            return float(self._env.get(variable, ""))
        except ValueError:
            return None


class Verdicts:
    """Unless it `follows_files`, a session keeps what it started with. What was seen of that outlasts this run."""

    def __init__(self, variables: Collection[str], env: Mapping[str, str], follows_files: bool) -> None:
        self._variables = variables
        self._env = env
        self._follows_files = follows_files
        self._launches: dict[Process, processes.Launch | None] = {}

    def of(
        self,
        facts: Facts,
        process: Process | None,
        decide: Callable[[Settings], Verdict],
        memory: Memory,
        failures: dict[str, str],
    ) -> Verdict:
        if process is None:
            return _decided(decide, Settings(self._env, None, failures))
        settings = self._settings_of(process, failures)
        verdict = _decided(decide, settings)
        if self._follows_files or process.shared:  # a server reads them for each session
            return verdict
        key = f"verdict/{process.pid}/{facts.id}"
        subject = facts.cwd, facts.requested_model, facts.model, facts.window
        with suppress(msgspec.DecodeError):
            seen = msgspec.msgpack.decode(memory.get(key) or b"", type=_Seen)
            if abs(seen.started - process.started) <= processes.START_SLACK_SECONDS and seen.subject == subject:
                return seen.verdict
        for path in settings.paths:
            if (found := stamp(path)) and found[1] / 1e9 > process.started + _START_UP_SECONDS:
                return Verdict(Cap(note=f"{path} changed after the session started."), verdict.window)
        if verdict.cap.mode != "unknown":
            with suppress(UnicodeError):  # a path need not be valid text
                memory[key] = msgspec.msgpack.encode(_Seen(process.started, subject, verdict))
        return verdict

    def _settings_of(self, process: Process, failures: dict[str, str]) -> Settings:
        if process not in self._launches:
            if len(self._launches) >= _REMEMBERED_PROCESSES:
                self._launches.clear()
            self._launches[process] = processes.inspect(process.pid, self._variables)
        launch = self._launches[process]
        return Settings(launch.env if launch else None, (launch.argv if launch else None) or (), failures)


class _Seen(Struct):
    started: float
    subject: tuple[str | None, str | None, str | None, int | None]
    verdict: Verdict


def _decided(decide: Callable[[Settings], Verdict], settings: Settings) -> Verdict:
    try:
        return decide(settings)
    except Doubt as doubt:
        return Verdict(Cap(note=str(doubt)))
