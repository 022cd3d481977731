"""One run's arguments and settings, brought together."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.folders import guard_folder, settings_file, user_folder
from usagetop.app.settings import HostEntry, load
from usagetop.store.alerts.thresholds import Budgets
from usagetop.store.options import Options, usable_cores

if TYPE_CHECKING:
    from usagetop.store.alerts.notifier import Notifier


class Invocation:
    def __init__(self, args: Namespace, began: float) -> None:
        self.args = args
        self.began = began  # on the monotonic clock
        self.settings_path = args.config or settings_file()
        self.settings = settings = load(self.settings_path, must_exist=bool(args.config))
        homes = tuple(map(os.path.expanduser, args.home))
        for home in homes:
            if not os.path.isdir(home):
                raise UserError(f"--home {home} is not a folder. Give the one that holds .claude or .codex.")
        self.hosts = self._hosts()
        name, moved = _host_name(), settings.mux.sessions_dir
        self.options = Options(
            host=f"{name} (local)" if any(host.name == name for host in self.hosts) else name,
            homes=homes,
            harnesses=tuple(args.harness),
            roots={
                harness: [self._path(root) for root in ([roots] if isinstance(roots, str) else roots)]
                for harness, roots in settings.roots.items()
            },
            harness_settings={"mux": {"sessions_dir": self._path(moved)}} if moved else {},
            cache=user_folder("cache"),
            use_index=not args.no_cache,
            archive=user_folder("data") if settings.archive.enabled else None,
            workers=usable_cores(),
            thresholds=settings.thresholds,
            guard=guard_folder(),
            state=user_folder("data"),
            budgets=settings.budgets and self._with_paths(settings.budgets),
            prices=settings.prices,
        )

    def with_all_that_is_kept(self) -> Options:
        """What the archive or the cache held before it was switched off is still there."""
        is_off = not self.settings.archive.enabled
        return replace(self.options, archive=user_folder("data"), is_archive_sealed=is_off, use_index=True)

    def notifier(self, is_watched: bool) -> Notifier:
        from usagetop.store.alerts.notifier import Notifier

        options, settings = self.options, self.settings
        return Notifier(options.host, options.state, settings.alert_command, settings.notify_waiting, is_watched)

    @staticmethod
    def _with_paths(budgets: Budgets) -> Budgets:
        projects = {os.path.expanduser(name).rstrip("/\\") or name: each for name, each in budgets.projects.items()}
        return replace(budgets, projects=projects)

    def _path(self, path: str) -> str:
        """A relative one starts from the settings file."""
        return os.path.join(os.path.dirname(os.path.abspath(self.settings_path)), os.path.expanduser(path))

    def _hosts(self) -> list[HostEntry]:
        """`--host` replaces the list in the settings, but keeps a listed host's own command."""
        entries = (HostEntry(each) if isinstance(each, str) else each for each in self.settings.hosts)
        listed = {entry.name.strip(): entry.remote_command for entry in entries}
        hosts = []
        for name in self.args.host or listed:
            if not name or name.startswith("-") or not all(c.isalnum() or c in "._-@:[]%/+" for c in name):
                source = "--host" if self.args.host else f"`hosts` in {self.settings_path}"
                fix = "Give a name that ssh knows, such as build1 or dev@build1."
                raise UserError(f"{source}: {name!r} is not a host name. {fix}", BAD_USAGE if self.args.host else 1)
            hosts.append(HostEntry(name, self.args.remote_command or listed.get(name) or self.settings.remote_command))
        return hosts


def _host_name() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME", "localhost")
    else:
        return os.uname().nodename
