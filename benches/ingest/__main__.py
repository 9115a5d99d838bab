"""Prints a Markdown table for each part."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import features, latency, memory, overload, restart, sampler, scaling, throughput
from .bench import Bench

PARTS: dict[str, Callable[[Bench], None]] = {
    "throughput": throughput.run,
    "latency": latency.run,
    "memory": memory.run,
    "hold": memory.hold,
    "scaling": scaling.run,
    "restart": restart.run,
    "overload": overload.run,
    "features": features.run,
}
IN_REAL_TIME: dict[str, Callable[[Bench], None]] = {
    "soak": memory.soak,
    "sampler": sampler.run,
}


def main() -> None:
    everything = PARTS | IN_REAL_TIME
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        help=f"default: {' '.join(PARTS)}. In real time, 23 to 30 minutes each: {' '.join(IN_REAL_TIME)}",
    )
    parser.add_argument("--row", action="append", choices=throughput.ROWS, help="only this row of throughput")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every amount of traffic and time")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each ingest that is timed; the median counts")
    parser.add_argument("--wrap", default="", help="a command to run queuelens under, such as 'perf record -g -o F --'")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(everything):
        parser.error(f"there is no part called {', '.join(unknown)}")
    for part in args.parts or (["throughput"] if args.row else PARTS):
        with tempfile.TemporaryDirectory(prefix="queuelens-bench-") as scratch:
            everything[part](Bench(Path(scratch), args.scale, args.repeat, args.row, args.alone, args.wrap.split()))


main()
