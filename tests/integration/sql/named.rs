//! Each named query against what the simulator knows to have happened.

use std::collections::BTreeMap;
use std::time::Duration;

use queuelens::simulator::{
    AttemptTruth, Effect, Ending, Fate, Fault, JobTruth, LlmError, Packing, Scenario, Simulator,
};
use queuelens::time::Timestamp;
use serde_json::{Value, json};

use crate::service::Service;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A server that has received a simulated run which began six hours ago.
struct Run {
    service: Service,
    start: Timestamp,
    jobs: Vec<JobTruth>,
}

impl Run {
    fn of(scenario: Scenario, config: &str) -> Self {
        let start = Timestamp::now() - seconds(6 * 3600);
        let (requests, jobs) = Simulator::new(Scenario { start, packing: Packing::Batched, ..scenario }).run();
        let service = Service::start(config);
        requests.into_iter().for_each(|request| service.export(request.body));
        Self { service, start, jobs }
    }

    #[track_caller]
    fn ask(&self, name: &str, params: Value) -> Vec<Value> {
        let response = self.service.post("/api/sql", &json!({"name": name, "params": params}));
        assert_eq!(response.status(), 200, "{name}: {:?}", response.text());
        response.json().unwrap()
    }

    fn jobs_where(&self, column: &str, row: &Value) -> Vec<&JobTruth> {
        let value = |job: &JobTruth| if column == "queue" { job.queue.clone() } else { job.class.clone() };
        self.jobs.iter().filter(|job| row[column] == value(job)).collect()
    }

    fn attempts_where(&self, column: &str, row: &Value) -> Vec<&AttemptTruth> {
        self.jobs_where(column, row).into_iter().flat_map(|job| &job.attempts).collect()
    }
}

fn exec_ms(attempt: &AttemptTruth) -> f64 {
    attempt.ended_at.millis_since(attempt.started_at)
}

fn tokens(attempt: &AttemptTruth) -> i64 {
    attempt.llm_input_tokens.unwrap_or(0) + attempt.llm_output_tokens.unwrap_or(0)
}

fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let rank = share * (sorted.len() - 1) as f64;
    sorted[rank.floor() as usize] * (1.0 - rank.fract()) + sorted[rank.ceil() as usize] * rank.fract()
}

#[track_caller]
fn assert_near(row: &Value, column: &str, truth: f64, tolerance: f64) {
    assert!(
        row[column].as_f64().is_some_and(|found| (found - truth).abs() <= tolerance),
        "{column} is not {truth}: {row}"
    );
}

#[test]
fn a_starved_queue_waits_and_a_slow_one_runs() {
    let scenario =
        Scenario::flawless(1, seconds(40)).only(&["high", "ai"]).with_queue("high", |queue| queue.workers = Some(1));
    let run = Run::of(scenario.with_batch(seconds(5), "high", 60), "[queues.high]\nmax_wait = '5s'");

    let queues = run.ask("wait_or_run", json!({}));
    let verdicts: Value = queues.iter().map(|row| json!([row["queue"], row["mostly"]])).collect();
    assert_eq!(verdicts, json!([["high", "waiting"], ["ai", "running"]]));
    for row in &queues {
        let attempts = run.attempts_where("queue", row);
        assert_eq!(row["attempts"], attempts.len());
        assert_near(row, "p95_wait_ms", percentile(attempts.iter().map(|attempt| attempt.wait_ms), 0.95), 5.0);
        assert_near(row, "p50_exec_ms", percentile(attempts.iter().copied().map(exec_ms), 0.5), 0.1);
        let late = attempts.iter().filter(|attempt| attempt.wait_ms > 5000.0).count();
        assert_eq!(row["over_promise"], json!((row["queue"] == "high").then_some(late)));
    }

    let classes = run.ask("slowest_classes", json!({"queue": "ai", "limit": 2}));
    assert_eq!(classes.len(), 2);
    assert_eq!(classes[0]["job_name"], r"App\Jobs\DraftReply");
    for row in &classes {
        let times: Vec<_> = run.attempts_where("job_name", row).into_iter().map(exec_ms).collect();
        assert_near(row, "total_exec_ms", times.iter().sum(), 0.1);
        assert_near(row, "p95_exec_ms", percentile(times, 0.95), 0.1);
    }

    let (from, until) = (run.start + seconds(10), run.start + seconds(20));
    let holders =
        run.ask("who_held_the_workers", json!({"queue": "high", "since": "10 seconds", "until": until.to_string()}));
    for row in &holders {
        let held =
            |attempt: &&AttemptTruth| attempt.ended_at.min(until).millis_since(attempt.started_at.max(from)).max(0.0);
        assert_near(row, "held_ms", run.attempts_where("job_name", row).iter().map(held).sum(), 0.1);
    }
    let held_in_all: f64 = holders.iter().map(|row| row["held_ms"].as_f64().unwrap()).sum();
    assert!((9_000.0..=10_000.0).contains(&held_in_all), "the one worker was busy throughout: {holders:?}");
}

