"""What a session's process and settings say, as opposed to its records."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from usagetop.readers.ledger import Origin, TypedCap

State = Literal["busy", "waiting", "idle", "ended", "unknown"]
Autocompact = Literal["capped", "none", "unknown"]

SUGGESTED_CAP = 200_000


class Cap(Struct, frozen=True):
    mode: Autocompact = "unknown"
    tokens: int | None = None
    source: str | None = None
    compacts_at: int | None = None
    note: str | None = None
    obstacles: frozenset[str] = frozenset()  # what the reader's resume command has to override
    since: float | None = None  # when it came into force, if that was while the process ran


class Process(Struct, frozen=True):
    pid: int
    started: float
    launcher: str
    shared: bool = False  # a daemon: ending it ends other sessions too


class Presence(Struct, frozen=True):
    state: State = "unknown"
    process: Process | None = None
    cap: Cap = Cap()
    title: str | None = None
    cwd: str | None = None
    window: int | None = None
    origin: Origin | None = None  # where the process tells more than the records
    waiting_for: str | None = None  # a fixed phrase, such as "permission prompt"
    since: float | None = None  # when it took on this state
    floor: str = ""  # why its sums are too low while it runs, as a short sentence
    argv: tuple[str, ...] | None = None  # for `remedy` alone: it holds the prompt, so it is never stored or published
    retrying: str | None = None  # a code or a fixed word, while a request is tried again and no record says so


class Approvable(Struct, frozen=True, array_like=True):
    """A thread whose running tool may be waiting for the user's approval."""

    thread: str
    since: float


class Facts(Struct, frozen=True, array_like=True, gc=False):
    """What the records say of a session's main thread."""

    id: str
    title: str | None = None
    cwd: str | None = None
    model: str | None = None
    effort: str | None = None
    version: str | None = None
    window: int | None = None
    first_context: int | None = None
    working: bool = False
    branch: str | None = None
    origin: Origin | None = None
    requested_model: str | None = None
    client: str | None = None
    typed_cap: TypedCap | None = None
    archived: bool = False
    first: float | None = None  # the times of its first record, and of the last of any of its threads
    last: float | None = None
    prompt_mark: int = 0
    approvable: tuple[Approvable, ...] = ()


class Remedy(Struct, frozen=True):
    """How to put a cap on a session: a command, advice in its place, or a command with advice that must go with it."""

    argv: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    advice: str = ""
    private: frozenset[str] = frozenset()  # words of `argv` that go only to the clipboard


def suggested_cap(window: int | None) -> int:
    """A cap at or above the window would be no cap."""
    return SUGGESTED_CAP if window is None or window > SUGGESTED_CAP else window * 3 // 4


def looser_note(compacts_at: int | None, default_at: int | None) -> str | None:
    if compacts_at is None or default_at is None or compacts_at <= default_at:
        return None
    return f"This is looser than the default, which compacts at {default_at // 1000}k."
