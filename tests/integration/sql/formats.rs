//! What `POST /api/sql` takes and gives.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::ipc::reader::StreamReader;
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::{failure, service_with_spans};
use crate::service::Service;

fn ask(service: &Service, sql: &str, accept: &str) -> Response {
    service.request(Method::POST, "/api/sql").header("accept", accept).json(&json!({"sql": sql})).send().unwrap()
}

#[test]
fn accept_selects_json_ndjson_csv_or_arrow() {
    let service = service_with_spans(&[("=1+1", json!({"n": -5})), ("a,\"b\"", json!({"n": "-5"}))]);
    let sql = "SELECT name, attributes['n'] AS n, parent_span_id AS parent, timestamp '2026-01-02 03:04:05.5' AS at \
               FROM spans ORDER BY span_id";
    let rows = [
        json!({"name": "=1+1", "n": -5, "parent": null, "at": "2026-01-02T03:04:05.500Z"}),
        json!({"name": "a,\"b\"", "n": "-5", "parent": null, "at": "2026-01-02T03:04:05.500Z"}),
    ];
    assert_eq!(service.sql(sql), rows);
    assert_eq!(ask(&service, sql, "application/x-ndjson").text().unwrap(), format!("{}\n{}\n", rows[0], rows[1]));
    assert_eq!(
        ask(&service, sql, "text/csv").text().unwrap(),
        "name,n,parent,at\n'=1+1,-5,,2026-01-02T03:04:05.500Z\n\"a,\"\"b\"\"\",'-5,,2026-01-02T03:04:05.500Z\n"
    );
    let arrow = StreamReader::try_new(ask(&service, sql, "application/vnd.apache.arrow.stream"), None).unwrap();
    let batch = arrow.map(Result::unwrap).next().unwrap();
    assert_eq!((batch["n"].as_string::<i32>().value(0), batch["parent"].null_count()), ("-5", 2));

    assert_eq!(ask(&service, "SELECT name FROM spans WHERE false", "*/*").text().unwrap(), "[]");
    assert_eq!(ask(&service, "SELECT name FROM spans WHERE false", "text/csv").text().unwrap(), "name\n");
    assert_eq!(ask(&service, sql, "text/html").status(), 406);
}

#[test]
fn no_column_or_value_is_lost_on_the_way_out() {
    let service = Service::start("");
    let twice = service.sql("SELECT * FROM (SELECT 1 AS n) a, (SELECT 2 AS n) b");
    assert_eq!(twice, [json!({"n": 1, "b.n": 2})]);
    let mixed = service.sql("SELECT 1 AS n UNION ALL SELECT 2.5 ORDER BY n");
    assert_eq!(mixed, [json!({"n": 1.0}), json!({"n": 2.5})]);
    assert_eq!(service.sql("SELECT value FROM generate_series(1, 150000)").len(), 150_000);
}

#[test]
fn a_query_that_fails_midway_never_looks_complete() {
    let service = Service::start("");
    let failing_at = |row: u32| format!("SELECT value, 1 / ({row} - value) AS q FROM generate_series(1, 400000)");
    let (status, body) = failure(&service, json!({"sql": failing_at(10_000)}));
    assert_eq!((status, body["error"].as_str()), (400, Some("Divide by zero error")));
    for accept in ["application/json", "application/x-ndjson", "text/csv", "application/vnd.apache.arrow.stream"] {
        let response = ask(&service, &failing_at(390_000), accept);
        assert_eq!(response.status(), 200);
        assert!(response.bytes().is_err(), "{accept}");
    }
}

#[test]
fn parameters_stay_values() {
    let service = Service::start("[queues.ai]\nmax_wait = '5s'\njobs.Slow.max_wait = '1m'");
    let sql = "SELECT $text AS text, $at::timestamptz - $back::interval AS earlier, 'b' = ANY($list) AS listed, \
               $none IS NULL AS absent, max_wait_ms($queue, 'Slow') AS of_job, max_wait_ms($queue, NULL) AS of_queue, \
               max_wait_ms('other', 'Slow') AS of_neither FROM generate_series(1, 5) LIMIT $limit";
    let params = json!({
        "text": "'; DROP TABLE jobs; --", "at": "2026-01-02T03:00:00+01:00", "back": "1 hour", "list": ["a", "b"],
        "none": null, "queue": "ai", "limit": 1,
    });
    let rows: Value = service.post("/api/sql", &json!({"sql": sql, "params": params})).json().unwrap();
    let expected = json!([{
        "text": "'; DROP TABLE jobs; --", "earlier": "2026-01-02T01:00:00Z", "listed": true, "absent": true,
        "of_job": 60000.0, "of_queue": 5000.0, "of_neither": null,
    }]);
    assert_eq!(rows, expected);
}

#[test]
fn an_error_names_its_cause_and_place() {
    let service = Service::start("");
    for (request, status, words, place) in [
        (json!({"sql": "SELECT 1,\n  queu FROM jobs"}), 400, "queu", json!([2, 3])),
        (json!({"sql": "SELECT * FROM job"}), 400, "job' not found", json!([1, 15])),
        (json!({"sql": "SELECT 1\nFROM jobs WHERE )"}), 400, "Expected: an expression", json!([2, 17])),
        (json!({"sql": "SELECT $since"}), 400, "parameter $since", json!([1, 8])),
        (json!({"sql": "SELECT 1; SELECT 2"}), 400, "one statement, found 2", json!([null, null])),
        (json!({"sql": "SELECT quantile(wait_ms, 0.95) FROM jobs"}), 400, "quantile(sketch(", json!([null, null])),
        (json!({"query": "SELECT 1"}), 400, "unknown field `query`", json!([null, null])),
        (json!({}), 400, "either", json!([null, null])),
        (json!({"name": "paid_twise"}), 404, "the nearest is paid_twice", json!([null, null])),
        (json!({"name": "paid_twice", "params": {"sinse": 1}}), 400, "it takes: since", json!([null, null])),
    ] {
        let (found, body) = failure(&service, request);
        assert!(body["error"].as_str().unwrap().contains(words), "{body}");
        assert_eq!((found, json!([body["line"], body["column"]])), (status, place), "{body}");
    }
}

#[test]
fn a_sketch_agrees_with_the_exact_percentile_in_large_small_and_empty_groups() {
    let sql = "SELECT least(value % 1000, 2) AS part, count(*) AS size, percentile_cont(value * 0.37, 0.95) AS exact, \
               quantile(sketch(value * 0.37), 0.95) AS sketched, quantile(sketch(value) FILTER (WHERE value < 0), 0.5) AS none \
               FROM generate_series(1, 100000) GROUP BY part";
    let rows = Service::start("").sql(sql);
    assert_eq!(rows.len(), 3);
    for row in rows {
        let error = (row["sketched"].as_f64().unwrap() / row["exact"].as_f64().unwrap() - 1.0).abs();
        assert!(error < if row["size"] == 100 { 1e-6 } else { 0.01 } && row["none"].is_null(), "{row}");
    }
}

#[test]
fn what_postgresql_users_write_means_the_same_here() {
    let sql = "SELECT extract(epoch FROM t + interval '1.25 seconds' - t) AS seconds, (t > '2020-01-01') = 't' AS flag \
               FROM (SELECT now() AS t FROM generate_series(1, 3)) LIMIT '1'";
    assert_eq!(Service::start("").sql(sql), [json!({"seconds": 1.25, "flag": true})]);
}
