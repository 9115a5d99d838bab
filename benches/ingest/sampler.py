"""Our sampler and the Collector's tail sampler, on the same requests in real time."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import Row, http, json_lines

from .bench import Bench, print_header, print_row
from .corpus import simulate, spans_of
from .servers import Collector, Queuelens, Server, peak_mb

DISPATCH_S = 300
# A job that goes through every backoff, from 10 to 600 s, fails for good after 1,060 s.
RUN_S = DISPATCH_S + 1080
SETTLE_S = 35


def kept_span_ids(server: Queuelens | Collector) -> set[str]:
    if isinstance(server, Queuelens):
        return {row["span_id"] for row in server.sql("SELECT span_id FROM spans")}
    server.stop()
    kept: set[str] = set()
    with server.spans_file.open("rb") as file:
        while length := file.read(4):
            kept.update(span.span_id.hex() for span in spans_of(file.read(int.from_bytes(length))))
    return kept


def whole(jobs: list[Row], kept: set[str]) -> str:
    count = sum(kept.issuperset(job["spans"] + job["request_spans"]) for job in jobs)
    return f"{count:,} of {len(jobs):,}"


def replay(arrivals: list[Row], bodies: Iterator[bytes], servers: list[Server]) -> None:
    offset = time.monotonic() - arrivals[0]["arrival_unix_nano"] / 1e9
    for arrival, body in zip(arrivals, bodies, strict=True):
        time.sleep(max(0, arrival["arrival_unix_nano"] / 1e9 + offset - time.monotonic()))
        for server in servers:
            http(f"http://{server.http_address}/v1/traces", body, {"Content-Type": "application/x-protobuf"})


def compare(bench: Bench, instrumentation: str) -> list[tuple[object, ...]]:
    folder = bench.new_directory()
    timing = ("--duration", f"{bench.scaled(DISPATCH_S)}s", "--cut-at", f"{bench.scaled(RUN_S)}s")
    simulate(
        "--out", folder, "--rate", 100, "--queues", "high,default,ai", "--instrumentation", instrumentation, *timing
    )
    arrivals, jobs = json_lines(folder / "arrivals.jsonl"), json_lines(folder / "truth.jsonl")
    ended = [job for job in jobs if job["attempts"][-1]["end_unix_nano"] < arrivals[-1]["arrival_unix_nano"] - 11e9]
    failed = [job for job in ended if job["final"] == "failed"]
    recovered = [
        job
        for job in ended
        if job["final"] == "succeeded"
        and any(run["outcome"] not in ("succeeded", "released") for run in job["attempts"])
    ]
    servers: dict[str, Queuelens | Collector] = {
        "queuelens": Queuelens(bench),
        "Collector, 30 s wait": Collector(bench, decision_wait="30s"),
        "Collector, 20 min wait": Collector(bench, decision_wait=f"{bench.scaled(1200)}s"),
    }
    rows: list[tuple[object, ...]] = []
    with ExitStack() as running:
        for server in servers.values():
            running.enter_context(server)
        replay(arrivals, ((folder / arrival["file"]).read_bytes() for arrival in arrivals), list(servers.values()))
        time.sleep(SETTLE_S)
        for name, server in servers.items():
            peak, kept = peak_mb(server), kept_span_ids(server)
            share = len(kept) / sum(arrival["spans"] for arrival in arrivals)
            rows.append(
                (instrumentation, name, whole(failed, kept), whole(recovered, kept), f"{share:.0%}", f"{peak:.0f}")
            )
    return rows


def run(bench: Bench) -> None:
    columns = "Laravel", "Sampler", "Failed jobs whole", "Recovered jobs whole", "Spans kept", "Peak MB"
    print_header("Sampling in real time", *columns)
    with ThreadPoolExecutor() as pool:
        for rows in pool.map(lambda instrumentation: compare(bench, instrumentation), ["stock", "provider"]):
            for row in rows:
                print_row(*row)
