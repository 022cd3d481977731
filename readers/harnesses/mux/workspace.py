"""Reads one Mux workspace folder: its chat, the chats of its removed children, and its totals."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reading
from usagetop.readers.harnesses.mux.chat import Chat
from usagetop.readers.harnesses.mux.config import Entry, iso_seconds
from usagetop.readers.harnesses.mux.history import stream_of
from usagetop.readers.harnesses.mux.parts import OpenTurn
from usagetop.readers.harnesses.mux.totals import RolledUp, UsageFile, reconcile
from usagetop.readers.io import provisional
from usagetop.readers.io.files import UNREADABLE, explain, list_folder, read_json, stamp
from usagetop.readers.ledger import Gap, Ledger, Thread, Turn, as_text

USAGE_FILE, PARTIAL_FILE, KEPT_CHATS = "session-usage.json", "partial.json", "subagent-transcripts"
_ROWS, _HEADLESS = ("chat-archive.jsonl", "chat.jsonl"), ("headless-usage.jsonl",)
CHAT_FILES = (*_ROWS, *_HEADLESS)
_TURN_SLACK_SECONDS = 60  # between the end of a turn and the write of its totals
_OPEN_TURN = "Mux records a turn's calls only when the turn ends."


class Standing(Struct):
    """What the scan found of a workspace, outside its chat."""

    entry: Entry
    turn: OpenTurn | None


class Workspace(Ledger, kw_only=True):
    """Its thread is that of the settled rows, and then what is worked out anew at each reading."""

    chat: Chat | None = None  # the parser's state, with a blank in place of the thread
    unsettled: provisional.Provisional | None = None
    headless: Chat | None = None
    kept: dict[str, Chat] = {}  # of its removed children


def read_workspace(folder: str, name: str, standing: Standing, earlier: Ledger | None, reading: Reading) -> Workspace:
    entry = standing.entry
    parent, created = as_text(entry.parent_workspace_id), iso_seconds(entry.created_at)
    blank = Thread(name, "subagent" if parent else "main", parent)
    before = earlier if isinstance(earlier, Workspace) and earlier.lean <= reading.lean else Workspace(thread=blank)
    lean = before.lean if before.chat else reading.lean
    with stream_of(folder, _ROWS) as stream:
        chat = before.chat
        is_the_same = chat and (chat.created, chat.thread.parent) == (created, parent)
        if chat and before.unsettled and is_the_same and stream.continues(chat):
            provisional.take_back(before, before.unsettled)
            chat.thread, before.unsettled = before.thread, None
        else:
            thread = Thread(name, blank.role, parent)
            if created and parent:
                thread.times, thread.turns = [created], [Turn(created, True)]
            chat = Chat(thread=thread, created=created, lean=lean)
        stream.settle(chat, reading.deadline, hold_back=True)
        ledger = Workspace(thread=chat.thread, chat=replace(chat, thread=blank), lean=lean, backlog=chat.backlog)
        begun = ledger.unsettled = provisional.begin(ledger)
        chat = replace(chat, gaps=list(chat.gaps), summaries=dict(chat.summaries))
        if not chat.backlog:
            stream.finish(chat)
    _describe(ledger.thread, entry)
    _add_damage(ledger, chat, chat.gaps)
    if any(gap.time is None and gap.position == len(chat.thread.times) for gap in chat.gaps):
        ledger.gaps.append(Gap(None, sys.maxsize, chat.gaps[-1].key))  # the times that follow do not date it
    chats = [chat, *_add_other_chats(ledger, before, folder, created, reading.deadline)]
    if not ledger.backlog:
        _add_totals(ledger, chats, os.path.join(folder, USAGE_FILE), created)
    turn = standing.turn or (OpenTurn(chat.open_since) if chat.open_since else None)
    if turn:
        _add_open_turn(ledger, turn)
    if parent and ledger.thread.times:
        _add_task_state(ledger.thread, entry)
    if ledger.unsettled:
        ledger.unsettled = provisional.end(ledger, begun)
    return ledger


def _describe(thread: Thread, entry: Entry) -> None:
    thread.title = as_text(entry.title) or as_text(entry.name)
    thread.cwd, thread.kind, thread.branch = as_text(entry.path), as_text(entry.agent_type), entry.branch
    thread.model = thread.model or as_text(entry.task_model_string)
    thread.archived = entry.is_archived


def _add_other_chats(ledger: Workspace, before: Workspace, folder: str, created: float, deadline: float) -> list[Chat]:
    thread = ledger.thread

    def follow(place: str, names: Sequence[str], chat: Chat | None, fresh: Chat) -> Chat:
        stamps = [stamp(os.path.join(place, name)) for name in names]
        if chat and chat.stamps == stamps and not chat.backlog:
            return chat
        with stream_of(place, names) as stream:
            chat = chat if chat and stream.continues(chat) else fresh
            stream.settle(chat, deadline, hold_back=False)
        ledger.backlog = ledger.backlog or chat.backlog
        return chat

    headless = before.headless if before.headless and before.headless.created == created else None
    ledger.headless = follow(folder, _HEADLESS, headless, Chat(thread=Thread(thread.id), created=created))
    gaps = ledger.headless.gaps
    _add_damage(ledger, ledger.headless, [replace(gap, position=gap.position + len(thread.times)) for gap in gaps])
    thread.times += ledger.headless.thread.times
    thread.calls |= {key: call for key, call in ledger.headless.thread.calls.items() if key not in thread.calls}
    has_read_one = False
    for child in list_folder(os.path.join(folder, KEPT_CHATS)):
        name = child.encode(errors="replace").decode()
        chat = before.kept.get(name)
        if chat is None and has_read_one and time.monotonic() > deadline:
            ledger.backlog = True
            continue
        has_read_one = has_read_one or chat is None
        fresh = Chat(thread=Thread(name, "subagent", thread.id, finished=True), lean=ledger.lean)
        chat = ledger.kept[name] = follow(os.path.join(folder, KEPT_CHATS, child), CHAT_FILES, chat, fresh)
        ledger.others[name] = copy(chat.thread)
        _add_damage(
            ledger, chat, [Gap(max(chat.thread.times, default=None), sys.maxsize, gap.key) for gap in chat.gaps]
        )
    return [ledger.headless, *ledger.kept.values()]


def _add_damage(ledger: Ledger, chat: Chat, gaps: list[Gap]) -> None:
    ledger.damaged += chat.damaged
    ledger.damage = ledger.damage or chat.damage
    ledger.gaps += gaps


def _add_totals(ledger: Workspace, chats: list[Chat], path: str, created: float) -> None:
    thread = ledger.thread
    calls = [call for each in ledger.threads for call in each.calls.values()]
    for call in calls:
        call.stored_cost, call.cost_note = None, ""
    summaries = []
    for chat in chats:
        for key, as_written in chat.summaries.items():
            if call_of_summary := chat.thread.calls.get(key):
                call_of_summary.input, call_of_summary.write_5m = as_written.input, as_written.write_5m
                summaries.append(call_of_summary)
    try:
        stored, written = read_json(path, UsageFile), os.stat(path).st_mtime
    except FileNotFoundError:
        return
    except UNREADABLE as error:
        ledger.note_damage(f"{USAGE_FILE}: {explain(error)}", None if thread.calls else Gap())
        return
    for child, summary in (stored.rolled_up_from or {}).items():
        ledger.absorbed.append(child)
        if isinstance(summary, RolledUp):
            removed = ledger.others.setdefault(child, Thread(child, "subagent", thread.id, finished=True))
            removed.kind, removed.model = summary.agent_type, removed.model or summary.model
            if not removed.times and summary.rolled_up_at_ms:
                removed.times = [summary.rolled_up_at_ms / 1000]
    if not created and _drop_copied_rows(thread, sum(call.tokens for call in calls) - stored.tokens()):
        ledger.unsettled = None  # settled rows are gone, so the next reading has to start anew
        calls = [call for each in ledger.threads for call in each.calls.values()]
    last = stored.last_request
    dated = last.timestamp / 1000 if last and last.timestamp else written
    thread.undated = reconcile(stored, calls, summaries, dated)
    if not thread.undated:
        return
    thread.model = thread.model or (last.model if last else None) or thread.undated[0].model
    # Usage without rows falls between the workspace's creation and its last request.
    if max(chat.last_turn_end for chat in chats) < dated - _TURN_SLACK_SECONDS:
        thread.times.append(dated)
        ledger.gaps.append(Gap(dated))
    elif known := [created, *(child.times[0] for child in ledger.others.values() if child.times and not child.calls)]:
        ledger.gaps.append(Gap(max(known)))


def _drop_copied_rows(thread: Thread, surplus: int) -> bool:
    """With no creation time, a fork's copies are the oldest rows that its totals do not hold."""
    copies = []
    for key, call in thread.calls.items():
        if surplus <= 0:
            break
        copies.append(key)
        surplus -= call.tokens
    for key in copies if surplus == 0 else ():
        del thread.calls[key]
        thread.compactions.pop(key, None)
    return surplus == 0 and bool(copies)


def _add_open_turn(ledger: Ledger, turn: OpenTurn) -> None:
    thread = ledger.thread
    thread.times += [turn.began, *(tool.time for tool in turn.tools[-1:])]
    thread.model = turn.model or thread.model
    thread.set_working(turn.began, True)
    for number, tool in enumerate(turn.tools):
        if tool.ended is not None:
            thread.steps.append(tool)
            continue
        thread.begin_tool(str(number), tool.time, tool.source, tool.detail, tool.awaits_agents)
        if tool.source == "ask_user_question":
            thread.stall(tool.time, "waiting", "question")
    if not turn.failure:  # a turn that fails has its usage written
        ledger.floor = _OPEN_TURN
        return
    thread.set_working(thread.times[-1], False)
    if turn.failure != "aborted":
        thread.stall(thread.times[-1], "failed", turn.failure)


def _add_task_state(thread: Thread, entry: Entry) -> None:
    if not thread.turns:
        thread.set_working(thread.times[0], True)
    if not entry.has_active_task:
        thread.set_working(max(*thread.times, iso_seconds(entry.reported_at)), False)
