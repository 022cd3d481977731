"""It only looks, and keeps nothing of what was said."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.home import USAGETOP, needs
from tests.support.records import encoded

MARKER = "MARKER"
CREDENTIALS = (
    ".claude/.credentials.json",
    ".claude/sessions/1.a.key",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".mux/secrets.json",
    ".mux/providers.jsonc",
    ".local/share/opencode/auth.json",
)


@pytest.fixture
def planted(home, agent):
    for name in CREDENTIALS:
        home.write(name, {"token": MARKER})
    home.write(".claude/settings.json", {"apiKeyHelper": MARKER, "env": {"ANTHROPIC_API_KEY": MARKER}})
    home.write(".codex/config.toml", f'token = "{MARKER}"\nbroken = {MARKER}')
    session = home.claude(title="cart")
    reply = session.reply(0, 300_000)
    reply["message"]["content"] = [{"type": "text", "text": MARKER}, {"type": "tool_use", "id": "t", "input": MARKER}]
    result = session.prompt([{"type": "tool_result", "tool_use_id": "t", "content": MARKER}])
    session.add(session.prompt(MARKER), {"type": "last-prompt", "lastPrompt": MARKER}, reply, result)
    session.add(encoded(session.prompt(MARKER))[:-3] + b"\n", session.reply(usage={"input_tokens": MARKER}))
    child = session.agent()
    child.add(child.prompt(MARKER)).call()
    session.register(
        agent("-p", MARKER, "--settings", json.dumps({"env": {"KEY": MARKER}}), env={"KEY": MARKER}), name=MARKER
    )
    thread = home.codex(instructions=MARKER).call()
    thread.add(
        thread.record("event_msg", type="user_message", message=MARKER), thread.record("compacted", message=MARKER)
    )
    agent("exec", MARKER, "--config", f"token={MARKER}", name="codex", env={"KEY": MARKER}, **thread.lock())
    home.mux("abc").call().add({"id": "u", "role": "user", "parts": [{"text": MARKER}]})
    gemini = home.gemini()
    gemini.add(gemini.reply() | {"content": MARKER})
    database = home.opencode().call(data=json.dumps({"role": "user", "summary": {"title": MARKER}}))
    database.database.execute("INSERT INTO account VALUES (?)", (MARKER,))
    database.database.close()
    return session


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_no_marker_reaches_an_output_or_the_index_and_nothing_changes(home, planted, spawn):
    before, outputs = state_of(home.path), []
    sessions = [row["id"] for row in home.json()["sessions"]]
    commands = [["--wide"], ["--json"], ["doctor"], ["report", "--by", "session", "--json"]]
    for command in commands + [["info", session, *form] for session in sessions for form in ([], ["--json"])]:
        done = home.run(*command)
        outputs.append((done.stdout + done.stderr).encode())
    outputs.append(spawn([USAGETOP, "stream"], stdin=subprocess.PIPE, stdout=subprocess.PIPE).stdout.readline())
    outputs += [path.read_bytes() for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("index*")]
    assert len(sessions) == 5
    assert [output for output in outputs if MARKER.encode() in output] == []
    assert state_of(home.path) == before


@pytest.mark.parametrize("command", ["--json", "doctor", "report"])
def test_no_credential_is_opened_and_no_connection_made(home, planted, tmp_path, command):
    needs(shutil.which("strace"), "strace")
    trace = tmp_path / "trace"
    subprocess.run(
        ["strace", "-f", "-e", "trace=openat,connect,bind,sendto", "-o", trace, USAGETOP, command],
        capture_output=True,
        check=True,
    )
    calls = trace.read_text()
    assert str(planted.path) in calls
    assert not [name for name in CREDENTIALS if name in calls]
    assert not re.search("AF_INET", calls)
    assert not re.search(rf'"{re.escape(str(home.path))}/[^"]*", [^)]*O_(WRONLY|RDWR|CREAT)', calls)


def test_shell_syntax_in_a_path_or_id_stays_text_in_the_command(home, agent, tmp_path):
    folder = tmp_path / 'it\'s $(touch owned); `touch owned` "here"'
    folder.mkdir()
    home.write("bin/claude", '#!/bin/sh\nprintf "%s|" "$PWD" "$@"').chmod(0o755)
    session = home.claude(cwd=folder).call().register(agent())
    command = home.json("info", session.id)["resumeCommand"]
    said = subprocess.run(
        ["/bin/sh", "-c", command], env={"PATH": str(home.path / "bin")}, cwd=tmp_path, capture_output=True, text=True
    )
    assert (said.stdout, said.stderr) == (f"{folder}|--resume|{session.id}|--autocompact|200k|", "")
    for odd in (home.claude(title="odd", id="--dangerous").call(), home.claude(cwd="/a\nb").call()):
        assert home.json("info", "odd" if odd.id.startswith("-") else odd.id)["resumeCommand"] is None
