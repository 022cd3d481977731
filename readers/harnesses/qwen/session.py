"""Puts a session together from its three accounts of usage, each of which has calls that the one before lacks.

The chats have the replies. The telemetry adds the compactions. Only the total of a run that has ended includes the
guesses at the next prompt and the calls that extract memories.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from usagetop.readers import conversation
from usagetop.readers.agent import copy_of, new_thread, take_damage
from usagetop.readers.base import Reading, Source
from usagetop.readers.harnesses.qwen.chat import Chat, Response, Setback, call_of
from usagetop.readers.io.files import MALFORMED, UNREADABLE, decode_json, explain, read_bytes, read_json
from usagetop.readers.io.tail import follow
from usagetop.readers.ledger import Call, Context, Gap, Ledger, Millis, Thread, Tokens, as_text

_FLOOR = "Qwen Code records its guesses at the next prompt, and other calls of its own, only when a run ends."
_SETBACK_SECONDS = 2  # between a request's end and the row of what it had streamed


class _Totals(Struct, rename="camel"):
    input_tokens: Tokens
    output_tokens: Tokens
    cached_tokens: Tokens = 0
    thoughts_tokens: Tokens = 0
    total_tokens: Tokens | None = None

    def call(self, model: str) -> Call:
        counts = self.input_tokens, self.cached_tokens, self.output_tokens, self.thoughts_tokens
        return call_of(0, model, *counts, self.total_tokens)


class Run(Struct, rename="camel"):
    session_id: str
    start_time: Millis
    timestamp: Millis
    models: dict[str, _Totals]
    run_scoped: bool = False  # if not, its totals include the calls of the runs before it


class _Agent(Struct, rename="camel"):
    description: Any = None
    agent_type: Any = None
    status: Any = None
    parent_agent_id: Any = None


class Session(Ledger, kw_only=True):
    chats: dict[str, Chat] = {}  # by the name of each file


def read_runs(path: str) -> dict[str, list[Run]]:
    """By session. A line that cannot be read leaves its run open, and the session with a floor."""
    runs: dict[str, dict[float, Run]] = {}
    data = read_bytes(path)
    try:
        lines = list(map(bytes, msgspec.json.Decoder(msgspec.Raw).decode_lines(data)))
    except MALFORMED:
        lines = data.splitlines()
    for line in lines:
        with suppress(*MALFORMED):
            run = decode_json(line, Run)
            runs.setdefault(run.session_id, {})[run.start_time] = run
    return {session: list(own.values()) for session, own in runs.items()}


def read_session(source: Source, companions: Sequence[str], earlier: Ledger | None, reading: Reading) -> Session:
    """`companions` are the telemetry, and then the subagents' files."""
    so_far = earlier.chats if isinstance(earlier, Session) else {}
    session = Session(thread=new_thread(source))

    def take(path: str, thread: Thread) -> Thread:
        name = os.fsencode(os.path.basename(path)).decode(errors="replace")
        chat = session.chats[name] = follow(path, so_far.get(name), lambda: Chat(thread=thread), reading)
        take_damage(session, chat)
        return copy_of(chat.thread)

    session.thread = take(source.path, new_thread(source))
    for path in companions:
        try:
            if path.endswith(".telemetry.json"):
                take(path, Thread("", "helper"))
            elif path.endswith(".jsonl"):
                agent = take(path, Thread(_agent_id(source.thread, path), "subagent", source.thread))
                session.others[agent.id] = agent
                _describe_agent(agent, path.removesuffix(".jsonl") + ".meta.json")
        except FileNotFoundError:
            pass
        except OSError as error:
            session.note_damage(f"{os.path.basename(path)!a} cannot be read: {explain(error)}", Gap(float("inf")))
    if not session.backlog:
        responses = {key: each for chat in session.chats.values() for key, each in chat.responses.items()}
        setbacks = sorted((each for chat in session.chats.values() for each in chat.setbacks), key=lambda x: x.time)
        _add_telemetry(session, responses, setbacks)
        _add_runs(session, source.extra, [each.call for each in responses.values() if each.is_copy])
        _add_setbacks(session, setbacks)
    return session


def _agent_id(session: str, path: str) -> str:
    name = os.path.basename(path).removeprefix("agent-").removesuffix(".jsonl")
    return f"{session}/{os.fsencode(name).decode(errors='replace')}"


