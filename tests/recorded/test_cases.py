import json
import shlex
import subprocess
import sys

import pytest

from tests.support.home import SHARED, USAGETOP
from tests.support.monitoring import Exporter, Prometheus
from tests.support.pilot import dashboard


def check(*cases):
    argv = [sys.executable, SHARED / "tools/check_cases.py", "--run", shlex.quote(USAGETOP), *cases]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def generate(folder, size):
    subprocess.run([sys.executable, SHARED / "tools/make_home.py", folder, "--size", size], check=True)
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("folder", ["cases", "cases-field", "cases-more"])
def test_every_case_is_exact(folder):
    cases = sorted(path.parent for path in (SHARED / folder).glob("*/expected.json"))
    assert cases
    check(*cases)


def test_a_month_is_exact(home, tmp_path):
    expected = generate(tmp_path / "month", "month")
    check(tmp_path / "month")
    assert home.json("report", "--home", tmp_path / "month/home")["totals"]["tokens"] == expected["lifetimeTokens"]


async def test_the_four_deputies_lead_the_first_screen(tmp_path):
    generate(tmp_path / "small", "small")
    async with dashboard("--home", tmp_path / "small/home") as user:
        await user.sees("4 flagged")
        top = next(y for y, line in enumerate(user.lines) if "SESSION" in line) + 1
        assert [{"CTX", "SUBS", "BURN"} <= set(line.split()) for line in user.lines[top : top + 5]] == [True] * 4 + [
            False
        ]


def test_prometheus_fires_for_the_four_deputies(spawn, tmp_path):
    deputies = set(generate(tmp_path / "small", "small")["alerts"])
    assert len(deputies) == 4
    assert Prometheus(spawn, tmp_path, Exporter(spawn, "--home", tmp_path / "small/home")).runaways() == deputies
