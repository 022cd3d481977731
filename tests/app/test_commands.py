"""The command line, and the settings file."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import time

import pytest
from rich.cells import cell_len

from tests.support.home import USAGETOP, linux_only


def test_the_tables_have_their_columns(home):
    session = home.claude(title="Fix the cart").call(0, 310_000)
    session.agent().call(0, 1_000_000)
    short, wide = (home.run(*options).stdout.splitlines() for options in ([], ["--once", "--wide"]))
    assert short[0].split() == ["ALERTS", "SESSION", "CTX", "SUBS", "$24H", "LAST"]
    assert short[1].split() == ["▲", "CTX", "Fix", "the", "cart", "310k", "1/1", "$0.66", "now"]
    assert wide[0].split()[-8:] == ["LAUNCHER", "CAP", "CTX", "CMP", "SUBS", "TOK24H", "$24H", "LAST"]
    assert wide[1].split()[-11:] == ["claude", "opus-4-7", "?", "?", "?", "310k", "0", "1/1", "1.3M", "$0.66", "now"]


def test_hostile_titles_stay_text_and_aligned(home):
    for title in ("fix [/tmp/x] [bold]", "a\x1b[31m\x9b2J\nb\u202e", "注文を直す 🛒", "plain"):
        home.claude(title=title).call()
    shown = home.run("--once").stdout
    assert "fix [/tmp/x] [bold]" in shown
    assert not set(shown) & set("\x1b\x9b\u202e")
    assert len({cell_len(line) for line in shown.splitlines()[:5]}) == 1


def test_fields_picks_from_each_session(home):
    session = home.claude().call(100_000)
    picked = json.loads(home.run("--once", "--fields", "id, usageStats.costUsd24h").stdout)
    assert picked["sessions"] == [{"id": session.id, "usageStats": {"costUsd24h": 0.5}}]
    assert "'cost'" in home.run("--fields", "cost", code=2).stderr


def test_a_deadline_gives_null_and_the_next_call_goes_on(home):
    for _ in range(6):
        home.claude().call()
    known = []
    while len(known) < 30 and 6 not in known:
        document = home.json("--deadline", "1ms")
        tokens = [row["usageStats"]["tokens24h"] for row in document["sessions"]]
        assert set(tokens) <= {None, 1000}
        assert bool(document["problems"]) == (None in tokens)
        known.append(tokens.count(1000))
    assert known[0] < known[-1] == 6


def test_info_finds_by_id_or_title_and_says_why_not(home):
    cart, _ = home.claude(title="Fix the cart").call(), home.claude(title="Fix the login").call()
    parent = cart.agent("Parent").call(ago=90)
    cart.agent("Child", parent).call()
    assert home.json("info", cart.id[:6])["session"]["id"] == home.json("info", "THE CART")["session"]["id"] == cart.id
    shown = home.run("info", "Fix the cart").stdout
    assert re.search(r"└ Parent .*\n  └ Child ", shown)
    assert "Cache hit rate" in shown
    assert "matches 2 sessions" in home.run("info", "Fix", code=1).stderr
    assert "No session" in home.run("info", "nothing", code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--line", "--csv"], 2, "give one of them"),
        (["report", "--by", "day,day"], 2, "two different ones"),
        (["report", "--by", "project,colour"], 2, "'colour' is not one of"),
        (["report", "--since", "soon"], 2, "is not a day"),
        (["alerts", "--since", "2900-01-01"], 2, "still to come"),
        (["--host", "a", "alerts"], 2, "this machine only"),
        (["completion", "csh"], 2, "invalid choice"),
        (["--at", "soon"], 2, "'soon' is not a time"),
        (["--at", "25:00"], 2, "'25:00' is not a time"),
        (["--deadline", "5"], 2, "750ms"),
        (["--harness", "vim"], 2, "claude"),
        (["--home", "missing"], 1, "missing is not a folder"),
        (["--config", "missing.toml"], 1, "missing.toml"),
        (["--host=-oProxyCommand=x"], 2, "not a host name"),
        (["report", "--tz", "Mars"], 2, "time zone"),
        (["report", "--since", "1d", "--until", "2001-01-01"], 2, "is after"),
    ],
)
def test_bad_usage_names_the_cause(home, arguments, code, said):
    assert said in home.run(*arguments, code=code).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "[thresholds]\ncontext_warn = 99999999999999999999999",
            "`thresholds.context_warn`: expected a whole number <=",
        ),
        ("[thresholds]\ncost_1h_warn = 99999999999999999999999", "`thresholds.cost_1h_warn`: expected a number <="),
        ("[budgets]\nday = 0", "`budgets.day`: expected a number >"),
        ("[budgets]\nprojects.shop.mnth = 5", 'unknown key `budgets.projects."shop".mnth`; did you mean `month`'),
        ("them = 'dark'", "unknown key `them`; did you mean `theme`"),
        ("theme = 'pink'", "`theme`: 'pink'"),
        ("[thresholds]\ncontext_wrn = 5", "`thresholds.context_wrn`"),
        ("[thresholds]\ncontext_warn = '250k'", "`thresholds.context_warn`: expected a whole number"),
        ("[thresholds]\ncost_1h_warn = -1", "`thresholds.cost_1h_warn`"),
        ("[prices.a]\ninput = 1\noutput = 1\n[prices.b]\ninput = 1", '`prices."b"`'),
        ("[roots]\nclod = ['/x']", "`roots.clod`"),
        ("hosts = 'one'", "`hosts`"),
        ("alert_command = 'say \"half'", "`alert_command`"),
        ("version = 2", "upgrade"),
        ("theme = ", "line 1"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_wrong_setting_is_named(home, text, said):
    path = home.configure(text + "\n")
    message = home.run("--once", code=1).stderr
    assert said in message
    assert str(path) in message


def test_settings_of_format_1_open_however_they_are_saved(home):
    session = home.claude().call()
    text = 'version = 1\r\n  Theme = "Light"\r\n[Thresholds]\r\nCONTEXT_WARN=900  # mine\r\n'
    home.configure("").write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert home.row(session)["alerts"][0]["badge"] == "CTX"
    home.configure("").write_bytes(text.encode("utf-16"))
    assert "save it as UTF-8" in home.run("--once", code=1).stderr


def test_help_has_examples_and_the_version_shows(home):
    assert "usagetop info 3f2a" in home.run("--help").stdout
    assert "--by" in home.run("report", "--help").stdout
    assert re.fullmatch(r"usagetop \d+\.\d+\.\d+\n", home.run("--version").stdout)


@pytest.mark.parametrize("arguments", [["--once"], ["--json"], ["info", "cart"], ["report"]])
def test_headless_paths_import_no_textual_and_no_watcher(home, arguments):
    home.claude(title="cart").call()
    imported = home.run(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "usagetop.store.store" in imported
    assert not re.search(r"\b(textual|watchdog|httpx2?)\b", imported)


@linux_only
@pytest.mark.parametrize("arguments", [["--once", "--check"], ["--json", "--check"], ["report", "--csv"], ["stream"]])
def test_a_closed_pipe_ends_it_quietly(home, arguments):
    home.claude().call(0, 300_000)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [USAGETOP, *arguments], stdin=subprocess.DEVNULL, stdout=writer, stderr=subprocess.PIPE, timeout=60
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (3 if "--check" in arguments else 0, b"")


def test_doctor_lists_folders_files_prices_and_fixes(home):
    home.claude().call(model="mystery").add(b"junk\n")
    said = home.run("doctor").stdout
    for part in (
        "1 file read",
        f"found      {home.path / '.claude'}",
        "unpriced: mystery",
        "file events",
        "→ The rest is",
    ):
        assert part in said


@pytest.mark.skipif(sys.platform == "win32", reason="the demo has no processes there")
def test_the_demo_plays_the_incident_and_cleans_up(home, tmp_path):
    (tmp_path / "temporary").mkdir()
    rows = home.json("--demo", env=os.environ | {"TMPDIR": str(tmp_path / "temporary")})["sessions"]
    assert all({"NOCAP", "CTX", "SUBS"} <= {alert["badge"] for alert in row["alerts"]} for row in rows[:4])
    assert not list((tmp_path / "temporary").iterdir())
    assert not any(os.path.exists(f"/proc/{row['pid']}") for row in rows if row["pid"])


def test_the_statusline_shows_its_session_and_keeps_the_limits(home, agent):
    session = home.claude(root="moved").call(ago=90).call(0, 310_000).register(agent())
    home.configure(f"[roots]\nclaude = '{session.root}'")
    assert home.json()["limits"] == []
    limits = {"five_hour": {"used_percentage": 42.5, "resets_at": time.time() + 600}, "seven_day": None}
    status = json.dumps({"session_id": session.id, "transcript_path": str(session.path), "rate_limits": limits})
    line = home.run("statusline", input=status, env=os.environ | {"NO_COLOR": "1"}).stdout
    assert line == "ctx 310k/367k · cap none · $0.16 in 24 h · NOCAP CTX\n"
    assert [(each["harness"], each["windowMinutes"], each["usedPercent"]) for each in home.json()["limits"]] == [
        ("claude", 300, 42.5)
    ]
    assert '"statusLine"' in home.run("statusline").stdout
    assert "not Claude Code's status" in home.run("statusline", input="{", code=1).stderr
    assert not (session.root / "settings.json").exists()


def test_codex_limits_are_the_newest_reading(home):
    home.codex().call().limits(80, 20, ago=900)
    home.codex().call().limits(85, 21, ago=300)
    assert [(limit["windowMinutes"], limit["usedPercent"]) for limit in home.json()["limits"]] == [
        (300, 85),
        (10_080, 21),
    ]
    said = r"codex 5h 85%, full at about .*, resets in \d+[mh] · week 21%, resets in \dd \(5m ago\)"
    assert re.search(said, home.run("--once").stdout)


def test_the_statusline_agrees_with_the_table_on_forks_and_old_subagents(home):
    source = home.claude().call(100_000, id="shared", ago=900)
    fork = home.claude().call(100_000, id="shared", ago=800).call(20_000)
    old = home.claude()
    old.add(old.prompt(ago=40)).call(20_000, version="2.0.76")
    agent = home.claude(id=old.id, path=old.path.with_name("agent-a1.jsonl"))
    agent.add(agent.prompt()).call(40_000, version="2.0.76")
    for session, cost in ((fork, 0.1), (old, 0.3), (source, 0.5)):
        status = json.dumps({"session_id": session.id, "transcript_path": str(session.path)})
        assert f"${cost:.2f}" in home.run("statusline", "--no-cache", input=status).stdout
        assert home.stats(session, "--no-cache")["costUsd24h"] == pytest.approx(cost)


def test_line_csv_and_quiet_serve_a_script(home):
    assert home.run("--line").stdout == "0 sessions · $0.00/h · $0.00 in 24 h\n"
    assert home.run("--quiet").stdout == ""
    home.claude().call(model="mystery")
    assert home.run("--once", "--quiet", code=4).stderr == ""
    home.claude(title="=1+1").call(0, 300_000)
    assert (
        home.run("--once", "--line").stdout == "2 sessions · 1 flagged · CTX · ≥$0.15/h · ≥$0.15 in 24 h · 1 problem\n"
    )
    flagged, unpriced = csv.DictReader(io.StringIO(home.run("--csv", "--check", code=3).stdout))
    assert (flagged["title"], flagged["alerts"], flagged["costUsd24h"]) == ("'=1+1", "CTX:warn", "0.150000")
    assert (unpriced["costUsd24h"], unpriced["unpricedModels"]) == ("", "mystery")
    assert home.run("--quiet", code=3).stdout == ""


@pytest.mark.parametrize("off", ["inf", "1e30", "9" * 18])
def test_a_threshold_that_nothing_reaches_switches_its_alert_off(home, off):
    home.claude().call(0, 300_000, out=1_200_000)
    assert {episode["badge"] for episode in home.json("alerts")["episodes"]} == {"BURN", "CTX"}
    home.configure(f"[thresholds]\ncost_1h_warn = {off}\ncontext_warn = {off}")
    home.run("--once", "--check")
    assert home.json("alerts")["episodes"] == []
