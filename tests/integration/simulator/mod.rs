//! The simulator's requests agree with its truth, as prost reads them.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use queuelens::simulator::{Effect, Ending, Fate, Fault, Instrumentation, Packing, Request, Scenario, Simulator};

use crate::service::{Service, binary, eventually};

pub fn spans_of(body: &[u8]) -> Vec<Span> {
    let request = ExportTraceServiceRequest::decode(body).unwrap();
    request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
}

fn spans(requests: &[Request]) -> Vec<Span> {
    requests.iter().flat_map(|request| spans_of(&request.body)).collect()
}

fn stormy() -> Scenario {
    let faults = [Fault::Exception, Fault::JobTimeout, Fault::Killed, Fault::Overlap, Fault::ThrownEmpty];
    let scenario = Scenario::troubled(7, Duration::from_secs(60));
    faults
        .into_iter()
        .fold(scenario, |scenario, fault| scenario.with_incident(Scenario::ALWAYS, "*", Effect::Fault(fault, 0.03)))
        .with_incident(Scenario::ALWAYS, "default", Effect::Doom(Fault::Exception, 0.05))
        .with_incident(Duration::from_secs(10)..Duration::from_secs(20), "high", Effect::Silence)
        .with_incident(Duration::from_secs(20)..Duration::from_secs(30), "*", Effect::Late(Duration::from_secs(60)))
        .with_batch(Duration::from_secs(35), "high", 300)
}

#[test]
fn a_seed_gives_the_same_bytes_in_order_of_arrival() {
    let (requests, _) = Simulator::new(stormy()).run();
    assert!(requests.is_sorted_by_key(|request| request.at));
    assert!(requests == Simulator::new(stormy()).run().0);
    assert!(requests != Simulator::new(Scenario { seed: 8, ..stormy() }).run().0);
}

#[test]
fn the_truth_names_exactly_the_spans_that_are_sent() {
    for instrumentation in [Instrumentation::Provider, Instrumentation::Stock] {
        let (requests, jobs) = Simulator::new(Scenario { instrumentation, ..stormy() }).run();
        let sent: HashMap<_, _> = spans(&requests).into_iter().map(|span| (span.span_id.clone(), span)).collect();
        let named = jobs.iter().flat_map(|job| [&job.spans, &job.push_spans, &job.request_spans]).flatten();
        assert!(named.map(|id| id.0.to_vec()).collect::<BTreeSet<_>>() == sent.keys().cloned().collect());

        for job in &jobs {
            let consumers = job.spans.iter().map(|id| &sent[&id.0[..]]).filter(|span| span.kind == 5);
            let seen: Vec<_> = consumers.map(|span| (span.start_time_unix_nano, span.end_time_unix_nano)).collect();
            let reported = job.attempts.iter().filter(|attempt| attempt.reported);
            let real: Vec<_> = reported.map(|run| (run.started_at.0 as u64, run.ended_at.0 as u64)).collect();
            assert_eq!(seen, real);
        }
    }
}

#[test]
fn stock_instrumentation_hides_timeouts_and_retried_exceptions() {
    let reported = |instrumentation| {
        let (_, jobs) = Simulator::new(Scenario { instrumentation, ..stormy() }).run();
        let attempts = jobs.into_iter().flat_map(|job| job.attempts);
        let hidden =
            |ending, job_failed: bool| ending == Ending::Timeout || (ending == Ending::Exception && !job_failed);
        attempts.filter(|attempt| attempt.reported && hidden(attempt.ending, attempt.job_failed)).count()
    };
    assert!(reported(Instrumentation::Provider) > 50);
    assert_eq!(reported(Instrumentation::Stock), 0);
}

#[test]
fn a_doomed_job_goes_through_every_backoff() {
    let scenario = Scenario::flawless(1, Duration::from_secs(5)).only(&["default"]);
    let (_, jobs) =
        Simulator::new(scenario.with_incident(Scenario::ALWAYS, "*", Effect::Doom(Fault::Exception, 1.0))).run();
    let backoffs: Vec<_> = jobs[0].attempts.iter().filter_map(|attempt| attempt.retry_delay_s).collect();
    assert_eq!((jobs[0].fate, backoffs), (Fate::Failed, vec![10, 30, 120, 300, 600]));
}

#[test]
fn jobs_wait_out_a_stall() {
    let scenario = Scenario::flawless(1, Duration::from_secs(10)).only(&["ai"]);
    let stalled =
        |until| Simulator::new(scenario.clone().with_incident(Duration::ZERO..until, "ai", Effect::Stall)).run().1;
    let (late, never) = (stalled(Duration::from_secs(100)), stalled(Duration::MAX));
    assert!(late.len() > 5 && late.iter().all(|job| job.attempts[0].wait_ms > 89_000.0));
    assert!(never.len() > 5 && never.iter().all(|job| job.fate == Fate::NeverStarted));
}

#[test]
fn batching_changes_the_requests_and_not_the_spans() {
    let sorted = |packing| {
        let (requests, _) = Simulator::new(Scenario { packing, ..stormy() }).run();
        let mut spans = spans(&requests);
        spans.sort_by(|a, b| a.span_id.cmp(&b.span_id));
        assert!(requests.iter().all(|request| request.spans <= 512));
        (requests.len(), spans)
    };
    let ((many, per_job), (few, batched)) = (sorted(Packing::PerJob), sorted(Packing::Batched));
    assert!(many > few * 10);
    assert!(per_job == batched);
}

#[test]
fn the_number_of_workers_changes_waits_and_nothing_else() {
    let run = |workers| {
        let scenario = Scenario::flawless(1, Duration::from_secs(60)).only(&["default"]);
        let (_, mut jobs) = Simulator::new(scenario.with_queue("default", |queue| queue.workers = Some(workers))).run();
        jobs.sort_by_key(|job| job.queued_at);
        let runs = jobs.iter().map(|job| (job.queued_at, job.attempts[0].ended_at.since(job.attempts[0].started_at)));
        (runs.collect::<Vec<_>>(), jobs.iter().map(|job| job.attempts[0].wait_ms).sum::<f64>())
    };
    let (one, ten) = (run(1), run(10));
    assert_eq!(one.0, ten.0);
    assert!(one.1 > 100.0 * ten.1);
}

#[test]
fn the_demo_fills_every_queue_with_history_and_leaves_nothing_behind() {
    let mut service = Service::stopped("");
    let scratch = tempfile::TempDir::new().unwrap();
    let mut command = binary();
    command.current_dir(&service.home).env("TMPDIR", scratch.path());
    command.args(["serve", "--demo", "--otlp-grpc=127.0.0.1:0", "--otlp-http=127.0.0.1:0", "--web=127.0.0.1:0"]);
    service.launch(command);
    let old_queues = "SELECT count(DISTINCT queue) FROM attempts WHERE time < now() - INTERVAL '2 hours'";
    eventually(|| (service.count(old_queues) == 4).then_some(()));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
    assert!(service.stop().success());
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
