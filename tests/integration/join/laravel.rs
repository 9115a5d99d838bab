//! What stock Laravel's spans leave out or get wrong.

use std::time::Duration;

use serde_json::{Value, json};

use super::joined;
use super::spans::{START, Span, consumer, producer, request, span};
use crate::accuracy::truth_lines;
use crate::rig::Rig;
use crate::service::recording;

fn job(id: &str, attempts: u32) -> Value {
    json!({"messaging.system": "redis", "messaging.message.id": id, "messaging.destination.name": "q", "messaging.message.attempts": attempts, "messaging.message.timeout": 30})
}

fn redis(id: u64, at: f64, script: &str, uuid: &str) -> Span {
    span(
        id,
        "EVAL",
        at,
        at,
        json!({"db.query.text": format!(r#"eval -- {script}... queues:q {{"uuid":"{uuid}","backoff":"10,30""#)}),
    )
}

fn dispatch(id: u64, at: f64, uuid: &str) -> [Span; 2] {
    [producer(id, at, job(uuid, 0)), redis(id + 1, at, "Push the job onto the queue", uuid)]
}

fn release(id: u64, at: f64, uuid: &str) -> Span {
    redis(id, at, "Remove the job from the current queue", uuid)
}

#[test]
fn an_attempt_that_threw_is_rebuilt_from_its_orphans_and_its_backoff_is_no_wait() {
    let call = span(10, "llm.x.create", 1.0, 2.0, json!({"llm.model": "m"}))
        .throws("RequestException", "HTTP request returned status code 429");
    let mut rig = joined(
        &[
            &dispatch(1, 0.0, "a")[..],
            &[call.under(9), release(11, 2.0, "a").under(9), consumer(12, 15.0, 16.0, job("a", 2)).under(1)],
        ]
        .concat(),
    );
    let rows = rig.lines("SELECT attempt, inferred, outcome, cause, delay_ms, wait_ms FROM attempts ORDER BY 1");
    assert_eq!(rows, ["1 true failed rate_limit 0.0 null", "2 false succeeded null 10000.0 3000.0"]);
    assert_eq!(rig.lines("SELECT job_id, attempt, cause FROM llm_calls"), ["a 1 rate_limit"]);
}

#[test]
fn a_leaked_span_gives_no_job_anothers_children_parent_or_duration() {
    let mut rig = joined(&[
        consumer(3, 1.0, 60.0, job("leaker", 1)).throws("RuntimeException", "no"),
        release(4, 2.0, "leaker").under(3),
        consumer(5, 10.0, 11.0, job("untraced", 1)).under(3),
        span(6, "llm.x.create", 10.0, 11.0, json!({"llm.model": "own"})).under(5),
        span(7, "llm.x.create", 20.0, 21.0, json!({"llm.model": "later"})).under(3),
    ]);
    let rows = rig.lines("SELECT job_id, outcome, exec_ms, model, leaked FROM attempts ORDER BY 1");
    assert_eq!(rows, ["leaker failed 1000.0 null true", "untraced succeeded 1000.0 own true"]);
    assert_eq!(
        rig.lines("SELECT state, parent_job_id, retry_of FROM jobs ORDER BY job_id"),
        ["retrying null null", "succeeded null null"]
    );
    assert_eq!(rig.lines("SELECT model, job_id FROM llm_calls ORDER BY 1"), ["later null", "own untraced"]);
    rig.wait(Duration::from_secs(10));
    assert_eq!(rig.lines("SELECT span_id FROM spans WHERE job_key IS NULL"), ["0000000000000007"]);
}

#[test]
fn a_job_vanishes_only_once_overtaken_for_longer_than_it_may_run() {
    let states = |rig: &mut Rig| rig.lines("SELECT state FROM jobs ORDER BY job_id").join(" ");
    let mut rig = Rig::new("", START);
    rig.send(request(dispatch(1, 0.0, "a")));
    rig.wait(Duration::from_secs(3600));
    assert_eq!(states(&mut rig), "queued", "silence proves nothing");

    rig.send(request(
        [&dispatch(3, 10.0, "b")[..], &dispatch(5, 20.0, "c"), &[consumer(7, 3599.0, 3600.0, job("b", 1)).under(3)]]
            .concat(),
    ));
    rig.wait(Duration::from_secs(100));
    rig.crash(Duration::from_secs(7200));
    rig.wait(Duration::from_secs(20));
    assert_eq!(states(&mut rig), "queued succeeded queued", "downtime runs no deadline out");
    rig.wait(Duration::from_secs(200));
    assert_eq!(states(&mut rig), "unknown succeeded queued");

    rig.send(request([consumer(8, 5.0, 6.0, job("a", 1)).under(1)]));
    assert_eq!(states(&mut rig), "succeeded succeeded queued");
}

#[test]
fn parents_and_horizons_retries_are_as_recorded() {
    for name in ["laravel/horizon", "laravel/horizon-listeners", "laravel/contrib"] {
        let requests = recording::traces(name);
        let mut rig = Rig::new("", requests[0].0);
        requests.into_iter().for_each(|(at, request)| rig.send_at(at, request));
        let related =
            truth_lines(name).into_iter().filter(|job| !(job["parent_job"].is_null() && job["retry_of"].is_null()));
        let mut expected: Vec<_> = related
            .map(|job| format!("{} {} {}", job["uuid"], job["parent_job"], job["retry_of"]).replace('"', ""))
            .collect();
        expected.sort();
        let found = rig.lines("SELECT job_id, parent_job_id, retry_of FROM jobs WHERE coalesce(parent_job_id, retry_of) IS NOT NULL ORDER BY 1");
        assert!(!expected.is_empty());
        assert_eq!(found, expected, "{name}");
    }
}
