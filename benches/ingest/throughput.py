"""Spans per second of the server's CPU time, from its being ready until all its deferred work is done."""

import functools
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from . import corpus
from .bench import Bench, print_header, print_row, verdict
from .clients import Transport
from .clock import cpu_seconds_to_settle
from .corpus import Corpus
from .servers import KEEP_ALL, SAMPLED, Collector, Queuelens, Rates, Rotel, Server, cpu_seconds, stop_for_cpu_seconds

PER_JOB = ("--packing", "per-job")
CORPORA: dict[str, Callable[[Bench], Corpus]] = {
    "large": lambda bench: corpus.simulated(bench, bench.scaled(80_000)),
    "large-json": lambda bench: corpus.as_json(corpus.simulated(bench, 4_000), bench.scaled(10)),
    "prompts": lambda bench: corpus.simulated(bench, bench.scaled(30_000), "--prompt-bytes", 50_000),
    "small": lambda bench: corpus.simulated(bench, bench.scaled(10_000), *PER_JOB),
    "small-json": lambda bench: corpus.as_json(corpus.simulated(bench, 2_000, *PER_JOB), bench.scaled(5)),
    "recordings": lambda bench: corpus.recorded(bench.scaled(30)),
}

LIKE_PHP = Transport(reconnect=True, senders=16)


@dataclass(frozen=True)
class Row:
    corpus: str
    transport: Transport
    rates: Rates = SAMPLED

    def times_the_collector(self) -> float:
        return 3 if self.corpus.startswith(("large", "prompts")) else 1.5


ROWS = {
    "grpc": Row("large", Transport(grpc=True)),
    "grpc-gzip": Row("large", Transport(grpc=True, gzip=True)),
    "grpc-keep-all": Row("large", Transport(grpc=True), KEEP_ALL),
    "http": Row("large", Transport()),
    "http-gzip": Row("large", Transport(gzip=True)),
    "http-keep-all": Row("large", Transport(), KEEP_ALL),
    "json": Row("large-json", Transport(json=True)),
    "prompts": Row("prompts", Transport()),
    "prompts-keep-all": Row("prompts", Transport(), KEEP_ALL),
    "php": Row("small", LIKE_PHP),
    "php-keep-all": Row("small", LIKE_PHP, KEEP_ALL),
    "php-keep-alive": Row("small", Transport(senders=16)),
    "php-json": Row("small-json", Transport(json=True, reconnect=True, senders=16)),
    "recordings": Row("recordings", LIKE_PHP),
}
SHARE_OF_ROTEL = 0.7


def cpu_seconds_for(server: Server, load: Callable[[Server], object], jobs: int | None = None) -> float:
    """Where `jobs` is given, checks afterwards that queuelens has stored that many."""
    with server:
        at_ready = cpu_seconds(server)
        load(server)
        spent = stop_for_cpu_seconds(server) - at_ready
    if isinstance(server, Queuelens):
        spent += cpu_seconds_to_settle(server.data_dir)
    if isinstance(server, Queuelens) and jobs is not None:
        server.command = server.command[server.command.index("serve") - 1 :]
        with server:
            if (stored := server.value("SELECT count(*) FROM jobs")) != jobs:
                raise RuntimeError(f"queuelens has stored {stored} of {jobs} jobs")
    if isinstance(server, Collector) and server.spans_file.stat().st_size == 0:
        raise RuntimeError(f"the Collector has written no span:\n{server.log.read_text()}")
    shutil.rmtree(server.log.parent)
    return spent


def measure(bench: Bench, row: Row, sent: Corpus) -> list[float]:
    """Of queuelens, the Collector and Rotel. They take turns, so that a busy machine slows all alike."""
    load = functools.partial(row.transport.send, requests=row.transport.prepare(sent.bodies))
    runs = []
    for _ in range(bench.repeat):
        servers: list[Server] = [Queuelens(bench, row.rates)]
        servers += [] if bench.alone else [Collector(bench, row.rates), Rotel(bench)]
        runs.append([sent.spans / cpu_seconds_for(server, load, sent.jobs) for server in servers])
    return [median(speeds) for speeds in zip(*runs, strict=True)]


def run(bench: Bench) -> None:
    peers = [] if bench.alone else ["Collector", "Rotel", "× Collector", "× Rotel"]
    print_header("Spans per CPU-second", "Row", "queuelens", *peers)
    load_corpus = functools.lru_cache(1)(lambda name: CORPORA[name](bench))
    for name in bench.rows or ROWS:
        row = ROWS[name]
        speeds = measure(bench, row, load_corpus(row.corpus))
        cells = [f"{round(speed, -2):,.0f}" for speed in speeds]
        if not bench.alone:
            to_collector, to_rotel = speeds[0] / speeds[1], speeds[0] / speeds[2]
            cells.append(f"{to_collector:.2f} {verdict(to_collector >= row.times_the_collector())}")
            cells.append(f"{to_rotel:.2f} {verdict(to_rotel >= SHARE_OF_ROTEL) if row.rates == SAMPLED else ''}")
        print_row(f"`{name}`", *cells)
