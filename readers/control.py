"""What a harness declares so that it can be capped, stopped and hooked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

Format = Literal["json", "jsonc", "toml"]  # only "jsonc" may hold comments and trailing commas


class Refusal(Exception):
    """Why it cannot be done, and what to do instead, in whole sentences."""


class LastingCap(Struct, frozen=True, kw_only=True):
    """The settings that make a harness compact at a given size."""

    format: Format
    values: dict[tuple[str, ...], int | float | str | bool]  # by their keys, from the top of the file down
    user_file: str  # it need not exist
    project_file: str | None = None  # None if the harness would obey none for this session
    compacts_at: int | None = None  # if not at the size that was asked for
    note: str = ""  # anything more that the user should know first
    may_be_copied: bool = False  # as a backup; never where the harness keeps its API keys in these files


class Interruption(Struct, frozen=True):
    plan: str  # what it will do
    carry_out: Callable[[], str]  # says what came of it, or raises Refusal


class Hook(Struct, frozen=True):
    event: str
    matcher: str | None = None
    holds: bool = False  # it may keep a thread waiting, so it needs a long time-out


class Hooking(Struct, frozen=True, kw_only=True):
    """Where the guard's hooks go. The harness's package also has a `hook` module: see `readers.hook_event`."""

    file: str
    hooks: tuple[Hook, ...]
    status_line: bool = False  # the same file takes a `statusLine`
    note: str = ""  # what is left for the user to do


class InstalledHook(Struct, frozen=True):
    """One of the guard's hooks, as it stands in the file."""

    event: str
    group: int  # its places in the event's list, and in that group's
    position: int
    matcher: str | None
    handler: dict[str, Any]
