//! `queuelens doctor` and `GET /api/doctor` on the real binary.

use serde_json::Value;

use crate::service::spans::{request, span};
use crate::service::{PROTOBUF, Service};

#[test]
fn the_command_prints_the_fix_and_fails_while_there_is_one_to_make() {
    let service = Service::start("");
    let doctor = |args: &[&str]| {
        let output = service.cli(&[&["doctor"], args].concat());
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let page = |query: &str| service.get(&format!("/api/doctor{query}"));
    assert!(matches!(doctor(&[]), (true, text) if text.starts_with("No jobs arrived in the last 24h.")));

    service.replay("others/arq");
    assert_eq!(doctor(&[]), (true, "No findings in the 18 jobs of the last 24h.\n".to_owned()));

    service.replay("laravel/stock-default");
    assert_eq!(page("").json::<Value>().unwrap()["jobs"], 18, "pages share one report for a minute");
    let (healthy, text) = doctor(&["--since", "10m"]);
    assert!(!healthy && text.contains("\n      OTEL_WORKER_MODE_FLUSH_AFTER_EACH_ITERATION=true\n"), "{text}");
    assert!(text.contains("WARNING: Workers do not flush") && text.ends_with("jobs of the last 10m.\n"), "{text}");

    assert_eq!(page("?since=1000y").json::<Value>().unwrap()["findings"][0]["check"], "timeouts_invisible");
    assert_eq!(page("?since=10").status(), 400);
}

#[test]
fn spans_that_are_refused_for_want_of_a_token_are_a_finding() {
    let service = Service::start("auth.ingest.shop = 'sesame'");
    assert!(service.cli(&["doctor"]).status.success());
    for _ in 0..2 {
        assert_eq!(service.otlp("/v1/traces", PROTOBUF).body(request([span(1)])).send().unwrap().status(), 401);
    }
    let output = service.cli(&["doctor"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success() && text.contains("ERROR: Spans are being refused"), "{text}");
    assert!(text.contains("token") && text.contains("started: 2)"), "{text}");
}
