use super::*;
use crate::alerts::downtime::Downtime;
use crate::alerts::{Ending, Phase};

fn phases(events: Vec<Alert>) -> Vec<Phase> {
    events.iter().map(|event| event.state).collect()
}

#[test]
fn an_alert_fires_once_its_condition_has_held_without_a_break() {
    let mut bench = Bench::new(&format!("{RULE}for = '1m'"));
    for (seconds, value) in [(0, 11), (50, 11), (55, 10), (60, 11), (119, 11)] {
        assert_eq!(bench.see(seconds, json!([{ "queue": "ai", "value": value }])), [], "at {seconds}");
    }
    assert_eq!(bench.see(120, breaches(["ai"]))[0].started_at, at(120));
    assert_eq!(bench.see(130, breaches(["ai"])), []);
}

#[test]
fn a_value_that_flaps_within_the_hold_is_one_alert() {
    let mut bench = Bench::new(&RULE.replace("0s", "5m"));
    let events: Vec<_> = (0..30)
        .flat_map(|minute| {
            bench.see(minute * 60, if minute % 4 == 0 && minute <= 20 { breaches(["ai"]) } else { json!([]) })
        })
        .map(|event| (event.state, event.since))
        .collect();
    assert_eq!(events, [(Phase::Firing, at(0)), (Phase::Resolved, at(26 * 60))]);
}

#[test]
fn too_few_samples_neither_start_an_alert_nor_pass_for_a_recovery() {
    let mut bench = Bench::new(&format!("{RULE}min_samples = 10"));
    let rows = |samples| json!([{ "queue": "ai", "value": 11, "samples": samples }]);
    assert_eq!(bench.see(0, rows(9)), []);
    assert!(!bench.book.checks["Mine"].has_data);
    assert_eq!(phases(bench.see(10, rows(10))), [Phase::Firing]);
    assert_eq!(bench.see(20, rows(9)), []);
    assert_eq!(bench.see(3619, json!([])), []);
    assert_eq!(bench.book.active.0.values().next().unwrap().state, Phase::NoData);
    assert_eq!(bench.see(3620, json!([]))[0].ending, Some(Ending::NoData));
}

#[test]
fn a_null_value_is_no_data_and_not_zero() {
    let mut bench = Bench::new(RULE);
    bench.see(0, breaches(["ai"]));
    assert_eq!(bench.see(10, json!([{ "queue": "ai", "value": null }])), []);
    assert_eq!(bench.see(20, json!([{ "queue": "ai", "value": 0 }]))[0].ending, Some(Ending::Recovered));
}

#[test]
fn an_error_never_resolves_an_alert_and_is_a_problem_of_its_own() {
    let mut bench = Bench::new(RULE);
    bench.see(0, breaches(["ai"]));
    assert_eq!(bench.see(100_000, json!([{ "queue": "ai", "value": "a prompt" }])), []);
    assert_eq!(bench.book.checks["Mine"].error.as_deref(), Some("the column value must be a number"));
    assert_eq!(bench.book.problems(at(0)).next().unwrap().0, "rule Mine");
    assert_eq!(phases(bench.see(100_010, json!([]))), [Phase::Resolved]);
}

#[test]
fn rows_that_cannot_be_told_apart_or_named_are_errors() {
    let mut bench = Bench::new(RULE);
    for (rows, error) in [(breaches(["ai", "ai"]), "two rows"), (json!([{ "max(x)": "a", "value": 1 }]), "with AS")] {
        bench.see(0, rows);
        assert!(bench.book.checks["Mine"].error.as_ref().unwrap().contains(error));
    }
}