fn troubled_llm_run() -> Run {
    let effects = [
        Effect::Fault(Fault::SilentEmpty, 0.1),
        Effect::Fault(Fault::Malformed, 0.2),
        Effect::Doom(Fault::CallTimeout, 0.05),
        Effect::Doom(Fault::JobTimeout, 0.05),
        Effect::Doom(Fault::Exception, 0.05),
    ];
    let scenario = Scenario::flawless(2, seconds(100)).only(&["ai"]).with_queue("ai", |queue| queue.tries = 3);
    let scenario = effects.into_iter().fold(scenario, |all, effect| all.with_incident(Scenario::ALWAYS, "ai", effect));
    // A dollar for each token.
    Run::of(scenario, "[prices.'claude-*']\ninput = 1e6\noutput = 1e6")
}

#[test]
fn empty_replies_and_timeouts_are_found() {
    let run = troubled_llm_run();
    let last = |job: &JobTruth| job.attempts.last().unwrap().clone();

    let silent = run.jobs.iter().filter(|job| job.fate == Fate::Succeeded && last(job).llm_empty == Some(true));
    let silent: BTreeMap<_, _> = silent.map(|job| (job.id.as_str(), last(job).llm_model)).collect();
    let rows = run.ask("silent_empty_replies", json!({}));
    assert_eq!(
        BTreeMap::from_iter(rows.iter().map(|row| (row["job_id"].as_str().unwrap(), row["model"].as_str()))),
        silent
    );
    assert_eq!(run.ask("silent_empty_replies", json!({"limit": 1}))[0]["of_all"], silent.len());

    let failed: Vec<_> = run.jobs.iter().filter(|job| job.fate == Fate::Failed).map(last).collect();
    let of_job = failed.iter().filter(|attempt| attempt.ending == Ending::Timeout).count();
    let of_call = failed.iter().filter(|attempt| attempt.llm_error == Some(LlmError::Timeout)).count();
    assert!(of_job > 0 && of_call > 0 && of_job + of_call < failed.len());
    let row = &run.ask("timeout_share", json!({}))[0];
    assert_eq!(
        json!([row["failed"], row["job_timeouts"], row["call_timeouts"]]),
        json!([failed.len(), of_job, of_call])
    );
    assert_near(row, "share_at_least", (of_job + of_call) as f64 / failed.len() as f64, 0.001);

    let retried = run.jobs.iter().find(|job| job.attempts.len() == 3).unwrap();
    let history = run.ask("job_history", json!({"job_id": retried.id}));
    assert_eq!(history.len(), 3);
    history
        .iter()
        .zip(&retried.attempts)
        .for_each(|(row, attempt)| assert_near(row, "exec_ms", exec_ms(attempt), 0.01));
}

#[test]
fn tokens_are_counted_with_those_wasted_and_those_paid_twice() {
    let run = troubled_llm_run();
    let classes = run.ask("token_cost", json!({}));
    assert_eq!(classes.len(), 3);
    for row in &classes {
        let attempts = run.attempts_where("job_name", row);
        let in_vain =
            attempts.iter().filter(|attempt| attempt.ending != Ending::Succeeded || attempt.llm_empty == Some(true));
        let wasted = in_vain.copied().map(tokens).sum::<i64>() as f64;
        assert_near(row, "cost_usd", attempts.iter().copied().map(tokens).sum::<i64>() as f64, 0.001);
        assert_near(row, "wasted_usd", wasted, 0.001);
        assert_near(row, "wasted_tokens", wasted, 0.0);
    }

    let repeated = run.jobs.iter().filter_map(|job| {
        let paid: Vec<_> = job.attempts.iter().map(tokens).filter(|tokens| *tokens > 0).collect();
        (paid.len() > 1).then(|| (job.id.as_str(), paid.iter().rev().skip(1).sum::<i64>()))
    });
    let rows = run.ask("paid_twice", json!({}));
    let found = rows.iter().map(|row| (row["job_id"].as_str().unwrap(), row["repeated_tokens"].as_i64().unwrap()));
    assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(repeated));
    assert_near(&rows[0], "repeated_usd", rows[0]["repeated_tokens"].as_f64().unwrap(), 0.001);
}

