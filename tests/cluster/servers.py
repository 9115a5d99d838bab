"""A Kafka broker, and a cluster of nodes, on loopback."""

import base64
import json
import os
import signal
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from harness import Program, Service, eventually, free_port, http
from seaweed import BUCKET, KEY_ID, SECRET, SeaweedFs

SHARDS = 6


class Kafka(Program):
    """One broker that is its own KRaft controller."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        port, controller = free_port(), f"127.0.0.1:{free_port()}"
        self.address = f"127.0.0.1:{port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": directory / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
        }
        file = directory / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", f"{os.environ['E2E_CACHE']}/kafka/*"]
        cluster_id = base64.urlsafe_b64encode(b"queuelens-checks").decode().rstrip("=")
        subprocess.run(
            [*java, "kafka.tools.StorageTool", "format", "--cluster-id", cluster_id, "--config", file],
            check=True,
            capture_output=True,
        )
        super().__init__([*java, "kafka.Kafka", file], directory / "kafka.log", port=port)


def make_certificate(directory: Path) -> tuple[Path, Path]:
    """As docs/cluster.md makes it."""
    directory.mkdir(parents=True, exist_ok=True)
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650
        -subj /CN=queuelens-node -addext subjectAltName=DNS:queuelens-node -addext basicConstraints=CA:FALSE
        -out node.pem -keyout node.key"""
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "node.pem", directory / "node.key"


def tokens(applications: list[str]) -> str:
    """Each application's ingest token is `token-` and its name."""
    return "[auth.ingest]\n" + "".join(f'"{name}" = "token-{name}"\n' for name in applications)


def export(node: Service, application: str, body: bytes, content_type: str = "application/x-protobuf") -> None:
    http(
        f"{node.otlp_url}/v1/traces",
        body,
        {"Content-Type": content_type, "Authorization": f"Bearer token-{application}"},
    )


class Node(Service):
    peer_port: int

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def owned_shards(self) -> float:
        return self.metrics()["queuelens_cluster_owned_shards"]


class Cluster(ExitStack):
    """Nodes that share a new topic and a new folder of the bucket. `nodes` are those that should answer."""

    def __init__(self, directory: Path, kafka: Kafka, s3: SeaweedFs, config: str = "", storage: str = "") -> None:
        super().__init__()
        self.directory, self.kafka, self.s3, self.config, self.storage = directory, kafka, s3, config, storage
        self.name = f"check-{uuid.uuid4().hex[:8]}"
        self.certificate, self.key = make_certificate(directory)
        self.nodes: list[Node] = []

    def new_node(self, **keys: object) -> Node:
        """A node with an empty disk, not yet started. `keys` go under [cluster]."""
        port = free_port()
        section = {
            "brokers": [self.kafka.address],
            "topic": self.name,
            "shards": SHARDS,
            "listen": f"127.0.0.1:{port}",
            "certificate": str(self.certificate),
            "key": str(self.key),
        } | keys
        lines = "\n".join(f"{name} = {json.dumps(value)}" for name, value in section.items())
        config = f"""
            {self.config}
            [cluster]
            {lines}
            [storage]
            url = "s3://{BUCKET}/{self.name}"
            {self.storage}
            [storage.s3]
            endpoint = "{self.s3.endpoint}"
            access_key_id = "{KEY_ID}"
            secret_access_key = "{SECRET}"
        """
        node = Node(self.directory / f"node-{port}", config)
        node.peer_port = port
        return node

    def add(self, **keys: object) -> Node:
        node = self.enter_context(self.new_node(**keys))
        self.nodes = [*self.nodes, node]
        return node

    def without(self, node: Node) -> Node:
        self.nodes = [other for other in self.nodes if other is not node]
        return node

    def owner_of(self, folder: str) -> Node:
        with self.s3.files.open_input_stream(f"{BUCKET}/{self.name}/{folder}/head.json") as head:
            owner = json.load(head)["owner"]
        [node] = [node for node in self.nodes if owner == f"https://127.0.0.1:{node.peer_port}/"]
        return node

    def seconds_until_whole(self, since: float) -> float:
        """Until every node has answered a query, which none does without every shard."""
        for node in self.nodes:
            eventually(lambda node=node: node.sql("SELECT count(*) FROM jobs"), timeout=90)
        return time.monotonic() - since

    def await_balance(self) -> None:
        def is_balanced() -> bool:
            owned = [node.owned_shards() for node in self.nodes]
            return sum(owned) == SHARDS and max(owned) - min(owned) <= 1

        eventually(is_balanced, timeout=90)
        self.seconds_until_whole(0)
