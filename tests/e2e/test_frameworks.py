"""Real Celery and BullMQ workers on Redis, set up with the files that the pages in integrations/ give."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import REPO, Program, Row, Service, eventually, free_port

CACHE = Path(os.environ["E2E_CACHE"])
APPLICATIONS = Path(__file__).parent / "frameworks"
ASKED_MS = 4000  # The delay and the backoff in both applications.


@pytest.fixture
def environment(service: Service, tmp_path: Path) -> Iterator[dict[str, str]]:
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with Program(command, tmp_path / "redis.log", port=port):
        yield {
            "REDIS_URL": f"redis://127.0.0.1:{port}",
            "OTEL_SERVICE_NAME": "shop",
            "OTEL_EXPORTER_OTLP_ENDPOINT": service.otlp_url,
        }


@pytest.fixture
def node_project(tmp_path: Path) -> Path:
    for file in ("package.json", "telemetry.js"):
        shutil.copy(REPO / "integrations/bullmq" / file, tmp_path)
    (tmp_path / "node_modules").symlink_to(CACHE / "bullmq/node_modules")
    return tmp_path


def run_jobs(service: Service, worker: Program, dispatch: list[str | Path]) -> dict[tuple[str, int], Row]:
    """Runs the five jobs of an application, and returns the attempts by job name and number."""
    with worker:
        eventually(lambda: "ready." in worker.log.read_text())
        subprocess.run(dispatch, env=worker.env, cwd=worker.log.parent, check=True, timeout=60)
        eventually(lambda: service.value("SELECT count(*) FROM jobs WHERE finished_at IS NOT NULL") == 5)
        assert worker.stop() == 0
    return {(row["job_name"], row["attempt"]): row for row in service.sql("SELECT * FROM attempts")}


def assert_truthful(service: Service, attempts: dict[tuple[str, int], Row], timeout: str) -> None:
    assert {key: (row["outcome"], row["cause"]) for key, row in attempts.items()} == {
        ("plain", 1): ("succeeded", None),
        ("delayed", 1): ("succeeded", None),
        ("retried", 1): ("failed", "exception"),
        ("retried", 2): ("succeeded", None),
        ("broken", 1): ("failed", "exception"),
        ("overrunning", 1): ("failed", timeout),
    }
    assert {(row["queue"], row["service"], row["inferred"]) for row in attempts.values()} == {("ai", "shop", False)}
    assert all(row["worker"] for row in attempts.values())
    assert attempts["plain", 1]["exec_ms"] >= 290
    for asked in (attempts["delayed", 1], attempts["retried", 2]):
        assert asked["wait_exact"]
        assert asked["delay_ms"] == pytest.approx(ASKED_MS, rel=0.25)
        assert asked["wait_ms"] == pytest.approx(asked["gap_ms"] - asked["delay_ms"], abs=50)
    assert json.loads(service.cli("doctor", "--json").stdout)["findings"] == []


def test_celery_shows_retries_delays_and_a_hard_time_limit(service, environment, tmp_path):
    shutil.copy(REPO / "integrations/celery/tracing.py", tmp_path)
    shutil.copy(APPLICATIONS / "tasks.py", tmp_path)
    python = CACHE / "celery/bin/python"
    options = ["--queues=ai", "--concurrency=3", "--loglevel=INFO", "--without-mingle"]
    worker = Program([python, "-m", "celery", "-A", "tasks", "worker", *options], tmp_path / "log", env=environment)

    assert_truthful(service, run_jobs(service, worker, [python, "tasks.py"]), "job_timeout")


def test_bullmq_shows_retries_delays_and_an_aborted_call(service, environment, node_project):
    shutil.copy(APPLICATIONS / "jobs.js", node_project)
    worker = Program(["node", "jobs.js", "work"], node_project / "log", env=environment)

    assert_truthful(service, run_jobs(service, worker, ["node", "jobs.js", "dispatch"]), "call_timeout")


def test_the_celery_file_is_well_typed(tmp_path):
    python, file = CACHE / "celery/bin/python", REPO / "integrations/celery/tracing.py"
    subprocess.run(["mypy", "--strict", "--python-executable", python, file], cwd=tmp_path, check=True)


def test_the_bullmq_file_is_well_typed_and_passes_the_linter(node_project):
    programs = node_project / "node_modules/.bin"
    options = ["--allowJs", "--checkJs", "--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"]
    subprocess.run([programs / "tsc", *options, "telemetry.js"], cwd=node_project, check=True)
    subprocess.run([programs / "oxlint", "--deny-warnings", "telemetry.js"], cwd=node_project, check=True)
