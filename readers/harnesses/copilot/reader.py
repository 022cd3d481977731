"""Where Copilot CLI keeps its sessions, which process has each, and how one is resumed under a cap."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from usagetop.readers.agent import AgentReader, Identity, copy_of, new_thread, take_damage
from usagetop.readers.base import Reading, Source
from usagetop.readers.command import UNSEEN_FLAGS, Flag, Startup, Startups, carry_over
from usagetop.readers.harnesses.copilot.database import DATABASE, TABLE, Session, add_rows, rows_of
from usagetop.readers.harnesses.copilot.events import Events
from usagetop.readers.io.claims import Claim
from usagetop.readers.io.files import UNREADABLE, decode_json, list_folder, read_bytes, stamp
from usagetop.readers.io.settings import Settings, Verdict
from usagetop.readers.io.summary import Summary
from usagetop.readers.io.tail import follow
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Cap, Facts, Presence, Remedy, looser_note, suggested_cap

_THRESHOLD = "COPILOT_BACKGROUND_COMPACTION_THRESHOLD"
_DEFAULT_SHARE = 0.8
_EVENTS, _WORKSPACE = "events.jsonl", "workspace.yaml"
_FLAGS = (
    Flag("--model --reasoning-effort --context --auto-tier --agent --mode --stream --log-level", "one", public=True),
    Flag("--add-dir --log-dir --plugin-dir --extension-sdk-path --dynamic-retrieval", "one", public=True),
    Flag("--max-autopilot-continues --max-ai-credits --enable-mcp-server --disable-mcp-server", "one", public=True),
    Flag("--add-github-mcp-toolset --add-github-mcp-tool --environment-host", "one", public=True),
    Flag("--additional-mcp-config --mcp-github-auth --environment-compute-id", "one"),
    Flag("--available-tools --excluded-tools --secret-env-vars", "many", public=True),
    Flag("--allow-tool --deny-tool --allow-url --deny-url", "many"),
    Flag("--bash-env --mouse", "optional", public=True),
    Flag("--allow-all --yolo --allow-all-tools --allow-all-paths --allow-all-urls --disallow-temp-dir --autopilot"),
    Flag("--plan --fleet --experimental --banner --screen-reader --plain-diff --enable-memory --assisted-approval"),
    Flag("--disable-client-telemetry --disable-builtin-mcps --enable-all-github-mcp-tools --remote --remote-export"),
    Flag("--allow-all-mcp-server-instructions --no-custom-instructions --no-auto-update --no-ask-user --no-color"),
    Flag("--no-experimental --no-bash-env --no-mouse --no-remote --no-remote-export --no-eager-powershell-resolution"),
    Flag("--prompt -p --interactive -i --name -n --session-id -C --attachment", "one", kept=False),
    Flag("--output-format --usage-output-file", "one", kept=False),
    Flag("--resume -r --share --connect", "optional", kept=False),
    Flag("--continue --silent -s --share-gist --trust-folder", kept=False),
)


def _given_name(workspace: str) -> str | None:
    """Only one that the user chose: Copilot's own is the first prompt until a model has made a better one."""
    with suppress(*UNREADABLE):
        fields = dict(re.findall(r"(?m)^(name|user_named):[ \t]*(.*?)[ \t\r]*$", read_bytes(workspace).decode()))
        name: str = fields.get("name", "")
        if fields.get("user_named") == "true" and not name.startswith(("|", ">")):
            if name.startswith('"'):
                return decode_json(name.encode(), str)
            return (name[1:-1].replace("''", "'") if name.startswith("'") else name) or None
    return None


class CopilotReader(AgentReader):
    name = "copilot"
    ledger_type = Session
    suffixes = (_EVENTS,)
    always_claims = True
    configured_by_files = False
    program = Program(
        names=("copilot",),
        session_options=("--resume", "-r", "--session-id"),
        valued_options=("--model", "--agent", "-i", "--interactive"),
        server_modes=("--acp", "--server", "--headless", "--stdio"),
        headless_modes=("-p", "--prompt"),
        variables=(_THRESHOLD,),
    )

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._rows = Summary(TABLE, f"SELECT session_id, count(*), max(id) FROM {TABLE} GROUP BY session_id")
        self._startups = Startups()

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "session-state")]

    def identify(self, root: str, path: str) -> Identity | None:
        parts = path[len(root) :].split(os.sep)
        return Identity(parts[2]) if len(parts) == 4 and parts[3] == _EVENTS else None

    def companions(self, root: str, path: str) -> list[str]:
        return [os.path.join(os.path.dirname(path), _WORKSPACE)]

    def sources_beside(self, root: str, path: str) -> list[str]:
        return [os.path.join(os.path.dirname(path), _EVENTS)] if path.endswith(_WORKSPACE) else []

    def extract(self, root: str, source: Source) -> object:
        return self._rows.about(os.path.join(root, DATABASE), source.thread)

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        so_far = earlier.events if isinstance(earlier, Session) else None
        events = follow(source.path, so_far, lambda: Events(thread=new_thread(source)), reading)
        others = {name: copy_of(thread) for name, thread in events.others.items()}
        session = Session(thread=copy_of(events.thread), others=others, events=events)
        take_damage(session, events)
        session.thread.title = _given_name(self.companions(source.root, source.path)[0])
        if source.extra.failure:
            session.note_damage(f"{DATABASE} cannot be read: {source.extra.failure}")
        if not events.backlog:
            database = os.path.join(source.root, DATABASE)
            add_rows(session, rows_of(database, source.thread, session) if source.extra.values else {})
        return session

    def claims(self, root: str, sessions: Mapping[str, Facts]) -> list[Claim]:
        claims = []
        for session in sessions:
            folder = os.path.join(root, "session-state", session)
            with suppress(OSError, ValueError):
                for name in list_folder(folder):
                    named = re.fullmatch(r"inuse\.(\d{1,10})\.lock", name)
                    if named and (found := stamp(os.path.join(folder, name))):
                        claims.append(Claim(session, int(named[1]), found[1] / 1e9))
        return claims

    def refined(self, presence: Presence, facts: Facts) -> Presence:
        if presence.origin:
            self._startups.note(self.memory, facts.id, carry_over(("copilot",), presence.argv, _FLAGS))
        return presence

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        if not settings.is_running:
            return Verdict(Cap(note="Copilot's cap is a variable of its process."))
        window, share = facts.window, settings.number(_THRESHOLD)
        default_at = int(window * _DEFAULT_SHARE) if window else None
        if share is None or not 0 < share <= 1:
            return Verdict(Cap("none", None, "default", default_at))
        tokens = int(window * share) if window else None
        return Verdict(Cap("capped", tokens, _THRESHOLD, tokens, looser_note(tokens, default_at)))

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        if presence.process and presence.origin is None:
            return Remedy(advice=f"Another program runs it. Start that with {_THRESHOLD} set to a share of the window.")
        window = facts.window or 200_000
        share = max(suggested_cap(window) * 100 // window, 1) / 100
        startup = self._startups.recall(self.memory, facts.id) or Startup(("copilot",), caution=UNSEEN_FLAGS)
        return startup.remedy([f"--resume={facts.id}"], env=[(_THRESHOLD, f"{share:g}")])
