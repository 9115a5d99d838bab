//! The queries' own figures for `/metrics`.

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{ErrorKind, QueryError};

#[derive(Clone)]
pub struct Meters {
    ended: Family<[(&'static str, &'static str); 1], Counter>,
    running: Gauge,
    seconds: Histogram,
}

impl Default for Meters {
    fn default() -> Self {
        let seconds = Histogram::new(exponential_buckets(0.004, 4.0, 8));
        Self { ended: Family::default(), running: Gauge::default(), seconds }
    }
}

impl Meters {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("queries", "SQL queries by how they ended", self.ended.clone());
        registry.register("queries_running", "SQL queries that are running", self.running.clone());
        registry.register("query_duration_seconds", "How long SQL queries took", self.seconds.clone());
    }

    pub fn start(&self, started: Instant) -> Measurement {
        self.running.inc();
        Measurement { meters: self.clone(), started, outcome: "cancelled" }
    }
}

/// Counts one query when it is dropped, so that a cancelled one is counted too.
pub struct Measurement {
    meters: Meters,
    started: Instant,
    outcome: &'static str,
}

impl Measurement {
    pub fn end(&mut self, error: Option<&QueryError>) {
        self.outcome = match error.map(|error| error.kind) {
            None => "ok",
            Some(ErrorKind::Invalid | ErrorKind::ReadOnly | ErrorKind::NotFound) => "refused",
            Some(ErrorKind::TimeLimit) => "time_limit",
            Some(ErrorKind::MemoryLimit) => "memory_limit",
            Some(ErrorKind::Unavailable | ErrorKind::Internal) => "failed",
        };
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        self.meters.ended.get_or_create(&[("outcome", self.outcome)]).inc();
        self.meters.seconds.observe(self.started.elapsed().as_secs_f64());
        self.meters.running.dec();
    }
}
