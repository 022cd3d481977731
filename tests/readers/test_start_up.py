"""What a run loads of the readers."""

import subprocess
import sys

_RUN = "import sys; from usagetop.app.lifetime import run; run(['--json'], 0); print(*sys.modules, file=sys.stderr)"


def loaded():
    modules = subprocess.run([sys.executable, "-c", _RUN], capture_output=True, text=True, check=True).stderr.split()
    return {name.rpartition(".")[2] for name in modules if name.startswith("usagetop.readers.")}


def test_a_repeat_run_loads_no_parser_and_no_policies(home):
    home.claude().call()
    home.codex().call()
    parsers = {"transcript", "rollout", "records", "programs", "tail"}
    assert parsers <= loaded()
    assert not loaded() & {*parsers, "policies"}
