"""Takes out of what a host sends the numbers that cannot be right."""

from __future__ import annotations

from functools import cache
from types import NoneType
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from usagetop.store.model.rows import Problem

S = TypeVar("S", bound=Struct)

LAST_MOMENT = 3e10  # in the year 2920, which every system can write as a date
# Times and dollars are floats; counts are whole.
_BY_TYPE: dict[type, tuple[float, float]] = {float: (0, LAST_MOMENT), int: (0, 1e15)}
_BY_FIELD: dict[str, tuple[float, float]] = {
    "cache_hit_rate": (0, 1),
    "context_window": (1, 1e15),
    "day": (719_163, 1_100_000),  # an ordinal, from 1970 on
    "depth": (0, 1000),
    "excess": (0, 1e300),
    "growth": (-1e15, 1e15),
    "limit_usd": (1e-300, 1e300),
    "miss_cost": (-LAST_MOMENT, LAST_MOMENT),
    "progress": (0, 1),
    "saved_cost": (-LAST_MOMENT, LAST_MOMENT),
    "saved_tokens": (-1e15, 1e15),
    "used_percent": (0, 10_000),
    "window_minutes": (0, 10_000_000),
}


class AbsurdError(Exception):
    """A value cannot do without the number. It holds that field's name."""


def within_bounds(value: S, faults: set[str]) -> S:
    """Such a number becomes unknown, or else its entry in a list goes. `faults` gains the names, as in JSON."""
    changes = {}
    for name, entry in zip(value.__struct_fields__, astuple(value), strict=True):
        if not entry and name not in _BY_FIELD:
            continue
        try:
            checked = _checked(entry, name, faults)
        except AbsurdError:
            field = _fields(type(value))[name]
            if not isinstance(entry, Struct):
                faults.add(field.encode_name)
            checked = _stand_in(field)
        if checked is not entry:
            changes[name] = checked
    return replace(value, **changes) if changes else value


def absurdities(faults: set[str], host: str) -> list[Problem]:
    message = f"Numbers that cannot be right are left out: {', '.join(sorted(faults))}."
    return [Problem(message, f"Look at `usagetop doctor` and the clock on {host}.")] if faults else []


def _checked(entry: Any, name: str, faults: set[str]) -> Any:
    kind = type(entry)
    if kind in _BY_TYPE:
        lowest, highest = _BY_FIELD.get(name) or _BY_TYPE[kind]
        if not lowest <= entry <= highest:
            raise AbsurdError(name)
    elif kind is tuple or kind is list:
        kept = []
        for part in entry:
            try:
                kept.append(_checked(part, name, faults))
            except AbsurdError:
                if not isinstance(part, Struct):
                    raise
        return kind(kept)
    elif isinstance(entry, Struct):
        return within_bounds(entry, faults)
    return entry


def _stand_in(field: msgspec.structs.FieldInfo) -> Any:
    if NoneType in get_args(field.type):
        return None
    if field.default is msgspec.NODEFAULT:
        raise AbsurdError(field.encode_name)
    return field.default


@cache
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}
