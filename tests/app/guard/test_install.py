"""Installing and removing the hooks loses nothing."""

import json
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.app.guard.test_hook import guard_folder
from tests.support.home import USAGETOP, linux_only
from usagetop.app.errors import UserError
from usagetop.app.guard.json_text import JsonText
from usagetop.app.guard.settings_file import SettingsFile
from usagetop.readers.io.processes import START_SLACK_SECONDS

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint usagetop hook"}]}
SETTINGS = {"zeta": 1.50, "hooks": {"PreToolUse": [THEIRS], "PostToolBatch": []}, "name": "naïve", "big": 2**70}
AS_SAVED = {
    "usual": json.dumps(SETTINGS, indent=2) + "\n",
    "one line": json.dumps(SETTINGS, separators=(",", ":")),
    "Windows": "\ufeff" + json.dumps(SETTINGS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    "empty": "{}",
    "twice": '{"hooks": 1, "price": 1.50e0, "hooks": {}}',
}


def saved(home, text, name=".claude/settings.json"):
    path = home.write(name, "")
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_second_install_changes_nothing_and_uninstall_gives_back_every_byte(home, text):
    path = saved(home, text)
    assert "hook claude" in home.run("guard", "install", code=2).stdout and path.read_bytes() == text.encode()
    home.run("guard", "install", "--yes")
    installed = path.read_bytes()
    values = json.loads(installed)
    assert set(values["hooks"]) == {"UserPromptSubmit", "PreToolUse", "PostToolBatch", "SubagentStart"}
    assert "statusline" in values["statusLine"]["command"]
    assert "already" in home.run("guard", "install").stdout and path.read_bytes() == installed
    assert [backup.read_bytes() for backup in (guard_folder() / "backups").iterdir()] == [text.encode()]
    home.run("guard", "uninstall", "--yes")
    assert path.read_bytes() == text.encode()


def test_uninstall_keeps_what_was_added_since_and_removes_a_file_of_its_own(home):
    path = saved(home, '{"statusLine": {"type": "command", "command": "usagetop statusline"}}')
    (home.path / ".codex").mkdir()
    home.run("guard", "install", "--yes")
    values = json.loads(path.read_text())
    values["hooks"]["PreToolUse"][0]["hooks"] += THEIRS["hooks"]
    path.write_text(json.dumps(values | {"model": "opus"}))
    home.run("guard", "uninstall", "--yes")
    left = json.loads(path.read_text())
    assert left["hooks"] == {"PreToolUse": [{"matcher": "Agent|Task|Workflow", "hooks": THEIRS["hooks"]}]}
    assert (left["model"], left["statusLine"]["command"]) == ("opus", "usagetop statusline")
    assert list((home.path / ".codex").iterdir()) == []


@linux_only
def test_a_link_and_a_mode_are_kept_and_the_backup_is_private(home):
    real = saved(home, "{}", "dotfiles/claude.json")
    real.chmod(0o640)
    link = home.path / ".claude/settings.json"
    link.parent.mkdir()
    link.symlink_to(real)
    home.run("guard", "install", "--yes", "--no-statusline")
    assert (
        link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and list(json.loads(real.read_text())) == ["hooks"]
    )
    assert [each.stat().st_mode & 0o777 for each in (guard_folder() / "backups").iterdir()] == [0o600]
    assert os.listdir(real.parent) == [real.name]


@pytest.mark.parametrize(
    "text",
    [
        '{"key": "SECRET",}',
        "// note\n{}",
        "[]",
        '{"hooks": []}',
        '{"hooks": {"PreToolUse": {}}}',
        b"\xff\xfe{\0}\0",
        '{"a":' * 10**5,
    ],
    ids=range(7),
)
def test_a_file_that_is_not_understood_is_left_alone(home, text):
    path = saved(home, text)
    before = path.read_bytes()
    message = home.run("guard", "install", "--yes", code=1).stderr
    assert str(path) in message and "left alone" in message and "SECRET" not in message
    assert path.read_bytes() == before


def test_a_change_between_the_plan_and_the_yes_is_noticed(home):
    path = saved(home, '{"a": 1}')
    file = SettingsFile(str(path), "json", str(guard_folder()), may_be_copied=True)
    file.set(("b",), 2)
    path.write_text('{"a": 3}')
    with pytest.raises(UserError, match="meanwhile"):
        file.save()
    assert path.read_text() == '{"a": 3}'


@linux_only
def test_the_installed_line_survives_a_downgrade_and_status_tells(home, tmp_path):
    path = saved(home, "{}")
    program = tmp_path / "it's here" / "usagetop"
    program.parent.mkdir()
    program.symlink_to(USAGETOP)
    subprocess.run([program, "guard", "install", "--yes"], check=True, capture_output=True)
    command = json.loads(path.read_text())["hooks"]["PostToolBatch"][0]["hooks"][0]["command"]
    assert ": in force" in home.run("guard", "status").stdout and "Claude Code: in force" in home.run("doctor").stdout
    program.unlink()
    assert subprocess.run(command, shell=True, input=b"{}", capture_output=True).returncode == 0
    assert "does not run" in home.run("guard", "status", code=1).stdout
    program.write_text(f"#!{sys.executable}\nopen({str(tmp_path / 'ran')!r}, 'w')\nraise SystemExit(2)")
    program.chmod(0o755)
    assert "not tried" in home.run("guard", "status", "--home", home.path, code=1).stdout
    assert not (tmp_path / "ran").exists()
    assert subprocess.run(command, shell=True, input=b"{}", capture_output=True).returncode == 0
    assert "without the guard" in home.run("guard", "status", code=1).stdout
    home.run("guard", "install", "--yes")
    assert (
        "it's here" not in path.read_text().replace("'\\\"'\\\"'", "'") and path.read_text().count("hook claude") == 4
    )
    home.run("guard", "status")


def test_status_knows_what_makes_a_harness_skip_the_hooks(home):
    saved(home, '{"disableAllHooks": true}')
    config = saved(home, 'model = "gpt-5.5"\n', ".codex/config.toml")
    assert "not installed" in home.run("guard", "status").stdout
    assert "trust" in home.run("guard", "install", "--yes").stdout and config.read_text() == 'model = "gpt-5.5"\n'
    key = json.dumps(f"{config.with_name('hooks.json')}:pre_tool_use:0:0")
    config.write_text(f'[hooks.state.{key}]\ntrusted_hash = "sha256:of another hook"\n')
    for said in (home.run("guard", "status", code=1).stdout, " ".join(home.run("doctor").stdout.split())):
        assert said.count("not in force") == 2 and "disableAllHooks" in said
        assert "not trusted UserPromptSubmit and PreToolUse" in said


def test_a_running_sessions_cap_stays_known(home, agent):
    saved(home, '{"autoCompactWindow": 300000}')
    session = home.claude().call().register(agent())
    time.sleep(START_SLACK_SECONDS + 0.5)
    home.run("guard", "install", "--yes")
    assert home.stats(session)["autocompactCap"] == 300_000


def test_comments_stay_with_their_lines():
    text = '{\n  // first\n  "a": [1, /* one */ 2,], // "b": {\n  "url": "http://x" // last\n}\n'
    document = JsonText(text, allows_comments=True)
    document.set(["b"], {"c": 1})
    document.append(["a"], 3)
    assert '"http://x", // last\n  "b": {\n    "c": 1\n  }\n}' in document.text
    assert document.values() == {"a": [1, 2, 3], "url": "http://x", "b": {"c": 1}}
    document.remove(["b"])
    document.remove(["a", 2])
    assert document.text == text


VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | st.text('a"\\/,:{}[] é\n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('ab"/', max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.dictionaries(st.text("abc/", max_size=2), VALUES, max_size=4), VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_any_key_comes_and_goes_alone(values, added, indent):
    text = json.dumps(values, indent=indent)
    document = JsonText(text, allows_comments=False)
    document.set(["new"], added)
    assert document.values() == values | {"new": added}
    document.remove(["new"])
    assert document.text == text
    for key in list(values):
        document.remove([key])
        del values[key]
        assert document.values() == values
