//! `queuelens sql`.

use std::process::Output;

use serde_json::{Value, json};

use super::service_with_spans;
use crate::service::Service;

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_table_is_aligned_and_passes_no_control_character() {
    let service = service_with_spans(&[("日本", json!({"n": 1})), ("\u{1b}[2J\u{9b}\nnext", json!({}))]);
    let sql = "SELECT name, attributes['n'] * 10 AS n FROM spans ORDER BY span_id";
    let expected = r"name            |    n
----------------+-----
日本            | 10.0
\u001b[2J\u009b | NULL
next            |
(2 rows)
";
    assert_eq!(printed(service.cli(&["sql", sql])), expected);
    assert_eq!(printed(service.cli(&["sql", "SELECT name FROM spans LIMIT 0"])), "name\n----\n(0 rows)\n");
}

#[test]
fn a_file_runs_with_its_defaults_until_a_statement_fails() {
    let service = Service::start("");
    let script = "-- @param a = 1\n-- @param b = 2\nSELECT $a AS a, $b AS b;\nSELECT ';' AS c; SELECT nope;\nSELECT 3";
    std::fs::write(service.home.path().join("script.sql"), script).unwrap();
    let output = service.cli(&["sql", "--file", "script.sql", "--param", "b=two", "--format", "csv"]);
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stdout)), (Some(1), "a,b\n1,two\nc\n;\n".into()));
    let error = String::from_utf8_lossy(&output.stderr);
    let caret = format!("(line 4, column 25)\n  SELECT ';' AS c; SELECT nope;\n  {}^", " ".repeat(24));
    assert!(error.contains(&caret), "{error}");
}

#[test]
fn a_stopped_directory_answers_as_its_server_did() {
    let mut service = Service::start("");
    service.replay("others/rq");
    let named = ["sql", "--name", "slowest_classes", "--param", "since=20 years", "--format", "json"];
    let from_directory = [&named[..], &["--data-dir", "data"]].concat();
    let running = printed(service.cli(&named));
    assert!(serde_json::from_str::<Value>(&running).unwrap()[0]["attempts"].as_u64() > Some(0));

    let refused = service.cli(&from_directory);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("another queuelens is using"), "{refused:?}");

    // Killed, so the newest rows are only in the log.
    service.kill();
    assert_eq!(printed(service.cli(&from_directory)), running);
    service.restart();
    assert_eq!(printed(service.cli(&named)), running);

    assert!(!service.cli(&["sql", "SELECT 1", "--data-dir", "misspelt"]).status.success());
    assert!(!service.home.path().join("misspelt").exists());
}
