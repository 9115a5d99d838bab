//! `[queues]` and `[sampling]`: each queue's promise, and which spans are kept.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::alerts::QueueAlerts;
use super::{Amount, ByPattern, Period, Share, Size};

/// `[queues.<name>]`, or `[queues.<name>.jobs.<name>]`, which takes what it leaves out from its queue.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    /// The share of ordinary jobs whose spans are kept.
    pub sample: Option<Share>,
    /// The queue's promise.
    pub max_wait: Option<Period>,
    /// Lowers the rate when it would keep more ordinary jobs a second than this.
    pub max_per_second: Option<Amount>,
    /// Jobs of each rare name that are kept each hour at any rate.
    pub examples: Option<u32>,
    pub keep: Option<Vec<Trouble>>,
    pub keep_slower_than: Option<Period>,
    pub keep_dearer_than: Option<Amount>,
    /// Keeps a job when one of its spans has one of these attribute values.
    pub keep_attributes: Option<BTreeMap<String, toml::Value>>,
    #[serde(deserialize_with = "job_names")]
    pub jobs: ByPattern<QueueConfig>,
    pub alerts: QueueAlerts,
}

fn job_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByPattern<QueueConfig>, D::Error> {
    let jobs = ByPattern::<QueueConfig>::deserialize(deserializer)?;
    if let Some((name, _)) = jobs.iter().find(|(_, job)| job.jobs.iter().next().is_some()) {
        return Err(Error::custom(format_args!(
            "the job name {name:?} has `jobs` of its own, which only a queue can have"
        )));
    }
    Ok(jobs)
}

/// What is kept at any rate, unless `keep` leaves it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Failed,
    Lost,
    TimedOut,
    Empty,
    OverPromise,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SamplingConfig {
    /// The share kept of traces that touch no job.
    pub other: Share,
    /// How long undecided spans wait on disk.
    pub hold: Period,
    pub hold_size: Size,
}

impl Default for SamplingConfig {
    fn default() -> Self {
        Self { other: Share(1.0), hold: Period::seconds(3600), hold_size: Size::mebibytes(4096) }
    }
}
