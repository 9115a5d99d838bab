//! Sampling follows the job.

mod at_scale;

use std::time::Duration;

use serde_json::json;

use crate::join::spans::{START, Span, consumer, message, producer, request, span};
use crate::rig::Rig;
use crate::service::{Service, eventually};

const NOTHING_ORDINARY: &str = "[queues.q]\nsample = 0\nexamples = 0\n";
const SWEPT: Duration = Duration::from_secs(10);
const SPAN_IDS: &str = "SELECT right(span_id, 2) FROM spans ORDER BY 1";

fn attempt(id: u64, job: &str, at: f64) -> Span {
    consumer(id, at, at + 1.0, message(job, "q")).in_trace(id.into())
}

/// An ordinary job with its own trace, and no producer to wait for.
fn ordinary(number: u64, name: &str) -> Span {
    attempt(number, &number.to_string(), 0.0).with(json!({"messaging.message.job_name": name}))
}

#[test]
fn a_job_that_fails_twenty_minutes_later_is_whole_across_links_and_a_crash() {
    let mut rig = Rig::new(NOTHING_ORDINARY, START);
    let web = span(1, "POST /", 0.0, 1.0, json!({}));
    rig.send(request([
        producer(2, 0.0, message("fails", "q")).under(1),
        producer(3, 0.0, message("fine", "q")).under(1),
        web,
    ]));
    rig.send(request([attempt(4, "fine", 1.0).linked(1, 3)]));
    rig.wait(Duration::from_secs(1190));
    rig.send(request([span(6, "SELECT", 1190.0, 1191.0, json!({})).in_trace(5).under(5)]));
    rig.wait(SWEPT);
    assert_eq!(rig.lines(SPAN_IDS), [""; 0]);

    rig.checkpoint();
    rig.crash(Duration::from_secs(7200));
    rig.send(request([attempt(5, "fails", 1200.0).linked(1, 2).throws("Oops", "")]));
    rig.wait(SWEPT);
    assert_eq!(rig.lines(SPAN_IDS), ["01", "02", "05", "06"]);
    assert_eq!(
        rig.lines("SELECT job_id, kept, sample_weight FROM jobs ORDER BY 1"),
        ["fails failed 1.0", "fine null null"]
    );

    rig.send(request([
        span(7, "late", 1.0, 2.0, json!({})).in_trace(5).under(5),
        span(8, "late", 1.0, 2.0, json!({})).under(2),
    ]));
    rig.wait(SWEPT);
    assert_eq!(rig.lines(SPAN_IDS), ["01", "02", "05", "06", "07", "08"], "late spans follow the verdict");
}

#[test]
fn at_either_limit_the_hash_decides_and_a_later_failure_keeps_what_comes_with_it() {
    for (limit, expected) in [("hold = '1m'", (1, 0)), ("hold_size = '10B'", (0, 1))] {
        let mut rig = Rig::new(&format!("{NOTHING_ORDINARY}[sampling]\n{limit}"), START);
        rig.send(request([producer(1, 0.0, message("a", "q"))]));
        rig.wait(Duration::from_secs(90));
        let counts = rig.engine().sampling_counts();
        assert_eq!((counts.at_time_limit, counts.at_size_limit), expected);
        rig.send(request([
            span(3, "SELECT", 90.0, 91.0, json!({})).in_trace(2).under(2),
            attempt(2, "a", 90.0).linked(1, 1).throws("Oops", ""),
        ]));
        rig.wait(SWEPT);
        assert_eq!(rig.lines(SPAN_IDS), ["02", "03"]);
    }
}

#[test]
fn each_rule_keeps_its_jobs_and_says_so() {
    let config = format!(
        "{NOTHING_ORDINARY}max_wait = '5s'\nkeep_slower_than = '10s'\nkeep_dearer_than = 1.0\nkeep_attributes = {{ tenant.id = [7, 9] }}
         [queues.q.jobs.'Noisy*']\nkeep = []\n[queues.q.jobs.Precious]\nsample = 1\n[sampling]\nother = 0"
    );
    let mut rig = Rig::new(&config, START);
    let call = |id, job: u64, attributes| span(id, "chat", 0.0, 1.0, attributes).in_trace(job.into()).under(job);
    rig.send(request([
        ordinary(1, "A").throws("ReadTimeout", ""),
        ordinary(2, "A").throws("Oops", ""),
        ordinary(3, "A").with(json!({"queuelens.attempt": 2})),
        ordinary(4, "A").with(json!({"llm.response.is_empty": true})),
        producer(20, -6.0, message("5", "q")),
        ordinary(5, "A"),
        consumer(6, 0.0, 11.0, message("6", "q")).in_trace(6),
        ordinary(7, "A"),
        call(21, 7, json!({"llm.model": "gpt-4o", "llm.input_tokens": 500_000, "llm.output_tokens": 100})),
        ordinary(8, "A"),
        call(22, 8, json!({"tenant.id": "9"})),
        ordinary(9, "Precious"),
        ordinary(10, "NoisyImport").throws("Oops", ""),
        ordinary(11, "A").with(json!({"tenant.id": 8})),
        span(12, "GET /health", 0.0, 1.0, json!({})).in_trace(12),
    ]));
    rig.wait(SWEPT);
    let reasons = rig.lines("SELECT kept FROM jobs ORDER BY job_id::int").join(" ");
    assert_eq!(reasons, "timed_out failed lost empty over_promise slow costly attribute sampled null null");
    assert_eq!(rig.lines("SELECT count(*) AS n, count(job_key) FROM spans"), ["12 12"]);
}

#[test]
fn a_rare_name_keeps_examples_and_weights_add_up_under_a_cap() {
    let mut rig = Rig::new("[queues.q]\nmax_per_second = 5", START);
    for second in 0..120 {
        let rare = (second % 40 == 39).then(|| ordinary(1_000_000 + second, "Rare"));
        rig.send(request((1..=100).map(|job| ordinary(second * 100 + job, "Common")).chain(rare)));
        rig.wait(Duration::from_secs(1));
    }
    rig.wait(SWEPT);
    assert_eq!(rig.lines("SELECT kept FROM jobs WHERE job_name = 'Rare'"), ["rare"; 3]);
    let kept = &rig.sql("SELECT count(*) AS n, sum(sample_weight) AS sum, sum(sample_weight * (sample_weight - 1)) AS variance FROM spans")[0];
    let [count, sum, variance] = ["n", "sum", "variance"].map(|column| kept[column].as_f64().unwrap());
    assert!((sum - 12_003.0).abs() < 4.0 * variance.sqrt(), "{kept}");
    // 600 by the cap, and more in the first windows, while the rate is not yet known.
    assert!((550.0..900.0).contains(&count), "{kept}");
}

#[test]
fn the_policy_reloads_without_a_restart() {
    let service = Service::start(NOTHING_ORDINARY);
    service.export(request([ordinary(1, "A")]));
    eventually(|| {
        service.metric(r#"queuelens_spans_sampled_total{verdict="dropped"}"#).filter(|dropped| *dropped == 1.0)
    });
    service.write_config("");
    eventually(|| service.log().contains("eloaded").then_some(()));
    service.export(request([ordinary(2, "A")]));
    let kept = eventually(|| Some(service.sql("SELECT span_id FROM spans")).filter(|rows| !rows.is_empty()));
    assert_eq!(kept, [json!({"span_id": "0000000000000002"})]);
}
