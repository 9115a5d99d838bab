//! What came in and what was turned down, for `/metrics`, `doctor` and the server's own log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::{Refusal, Signal};
use crate::otlp::validate::Refused;
use crate::time::Timestamp;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

type Labels = [(&'static str, &'static str); 2];

/// Requests whose spans were refused for one kind of reason, and will not be sent again.
#[derive(Clone, Default)]
pub struct Loss {
    pub requests: u64,
    pub last_at: Timestamp,
    pub last_reason: String,
}

#[derive(Default)]
pub struct Counts {
    requests: Family<Labels, Counter>,
    spans: Counter,
    refused_spans: Counter,
    bytes: Counter,
    losses: Mutex<BTreeMap<&'static str, Loss>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Counts {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("ingest_requests", "OTLP requests, by signal and outcome", self.requests.clone());
        registry.register("ingest_spans", "Spans acknowledged, copies included", self.spans.clone());
        registry.register(
            "ingest_refused_spans",
            "Spans refused for their ids, time or size",
            self.refused_spans.clone(),
        );
        registry.register("ingest_bytes", "Bytes of protobuf acknowledged", self.bytes.clone());
    }

    pub fn request(&self, signal: Option<Signal>, refusal: Option<&Refusal>) {
        if let Some(refusal) = refusal.filter(|refusal| signal == Some(Signal::Traces) && !refusal.is_retryable()) {
            self.lose(refusal.label(), refusal);
        }
        let signal = match signal {
            Some(Signal::Traces) => "traces",
            Some(Signal::Metrics) => "metrics",
            Some(Signal::Logs) => "logs",
            None => "unknown",
        };
        self.requests
            .get_or_create(&[("signal", signal), ("outcome", refusal.map_or("accepted", Refusal::label))])
            .inc();
        if let Some(refusal) = refusal {
            self.warn(format_args!("an OTLP request was refused: {refusal}"));
        }
    }

    pub fn spans(&self, accepted: u64, bytes: usize, refused: Option<&Refused>) {
        self.spans.inc_by(accepted);
        self.bytes.inc_by(bytes as u64);
        if let Some(refused) = refused {
            self.refused_spans.inc_by(refused.count);
            self.lose("some_spans", refused);
            self.warn(refused);
        }
    }

    pub fn losses(&self) -> Vec<Loss> {
        self.losses.lock().values().cloned().collect()
    }

    fn lose(&self, kind: &'static str, reason: impl ToString) {
        let mut losses = self.losses.lock();
        let loss = losses.entry(kind).or_default();
        *loss = Loss { requests: loss.requests + 1, last_at: Timestamp::now(), last_reason: reason.to_string() };
    }

    /// Most exporters hide the answer from their users, so it is logged here too, now and then.
    fn warn(&self, message: impl std::fmt::Display) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}
