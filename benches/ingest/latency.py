"""How long a PHP worker waits for its acknowledgement, connecting included."""

from concurrent.futures import ThreadPoolExecutor

from harness import Row

from .bench import Bench, print_header, print_row, verdict
from .corpus import simulate_to
from .servers import KEEP_ALL, Queuelens, Rotel, Server

LIKE_PHP = ("--packing", "per-job", "--reconnect", "--senders", 50)
HEAVY_QUERY = """
    SELECT name, count(DISTINCT trace_id), count(DISTINCT span_id), max(length(attributes::text))
    FROM spans GROUP BY name
"""


def paced(server: Server, seconds: int) -> Row:
    timing = ("--real-time", "--duration", f"{seconds}s", "--cut-at", f"{seconds}s")
    return simulate_to(server.http_address, *LIKE_PHP, "--seed", 2, "--rate", 500, *timing)


def published_bytes(server: Queuelens) -> int:
    """It changes with each compaction."""
    return sum(file.stat().st_size for file in (server.data_dir / "tables" / "spans").rglob("*.parquet"))


def show(case: str, report: Row, limit_ms: float | None = None) -> None:
    figures = [f"{report[key]:.1f}" for key in ("p50_ms", "p99_ms", "max_ms")]
    rate = f"{report['requests'] / report['seconds']:,.0f}"
    print_row(case, rate, *figures, f"{limit_ms} ms {verdict(report['p99_ms'] < limit_ms)}" if limit_ms else "")


def run(bench: Bench) -> None:
    print_header("Acknowledgements, 50 senders", "Case", "Requests/s", "p50 ms", "p99 ms", "max ms", "p99 target")
    with Queuelens(bench) as server:
        show("500 jobs a second", paced(server, bench.scaled(20)), 5)
    flat_out = (*LIKE_PHP, "--rate", 100, "--duration", f"{bench.scaled(300)}s")
    with Queuelens(bench) as server:
        show("Each sender without a pause", simulate_to(server.http_address, *flat_out), 5)
    if not bench.alone:
        with Rotel(bench) as control:
            show("Rotel, which writes nothing, at 500 jobs a second", paced(control, bench.scaled(20)))
            show("Rotel, each sender without a pause", simulate_to(control.http_address, *flat_out))

    compacting = '[storage]\npublish_interval = "10s"\n'
    with Queuelens(bench, KEEP_ALL, compacting) as server, ThreadPoolExecutor(1) as pool:
        simulate_to(server.http_address, "--rate", 100, "--duration", f"{bench.scaled(1500)}s")
        load = pool.submit(paced, server, bench.scaled(60))
        sizes = [published_bytes(server)]
        while not load.done():
            server.sql(HEAVY_QUERY)
            sizes.append(published_bytes(server))
        beside = f"{len(sizes) - 1} heavy queries and {len(set(sizes)) - 1} compactions"
        show(f"500 jobs a second, beside {beside}", load.result(), 20)
