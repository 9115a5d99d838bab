//! Each incident gives one firing and one resolution.

use std::ops::Range;
use std::time::Duration;

use queuelens::alerts::{BacktestRequest, Ending, Phase};
use queuelens::config::Period;
use queuelens::simulator::{Effect, Fault, Instrumentation, QueueModel, Scenario};
use serde_json::json;

use super::watch::{Watch, minutes};
use crate::join::spans::{START, consumer, message, producer, request};

const TROUBLE: Range<Duration> = minutes(10)..minutes(26);
const EVERY_TWO_MINUTES: &str = "[alerts]\ninterval = '2m'\n";

/// Six jobs a minute, and workers to spare.
fn llm_queue(name: &str, tries: u32) -> QueueModel {
    let backoff = vec![Duration::from_secs(10)];
    QueueModel { name: name.into(), jobs_per_second: 0.1, workers: Some(30), tries, backoff, ..QueueModel::ai() }
}

fn quick_queue(name: &str) -> QueueModel {
    QueueModel { name: name.into(), jobs_per_second: 0.1, workers: Some(1), ..QueueModel::default_queue() }
}

fn scenario(queues: Vec<QueueModel>, duration: Duration) -> Scenario {
    Scenario { queues, ..Scenario::flawless(1, duration) }
}

/// A queue for each incident, with the rules that it must fire.
fn incidents() -> Vec<(QueueModel, Effect, &'static [&'static str])> {
    let fault = Effect::Fault;
    vec![
        (llm_queue("empty", 20), fault(Fault::SilentEmpty, 0.3), &["EmptyLlmResponse"]),
        (
            llm_queue("final-timeouts", 1),
            fault(Fault::CallTimeout, 0.5),
            &["TimeoutFailureRatio", "TimeoutAttemptRatio", "FailureRatio"],
        ),
        (llm_queue("retried-timeouts", 20), fault(Fault::JobTimeout, 0.3), &["TimeoutAttemptRatio"]),
        (llm_queue("killed", 20), fault(Fault::Killed, 0.3), &["JobsVanishing"]),
        (llm_queue("failing", 1), fault(Fault::Exception, 0.5), &["FailureRatio"]),
        (llm_queue("malformed", 20), fault(Fault::Malformed, 0.3), &["MalformedLlmResponse"]),
        (llm_queue("limited", 20), fault(Fault::RateLimit, 0.5), &["LlmRateLimited"]),
        (llm_queue("overlapping", 20), fault(Fault::Overlap, 0.1), &["OverlappingAttempts"]),
        (llm_queue("costly", 20), Effect::Tokens(30.0), &["LlmSpendOverBudget"]),
        (quick_queue("backlog"), Effect::Slow(25.0), &["WaitOverPromise"]),
        (quick_queue("stalled"), Effect::Stall, &["QueueStalled"]),
    ]
}

/// Runs every incident twice, the second time with spans a minute late. Then the sender falls silent, and our own disk
/// has trouble.
fn run_every_incident(sample: f64) -> Watch {
    let config = format!(
        "{EVERY_TWO_MINUTES}[queues.'*']\nsample = {sample:?}\n\
         [queues.'backlog*']\nsample = {sample:?}\nmax_wait = '20s'\n\
         [queues.'costly*']\nsample = {sample:?}\n\
         alerts.LlmSpendOverBudget = {{ threshold = 5, window = '10m', hold = '5m' }}"
    );
    let mut scenario =
        scenario(Vec::new(), minutes(130)).with_incident(minutes(100)..minutes(116), "*", Effect::Silence);
    let mut expected = vec![(String::new(), "SenderSilent"), (String::new(), "QueuelensUnhealthy")];
    for (queue, effect, rules) in incidents() {
        let late = format!("{}-late", queue.name);
        scenario = scenario.with_incident(Scenario::ALWAYS, &late, Effect::Late(minutes(1)));
        for name in [queue.name.clone(), late] {
            scenario = scenario.with_incident(TROUBLE, &name, effect);
            expected.extend(rules.iter().map(|rule| (name.clone(), *rule)));
            scenario.queues.push(QueueModel { name, ..queue.clone() });
        }
    }

    let mut watch = Watch::new(&config, scenario);
    watch.run_until(minutes(60));
    watch.rig.health.report("disk", "it is nearly full");
    watch.run_until(minutes(66));
    watch.rig.health.clear("disk");
    watch.run_until(minutes(124));
    watch.assert_fired_and_recovered(expected.iter().map(|(queue, rule)| (queue.as_str(), *rule)));
    for event in watch.history().iter().filter(|event| event.state == Phase::Firing && event.queue().is_some()) {
        assert!(TROUBLE.contains(&minutes(watch.minute_of(event))), "{} fired outside its incident", event.heading());
        assert!(!event.report.examples.is_empty() && event.report.top.contains_key("job_name"), "{event:?}");
        assert!(!event.report.summary.contains("Bad summary"), "{event:?}");
    }
    watch
}

#[test]
fn every_rule_fires_and_resolves_once_also_with_late_spans_and_in_a_backtest() {
    let watch = run_every_incident(1.0);
    for rule in ["EmptyLlmResponse", "QueueStalled"] {
        let live: Vec<_> =
            watch.history().into_iter().filter(|event| event.rule == rule && !event.is_firing()).collect();
        let past = watch.backtest(BacktestRequest {
            rule: rule.to_owned(),
            last: Some(Period(minutes(30))),
            to: live.iter().map(|event| event.since).max(),
            step: Some(Period(minutes(2))),
            ..BacktestRequest::default()
        });
        assert_eq!(past.alerts.len(), live.len(), "{rule}");
        for alert in past.alerts {
            let live = live.iter().find(|live| live.fingerprint == alert.fingerprint).unwrap();
            // Late spans' arrival is not known for a job that has run since.
            assert!((alert.started_at - live.started_at).abs().num_minutes() <= 2, "{alert:?}");
            assert_eq!(alert.ended_at, live.ended_at);
        }
    }
}

