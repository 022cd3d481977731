"""What the writers of every harness's records share. Times are given as seconds ago."""

import json
import random
import time
import uuid
from datetime import UTC, datetime

OPUS = "claude-opus-4-7"  # a million tokens: $5 in, $0.50 read, $6.25 and $10 written, $25 out


def new_id():
    """From `random`, which hypothesis seeds."""
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def stamp(ago=0):
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encoded(record):
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Lines:
    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path

    def add(self, *records):
        with self.path.open("ab") as file:
            file.writelines(record if isinstance(record, bytes) else encoded(record) for record in records)
        return self
