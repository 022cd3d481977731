import pytest

from usagetop.readers.io.programs import program_of, program_of_words


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("pytest -k SECRET", "pytest"),
        ("ls", "ls"),
        ("cd /a/b && npm test", "npm"),
        ("cd 'SECRET dir'; tail -f SECRET", "tail"),
        ("cd SECRET", "cd"),
        ("cd SECRET; source SECRET && KEY=SECRET make SECRET", "make"),
        ("  KEY=SECRET OTHER='a SECRET' ./bin/deploy.sh SECRET", "deploy.sh"),
        ('KEY="$(cat SECRET file)" make', "make"),
        ("KEY=a\\ SECRET make", "make"),
        ("export KEY=SECRET && source .venv/bin/activate && python3 x.py", "python3"),
        ("bash -lc 'cd x && cargo build'", "cargo"),
        ('/bin/zsh -l -c "KEY=\\"a SECRET\\" go test"', "go"),
        ("bash SECRET.sh -c SECRET", "bash"),
        ("sudo -u SECRET timeout -k 1 5 env -i A=SECRET nice -n 5 curl SECRET", "curl"),
        ("sudo --prompt SECRET ls", "sudo"),
        ("command -v SECRET", "command"),
        ("# SECRET plan\ngit status", "git"),
        ("(cd x && make) 2>&1 | tee SECRET", "make"),
        ("> SECRET 2>SECRET cat", "cat"),
        ("for f in SECRET a; do wc $f; done", "wc"),
        ("while ! curl SECRET; do sleep 1; done", "curl"),
        ("python3 - <<'E'\nSECRET\nE", "python3"),
        ("$env:KEY = 'SECRET'; Get-Content SECRET", "Get-Content"),
        ('& "C:\\Program Files\\Git\\git.exe" log', "git"),
        ("powershell.exe -NoProfile -Command 'rg SECRET'", "rg"),
        ("$SECRET run", None),
        ("KEY=SECRET", None),
        ("KEY=(a SECRET) ; ls", None),
        ("KEY=`cat SECRET` ls", None),
        ('KEY="$(echo "a SECRET b")" ls', None),
        ("KEY='never closed SECRET", None),
        ("KEY=" + "x" * 5000 + " SECRET", None),
        ("source /dev/stdin <<E\nSECRET\nE", "source"),
        ("secret = 1", None),
        ("https://host/SECRET", None),
        ("", None),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_only_the_program_is_named(command, program):
    assert program_of(command) == program


def test_a_command_may_come_as_its_words():
    assert program_of_words(["bash", "-lc", "A=SECRET pytest -q"]) == "pytest"
    assert program_of_words(["/usr/bin/git", "log"]) == "git"
    assert program_of_words([]) is None
