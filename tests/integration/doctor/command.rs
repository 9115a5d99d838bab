//! `queuelens doctor` and `GET /api/doctor` on the real binary.

use serde_json::Value;

use crate::service::Service;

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
