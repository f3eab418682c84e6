"""The dashboard and the alerts, against a real Prometheus that scrapes the demo."""

import json
import math
import re

import httpx
import pytest
import yaml

from tests.support.daemon import UNBAIT_COMMAND, Daemon
from tests.support.servers import REPOSITORY_ROOT, ServerProcess
from tests.support.waiting import wait_until

READ_KEY = "the-key-of-this-test"


class MonitoredDemo(Daemon):
    def start(self):
        self.spawn_process(
            [*UNBAIT_COMMAND, "demo", "--port", self.port, "--read-keys", READ_KEY, "--train-every", 3],
            TMPDIR=str(self.directory),
        )
        return self.wait_until_ready(lambda: self.http.get("/healthz").is_success, httpx.TransportError)


class PrometheusServer(ServerProcess):
    """Runs the shipped configuration, with another target and a shorter interval."""

    def __init__(self, directory, program, target):
        super().__init__(directory)
        self.program, self.url = program, f"http://127.0.0.1:{self.port}"
        config = yaml.safe_load((REPOSITORY_ROOT / "deploy/prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [
            str(REPOSITORY_ROOT / "deploy/prometheus" / name) for name in config["rule_files"]
        ]
        config["scrape_configs"][0] |= {
            "static_configs": [{"targets": [target]}],
            "authorization": {"credentials": READ_KEY},
        }
        (self.directory / "prometheus.yml").write_text(yaml.safe_dump(config))

    def start(self):
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        self.spawn_process([self.program, *options, f"--web.listen-address=127.0.0.1:{self.port}"])
        return self.wait_until_ready(lambda: self.get("/-/ready").is_success, httpx.TransportError)

    def get(self, path, **params):
        return httpx.get(self.url + path, params=params, trust_env=False)

    def has_data(self, query):
        result = self.get("/api/v1/query", query=query).raise_for_status().json()["data"]["result"]
        return any(math.isfinite(float(series["value"][1])) for series in result)


def test_dashboard_queries_and_alert_metrics_have_data(require_program, start_server):
    program, demo = require_program("prometheus"), start_server(MonitoredDemo)
    prometheus = start_server(PrometheusServer, program, f"127.0.0.1:{demo.port}")
    panels = json.loads((REPOSITORY_ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
    pending_queries = {
        target["expr"].replace("$job", "unbait").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    }
    alerts = (REPOSITORY_ROOT / "deploy/prometheus/alerts.yml").read_text()
    pending_queries |= set(re.findall(r'unbait_\w+(?:{outcome="\w+"})?', alerts))
    assert len(pending_queries) > len(panels)

    def have_all_queries_data():
        pending_queries.difference_update([query for query in pending_queries if prometheus.has_data(query)])
        return not pending_queries

    try:
        wait_until(have_all_queries_data, 180)
    except TimeoutError:
        pytest.fail(f"no data for {pending_queries}")
    assert not prometheus.has_data('ALERTS{alertname=~"Unbait(PartDown|DuplicateWindowShort)"}')
