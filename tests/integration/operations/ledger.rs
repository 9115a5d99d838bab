//! Sends numbered jobs, notes what was acknowledged, and holds the tables to that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use parking_lot::Mutex;
use reqwest::blocking::{Client, Response};

use crate::service::spans::{request, span, text};
use crate::service::{PROTOBUF, Service};

/// The queue `thinned` keeps the spans of half of its ordinary jobs, so that spans are held and swept.
pub const CONFIG: &str = "queues.thinned.sample = 0.5\n";

const JOBS_PER_REQUEST: u64 = 5;

/// Job `n` has the spans `4n` (its dispatch), `4n + 1` (its attempt) and `4n + 2` (an LLM call).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Job(u64);

impl Job {
    fn fails(self) -> bool {
        self.0.is_multiple_of(7)
    }

    fn queue(self) -> &'static str {
        if self.0.is_multiple_of(2) { "thinned" } else { "whole" }
    }

    fn span(self, part: u64, kind: SpanKind) -> Span {
        let attributes = match kind {
            SpanKind::Client => vec![text("gen_ai.operation.name", "chat"), text("gen_ai.request.model", "m")],
            _ => vec![
                text("messaging.system", "ledger"),
                text("messaging.operation.type", if kind == SpanKind::Producer { "send" } else { "process" }),
                text("messaging.destination.name", self.queue()),
                text("messaging.message.id", self.0.to_string()),
            ],
        };
        let id = 4 * self.0 + part;
        Span {
            trace_id: span(self.0).trace_id,
            parent_span_id: if part == 0 { Vec::new() } else { span(id - 1).span_id },
            kind: kind.into(),
            status: (kind == SpanKind::Consumer && self.fails()).then(|| Status { code: 2, message: "no".into() }),
            attributes,
            ..span(id)
        }
    }
}

/// Spans that travel in one request, and again in each of its retries.
pub struct Batch(Vec<Span>);

#[derive(Default)]
pub struct Ledger {
    jobs_made: AtomicU64,
    acknowledged: Mutex<BTreeSet<u64>>,
}

impl Ledger {
    /// The dispatches of some new jobs, and their attempts.
    pub fn batches(&self) -> [Batch; 2] {
        let first = 1 + self.jobs_made.fetch_add(JOBS_PER_REQUEST, Ordering::Relaxed);
        let jobs = || (first..first + JOBS_PER_REQUEST).map(Job);
        let attempts = jobs().flat_map(|job| [job.span(2, SpanKind::Client), job.span(1, SpanKind::Consumer)]);
        [Batch(jobs().map(|job| job.span(0, SpanKind::Producer)).collect()), Batch(attempts.collect())]
    }

    /// An answer must be an acknowledgement, or tell the sender to retry.
    pub fn send(&self, client: &Client, otlp_http: &str, batch: &Batch) -> reqwest::Result<Response> {
        let post = client.post(format!("{otlp_http}/v1/traces")).header("content-type", PROTOBUF);
        let response = post.body(request(batch.0.clone())).send()?;
        if response.status() == 200 {
            let ids = batch.0.iter().map(|span| u64::from_be_bytes(span.span_id[..].try_into().unwrap()));
            self.acknowledged.lock().extend(ids);
        } else {
            assert_eq!((response.status().as_u16(), response.headers().contains_key("retry-after")), (503, true));
        }
        Ok(response)
    }

    /// Sends some new jobs, and says whether all were acknowledged.
    pub fn offer(&self, service: &Service) -> bool {
        let status = |batch| self.send(&service.client, &service.otlp_http, &batch).unwrap().status();
        self.batches().map(status) == [200; 2]
    }

    pub fn acknowledged_spans(&self) -> usize {
        self.acknowledged.lock().len()
    }

    /// Every acknowledged job and attempt has its row, and nothing has two.
    pub fn assert_facts(&self, service: &Service) {
        let jobs = once_each(service, "SELECT job_id AS id, state AS value FROM jobs", 10);
        let attempts = once_each(service, "SELECT job_id AS id, outcome AS value FROM attempts", 10);
        once_each(service, "SELECT span_id AS id, model AS value FROM llm_calls", 16);
        for span in self.acknowledged.lock().iter() {
            let job = Job(span / 4);
            assert!(jobs.contains_key(&job.0), "job {} is lost", job.0);
            if span % 4 == 1 {
                let outcome = if job.fails() { "failed" } else { "succeeded" };
                assert_eq!(attempts.get(&job.0).map(String::as_str), Some(outcome), "the attempt of job {}", job.0);
            }
        }
    }

    /// After a clean stop and start, the facts hold and each acknowledged span of a kept job is stored once.
    pub fn assert_all(&self, service: &mut Service) {
        assert!(service.stop().success());
        service.restart();
        self.assert_facts(service);
        let spans = once_each(service, "SELECT span_id AS id, kind AS value FROM spans", 16);
        let kept = once_each(service, "SELECT job_id AS id, kept AS value FROM jobs WHERE kept IS NOT NULL", 10);
        let acknowledged = self.acknowledged.lock();
        assert!(!acknowledged.is_empty());
        for span in acknowledged.iter() {
            let job = Job(span / 4);
            let has_run = acknowledged.contains(&(4 * job.0 + 1));
            let is_kept = job.queue() == "whole" || has_run && (job.fails() || kept.contains_key(&job.0));
            assert!(!is_kept || spans.contains_key(span), "span {} of job {} is lost", span % 4, job.0);
        }
    }
}

fn once_each(service: &Service, sql: &str, radix: u32) -> BTreeMap<u64, String> {
    let mut found = BTreeMap::new();
    for row in service.sql(sql) {
        let id = u64::from_str_radix(row["id"].as_str().unwrap(), radix).unwrap();
        assert!(
            found.insert(id, row["value"].as_str().unwrap_or_default().to_owned()).is_none(),
            "{sql}: {row} is doubled"
        );
    }
    found
}
