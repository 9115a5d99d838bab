"""Under load, no fault loses or doubles anything, and no answer is ever smaller than the truth."""

import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from comparison import assert_same_answer
from harness import Service, eventually
from load import Load
from pyarrow.fs import FileSelector
from seaweed import BUCKET
from servers import SHARDS, Cluster, Node, tokens

APPLICATIONS = ["shop", "search", "billing", "mail"]
CONFIG = tokens(APPLICATIONS)
# So that rows reach Parquet, and files are finished and published, within the check.
STORAGE = 'publish_interval = "5s"\nmax_size = "64MB"'
WHOLE_WITHIN = 30
# Longer than the 10 s between two checkpoints.
CALM = 12

# A job that is overtaken turns from queued to unknown with time alone, and one machine gets the load all at once.
FINAL_ROWS = [
    "SELECT * FROM jobs WHERE state IN ('succeeded', 'failed')",
    "SELECT job_key, time, queue, attempts FROM jobs",
    "SELECT * FROM attempts",
    "SELECT * FROM llm_calls",
    """SELECT application, count(*), count(DISTINCT trace_id || span_id), sum(length(attributes)), sum(sample_weight)
       FROM spans GROUP BY 1""",
]

# A fault, and the seconds until queries were whole again.
Recovery = tuple[str, float]


def busiest(cluster: Cluster) -> Node:
    """The node that is joining the most spans now."""
    before = [node.metrics()["queuelens_spans_joined_total"] for node in cluster.nodes]
    time.sleep(CALM)
    rates = [
        node.metrics()["queuelens_spans_joined_total"] - then for node, then in zip(cluster.nodes, before, strict=True)
    ]
    assert max(rates) > 0
    return cluster.nodes[rates.index(max(rates))]


def kill_a_node(cluster: Cluster) -> Iterator[Recovery]:
    victim = cluster.without(busiest(cluster))
    victim.kill()
    killed = time.monotonic()
    shutil.rmtree(victim.data_dir)
    yield "a node is killed and its disk erased", cluster.seconds_until_whole(killed)


def add_a_node(cluster: Cluster) -> Iterator[Recovery]:
    started = time.monotonic()
    cluster.add(spread_rows=1)
    cluster.await_balance()
    yield "a node is added and has its share", cluster.seconds_until_whole(started)


def freeze_and_thaw_a_node(cluster: Cluster, load: Load) -> Iterator[Recovery]:
    victim = cluster.without(busiest(cluster))
    victim.freeze()
    yield "a node is frozen", cluster.seconds_until_whole(time.monotonic())
    assert sum(node.owned_shards() for node in cluster.nodes) == SHARDS
    time.sleep(CALM)
    # This query waits at its port, so it is asked before the node can have heard that it is deposed.
    asking = threading.Thread(target=eventually, args=[lambda: load.ask(victim) or True])
    asking.start()
    time.sleep(0.5)
    victim.thaw()
    thawed = time.monotonic()
    asking.join()
    cluster.nodes = [*cluster.nodes, victim]
    cluster.await_balance()
    yield "it is thawed and has its share again", cluster.seconds_until_whole(thawed)


def restart_the_broker(cluster: Cluster) -> Iterator[Recovery]:
    time.sleep(CALM)
    cluster.kafka.kill()
    time.sleep(3)
    cluster.kafka.start()
    yield "the broker is killed, and listens again", cluster.seconds_until_whole(time.monotonic())


def assert_healthy(node: Node) -> bool:
    assert node.metrics()["queuelens_problems"] == 0, node.log.read_text()
    return True


def test_faults_under_load_lose_and_double_nothing(new_cluster, tmp_path: Path) -> None:
    cluster = new_cluster(CONFIG, STORAGE)
    for _ in range(3):
        cluster.add()
    cluster.await_balance()
    with Load(cluster, APPLICATIONS, tmp_path / "load") as load:
        time.sleep(CALM)
        recoveries = dict(kill_a_node(cluster))
        recoveries.update(add_a_node(cluster))
        recoveries.update(freeze_and_thaw_a_node(cluster, load))
        recoveries.update(restart_the_broker(cluster))
        time.sleep(CALM)
    for fault, seconds in recoveries.items():
        print(f"{fault}: whole after {seconds:.1f} s")
    print(f"{sum(load.acknowledged.values())} requests; {len(load.answers)} answers, {load.refused_queries} errors")
    assert len(load.answers) > 30
    assert load.refused_queries > 0, "a missing shard must have been an error"

    with Service(tmp_path / "alone", CONFIG) as machine:
        load.check_answers_against(machine)
        spans = machine.metrics()["queuelens_spans_joined_total"]
        eventually(lambda: machine.value("SELECT count(*) FROM spans") == spans)
        for sql in FINAL_ROWS:
            eventually(lambda sql=sql: assert_same_answer(cluster.nodes[0], machine, sql), 30)
        print(f"{spans:.0f} spans, each once")
        for node in cluster.nodes:
            eventually(lambda node=node: assert_healthy(node))

        # The bucket and the topic alone hold everything.
        for node in cluster.nodes:
            assert cluster.without(node).stop() == 0
        cluster.add()
        cluster.await_balance()
        for sql in FINAL_ROWS:
            assert_same_answer(cluster.nodes[0], machine, sql)
    assert cluster.s3.files.get_file_info(FileSelector(f"{BUCKET}/{cluster.name}/tables/spans"))
    assert max(recoveries.values()) < WHOLE_WITHIN
