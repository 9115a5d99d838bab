//! Finds jobs that vanished. Silence proves nothing, but a queue hands its jobs out in order: one that later jobs have
//! overtaken was picked up, and if it stays unheard for longer than it may run, it will not be heard of.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::state::Key;
use crate::time::{Timestamp, Uptime};

/// For spans that a worker has not flushed yet.
const GRACE: Duration = Duration::from_secs(120);
/// For a job with no known timeout, at least.
const UNKNOWN_TIMEOUT: Duration = Duration::from_secs(900);
/// Due times are rounded, and clocks differ.
const SLACK: Duration = Duration::from_secs(2);
const IDLE_LANE: Duration = Duration::from_secs(24 * 3600);
/// Queues past this many are not watched.
pub const MOST_LANES: usize = 10_000;

/// A job that is due, and has not been reported.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub lane: Key,
    pub due: Timestamp,
    pub timeout_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Front {
    /// The latest due time of a job that has run.
    due: Timestamp,
    longest_run: Duration,
    moved: Uptime,
}

pub type Fronts = HashMap<Key, Front>;

#[derive(Default)]
pub struct Lanes {
    fronts: Fronts,
    /// By lane, then by due time, with each job's timeout.
    waiting: HashMap<Key, BTreeMap<(Timestamp, Key), Option<NonZeroU32>>>,
    overtaken: HashMap<Key, (Uptime, Waiting)>,
}

impl Lanes {
    pub fn new(fronts: Fronts) -> Self {
        Self { fronts, ..Self::default() }
    }

    pub fn fronts(&mut self, now: Uptime) -> Fronts {
        self.fronts.retain(|_, front| now < front.moved + IDLE_LANE);
        self.fronts.clone()
    }

    pub fn enter(&mut self, job: Key, waiting: Waiting) {
        self.waiting.entry(waiting.lane).or_default().insert((waiting.due, job), waiting.timeout_seconds);
    }

    pub fn leave(&mut self, job: Key, waiting: Waiting) {
        if self.waiting.get_mut(&waiting.lane).and_then(|lane| lane.remove(&(waiting.due, job))).is_none() {
            self.overtaken.remove(&job);
        }
    }

    /// A job that was due at `due` has run.
    pub fn advance(&mut self, lane: Key, due: Timestamp, ran: Duration, now: Uptime) {
        if self.fronts.len() < MOST_LANES || self.fronts.contains_key(&lane) {
            let front = self.fronts.entry(lane).or_default();
            *front = Front { due: front.due.max(due), longest_run: front.longest_run.max(ran), moved: now };
        }
    }

    /// The jobs whose time has run out since the last call.
    pub fn vanished(&mut self, now: Uptime) -> Vec<Key> {
        self.waiting.retain(|&lane, waiting| {
            let passed = self.fronts.get(&lane).map_or(Timestamp(i64::MIN), |front| front.due - SLACK);
            for ((due, job), timeout_seconds) in waiting.extract_if(..(passed, Key(0)), |_, _| true) {
                self.overtaken.insert(job, (now, Waiting { lane, due, timeout_seconds }));
            }
            !waiting.is_empty()
        });
        let run_out = self.overtaken.extract_if(|_, (since, waiting)| {
            let usual =
                || self.fronts.get(&waiting.lane).map_or(Duration::ZERO, |front| front.longest_run.saturating_mul(2));
            let timeout = waiting
                .timeout_seconds
                .map_or_else(|| usual().max(UNKNOWN_TIMEOUT), |seconds| Duration::from_secs(seconds.get().into()));
            now >= *since + timeout + GRACE
        });
        let mut jobs: Vec<_> = run_out.map(|(job, _)| job).collect();
        jobs.sort();
        jobs
    }
}
