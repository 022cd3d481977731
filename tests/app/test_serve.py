"""The exporter, also under a real Prometheus."""

import json
import sys

import psutil
import pytest

from tests.support.home import eventually
from tests.support.monitoring import DEPLOY, Exporter, Prometheus


def test_series_are_exact_absent_when_unknown_and_go_with_their_session(home, spawn):
    home.configure("[archive]\nenabled = false")
    session = home.claude(title="Secret plan", cwd='/home/dev/a"b\\c\n} 1').call(0, 300_000)
    unpriced = home.codex(model="mystery").call(50).limits(40, 10)
    exporter = Exporter(spawn)
    assert exporter.values("context_tokens", session=session.id) == [300_000]
    assert exporter.values("cost_24h_dollars") == exporter.values("host_cost_24h_dollars") == [0.15]
    assert exporter.values("tokens_24h", session=unpriced.id) == [50]
    assert exporter.values("autocompact_cap_tokens") == []
    assert exporter.values("alert", badge="CTX", level="warn") == exporter.values("problems") == [1]
    assert exporter.values("plan_limit_used_ratio", window="300m") == [0.4]
    assert not any(private in exporter.text() for private in ("Secret", "/home/dev"))
    if sys.platform != "win32":  # under Wine, psutil finds no process's sockets
        assert {each.laddr.ip for each in psutil.Process(exporter.process.pid).net_connections()} == {"127.0.0.1"}
    session.path.unlink()
    eventually(lambda: session.id not in exporter.text())
    assert exporter.values("host_cost_24h_dollars") == []
    assert "Cannot listen" in home.run("serve", "--port", exporter.port, code=1).stderr


def test_it_fires_the_alert_command_and_counts_its_failures(home, spawn):
    command = [sys.executable, "-c", "import json, sys; sys.exit(json.load(sys.stdin)['badge'])"]
    home.configure(f"alert_command = {json.dumps(command)}")
    session = home.claude().call()
    exporter = Exporter(spawn)
    session.call(0, 300_000)
    assert "warn CTX claude" in exporter.process.stderr.readline()
    assert "exited with 1: CTX" in exporter.process.stderr.readline()
    assert exporter.values("alert_command_failures_total") == [1]


def test_the_rules_fire_and_every_panel_has_data(home, spawn, tmp_path):
    runaway = home.claude().call(0, 300_000)
    runaway.agent().call()
    home.codex().call().limits(95, 10)
    home.configure("[budgets]\nweek = 0.1")
    prometheus = Prometheus(spawn, tmp_path, Exporter(spawn))
    assert prometheus.runaways() == {runaway.id}
    assert eventually(lambda: prometheus.query('ALERTS{alertname="AgentPlanNearlyUsed", severity="warning"}'))
    assert eventually(lambda: prometheus.query('ALERTS{alertname="AgentBudgetNearlySpent", severity="critical"}'))
    for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
        assert prometheus.query(panel["targets"][0]["expr"].replace("$instance", ".*")), panel["title"]


def test_it_pages_once_for_a_runaway_that_was_under_way_also_after_a_restart(home, spawn, tmp_path):
    pages = tmp_path / "pages"
    script = "import json, sys; open(sys.argv[1], 'a').write(json.load(sys.stdin)['badge'] + ' ')"
    home.configure(f"alert_command = {json.dumps([sys.executable, '-c', script, str(pages)])}")
    home.claude().call(0, 300_000)
    first = Exporter(spawn)
    eventually(lambda: pages.exists() and pages.read_text())
    first.process.kill()
    Exporter(spawn)
    home.codex().call().limits(95, 10)
    assert eventually(lambda: "PLAN" in pages.read_text()) and pages.read_text() == "CTX PLAN "


@pytest.mark.parametrize(("setting", "first"), [("", "notice WAITING"), ("notify_waiting = false", "warn CTX")])
def test_a_wait_notifies_unless_that_is_turned_off(home, spawn, agent, setting, first):
    home.configure(setting)
    process = agent()
    session = home.claude().call().register(process)
    exporter = Exporter(spawn)
    session.register(process, "waiting")
    eventually(lambda: exporter.values("host_sessions", state="waiting") == [1])
    home.codex().call(255_000)
    assert first in exporter.process.stderr.readline()


def test_two_accounts_and_a_budget_have_series_of_their_own(home, spawn):
    home.codex(root=".codex-work").call().limits(60, 1, ago=900).limits(98, 1, ago=0)
    home.codex().call(1, out=300_000, ago=0).limits(5, 1)
    home.configure(f"[roots]\ncodex = '{home.path / '.codex-work'}'\n[budgets]\nprojects.shop.day = 10")
    exporter = Exporter(spawn)
    assert sorted(exporter.values("plan_limit_used_ratio", window="300m")) == [0.05, 0.98]
    assert (
        exporter.values("plan_alert") == exporter.values("plan_alert", account=".codex-work", level="critical") == [1]
    )
    assert exporter.values("budget_alert", project="shop", period="day", level="warn") == [1]
    assert exporter.values("budget_spent_dollars") == [pytest.approx(9, abs=0.01)]


def test_a_halt_is_a_series_fires_its_rule_and_pages_with_the_repository(home, spawn, tmp_path):
    pages, repository = tmp_path / "pages", home.write("shop/.git/HEAD", "ref: refs/heads/main").parents[1]
    command = [sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", str(pages)]
    home.configure(f"alert_command = {json.dumps(command)}\n[guard]\ncost_1h = 1\nsubagents_live = 0")
    halted, refused = home.claude(cwd=repository / "api").call(out=100_000), home.claude().call()

    def hook(session, event, **fields):
        given = {"hook_event_name": event, "session_id": session.id, "transcript_path": str(session.path)}
        assert home.run("hook", input=json.dumps(given | {"cwd": session.cwd} | fields)).stdout

    hook(halted, "PostToolBatch")
    page = json.loads(eventually(lambda: pages.exists() and pages.read_text()))
    assert (page["badge"], page["level"], page["project"]) == ("GUARD", "critical", str(repository))
    hook(refused, "PreToolUse", tool_name="Agent", tool_use_id="t1")
    exporter = Exporter(spawn)
    for session, halts, refusals in ((halted, 1, 0), (refused, 0, 1)):
        assert exporter.values("session_guard_halts", session=session.id) == [halts]
        assert exporter.values("session_guard_refusals", session=session.id) == [refusals]
    prometheus = Prometheus(spawn, tmp_path, exporter)
    firing = eventually(lambda: prometheus.query('ALERTS{alertname="AgentGuardActed", alertstate="firing"}'), 60)
    severities = {alert["metric"]["session"]: alert["metric"]["severity"] for alert in firing}
    assert severities == {halted.id: "critical", refused.id: "warning"}
    assert not prometheus.query('ALERTS{alertname="AgentRunningAway"}')
