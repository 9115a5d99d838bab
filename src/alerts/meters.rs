//! The alerts' own figures for `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::book::{Book, Evaluation};

/// Clones share their figures.
#[derive(Clone)]
pub struct Meters {
    firing: Gauge,
    waiting: Gauge,
    failing_rules: Gauge,
    seconds: Histogram,
    tries: Family<[(&'static str, String); 2], Counter>,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            firing: Gauge::default(),
            waiting: Gauge::default(),
            failing_rules: Gauge::default(),
            seconds: Histogram::new(exponential_buckets(0.004, 4.0, 8)),
            tries: Family::default(),
        }
    }
}

impl Meters {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("alerts_firing", "Alerts that are firing", self.firing.clone());
        registry.register("alert_rules_failing", "Rules whose last query failed", self.failing_rules.clone());
        registry.register("alert_evaluation_seconds", "How long evaluations of a rule took", self.seconds.clone());
        registry.register("webhook_messages_waiting", "Messages in the outbox", self.waiting.clone());
        registry.register("webhook_tries", "Tries to deliver a message, by how they ended", self.tries.clone());
    }

    /// For when another process takes the alerts over.
    pub fn clear(&self) {
        self.show(&Book::default());
    }

    pub(super) fn show(&self, book: &Book) {
        self.firing.set(book.active.0.values().filter(|alert| alert.is_firing()).count() as i64);
        self.failing_rules.set(book.checks.values().filter(|check| check.error.is_some()).count() as i64);
        self.waiting.set(book.outbox.waiting.len() as i64);
    }

    pub(super) fn count_evaluation(&self, evaluation: &Evaluation) {
        self.seconds.observe(evaluation.took.as_secs_f64());
    }

    pub fn count_try(&self, webhook: &str, was_delivered: bool) {
        let outcome = if was_delivered { "delivered" } else { "failed" };
        self.tries.get_or_create(&[("webhook", webhook.to_owned()), ("outcome", outcome.to_owned())]).inc();
    }
}
