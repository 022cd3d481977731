"""Small sessions that use every kind of record, for the properties and the fuzzer."""

from tests.records import OPUS, stamp


def claude(home):
    session = home.claude(title="Fix the cart")
    spawn = session.reply(10, ago=5000, id="first")
    spawn["message"]["content"] = [{"type": "tool_use", "id": "t1", "name": "Agent", "input": {}}]
    session.add(session.prompt(ago=5001), spawn).call(10, out=90, ago=5000, id="first")
    agent = session.agent(toolUseId="t1").call(20, ago=4000).compact(ago=3900).call(30, ago=3800)
    session.agent(parent=agent).call(40, ago=100)
    result = session.prompt([{"type": "tool_result", "tool_use_id": "t1", "content": "naïve 注文"}], ago=3700)
    advisor = {"iterations": [{"type": "advisor_message", "model": OPUS, "input_tokens": 7, "output_tokens": 1}]}
    side_call = {"type": "model_call", "sent": {"model": OPUS}, "came": {"usage": {"input_tokens": 9}}}
    session.add(result | {"toolUseResult": {"status": "completed", "agentId": agent.name}}).call(60_000, usage=advisor)
    session.add(session.record("attachment", attachment=side_call)).compact().call(70, done=True)
    home.claude().call(10, out=90, ago=200, id="first").call(80)


def codex(home):
    thread = home.codex(ago=5000).call(100, 50, 10, ago=4000).count(110, 110, ago=4000).limits(10, 20)
    thread.call(200, response_id="c").add(thread.record("compacted", compaction_response_id="c")).call(30)
    thread.add(
        thread.record("response_item", type="message", role="assistant"),
        thread.record("event_msg", type="task_complete"),
    )
    home.codex(parent=thread).count(9000, 0).count(9040, 40).count(9100, 60)


def mux(home):
    parent, child = home.mux("parent").call(100, 10, ago=4000), home.mux("child").call(30)
    summary = parent.reply(200)
    summary["metadata"]["compactionBoundary"] = True
    parent.add(summary).totals({parent.MODEL: {"input": {"tokens": 300, "cost_usd": 1}, "output": {"tokens": 10}}}, 30)
    entries = [{"id": parent.id, "createdAt": stamp(5000)}, {"id": child.id, "parentWorkspaceId": parent.id}]
    home.write(".mux/config.json", {"projects": [["/home/dev/shop", {"workspaces": entries}]]})


def gemini(home):
    chat = home.gemini().call(100, 10, ago=4000)
    late = chat.reply(200)
    chat.add(late | {"tokens": None}, late, {"$set": {"summary": "Tidy up"}}).call(30)


def opencode(home):
    database = home.opencode().call(100, 10, ago=400).call(200)
    database.session("ses_child", database.id)
    database.call(30, session="ses_child").database.close()


OF_LINES = {"claude": claude, "codex": codex, "mux": mux, "gemini": gemini}
EVERY = OF_LINES | {"opencode": opencode}
