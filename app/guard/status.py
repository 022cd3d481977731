"""Whether the guard is really in force, for `guard status` and `doctor`."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import closing
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from usagetop.app.errors import UserError
from usagetop.app.guard import entries
from usagetop.app.guard.faults import fault_path
from usagetop.app.guard.installing import Site, sites
from usagetop.app.guard.limits import GuardLimits
from usagetop.app.guard.looking import own_folder
from usagetop.app.guard.state import State
from usagetop.app.invocation import Invocation
from usagetop.readers.io.files import explain, read_bytes
from usagetop.store.model import words
from usagetop.store.model.rows import DAY
from usagetop.store.options import Options

_TRIAL_SECONDS = 20
_REINSTALL = "Run `usagetop guard install` again."


class Standing(Struct, frozen=True):
    site: Site
    state: Literal["in force", "not installed", "not in force"]
    obstacles: tuple[str, ...] = ()  # each with its remedy


def standings(invocation: Invocation) -> list[Standing]:
    return [_standing(site, invocation) for site in sites(invocation.options)]


def limits_line(limits: GuardLimits) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in asdict(limits).items())


def last_run(site: Site, options: Options) -> float | None:
    with closing(State(own_folder(options))) as state, state as database:
        query = "SELECT max(seen) FROM sessions WHERE harness = ? AND root = ?"
        seen: float | None = database.execute(query, (site.reader.name, os.path.realpath(site.root))).fetchone()[0]
    return seen


def last_fault(options: Options) -> str | None:
    """Of the last day."""
    path, now = fault_path(own_folder(options)), time.time()
    try:
        when, cause = os.path.getmtime(path), read_bytes(path).decode(errors="replace")
    except OSError:
        return None
    return f"At {words.moment(when, now)} a hook met a fault: {cause}" if now - when < DAY else None


def _standing(site: Site, invocation: Invocation) -> Standing:
    try:
        installed = entries.installed_in(site.open(invocation.options))
    except UserError as error:
        return Standing(site, "not in force", (str(error).replace(", so it was left alone", ""),))
    if not installed:
        return Standing(site, "not installed")
    obstacles = site.reader.hook_obstacles(site.root, installed)
    present = [(hook.event, hook.matcher) for hook in installed]
    if missing := [hook.event for hook in site.hooking.hooks if (hook.event, hook.matcher) not in present]:
        obstacles.append(f"It has no hook at {', '.join(missing)}. {_REINSTALL}")
    for command in sorted({hook.handler["command"] for hook in installed}):
        if _may_run(command, site, invocation):
            obstacles += filter(None, [_trial(entries.words_in(command))])
        else:
            obstacles.append(f"Another usagetop installed it, and is not tried from here. {_REINSTALL}")
    return Standing(site, "not in force" if obstacles else "in force", tuple(obstacles))


def _may_run(command: str, site: Site, invocation: Invocation) -> bool:
    """A folder that is only being looked at, such as a copy of another's home, must not get to name a program."""
    options = invocation.options
    if not options.homes and os.path.dirname(site.root) == os.path.expanduser("~"):
        return True
    try:
        return command == entries.hook_command(site.reader.name, invocation.settings_path, own_folder(options))
    except UserError:
        return False


def _trial(argv: list[str]) -> str | None:
    """The installed command is asked to check itself: it may be another usagetop, with other settings."""
    try:
        done = subprocess.run([*argv, "--check"], input=b"", capture_output=True, timeout=_TRIAL_SECONDS)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return f"{argv[0]} does not run: {explain(error)}. {_REINSTALL}"
    said = done.stdout.decode(errors="replace").strip()
    if done.returncode or not said:
        return f"{argv[0]} is broken, or a release without the guard. {_REINSTALL}"
    return None if said == "ok" else said
