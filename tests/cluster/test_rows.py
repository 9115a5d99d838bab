"""A cluster gives the rows and the answers of one machine."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from comparison import TABLES, assert_same_answer
from harness import RECORDINGS, Service, binary, eventually, json_lines
from pyarrow.fs import FileSelector
from seaweed import BUCKET
from servers import Cluster, export, tokens

FOLDERS = {
    f"{file.parent.parent.name}-{file.parent.name}": file.parent for file in RECORDINGS.glob("*/*/arrivals.jsonl")
}
# Each shard would keep examples of its own.
CONFIG = tokens([*FOLDERS, "large"]) + '[queues.high]\nsample = 0.3\nexamples = 0\nmax_wait = "5s"\n'

QUERIES = [
    "SELECT count(*) FROM spans",
    # In whole nanoseconds: their sum in milliseconds can fall just where rounding tells two orders of adding apart.
    "SELECT application, environment, count(*), sum(round(exec_ms * 1e6)::bigint), max(time) FROM attempts GROUP BY 1, 2",
    "SELECT queue, quantile(sketch(exec_ms), 0.5), count(DISTINCT job_key) FROM attempts WHERE application <> 'large' GROUP BY 1",
    "SELECT j.state, a.outcome, count(*) FROM jobs j JOIN attempts a USING (job_key) GROUP BY 1, 2",
    "SELECT count(*), count(c.job_key) FROM jobs j LEFT JOIN llm_calls c USING (job_key)",
    "SELECT count(*) FROM jobs WHERE job_key NOT IN (SELECT job_key FROM llm_calls WHERE job_key IS NOT NULL)",
    "SELECT count(*) FROM attempts WHERE exec_ms > (SELECT avg(exec_ms) FROM attempts)",
    "SELECT name, count(*) FROM spans WHERE attributes['messaging.system'] = 'redis' GROUP BY 1",
    "SELECT sum(attributes['gen_ai.usage.input_tokens']) FROM spans",
    "SELECT job_key, exec_ms FROM attempts ORDER BY exec_ms DESC NULLS LAST, job_key LIMIT 7",
    "SELECT job_key, rank() OVER (PARTITION BY queue ORDER BY time) FROM jobs WHERE state = 'failed'",
    "SELECT count(*) FROM (SELECT job_key FROM jobs UNION ALL SELECT job_key FROM attempts)",
    "SELECT date_trunc('hour', time), count(*) FROM jobs WHERE time < now() GROUP BY 1",
    "SELECT count(*) FROM attempts WHERE wait_ms > max_wait_ms(queue, job_name)",
    "SELECT n, count(*) FROM generate_series(1, 3) AS s(n) JOIN attempts ON attempt = n GROUP BY 1",
    """WITH RECURSIVE chain AS (SELECT job_key FROM jobs WHERE parent_job_key IS NULL AND state = 'succeeded'
       UNION ALL SELECT j.job_key FROM jobs j JOIN chain ON j.parent_job_key = chain.job_key)
       SELECT count(*) FROM chain""",
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory, kafka, s3) -> Iterator[tuple[Cluster, Service]]:
    """Three nodes and one machine, each with every recording. The first node spreads every query that it can."""
    directory = tmp_path_factory.mktemp("rows")
    with Cluster(directory / "cluster", kafka, s3, CONFIG) as cluster, Service(directory / "alone", CONFIG) as machine:
        cluster.add(spread_rows=1)
        cluster.add()
        cluster.add()
        cluster.await_balance()
        nodes = itertools.cycle(cluster.nodes)
        for application, folder in FOLDERS.items():
            for arrival in json_lines(folder / "arrivals.jsonl"):
                if arrival["path"] == "/v1/traces":
                    for receiver in (next(nodes), machine):
                        export(receiver, application, (folder / arrival["file"]).read_bytes(), arrival["content_type"])
        for receiver in (next(nodes), machine):
            export(receiver, "large", large_request(directory / "large"))
        yield cluster, machine


def large_request(directory: Path) -> bytes:
    """With spans that are each larger than the broker's limit of a megabyte. Joined requests are one request."""
    if not directory.exists():
        options = ["--queues", "ai", "--rate", "1", "--duration", "5s", "--prompt-bytes", "1200000"]
        subprocess.run([binary(), "simulate", "--out", directory, "--scenario", "flawless", *options], check=True)
    return b"".join(file.read_bytes() for file in sorted(directory.glob("*.pb")))


def test_the_recordings_give_the_same_rows_as_on_one_machine(filled) -> None:
    cluster, machine = filled
    assert len(FOLDERS) > 20
    # Spans wait some seconds for their verdict.
    eventually(lambda: machine.value("SELECT count(DISTINCT application) FROM spans") == len(FOLDERS) + 1)
    for table, node in itertools.product(TABLES, cluster.nodes[:2]):
        rows = eventually(
            lambda table=table, node=node: assert_same_answer(node, machine, f"SELECT * FROM {table}"), 40
        )
        print(f"{table}: {rows} rows")
    assert all(node.metrics()["queuelens_spans_joined_total"] > 0 for node in cluster.nodes)
    assert machine.value("SELECT count(*) FROM jobs WHERE queue = 'high' AND kept IS NULL") > 0


def test_a_span_larger_than_kafkas_limit_arrives_whole_and_leaves_nothing_behind(filled) -> None:
    cluster, _ = filled
    longest = "SELECT coalesce(max(length(attributes)), 0) FROM spans WHERE application = 'large'"
    eventually(lambda: cluster.nodes[1].value(longest) > 1_200_000)
    shards = FileSelector(f"{BUCKET}/{cluster.name}/shards", recursive=True)
    eventually(lambda: not any("/parked/" in file.path for file in cluster.s3.files.get_file_info(shards)))


@pytest.mark.parametrize("sql", QUERIES)
def test_a_query_has_one_answer_whether_it_is_spread_or_not(filled, sql: str) -> None:
    cluster, machine = filled
    for node in cluster.nodes[:2]:
        assert assert_same_answer(node, machine, sql) > 0


def test_a_large_aggregate_runs_on_every_owner(filled) -> None:
    cluster, _ = filled
    spreading, gathering, _ = cluster.nodes
    counter = "queuelens_cluster_spread_queries_total"
    for sql in QUERIES[:10]:
        before = spreading.metrics()[counter]
        spreading.sql(sql)
        assert spreading.metrics()[counter] > before, sql
    assert gathering.metrics()[counter] == 0
    plan = "\n".join(row["plan"] for row in spreading.sql("EXPLAIN ANALYZE " + QUERIES[1]))
    print(plan)
    assert "NetworkShuffleExec" in plan
