"""Through the command: what Codex and Gemini CLI are doing is shown, and no tool's argument or result."""

import os
from pathlib import Path


def test_the_running_program_is_shown_and_no_argument_or_result(home):
    codex = home.codex().event("user_message", message="MARKER").tool("exec_command", {"cmd": "cat MARKER"}).call()
    codex.result("MARKER").script("await tools.exec_command({cmd: 'KEY=MARKER pytest MARKER'})", ago=9).call(
        9000, ago=9
    )
    home.write(".codex/session_index.jsonl", {"id": codex.id, "thread_name": "MARKER"})
    gemini = home.gemini().message("user", [{"text": "MARKER"}], ago=40)
    done = gemini.tool("web_fetch", {"prompt": "MARKER"}, "success", "MARKER")
    pending = gemini.tool("run_shell_command", {"command": "cd MARKER && make MARKER"})
    gemini.add(gemini.reply() | {"toolCalls": [done, pending]})
    assert [home.row(each)["activity"]["detail"] for each in (codex, gemini)] == ["pytest", "make"]
    commands = [["--wide"], ["--json"], ["doctor"], ["report", "--by", "session"]]
    commands += [["info", each.id, *form] for each in (codex, gemini) for form in ([], ["--json"])]
    outputs = [home.run(*command).stdout.encode() for command in commands]
    kept = [Path(os.environ[f"XDG_{kind}_HOME"], "usagetop") for kind in ("CACHE", "STATE", "DATA")]
    outputs += [path.read_bytes() for folder in kept for path in folder.rglob("*") if path.is_file()]
    assert len(outputs) > len(commands)
    assert not any(b"MARKER" in output for output in outputs)
