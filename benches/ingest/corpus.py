"""The requests that are sent."""

import base64
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import json_format
from harness import RECORDINGS, Row, binary, json_lines
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from .bench import Bench

LARAVEL_RECORDINGS = ["stock-default", "stock-flush", "horizon", "with-listeners", "horizon-listeners"]

_UUID = rb"[0-9a-f]{4}(?=[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_JSON_TRACE_ID = rb'(?<="traceId":")[0-9a-f]{4}'


@dataclass
class Corpus:
    bodies: list[bytes]
    spans: int
    jobs: int


def simulate(*options: object) -> str:
    command = [binary(), "simulate", *map(str, options)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def simulate_to(address: str, *options: object) -> Row:
    report: Row = json.loads(simulate("--to", f"http://{address}", *options))
    return report


def spans_of(body: bytes) -> Iterator[Span]:
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            yield from scope.spans


def simulated(bench: Bench, jobs: int, *options: object) -> Corpus:
    """About that many jobs at 20 a second, with all their retries."""
    folder = bench.new_directory()
    seconds = max(1, jobs // 20)
    simulate("--out", folder, "--rate", 20, "--duration", f"{seconds}s", *options)
    arrivals = json_lines(folder / "arrivals.jsonl")
    bodies = [(folder / arrival["file"]).read_bytes() for arrival in arrivals]
    corpus = Corpus(bodies, sum(arrival["spans"] for arrival in arrivals), _job_count(folder))
    shutil.rmtree(folder)
    return corpus


def recorded(rounds: int) -> Corpus:
    """The Laravel recordings, again and again with fresh trace and job ids."""
    folders = [RECORDINGS / "laravel" / name for name in LARAVEL_RECORDINGS]
    bodies = [
        (folder / arrival["file"]).read_bytes()
        for folder in folders
        for arrival in json_lines(folder / "arrivals.jsonl")
        if arrival["path"] == "/v1/traces"
    ]
    spans = [span for body in bodies for span in spans_of(body)]
    ids = {pair.value.string_value for span in spans for pair in span.attributes if pair.key == "messaging.message.id"}
    trace_ids = {re.escape(span.trace_id[:4]) + b"(?=" + re.escape(span.trace_id[4:]) + b")" for span in spans}
    return _repeated(Corpus(bodies, len(spans), len(ids)), b"|".join([_UUID, *trace_ids]), rounds)


def as_json(corpus: Corpus, rounds: int) -> Corpus:
    """Python converts slowly, so the corpus is repeated with fresh ids."""
    converted = Corpus([_json(body) for body in corpus.bodies], corpus.spans, corpus.jobs)
    return _repeated(converted, _UUID + b"|" + _JSON_TRACE_ID, rounds)


def _json(body: bytes) -> bytes:
    request = json_format.MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for resource in request["resourceSpans"]:
        for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64decode(span[key]).hex()
    return json.dumps(request, separators=(",", ":")).encode()


def _repeated(corpus: Corpus, id_start: bytes, rounds: int) -> Corpus:
    """Writes the round's number over the first four bytes of each id, which `id_start` matches."""
    pattern = re.compile(id_start)
    templates = [pattern.split(body) for body in corpus.bodies]
    bodies = [(b"%04x" % number).join(parts) for number in range(rounds) for parts in templates]
    return Corpus(bodies, corpus.spans * rounds, corpus.jobs * rounds)


def _job_count(folder: Path) -> int:
    with (folder / "truth.jsonl").open() as truth:
        return sum(1 for _ in truth)
