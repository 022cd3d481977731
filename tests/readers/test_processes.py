"""States and caps, from real processes."""

import json
import os
import shlex
import time

import pytest

from tests.support.home import badges, eventually

WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
LIMIT = "model_auto_compact_token_limit"


def cap(stats):
    return stats["autocompact"], stats["autocompactCap"], stats["compactsAt"]


def test_no_cap_is_none_and_after_a_kill_unknown(home, agent):
    process = agent(name="claude-sr2")
    session = home.claude().call(ago=90).call(0, 310_000).register(process)
    session.agent().call()
    row = home.row(session)
    assert (row["state"], row["pid"], row["usageStats"]["launcher"]) == ("busy", process.pid, "claude-sr2")
    assert cap(row["usageStats"]) == ("none", None, 367_000)
    assert badges(row) == {"NOCAP": "critical", "CTX": "warn"}
    assert row["alerts"][0]["action"] == f"Cap it in place: usagetop cap {session.id[:8]}"
    resume = f"cd /home/dev/shop && claude-sr2 --resume {session.id} --autocompact 200k"
    assert f'"{resume}"' in home.run("info", session.id, "--json").stdout
    process.kill()  # and not waited for: a zombie is dead too
    eventually(lambda: home.row(session)["state"] == "ended")
    row = home.row(session)
    assert (row["pid"], row["alerts"], row["usageStats"]["subagentsLive"]) == (None, [], 0)
    assert cap(row["usageStats"]) == ("unknown", None, None)


@pytest.mark.parametrize(
    ("arguments", "env", "settings", "expected", "source"),
    [
        (["--autocompact", "300k"], {}, {}, ("capped", 300_000, 267_000), "--autocompact"),
        (["--autocompact=300k"], {WINDOW: "200000"}, {}, ("capped", 200_000, 167_000), WINDOW),
        ([], {}, {"autoCompactWindow": 150_000}, ("capped", 150_000, 117_000), "settings.json"),
        (["--autocompact", "auto"], {}, {"autoCompactWindow": 150_000}, ("none", None, 367_000), "--autocompact"),
        (["--autocompact", "2m"], {}, {}, ("none", None, 967_000), "--autocompact"),
        ([], {"DISABLE_AUTO_COMPACT": "1", WINDOW: "200000"}, {}, ("none", None, None), "DISABLE_AUTO_COMPACT"),
        ([], {WINDOW: "300000"}, {"env": {WINDOW: "210000"}}, ("capped", 210_000, 177_000), "settings.json"),
        ([], {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "25"}, {}, ("capped", None, 245_000), "OVERRIDE"),
    ],
)
def test_claudes_cap_follows_its_precedence(home, agent, arguments, env, settings, expected, source):
    home.write(".claude/settings.json", settings)
    stats = home.stats(home.claude().call().register(agent(*arguments, env=env)))
    assert cap(stats) == expected
    assert stats["autocompactSource"].endswith(source)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ({}, {}),
        ({WINDOW: "900000"}, {}),
        ({"DISABLE_COMPACT": "1"}, {}),
        ({}, {"env": {WINDOW: "900000"}}),
        ({}, {"autoCompactEnabled": False}),
    ],
)
def test_the_resume_command_beats_whatever_decides_now(home, agent, env, settings):
    home.write(".claude/settings.json", settings)
    session = home.claude().call().register(agent(env=env))
    words = shlex.split(home.json("info", session.id)["resumeCommand"].partition(" && ")[2])
    variables = dict(word.split("=") for word in words[: words.index("claude")])
    resumed = home.claude().call().register(agent(*words[words.index("claude") + 1 :], env=env | variables))
    assert cap(home.stats(resumed))[:2] == ("capped", 200_000)


def test_a_settings_file_that_cannot_be_read_gives_unknown(home, agent):
    (home.path / ".claude/settings.json").mkdir(parents=True)
    session = home.claude().call(0, 310_000).register(agent())
    assert (home.stats(session)["autocompact"], badges(home.row(session))) == ("unknown", {"CTX": "warn"})


def test_a_cap_written_after_the_start_is_not_believed(home, agent):
    session = home.claude().call().register(agent())
    os.utime(home.write(".claude/settings.json", {"autoCompactWindow": 150_000}), (time.time() + 60,) * 2)
    assert home.stats(session)["autocompact"] == "unknown"


def test_the_default_rises_to_twice_a_large_first_call(home, agent):
    assert cap(home.stats(home.claude().call(0, 310_000).register(agent()))) == ("none", None, 620_000)


def test_a_looser_cap_is_pointed_out(home, agent):
    session = home.claude().call().register(agent("--autocompact", "600k"))
    assert "looser than the default" in home.run("info", session.id).stdout


def test_a_reused_pid_is_not_the_session(home, agent):
    assert home.row(home.claude().call().register(agent(), procStart="1"))["state"] == "ended"


def test_ended_needs_evidence(home, agent):
    session = home.claude().call()
    assert home.row(session)["state"] == "unknown"
    session.register(agent(), pidDomain="linux:another-machine:pid:[1]")
    assert home.row(session)["state"] == "unknown"
    next((session.root / "sessions").iterdir()).unlink()
    assert home.row(session)["state"] == "ended"


def test_a_living_process_has_a_row_with_old_records_or_none(home, agent):
    silent, new = home.claude().call(9000, ago=300_000), home.claude()
    os.utime(silent.path, (time.time() - 300_000,) * 2)
    silent.register(agent(), "idle")
    new.register(agent(), "waiting")
    assert (home.stats(silent)["contextTokens"], home.stats(silent)["tokens24h"]) == (9000, 0)
    assert (home.row(new)["state"], home.stats(new)) == ("waiting", None)


def test_a_past_moment_sees_no_process(home, agent):
    row = home.row(home.claude().call(ago=200).register(agent()), "--at", "1m")
    assert (row["pid"], row["usageStats"]["launcher"], row["usageStats"]["autocompact"]) == (None, None, "unknown")


@pytest.mark.parametrize(
    ("arguments", "config", "expected"),
    [
        ([], "", ("none", None, 244_800)),
        ([], f"{LIMIT} = 50_000", ("capped", 50_000, 50_000)),
        (["--config", f"{LIMIT}=90000"], f"{LIMIT} = 50_000", ("capped", 90_000, 90_000)),
        (["--config", f"{LIMIT}=900000"], "", ("none", None, 244_800)),
        ([], "broken = [", ("unknown", None, None)),
    ],
)
def test_codex_is_found_by_its_lock(home, agent, arguments, config, expected):
    home.write(".codex/config.toml", config)
    thread = home.codex().call()
    process = agent(*arguments, name="codex", **thread.lock())
    row = home.row(thread)
    assert (row["state"], row["pid"], cap(row["usageStats"])) == ("busy", process.pid, expected)
    process.communicate()
    assert home.row(thread)["state"] == "ended"


def test_configuration_decides_for_gemini(home):
    gemini = home.gemini().call()
    assert home.stats(gemini)["autocompact"] == "none"
    home.write(".gemini/settings.json", "// mine\n" + json.dumps({"model": {"compressionThreshold": 0.25}}))
    assert cap(home.stats(gemini))[:2] == ("capped", 262_144)
