"""p95 wait and run time per queue, and bytes per span, beside ClickHouse and DuckDB on the same spans."""

import json
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
from chdb.session import Session
from ingest.bench import print_header, print_row, verdict

from .bench import RUNS, fill, measure

Answer = dict[str, tuple[float, float]]

OURS = """
    SELECT queue, quantile(sketch(wait_ms), 0.95) AS wait, quantile(sketch(exec_ms), 0.95) AS run
    FROM attempts GROUP BY queue
"""

# The layout that the Collector's ClickHouse exporter uses, as column: (type, how to fill it from our spans).
TEXT, WORD, MAP = "String", "LowCardinality(String)", "Map(LowCardinality(String), String)"
EXPORTER_COLUMNS = {
    "Timestamp": ("DateTime64(9)", "time"),
    "TraceId": (TEXT, "trace_id"),
    "SpanId": (TEXT, "span_id"),
    "ParentSpanId": (TEXT, "parent_span_id"),
    "TraceState": (TEXT, "trace_state"),
    "SpanName": (WORD, "name"),
    "SpanKind": (WORD, "kind"),
    "ServiceName": (WORD, "service"),
    "ResourceAttributes": (MAP, "as_map(resource)"),
    "ScopeName": (TEXT, "JSONExtractString(scope, 'name')"),
    "ScopeVersion": (TEXT, "JSONExtractString(scope, 'version')"),
    "SpanAttributes": (MAP, "as_map(attributes)"),
    "Duration": ("UInt64", "duration_ns"),
    "StatusCode": (WORD, "status"),
    "StatusMessage": (TEXT, "status_message"),
    "EventTimes": ("Array(DateTime64(9))", "arrayMap(t -> parseDateTime64BestEffort(t, 9), each(events, 'time'))"),
    "EventNames": (f"Array({WORD})", "each(events, 'name')"),
    "EventAttributes": (f"Array({MAP})", "arrayMap(a -> as_map(a), each(events, 'attributes'))"),
    "LinkTraceIds": (f"Array({TEXT})", "each(links, 'trace_id')"),
    "LinkSpanIds": (f"Array({TEXT})", "each(links, 'span_id')"),
    "LinkAttributes": (f"Array({MAP})", "arrayMap(a -> as_map(a), each(links, 'attributes'))"),
}
EXPORTER_CODECS = {"Timestamp": "Delta(8), ", "Duration": "T64, "}

# The cheapest way to the answer: a join by parent span, and no attribute read from the consumers.
PLAIN_JOIN = {
    "ClickHouse": """
        SELECT sent.queue, quantile(0.95)((toUnixTimestamp64Nano(ran.Timestamp) - sent.ended) / 1e6),
            quantile(0.95)(ran.Duration / 1e6)
        FROM (SELECT ParentSpanId, Timestamp, Duration FROM spans WHERE SpanKind = 'consumer') AS ran
        JOIN (
            SELECT SpanId, SpanAttributes['messaging.destination.name'] AS queue,
                toUnixTimestamp64Nano(Timestamp) + Duration AS ended
            FROM spans WHERE SpanKind = 'producer'
        ) AS sent ON ran.ParentSpanId = sent.SpanId
        GROUP BY sent.queue
    """,
    "DuckDB": """
        SELECT sent.queue, quantile_cont((epoch_ns(ran.time) - sent.ended) / 1e6, 0.95),
            quantile_cont(ran.duration_ns / 1e6, 0.95)
        FROM (SELECT parent_span_id, time, duration_ns FROM spans WHERE kind = 'consumer') AS ran
        JOIN (
            SELECT span_id, attributes ->> '$."messaging.destination.name"' AS queue,
                epoch_ns(time) + duration_ns AS ended
            FROM spans WHERE kind = 'producer'
        ) AS sent ON ran.parent_span_id = sent.span_id
        GROUP BY sent.queue
    """,
}


