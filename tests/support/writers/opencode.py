import json
import sqlite3
import time

from tests.support.records import OPUS, new_id


class OpenCodeDatabase:
    """Stays open, as OpenCode's does, so that what is written is only in the log."""

    def __init__(self, home):
        self.id, self.path = "ses_main", home / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(self.path, isolation_level=None)
        self.database.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, directory, title, version, time_created, time_archived);
            CREATE TABLE message (id, session_id, time_created, time_updated, data);
            CREATE TABLE account (access_token);"""
        )
        self.session(self.id)

    def session(self, name, parent=None):
        values = name, parent, "/home/dev/shop", "Tidy up", "1.2.0", (time.time() - 600) * 1000, None
        self.database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def call(self, fresh=1000, out=0, ago=30, session=None, data=None):
        moment = (time.time() - ago) * 1000
        message = {"role": "assistant", "providerID": "anthropic", "modelID": OPUS, "time": {"completed": moment}}
        data = data or json.dumps(message | {"tokens": {"input": fresh, "output": out}})
        values = f"msg_{new_id()}", session or self.id, moment, moment, data
        self.database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", values)
        return self


Writer = OpenCodeDatabase
WRITES_LINES = False


def sample(home):
    """A small session with every kind of record, for the properties."""
    database = home.opencode().call(100, 10, ago=400).call(200)
    database.session("ses_child", database.id)
    database.call(30, session="ses_child").database.close()
