//! The join: whose span is this, and which attempt of which job?
//!
//! A job keeps the evidence that names it, and its rows are a function of that set, so order and copies cannot change
//! them. Evidence that names no job climbs its trace to the nearest attempt, and waits at any span that is missing.

mod ancestry;
mod calls;
mod evidence;
mod identity;
mod intake;
mod jobs;
mod lanes;
mod output;
mod refresh;
mod rows;
mod steps;
mod timeline;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use ancestry::Owner;
pub use intake::Marks;
pub use jobs::{Fate, OpenJob};
pub use output::{Finished, Output};
pub use timeline::Timeline;
pub use traces::{Request, TraceKey};

use crate::state::{Changes, Disk, Key, Seen, Significance, Ticket};
use crate::time::{Timestamp, Uptime};

/// How long after its last evidence a succeeded job settles.
const SETTLED: Duration = Duration::from_secs(600);
/// How long a span that others name is waited for.
const AWAITED: Duration = Duration::from_secs(3 * 3600);
/// How long an unfinished or failed job stays open, for delays and manual retries.
const UNFINISHED: Duration = Duration::from_secs(72 * 3600);

/// More than the sweep is usually behind. A large trace's spans count one each.
const JOBS_IN_MEMORY: usize = 2048;
const TRACES_IN_MEMORY: usize = 4096;

/// The time of the record being applied.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    pub wall: Timestamp,
    pub now: Uptime,
}

impl Clock {
    /// Moves on to a record's wall time.
    pub fn advance(&mut self, wall: Timestamp) -> Uptime {
        // A longer gap between two records is a jump of the clock, or a frozen process.
        const LONGEST_STEP: Duration = Duration::from_secs(30);
        // Each time is rounded, not their difference, or many short steps would add up to nothing.
        let millis = (wall.0 / 1_000_000 - self.wall.0 / 1_000_000).max(0) as u64;
        self.now = self.now + Duration::from_millis(millis).min(LONGEST_STEP);
        // Records that were synced together can be a little out of order, which must not count twice.
        let set_back = self.wall.since(wall) > Duration::from_secs(1);
        self.wall = if set_back { wall } else { self.wall.max(wall) };
        self.now
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub spans: u64,
    pub copies: u64,
}

pub struct Join {
    jobs: jobs::Jobs,
    traces: traces::Traces,
    lanes: lanes::Lanes,
    seen: Seen,
    senders: intake::Senders,
    /// Held spans whose missing ancestor has come.
    woken: Vec<Ticket>,
    pub clock: Clock,
    pub counts: Counts,
}

/// What a checkpoint holds of the join, beside its pages.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    clock: Clock,
    next_job_page: u32,
    next_trace_page: u32,
    fronts: lanes::Fronts,
}

impl Join {
    pub fn open(disk: &Arc<Disk>, saved: Saved) -> Self {
        let mut lanes = lanes::Lanes::new(saved.fronts);
        let jobs = jobs::Jobs::open(disk.clone(), saved.next_job_page, |key, waiting| lanes.enter(key, waiting));
        Self {
            jobs,
            traces: traces::Traces::open(disk.clone(), saved.next_trace_page),
            lanes,
            seen: Seen::new(disk.clone()),
            senders: Default::default(),
            woken: Vec::new(),
            clock: saved.clock,
            counts: Counts::default(),
        }
    }

    pub fn open_jobs(&self) -> usize {
        self.jobs.shelf.count()
    }

    /// The job under `key`, or the one that it was merged into. None once it has settled.
    pub fn job(&mut self, key: Key) -> Option<(Key, &OpenJob)> {
        self.jobs.get(key, self.clock.now)
    }

    /// For a key that [`Self::job`] gave.
    pub fn job_mut(&mut self, key: Key) -> &mut OpenJob {
        self.jobs.shelf.get_or_default(key)
    }

    /// Moves the jobs and traces that the sweep has left behind out of memory.
    pub fn trim(&mut self) {
        self.jobs.shelf.trim(JOBS_IN_MEMORY, self.clock.now);
        self.traces.shelf.trim(TRACES_IN_MEMORY, self.clock.now);
    }

    pub fn take_woken(&mut self) -> Vec<Ticket> {
        std::mem::take(&mut self.woken)
    }

    /// Every stale job must have been refreshed.
    pub fn save(&mut self, serial: u64, retention: impl Fn(Significance) -> Duration, changes: &mut Changes) -> Saved {
        let now = self.clock.now;
        self.jobs.shelf.save(now, changes);
        self.traces.shelf.save(now, changes);
        self.seen.save(serial, now, retention, changes);
        Saved {
            clock: self.clock,
            next_job_page: self.jobs.shelf.next_page(),
            next_trace_page: self.traces.shelf.next_page(),
            fronts: self.lanes.fronts(now),
        }
    }
}
