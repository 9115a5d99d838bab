//! The engine's metrics: its own, and each queue's, which are counted before sampling.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Engine;
use crate::dialects::signal::Name;
use crate::join::Finished;
use crate::tables::Outcome;

/// Further queues share the label [`OTHER_QUEUES`].
const MOST_QUEUES: usize = 500;
const OTHER_QUEUES: &str = "(other)";
const SECONDS: [f64; 16] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];
const OUTCOMES: [Outcome; 4] = [Outcome::Succeeded, Outcome::Failed, Outcome::Released, Outcome::Lost];

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Debug, Default)]
struct Seconds;

impl prometheus_client::metrics::family::MetricConstructor<Histogram> for Seconds {
    fn new_metric(&self) -> Histogram {
        Histogram::new(SECONDS)
    }
}

/// One queue's series, looked up once.
struct Series {
    wait: Histogram,
    run: Histogram,
    outcomes: [Counter; 4],
    tokens: [Counter; 2],
    cost: Counter<f64, AtomicU64>,
    empty: Counter,
    skewed: Counter,
}

/// One engine's part of a gauge. A clone is another part, which starts at zero.
#[derive(Default)]
struct Part {
    total: Gauge,
    own: AtomicI64,
}

impl Part {
    fn set(&self, value: i64) {
        self.total.inc_by(value - self.own.swap(value, Ordering::Relaxed));
    }
}

impl Clone for Part {
    fn clone(&self) -> Self {
        Self { total: self.total.clone(), own: AtomicI64::new(0) }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Engines that are each given a clone add up.
#[derive(Clone)]
pub struct Figures {
    queues: Arc<Mutex<HashMap<Name, Series>>>,
    wait: Family<Labels, Histogram, Seconds>,
    run: Family<Labels, Histogram, Seconds>,
    attempts: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    empty: Family<Labels, Counter>,
    skewed: Family<Labels, Counter>,
    swept: Family<[(&'static str, &'static str); 1], Counter>,
    at_limit: Family<[(&'static str, &'static str); 1], Counter>,
    joined: Counter,
    copies: Counter,
    held: Counter,
    held_bytes: Part,
    open_jobs: Part,
    lag_bytes: Part,
    checkpoints: Histogram,
}

impl Default for Figures {
    fn default() -> Self {
        Self {
            queues: Arc::default(),
            wait: Family::new_with_constructor(Seconds),
            run: Family::new_with_constructor(Seconds),
            attempts: Family::default(),
            tokens: Family::default(),
            cost: Family::default(),
            empty: Family::default(),
            skewed: Family::default(),
            swept: Family::default(),
            at_limit: Family::default(),
            joined: Counter::default(),
            copies: Counter::default(),
            held: Counter::default(),
            held_bytes: Part::default(),
            open_jobs: Part::default(),
            lag_bytes: Part::default(),
            checkpoints: Histogram::new(SECONDS[..10].iter().copied()),
        }
    }
}

impl Figures {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("job_wait_seconds", "How long attempts were due before they started", self.wait.clone());
        registry.register("job_run_seconds", "How long attempts ran", self.run.clone());
        registry.register("job_attempts", "Attempts, by how they ended", self.attempts.clone());
        registry.register(
            "job_skewed_attempts",
            "Attempts that started before their dispatch, by clock skew",
            self.skewed.clone(),
        );
        registry.register("llm_tokens", "Tokens of the LLM calls in attempts", self.tokens.clone());
        registry.register("llm_cost_dollars", "Known cost of the LLM calls in attempts", self.cost.clone());
        registry.register("llm_empty_attempts", "Attempts with an empty LLM reply", self.empty.clone());
        registry.register("spans_joined", "Spans that entered the join, without copies", self.joined.clone());
        registry.register(
            "span_copies",
            "Spans that were dropped because they had arrived before",
            self.copies.clone(),
        );
        registry.register("spans_sampled", "Spans, by their verdict", self.swept.clone());
        registry.register("spans_held", "Spans that had to wait for their verdict", self.held.clone());
        registry.register(
            "spans_at_hold_limit",
            "Spans whose wait a limit ended, so that the hash decided",
            self.at_limit.clone(),
        );
        registry.register("held_bytes", "Size of the spans that wait on disk", self.held_bytes.total.clone());
        registry.register("open_jobs", "Jobs whose rows can still change", self.open_jobs.total.clone());
        registry.register("engine_lag_bytes", "Log that the join has not reached", self.lag_bytes.total.clone());
        registry.register("checkpoint_seconds", "How long checkpoints took", self.checkpoints.clone());
    }

    pub fn checkpointed(&self, took: Duration, engine: &Engine) {
        self.checkpoints.observe(took.as_secs_f64());
        self.open_jobs.set(engine.join.open_jobs() as i64);
    }

    /// Takes the engine's counts since the last call.
    pub fn update(&self, engine: &mut Engine, lag_bytes: u64) {
        let (joined, swept) = (std::mem::take(&mut engine.join.counts), std::mem::take(&mut engine.sweeper.counts));
        self.joined.inc_by(joined.spans);
        self.copies.inc_by(joined.copies);
        self.held.inc_by(swept.held);
        self.swept.get_or_create(&[("verdict", "kept")]).inc_by(swept.kept);
        self.swept.get_or_create(&[("verdict", "dropped")]).inc_by(swept.dropped);
        self.at_limit.get_or_create(&[("limit", "time")]).inc_by(swept.at_time_limit);
        self.at_limit.get_or_create(&[("limit", "size")]).inc_by(swept.at_size_limit);
        self.held_bytes.set(engine.sweeper.held_bytes() as i64);
        self.lag_bytes.set(lag_bytes as i64);
        let mut queues = self.queues.lock();
        for attempt in engine.output.finished.drain(..) {
            let queue = attempt.queue.clone().unwrap_or_default();
            let queue =
                if queues.len() < MOST_QUEUES || queues.contains_key(&queue) { queue } else { OTHER_QUEUES.into() };
            queues.entry(queue).or_insert_with_key(|queue| self.series(queue)).count(&attempt);
        }
    }

    fn series(&self, queue: &str) -> Series {
        let queue = vec![("queue", queue.to_owned())];
        let with = |label, value: &str| [&queue[..], &[(label, value.to_owned())]].concat();
        Series {
            wait: self.wait.get_or_create_owned(&queue),
            run: self.run.get_or_create_owned(&queue),
            outcomes: OUTCOMES.map(|outcome| self.attempts.get_or_create_owned(&with("outcome", outcome.as_str()))),
            tokens: ["input", "output"].map(|direction| self.tokens.get_or_create_owned(&with("direction", direction))),
            cost: self.cost.get_or_create_owned(&queue),
            empty: self.empty.get_or_create_owned(&queue),
            skewed: self.skewed.get_or_create_owned(&queue),
        }
    }
}

impl Series {
    fn count(&self, attempt: &Finished) {
        attempt.wait_ms.into_iter().for_each(|millis| self.wait.observe(millis / 1e3));
        attempt.exec_ms.into_iter().for_each(|millis| self.run.observe(millis / 1e3));
        attempt.outcome.into_iter().for_each(|outcome| _ = self.outcomes[outcome as usize].inc());
        self.tokens[0].inc_by(attempt.input_tokens as u64);
        self.tokens[1].inc_by(attempt.output_tokens as u64);
        self.cost.inc_by(attempt.cost_usd);
        self.empty.inc_by(attempt.empty.into());
        self.skewed.inc_by(attempt.skewed.into());
    }
}