def _describe_agent(thread: Thread, path: str) -> None:
    with suppress(*UNREADABLE):
        agent = read_json(path, _Agent)
        thread.title, thread.kind = as_text(agent.description), as_text(agent.agent_type)
        thread.finished = agent.status not in (None, "running")
        if as_text(agent.parent_agent_id):
            thread.parent = f"{thread.parent}/{agent.parent_agent_id}"


def _add_telemetry(session: Session, responses: dict[str, Response], setbacks: list[Setback]) -> None:
    main = session.thread
    own = {key: each.call for key, each in responses.items() if not each.is_copy}
    models = {conversation.counts_of(call): call.model for call in own.values()}
    for thread in session.others.values():  # a subagent's rows name no model
        for call in thread.calls.values():
            thread.model = call.model = models.get(conversation.counts_of(call), main.model or call.model)
    counted = [call for thread in session.threads for call in thread.calls.values()]
    missing = conversation.not_among(own, counted)
    for key, call in missing.items():
        agent, thread = responses[key].agent, main
        if agent:
            name = f"{main.id}/{agent}"
            thread = session.others.setdefault(name, Thread(name, "helper", main.id))
        thread.calls[key] = call
        thread.times.append(call.time)
    for chat in session.chats.values():
        whole = [time for time in chat.unbilled if all(abs(time - each.time) > _SETBACK_SECONDS for each in setbacks)]
        for time in conversation.unpaired(whole, missing.values()):
            session.note_damage(conversation.NO_USAGE, Gap(time))
            if chat.thread.role == "main" and time >= chat.latest_exchange:
                main.contexts.append(Context(time, None))


def _add_runs(session: Session, runs: Sequence[Run], copies: list[Call]) -> None:
    main = session.thread
    calls = [call for thread in session.threads for call in thread.calls.values()]
    spans = [(run.start_time / 1000, run.timestamp / 1000) for run in runs]
    for run, (start, end) in zip(runs, spans, strict=True):
        covered = [call for call in calls if start <= call.time <= end]
        if not run.run_scoped:
            covered += [call for call in calls if call.time < start] + copies
        # Such calls follow the end of a turn, so that is where they are dated.
        times = sorted({turn.time for turn in main.turns if start <= turn.time <= end and not turn.working}) or [end]
        for rest in _unaccounted(run, covered):
            for number, share in enumerate(_shares(rest, times)):
                main.calls[f"run {start}/{rest.model}/{number}"] = share
                main.times.append(share.time)
    if not all(any(start <= call.time <= end for start, end in spans) for call in calls):
        session.floor = _FLOOR
    for thread in session.threads:
        thread.calls = dict(sorted(thread.calls.items(), key=lambda entry: entry[1].time))


def _unaccounted(run: Run, covered: list[Call]) -> list[Call]:
    rests = {model: totals.call(model) for model, totals in run.models.items()}
    largest = max(rests.values(), key=lambda call: call.tokens, default=None)
    for call in covered if largest else ():
        if rest := rests.get(call.model, largest):  # a gateway may answer under another name than was asked for
            rest.input -= call.input
            rest.cache_read -= call.cache_read
            rest.output -= call.output
            rest.reasoning -= call.reasoning
    return [rest for rest in rests.values() if rest.prompt > 0]


def _shares(total: Call, times: list[float]) -> list[Call]:
    """Equal parts, which add up to it."""
    counts = [max(count, 0) for count in (total.input, total.cache_read, total.output, total.reasoning)]
    shares = []
    for number, time in enumerate(times):
        fresh, read, output, reasoning = ((count + number) // len(times) for count in counts)
        shares.append(Call(time, total.model, fresh, read, 0, 0, output, reasoning, tier_prompt=0))
    return [share for share in shares if share.tokens]


def _add_setbacks(session: Session, setbacks: list[Setback]) -> None:
    """The chat has no trace of them, so those after its last row say how the turn stands."""
    main = session.thread
    latest = max(chat.latest_exchange for chat in session.chats.values() if chat.thread.role == "main")
    for setback in setbacks:
        if setback.time >= latest and main.working:
            main.times.append(setback.time)
            if setback.is_cancelled:
                conversation.end_turn(main, setback.time)
            elif conversation.is_passing(setback.status):
                main.stall(setback.time, "retrying", setback.status)
            else:
                conversation.fail_turn(main, setback.time, setback.status)
