"""Who may join a cluster."""

import socket
import ssl
from pathlib import Path

import pytest
from harness import eventually
from servers import make_certificate

# A client's first words in HTTP/2, which a server that has let it in answers.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"


def is_let_in(port: int, authority: Path, identity: tuple[Path, Path] | None) -> bool:
    context = ssl.create_default_context(cafile=authority)
    context.set_alpn_protocols(["h2"])
    if identity:
        context.load_cert_chain(*identity)
    plain = socket.create_connection(("127.0.0.1", port), timeout=10)
    with context.wrap_socket(plain, server_hostname="queuelens-node") as connection:
        try:
            connection.sendall(PREFACE)
            return bool(connection.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False


def test_nodes_talk_only_to_those_with_a_trusted_certificate(new_cluster, tmp_path: Path) -> None:
    cluster = new_cluster()
    node = cluster.add()
    cluster.await_balance()
    foreign = make_certificate(tmp_path / "foreign")
    assert is_let_in(node.peer_port, cluster.certificate, (cluster.certificate, cluster.key))
    assert not is_let_in(node.peer_port, cluster.certificate, None)
    assert not is_let_in(node.peer_port, cluster.certificate, foreign)

    # This one lets the first in, and gets shards from Kafka. The first still takes no rows from it.
    stranger = cluster.add(certificate=str(foreign[0]), key=str(foreign[1]), authority=str(cluster.certificate))
    eventually(stranger.owned_shards)
    with pytest.raises(OSError, match=r"503.*not every shard can be read.*certificate"):
        node.sql("SELECT count(*) FROM jobs")


def test_a_node_that_is_set_up_for_another_cluster_does_not_start(new_cluster) -> None:
    cluster = new_cluster()
    cluster.add()
    for keys, cause in [
        ({"shards": 7}, "has 6 partitions, and cluster.shards is 7"),
        ({"topic": f"{cluster.name}-other"}, "storage.url belongs to the cluster"),
        ({"kafka.no_such_property": "hush"}, "no_such_property is unknown"),
    ]:
        with pytest.raises(RuntimeError, match=cause) as refusal:
            cluster.add(**keys)
        assert "hush" not in str(refusal.value)
