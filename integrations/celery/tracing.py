"""Sends Celery's spans to queuelens. Import it where the Celery app is made, so that callers and workers both do."""

from celery.signals import worker_process_shutdown
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
# A process that is killed loses what it has not sent, so send each second.
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=1000))
trace.set_tracer_provider(provider)
CeleryInstrumentor().instrument()  # type: ignore[no-untyped-call]


# Pool processes skip Python's exit handlers. Without this, a task stopped by its time limit leaves no span.
@worker_process_shutdown.connect(weak=False)
def flush_spans(**_: object) -> None:
    provider.force_flush()
