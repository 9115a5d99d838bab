//! A job's story, worked out from its evidence: when each attempt was queued and due, why it ended, where it stands.

use std::time::Duration;

use smallvec::SmallVec;

use super::calls::{RealCall, Totals, real_calls};
use super::evidence::{Arrival, Evidence, Item, Named};
use super::identity::Identity;
use super::steps::{Step, steps};
use crate::config::prices::PricesConfig;
use crate::dialects::Error;
use crate::dialects::signal::{Dispatch, Due, Hint, Next, Run, Timing};
use crate::ids::{JobKey, TraceId};
use crate::tables::{self, Cause, JobState, Outcome};
use crate::time::Timestamp;

/// A retry can start a moment before the span of the attempt that caused it ends.
const OVERLAP: Duration = Duration::from_millis(500);
/// Some senders' clocks have whole milliseconds.
const SKEW_MS: f64 = 1.0;

pub struct Attempt<'a> {
    pub step: Step<'a>,
    pub dispatch: Option<&'a Named<Dispatch>>,
    pub queued_at: Option<Timestamp>,
    pub due_at: Option<Timestamp>,
    pub wait_ms: Option<f64>,
    pub exec_ms: Option<f64>,
    pub overlapped: bool,
    pub cause: Option<Cause>,
    pub calls: Vec<RealCall<'a>>,
    pub totals: Totals,
}

impl Attempt<'_> {
    pub fn timed_out(&self) -> Option<bool> {
        let ended_well = matches!(self.step.outcome, Outcome::Succeeded | Outcome::Released);
        self.cause.map(Cause::is_timeout).or(ended_well.then_some(false))
    }

    /// Its own error, else that of the call that it ended on.
    pub fn error(&self) -> Option<&Error> {
        let of_call = || self.calls.last()?.call.error.as_deref().filter(|_| self.step.outcome != Outcome::Succeeded);
        self.step.error.or_else(of_call)
    }

    pub fn skew_ms(&self) -> Option<f64> {
        Some(self.dispatch?.start.millis_since(self.step.started()?)).filter(|skew| *skew > SKEW_MS)
    }

    pub fn handler_ran(&self) -> bool {
        self.step.run().is_none_or(|run| run.handler_ran)
    }
}

pub struct Timeline<'a> {
    pub(super) evidence: &'a Evidence,
    pub(super) identity: &'a Identity,
    pub key: JobKey,
    pub queue: Option<&'a str>,
    pub name: Option<&'a str>,
    pub state: JobState,
    pub attempts: SmallVec<[Attempt<'a>; 1]>,
    pub totals: Totals,
    pub(super) dispatch: Option<&'a Named<Dispatch>>,
    /// How its last worker's spans came, else its producer's.
    pub(super) arrival: &'a Arrival,
    pub(super) trace: TraceId,
    pub(super) queued_at: Option<Timestamp>,
    /// When the attempt that has not been reported is due.
    pub(super) due_at: Option<Timestamp>,
    pub(super) timeout_ms: Option<f64>,
}

