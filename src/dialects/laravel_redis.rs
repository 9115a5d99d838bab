//! The Redis commands of Laravel's queue and of Horizon. They show the delays and the requeues that the job spans
//! leave out. Of a payload, only the id and the backoff are read.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use smallvec::smallvec;

use super::keepsuit::LARAVEL;
use super::signal::{Due, Hint, Job, Note, Signal};
use super::{Reading, Sighting};
use crate::otlp::view::{self, Value};
use crate::time::Timestamp;

/// Holds a command's gist when its text has been redacted.
pub const COMMAND_DIGEST: &str = "queuelens.redis.command";

const PUSH: &str = "eval -- Push the job onto the queue";
const PUSH_DELAYED: &str = "eval -- Push the job onto the delayed queue";
const RELEASE: &str = "eval -- Remove the job from the current queue";

static UUID: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""uuid":""#));
static BACKOFF: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""backoff":"#));
static DELAYED: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(":delayed "));

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let Value::Text(command) = span.first([COMMAND_DIGEST, "db.query.text", "db.statement"])? else { return None };
    let starts = |prefix: &str| command.starts_with(prefix.as_bytes());
    let at = span.end;
    if starts(PUSH) {
        pushed(command, at, Due::AtOnce)
    } else if starts(PUSH_DELAYED) || starts("zadd queues:") {
        let due = after(command, &DELAYED)?.split(|byte| *byte == b' ').next()?;
        pushed(command, at, Due::At(Timestamp::from_seconds(Value::Text(due).number()?)))
    } else if starts(RELEASE) {
        Some(Signal::Note(Note::Requeued { at, job: job_in(command).map(Box::new) }))
    } else if starts("zrem queues:") {
        Some(Signal::Note(Note::Deleted { at, job: job_in(command).map(Box::new) }))
    } else {
        let (id, rest) = command.strip_prefix(b"hmset ")?.split_at_checked(36)?;
        rest.starts_with(b" status pending").then(|| Signal::Note(Note::Pending { at, job: Box::new(job(id)) }))
    }
}

/// A command that reads as the span's own does, but holds none of its payload.
pub fn gist(span: &Sighting<'_, '_>) -> Option<String> {
    let id = |job: Option<&Job>| {
        job.and_then(|job| job.id.as_ref()).map_or_else(String::new, |id| format!(r#""uuid":"{id}""#))
    };
    Some(match read(span)? {
        Signal::Hint(jobs, Hint::Pushed { due, backoff, .. }) => {
            let backoff = backoff.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            let command = match due {
                Due::At(time) => format!("{PUSH_DELAYED} :delayed {}", time.0 / 1_000_000_000),
                _ => PUSH.to_owned(),
            };
            format!(r#"{command} {},"backoff":"{backoff}""#, id(jobs.first()))
        }
        Signal::Note(Note::Requeued { job, .. }) => format!("{RELEASE} {}", id(job.as_deref())),
        Signal::Note(Note::Deleted { job, .. }) => format!("zrem queues: {}", id(job.as_deref())),
        Signal::Note(Note::Pending { job, .. }) => format!("hmset {} status pending", job.id?),
        _ => return None,
    })
}

fn pushed(command: &[u8], at: Timestamp, due: Due) -> Reading {
    let backoff = after(command, &BACKOFF).and_then(|rest| quoted(rest.strip_prefix(b"\"")?)).unwrap_or_default();
    let seconds = backoff.split(|byte| *byte == b',').take(32).map_while(|seconds| view::text(seconds).parse().ok());
    Some(Signal::Hint(smallvec![job_in(command)?], Hint::Pushed { at, due, backoff: seconds.collect() }))
}

fn job_in(command: &[u8]) -> Option<Job> {
    quoted(after(command, &UUID)?).filter(|id| id.len() <= 64).map(job)
}

fn job(id: &[u8]) -> Job {
    Job::new(LARAVEL, Some(view::text(id).into()))
}

fn after<'a>(command: &'a [u8], marker: &Finder<'_>) -> Option<&'a [u8]> {
    Some(&command[marker.find(command)? + marker.needle().len()..])
}

/// The text up to the closing quote; None when the command was cut before it.
fn quoted(rest: &[u8]) -> Option<&[u8]> {
    Some(&rest[..memchr::memchr(b'"', rest)?])
}
