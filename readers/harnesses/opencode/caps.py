"""Works out from OpenCode's layers of settings when it compacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.readers.harnesses.opencode.variant import Variant
from usagetop.readers.io import jsonc
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes, read_json
from usagetop.readers.presence import Cap

_MAX_OUTPUT, _MAX_RESERVED = 32_000, 20_000
_SECOND_SHARE_KEPT_FREE, _SECOND_LEAST_KEPT_FREE = 0.15, 16_000
_VARIABLES = ("CONFIG", "CONFIG_DIR", "CONFIG_CONTENT", "DISABLE_AUTOCOMPACT")


class Question(NamedTuple):
    cwd: str | None
    model: str | None
    listed_window: int | None  # from usagetop's own list, for where OpenCode has cached none
    is_second: bool


class _Model(Struct):
    limit: Any = None


class _Provider(Struct):
    models: dict[str, _Model] = {}


class _Unreadable(Exception):
    pass


class _Settings(NamedTuple):
    layers: list[tuple[str, Any]]  # strongest first

    def find(self, *keys: str) -> tuple[str, Any]:
        """The value, and the layer that it is from."""
        found = ((name, jsonc.lookup(layer, *keys)) for name, layer in self.layers)
        return next(((name, value) for name, value in found if value is not None), ("default", None))


class Caps:
    def __init__(self, variant: Variant, home: str) -> None:
        self.variables = (*map(variant.variable, _VARIABLES), "XDG_CONFIG_HOME", "XDG_CACHE_HOME")
        self._variant, self._home = variant, home
        self._files = Remembered(lambda path: _relevant(read_bytes(path)))
        self._catalog = Remembered(lambda path: read_json(path, dict[str, _Provider]))

    def answer(self, question: Question, env: Mapping[str, str], failures: dict[str, str]) -> tuple[Cap, int | None]:
        """The cap and the model's window."""
        try:
            settings = _Settings(list(self._layers(question.cwd, env, failures)))
        except _Unreadable as error:
            return Cap(note=f"Cannot read its configuration: {error}."), None
        provider, _, model = (question.model or "").partition(":")
        listed = self._listed_limits(provider, model, env)
        if listed is None and settings.find("provider", provider, "custom")[1] is None:
            listed = {"context": question.listed_window}
        source, own = "default", {}
        for name in ("input", "output", "context"):
            layer, value = settings.find("provider", provider, "limits", model, name)
            if _count(value):
                own[name], source = value, source if name == "output" else layer
        usual = {
            name: tokens for name in ("input", "output", "context") if (tokens := _count(jsonc.lookup(listed, name)))
        }
        window = usual.get("context") or own.get("context")
        if switch := self._switched_off(settings, env, question.is_second):
            return Cap("none", None, switch, note="Compaction is switched off."), window
        limits = usual | own
        if question.is_second:
            return _second_cap(settings, limits, usual, source), max(window or 0, own.get("context", 0)) or None
        return self._first_cap(settings, limits, usual, source), max(window or 0, own.get("context", 0)) or None

    def _switched_off(self, settings: _Settings, env: Mapping[str, str], is_second: bool) -> str | None:
        variable = self._variant.variable("DISABLE_AUTOCOMPACT")
        if not is_second and env.get(variable, "").lower() in ("1", "true"):
            return variable
        layer, auto = settings.find("compaction", "auto")
        return layer if auto is False else None

    def _first_cap(self, settings: _Settings, limits: dict[str, int], usual: dict[str, int], source: str) -> Cap:
        if "context" not in limits:
            return Cap("none", None, source)
        output = min(limits.get("output", _MAX_OUTPUT), _MAX_OUTPUT)
        if "input" in limits:  # `limit.context` then has no effect
            deciding = "input"
            kept_free = _count(settings.find("compaction", "reserved")[1]) or min(output, _MAX_RESERVED)
        else:
            deciding, kept_free = "context", output
        compacts_at = max(limits[deciding] - kept_free, 0)
        layer, percent = settings.find("compaction", "threshold_percent")
        if self._variant.has_threshold and type(percent) in (int, float) and 0 < percent <= 100:
            if (threshold := int(limits["context"] * percent / 100)) < compacts_at:
                return Cap("capped", threshold, layer, threshold)
        if limits[deciding] < (usual.get(deciding) or usual.get("context", 0)):
            return Cap("capped", limits[deciding], source, compacts_at)
        return Cap("none", None, source, compacts_at)

    def _listed_limits(self, provider: str, model: str, env: Mapping[str, str]) -> Any:
        path = os.path.join(self._folder(env, "XDG_CACHE_HOME", ".cache"), "models.json")
        try:
            providers = self._catalog.get(path)
        except UNREADABLE:  # OpenCode then uses the list that it was built with
            return None
        if providers is None:
            return None
        entry = providers[provider].models.get(model) if provider in providers else None
        return entry.limit if entry else {}

    def _layers(self, cwd: str | None, env: Mapping[str, str], failures: dict[str, str]) -> Iterator[tuple[str, Any]]:
        inline = self._variant.variable("CONFIG_CONTENT")
        for name in self._layer_names(cwd, env):
            try:
                yield name, _relevant(os.fsencode(env[name])) if name == inline else self._files.get(name)
            except UNREADABLE as error:
                failures[name] = explain(error)
                raise _Unreadable(explain(error)) from None

    def _layer_names(self, cwd: str | None, env: Mapping[str, str]) -> Iterator[str]:
        """Strongest first."""
        variant = self._variant

        def files_in(*folders: str) -> Iterator[str]:
            return (os.path.join(folder, name) for folder in folders for name in variant.config_files)

        managed = ["/etc", "/Library/Application Support", *filter(None, [os.environ.get("PROGRAMDATA")])]
        yield from files_in(*(os.path.join(folder, variant.name) for folder in managed))
        if env.get(variant.variable("CONFIG_CONTENT")):
            yield variant.variable("CONFIG_CONTENT")
        if folder := env.get(variant.variable("CONFIG_DIR")):
            yield from files_in(os.path.join(cwd or "", folder))
        projects = list(_up_to_the_repository(cwd))
        yield from files_in(
            *(os.path.join(top, name) for top in (*projects, self._home) for name in variant.config_folders)
        )
        yield from files_in(*projects)
        if path := env.get(variant.variable("CONFIG")):
            yield os.path.join(cwd or "", path)
        users = self._folder(env, "XDG_CONFIG_HOME", ".config")
        yield from files_in(users)
        yield os.path.join(users, "config.json")

    def _folder(self, env: Mapping[str, str], variable: str, usual: str) -> str:
        return os.path.join(env.get(variable) or os.path.join(self._home, usual), self._variant.name)


