"""Reads one transcript, with the file that describes its agent. A run that finds nothing changed needs none of it."""

from __future__ import annotations

from usagetop.readers.base import Reading, Source
from usagetop.readers.harnesses.claude.records import AgentMeta
from usagetop.readers.harnesses.claude.transcript import Transcript
from usagetop.readers.io.files import UNREADABLE, read_json
from usagetop.readers.io.tail import follow
from usagetop.readers.ledger import Ledger, Thread, as_text


def read_transcript(source: Source, earlier: Ledger | None, reading: Reading) -> Transcript:
    def fresh() -> Transcript:
        thread = Thread(source.thread, source.extra, source.parent)
        return Transcript(thread=thread, session=source.parent, is_placed=source.placed)

    return follow(source.path, earlier, fresh, reading)


def apply_meta(ledger: Transcript, path: str) -> None:
    try:
        meta = read_json(path, AgentMeta)
    except UNREADABLE:
        meta = AgentMeta()  # older versions write none, and it holds no usage
    thread = ledger.thread
    thread.kind, thread.title = as_text(meta.agent_type), as_text(meta.description) or as_text(meta.name)
    thread.parent = as_text(meta.parent_agent_id) or ledger.session
    thread.finished = meta.finished is True
    thread.spawn_key = None if meta.request_shape == "background" else as_text(meta.tool_use_id)
