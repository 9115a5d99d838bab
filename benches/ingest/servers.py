"""The three servers, and what the kernel says of them."""

import os
import signal
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from harness import Program, Service, free_port

from .bench import Bench


@dataclass(frozen=True)
class Rates:
    """The share of ordinary jobs that is kept. Other queues keep all."""

    high: float
    default: float


KEEP_ALL = Rates(high=1, default=1)
SAMPLED = Rates(high=0.01, default=0.1)


class Queuelens(Service):
    def __init__(self, bench: Bench, rates: Rates = SAMPLED, more_config: str = "") -> None:
        config = f'[queues."high*"]\nsample = {rates.high}\n[queues."default*"]\nsample = {rates.default}\n'
        super().__init__(bench.new_directory(), config + more_config)
        self.command = [*bench.wrap, *self.command]


class Peer(Program):
    def __init__(self, directory: Path) -> None:
        grpc_port, http_port = free_port(), free_port()
        self.grpc_address, self.http_address = f"127.0.0.1:{grpc_port}", f"127.0.0.1:{http_port}"
        super().__init__([], directory / "peer.log", port=http_port)


class Collector(Peer):
    def __init__(self, bench: Bench, rates: Rates = SAMPLED, decision_wait: str = "30s") -> None:
        directory = bench.new_directory()
        super().__init__(directory)
        self.spans_file = directory / "spans.pb"
        self.command = ["otelcol", "--config", Path(__file__).with_name("collector.yaml")]
        self.env |= {
            "GRPC_ADDRESS": self.grpc_address,
            "HTTP_ADDRESS": self.http_address,
            "DECISION_WAIT": decision_wait,
            "HIGH_PERCENT": str(rates.high * 100),
            "DEFAULT_PERCENT": str(rates.default * 100),
        }


class Rotel(Peer):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench.new_directory())
        self.command = [
            Path(sysconfig.get_path("platlib")) / "rotel" / "rotel-agent",
            "start",
            "--exporter=blackhole",
            f"--otlp-grpc-endpoint={self.grpc_address}",
            f"--otlp-http-endpoint={self.http_address}",
        ]


Server = Queuelens | Peer


def _pid(server: Server) -> int:
    """The server's own process, also under a wrapper."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(children[0]) if children else pid


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{_pid(server)}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stop_for_cpu_seconds(server: Server) -> float:
    """Sends SIGTERM, at which each server finishes its deferred work, and gives the CPU time of its whole life."""
    os.kill(_pid(server), signal.SIGTERM)
    _, status, usage = os.wait4(server.process.pid, 0)
    server.process.returncode = os.waitstatus_to_exitcode(status)
    if server.process.returncode != 0:
        raise RuntimeError(f"the server exited with {server.process.returncode}:\n{server.log.read_text()}")
    return usage.ru_utime + usage.ru_stime


def _proc_number(server: Server, file: str, key: str) -> int:
    lines = Path(f"/proc/{_pid(server)}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def resident_mb(server: Server) -> float:
    return _proc_number(server, "status", "VmRSS") * 1024 / 1e6


def allocated_mb(server: Server) -> float:
    """The resident memory that is not pages of a file, such as the binary."""
    return _proc_number(server, "status", "RssAnon") * 1024 / 1e6


def peak_mb(server: Server) -> float:
    return _proc_number(server, "status", "VmHWM") * 1024 / 1e6


def written_mb(server: Server) -> float:
    return _proc_number(server, "io", "wchar") / 1e6
