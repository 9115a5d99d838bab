"""Sends the same bytes to any of the servers, and waits when one asks for it."""

import gzip
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPResponse

import grpc

from .servers import Server

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
RETRY_PAUSE_S = 0.1


@dataclass(frozen=True)
class Transport:
    grpc: bool = False
    json: bool = False
    gzip: bool = False
    reconnect: bool = False
    senders: int = 2

    def prepare(self, bodies: list[bytes]) -> list[bytes]:
        """The bytes for `send`. The gRPC library does its own compression."""
        if self.grpc:
            return bodies
        head = "POST /v1/traces HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        head += f"Content-Type: application/{'json' if self.json else 'x-protobuf'}\r\n"
        if self.gzip:
            head += "Content-Encoding: gzip\r\n"
            bodies = [gzip.compress(body, 6) for body in bodies]
        return [f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]

    def send(self, server: Server, requests: Sequence[bytes]) -> None:
        # The senders share one iterator, so the requests leave nearly in order.
        queue = iter(requests)

        def sender(_: int) -> None:
            export = _grpc(server.grpc_address, self.gzip) if self.grpc else _Http(server.http_address, self.reconnect)
            for request in queue:
                while not export(request):
                    time.sleep(RETRY_PAUSE_S)

        with ThreadPoolExecutor(self.senders) as pool:
            list(pool.map(sender, range(self.senders)))


def _grpc(address: str, compress: bool) -> Callable[[bytes], bool]:
    compression = grpc.Compression.Gzip if compress else grpc.Compression.NoCompression
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)], compression)
    call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(EXPORT)

    def export(request: bytes) -> bool:
        try:
            call(request)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE and "connect" not in (error.details() or ""):
                return False
            raise
        return True

    return export


class _Http:
    def __init__(self, address: str, reconnect: bool) -> None:
        self.port = int(address.rpartition(":")[2])
        self.reconnect = reconnect
        self.connection: socket.socket | None = None

    def __call__(self, request: bytes) -> bool:
        self.connection = self.connection or socket.create_connection(("127.0.0.1", self.port))
        self.connection.sendall(request)
        with HTTPResponse(self.connection) as response:
            response.begin()
            answer = response.read()
        if self.reconnect or response.status != 200:
            self.connection.close()
            self.connection = None
        if response.status not in (200, 429, 503):
            raise RuntimeError(f"the server answered {response.status}: {answer!r}")
        return response.status == 200
