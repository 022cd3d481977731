"""Gemini CLI's settings files, and the share of the window at which they make it compress."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from msgspec import Struct

from usagetop.readers.io import jsonc
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes
from usagetop.readers.io.processes import START_SLACK_SECONDS
from usagetop.readers.presence import Cap, looser_note

_DEFAULT_SHARE = 0.5
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": r"C:\ProgramData\gemini-cli"}

_settings = jsonc.settings_files("model")
_trust = Remembered(lambda path: jsonc.parse(read_bytes(path)))


class Threshold(Struct, frozen=True):
    share: float | None = None
    source: str = "default"
    doubt: str = ""  # why it is not known


def files_for(root: str, cwd: str | None, env: Mapping[str, str]) -> list[str]:
    """Strongest first."""
    usual = os.path.join(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"), "settings.json")
    system = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual
    beside_it = os.path.join(os.path.dirname(system), "system-defaults.json")
    defaults = env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or beside_it
    return list(filter(None, [system, project_file(root, cwd), user_file(root), defaults]))


def user_file(root: str) -> str:
    return os.path.join(root, "settings.json")


def project_file(root: str, cwd: str | None) -> str | None:
    """None if Gemini CLI would not obey it."""
    return os.path.join(cwd, ".gemini", "settings.json") if cwd and not _is_distrusted(root, cwd) else None


def _is_distrusted(root: str, cwd: str) -> bool:
    """The rule for the nearest folder above it decides."""
    try:
        rules = _trust.get(os.path.join(root, "trustedFolders.json")) or {}
    except UNREADABLE:
        return False
    inside = os.path.normcase(os.path.join(cwd, ""))
    above = [folder for folder in rules if inside.startswith(os.path.normcase(os.path.join(folder, "")))]
    return bool(above) and rules[max(above, key=len)] == "DO_NOT_TRUST"


def threshold_in(files: list[str], failures: dict[str, str], started: float | None = None) -> Threshold:
    """A process that `started` before an edit has not read it."""
    for path in files:
        try:
            share = jsonc.lookup(None if "\0" in path else _settings.get(path), "model", "compressionThreshold")
        except UNREADABLE as error:
            failures[path] = explain(error) if isinstance(error, OSError) else "not valid JSON"
            return Threshold(doubt=f"Cannot read {path}: {failures[path]}.")
        if started is not None and _changed(path) > started + START_SLACK_SECONDS:
            return Threshold(doubt=f"{path} changed after the session started, which does not read it again.")
        if type(share) in (int, float):
            return Threshold(min(max(share, 0), 1), path)
        if share is not None:
            failures[path] = "model.compressionThreshold is not a number"
            return Threshold(doubt=f"The threshold in {path} is not a number.")
    return Threshold()


def _changed(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return 0


def cap_of(threshold: Threshold, window: int | None) -> Cap:
    default_at = int(window * _DEFAULT_SHARE) if window else None
    if threshold.doubt:
        return Cap(note=threshold.doubt)
    if threshold.share is None:
        return Cap("none", None, "default", default_at)
    if threshold.share >= 1:
        return Cap("none", None, threshold.source, window, looser_note(window, default_at))
    tokens = int(window * threshold.share) if window else None
    return Cap("capped", tokens, threshold.source, tokens, looser_note(tokens, default_at))
