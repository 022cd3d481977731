"""The entry point. It imports nothing until it knows the command, since an agent waits for each hook."""


def main() -> None:
    from usagetop.app.lifetime import run_and_exit

    run_and_exit()
