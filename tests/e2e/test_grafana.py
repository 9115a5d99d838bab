"""/metrics and the Grafana dashboards, against real Prometheus and our Postgres port."""

import json
import math
import re
import subprocess
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
import pytest
from harness import REPO, Program, Service, binary, eventually, free_port, http

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (REPO / "dashboards/grafana").glob("*.json")}
ODD_QUEUE = 'a "b"\\\n# HELP c'


def targets(dashboard: str) -> list:
    panels = DASHBOARDS[dashboard]["panels"]
    return [pytest.param(target, id=panel["title"]) for panel in panels for target in panel["targets"]]


def variable(dashboard: str) -> str:
    return DASHBOARDS[dashboard]["templating"]["list"][1]["query"]


@dataclass
class Stack:
    service: Service
    prometheus_url: str
    postgres_url: str

    def promql(self, query: str) -> list:
        answer = http(f"{self.prometheus_url}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        return json.loads(answer)["data"]["result"]

    def simulate(self, seed: int) -> None:
        options = ["--scenario", "troubled", "--duration", "5m", "--seed", str(seed), "--to", self.service.otlp_url]
        subprocess.run([binary(), "simulate", *options], check=True, capture_output=True)
        attempts = self.service.value("SELECT count(*) FROM attempts WHERE NOT inferred")
        eventually(lambda: self.promql(f"sum(queuelens_job_attempts_total) >= {attempts}"))


@pytest.fixture(scope="module")
def stack(tmp_path_factory) -> Iterator[Stack]:
    home, postgres, web = tmp_path_factory.mktemp("grafana"), free_port(), free_port()
    with Service(home, f'[postgres]\nlisten = "127.0.0.1:{postgres}"\npassword = "secret"') as service:
        scrape = {"job_name": "q", "scrape_interval": "1s", "static_configs": [{"targets": [service.web_address]}]}
        (home / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address=127.0.0.1:{web}",
        ]
        with Program(command, home / "prometheus.log", port=web):
            stack = Stack(service, f"http://127.0.0.1:{web}", f"postgres://grafana:secret@127.0.0.1:{postgres}/q")
            # A rate needs growth between two scrapes.
            stack.simulate(seed=1)
            stack.simulate(seed=2)
            yield stack


def test_promtool_accepts_the_metrics_whatever_a_queue_is_called(stack):
    attributes = {"messaging.system": "rabbitmq", "messaging.destination.name": ODD_QUEUE, "messaging.message.id": "1"}
    span = {"traceId": "1" * 32, "spanId": "1" * 16, "name": "process", "kind": 5}
    span |= {"startTimeUnixNano": 1790000000 * 10**9, "endTimeUnixNano": 1790000001 * 10**9}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    stack.service.export(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode(), "application/json"
    )
    assert eventually(lambda: stack.promql(f"queuelens_job_run_seconds_sum{{queue={json.dumps(ODD_QUEUE)}}} == 1"))

    metrics = http(f"{stack.service.web_url}/metrics")
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, check=False)
    assert (checked.returncode, checked.stderr.decode()) == (0, "")


def test_the_metrics_agree_with_the_tables(stack):
    [row] = stack.service.sql("""SELECT sum(exec_ms) / 1000 AS run, sum(output_tokens) AS tokens, sum(cost_usd) AS cost
                                 FROM attempts WHERE queue = 'ai' AND handler_ran AND NOT inferred""")
    metrics = stack.service.metrics()
    assert metrics['queuelens_job_run_seconds_sum{queue="ai"}'] == pytest.approx(row["run"])
    assert metrics['queuelens_llm_tokens_total{queue="ai",direction="output"}'] == row["tokens"]
    assert metrics['queuelens_llm_cost_dollars_total{queue="ai"}'] == pytest.approx(row["cost"])


@pytest.mark.parametrize("target", targets("prometheus"))
def test_a_prometheus_panel_has_figures(stack, target):
    series = stack.promql(target["expr"].replace("$queue", "(high|ai)").replace("$__rate_interval", "10m"))
    is_rate = "rate(" in target["expr"]
    assert any(math.isfinite(value := float(one["value"][1])) and (value > 0 or not is_rate) for one in series)
    assert all(set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(one["metric"]) for one in series)


def expand(sql: str) -> str:
    """What Grafana makes of its macros and variables."""
    sql = sql.replace("$__timeFilter(time)", "time BETWEEN '2020-01-01T00:00:00Z' AND '2100-01-01T00:00:00.5Z'")
    sql = sql.replace("$__timeGroupAlias(time, $__interval)", 'floor(extract(epoch from time)/60)*60 AS "time"')
    return sql.replace("${queue:sqlstring}", "'high','ai'")


@pytest.mark.parametrize("target", targets("postgres"))
def test_a_postgres_panel_has_rows(stack, target):
    with psycopg.connect(stack.postgres_url) as connection:
        answer = connection.execute(expand(target["rawSql"]))
        rows = answer.fetchall()
    assert rows
    if target["format"] == "time_series":
        assert [column.name for column in answer.description[:2]] == ["time", "metric"]
        times = [row[0] for row in rows]
        assert times == sorted(times) and all(time % 60 == 0 and time > 1.7e9 for time in times)
        assert any(row[2] for row in rows)


def test_both_dashboards_list_the_queues(stack):
    assert set(DASHBOARDS) == {"prometheus", "postgres"}
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable("prometheus")).groups()
    assert {"high", "ai"} <= {one["metric"][label] for one in stack.promql(metric)}
    with psycopg.connect(stack.postgres_url) as connection:
        assert {("high",), ("ai",)} <= set(connection.execute(expand(variable("postgres"))).fetchall())
