"""A running exporter, and a real Prometheus that scrapes it."""

import json
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from tests.support.home import USAGETOP, eventually, free_port, is_listening, needs

DEPLOY = Path(__file__).parents[2] / "deploy"


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


class Exporter:
    def __init__(self, spawn, *arguments):
        self.process = spawn([USAGETOP, "serve", "--port", "0", *arguments], stderr=subprocess.PIPE, text=True)
        self.port = int(self.process.stderr.readline().split(":")[-1].removesuffix("/metrics\n"))
        eventually(lambda: self.values("read_ratio") == [1])

    def text(self):
        return get(self.port, "/metrics")

    def values(self, name, **labels):
        samples = (sample for family in text_string_to_metric_families(self.text()) for sample in family.samples)
        return [
            each.value for each in samples if each.name == f"usagetop_{name}" and labels.items() <= each.labels.items()
        ]


class Prometheus:
    def __init__(self, spawn, folder, exporter):
        needs(shutil.which("prometheus") and shutil.which("promtool"), "prometheus and promtool")
        self.port = free_port()
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "rules.yml")],
            "scrape_configs": [
                {"job_name": "usagetop", "static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}]}
            ],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        subprocess.run(["promtool", "check", "config", folder / "prometheus.yml"], check=True)
        subprocess.run(["promtool", "check", "metrics"], input=exporter.text(), text=True, check=True)
        options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        spawn(["prometheus", *options, f"--web.listen-address=127.0.0.1:{self.port}"], stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port) and "is Ready" in get(self.port, "/-/ready"))

    def query(self, expression):
        return json.loads(get(self.port, f"/api/v1/query?query={quote(expression)}"))["data"]["result"]

    def runaways(self):
        firing = eventually(lambda: self.query('ALERTS{alertname="AgentRunningAway", alertstate="firing"}'), 60)
        return {alert["metric"]["session"] for alert in firing}
