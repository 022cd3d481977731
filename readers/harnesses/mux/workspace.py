"""Reads one Mux workspace folder: its chat, the chats of its removed children, and its totals."""

from __future__ import annotations

import os
from datetime import datetime
from typing import Any

from msgspec import Struct

from usagetop.readers.harnesses.mux.chat import Chat
from usagetop.readers.harnesses.mux.totals import RolledUp, UsageFile, reconcile
from usagetop.readers.io.files import UNREADABLE, explain, list_folder, read_json
from usagetop.readers.io.tail import read_all
from usagetop.readers.ledger import Gap, Ledger, Thread, Turn, as_text

USAGE_FILE, PARTIAL_FILE, KEPT_CHATS = "session-usage.json", "partial.json", "subagent-transcripts"
CHAT_FILES = ("chat-archive.jsonl", "chat.jsonl", "headless-usage.jsonl")
_ACTIVE = ("queued", "starting", "running", "awaiting_report")
_TURN_SLACK_SECONDS = 60  # between the end of a turn and the write of its totals


class Entry(Struct, rename="camel"):
    """A workspace in `config.json`."""

    id: Any = None
    name: Any = None
    title: Any = None
    path: Any = None
    created_at: Any = None
    archived_at: Any = None
    unarchived_at: Any = None
    reported_at: Any = None
    parent_workspace_id: Any = None
    agent_type: Any = None
    task_status: Any = None
    task_execution_status: Any = None
    task_model_string: Any = None


class _Partial(Struct):
    metadata: Any = None


def iso_seconds(value: object) -> float:
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except (ValueError, OverflowError):
        return 0


def read_workspace(folder: str, name: str, entry: Entry) -> Ledger:
    parent, created = as_text(entry.parent_workspace_id), iso_seconds(entry.created_at)
    thread = Thread(name, "subagent" if parent else "main", parent, as_text(entry.title) or as_text(entry.name))
    thread.cwd, thread.kind, thread.model = (
        as_text(entry.path),
        as_text(entry.agent_type),
        as_text(entry.task_model_string),
    )
    ledger = Ledger(thread=thread)
    chats = [_read_chat(ledger, folder, thread, created)]
    for child in list_folder(os.path.join(folder, KEPT_CHATS)):
        kept = Thread(child.encode(errors="replace").decode(), "subagent", name, finished=True)
        ledger.others[kept.id] = kept
        chats.append(_read_chat(ledger, os.path.join(folder, KEPT_CHATS, child), kept, 0))
    _add_totals(ledger, chats, os.path.join(folder, USAGE_FILE), created)
    if created and (parent or thread.contexts):
        thread.times.insert(0, created)
    _add_activity(thread, os.path.join(folder, PARTIAL_FILE), entry)
    return ledger


def _read_chat(ledger: Ledger, folder: str, thread: Thread, created: float) -> Chat:
    chat = Chat(thread=thread, created=created)
    for name in CHAT_FILES:
        chat.offset = 0
        try:
            read_all(os.path.join(folder, name), chat)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise OSError(f"{name}: {explain(error)}") from None
    ledger.damaged += chat.damaged
    ledger.damage = ledger.damage or chat.damage
    ledger.gaps += [
        Gap(None if thread is ledger.thread else max(thread.times, default=None), g.position, g.key) for g in chat.gaps
    ]
    return chat


def _add_totals(ledger: Ledger, chats: list[Chat], path: str, created: float) -> None:
    thread = ledger.thread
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
                removed.times.append(summary.rolled_up_at_ms / 1000)
    if not created:
        _drop_copied_rows(
            thread, sum(call.tokens for chat in chats for call in chat.thread.calls.values()) - stored.tokens()
        )
    last = stored.last_request
    dated = last.timestamp / 1000 if last and last.timestamp else written
    calls = [call for chat in chats for call in chat.thread.calls.values()]
    summaries = [chat.thread.calls[key] for chat in chats for key in chat.summaries if key in chat.thread.calls]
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


def _drop_copied_rows(thread: Thread, surplus: int) -> None:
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


def _add_activity(thread: Thread, partial_path: str, entry: Entry) -> None:
    try:
        metadata = read_json(partial_path, _Partial).metadata
    except UNREADABLE:
        metadata = None
    began = metadata.get("timestamp") if isinstance(metadata, dict) else None
    if isinstance(began, int | float) and 0 < began < 10**14:
        thread.times.append(began / 1000)
        thread.model = as_text(metadata.get("model")) or thread.model
        thread.set_working(began / 1000, True)
    if thread.role == "subagent" and thread.times:
        thread.turns = [Turn(min(thread.times), True)]
        if entry.task_status not in _ACTIVE and entry.task_execution_status not in _ACTIVE:
            thread.set_working(max(*thread.times, iso_seconds(entry.reported_at)), False)
