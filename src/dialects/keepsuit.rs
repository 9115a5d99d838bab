//! keepsuit/laravel-opentelemetry, as it comes and with our service provider. Its Redis spans are in `laravel_redis`.

use super::signal::{Due, Next, Quirk, Run, Signal};
use super::{Error, Reading, Sighting, messaging};
use crate::otlp::view::Kind;
use crate::tables::{Cause, Outcome};

pub const LARAVEL: &str = "laravel";

pub fn read(span: &Sighting<'_, '_>) -> Reading {
    if !matches!(span.kind, Kind::Producer | Kind::Consumer) {
        return None;
    }
    if span.scope != b"laravel-opentelemetry" && !span.has("messaging.message.attempts") {
        return None;
    }
    let mut job = messaging::job(span, LARAVEL);
    // The application's own messaging spans have this scope too.
    job.id.as_ref()?;
    let sync = span.bytes("messaging.system") == b"sync";
    if span.kind == Kind::Producer {
        let signal = Signal::Dispatched(job, messaging::dispatch(span, "keepsuit"));
        return Some(if sync { signal.with_due(Due::AtOnce) } else { signal });
    }
    if sync {
        job.queue = None;
    }
    let run = if span.has("job.outcome") { with_provider(span) } else { stock(span) };
    Some(Signal::Ran(job, counted(run, span.count("messaging.message.attempts"))))
}

/// Adds Laravel's count of attempts, whose check can give a job up before its handler runs.
pub fn counted(run: Run, counter: Option<u32>) -> Run {
    let given_up = run.error.as_ref().is_some_and(|error| error.cause == Some(Cause::MaxAttempts));
    Run { counter, handler_ran: !given_up, retried_by_copy: true, ..run }
}

fn stock(span: &Sighting<'_, '_>) -> Run {
    Run { next: Next::GivenUp, quirk: Quirk::EndsSilently, ..messaging::run(span, "keepsuit") }
}

fn with_provider(span: &Sighting<'_, '_>) -> Run {
    let (outcome, error) = match span.bytes("job.outcome") {
        b"timeout" => (Outcome::Failed, Some(Error::of(span).caused_by(Cause::JobTimeout))),
        b"exception" => {
            let error = Error::of(span);
            (Outcome::Failed, Some(Error { cause: error.cause.or(Some(Cause::Exception)), ..error }))
        }
        b"released" => (Outcome::Released, None),
        _ => (Outcome::Succeeded, None),
    };
    let given_up = span.flag("job.failed") == Some(true);
    Run {
        outcome,
        error: error.map(Box::new),
        next: if given_up { Next::GivenUp } else { Next::Retry(span.time("job.retry_at").into()) },
        first_due: span.count("job.delay").map_or(Due::Unknown, Due::After),
        ..messaging::run(span, "keepsuit+provider")
    }
}
