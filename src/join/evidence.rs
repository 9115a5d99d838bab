//! All that has been heard of one job.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::identity::{Digest, Identity};
use crate::dialects::Sender;
use crate::dialects::llm::Call;
use crate::dialects::signal::{Dispatch, Hint, Ids, Name, Note, Run};
use crate::ids::{JobKey, SpanId, SpanRef};
use crate::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub at: Timestamp,
    pub sender: Arc<Sender>,
    pub imported: bool,
}

/// A span of the job's own, with the names that it gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named<T> {
    pub queue: Option<Name>,
    pub name: Option<Name>,
    pub arrival: Arrival,
    pub what: T,
}

impl<T> Deref for Named<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.what
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatched {
    pub span: Named<Dispatch>,
    /// Its span does not name this job, so one that does is better.
    pub borrowed: bool,
    /// What its request has been told of the verdict: whether the job is kept.
    pub told: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    pub span: Named<Run>,
    /// Whether the metrics have had its outcome, and its wait, which can become known later.
    pub tallied: Cell<(bool, bool)>,
}

/// Something found under an attempt's span, or under one that has not arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Below {
    pub anchor: SpanRef,
    pub arrival: Arrival,
    pub item: Item,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Item {
    /// With the spans above it that tell of a call too, nearest first.
    Call(Box<Call>, SmallVec<[SpanId; 2]>),
    Note(Note),
    /// A span had an attribute value for which jobs are kept.
    Marked(u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// None for strays: what hangs under a span that is no known job's.
    pub identity: Option<Identity>,
    /// The digest that its `job_key` had while only a producer span without an id was known.
    pub first_digest: Option<Digest>,
    /// By start.
    pub dispatches: SmallVec<[Dispatched; 1]>,
    /// By start.
    pub runs: SmallVec<[Ran; 1]>,
    /// By anchor.
    pub below: Vec<Below>,
    pub hints: SmallVec<[(Hint, Timestamp); 1]>,
    pub parent: Option<Box<(Name, JobKey)>>,
    pub retry_of: Option<Name>,
    /// What its runs took for their producer span turned out to be something else.
    pub untraced: bool,
    /// It hangs under a span that another job left open.
    pub under_leak: bool,
    /// It goes on from a job that grew too large, so attempts before its first are not lost.
    pub continues: bool,
    /// These strays hang under a root span, so no attempt can claim them.
    pub under_root: bool,
    /// When it was found to have vanished.
    pub vanished_at: Option<Timestamp>,
}

impl Evidence {
    pub fn add_dispatch(&mut self, dispatch: Dispatched) {
        let order = |dispatch: &Dispatched| (dispatch.borrowed, dispatch.span.start, dispatch.span.span);
        if let Err(place) = self.dispatches.binary_search_by_key(&order(&dispatch), order) {
            self.dispatches.insert(place, dispatch);
        }
    }

    pub fn add_run(&mut self, run: Ran) {
        let order = |run: &Ran| (run.span.start, run.span.span);
        if let Err(place) = self.runs.binary_search_by_key(&order(&run), order) {
            self.runs.insert(place, run);
            self.vanished_at = None;
        }
    }

    pub fn add_below(&mut self, below: Below) {
        self.below.insert(self.below.partition_point(|other| other.anchor <= below.anchor), below);
    }

    pub fn under(&self, anchor: SpanRef) -> &[Below] {
        &self.below[self.range_under(anchor)]
    }

    pub fn take_under(&mut self, anchor: SpanRef) -> Vec<Below> {
        self.below.drain(self.range_under(anchor)).collect()
    }

    fn range_under(&self, anchor: SpanRef) -> std::ops::Range<usize> {
        self.below.partition_point(|below| below.anchor < anchor)
            ..self.below.partition_point(|below| below.anchor <= anchor)
    }

    /// Takes in the evidence of what turned out to be the same job.
    pub fn absorb(&mut self, other: Self) {
        other.dispatches.into_iter().for_each(|dispatch| self.add_dispatch(dispatch));
        other.runs.into_iter().for_each(|run| self.add_run(run));
        other.below.into_iter().for_each(|below| self.add_below(below));
        self.hints.extend(other.hints);
        self.parent = self.parent.take().or(other.parent);
    }

    /// The dispatch that made the job.
    pub fn first_dispatch(&self) -> Option<&Named<Dispatch>> {
        let mut dispatches = self.dispatches.iter().map(|dispatch| &dispatch.span);
        let Some(Ran { span: run, .. }) = self.runs.first() else { return dispatches.next() };
        let is_origin = |dispatch: &&Named<Dispatch>| run.origin == Some(dispatch.span);
        if self.identity.as_ref().is_some_and(|identity| identity.ids == Ids::Reused) {
            // The others added nothing, or made later jobs of the same id.
            let before =
                || dispatches.clone().find(|dispatch| dispatch.span.trace == run.span.trace || run.origin.is_none());
            return dispatches.clone().find(is_origin).or_else(before);
        }
        dispatches.next().filter(|dispatch| {
            !dispatch.per_attempt
                || if is_origin(dispatch) {
                    run.counter.is_none_or(|counter| counter == 1)
                } else {
                    dispatch.start < run.start
                }
        })
    }

    pub fn key(&self) -> Option<JobKey> {
        let identity = self.identity.as_ref()?;
        let digest = self.first_digest.unwrap_or(identity.digest);
        if identity.ids != Ids::Reused {
            return Some(digest.job_key());
        }
        let first = self.first_dispatch().map(|dispatch| dispatch.span).or(self.runs.first().map(|run| run.span.span));
        Some(first.map_or(digest, |first| digest.with(&first.trace.0)).job_key())
    }
}
