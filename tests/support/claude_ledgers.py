"""A Claude Code transcript as its reader sees it."""

from usagetop.readers.base import Reading
from usagetop.readers.harnesses.claude.reader import ClaudeReader


def read(session, earlier=None, lean=False):
    reader = ClaudeReader("", {})
    root = next(folder.parent for folder in session.path.parents if folder.name == "projects")
    (source,) = reader.locate(str(root), str(session.path))
    return reader.read(source, earlier, Reading(lean=lean))


def tokens(ledger):
    return [call.tokens for call in ledger.thread.calls.values()]


def contexts(ledger):
    return [context.tokens for context in ledger.thread.contexts]


def losses(ledger):
    return sum(gap.key not in ledger.thread.calls for gap in ledger.gaps)


def streamed(reply):
    reply["message"]["stop_reason"] = None
    return reply
