//! Open and settled: what late spans and late copies do.

use std::time::Duration;

use serde_json::json;

use super::spans::{START, consumer, message, producer, request, span};
use crate::rig::Rig;
use crate::service::recording;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_copy_that_comes_after_its_job_has_settled_is_counted_and_changes_nothing() {
    let requests = recording::traces("others/llm-nested");
    let mut rig = Rig::new("", requests[0].0);
    requests.iter().for_each(|(at, request)| rig.send_at(*at, request.clone()));
    rig.wait(HOUR / 2);
    let (facts, spans) = (rig.facts(), rig.lines("SELECT count(*) FROM spans"));
    rig.crash(HOUR);
    requests.iter().for_each(|(_, request)| rig.send(request.clone()));
    rig.wait(Duration::from_secs(10));
    assert_eq!((rig.facts(), rig.lines("SELECT count(*) FROM spans")), (facts, spans.clone()));
    assert_eq!([rig.engine().join_counts().copies.to_string()], *spans);
}

#[test]
fn a_job_joins_after_two_days_and_is_unknown_after_three() {
    let mut rig = Rig::new("", START);
    let no_id = json!({"messaging.system": "rabbitmq", "messaging.destination.name": "q"});
    rig.checkpoint_every = HOUR * 6;
    rig.send(request([producer(1, 0.0, message("delayed", "q")), producer(2, 0.0, message("forgotten", "q"))]));
    rig.wait(HOUR * 48);
    rig.send(request([consumer(3, 172_800.0, 172_801.0, no_id).under(1)]));
    rig.wait(HOUR * 24 - Duration::from_secs(300));
    assert_eq!(rig.lines("SELECT state, wait_ms FROM jobs ORDER BY job_id"), ["succeeded 172800000.0", "queued null"]);
    rig.checkpoint_every = Duration::from_secs(60);
    rig.wait(Duration::from_secs(600));
    assert_eq!(rig.lines("SELECT state FROM jobs ORDER BY job_id"), ["succeeded", "unknown"]);
}

#[test]
fn a_long_jobs_spans_and_calls_show_at_once_and_gain_their_job_when_it_ends() {
    let mut rig = Rig::new("", START);
    for call in 0..600 {
        rig.send(request([span(
            10 + call,
            "chat",
            call as f64,
            call as f64 + 0.5,
            json!({"llm.model": "m", "llm.input_tokens": 1}),
        )
        .under(1)]));
        rig.wait(Duration::from_secs(1));
    }
    rig.wait(Duration::from_secs(10));
    let counts =
        "SELECT count(*) AS n, count(job_key) FROM spans UNION ALL SELECT count(*), count(job_key) FROM llm_calls";
    assert_eq!(rig.lines(counts), ["600 0", "600 0"]);
    assert_eq!(rig.engine().sampling_counts().held, 0);

    rig.send(request([consumer(1, 0.0, 610.0, message("long", "bulk"))]));
    rig.wait(Duration::from_secs(10));
    assert_eq!(rig.lines(&format!("SELECT * FROM ({counts}) ORDER BY n")), ["600 600", "601 601"]);
    assert_eq!(rig.lines("SELECT input_tokens FROM jobs"), ["600"]);
}

#[test]
fn one_id_on_every_job_loses_no_attempt() {
    let mut rig = Rig::new("", START);
    rig.send(request(
        (1..=2500).map(|id| consumer(id, id as f64, id as f64 + 0.5, message("same", "q")).in_trace(id.into())),
    ));
    assert_eq!(rig.lines("SELECT count(*) AS n, count(DISTINCT job_key) FROM attempts"), ["2500 3"]);
}

#[test]
fn every_job_of_a_large_batch_finds_the_spans_that_come_after_it() {
    let mut rig = Rig::new("", START);
    let id = |number: u64| number.to_string();
    for first in (1000..2000).step_by(100) {
        let children = (first..first + 100).map(|number| producer(number, 1.0, message(&id(number), "child")).under(1));
        let runs = (first..first + 100).map(|number| {
            consumer(number, 5.0, 6.0, message(&id(number + 1000), "bulk")).in_trace(number.into()).linked(1, 2)
        });
        rig.send(request(children.chain(runs)));
        rig.checkpoint();
    }
    rig.crash(Duration::ZERO);
    let bulk = json!({"messaging.system": "rabbitmq", "messaging.batch.message_count": 1000});
    rig.send(request([consumer(1, 0.0, 9.0, message("loader", "q")), producer(2, 2.0, bulk)]));
    assert_eq!(rig.lines("SELECT count(*) FROM jobs WHERE queue = 'child' AND parent_job_id = 'loader'"), ["1000"]);
    assert_eq!(rig.lines("SELECT count(*) FROM jobs WHERE queue = 'bulk' AND wait_ms = 3000"), ["1000"]);
}
