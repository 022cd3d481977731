"""Claude Code's rules for where a session compacts."""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec.structs import replace

from usagetop.readers.harnesses.claude.models import AUTO, BUFFER, LARGE, OUTPUT_RESERVE, Model, describe_model, is_on
from usagetop.readers.harnesses.claude.settings import (
    MIN_WINDOW,
    OFF_VARIABLES,
    PERCENT_VARIABLE,
    WINDOW_VARIABLE,
    InForce,
    Layer,
    Setup,
)
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Cap, Facts, looser_note

TYPED_SOURCE = "/autocompact"
_SIZE = r"(\d{1,12}(?:\.\d{1,9})?(?:e\d)?)\s*([km]?)"
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}
_LAST_WITHOUT_SUFFIXES = (2, 1, 250)


class _Choice(NamedTuple):
    window: int | None  # None: auto
    source: str
    edited: Layer | None = None  # one that may have said otherwise when the process read it


def resolve(
    setup: Setup, facts: Facts, changed_to: str | None = None, in_force: InForce | None = None
) -> tuple[Cap, int | None]:
    """The cap, and the model's window. `changed_to` is the last `/autocompact` typed in this process."""
    in_force = in_force or InForce(setup.layers).with_variables_of(setup.layers)
    env, set_by = {**setup.env, **in_force.variables}, in_force.set_by

    def source_of(name: str) -> str:
        return f"{name} in {set_by[name].name}" if name in set_by else name

    model = describe_model(facts.model or "", facts.requested_model or "", facts.version, env, facts.window == LARGE)
    window = model.window if facts.model else None
    from_variable = _variable_size(env.get(WINDOW_VARIABLE, ""), facts.version)
    switches = [name for name in OFF_VARIABLES if is_on(env.get(name))]
    disabled = next((layer for layer in in_force.layers if layer.settings.enabled is not None), None)
    if disabled and disabled.settings.enabled:
        disabled = None
    percent = _percent(env.get(PERCENT_VARIABLE, ""))

    obstacles = {*switches, *([WINDOW_VARIABLE] if from_variable else []), *([PERCENT_VARIABLE] if percent else [])}
    winners = [set_by[name] for name in obstacles if name in set_by] + ([disabled] if disabled else [])
    obstacles |= {"managed" if layer.managed else "settings" for layer in winners}
    obstacles |= {"autoCompactEnabled"} if disabled else set()

    if switches:
        choice = _Choice(None, source_of(switches[0]))
    elif disabled:
        choice = _Choice(None, f"autoCompactEnabled in {disabled.name}", disabled if disabled.edited else None)
    elif from_variable:
        choice = _Choice(from_variable, source_of(WINDOW_VARIABLE))
    else:
        choice = _choose(setup.flag, in_force.layers, model, changed_to)
    if choice.edited:
        cap = Cap(note=f"{choice.edited.name} changed after the session started, which does not read it again.")
    elif switches or disabled:
        cap = Cap("none", None, choice.source, None, "Compaction is switched off.")
    else:
        cap = _cap(choice, model, percent, source_of(PERCENT_VARIABLE), _reserve(env), facts)
    return replace(cap, obstacles=frozenset(obstacles)), window


def _choose(flag: str | None, layers: list[Layer], model: Model, changed_to: str | None) -> _Choice:
    if changed_to is not None:
        return _Choice(_flag_size(changed_to), TYPED_SOURCE)
    if flag is not None:
        return _Choice(_flag_size(flag), "--autocompact")
    for layer in layers:
        if layer.edited:
            return _Choice(None, layer.name, layer)
        for name in model.names:
            if name in layer.settings.windows_by_model:
                return _Choice(layer.settings.windows_by_model[name], layer.name)
        if layer.settings.window:
            return _Choice(layer.settings.window, layer.name)
    return _Choice(None, "default")


def _cap(choice: _Choice, model: Model, percent: float | None, percent_source: str, reserve: int, facts: Facts) -> Cap:
    default_at = None if model.default_window is None else model.default_window - reserve - BUFFER
    if default_at and model.default_window == AUTO:
        default_at = min(max(default_at, 2 * (facts.first_context or 0)), model.window - reserve - BUFFER)
    if choice.window is None and (percent is None or default_at is None):
        return Cap("none", None, choice.source, default_at if facts.model else None)
    usable = min(choice.window or model.window, model.window) - reserve
    compacts_at = min(usable - BUFFER, int(usable * (percent or 100) / 100))
    note = looser_note(compacts_at, default_at)
    if choice.window is not None and choice.window < model.window:
        return Cap("capped", choice.window, choice.source, compacts_at, note)
    if compacts_at < usable - BUFFER:
        return Cap("capped", None, percent_source, compacts_at, note)
    return Cap("none", None, choice.source, compacts_at, note or "The setting is not below the model's window.")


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
    return min(int(_size(env.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS", ""))[0]) or OUTPUT_RESERVE, OUTPUT_RESERVE)
