"""The official Python SDK's exporters against the real binary."""

import ssl
import threading
import urllib.request

import grpc
import pytest
import trustme
from harness import Service, eventually
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcMetrics
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as HttpMetrics
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, set_span_in_context

SECOND = 10**9
START = 1_700_000_000 * SECOND

each_protocol = pytest.mark.parametrize("protocol", ["grpc", "http"])


def exporter(service, protocol, *, gzip=False):
    if protocol == "grpc":
        compression = grpc.Compression.Gzip if gzip else grpc.Compression.NoCompression
        return GrpcSpans(f"http://{service.grpc_address}", compression=compression, timeout=60)
    compression = Compression.Gzip if gzip else Compression.NoCompression
    return HttpSpans(f"{service.otlp_url}/v1/traces", compression=compression, timeout=60)


def job_spans(job_id="job-1"):
    """A job that waits 2 s and runs for 3 s."""
    finished = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(finished))
    tracer = provider.get_tracer("test")
    job = {"messaging.system": "test", "messaging.destination.name": "mail", "messaging.message.id": job_id}
    send = tracer.start_span("send mail", None, SpanKind.PRODUCER, job, start_time=START)
    send.end(START + SECOND)
    process = {**job, "messaging.operation.type": "process"}
    run = tracer.start_span(
        "process mail", set_span_in_context(send), SpanKind.CONSUMER, process, start_time=START + 3 * SECOND
    )
    run.end(START + 6 * SECOND)
    return finished.get_finished_spans()


@each_protocol
@pytest.mark.parametrize("gzip", [False, True])
def test_a_job_becomes_an_attempt(service, protocol, gzip):
    assert exporter(service, protocol, gzip=gzip).export(job_spans()) == SpanExportResult.SUCCESS
    assert service.sql("SELECT service, queue, wait_ms, exec_ms, outcome FROM attempts") == [
        {"service": "shop", "queue": "mail", "wait_ms": 2000, "exec_ms": 3000, "outcome": "succeeded"}
    ]


def test_metrics_are_accepted_and_counted(service):
    for metrics in GrpcMetrics(f"http://{service.grpc_address}"), HttpMetrics(f"{service.otlp_url}/v1/metrics"):
        provider = MeterProvider([PeriodicExportingMetricReader(metrics)])
        provider.get_meter("test").create_counter("orders").add(1)
        provider.shutdown()
    assert service.metrics()['queuelens_ingest_requests_total{signal="metrics",outcome="accepted"}'] == 2


@each_protocol
def test_the_sdk_retries_a_refusal_until_it_passes(service, protocol):
    service.stop()
    service.config_file.write_text("limits.min_free_disk = '1000000TB'")
    service.is_ready = service.metrics
    service.start()
    sender = threading.Thread(target=exporter(service, protocol).export, args=[job_spans()])
    sender.start()
    eventually(lambda: service.metrics().get('queuelens_ingest_requests_total{signal="traces",outcome="unavailable"}'))
    service.kill()
    service.config_file.write_text("")
    service.start()
    sender.join()
    assert service.value("SELECT count(*) FROM attempts") == 1


class TlsService(Service):
    def is_ready(self):
        return "Dashboard" in self.log.read_text()


def test_tls_and_a_token_are_set_by_the_standard_variables(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "ca.pem"))
    for overriding in "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        monkeypatch.delenv(overriding, raising=False)
    config = "tls = { certificate = 'server.pem', key = 'server.pem' }\nauth.ingest.shop = 'sesame'"

    with TlsService(tmp_path, config) as service:
        for token, result in ("wrong", SpanExportResult.FAILURE), ("sesame", SpanExportResult.SUCCESS):
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"authorization=Bearer%20{token}")
            assert GrpcSpans(f"https://{service.grpc_address}").export(job_spans(f"grpc-{token}")) == result
            assert HttpSpans(f"https://{service.http_address}/v1/traces").export(job_spans(f"http-{token}")) == result

        query = b'{"sql": "SELECT application, count(*) AS jobs FROM jobs GROUP BY 1"}'
        trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        with opener.open(f"https://{service.web_address}/api/sql", query) as response:
            assert response.read().strip() == b'[{"application":"shop","jobs":2}]'
