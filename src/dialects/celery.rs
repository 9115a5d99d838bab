//! Celery under opentelemetry-instrumentation-celery, with parents or with links.

use memchr::memmem;

use super::reader::clipped;
use super::signal::{Dispatch, Due, Job, Next, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::otlp::view::{self, Kind, Value};
use crate::tables::{Cause, Outcome};

const NAME: &str = "celery";

/// How long after a time limit its signal may take effect.
const SIGNAL_LAG_MS: f64 = 250.0;

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    let task = span.text("celery.task_name")?;
    let job = Job { name: Some(task), ..messaging::job(span, NAME) };
    match span.kind {
        Kind::Producer => {
            Some(Signal::Dispatched(job, Dispatch { per_attempt: true, ..messaging::dispatch(span, NAME) }))
        }
        Kind::Consumer => Some(Signal::Ran(job, run(span))),
        _ => None,
    }
}

fn run(span: &Sighting<'_, '_>) -> Run {
    let mut limits =
        span.get("celery.timelimit").into_iter().flat_map(Value::items).map(|limit| Some(limit.number()? * 1e3));
    let (hard, soft) = (limits.next().flatten(), limits.next().flatten());
    let length = span.end.millis_since(span.start);
    let ended_at = |limit: Option<f64>| limit.is_some_and(|limit| (length - limit).abs() <= SIGNAL_LAG_MS);
    // An SDK may catch the soft limit's exception and raise one of its own.
    let explained = |error: Error| {
        let vague = error.cause == Some(Cause::Exception);
        let soft_limit = names_soft_limit(span) || (vague && ended_at(soft) && soft.is_some_and(|soft| length >= soft));
        Some(Box::new(if soft_limit { error.caused_by(Cause::JobTimeout) } else { error }))
    };
    let plain = messaging::run(span, NAME);
    let (outcome, next, error) = match span.bytes("celery.state") {
        b"SUCCESS" | b"IGNORED" => (Outcome::Succeeded, Next::Unknown, None),
        b"RETRY" => (Outcome::Failed, Next::Retry(Due::Unknown), explained(retry_reason(span))),
        b"REJECTED" => (Outcome::Released, Next::Unknown, None),
        state if state == b"FAILURE" || plain.error.is_some() => {
            (Outcome::Failed, Next::GivenUp, explained(Error::of(span)))
        }
        // No state: the process was killed, and its flush hook ended the span.
        _ if ended_at(hard) => {
            (Outcome::Failed, Next::GivenUp, Some(Box::new(Error::default().caused_by(Cause::JobTimeout))))
        }
        _ => (Outcome::Lost, Next::Unknown, None),
    };
    Run {
        outcome,
        next,
        error,
        counter: Some(span.count("celery.retries").unwrap_or(0).saturating_add(1)),
        redelivered: memmem::find(span.bytes("celery.delivery_info"), b"'redelivered': True").is_some(),
        due: if span.has("celery.eta") { span.time("celery.eta").into() } else { Due::AtOnce },
        timeout_ms: soft.or(hard),
        ..plain
    }
}

fn names_soft_limit(span: &Sighting<'_, '_>) -> bool {
    let stack = span.event("exception").and_then(|event| event.get("exception.stacktrace"));
    matches!(stack, Some(Value::Text(stack)) if memmem::find(stack, b"raise SoftTimeLimitExceeded").is_some())
}

/// Reads `Retry in 1s: TimeoutError('timed out')`.
fn retry_reason(span: &Sighting<'_, '_>) -> Error {
    let reason = view::text(span.bytes("celery.retry.reason"));
    let error = reason.split_once(": ").map_or("", |(_, error)| error);
    let (class, arguments) = error.split_once('(').unwrap_or(("", error));
    let message = arguments.strip_suffix(')').unwrap_or(arguments).trim_matches(['\'', '"']);
    Error::new(clipped(class, 256), message).with_digest(span)
}
