"""Gemini CLI's settings files, and the share of the window at which they make it compress."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from usagetop.readers.io.files import UNREADABLE
from usagetop.readers.io.settings import Settings, SettingsFile
from usagetop.readers.presence import Cap, looser_note

_DEFAULT_SHARE = 0.5
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": r"C:\ProgramData\gemini-cli"}


class _Model(Struct, rename="camel"):
    compression_threshold: float | None = None


class _Settings(Struct):
    model: _Model | str | None = None  # old versions have only its name there


class Threshold(Struct, frozen=True):
    share: float
    source: str


_SETTINGS, _TRUST = SettingsFile(_Settings), SettingsFile(dict[str, Any])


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
        rules = _TRUST.files.get(os.path.join(root, "trustedFolders.json")) or {}
    except UNREADABLE:
        return False
    inside = os.path.normcase(os.path.join(cwd, ""))
    above = [folder for folder in rules if inside.startswith(os.path.normcase(os.path.join(folder, "")))]
    return bool(above) and rules[max(above, key=len)] == "DO_NOT_TRUST"


def first_in(files: Iterable[str], settings: Settings) -> Threshold | None:
    for path in files:
        model = (settings.read(_SETTINGS, path) or _Settings()).model
        if isinstance(model, _Model) and model.compression_threshold is not None:
            return Threshold(max(model.compression_threshold, 0), path)
    return None


def cap_of(threshold: Threshold | None, window: int | None) -> Cap:
    default_at = int(window * _DEFAULT_SHARE) if window else None
    if threshold is None:
        return Cap("none", None, "default", default_at)
    if threshold.share >= 1:
        return Cap("none", None, threshold.source, window, looser_note(window, default_at))
    tokens = int(window * threshold.share) if window else None
    return Cap("capped", tokens, threshold.source, tokens, looser_note(tokens, default_at))
