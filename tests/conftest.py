import os
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=1500)
settings.load_profile("quick")

_OF_THE_USER = (
    "XDG_",
    "CLAUDE",
    "CODEX",
    "XUM_",
    "MUX_",
    "OPENCODE",
    "GEMINI",
    "COPILOT",
    "PI_",
    "QWEN",
    "KIMI",
    "KILO",
    "CLINE",
    "APPDATA",
    "LOCALAPPDATA",
    "DISABLE_",
    "TMUX",
    "NO_COLOR",
    "COL",
    "VTE_",
    "TERM_PROGRAM",
    "PYTHONUNBUFFERED",
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the real home, or a variable that points to one."""
    for name in [name for name in os.environ if name.startswith(_OF_THE_USER)]:
        monkeypatch.delenv(name)
    made = Home(tmp_path / "home")
    monkeypatch.setenv("HOME", str(made.path))
    monkeypatch.setenv("USERPROFILE", str(made.path))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("LC_TERMINAL", "iTerm2")  # so that no notification reaches the real desktop
    for kind in ("cache", "config", "state"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(tmp_path / kind))
    monkeypatch.setenv("XDG_DATA_HOME", str(made.path / ".local" / "share"))  # some harnesses keep their records there
    if hasattr(time, "tzset"):
        time.tzset()
    return made


@pytest.fixture
def spawn():
    """Starts processes that end with the test."""
    started = []

    def start(argv, **options):
        started.append(subprocess.Popen(argv, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def agent(spawn):
    """A real process with an agent's name, arguments and environment."""
    if sys.platform != "linux":
        pytest.skip("the stand-in for an agent is made for Linux")

    def start(*arguments, name="claude", env=None, **options):
        argv = [name, "-c", "echo; read line", "agent", *arguments]
        pipe = subprocess.PIPE
        process = spawn(argv, executable="/bin/sh", env=env or {}, stdin=pipe, stdout=pipe, **options)
        process.stdout.readline()
        return process

    return start
