//! The conventions, and the frameworks of which there is no scored recording.

use serde_json::{Value, json};

use super::spans::{Span, consumer, message, producer, rfc3339, span, unix};
use super::{joined, joined_under};
use crate::accuracy::truth_lines;
use crate::rig::Rig;
use crate::service::recording;

const ATTEMPTS: &str = "SELECT job_id, queue, job_name, attempt, wait_ms, wait_exact, exec_ms, outcome FROM attempts ORDER BY job_id, attempt";
const JOBS: &str = "SELECT job_id, state, attempts FROM jobs ORDER BY job_id, time";

#[test]
fn a_run_finds_its_producer_by_id_link_or_parent_under_old_and_new_names() {
    let old = json!({"messaging.system": "rabbitmq", "messaging.destination": "q", "messaging.message_id": "a"});
    let no_id = json!({"messaging.system": "rabbitmq", "messaging.destination.name": "q"});
    let mut rig = joined(&[
        producer(1, 0.0, old),
        consumer(2, 1.0, 2.0, message("a", "q")).in_trace(2),
        producer(3, 0.0, message("b", "q")),
        consumer(4, 2.0, 3.0, no_id.clone()).in_trace(3).linked(1, 3),
        producer(5, 0.0, no_id.clone()),
        consumer(6, 3.0, 4.0, message("c", "q")).under(5),
        consumer(7, 0.0, 9.0, no_id).with(json!({"messaging.operation": "receive"})),
    ]);
    let expected = [
        "a q null 1 1000.0 false 1000.0 succeeded",
        "b q null 1 2000.0 false 1000.0 succeeded",
        "c q null 1 3000.0 false 1000.0 succeeded",
    ];
    assert_eq!(rig.lines(ATTEMPTS), expected);
    assert_eq!(rig.lines(JOBS), ["a succeeded 1", "b succeeded 1", "c succeeded 1"]);
}

#[test]
fn a_run_that_starts_before_its_dispatch_waited_zero_and_shows_the_skew() {
    let mut rig = joined(&[producer(1, 5.0, message("a", "q")), consumer(2, 3.0, 4.0, message("a", "q")).under(1)]);
    assert_eq!(rig.lines("SELECT gap_ms, wait_ms, skew_ms FROM attempts"), ["-2000.0 0.0 2000.0"]);
}

#[test]
fn environments_keep_equal_ids_apart_and_services_do_not() {
    let of = |service, environment| json!({"service.name": service, "deployment.environment.name": environment});
    let mut rig = joined(&[
        producer(1, 0.0, message("a", "q")).resource(of("web", "production")),
        consumer(2, 1.0, 2.0, message("a", "q")).in_trace(2).resource(of("worker", "production")),
        producer(3, 0.0, message("a", "q")).in_trace(3).resource(of("web", "staging")),
    ]);
    assert_eq!(
        rig.lines("SELECT environment, service, state FROM jobs ORDER BY 1"),
        ["production worker succeeded", "staging web queued"]
    );
}

#[test]
fn a_home_made_queue_is_read_through_its_own_names() {
    let config = r#"[attributes]
        job_id = "task.id"
        queue = "task.lane"
        job_name = "task.kind"
        attempt = "task.try"
        due_at = "task.run_at"
        producer_spans = "enqueue *"
        consumer_spans = "work *""#;
    let task = json!({"task.id": 7, "task.lane": "mail", "task.kind": "Welcome"});
    let mut rig = joined_under(
        config,
        &[
            span(1, "enqueue Welcome", 0.0, 0.0, task.clone()).with(json!({"task.run_at": unix(10.0)})),
            span(2, "work Welcome", 12.0, 13.0, task.clone()).with(json!({"task.try": 1})).throws("Oops", ""),
            span(3, "work Welcome", 30.0, 31.0, task).with(json!({"task.try": 3})),
        ],
    );
    let expected = [
        "7 mail Welcome 1 2000.0 true 1000.0 failed",
        "7 mail Welcome 2 null false null lost",
        "7 mail Welcome 3 null false 1000.0 succeeded",
    ];
    assert_eq!(rig.lines(ATTEMPTS), expected);
}

