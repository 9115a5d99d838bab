"""The OpenTelemetry Collector in front of queuelens and behind it, with the configs in integrations/collector."""

import json
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme
from harness import REPO, Program, Row, Service, binary, eventually, free_port, json_lines

CONFIGS = REPO / "integrations" / "collector"
SAMPLED = "[queues.high]\nsample = 0.01\n[queues.default]\nsample = 0.1\n"


def simulate(url: str, directory: Path, seed: int = 1) -> tuple[list[Row], int]:
    """Returns the jobs' truth and the number of spans."""
    truth = directory / "truth.jsonl"
    command = [binary(), "simulate", "--to", url, "--truth", truth, "--duration", "90s", "--seed", str(seed)]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json_lines(truth), json.loads(report)["spans"]


class Backend(Program):
    """A Collector that writes what it receives to a file."""

    def __init__(self, directory: Path, tls: dict[str, str] | None = None) -> None:
        directory.mkdir()
        self.ports = {"grpc": free_port(), "http": free_port()}
        self.scheme = "https" if tls else "http"
        command = ["otelcol", "--config", CONFIGS / "behind.yaml"]
        if tls:
            overlay = {"receivers": {"otlp": {"protocols": {protocol: {"tls": tls} for protocol in self.ports}}}}
            (directory / "tls.yaml").write_text(json.dumps(overlay))
            command += ["--config", directory / "tls.yaml"]
        env = {f"COLLECTOR_{protocol.upper()}": f"127.0.0.1:{port}" for protocol, port in self.ports.items()}
        super().__init__(command, directory / "collector.log", port=self.ports["http"], env=env)

    def target(self, protocol: str, more: str = "") -> str:
        return f'[[forward]]\nurl = "{self.scheme}://127.0.0.1:{self.ports[protocol]}"\nprotocol = "{protocol}"\n{more}'

    def spans(self) -> list[Row]:
        complete_lines = self.log.with_name("kept-spans.jsonl").read_text().split("\n")[:-1]
        resources = [resource for line in complete_lines for resource in json.loads(line)["resourceSpans"]]
        return [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]


def assert_forwarded_once(service: Service, backend: Backend, at_least: set[str]) -> None:
    def check() -> bool:
        stored = Counter(row["span_id"] for row in service.sql("SELECT span_id FROM spans"))
        assert at_least <= stored.keys()
        assert Counter(span["spanId"] for span in backend.spans()) == stored
        return True

    eventually(check, interval=1)


def spans_on(queue: str, jobs: list[Row]) -> set[str]:
    return {span for job in jobs if job["queue"] == queue for span in job["spans"]}


@pytest.mark.parametrize(
    ("exporter", "encoding"), [("otlp_grpc", "proto"), ("otlp_http", "proto"), ("otlp_http", "json")]
)
def test_every_job_comes_through_a_collector_that_outlives_a_restart(service, tmp_path, exporter, encoding):
    port = free_port()
    env = {
        "COLLECTOR_HTTP": f"127.0.0.1:{port}",
        "QUEUELENS_GRPC": service.grpc_address,
        "QUEUELENS_HTTP": service.otlp_url,
        "EXPORTER": exporter,
        "ENCODING": encoding,
    }
    with Program(["otelcol", "--config", CONFIGS / "in-front.yaml"], tmp_path / "collector.log", port=port, env=env):
        jobs, spans = simulate(f"http://127.0.0.1:{port}", tmp_path)
        service.kill()
        service.start()
        eventually(lambda: service.value("SELECT count(*) FROM spans") == spans, interval=1)
    stored = {row["job_id"]: (row["state"], row["attempts"]) for row in service.sql("SELECT * FROM jobs")}
    assert stored == {job["uuid"]: (job["final"], len(job["attempts"])) for job in jobs}


def test_kept_spans_reach_collectors_over_both_protocols_with_mutual_tls(start_service, tmp_path):
    authority = trustme.CA()
    files = {name: str(tmp_path / f"{name}.pem") for name in ("ca", "cert", "key")}
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(files["ca"])
    certificate.cert_chain_pems[0].write_to_path(files["cert"])
    certificate.private_key_pem.write_to_path(files["key"])
    tls = {"cert_file": files["cert"], "key_file": files["key"], "client_ca_file": files["ca"]}
    identity = "".join(f'{name} = "{path}"\n' for name, path in files.items())

    with ExitStack() as running:
        backends = {protocol: running.enter_context(Backend(tmp_path / protocol, tls)) for protocol in ("grpc", "http")}
        config = SAMPLED + "".join(backend.target(protocol, identity) for protocol, backend in backends.items())
        config += "".join(
            backend.target(protocol, f'name = "wary-{protocol}"\n') for protocol, backend in backends.items()
        )
        service = start_service(config)
        jobs, spans = simulate(service.otlp_url, tmp_path)

        for backend in backends.values():
            assert_forwarded_once(service, backend, spans_on("ai", jobs))
            assert len(backend.spans()) < spans / 2
        forwarded = {span["spanId"]: span for span in backends["grpc"].spans()}

    # The targets that do not trust the authority have sent nothing.
    sent = {name: value for name, value in service.metrics().items() if "forward_sent_spans" in name and "wary" in name}
    assert list(sent.values()) == [0, 0]

    attempts = service.sql(
        "SELECT span_id, attempt, outcome, wait_ms FROM attempts WHERE queue = 'ai' AND NOT inferred"
    )
    assert len(attempts) > 50
    for attempt in attempts:
        attributes = {pair["key"]: pair["value"] for pair in forwarded[attempt["span_id"]]["attributes"]}
        assert attributes["queuelens.attempt"] == {"intValue": str(attempt["attempt"])}
        assert attributes["queuelens.outcome"] == {"stringValue": attempt["outcome"]}
        assert attributes.get("queuelens.wait_ms", {}).get("doubleValue") == pytest.approx(attempt["wait_ms"])
    assert not any(span.get("traceState") for span in forwarded.values())


def test_forwarding_resumes_after_an_outage_and_a_crash(start_service, tmp_path):
    backend = Backend(tmp_path / "backend")
    service = start_service(SAMPLED + backend.target("grpc"))
    before, _ = simulate(service.otlp_url, tmp_path, seed=1)
    eventually(lambda: any(value for name, value in service.metrics().items() if "forward_retries" in name))
    after, _ = simulate(service.otlp_url, tmp_path, seed=2)
    service.kill()

    with backend:
        service.start()
        assert_forwarded_once(service, backend, spans_on("ai", before + after))
