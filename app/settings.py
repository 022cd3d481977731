"""The settings file."""

from __future__ import annotations

import re
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from usagetop.app.command_words import words_of
from usagetop.app.errors import UserError
from usagetop.app.guard.limits import GuardLimits
from usagetop.readers.io.files import explain, read_bytes
from usagetop.readers.registry import HARNESSES
from usagetop.store.alerts.thresholds import UNREACHABLE, Allowance, Budgets, Thresholds
from usagetop.store.pricing.rates import Override

FORMAT_VERSION = 1
THEMES = ("auto", "dark", "light", "terminal")
_MAX_BYTES = 1 << 20
_LARGEST_IN_TOML = 2**63 - 1  # of whole numbers
Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]


class HostEntry(Struct, frozen=True, forbid_unknown_fields=True):
    name: Text
    remote_command: Text | None = None


class MuxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    sessions_dir: Text | None = None


class ArchiveSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    theme: str = "auto"
    alert_command: Text | list[Text] = []
    alert_timeout: Annotated[float, Meta(gt=0, le=3600)] = 10
    notify_waiting: bool = True
    hosts: list[Text | HostEntry] = []
    remote_command: Text = "usagetop"
    ssh_command: Text | Annotated[list[Text], Meta(min_length=1)] = "ssh"
    roots: dict[str, Text | list[Text]] = {}
    mux: MuxSettings = MuxSettings()
    archive: ArchiveSettings = ArchiveSettings()
    thresholds: Thresholds = Thresholds()
    guard: GuardLimits = GuardLimits()
    budgets: Budgets | None = None
    prices: dict[str, Override] = {}


def load(path: str, must_exist: bool) -> Settings:
    try:
        data = read_bytes(path, _MAX_BYTES)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not must_exist:
            return Settings()
        raise UserError(f"Cannot read the settings in {path}: {explain(error)}.") from None
    try:
        return _checked(_parse(data))
    except (ValueError, RecursionError) as error:
        cause = "it is not UTF-8 text; save it as UTF-8" if isinstance(error, UnicodeError) else explain(error)
        raise UserError(f"{path}: {cause}.") from None


def _parse(data: bytes) -> Settings:
    import tomllib

    values = _lowered(tomllib.loads(data.decode()))
    if isinstance(version := values.get("version"), int) and version > FORMAT_VERSION:
        raise ValueError(f"version {version} is of a later usagetop; upgrade this one")
    if isinstance(thresholds := values.get("thresholds"), dict):
        values["thresholds"] = {name: _bounded(value) for name, value in thresholds.items()}
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        raise ValueError(_reworded(str(error), values)) from None


def _bounded(threshold: Any) -> Any:
    """`inf`, or a row of nines, is how people switch one off."""
    is_number = isinstance(threshold, float) or (isinstance(threshold, int) and threshold <= _LARGEST_IN_TOML)
    return min(threshold, UNREACHABLE) if is_number else threshold


def _lowered(value: Any) -> Any:
    if isinstance(value, list):
        return [_lowered(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.lower(): _lowered(entry) for key, entry in value.items()}
    if len(lowered) < len(value):
        twice = next(key for key in value if sum(other.lower() == key.lower() for other in value) > 1)
        raise ValueError(f"`{twice}` is given twice")
    return lowered


def _reworded(message: str, values: dict[str, Any]) -> str:
    """Names the key as the file does."""
    fault, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    if "[...]" in place:  # msgspec leaves out the keys of a mapping
        tables = place.partition("[")[0].split(".")
        entries = reduce(getitem, tables, values)
        name = next(name for name, entry in entries.items() if not _is_valid([*tables, name], entry))
        place = place.replace("[...]", f'."{name}"', 1)
    if unknown := re.search("unknown field `(.*)`", fault, re.S):
        from difflib import get_close_matches

        table = re.split(r"[.\[]", place)[0]
        shapes = {
            "archive": ArchiveSettings,
            "budgets": Allowance if place.startswith("budgets.projects") else Budgets,
            "guard": GuardLimits,
            "mux": MuxSettings,
            "thresholds": Thresholds,
            "prices": Override,
            "hosts": HostEntry,
        }
        known = shapes.get(table, Settings).__struct_fields__
        near = get_close_matches(unknown[1], known, 1)
        advice = f"did you mean `{near[0]}`" if near else f"the keys here are {', '.join(known)}"
        return f"unknown key `{'.'.join(filter(None, (place, unknown[1])))}`; {advice}"
    for theirs, ours in (("`str`", "text"), ("`int`", "a whole number"), ("`float`", "a number"), ("Object ", "")):
        fault = fault.replace(theirs, ours)
    return f"`{place}`: {fault[:1].lower()}{fault[1:]}"


def _is_valid(keys: list[str], value: Any) -> bool:
    for key in reversed(keys):
        value = {key: value}
    try:
        msgspec.convert(value, Settings)
    except msgspec.ValidationError:
        return False
    return True


def _checked(settings: Settings) -> Settings:
    theme = settings.theme.strip().lower()
    if theme not in THEMES:
        raise ValueError(f"`theme`: {settings.theme!r} is not one of {', '.join(THEMES)}")
    for harness in settings.roots.keys() - HARNESSES.keys():
        raise ValueError(f"unknown key `roots.{harness}`; the harnesses are {', '.join(HARNESSES)}")
    for key in ("alert_command", "ssh_command"):
        try:
            words_of(getattr(settings, key))
        except ValueError as error:
            raise ValueError(f"`{key}`: {str(error).lower()}") from None
    return msgspec.structs.replace(settings, theme=theme)
