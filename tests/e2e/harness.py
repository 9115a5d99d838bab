"""Runs the real binary, and the programs around it, on loopback."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self, TypeVar

REPO = Path(__file__).resolve().parents[2]
RECORDINGS = REPO / "tests" / "recordings"

Row = dict[str, Any]
T = TypeVar("T")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_ports_given: set[int] = set()


def binary() -> str:
    return os.environ["QUEUELENS_BIN"]


def without_alerts() -> str:
    """A config under which the server runs no query of its own, so its figures of queries are the test's."""
    rules = [file.stem.title().replace("_", "") for file in (REPO / "queries" / "alerts").glob("*.sql")]
    return "[alerts.rules]\n" + "".join(f"{rule}.enabled = false\n" for rule in rules)


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check: Callable[[], T | None], timeout: float = 60, interval: float = 0.2) -> T:
    """Returns the first truthy result of `check`, which may raise AssertionError or OSError until then."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


def http(url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> bytes:
    """GET, or POST with a body. An error status raises OSError with the answer's text."""
    try:
        with _direct.open(urllib.request.Request(url, body, dict(headers or {})), timeout=120) as response:
            answer: bytes = response.read()
            return answer
    except urllib.error.HTTPError as error:
        raise OSError(f"{url} answered {error.code}: {error.read().decode(errors='replace')}") from None


def json_lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


class Program:
    """A child process that writes to a log file. As a context manager it is started, awaited and ended."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        port: int | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.command = command
        self.log = log
        self.port = port
        self.env = {**os.environ, **(env or {})}

    def is_ready(self) -> bool:
        return self.port is None or is_listening(self.port)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env, cwd=self.log.parent)

        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[0]} exited with {self.process.returncode}:\n{self.log.read_text()}")
            return self.is_ready()

        try:
            eventually(ready, interval=0.02)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Service(Program):
    """`queuelens serve` on free ports, with its config, data and log in `directory`."""

    def __init__(
        self, directory: Path, config: str = "", *, args: Sequence[str] = (), env: Mapping[str, str] | None = None
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.config_file = directory / "queuelens.toml"
        self.config_file.write_text(config)
        self.data_dir = directory / "data"
        self.grpc_address, self.http_address, self.web_address = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.otlp_url = f"http://{self.http_address}"
        self.web_url = f"http://{self.web_address}"
        command: list[str | Path] = [binary(), "serve", "--config", self.config_file]
        command += [] if "--demo" in args else ["--data-dir", self.data_dir]
        command += ["--otlp-grpc", self.grpc_address, "--otlp-http", self.http_address, "--web", self.web_address]
        super().__init__([*command, *args], directory / "serve.log", env=env)

    def is_ready(self) -> bool:
        http(f"{self.web_url}/readyz")
        return True

    def export(self, body: bytes, content_type: str = "application/x-protobuf", path: str = "/v1/traces") -> bytes:
        return http(self.otlp_url + path, body, {"Content-Type": content_type})

    def replay(self, recording: str) -> list[Row]:
        """Sends a recording such as "laravel/horizon", and returns its truth."""
        folder = RECORDINGS / recording
        for arrival in json_lines(folder / "arrivals.jsonl"):
            self.export((folder / arrival["file"]).read_bytes(), arrival["content_type"], arrival["path"])
        return json_lines(folder / "truth.jsonl")

    def sql(self, sql: str, **params: object) -> list[Row]:
        body = json.dumps({"sql": sql, "params": params}).encode()
        rows: list[Row] = json.loads(http(f"{self.web_url}/api/sql", body, {"Content-Type": "application/json"}))
        return rows

    def value(self, sql: str, **params: object) -> Any:
        """The one value of a query's one row."""
        [row] = self.sql(sql, **params)
        [value] = row.values()
        return value

    def metrics(self) -> dict[str, float]:
        """Each sample of /metrics, by its name with labels."""
        lines = http(f"{self.web_url}/metrics").decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def cli(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs a command that talks to this server."""
        return subprocess.run([binary(), *args, "--url", self.web_url], capture_output=True, text=True, check=False)


@dataclass
class Delivery:
    path: str
    headers: dict[str, str]
    """With names in lowercase."""
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class WebhookSink:
    """Records each POST in `deliveries`, and answers with `status`."""

    def __init__(self) -> None:
        self.deliveries: list[Delivery] = []
        self.status = 200
        sink = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                sink.deliveries.append(Delivery(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                self.send_response(sink.status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
