"""How soon queuelens is back after kill -9 in the middle of a flood."""

import time

from . import corpus
from .bench import Bench, print_header, print_row, verdict
from .clients import Transport
from .servers import Queuelens


def run(bench: Bench) -> None:
    sent, transport = corpus.simulated(bench, bench.scaled(150_000)), Transport()
    with Queuelens(bench) as server:
        transport.send(server, transport.prepare(sent.bodies))
        server.kill()
        start = time.monotonic()
        server.start()
        ready = time.monotonic() - start
        stored = server.value("SELECT count(*) FROM jobs")
        answered = time.monotonic() - start
    if stored != sent.jobs:
        raise RuntimeError(f"queuelens has {stored} of the {sent.jobs} jobs that it acknowledged")
    print_header("Restart after kill -9", "Jobs before", "Ready", "All counted in SQL", "Target")
    print_row(f"{sent.jobs:,}", f"{ready:.2f} s", f"{answered:.2f} s", f"3 s {verdict(ready < 3)}")
