"""Memory and answers under a flood, and under requests at and past the limits."""

import gzip
import http.client
import resource
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .bench import Bench, print_header, print_row
from .servers import Queuelens, peak_mb

MEMORY_CAP = 4 << 30
JOBS_PER_REQUEST = 256
LARGEST = 63 << 20
MARK = b"######"


def field(number: int, content: bytes) -> bytes:
    length, prefix = len(content), bytearray([number << 3 | 2])
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + content


def attribute(key: str, text: bytes) -> bytes:
    return field(9, field(1, key.encode()) + field(2, field(1, text)))


def span(number: int, rest: bytes = b"") -> bytes:
    return field(2, field(1, MARK + number.to_bytes(10)) + field(2, (number + 1).to_bytes(8)) + rest)


def request(spans: bytes) -> bytes:
    return field(1, field(2, spans))


def jobs() -> bytes:
    """Each job's two spans. Replacing MARK gives them fresh ids."""
    now = time.time_ns().to_bytes(8, "little")
    spans = []
    for number in range(2 * JOBS_PER_REQUEST):
        kind, operation = [(4, b"send"), (5, b"process")][number % 2]
        attributes = (
            attribute("messaging.system", b"flood")
            + attribute("messaging.operation.type", operation)
            + attribute("messaging.destination.name", b"default")
            + attribute("messaging.message.id", MARK + b"-%d" % (number // 2))
            + attribute("note", b"x" * 250)
        )
        spans.append(span(number, bytes([0x30, kind, 0x39]) + now + b"\x41" + now + attributes))
    return request(b"".join(spans))


def post(server: Queuelens, body: bytes, encoding: str = "identity") -> int:
    connection = http.client.HTTPConnection(server.http_address, timeout=120)
    try:
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": encoding}
        connection.request("POST", "/v1/traces", body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def flood(server: Queuelens, bench: Bench) -> Counter[int]:
    """Senders that never back off, so that more is offered than can be taken."""
    template, end = jobs(), time.monotonic() + bench.scaled(20)

    def keep_sending(sender: int) -> Counter[int]:
        answers: Counter[int] = Counter()
        while time.monotonic() < end:
            answers[post(server, template.replace(MARK, b"%03x%03x" % (sender, answers.total())))] += 1
        return answers

    with ThreadPoolExecutor(2000) as senders:
        answers = sum(senders.map(keep_sending, range(2000)), Counter[int]())
    stored = server.value("SELECT count(*) FROM attempts")
    if stored != answers[200] * JOBS_PER_REQUEST:
        raise RuntimeError(f"{stored} attempts are stored after {answers}")
    return answers


def at_once(count: int, body: Callable[[], bytes], encoding: str) -> Callable[[Queuelens, Bench], Counter[int]]:
    def send(server: Queuelens, _: Bench) -> Counter[int]:
        made = body()
        with ThreadPoolExecutor(count) as senders:
            return Counter(senders.map(lambda _: post(server, made, encoding), range(count)))

    return send


def filled_spans(part: bytes) -> bytes:
    return request(b"".join(span(number, part * (LARGEST // 4 // len(part))) for number in range(4)))


def large_resource() -> bytes:
    """Each row repeats its resource: 1 GB here, which is just within the limit."""
    resource_field = field(1, field(1, field(1, b"a") + field(2, field(1, b"x" * 1_000_000))))
    spans = field(1, resource_field + field(2, b"".join(map(span, range(1000)))))
    return spans + request(span(1000, attribute("padding", b"x" * 10_000_000)))


CASES = {
    "2,000 senders of 512 spans, for 20 s": flood,
    "32 gzip bodies at once, of 2 GiB each": at_once(32, lambda: gzip.compress(bytes(64 << 20)) * 32, "gzip"),
    "32 requests at once, of 63 MiB each": at_once(
        32, lambda: request(b"".join(span(n, attribute("prompt", b"x" * 65_000)) for n in range(1000))), "identity"
    ),
    "63 MiB of the smallest spans": at_once(1, lambda: request(b"".join(map(span, range(LARGEST // 30)))), "identity"),
    "63 MiB of empty attributes": at_once(1, lambda: filled_spans(field(9, b"")), "identity"),
    "63 MiB of the smallest events": at_once(1, lambda: filled_spans(field(11, b"\x09" + bytes(8))), "identity"),
    "63 MiB of control characters": at_once(1, lambda: filled_spans(attribute("a", bytes(9999))), "identity"),
    "1,000 spans under a 1 MB resource": at_once(1, large_resource, "identity"),
}


def run(bench: Bench) -> None:
    print_header(f"Overload, under a memory cap of {MEMORY_CAP >> 30} GiB", "Traffic", "Answers", "Peak memory")
    for name, send in CASES.items():
        with Queuelens(bench) as server:
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
            answers = send(server, bench)
            # By then the spans have been swept and a checkpoint has passed.
            time.sleep(12)
            server.value("SELECT count(*) FROM spans")
            told = ", ".join(f"{status}: {count:,}" for status, count in sorted(answers.items()))
            print_row(name, told, f"{peak_mb(server):.0f} MB")
