"""Where Gemini CLI keeps its chats: under `tmp/<project>/chats`, as JSON lines or, in old versions, as JSON."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from itertools import takewhile

from usagetop.readers.agent import AgentReader, Identity, new_thread
from usagetop.readers.base import Reading, Source
from usagetop.readers.control import LastingCap, Refusal
from usagetop.readers.harnesses.gemini import thresholds
from usagetop.readers.harnesses.gemini.chat import WINDOW, Chat, Line
from usagetop.readers.io.files import UNREADABLE, read_bytes, read_json, stamp
from usagetop.readers.io.settings import Doubt, Settings, Verdict
from usagetop.readers.io.tail import follow
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Facts, Presence

_CHATS = f"{os.sep}chats{os.sep}"
_FOLDER_MARKER = ".project_root"
_MAX_MARKER_BYTES = 1 << 20


def _marker_of(chat: str) -> str:
    """The file that names the folder in which a project's chats took place."""
    return os.path.join(chat.rpartition(_CHATS)[0], _FOLDER_MARKER)


class GeminiReader(AgentReader):
    name = "gemini"
    ledger_type = Chat
    compact_command = "/compress"
    suffixes = (".jsonl", ".json")
    program = Program(
        names=("gemini", "gemini-cli"),
        session_options=("--resume", "-r", "--session-id"),
        valued_options=("-m", "--model", "-p", "--prompt", "-i", "--prompt-interactive", "-e", "--extensions"),
        sessionless_modes=(
            *("mcp", "extensions", "skills", "hooks", "gemma", "models"),
            *("--list-sessions", "--delete-session", "--list-models", "--list-extensions", "--version", "--help"),
        ),
        headless_modes=("-p", "--prompt", "-o", "--output-format"),
        sdk_modes=("--acp", "--experimental-acp"),
        server_modes=("--acp", "--experimental-acp"),
    )

    def default_roots(self) -> list[str]:
        in_macs_sandbox = os.path.join(self.home, ".cache")
        homes = [self.env.get("GEMINI_CLI_HOME"), self.home, in_macs_sandbox]
        return [os.path.join(home, ".gemini") for home in homes if home]

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "tmp")]

    def identify(self, root: str, path: str) -> Identity | None:
        _, in_chats, inside = path[len(root) :].rpartition(_CHATS)
        if not in_chats:
            return None
        *above, name = inside.rpartition(".")[0].split(os.sep)
        return Identity(name, above[-1]) if above else Identity(name[-8:])

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        source = super().describe(root, path, status, recent)
        if source:
            source.placed = source.parent is not None  # a main chat's name holds only the start of its id
        return source

    def extract(self, root: str, source: Source) -> object:
        return list(stamp(_marker_of(source.path)))

    def locate(self, root: str, path: str) -> list[Source] | None:
        return None if os.path.basename(path) == _FOLDER_MARKER else super().locate(root, path)

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        def fresh() -> Chat:
            return Chat(thread=new_thread(source))

        if source.path.endswith(".json"):
            chat = fresh()
            chat.fold([read_json(source.path, Line)])
        else:
            chat = follow(source.path, earlier, fresh, reading)
        chat.thread.cwd = None
        with suppress(*UNREADABLE):
            chat.thread.cwd = read_bytes(_marker_of(source.path), _MAX_MARKER_BYTES).decode().strip() or None
        return chat

    def refined(self, presence: Presence, facts: Facts) -> Presence:
        return self.held_for_approval(presence, facts) if presence.state == "busy" else presence

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        threshold = thresholds.first_in(thresholds.files_for(root, facts.cwd, self.env), settings)
        return Verdict(thresholds.cap_of(threshold, facts.window))

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        window = facts.window or WINDOW
        if tokens >= window:
            raise Refusal(f"Its window is only {window // 1000}k tokens. Choose a lower cap.")
        return LastingCap(
            format="jsonc",
            values={("model", "compressionThreshold"): math.ceil(tokens / window * 10**7) / 10**7},
            user_file=thresholds.user_file(root),
            project_file=thresholds.project_file(root, facts.cwd),
            note="The setting is a share of the window, so a model with another window gets another cap.",
        )

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        stronger = takewhile(lambda file: file != path, thresholds.files_for(root, facts.cwd, self.env))
        with suppress(Doubt):
            if threshold := thresholds.first_in(stronger, Settings(self.env, None, {})):
                return threshold.source
        return None
