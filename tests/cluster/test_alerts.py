"""One incident gives one alert, whatever happens to the node that evaluates it."""

import json
import time

from harness import RECORDINGS, Service, WebhookSink, eventually, http, json_lines
from servers import export, tokens

RULE = "EmptyLlmResponse"
SEVERAL_EVALUATIONS = 8


def cause_an_incident(node: Service, application: str) -> None:
    """The recording has empty replies in one queue."""
    folder = RECORDINGS / "laravel" / "horizon"
    for arrival in json_lines(folder / "arrivals.jsonl"):
        if arrival["path"] == "/v1/traces":
            export(node, application, (folder / arrival["file"]).read_bytes(), arrival["content_type"])


def get(node: Service, path: str):
    return json.loads(http(node.web_url + path))


def states(node: Service) -> list[str]:
    return [alert["state"] for alert in get(node, "/api/alerts") if alert["rule"] == RULE]


def told(sink: WebhookSink, since: int = 0) -> list[tuple[str, str]]:
    alerts = [alert for delivery in sink.deliveries[since:] for alert in delivery.json()["alerts"]]
    return [
        (alert["labels"]["application"], alert["status"]) for alert in alerts if alert["labels"]["alertname"] == RULE
    ]


def test_one_incident_gives_one_alert_through_a_death_and_a_freeze(new_cluster) -> None:
    with WebhookSink() as sink:
        cluster = new_cluster(
            f'{tokens(["shop", "mail"])}[alerts]\ninterval = "2s"\n[[webhooks]]\nurl = "{sink.url}"\n'
        )
        for _ in range(3):
            cluster.add()
        cluster.await_balance()

        cause_an_incident(cluster.nodes[0], "shop")
        eventually(lambda: told(sink))
        watcher = cluster.without(cluster.owner_of("alerts"))
        silence = {"matchers": {"queue": "bulk"}, "duration": "1h", "comment": "planned work"}
        url = f"{cluster.nodes[0].web_url}/api/alerts/silences"
        http(url, json.dumps(silence).encode(), {"Content-Type": "application/json"})
        time.sleep(SEVERAL_EVALUATIONS)
        watcher.kill()

        for node in cluster.nodes:
            [kept] = eventually(lambda node=node: get(node, "/api/alerts/silences"))
            assert kept["comment"] == "planned work"
        cluster.await_balance()
        time.sleep(SEVERAL_EVALUATIONS)
        assert told(sink) == [("shop", "firing")]

        # The next alert is stuck in the outbox when its node freezes, and still in that node's memory at the thaw.
        accepted, sink.status = len(sink.deliveries), 503
        cause_an_incident(cluster.nodes[0], "mail")
        eventually(lambda: states(cluster.nodes[0]) == ["firing"] * 2 and len(sink.deliveries) > accepted)
        watcher = cluster.without(cluster.owner_of("alerts"))
        watcher.freeze()
        time.sleep(1)
        refused, sink.status = len(sink.deliveries), 200
        eventually(lambda: told(sink, refused))
        watcher.thaw()
        cluster.nodes.append(watcher)
        time.sleep(SEVERAL_EVALUATIONS)
        cluster.await_balance()
        time.sleep(SEVERAL_EVALUATIONS)
        # A message names all the alerts of its group, so only the new one is counted.
        assert [alert for alert in told(sink, refused) if alert[0] == "mail"] == [("mail", "firing")]

        for node in cluster.nodes:
            assert node.sql("SELECT status FROM alerts WHERE rule = $rule", rule=RULE) == [{"status": "firing"}] * 2
            assert states(node) == ["firing"] * 2