#[test]
fn a_queue_has_its_own_threshold_and_switch() {
    let tuning = "[queues.'tenant-*'.alerts.Mine]\nthreshold = 11\n[queues.bulk.alerts.Mine]\nseverity = 'info'";
    let mut bench = Bench::new(&format!("{RULE}{tuning}"));
    let mut fired: Vec<_> = bench
        .see(0, breaches(["ai", "bulk", "tenant-1"]))
        .iter()
        .map(|alert| (alert.subject(), alert.severity.as_str()))
        .collect();
    fired.sort();
    assert_eq!(fired, [("queue ai".to_owned(), "warning"), ("queue bulk".to_owned(), "info")]);
    bench.config = Config::parse(&format!("{RULE}[queues.bulk.alerts.Mine]\nenabled = false")).unwrap();
    assert_eq!(bench.see(10, breaches(["ai"]))[0].ending, Some(Ending::RuleRemoved));
}

fn failures(job_name: &str, timeouts: u32, all: u32) -> Value {
    json!({
        "application": "default", "environment": null, "queue": "ai", "job_name": job_name, "hits": timeouts,
        "samples": all, "job_timeouts": timeouts, "call_timeouts": 0, "unknown_causes": 1,
        "examples": [format!("0f:{job_name}:7"), null],
    })
}

#[test]
fn timeouts_must_be_more_than_five_percent_and_at_least_three() {
    for (timeouts, all, fires) in [(3, 59, true), (3, 60, false), (2, 2, false), (3, 3, true)] {
        let events = Bench::of_builtin("TimeoutFailureRatio", "").see(0, json!([failures("A", timeouts, all)]));
        assert_eq!(!events.is_empty(), fires, "{timeouts} of {all}");
    }
}

#[test]
fn the_rows_of_a_queue_add_up_and_name_the_classes_that_are_hit() {
    let rows = json!([failures("A", 1, 10), failures("B", 3, 10), failures("C", 0, 20)]);
    let report = Bench::of_builtin("TimeoutFailureRatio", "").see(0, rows).remove(0).report;
    assert_eq!(
        report.summary,
        "4 of the 40 jobs that failed in the last 1h (10%) ended in a timeout: 4 job timeouts and 0 call timeouts, \
         with 3 unknown causes."
    );
    assert_eq!(json!(report.top), json!({ "job_name": [{ "name": "B", "hits": 3.0 }, { "name": "A", "hits": 1.0 }] }));
    assert_eq!(
        json!(report.examples),
        json!([{ "job_id": "B:7", "job_key": "0f" }, { "job_id": "A:7", "job_key": "0f" }])
    );
}

#[test]
fn a_silence_that_our_downtime_explains_starts_no_alert_and_ends_none() {
    let mut bench = Bench::new(RULE);
    let rows = |queues: &[&str]| {
        queues.iter().map(|queue| json!({ "queue": queue, "value": 11, "max_patience": 300 })).collect()
    };
    assert_eq!(phases(bench.see(300, rows(&["old"]))), [Phase::Firing]);
    bench.book.awake(at(2000), Duration::ZERO);
    assert_eq!(bench.see(2299, rows(&["old", "new"])), []);
    assert_eq!(bench.see(2300, rows(&["old", "new"]))[0].subject(), "queue new");
}

#[test]
fn downtime_runs_no_hold_out() {
    let mut bench = Bench::new(&RULE.replace("0s", "5m"));
    bench.see(0, breaches(["ai"]));
    bench.see(0, json!([]));
    bench.book.awake(at(1000), Duration::ZERO);
    assert_eq!(bench.see(1299, json!([])), []);
    assert_eq!(phases(bench.see(1300, json!([]))), [Phase::Resolved]);
}

#[test]
fn a_window_reaches_across_outages() {
    let mut downtime = Downtime::default();
    for seconds in [1000, 1050, 2000, 2020, 3000, 3050] {
        downtime.awake(at(seconds), Duration::from_secs(60));
    }
    let start = |end, window| downtime.window_start(at(end), Duration::from_secs(window));
    assert_eq!([start(3050, 40), start(3050, 60), start(3050, 100), start(1050, 30)], [3010, 2010, 1020, 1020].map(at));
    assert_eq!([downtime.up_for(at(3050)), downtime.up_for(at(2020))], [50, 20].map(Duration::from_secs));
}
