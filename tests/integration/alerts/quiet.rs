//! What must wake nobody.

use std::time::Duration;

use queuelens::log::Entry;
use queuelens::simulator::{Effect, Fault, JobClass, QueueModel, Scenario, Simulator, demo};
use serde_json::json;

use super::watch::{Watch, minutes};
use crate::join::spans::{START, producer, request, span};

/// Each rule is evaluated once for each of its windows, so that no row goes unseen.
const ONCE_PER_WINDOW: &str = "
[alerts]
interval = '5m'
[alerts.rules]
TimeoutFailureRatio.every = '1h'
TimeoutAttemptRatio.every = '15m'
JobsVanishing.every = '15m'
FailureRatio.every = '15m'
MalformedLlmResponse.every = '15m'
OverlappingAttempts.every = '15m'
SenderSilent.every = '10m'
LlmSpendOverBudget = { every = '1h', threshold = 100 }
";

/// Retries, releases, delays, rare failures and hour-long jobs, at six jobs a minute, and a fifth of that at night.
fn assert_quiet_for(hours: u64, config: &str) {
    let mut scenario = Scenario::healthy(7, Duration::from_hours(hours)).with_rate(0.1);
    for night in (0..hours).step_by(24).map(|day| Duration::from_hours(day + 3)) {
        scenario = scenario.with_incident(night..night + Duration::from_hours(8), "*", Effect::Surge(0.2));
    }
    let mut watch = Watch::new(&format!("{config}{ONCE_PER_WINDOW}"), scenario);
    watch.run_until(Duration::from_hours(hours));
    watch.assert_fired_and_recovered([]);
    let jobs = watch.rig.sql("SELECT count(*) AS jobs FROM jobs")[0]["jobs"].as_u64().unwrap();
    assert!(jobs > hours * 150, "only {jobs} jobs were seen");
    println!("{jobs} jobs");
}

#[test]
fn a_healthy_evening_and_night_give_no_alert() {
    assert_quiet_for(5, demo::CONFIG);
}

#[test]
#[ignore = "takes minutes"]
fn a_healthy_week_gives_no_alert() {
    assert_quiet_for(7 * 24, demo::CONFIG);
}

#[test]
#[ignore = "takes minutes"]
fn a_healthy_week_gives_no_alert_when_no_job_is_sampled() {
    let mut config: toml::Table = demo::CONFIG.parse().unwrap();
    for name in ["high", "default", "ai", "bulk"] {
        let queue = config["queues"].as_table_mut().unwrap().entry(name).or_insert(toml::Table::new().into());
        queue.as_table_mut().unwrap().insert("sample".into(), 0.0.into());
    }
    assert_quiet_for(7 * 24, &config.to_string());
}

#[test]
fn delayed_and_long_running_jobs_are_no_stall() {
    let long = |name: &str, sends_timeout| QueueModel {
        name: name.into(),
        jobs_per_second: 0.01,
        workers: Some(1),
        classes: vec![JobClass::new("Reindex", 1.0, 1_500_000)],
        sends_timeout,
        ..QueueModel::bulk()
    };
    let delayed = QueueModel { jobs_per_second: 0.02, delayed: 1.0, ..QueueModel::default_queue() };
    let queues = vec![long("bulk", true), long("bulk-without-timeout", false), delayed];
    // Shorter than the delays, which run to five minutes.
    let config = "[alerts]\ninterval = '4m'\nrules.QueueStalled = { window = '1m', min_hits = 1 }";
    let mut watch = Watch::new(config, Scenario { queues, ..Scenario::flawless(3, minutes(80)) });
    watch.run_until(minutes(80));
    watch.assert_fired_and_recovered([]);
    let waiting = watch.rig.sql("SELECT count(*) AS jobs FROM jobs WHERE state = 'queued' AND queue LIKE 'bulk%'");
    assert!(waiting[0]["jobs"].as_u64().unwrap() > 20);
}

#[test]
fn jobs_that_were_removed_on_purpose_have_not_vanished() {
    let nothing = Scenario { start: START, ..Scenario::flawless(1, Duration::ZERO) };
    let mut watch = Watch::new("[alerts]\ninterval = '4m'", nothing);
    for id in 1..=20 {
        let job = |operation| json!({ "bullmq.queue.operation": operation, "bullmq.queue.name": "mail", "bullmq.job.id": id.to_string() });
        watch.rig.send(request([producer(id, 0.0, job("add")), span(100 + id, "remove", 1.0, 1.0, job("remove"))]));
    }
    watch.run_until(minutes(4));
    assert_eq!(watch.rig.lines("SELECT state, count(*) FROM jobs GROUP BY state"), ["unknown 20"]);
    watch.assert_fired_and_recovered([]);
}

#[test]
fn imported_spans_raise_no_alert() {
    let mut watch = Watch::new("[alerts]\ninterval = '4m'", Scenario::flawless(1, Duration::ZERO));
    let empty = Effect::Fault(Fault::SilentEmpty, 1.0);
    let history = Scenario::flawless(1, minutes(1))
        .with_rate(2.0)
        .with_incident(Scenario::ALWAYS, "ai", empty)
        .with_incident(Scenario::ALWAYS, "high", Effect::Doom(Fault::JobTimeout, 1.0));
    for request in Simulator::new(history).requests() {
        watch.rig.apply(Entry::Spans { application: "default".into(), imported: true, request: request.body });
    }
    watch.run_until(minutes(8));
    watch.assert_fired_and_recovered([]);
    assert!(!watch.rig.sql("SELECT job_id FROM jobs WHERE llm_empty").is_empty());
}
