//! What the config asks for: each job's rate, and what is kept at any rate.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::config::queues::{QueueConfig, SamplingConfig, Trouble};
use crate::config::{ByPattern, Config};
use crate::dialects::Sighting;
use crate::join::{Marks, Timeline};
use crate::tables::{JobState, KeepReason, Outcome};

const EXAMPLES_AN_HOUR: u32 = 3;
const ALL_TROUBLE: [Trouble; 5] =
    [Trouble::Failed, Trouble::Lost, Trouble::TimedOut, Trouble::Empty, Trouble::OverPromise];

pub struct Policy {
    queues: ByPattern<QueueConfig>,
    pub sampling: SamplingConfig,
    /// Every attribute value that some rule keeps, by key.
    marked: Vec<(String, String)>,
    thins: bool,
}

/// The settings for one job name in one queue.
pub struct Rule<'a> {
    pub rate: f64,
    pub max_per_second: Option<f64>,
    /// The cap is the job name's own, not its queue's.
    pub capped_by_name: bool,
    pub examples: u32,
    pub max_wait_ms: Option<f64>,
    keep: &'a [Trouble],
    slower_than_ms: Option<f64>,
    dearer_than: Option<f64>,
    attributes: Option<&'a BTreeMap<String, toml::Value>>,
}

/// What a rule looks at in a job.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Of any attempt.
    pub timed_out: bool,
    pub failed: bool,
    pub lost: bool,
    pub empty: bool,
    /// The longest of its attempts' waits.
    pub wait_ms: Option<f64>,
    /// Summed over its attempts.
    pub exec_ms: Option<f64>,
    pub cost_usd: Option<f64>,
    pub marks: Vec<u64>,
}

impl Facts {
    pub fn of(job: &Timeline<'_>) -> Self {
        let attempts = || job.attempts.iter();
        let costs = attempts().flat_map(|attempt| &attempt.calls).filter_map(|call| call.cost);
        Self {
            timed_out: attempts().any(|attempt| attempt.timed_out() == Some(true)),
            failed: attempts().any(|attempt| attempt.step.outcome == Outcome::Failed),
            lost: job.state == JobState::Unknown || attempts().any(|attempt| attempt.step.outcome == Outcome::Lost),
            empty: job.totals.empty == Some(true),
            wait_ms: attempts().filter_map(|attempt| attempt.wait_ms).reduce(f64::max),
            exec_ms: attempts().filter_map(|attempt| attempt.exec_ms).reduce(|a, b| a + b),
            cost_usd: costs.reduce(|a, b| a + b),
            marks: job.marks().collect(),
        }
    }
}

impl Policy {
    pub fn new(config: &Config) -> Self {
        let queues = config.queues.iter().map(|(_, queue)| queue);
        let all: Vec<_> = queues.flat_map(|queue| queue.jobs.iter().map(|(_, job)| job).chain([queue])).collect();
        let mut marked: Vec<_> = all.iter().flat_map(|rule| rule.keep_attributes.iter().flat_map(pairs)).collect();
        marked.sort();
        marked.dedup();
        let thins = |rule: &&QueueConfig| rule.sample.is_some_and(|rate| rate.0 < 1.0) || rule.max_per_second.is_some();
        Self {
            thins: config.sampling.other.0 < 1.0 || all.iter().any(thins),
            queues: config.queues.clone(),
            sampling: config.sampling.clone(),
            marked,
        }
    }

    /// Whether any span can be dropped.
    pub fn thins(&self) -> bool {
        self.thins
    }

    pub fn rule(&self, queue: Option<&str>, job_name: Option<&str>) -> Rule<'_> {
        let queue = self.queues.get(queue.unwrap_or_default());
        let job = queue.zip(job_name).and_then(|(queue, name)| queue.jobs.get(name));
        let levels = || job.into_iter().chain(queue);
        Rule {
            rate: levels().find_map(|level| level.sample).map_or(1.0, |rate| rate.0),
            max_per_second: levels().find_map(|level| level.max_per_second).map(|cap| cap.0),
            capped_by_name: job.is_some_and(|job| job.max_per_second.is_some()),
            examples: levels().find_map(|level| level.examples).unwrap_or(EXAMPLES_AN_HOUR),
            max_wait_ms: levels().find_map(|level| level.max_wait).map(|wait| wait.millis()),
            keep: levels().find_map(|level| level.keep.as_deref()).unwrap_or(&ALL_TROUBLE),
            slower_than_ms: levels().find_map(|level| level.keep_slower_than).map(|time| time.millis()),
            dearer_than: levels().find_map(|level| level.keep_dearer_than).map(|dollars| dollars.0),
            attributes: levels().find_map(|level| level.keep_attributes.as_ref()),
        }
    }
}

impl Marks for Policy {
    fn on(&self, span: &Sighting<'_, '_>, mut found: impl FnMut(u64)) {
        for (key, wanted) in &self.marked {
            if span.get(key).and_then(|value| value.text()).is_some_and(|value| value == **wanted) {
                found(mark(key, wanted));
            }
        }
    }
}

impl Rule<'_> {
    pub fn keeps_all(&self) -> bool {
        self.rate >= 1.0 && self.max_per_second.is_none()
    }

    /// Why a job is kept at any rate.
    pub fn reason(&self, job: &Facts) -> Option<KeepReason> {
        let over =
            |value: Option<f64>, limit: Option<f64>| value.zip(limit).is_some_and(|(value, limit)| value > limit);
        let keeps = |trouble| self.keep.contains(&trouble);
        let wanted =
            |found: &u64| self.attributes.into_iter().flat_map(pairs).any(|(key, value)| mark(&key, &value) == *found);
        let reasons = [
            (KeepReason::TimedOut, job.timed_out && keeps(Trouble::TimedOut)),
            (KeepReason::Failed, job.failed && keeps(Trouble::Failed)),
            (KeepReason::Lost, job.lost && keeps(Trouble::Lost)),
            (KeepReason::Empty, job.empty && keeps(Trouble::Empty)),
            (KeepReason::OverPromise, over(job.wait_ms, self.max_wait_ms) && keeps(Trouble::OverPromise)),
            (KeepReason::Slow, over(job.exec_ms, self.slower_than_ms)),
            (KeepReason::Costly, over(job.cost_usd, self.dearer_than)),
            (KeepReason::Attribute, job.marks.iter().any(wanted)),
        ];
        reasons.into_iter().find(|(_, holds)| *holds).map(|(reason, _)| reason)
    }
}

/// Values compare as text, so `42` in the config matches `"42"` on a span. A list means any of its items.
fn pairs(attributes: &BTreeMap<String, toml::Value>) -> Vec<(String, String)> {
    fn flatten(key: String, value: &toml::Value, pairs: &mut Vec<(String, String)>) {
        match value {
            toml::Value::String(text) => pairs.push((key, text.clone())),
            toml::Value::Array(items) => items.iter().for_each(|item| flatten(key.clone(), item, pairs)),
            // `tenant.id = 7` without quotes is a nested table.
            toml::Value::Table(table) => {
                table.iter().for_each(|(rest, value)| flatten(format!("{key}.{rest}"), value, pairs))
            }
            toml::Value::Float(number) => pairs.push((key, number.to_string())),
            other => pairs.push((key, other.to_string())),
        }
    }
    let mut pairs = Vec::new();
    attributes.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut pairs));
    pairs
}

fn mark(key: &str, value: &str) -> u64 {
    xxh3_64_with_seed(value.as_bytes(), xxh3_64(key.as_bytes()))
}