fn sidekiq(span: Span, jid: &str) -> Span {
    span.with(json!({"messaging.system": "sidekiq", "messaging.destination": "q", "messaging.message_id": jid, "messaging.sidekiq.job_class": "Mail"}))
}

#[test]
fn sidekiq_tells_its_wait_without_a_producer() {
    let run = |id, start, enqueued| {
        sidekiq(consumer(id, start, start + 1.0, json!({})), "j").event("created_at", 0.0, json!({})).event(
            "enqueued_at",
            enqueued,
            json!({}),
        )
    };
    let mut rig = joined(&[run(1, 12.0, 10.0).throws("Oops", ""), run(2, 43.0, 40.0).in_trace(2)]);
    assert_eq!(
        rig.lines(ATTEMPTS),
        ["j q Mail 1 2000.0 true 1000.0 failed", "j q Mail 2 3000.0 true 1000.0 succeeded"]
    );
}

#[test]
fn active_job_on_sidekiq_is_one_job_whose_swallowed_error_shows() {
    let active = |jid| {
        json!({"messaging.system": "active_job", "messaging.destination": "q", "messaging.message.id": "aj", "code.namespace": "Mail",
        "messaging.active_job.adapter.name": "sidekiq", "messaging.active_job.message.provider_job_id": jid})
    };
    let mut rig = joined(&[
        producer(1, 0.0, active("")),
        sidekiq(producer(2, 0.001, json!({})), "j1").under(1),
        sidekiq(consumer(3, 1.9, 3.1, json!({})), "j1").in_trace(2).linked(1, 2),
        consumer(4, 2.0, 3.0, active("j1")).in_trace(3).linked(1, 1),
        span(5, "q enqueue_retry", 2.9, 3.0, active("j1")).in_trace(3).under(4).throws("Net::ReadTimeout", ""),
        sidekiq(consumer(6, 9.9, 11.1, json!({})), "j2").in_trace(4),
        consumer(7, 10.0, 11.0, active("j2")).in_trace(5).linked(1, 1),
    ]);
    assert_eq!(
        rig.lines(ATTEMPTS),
        ["aj q Mail 1 2000.0 false 1000.0 failed", "aj q Mail 2 null false 1000.0 succeeded"]
    );
    assert_eq!(rig.lines(JOBS), ["aj succeeded 2"]);
}

#[test]
fn oban_and_river_tell_their_due_times_and_attempts() {
    let oban = |attempt, due| {
        json!({"messaging.system": "oban", "messaging.destination.name": "q", "messaging.message.id": 1, "oban.job.worker": "Mail",
        "oban.job.attempt": attempt, "oban.job.max_attempts": 3, "oban.job.inserted_at": rfc3339(0.0), "oban.job.scheduled_at": rfc3339(due)})
    };
    let river = |status, due| json!({"queue": "q", "kind": "sort", "id": 2, "attempt": 1, "status": status, "created_at": rfc3339(0.0), "scheduled_at": rfc3339(due)});
    let mut rig = joined(&[
        consumer(1, 6.0, 7.0, oban(1, 5.0)).throws("Oban.TimeoutError", "Mail timed out after 1000ms"),
        consumer(2, 22.0, 23.0, oban(2, 20.0)).throws("RuntimeError", ""),
        consumer(3, 1.0, 2.0, river("ok", 0.0)).named("river.work/sort").with(json!({"snooze": true})),
        consumer(4, 33.0, 34.0, river("panic", 30.0)).named("river.work/sort").with(json!({"cancel": true})),
    ]);
    let expected = [
        "1 q Mail 1 1000.0 true 1000.0 failed",
        "1 q Mail 2 2000.0 true 1000.0 failed",
        "2 q sort 1 1000.0 true 1000.0 released",
        "2 q sort 2 3000.0 true 1000.0 failed",
    ];
    assert_eq!(rig.lines(ATTEMPTS), expected);
    assert_eq!(rig.lines(JOBS), ["1 retrying 2", "2 failed 2"]);
    assert_eq!(
        rig.lines("SELECT cause FROM attempts WHERE job_id = '1' ORDER BY attempt"),
        ["job_timeout", "exception"]
    );
}

