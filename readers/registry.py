"""Every harness that usagetop reads."""

from usagetop.readers.claude.reader import ClaudeReader
from usagetop.readers.codex.reader import CodexReader
from usagetop.readers.gemini import GeminiReader
from usagetop.readers.mux.reader import MuxReader
from usagetop.readers.opencode import OpenCodeReader
from usagetop.readers.reader import Reader

_ALL: tuple[type[Reader], ...] = (ClaudeReader, CodexReader, MuxReader, OpenCodeReader, GeminiReader)
READERS = {reader.name: reader for reader in _ALL}
