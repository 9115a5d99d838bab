//! One fault at a time, on simulated traffic.

use std::time::Duration;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use prost::Message;
use queuelens::simulator::{Effect, Fault, Instrumentation, JobClass, JobTruth, Packing, Scenario, Simulator};
use queuelens::time::Timestamp;

use super::{checks, diagnose, finding, number_after};

type Traffic = Vec<(Timestamp, Bytes)>;

fn flawless(queue: &str, seconds: u64) -> Scenario {
    Scenario::flawless(7, Duration::from_secs(seconds)).only(&[queue])
}

fn faulty(queue: &str, fault: Fault, share: f64) -> Scenario {
    flawless(queue, 90).with_incident(Scenario::ALWAYS, queue, Effect::Fault(fault, share))
}

fn run(scenario: Scenario) -> (Traffic, Vec<JobTruth>) {
    let (requests, jobs) = Simulator::new(scenario).run();
    (requests.into_iter().map(|request| (request.at, request.body)).collect(), jobs)
}

/// The traffic with each span changed by `edit`, or dropped where that returns false.
fn edited(scenario: Scenario, mut edit: impl FnMut(&mut Span) -> bool) -> Traffic {
    let rewrite = |(at, body): (Timestamp, Bytes)| {
        let mut request = ExportTraceServiceRequest::decode(body).unwrap();
        let scopes = request.resource_spans.iter_mut().flat_map(|resource| &mut resource.scope_spans);
        scopes.for_each(|scope| scope.spans.retain_mut(&mut edit));
        (at, request.encode_to_vec().into())
    };
    run(scenario).0.into_iter().map(rewrite).collect()
}

#[test]
fn a_healthy_setup_has_no_findings_with_or_without_a_batching_collector() {
    for packing in [Packing::PerJob, Packing::Batched] {
        let (traffic, jobs) = run(Scenario { packing, ..Scenario::healthy(3, Duration::from_secs(240)) });
        let report = diagnose("", traffic);
        assert!(report.findings.is_empty(), "{report:#?}");
        assert_eq!(report.jobs, jobs.len() as u64);
    }
}

#[test]
fn the_stock_package_is_reported_until_the_provider_is_installed() {
    let stock = Scenario { instrumentation: Instrumentation::Stock, ..flawless("high", 10) };
    let fixed = Scenario { seed: 8, start: stock.start + Duration::from_secs(3600), ..flawless("high", 10) };
    let mut traffic = run(stock).0;
    assert_eq!(checks(&diagnose("", traffic.clone())), ["timeouts_invisible"]);
    traffic.extend(run(fixed).0);
    assert_eq!(checks(&diagnose("", traffic)), [""; 0]);
}

#[test]
fn killed_workers_leave_attempts_without_spans() {
    let report = diagnose("", run(faulty("high", Fault::Killed, 0.05)).0);
    assert_eq!(checks(&report), ["attempts_invisible"]);
    assert_eq!(report.findings[0].paste, None, "the provider is there already");
}

#[test]
fn a_ratio_sampler_is_found_from_the_trace_ids() {
    let low_bits = |span: &Span| u64::from_be_bytes(span.trace_id[8..].try_into().unwrap());
    for unused_bits in [0, 4] {
        let traffic = edited(flawless("high", 120), |span| low_bits(span) << unused_bits < u64::MAX / 4);
        let report = diagnose("", traffic);
        let percent = number_after(&finding(&report, "sender_samples").evidence[0], "keeps ");
        assert!((23.0..=25.1).contains(&percent), "{percent}");
    }
}

#[test]
fn a_sampling_threshold_is_found_in_the_tracestate_unless_it_keeps_all() {
    for (state, expected) in [("v=1,ot=rv:0123456789abcd;th:c", &["sender_samples"][..]), ("ot=th:0", &[])] {
        let traffic = edited(flawless("high", 10), |span| {
            span.trace_state = state.to_owned();
            true
        });
        assert_eq!(checks(&diagnose("", traffic)), expected);
    }
}

#[test]
fn either_side_of_a_queue_may_export_elsewhere() {
    for (absent, check) in [(SpanKind::Consumer, "workers_silent"), (SpanKind::Producer, "dispatches_missing")] {
        let traffic = edited(flawless("high", 20), |span| span.kind() != absent);
        assert_eq!(checks(&diagnose("", traffic)), [check]);
    }
}