#[test]
fn all_of_it_holds_when_no_job_is_sampled() {
    run_every_incident(0.0);
}

#[test]
fn timeouts_that_stock_laravel_never_reports_show_as_vanishing_jobs() {
    let queues = vec![llm_queue("ai", 1), quick_queue("default")];
    let scenario = Scenario { instrumentation: Instrumentation::Stock, ..scenario(queues, minutes(60)) };
    let mut watch =
        Watch::new(EVERY_TWO_MINUTES, scenario.with_incident(TROUBLE, "ai", Effect::Fault(Fault::JobTimeout, 0.5)));
    watch.run_until(minutes(56));
    watch.assert_fired_and_recovered([("ai", "JobsVanishing")]);
}

#[test]
fn a_ratio_at_the_thresholds_edge_fires_only_above_it_and_does_not_flap() {
    let mut watch = Watch::new(EVERY_TWO_MINUTES, Scenario { start: START, ..scenario(Vec::new(), Duration::ZERO) });
    let mut ids = 1..;
    let mut finish = |watch: &mut Watch, jobs: usize, has_failed: bool| {
        let outcome =
            json!({ "job.outcome": if has_failed { "exception" } else { "succeeded" }, "job.failed": has_failed });
        let job = |id: u64| {
            consumer(id, 0.0, 1.0, message(&id.to_string(), "edge"))
                .scope("laravel-opentelemetry")
                .with(outcome.clone())
        };
        watch.rig.send(request(ids.by_ref().take(jobs).map(job)));
    };
    finish(&mut watch, 45, false);
    finish(&mut watch, 5, true);
    watch.run_until(minutes(2));
    assert_eq!(watch.history(), [], "exactly a tenth");
    for step in 1..=3 {
        finish(&mut watch, 1, true);
        watch.run_until(minutes(4 * step));
        finish(&mut watch, 9, false);
        watch.run_until(minutes(4 * step + 2));
    }
    watch.run_until(minutes(20));
    watch.assert_fired_and_recovered([("edge", "FailureRatio")]);
}

#[test]
fn a_stall_shows_when_no_other_queue_is_heard() {
    let trickle = scenario(vec![quick_queue("only")], minutes(32)).with_incident(TROUBLE, "only", Effect::Stall);
    let idle = QueueModel { jobs_per_second: 0.0, ..quick_queue("only") };
    let batch = Scenario { queues: vec![idle], ..trickle.clone() }.with_batch(minutes(11), "only", 60);
    for scenario in [trickle, batch] {
        let mut watch = Watch::new("[alerts]\ninterval = '4m'", scenario);
        watch.run_until(minutes(32));
        watch.assert_fired_and_recovered([("only", "QueueStalled")]);
    }
}

#[test]
fn a_stall_whose_jobs_grow_too_old_to_count_has_not_recovered() {
    let idle = QueueModel { jobs_per_second: 0.0, ..quick_queue("only") };
    let stalled = scenario(vec![idle], minutes(26 * 60)).with_incident(Scenario::ALWAYS, "only", Effect::Stall);
    let mut watch = Watch::new("[alerts]\ninterval = '30m'", stalled.with_batch(minutes(1), "only", 60));
    watch.run_until(minutes(25 * 60));
    let events: Vec<_> = watch.history().into_iter().map(|event| (event.rule, event.ending)).collect();
    assert_eq!(events, [("QueueStalled".into(), None), ("QueueStalled".into(), Some(Ending::NoData))]);
}

#[test]
fn waits_that_may_be_delays_count_only_when_all_are_long() {
    let config = "[alerts]\ninterval = '4m'\n[queues.'*']\nmax_wait = '5s'";
    let mut watch = Watch::new(config, Scenario { start: START, ..scenario(Vec::new(), Duration::ZERO) });
    let mut ids = (1..).step_by(2);
    for (round, is_backlog) in [true, true, false, false, false, false].into_iter().enumerate() {
        for (queue, is_late) in [("delays", [true, false]), ("backlog", [is_backlog; 2])] {
            for (is_late, id) in is_late.repeat(5).into_iter().zip(&mut ids) {
                let (job, start) = (message(&id.to_string(), queue), if is_late { 60.0 } else { 1.0 });
                watch.rig.send(request([producer(id, 0.0, job.clone()), consumer(id + 1, start, start + 1.0, job)]));
            }
        }
        watch.run_until(minutes(4 * (round as u64 + 1)));
    }
    watch.assert_fired_and_recovered([("backlog", "WaitOverPromise")]);
}

#[test]
fn our_own_downtime_loses_no_alert_refires_none_and_invents_none() {
    let scenario = scenario(vec![llm_queue("ai", 1), quick_queue("stalled"), quick_queue("fine")], minutes(140))
        .with_incident(minutes(64)..minutes(116), "ai", Effect::Fault(Fault::SilentEmpty, 0.5))
        .with_incident(minutes(52)..minutes(124), "stalled", Effect::Stall);
    let mut watch = Watch::new("[alerts]\ninterval = '4m'", scenario);
    watch.run_until(minutes(72));
    watch.crash(minutes(40));
    watch.evaluate();
    watch.run_until(minutes(136));
    watch.assert_fired_and_recovered([("ai", "EmptyLlmResponse"), ("stalled", "QueueStalled")]);
}
