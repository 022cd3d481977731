"""Which git repository a folder belongs to, from git's own files and without running it."""

from __future__ import annotations

import os
import re
import time
from functools import lru_cache

from usagetop.readers.io.files import list_folder, read_bytes

FRESH_SECONDS = 60
_REMEMBERED_FOLDERS = 16_384
_MAX_POINTER_BYTES = 1 << 20

# Where tools put worktrees: `shop/.tool/worktrees/x`, `shop/.worktrees/x` and `shop.worktrees/x`.
_WORKTREE = re.compile(r"(?P<pool>(?P<owner>.+?)(?:[\\/]\.[\w-]+[\\/]|[\\/]?\.)worktrees)[\\/]+(?P<inside>[^\\/].*)")
_ANY_HOME = re.compile(r"(?:[a-z]:|/mnt/[a-z]|/var)?[\\/](?:(?:home|users)[\\/][^\\/]+|root)", re.IGNORECASE)


def checkout_of(cwd: str) -> str | None:
    """The top of the checkout that holds a folder. A home that is a repository holds only itself."""
    return _checkout_of(cwd, _period())


def project_of(cwd: str) -> str:
    """The repository's main checkout, for a subfolder or a worktree too; else the folder itself."""
    return _project_of(cwd, _period())


def _period() -> int:
    """Part of each remembered answer's key, so that a new or moved repository is noticed."""
    return int(time.monotonic() // FRESH_SECONDS)


@lru_cache(_REMEMBERED_FOLDERS)
def _checkout_of(cwd: str, period: int) -> str | None:
    if not _is_local(cwd):
        return None
    folder = os.path.normpath(cwd)
    top = _nearest_top(folder, period)
    if top is None or top == folder:
        return top
    return None if _is_home(top) or top == os.path.dirname(top) else top


@lru_cache(_REMEMBERED_FOLDERS)
def _project_of(cwd: str, period: int) -> str:
    top = _checkout_of(cwd, period)
    if top is not None:
        return _main_checkout(top)
    named = _WORKTREE.match(cwd)
    if named is None:
        return cwd
    if not _is_home(named["owner"]):
        return _project_of(named["owner"], period)
    return _project_of_namesakes(named["pool"], named["inside"], period) or cwd


def _project_of_namesakes(pool: str, inside: str, period: int) -> str | None:
    """A pool in the home keeps `<id>/<repository's name>`, so a removed worktree goes with those that remain."""
    parts = re.split(r"[\\/]+", inside)
    if len(parts) < 2 or not _is_local(pool):
        return None
    projects = _projects_in_pool(pool, parts[1], period)
    return next(iter(projects)) if len(projects) == 1 else None


@lru_cache(_REMEMBERED_FOLDERS)
def _projects_in_pool(pool: str, name: str, period: int) -> frozenset[str]:
    try:
        namesakes = [os.path.join(pool, entry, name) for entry in list_folder(pool)]
    except OSError:
        return frozenset()
    return frozenset(_main_checkout(folder) for folder in namesakes if _nearest_top(folder, period) == folder)


def _is_local(path: str) -> bool:
    """Whether this system could have it. Windows would take another system's `/home/x` for a path on its drive."""
    has_drive = bool(os.path.splitdrive(path)[0])
    return os.path.isabs(path) and has_drive == (os.sep == "\\") and "\0" not in path and len(path) < 4096


def _is_home(folder: str) -> bool:
    own_home = os.path.normpath(os.path.expanduser("~"))
    return os.path.normcase(folder) == os.path.normcase(own_home) or _ANY_HOME.fullmatch(folder) is not None


def _nearest_top(folder: str, period: int) -> str | None:
    while not _is_top(folder, period):
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent
    return folder


@lru_cache(_REMEMBERED_FOLDERS)
def _is_top(folder: str, period: int) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _main_checkout(top: str) -> str:
    """A worktree's `.git` is a file that points to `<the repository's data>/worktrees/<name>`."""
    try:
        pointer = os.fsdecode(read_bytes(os.path.join(top, ".git"), _MAX_POINTER_BYTES))
    except (OSError, ValueError):
        return top
    target = os.path.normpath(os.path.join(top, pointer.removeprefix("gitdir:").strip()))
    worktrees = os.path.dirname(target)
    if not pointer.startswith("gitdir:") or os.path.basename(worktrees) != "worktrees":
        return top  # a submodule is a repository of its own
    data = os.path.dirname(worktrees)
    is_hidden_in_checkout = os.path.basename(data).startswith(".")  # `.git`, or `.bare` beside its worktrees
    return os.path.dirname(data) if is_hidden_in_checkout else data
