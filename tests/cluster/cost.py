"""Prints the CPU time and the bytes that a span costs each role of a cluster.

The receiver is a node that owns nothing: the topic has one partition, and another node took it first.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Program, Service, binary, eventually
from seaweed import SeaweedFs
from servers import Cluster, Kafka

POLICIES = {
    "1% of high and default kept": "[queues.high]\nsample = 0.01\n[queues.default]\nsample = 0.01\n",
    "every span kept": "",
}
# Past the sweep and the checkpoint after it.
SETTLE_SECONDS = 17
# Alerts are queries, and would count as the owner's cost.
NO_ALERTS = '[alerts]\ninterval = "1h"\n'


def cpu_seconds(program: Program) -> float:
    fields = Path(f"/proc/{program.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def engine_seconds(owner: Program) -> float:
    """Of the one thread that limits a shard."""
    threads = Path(f"/proc/{owner.process.pid}/task").iterdir()
    engines = [thread for thread in threads if (thread / "comm").read_text() == "engine\n"]
    return max(int((thread / "schedstat").read_text().split()[0]) for thread in engines) / 1e9


def size(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern))


def send(receiver: Service, owner: Service, seed: int) -> int:
    traffic = ["--rate", "500", "--duration", "4m", "--seed", str(seed), "--senders", "4"]
    report = subprocess.run(
        [binary(), "simulate", "--to", receiver.otlp_url, *traffic], capture_output=True, check=True
    )
    eventually(lambda: owner.sql("SELECT 1"), timeout=300)
    time.sleep(SETTLE_SECONDS)
    return json.loads(report.stdout)["spans"]


def measure(directory: Path, kafka: Kafka, s3: SeaweedFs, policy: str) -> dict[str, float]:
    with Cluster(directory, kafka, s3, NO_ALERTS + policy) as cluster:
        owner = cluster.add(shards=1)
        eventually(owner.owned_shards)
        receiver = cluster.add(shards=1)

        def spent() -> dict[str, float]:
            programs = {"receiver": receiver, "owner": owner, "broker": kafka, "bucket": s3}
            return {f"{role}, µs": cpu_seconds(program) * 1e6 for role, program in programs.items()} | {
                "owner's engine thread, µs": engine_seconds(owner) * 1e6,
                "in the topic, bytes": size(kafka.log.parent, f"data/{cluster.name}-*/*.log"),
                "uploaded, bytes": size(s3.log.parent, "volumes/*.dat"),
            }

        # The first round warms the broker's compiler up, and fills the shard with open jobs.
        for seed in (1, 2):
            before = spent()
            spans = send(receiver, owner, seed)
        assert receiver.metrics()["queuelens_cluster_takeovers_total"] == 0
        return {"spans": spans} | {name: (after - before[name]) / spans for name, after in spent().items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name, "kafka")) as kafka, SeaweedFs(Path(name, "s3")) as s3:
        for number, (title, policy) in enumerate(POLICIES.items()):
            print(title)
            for figure, value in measure(Path(name, str(number)), kafka, s3, policy).items():
                print(f"  {figure}: {value:,.2f}", flush=True)


if __name__ == "__main__":
    main()
