"""The SQL behind each page of the dashboard, and look-ups by id, over 10 million jobs in 30 days."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

from harness import REPO, Row, Service, http
from ingest.bench import print_header, print_row, verdict

from .bench import RUNS, History, Timing, fill, measure

Query = tuple[str, Row]

BROWSER_CONNECTIONS = 6
# A range's length, the width of its charts' buckets, and the target in ms.
RANGES = {
    "An hour": (timedelta(hours=1), timedelta(minutes=1), 300),
    "A day": (timedelta(days=1), timedelta(minutes=15), 300),
    "30 days": (timedelta(days=30), timedelta(hours=12), 1000),
}
REPLAYED_ATTEMPTS = 50_000
LOOK_UP_TARGET_MS = 50

# What each page asks for, as in dashboards/web/assets/pages. `high` is the busiest queue, with half of all jobs.
QUEUE_FIGURES: list[Query] = [("queues", {}), ("unfinished", {}), ("llm_usage", {"by": "queue"})]
QUEUE_PANELS = ("latency", "busy_workers", "outstanding", "classes", "causes")
PAGES: dict[str, list[Query]] = {
    "Overview": [*QUEUE_FIGURES, ("throughput", {})],
    "Queue": [(name, params | {"queue": "high"}) for name, params in QUEUE_FIGURES]
    + [(name, {"queue": "high"}) for name in QUEUE_PANELS]
    + [("capacity", {"queue": "high"})],
    "Jobs": [("jobs", {})],
    "Failed attempts": [("attempts", {"outcome": "failed"})],
    "LLM": [
        ("llm_spend", {}),
        ("llm_usage", {}),
        ("llm_repeats", {}),
        ("attempts", {"empty": True, "outcome": "succeeded"}),
    ],
    "Sampling": [("sampling", {})],
}
BUCKETED = ("throughput", "latency", "busy_workers", "outstanding", "llm_spend")


def ask(service: Service, query: Query) -> list[Row]:
    if query[0] == "capacity":
        return list(json.loads(http(f"{service.web_url}/api/dashboard/capacity?{urlencode(query[1])}"))["forecasts"])
    body = json.dumps({"name": f"dashboard/{query[0]}", "params": query[1]}).encode()
    rows: list[Row] = json.loads(http(f"{service.web_url}/api/sql", body, {"Content-Type": "application/json"}))
    return rows


def ask_together(service: Service, queries: list[Query]) -> list[list[Row]]:
    with ThreadPoolExecutor(BROWSER_CONNECTIONS) as connections:
        return list(connections.map(lambda query: ask(service, query), queries))


def between(start: datetime, end: datetime) -> Row:
    return {"from": start.isoformat(), "to": end.isoformat()}


def cell(timing: Timing, target_ms: int) -> str:
    return f"{timing.wall_ms:.0f} ({timing.cpu_ms:.0f}), {verdict(timing.wall_ms < target_ms)}"


def time_page(history: History, page: list[Query], length: timedelta, step: timedelta) -> Timing:
    span = between(history.end - length, history.end)
    buckets = span | {"step_ms": step // timedelta(milliseconds=1)}
    # The page replays as many buckets as hold few enough attempts, and at least one.
    busiest = max(row["attempts"] for row in ask(history.service, ("throughput", buckets)))
    replayed = min(length, step * max(1, REPLAYED_ATTEMPTS // busiest))
    ranges = dict.fromkeys(BUCKETED, buckets) | {"capacity": between(history.end - replayed, history.end)}
    queries = [(name, params | ranges.get(name, span)) for name, params in page]
    assert ask_together(history.service, queries)[0], f"{queries[0]} found nothing"
    return measure(lambda _: ask_together(history.service, queries), range(RUNS), history.service.process.pid)


def open_job_page(service: Service, job: Row) -> list[Row]:
    [found] = ask(service, ("job", {"job_key": job["job_key"]}))
    dispatched, margin = datetime.fromisoformat(found["time"]), timedelta(hours=6)
    scope = between(dispatched - margin, dispatched + margin) | {"job_key": job["job_key"]}
    return ask_together(
        service,
        [
            ("job_spans", scope | {"trace_id": found["trace_id"]}),
            ("job_attempts", scope),
            ("job_llm_calls", scope),
            ("job_relatives", scope | {name: found[name] for name in ("job_id", "parent_job_key", "retry_of")}),
        ],
    )[0]


def time_look_ups(history: History) -> None:
    service = history.service

    def jobs_within(days: int) -> list[Row]:
        """Twenty jobs, evenly spread. No look-up is told when its job ran."""
        moments = (history.end - timedelta(days=days) * (step + 0.5) / 20 for step in range(20))
        sql = "SELECT job_id, job_key, trace_id FROM jobs WHERE time >= $from AND time < $to LIMIT 1"
        return [service.sql(sql, **between(moment, moment + timedelta(hours=1)))[0] for moment in moments]

    def select(table: str, column: str) -> Callable[[Row], list[Row]]:
        return lambda job: service.sql(f"SELECT * FROM {table} WHERE {column} = $id", id=job[column])

    any_jobs, jobs_with_spans = jobs_within(30), jobs_within(7)
    look_ups: list[tuple[str, Callable[[Row], list[Row]], list[Row]]] = [
        ("A job by `job_id`", select("jobs", "job_id"), any_jobs),
        ("A job's attempts by `job_key`", select("attempts", "job_key"), any_jobs),
        ("A trace's spans by `trace_id`", select("spans", "trace_id"), jobs_with_spans),
        ("A job's page", lambda job: open_job_page(service, job), jobs_with_spans),
    ]
    print_header("Look-ups", "", f"ms (CPU ms), under {LOOK_UP_TARGET_MS}")
    for name, look_up, jobs in look_ups:
        assert all(look_up(job) for job in jobs), f"{name} found nothing"
        print_row(name, cell(measure(look_up, jobs, service.process.pid), LOOK_UP_TARGET_MS))


def run(directory: Path, scale: float) -> None:
    # The demo's config gives each queue a promise, which the pages then have to work with.
    history = fill(directory, (REPO / "src/simulator/demo.toml").read_text(), 1e7 * scale, "--days=30")
    with history.service as service:
        columns = (f"{name}: ms (CPU ms), under {target}" for name, (*_, target) in RANGES.items())
        print_header(f"Pages over {history.jobs:,} jobs", "Page", *columns)
        for name, page in PAGES.items():
            cells = (cell(time_page(history, page, length, step), target) for length, step, target in RANGES.values())
            print_row(name, *cells)
        time_look_ups(history)

        print_header("Size", "Table", "Rows", "MB", "Bytes a row")
        for table in ("jobs", "attempts", "llm_calls", "spans"):
            rows, size = service.value(f"SELECT count(*) FROM {table}"), history.table_bytes(table)
            print_row(f"`{table}`", f"{rows:,}", f"{size / 1e6:.0f}", f"{size / rows:.0f}")
