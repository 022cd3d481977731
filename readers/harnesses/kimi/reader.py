"""Where Kimi Code keeps its sessions, which process has each, and when it compacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from usagetop.readers import conversation, titles
from usagetop.readers.agent import AgentReader, Identity, new_thread
from usagetop.readers.base import Reading, Source
from usagetop.readers.control import LastingCap, Refusal
from usagetop.readers.harnesses.kimi.wire import Wire
from usagetop.readers.io.approvals import PROMPT
from usagetop.readers.io.claims import Claim
from usagetop.readers.io.files import UNREADABLE, explain, list_folder, read_json
from usagetop.readers.io.settings import Settings, SettingsFile, Verdict
from usagetop.readers.io.tail import follow
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Gap, Ledger, Millis, Thread, Tokens, as_text
from usagetop.readers.presence import Cap, Facts, Presence, looser_note

_WIRE, _STATE, _CONFIG, _MAIN = "wire.jsonl", "state.json", "config.toml", "main"
_RATIO = "KIMI_LOOP_COMPACTION_TRIGGER_RATIO"
_DEFAULT_RATIO, _LOWEST_RATIO, _HIGHEST_RATIO = 0.85, 0.5, 0.99
_DEFAULT_RESERVE = 50_000
_FOR_EVERY_MODEL = "The ratio holds for every model."


class _Agent(Struct, rename="camel"):
    parent_agent_id: Any = None


class _State(Struct, rename="camel"):
    """It also holds the last prompt, which is passed over undecoded."""

    cwd: Any = None
    created_at: Millis | str | None = None
    forked_from: Any = None
    archived: Any = None
    title: Any = None
    title_kind: Any = None
    client_kind: Any = None
    agents: dict[str, _Agent] = {}

    @property
    def copies_until(self) -> float:
        if not self.forked_from:
            return 0
        created = self.created_at
        return created / 1000 if isinstance(created, float) else conversation.seconds_of(created) or 0


_Size = Annotated[int, Meta(gt=0, le=10**10)]


class _Model(Struct):
    model: str | None = None
    max_context_size: _Size | None = None
    max_input_size: _Size | None = None


class _LoopControl(Struct):
    compaction_trigger_ratio: Annotated[float, Meta(ge=_LOWEST_RATIO, le=_HIGHEST_RATIO)] | None = None
    reserved_context_size: Tokens = _DEFAULT_RESERVE


class _Models(Struct):
    models: dict[str, _Model] = {}


class _Config(_Models):
    loop_control: _LoopControl | None = None


class _Holder(Struct, rename="camel"):
    pid: int
    started_at: Millis
    hostname: str | None = None


_MODELS, _SETTINGS = SettingsFile(_Models), SettingsFile(_Config)


def _folder_of(wire: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.dirname(wire)))


class KimiReader(AgentReader):
    name = "kimi"
    ledger_type = Wire
    suffixes = (_WIRE,)
    always_claims = True
    caps_in_place = True
    clear_command = "/new"
    program = Program(
        names=("kimi", "kimi-code"),
        valued_options=("-m", "--model"),
        server_modes=("acp", "web", "rc", "remote"),
        headless_modes=("-p", "--prompt"),
        variables=(_RATIO,),
    )

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._folders: dict[tuple[str, str], str] = {}  # by root and session

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "sessions")]

    def identify(self, root: str, path: str) -> Identity | None:
        parts = path[len(root) :].split(os.sep)
        if len(parts) != 7 or parts[4] != "agents" or parts[6] != _WIRE:
            return None
        session, agent = parts[3], parts[5]
        self._folders[root, session] = _folder_of(path)
        return Identity(session) if agent == _MAIN else Identity(f"{session}/{agent}", session)

    def companions(self, root: str, path: str) -> list[str]:
        return [os.path.join(_folder_of(path), _STATE)]

    def sources_beside(self, root: str, path: str) -> list[str]:
        agents = os.path.join(os.path.dirname(path), "agents")
        return [os.path.join(agents, agent, _WIRE) for agent in list_folder(agents)] if path.endswith(_STATE) else []

    def extract(self, root: str, source: Source) -> object:
        """The model behind each alias."""
        with suppress(*UNREADABLE):  # `verdict` reports it
            config = _MODELS.files.get(os.path.join(root, _CONFIG)) or _Models()
            return {alias: entry.model for alias, entry in config.models.items() if entry.model}
        return {}

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        state, trouble = _state_of(_folder_of(source.path))

        def fresh() -> Wire:
            wire = Wire(thread=new_thread(source), session=source.parent, forked_at=state.copies_until)
            wire.state_trouble = trouble
            if wire.forked_at and source.parent is None:
                wire.thread.times.append(wire.forked_at)
            if trouble:  # only the main wire marks the end of a fork's copies
                wire.note_damage(f"{_STATE} cannot be read: {trouble}", Gap(float("inf")) if source.parent else None)
            return wire

        if isinstance(earlier, Wire) and (earlier.forked_at != state.copies_until or earlier.state_trouble != trouble):
            earlier = None
        wire = follow(source.path, earlier, fresh, reading)
        wire.name_calls({alias: source.extra.get(alias, alias) for alias in wire.unnamed.values()})
        _describe(wire.thread, state)
        return wire

    def claims(self, root: str, sessions: Mapping[str, Facts]) -> list[Claim]:
        claims = []
        for session in sessions:
            if folder := self._folders.get((root, session)):
                for holder in _holders(os.path.join(folder, "presence")):
                    claims.append(Claim(session, holder.pid, holder.started_at / 1000, holder.hostname))
        return claims

    def refined(self, presence: Presence, facts: Facts) -> Presence:
        """A subagent's question is in its own wire."""
        started = presence.process.started if presence.process else 0
        asked = [each.since for each in facts.approvable if each.since >= started and each.thread != facts.id]
        return replace(presence, state="waiting", waiting_for=PROMPT, since=min(asked)) if asked else presence

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        source = os.path.join(root, _CONFIG)
        config = settings.read(_SETTINGS, source) or _Config()
        model, control = config.models.get(facts.requested_model or "", _Model()), config.loop_control or _LoopControl()
        ratio, variable = control.compaction_trigger_ratio, settings.number(_RATIO)
        if variable is not None and _LOWEST_RATIO <= variable <= _HIGHEST_RATIO:
            ratio, source = variable, _RATIO
        limit = model.max_input_size or model.max_context_size
        compacts_at = _trigger(limit, ratio or _DEFAULT_RATIO, control.reserved_context_size)
        if ratio is None and control.reserved_context_size <= _DEFAULT_RESERVE:
            return Verdict(Cap("none", None, "default", compacts_at), model.max_context_size)
        note = looser_note(compacts_at, _trigger(limit, _DEFAULT_RATIO, _DEFAULT_RESERVE))
        return Verdict(Cap("capped", compacts_at, source, compacts_at, note), model.max_context_size)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        """The ratio cannot go below a half. For a lower cap, Kimi has to be told of a smaller window."""
        window, alias, path = presence.window, facts.requested_model, os.path.join(root, _CONFIG)
        ratio = "loop_control", "compaction_trigger_ratio"
        if window is None or alias is None:
            raise Refusal(f"Its model is not in {path}. Lower {'.'.join(ratio)} there, to {_LOWEST_RATIO} at least.")
        if tokens >= window * _LOWEST_RATIO:
            share = min(tokens * 1000 // window / 1000, _HIGHEST_RATIO)
            return LastingCap(format="toml", values={ratio: share}, user_file=path, note=_FOR_EVERY_MODEL)
        size = "models", alias, "max_context_size"
        return LastingCap(
            format="toml",
            values={ratio: _LOWEST_RATIO, size: int(tokens / _LOWEST_RATIO)},
            user_file=path,
            note=_FOR_EVERY_MODEL,
        )

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        return _RATIO if presence.cap.source == _RATIO else None


def _trigger(limit: int | None, ratio: float, reserve: int) -> int | None:
    return limit and int(min(limit * ratio, limit - reserve if reserve < limit else limit))


def _state_of(folder: str) -> tuple[_State, str]:
    """With what is wrong with it."""
    try:
        return read_json(os.path.join(folder, _STATE), _State), ""
    except UNREADABLE as error:
        return _State(), explain(error)


def _describe(thread: Thread, state: _State) -> None:
    thread.cwd = as_text(state.cwd)
    if thread.role == "main":
        is_chosen = state.title_kind in ("custom", "generated") and thread.prompt_mark
        thread.title = titles.own_title(state.title, [thread.prompt_mark]) if is_chosen else None
        thread.archived = state.archived is True
        thread.origin = "sdk" if state.client_kind in ("acp", "sdk", "vscode") else None
    else:
        session, _, agent = thread.id.rpartition("/")
        above = as_text(state.agents.get(agent, _Agent()).parent_agent_id)
        thread.parent = session if above in (None, _MAIN, agent) else f"{session}/{above}"


def _holders(folder: str) -> Iterable[_Holder]:
    with suppress(OSError):
        for name in list_folder(folder):
            with suppress(*UNREADABLE):
                if re.fullmatch(r"\d+-.*\.json", name):
                    yield read_json(os.path.join(folder, name), _Holder)
