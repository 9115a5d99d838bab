//! What the dialects tell the join.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Error;
use super::llm::Call;
use crate::ids::SpanRef;
use crate::tables::Outcome;
use crate::time::Timestamp;

pub type Name = CompactString;

#[derive(Debug)]
pub enum Signal {
    Noise,
    /// One job was dispatched.
    Dispatched(Job, Dispatch),
    /// Several jobs were dispatched, which only their runs will name. The number is 1 when it is not sent.
    DispatchedMany(Job, Dispatch, u32),
    Ran(Job, Run),
    /// One span covers the runs of several jobs.
    RanMany(Vec<(Job, Run)>),
    Call(Box<Call>),
    /// About the attempt above this span.
    Note(Note),
    /// About jobs named here, wherever this span hangs.
    Hint(SmallVec<[Job; 1]>, Hint),
}

/// Which job a span speaks of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub framework: Name,
    pub id: Option<Name>,
    pub queue: Option<Name>,
    pub name: Option<Name>,
    pub ids: Ids,
}

impl Job {
    pub fn new(framework: &str, id: Option<Name>) -> Self {
        Self { framework: framework.into(), id, queue: None, name: None, ids: Ids::Unique }
    }
}

/// How far a framework's ids can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ids {
    Unique,
    UniqueInQueue,
    /// Unique in a queue, but only while the job lives.
    Reused,
}

/// When an attempt may start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Due {
    #[default]
    Unknown,
    AtOnce,
    At(Timestamp),
    /// So many seconds after it was queued, rounded down to a whole second.
    After(u32),
}

impl Due {
    /// A delay in seconds that the framework does not round.
    pub fn delayed(queued_at: Option<Timestamp>, seconds: Option<f64>) -> Self {
        let delay = seconds.and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
        queued_at.zip(delay).map(|(queued_at, delay)| queued_at + delay).into()
    }

    pub fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    pub fn time(self, queued_at: Timestamp) -> Option<Timestamp> {
        const SECOND: i64 = 1_000_000_000;
        let due = match self {
            Self::Unknown => return None,
            Self::AtOnce => queued_at,
            Self::At(time) => time,
            Self::After(seconds) => Timestamp((queued_at.0 / SECOND + i64::from(seconds)).saturating_mul(SECOND)),
        };
        Some(due.max(queued_at))
    }
}

impl From<Option<Timestamp>> for Due {
    fn from(time: Option<Timestamp>) -> Self {
        time.map_or(Self::Unknown, Self::At)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub instrumentation: Name,
    pub span: SpanRef,
    pub start: Timestamp,
    pub end: Timestamp,
    pub due: Due,
    pub timeout_ms: Option<f64>,
    /// Each retry has a producer span of its own.
    pub per_attempt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub instrumentation: Name,
    pub span: SpanRef,
    /// The link or parent that should be its producer span.
    pub origin: Option<SpanRef>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The framework's count of attempts, from 1.
    pub counter: Option<u32>,
    pub outcome: Outcome,
    pub next: Next,
    pub error: Option<Box<Error>>,
    pub handler_ran: bool,
    /// The broker handed this very message out before.
    pub redelivered: bool,
    /// A manual retry can be a new job that hangs under the old one's producer span.
    pub retried_by_copy: bool,
    /// When this attempt was due.
    pub due: Due,
    /// When the job was first queued, and first due, where the consumer says so.
    pub first_queued: Option<Timestamp>,
    pub first_due: Due,
    pub timeout_ms: Option<f64>,
    pub timing: Timing,
    pub quirk: Quirk,
    /// LLM figures set on the job's own span.
    pub reply: Option<Box<Call>>,
}

/// What follows an attempt that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Next {
    Unknown,
    GivenUp,
    Retry(Due),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    Own,
    /// Its own only if no other message came in the same receive.
    FromReceive,
    /// The span covers other jobs too.
    Shared,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Quirk {
    None,
    /// A retried exception leaves the span open, and a release looks like a success: only notes tell.
    EndsSilently,
    /// It runs inside this job of another framework, which is the same work.
    CarriedBy(Box<Job>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The job was put back on its queue.
    Requeued { at: Timestamp, job: Option<Box<Job>> },
    /// The job was taken off its queue, whether it succeeded or failed for good.
    Deleted { at: Timestamp, job: Option<Box<Job>> },
    /// A job became pending. Right after a requeue, that names the job.
    Pending { at: Timestamp, job: Box<Job> },
    /// What the framework did after the handler failed.
    Next(Next),
    /// The handler failed, though the job's span says otherwise.
    Failed(Box<Error>, Next),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hint {
    /// How it was put on the queue, with its backoff in seconds after each failure.
    Pushed {
        at: Timestamp,
        due: Due,
        backoff: SmallVec<[u32; 4]>,
    },
    /// Its worker was found dead.
    Stalled(Timestamp),
    Removed,
}
