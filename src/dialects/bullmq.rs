//! BullMQ 5 and 6 with bullmq-otel. No span has a status, and none of the `messaging.*` names is used.

use smallvec::smallvec;

use super::reader::name;
use super::signal::{Due, Hint, Ids, Job, Name, Next, Note, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::otlp::view::Value;
use crate::tables::{Cause, Outcome};
use crate::time::Timestamp;

const NAME: &str = "bullmq";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let Value::Text(operation) = span.get("bullmq.queue.operation")? else { return None };
    let job = job(span, span.text("bullmq.job.id"));
    Some(match operation {
        b"add" | b"addNode" if job.id.is_some() => {
            let due = scheduled(job.id.as_deref()).into();
            let name = job.name.clone().or_else(|| name_in_span_name(span));
            Signal::Dispatched(Job { name, ..job }, messaging::dispatch(span, NAME)).with_due(due)
        }
        b"addBulk" if span.has("bullmq.job.bulk.count") && job.queue.is_some() => {
            let count = span.count("bullmq.job.bulk.count").unwrap_or(1);
            Signal::DispatchedMany(Job { name: common_name(span), ..job }, messaging::dispatch(span, NAME), count)
        }
        b"process" => {
            let mut run = run(span);
            // Every run of a scheduler hangs under the first one's producer span, so the parent tells nothing.
            if let Some(due) = scheduled(job.id.as_deref()) {
                (run.origin, run.first_due) = (None, Due::At(due));
            }
            Signal::Ran(job, run)
        }
        b"fail" => Signal::Note(Note::Next(Next::GivenUp)),
        b"retry" => Signal::Note(Note::Next(Next::Retry(Due::AtOnce))),
        b"delay" => Signal::Note(Note::Next(Next::Retry(Due::Unknown))),
        b"remove" if job.id.is_some() => Signal::Hint(smallvec![job], Hint::Removed),
        b"moveStalledJobsToWait" => {
            let ids = span.get("bullmq.worker.stalled.jobs").into_iter().flat_map(Value::items).filter_map(name);
            Signal::Hint(ids.map(|id| self::job(span, Some(id))).collect(), Hint::Stalled(span.start))
        }
        _ => Signal::Noise,
    })
}

fn job(span: &Sighting<'_, '_>, id: Option<Name>) -> Job {
    Job {
        queue: span.text("bullmq.queue.name"),
        name: span.text("bullmq.job.name"),
        ids: if scheduled(id.as_deref()).is_some() { Ids::UniqueInQueue } else { Ids::Reused },
        ..Job::new(NAME, id)
    }
}

/// From `add <queue>.<job>`, where both parts may hold dots.
fn name_in_span_name(span: &Sighting<'_, '_>) -> Option<Name> {
    let rest = span.name.strip_prefix(b"add ")?.strip_prefix(span.bytes("bullmq.queue.name"))?;
    name(Value::Text(rest.strip_prefix(b".")?))
}

/// The due time in a scheduler's `repeat:<scheduler>:<ms>`.
fn scheduled(id: Option<&str>) -> Option<Timestamp> {
    id?.strip_prefix("repeat:")?.rsplit_once(':')?.1.parse().ok().map(Timestamp::from_millis)
}

/// Nothing ties an id to its place in the list, so a name holds only if all the jobs share it.
fn common_name(span: &Sighting<'_, '_>) -> Option<Name> {
    let mut names = span.get("bullmq.job.bulk.names")?.items();
    let first = names.next()?;
    names.all(|other| other == first).then(|| name(first))?
}

fn run(span: &Sighting<'_, '_>) -> Run {
    let plain = Run { counter: span.count("bullmq.job.attempts.made"), ..messaging::run(span, NAME) };
    if span.event("job completed").is_some() {
        return plain;
    }
    let Some(failed) = span.event("job failed") else {
        return if plain.error.is_some() { plain } else { Run { outcome: Outcome::Released, ..plain } };
    };
    let reason = failed.get("bullmq.job.failed.reason").and_then(Value::text).unwrap_or_default();
    let error = Error::new(Error::of(span).class, &reason).with_digest(span);
    let stalled = reason == "job stalled more than allowable limit";
    let child_failed = reason.starts_with("child ") && reason.ends_with(" failed");
    Run {
        outcome: Outcome::Failed,
        error: Some(Box::new(if stalled { error.caused_by(Cause::MaxAttempts) } else { error })),
        handler_ran: !stalled && !child_failed,
        ..plain
    }
}
