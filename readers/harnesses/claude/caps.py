"""Claude Code's rules for where a session compacts, and the command that changes it."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from usagetop.readers.harnesses.claude.models import AUTO, Model, describe_model, is_on
from usagetop.readers.harnesses.claude.settings import (
    OFF_VARIABLES,
    PERCENT_VARIABLE,
    VARIABLES,
    WINDOW_VARIABLE,
    Layer,
    Setup,
)
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Cap, Facts, Remedy, looser_note

MIN_WINDOW = 100_000
_BUFFER, _OUTPUT_RESERVE = 13_000, 20_000
_SIZE = r"(\d{1,12}(?:\.\d{1,9})?(?:e\d)?)\s*([km]?)"
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}
_LAST_WITHOUT_SUFFIXES = (2, 1, 250)


class _Choice(NamedTuple):
    window: int | None  # None: auto
    source: str
    layer: Layer | None = None


def resolve(setup: Setup, facts: Facts, changed_to: str | None = None) -> tuple[Cap, int | None]:
    """The cap, and the model's window. `changed_to` is the last `/autocompact` typed in this process."""
    env = dict(setup.env)
    set_by: dict[str, Layer] = {}
    for layer in reversed(setup.layers):
        env.update(layer.settings.env)
        set_by.update(dict.fromkeys(layer.settings.env, layer))

    def variable(name: str, window: int | None = None) -> _Choice:
        return _Choice(window, f"{name} in {set_by[name].name}" if name in set_by else name, set_by.get(name))

    model = describe_model(facts.model or "", facts.requested_model or "", facts.version, env)
    window = model.window if facts.model else None
    from_variable = _variable_size(env.get(WINDOW_VARIABLE, ""), facts.version)
    switches = [name for name in OFF_VARIABLES if is_on(env.get(name))]
    disabled = next((layer for layer in setup.layers if isinstance(layer.settings.auto_compact_enabled, bool)), None)
    if disabled and disabled.settings.auto_compact_enabled:
        disabled = None
    percent = _percent(env.get(PERCENT_VARIABLE, ""))

    obstacles = {*switches, *([WINDOW_VARIABLE] if from_variable else []), *([PERCENT_VARIABLE] if percent else [])}
    winners = [set_by[name] for name in obstacles if name in set_by] + ([disabled] if disabled else [])
    obstacles |= {"managed" if layer.managed else "settings" for layer in winners}
    obstacles |= {"autoCompactEnabled"} if disabled else set()

    if switches or disabled:
        choice = (
            variable(switches[0]) if switches else _Choice(None, f"autoCompactEnabled in {winners[-1].name}", disabled)
        )
        cap = Cap("none", None, choice.source, None, "Compaction is switched off.")
    else:
        choice = variable(WINDOW_VARIABLE, from_variable) if from_variable else _choose(setup, model, changed_to)
        cap = _cap(choice, model, percent, variable(PERCENT_VARIABLE).source, _reserve(env), facts)
    if choice.layer and choice.layer.edited:
        return Cap(note=f"{choice.layer.name} changed after the session started, which does not read it again."), window
    return Cap(cap.mode, cap.tokens, cap.source, cap.compacts_at, cap.note, frozenset(obstacles)), window


def _choose(setup: Setup, model: Model, changed_to: str | None) -> _Choice:
    if changed_to is not None:
        return _Choice(_flag_size(changed_to), "/autocompact")
    if setup.flag is not None:
        return _Choice(_flag_size(setup.flag), "--autocompact")
    for layer in setup.layers:
        by_model = layer.settings.model_settings if isinstance(layer.settings.model_settings, dict) else {}
        entries = [by_model[name] for name in model.names if isinstance(by_model.get(name), dict)]
        values = [entry.get("autoCompactWindow") for entry in entries]
        for value in values:
            if value == "auto" or _is_window(value):
                return _Choice(None if value == "auto" else int(value), layer.name, layer)
        if _is_window(value := layer.settings.auto_compact_window):
            return _Choice(int(value), layer.name, layer)
    return _Choice(None, "default")


def _cap(choice: _Choice, model: Model, percent: float | None, percent_source: str, reserve: int, facts: Facts) -> Cap:
    default_at = None if model.default_window is None else model.default_window - reserve - _BUFFER
    if default_at and model.default_window == AUTO:
        default_at = min(max(default_at, 2 * (facts.first_context or 0)), model.window - reserve - _BUFFER)
    if choice.window is None and (percent is None or default_at is None):
        return Cap("none", None, choice.source, default_at if facts.model else None)
    usable = min(choice.window or model.window, model.window) - reserve
    compacts_at = min(usable - _BUFFER, int(usable * (percent or 100) / 100))
    note = looser_note(compacts_at, default_at)
    if choice.window is not None and choice.window < model.window:
        return Cap("capped", choice.window, choice.source, compacts_at, note)
    if compacts_at < usable - _BUFFER:
        return Cap("capped", None, percent_source, compacts_at, note)
    return Cap("none", None, choice.source, compacts_at, note or "The setting is not below the model's window.")


def _is_window(value: object) -> bool:
    return isinstance(value, int | float) and MIN_WINDOW <= value < 10**13 and value == int(value)


def _size(text: str) -> tuple[float, str]:
    match = re.match(_SIZE, text.strip().lower().replace(",", "").replace("_", ""))
    return (float(match[1]), match[2]) if match else (0, "")


def _flag_size(text: str) -> int | None:
    number, unit = _size(text)
    return round(number * (1000 if not unit and number <= 1000 else _UNITS[unit])) or None


def _variable_size(text: str, version: str | None) -> int | None:
    number, unit = _size(text)
    if () < version_number(version) <= _LAST_WITHOUT_SUFFIXES:
        unit = ""
    return max(MIN_WINDOW, round(number * _UNITS[unit])) if number else None


def _percent(text: str) -> float | None:
    number, _ = _size(text)
    return number if 0 < number <= 100 else None


def _reserve(env: dict[str, str]) -> int:
    return min(int(_size(env.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS", ""))[0]) or _OUTPUT_RESERVE, _OUTPUT_RESERVE)


def resume_with_cap(launcher: str, session: str, cap: Cap, tokens: int, env: tuple[tuple[str, str], ...]) -> Remedy:
    """Use the weakest means that beats whatever decides now."""
    argv = (launcher, "--resume", session)
    if "managed" in cap.obstacles:
        return Remedy(advice=f"Managed settings decide this ({cap.source}); ask their administrator for a cap.")
    if cap.mode != "unknown" and not cap.obstacles:
        return Remedy((*argv, "--autocompact", f"{tokens // 1000}k"), env)
    # The variable beats the flag, so it is also the safe choice when nothing is known.
    variables = {name: "0" for name in VARIABLES if name in cap.obstacles} | {WINDOW_VARIABLE: str(tokens)}
    if "settings" not in cap.obstacles:
        return Remedy(argv, (*env, *variables.items()))
    settings = {"env": variables} | ({"autoCompactEnabled": True} if "autoCompactEnabled" in cap.obstacles else {})
    return Remedy((*argv, "--settings", json.dumps(settings, separators=(",", ":"))), env)
