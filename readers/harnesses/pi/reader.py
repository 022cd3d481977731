"""Where pi keeps its sessions, and when it compacts. It writes no pid down."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from usagetop.readers.agent import AgentReader, Identity, new_thread
from usagetop.readers.base import Reading, Source
from usagetop.readers.control import LastingCap, Refusal
from usagetop.readers.harnesses.pi.transcript import Transcript
from usagetop.readers.io.files import UNREADABLE
from usagetop.readers.io.settings import SWITCHED_OFF, Doubt, Settings, SettingsFile, Verdict, switched_off
from usagetop.readers.io.tail import follow
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger, Tokens
from usagetop.readers.presence import Cap, Facts, Presence, looser_note

_DEFAULT_RESERVE = 16_384


class _Reserve(Struct, rename="camel"):
    reserve_tokens: Tokens | None = None


class _Compaction(_Reserve, rename="camel"):
    enabled: bool | None = None
    model_overrides: dict[str, _Reserve] = {}


class _Settings(Struct, rename="camel"):
    compaction: _Compaction | None = None
    session_dir: str | None = None
    default_project_trust: str | None = None


class _Model(Struct, rename="camel"):
    id: str = ""
    context_window: Annotated[int, Meta(gt=0, le=10**10)] | None = None


class _Provider(Struct, rename="camel"):
    models: list[_Model] = []
    model_overrides: dict[str, _Model] = {}


class _Models(Struct):
    providers: dict[str, _Provider] = {}


_SETTINGS, _MODELS, _TRUST = SettingsFile(_Settings), SettingsFile(_Models), SettingsFile(dict[str, Any])


class PiReader(AgentReader):
    name = "pi"
    ledger_type = Transcript
    suffixes = (".jsonl",)
    uses_listed_windows = True
    resume_option = "--session"
    clear_command = "/new"
    program = Program(
        names=("pi", "pi-coding-agent"),
        session_options=("--session", "--session-id"),
        sessionless_modes=("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp", "--no-session"),
        headless_modes=("-p", "--print"),
    )

    def default_roots(self) -> list[str]:
        return [*super().default_roots(), *self._session_folders()]

    def _session_folders(self) -> list[str]:
        """Those that hold sessions alone, away from pi's settings."""
        named = [self.env.get("PI_CODING_AGENT_SESSION_DIR")]
        with suppress(*UNREADABLE):
            settings = _SETTINGS.files.get(os.path.join(super().default_roots()[0], "settings.json"))
            named.append(settings.session_dir if settings else None)
        return self.absolute(named)

    def _settings_folder(self, root: str) -> str:
        return super().default_roots()[0] if root in self._session_folders() else root

    def folders(self, root: str) -> list[str]:
        return [root if root in self._session_folders() else os.path.join(root, "sessions")]

    def identify(self, root: str, path: str) -> Identity | None:
        named = re.fullmatch(r"\d{4}-[\dTZ-]+_(.+)\.jsonl", os.path.basename(path))
        return Identity(named[1]) if named else None

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return follow(source.path, earlier, lambda: Transcript(thread=new_thread(source)), reading)

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        folder = self._settings_folder(root)
        window = _own_window(settings.read(_MODELS, folder, "models.json"), facts.requested_model) or facts.window
        layers = _layers(folder, facts.cwd, settings)
        switches = [(path, each.enabled) for path, each in layers if each.enabled is not None]
        if switches and not switches[0][1]:
            return Verdict(switched_off(switches[0][0]), window)
        for_model = [(path, each.model_overrides.get(facts.requested_model or "")) for path, each in layers]
        reserves = [(path, each.reserve_tokens) for path, each in (*for_model, *layers) if each]
        source, reserve = next(((path, n) for path, n in reserves if n is not None), ("default", _DEFAULT_RESERVE))
        compacts_at = max(window - reserve, 0) if window else None
        if reserve > _DEFAULT_RESERVE:
            return Verdict(Cap("capped", compacts_at, source, compacts_at), window)
        note = looser_note(compacts_at, window and window - _DEFAULT_RESERVE)
        return Verdict(Cap("none", None, source, compacts_at, note), window)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        """pi has no cap but a reserve, which is taken from the window of each model."""
        window, model = presence.window or facts.window, facts.requested_model
        if window is None or model is None:
            raise Refusal("Its model's window is not known. Set compaction.reserveTokens to that window less the cap.")
        if window - tokens <= _DEFAULT_RESERVE:
            raise Refusal(f"pi already compacts this model at {(window - _DEFAULT_RESERVE) // 1000}k. Ask for less.")
        values: dict[tuple[str, ...], int | float | str | bool] = {
            ("compaction", "modelOverrides", model, "reserveTokens"): window - tokens
        }
        if SWITCHED_OFF in presence.cap.obstacles:
            values["compaction", "enabled"] = True
        folder, project = self._settings_folder(root), None
        with suppress(Doubt):
            settings = Settings(self.env, None, {})
            own = settings.read(_SETTINGS, folder, "settings.json") or _Settings()
            if facts.cwd and _is_trusted(folder, facts.cwd, own, settings):
                project = os.path.join(facts.cwd, ".pi", "settings.json")
        user = os.path.join(folder, "settings.json")
        return LastingCap(format="json", values=values, user_file=user, project_file=project)


def _own_window(models: _Models | None, requested: str | None) -> int | None:
    provider_name, _, name = (requested or "").partition("/")
    provider = (models.providers.get(provider_name) if models else None) or _Provider()
    entries = [provider.model_overrides.get(name), *(model for model in provider.models if model.id == name)]
    return next((entry.context_window for entry in entries if entry and entry.context_window), None)


def _layers(folder: str, cwd: str | None, settings: Settings) -> list[tuple[str, _Compaction]]:
    """Strongest first."""
    path = os.path.join(folder, "settings.json")
    own = settings.read(_SETTINGS, path) or _Settings()
    layers = [(path, own.compaction)] if own.compaction else []
    if cwd:
        path = os.path.join(cwd, ".pi", "settings.json")
        project = settings.read(_SETTINGS, path)
        if project and project.compaction and _is_trusted(folder, cwd, own, settings):
            layers.insert(0, (path, project.compaction))
    return layers


def _is_trusted(folder: str, cwd: str, own: _Settings, settings: Settings) -> bool:
    """The decision for the nearest folder above it counts."""
    decisions = settings.read(_TRUST, folder, "trust.json") or {}
    inside = os.path.join(os.path.realpath(cwd), "")
    above = [
        path for path, said in decisions.items() if type(said) is bool and inside.startswith(os.path.join(path, ""))
    ]
    if above:
        return bool(decisions[max(above, key=len)])
    if own.default_project_trust not in ("always", "never"):
        raise Doubt("The project has settings for compaction, and whether pi trusts them is not recorded.")
    return own.default_project_trust == "always"