#[test]
fn a_worker_whose_clock_is_behind_is_named_with_the_offset() {
    let traffic = edited(flawless("high", 20), |span| {
        if span.kind() == SpanKind::Consumer {
            span.start_time_unix_nano -= 5_000_000_000;
            span.end_time_unix_nano -= 5_000_000_000;
        }
        true
    });
    let report = diagnose("", traffic);
    assert_eq!(checks(&report), ["clocks_disagree"]);
    assert!((4.0..=5.0).contains(&number_after(&report.findings[0].evidence[0], "up to ")), "{report:#?}");
}

#[test]
fn overlapping_runs_get_a_longer_retry_after_and_their_calls_are_paid_twice() {
    let report = diagnose("", run(faulty("ai", Fault::Overlap, 0.05)).0);
    let advised = number_after(finding(&report, "jobs_run_twice").paste.as_ref().unwrap(), "'retry_after' => ");
    assert!(advised > 210.0, "{advised}");
    assert!(number_after(&finding(&report, "paid_twice").evidence[0], "costing $") > 0.0);
}

#[test]
fn the_waiting_behind_slow_jobs_is_about_what_moving_them_away_saves() {
    let with_exports_of = |millis| {
        run(flawless("high", 300).with_queue("high", |queue| {
            queue.classes = vec![JobClass::new("Ping", 30.0, 50), JobClass::new("Export", 1.0, millis)];
            (queue.jobs_per_second, queue.workers, queue.delayed) = (2.0, Some(2), 0.0);
        }))
    };
    let minutes_waited = |jobs: &[JobTruth]| {
        let fast = jobs.iter().filter(|job| job.class.ends_with("Ping"));
        fast.map(|job| job.attempts[0].wait_ms / 60e3).sum::<f64>()
    };
    let (traffic, jobs) = with_exports_of(30_000);
    let saved = minutes_waited(&jobs) - minutes_waited(&with_exports_of(1).1);

    let report = diagnose("", traffic.clone());
    let found = finding(&report, "slow_jobs_share_queue");
    let evidence = &found.evidence[0];
    let caused = number_after(evidence, "caused ") * if evidence.contains(" h of that") { 60.0 } else { 1.0 };
    assert!((0.8..1.2).contains(&(caused / saved)), "{evidence}, against {saved} min saved");
    assert!(found.paste.as_ref().unwrap().contains(r"App\Jobs\Export"));
    assert!(!checks(&diagnose("queues.high.max_wait = '1h'", traffic)).contains(&"slow_jobs_share_queue"));
}

#[test]
fn a_backlog_among_equals_is_not_blamed_on_slow_jobs() {
    let short_of_workers = flawless("high", 60).with_queue("high", |queue| queue.workers = Some(1));
    let traffic = run(short_of_workers.with_incident(Scenario::ALWAYS, "high", Effect::Slow(2.0))).0;
    assert_eq!(checks(&diagnose("", traffic)), [""; 0]);
}

#[test]
fn a_tight_timeout_gets_a_longer_one() {
    let tight = flawless("default", 60).with_queue("default", |queue| queue.timeout = Duration::from_secs(3));
    let report = diagnose("", run(tight).0);
    let found = finding(&report, "timeout_near_p99");
    assert!(found.evidence.iter().any(|line| line.contains("RenderInvoicePdf")), "{found:#?}");
    assert!((5.0..=7.0).contains(&number_after(found.paste.as_ref().unwrap(), "$timeout = ")), "{found:#?}");
}

#[test]
fn only_a_short_backoff_after_a_429_is_too_soon() {
    let limited = faulty("ai", Fault::RateLimit, 0.2);
    assert_eq!(checks(&diagnose("", run(limited.clone()).0)), [""; 0]);
    let hasty = limited.with_queue("ai", |queue| queue.backoff = vec![Duration::from_secs(1)]);
    assert_eq!(checks(&diagnose("", run(hasty).0)), ["retries_too_soon"]);
}

#[test]
fn the_pasted_price_ends_the_finding() {
    let own_model = flawless("ai", 20).with_queue("ai", |queue| queue.classes[0].model = Some("own-7b"));
    let traffic = run(own_model).0;
    let report = diagnose("", traffic.clone());
    assert_eq!(checks(&report), ["model_without_price"]);
    let config = report.findings[0].paste.as_ref().unwrap().replace("PRICE", "0.5");
    assert_eq!(checks(&diagnose(&config, traffic)), [""; 0]);
}

#[test]
fn replies_that_never_show_their_emptiness_are_pointed_out() {
    let traffic = edited(flawless("ai", 60), |span| {
        span.attributes.retain(|pair| !pair.key.starts_with("llm.response.") && pair.key != "llm.output_tokens");
        true
    });
    assert_eq!(checks(&diagnose("", traffic)), ["empty_replies_invisible"]);
}
