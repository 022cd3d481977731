"""What the writers of Copilot, pi, Qwen Code, Kimi Code and Cline have in common, so that one test serves all.

Each has `prompt`, `call`, `result`, `fail`, `compact`, `name`, `agent`, `finish` and `fork`. A call's prompt includes
what was `cached`. With a `command` it runs the shell tool, and without one it ends the turn.
"""

import json
import time

from tests.support.records import encoded

SHOP = "/home/dev/shop"
MODEL = "claude-sonnet-4-5"  # a million tokens: $3 in, $0.30 read, $15 out


def millis(ago):
    return int((time.time() - ago) * 1000)


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(document))


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def fill(session):
    """Every kind of record, for the properties."""
    session.prompt(ago=4100).call(100, 10, ago=4000, command="make test").result(ago=3990).call(200, ago=3980)
    session.name("Tidy up", ago=3900).prompt(ago=500).compact(ago=400)
    child = session.agent(ago=300).call(30, ago=290)
    session.finish(child, ago=280).call(40, ago=270)
    session.fork(ago=200).prompt(ago=100).call(50, ago=90, command="make")
