"""How long a PHP worker waits for its acknowledgement, connecting included."""

import threading
from concurrent.futures import ThreadPoolExecutor

from harness import Row

from .bench import Bench, print_header, print_row, verdict
from .corpus import simulate_to
from .servers import KEEP_ALL, Queuelens

LIKE_PHP = ("--packing", "per-job", "--reconnect", "--senders", 50)
HEAVY_QUERY = """
    SELECT name, count(DISTINCT trace_id), count(DISTINCT span_id), max(length(attributes::text))
    FROM spans GROUP BY name
"""


def paced(server: Queuelens, seconds: int) -> Row:
    timing = ("--real-time", "--duration", f"{seconds}s", "--cut-at", f"{seconds}s")
    return simulate_to(server.http_address, *LIKE_PHP, "--seed", 2, "--rate", 500, *timing)


def compactions(server: Queuelens) -> float:
    return sum(value for name, value in server.metrics().items() if "compactions" in name)


def show(case: str, report: Row, limit_ms: float) -> None:
    figures = [f"{report[key]:.1f}" for key in ("p50_ms", "p99_ms", "max_ms")]
    rate = f"{report['requests'] / report['seconds']:,.0f}"
    print_row(case, rate, *figures, f"{limit_ms} ms {verdict(report['p99_ms'] < limit_ms)}")


def run(bench: Bench) -> None:
    print_header("Acknowledgements, 50 senders", "Case", "Requests/s", "p50 ms", "p99 ms", "max ms", "p99 target")
    with Queuelens(bench) as server:
        show("500 jobs a second", paced(server, bench.scaled(20)), 5)
    with Queuelens(bench) as server:
        flat_out = ("--rate", 100, "--duration", f"{bench.scaled(300)}s")
        show("Each sender without a pause", simulate_to(server.http_address, *LIKE_PHP, *flat_out), 5)

    with Queuelens(bench, KEEP_ALL) as server, ThreadPoolExecutor(1) as pool:
        simulate_to(server.http_address, "--rate", 100, "--duration", f"{bench.scaled(1500)}s")
        done = threading.Event()

        def query() -> int:
            count = 0
            while not done.is_set():
                count += bool(server.sql(HEAVY_QUERY))
            return count

        before, queries = compactions(server), pool.submit(query)
        try:
            report = paced(server, bench.scaled(90))
        finally:
            done.set()
        beside = f"{queries.result()} heavy queries and {compactions(server) - before:.0f} compactions"
        show(f"500 jobs a second, beside {beside}", report, 20)