impl<'a> Timeline<'a> {
    /// None for strays, and for a job of which only hints are known.
    pub(super) fn of(evidence: &'a Evidence, prices: &PricesConfig) -> Option<Self> {
        let identity = evidence.identity.as_ref()?;
        let dispatch = evidence.first_dispatch();
        let mut attempts: SmallVec<[Attempt<'a>; 1]> = SmallVec::new();
        let mut busy_until = Timestamp(i64::MIN);
        for step in steps(evidence) {
            let overlapped = step.started().is_some_and(|start| start + OVERLAP < busy_until);
            busy_until = busy_until.max(step.ended.unwrap_or(busy_until));
            attempts.push(attempt(evidence, dispatch, attempts.last(), step, overlapped, prices));
        }
        let runs = || evidence.runs.iter().map(|ran| &ran.span);
        let last_worker = attempts.iter().rev().find_map(|attempt| attempt.step.arrival);
        let first_span = attempts.iter().find_map(|attempt| attempt.step.span);
        let first_run = runs().next();
        let (queued_at, first_due) = first_queueing(evidence, dispatch, first_run);
        let (state, due_at) = match attempts.last() {
            None => {
                (JobState::Queued, queued_at.and_then(|queued_at| pending_due(evidence, None, queued_at, first_due)))
            }
            Some(last) => standing(evidence, last),
        };
        let removed = evidence.hints.iter().any(|(hint, _)| *hint == Hint::Removed);
        let gone = removed || evidence.vanished_at.is_some();
        let waits = matches!(state, JobState::Queued | JobState::Retrying);
        let mut totals = Totals::of(attempts.iter().flat_map(|attempt| &attempt.calls));
        totals.empty =
            attempts.iter().any(|attempt| attempt.totals.empty == Some(true)).then_some(true).or(totals.empty);
        Some(Self {
            key: evidence.key()?,
            queue: runs()
                .find_map(|run| run.queue.as_deref())
                .or(dispatch.and_then(|dispatch| dispatch.queue.as_deref())),
            name: runs().find_map(|run| run.name.as_deref()).or(dispatch.and_then(|dispatch| dispatch.name.as_deref())),
            state: if waits && gone { JobState::Unknown } else { state },
            arrival: last_worker.or(dispatch.map(|dispatch| &dispatch.arrival))?,
            trace: dispatch.map(|dispatch| dispatch.span).or(first_span)?.trace,
            timeout_ms: runs().find_map(|run| run.timeout_ms).or(dispatch.and_then(|dispatch| dispatch.timeout_ms)),
            evidence,
            identity,
            attempts,
            totals,
            dispatch,
            queued_at,
            due_at: due_at.filter(|_| !removed),
        })
    }

    pub fn dispatch_trace(&self) -> tables::Dispatch {
        if self.dispatch.is_some() {
            tables::Dispatch::Traced
        } else if self.evidence.untraced || self.evidence.runs.first().is_some_and(|ran| ran.span.origin.is_none()) {
            tables::Dispatch::Untraced
        } else {
            tables::Dispatch::Missing
        }
    }

    pub fn marks(&self) -> impl Iterator<Item = u64> {
        self.evidence
            .below
            .iter()
            .filter_map(|below| if let Item::Marked(mark) = below.item { Some(mark) } else { None })
    }
}

fn attempt<'a>(
    evidence: &'a Evidence,
    first_dispatch: Option<&'a Named<Dispatch>>,
    previous: Option<&Attempt<'a>>,
    step: Step<'a>,
    overlapped: bool,
    prices: &PricesConfig,
) -> Attempt<'a> {
    let run = step.run();
    let own_dispatch = run.and_then(|run| {
        let mut dispatches = evidence.dispatches.iter().map(|dispatch| &dispatch.span);
        dispatches.find(|dispatch| dispatch.per_attempt && run.origin == Some(dispatch.span))
    });
    // A redelivery is of a message that an earlier attempt already waited for.
    let own_dispatch = own_dispatch.filter(|_| previous.is_none() || run.is_some_and(|run| !run.redelivered));
    let dispatch = own_dispatch.or(first_dispatch.filter(|_| previous.is_none()));
    let own_due = run.map_or(Due::Unknown, |run| run.due);
    let (queued_at, due) = match (previous, dispatch) {
        (None, _) => first_queueing(evidence, dispatch, run),
        (Some(_), Some(dispatch)) => (Some(dispatch.end), dispatch.due),
        (Some(_), None) if overlapped => (None, Due::Unknown),
        (Some(previous), None) => requeueing(evidence, &previous.step),
    };
    let due_at = queued_at.and_then(|queued_at| own_due.or(due).time(queued_at));
    // Most first attempts have no delay, so their gap is a useful bound. A retry's is mostly backoff.
    let waits_from = due_at.or(queued_at.filter(|_| previous.is_none()));

    let under = step.span.map_or(&[][..], |span| evidence.under(span)).iter();
    let own_work =
        under.filter(|below| !matches!(&below.item, Item::Call(call, _) if step.left_open && call.start > step.ended));
    let reply = run.and_then(|run| Some((run.reply.as_deref()?, &run.arrival)));
    let mut calls = real_calls(own_work, reply, prices);
    let cause = if step.outcome == Outcome::Succeeded { None } else { blame(&step, &mut calls) };
    let mut totals = Totals::of(calls.iter());
    if cause == Some(Cause::EmptyResponse) {
        totals.empty = Some(true);
    }
    Attempt {
        wait_ms: step.started().zip(waits_from).map(|(start, from)| start.millis_since(from).max(0.0)),
        exec_ms: run
            .filter(|run| run.timing != Timing::Shared)
            .zip(step.ended)
            .map(|(run, end)| end.millis_since(run.start).max(0.0)),
        step,
        dispatch,
        queued_at,
        due_at,
        overlapped,
        cause,
        calls,
        totals,
    }
}

