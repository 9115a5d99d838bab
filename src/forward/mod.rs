//! Sends kept spans on to other OTLP backends, through a spool on disk so that no backend can slow ingest.

mod answer;
mod block;
mod grpc;
mod http;
mod spool;
mod target;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

pub use block::{AttemptFacts, Kept};
pub(crate) use http::retry_after;
pub use spool::Spool;

use crate::config::forward::ForwardConfig;
use crate::health::Health;
use target::Target;

/// A task for each target. They end when this is dropped, and go on from their place at the next start.
pub struct Forwarder {
    metrics: Metrics,
    _tasks: JoinSet<()>,
}

type ByTarget<M> = Family<[(&'static str, String); 1], M>;

#[derive(Clone, Default)]
struct Metrics {
    sent: ByTarget<Counter>,
    rejected: ByTarget<Counter>,
    retries: ByTarget<Counter>,
    skipped_bytes: ByTarget<Counter>,
    backlog_bytes: ByTarget<Gauge>,
}

impl Forwarder {
    /// Call it in a runtime, and before anything is appended to the spool.
    pub fn start(spool: &Spool, targets: &[ForwardConfig], health: &Health) -> Result<Self> {
        spool.set_has_targets(!targets.is_empty());
        let metrics = Metrics::default();
        let places: Arc<[AtomicU64]> = targets.iter().map(|_| AtomicU64::new(0)).collect();
        let mut tasks = JoinSet::new();
        for (index, config) in targets.iter().enumerate() {
            let target = Target::new(config, spool, places.clone(), index, &metrics, health)
                .with_context(|| format!("cannot forward to {}", config.name()))?;
            tasks.spawn(target.run());
        }
        Ok(Self { metrics, _tasks: tasks })
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let Metrics { sent, rejected, retries, skipped_bytes, backlog_bytes } = self.metrics.clone();
        registry.register("forward_sent_spans", "Spans that a target accepted", sent);
        registry.register("forward_rejected_spans", "Spans that a target refused for good", rejected);
        registry.register("forward_retries", "Requests to a target that had to be sent again", retries);
        registry.register(
            "forward_skipped_bytes",
            "Spool given up unsent: over max_backlog, or damaged",
            skipped_bytes,
        );
        registry.register("forward_backlog_bytes", "Spool that waits for a target", backlog_bytes);
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
