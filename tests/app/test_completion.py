"""The completion scripts, in the real shells."""

import os
import shutil
import subprocess

import pytest

from tests.support.home import USAGETOP, linux_only, needs

pytestmark = linux_only
TYPED = {
    "usagetop rep": "report",
    "usagetop --qui": "--quiet",
    "usagetop report --by bra": "branch",
    "usagetop --harness gem": "gemini",
    "usagetop guard unin": "uninstall",
}
# An interactive shell on a terminal of its own, which is the only place where it completes.
_DRIVER = r"""
zmodload zsh/zpty
zpty shell "$1"
zpty -w shell "$2"
shift 2
for typed in "$@"; do
    zpty -wn shell "$typed"$'\t\C-aecho DONE""\C-e ""END\n'
    zpty -r shell said '*DONEusagetop*END*'
    print -r -- "${said##*DONEusagetop}"
done
zpty -d shell
"""


@pytest.mark.parametrize(
    ("shell", "start", "setup"),
    [
        ("bash", "bash --norc -i", 'eval "$(usagetop completion bash)"'),
        ("zsh", "zsh -f -i", 'bindkey -e; autoload -U compinit; compinit -u -D; eval "$(usagetop completion zsh)"'),
    ],
)
def test_a_tab_completes(shell, start, setup):
    needs(shutil.which(shell) and shutil.which("zsh"), f"{shell} and zsh")
    done = run("zsh", "-f", "-c", _DRIVER, "driver", start, setup, *TYPED)
    assert [line.split()[-2] for line in done.splitlines() if "END" in line] == list(TYPED.values())


def test_fish_offers_the_same():
    needs(shutil.which("fish"), "fish")
    for typed, word in TYPED.items():
        offered = run("fish", "--no-config", "-c", f"usagetop completion fish | source; complete -C '{typed}'")
        assert [line.split("\t")[0] for line in offered.splitlines()] == [word]


def run(*argv):
    env = os.environ | {"PATH": f"{os.path.dirname(USAGETOP)}:{os.environ['PATH']}", "TERM": "xterm", "COLUMNS": "200"}
    return subprocess.run(argv, capture_output=True, text=True, env=env, timeout=60, check=True).stdout
