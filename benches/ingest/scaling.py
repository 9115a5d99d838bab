"""What ten times as much of something costs."""

import time
from collections.abc import Callable
from statistics import median

from .bench import Bench, print_header, print_row, verdict
from .corpus import simulate_to
from .memory import CHECKPOINT_S, queue_jobs
from .servers import Queuelens, cpu_seconds, written_mb
from .throughput import cpu_seconds_for

RULE = """
[alerts.rules.Slow{number}]
sql = "SELECT queue, max(exec_ms) AS value FROM attempts GROUP BY queue HAVING max(exec_ms) > 1e9 + {number}"
"""


def ingest(bench: Bench, *options: object) -> float:
    return median(
        cpu_seconds_for(Queuelens(bench), lambda server: simulate_to(server.http_address, *options))
        for _ in range(bench.repeat)
    )


def jobs(bench: Bench, count: int) -> float:
    return ingest(bench, "--rate", 100, "--duration", f"{count * 10}ms")


def queues(bench: Bench, count: int) -> float:
    """The same jobs, in more queues."""
    duration = f"{bench.scaled(400)}s"
    return ingest(bench, "--rate", 100, "--duration", duration, "--queues", "high", "--tenants", count)


def one_trace(bench: Bench, count: int) -> float:
    return ingest(bench, "--rate", 200, "--duration", "0s", "--queues", "high", "--batch", count)


def rules(bench: Bench, count: int) -> float:
    config = '[alerts]\ninterval = "5s"\n' + "".join(RULE.format(number=number) for number in range(count))
    with Queuelens(bench, more_config=config) as server:
        simulate_to(server.http_address)
        time.sleep(CHECKPOINT_S)
        before = cpu_seconds(server)
        time.sleep(15)
        return cpu_seconds(server) - before


def history(bench: Bench, count: int) -> float:
    with Queuelens(bench) as server:
        simulate_to(server.http_address, "--duration", f"{count * 100}ms")
        time.sleep(2 * CHECKPOINT_S)
        before = cpu_seconds(server)
        for _ in range(20):
            server.sql("SELECT queue, job_name, approx_percentile_cont(wait_ms, 0.95) FROM attempts GROUP BY 1, 2")
        return cpu_seconds(server) - before


def checkpoints(bench: Bench, backlog: int) -> float:
    """The bytes written in half a minute of the same light traffic."""
    with Queuelens(bench) as server:
        queue_jobs(server, backlog)
        time.sleep(3 * CHECKPOINT_S)
        before = written_mb(server)
        simulate_to(server.http_address, "--real-time", "--rate", 50, "--duration", "30s", "--cut-at", "30s")
        return written_mb(server) - before


def run(bench: Bench) -> None:
    print_header("Scaling", "Ten times the", "From", "Cost", "Cost at ten times", "Ratio", "Limit")
    cases: list[tuple[str, Callable[[Bench, int], float], int, str, float]] = [
        ("jobs", jobs, bench.scaled(30_000), "CPU-s", 10),
        ("queues", queues, 20, "CPU-s", 10),
        ("jobs in one trace", one_trace, bench.scaled(20_000), "CPU-s", 10),
        ("alert rules", rules, 10, "CPU-s", 10),
        ("jobs of history, for 20 queries", history, bench.scaled(30_000), "CPU-s", 10),
        ("jobs queued, for checkpoints", checkpoints, bench.scaled(30_000), "MB written", 1.5),
    ]
    for name, cost, amount, unit, limit in cases:
        small, large = cost(bench, amount), cost(bench, 10 * amount)
        costs = f"{small:.2f} {unit}", f"{large:.2f} {unit}"
        print_row(name, f"{amount:,}", *costs, f"{large / small:.1f}", f"{limit} {verdict(large / small <= limit)}")
