//! Real applications, whose faults their recordings' READMEs describe.

use queuelens::doctor::Report;

use super::{checks, diagnose, finding};
use crate::service::recording;

/// What the recorded Laravel application does wrong under any instrumentation.
const OF_THE_APPLICATION: [&str; 4] = ["jobs_run_twice", "dispatches_untraced", "retries_too_soon", "paid_twice"];

fn recorded(name: &str) -> Report {
    diagnose("", recording::traces(name))
}

#[test]
fn each_step_of_the_laravel_setup_ends_the_findings_that_ask_for_it() {
    let stock = ["timeouts_invisible", "attempts_invisible", "context_leaks"];
    let unflushed = ["timeouts_invisible", "attempts_invisible", "workers_not_flushing", "context_leaks"];
    for (name, expected) in [
        ("laravel/stock-default", &unflushed[..]),
        ("laravel/stock-flush", &stock),
        ("laravel/horizon", &stock),
        ("laravel/with-listeners", &[]),
        ("laravel/horizon-listeners", &[]),
    ] {
        let report = recorded(name);
        let (own, of_the_setup): (Vec<_>, Vec<_>) =
            checks(&report).into_iter().partition(|check| OF_THE_APPLICATION.contains(check));
        assert_eq!((&own[..], &of_the_setup[..]), (&OF_THE_APPLICATION[..], expected), "{name}");
    }
}

#[test]
fn the_evidence_names_the_job_that_ran_twice_and_the_fix_outlasts_it() {
    let truth = std::fs::read_to_string(recording::folder("laravel/horizon-listeners").join("truth.jsonl")).unwrap();
    let job = truth.lines().find(|line| line.contains("overlap_retry_after")).unwrap();
    let id = serde_json::from_str::<serde_json::Value>(job).unwrap()["uuid"].as_str().unwrap().to_owned();

    let report = recorded("laravel/horizon-listeners");
    let found = finding(&report, "jobs_run_twice");
    assert!(found.evidence[0].contains(&id) && found.evidence[0].ends_with("took 11.0 s"), "{found:#?}");
    assert!(super::number_after(found.paste.as_ref().unwrap(), "'retry_after' => ") > 11.0);
    assert_eq!(
        finding(&report, "dispatches_untraced").evidence,
        [r"App\Jobs\BuildReport on default: 3 of 3 jobs came without trace context"]
    );
}

#[test]
fn the_lines_to_paste_are_in_the_frameworks_language() {
    let celery = recorded("others/llm-genai");
    assert!(finding(&celery, "retries_too_soon").paste.as_ref().unwrap().starts_with("@app.task("));
    let automatic = recorded("laravel/contrib");
    assert!(finding(&automatic, "timeouts_invisible").evidence[0].ends_with("the official auto-instrumentation"));
}

#[test]
fn other_frameworks_raise_no_false_findings() {
    for name in ["others/bullmq-proto", "others/sqs", "others/kafka", "others/rq", "others/arq"] {
        assert_eq!(checks(&recorded(name)), [""; 0], "{name}");
    }
}
