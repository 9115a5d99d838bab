"""The OpenAPI description is valid, and every operation answers as it says."""

import json
import subprocess
import urllib.parse
from http.client import HTTPConnection
from typing import Any

from harness import Service, binary, eventually, http
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate


def closed(node: Any) -> Any:
    """Forbids the properties that a schema does not list, so that a new one must be described."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {key: closed(value) for key, value in node.items()} | (
        {"additionalProperties": False} if "properties" in node else {}
    )


class Api:
    """Calls operations by their ids, and checks each request and answer against the description."""

    def __init__(self, service: Service, token: str) -> None:
        self.service = service
        self.token = token
        self.description = json.loads(
            http(f"{service.web_url}/api/openapi.json", headers={"Authorization": f"Bearer {token}"})
        )
        self.operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, methods in self.description["paths"].items()
            for method, operation in methods.items()
        }
        self.succeeded: set[str] = set()

    def check(self, value: Any, content: dict) -> None:
        schema = content["application/json"]["schema"] | {"components": self.description["components"]}
        Draft202012Validator(closed(schema)).validate(value)

    def call(self, name: str, body: Any = None, *, token: str | None = None, fails_with: int = 0, **values: Any) -> Any:
        method, path, operation = self.operations[name]
        places = {parameter["name"]: parameter["in"] for parameter in operation.get("parameters", [])}
        query = urllib.parse.urlencode({key: value for key, value in values.items() if places[key] == "query"})
        if body is not None:
            self.check(body, operation["requestBody"]["content"])
        connection = HTTPConnection(self.service.http_address if "servers" in operation else self.service.web_address)
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": "application/json"}
        connection.request(
            method, f"{path.format(**values)}?{query}", body if body is None else json.dumps(body), headers
        )
        response = connection.getresponse()
        text = response.read()
        connection.close()

        if fails_with:
            assert response.status == fails_with, (name, text)
            described = self.description["components"]["responses"]["Failure"]
        else:
            assert str(response.status) in operation["responses"], (name, response.status, text)
            described = operation["responses"][str(response.status)]
            self.succeeded.add(name)
        if "content" not in described:
            assert text == b""
            return None
        media_type = response.headers.get_content_type()
        assert media_type in described["content"], (name, media_type)
        if media_type != "application/json":
            return text
        self.check(json.loads(text), described["content"])
        return json.loads(text)


def test_every_operation_answers_as_described(start_service, webhook_sink):
    service = start_service(f"""
        auth = {{ admin = "admin-token", read = "read-token" }}
        queues.high.max_wait = "1s"
        alerts.interval = "1s"
        webhooks = [{{ url = "{webhook_sink.url}" }}]
    """)
    options = ["--scenario", "troubled", "--duration", "5m", "--instrumentation", "stock", "--to", service.otlp_url]
    subprocess.run([binary(), "simulate", *options], check=True, capture_output=True)
    api = Api(service, "admin-token")
    validate(api.description)

    [extent] = api.call("sql", {"sql": 'SELECT min(time) AS "from", max(time) AS "to" FROM attempts'})
    api.call("sql", {"sql": "SELECT nothing"}, fails_with=400)
    api.call("sql", {"name": "nothing"}, fails_with=404)
    assert api.call("capacity", queue="high", **extent)["forecasts"]
    assert api.call("doctor", since="1h", fresh="true")["findings"]

    eventually(lambda: webhook_sink.deliveries)
    for name in ["activeAlerts", "alertHistory", "alertRules", "namedQueries", "schema", "session", "openapi"]:
        assert api.call(name)
    assert api.call("deliveries")["deliveries"]
    assert api.call("backtest", rule="EmptyLlmResponse", last="2m", step="1m")["evaluations"]
    assert api.call("testWebhooks", {})
    new_silence = {"matchers": {"queue": "ai"}, "duration": "1h"}
    api.call("addSilence", new_silence, token="read-token", fails_with=403)
    silence = api.call("addSilence", new_silence)
    assert api.call("silences") == [silence]
    api.call("removeSilence", id=silence["id"])

    api.call("signIn", {"token": "read-token"})
    for name in ["signOut", "health", "readiness", "metrics"]:
        api.call(name)
    for name in ["import", "exportTraces", "exportMetrics", "exportLogs"]:
        api.call(name, {})
    assert api.succeeded == set(api.operations)

    for name, (_, _, operation) in api.operations.items():
        if name not in {"import", "removeSilence"} and "servers" not in operation and operation.get("security") != []:
            api.call(name, token="wrong", fails_with=401)
