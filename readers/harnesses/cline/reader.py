"""Where Cline's command line keeps its sessions, which process has each, and when it compacts."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct, field

from usagetop.readers import conversation
from usagetop.readers.agent import AgentReader, Identity
from usagetop.readers.base import Reading, Source
from usagetop.readers.control import LastingCap, Refusal
from usagetop.readers.harnesses.cline.messages import OPEN, Holder, read_messages
from usagetop.readers.io.claims import Claim
from usagetop.readers.io.files import UNREADABLE, Remembered, read_json
from usagetop.readers.io.settings import SWITCHED_OFF, Settings, SettingsFile, Verdict, switched_off
from usagetop.readers.io.summary import Summary
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Cap, Facts, Presence

_MESSAGES = ".messages.json"
_SHARE = 0.9 * 0.9  # of the input limit, which is as much of the window


class _ProviderSettings(Struct, rename="camel"):
    context_window: Annotated[int, Meta(gt=0, le=10**10)] | None = None


class _Provider(Struct):
    settings: _ProviderSettings = field(default_factory=_ProviderSettings)


class _Providers(Struct):
    providers: dict[str, _Provider] = {}


class _Global(Struct, rename="camel"):
    compaction_enabled: bool | None = None


_PROVIDERS, _GLOBAL = SettingsFile(_Providers), SettingsFile(_Global)


class ClineReader(AgentReader):
    """Its root is the data folder, `~/.cline/data`."""

    name = "cline"
    suffixes = (_MESSAGES,)
    repeats_calls = True  # for a fork whose manifest is missing, and a teammate's earlier tasks
    resume_option = "-i --id"
    uses_listed_windows = True
    program = Program(
        names=("cline",),
        session_options=("--id",),
        valued_options=("-m", "--model", "-P", "--provider", "-c", "--cwd", "-s", "--system"),
        sessionless_modes=(
            *("--cline-hub-daemon", "hub", "auth", "config", "plugin", "skill", "connect", "mcp", "doctor"),
            *("hook", "schedule", "update", "version", "kanban", "--kanban", "-z", "--zen"),
        ),
        server_modes=("--acp",),
        sdk_modes=("--acp",),
    )

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._children = Summary("sessions", "SELECT session_id, status FROM sessions WHERE is_subagent")
        self._holders = Remembered(lambda path: read_json(path, Holder))

    def default_roots(self) -> list[str]:
        above, sessions = self.env.get("CLINE_DIR"), self._moved_sessions()
        *moved, usual = super().default_roots()
        roots = [*moved, *([os.path.join(above, "data")] if above else ()), usual]
        is_inside = any(sessions == os.path.join(os.path.abspath(root), "sessions") for root in roots)
        return roots if is_inside or not sessions else [*roots, sessions]

    def _moved_sessions(self) -> str | None:
        named = self.env.get("CLINE_SESSION_DATA_DIR")
        return os.path.abspath(named) if named else None

    def _data_folder(self, root: str) -> str:
        return self.default_roots()[0] if root == self._moved_sessions() else root

    def folders(self, root: str) -> list[str]:
        return [root if root == self._moved_sessions() else os.path.join(root, "sessions")]

    def identify(self, root: str, path: str) -> Identity | None:
        folder, name = os.path.split(path)
        if not name.endswith(_MESSAGES) or os.path.dirname(folder) != self.folders(root)[0]:
            return None
        session, agent = os.path.basename(folder), name.removesuffix(_MESSAGES)
        return Identity(session) if agent == session else Identity(f"{session}__{agent}", session)

    def companions(self, root: str, path: str) -> list[str]:
        stem = path.removesuffix(_MESSAGES)
        return [f"{stem}.json", f"{stem}.compaction.json"]

    def sources_beside(self, root: str, path: str) -> list[str]:
        return [path.removesuffix(".json").removesuffix(".compaction") + _MESSAGES] if path.endswith(".json") else []

    def extract(self, root: str, source: Source) -> object:
        """A subagent's status, which only the database has."""
        if source.parent is None:
            return ()
        folder = self.env.get("CLINE_DB_DATA_DIR") or os.path.join(self._data_folder(root), "db")
        return self._children.about(os.path.join(folder, "sessions.db"), source.thread).values

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return read_messages(source, *self.companions(source.root, source.path))

    def claims(self, root: str, sessions: Mapping[str, Facts]) -> list[Claim]:
        """A resumed session keeps the dead pid of its first run, and is then tied by `--id` or its folder."""
        claims = []
        for session in sessions:
            with suppress(*UNREADABLE):
                holder = self._holders.get(os.path.join(self.folders(root)[0], session, f"{session}.json"))
                if holder and holder.status in OPEN and type(holder.pid) is int:
                    claims.append(Claim(session, holder.pid, conversation.seconds_of(holder.started_at) or 0))
        return claims

    def _settings_file(self, root: str, name: str) -> str:
        return os.path.join(self._data_folder(root), "settings", name)

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        switch, path = self._settings_file(root, "global-settings.json"), self._settings_file(root, "providers.json")
        providers = (settings.read(_PROVIDERS, path) or _Providers()).providers
        own = providers.get(_provider_of(facts), _Provider()).settings.context_window
        mode = settings.option("--compaction")
        if mode == "off":
            return Verdict(switched_off("--compaction"), own)
        if not mode and (settings.read(_GLOBAL, switch) or _Global()).compaction_enabled is False:
            return Verdict(switched_off(switch), own)
        if own and (facts.window is None or own < facts.window):
            return Verdict(Cap("capped", own, path, int(own * _SHARE)), facts.window or own)
        window = own or facts.window
        return Verdict(Cap("none", None, "default", int(window * _SHARE) if window else None), own)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        """Cline has no cap but a smaller window."""
        provider = _provider_of(facts)
        if SWITCHED_OFF in presence.cap.obstacles:
            raise Refusal(f"Compaction is switched off by {presence.cap.source}. Switch it on, then set a cap.")
        if not provider:
            raise Refusal("Its provider is not known yet. Try again after its first reply.")
        return LastingCap(
            format="json",
            values={("providers", provider, "settings", "contextWindow"): tokens},
            user_file=self._settings_file(root, "providers.json"),
            compacts_at=int(tokens * _SHARE),
            note="It holds for every model of that provider.",
        )


def _provider_of(facts: Facts) -> str:
    return (facts.requested_model or "").partition("/")[0]