#[test]
fn the_java_agent_joins_by_parent_and_link_at_once_or_by_its_queue_time() {
    let kafka = |operation| json!({"messaging.system": "kafka", "messaging.destination.name": "orders", "messaging.operation.type": operation});
    let agent = |span: Span| span.scope("io.opentelemetry.kafka-clients-0.11");
    let mut rig = joined(&[
        agent(producer(1, 0.0, kafka("send"))),
        agent(consumer(2, 2.0, 3.0, kafka("process")).under(1).linked(1, 1)),
        agent(consumer(3, 9.0, 9.5, kafka("process")).in_trace(2).with(json!({"kafka.record.queue_time_ms": 4000}))),
    ]);
    assert_eq!(
        rig.lines("SELECT wait_ms, wait_exact, exec_ms FROM attempts ORDER BY 1"),
        ["2000.0 true 1000.0", "4000.0 true 500.0"]
    );
    assert_eq!(rig.lines("SELECT count(*) FROM jobs"), ["2"]);
}

#[test]
fn a_bullmq_id_that_is_used_again_is_a_new_job_and_a_duplicate_add_is_none() {
    let bull = |operation| json!({"bullmq.queue.operation": operation, "bullmq.queue.name": "q", "bullmq.job.id": "1"});
    let done = |id, at: f64| consumer(id, at, at + 1.0, bull("process")).event("job completed", at + 1.0, json!({}));
    let mut rig = joined(&[
        producer(1, 0.0, bull("add")),
        producer(2, 0.5, bull("add")).in_trace(2),
        done(3, 1.0).under(1),
        producer(4, 10.0, bull("add")).in_trace(3),
        done(5, 13.0).in_trace(3).under(4),
    ]);
    assert_eq!(
        rig.lines("SELECT state, attempts, wait_ms FROM jobs ORDER BY time"),
        ["succeeded 1 1000.0", "succeeded 1 3000.0"]
    );
    assert_eq!(rig.lines("SELECT count(DISTINCT job_key) FROM attempts"), ["2"]);
}

#[test]
fn sqs_and_kafka_give_a_job_per_message_and_no_run_time_for_a_batch() {
    for name in ["others/sqs", "others/kafka"] {
        let (requests, truth) = (recording::traces(name), truth_lines(name));
        let mut rig = Rig::new("", requests[0].0);
        requests.into_iter().for_each(|(at, request)| rig.send_at(at, request));
        assert_eq!(rig.lines("SELECT count(*) FROM jobs"), [truth.len().to_string()], "{name}");
        // An SQS message that fails sends no span, and a Kafka handler's failure does not show.
        let reported =
            |job: &&Value| job["final"] == "succeeded" || (name.ends_with("kafka") && job["final"] == "failed");
        assert_eq!(
            rig.lines("SELECT count(*) FROM attempts WHERE wait_ms >= 0"),
            [truth.iter().filter(reported).count().to_string()],
            "{name}"
        );
        let timed = rig.sql("SELECT job_id, exec_ms FROM attempts WHERE exec_ms IS NOT NULL");
        assert!(!timed.is_empty(), "{name}");
        for row in &timed {
            let Some(job) = truth.iter().find(|job| job["id"] == row["job_id"]) else { continue };
            let attempt = job["attempts"].as_array().unwrap().last().unwrap();
            let ran = (attempt["end_unix_nano"].as_i64().unwrap() - attempt["start_unix_nano"].as_i64().unwrap())
                as f64
                / 1e6;
            assert!((row["exec_ms"].as_f64().unwrap() - ran).abs() < 250.0, "{name}: {row} ran for {ran} ms");
        }
    }
}
