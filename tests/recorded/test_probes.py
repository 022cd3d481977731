"""The cap logic and the prices, against what the real programs said."""

import json
import re
import shlex
import time

import pytest

from tests.support.home import SHARED
from usagetop.readers.harnesses.claude import caps as claude_caps
from usagetop.readers.harnesses.claude import settings as claude_settings
from usagetop.readers.harnesses.codex import caps as codex_caps
from usagetop.readers.presence import Facts

CLAUDE_FILES = {
    "user": ".claude/settings.json",
    "userlocal": ".claude/settings.local.json",
    "global": ".claude.json",
    "project": "shop/.claude/settings.json",
    "local": "shop/.claude/settings.local.json",
    "managed": "etc/managed-settings.json",
    "dropin": "etc/managed-settings.d/10-x.json",
}
SIZES = {"k": 1000, "m": 1_000_000}


def probes(name):
    path = SHARED / "probes" / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else [None]


@pytest.mark.parametrize(
    "probe", [each for each in probes("claude/probes.jsonl") if not each or "rejected" not in each["says"]]
)
def test_claude(home, probe):
    for name, content in probe["files"].items():
        home.write(CLAUDE_FILES[name], content)
    named = re.search(r"for (\w+) ([\d.]+)", probe["says"])
    requested = dict(zip(probe["args"], probe["args"][1:], strict=False)).get("--model", "")
    model = f"claude-{named[1].lower()}-{named[2].replace('.', '-')}" if named else requested or "claude-opus-5"
    root, cwd, managed = (str(home.path / name) for name in (".claude", "shop", "etc"))
    sources = claude_settings.Sources(root, {}, managed)
    setup = claude_settings.gather(["claude", *probe["args"]], probe["env"], sources, cwd, time.time())
    cap, window = claude_caps.resolve(
        setup, Facts("s", model=model, version=probe["version"], requested_model=requested)
    )
    chosen = re.search(r": ([\d.]+)([km]) tokens \(from", probe["says"])
    size = chosen and round(float(chosen[1]) * SIZES[chosen[2]])
    if size and size < window and "[off]" not in probe["says"]:
        assert (cap.mode, cap.tokens) == ("capped", size)
    elif cap.mode != "none":
        assert (cap.mode, cap.source.split()[0]) == ("capped", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
    if (measured := probe.get("compacts_at", 0)) is None:
        assert cap.compacts_at is None
    elif measured:  # in steps of 1000, and blind below 25000
        assert measured - 1000 < max(cap.compacts_at, 25_000) <= measured


@pytest.mark.parametrize("probe", [each for each in probes("codex/caps.jsonl") if not each or each["exit"] == 0])
def test_codex(home, probe):
    cwd = home.path / "work/shop"
    trust = f'\n[projects."{cwd}"]\ntrust_level = "trusted"' if probe["trusted"] else ""
    home.write(".codex/config.toml", probe["user_config"] + trust)
    for path, content in probe["files"].items():
        home.write(path.removeprefix("/home/dev").lstrip("/"), content)
    argv = [
        "codex",
        *shlex.split(probe["before_exec"], posix=False),
        "exec",
        *shlex.split(probe["after_exec"], posix=False),
    ]
    layers = codex_caps.gather(
        argv, str(home.path / ".codex"), str(cwd), time.time(), "0.177.4", str(home.path / "etc/codex")
    )
    cap = codex_caps.resolve(layers, int(probe["reported_window"]))
    assert cap.mode != "unknown"
    assert (cap.compacts_at is not None and probe["total_tokens"] >= cap.compacts_at) == probe["compacted"]


@pytest.mark.parametrize("probe", probes("claude/prices.jsonl"))
def test_claudes_own_prices(home, probe):
    session = home.claude().call(
        10_000,
        10_000,
        20_000,
        10_000,
        model=probe["model"],
        usage={"cache_creation": {"ephemeral_1h_input_tokens": 10_000}},
    )
    rates = [bucket["costUsd"] * 100 for bucket in home.json("info", session.id)["buckets"]]
    names = ("input", "cache_read", "cache_write_5m", "cache_write_1h", "output")
    assert rates == pytest.approx([probe[name] for name in names])
