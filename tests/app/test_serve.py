"""The exporter, also under a real Prometheus."""

import json
import sys

import psutil

from tests.support.home import eventually
from tests.support.monitoring import DEPLOY, Exporter, Prometheus


def test_series_are_exact_absent_when_unknown_and_go_with_their_session(home, spawn):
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
    prometheus = Prometheus(spawn, tmp_path, Exporter(spawn))
    assert prometheus.runaways() == {runaway.id}
    assert eventually(lambda: prometheus.query('ALERTS{alertname="AgentPlanNearlyUsed", severity="warning"}'))
    for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
        assert prometheus.query(panel["targets"][0]["expr"].replace("$instance", ".*")), panel["title"]
