import json
import sqlite3
import time

from tests.support.records import OPUS, new_id

_SESSION = """(id, parent_id, directory, title, version, time_created, time_updated, time_archived, permission,
    tokens_input DEFAULT 0)"""
_FIRST = f"""
    CREATE TABLE IF NOT EXISTS session {_SESSION};
    CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data);
    CREATE INDEX IF NOT EXISTS message_order ON message (session_id, time_created, id);
    CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, time_created, time_updated, data);
    CREATE INDEX IF NOT EXISTS part_order ON part (message_id, id);"""
_SECOND = f"""
    CREATE TABLE IF NOT EXISTS session_v2 {_SESSION};
    CREATE TABLE IF NOT EXISTS session_message (id, session_id, type, seq, time_created, time_updated, data);
    CREATE INDEX IF NOT EXISTS session_message_order ON session_message (session_id, seq);"""


def millis(ago):
    return int((time.time() - ago) * 1000)


def compact(record):
    return record if isinstance(record, str) else json.dumps(record, separators=(",", ":"))


class OpenCodeDatabase:
    """Stays open, as OpenCode's does, so that what is written is only in the log."""

    NAME, SCHEMA, SESSIONS, MESSAGES, VERSION = "opencode", _FIRST, "session", "message", "1.19.0"
    SHELL, TASK = "bash", "task"

    def __init__(self, home, name="ses_main", **fields):
        self.id, self.path = name, home / ".local/share" / self.NAME / f"{self.NAME}.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(self.path, isolation_level=None)
        self.database.executescript(
            f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {self.SCHEMA}
            CREATE TABLE IF NOT EXISTS account (access_token);"""
        )
        self._writes = 0
        self.session(self.id, **fields)

    def insert(self, table, **row):
        places = ", ".join("?" * len(row))
        self.database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({places})", tuple(row.values()))

    def session(self, name, parent=None, ago=600, **fields):
        row = {"directory": "/home/dev/shop", "title": "Tidy up", "version": self.VERSION} | fields
        self.insert(self.SESSIONS, id=name, parent_id=parent, time_created=millis(ago), time_updated=millis(ago), **row)
        return self

    def reply(self, fresh=1000, out=0, ago=30, **fields):
        """With `finish=None` it is still under way."""
        reply = {"role": "assistant", "providerID": "anthropic", "modelID": OPUS, "finish": "stop"}
        reply |= {"tokens": {"input": fresh, "output": out}} | fields
        return {"time": {"completed": millis(ago)} if reply["finish"] else {}} | reply

    def call(self, fresh=1000, out=0, ago=30, session=None, data=None, tools=(), **fields):
        return self.message(data or self.reply(fresh, out, ago, **fields), ago, session, tools)

    def prompt(self, text="Go on", ago=40, session=None):
        return self.message({"role": "user"}, ago, session, [{"type": "text", "text": text}])

    def message(self, data, ago=30, session=None, parts=(), key=None):
        self.last, self._session = key or self._new_key("msg"), session or self.id
        times = {"time_created": millis(ago), "time_updated": millis(ago)}
        self.insert("message", id=self.last, session_id=self._session, data=compact(data), **times)
        for part in parts:
            self.part(part, ago)
        return self

    def part(self, part, ago=0):
        """Of the last message."""
        row = {"id": self._new_key("prt"), "message_id": self.last, "session_id": self._session, "data": compact(part)}
        self.insert("part", time_created=millis(ago), time_updated=millis(ago), **row)
        return self

    def rewrite(self, key, data):
        statement = f"UPDATE {self.MESSAGES} SET data = ?, time_updated = time_updated + 1 WHERE id = ?"
        self.database.execute(statement, (compact(data), key))
        return self

    def tool(self, name, arguments, result=None, ago=30, error=False, **metadata):
        """Without a result it is running."""
        state = {"status": "running", "input": arguments, "metadata": metadata, "time": {"start": millis(ago)}}
        if result is not None:
            state["time"]["end"] = millis(ago - 1)
            state |= {"status": "error", "error": result} if error else {"status": "completed", "output": result}
        return {"type": "tool", "tool": name, "state": state}

    def _new_key(self, prefix):
        self._writes += 1
        return f"{prefix}_{self._writes:09}{new_id()[:8]}"


class OpenCode2Database(OpenCodeDatabase):
    SCHEMA, SESSIONS, MESSAGES, VERSION = _SECOND, "session_v2", "session_message", "2.2.0"
    SHELL, TASK = "shell", "subagent"

    def reply(self, fresh=1000, out=0, ago=30, **fields):
        reply = super().reply(fresh, out, ago, **fields)
        model = {"providerID": reply.pop("providerID"), "id": reply.pop("modelID")}
        if "variant" in reply:
            model["variant"] = reply.pop("variant")
        if not reply["finish"] and not fresh:
            del reply["tokens"]
        return reply | {"model": model}

    def prompt(self, text="Go on", ago=40, session=None):
        return self.message({"role": "user", "text": text}, ago, session)

    def message(self, data, ago=30, session=None, parts=(), key=None):
        self.last, kind = self._new_key("msg"), "assistant"
        self.last = key or self.last
        if isinstance(data, dict):
            data = data | {"content": list(parts)} if parts else dict(data)
            kind = data.pop("role")
        row = {"id": self.last, "session_id": session or self.id, "type": kind, "seq": self._writes}
        self.insert("session_message", time_created=millis(ago), time_updated=millis(ago), data=compact(data), **row)
        return self

    def tool(self, name, arguments, result=None, ago=30, error=False, **metadata):
        state, times = {"status": "running", "input": arguments, "metadata": metadata}, {"created": millis(ago)}
        if result is not None:
            times["completed"] = millis(ago - 1)
            done = {"status": "completed", "content": [{"type": "text", "text": result}]}
            state |= {"status": "error", "error": {"message": result}} if error else done
        return {"type": "tool", "name": name, "state": state, "time": times}


Writer = OpenCodeDatabase
WRITES_LINES = False


def fill(database):
    tools = [database.tool("bash", {"command": "make test"}, "ok", ago=400)]
    database.call(100, 10, ago=400, tools=tools).prompt().call(200)
    database.session("ses_child", database.id)
    database.call(30, session="ses_child").database.close()


def sample(home):
    """A small session with every kind of record, for the properties."""
    fill(home.opencode())
