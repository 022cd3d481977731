"""What fills the context of the real Claude Code and Codex, and what a cap really saves them."""

import pytest

from tests.recorded.test_guard import both, result_of, storms
from tests.support.home import eventually

__all__ = ["storms"]

SHELLS = {"claude": {"Bash"}, "codex": {"exec_command", "exec"}}
CAPS = {"claude": ["--autocompact", "200k"], "codex": ["-c", "model_auto_compact_token_limit=200000"]}


@both
def test_the_running_tool_shows_and_the_parts_name_it(storms, home, harness):
    command = ["--command", "sleep 4", "--turns", 2, "--growth", 40_000]
    storm = storms.start(harness, "--subagents", 0, *command, flags=[])
    doing = eventually(
        lambda: (row := storms.row()) and row["activity"] and row["activity"]["tool"] and row["activity"], 60
    )
    assert (doing["kind"], doing["detail"]) == ("tool", "sleep") and doing["tool"] in SHELLS[harness]
    peak = result_of(storm)["peakContext"]
    info = home.json("info", storms.row()["id"])
    parts = info["contextParts"]
    assert sum(part["tokens"] for part in parts) == info["session"]["usageStats"]["contextTokens"] == peak
    assert parts[0]["source"] == doing["tool"] and parts[0]["tokens"] == pytest.approx(80_000, rel=0.05)
    assert [call["tools"] for call in info["calls"]] == [[], [doing["tool"]], [doing["tool"]]]


@pytest.mark.parametrize(
    ("harness", "turns", "growth"),
    [("claude", 30, 10_000), ("claude", 50, 12_000), ("codex", 52, 4_000)],
    ids=["claude", "claude, past its own compaction", "codex"],
)
def test_the_estimated_saving_is_within_15_percent_of_the_real_one(storms, home, harness, turns, growth):
    script = ["--subagents", 0, "--turns", turns, "--growth", growth, "--delay", 0]
    uncapped = storms.run(harness, *script, flags=[])
    row = storms.row()
    estimate = home.json("info", row["id"])["capSaving"]
    assert home.json("report")["capSaving"] == estimate
    capped = storms.run(harness, *script, flags=CAPS[harness])
    assert uncapped["scriptFinished"] and capped["scriptFinished"] and capped["compactions"] > uncapped["compactions"]
    assert estimate["tokens"] == pytest.approx(uncapped["tokens"] - capped["tokens"], rel=0.15)
    (under_cap,) = (each for each in home.json()["sessions"] if each["id"] != row["id"])
    saved = row["usageStats"]["costUsd24h"] - under_cap["usageStats"]["costUsd24h"]
    assert estimate["costUsd"] == pytest.approx(saved, rel=0.15)
