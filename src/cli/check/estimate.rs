//! What a policy would have kept of stored jobs, by the sampler's own rules and draw.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::config::Config;
use crate::ids::JobKey;
use crate::join::Fate;
use crate::sampling::{Draw, Facts, Policy};
use crate::tables::KeepReason;
use crate::time::Uptime;

/// A row of `queries/check/sampling_facts.sql`.
#[derive(Deserialize)]
pub struct StoredJob {
    job_key: String,
    queue: Option<String>,
    job_name: Option<String>,
    decided_at: DateTime<Utc>,
    was_kept: bool,
    was_kept_for_attribute: bool,
    timed_out: bool,
    failed: bool,
    lost: bool,
    empty: bool,
    wait_ms: Option<f64>,
    exec_ms: Option<f64>,
    cost_usd: Option<f64>,
}

#[derive(Default)]
pub struct Tally {
    pub jobs: u64,
    pub were_kept: u64,
    pub would_keep: BTreeMap<KeepReason, u64>,
}

/// By queue. The jobs must come oldest first.
pub fn estimate(config: &Config, jobs: impl Iterator<Item = Result<StoredJob>>) -> Result<BTreeMap<String, Tally>> {
    let (policy, mut draw) = (Policy::new(config), Draw::default());
    let mut queues = BTreeMap::<String, Tally>::new();
    for job in jobs {
        let job = job?;
        let reason = verdict(&job, &policy, &mut draw)?;
        let tally = queues.entry(job.queue.unwrap_or_default()).or_default();
        tally.jobs += 1;
        tally.were_kept += u64::from(job.was_kept);
        reason.into_iter().for_each(|reason| *tally.would_keep.entry(reason).or_default() += 1);
    }
    Ok(queues)
}

fn verdict(job: &StoredJob, policy: &Policy, draw: &mut Draw) -> Result<Option<KeepReason>> {
    let StoredJob { timed_out, failed, lost, empty, wait_ms, exec_ms, cost_usd, .. } = *job;
    let facts = Facts { timed_out, failed, lost, empty, wait_ms, exec_ms, cost_usd, marks: Vec::new() };
    let (queue, name) = (job.queue.as_deref(), job.job_name.as_deref());
    let rule = policy.rule(queue, name);
    // A dropped job's attributes are gone, so a rule on them is taken to match what the one in force did.
    if let Some(reason) = rule.reason(&facts).or(job.was_kept_for_attribute.then_some(KeepReason::Attribute)) {
        return Ok(Some(reason));
    }
    let mut key = JobKey(Default::default());
    hex::decode_to_slice(&job.job_key, &mut key.0)?;
    Ok(match draw.decide(key, queue, name, &rule, Uptime(job.decided_at.timestamp_millis().max(0) as u64)) {
        Fate::Kept(reason, _) => Some(reason),
        Fate::Dropped | Fate::Undecided => None,
    })
}
