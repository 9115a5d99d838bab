"""Our webhooks against Alertmanager and the Standard Webhooks library."""

import base64
import json
import os
import time

import pytest
from harness import Program, WebhookSink, eventually, free_port, http
from standardwebhooks import Webhook, WebhookVerificationError

QUICK = '[alerts]\ninterval = "500ms"\n'


def send_empty_reply(service, queue="ai"):
    attributes = {
        "messaging.system": {"stringValue": "redis"},
        "messaging.message.id": {"stringValue": os.urandom(8).hex()},
        "messaging.destination.name": {"stringValue": queue},
        "llm.response.is_empty": {"boolValue": True},
    }
    span = {
        "traceId": os.urandom(16).hex(),
        "spanId": os.urandom(8).hex(),
        "name": "process",
        "kind": 5,
        "startTimeUnixNano": time.time_ns() - 10**9,
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
    }
    service.export(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode(), "application/json")


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def test_an_empty_reply_reaches_the_webhook_within_15_seconds_by_default(start_service, webhook_sink):
    service = start_service(f'[[webhooks]]\nurl = "{webhook_sink.url}"')
    # The worst moment is just after an evaluation.
    eventually(lambda: json.loads(http(f"{service.web_url}/api/alerts/rules"))[0]["evaluated_at"], interval=0.05)
    sent = time.monotonic()
    send_empty_reply(service)
    [delivery] = eventually(lambda: webhook_sink.deliveries, timeout=15, interval=0.05)
    print(f"delivered after {time.monotonic() - sent:.1f} s")
    assert delivery.json()["commonLabels"]["alertname"] == "EmptyLlmResponse"


def test_the_standard_library_verifies_our_signatures_under_old_and_new_secret(start_service, webhook_sink):
    old, new = new_secret(), new_secret()
    config = f'{QUICK}[[webhooks]]\nurl = "{webhook_sink.url}"\nsecret = {{ env = "HOOK_SECRET" }}'
    webhook_sink.status = 500
    send_empty_reply(start_service(config, env={"HOOK_SECRET": f"{old} {new}"}), queue="ki-übersetzung")
    eventually(lambda: len(webhook_sink.deliveries) >= 2)

    for delivery in webhook_sink.deliveries[:2]:
        for secret in (old, new):
            assert Webhook(secret).verify(delivery.body, delivery.headers)["commonLabels"]["queue"] == "ki-übersetzung"
        for secret, body in ((new_secret(), delivery.body), (new, delivery.body + b" ")):
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(body, delivery.headers)
    assert len({delivery.headers["webhook-id"] for delivery in webhook_sink.deliveries}) == 1


def test_alertmanager_accepts_our_pushes_and_its_webhook_matches_ours(start_service, webhook_sink, tmp_path):
    settings = {
        "route": {"receiver": "sink", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "sink", "webhook_configs": [{"url": webhook_sink.url}]}],
    }
    (tmp_path / "alertmanager.yml").write_text(json.dumps(settings))
    port = free_port()
    command = ["prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=alertmanager"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]

    with Program(command, tmp_path / "alertmanager.log", port=port), WebhookSink() as direct:
        config = f"""{QUICK}
            [[webhooks]]
            format = "alertmanager_api"
            url = "http://127.0.0.1:{port}/api/v2/alerts"
            [[webhooks]]
            url = "{direct.url}"
            """
        service = start_service(config)
        send_empty_reply(service, queue='a "queue" <&>')
        theirs, ours = (eventually(lambda sink=sink: sink.deliveries)[0].json() for sink in (webhook_sink, direct))

        assert ours.keys() == theirs.keys()
        for key in ours.keys() - {"receiver", "externalURL", "alerts"}:
            assert ours[key] == theirs[key], key
        assert ours["alerts"][0].keys() == theirs["alerts"][0].keys()
        for key in ("status", "labels", "annotations", "endsAt", "generatorURL"):
            assert ours["alerts"][0][key] == theirs["alerts"][0][key], key

        service.config_file.write_text(f'{config}\n[alerts.rules.EmptyLlmResponse]\nwindow = "1ms"')
        eventually(lambda: webhook_sink.deliveries[-1].json()["status"] == "resolved")
        assert json.loads(http(f"http://127.0.0.1:{port}/api/v2/alerts")) == []