def _second_cap(settings: _Settings, limits: dict[str, int], usual: dict[str, int], source: str) -> Cap:
    room = _room(limits)
    if not room:
        return Cap("none", None, source)
    least = _SECOND_LEAST_KEPT_FREE if room >= 2 * _SECOND_LEAST_KEPT_FREE else 0
    by_default = room - max(int(room * _SECOND_SHARE_KEPT_FREE), least)
    layer, buffer = settings.find("compaction", "buffer")
    if buffer is None:
        layer, buffer = settings.find("compaction", "reserved")
    if isinstance(buffer, str) and re.fullmatch(r"\d\d?(\.\d{1,9})?%", buffer):
        buffer = round(room * float(buffer[:-1]) / 100)
    compacts_at = room - buffer if type(buffer) is int and 0 <= buffer < room else by_default
    if compacts_at < by_default:
        return Cap("capped", compacts_at, layer, compacts_at)
    return Cap("capped", room, source, compacts_at) if room < _room(usual) else Cap("none", None, source, compacts_at)


def _room(limits: dict[str, int]) -> int:
    return min((limits[name] for name in ("input", "context") if name in limits), default=0)


def _up_to_the_repository(folder: str | None) -> Iterator[str]:
    while folder and "\0" not in folder:
        yield folder
        above = os.path.dirname(folder)
        folder = None if above == folder or os.path.exists(os.path.join(folder, ".git")) else above


def _relevant(text: bytes) -> dict[str, Any]:
    """Without the providers' keys, which are in the same file. OpenCode 2 takes either name for them."""
    config = jsonc.parse(text)
    providers: dict[str, Any] = {}
    for section in (config.get("provider"), config.get("providers")):
        for name, provider in section.items() if isinstance(section, dict) else ():
            kept = providers.setdefault(name, {"limits": {}})
            if jsonc.lookup(provider, "npm") or jsonc.lookup(provider, "package"):
                kept["custom"] = True
            if isinstance(models := jsonc.lookup(provider, "models"), dict):
                kept["limits"] |= {model: jsonc.lookup(entry, "limit") for model, entry in models.items()}
    return {"compaction": config.get("compaction"), "provider": providers}


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 < value < 10**13 else None
