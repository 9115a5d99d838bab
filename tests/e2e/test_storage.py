"""The Parquet files as other programs read them, and a real S3 server."""

import json
import subprocess
from collections.abc import Iterator

import duckdb
import pandas
import pytest
from harness import Service, binary, eventually, http
from seaweed import BUCKET, SECRET, SeaweedFs

# A stop finishes a file of a megabyte, which is then read from the bucket.
MINUTES_FOR_A_MEGABYTE = 8

DIGEST = "SELECT count(*) AS spans, count(DISTINCT span_id) AS ids, sum(length(attributes)) AS text FROM spans"


@pytest.fixture(scope="module")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SeaweedFs]:
    with SeaweedFs(tmp_path_factory.mktemp("s3")) as server:
        yield server


def simulate(service: Service, minutes: int, seed: int = 1) -> int:
    """Sends traffic, and returns how many spans it had."""
    command = [binary(), "simulate", "--to", service.otlp_url, "--duration", f"{minutes}m", "--seed", str(seed)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["spans"]


def await_spans(service: Service, count: int) -> None:
    eventually(lambda: service.value("SELECT count(*) FROM spans") == count)


def restart(service: Service) -> None:
    assert service.stop() == 0
    service.start()


def health(service: Service) -> str:
    try:
        return http(f"{service.web_url}/healthz").decode()
    except OSError as error:
        return str(error)


def test_duckdb_and_pandas_read_the_same_spans_as_sql(service: Service) -> None:
    # The second run's spans are compacted into the file of the first.
    sent = simulate(service, 1)
    restart(service)
    sent += simulate(service, 1, seed=2)
    restart(service)
    columns = "span_id, trace_id, parent_span_id, name, attributes, resource, events, job_key"
    expected = service.sql(f"SELECT {columns}, time::bigint AS nanos, duration_ms FROM spans ORDER BY span_id")
    assert len(expected) == sent
    folder = service.data_dir / "tables" / "spans"
    assert len(list(folder.iterdir())) == 1

    files = f"'{folder}/*.parquet'"
    found = duckdb.sql(f"SELECT {columns}, duration_ns / 1e6 AS duration_ms FROM {files} ORDER BY span_id")
    assert found.to_arrow_table().to_pylist() == [{name: row[name] for name in found.columns} for row in expected]
    # DuckDB uses the Bloom filters too.
    trace = expected[0]["trace_id"]
    in_trace = duckdb.execute(f"SELECT count(*) FROM {files} WHERE trace_id = ?", [trace]).fetchone()
    assert in_trace == (sum(row["trace_id"] == trace for row in expected),)

    frame = pandas.read_parquet(folder).sort_values("span_id")
    assert str(frame["time"].dt.tz) == "UTC"
    assert list(frame["time"].astype("int64")) == [row["nanos"] for row in expected]
    assert list(frame["attributes"]) == [row["attributes"] for row in expected]


def test_history_lives_in_the_bucket_and_ingest_outlasts_its_outage(s3: SeaweedFs, start_service) -> None:
    service = start_service(s3.config("outage"))
    sent = simulate(service, MINUTES_FOR_A_MEGABYTE)
    await_spans(service, sent)
    before = service.sql(DIGEST)
    restart(service)
    assert service.sql(DIGEST) == before
    assert len(s3.span_ids("outage")) == sent
    assert not (service.data_dir / "tables").exists()
    assert not list(service.data_dir.glob("open/spans-*.piece"))
    outage_began = service.value("SELECT now()")

    s3.kill()
    with pytest.raises(OSError, match=f"cannot read s3://{BUCKET}/outage/tables/spans/"):
        service.sql(DIGEST)
    service.kill()
    service.start()
    during = simulate(service, 1, seed=2)
    recent = f"SELECT count(*) FROM spans WHERE observed_at > '{outage_began}'"
    eventually(lambda: service.value(recent) == during)
    eventually(lambda: f"cannot write s3://{BUCKET}/outage/" in health(service))

    s3.start()
    eventually(lambda: "s3://" not in health(service), timeout=90, interval=1)
    restart(service)
    ids = [row["span_id"] for row in service.sql("SELECT span_id FROM spans ORDER BY span_id")]
    assert len(ids) == sent + during
    assert s3.span_ids("outage") == ids
    assert SECRET not in service.log.read_text()


def test_a_wrong_key_is_reported_and_loses_nothing(s3: SeaweedFs, start_service) -> None:
    service = start_service(s3.config("wrong-key", secret="not-the-secret"))
    sent = simulate(service, 1)
    service.stop()
    assert "403" in service.log.read_text()
    service.config_file.write_text(s3.config("wrong-key"))
    service.start()
    restart(service)
    assert len(s3.span_ids("wrong-key")) == sent
