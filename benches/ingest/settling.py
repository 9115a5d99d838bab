"""The work that a stop leaves undone: rows stay open for 10 minutes, and only then become Parquet."""

import time

from .bench import Bench, print_header, print_row
from .clients import Transport
from .servers import Queuelens, Server
from .throughput import CORPORA, cpu_seconds_for

SETTLED_AFTER_S = 640
# Rules would otherwise read the same rows 64 times meanwhile.
RARE_ALERTS = '[alerts]\ninterval = "1h"\n'


def run(bench: Bench) -> None:
    sent, transport = CORPORA["large"](bench), Transport()
    requests = transport.prepare(sent.bodies)

    def cost(pause_s: float) -> float:
        def load(server: Server) -> None:
            transport.send(server, requests)
            time.sleep(pause_s)

        return cpu_seconds_for(Queuelens(bench, more_config=RARE_ALERTS), load, sent.jobs)

    print_header("The `http` row with settling", "Stopped", "CPU-s", "Spans per CPU-second")
    for case, pause_s in (("At once", 0), (f"After {SETTLED_AFTER_S} s, whose idle time counts too", SETTLED_AFTER_S)):
        spent = cost(pause_s)
        print_row(case, f"{spent:.2f}", f"{round(sent.spans / spent, -2):,.0f}")
