//! The limits that every query runs under.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use super::failure;
use crate::service::{Service, eventually};

const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)";

#[test]
fn nothing_is_written_and_no_other_file_is_read() {
    let service = Service::start("");
    let (secret, copy) = (service.home.path().join("secret.csv"), service.home.path().join("copy.csv"));
    std::fs::write(&secret, "word\nhunter2\n").unwrap();
    for sql in [
        format!("COPY (SELECT 1) TO '{}' STORED AS CSV", copy.display()),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{}'", copy.display()),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{}'", secret.display()),
        "INSERT INTO jobs SELECT * FROM jobs".to_owned(),
        "EXPLAIN ANALYZE INSERT INTO jobs SELECT * FROM jobs".to_owned(),
        "WITH gone AS (DELETE FROM jobs RETURNING *) SELECT * FROM gone".to_owned(),
        "SELECT * INTO other FROM jobs".to_owned(),
        "UPDATE jobs SET queue = 'x'".to_owned(),
        "DROP TABLE jobs".to_owned(),
        "SET datafusion.execution.batch_size = 1".to_owned(),
    ] {
        let (status, body) = failure(&service, json!({"sql": sql}));
        assert!(status == 400 && body["error"].as_str().unwrap().contains("read-only"), "{sql}: {body}");
    }
    for sql in
        [format!("SELECT * FROM '{}'", secret.display()), format!("SELECT * FROM read_csv('{}')", secret.display())]
    {
        let (_, body) = failure(&service, json!({"sql": sql}));
        assert!(body["error"].as_str().unwrap().contains("not found"), "{sql}: {body}");
    }
    assert!(!copy.exists());
    for sql in ["EXPLAIN ANALYZE SELECT count(*) FROM jobs", "DESCRIBE jobs", "SHOW TABLES"] {
        assert!(!service.sql(sql).is_empty());
    }
}

#[test]
fn a_deep_or_huge_statement_is_refused_and_the_largest_allowed_runs() {
    let service = Service::start("");
    let doubling: String =
        (1..40).map(|n| format!(", t{n} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})", n - 1)).collect();
    for sql in [
        format!("SELECT {}1{}", "(".repeat(20_000), ")".repeat(20_000)),
        format!("SELECT 1{}", "+1".repeat(24_000)),
        format!("SELECT 1{}", "+1".repeat(400_000)),
        format!("SELECT true{}", " NOTNULL".repeat(49_000)),
        format!("SELECT 1{}", "::int".repeat(24_000)),
        format!("SELECT 1::int{}", "[]".repeat(24_000)),
        format!("SELECT attributes{} FROM spans", "[0]".repeat(16_000)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(16_000)),
        format!("SELECT 1 FROM jobs{}", ", jobs".repeat(20_000)),
        format!("WITH t0 AS (SELECT 1){doubling} SELECT * FROM t39"),
        format!("SELECT '{}'", "x".repeat(1_100_000)),
        "SELECT repeat('x', 100000000000)".to_owned(),
    ] {
        let (status, body) = failure(&service, json!({"sql": sql}));
        let error = body["error"].as_str().unwrap();
        assert!(
            status == 400 && (error.contains("more than") || error.contains("too deeply")),
            "{sql:.40}: {error:.200}"
        );
    }
    assert_eq!(service.count(&format!("SELECT value{} FROM generate_series(1, 1)", "+value".repeat(190))), 191);
    let list = Vec::from_iter((0..2_000).map(|n| n.to_string())).join(",");
    assert_eq!(service.count(&format!("SELECT count(*) FROM generate_series(1, 5000) WHERE value IN ({list})")), 1_999);
}

#[test]
fn a_query_ends_at_the_time_limit() {
    let service = Service::start("[query]\ntime_limit = '1s'");
    let (status, body) = failure(&service, json!({"sql": ENDLESS}));
    assert_eq!((status, body["error"].as_str()), (422, Some("the query took longer than query.time_limit (1s)")));
}

#[test]
fn a_sort_beyond_the_memory_limit_spills_and_what_cannot_spill_is_refused() {
    let service = Service::start("[query]\nmemory_limit = '32MiB'\ntime_limit = '80s'");
    let wide = "(SELECT value, repeat('x', 100) || value AS text FROM generate_series(1, 300000))";
    let sorted = format!("SELECT * FROM {wide} ORDER BY value DESC OFFSET 299999");
    assert_eq!(service.count(&sorted), 1);
    let plan = service.sql(&format!("EXPLAIN ANALYZE {sorted}"))[0]["plan"].to_string();
    assert!(plan.split("spill_count=").skip(1).any(|count| !count.starts_with('0')), "{plan}");

    let (status, body) = failure(&service, json!({"sql": format!("SELECT array_agg(text) FROM {wide}")}));
    assert!(status == 422 && body["error"].as_str().unwrap().contains("query.memory_limit"), "{body}");
}

#[test]
fn a_query_stops_when_its_client_leaves_and_ingest_goes_on_meanwhile() {
    let service = Service::start("[query]\ntime_limit = '1h'");
    let address = service.web.trim_start_matches("http://");
    let body = json!({"sql": ENDLESS}).to_string();
    let mut client = TcpStream::connect(address).unwrap();
    write!(client, "POST /api/sql HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n").unwrap();
    write!(client, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    eventually(|| service.metric("queuelens_queries_running").filter(|running| *running >= 1.0));

    service.replay("others/rq");
    assert!(service.count("SELECT count(*) FROM jobs") > 0);

    drop(client);
    eventually(|| service.metric(r#"queuelens_queries_total{outcome="cancelled"}"#));
}