/// Why an attempt did not succeed: by its own error, or by how its last call ended.
fn blame(step: &Step<'_>, calls: &mut [RealCall<'_>]) -> Option<Cause> {
    let own = step.error.and_then(|error| match error.cause? {
        Cause::EmptyResponse | Cause::MalformedResponse if calls.is_empty() && !error.class_blames_reply() => {
            Some(Cause::Exception)
        }
        cause => Some(cause),
    });
    let of_call = calls.last_mut().and_then(|last| {
        if own == Some(Cause::EmptyResponse) {
            last.call.declared_empty.get_or_insert(true);
        }
        let failed_on_empty = step.outcome == Outcome::Failed && last.call.is_empty() == Some(true);
        last.call.error.as_ref().and_then(|error| error.cause).or(failed_on_empty.then_some(Cause::EmptyResponse))
    });
    own.into_iter().chain(of_call).min()
}

fn pushes(evidence: &Evidence) -> impl Iterator<Item = (Timestamp, Due)> {
    evidence
        .hints
        .iter()
        .filter_map(|(hint, _)| if let Hint::Pushed { at, due, .. } = hint { Some((*at, *due)) } else { None })
}

/// When a job was first queued, and what was asked for.
fn first_queueing(
    evidence: &Evidence,
    dispatch: Option<&Named<Dispatch>>,
    run: Option<&Named<Run>>,
) -> (Option<Timestamp>, Due) {
    // A push after its first run ended is a manual retry.
    let first_end = evidence.runs.first().map(|ran| ran.span.end);
    let push = pushes(evidence).min_by_key(|(at, _)| *at).filter(|(at, _)| {
        dispatch.is_some_and(|dispatch| *at <= dispatch.end + OVERLAP) || first_end.is_none_or(|end| *at < end)
    });
    // A copy carries the times of the job that it was made from.
    let run = run.filter(|_| evidence.retry_of.is_none());
    let queued_at =
        dispatch.map(|dispatch| dispatch.end).or(push.map(|(at, _)| at)).or(run.and_then(|run| run.first_queued));
    let asked = [push.map(|(_, due)| due), dispatch.map(|dispatch| dispatch.due), run.map(|run| run.first_due)];
    (queued_at, asked.into_iter().flatten().fold(Due::Unknown, Due::or))
}

/// When a job was put back after `step`, and what was asked for.
fn requeueing(evidence: &Evidence, step: &Step<'_>) -> (Option<Timestamp>, Due) {
    match step.next {
        _ if step.outcome == Outcome::Succeeded => (None, Due::Unknown),
        Next::Retry(due) => (step.ended, due),
        Next::Unknown => (step.ended.filter(|_| step.outcome != Outcome::Lost), Due::Unknown),
        Next::GivenUp => {
            let by_hand = pushes(evidence).filter(|(at, _)| *at > step.time + OVERLAP).min_by_key(|(at, _)| *at);
            by_hand.map_or((None, Due::Unknown), |(at, due)| (Some(at), due))
        }
    }
}

/// A producer span that no run has answered, where each attempt has one.
fn pending_dispatch<'a>(evidence: &'a Evidence, after: Option<&Step<'_>>) -> Option<&'a Named<Dispatch>> {
    let last = &evidence.dispatches.last()?.span;
    let answered = evidence.runs.iter().any(|ran| ran.span.origin == Some(last.span));
    (last.per_attempt && !answered && after.is_none_or(|step| last.start >= step.started().unwrap_or(step.time)))
        .then_some(last)
}

fn pending_due(evidence: &Evidence, after: Option<&Step<'_>>, queued_at: Timestamp, due: Due) -> Option<Timestamp> {
    pending_dispatch(evidence, after).and_then(|dispatch| dispatch.due.time(dispatch.end)).or(due.time(queued_at))
}

/// Where a job stands after its last attempt, and when its next is due.
fn standing(evidence: &Evidence, last: &Attempt<'_>) -> (JobState, Option<Timestamp>) {
    let step = &last.step;
    if step.outcome == Outcome::Succeeded {
        return (JobState::Succeeded, None);
    }
    let (queued_at, due) = requeueing(evidence, step);
    let put_back = matches!(step.next, Next::Retry(_))
        || step.outcome == Outcome::Released
        || (step.next == Next::GivenUp && queued_at.is_some())
        || pending_dispatch(evidence, Some(step)).is_some();
    match step.outcome {
        _ if put_back => (JobState::Retrying, pending_due(evidence, Some(step), queued_at.unwrap_or(step.time), due)),
        Outcome::Lost => (JobState::Unknown, None),
        _ => (JobState::Failed, None),
    }
}
