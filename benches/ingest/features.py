"""Every other feature through its real interface, on a day of few jobs and a day of many."""

import functools
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from statistics import median

import psycopg
from harness import Row, eventually, free_port, http

from .bench import Bench, print_header, print_row
from .corpus import simulate, simulate_to
from .memory import CHECKPOINT_S
from .servers import KEEP_ALL, Queuelens, Rotel, Server
from .throughput import cpu_seconds_for

SLOWEST_SHOWN = 8
BENCH_PASSWORD = "benchmark"


def best_ms(action: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def command(server: Queuelens, *args: str) -> None:
    """Findings make `doctor` exit with an error, so only standard error tells of a failure."""
    if problem := server.cli(*args).stderr:
        raise RuntimeError(problem)


def named_queries(server: Queuelens) -> dict[str, float]:
    now = datetime.now(UTC)
    [job] = server.sql("SELECT job_key, job_id, trace_id, queue FROM jobs WHERE queue = 'ai' AND attempts > 1 LIMIT 1")
    values: Row = {**job, "id": job["job_id"], "from": (now - timedelta(days=1)).isoformat(), "to": now.isoformat()}
    times = {}
    for query in json.loads(http(f"{server.web_url}/api/queries")):
        params = {param["name"]: values[param["name"]] for param in query["params"] if "default" not in param}
        if query["name"].startswith("alerts/"):
            params |= {"from": (now - timedelta(hours=1)).isoformat()} if "from" in params else {}
        body = json.dumps({"name": query["name"], "params": params}).encode()
        ask = functools.partial(http, f"{server.web_url}/api/sql", body, {"Content-Type": "application/json"})
        times[query["name"]] = best_ms(ask)
    return times


def reading(bench: Bench, jobs: int) -> tuple[dict[str, float], dict[str, float]]:
    port = free_port()
    config = f'[postgres]\nlisten = "127.0.0.1:{port}"\npassword = "{BENCH_PASSWORD}"\n'
    with Queuelens(bench, more_config=config) as server:
        simulate_to(server.http_address, "--seed", 11, "--duration", "24h", "--rate", jobs / 86_400)
        time.sleep(2 * CHECKPOINT_S)
        with psycopg.connect(host="127.0.0.1", port=port, user="queuelens", password=BENCH_PASSWORD) as postgres:
            others = {
                "`doctor`": best_ms(lambda: command(server, "doctor"), runs=1),
                "Postgres port, 5,000 rows of `jobs`": best_ms(
                    lambda: postgres.execute("SELECT * FROM jobs LIMIT 5000").fetchall()
                ),
            }
        return named_queries(server), others


def writing(bench: Bench, jobs: int) -> dict[str, float]:
    traffic = ("--seed", 12, "--duration", f"{jobs * 50}ms", "--rate", 20)
    folder = bench.new_directory()
    simulate("--out", folder, *traffic)
    for ledger in folder.glob("*.jsonl"):
        ledger.unlink()
    with Queuelens(bench) as server:
        import_ms = best_ms(lambda: server.cli("import", str(folder)).check_returncode(), runs=1)

    def send_and_await_forwarding(server: Server) -> None:
        assert isinstance(server, Queuelens)
        spans = simulate_to(server.http_address, *traffic)["spans"]
        sent = 'queuelens_forward_sent_spans_total{target="rotel"}'
        eventually(lambda: server.metrics()[sent] == spans, timeout=600, interval=1)

    with Rotel(bench) as backend:
        target = f'[[forward]]\nname = "rotel"\nurl = "http://{backend.http_address}"\n'
        forwarding = cpu_seconds_for(Queuelens(bench, KEEP_ALL, target), send_and_await_forwarding)
    plain = cpu_seconds_for(Queuelens(bench, KEEP_ALL), lambda server: simulate_to(server.http_address, *traffic))
    return {
        "`import`": import_ms,
        "Keeping every span, CPU time": plain * 1000,
        "Keeping and forwarding every span, CPU time": forwarding * 1000,
    }


def run(bench: Bench) -> None:
    sizes = bench.scaled(20_000), bench.scaled(400_000)
    print_header("Other features, in ms", "Feature", *(f"{jobs:,} jobs" for jobs in sizes))
    (few_queries, few), (many_queries, many) = (reading(bench, jobs) for jobs in sizes)
    for times, queries, jobs in ((few, few_queries, sizes[0]), (many, many_queries, sizes[1])):
        times |= writing(bench, jobs)
        times[f"Median of the {len(queries)} named queries"] = median(queries.values())
        for name in sorted(many_queries, key=lambda name: -many_queries[name])[:SLOWEST_SHOWN]:
            times[f"`{name}`"] = queries[name]
    for name in few:
        print_row(name, f"{few[name]:,.0f}", f"{many[name]:,.0f}")
