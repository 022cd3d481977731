"""The entry point. It imports nothing until it knows the command, since an agent waits for each hook."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        from usagetop.app.commands.hook import answer

        answer(sys.argv[2:])
    from usagetop.app.lifetime import run_and_exit

    run_and_exit()
