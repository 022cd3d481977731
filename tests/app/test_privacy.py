"""It only looks, and keeps nothing of what was said."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.answers import show_everything
from tests.support.home import USAGETOP, needs
from tests.support.monitoring import Exporter
from tests.support.records import encoded
from tests.support.stand_in import StandIn
from usagetop.readers.registry import HARNESSES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MARKER = "MARKER"
CREDENTIALS = (
    ".claude/.credentials.json",
    ".claude/sessions/1.a.key",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".mux/secrets.json",
    ".mux/providers.jsonc",
    ".local/share/opencode/auth.json",
    ".local/share/kilo/auth.json",
    ".copilot/config.json",
    ".copilot/mcp-config.json",
    ".pi/agent/auth.json",
    ".qwen/oauth_creds.json",
    ".kimi-code/credentials/kimi-code.json",
    ".kimi-code/locks/sessions/session_1.lock",
    ".cline/data/secrets.json",
    ".cline/data/locks/hub/production.json",
)
ARGUMENTS = {
    "copilot": ("-i", MARKER, "--additional-mcp-config", MARKER),
    "pi": ("--api-key", MARKER, MARKER),
    "qwen": ("--openai-api-key", MARKER, "-i", MARKER),
    "kimi": ("-p", MARKER),
    "cline": ("-k", MARKER, MARKER),
}


@pytest.fixture
def planted(home, agent, spawn, tmp_path):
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
    thread.tool("exec_command", {"cmd": f"cat {MARKER}"}).result(MARKER)
    mux = home.mux("abc")
    mux.add(mux.prompt(MARKER)).call(parts=[mux.tool("bash", {"script": f"cat {MARKER}"}, {"output": MARKER})])
    home.write(".mux/server.lock", {"pid": 2**22 + 1, "startedAt": "2027-01-02T10:00:00Z", "token": MARKER})
    gemini = home.gemini()
    gemini.add(gemini.reply() | {"content": MARKER})
    pending = gemini.tool("run_shell_command", {"command": f"make {MARKER}"})
    gemini.message("user", [{"text": MARKER}]).add(gemini.reply() | {"toolCalls": [pending]})
    for database in (home.opencode(title=MARKER), home.kilo("ses_kilo", title=MARKER)):
        database.prompt(MARKER).call(tools=[database.tool("bash", {"command": f"cat {MARKER}"}, MARKER)])
        database.message({"role": "user", "summary": {"title": MARKER}})
        database.database.execute("INSERT INTO account VALUES (?)", (MARKER,))
        database.database.close()
    for harness in ("copilot", "pi", "qwen", "kimi", "cline"):
        process = StandIn(spawn, tmp_path, harness, *ARGUMENTS[harness], env=os.environ | {"KEY": MARKER})
        plant_in(home, harness, process, tmp_path)
    return session


def plant_in(home, harness, process, folder):
    """A running session, with the marker wherever it has content or a secret."""
    session = getattr(home, harness)(folder, ago=0).prompt(MARKER, ago=0)
    session.call(ago=0, command=f"KEY={MARKER} cat {MARKER}").result(MARKER, ago=0).compact(0, MARKER)
    session.finish(session.agent(MARKER, ago=0).call(ago=0), ago=0).fail(401, MARKER, ago=0)
    session.name(MARKER, **{"by_user": False} if harness == "copilot" else {})
    session.prompt(MARKER, ago=0).call(300_000, ago=0, command=f"make {MARKER}")
    if harness == "copilot":
        session.claim(process.pid).execute("INSERT INTO turns VALUES (?)", MARKER)
    elif harness == "pi":
        home.write(".pi/agent/models.json", {"providers": {"anthropic": {"apiKey": MARKER}}})
    elif harness == "qwen":
        session.claim(process.pid, ipcToken=MARKER).event("qwen-code.tool_call", 0, function_args={"command": MARKER})
        home.write(".qwen/settings.json", {"env": {"KEY": MARKER}, "context": {"autoCompactTokenLimit": MARKER}})
    elif harness == "kimi":
        session.claim(process.pid).state(lastPrompt=MARKER)
        session.config.write_text(f'{session.config.read_text()}[providers.own]\napi_key = "{MARKER}"')
    else:
        session.claim(process.pid).manifest(prompt=MARKER)
        home.write(
            ".cline/data/settings/providers.json", {"providers": {"anthropic": {"settings": {"apiKey": MARKER}}}}
        )


def own_folders():
    return [Path(os.environ[f"XDG_{kind}_HOME"], "usagetop") for kind in ("CACHE", "STATE", "DATA")]


def state_of(folder):
    """Of all but usagetop's own."""
    paths = (
        path
        for path in folder.rglob("*")
        if not any(own.parent == path or path.is_relative_to(own) for own in own_folders())
    )
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def archived(folder):
    """Its entries are compressed, which would hide a marker."""
    blobs = []
    for path in folder.glob("*"):
        if path.is_file() and path.read_bytes().startswith(b"SQLite"):
            with closing(sqlite3.connect(path)) as database:
                blobs += [zstd.decompress(data) for (data,) in database.execute("SELECT data FROM parts")]
    return blobs


def test_no_marker_reaches_an_output_a_metric_the_cache_or_the_archive_and_nothing_changes(home, planted, spawn):
    before, outputs = state_of(home.path), []
    rows = home.json()["sessions"]
    commands = [["--wide"], ["--json"], ["--once", "--csv"], ["--once", "--line"], ["doctor"], ["alerts", "--json"]]
    commands += [["report", "--by", "session", "--json"]]
    for command in commands + [["info", row["id"], *form] for row in rows for form in ([], ["--json"])]:
        done = home.run(*command)
        outputs.append((done.stdout + done.stderr).encode())
    outputs.append(spawn([USAGETOP, "stream"], stdin=subprocess.PIPE, stdout=subprocess.PIPE).stdout.readline())
    outputs += [Exporter(spawn).text().encode(), show_everything(home, time.time())]
    kept = [path.read_bytes() for folder in own_folders() for path in folder.rglob("*") if path.is_file()]
    entries = archived(own_folders()[-1])
    assert {row["harness"] for row in rows} == set(HARNESSES)
    assert len(entries) >= len(rows)
    assert [output for output in (*outputs, *kept, *entries) if MARKER.encode() in output] == []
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
    written = re.findall(rf'"({re.escape(str(home.path))}/[^"]*)", [^)]*O_(?:WRONLY|RDWR|CREAT)', calls)
    assert [path for path in written if not Path(path).is_relative_to(own_folders()[-1])] == []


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
