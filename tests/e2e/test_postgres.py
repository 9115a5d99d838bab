"""The Postgres port, asked by psql, psycopg and pgx."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from harness import Service, eventually, free_port, without_alerts

PASSWORD = "correct-horse"
ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"
TABLES = ["jobs", "attempts", "llm_calls", "spans"]


def config(port: int) -> str:
    return f'[postgres]\nlisten = "127.0.0.1:{port}"\npassword = "{PASSWORD}"\n[query]\ntime_limit = "10m"\n'


def address(port: int, password: str = PASSWORD) -> str:
    return f"postgres://anyone:{password}@127.0.0.1:{port}/queuelens"


@pytest.fixture(scope="module")
def port() -> int:
    return free_port()


@pytest.fixture(scope="module")
def filled(tmp_path_factory, port) -> Iterator[Service]:
    with Service(tmp_path_factory.mktemp("postgres"), config(port) + without_alerts()) as service:
        service.replay("laravel/with-listeners")
        service.stop()  # which decides on every span, so that the tables stand still
        service.start()
        yield service


@pytest.fixture
def url(filled, port) -> str:
    return address(port)


def psql(url: str, *commands: str) -> subprocess.CompletedProcess[str]:
    arguments = [part for command in commands for part in ("-c", command)]
    return subprocess.run(["psql", "-XAt", url, *arguments], capture_output=True, text=True, check=False)


def cancelled(service: Service) -> float:
    return service.metrics().get('queuelens_queries_total{outcome="cancelled"}', 0)


def test_psql_queries_and_looks_around(filled, url):
    assert psql(url, "SELECT count(*) FROM jobs").stdout == f"{filled.value('SELECT count(*) FROM jobs')}\n"
    assert psql(url, "SET application_name = 'x'; SHOW application_name; SELECT 2").stdout == "SET\nx\n2\n"
    assert psql(url, "SELECT version()").stdout.startswith("PostgreSQL 16")
    listed = psql(url, r"\dt")
    assert {line.split("|")[1] for line in listed.stdout.splitlines()} >= set(TABLES), listed.stderr
    described = psql(url, r"\d attempts")
    assert "wait_ms|double precision" in described.stdout, described.stderr
    assert "queuelens|" in psql(url, r"\l").stdout


def test_psql_points_at_an_error(url):
    error = psql(url, "SELECT 'é'; SELECT queu FROM jobs").stderr
    line, caret = error.splitlines()[-2:]
    assert line[caret.index("^") :].startswith("queu FROM"), error


def test_nothing_can_be_written_or_set_for_others(url, tmp_path):
    for sql in [f"COPY jobs TO '{tmp_path}/copy'", "DELETE FROM jobs", "CREATE TABLE t (a int)", "SELECT 1 INTO t"]:
        assert "read-only" in psql(url, sql).stderr, sql
    assert list(tmp_path.iterdir()) == []
    assert "no setting" in psql(url, "SET datafusion.execution.batch_size = 1").stderr
    assert "UTC" in psql(url, "SET TIME ZONE 'Europe/Paris'").stderr


def test_a_wrong_password_is_refused(filled, port):
    with pytest.raises(psycopg.OperationalError, match="[Pp]assword authentication failed"):
        psycopg.connect(address(port, "wrong"))


def test_with_a_certificate_only_tls_is_accepted(tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    secure = Service(tmp_path / "tls", f'{config(port)}[tls]\ncertificate = "{certificate}"\nkey = "{key}"\n')
    verified = f"{address(port)}?sslmode=verify-full&sslrootcert={certificate}"
    secure.is_ready = lambda: psql(verified, "SELECT 1").stdout == "1\n"
    with secure:
        assert "only TLS" in psql(f"{address(port)}?sslmode=disable", "SELECT 1").stderr


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_reads_every_table_as_the_http_api_does(filled, url, binary):
    with psycopg.connect(url, row_factory=psycopg.rows.dict_row) as connection:
        for table in TABLES:
            sql = f"SELECT * FROM {table} ORDER BY {'job_key, time' if table in TABLES[:2] else 'span_id, time'}"
            rows, expected = connection.execute(sql, binary=binary).fetchall(), filled.sql(sql)
            assert len(rows) == len(expected) > 0
            for row, truth in zip(rows, expected, strict=True):
                times = {name for name, value in row.items() if isinstance(value, datetime)}
                assert "time" in times
                assert row == truth | {name: datetime.fromisoformat(truth[name]) for name in times}
        assert connection.execute("SELECT * FROM alerts", binary=binary).description[0].name == "time"


@pytest.mark.parametrize("placeholder", ["%s", "%t", "%b"])
def test_psycopg_binds_parameters(filled, url, placeholder):
    sql = """SELECT count(*) FROM attempts WHERE queue = %s AND attempt >= %s AND exec_ms > %s AND handler_ran = %s
             AND time > %s - %s AND outcome = ANY(%s) AND (%s::text IS NULL)""".replace("%s", placeholder)
    values = ["ai", 1, 0.5, True, datetime(2020, 1, 1, tzinfo=UTC), timedelta(days=1, seconds=1.5), ["failed"], None]
    expected = filled.value(
        "SELECT count(*) FROM attempts WHERE queue = 'ai' AND exec_ms > 0.5 AND handler_ran AND outcome = 'failed'"
    )
    with psycopg.connect(url) as connection:
        for prepare in [False, True, True]:
            assert connection.execute(sql, values, prepare=prepare).fetchone() == (expected,)
        echoed = ["'; DROP TABLE jobs; --", "{not, a list}", -(2**62), -0.25, values[4], values[5]]
        echo = "SELECT " + ", ".join(f"{placeholder} AS v{index}" for index in range(len(echoed)))
        assert list(connection.execute(echo, echoed).fetchone()) == echoed
        by_attribute = (
            f"SELECT attributes['llm.input_tokens'] FROM spans WHERE attributes[{placeholder}] > {placeholder}"
        )
        assert int(connection.execute(by_attribute, ["llm.input_tokens", 9]).fetchone()[0]) > 9
    assert expected > 0


def test_a_connection_goes_on_after_an_error(url):
    with psycopg.connect(url, autocommit=True) as connection:
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            connection.execute("UPDATE jobs SET queue = %s", ["x"])
        with pytest.raises(psycopg.ProgrammingError, match="Divide by zero"):
            connection.execute("SELECT 1 / (%s - value) FROM generate_series(1, 20000)", [19_000])
        connection.execute("SET statement_timeout = 200")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement_timeout"):
            connection.execute(ENDLESS)
        connection.execute("RESET statement_timeout")
        odd = "SELECT named_struct('a', 1), row_number() OVER (), NULL, ARRAY[1, 2]"
        assert connection.execute(odd).fetchone() == ("{a: 1}", 1, None, [1, 2])


def test_rows_stream_and_a_cancel_request_stops_a_query(filled, url):
    with psycopg.connect(url, autocommit=True) as connection:
        rows = connection.cursor().stream("SELECT value FROM generate_series(1, 1000000000000000)")
        assert next(rows) == (1,)
        rows.close()

        threading.Timer(0.5, connection.cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            connection.execute(ENDLESS)
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_query_stops_when_its_client_is_killed(filled, url):
    eventually(lambda: filled.metrics()["queuelens_queries_running"] == 0)
    before = cancelled(filled)
    script = f"import psycopg; c = psycopg.connect({url!r}); print(flush=True); c.execute({ENDLESS!r})"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        eventually(lambda: all(filled.metrics()["queuelens_queries_running"] for _ in range(20)))
        client.kill()
    eventually(lambda: cancelled(filled) == before + 1)


def test_pgx_gets_the_same_answers_in_every_query_mode(filled, url):
    by_mode = json.loads(subprocess.run(["pgx-client", url], stdout=subprocess.PIPE, check=True).stdout)
    [truth] = filled.sql("""SELECT count(*) AS attempts, max(exec_ms) AS longest, max(time) AS newest FROM attempts
                            WHERE queue = 'ai' AND exec_ms > 0.5 AND handler_ran""")
    assert len(by_mode) == 5
    for mode, found in by_mode.items():
        assert (found["Attempts"], found["MaxExec"]) == (truth["attempts"], truth["longest"]), mode
        assert datetime.fromisoformat(found["Newest"]) == datetime.fromisoformat(truth["newest"])
        assert found["JobIDs"] == [row["job_id"] for row in filled.sql("SELECT job_id FROM jobs ORDER BY 1 LIMIT 3")]
        assert found["Rows"] == {table: filled.value(f"SELECT count(*) FROM {table}") for table in TABLES}
        assert "read-only" in found["Refusal"]
