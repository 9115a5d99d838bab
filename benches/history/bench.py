"""A server over a simulated history, and a stopwatch."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from harness import Service
from ingest.clock import clock

T = TypeVar("T")

RUNS = 5

# The other jobs are dispatched by these, in chains.
DISPATCHED_BY_REQUESTS = 0.95


@dataclass
class History:
    service: Service
    jobs: int
    end: datetime

    def table_bytes(self, table: str) -> int:
        return int(self.service.metrics()[f'queuelens_storage_bytes{{table="{table}"}}'])


def fill(directory: Path, config: str, jobs: float, *options: str) -> History:
    """The service is not started yet."""
    service = Service(directory, config)
    report = directory / "fill.json"
    if not report.exists():
        amount = f"--jobs={jobs * DISPATCHED_BY_REQUESTS}"
        report.write_bytes(subprocess.check_output([clock(), "fill", service.data_dir, amount, *options]))
    filled = json.loads(report.read_text())
    return History(service, filled["jobs"], datetime.fromisoformat(filled["end"]))


@dataclass
class Timing:
    wall_ms: float
    """The median."""
    cpu_ms: float
    """The mean, which other work on the machine bends far less."""


def measure(work: Callable[[T], object], inputs: Sequence[T], pid: int) -> Timing:
    """Does the work for each input, and counts the CPU time of the process `pid`."""
    cpu_clock = (~pid << 3) | 2  # What Linux's clock_getcpuclockid gives.
    cpu_before, walls = time.clock_gettime(cpu_clock), []
    for each in inputs:
        began = time.perf_counter()
        work(each)
        walls.append(time.perf_counter() - began)
    return Timing(statistics.median(walls) * 1e3, (time.clock_gettime(cpu_clock) - cpu_before) / len(inputs) * 1e3)
