"""Adds the guard's hooks to each harness that takes them, and removes them."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, suppress

from msgspec import Struct

from usagetop.app.errors import UserError
from usagetop.app.guard import entries
from usagetop.app.guard.looking import own_folder, snapshot_now
from usagetop.app.guard.plan import Plan
from usagetop.app.guard.settings_file import SettingsFile
from usagetop.app.guard.state import State
from usagetop.app.invocation import Invocation
from usagetop.readers.base import Reader
from usagetop.readers.control import Hooking, InstalledHook
from usagetop.readers.hook_event import HOOKED
from usagetop.readers.registry import HARNESSES
from usagetop.store.options import Options
from usagetop.store.store import Store


class Site(Struct):
    """A root that can take the hooks."""

    reader: Reader
    root: str
    hooking: Hooking

    @property
    def label(self) -> str:
        return HARNESSES[self.reader.name].label

    def open(self, options: Options) -> SettingsFile:
        return SettingsFile(self.hooking.file, "json", own_folder(options), may_be_copied=True)


class _Change(Struct):
    site: Site
    file: SettingsFile
    lines: list[str]


def sites(options: Options) -> list[Site]:
    with closing(Store(options)) as store:
        readers = store.readers()
    found = {}
    for place, reader in readers.items():
        if hooking := reader.hooking(place.root):
            found[os.path.realpath(hooking.file)] = Site(reader, place.root, hooking)  # roots can share one file
    return list(found.values())


def plan_install(invocation: Invocation, with_status_line: bool) -> Plan:
    options, changes = invocation.options, []
    for site in sites(options):
        file = site.open(options)
        command = entries.hook_command(site.reader.name, invocation.settings_path, own_folder(options))
        lines = _add_hooks(site, file, command)
        lines += _add_status_line(file, with_status_line) if site.hooking.status_line else []
        changes.append(_Change(site, file, lines))
    if not changes:
        names = " or ".join(sorted(HARNESSES[name].label for name in HOOKED))
        raise UserError(f"There is no folder of {names} here. Start one of them once, and try again.")
    return _plan(changes, options, is_install=True)


def plan_uninstall(options: Options) -> Plan:
    changes = []
    for site in sites(options):
        file = site.open(options)
        installed = entries.installed_in(file)
        lines = [f"  remove its hooks at {', '.join(hook.event for hook in installed)}"] if installed else []
        _remove_hooks(file, installed)
        if _has_our_status_line(file):
            file.remove(("statusLine",))
            lines.append("  remove its status line")
        if lines:
            file.history.status_line = None
            file.tidy()
        changes.append(_Change(site, file, lines))
    return _plan(changes, options, is_install=False)


def _add_hooks(site: Site, file: SettingsFile, command: str) -> list[str]:
    hooks, installed = site.hooking.hooks, entries.installed_in(file)
    wanted = [(hook.event, hook.matcher, entries.handler_for(hook, command)) for hook in hooks]
    outdated = []
    for hook in installed:
        if (hook.event, hook.matcher, hook.handler) in wanted:
            wanted.remove((hook.event, hook.matcher, hook.handler))
        else:
            outdated.append(hook)
    _remove_hooks(file, outdated)
    missing = [hook for hook in hooks if hook.event in [event for event, _, _ in wanted]]
    for absent in missing:
        file.append(("hooks", absent.event), entries.group_for(absent, command))
    lines = ["  remove hooks of an earlier install"] if outdated else []
    return [*lines, f"  at {', '.join(hook.event for hook in missing)}, run:", f"    {command}"] if missing else lines


def _remove_hooks(file: SettingsFile, installed: list[InstalledHook]) -> None:
    for hook in reversed(installed):
        group = "hooks", hook.event, hook.group
        is_alone = len(file.get("hooks", hook.event)[hook.group]["hooks"]) == 1
        file.remove(group if is_alone else (*group, "hooks", hook.position))


def _has_our_status_line(file: SettingsFile) -> bool:
    return file.history.status_line is not None and file.get("statusLine", "command") == file.history.status_line


def _add_status_line(file: SettingsFile, is_wanted: bool) -> list[str]:
    command = entries.command_line(entries.program(), "statusline")
    if _has_our_status_line(file) and file.history.status_line != command:
        file.set(("statusLine", "command"), command)
    elif is_wanted and file.get("statusLine") is None:
        file.set(("statusLine",), {"type": "command", "command": command})
    else:
        return []
    file.history.status_line = command
    return ["  show usagetop's status line (--no-statusline leaves it out)"]


def _plan(changes: list[_Change], options: Options, is_install: bool) -> Plan:
    changes = [change for change in changes if change.lines]
    if not changes:
        return Plan([f"The guard is {'already' if is_install else 'not'} installed, so there is nothing to change."])
    lines = []
    for change in changes:
        lines += [f"{change.site.label}, in {change.file.path}{'' if change.file.exists else ' (a new file)'}:"]
        lines += change.lines

    def apply() -> str:
        snapshot_now(options)  # once the file has changed, it no longer tells the caps of the running sessions
        done: list[str] = []
        for change in changes:
            try:
                backup = change.file.save()
            except UserError as error:
                raise UserError("\n".join([*done, str(error)])) from None
            _release_sessions(options, change.site, not is_install)
            note = f"installed. {change.site.hooking.note}" if is_install else "removed."
            done += [f"{change.site.label}: {note}", *([f"  The file as it was: {backup}"] if backup else [])]
        return "\n".join(done)

    return Plan(lines, "Install it?" if is_install else "Remove it?", apply)


def _release_sessions(options: Options, site: Site, is_released: bool) -> None:
    """A running session may keep its hooks after they have left the file, and some of its threads may be held."""
    with suppress(OSError, sqlite3.Error), closing(State(own_folder(options))) as state, state as database:
        values = is_released, site.reader.name, os.path.realpath(site.root)
        database.execute("UPDATE sessions SET released = ? WHERE harness = ? AND root = ?", values)
