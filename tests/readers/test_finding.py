"""Where records are looked for."""

import os
import shutil
import sys

import pytest

from tests.support.home import Home, linux_only


def tokens(home, *arguments):
    return {row["id"]: row["usageStats"]["tokens24h"] for row in home.json(*arguments)["sessions"]}


def test_moved_folders_and_second_accounts_are_found(home, monkeypatch):
    sessions = [home.claude(root=root).call() for root in ("elsewhere", ".config/claude", ".claude-work")]
    sessions.append(home.codex(root="other").call())
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.path / "elsewhere"))
    monkeypatch.setenv("CODEX_HOME", str(home.path / "other"))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    assert tokens(home) == {session.id: 1000 for session in sessions}
    assert set(tokens(home, "--home", home.path)) == {session.id for session in sessions[1:3]}


def test_homes_roots_and_harnesses_can_be_chosen(home, tmp_path):
    other = Home(tmp_path / "Übung")
    here, there, extra = home.claude().call(), other.codex().call(), other.claude(root="extra").call()
    assert set(tokens(home, "--home", other.path, "--home", home.path)) == {here.id, there.id}
    assert set(tokens(home, "--home", other.path, "--home", home.path, "--harness", "Codex")) == {there.id}
    home.configure(f"[roots]\nclaude = ['{extra.root}']")
    assert set(tokens(home)) == {here.id, extra.id}


@linux_only
def test_links_loops_and_a_root_given_twice_count_each_file_once(home, tmp_path):
    session, outside = home.claude().call(), Home(tmp_path / "outside").claude().call(7)
    projects = session.root / "projects"
    for name, target in {
        "again": session.path.parent,
        "loop": projects,
        "up": home.path,
        "far": outside.path.parent,
    }.items():
        (projects / name).symlink_to(target)
    (tmp_path / "alias").symlink_to(home.path)
    assert tokens(home, "--home", home.path, "--home", tmp_path / "alias") == {session.id: 1000, outside.id: 7}


def test_a_thread_that_is_archived_and_compressed_counts_once(home):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    thread = home.codex().call()
    (thread.root / "archived_sessions").mkdir()
    shutil.copy(thread.path, thread.root / "archived_sessions")
    thread.path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(thread.path.read_bytes()))
    assert tokens(home) == {thread.id: 1000}
    shutil.rmtree(thread.root / "archived_sessions")
    thread.path.unlink()
    assert tokens(home) == {thread.id: 1000}


def test_codex_names_come_from_its_index(home):
    thread = home.codex().call()
    home.write(".codex/session_index.jsonl", {"id": thread.id, "thread_name": "Tune the ranking"})
    assert home.row(thread)["title"] == "Tune the ranking"


def test_nothing_found_lists_the_folders_and_is_no_error(home):
    shown = home.run("--once", "--check").stdout
    assert all(os.path.join("~", name) in shown for name in (".claude", ".codex", ".xum", ".mux", ".gemini"))
    assert "--home" in shown
    assert home.json()["sessions"] == []


@linux_only
def test_a_file_name_that_is_not_text_is_read(home):
    session = home.claude().call()
    os.rename(session.path.parent, os.fsencode(session.path.parent) + b"\xff")
    assert tokens(home) == tokens(home) == {session.id: 1000}
    assert home.json("report")["totals"]["tokens"] == 1000


def test_claude_desktops_and_xcodes_folders_are_found_on_every_systems_paths(home):
    parents = [".config", "Library/Application Support", "AppData/Roaming"]
    parents.append("AppData/Local/Packages/Claude_x1/LocalCache/Roaming")
    roots = [f"{parent}/Claude/local-agent-mode-sessions/a/b/local_1/.claude" for parent in parents]
    roots.append("Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig")
    sessions = [home.claude(root=root).call() for root in roots]
    sessions[0].root.with_name("audit.jsonl").write_bytes(sessions[0].path.read_bytes())
    assert tokens(home) == {session.id: 1000 for session in sessions}