#[test]
fn a_retry_storm_is_found_and_sampling_loses_none_of_its_failures() {
    let storm = Effect::Fault(Fault::Exception, 0.8);
    let scenario = Scenario::flawless(3, seconds(100)).only(&["high", "default"]).with_rate(6.0);
    let mut run =
        Run::of(scenario.with_incident(seconds(10)..seconds(90), "high", storm), "[queues.high]\nsample = 0.25");

    let mut stretches = BTreeMap::<_, (usize, usize)>::new();
    for (job, attempt) in run.jobs.iter().flat_map(|job| job.attempts.iter().map(move |attempt| (job, attempt))) {
        let minute = Timestamp(attempt.ended_at.0 - attempt.ended_at.0 % 60_000_000_000).to_string();
        let (attempts, retries) = stretches.entry((minute, job.class.clone())).or_default();
        (*attempts, *retries) = (*attempts + 1, *retries + usize::from(attempt.number > 1));
    }
    stretches.retain(|_, (attempts, retries)| *retries >= 10 && *retries * 5 >= *attempts);
    let found = run.ask("retry_storms", json!({"step": "1 minute"})).into_iter().map(|row| {
        let place = serde_json::from_value(json!([row["stretch"], row["job_name"]])).unwrap();
        (place, serde_json::from_value(json!([row["attempts"], row["retries"]])).unwrap())
    });
    assert!(!stretches.is_empty());
    assert_eq!(BTreeMap::from_iter(found), stretches);

    let jobs: Vec<_> = run.jobs.iter().filter(|job| job.queue == "high").collect();
    let failed = jobs.iter().filter(|job| job.fate == Fate::Failed).count();
    // A stop decides on every span.
    run.service.stop();
    run.service.restart();
    let row = run.ask("sampling_kept", json!({"queue": "high"})).remove(0);
    assert_eq!(json!([row["jobs"], row["failed"], row["failed_and_kept"]]), json!([jobs.len(), failed, failed]));
    assert!(failed > 0 && row["kept"].as_u64() < row["jobs"].as_u64(), "{row}");
    let ordinary = jobs.iter().filter(|job| job.attempts.len() == 1).count() as f64;
    assert_near(&row, "jobs_by_weight", jobs.len() as f64, 4.0 * (ordinary * 3.0).sqrt());
}

#[test]
fn a_chain_and_a_batch_are_timed_from_first_dispatch_to_last_end() {
    let scenario = Scenario::flawless(4, seconds(40)).only(&["high", "default", "ai"]).with_rate(4.0);
    let scenario = scenario
        .with_queue("default", |queue| queue.classes.iter_mut().for_each(|class| class.then = Some("high".into())));
    let scenario = scenario
        .with_queue("ai", |queue| queue.classes.iter_mut().for_each(|class| class.then = Some("default".into())));
    let run = Run::of(scenario.with_batch(seconds(5), "high", 50), "");
    let assert_times = |row: &Value, jobs: &[&JobTruth]| {
        let attempts = || jobs.iter().flat_map(|job| &job.attempts);
        let (began, ended) =
            (jobs.iter().map(|job| job.queued_at).min(), attempts().map(|attempt| attempt.ended_at).max());
        assert_eq!(row["jobs"], jobs.len());
        assert_near(row, "total_ms", ended.unwrap().millis_since(began.unwrap()), 5.0);
        assert_near(row, "exec_ms", attempts().map(exec_ms).sum(), 0.1);
    };

    let next = |job: &&JobTruth| run.jobs.iter().find(|next| next.parent_job.as_ref() == Some(&job.id));
    let chain: Vec<_> = std::iter::successors(run.jobs.iter().find(|job| job.queue == "ai"), next).collect();
    let row = &run.ask("chain_time", json!({"job_id": chain[0].id}))[0];
    assert_eq!((chain.len(), &row["steps"]), (3, &json!(3)));
    assert_times(row, &chain);

    let [row] = &run.ask("batch_time", json!({"min_jobs": 50}))[..] else { panic!("there was one batch") };
    assert_times(row, &Vec::from_iter(run.jobs.iter().filter(|job| row["trace_id"] == hex::encode(job.trace_id.0))));
}

#[test]
fn a_deploy_that_slows_jobs_down_is_found_by_moment_and_by_version() {
    let scenario = Scenario { deploys: vec![seconds(50)], ..Scenario::flawless(5, seconds(100)) };
    let scenario = scenario.only(&["high"]).with_queue("high", |queue| queue.classes.truncate(1));
    let run = Run::of(scenario.with_incident(seconds(50)..Duration::MAX, "high", Effect::Slow(2.0)), "");
    let deploy = run.start + seconds(50);

    // A simulated span gets its version as it ends.
    let by_moment: fn(&AttemptTruth) -> Timestamp = |attempt| attempt.started_at;
    let by_version: fn(&AttemptTruth) -> Timestamp = |attempt| attempt.ended_at;
    let versions = json!({"old_version": "1.0.0", "new_version": "1.1.0"});
    for (params, time_of) in [(json!({"at": deploy.to_string()}), by_moment), (versions, by_version)] {
        let attempts = run.jobs.iter().flat_map(|job| &job.attempts);
        let (before, after): (Vec<_>, Vec<_>) = attempts.partition(|attempt| time_of(attempt) < deploy);
        let row = &run.ask("before_and_after", params)[0];
        assert_eq!(
            json!([row["attempts_before"], row["attempts_after"], row["verdict"]]),
            json!([before.len(), after.len(), "slower"])
        );
        assert_near(row, "p95_before_ms", percentile(before.iter().copied().map(exec_ms), 0.95), 0.1);
        assert_near(row, "p95_after_ms", percentile(after.iter().copied().map(exec_ms), 0.95), 0.1);
    }
    let too_few = run.ask("before_and_after", json!({"at": deploy.to_string(), "window": "5 seconds"}));
    assert_eq!(too_few[0]["verdict"], Value::Null);
}
