//! The open jobs, and which of them have rows that no longer follow from their evidence.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::evidence::Evidence;
use super::lanes::Waiting;
use crate::ids::{JobKey, SpanId};
use crate::state::{Disk, Drawer, Held, Key, Shelf, Shelved};
use crate::tables::{KeepReason, Outcome};
use crate::time::{Timestamp, Uptime};

/// A job past its deadline can be changed for this long, which gives the checkpoint that drops it time to close it.
pub const GRACE: Duration = Duration::from_secs(150);

/// The verdict on a job's spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    Undecided,
    Kept(KeepReason, f64),
    Dropped,
}

/// What the sweep needs of an attempt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AttemptGist {
    pub span: SpanId,
    pub number: u32,
    pub wait_ms: Option<f64>,
    pub outcome: Outcome,
    /// Its span was left open. What starts under it after this is not its work.
    pub leaks_from: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OpenJob {
    pub(super) evidence: Evidence,
    /// It was merged into this job.
    pub(super) moved_to: Option<Key>,
    /// The latest other job of the same id.
    pub(super) successor: Option<Key>,
    pub(super) heard: Uptime,
    pub(super) deadline: Uptime,
    #[serde(skip)]
    pub(super) stale: bool,
    /// The version of its rows, and the verdict that they show.
    pub(super) published: Option<(u64, Fate)>,
    pub(super) unfinished: bool,
    /// Its producer spans no longer keep their traces open.
    pub(super) closed: bool,
    pub(super) waiting: Option<Waiting>,
    pub(super) inferred_tallied: u32,
    /// The sampler has seen all its evidence.
    pub judged: bool,
    pub fate: Fate,
    pub held: Held,
    /// As of its last refresh.
    pub key: Option<JobKey>,
    pub attempts: SmallVec<[AttemptGist; 1]>,
}

#[derive(Serialize, Deserialize)]
pub struct Tag {
    pub unfinished: bool,
    waiting: Option<Waiting>,
}

impl Shelved for OpenJob {
    const PAGES: Drawer = Drawer::JobPages;
    const DIRECTORIES: Drawer = Drawer::JobDirectories;
    type Tag = Tag;

    fn deadline(&self) -> Uptime {
        self.deadline
    }

    fn tag(&self) -> Tag {
        Tag { unfinished: self.unfinished, waiting: self.waiting }
    }

    fn is_busy(&self) -> bool {
        self.stale
    }
}

impl OpenJob {
    fn is_open(&self, now: Uptime) -> bool {
        self.stale || now < self.deadline + GRACE
    }
}

pub struct Jobs {
    pub shelf: Shelf<OpenJob>,
    /// Every stale job, and some that have been refreshed since.
    pub stale: Vec<Key>,
}

impl Jobs {
    pub fn open(disk: Arc<Disk>, next_page: u32, mut waits: impl FnMut(Key, Waiting)) -> Self {
        let shelf = Shelf::open(disk, next_page, |key, tag: Tag| {
            tag.waiting.into_iter().for_each(|waiting| waits(key, waiting))
        });
        Self { shelf, stale: Vec::new() }
    }

    /// Follows merges. A job is only ever merged into one that has not been, so this ends.
    #[inline]
    fn follow(&mut self, mut key: Key, now: Uptime) -> (Key, bool) {
        loop {
            match self.shelf.get(key).filter(|job| job.is_open(now)).map(|job| job.moved_to) {
                Some(Some(next)) => key = next,
                found => return (key, found.is_some()),
            }
        }
    }

    #[inline]
    pub fn get(&mut self, key: Key, now: Uptime) -> Option<(Key, &OpenJob)> {
        let (key, true) = self.follow(key, now) else { return None };
        Some((key, self.shelf.peek(key)?))
    }

    /// Opens a job for new evidence. One that has settled starts afresh.
    #[inline]
    pub fn amend(&mut self, key: Key, now: Uptime) -> (Key, &mut OpenJob) {
        let (key, open) = self.follow(key, now);
        let job = self.shelf.get_or_default(key);
        if !open && job.deadline != Uptime::default() {
            *job = OpenJob::default();
        }
        if !job.stale {
            self.stale.push(key);
        }
        (job.stale, job.judged, job.heard) = (true, false, now);
        (key, job)
    }

    /// Like [`Self::amend`], but only for a job that is open.
    pub fn amend_open(&mut self, key: Key, now: Uptime) -> Option<&mut OpenJob> {
        let (key, _) = self.get(key, now)?;
        Some(self.amend(key, now).1)
    }
}
