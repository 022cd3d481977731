"""Works out from OpenCode's layers of settings when it compacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from usagetop.readers.harnesses.opencode.variant import Variant
from usagetop.readers.io import jsonc
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes, read_json
from usagetop.readers.presence import Cap

if TYPE_CHECKING:
    from usagetop.readers.control import LastingCap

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


class _Limits(NamedTuple):
    """A model's `context`, `input` and `output`, as far as they are known."""

    usual: dict[str, int]
    own: dict[str, int]
    source: str  # of the user's own

    @property
    def in_force(self) -> dict[str, int]:
        return self.usual | self.own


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
        limits = self._limits(question, settings, env)
        window = max(limits.usual.get("context", 0), limits.own.get("context", 0)) or None
        if switch := self._switched_off(settings, env, question.is_second):
            return Cap("none", None, switch, note="Compaction is switched off."), window
        return (_second_cap if question.is_second else self._first_cap)(settings, limits), window

    def lasting(self, question: Question, env: Mapping[str, str], tokens: int) -> LastingCap:
        from usagetop.readers.control import LastingCap, Refusal

        provider, _, model = (question.model or "").partition(":")
        if not model:
            raise Refusal("Its model is not known yet, and a cap is set for a model. Try again after its first reply.")
        failures: dict[str, str] = {}
        try:
            settings = _Settings(list(self._layers(question.cwd, env, failures)))
        except _Unreadable as error:
            raise Refusal(f"Cannot read {next(iter(failures))}: {error}. Mend that first.") from None
        limits = self._limits(question, settings, env)
        # OpenCode rejects a limit that lacks the context or the output.
        wanted = {
            "context": limits.own.get("context", tokens),
            "input": tokens,
            "output": limits.in_force.get("output", _MAX_OUTPUT),
        }
        keys = "provider", provider, "models", model, "limit"
        values: dict[tuple[str, ...], int | float | str | bool] = {(*keys, name): wanted[name] for name in wanted}
        if settings.find("compaction", "auto")[1] is False:
            values["compaction", "auto"] = True
        cap = (_second_cap if question.is_second else self._first_cap)(settings, limits._replace(own=wanted))
        users = self._folder(env, "XDG_CONFIG_HOME", ".config")
        choices = [os.path.join(users, name) for name in self._variant.config_files]
        projects = list(_up_to_the_repository(question.cwd))
        top = projects[-1] if projects and os.path.exists(os.path.join(projects[-1], ".git")) else question.cwd
        return LastingCap(
            format="jsonc",
            values=values,
            user_file=next(filter(os.path.exists, choices), choices[-1]),
            project_file=os.path.join(top, f"{self._variant.name}.jsonc") if top else None,
            compacts_at=cap.compacts_at,
            note=f"It holds for {provider}/{model} only.",
        )

    def overriding(self, question: Question, env: Mapping[str, str], path: str) -> str | None:
        """What is stronger than that file, and sets the model's input limit or switches compaction off."""
        provider, _, model = (question.model or "").partition(":")
        layers = takewhile(lambda layer: layer[0] != path, self._layers(question.cwd, env, {}))
        try:
            stronger = _Settings(list(layers))
        except _Unreadable:
            return None
        layer, limit = stronger.find("provider", provider, "limits", model, "input")
        return self._switched_off(stronger, env, question.is_second) or (layer if limit else None)

    def _limits(self, question: Question, settings: _Settings, env: Mapping[str, str]) -> _Limits:
        provider, _, model = (question.model or "").partition(":")
        listed = self._listed_limits(provider, model, env)
        if listed is None and settings.find("provider", provider, "custom")[1] is None:
            listed = {"context": question.listed_window}
        usual, own, source = {}, {}, "default"
        for name in ("output", "context", "input"):
            if tokens := _count(jsonc.lookup(listed, name)):
                usual[name] = tokens
            layer, value = settings.find("provider", provider, "limits", model, name)
            if tokens := _count(value):
                own[name], source = tokens, source if name == "output" else layer
        if "context" in own:
            usual.setdefault("context", own["context"])  # that is all there is to know of the user's own model
        return _Limits(usual, own, source)

    def _switched_off(self, settings: _Settings, env: Mapping[str, str], is_second: bool) -> str | None:
        variable = self._variant.variable("DISABLE_AUTOCOMPACT")
        if not is_second and env.get(variable, "").lower() in ("1", "true"):
            return variable
        layer, auto = settings.find("compaction", "auto")
        return layer if auto is False else None

    def _first_cap(self, settings: _Settings, known: _Limits) -> Cap:
        limits, usual, source = known.in_force, known.usual, known.source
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


def _second_cap(settings: _Settings, known: _Limits) -> Cap:
    room, usual, source = _room(known.in_force), known.usual, known.source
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