def load_clickhouse(session: Session, files: str) -> None:
    session.query("CREATE FUNCTION as_map AS (json) -> JSONExtract(json, 'Map(String, String)')")
    session.query(
        "CREATE FUNCTION each AS (json, key) -> arrayMap(item -> item[key], JSONExtract(json, 'Array(Map(String, String))'))"
    )
    columns = (
        f"{name} {kind} CODEC({EXPORTER_CODECS.get(name, '')}ZSTD(3))" for name, (kind, _) in EXPORTER_COLUMNS.items()
    )
    session.query(
        f"""CREATE TABLE spans ({", ".join(columns)}) ENGINE = MergeTree PARTITION BY toDate(Timestamp)
        ORDER BY (ServiceName, SpanName, toDateTime(Timestamp), Timestamp)"""
    )
    values = ", ".join(value for _, value in EXPORTER_COLUMNS.values())
    session.query(
        f"INSERT INTO spans SELECT {values} FROM file('{files}') SETTINGS schema_inference_make_columns_nullable = 0"
    )
    session.query("OPTIMIZE TABLE spans FINAL")


def as_answer(rows: list[Any]) -> Answer:
    return {queue: (float(wait), float(run)) for queue, wait, run in rows}


def run(directory: Path, scale: float) -> None:
    history = fill(directory, "", 1e6 * scale, "--days=3", "--settle")
    files = str(history.service.data_dir / "tables/spans/*.parquet")
    with tempfile.TemporaryDirectory(dir=directory) as scratch, Session(f"{scratch}/clickhouse") as clickhouse:

        def ask_clickhouse(sql: str) -> list[Any]:
            rows: list[Any] = json.loads(clickhouse.query(sql, "JSONCompact").bytes())["data"]
            return rows

        load_clickhouse(clickhouse, files)
        duck = duckdb.connect(f"{scratch}/spans.duckdb", config={"threads": str(os.cpu_count())})
        duck.execute("CREATE TABLE spans AS FROM read_parquet(?)", [files])
        duck.execute("CHECKPOINT")

        with history.service as service:
            askers: dict[str, Callable[[object], Answer]] = {
                "queuelens": lambda _: as_answer([row.values() for row in service.sql(OURS)]),
                "ClickHouse": lambda _: as_answer(ask_clickhouse(PLAIN_JOIN["ClickHouse"])),
                "DuckDB": lambda _: as_answer(duck.execute(PLAIN_JOIN["DuckDB"]).fetchall()),
            }
            compare_speed(history.jobs, askers, service.process.pid)
            spans, ours = service.value("SELECT count(*) FROM spans"), history.table_bytes("spans")

        [[rows, theirs]] = ask_clickhouse(
            "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'spans'"
        )
        assert int(rows) == spans, f"ClickHouse has {rows} spans, and we have {spans}"
    print_header(f"Size of {spans:,} spans", "", "Bytes a span", "Ratio", "At most 0.75")
    print_row("ClickHouse, without its indexes", f"{int(theirs) / spans:.1f}", "", "")
    print_row(
        "queuelens, with its own",
        f"{ours / spans:.1f}",
        f"{ours / int(theirs):.2f}",
        verdict(ours <= 0.75 * int(theirs)),
    )


def compare_speed(jobs: int, askers: dict[str, Callable[[object], Answer]], server_pid: int) -> None:
    # Waits differ by design, since a plain join counts delays and backoff. Run times must agree.
    answers = {name: ask(None) for name, ask in askers.items()}
    for name, answer in answers.items():
        for queue, (_, ours) in answers["queuelens"].items():
            assert math.isclose(answer[queue][1], ours, rel_tol=0.15), f"{name} disagrees on {queue}: {answers}"
    times = {
        name: measure(ask, range(RUNS), server_pid if name == "queuelens" else os.getpid())
        for name, ask in askers.items()
    }
    own = times.pop("queuelens")
    print_header(f"p95 wait and run time per queue, over {jobs:,} jobs", "", "ms", "CPU ms", "Times ours", "At least 5")
    print_row("queuelens", f"{own.wall_ms:.0f}", f"{own.cpu_ms:.0f}", "", "")
    for name, peer in times.items():
        wall, cpu = peer.wall_ms / own.wall_ms, peer.cpu_ms / own.cpu_ms
        print_row(
            name, f"{peer.wall_ms:.0f}", f"{peer.cpu_ms:.0f}", f"{wall:.1f} ({cpu:.1f} by CPU)", verdict(wall >= 5)
        )
